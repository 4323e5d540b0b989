//! What an environment's hints keep a search from, and what keeps a program from being written.

mod support;

use std::sync::{Arc, Mutex};

use optgym::proto::{Baseline, Goal, Hints, Objective, ObservationSpace, Program};
use optgym::search::{Budget, Search, SearchResult};
use optgym::wrappers::ActionSubset;
use optgym::{CompilerEnv, Description, Env, EnvBuilder, Error, ErrorKind, Result, Space, Value, Verdict};
use optgym_service::server::Server;
use optgym_service::{Answer, CompilationSession, Compiler, Effect, SessionTable};
use support::*;

const STRATEGIES: [&str; 6] = ["auto", "random", "greedy", "hill-climbing", "genetic", "suffix"];
/// Each action lowers the size by this much, the first time. `stock` and `inline` supply the missing symbol.
const ACTIONS: [(&str, i64); 6] =
    [("risky", 30), ("stock", -5), ("inline", -10), ("shrink", 8), ("libcall", 40), ("idle", 0)];

#[derive(Clone, Default)]
struct Toy {
    /// The reply to a request for hints.
    hints: Option<Result<String>>,
    needs_inlining: bool,
    taken: Vec<&'static str>,
    taken_anywhere: Arc<Mutex<Vec<&'static str>>>,
}

impl Toy {
    fn new(hints: &Hints) -> Self {
        Self { hints: Some(Ok(serde_json::to_string(hints).unwrap())), ..Self::default() }
    }

    fn table(&self) -> Arc<SessionTable> {
        Arc::new(SessionTable::new(self.clone()))
    }

    fn env(&self) -> CompilerEnv {
        EnvBuilder::from_service(self.table()).build().unwrap()
    }
}

impl Compiler for Toy {
    fn describe(&self) -> Description {
        let number = |name| ObservationSpace::new(name, Space::COUNT, 0);
        let texts = Space::StringSequence(Default::default());
        let observations = vec![
            number("size"),
            number("stock_size"),
            ObservationSpace::new("text", Space::TEXT, ""),
            ObservationSpace::new("NewSymbols", texts, Vec::<String>::new()),
            Verdict::observation_space("Contract"),
        ];
        let mut description =
            Description::new(vec![counter::action_space(&ACTIONS.map(|(name, _)| name))], observations);
        let baseline = Baseline::new("stock", "stock_size", vec!["stock".into()]);
        description.objectives.push(Objective::new("size", Goal::Minimize).with_baseline(baseline));
        description.roles.env = "llvm-v0".into();
        description.roles.outputs.insert(String::new(), "text".into());
        description
    }

    fn version(&self) -> String {
        "toy".into()
    }

    fn start(&self, _: &Program, _: usize) -> Result<Box<dyn CompilationSession>> {
        Ok(Box::new(self.clone()))
    }
}

impl CompilationSession for Toy {
    fn apply(&mut self, action: &Value) -> Result<Effect> {
        let (name, _) = ACTIONS[i64::try_from(action.clone())? as usize];
        self.taken_anywhere.lock().unwrap().push(name);
        let is_new = !self.taken.contains(&name);
        self.taken.push(name);
        Ok(Effect::new(is_new))
    }

    fn observe(&mut self, name: &str) -> Result<Value> {
        let has = |name| self.taken.contains(&name);
        Ok(match name {
            "size" => (100 - ACTIONS.iter().filter(|a| has(a.0)).map(|a| a.1).sum::<i64>()).into(),
            "stock_size" => 105.into(),
            "text" => self.taken.join(" ").into(),
            "NewSymbols" => {
                let inlined = (self.needs_inlining && !has("stock") && !has("inline")).then_some("mix");
                let names = inlined.into_iter().chain(has("libcall").then_some("memset_pattern"));
                names.map(String::from).collect::<Vec<_>>().into()
            }
            _ if has("risky") => Verdict::Failed("main is no longer defined".into()).into(),
            _ => Verdict::Passed.into(),
        })
    }

    fn parameter(&mut self, key: &str, _: &str) -> Result<Answer> {
        self.hints.clone().unwrap_or_else(|| Err(Answer::unknown(key))).map(Answer::read)
    }
}

fn names(list: &str) -> Vec<String> {
    list.split_whitespace().map(String::from).collect()
}

/// Hints that press `risky` on a search in every way, and call it experimental.
fn hints() -> Hints {
    let mut hints = Hints::default();
    (hints.is_cheap, hints.obstacles) = (true, Some("NewSymbols".into()));
    (hints.experimental, hints.anywhere, hints.common) =
        (names("risky"), names("risky"), names("risky shrink"));
    (hints.prior.starts, hints.prior.sequences) = (vec![names("risky")], vec![names("risky shrink libcall")]);
    hints
}

fn settings(strategy: &str, steps: u64) -> Search {
    let mut search = Search::default();
    (search.strategy, search.budget) = (strategy.parse().unwrap(), Budget::Steps(steps));
    search
}

fn run(search: &Search, mut env: impl Env) -> Result<SearchResult> {
    search.run(&mut env, &counter::benchmark(), |_| ())
}

