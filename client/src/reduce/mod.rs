//! Shrinking an episode that fails, until it is small enough to report: first its actions, then its program.

mod actions;
mod bridge;
mod episode;
mod folder;
mod output;
mod probe;
mod program;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

pub use episode::{Episode, Symptom};
pub use folder::{Claim, Collector, Failures};
use optgym_proto::{Error, Result};
pub use output::{Reduced, Stage};

use self::probe::Probe;

/// The time limit of a step while a hang is reduced. The environments' own would allow only a few tries.
const HANG_LIMIT: &str = "10s";

/// A reduction's settings.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Reduction {
    /// How long to spend on the program. The actions are always reduced in full.
    pub time: Duration,
    /// The most candidates that each reducer may try.
    pub tries: Option<usize>,
    /// The only reducer to use, such as `llvm-reduce`. By default, each that is installed and suits the program.
    pub reducer: Option<String>,
    /// A command that exits 0 for an optimised program that is interesting, in place of looking for a failure.
    /// The file's path replaces each `{}`, or else comes last.
    pub test: Vec<String>,
    /// The extension of the file that `test` is given, if not the environment's IR.
    pub test_input: Option<String>,
    /// Set this from another thread, or a signal handler, to stop early with the smallest so far.
    pub interrupt: Arc<AtomicBool>,
}

impl Default for Reduction {
    fn default() -> Self {
        let (tries, reducer, test, test_input, interrupt) = Default::default();
        Self { time: Duration::from_secs(120), tries, reducer, test, test_input, interrupt }
    }
}

impl Reduction {
    /// Fails if the settings could suit no episode.
    pub fn check(&self) -> Result<()> {
        program::chosen("", self.reducer.as_deref()).map(drop)
    }

    /// Reduces an episode, and tells `progress` of each gain. It gives `None` if the episode does not fail.
    pub fn run(&self, original: &Episode, mut progress: impl FnMut(&Stage)) -> Result<Option<Reduced>> {
        let reducers = program::chosen(&original.env, self.reducer.as_deref())?;
        let (mut episode, mut notes) = (original.clone(), Vec::new());
        if episode.symptom == Some(Symptom::Timeout) {
            episode.default_option("timeout", HANG_LIMIT);
        }
        let mut probe = Probe::new(&episode, self)?;
        let compiler = probe.env.compiler_version()?;
        if !episode.compiler.is_empty() && episode.compiler != compiler {
            notes.push(format!("the failure is from compiler {}, and this is {compiler}", episode.compiler));
        }
        episode.compiler = compiler;
        if !probe.establish(&mut episode)? {
            return Ok(None);
        }
        if episode.symptom == Some(Symptom::Timeout) && episode.default_option("timeout", HANG_LIMIT) {
            probe.reopen(&episode)?;
        }
        if let (Some(was), Some(is)) = (original.symptom, episode.symptom)
            && was != is
            && self.test.is_empty()
        {
            notes.push(format!("the failure was saved as {was}, and is now {is}"));
        }

        let mut stage = Stage::new("actions", "actions", original.actions.len());
        self.shrink_actions(&mut probe, &mut episode, &mut stage, &mut progress)?;
        program::materialise(&mut probe, &mut episode)?;
        let mut reduced = Reduced { episode, stages: Vec::new(), notes, script: None, sources: Vec::new() };
        if !self.time.is_zero() && !self.is_interrupted() {
            // What has been gained so far is worth having, whatever goes wrong now.
            if let Err(error) = program::shrink(self, &reducers, &mut probe, &mut reduced, &mut progress) {
                reduced.notes.push(format!("the program was reduced no further: {error}"));
            }
            probe.reopen(&reduced.episode)?;
            if reduced.stages.iter().any(|stage| stage.after < stage.before) {
                // A smaller program may need fewer actions.
                self.shrink_actions(&mut probe, &mut reduced.episode, &mut stage, &mut progress)?;
            }
        }
        reduced.stages.insert(0, stage);
        if self.is_interrupted() {
            reduced.notes.push("the reduction was interrupted".into());
        }
        if let Err(error) = probe.write_script(&mut reduced) {
            reduced.notes.push(format!("there is no script for stock tools: {error}"));
        }
        Ok(Some(reduced))
    }

    fn shrink_actions(
        &self,
        probe: &mut Probe,
        episode: &mut Episode,
        stage: &mut Stage,
        progress: &mut impl FnMut(&Stage),
    ) -> Result<()> {
        let Episode { actions, benchmark, detail, .. } = episode;
        *actions = actions::minimise(std::mem::take(actions), |candidate| {
            if self.is_interrupted() {
                return Ok::<_, Error>(None);
            }
            stage.tests += 1;
            let Some(seen) = probe.fails_alike(benchmark, candidate)? else { return Ok(None) };
            (stage.after, *detail) = (seen.taken, seen.detail);
            progress(stage);
            Ok(Some(seen.taken))
        })?;
        (stage.after, stage.finished) = (actions.len(), !self.is_interrupted());
        Ok(())
    }

    fn is_interrupted(&self) -> bool {
        self.interrupt.load(Ordering::Relaxed)
    }
}
