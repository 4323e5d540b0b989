//! The user's workloads: whether they can be timed at all, and running them on a candidate.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::ops::Range;
use std::time::Duration;

use optgym_proto::{Digest, Error, ErrorKind, Exit, Result};
use optgym_service::process::{Output, Scratch};

use super::{Fault, Stopwatch, Timed, Which, sampling};
use crate::linked::image::Image;
use crate::tune::project::failure;
use crate::tune::script::Script;

/// The stock artifact is run this often on each, to see that it always prints the same.
const FIRST_RUNS: usize = 3;
/// Below this, beyond the shell's own time, starting a program is most of what would be measured.
const SHORTEST: Duration = Duration::from_millis(3);
/// A candidate is ended after this many times the stock artifact's time, and this much more.
const PATIENCE: (u32, Duration) = (4, Duration::from_secs(2));
/// The same for an artifact that counts what it does, or is stopped for samples.
const PATIENCE_WITH_COUNTS: (u32, Duration) = (30, Duration::from_secs(10));
const MAX_OUTPUT: usize = 256 << 20;
/// Sampling ends with this many samples of a workload, or this many runs.
const ENOUGH_SAMPLES: (usize, usize) = (600, 8);
/// Or after this many with no sample. On a busy machine a short run can end before it is seen.
const RUNS_UNSEEN: usize = 3;
/// Its length changes with each run, which moves the stack.
const PADDING: &str = "OPTGYM_PADDING";

struct Workload<'a> {
    script: Script<'a>,
    /// On the stock artifact.
    time: Duration,
    output: Digest,
}

pub struct Workloads<'a> {
    /// Those that are held out come last.
    all: Vec<Workload<'a>>,
    seen: usize,
    /// Whether any prints something, by which a wrong candidate can be told.
    pub have_output: bool,
    folder: Scratch,
    runs: Cell<usize>,
}

/// The first line in which two outputs differ, from each.
fn first_difference(outputs: [&[u8]; 2]) -> String {
    let [first, second] = outputs.map(|output| output.split(|&byte| byte == b'\n').chain([&b""[..]]));
    let shown = |line: &[u8]| String::from_utf8_lossy(&line[..line.len().min(100)]).into_owned();
    let (first, second) = first.zip(second).find(|(first, second)| first != second).unwrap_or_default();
    format!("{:?} and then {:?}", shown(first), shown(second))
}

impl<'a> Workloads<'a> {
    /// Tries each on the `stock` artifact, for at most `limit`. An error says what to change.
    pub fn new(seen: &[Script<'a>], held_out: &[Script<'a>], stock: &[u8], limit: Duration) -> Result<Self> {
        let (folder, runs) = (Scratch::new()?, Cell::new(0));
        let mut workloads = Self { all: Vec::new(), seen: seen.len(), have_output: false, folder, runs };
        for &script in seen.iter().chain(held_out) {
            let runs = (0..FIRST_RUNS).map(|_| workloads.first_run(script, stock, limit));
            let runs = runs.collect::<Result<Vec<_>>>()?;
            let (line, printed) = (script.line, &runs[0].stdout);
            if let Some(other) = runs.iter().find(|run| run.stdout != *printed) {
                return Err(Error::invalid(format!(
                    "the workload `{line}` prints something different each time, such as {}, so a wrong program could \
                     not be told from a right one. Fix its seed, and leave out times and addresses or print them to \
                     standard error. Or end it with `>/dev/null`, and give --test",
                    first_difference([printed, &other.stdout])
                )));
            }
            let idle = Script { line: ":", ..script }.shell(script.artifact, limit)?;
            let idle = (0..FIRST_RUNS).map(|_| Ok(idle.output()?.elapsed)).collect::<Result<Vec<_>>>()?;
            let time = runs.iter().map(|run| run.elapsed).min().unwrap_or_default();
            let own = time.saturating_sub(idle.into_iter().min().unwrap_or_default());
            if own < SHORTEST {
                return Err(Error::invalid(format!(
                    "the workload `{line}` takes {:.1} ms, which is too short to time. Give it a larger input, or have the \
                     program repeat its work; a tenth of a second is about right",
                    1000.0 * own.as_secs_f64()
                )));
            }
            workloads.have_output |= !printed.is_empty();
            workloads.all.push(Workload { script, time, output: Digest::of([printed]) });
        }
        Ok(workloads)
    }

    fn first_run(&self, script: Script<'_>, stock: &[u8], limit: Duration) -> Result<Output> {
        let (output, line) = (self.run(script, stock, limit, &[])?, script.line);
        let what = match output.exit {
            Exit::Code(0) => return Ok(output),
            Exit::TimedOut => {
                let message = format!(
                    "the workload `{line}` did not end within {:.1} s on the stock build. If it hangs, make it end by \
                     itself; its standard input is empty. If it is only slow, give it a smaller input, or a --time that \
                     has room for 100 runs",
                    limit.as_secs_f64()
                );
                return Err(Error::new(ErrorKind::Timeout, message));
            }
            Exit::TooMuchOutput => format!("the workload `{line}` prints too much; end it with `| cksum`"),
            _ => format!(
                "the workload `{line}` fails on the stock build. Make it end with status 0; `{{}}` stands for the \
                 artifact, and without that the artifact is in its usual place"
            ),
        };
        Err(failure(&what, &script.shell(script.artifact, limit)?, &output))
    }

