//! A campaign's figures, for each benchmark and each suite.

use std::collections::HashMap;

use optgym_proto::Goal;

use super::Outcome;
use crate::search::{SearchResult, StopReason};

/// Text in rows and columns. The first column names the rows, and the first row the columns.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Table {
    /// What it shows.
    pub title: String,
    /// Its cells.
    pub rows: Vec<Vec<String>>,
}

/// A count in full, and anything else to four significant digits.
pub fn figure(value: f64) -> String {
    let decimals =
        if value.fract() == 0.0 { 0.0 } else { (3.0 - value.abs().log10().floor()).clamp(0.0, 12.0) };
    format!("{value:.*}", decimals as usize)
}

pub(super) fn percent(share: f64) -> String {
    // Adding zero turns -0 into 0.
    format!("{:.1}%", 100.0 * share + 0.0)
}

pub(super) fn mean(values: impl IntoIterator<Item = f64>) -> Option<f64> {
    let (sum, count) = values.into_iter().fold((0.0, 0.0), |(sum, count), value| (sum + value, count + 1.0));
    (count > 0.0).then(|| sum / count)
}

/// There is none unless all values are positive.
fn geometric_mean(values: impl IntoIterator<Item = f64>) -> Option<f64> {
    mean(values.into_iter().map(f64::ln)).filter(|mean| mean.is_finite()).map(f64::exp)
}

/// A program can shrink to nothing, and its figures must stay finite.
fn over(top: f64, bottom: f64) -> f64 {
    top / if bottom == 0.0 { 1.0 } else { bottom.abs() }
}

/// The gain over the baseline's gain, which is CompilerGym's reward. If that is none, over the initial cost.
pub(super) fn gain_ratio(result: &SearchResult) -> f64 {
    let gain = |to| result.goal.gain(result.initial, to);
    over(gain(result.best), Some(gain(result.baseline)).filter(|&gain| gain > 0.0).unwrap_or(result.initial))
}

pub(super) fn size_ratio(result: &SearchResult) -> f64 {
    match (result.goal, result.baseline, result.best) {
        (_, baseline, best) if baseline == best => 1.0,
        (Goal::Minimize, baseline, best) => over(baseline, best),
        (_, baseline, best) => over(best, baseline),
    }
}

/// The outcomes that share a suite.
pub(super) struct Suite<'a> {
    pub name: &'a str,
    pub outcomes: Vec<&'a Outcome>,
}

/// In the order in which they first appear.
pub(super) fn suites(outcomes: &[Outcome]) -> Vec<Suite<'_>> {
    let (mut suites, mut places) = (Vec::new(), HashMap::new());
    for outcome in outcomes {
        let place = *places.entry(&outcome.suite).or_insert(suites.len());
        if place == suites.len() {
            suites.push(Suite { name: &outcome.suite, outcomes: Vec::new() });
        }
        suites[place].outcomes.push(outcome);
    }
    suites
}

impl<'a> Suite<'a> {
    pub fn results(&self) -> impl Iterator<Item = &'a SearchResult> + Clone {
        self.outcomes.iter().filter_map(|outcome| outcome.result.as_ref().ok())
    }

    pub fn mean_saving(&self) -> Option<f64> {
        mean(self.results().map(SearchResult::saving))
    }

    fn sums(&self) -> [f64; 3] {
        let sum = |of: fn(&SearchResult) -> f64| self.results().map(of).sum::<f64>() + 0.0;
        [sum(|result| result.initial), sum(|result| result.baseline), sum(|result| result.best)]
    }

    fn total_saving(&self) -> Option<f64> {
        let [_, baseline, best] = self.sums();
        self.results().next().map(|first| over(first.goal.gain(baseline, best), baseline))
    }

    fn validated(&self) -> String {
        format!("{} of {}", self.results().filter(|result| result.validated).count(), self.results().count())
    }

    fn table(&self) -> Table {
        let first = self.results().next();
        let mut rows = vec![cells([
            "benchmark",
            "before",
            &baseline_name(self.results()),
            "best",
            "saving",
            "validated",
        ])];
        for outcome in &self.outcomes {
            let name = outcome.short_name();
            rows.push(outcome.result.as_ref().map_or(cells([name, "", "", "", "", "failed"]), |result| {
                let [initial, baseline, best] = [result.initial, result.baseline, result.best].map(figure);
                let validated = if result.validated { "yes" } else { "no" };
                let name = format!("{name}{}", remark(result));
                cells([&name, &initial, &baseline, &best, &percent(result.saving()), validated])
            }));
        }
        let ([initial, baseline, best], saving) = (self.sums().map(figure), shown(self.total_saving()));
        rows.push(cells(["total", &initial, &baseline, &best, &saving, &self.validated()]));
        let objective = first.map_or(String::new(), |first| format!(": {}", first.objective));
        Table { title: format!("{}{objective}", self.name), rows }
    }

    fn summary(&self, mean_saving: Option<f64>) -> Vec<String> {
        let ratio = |of: fn(&SearchResult) -> f64| {
            geometric_mean(self.results().map(of)).map_or("-".into(), |ratio| format!("{ratio:.3}"))
        };
        let (searched, count) = (self.results().count(), self.outcomes.len());
        vec![
            self.name.to_owned(),
            if searched == count { count.to_string() } else { format!("{searched} of {count}") },
            shown(mean_saving),
            shown(self.total_saving()),
            ratio(size_ratio),
            ratio(gain_ratio),
            self.validated(),
        ]
    }
}

