//! A campaign's outcomes as one page.

mod chart;

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use maud::{Markup, html};
use optgym_proto::Result;

use self::chart::{Curve, chart, colour};
use super::Outcome;
use super::table::{self, Suite, Table, baseline_name, figure, percent, remark};
use crate::page::{self, bar, grid};
use crate::search::SearchResult;

/// Past this many, a benchmark has its row but no curve or actions, so that the page stays quick to open.
const MAX_DETAILED: usize = 500;
const MAX_ACTIONS_RANKED: usize = 30;

fn count(number: usize, thing: &str) -> String {
    format!("{number} {thing}{}", if number == 1 { "" } else { "s" })
}

fn plain_table(Table { title, rows }: Table) -> Markup {
    let body = rows[1..].iter().map(|row| html! { @for cell in row { td { (cell) } } });
    html! { h2 { (title) } (grid("", &rows[0], body)) }
}

fn heading(outcomes: &[Outcome], suites: &[Suite<'_>], first: &SearchResult) -> Markup {
    let results = || suites.iter().flat_map(Suite::results);
    let (searched, unchecked) = (results().count(), results().filter(|result| !result.validated).count());
    let saving = percent(table::overall_saving(suites).unwrap_or(0.0));
    let seconds = table::mean(results().map(|result| result.seconds)).unwrap_or(0.0);
    let faults =
        [(outcomes.len() - searched, "could not be searched"), (unchecked, "could not be validated")];
    let experimental: BTreeSet<_> = results().flat_map(|result| &result.experimental_actions).collect();
    let users = results().filter(|result| !result.experimental_actions.is_empty()).count();
    html! {
        h1 { (first.objective) ": " (saving) " saved against " (baseline_name(results())) }
        p {
            @match suites.iter().filter_map(Suite::mean_saving).count() {
                _ if searched == 1 => { "One benchmark. " }
                1 => { "The mean of " (searched) " benchmarks. " }
                suites => { "The mean of " (suites) " suites' means, over " (searched) " benchmarks. " }
            }
            (first.env) " with " (first.compiler) "; strategy " (first.strategy) ", seed " (first.seed)
            (format!(", {seconds:.1} s each."))
        }
        @for (number, what) in faults {
            @if number > 0 { p.warning { (count(number, "benchmark")) " " (what) "." } }
        }
        @if users > 0 {
            p.warning {
                "Experimental actions, which the stock compiler never takes, are in " (count(users, "result")) ":"
                @for name in experimental { " " code { (name) } } "."
            }
        }
    }
}

fn curves(suites: &[Suite<'_>], is_measured: bool) -> Markup {
    let curves: Vec<_> =
        suites.iter().filter(|s| s.results().next().is_some()).map(Curve::of_suite).collect();
    html! {
        h2 { "Best so far" }
        p {
            "Each suite's mean saving, as its searches went on. One that is behind its baseline counts as 0."
            @if is_measured {
                " Until its last point a curve is from the search's own measurements, which flatter it."
            }
        }
        div.wide { (chart(&curves, [920.0, 300.0])) }
        ul.legend { @for (at, curve) in curves.iter().enumerate() { li class=(colour(at)) { (curve.name) } } }
    }
}

/// Each of a result's actions, with how much worse the result is without it, as a share of the baseline.
fn contributions(result: &SearchResult) -> impl Iterator<Item = (&str, Option<f64>)> {
    let share = |at| result.contributions.get(at).map(|worse| worse / result.baseline.abs());
    result
        .actions
        .iter()
        .enumerate()
        .map(move |(at, name)| (&**name, share(at).filter(|s: &f64| s.is_finite())))
}

/// The first pipeline is worth many times the rest, so its bar fades out at three times the second largest.
fn full_bar(values: impl Iterator<Item = f64>) -> f64 {
    let [first, second] = values.fold([0.0f64; 2], |[a, b], value| [a.max(value), b.max(a.min(value))]);
    if second > 0.0 { first.min(3.0 * second) } else { first }
}

fn precise(share: f64) -> String {
    format!("{:.2}%", 100.0 * share + 0.0)
}

fn actions(results: &[&SearchResult]) -> Markup {
    // For each action: the benchmarks whose best has it, its uses, and the sum of its contributions.
    let mut totals: BTreeMap<&str, (Vec<usize>, usize, f64)> = BTreeMap::new();
    for (position, result) in results.iter().enumerate() {
        for (name, share) in contributions(result) {
            let (users, uses, sum) = totals.entry(name.split('@').next().unwrap_or(name)).or_default();
            users.extend((users.last() != Some(&position)).then_some(position));
            (*uses, *sum) = (*uses + 1, *sum + share.unwrap_or(0.0) / results.len() as f64);
        }
    }
    let mut ranked: Vec<_> = totals.into_iter().collect();
    ranked.sort_by(|(_, a), (_, b)| b.2.total_cmp(&a.2).then(b.1.cmp(&a.1)));
    let (full, left_out) =
        (full_bar(ranked.iter().map(|(_, t)| t.2)), ranked.len().saturating_sub(MAX_ACTIONS_RANKED));
    let rows = ranked.iter().take(MAX_ACTIONS_RANKED).map(|(name, (users, uses, sum))| {
        html! {
            td { code { (name) } } td { (users.len()) } td { (uses) }
            td { (precise(*sum)) } td { (bar(*sum, full)) }
        }
    });
    let unweighed =
        results.iter().flat_map(|result| contributions(result)).filter(|(_, s)| s.is_none()).count();
    html! {
        h2 { "What each action contributed" }
        p {
            "How much worse the best gets when one use of the action is left out, as a share of the baseline: "
            "summed over its uses, and averaged over all benchmarks. Actions enable each other, so these add up "
            "to more than the saving."
        }
        (grid("bars", &["action", "benchmarks", "uses", "worse without", ""], rows))
        @if left_out > 0 { p { (left_out) " more contributed less." } }
        @if unweighed > 0 {
            p {
                (count(unweighed, "use"))
                " could not be weighed, for lack of time or for noise, and count as nothing."
            }
        }
    }
}

fn facts(result: &SearchResult) -> Markup {
    html! {
        (count(result.steps as usize, "step")) (format!(" in {:.1} s.", result.seconds))
        @if let Some([low, high]) = result.saving_interval() {
            " The saving's 95% interval is " (percent(low)) " to " (percent(high)) "."
        }
        @if let Some(stock) = &result.stock {
            " The saving is against the input, since " (stock.name) " gives " (figure(stock.figure)) "."
        }
        @if let Some(error) = &result.error { " The search ended early: " (error.message()) "." }
        @if result.unconfirmed { " The final measurements were not made, so no saving is shown." }
        @if let Some(why) = &result.not_validated_because { " Not validated: " (why) "." }
        @if !result.experimental_actions.is_empty() {
            " Experimental actions: " (result.experimental_actions.join(" ")) "."
        }
    }
}

fn details(result: &SearchResult) -> Markup {
    let full = full_bar(contributions(result).filter_map(|(_, share)| share));
    let rows = contributions(result).map(|(name, share)| {
        let worse = share.map_or("-".into(), precise);
        html! { td { code { (name) } } td { (worse) } td { (bar(share.unwrap_or(0.0), full)) } }
    });
    html! {
        div.inside {
            div { (chart(&[Curve::of_result(result)], [440.0, 220.0])) p { (facts(result)) } }
            (grid("bars", &["actions, in order", "worse without", ""], rows))
        }
    }
}

/// A benchmark's row, which opens to show its error, or its details if there is room for them.
fn benchmark(outcome: &Outcome, best_saving: f64, details_left: &mut usize) -> Markup {
    let cells = html! {
        @match &outcome.result {
            Ok(result) => {
                span { (outcome.short_name()) (remark(result)) }
                @for cost in [result.initial, result.baseline, result.best] { span { (figure(cost)) } }
                span { (percent(result.saving())) }
                span { (bar(result.saving(), best_saving)) }
                span { @if result.validated { "yes" } @else { "no" } }
            }
            Err(_) => {
                span { (outcome.short_name()) }
                @for _ in 0..5 { span {} }
                span { b.warning { "failed" } }
            }
        }
    };
    let inside = match &outcome.result {
        Ok(_) if *details_left == 0 => return html! { div.line { (cells) } "\n" },
        Ok(result) => {
            *details_left -= 1;
            details(result)
        }
        Err(error) => html! { pre { (error) } },
    };
    html! { details { summary.line { (cells) } (inside) } "\n" }
}

fn body(outcomes: &[Outcome]) -> Markup {
    let suites = table::suites(outcomes);
    let results: Vec<_> = suites.iter().flat_map(Suite::results).collect();
    let (best_saving, mut details_left) =
        (results.iter().map(|r| r.saving()).fold(0.0, f64::max), MAX_DETAILED);
    html! {
        @if let Some(first) = results.first() {
            (heading(outcomes, &suites, first))
            (plain_table(table::summary(outcomes)))
            (curves(&suites, results.iter().any(|result| result.interval.is_some())))
        } @else {
            h1 { "No benchmark could be searched" }
        }
        h2 { "Benchmarks" }
        p { "Open a row for its curve and its actions." }
        @for suite in &suites {
            @let baseline = baseline_name(suite.results());
            h3 { (suite.name) }
            div.wide {
                div.line.head {
                    @for name in ["benchmark", "before", &baseline, "best", "saving", "", "validated"] {
                        span { (name) }
                    }
                }
                @for outcome in &suite.outcomes { (benchmark(outcome, best_saving, &mut details_left)) }
            }
        }
        @if let Some(recipe) = table::recipe(outcomes) { (plain_table(recipe)) }
        @if results.iter().any(|result| !result.actions.is_empty()) { (actions(&results)) }
    }
}

/// Writes the page. The file is replaced whole or not at all.
pub fn write_report(outcomes: &[Outcome], path: impl AsRef<Path>) -> Result<()> {
    page::write(path.as_ref(), "optgym search", body(outcomes))
}
