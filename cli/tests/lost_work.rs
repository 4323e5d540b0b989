//! A search never loses its best, and never reports what it did not see.

mod support;

use std::process::{Child, Stdio};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use optgym::proto::{Baseline, Exit, Goal, Hints, Objective, ObservationSpace, Program};
use optgym::search::{Budget, Search, SearchResult, StopReason};
use optgym::suite::{Campaign, Event};
use optgym::{CompilerEnv, Description, Env, EnvBuilder, Error, ErrorKind, Result, Space, Value, Verdict};
use optgym_service::process::Command;
use optgym_service::server::Server;
use optgym_service::{Answer, CompilationSession, Compiler, Effect, SessionTable};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value as Json;
use support::*;

/// Is told of each observation and the state's value, and can make it fail or wait.
type Fault = Arc<dyn Fn(&str, i64) -> Result<()> + Send + Sync>;

/// A value that starts at 100. `stock` takes it to 90, and `down` lowers it as far as 80.
#[derive(Clone)]
struct Faulty {
    fault: Fault,
    hints: Hints,
    value: i64,
    stock: i64,
}

impl Faulty {
    fn new(fault: impl Fn(&str, i64) -> Result<()> + Send + Sync + 'static) -> Self {
        Self { fault: Arc::new(fault), hints: Hints::default(), value: 100, stock: 90 }
    }

    fn env(self) -> CompilerEnv {
        EnvBuilder::from_service(Arc::new(SessionTable::new(self))).build().unwrap()
    }
}

impl Compiler for Faulty {
    fn describe(&self) -> Description {
        let number = |name: &str| ObservationSpace::new(name, Space::COUNT, 0);
        let spaces = ["size", "size_stock", "huge"].map(number).into_iter();
        let spaces = spaces.chain(["time", "time_stock"].map(|name| number(name).nondeterministic()));
        let spaces = spaces.chain([Verdict::observation_space("verdict")]).collect();
        let mut description =
            Description::new(vec![counter::action_space(&["stock", "down", "idle"])], spaces);
        for name in ["size", "time"] {
            let baseline = Baseline::new("stock", format!("{name}_stock"), vec!["stock".into()]);
            description.objectives.push(Objective::new(name, Goal::Minimize).with_baseline(baseline));
        }
        description.roles.validation = Some("verdict".into());
        description
    }

    fn version(&self) -> String {
        "faulty".into()
    }

    fn start(&self, _: &Program, _: usize) -> Result<Box<dyn CompilationSession>> {
        Ok(Box::new(self.clone()))
    }
}

impl CompilationSession for Faulty {
    fn apply(&mut self, action: &Value) -> Result<Effect> {
        let before = self.value;
        self.value = [self.stock, (before - 1).max(80), before][i64::try_from(action.clone())? as usize];
        Ok(Effect::new(self.value != before))
    }

    fn observe(&mut self, name: &str) -> Result<Value> {
        (self.fault)(name, self.value)?;
        Ok(match name {
            "verdict" => Verdict::Passed.into(),
            "huge" => 230_000.into(),
            "size_stock" | "time_stock" => self.stock.into(),
            _ => self.value.into(),
        })
    }

    fn parameter(&mut self, _: &str, _: &str) -> Result<Answer> {
        Ok(Answer::read(serde_json::json!(self.hints)))
    }
}

fn settings(objective: &str, budget: Budget) -> Search {
    let mut search = Search::default();
    (search.objective, search.budget, search.jobs) = (Some(objective.into()), budget, Some(1));
    search
}

fn run(search: &Search, env: &mut CompilerEnv) -> Result<SearchResult> {
    search.run(env, &counter::benchmark(), |_| ())
}

/// What the result's actions really give.
fn value_after(result: &SearchResult) -> f64 {
    let mut env = Faulty::new(|_, _| Ok(())).env();
    env.reset_to(counter::benchmark()).and_then(|_| env.multistep(result.actions.clone())).unwrap();
    env.observe_as::<i64>("size").unwrap() as f64
}

