//! Mining a prior from the results of searches, and its file.

use std::path::Path;

use optgym_proto::{Error, Prior, Result};

use super::SearchResult;
use super::record::saving;
use super::trial::task::{hints, is_recoverable, measure};
use crate::{Env, Query};

const FORMAT_VERSION: u32 = 1;
const MAX_FILE_BYTES: u64 = 16 << 20;
const MAX_STARTS: usize = 24;
/// A start is cut to this many actions. The rest of a long result is particular to its program.
const LONGEST_START: usize = 30;
const LONGEST_SEQUENCE: usize = 120;

/// Makes a prior from `results`, which must share an environment and an objective.
///
/// The beginning of each result, and each of the environment's own starts, is tried on every result's benchmark.
/// Starts are then picked one at a time, each for adding the most to what the earlier ones save.
/// `progress` is told how many benchmarks are done.
pub fn mine(results: &[SearchResult], mut progress: impl FnMut(usize)) -> Result<Prior> {
    let first = results.first().ok_or_else(|| Error::invalid("there are no results to mine"))?;
    let kind =
        |result: &SearchResult| [&result.env, &result.action_space, &result.objective].map(String::clone);
    if let Some(other) = results.iter().find(|other| kind(other) != kind(first)) {
        let (first, other) = (kind(first).join(" "), kind(other).join(" "));
        return Err(Error::invalid(format!(
            "a prior is for one kind of search, and these are {first} and {other}"
        )));
    }
    let mut env = first.env_builder(None)?.build()?;
    env.reset_to(first.load_benchmark(&[Path::new(".")])?)?;
    let hints = hints(&mut env, &first.objective)?;
    let (mut prior, mut candidates) = (Prior::default(), hints.prior.starts.clone());
    for SearchResult { actions, .. } in results.iter().filter(|result| result.saving() > 0.0) {
        let general = actions.iter().map(|name| name.split('@').next().unwrap_or_default().to_owned());
        prior.sequences.push(general.take(LONGEST_SEQUENCE).collect());
        // An action for particular parts means nothing to another program.
        let is_for_all = |name: &&String| !name.contains('@') && !hints.separately.contains(name);
        // Where measuring is costly, results are little trimmed, and what follows such an action is mostly noise.
        let end = if hints.is_cheap { actions.len() } else { actions.iter().take_while(is_for_all).count() };
        candidates.push(actions[..end].iter().filter(is_for_all).take(LONGEST_START).cloned().collect());
    }
    candidates.sort();
    candidates.dedup();

    let mut savings = Vec::new();
    for result in results {
        savings.push(try_each(&mut env, result, &candidates)?);
        progress(savings.len());
    }
    let mut reached = vec![0.0; results.len()];
    while prior.starts.len() < MAX_STARTS {
        let adds = |at: usize| {
            savings.iter().zip(&reached).map(|(row, so_far)| (row[at] - so_far).max(0.0)).sum::<f64>()
        };
        let Some(best) =
            (0..candidates.len()).filter(|&at| adds(at) > 0.0).max_by(|&a, &b| adds(a).total_cmp(&adds(b)))
        else {
            break;
        };
        reached.iter_mut().zip(&savings).for_each(|(so_far, row)| *so_far = row[best].max(*so_far));
        prior.starts.push(candidates[best].clone());
    }
    Ok(prior)
}

/// What each candidate saves on the result's benchmark. One that fails there saves nothing.
fn try_each(env: &mut impl Env, result: &SearchResult, candidates: &[Vec<String>]) -> Result<Vec<f64>> {
    let benchmark = result.load_benchmark(&[Path::new(".")])?;
    let try_one = |names: &Vec<String>| {
        env.reset_to(&benchmark)?;
        match env.step_with(names.clone(), &Query::default()).and_then(|_| measure(env, &result.objective)) {
            Err(error) if is_recoverable(&error) => Ok(0.0),
            figure => Ok(saving(result.goal, result.baseline, figure?)),
        }
    };
    candidates.iter().map(try_one).collect()
}

/// Writes a prior as JSON, with a line for each list. The file is replaced whole or not at all.
pub fn save_prior(prior: &Prior, path: impl AsRef<Path>) -> Result<()> {
    let lines = |lists: &[Vec<String>]| {
        lists.iter().map(|list| serde_json::json!(list).to_string()).collect::<Vec<_>>()
    };
    let [starts, sequences] = [&prior.starts, &prior.sequences].map(|lists| lines(lists).join(",\n"));
    let text = format!(
        "{{\"format_version\": {FORMAT_VERSION}, \"starts\": [\n{starts}\n], \"sequences\": [\n{sequences}\n]}}\n"
    );
    crate::files::replace(path.as_ref(), text.as_bytes())
}

/// Reads a prior that [`save_prior`] wrote.
pub fn load_prior(path: impl AsRef<Path>) -> Result<Prior> {
    let path = path.as_ref();
    let bytes = crate::files::read(path, MAX_FILE_BYTES)?;
    let parse = || {
        let invalid = |error: serde_json::Error| Error::invalid(format!("not a prior: {error}"));
        let json: serde_json::Value = serde_json::from_str(&crate::text::decode(&bytes)?).map_err(invalid)?;
        let version = json["format_version"].as_i64().filter(|_| json["starts"].is_array());
        crate::files::check_version("the prior", version, FORMAT_VERSION)?;
        serde_json::from_value(json).map_err(invalid)
    };
    parse().map_err(|error| error.context(path.display()))
}
