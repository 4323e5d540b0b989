use std::sync::Arc;

use optgym_proto::{ErrorKind, Formula, ObservationSpace, Program, RewardSpace, Space};
use optgym_service::server::Server;
use optgym_service::{Answer, CompilationSession, Compiler, Effect};

use super::*;
use crate::VecEnv;
use crate::vector::Autoreset;
use crate::wrappers::{ActionSubset, StepLimit, ValidateAtEnd};

/// A benchmark is a number of calls, each to keep or to inline. No two in a row can be inlined, and the size is
/// known only after the last.
#[derive(Clone, Default)]
struct Inliner {
    calls: usize,
    taken: Vec<i64>,
}

const KEEP: i64 = 0;
const INLINE: i64 = 1;
const MISCOMPILE: i64 = 2;

impl Compiler for Inliner {
    fn describe(&self) -> Description {
        let names = ["keep", "inline", "miscompile"].map(String::from).into();
        // The table does not check values against their spaces.
        let observations =
            ["size", "stock", "mask", "over"].map(|name| ObservationSpace::new(name, Space::COUNT, 0));
        let mut description = Description::new(
            vec![ActionSpace::new("calls", Space::NamedDiscrete(names))],
            observations.into(),
        );
        let saving = RewardSpace::new("saving", "size", Formula::Saving("stock".into()));
        description.rewards.push(saving.only_at_end());
        let roles = &mut description.roles;
        (roles.env, roles.mask, roles.over) = ("inliner".into(), Some("mask".into()), Some("over".into()));
        description
    }

    fn version(&self) -> String {
        "1".into()
    }

    fn start(&self, program: &Program, _: usize) -> Result<Box<dyn CompilationSession>> {
        Ok(Box::new(Self { calls: program.contents().unwrap()[0].into(), taken: Vec::new() }))
    }
}

impl CompilationSession for Inliner {
    fn apply(&mut self, action: &Value) -> Result<Effect> {
        self.taken.push(action.clone().try_into()?);
        Ok(if self.taken.len() == self.calls { Effect::new(true).ending() } else { Effect::new(true) })
    }

    fn observe(&mut self, name: &str) -> Result<Value> {
        let is_over = self.taken.len() == self.calls;
        match name {
            "stock" => Ok(100.into()),
            "mask" => Ok(vec![1, i64::from(self.taken.last() != Some(&INLINE)), 1].into()),
            "over" => Ok(is_over.into()),
            _ if !is_over => Err(Error::unsupported("there is no object yet")),
            _ if self.taken.contains(&MISCOMPILE) => Err(Error::new(ErrorKind::Crashed, "the back end died")),
            _ => Ok((75 - 25 * self.taken.iter().sum::<i64>()).into()),
        }
    }

