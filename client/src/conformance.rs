//! The contract that every environment keeps, as checks that can be run against any of them.

use optgym_proto::{Error, ErrorKind, Formula, ObservationSpace, Result, Space, Value};
use rand::SeedableRng;
use rand::rngs::ChaCha8Rng;

use crate::search::sample_action;
use crate::{Benchmark, CompilerEnv, Env, EnvBuilder, Query};

const EPISODE_LENGTH: usize = 8;

type Check = fn(&mut Subject) -> Result<()>;

const CHECKS: [(&str, Check); 9] = [
    ("the description is consistent", description_is_consistent),
    ("observations are in their spaces", observations_are_in_their_spaces),
    ("reset and replay reach the same states", episodes_repeat),
    ("a multi-step equals its steps", multistep_equals_steps),
    ("an action with no effect changes nothing", no_effect_changes_nothing),
    ("forks start equal and go their own ways", forks_are_independent),
    ("a refused request changes nothing", refusals_change_nothing),
    ("step rewards sum to the episode's", rewards_add_up),
    ("a closed environment can be reset", close_then_reset),
];

/// Runs every check on the environment that `builder` makes, with seeded random actions on `benchmark`.
/// Returns each check's name with its outcome.
pub fn check(
    builder: &EnvBuilder,
    benchmark: &Benchmark,
    seed: u64,
) -> Result<Vec<(&'static str, Result<()>)>> {
    let mut env = builder.clone().benchmark(benchmark).build()?;
    let actions = random_actions(&mut env, seed)?;
    let mut subject = Subject { env, actions };
    Ok(CHECKS
        .iter()
        .map(|&(name, check)| (name, subject.env.reset().and_then(|_| check(&mut subject))))
        .collect())
}

struct Subject {
    env: CompilerEnv,
    /// Actions that succeed, one after another, from a reset.
    actions: Vec<Value>,
}

/// A random action may crash a real compiler, and such a one is left out. So is one that ends the episode, unless all do.
fn random_actions(env: &mut CompilerEnv, seed: u64) -> Result<Vec<Value>> {
    let (mut rng, mut actions, mut any_effect) = (ChaCha8Rng::seed_from_u64(seed), Vec::new(), false);
    let mut whole_episode = None;
    env.reset()?;
    for _ in 0..20 * EPISODE_LENGTH {
        let Some(action) = sample_action(env, &[], &mut rng)? else { break };
        let mut trial = env.fork()?;
        let Ok(step) = trial.step(action.clone()) else { continue };
        let has_room = actions.len() < EPISODE_LENGTH / 2 || step.had_effect;
        if has_room && !step.terminated && state(&mut trial).is_ok() {
            (*env, any_effect) = (trial, any_effect || step.had_effect);
            actions.push(action);
        } else if step.terminated && step.had_effect && actions.is_empty() && whole_episode.is_none() {
            whole_episode = state(&mut trial).is_ok().then(|| vec![action]);
        }
        if actions.len() == EPISODE_LENGTH {
            break;
        }
    }
    let none = || {
        Error::new(ErrorKind::Protocol, "no random action had any effect, so the checks would show nothing")
    };
    any_effect.then_some(actions).or(whole_episode).ok_or_else(none)
}

fn require(holds: bool, otherwise: impl Into<String>) -> Result<()> {
    if holds { Ok(()) } else { Err(Error::new(ErrorKind::Protocol, otherwise)) }
}

/// Stands for "not supported here" as no value, since an environment may offer more than a benchmark can give.
fn observe(env: &mut CompilerEnv, space: &ObservationSpace) -> Result<Value> {
    match env.observe(&space.name) {
        Err(error) if matches!(error.kind(), ErrorKind::Unsupported | ErrorKind::PermissionDenied) => {
            Ok(Value::None)
        }
        other => other,
    }
}

type State = Vec<(String, Value)>;

/// Every deterministic observation, but for the one that lists the actions taken.
fn state(env: &mut CompilerEnv) -> Result<State> {
    let description = env.description().clone();
    let exact = description.observations.iter().filter(|space| space.deterministic);
    let spaces = exact.filter(|space| Some(&space.name) != description.roles.reproduction.as_ref());
    spaces.map(|space| Ok((space.name.clone(), observe(env, space)?))).collect()
}

