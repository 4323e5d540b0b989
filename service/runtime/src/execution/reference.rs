//! Whether an optimised program does what the unoptimised one does: the same exit status, standard output and
//! output files. Standard error is left out, since that is where programs put timings and progress.

use std::sync::Arc;
use std::time::Duration;

use optgym_proto::bundle::Bundle;
use optgym_proto::{Error, Exit, Result, Verdict};

use super::executable::{Behaviour, Executable};
use super::variation::varied;
use crate::process::kills;

/// What the unoptimised build does, or why nothing can be compared with it.
pub struct Reference {
    own: Recording,
    /// What it does on inputs of which a verdict shows nothing.
    unseen: Vec<(Arc<Bundle>, Recording)>,
}

impl Reference {
    /// Runs the unoptimised build on the benchmark's input and on its held-out ones.
    ///
    /// One that is killed at every attempt gives `Unsupported`, and so nothing for the caller to keep.
    pub fn record(unoptimised: &Executable) -> Result<Self> {
        let (mut own, mut unseen) = (Recording::of(unoptimised)?, Vec::new());
        for (number, run) in (1..).zip(&unoptimised.bundle().held_out) {
            let mut bundle = unoptimised.bundle().clone();
            bundle.run = Some(run.clone());
            let bundle = Arc::new(bundle);
            let named = |why| format!("on held-out input {number}, {why}");
            match (&own.0, Recording::of(&unoptimised.on(bundle.clone()))?) {
                (Err(_), _) => break,
                (_, Recording(Err(Verdict::Failed(why)))) => own.0 = Err(Verdict::Failed(named(why))),
                (_, Recording(Err(Verdict::NotRun(why)))) => own.0 = Err(Verdict::NotRun(named(why))),
                (_, recording) => unseen.push((bundle, recording)),
            }
        }
        Ok(Self { own, unseen })
    }

    /// The same with variations of the benchmark's input too. One on which the `stock` build does something else may
    /// meet undefined behaviour, and is left out, like one that crashes or takes much longer.
    pub fn record_varied(unoptimised: &Executable, stock: &Executable) -> Result<Self> {
        let mut reference = Self::record(unoptimised)?;
        let Ok(own) = &reference.own.0 else { return Ok(reference) };
        let limit = (own.output.elapsed * 10).max(Duration::from_secs(1)).min(unoptimised.timeout());
        for bundle in varied(unoptimised.bundle()).into_iter().map(Arc::new) {
            let (plain, stock) = (unoptimised.on(bundle.clone()), stock.on(bundle.clone()));
            let run = plain.run(limit)?;
            if matches!(run.output.exit, Exit::Code(_)) && differs(&plain, &run, &stock.run(limit)?).is_none()
            {
                reference.unseen.push((bundle, Recording(Ok(run))));
            }
        }
        Ok(reference)
    }

    pub fn weight(&self) -> usize {
        self.own.weight() + self.unseen.iter().map(|(_, recording)| recording.weight()).sum::<usize>()
    }

    /// The benchmark with each of the other inputs.
    pub fn unseen(&self) -> impl Iterator<Item = &Arc<Bundle>> {
        self.unseen.iter().map(|(bundle, _)| bundle)
    }

    /// Whether any of the other inputs ends as the benchmark's own does, with another output.
    pub fn varies(&self) -> bool {
        let Ok(own) = &self.own.0 else { return false };
        let mut others = self.unseen.iter().flat_map(|(_, recording)| &recording.0);
        others.any(|run| {
            run.output.exit == own.output.exit
                && (&run.output.stdout, &run.files) != (&own.output.stdout, &own.files)
        })
    }

    /// Whether every run succeeds and writes nothing, as an empty program would.
    pub fn is_silent(&self) -> bool {
        let is_silent = |run: &Behaviour| {
            run.output.exit == Exit::Code(0)
                && run.output.stdout.is_empty()
                && run.files.values().all(Option::is_none)
        };
        let others = self.unseen.iter().map(|(_, recording)| recording);
        [&self.own].into_iter().chain(others).all(|recording| recording.0.as_ref().is_ok_and(is_silent))
    }

    pub fn judge(&self, candidate: &Executable) -> Result<Verdict> {
        self.judge_unseen(candidate, self.own.judge(candidate)?)
    }

    /// As [`judge`](Self::judge), for code whose author must not learn what to print.
    pub fn judge_blindly(&self, candidate: &Executable) -> Result<Verdict> {
        let Ok(reference) = &self.own.0 else { return self.judge(candidate) };
        let run = candidate.run(patience(reference, candidate))?;
        let verdict = match (self.own.judge_run(candidate, &run), run.output.exit) {
            (Verdict::Passed, _) => Verdict::Passed,
            (_, exit) if exit == reference.output.exit => {
                Verdict::Failed("its output is not the original's".into())
            }
            (_, Exit::Code(_)) => Verdict::Failed("its exit status is not the original's".into()),
            (_, exit) => Verdict::Failed(format!("it was {exit}")),
        };
        self.judge_unseen(candidate, verdict)
    }