/// A search of 12 steps in which the observations with these numbers fail.
fn failing(numbers: std::ops::Range<usize>, error: Error) -> (Result<SearchResult>, usize) {
    let calls = Arc::new(AtomicUsize::new(0));
    let seen = calls.clone();
    let fault = move |_: &str, _| {
        if numbers.contains(&seen.fetch_add(1, Relaxed)) { Err(error.clone()) } else { Ok(()) }
    };
    (run(&settings("size", Budget::Steps(12)), &mut Faulty::new(fault).env()), calls.load(Relaxed))
}

#[test]
fn a_kill_at_any_point_changes_no_result() {
    let killed = Error::new(ErrorKind::Crashed, "killed").with_process(Vec::new(), Exit::Signal(9), b"");
    let (expected, calls) = failing(0..0, killed.clone());
    let gist =
        |result: SearchResult| (result.actions, result.validated, result.failed_steps + result.rejected);
    let expected = gist(expected.unwrap());
    for at in 0..calls {
        assert_eq!(gist(failing(at..at + 1, killed.clone()).0.unwrap()), expected, "at {at}");
    }
}

#[test]
fn a_failure_at_any_point_after_the_baseline_keeps_the_best_that_was_checked() {
    let error = Error::new(ErrorKind::Internal, "broken");
    let (whole, calls) = failing(0..0, error.clone());
    let results: Vec<_> = (0..calls).map(|at| failing(at..usize::MAX, error.clone()).0).collect();
    // The initial size, the baseline's, and that of the baseline's actions.
    assert!(results[..3].iter().all(Result::is_err));
    let results: Vec<_> = results.into_iter().skip(3).map(Result::unwrap).collect();
    for result in &results {
        assert_eq!((result.best, result.baseline), (value_after(result), 90.0), "{result:?}");
        assert!(result.actions.contains(&"stock".into()), "{result:?}");
        assert_eq!(result.stopped == Some(StopReason::Failed), result.error.is_some());
    }
    assert!(!results[0].validated && results[0].error.as_ref().unwrap().message() == "broken");
    assert!(results[1..].iter().all(|result| result.validated));
    assert!(results.iter().any(|result| result.best < 90.0 && result.error.is_some()), "{whole:?}");
}

#[test]
fn where_validation_always_crashes_the_baseline_is_the_result() {
    let crash =
        |name: &str, _| if name == "verdict" { Err(Error::new(ErrorKind::Crashed, "no")) } else { Ok(()) };
    let result = run(&settings("size", Budget::Steps(12)), &mut Faulty::new(crash).env()).unwrap();
    assert!(result.actions == ["stock"] && !result.validated && result.error.is_some(), "{result:?}");
}

#[test]
fn the_command_saves_the_best_of_a_search_that_fails_and_resumes_it() {
    let is_broken = Arc::new(AtomicUsize::new(1));
    let seen = is_broken.clone();
    let compiler = Faulty::new(move |name, value| match (name, seen.load(Relaxed)) {
        ("size", 1) if value < 90 => Err(Error::new(ErrorKind::Internal, "broken")),
        _ => Ok(()),
    });
    let (folder, server) =
        (Folder::new(), Server::start(Arc::new(SessionTable::new(compiler)), "0").unwrap());
    folder.write("a.ll", "a");
    let search =
        ["search", "a.ll", "--steps=50", "--save=r.json", "--resume", "--address", &server.address()];
    let output = folder.optgym(&search).output().unwrap();
    assert!(output.status.code() == Some(1) && stderr(&output).contains("broken"), "{output:?}");
    assert!(String::from_utf8_lossy(&output.stdout).contains("ended early"), "{output:?}");
    let saved = &SearchResult::load_all(folder.join("r.json")).unwrap()[0];
    assert_eq!((saved.best, saved.validated, saved.stopped), (90.0, true, Some(StopReason::Failed)));
    is_broken.store(0, Relaxed);
    assert!(folder.json(&search)["best"].as_f64() < Some(90.0));
}