fn require_state(env: &mut CompilerEnv, expected: &State, when: &str) -> Result<()> {
    let differing = state(env)?.into_iter().zip(expected).find(|(now, then)| now != *then);
    differing.map_or(Ok(()), |((name, _), _)| require(false, format!("{name} differs {when}")))
}

fn description_is_consistent(subject: &mut Subject) -> Result<()> {
    let description = subject.env.description();
    let unique = |what: &str, mut names: Vec<&String>| {
        names.sort();
        let twice = names.windows(2).find(|pair| pair[0] == pair[1]);
        twice.map_or(Ok(()), |pair| require(false, format!("there are two {what}s called {}", pair[0])))
    };
    unique("action space", description.action_spaces.iter().map(|space| &space.name).collect())?;
    unique("observation", description.observations.iter().map(|space| &space.name).collect())?;
    unique("reward", description.rewards.iter().map(|space| &space.name).collect())?;
    for space in &description.action_spaces {
        unique("action", space.space.names().unwrap_or_default().iter().collect())?;
    }

    let roles = &description.roles;
    let mut named: Vec<&String> = roles.outputs.values().collect();
    named.extend(
        [&roles.validation, &roles.reproduction, &roles.notices, &roles.mask, &roles.over]
            .into_iter()
            .flatten(),
    );
    for reward in &description.rewards {
        named.extend([&reward.cost].into_iter().chain(&reward.initial));
        if let Formula::GainRatio(name) | Formula::SizeRatio(name) | Formula::Saving(name) = &reward.formula {
            named.push(name);
        }
    }
    for objective in &description.objectives {
        named.extend(
            [&objective.observation].into_iter().chain(objective.baseline.iter().map(|b| &b.observation)),
        );
    }
    named.into_iter().try_for_each(|name| description.observation_index(name).map(drop))?;
    require(!subject.env.base().compiler_version()?.is_empty(), "the compiler has no version")
}

fn observations_are_in_their_spaces(subject: &mut Subject) -> Result<()> {
    let Subject { env, actions } = subject;
    env.multistep(actions.clone())?;
    let before = state(env)?;
    for space in &env.description().observations.clone() {
        let value = observe(env, space)?;
        let is_member = value == Value::None || space.space.contains(&value);
        require(is_member, format!("{} gave {}, which is not in its space", space.name, value.kind()))?;
    }
    require_state(env, &before, "after observing")?;

    // Any order, with repeats.
    let asked: Vec<_> =
        before.iter().rev().chain(before.first()).filter(|(_, value)| *value != Value::None).collect();
    let step =
        env.apply(&[], &asked.iter().fold(Query::default(), |query, (name, _)| query.observe(name)))?;
    require(
        step.observations.iter().eq(asked.iter().map(|(_, value)| value)),
        "observations came out of order",
    )?;
    require(!step.had_effect && !step.terminated, "a step with no action had an effect, or ended the episode")
}

fn episodes_repeat(subject: &mut Subject) -> Result<()> {
    let Subject { env, actions } = subject;
    let effects = |env: &mut CompilerEnv| -> Result<Vec<bool>> {
        actions.iter().map(|action| Ok(env.step(action.clone())?.had_effect)).collect()
    };
    let (start, first_effects, end) = (state(env)?, effects(env)?, state(env)?);
    env.reset()?;
    require_state(env, &start, "after a second reset")?;
    require(effects(env)? == first_effects, "the same actions had other effects")?;
    require_state(env, &end, "after the same actions")
}

fn multistep_equals_steps(subject: &mut Subject) -> Result<()> {
    let Subject { env, actions } = subject;
    actions.iter().try_for_each(|action| env.step(action.clone()).map(drop))?;
    let stepwise = state(env)?;
    env.reset()?;
    require(env.multistep(actions.clone())?.had_effect, "the multi-step had no effect")?;
    require_state(env, &stepwise, "after a multi-step")
}

