//! One episode that a model drives, with the way back through it.

use std::time::{Duration, Instant};

use optgym_proto::{Error, ErrorKind, Hints, Objective, Result, Rewrite, Value, Verdict};
use optgym_service::process::interrupt;
use serde_json::{Value as Json, json};

use super::call::joined;
use crate::env::{cost_of, views};
use crate::search::{self, Budget, Search, watch};
use crate::{Benchmark, Checkpoint, CompilerEnv, Env, LoadOptions, LogEntry, Profile, Query};

/// How many actions or functions a reply names.
const SHOWN: usize = 12;

pub(super) struct Session {
    pub env: CompilerEnv,
    pub benchmark: Benchmark,
    pub objective: Objective,
    pub hints: Hints,
    /// Its name and its figure.
    baseline: (String, f64),
    /// The state before each move.
    earlier: Vec<Earlier>,
}

#[derive(Clone)]
enum Earlier {
    /// The next state's log, up to this length.
    Prefix(usize),
    Other(Box<Checkpoint>),
}

/// A whole number has no fraction.
pub(super) fn number(figure: f64) -> Json {
    if figure.fract() == 0.0 { json!(figure as i64) } else { json!(figure) }
}

fn is_source_rewrite(entry: &LogEntry) -> bool {
    matches!(entry, LogEntry::Action(action) if matches!(Rewrite::of(action), Some(Rewrite::Source { .. })))
}

impl Session {
    pub fn start(
        mut env: CompilerEnv,
        objective: Option<&str>,
        load: impl FnOnce(&LoadOptions) -> Result<Benchmark>,
    ) -> Result<Self> {
        let listed = env.description().objectives.iter().map(|objective| &objective.observation);
        objective.map(|name| optgym_proto::position_by_name("objective", name, listed)).transpose()?;
        let search = Search { objective: objective.map(String::from), ..Search::default() };
        let profile = search.is_measured(&env)?.then_some(Profile::Speed);
        let benchmark = load(&LoadOptions { profile, ..LoadOptions::default() })?;
        env.reset_to(&benchmark)?;
        let (objective, hints, baseline) = search::aim(&mut env.fork()?, &benchmark, objective)?;
        Ok(Self { env, benchmark, objective, hints, baseline, earlier: Vec::new() })
    }

    pub fn fork(&mut self) -> Result<Self> {
        Ok(Self {
            env: self.env.fork()?,
            benchmark: self.benchmark.clone(),
            objective: self.objective.clone(),
            hints: self.hints.clone(),
            baseline: self.baseline.clone(),
            earlier: self.earlier.clone(),
        })
    }

    pub fn actions(&self) -> Vec<Value> {
        let action =
            |entry: &LogEntry| if let LogEntry::Action(action) = entry { Some(action.clone()) } else { None };
        self.env.log().iter().filter_map(action).collect()
    }

    pub fn has_rewrite(&self) -> bool {
        self.actions().iter().any(|action| Rewrite::of(action).is_some())
    }

    /// Null where the environment has no such observation.
    pub fn observe_if_offered(&mut self, name: &str) -> Result<Json> {
        match self.env.description().observation_index(name) {
            Ok(_) => self.env.observe(name).map(|value| value.to_json()),
            Err(_) => Ok(Json::Null),
        }
    }

    pub fn allowed_actions(&mut self) -> Result<Vec<String>> {
        let (mask, space) = (self.env.action_mask()?, self.env.action_space());
        let positions = 0..space.space.discrete_len().unwrap_or(0);
        let allowed = positions.filter(|&at| mask.as_ref().is_none_or(|mask| mask[at]));
        Ok(allowed.map(|at| space.name_of(&at.into())).collect())
    }

    /// The largest come first.
    pub fn functions(&mut self) -> Result<Vec<String>> {
        let sizes = match self.observe_if_offered("FunctionInstructionCounts")? {
            Json::Null => self.observe_if_offered("FunctionTextSizes")?,
            counts => counts,
        };
        let mut sizes: Vec<_> = sizes.as_object().into_iter().flatten().collect();
        sizes.sort_by_key(|(_, size)| std::cmp::Reverse(size.as_i64()));
        Ok(sizes.into_iter().map(|(name, _)| name.clone()).collect())
    }

