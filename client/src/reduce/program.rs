//! Shrinking the program, with each reducer that takes one of its files or a file that the environment writes.

use std::collections::HashMap;
use std::path::Path;
use std::time::{Duration, Instant};

use bytes::Bytes;
use optgym_proto::bundle::{Bundle, Unit};
use optgym_proto::{Digest, Error, ErrorKind, Options, Result, position_by_name};
use optgym_service::kernel::STORED;
use optgym_service::process::Scratch;
use optgym_service::reduction::{self, Reducer, ReducerRun};

use super::bridge::Run;
use super::probe::{Probe, file_of};
use super::{Episode, Reduced, Reduction, Stage, Symptom};
use crate::benchmark::paths::extension;
use crate::{Benchmark, Env};

/// The environment's reducers, or the one of them that is named.
pub(super) fn chosen(env: &str, name: Option<&str>) -> Result<Vec<&'static Reducer>> {
    let all = reduction::reducers(env);
    let Some(name) = name else { return Ok(all) };
    Ok(vec![all[position_by_name("reducer", name, all.iter().map(|reducer| reducer.name))?]])
}

fn is_tuned(unit: &Unit) -> bool {
    !unit.fixed && extension(&unit.source) != "s"
}

/// The paths of the files to tune that `reducer` takes.
fn own_files(bundle: &Bundle, reducer: &Reducer) -> Vec<String> {
    let paths = bundle.units.iter().filter(|unit| is_tuned(unit)).filter_map(Unit::path);
    paths.filter(|path| reducer.extensions.contains(&&*extension(path))).collect()
}

/// The extension and the observation of a file that the environment writes and `reducer` takes.
fn output_for(probe: &Probe, reducer: &Reducer) -> Option<(&'static str, String)> {
    let outputs = &probe.env.description().roles.outputs;
    reducer.extensions.iter().find_map(|&extension| Some((extension, outputs.get(extension)?.clone())))
}

/// The bundle with one file in the place of all that it tunes.
fn converted(mut bundle: Bundle, extension: &str, contents: Vec<u8>) -> (Bundle, String) {
    let mut unit = Unit::new(format!("reduced.{extension}"));
    if let Some(first) = bundle.units.first().filter(|_| bundle.files.contains_key(STORED)) {
        // A kernel's launch can take its sizes from the macros.
        unit.flags.clone_from(&first.flags);
    }
    if bundle.units.iter().all(is_tuned) && bundle.link_flags.iter().all(|flag| flag.starts_with("-l")) {
        let run = bundle.run.clone().unwrap_or_default();
        let is_launch = |path: &str| Path::new(path).parent() == Path::new(STORED).parent();
        let is_input = |path: &String| run.inputs.values().chain(&run.stdin).any(|used| used == path);
        bundle.files.retain(|path, _| is_input(path) || is_launch(path));
        bundle.target = None;
        bundle.units.clear();
    }
    // The link runs in the first unit's folder.
    unit.directory = bundle.units.first().map(|first| first.directory.clone()).unwrap_or_default();
    bundle.units.retain(|unit| !is_tuned(unit));
    let path = unit.path().unwrap_or_default();
    bundle.files.insert(path.clone(), contents.into());
    bundle.units.insert(0, unit);
    (bundle, path)
}

/// Gives files to a benchmark that only the service has, so that there is a program to shrink and to hand on.
pub(super) fn materialise(probe: &mut Probe, episode: &mut Episode) -> Result<()> {
    let output = reduction::reducers(&episode.env).into_iter().find_map(|reducer| output_for(probe, reducer));
    let (None, Some((extension, observation))) = (episode.benchmark.program().contents(), output) else {
        return Ok(());
    };
    probe.env.start(Some(episode.benchmark.clone()))?;
    let (bundle, _) = converted(Bundle::default(), extension, file_of(&mut probe.env, &observation)?);
    let benchmark = Benchmark::from_bundle(episode.benchmark.name(), &bundle);
    if probe.fails_alike(&benchmark, &episode.actions)?.is_some() {
        episode.benchmark = benchmark;
    }
    Ok(())
}