    /// `verdict` is that on the benchmark's own input.
    fn judge_unseen(&self, candidate: &Executable, verdict: Verdict) -> Result<Verdict> {
        for (bundle, recording) in self.unseen.iter().filter(|_| verdict == Verdict::Passed) {
            if recording.judge(&candidate.on(bundle.clone()))? != Verdict::Passed {
                return Ok(Verdict::Failed(
                    "it is right on the benchmark's input, and wrong on an unseen one".into(),
                ));
            }
        }
        Ok(verdict)
    }

    /// As [`judge`](Self::judge), for a run on the benchmark's input that has been made.
    pub fn judge_run(&self, candidate: &Executable, run: &Behaviour) -> Verdict {
        self.own.judge_run(candidate, run)
    }
}

/// What the unoptimised build does on one input.
struct Recording(Result<Behaviour, Verdict>);

impl Recording {
    /// It runs twice, since a program that differs from itself would fail every check.
    fn of(unoptimised: &Executable) -> Result<Self> {
        let run = || {
            unoptimised.run(unoptimised.timeout()).map_err(|error| match error.process() {
                Some(process) if kills::was_killed(&error) => {
                    Error::unsupported(format!("the unoptimised build was {} at every attempt", process.exit))
                }
                _ => error,
            })
        };
        let first = run()?;
        let Exit::Code(_) = first.output.exit else {
            return Ok(Self(Err(Verdict::NotRun(format!(
                "the unoptimised build was {}",
                first.output.exit
            )))));
        };
        if let Some(difference) = unexpected(unoptimised, &first) {
            return Ok(Self(Err(Verdict::Failed(format!("even in the unoptimised build, {difference}")))));
        }
        // A program that stops at once to say how it is used shows nothing about its code.
        if unoptimised.bundle().run.is_none() && first.output.exit != Exit::Code(0) {
            let why = format!("run with no input, the unoptimised build fails with {}", first.output.exit);
            return Ok(Self(Err(Verdict::NotRun(why))));
        }
        let varies = differs(unoptimised, &first, &run()?);
        let varies =
            varies.map(|how| Verdict::NotRun(format!("two runs of the unoptimised build differ: {how}")));
        Ok(Self(varies.map_or(Ok(first), Err)))
    }

    fn weight(&self) -> usize {
        let Ok(Behaviour { output, files, .. }) = &self.0 else { return 0 };
        output.stdout.len() + output.stderr.len() + files.values().flatten().map(Vec::len).sum::<usize>()
    }

    fn judge(&self, candidate: &Executable) -> Result<Verdict> {
        let reference = match &self.0 {
            Ok(reference) => reference,
            Err(verdict) => return Ok(verdict.clone()),
        };
        Ok(self.judge_run(candidate, &candidate.run(patience(reference, candidate))?))
    }

    fn judge_run(&self, candidate: &Executable, run: &Behaviour) -> Verdict {
        self.0.as_ref().map_or_else(Verdict::clone, |reference| {
            let difference = differs(candidate, reference, run).or_else(|| unexpected(candidate, run));
            difference.map_or(Verdict::Passed, Verdict::Failed)
        })
    }
}

/// A miscompiled loop may never end, and a search should not wait the full limit for each.
fn patience(reference: &Behaviour, candidate: &Executable) -> Duration {
    (reference.output.elapsed * 20).max(Duration::from_secs(10)).min(candidate.timeout())
}

fn tolerance(program: &Executable) -> Option<f64> {
    program.bundle().run.as_ref().and_then(|run| run.tolerance)
}

fn differs(program: &Executable, expected: &Behaviour, actual: &Behaviour) -> Option<String> {
    if actual.output.exit != expected.output.exit {
        let said = String::from_utf8_lossy(&actual.output.stderr);
        let said = said.lines().next_back().map(|line| format!("; it said {line:.200}")).unwrap_or_default();
        return Some(format!("{} in place of {}{said}", actual.output.exit, expected.output.exit));
    }
    let stdout = ("standard output", Some(&*expected.output.stdout), Some(&*actual.output.stdout));
    let files = expected
        .files
        .iter()
        .zip(actual.files.values())
        .map(|((name, a), b)| (&**name, a.as_deref(), b.as_deref()));
    [stdout].into_iter().chain(files).find_map(|(name, a, b)| compare(name, a, b, tolerance(program)))
}