    /// What a model needs to know once, beyond the status.
    pub fn introduction(&mut self) -> Result<Json> {
        let (all, functions) = (self.allowed_actions()?, self.functions()?);
        let stock = self.objective.baseline.iter().flat_map(|baseline| &baseline.actions);
        let mut some = Vec::new();
        for name in stock
            .chain(self.hints.prior.starts.iter().take(1).flatten())
            .chain(&self.hints.common)
            .chain(&all)
        {
            if some.len() < SHOWN && all.contains(name) && !some.contains(name) {
                some.push(name.clone());
            }
        }
        let mut notices = self.benchmark.notices().to_vec();
        if let Some(name) = self.env.description().roles.notices.clone() {
            notices.extend(self.env.observe_as::<Vec<String>>(&name)?);
        }
        Ok(json!({
            "benchmark": self.benchmark.name(),
            "env": self.env.description().roles.env,
            "objective": self.objective.observation,
            "goal": self.objective.goal,
            "baseline_name": self.baseline.0,
            "action_count": all.len(),
            "some_actions": some,
            "largest_functions": functions[..functions.len().min(SHOWN / 2)],
            "notices": notices[..notices.len().min(2)],
        }))
    }

    /// The cost is null while an objective that has a value only at the end has none.
    fn cost_in(&self, env: &mut CompilerEnv) -> Result<Option<f64>> {
        let name = &self.objective.observation;
        match env.observe(name).and_then(|value| cost_of(name, &value)) {
            Err(_) if self.objective.is_final && self.hints.decisions.is_none() && !env.is_over() => Ok(None),
            cost => cost.map(Some),
        }
    }

    fn status_of(&self, env: &mut CompilerEnv) -> Result<Json> {
        let taken = env.log().iter().filter(|entry| matches!(entry, LogEntry::Action(_))).count();
        let (cost, baseline) = (self.cost_in(env)?.map(number), number(self.baseline.1));
        let mut status =
            json!({ "cost": cost, "baseline": baseline, "actions_taken": taken, "done": env.is_over() });
        if let Some(decisions) = self.hints.decisions.as_ref().filter(|_| !env.is_over()) {
            let default = env.observe(&decisions.default)?;
            status["decision"] = json!({ "default": env.action_space().name_of(&default) });
            for name in [&decisions.part].into_iter().chain(&decisions.subject) {
                status["decision"][name] = env.observe(name)?.to_json();
            }
        }
        if let Some(mask) = env.action_mask()?.filter(|_| !env.is_over()) {
            let allowed = (0..mask.len()).filter(|&at| mask[at]).take(3 * SHOWN);
            status["allowed"] = allowed.map(|at| env.action_space().name_of(&at.into())).collect();
        }
        Ok(status)
    }

    pub fn status(&mut self) -> Result<Json> {
        let mut env = self.env.fork()?;
        self.status_of(&mut env)
    }

    /// Makes `env` the state, unless its status cannot be had.
    fn move_to(&mut self, mut env: CompilerEnv) -> Result<Json> {
        let (status, old) = (self.status_of(&mut env)?, self.env.checkpoint().unwrap_or_default());
        refuse_if_cancelled()?;
        let is_prefix = env.log().starts_with(&old.log) && env.parameters() == old.parameters;
        self.earlier.push(if is_prefix {
            Earlier::Prefix(old.log.len())
        } else {
            Earlier::Other(old.into())
        });
        self.env = env;
        Ok(status)
    }

    fn action(&self, given: &Json) -> Result<Value> {
        let space = self.env.action_space();
        let name = given.as_str().map_or_else(|| given.to_string(), |name| name.trim().to_owned());
        let position = name.parse::<i64>().ok().filter(|_| space.space.names().is_some());
        match space.action(&name).or_else(|error| position.map(Value::Int).ok_or(error))? {
            action if Rewrite::of(&action).is_some() => Err(Error::invalid("use the tool rewrite for that")),
            action => Ok(action),
        }
    }

    pub fn step(&mut self, given: &[Json]) -> Result<Json> {
        if given.is_empty() {
            return Err(Error::invalid("actions is empty; list shows those that there are"));
        }
        let (mut env, mut idle) = (self.env.fork()?, Vec::new());
        for given in given {
            if env.is_over() && env.log().len() > self.env.log().len() {
                break;
            } else if env.is_over() {
                return Err(Error::invalid("the episode has ended; validate it, save it, or undo"));
            }
            let step = match (self.action(given), given.as_str()) {
                (Ok(action), _) => env.apply(&[action], &Query::default())?,
                // The compiler may know a pass by a name that no action has.
                (Err(unknown), Some(name)) => {
                    let pipeline = name.trim().trim_start_matches('-').into();
                    env.apply(&[pipeline], &Query::default()).map_err(|error| {
                        if error.kind() == ErrorKind::InvalidArgument { unknown } else { error }
                    })?
                }
                (Err(error), None) => return Err(error),
            };
            idle.extend((!step.had_effect).then_some(given));
        }
        let effects =
            json!({ "had_effect": idle.len() < given.len(), "no_effect": idle[..idle.len().min(SHOWN)] });
        Ok(joined(self.move_to(env)?, effects))
    }