fn no_effect_changes_nothing(subject: &mut Subject) -> Result<()> {
    let Subject { env, actions } = subject;
    for action in actions.iter() {
        let mut before = env.fork()?;
        if !env.step(action.clone())?.had_effect {
            require_state(env, &state(&mut before)?, "after an action that had no effect")?;
        }
    }
    Ok(())
}

fn forks_are_independent(subject: &mut Subject) -> Result<()> {
    let Subject { env, actions } = subject;
    let (first, rest) = actions.split_at(actions.len() / 2);
    env.multistep(first.to_vec())?;
    let (middle, mut fork) = (state(env)?, env.fork()?);
    env.multistep(rest.to_vec())?;
    let end = state(env)?;
    env.close()?;
    require_state(&mut fork, &middle, "in a fork whose parent went on")?;
    let mut second = fork.fork()?;
    second.multistep(rest.to_vec())?;
    require_state(&mut second, &end, "in a fork that took the same actions")?;
    require_state(&mut fork, &middle, "in the parent of a fork that went on")
}

fn refusals_change_nothing(subject: &mut Subject) -> Result<()> {
    let Subject { env, actions } = subject;
    let refused = |what: &str, result: Result<()>| {
        let kind = result.err().map(|error| error.kind());
        require(
            kind == Some(ErrorKind::InvalidArgument),
            format!("{what} gave {kind:?}, not InvalidArgument"),
        )
    };
    let start = state(env)?;
    let space: Space = env.action_space().space.clone();
    // Actions after the end of an episode are dropped unseen.
    let good = if env.fork()?.multistep(actions.clone())?.terminated { &[][..] } else { actions };
    let beyond = Value::from(space.discrete_len().unwrap_or(usize::MAX));
    for bad in [beyond, Value::Int(-1), Value::Double(0.5), Value::None]
        .into_iter()
        .filter(|bad| !space.contains(bad))
    {
        let good_then_bad: Vec<_> = good.iter().cloned().chain([bad.clone()]).collect();
        refused(&format!("the action {bad:?}"), env.apply(&good_then_bad, &Query::default()).map(drop))?;
    }
    refused("an unknown observation", env.observe("no such observation").map(drop))?;
    refused("an unknown parameter", env.send_parameter("no.such.parameter", "").map(drop))?;
    // A service may make a program for any name, but none has one with this hash.
    let unknown = env.reset_to("benchmark://no-such-dataset-v0/x?blake3=0").err().map(|error| error.kind());
    require(unknown == Some(ErrorKind::BenchmarkNotFound), format!("an unknown benchmark gave {unknown:?}"))?;
    require_state(env, &start, "after refused requests")
}

fn rewards_add_up(subject: &mut Subject) -> Result<()> {
    let Subject { env, actions } = subject;
    let description = env.description().clone();
    let known = state(env)?;
    let is_exact = |cost: &String| known.iter().any(|(name, value)| name == cost && *value != Value::None);
    let rewards: Vec<_> = description.rewards.iter().filter(|reward| is_exact(&reward.cost)).collect();
    let query = rewards.iter().fold(Query::default(), |query, reward| query.reward(&reward.name));
    let mut sums = vec![0.0; rewards.len()];
    for action in actions.iter() {
        let step = env.step_with([action.clone()], &query)?;
        sums.iter_mut().zip(step.rewards).for_each(|(sum, reward)| *sum += reward);
    }
    // An episode that is scored only at its end must come to the same.
    env.reset()?;
    env.multistep(actions.clone())?;
    for (reward, sum) in rewards.iter().zip(sums) {
        let whole = env.reward(&reward.name)?;
        let close = (sum - whole).abs() <= 1e-9 * whole.abs().max(1.0);
        require(close, format!("the steps of {} sum to {sum}, but the episode scores {whole}", reward.name))?;
    }
    Ok(())
}

fn close_then_reset(subject: &mut Subject) -> Result<()> {
    let Subject { env, actions } = subject;
    let start = state(env)?;
    env.multistep(actions.clone())?;
    env.close()?;
    env.close()?;
    require(env.step(actions[0].clone()).is_err(), "a closed environment took a step")?;
    env.reset()?;
    require_state(env, &start, "after close and reset")
}
