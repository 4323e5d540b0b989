//! A fake compiler whose cost is any function of the actions taken, and the tests that search it.

mod auto;
mod episodes;
mod judge;
mod races;
mod split;

use std::sync::Arc;

use optgym_proto::{Baseline, Hints, Objective, ObservationSpace, Program};
use optgym_service::{CompilationSession, Compiler, Effect, SessionTable};

use super::{Budget, Search, SearchResult};
use crate::{
    ActionSpace, Benchmark, CompilerEnv, Description, Env, EnvBuilder, Error, ErrorKind, Goal, Result, Space,
    Value, Verdict,
};

/// The action `wrong` makes the program fail validation, and `crash` fails.
#[derive(Clone)]
struct Fake {
    actions: &'static [&'static str],
    cost: fn(&[&str]) -> i64,
    hints: Result<Hints>,
    baseline: &'static [&'static str],
    is_noisy: bool,
    goal: Goal,
    /// Whether an action can follow those taken.
    mask: Option<fn(&[&str], &str) -> bool>,
    /// The episode ends after this many actions, and has no cost before.
    length: Option<usize>,
    taken: Vec<&'static str>,
}

impl Fake {
    fn new(actions: &'static [&'static str], cost: fn(&[&str]) -> i64) -> Self {
        let (baseline, is_noisy, goal, mask, length, taken) = Default::default();
        Self { actions, cost, hints: Ok(Hints::default()), baseline, is_noisy, goal, mask, length, taken }
    }

    fn hinting(mut self, edit: impl FnOnce(&mut Hints)) -> Self {
        edit(self.hints.as_mut().unwrap());
        self
    }

    fn env(self) -> CompilerEnv {
        EnvBuilder::from_service(Arc::new(SessionTable::new(self))).build().unwrap()
    }

    fn is_over(&self) -> bool {
        self.length == Some(self.taken.len())
    }
}

impl Compiler for Fake {
    fn describe(&self) -> Description {
        let space = |name| ObservationSpace::new(name, Space::COUNT, 0);
        let cost = if self.is_noisy { space("cost").nondeterministic() } else { space("cost") };
        let observations = vec![
            cost,
            space("stock"),
            space("mask"),
            space("over"),
            ObservationSpace::new("code", Space::BYTES, Vec::<u8>::new()),
            Verdict::observation_space("verdict"),
        ];
        let actions = ActionSpace::new("default", Space::NamedDiscrete(names(self.actions)));
        let mut description = Description::new(vec![actions], observations);
        let mut objective = Objective::new("cost", self.goal);
        objective.baseline =
            (!self.baseline.is_empty()).then(|| Baseline::new("stock", "stock", names(self.baseline)));
        objective.is_final = self.length.is_some();
        description.objectives.push(objective);
        let roles = &mut description.roles;
        (roles.env, roles.validation) = ("fake".into(), Some("verdict".into()));
        (roles.mask, roles.over) = (self.mask.map(|_| "mask".into()), self.length.map(|_| "over".into()));
        description
    }

    fn version(&self) -> String {
        "1".into()
    }

    fn start(&self, _: &Program, _: usize) -> Result<Box<dyn CompilationSession>> {
        Ok(Box::new(self.clone()))
    }
}

impl CompilationSession for Fake {
    fn apply(&mut self, action: &Value) -> Result<Effect> {
        let name = self.actions[i64::try_from(action.clone())? as usize];
        if name == "crash" {
            return Err(Error::new(ErrorKind::Crashed, "the pass died"));
        }
        self.taken.push(name);
        let effect = Effect::new(name != "keep");
        Ok(if self.is_over() { effect.ending() } else { effect })
    }

    fn observe(&mut self, name: &str) -> Result<Value> {
        let allows = |action: &&str| i64::from(self.mask.is_none_or(|mask| mask(&self.taken, action)));
        Ok(match name {
            "verdict" if self.taken.iter().any(|name| name.starts_with("wrong")) => {
                Verdict::Failed("miscompiled".into()).into()
            }
            "verdict" => Verdict::Passed.into(),
            "stock" => (self.cost)(self.baseline).into(),
            "mask" => self.actions.iter().map(allows).collect::<Vec<_>>().into(),
            "code" => self
                .taken
                .iter()
                .flat_map(|name| name.strip_suffix("-code"))
                .collect::<String>()
                .into_bytes()
                .into(),
            "over" => self.is_over().into(),
            _ if self.length.is_some() && !self.is_over() => {
                return Err(Error::new(ErrorKind::Internal, "the cost was asked for before the end"));
            }
            _ => (self.cost)(&self.taken).into(),
        })
    }

    fn search_hints(&mut self, _: &str) -> Result<Option<Hints>> {
        self.hints.clone().map(Some)
    }
}

fn names(names: &[&str]) -> Vec<String> {
    names.iter().map(|&name| name.into()).collect()
}

fn count(taken: &[&str], action: &str) -> i64 {
    taken.iter().filter(|name| **name == action).count() as i64
}

fn benchmark() -> Benchmark {
    Benchmark::from_bytes("fake", "0")
}

fn settings(strategy: &str, steps: u64) -> Search {
    let mut search = Search { budget: Budget::Steps(steps), jobs: Some(1), ..Search::default() };
    search.set_strategy(strategy).unwrap();
    search
}

#[track_caller]
fn run(search: &Search, mut env: impl Env) -> SearchResult {
    let result = search.run(&mut env, &benchmark(), |_| ()).unwrap();
    assert_eq!(result.error, None, "{search:?}");
    result
}