#[test]
fn no_strategy_takes_an_experimental_action_or_keeps_a_state_with_obstacles() {
    for strategy in STRATEGIES {
        let toy = Toy::new(&hints());
        let result = run(&settings(strategy, 200), toy.env()).unwrap();
        assert_eq!((result.best, &result.actions), (92.0, &names("shrink")), "{strategy}");
        assert!(result.experimental_actions.is_empty() && !result.to_json().contains("experimental"));
        assert!(!toy.taken_anywhere.lock().unwrap().contains(&"risky"), "{strategy}");
    }
}

#[test]
fn experimental_actions_are_used_when_asked_for_and_are_named() {
    let (mut asking, mut allowing) = (settings("auto", 200), hints());
    (asking.experimental, allowing.allows_experimental) = (true, true);
    let narrowed = ActionSubset::only(Toy::new(&hints()).env(), ["risky"]).unwrap();
    for result in [
        run(&asking, Toy::new(&hints()).env()),
        run(&settings("auto", 200), Toy::new(&allowing).env()),
        run(&settings("auto", 200), narrowed),
    ] {
        assert_eq!(result.unwrap().experimental_actions, ["risky"]);
    }
}

#[test]
fn greedy_spends_no_step_on_an_experimental_action() {
    let env = ActionSubset::only(Toy::new(&hints()).env(), ["risky", "shrink"]).unwrap();
    assert_eq!(run(&settings("greedy", 1), env).unwrap().actions, ["shrink"]);
}

#[test]
fn an_initial_state_with_obstacles_gives_way_to_the_baseline_and_trimming_does_not_return_to_it() {
    let toy = Toy { needs_inlining: true, ..Toy::new(&hints()) };
    let result = run(&settings("auto", 0), toy.env()).unwrap();
    assert_eq!((result.best, result.baseline, result.actions), (105.0, 105.0, names("stock")));
    let mut actions = run(&settings("auto", 200), toy.env()).unwrap().actions;
    actions.sort();
    assert_eq!(actions, ["shrink", "stock"]);

    // With no way to the baseline, a result may keep the obstacles that it started with.
    let narrowed = ActionSubset::only(toy.env(), ["shrink", "idle"]).unwrap();
    assert_eq!(run(&settings("auto", 50), narrowed).unwrap().actions, ["shrink"]);
}

#[test]
fn trimming_the_baseline_does_not_lose_the_prelude() {
    let mut hints = Hints::default();
    hints.prelude = names("inline");
    assert_eq!(run(&settings("auto", 0), Toy::new(&hints).env()).unwrap().actions, ["stock"]);
}

#[test]
fn hints_that_fail_stop_the_search_and_no_hints_do_not() {
    let with = |hints| run(&settings("auto", 5), Toy { hints, ..Toy::default() }.env());
    let crash = Error::new(ErrorKind::Crashed, "the worker died");
    assert_eq!(with(Some(Err(crash))).unwrap_err().kind(), ErrorKind::Crashed);
    assert_eq!(with(Some(Ok("[".into()))).unwrap_err().kind(), ErrorKind::Protocol);
    assert_eq!(with(None).unwrap().steps, 5);
}

#[test]
fn the_command_uses_experimental_actions_on_request_and_says_so() {
    let (folder, server) = (Folder::new(), Server::start(Toy::new(&hints()).table(), "0").unwrap());
    let address = format!("--address={}", server.address());
    for name in ["a.ll", "b.ll"] {
        folder.write(name, name);
    }
    let search = |args: &[&'static str]| [&["search", "a.ll", &address, "--steps=100"], args].concat();
    let [plain, asked, named] = [&[][..], &["--experimental"], &["--only-actions=risky,shrink"]]
        .map(|args| folder.json(&search(args)));
    assert!(plain["experimental_actions"].is_null() && plain["settings_digest"] != asked["settings_digest"]);
    assert!(asked["experimental_actions"][0] == "risky" && named["experimental_actions"][0] == "risky");

    let summary = stdout(&mut folder.optgym(&search(&["--experimental"])));
    assert!(summary.contains("\n  experimental  risky "), "{summary}");
    let suite = stdout(&mut folder.optgym(&search(&["b.ll", "--experimental", "--report=r.html"])));
    assert!(suite.contains("never takes\n  a.ll  risky\n  b.ll  risky\n"), "{suite}");
    assert!(folder.read("r.html").contains("are in 2 results: <code>risky</code>"));
}

#[test]
fn a_program_that_breaks_its_contract_is_not_written_and_new_symbols_are_named() {
    let (folder, server) = (Folder::new(), Server::start(Toy::new(&hints()).table(), "0").unwrap());
    let address = format!("--address={}", server.address());
    folder.write("a.ll", "a");
    for args in [
        &["run", "a.ll", "--action=risky"][..],
        &["search", "a.ll", "--steps=50", "--experimental", "--save=r.json"],
        &["replay", "r.json"],
    ] {
        let output = folder.optgym(args).args([&address, "-o", "out"]).output().unwrap();
        assert!(stderr(&output).contains("out was not written: main is no longer"), "{}", stderr(&output));
        assert!(output.status.code() == Some(1) && !folder.join("out").exists(), "{args:?}");
    }
    let output = folder.optgym(&["run", "a.ll", &address, "--action=libcall", "-o", "out"]).output().unwrap();
    assert!(output.status.success() && stderr(&output).contains("memset_pattern"), "{}", stderr(&output));
    assert_eq!(folder.read("out"), "libcall");
}
