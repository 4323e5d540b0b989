//! Printing: results go to standard output or a file, and all else to standard error.

mod files;
mod text;

use std::fmt::Display;
use std::io::{IsTerminal, Write};
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

use optgym::search::SearchResult;
pub use optgym::suite::figure;
use optgym::{Env, Error, Result};
use optgym_service::lock;
use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

pub use self::files::{Outputs, ProgramFile, check_folder};
use self::text::visible;
pub use self::text::{commands, naming, one_line, quoted};

/// The errors that the command has gone on after.
static COMPLAINTS: Mutex<Vec<Error>> = Mutex::new(Vec::new());
static HAS_PRINTED: AtomicBool = AtomicBool::new(false);

/// Takes the log's lines, each of which comes whole.
struct Log;

impl Write for Log {
    fn write(&mut self, line: &[u8]) -> std::io::Result<usize> {
        say(String::from_utf8_lossy(line).trim_end());
        Ok(line.len())
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

pub fn start_logging(level: LevelFilter) {
    let targets = Targets::new().with_default(level.min(LevelFilter::WARN)).with_target("optgym", level);
    // Inside Python there is a subscriber already.
    let _ = tracing_subscriber::registry()
        .with(tracing_subscriber::fmt::layer().with_writer(|| Log))
        .with(targets)
        .try_init();
}

/// Prints a message on standard error. If that cannot be written, there is nowhere to say so, and the work goes on.
pub fn say(message: impl Display) {
    let arguments = std::env::args_os().skip(1);
    let message =
        arguments.fold(message.to_string(), |message, word| naming(&message, &word.to_string_lossy()));
    let _ = std::io::stderr().write_all((visible(&message) + "\n").as_bytes());
}

/// Reports an error that the command goes on after, in the words of `shown`.
pub fn complain(error: &Error, shown: impl Display) {
    say(format_args!("error: {shown}"));
    lock(&COMPLAINTS).push(error.clone());
}

/// Ends the output of `--json`. Standard output gets the error that has ended the command, or else the first if it has
/// no result. Standard error gets the others, since a reader of results expects one on every line.
pub fn print_errors_as_json(last: Option<&Error>) {
    let mut errors = std::mem::take(&mut *lock(&COMPLAINTS)).into_iter();
    let whole = last.cloned().or_else(|| (!HAS_PRINTED.load(Ordering::Relaxed)).then(|| errors.next())?);
    errors.for_each(|error| say(serde_json::json!({ "error": error })));
    let _ = whole.map(|error| print(serde_json::json!({ "error": error })));
}

/// Prints a line of the result.
pub fn print(line: impl Display) -> Result<()> {
    print_as_it_is(&visible(&line.to_string()))
}

/// Prints text that is asked for by itself. A file or another tool gets it unchanged.
pub fn print_data(text: &str) -> Result<()> {
    if std::io::stdout().is_terminal() { print(text) } else { print_as_it_is(text) }
}

/// A reader that has stopped listening, such as `head`, is no error.
fn print_as_it_is(line: &str) -> Result<()> {
    HAS_PRINTED.store(true, Ordering::Relaxed);
    match writeln!(std::io::stdout(), "{line}") {
        Err(error) if error.kind() != std::io::ErrorKind::BrokenPipe => Err(Error::io("cannot print", error)),
        _ => Ok(()),
    }
}

/// The rows with each cell on one line.
pub fn flattened(rows: &[Vec<String>]) -> Vec<Vec<String>> {
    rows.iter().map(|row| row.iter().map(|cell| one_line(cell)).collect()).collect()
}

/// Prints rows with their columns lined up.
pub fn print_table(indent: &str, rows: &[Vec<String>]) -> Result<()> {
    let rows = flattened(rows);
    let width = |column: usize| {
        rows.iter().filter_map(|row| Some(row.get(column)?.chars().count())).max().unwrap_or(0)
    };
    rows.iter().try_for_each(|row| {
        let cells: Vec<_> =
            row.iter().enumerate().map(|(at, cell)| format!("{cell:0$}", width(at))).collect();
        print(format!("{indent}{}", cells.join("  ").trim_end()))
    })
}

/// A result's saving, with its interval if it was measured.
pub fn saving(result: &SearchResult) -> String {
    let percent = 100.0 * result.saving();
    let against = match &result.stock {
        Some(stock) => format!("the input, which is better than {}", stock.name),
        None => result.baseline_name.clone(),
    };
    if result.unconfirmed {
        return format!("not measured against {against}; `optgym replay` measures it");
    }
    let Some([low, high]) = result.saving_interval().map(|ends| ends.map(|end| 100.0 * end)) else {
        return format!("{percent:.1}% against {against}");
    };
    if percent >= 100.0 {
        let [times, low, high] = [percent, low, high].map(|percent| 1.0 + percent / 100.0);
        return format!(
            "{times:.1} times the {} of {against} (95% interval {low:.1} to {high:.1})",
            result.objective
        );
    }
    let figure = if percent == 0.0 { "none beyond the noise".into() } else { format!("{percent:.1}%") };
    format!("{figure} against {against} (95% interval {low:.1}% to {high:.1}%)")
}

/// Tells the user what they should know about how the benchmark was loaded.
pub fn show_notices(env: &mut impl Env) -> Result<()> {
    let mut notices = env.base().benchmark().map_or(Vec::new(), |benchmark| benchmark.notices().to_vec());
    if let Some(name) = env.description().roles.notices.clone() {
        notices.extend(env.observe_as::<Vec<String>>(&name)?);
    }
    notices.iter().for_each(|notice| eprintln!("notice: {}", one_line(notice)));
    Ok(())
}