#[test]
fn an_interrupt_ends_a_wait_at_every_stage() {
    /// The interrupt comes as the `count`th such observation begins, and that never ends.
    fn interrupted(
        objective: &str,
        steps: u64,
        (wanted, count): (&'static str, usize),
    ) -> Result<SearchResult> {
        let (search, seen) = (settings(objective, Budget::Steps(steps)), AtomicUsize::new(0));
        let interrupt = search.interrupt.clone();
        let compiler = Faulty::new(move |name, _| {
            if name == wanted && seen.fetch_add(1, Relaxed) + 1 >= count {
                interrupt.store(true, Relaxed);
                Command::new("sleep").args(["3600"]).timeout(Duration::from_secs(3600)).run()?;
            }
            Ok(())
        });
        run(&search, &mut compiler.env())
    }
    let stages = [
        ("size", 50, ("size_stock", 1)),
        ("size", 50, ("verdict", 1)),
        ("size", 50, ("verdict", 2)),
        ("size", 0, ("size", 3)),
        ("time", 0, ("time_stock", 4)),
    ];
    let [baseline, first_validation, review, trimming, final_measurements] = std::thread::scope(|scope| {
        let threads =
            stages.map(|(objective, steps, at)| scope.spawn(move || interrupted(objective, steps, at)));
        threads.map(|thread| thread.join().unwrap())
    });
    assert!(baseline.unwrap_err().message().contains("interrupted"));
    let results = [first_validation, review, trimming, final_measurements].map(Result::unwrap);
    for result in &results {
        assert!(result.actions == ["stock"] && result.best == 90.0 && result.rejected == 0, "{result:?}");
        assert_eq!(result.stopped, Some(StopReason::Interrupted));
    }
    assert_eq!(results.each_ref().map(|result| result.validated), [false, true, true, true]);
    assert_eq!(results.each_ref().map(|result| result.unconfirmed), [false, false, false, true]);
}

#[test]
fn the_cost_of_a_large_program_is_told_before_its_baseline_is_measured() {
    let (folder, notices) = (Folder::new(), Arc::new(Mutex::new(Vec::<String>::new())));
    let heard = notices.clone();
    let mut compiler = Faulty::new(move |name, _| {
        eventually("there is a notice", || name != "size_stock" || !heard.lock().unwrap().is_empty());
        Ok(())
    });
    compiler.hints.size = Some("huge".into());
    let search = settings("size", Budget::Time(Duration::from_millis(100)));
    let campaign = Campaign::new(search, &[folder.write("a.ll", "a")], Default::default()).unwrap();
    let listener = |event: Event<'_>| {
        if let Event::Notice(text) = event {
            notices.lock().unwrap().push(text.into());
        }
    };
    let outcomes = campaign.run(&mut compiler.env(), || unreachable!(), listener).unwrap();
    assert!(outcomes[0].result.is_ok() && notices.lock().unwrap()[0].contains("will take roughly 23s"));
}

#[test]
fn paired_tests_and_final_measurements_are_no_more_than_the_time_has_room_for() {
    let (count, each) = (Arc::new(AtomicUsize::new(0)), Duration::from_millis(40));
    let counted = count.clone();
    let compiler = Faulty::new(move |name, _| {
        if name.starts_with("time") {
            counted.fetch_add(1, Relaxed);
            std::thread::sleep(each);
        }
        Ok(())
    });
    let result = run(&settings("time", Budget::Time(40 * each)), &mut compiler.env()).unwrap();
    // A slow machine makes fewer, never more.
    assert!(count.load(Relaxed) <= 42 && result.interval.is_some(), "{count:?} {result:?}");
}

#[test]
fn figures_that_tie_do_not_make_an_objective_exact_but_a_declaration_does() {
    let mut compiler = Faulty::new(|_, _| Ok(()));
    let search = settings("time", Budget::Steps(20));
    let measured = run(&search, &mut compiler.clone().env()).unwrap();
    assert!(measured.interval.is_some() && measured.contributions.is_empty(), "{measured:?}");
    assert!(measured.best < 90.0 && measured.best == value_after(&measured), "{measured:?}");
    compiler.hints.is_exact = true;
    let exact = run(&search, &mut compiler.env()).unwrap();
    assert!(exact.interval.is_none() && !exact.contributions.is_empty(), "{exact:?}");
}

