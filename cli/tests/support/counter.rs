//! A fake compiler, with an action for each way in which a step can go.

use std::sync::Arc;

use optgym::proto::{Formula, Goal, Objective, ObservationSpace, Program, RewardSpace};
use optgym::{ActionSpace, Benchmark, Description, Error, ErrorKind, Result, Space, Value, Verdict};
use optgym_service::{Answer, CompilationSession, Compiler, Effect, SessionTable};

/// A number that actions change. It can neither fork nor undo, so the table must replay.
#[derive(Default)]
pub struct Counter {
    pub value: i64,
    pub is_broken: bool,
    /// Makes every observation differ from the last, against the contract.
    pub drifts: bool,
}

pub const ACTIONS: [&str; 7] = ["up", "down", "cheat", "fail", "panic", "narrow", "end"];

pub fn action_space(names: &[&str]) -> ActionSpace {
    ActionSpace::new("default", Space::NamedDiscrete(names.iter().map(|&name| name.into()).collect()))
}

impl Compiler for Counter {
    fn describe(&self) -> Description {
        let number = |name| ObservationSpace::new(name, Space::Int(Default::default()), 0);
        let observations = vec![number("value"), number("small"), Verdict::observation_space("verdict")];
        let mut description =
            Description::new(vec![action_space(&ACTIONS), action_space(&ACTIONS[..3])], observations);
        description.action_spaces[1].name = "safe".into();
        description.rewards.push(RewardSpace::new("value", "value", Formula::Gain));
        description.objectives.push(Objective::new("value", Goal::Minimize));
        description.roles.validation = Some("verdict".into());
        description
    }

    fn version(&self) -> String {
        "counter".into()
    }

    fn start(&self, _: &Program, _: usize) -> Result<Box<dyn CompilationSession>> {
        Ok(Box::new(Counter { drifts: self.drifts, ..Counter::default() }))
    }
}

impl CompilationSession for Counter {
    fn apply(&mut self, action: &Value) -> Result<Effect> {
        let name = ACTIONS[i64::try_from(action.clone())? as usize];
        self.value += match name {
            "down" => -1,
            "cheat" => -100,
            _ => 1,
        };
        self.is_broken |= name == "cheat";
        match name {
            "fail" => Err(Error::new(ErrorKind::Crashed, "failed half way")),
            "panic" => panic!("panicked half way"),
            "narrow" => Ok(Effect::new(true).with_action_space(action_space(&ACTIONS[..2]))),
            "end" => Ok(Effect::new(true).ending()),
            _ => Ok(Effect::new(true)),
        }
    }

    fn observe(&mut self, name: &str) -> Result<Value> {
        self.value += i64::from(self.drifts);
        match name {
            "small" if self.value > 20 => Err(Error::new(ErrorKind::CommandFailed, "too large to measure")),
            "verdict" => {
                Ok(if self.is_broken { Verdict::Failed("cheated".into()) } else { Verdict::Passed }.into())
            }
            _ => Ok(self.value.into()),
        }
    }

    fn parameter(&mut self, key: &str, value: &str) -> Result<Answer> {
        self.value = value.parse().ok().filter(|_| key == "set").ok_or_else(|| Answer::unknown(key))?;
        Ok(Answer::changed("done"))
    }
}

pub fn benchmark() -> Benchmark {
    Benchmark::from_bytes("counter", "0")
}

pub fn counter() -> Arc<SessionTable> {
    Arc::new(SessionTable::new(Counter::default()))
}