/// What the savings of these results are against.
pub(super) fn baseline_name<'a>(results: impl Iterator<Item = &'a SearchResult> + Clone) -> String {
    match results.clone().find_map(|result| result.stock.as_ref()) {
        Some(stock) => format!("{} or before", stock.name),
        None => results.map(|result| result.baseline_name.clone()).next().unwrap_or("baseline".into()),
    }
}

/// What goes after the name of a result whose search did not run its course.
pub(super) fn remark(result: &SearchResult) -> &'static str {
    match result.stopped {
        Some(StopReason::Interrupted) => " (interrupted)",
        Some(StopReason::Failed) => " (ended early)",
        _ => "",
    }
}

fn shown(saving: Option<f64>) -> String {
    saving.map_or("-".into(), percent)
}

fn cells<const N: usize>(texts: [&str; N]) -> Vec<String> {
    texts.map(String::from).into()
}

/// The mean of the suites' means, in which a large suite counts no more than a small one.
pub(super) fn overall_saving(suites: &[Suite<'_>]) -> Option<f64> {
    mean(suites.iter().filter_map(Suite::mean_saving))
}

pub(super) fn summary(outcomes: &[Outcome]) -> Table {
    let heading =
        ["suite", "benchmarks", "mean saving", "total saving", "size ratio", "gain ratio", "validated"];
    let (suites, mut rows) = (suites(outcomes), vec![cells(heading)]);
    rows.extend(suites.iter().map(|suite| suite.summary(suite.mean_saving())));
    if suites.len() > 1 {
        rows.push(
            Suite { name: "all", outcomes: outcomes.iter().collect() }.summary(overall_saving(&suites)),
        );
    }
    Table { title: "Suites".into(), rows }
}

/// What a build gets with the recipe, against what it gets from clang alone.
#[cfg(feature = "llvm")]
pub(super) fn recipe(outcomes: &[Outcome]) -> Option<Table> {
    let row = |name: &str, plain: i64, tuned: i64| {
        let saving = percent(over((plain - tuned) as f64, plain as f64));
        vec![name.to_owned(), plain.to_string(), tuned.to_string(), saving]
    };
    let mut rows = vec![cells(["file", "clang", "optgym cc", "saving"])];
    let (mut plain, mut tuned) = (0, 0);
    for (outcome, entry) in outcomes.iter().filter_map(|outcome| Some((outcome, outcome.recorded.as_ref()?)))
    {
        rows.push(row(outcome.short_name(), entry.plain_bytes, entry.tuned_bytes));
        (plain, tuned) = (plain + entry.plain_bytes, tuned + entry.tuned_bytes);
    }
    rows.extend((rows.len() > 2).then(|| row("total", plain, tuned)));
    (rows.len() > 1).then(|| Table { title: "Bytes of text in the build".into(), rows })
}

#[cfg(not(feature = "llvm"))]
pub(super) fn recipe(_: &[Outcome]) -> Option<Table> {
    None
}

/// A table for each suite and one of all suites, unless there is only one outcome, and then one for the recipe.
pub fn tables(outcomes: &[Outcome]) -> Vec<Table> {
    let mut tables = Vec::new();
    if outcomes.len() > 1 {
        tables.extend(suites(outcomes).iter().map(Suite::table).chain([summary(outcomes)]));
    }
    tables.extend(recipe(outcomes));
    tables
}
