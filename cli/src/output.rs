//! Printing: results go to standard output or a file, and all else to standard error.

use std::fmt::Display;
use std::io::Write;
use std::path::Path;

use optgym::search::SearchResult;
pub use optgym::suite::figure;
use optgym::{Env, Error, Result, Value, Verdict};
use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

pub fn start_logging(level: LevelFilter) {
    let targets = Targets::new().with_default(level.min(LevelFilter::WARN)).with_target("optgym", level);
    tracing_subscriber::registry()
        .with(tracing_subscriber::fmt::layer().with_writer(std::io::stderr))
        .with(targets)
        .init();
}

/// Prints a line of the result. A reader that has stopped listening, such as `head`, is no error.
pub fn print(line: impl Display) -> Result<()> {
    match writeln!(std::io::stdout(), "{line}") {
        Err(error) if error.kind() != std::io::ErrorKind::BrokenPipe => Err(Error::io("cannot print", error)),
        _ => Ok(()),
    }
}

/// Prints rows with their columns lined up.
pub fn print_table(indent: &str, rows: &[Vec<String>]) -> Result<()> {
    let width = |column: usize| {
        rows.iter().filter_map(|row| Some(row.get(column)?.chars().count())).max().unwrap_or(0)
    };
    rows.iter().try_for_each(|row| {
        let cells: Vec<_> =
            row.iter().enumerate().map(|(at, cell)| format!("{cell:0$}", width(at))).collect();
        print(format!("{indent}{}", cells.join("  ").trim_end()))
    })
}

/// A path as a shell would take it.
pub fn quoted(path: &Path) -> String {
    shlex::try_quote(&path.to_string_lossy()).unwrap_or_default().into_owned()
}

/// A result's saving, with its interval if it was measured.
pub fn saving(result: &SearchResult) -> String {
    let (percent, against) = (100.0 * result.saving(), &result.baseline_name);
    let Some([low, high]) = result.saving_interval().map(|ends| ends.map(|end| 100.0 * end)) else {
        return format!("{percent:.1}% against {against}");
    };
    let figure = if percent == 0.0 { "none beyond the noise".into() } else { format!("{percent:.1}%") };
    format!("{figure} against {against} (95% interval {low:.1}% to {high:.1}%)")
}

/// Tells the user what they should know about how the benchmark was loaded.
pub fn show_notices(env: &mut impl Env) -> Result<()> {
    let Some(name) = env.description().roles.notices.clone() else { return Ok(()) };
    env.observe_as::<Vec<String>>(&name)?.iter().for_each(|notice| eprintln!("notice: {notice}"));
    Ok(())
}

/// The observations that say whether a program can stand in for the stock compiler's, where an environment has them.
const CONTRACT: &str = "Contract";
const NEW_SYMBOLS: &str = "NewSymbols";

/// Where to write the optimised program. It is checked before any work is done.
pub struct ProgramFile<'a> {
    path: &'a Path,
    observation: String,
}

impl<'a> ProgramFile<'a> {
    pub fn new(env: &impl Env, path: &'a Path) -> Result<Self> {
        let outputs = &env.description().roles.outputs;
        let extension = path.extension().unwrap_or_default().to_string_lossy().to_lowercase();
        let Some(observation) = outputs.get(&extension).or(outputs.get("")) else {
            let known: Vec<_> = outputs.keys().map(|known| format!(".{known}")).collect();
            let what =
                if known.is_empty() { "no files".into() } else { format!("only {}", known.join(", ")) };
            return Err(Error::invalid(format!("{}: this environment writes {what}", path.display())));
        };
        check_folder(path)?;
        Ok(Self { path, observation: observation.clone() })
    }

    /// Writes nothing if the program has broken its contract. That check runs no program.
    pub fn write(&self, env: &mut impl Env) -> Result<()> {
        let space_of = |name| env.description().observations.iter().find(|space| space.name == name);
        let has_contract =
            space_of(CONTRACT).is_some_and(|space| space.space == Verdict::observation_space("").space);
        let has_new_symbols = space_of(NEW_SYMBOLS).is_some();
        if has_contract && let Verdict::Failed(why) = env.observe_as(CONTRACT)? {
            return Err(Error::invalid(format!("{} was not written: {why}", self.path.display())));
        }
        let bytes = match env.observe(&self.observation)? {
            Value::String(text) => text.into_bytes(),
            other => other.try_into()?,
        };
        optgym_service::replace_file(self.path, bytes)?;
        let path = self.path.display();
        match has_new_symbols.then(|| env.observe_as::<Vec<String>>(NEW_SYMBOLS)) {
            Some(Ok(names)) if !names.is_empty() => eprintln!(
                "notice: {path} needs symbols that the stock compiler's output does not: {}",
                names.join(", ")
            ),
            Some(Err(error)) => eprintln!("notice: cannot tell which symbols {path} needs: {error}"),
            _ => {}
        }
        Ok(())
    }
}

/// Fails if `path` could not be a file.
pub fn check_folder(path: &Path) -> Result<()> {
    let has_folder = path.parent().is_some_and(|folder| folder.as_os_str().is_empty() || folder.is_dir());
    if has_folder && !path.is_dir() {
        return Ok(());
    }
    Err(Error::invalid(format!(
        "cannot write {}: it is a folder, or its folder does not exist",
        path.display()
    )))
}
