//! Logging episodes for offline learning.

mod store;

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::{Arc, Mutex};

use optgym_service::lock;
use optgym_service::process::Owner;
pub use store::{EpisodeInfo, LoggedStep, Trajectory, TrajectoryReader};

use self::store::{Place, Store};
use crate::{Benchmark, Env, LogEntry, Query, Result, Step, Value};

/// How many steps may wait in memory.
const BATCH: usize = 64;

/// Adds every episode that takes a step to a SQLite file, which any number of threads and processes may
/// share.
///
/// Steps are written in batches, and when an episode ends, forks, or is closed or dropped. A failure to write
/// is reported before the next action is taken, and loses nothing. Wrappers inside this one are logged, so
/// put it outermost.
pub struct TrajectoryLog<E> {
    env: E,
    recorder: Recorder,
}

struct Recorder {
    shared: Arc<Shared>,
    episode: Option<Episode>,
}

struct Shared {
    store: Mutex<Store>,
    record: Query,
    compiler: String,
    owner: Owner,
}

#[derive(Clone)]
struct Episode {
    info: Arc<EpisodeInfo>,
    place: Place,
    waiting: Vec<LoggedStep>,
    /// How much of the environment's own log has been recorded.
    seen: usize,
    /// The named rewards' scores so far.
    scores: BTreeMap<String, f64>,
}

impl Recorder {
    /// A SQLite connection that crosses a fork can corrupt its file.
    fn check_process(&self) -> Result<()> {
        let message = "a trajectory log cannot be used in a forked process; make the environment there";
        self.shared.owner.is_this_process().then_some(()).ok_or_else(|| crate::Error::unsupported(message))
    }

    fn flush(&mut self) -> Result<()> {
        self.check_process()?;
        let Some(episode) = &mut self.episode else { return Ok(()) };
        // A reset alone is not worth an episode.
        if episode.waiting.len() > usize::from(episode.place.next == 0) {
            let mut store = lock(&self.shared.store);
            episode.place = store.append(episode.place, &episode.info, &episode.waiting)?;
            episode.waiting.clear();
        }
        Ok(())
    }
}

impl Drop for Recorder {
    fn drop(&mut self) {
        if self.check_process().is_err() {
            std::mem::forget(self.shared.clone());
        } else if let Err(error) = self.flush() {
            tracing::error!(%error, "the last steps of an episode were not logged");
        }
    }
}

impl<E: Env> TrajectoryLog<E> {
    /// Logs to the file at `path`, with the observations and rewards that `record` names, from the episode
    /// that is under way or else the next. The environment's own reward is always logged.
    pub fn new(env: E, path: impl AsRef<Path>, record: Query) -> Result<Self> {
        let description = env.description();
        record.observations.iter().try_for_each(|name| description.observation_index(name).map(drop))?;
        record.rewards.iter().try_for_each(|name| description.reward_index(name).map(drop))?;
        let compiler = env.base().compiler_version()?;
        let store = Mutex::new(Store::for_writing(path.as_ref())?);
        let shared = Arc::new(Shared { store, record, compiler, owner: Owner::this_process() });
        Ok(Self { env, recorder: Recorder { shared, episode: None } })
    }

    /// Writes the steps that are waiting.
    pub fn flush(&mut self) -> Result<()> {
        self.recorder.flush()
    }

    /// Records the state as step 0. Whatever has been done since the reset counts as part of that.
    fn begin(&mut self) -> Result<Episode> {
        let shared = self.recorder.shared.clone();
        let mut first = self.done_since(0);
        for name in &shared.record.observations {
            first.observations.insert(name.clone(), self.env.observe(name)?.to_json());
        }
        let base = self.env.base();
        let benchmark =
            base.benchmark().ok_or_else(|| crate::Error::invalid("reset the environment first"))?;
        let info = EpisodeInfo {
            benchmark: benchmark.name().to_owned(),
            benchmark_options: benchmark.options().clone(),
            benchmark_digest: benchmark.digest().to_string(),
            env: base.description().roles.env.clone(),
            options: base.description().roles.options.clone(),
            parameters: base.parameters().to_vec(),
            compiler: shared.compiler.clone(),
            action_space: base.action_space().name.clone(),
            reward: self.env.reward_name().map(String::from),
        };
        let (info, seen) = (Arc::new(info), base.log().len());
        Ok(Episode { info, place: Place::default(), waiting: vec![first], seen, scores: BTreeMap::new() })
    }

