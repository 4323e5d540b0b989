//! Building candidates, and then racing them. The two never overlap, and no artifact is entered twice.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use optgym_proto::{Error, Result};

use crate::linked::choices::Choices;
use crate::linked::tools::{Built, Tool};
use crate::racing::{self, Lap, Racer, Standing};
use crate::tune::timing::{Fault, Stopwatch, Which};
use crate::tune::trials::Trials;

/// Choices, and the artifact that they give.
#[derive(Clone)]
pub struct Entrant {
    pub choices: Choices,
    pub built: Arc<Built>,
}

/// What has become of a candidate.
#[derive(Clone)]
pub enum Verdict {
    /// It gives no artifact, or one that is too large, or the budget ended first.
    None,
    /// Its artifact is the incumbent's.
    Same,
    /// Its artifact has been entered under other choices.
    Known,
    Fault(Fault),
    Raced(Entrant, Standing),
}

/// How a race is run; see [`Racer`].
#[derive(Clone, Copy)]
pub enum Rules {
    Challenge,
    /// With at most this many laps.
    Rank(usize),
    Measure(usize),
    /// The same, for candidates that need not print what the stock artifact does.
    MeasureAnyOutput(usize),
}

pub struct Track<'a> {
    pub tool: &'a dyn Tool,
    pub stopwatch: &'a dyn Stopwatch,
    pub trials: Trials,
    pub runs: u64,
    /// Of all timed runs.
    pub run_time: Duration,
    /// Set when an incumbent, which had run well, goes wrong.
    pub has_incumbent_failed: bool,
    max_bytes: Option<u64>,
    racer: Racer,
    builds: u64,
    tried: HashSet<Choices>,
    entered: HashSet<String>,
}

impl<'a> Track<'a> {
    pub fn new(
        tool: &'a dyn Tool,
        stopwatch: &'a dyn Stopwatch,
        trials: Trials,
        max_bytes: Option<u64>,
        seed: u64,
    ) -> Self {
        let (runs, run_time, has_incumbent_failed, builds, tried, entered) = Default::default();
        let racer = Racer::new(seed);
        Self {
            tool,
            stopwatch,
            trials,
            runs,
            run_time,
            has_incumbent_failed,
            max_bytes,
            racer,
            builds,
            tried,
            entered,
        }
    }

    /// A step is a timed run. So that builds which give nothing new end too, there are no more of those than steps.
    fn count_steps(&mut self) {
        self.trials.steps = self.runs.max(self.builds);
    }

    pub fn is_new(&self, choices: &Choices) -> bool {
        !self.tried.contains(choices) && self.trials.is_allowed(choices)
    }

    /// Does work for each on all cores, until `end`. It counts as no step.
    pub fn prepare<T: Send>(
        &mut self,
        all: &[Choices],
        end: Option<Duration>,
        work: impl Fn(&Choices) -> Result<T> + Sync,
    ) -> Vec<Option<T>> {
        let results = self.trials.each(all, end, work);
        self.count_steps();
        results
    }

    /// Builds each until `end`. One that is too large has no result.
    pub fn build(&mut self, all: &[Choices], end: Option<Duration>) -> Vec<Option<Entrant>> {
        let (tool, max_bytes) = (self.tool, self.max_bytes.unwrap_or(u64::MAX));
        self.builds += all.len() as u64;
        self.tried.extend(all.iter().cloned());
        let build = |choices: &Choices| Ok(Entrant { choices: choices.clone(), built: tool.build(choices)? });
        let built = self.prepare(all, end, build).into_iter();
        built.map(|each| each.filter(|each| each.built.image.bytes <= max_bytes)).collect()
    }