    /// The state before the last `count` moves.
    fn checkpoint_before(&self, count: usize) -> Checkpoint {
        let mut checkpoint = self.env.checkpoint().unwrap_or_default();
        for earlier in self.earlier.iter().rev().take(count) {
            match earlier {
                Earlier::Prefix(length) => checkpoint.log.truncate(*length),
                Earlier::Other(other) => checkpoint.clone_from(other),
            }
        }
        checkpoint
    }

    pub fn undo(&mut self, count: usize) -> Result<Json> {
        let Some(left) = self.earlier.len().checked_sub(count) else {
            return Err(Error::invalid(match self.earlier.len() {
                0 => "there is nothing to undo; the session is at its start".into(),
                most => format!("count can be at most {most}, which leads back to the start"),
            }));
        };
        let mut env = self.env.fork_at(self.checkpoint_before(count))?;
        let status = self.status_of(&mut env)?;
        refuse_if_cancelled()?;
        self.env = env;
        self.earlier.truncate(left);
        Ok(status)
    }

    pub fn observe(&mut self, name: &str, function: Option<&str>) -> Result<Value> {
        let name = function.map_or(name.into(), |function| format!("{name}@{function}"));
        let before = self.checkpoint_before(1);
        views::observe(&mut self.env, &name, |env| env.fork_at(before))
    }

    /// One of source goes before all passes, which are then taken again.
    pub fn rewrite(&mut self, rewrite: Rewrite) -> Result<Json> {
        let (entry, mut checkpoint) = (LogEntry::Action(rewrite.into()), self.checkpoint_before(0));
        let of_source = checkpoint.log.iter().take_while(|entry| is_source_rewrite(entry)).count();
        checkpoint
            .log
            .insert(if is_source_rewrite(&entry) { of_source } else { checkpoint.log.len() }, entry);
        let mut env = self.env.fork_at(checkpoint)?;
        let verdict = env.validate()?;
        let outcome = match verdict {
            Verdict::Passed => joined(self.move_to(env)?, json!({ "accepted": true })),
            _ => joined(self.status()?, json!({ "accepted": false, "reward": 0.0 })),
        };
        Ok(joined(outcome, Value::from(verdict).to_json()))
    }

    /// The search is of the original program. Rewrites of source are then put before what it has found.
    pub fn search(&mut self, search: &Search, limit: Duration) -> Result<Json> {
        let search = Search { objective: Some(self.objective.observation.clone()), ..search.clone() };
        let (mut env, started) = (self.env.fork()?, Instant::now());
        // Only the search itself is to stop, since its best is still wanted.
        let (cancelled, search) =
            (search.interrupt.clone(), Search { interrupt: Default::default(), ..search });
        let result = search.run(&mut env, &self.benchmark, |_| {
            let is_late = matches!(search.budget, Budget::Steps(_)) && started.elapsed() > limit;
            let order = std::sync::atomic::Ordering::Relaxed;
            search.interrupt.fetch_or(is_late || cancelled.load(order), order);
        })?;
        result.error.clone().map_or(Ok(()), Err)?;
        let rewrites: Vec<_> =
            self.env.log().iter().take_while(|entry| is_source_rewrite(entry)).cloned().collect();
        if !rewrites.is_empty() {
            let mut checkpoint = env.checkpoint().unwrap_or_default();
            checkpoint.log.splice(..0, rewrites);
            env = env.fork_at(checkpoint)?;
        }
        let (mut own, goal) = (self.env.fork()?, self.objective.goal);
        let (now, found) = (self.cost_in(&mut own)?, self.cost_in(&mut env)?);
        let is_better = now.zip(found).is_none_or(|(now, found)| goal.gain(now, found) > 0.0);
        let status = if is_better { self.move_to(env)? } else { self.status()? };
        Ok(joined(
            status,
            json!({ "moved": is_better, "found": found.map(number), "measurements": result.steps }),
        ))
    }
}

/// A call that never had to wait has not noticed that it was cancelled, and must not move its session either.
fn refuse_if_cancelled() -> Result<()> {
    if watch::is_unwanted_now() { Err(interrupt::error()) } else { Ok(()) }
}