pub(super) fn shrink(
    reduction: &Reduction,
    reducers: &[&'static Reducer],
    probe: &mut Probe,
    reduced: &mut Reduced,
    progress: &mut impl FnMut(&Stage),
) -> Result<()> {
    let deadline = Instant::now() + reduction.time.min(Duration::from_secs(365 * 24 * 3600));
    let mut bundle = reduced.episode.benchmark.bundle()?.unwrap_or_default();
    let mut usable = Vec::new();
    for &reducer in reducers {
        if output_for(probe, reducer).is_some() || !own_files(&bundle, reducer).is_empty() {
            let job = ReducerRun { options: &reduced.episode.options, file: "", test: "", is_run: false };
            match (reducer.command)(&job) {
                Ok(_) => usable.push(reducer),
                Err(error) if error.kind() == ErrorKind::ToolMissing => reduced.notes.push(error.to_string()),
                Err(error) => return Err(error),
            }
        }
    }
    if usable.is_empty() {
        reduced.notes.push("no reducer here takes this program, so it stays as it was".into());
        return Ok(());
    }

    let own_limit = bundle.run.as_ref().and_then(|run| run.timeout_seconds);
    if let Some(run) = &mut bundle.run {
        // A smaller program prints something else. The unoptimised build is what it is compared with.
        (run.expected_stdout, run.timeout_seconds) = (None, None);
        run.outputs.extend(std::mem::take(&mut run.expected_outputs).into_keys());
    }
    if reduced.episode.symptom == Some(Symptom::WrongOutput) {
        limit_runs(probe, &reduced.episode, own_limit)?;
    }
    for (done, reducer) in usable.iter().enumerate() {
        let (mut work, mut files) = (bundle.clone(), own_files(&bundle, reducer));
        if let Some((extension, observation)) = output_for(probe, reducer) {
            probe.env.start(Some(reduced.episode.benchmark.clone()))?;
            let (whole, path) = converted(work, extension, file_of(&mut probe.env, &observation)?);
            (work, files) = (whole, vec![path]);
        }
        let share = |of: Duration, parts: usize| of / parts as u32;
        let ends =
            Instant::now() + share(deadline.saturating_duration_since(Instant::now()), usable.len() - done);
        let size = |bundle: &Bundle| files.iter().map(|path| bundle.files[path].len()).sum();
        let mut stage = Stage::new(reducer.name, "bytes", size(&work));
        let Some(mut judge) = Judge::new(reducer, probe, reduced, &work)? else { continue };
        let outcome = files.iter().enumerate().try_for_each(|(at, path)| {
            let time = share(ends.saturating_duration_since(Instant::now()), files.len() - at);
            judge.shrink_file(reduction, &mut work, path, time, &mut stage, progress)
        });
        let detail = judge.detail;
        if let Err(error) = outcome {
            reduced.notes.push(error.to_string());
        }
        if stage.after < stage.before {
            let replaced =
                bundle.files.iter().filter(|(path, _)| reduced.has_shrunk(path) && !files.contains(path));
            let replaced: Vec<_> =
                replaced.map(|(path, contents)| (path.clone(), contents.clone())).collect();
            reduced.sources.extend(replaced);
            stage.files = files;
            bundle = work.clone();
            work.run.iter_mut().for_each(|run| run.timeout_seconds = own_limit);
            reduced.episode.benchmark = Benchmark::from_bundle(reduced.episode.benchmark.name(), &work);
            reduced.episode.detail = detail;
        }
        reduced.stages.push(stage);
    }
    Ok(())
}

/// Many candidates never end, so they get only a few times as long as the original takes to build and check.
fn limit_runs(probe: &mut Probe, episode: &Episode, own_limit: Option<f64>) -> Result<()> {
    probe.reopen(episode)?;
    let started = Instant::now();
    probe.passes(&episode.benchmark, &[])?;
    let seconds = (2.0 * started.elapsed().as_secs_f64()).max(1.0).min(own_limit.unwrap_or(f64::MAX));
    let mut hurried = episode.clone();
    hurried.default_option("run_timeout", &seconds.to_string());
    probe.reopen(&hurried)
}

/// Decides which candidates count.
///
/// A program with undefined behaviour can differ from its unoptimised build with no compiler at fault, and
/// reducers find such programs quickly. So each check that the original passes, a candidate must pass too.
struct Judge<'a> {
    reducer: &'a Reducer,
    probe: &'a mut Probe,
    name: String,
    options: Options,
    actions: Vec<String>,
    is_run: bool,
    /// Other lists of actions, after which the program is right.
    witnesses: Vec<Vec<String>>,
    /// Whether the program runs under the reducer's strict flags.
    is_strict: bool,
    detail: String,
}