    /// Races those whose artifacts are new, until the search ends.
    pub fn enter(
        &mut self,
        incumbent: &Entrant,
        all: Vec<Option<Entrant>>,
        rules: Rules,
    ) -> Result<Vec<Verdict>> {
        let (mut verdicts, mut fresh) = (Vec::new(), Vec::new());
        self.entered.insert(incumbent.built.image.digest.clone());
        for entrant in all {
            verdicts.push(match entrant {
                None => Some(Verdict::None),
                Some(each) if each.built.image.digest == incumbent.built.image.digest => Some(Verdict::Same),
                Some(each) if !self.entered.insert(each.built.image.digest.clone()) => Some(Verdict::Known),
                Some(each) => {
                    fresh.push(each);
                    None
                }
            });
        }
        let is_first = self.runs == 0;
        // However late it is, the first artifacts get their two laps.
        let least = if is_first { 2 * (fresh.len() as u64 + 1) } else { 0 };
        let goes_on = |track: &Self| track.runs < least || track.trials.has_room(0);
        let mut raced = self.race(incumbent, &fresh, rules, goes_on)?.into_iter();
        Ok(verdicts.into_iter().filter_map(|verdict| verdict.or_else(|| raced.next())).collect())
    }

    /// Races these, whether or not they have run before, while it `goes_on`.
    pub fn race(
        &mut self,
        incumbent: &Entrant,
        all: &[Entrant],
        rules: Rules,
        goes_on: impl Fn(&Self) -> bool,
    ) -> Result<Vec<Verdict>> {
        let (mut racer, mut faults) =
            (std::mem::replace(&mut self.racer, Racer::new(0)), vec![None; all.len()]);
        racer.is_thorough = self.trials.time_limit().is_some()
            && self.run_time < self.trials.elapsed().mul_f64(racing::CHEAP_RUNS);
        let time = |runner: Option<usize>| {
            if !goes_on(self) {
                return Ok(Lap::Over);
            }
            let (entrant, began) = (runner.map_or(incumbent, |at| &all[at]), Instant::now());
            let timed = self.stopwatch.time(&entrant.built.file, Which::Seen)?;
            (self.runs, self.run_time) = (self.runs + 1, self.run_time + began.elapsed());
            self.count_steps();
            match (timed.fault, runner) {
                (None, _) => return Ok(Lap::Seconds(timed.mean())),
                (Some(Fault::Output), Some(_)) if matches!(rules, Rules::MeasureAnyOutput(_)) => {
                    return Ok(Lap::Seconds(timed.mean()));
                }
                (Some(fault), Some(at)) => faults[at] = Some(fault),
                // A busy machine can hold up any run.
                (Some(Fault::Timeout), None) => {}
                (Some(_), None) if incumbent.choices.is_empty() => return Err(unsteady()),
                (Some(_), None) => self.has_incumbent_failed = true,
            }
            Ok(Lap::Failed)
        };
        let standings = match rules {
            Rules::Challenge => racer.challenge(all.len(), time),
            Rules::Rank(laps) => racer.rank(all.len(), laps, time),
            Rules::Measure(laps) | Rules::MeasureAnyOutput(laps) => racer.measure(all.len(), laps, time),
        };
        self.racer = racer;
        let verdict =
            |((entrant, fault), standing): ((&Entrant, Option<Fault>), Option<Standing>)| match fault {
                Some(fault) => Verdict::Fault(fault),
                None => standing.map_or(Verdict::None, |standing| Verdict::Raced(entrant.clone(), standing)),
            };
        Ok(all.iter().zip(faults).zip(standings?).map(verdict).collect())
    }
}

pub fn unsteady() -> Error {
    Error::invalid(
        "a workload has failed, or printed something else, on the stock build, though it did neither at first. Make \
         every run of it the same: fix its seed, and have it remove what it writes",
    )
}

impl Verdict {
    pub fn standing(&self) -> Option<Standing> {
        if let Self::Raced(_, standing) = self { Some(*standing) } else { None }
    }
}

pub fn leader(verdicts: &[Verdict]) -> Option<(&Entrant, Standing)> {
    let (at, standing) = racing::leader(&Vec::from_iter(verdicts.iter().map(Verdict::standing)))?;
    if let Verdict::Raced(entrant, _) = &verdicts[at] { Some((entrant, standing)) } else { None }
}
