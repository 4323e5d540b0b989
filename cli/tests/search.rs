//! The strategies, and the priors that guide `auto`.

mod support;

use std::sync::{Arc, Mutex};
use std::time::Duration;

use optgym::search::{self, Budget, FailureKind, Search, SearchResult, StopReason, Strategy};
use optgym::wrappers::ActionSubset;
use optgym::{Benchmark, Env, EnvBuilder};
use support::*;

const STRATEGIES: [&str; 6] = ["auto", "random", "greedy", "hill-climbing", "genetic", "suffix"];

fn settings(strategy: &str, steps: u64) -> Search {
    let mut search = Search::default();
    (search.strategy, search.budget) = (strategy.parse::<Strategy>().unwrap(), Budget::Steps(steps));
    search
}

fn run(search: &Search, mut env: impl Env, benchmark: &Benchmark) -> SearchResult {
    search.run(&mut env, benchmark, |_| ()).unwrap()
}

fn tiny() -> Benchmark {
    Benchmark::from_bytes("tiny.c", TINY_PROGRAM)
}

#[test]
fn every_strategy_repeats_and_reports_what_its_actions_give() {
    for strategy in STRATEGIES {
        let [one, three] = [1, 3].map(|jobs| {
            let mut search = settings(strategy, 150);
            search.jobs = Some(jobs);
            run(&search, llvm().build().unwrap(), &tiny())
        });
        assert_eq!((&one.actions, one.best, one.steps), (&three.actions, three.best, 150), "{strategy}");
        assert!(one.validated && one.strategy == strategy, "{one:?}");
        let mut env = started(llvm(), tiny());
        env.multistep(one.actions.clone()).unwrap();
        let counts =
            ["IrInstructionCount", "IrInstructionCountOz"].map(|name| env.observe_as::<i64>(name).unwrap());
        assert_eq!([one.best, one.baseline], counts.map(|count| count as f64), "{one:?}");
    }
}

#[test]
fn no_strategy_reports_a_gain_that_comes_of_a_wrong_program() {
    for strategy in STRATEGIES {
        let failures = Arc::new(Mutex::new(Vec::new()));
        let (mut search, seen) = (settings(strategy, 300), failures.clone());
        search.on_failure = Some(Arc::new(move |failure| seen.lock().unwrap().push(failure.clone())));
        let env = EnvBuilder::from_service(counter::counter()).action_space("safe").build().unwrap();
        let result = run(&search, env, &counter::benchmark());
        assert!(result.best < 0.0 && result.validated && result.rejected > 0, "{result:?}");
        assert!(!result.actions.contains(&"cheat".into()), "{strategy}");
        let first = failures.lock().unwrap()[0].clone();
        assert!(first.kind == FailureKind::WrongOutput && first.actions.contains(&"cheat".into()));
    }
}

#[test]
fn auto_beats_the_prototype_and_each_action_of_its_result_matters() {
    let benchmark = Benchmark::load(data("features/lexer-raw.ll")).unwrap();
    let [auto, suffix] =
        ["auto", "suffix"].map(|name| run(&settings(name, 1500), llvm().build().unwrap(), &benchmark));
    assert!(auto.best < suffix.best, "{auto:?} {suffix:?}");
    assert_eq!(auto.curve.last().unwrap()[2], auto.best);
    assert_eq!(auto.contributions.len(), auto.actions.len());
    for (at, contribution) in auto.contributions.iter().enumerate() {
        let (mut env, mut others) = (started(llvm(), &benchmark), auto.actions.clone());
        let left_out = others.remove(at);
        env.multistep(others).unwrap();
        let loss = env.observe_as::<i64>("IrInstructionCount").unwrap() as f64 - auto.best;
        assert!(loss > 0.0 && loss == *contribution, "{left_out} in {auto:?}");
    }
}

#[test]
fn auto_inlines_each_function_that_pays_and_no_other_though_all_have_one_caller() {
    let function =
        |name: &str, calls: usize| format!("static void {name}(int x) {{ {} }}\n", "use(x);".repeat(calls));
    let small: Vec<_> = (0..8).map(|at| format!("small{at}")).collect();
    let mut source = format!("void use(int);\n{}{}", function("twice", 6), function("thrice", 4));
    source.extend(small.iter().map(|name| function(name, 3)));
    source += &format!("void all(int x) {{ {}(x); ", small.join("(x); "));
    source += "twice(x); twice(1); thrice(x); thrice(2); thrice(3); }";
    let mut env = ActionSubset::only(llvm().build().unwrap(), ["-always-inline", "-sroa"]).unwrap();
    settings("auto", 150).run(&mut env, &Benchmark::from_bytes("a.c", source), |_| ()).unwrap();
    let left = env.observe("FunctionInstructionCounts").unwrap().to_json();
    assert_eq!(left, serde_json::json!({"all": 30, "twice": 7, "thrice": 5}));
}

