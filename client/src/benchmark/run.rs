//! Putting a program's arguments, inputs and expected outputs into its bundle.

use std::path::{Path, PathBuf};

use optgym_proto::bundle::{Bundle, Run};
use optgym_proto::{Error, ErrorKind, Result};

use super::gather::MAX_BYTES;
use super::paths::{self, locate, utf8};
use super::{RunOptions, folder};

/// Data has a folder of its own in the bundle, so that where it came from does not move the bundle's root.
const FOLDER: &str = ".run";
const MAX_HELD_OUT: usize = 256;

/// Lays `options`, whose paths are relative to `base`, over the bundle's own way to run.
pub(super) fn apply(bundle: &mut Bundle, options: &RunOptions, base: &Path) -> Result<()> {
    if *options == RunOptions::default() {
        return Ok(());
    }
    let run = bundle.run.take().unwrap_or_default();
    bundle.run = Some(laid_over(run, bundle, FOLDER, options, base)?);
    Ok(())
}

/// Adds a held-out run. It is the bundle's own but for what `options` say.
pub(super) fn hold_out(bundle: &mut Bundle, options: &RunOptions, base: &Path) -> Result<()> {
    let (run, number) = (bundle.run.clone().unwrap_or_default(), bundle.held_out.len() + 1);
    if number > MAX_HELD_OUT {
        return Err(Error::new(
            ErrorKind::LimitExceeded,
            format!("there are over {MAX_HELD_OUT} held-out runs"),
        ));
    }
    let run = laid_over(run, bundle, &format!("{FOLDER}/held-out-{number}"), options, base);
    bundle.held_out.push(run.map_err(|error| error.context(format!("held-out run {number}")))?);
    Ok(())
}

/// `data` is the bundle's folder for the files of this run.
fn laid_over(
    mut run: Run,
    bundle: &mut Bundle,
    data: &str,
    options: &RunOptions,
    base: &Path,
) -> Result<Run> {
    set_limits(&mut run, options)?;
    if !options.args.is_empty() || options.stdin.is_some() || !options.inputs.is_empty() {
        // What was expected of other input no longer holds.
        run.expected_stdout = None;
        run.outputs.extend(std::mem::take(&mut run.expected_outputs).into_keys());
    }

    let mut room = MAX_BYTES.saturating_sub(bundle.files.values().map(|file| file.len() as u64).sum());
    let mut store = |name: String, path: &Path| {
        let (name, contents) = (format!("{data}/{name}"), paths::read(path, room)?);
        room -= contents.len() as u64;
        bundle.files.insert(name.clone(), contents.into());
        Ok::<_, Error>(name)
    };
    if let Some(file) = &options.stdin {
        run.stdin = Some(store("stdin".into(), &locate(base, file)?)?);
    }
    if let Some(file) = &options.expected_stdout {
        run.expected_stdout = Some(store("stdout".into(), &locate(base, file)?)?);
    }

    let mut folder = WorkingFolder { base, placed: Vec::new() };
    for output in &options.outputs {
        run.outputs.push(folder.place(&locate(base, output)?)?);
    }
    for (output, file) in &options.expected_outputs {
        let name = folder.place(&locate(base, output)?)?;
        run.expected_outputs.insert(name.clone(), store(format!("expected/{name}"), &locate(base, file)?)?);
    }
    run.outputs.sort();
    run.outputs.dedup();

    let mut inputs = Vec::new();
    for input in &options.inputs {
        inputs.extend(paths::matches(base, input)?);
    }
    // Without its file, a program fails alike before and after tuning, and would pass for right.
    let named = options.args.iter().filter_map(|arg| locate(base, split_argument(arg).1).ok());
    inputs.extend(named.filter(|path| path.is_file() && folder.name_of(path).is_none()));
    for input in inputs {
        let name = folder.place(&input)?;
        let files = if input.is_dir() { folder::files(&input, |_| true)? } else { vec![input.clone()] };
        for file in files {
            let name =
                utf8(&paths::normal(&Path::new(&name).join(paths::relative(&input, &file))))?.to_owned();
            run.inputs.insert(name.clone(), store(format!("inputs/{name}"), &file)?);
        }
    }
    if !options.args.is_empty() {
        run.args = options.args.iter().map(|arg| folder.rewrite(arg)).collect();
    }
    Ok(run)
}

fn set_limits(run: &mut Run, options: &RunOptions) -> Result<()> {
    if let Some(tolerance) = options.tolerance.filter(|value| !(value.is_finite() && *value >= 0.0)) {
        return Err(Error::invalid_benchmark(format!("the tolerance must be 0 or more, not {tolerance}")));
    }
    if let Some(seconds) = options.timeout_seconds.filter(|value| !(*value > 0.0 && *value <= 86_400.0)) {
        return Err(Error::invalid_benchmark(format!(
            "the timeout must be above 0 and at most a day, not {seconds} s"
        )));
    }
    run.tolerance = options.tolerance.or(run.tolerance);
    run.timeout_seconds = options.timeout_seconds.or(run.timeout_seconds);
    run.prints_time |= options.prints_time;
    Ok(())
}

/// `--input=a.txt` as `--input=` and `a.txt`. Any other argument is all value.
fn split_argument(argument: &str) -> (&str, &str) {
    argument.split_at(argument.find('=').filter(|_| argument.starts_with('-')).map_or(0, |at| at + 1))
}

/// The folder in which the program runs, which stands for `base`.
struct WorkingFolder<'a> {
    base: &'a Path,
    placed: Vec<(PathBuf, String)>,
}

impl WorkingFolder<'_> {
    /// Gives a file its name here: its path from `base`, or its last part if it lies outside.
    fn place(&mut self, path: &Path) -> Result<String> {
        let name = path.strip_prefix(self.base).ok().or(path.file_name().map(Path::new));
        let name = utf8(name.unwrap_or(Path::new("")))?.to_owned();
        let refuse = |why: String| Err(Error::invalid_benchmark(format!("{}: {why}", path.display())));
        match self.placed.iter().find(|(other, taken)| *taken == name && other != path) {
            Some((other, _)) => {
                refuse(format!("it and {} would both be {name} to the program", other.display()))
            }
            None if name.is_empty() => refuse("name the files or folders inside it".into()),
            None => {
                self.placed.push((path.to_owned(), name.clone()));
                Ok(name)
            }
        }
    }

    fn name_of(&self, path: &Path) -> Option<&str> {
        self.placed.iter().find(|(placed, _)| placed == path).map(|(_, name)| name.as_str())
    }

    /// The argument, changed if it names a file by a path that does not lead to it here.
    fn rewrite(&self, argument: &str) -> String {
        let (flag, value) = split_argument(argument);
        let name = locate(self.base, value).ok().and_then(|path| self.name_of(&path));
        let name = name.filter(|name| Path::new(value.trim_start_matches("./")) != Path::new(name));
        format!("{flag}{}", name.unwrap_or(value))
    }
}
