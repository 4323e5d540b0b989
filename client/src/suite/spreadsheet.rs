//! A campaign's outcomes as CSV.

use std::path::Path;

use optgym_proto::{Error, Result};

use super::table::{gain_ratio, size_ratio};
use super::{Outcome, dataset, plain};
use crate::files;
use crate::search::SearchResult;

/// Which columns a CSV file has.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Columns {
    /// All figures, and a row for a benchmark that failed too.
    #[default]
    Full,
    /// Those of a submission to CompilerGym's leaderboard.
    Leaderboard,
}

const FULL: &str = "suite,benchmark,objective,initial,baseline,best,saving,size_ratio,gain_ratio,validated,\
    interrupted,strategy,seed,steps,seconds,compiler,actions,error";
const LEADERBOARD: &str = "benchmark,reward,walltime,commandline";

/// A spreadsheet runs a cell that starts like a formula, and shows it as text after an apostrophe.
fn text(text: &str) -> String {
    let is_formula = text.starts_with(['\t', '\r']) || text.trim_start().starts_with(['=', '+', '-', '@']);
    if is_formula { format!("'{text}") } else { text.to_owned() }
}

fn full(outcome: &Outcome) -> Vec<String> {
    let mut row = vec![text(&outcome.suite), text(&outcome.benchmark)];
    if let Ok(result) = &outcome.result {
        let SearchResult { initial, baseline, best, .. } = *result;
        let figures = [initial, baseline, best, result.saving(), size_ratio(result), gain_ratio(result)];
        row.push(text(&result.objective));
        row.extend(figures.map(|figure| (figure + 0.0).to_string()));
        row.extend([result.validated, !result.is_finished()].map(|answer| answer.to_string()));
        row.extend([text(&result.strategy), result.seed.to_string(), result.steps.to_string()]);
        row.extend([result.seconds.to_string(), text(&result.compiler), text(&result.actions.join(" "))]);
    }
    row.resize(FULL.matches(',').count(), String::new());
    row.push(
        outcome
            .result
            .as_ref()
            .map_or_else(Some, |result| result.error.as_ref())
            .map_or(String::new(), |error| text(error.message())),
    );
    row
}

fn leaderboard(outcome: &Outcome) -> Option<Vec<String>> {
    let (result, name) = (outcome.result.as_ref().ok()?, &outcome.benchmark);
    let uri = dataset(name).map_or_else(|| text(name), |_| format!("benchmark://{}", plain(name)));
    let command = format!("opt {} input.bc -o output.bc", result.actions.join(" "));
    Some(vec![uri, gain_ratio(result).to_string(), result.seconds.to_string(), command])
}

/// Writes one row for each benchmark. The file is replaced whole or not at all.
pub fn write_csv(outcomes: &[Outcome], columns: Columns, path: impl AsRef<Path>) -> Result<()> {
    let (heading, rows): (_, Vec<_>) = match columns {
        Columns::Full => (FULL, outcomes.iter().map(full).collect()),
        Columns::Leaderboard => (LEADERBOARD, outcomes.iter().filter_map(leaderboard).collect()),
    };
    let mut bytes = format!("{heading}\n").into_bytes();
    // Quotes keep a name whole for a reader that splits at semicolons.
    let mut writer =
        csv::WriterBuilder::new().quote_style(csv::QuoteStyle::NonNumeric).from_writer(&mut bytes);
    rows.iter().try_for_each(|row| writer.write_record(row)).map_err(|error| Error::io("CSV", error))?;
    drop(writer);
    files::replace(path.as_ref(), bytes)
}