    fn run(
        &self,
        script: Script<'_>,
        file: &[u8],
        limit: Duration,
        variables: &[(&str, &OsStr)],
    ) -> Result<Output> {
        let padding = "x".repeat(self.runs.replace(self.runs.get() + 1) * 97 % 256 * 16);
        script.with_candidate(file, &self.folder, |path| {
            let shell = script.shell(path, limit)?.output_limit(MAX_OUTPUT).env(PADDING, padding);
            variables.iter().fold(shell, |shell, (name, value)| shell.env(name, value)).output()
        })
    }

    /// Each one's line, and whether it is held out.
    pub fn lines(&self) -> impl Iterator<Item = (&str, bool)> {
        self.all.iter().enumerate().map(|(at, each)| (each.script.line, at >= self.seen))
    }

    /// The positions of those that give the result: the held-out ones, or else all.
    pub fn deciding(&self) -> Range<usize> {
        (if self.all.len() > self.seen { self.seen } else { 0 })..self.all.len()
    }

    fn those(&self, which: Which) -> &[Workload<'a>] {
        if which == Which::Seen { &self.all[..self.seen] } else { &self.all }
    }

    /// How long a run of each takes on the stock artifact.
    pub fn stock_time(&self, which: Which) -> Duration {
        self.those(which).iter().map(|each| each.time).sum()
    }

    /// Runs those that are not held out on an artifact that counts what it does.
    pub fn train(&self, file: &[u8], variables: &[(&str, &OsStr)]) -> Result<()> {
        for Workload { script, time, .. } in self.those(Which::Seen) {
            let limit = *time * PATIENCE_WITH_COUNTS.0 + PATIENCE_WITH_COUNTS.1;
            let output = self.run(*script, file, limit, variables)?;
            if output.exit != Exit::Code(0) {
                let shell = script.shell(script.artifact, limit)?;
                return Err(failure("a workload fails on the build that counts", &shell, &output));
            }
        }
        Ok(())
    }
}

impl Stopwatch for Workloads<'_> {
    fn time(&self, file: &[u8], which: Which) -> Result<Timed> {
        let mut timed = Timed { seconds: Vec::new(), fault: None };
        for Workload { script, time, output } in self.those(which) {
            let run = self.run(*script, file, *time * PATIENCE.0 + PATIENCE.1, &[])?;
            timed.seconds.push(run.elapsed.as_secs_f64());
            match run.exit {
                Exit::Code(0) if Digest::of([run.stdout]) == *output => {}
                Exit::Code(0) => timed.fault = Some(Fault::Output),
                Exit::TimedOut => return Ok(Timed { fault: Some(Fault::Timeout), ..timed }),
                _ => return Ok(Timed { fault: Some(Fault::Status), ..timed }),
            }
        }
        Ok(timed)
    }

    fn sample(&self, file: &[u8]) -> Result<Vec<(String, f64)>> {
        let (image, mut shares) = (Image::read(file)?, BTreeMap::<_, f64>::new());
        let functions = image.symbols.iter().filter(|symbol| symbol.is_function);
        let functions: BTreeMap<_, _> = functions
            .filter_map(|each| {
                Some((image.sections[each.section].range.as_ref()?.start as u64 + each.offset, each))
            })
            .collect();
        for Workload { script, time, .. } in self.those(Which::Seen).iter().filter(|_| !functions.is_empty())
        {
            let (limit, mut samples) = (*time * PATIENCE_WITH_COUNTS.0 + PATIENCE_WITH_COUNTS.1, Vec::new());
            for run in 1..=ENOUGH_SAMPLES.1 {
                let (output, more) = script.with_candidate(file, &self.folder, |path| {
                    let shell = script.shell(path, limit)?.output_limit(MAX_OUTPUT);
                    Ok(sampling::sample(path, || shell.output()))
                })?;
                output?;
                samples.extend(more);
                if samples.is_empty() && run == RUNS_UNSEEN || samples.len() >= ENOUGH_SAMPLES.0 {
                    break;
                }
            }
            for &offset in samples.iter().flatten() {
                let before = functions.range(..=offset).next_back();
                if let Some((_, symbol)) = before.filter(|(start, symbol)| offset < *start + symbol.bytes) {
                    *shares.entry(symbol.name.clone()).or_default() +=
                        1.0 / (samples.len() * self.seen) as f64;
                }
            }
        }
        let mut shares = Vec::from_iter(shares);
        shares.sort_by(|a, b| b.1.total_cmp(&a.1));
        Ok(shares)
    }
}