/// How a run departs from the output that the benchmark came with. Such a file may have been saved by an
/// editor, so its line ends and byte order mark need not match.
fn unexpected(program: &Executable, actual: &Behaviour) -> Option<String> {
    let (files, run) = (&program.bundle().files, program.bundle().run.as_ref()?);
    let stdout =
        run.expected_stdout.iter().map(|file| ("standard output", file, Some(&*actual.output.stdout)));
    let outputs = run
        .expected_outputs
        .iter()
        .map(|(name, file)| (&**name, file, actual.files.get(name).and_then(Option::as_deref)));
    stdout.chain(outputs).find_map(|(name, file, actual)| {
        compare(name, Some(&files[file]), actual, run.tolerance)?;
        compare(name, Some(&as_text(&files[file])), actual.map(as_text).as_deref(), run.tolerance)
    })
}

/// Text with plain line ends. Binary data stays as it is.
fn as_text(bytes: &[u8]) -> Vec<u8> {
    if bytes.contains(&0) {
        return bytes.to_vec();
    }
    let lines = crate::sources::without_bom(bytes).trim_ascii_end().split(|&byte| byte == b'\n');
    lines.map(|line| line.strip_suffix(b"\r").unwrap_or(line)).collect::<Vec<_>>().join(&b'\n')
}

/// The first line in which two outputs differ, in words.
fn compare(
    name: &str,
    expected: Option<&[u8]>,
    actual: Option<&[u8]>,
    tolerance: Option<f64>,
) -> Option<String> {
    let (expected, actual) = match (expected, actual) {
        _ if expected == actual => return None,
        (Some(expected), Some(actual)) => (expected, actual),
        (_, None) => return Some(format!("{name} was not written")),
        (None, _) => return Some(format!("{name} should not have been written")),
    };
    let (mut expected, mut actual) =
        (expected.split(|&byte| byte == b'\n'), actual.split(|&byte| byte == b'\n'));
    let pairs =
        std::iter::from_fn(|| Some((expected.next(), actual.next())).filter(|pair| *pair != (None, None)));
    let is_close = |a, b| tolerance.is_some_and(|tolerance| is_close(a, b, tolerance));
    let (at, (a, b)) =
        pairs.enumerate().find(|&(_, (a, b))| a != b && !a.zip(b).is_some_and(|(a, b)| is_close(a, b)))?;

    let shared = a.zip(b).map_or(0, |(a, b)| a.iter().zip(b).take_while(|(a, b)| a == b).count());
    let show = |line: Option<&[u8]>| {
        let excerpt = line.map(|line| &line[shared.saturating_sub(40)..line.len().min(shared + 80)]);
        excerpt.map_or("nothing more".into(), |excerpt| format!("\"{}\"", excerpt.escape_ascii()))
    };
    Some(format!("{name} differs at line {}: expected {}, got {}", at + 1, show(a), show(b)))
}

/// Whether two lines are the same but for numbers within `tolerance`, and the spaces that pad them.
fn is_close(mut a: &[u8], mut b: &[u8], tolerance: f64) -> bool {
    loop {
        (a, b) = (a.trim_ascii_start(), b.trim_ascii_start());
        match (leading_number(a), leading_number(b)) {
            (Some((x, rest_a)), Some((y, rest_b))) => {
                if x != y && !(x - y).abs().le(&(tolerance * x.abs().max(1.0))) {
                    return false;
                }
                (a, b) = (rest_a, rest_b);
            }
            _ if a.first() != b.first() => return false,
            _ if a.is_empty() => return true,
            _ => (a, b) = (&a[1..], &b[1..]),
        }
    }
}

fn leading_number(text: &[u8]) -> Option<(f64, &[u8])> {
    let longest = text.iter().take(400).take_while(|byte| b"0123456789+-.eE".contains(byte)).count();
    (1..=longest).rev().find_map(|len| Some((str::from_utf8(&text[..len]).ok()?.parse().ok()?, &text[len..])))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check(expected: &str, actual: &str, tolerance: Option<f64>) -> Option<String> {
        compare("out", Some(expected.as_bytes()), Some(actual.as_bytes()), tolerance)
    }

    #[test]
    fn the_first_differing_line_is_shown() {
        assert_eq!(
            check("a\nb\n", "a\nc\n", None).unwrap(),
            r#"out differs at line 2: expected "b", got "c""#
        );
        assert_eq!(
            check("a\nb", "a", None).unwrap(),
            r#"out differs at line 2: expected "b", got nothing more"#
        );
        assert!(check("1.0", "1.00", None).is_some());
    }

    #[test]
    fn a_tolerance_covers_numbers_and_nothing_else() {
        let close = |a, b| check(a, b, Some(1e-6)).is_none();
        assert!(close("e=1.0000001e3, x= 0.0;\n", "e=1000.0, x=-0.0000001;\n"));
        assert!(!close("e=1.00001", "e=1.0"));
        assert!(!close("e=1.0", "f=1.0"));
        assert!(!close("1.0", "nan"));
        assert!(!close("1 2", "1 2 3"));
    }
}