#[test]
fn an_input_that_is_faster_than_the_stock_compiler_makes_it_is_what_to_beat() {
    let compiler = Faulty { stock: 120, ..Faulty::new(|_, _| Ok(())) };
    let (search, mut env) = (settings("time", Budget::Steps(0)), compiler.env());
    // Nobody has the unoptimised build of their source code.
    let source = search.run(&mut env, &optgym::Benchmark::from_bytes("a.c", ""), |_| ()).unwrap();
    assert_eq!((source.baseline, source.stock), (120.0, None));
    let result = run(&search, &mut env).unwrap();
    assert_eq!((result.baseline, result.saving(), result.stock.unwrap().figure), (100.0, 0.0, 120.0));
}

#[test]
fn bitcode_that_is_smaller_than_oz_makes_it_is_what_to_beat() {
    let folder = Folder::new();
    let calls = |function: &str, count| format!("  call void @{function}()\n").repeat(count);
    let module = format!(
        "declare void @g()\ndefine void @f() alwaysinline {{\n{}  ret void\n}}\ndefine void @h() {{\n{}  ret void\n}}\n",
        calls("g", 8),
        calls("f", 4)
    );
    folder.write("a.ll", module);
    folder.write("b.ll", std::fs::read(data("features/stencil-raw.ll")).unwrap());
    let result = folder.json(&["search", "a.ll", "--steps=0", "--save=r.json"]);
    assert!(result["baseline"] == 14 && result["best"] == 14 && result["stock"]["figure"] == 42, "{result}");
    assert_eq!(folder.json(&["replay", "r.json"])["baseline"], 14);
    for args in [&["search", "a.ll", "--steps=0"][..], &["replay", "r.json"]] {
        let text = stdout(&mut folder.optgym(args));
        assert!(text.contains(" 0.0% against the input, which is better than -Oz"), "{text}");
    }
    let table = stdout(&mut folder.optgym(&["search", "a.ll", "b.ll", "--steps=0"]));
    let table = table.split_whitespace().collect::<Vec<_>>().join(" ");
    assert!(table.contains("-Oz or before best saving validated a.ll 14 14 14 0.0%"), "{table}");
}

/// A program that does `deed` the first time that it runs.
fn folder_with_program_that(deed: &str) -> Folder {
    let folder = Folder::new();
    let first_run = format!("if (!unlink(\"{}\")) {{ {deed} }} int sum", folder.write("first", "").display());
    folder.write(
        "a.c",
        format!("#include <signal.h>\n#include <unistd.h>\n{}", TINY_PROGRAM.replace("int sum", &first_run)),
    );
    folder
}

fn searching(folder: &Folder, args: &[&str]) -> Child {
    // Under `nohup` a child would ignore hang-ups too. A signal that has a handler is back to its default after exec.
    signal_hook::flag::register_conditional_default(Signal::HUP.as_raw(), std::sync::Arc::new(true.into()))
        .unwrap();
    let mut command = folder.optgym(&["search", "a.c", "--option=run=direct", "--json"]);
    command.args(args).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
}

fn result_of(child: Child) -> Json {
    let output = child.wait_with_output().unwrap();
    assert!(output.status.success(), "{output:?}");
    serde_json::from_slice(&output.stdout).unwrap()
}

fn gist(result: &Json) -> [Json; 5] {
    ["actions", "best", "validated", "failed_steps", "rejected"].map(|key| result[key].clone())
}

#[test]
fn killing_the_supervisor_in_validation_or_all_children_changes_no_result() {
    let folder = folder_with_program_that("kill(getppid(), SIGKILL); pause();");
    let once_killed = result_of(searching(&folder, &["--steps=150"]));
    assert!(!folder.join("first").exists() && once_killed["validated"] == true, "{once_killed}");
    assert_eq!(gist(&once_killed), gist(&result_of(searching(&folder, &["--steps=150"]))));

    fn descendants(pid: &str) -> Vec<String> {
        let threads = std::fs::read_dir(format!("/proc/{pid}/task")).into_iter().flatten().flatten();
        let lists = threads.filter_map(|thread| std::fs::read_to_string(thread.path().join("children")).ok());
        let children: Vec<String> =
            lists.collect::<Vec<_>>().join(" ").split_whitespace().map(Into::into).collect();
        children.iter().flat_map(|child| descendants(child)).chain(children.clone()).collect()
    }
    for thread in ["optgym-judge\n", "optgym-search\n"] {
        let (child, mut killed) = (searching(&folder, &["--steps=150"]), 0);
        eventually("it has come that far", || {
            let mut threads = std::fs::read_dir(format!("/proc/{}/task", child.id())).unwrap().flatten();
            threads
                .any(|one| std::fs::read_to_string(one.path().join("comm")).is_ok_and(|name| name == thread))
        });
        for pid in descendants(&child.id().to_string()) {
            killed += kill_process(Pid::from_raw(pid.parse().unwrap()).unwrap(), Signal::KILL).iter().count();
        }
        assert_eq!((gist(&result_of(child)), killed > 0), (gist(&once_killed), true), "{thread}");
    }
}