    /// The parameters and actions in the environment's own log, from position `seen` on.
    fn done_since(&self, seen: usize) -> LoggedStep {
        let (base, mut step) = (self.env.base(), LoggedStep::default());
        for entry in base.log().iter().skip(seen) {
            match entry {
                LogEntry::Action(action) => step.actions.push(base.action_space().name_of(action)),
                LogEntry::Parameter(key, value) => step.parameters.push((key.clone(), value.clone())),
            }
        }
        step
    }

    accessors!();
}

impl<E: Env> Env for TrajectoryLog<E> {
    pass_on!(base, action_space);

    fn start(&mut self, benchmark: Option<Benchmark>) -> Result<Value> {
        self.flush()?;
        let observation = self.env.start(benchmark)?;
        self.recorder.episode = None;
        self.recorder.episode = Some(self.begin()?);
        Ok(observation)
    }

    fn apply(&mut self, actions: &[Value], query: &Query) -> Result<Step> {
        self.recorder.check_process()?;
        match &self.recorder.episode {
            Some(episode) if episode.waiting.len() < BATCH && !episode.waiting.last().is_some_and(is_end) => {
            }
            Some(_) => self.flush()?,
            None => self.recorder.episode = Some(self.begin()?),
        }
        // Names are taken first, since an action can change the space that it is from.
        let mut logged = self.done_since(self.recorder.episode.as_ref().map_or(0, |episode| episode.seen));
        logged.actions.extend(actions.iter().map(|action| self.env.action_space().name_of(action)));

        let shared = self.recorder.shared.clone();
        let wider = shared.record.observations.iter().fold(query.clone(), Query::observe);
        let before = self.env.base().log().len();
        let mut step = self.env.apply(actions, &wider)?;
        logged.actions.truncate(logged.actions.len() - super::skipped(&self.env, before, actions, &step));
        let ours = step.observations.split_off(query.observations.len());
        let episode = self.recorder.episode.as_mut().expect("one was begun above");
        if logged == LoggedStep::default() && step.reward == 0.0 {
            return Ok(step);
        }

        logged.observations =
            shared.record.observations.iter().cloned().zip(ours.iter().map(Value::to_json)).collect();
        // Asking for these as rewards would collect them, and the caller would then get less.
        for name in &shared.record.rewards {
            match self.env.score(name) {
                Ok(score) => {
                    let before = episode.scores.insert(name.clone(), score.value).unwrap_or(0.0);
                    logged.rewards.insert(name.clone(), score.value - before);
                }
                Err(error) => tracing::warn!(%error, reward = name, "a reward was not logged"),
            }
        }
        let Step { reward, had_effect, terminated, truncated, .. } = step;
        let logged =
            LoggedStep { reward, had_effect, terminated, truncated, verdict: step.verdict.clone(), ..logged };
        episode.seen = self.env.base().log().len();
        episode.waiting.push(logged);
        if (terminated || truncated)
            && let Err(error) = self.flush()
        {
            tracing::debug!(%error, "the steps are kept for the next call to write");
        }
        Ok(step)
    }

    fn fork(&mut self) -> Result<Box<dyn Env>> {
        self.flush()?;
        let mut episode = self.recorder.episode.clone();
        if let Some(Episode { place, .. }) = &mut episode {
            place.parent = place.id.take().or(place.parent);
        }
        let recorder = Recorder { shared: self.recorder.shared.clone(), episode };
        Ok(Box::new(TrajectoryLog { env: self.env.fork()?, recorder }))
    }

    fn close(&mut self) -> Result<()> {
        self.flush()?;
        self.recorder.episode = None;
        self.env.close()
    }
}

fn is_end(step: &LoggedStep) -> bool {
    step.terminated || step.truncated
}