#[test]
fn a_size_search_keeps_every_visible_symbol_and_beats_stock_clang() {
    let folder = Folder::new();
    folder.write("calc.c", std::fs::read(program("calc.c")).unwrap());
    let search = ["search", "calc.c", "--objective=ObjectTextSizeBytes", "--steps=30", "--output=tuned.o"];
    let result = folder.json(&search);
    stdout(folder.tool("clang").args(["-Oz", "-c", "calc.c"]));
    assert_eq!(result["best"], folder.text_size("tuned.o"));
    assert!(
        folder.text_size("tuned.o") < folder.text_size("calc.o") && result["validated"] == true,
        "{result}"
    );
    let visible = |file| stdout(folder.tool("llvm-nm").args(["--extern-only", "--defined-only", "-j", file]));
    assert_eq!(visible("tuned.o"), visible("calc.o"));
}

#[test]
fn a_timed_search_gives_up_a_pass_that_runs_away_and_does_not_call_it_a_failure() {
    let slow = vec!["default<O3>"; 5000].join(",");
    let env = llvm().option("action.slow", slow).option("timeout", "1h").build().unwrap();
    let env = ActionSubset::only(env, ["slow", "-Oz", "-simplifycfg-late"]).unwrap();
    let mut search = settings("greedy", 0);
    (search.budget, search.jobs) = (Budget::Time(Duration::from_secs(2)), Some(1));
    let result = run(&search, env, &Benchmark::load(data("features/lexer-raw.ll")).unwrap());
    assert_eq!(
        (result.stopped, result.failed_steps + result.rejected),
        (Some(StopReason::Time), 0),
        "{result:?}"
    );
    assert!(result.actions.contains(&"-Oz".into()) && !result.actions.contains(&"slow".into()), "{result:?}");
}

#[test]
fn a_mined_prior_starts_a_search_where_another_ended() {
    let folder = Folder::new();
    folder.write("a.ll", std::fs::read(data("features/stencil-raw.ll")).unwrap());
    let first = folder.json(&["search", "a.ll", "--strategy=genetic", "--steps=1500", "--save=first.json"]);
    assert!(first["best"].as_i64() < first["baseline"].as_i64(), "{first}");
    stdout(&mut folder.optgym(&["mine", "first.json", "--output=prior.json"]));
    let prior = search::load_prior(folder.join("prior.json")).unwrap();
    assert_eq!(serde_json::json!(prior.sequences), serde_json::json!([first["actions"]]));

    // As an editor on Windows would save it.
    folder.write("prior.json", format!("\u{feff}{}", folder.read("prior.json")).replace('\n', "\r\n"));
    let second = folder.json(&["search", "a.ll", "--prior=prior.json", "--steps=30"]);
    assert!(second["best"].as_i64() <= first["best"].as_i64(), "{second}");

    let refused = folder.optgym(&["search", "a.ll", "--prior=first.json"]).output().unwrap();
    assert!(
        refused.status.code() == Some(1) && stderr(&refused).contains("first.json"),
        "{}",
        stderr(&refused)
    );
}

#[test]
fn a_prior_in_format_1_keeps_opening() {
    let prior = search::load_prior(data("formats/prior-1.json")).unwrap();
    assert_eq!(
        (prior.starts.len(), &prior.starts[1][0], prior.sequences[0].len()),
        (2, &"-Oz".to_owned(), 4)
    );
}

#[test]
fn the_hints_name_only_actions_that_exist() {
    let (count, bytes) = ("IrInstructionCount", "ObjectTextSizeBytes");
    let mut starts = Vec::new();
    for (module, objective) in [("stencil-raw", count), ("stencil-opt", count), ("stencil-raw", bytes)] {
        let mut env = started(llvm(), data(&format!("features/{module}.ll")));
        let reply = env.send_parameter(optgym::proto::Hints::PARAMETER, objective).unwrap();
        let hints: optgym::proto::Hints = serde_json::from_str(&reply).unwrap();
        assert!(hints.prior.starts.len() >= 5 && hints.prior.sequences.len() >= 10);
        assert!(hints.prior.endings.len() >= 10 && !starts.contains(&hints.prior.starts));
        starts.push(hints.prior.starts.clone());
        let others = vec![hints.common, hints.separately, hints.anywhere];
        let lists = [hints.prior.starts, hints.prior.sequences, hints.prior.endings, others].concat();
        let table = include_str!("../../service/llvm/src/actions/passes.tsv");
        for name in lists.concat() {
            assert!(
                ["both", "optimize", "later"]
                    .iter()
                    .any(|spaces| table.contains(&format!("\n{name}\t{spaces}"))),
                "{name}"
            );
        }
    }
}

#[test]
fn what_exists_only_inlined_is_inlined_though_a_call_is_smaller() {
    let module = |linkage: &str| {
        let text = format!(
            "declare i32 @g(i32)\n\
             define {linkage} i32 @f(i32 %x) alwaysinline {{\n{}  ret i32 %x\n}}\n\
             define void @h(i32 %x) {{\n{}  ret void\n}}\n",
            "  call i32 @g(i32 %x)\n".repeat(8),
            "  call i32 @f(i32 %x)\n".repeat(4),
        );
        let mut env = llvm().build().unwrap();
        settings("auto", 200).run(&mut env, &Benchmark::from_bytes("a.ll", text), |_| ()).unwrap();
        ir(&mut env).contains("call i32 @f(")
    };
    assert_eq!((module("available_externally"), module("internal")), (false, true));
}
