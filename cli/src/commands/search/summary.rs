//! What is printed once the searches have ended.

use optgym::search::{SearchResult, StopReason};
use optgym::suite::{Outcome, Table};
use optgym::{Env, Result};

use super::cache::path_in_cache;
use crate::output::{commands, figure, flattened, one_line, print, print_table, quoted, saving};

/// How many characters of actions the summary shows: a few lines of a terminal.
const ACTIONS_WIDTH: usize = 300;

/// As many of the actions as there is room for. The saved result has them all.
fn abridged(actions: &[String]) -> String {
    let mut width = 0;
    let fits = |name: &&String| {
        width += name.chars().count() + 1;
        width <= ACTIONS_WIDTH
    };
    let shown = &actions[..actions.iter().take_while(fits).count()];
    match actions.len() {
        0 => "none".into(),
        all if all == shown.len() => shown.join(" "),
        all => format!("{} ... ({all} in all; the saved result has them)", shown.join(" ")),
    }
}

pub fn of_result(result: &SearchResult) -> Result<()> {
    let ending = match result.stopped {
        Some(StopReason::Interrupted) => ", interrupted",
        Some(StopReason::Failed) => ", ended early by an error",
        _ => "",
    };
    let SearchResult { objective, compiler, baseline_name, steps, seconds, .. } = result;
    // The result of one episode has no reason to have stopped.
    let work = if result.stopped.is_some() { format!("{steps} steps") } else { "one episode".into() };
    print(format!("{}: {objective}, {work} in {seconds:.1} s{ending}", one_line(&result.benchmark)))?;
    let mut rows = vec![("before", figure(result.initial))];
    if baseline_name != "initial" {
        rows.push((baseline_name, figure(result.baseline)));
    }
    rows.extend(result.stock.as_ref().map(|stock| (&*stock.name, figure(stock.figure))));
    rows.push(("best", figure(result.best)));
    rows.push(("saving", saving(result)));
    rows.push((
        "validated",
        result.not_validated_because.as_ref().map_or("yes".into(), |why| format!("no: {why}")),
    ));
    if result.failed_steps + result.rejected > 0 {
        let (failed, rejected) = (result.failed_steps, result.rejected);
        rows.push((
            "left out",
            format!("{failed} steps that failed, {rejected} candidates that were not right"),
        ));
    }
    rows.push(("compiler", compiler.clone()));
    rows.push(("actions", abridged(&result.actions)));
    if !result.experimental_actions.is_empty() {
        let names = result.experimental_actions.join(" ");
        rows.push(("experimental", format!("{names} (the stock compiler never takes these)")));
    }
    print_table("  ", &rows.into_iter().map(|(label, text)| vec![label.to_owned(), text]).collect::<Vec<_>>())
}

/// The results that have experimental actions, if any do.
pub fn experimental(outcomes: &[Outcome]) -> Result<()> {
    let results = outcomes.iter().filter_map(|outcome| outcome.result.as_ref().ok());
    let rows: Vec<_> = results
        .filter(|result| !result.experimental_actions.is_empty())
        .map(|result| vec![result.benchmark.clone(), result.experimental_actions.join(" ")])
        .collect();
    if !rows.is_empty() {
        print("\nExperimental actions, which the stock compiler never takes")?;
    }
    print_table("  ", &rows)
}

/// Saves the commands that reach the environment's state, if it has any, and names their file.
pub fn reproduction(env: &mut impl Env, result: &SearchResult) -> Result<()> {
    let Some(name) = env.description().roles.reproduction.clone() else { return Ok(()) };
    let root = env.base().benchmark().and_then(|benchmark| benchmark.root());
    let mut lines = Vec::from_iter(root.map(|root| format!("cd {}", quoted(root))));
    lines.extend(commands(&env.observe_as::<String>(&name)?));
    let script = format!("#!/bin/sh\nset -e\n{}\n", lines.join("\n"));
    let saved = path_in_cache(result, &script, "commands", "sh");
    match saved.and_then(|path| optgym_service::replace_file(&path, &script).map(|()| path)) {
        Ok(path) => lines = vec![format!("sh {}", quoted(&path))],
        Err(error) => eprintln!("notice: the commands were not saved, so they are printed: {error}"),
    }
    print("\nTo reproduce it with stock tools:")?;
    lines.iter().try_for_each(|line| print(format!("  {line}")))
}

/// Names go to the left, and figures to the right.
pub fn table(lead: &str, Table { title, rows, .. }: &Table) -> Result<()> {
    print(format!("{lead}{}", one_line(title)))?;
    let rows = flattened(rows);
    let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0);
    let widths: Vec<_> = (0..rows[0].len()).map(width).collect();
    rows.iter().try_for_each(|row| {
        let figures = row.iter().zip(&widths).skip(1).map(|(cell, &width)| format!("  {cell:>width$}"));
        print(format!("  {:1$}{2}", row[0], widths[0], figures.collect::<String>()))
    })
}

#[cfg(test)]
mod tests {
    use super::abridged;

    #[test]
    fn only_a_long_list_of_actions_is_cut() {
        let of = |count| abridged(&vec!["-function".to_owned(); count]);
        assert_eq!([of(0), of(2)], ["none", "-function -function"]);
        assert_eq!(of(500), of(30) + " ... (500 in all; the saved result has them)");
    }
}