impl<'a> Judge<'a> {
    /// `None` if the program does not fail in this form.
    fn new(
        reducer: &'a Reducer,
        probe: &'a mut Probe,
        reduced: &mut Reduced,
        bundle: &Bundle,
    ) -> Result<Option<Self>> {
        let Episode { actions, options, symptom, detail, benchmark, .. } = reduced.episode.clone();
        let (name, is_run) = (benchmark.name().to_owned(), symptom == Some(Symptom::WrongOutput));
        let benchmark = Benchmark::from_bundle(&name, bundle);
        if probe.fails_alike(&benchmark, &actions)?.is_none() {
            reduced.notes.push(format!("in the form that {} takes, the program does not fail", reducer.name));
            return Ok(None);
        }
        let (mut witnesses, mut is_strict) = (Vec::new(), false);
        if is_run {
            let objectives = probe.env.description().objectives.iter();
            let stock: Vec<_> =
                objectives.filter_map(|o| Some(o.baseline.as_ref()?.actions.clone())).collect();
            for actions in stock.into_iter().filter(|actions| !actions.is_empty()) {
                if witnesses.is_empty() && probe.passes(&benchmark, &actions)? {
                    witnesses.push(actions);
                }
            }
            if let Some((_, before)) = actions.split_last().filter(|(_, before)| !before.is_empty()) {
                witnesses.extend(probe.passes(&benchmark, before)?.then(|| before.to_vec()));
            }
            is_strict =
                !reducer.strict_flags.is_empty() && probe.passes(&strict(&name, bundle, reducer), &[])?;
            if !is_strict && !reducer.strict_flags.is_empty() {
                let flags = reducer.strict_flags.join(" ");
                reduced.notes.push(format!("the program itself may be at fault: it fails with {flags}"));
            }
        }
        Ok(Some(Self { reducer, probe, name, options, actions, is_run, witnesses, is_strict, detail }))
    }

    fn undefined_signs(&self, file: &Path) -> Result<usize> {
        self.reducer.undefined_signs.filter(|_| self.is_run).map_or(Ok(0), |count| count(&self.options, file))
    }

    /// The failure's detail, if the bundle fails in the same way and is sound.
    fn accepts(&mut self, bundle: &Bundle) -> Result<Option<String>> {
        let benchmark = Benchmark::from_bundle(&self.name, bundle);
        let Some(seen) = self.probe.fails_alike(&benchmark, &self.actions)? else { return Ok(None) };
        for actions in &self.witnesses {
            if !self.probe.passes(&benchmark, actions)? {
                return Ok(None);
            }
        }
        let is_sound =
            !self.is_strict || self.probe.passes(&strict(&self.name, bundle, self.reducer), &[])?;
        Ok(is_sound.then_some(seen.detail))
    }

    fn shrink_file(
        &mut self,
        reduction: &Reduction,
        bundle: &mut Bundle,
        path: &str,
        time: Duration,
        stage: &mut Stage,
        progress: &mut impl FnMut(&Stage),
    ) -> Result<()> {
        let (original, extension, options) =
            (bundle.files[path].clone(), extension(path), self.options.clone());
        let scratch = Scratch::new()?;
        let mut signs = self.undefined_signs(&scratch.write(format!("input.{extension}"), &original)?)?;
        let mut known = HashMap::from([(Digest::of([&original]), true)]);
        let (reducer, is_run) = (self.reducer, self.is_run);
        let run =
            Run { reducer, options: &options, extension: &extension, contents: &original, is_run, time };
        let has_finished = run.serve(|file| {
            if reduction.is_interrupted() || reduction.tries.is_some_and(|tries| stage.tests >= tries) {
                return Ok(None);
            }
            let contents =
                Bytes::from(std::fs::read(file).map_err(|error| Error::io(file.display(), error))?);
            let digest = Digest::of([&contents]);
            if let Some(&answer) = known.get(&digest) {
                return Ok(Some(answer));
            }
            stage.tests += 1;
            let (mut candidate, its_signs) = (bundle.clone(), self.undefined_signs(file)?);
            candidate.files.insert(path.to_owned(), contents.clone());
            let detail = if its_signs <= signs { self.accepts(&candidate)? } else { None };
            known.insert(digest, detail.is_some());
            let Some(detail) = detail else { return Ok(Some(false)) };
            signs = its_signs;
            if let Some(gain) = bundle.files[path].len().checked_sub(contents.len()) {
                (*bundle, self.detail, stage.after) = (candidate, detail, stage.after - gain);
                progress(stage);
            }
            Ok(Some(true))
        })?;
        stage.finished &= has_finished;
        Ok(())
    }
}

fn strict(name: &str, bundle: &Bundle, reducer: &Reducer) -> Benchmark {
    let mut bundle = bundle.clone();
    for unit in bundle.units.iter_mut().filter(|unit| is_tuned(unit)) {
        unit.flags.retain(|flag| flag != "-w");
        unit.flags.extend(reducer.strict_flags.iter().map(|&flag| flag.to_owned()));
    }
    Benchmark::from_bundle(name, &bundle)
}