    fn parameter(&mut self, key: &str, value: &str) -> Result<Answer> {
        match value {
            "cheap" => Ok(Answer::read(r#"{"is_cheap": true}"#)),
            "garbled" => Ok(Answer::read("[")),
            "fatal" => Err(Error::new(ErrorKind::Crashed, "the worker died")),
            _ => Err(Answer::unknown(key)),
        }
    }
}

fn calls(count: u8) -> Benchmark {
    Benchmark::from_bytes("calls", vec![count])
}

fn table() -> Arc<SessionTable> {
    Arc::new(SessionTable::new(Inliner::default()))
}

fn started(builder: EnvBuilder, count: u8) -> CompilerEnv {
    let mut env = builder.reward("saving").build().unwrap();
    env.reset_to(calls(count)).unwrap();
    env
}

fn inliner(count: u8) -> CompilerEnv {
    started(EnvBuilder::from_service(table()), count)
}

/// Runs `check` on an episode in this process, and on one over gRPC.
fn on_each_transport(count: u8, check: impl Fn(CompilerEnv)) {
    check(inliner(count));
    let server = Server::start(table(), "127.0.0.1:0").unwrap();
    check(started(connect(server.address()), count));
}

fn earned(step: Result<Step>) -> (f64, bool) {
    step.map(|step| (step.reward, step.terminated)).unwrap()
}

#[test]
fn a_final_reward_comes_whole_with_the_last_step() {
    on_each_transport(3, |mut env| {
        assert_eq!(earned(env.step(INLINE)), (0.0, false));
        assert_eq!((env.reward("saving"), env.is_over()), (Ok(0.0), false));
        assert_eq!(earned(env.fork().unwrap().multistep([KEEP, KEEP, INLINE])), (0.5, true));
        assert_eq!(earned(env.multistep([KEEP, INLINE])), (0.75, true));
        assert_eq!((env.reward("saving"), env.score("saving").unwrap().current), (Ok(0.0), 25.0));

        let mut copy = inliner(1);
        copy.restore(calls(3), env.checkpoint().unwrap()).unwrap();
        assert_eq!((copy.is_over(), copy.score("saving").unwrap().value), (true, 0.75));
    });
}

#[test]
fn a_last_step_whose_cost_fails_leaves_the_episode_as_it_was() {
    on_each_transport(2, |mut env| {
        env.step(KEEP).unwrap();
        assert_eq!(env.step(MISCOMPILE).unwrap_err().kind(), ErrorKind::Crashed);
        assert_eq!((env.log().len(), env.is_over()), (1, false));
        assert_eq!(earned(env.step(INLINE)), (0.5, true));
    });
}

#[test]
fn an_episode_can_be_over_at_its_reset() {
    on_each_transport(0, |mut env| {
        assert!(env.is_over() && env.fork().unwrap().is_over());
        assert!(env.step(KEEP).unwrap_err().message().contains("the episode has ended"));
        assert_eq!(earned(env.apply(&[], &Query::default())), (0.25, true));
        env.reset_to(calls(1)).unwrap();
        assert!(!env.is_over());
    });
}

#[test]
fn a_slot_ends_such_an_episode_with_its_first_step() {
    for (mode, expected) in [
        (Autoreset::NextStep, [(0.25, true), (0.0, false), (0.5, true)]),
        (Autoreset::SameStep, [(0.25, true), (0.5, true), (0.25, true)]),
    ] {
        let mut envs =
            VecEnv::copies(inliner(1), 1).cycle([calls(0), calls(1)]).autoreset(mode).build().unwrap();
        envs.reset().unwrap();
        let outcomes = [(); 3].map(|()| envs.step([INLINE]).unwrap().remove(0));
        assert_eq!(outcomes.map(|it| earned(it.error.map_or(Ok(it.step), Err))), expected, "{mode:?}");
    }
}

#[test]
fn a_mask_follows_the_state_and_the_positions_of_a_subset() {
    on_each_transport(3, |mut env| {
        assert_eq!(env.action_mask(), Ok(Some(vec![true; 3])));
        env.step(INLINE).unwrap();
        assert_eq!(env.action_mask(), Ok(Some(vec![true, false, true])));
        let subset = ActionSubset::only(env, ["inline", "keep"]).unwrap();
        let mut envs = VecEnv::copies(StepLimit::new(subset, 9), 2).build().unwrap();
        let outcomes = envs.step(["inline", "keep"]).unwrap();
        assert!(outcomes[0].error.is_some() && outcomes[1].error.is_none());
        assert_eq!(envs.action_masks().unwrap(), [Some(vec![false, true]), Some(vec![true, true])]);
    });
}

#[test]
fn only_an_environment_that_has_no_hints_gives_none() {
    on_each_transport(1, |mut env| {
        let mut is_cheap = |objective| {
            env.search_hints(objective).map(|hints| hints.map(|it| it.is_cheap)).map_err(|error| error.kind())
        };
        assert_eq!((is_cheap("cheap"), is_cheap("size")), (Ok(Some(true)), Ok(None)));
        assert_eq!(
            (is_cheap("garbled"), is_cheap("fatal")),
            (Err(ErrorKind::Protocol), Err(ErrorKind::Crashed))
        );
        assert_eq!((env.recipe_runs(), env.reproducer_script(&Default::default())), (Ok(None), Ok(None)));
        env.close().unwrap();
        assert!(env.search_hints("size").is_err());
    });
}

/// A wrapper that changes all that it can, and does not say what it wraps.
struct Contrary(Box<dyn Env>);

impl Env for Contrary {
    fn base(&self) -> &CompilerEnv {
        self.0.base()
    }

    fn base_mut(&mut self) -> &mut CompilerEnv {
        self.0.base_mut()
    }

    fn action_space(&self) -> &ActionSpace {
        self.0.action_space()
    }

    fn start(&mut self, benchmark: Option<Benchmark>) -> Result<Value> {
        self.0.start(benchmark)
    }

    fn apply(&mut self, actions: &[Value], query: &Query) -> Result<Step> {
        self.0.apply(actions, query)
    }

    fn fork(&mut self) -> Result<Box<dyn Env>> {
        Ok(Box::new(Self(self.0.fork()?)))
    }

    fn action_mask(&mut self) -> Result<Option<Vec<bool>>> {
        Ok(Some(vec![false, true, true]))
    }

    fn observe(&mut self, name: &str) -> Result<Value> {
        Ok((-self.0.observe_as::<i64>(name)?).into())
    }

    fn reward(&mut self, name: &str) -> Result<f64> {
        Ok(self.0.reward(name)? - 1.0)
    }

    fn validate(&mut self) -> Result<Verdict> {
        Ok(Verdict::Failed("on principle".into()))
    }

    fn send_parameter(&mut self, _: &str, _: &str) -> Result<String> {
        self.0.send_parameter(Hints::PARAMETER, "cheap")
    }
}

#[test]
fn overrides_are_seen_through_boxes_wrappers_and_forks() {
    let inner = ActionSubset::only(Box::new(Contrary(Box::new(inliner(1)))), ["inline", "keep"]).unwrap();
    let mut env = ValidateAtEnd::new(StepLimit::new(inner, 9)).fork().unwrap();
    assert_eq!(env.observe_as("stock"), Ok(-100_i64));
    assert_eq!(env.reward("saving"), Ok(-1.0));
    assert_eq!(env.action_mask(), Ok(Some(vec![true, false])));
    assert!(env.search_hints("size").unwrap().is_some());
    assert_eq!(env.step("keep").unwrap().verdict, Some(Verdict::Failed("on principle".into())));
    // What it leaves alone comes from the base.
    assert_eq!(env.score("saving").unwrap().value, 0.25);
}
