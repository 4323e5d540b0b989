use optgym_proto::{ObservationSpace, Space};

use super::*;
use crate::Answer;

struct NoEnvironments;

impl Catalogue for NoEnvironments {
    fn environments() -> impl Iterator<Item = &'static dyn Environment> {
        std::iter::empty()
    }
}

/// An episode spends a budget, which is the length of its benchmark, in steps of 0 to 3. It can neither fork nor
/// undo. A step of 0 fails once it has spent 1.
#[derive(Default)]
struct Budget(i64);

const LEFT: usize = 0;

impl Compiler for Budget {
    fn describe(&self) -> Description {
        let steps =
            ActionSpace::new("steps", Space::NamedDiscrete(["0", "1", "2", "3"].map(String::from).into()));
        let observations = ["left", "mask", "over"].map(|name| ObservationSpace::new(name, Space::COUNT, 0));
        let mut description = Description::new(vec![steps], observations.into());
        (description.roles.mask, description.roles.over) = (Some("mask".into()), Some("over".into()));
        description
    }

    fn version(&self) -> String {
        "1".into()
    }

    fn start(&self, program: &Program, _: usize) -> Result<Box<dyn CompilationSession>> {
        Ok(Box::new(Budget(program.contents().unwrap().len() as i64 - 1)))
    }
}

impl CompilationSession for Budget {
    fn apply(&mut self, action: &Value) -> Result<Effect> {
        let step = i64::try_from(action.clone())?;
        self.0 -= step.max(1);
        match (step, self.0) {
            (0, _) => Err(Error::new(ErrorKind::Crashed, "failed half way")),
            (_, 0) => Ok(Effect::new(true).ending()),
            _ => Ok(Effect::new(true)),
        }
    }

    fn observe(&mut self, name: &str) -> Result<Value> {
        Ok(match name {
            "mask" => Vec::from_iter((0..4).map(|step| i64::from(step <= self.0))).into(),
            "over" => (self.0 == 0).into(),
            _ => self.0.into(),
        })
    }

    fn search_hints(&mut self, objective: &str) -> Result<Option<Hints>> {
        let mut hints = Hints::default();
        hints.common = vec!["3".into()];
        Ok((objective == "left").then_some(hints))
    }

    fn parameter(&mut self, key: &str, value: &str) -> Result<Answer> {
        match key {
            "more" => self.0 += value.len() as i64,
            REPRODUCER => return Ok(Answer::read("an untyped reply")),
            _ => return Err(Answer::unknown(key)),
        }
        Ok(Answer::changed(""))
    }
}

struct Episode(SessionTable<NoEnvironments>, Started);

impl Episode {
    fn with_budget(budget: usize) -> Self {
        let table = SessionTable::new(Budget::default());
        let started = table.start_session(Program::new("budget", vec![b'x'; budget + 1]), 0, &[]).unwrap();
        Self(table, started)
    }

    fn step(&self, steps: &[i64]) -> Result<Stepped> {
        self.0.step(self.1.session, &Vec::from_iter(steps.iter().map(|&step| Value::Int(step))), &[LEFT])
    }

    fn left(&self) -> Value {
        self.step(&[]).unwrap().observations.remove(0)
    }

    fn send(&self, key: &str, value: &str) -> Result<String> {
        Ok(self.0.send_parameters(self.1.session, &[(key.into(), value.into())])?.remove(0))
    }
}

#[test]
fn a_step_that_fails_half_way_leaves_nothing() {
    let episode = Episode::with_budget(9);
    episode.step(&[2]).unwrap();
    assert_eq!(episode.step(&[3, 0]).unwrap_err().subject(), Some(&Subject::Action("0".into())));
    assert_eq!(episode.left(), Value::Int(7));
}

#[test]
fn a_fork_replays_actions_and_parameters_and_then_goes_its_own_way() {
    let episode = Episode::with_budget(4);
    episode.step(&[3]).unwrap();
    episode.send("more", "12345").unwrap();
    let fork = episode.0.fork_session(episode.1.session).unwrap();
    assert_eq!(episode.0.step(fork, &[Value::Int(2)], &[LEFT]).unwrap().observations, [Value::Int(4)]);
    assert_eq!(episode.left(), Value::Int(6));
}

#[test]
fn an_action_that_is_masked_out_is_refused_with_the_rest_of_its_step() {
    let episode = Episode::with_budget(4);
    assert_eq!(episode.step(&[2, 3]).unwrap_err().message(), "action 3 is masked out in this state");
    assert_eq!(episode.left(), Value::Int(4));
    assert!(episode.step(&[3, 1]).unwrap().end_of_session);
}

#[test]
fn an_episode_that_is_over_at_its_start_is_observed_and_takes_no_action() {
    assert!(!Episode::with_budget(1).1.end_of_session);
    let episode = Episode::with_budget(0);
    assert!(episode.1.end_of_session);
    assert_eq!(episode.left(), Value::Int(0));
    assert!(episode.step(&[0]).unwrap_err().message().contains("has ended"));
}

#[test]
fn the_old_keys_reach_typed_methods_or_else_the_sessions_own_parameters() {
    let episode = Episode::with_budget(1);
    let hints: Hints = serde_json::from_str(&episode.send(Hints::PARAMETER, "left").unwrap()).unwrap();
    assert_eq!(hints.common, ["3"]);
    assert_eq!(episode.send(Hints::PARAMETER, "mask"), Err(Answer::unknown(Hints::PARAMETER)));
    assert_eq!(episode.send(REPRODUCER, "{}").unwrap(), "an untyped reply");
}

#[test]
fn a_session_expires_only_if_it_is_not_used() {
    let episode = Episode::with_budget(1);
    let idle = episode.0.fork_session(episode.1.session).unwrap();
    for _ in 0..=IDLE_SWEEPS {
        episode.0.sweep();
        episode.left();
    }
    assert_eq!(episode.0.step(idle, &[], &[]).unwrap_err().kind(), ErrorKind::SessionNotFound);
}