#[test]
fn each_signal_ends_a_validation_that_hangs_and_the_baseline_is_saved() {
    let searches = [Signal::INT, Signal::TERM, Signal::HUP].map(|which| {
        let folder = folder_with_program_that("pause();");
        let child = searching(&folder, &["--time=1h", "--save=r.json"]);
        eventually("the program runs", || !folder.join("first").exists());
        signal(child.id(), which);
        (folder, child)
    });
    for (folder, child) in searches {
        let result = result_of(child);
        assert!(result["stopped"] == "interrupted" && result["validated"] == false, "{result}");
        assert_eq!(
            (&result["best"], &folder.read("r.json").parse::<Json>().unwrap()),
            (&result["baseline"], &result)
        );
    }
}

#[test]
fn a_signal_ends_a_compilation_that_hangs() {
    let folder = Folder::new();
    // The compiler alone can tell which file this is, and nobody writes to it.
    stdout(std::process::Command::new("mkfifo").arg(folder.join("pipe")));
    folder.write("a.c", format!("#include \"{}\"\n", folder.join("pipe").display()));
    let child = searching(&folder, &["--time=1h", "--option=timeout=1h", "--save=r.json"]);
    eventually("the compiler runs", || {
        folder.join("r.json").exists() && processes_of(&folder).iter().any(|name| name.starts_with("clang"))
    });
    signal(child.id(), Signal::HUP);
    let output = child.wait_with_output().unwrap();
    assert!(output.status.code() == Some(1) && stderr(&output).contains("there is no result"), "{output:?}");
    assert!(!folder.join("r.json").exists());
}

#[test]
fn a_validated_result_that_no_longer_links_does_not_replay() {
    let folder = Folder::new();
    folder.write("a.c", "int helper(void); int main() { return helper(); }");
    folder.write("b.c", "int helper(void) { return 0; }");
    let result = folder.json(&["search", "a.c", "--source=b.c", "--tune=a.c", "--steps=0", "--save=r.json"]);
    assert_eq!(result["validated"], true);
    folder.write("b.c", "int renamed(void) { return 0; }");
    let output = folder.optgym(&["replay", "r.json", "-o", "a.o"]).output().unwrap();
    let error = stderr(&output).lines().last().unwrap().to_owned();
    assert!(
        output.status.code() == Some(1) && error.contains("undefined") && error.contains("helper"),
        "{error}"
    );
    assert!(!folder.join("a.o").exists());
}

#[test]
fn a_space_of_free_text_is_refused() {
    let output = Folder::new().optgym(&["search", "builtin-v0", "--action-space=Pipeline"]).output().unwrap();
    let said = stderr(&output);
    assert!(
        output.status.code() == Some(1) && said.lines().count() == 1 && said.contains("Optimize"),
        "{said}"
    );
}

#[test]
fn running_again_without_resume_loses_no_result() {
    let folder = Folder::new();
    let mut kept = Vec::new();
    for (seed, benchmarks) in
        [&["example-v0/foo", "example-v0/bar"][..], &["example-v0/foo"]].repeat(2).iter().enumerate()
    {
        let search = ["search", "--env=example-v0", "--steps=5", "--save=r.json", &format!("--seed={seed}")];
        stdout(folder.optgym(&search).args(*benchmarks));
        kept.push(folder.read("r.json"));
    }
    assert_eq!(
        ["r.json.old.1", "r.json.old.2", "r.json.old", "r.json"].map(|name| folder.read(name)),
        kept[..]
    );
}
