//! What one run of a kernel leaves, the verdict on it, and the observations that show it.

use std::sync::Arc;

use optgym_proto::ErrorKind::{PermissionDenied, Unsupported};
use optgym_proto::{ObservationSpace, Range, Result, Space, Value, Verdict};
use optgym_runtime::Observations;
use optgym_runtime::execution::median;
use serde::{Deserialize, Serialize};

use super::{Buffers, Launch, Outcome};

pub(crate) const LOG_BYTES: usize = 64 << 10;
/// After the warm-up, launches go on until there are this many, or they add up to this long.
const SAMPLES: usize = 7;
const SAMPLING_SECONDS: f64 = 0.04;
/// A first launch that takes this long has no need of a warm-up.
const LONG_SECONDS: f64 = 0.25;

/// A worker's answer, or the outcome that took its place with a detail.
pub(crate) type Answer<T> = Result<T, (Outcome, String)>;

/// A kernel or a transfer, as the device timed it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Event {
    /// `kernel`, `write`, `read`, `copy`, `fill` or `map`.
    pub kind: String,
    /// The kernel or the buffer.
    pub name: String,
    pub seconds: f64,
}

/// What a worker brings back from a launch that ended.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Measured {
    pub buffers: Buffers,
    pub events: Vec<Event>,
    /// The time in kernels.
    pub seconds: f64,
}

pub(crate) struct Run {
    pub outcome: Outcome,
    /// What went wrong, unless it passed.
    pub detail: String,
    pub log: String,
    pub measured: Measured,
    /// For a pass, why nothing could be compared with its output, if that is so.
    pub unchecked: Option<String>,
}

impl Run {
    pub fn new((answer, log): (Answer<Measured>, String)) -> Self {
        let (measured, (outcome, detail)) = match answer {
            Ok(measured) => (measured, (Outcome::Pass, String::new())),
            Err(fault) => (Measured::default(), fault),
        };
        Self { outcome, detail, log, measured, unchecked: None }
    }

    pub fn weight(&self) -> usize {
        self.log.len() + self.measured.buffers.iter().map(|buffer| buffer.len()).sum::<usize>()
    }

    /// Compares the buffers with what the manifest expects and with the unoptimised build's, then drops them.
    /// `reference(n)` is that build's nth run. It is run a second time only to see whether it differs from itself.
    pub fn judged(mut self, launch: &Launch, reference: impl Fn(u8) -> Result<Arc<Run>>) -> Result<Self> {
        let actual = std::mem::take(&mut self.measured.buffers);
        if self.outcome != Outcome::Pass {
            return Ok(self);
        }
        let (mut wrong, mut unchecked) = (launch.difference(&actual, None), None);
        let checked = || launch.arguments.iter().filter(|argument| argument.is_checked);
        if checked().next().is_none() {
            unchecked = Some("the kernel has no buffer to compare".to_owned());
        } else if wrong.is_none() && checked().any(|argument| !argument.is_specified()) {
            let first = reference(0)?;
            let from_first = |buffers: &Buffers| launch.difference(buffers, Some(&first.measured.buffers));
            if first.outcome != Outcome::Pass {
                unchecked = Some(format!("the unoptimised build gave no output: {}", first.fault()));
            } else if let Some(difference) = from_first(&actual) {
                match from_first(&reference(1)?.measured.buffers) {
                    Some(how) => unchecked = Some(format!("two runs of the unoptimised build differ: {how}")),
                    None => wrong = Some(difference),
                }
            }
        }
        if let Some(difference) = wrong {
            (self.outcome, self.detail) = (Outcome::WrongOutput, difference);
        }
        self.unchecked = unchecked.filter(|_| !launch.has_expectations());
        Ok(self)
    }

    fn fault(&self) -> String {
        format!("{}: {}", self.outcome, self.detail)
    }

    /// The time in kernels. Only a run that passed has one.
    pub fn seconds(&self) -> Result<f64> {
        self.outcome.require_pass(&self.detail).map(|()| self.measured.seconds)
    }

    fn verdict(&self) -> Verdict {
        match &self.unchecked {
            Some(why) if self.outcome == Outcome::Pass => Verdict::NotRun(why.clone()),
            _ => self.outcome.verdict(&self.detail),
        }
    }
}

pub(crate) fn shortened_log(log: &[u8]) -> String {
    let cut = if log.len() > LOG_BYTES { "\n[...]" } else { "" };
    format!("{}{cut}", String::from_utf8_lossy(&log[..log.len().min(LOG_BYTES)]).trim())
}

/// Launches a kernel a few times, and returns the median of the seconds that `once` reports.
pub(crate) fn sample<E>(mut once: impl FnMut() -> Result<f64, E>) -> Result<f64, E> {
    let (first, mut samples) = (once()?, Vec::new());
    if first > LONG_SECONDS {
        return Ok(first);
    }
    while samples.len() < SAMPLES && samples.iter().sum::<f64>() < SAMPLING_SECONDS {
        samples.push(once()?);
    }
    Ok(median(samples))
}

/// A session that can run its kernel.
pub(crate) trait Runnable: 'static {
    /// Makes a new run of the state, and keeps it as the last.
    fn run(&mut self) -> Result<Arc<Run>>;

    /// The last run of the state, which is made if there is none.
    fn last_run(&mut self) -> Result<Arc<Run>>;
}

pub(crate) fn seconds_space(name: &str) -> ObservationSpace {
    ObservationSpace::new(name, Space::Double(Range::at_least(0.0)), 0.0)
        .nondeterministic()
        .platform_dependent()
}

/// Adds the observations of a run. `runtime` makes a new one each time, and the others show the last.
pub(crate) fn add_observations<S: Runnable>(all: &mut Observations<S>) {
    let fields =
        [("kind", Space::TEXT), ("name", Space::TEXT), ("seconds", Space::Double(Range::at_least(0.0)))];
    let item = Box::new(Space::Dict(fields.map(|(key, space)| (key.to_owned(), space)).into()));
    let events = Space::SpaceSequence { length: Range::at_least(0), item };
    let measured = |space: ObservationSpace| space.nondeterministic().platform_dependent();

    all.add(seconds_space("runtime"), |session| session.run()?.seconds());
    all.add(Outcome::observation_space(), |session| Ok(session.last_run()?.outcome));
    all.add(measured(ObservationSpace::new("log", Space::TEXT, "")), |session| {
        Ok(session.last_run()?.log.clone())
    });
    all.add(measured(ObservationSpace::new("events", events, Value::List(Vec::new()))), |session| {
        let event = |Event { kind, name, seconds }: &Event| {
            Value::dict([
                ("kind", (&**kind).into()),
                ("name", (&**name).into()),
                ("seconds", (*seconds).into()),
            ])
        };
        Ok(Value::List(session.last_run()?.measured.events.iter().map(event).collect()))
    });
    all.add(Verdict::observation_space("validation"), |session| match session.last_run() {
        // That no run could be made is a verdict too.
        Err(error) if matches!(error.kind(), Unsupported | PermissionDenied) => {
            Ok(Verdict::NotRun(error.message().into()))
        }
        run => Ok(run?.verdict()),
    });
    all.description_mut().roles.validation = Some("validation".into());
}
