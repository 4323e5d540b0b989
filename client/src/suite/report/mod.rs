//! A campaign's outcomes as one page, which has no script and fetches nothing.

mod chart;

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use optgym_proto::Result;

use self::chart::{Curve, chart, colour};
use super::Outcome;
use super::table::{self, Suite, Table, baseline_name, figure, percent, remark};
use crate::files;
use crate::search::SearchResult;

/// Past this many, a benchmark has its row but no curve or actions, so that the page stays quick to open.
const MAX_DETAILED: usize = 500;
const MAX_ACTIONS_RANKED: usize = 30;

fn escaped(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}

fn count(number: usize, thing: &str) -> String {
    format!("{number} {thing}{}", if number == 1 { "" } else { "s" })
}

fn bar(value: f64, full: f64) -> String {
    let width = if full > 0.0 { (100.0 * value / full).clamp(0.0, 100.0) } else { 0.0 };
    let class = if value > full { "bar cut" } else { "bar" };
    format!(r#"<span class="{class}"><i style="width:{width:.1}%"></i></span>"#)
}

/// A table whose cells are HTML.
fn grid(class: &str, rows: impl IntoIterator<Item = Vec<String>>) -> String {
    let row = |(at, cells): (usize, Vec<String>)| {
        let tag = if at == 0 { "th" } else { "td" };
        format!(
            "<tr>{}</tr>\n",
            cells.iter().map(|cell| format!("<{tag}>{cell}</{tag}>")).collect::<String>()
        )
    };
    let rows: String = rows.into_iter().enumerate().map(row).collect();
    format!(r#"<div class="wide"><table class="{class}">{rows}</table></div>"#)
}

fn plain_table(Table { title, rows }: Table) -> String {
    let rows = rows.iter().map(|row| row.iter().map(|cell| escaped(cell)).collect());
    format!("<h2>{}</h2>{}", escaped(&title), grid("", rows))
}

fn heading(outcomes: &[Outcome], suites: &[Suite<'_>], first: &SearchResult) -> String {
    let baseline = baseline_name(suites.iter().flat_map(Suite::results));
    let [objective, baseline, env, compiler, strategy] =
        [&first.objective, &baseline, &first.env, &first.compiler, &first.strategy].map(|t| escaped(t));
    let results = || suites.iter().flat_map(Suite::results);
    let (searched, unchecked) = (results().count(), results().filter(|result| !result.validated).count());
    let saving = percent(table::overall_saving(suites).unwrap_or(0.0));
    let mut html = format!("<h1>{objective}: {saving} saved against {baseline}</h1><p>");
    html += &match suites.iter().filter_map(Suite::mean_saving).count() {
        _ if searched == 1 => "One benchmark. ".into(),
        1 => format!("The mean of {searched} benchmarks. "),
        suites => format!("The mean of {suites} suites' means, over {searched} benchmarks. "),
    };
    let seconds = table::mean(results().map(|result| result.seconds)).unwrap_or(0.0);
    html +=
        &format!("{env} with {compiler}; strategy {strategy}, seed {}, {seconds:.1} s each.</p>", first.seed);
    for (number, what) in
        [(outcomes.len() - searched, "could not be searched"), (unchecked, "could not be validated")]
    {
        if number > 0 {
            html += &format!(r#"<p class="warning">{} {what}.</p>"#, count(number, "benchmark"));
        }
    }
    let experimental: BTreeSet<_> = results().flat_map(|result| &result.experimental_actions).collect();
    if !experimental.is_empty() {
        let users = results().filter(|result| !result.experimental_actions.is_empty()).count();
        let names: Vec<_> =
            experimental.iter().map(|name| format!("<code>{}</code>", escaped(name))).collect();
        html += &format!(
            r#"<p class="warning">Experimental actions, which the stock compiler never takes, are in {}: {}.</p>"#,
            count(users, "result"),
            names.join(" ")
        );
    }
    html
}

fn curves(suites: &[Suite<'_>], is_measured: bool) -> String {
    let curves: Vec<_> =
        suites.iter().filter(|s| s.results().next().is_some()).map(Curve::of_suite).collect();
    let key = |(at, curve): (usize, &Curve<'_>)| {
        format!(r#"<li class="{}">{}</li>"#, colour(at), escaped(curve.name))
    };
    let legend: String = curves.iter().enumerate().map(key).collect();
    let caveat = " Until its last point a curve is from the search's own measurements, which flatter it.";
    format!(
        r#"<h2>Best so far</h2><p>Each suite's mean saving, as its searches went on. One that is behind its baseline counts as 0.{}</p><div class="wide">{}</div><ul class="legend">{legend}</ul>"#,
        if is_measured { caveat } else { "" },
        chart(&curves, [920.0, 300.0])
    )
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

fn actions(results: &[&SearchResult]) -> String {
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
        let name = format!("<code>{}</code>", escaped(name));
        vec![name, users.len().to_string(), uses.to_string(), precise(*sum), bar(*sum, full)]
    });
    let heading = ["action", "benchmarks", "uses", "worse without", ""].map(String::from).into();
    let mut html = format!(
        "<h2>What each action contributed</h2><p>How much worse the best gets when one use of the action is \
         left out, as a share of the baseline: summed over its uses, and averaged over all benchmarks. Actions \
         enable each other, so these add up to more than the saving.</p>{}",
        grid("bars", [heading].into_iter().chain(rows))
    );
    if left_out > 0 {
        html += &format!("<p>{left_out} more contributed less.</p>");
    }
    let unweighed =
        results.iter().flat_map(|result| contributions(result)).filter(|(_, s)| s.is_none()).count();
    if unweighed > 0 {
        let uses = count(unweighed, "use");
        html += &format!(
            "<p>{uses} could not be weighed, for lack of time or for noise, and count as nothing.</p>"
        );
    }
    html
}

fn details(result: &SearchResult) -> String {
    let mut facts = format!("{} in {:.1} s.", count(result.steps as usize, "step"), result.seconds);
    if let Some([low, high]) = result.saving_interval() {
        facts += &format!(" The saving's 95% interval is {} to {}.", percent(low), percent(high));
    }
    if let Some(stock) = &result.stock {
        let name = escaped(&stock.name);
        facts += &format!(" The saving is against the input, since {name} gives {}.", figure(stock.figure));
    }
    if let Some(error) = &result.error {
        facts += &format!(" The search ended early: {}.", escaped(error.message()));
    }
    if result.unconfirmed {
        facts += " The final measurements were not made, so no saving is shown.";
    }
    if let Some(why) = &result.not_validated_because {
        facts += &format!(" Not validated: {}.", escaped(why));
    }
    if !result.experimental_actions.is_empty() {
        facts += &format!(" Experimental actions: {}.", escaped(&result.experimental_actions.join(" ")));
    }
    let full = full_bar(contributions(result).filter_map(|(_, share)| share));
    let rows = contributions(result).map(|(name, share)| {
        let name = format!("<code>{}</code>", escaped(name));
        vec![name, share.map_or("-".into(), precise), bar(share.unwrap_or(0.0), full)]
    });
    let heading = ["actions, in order", "worse without", ""].map(String::from).into();
    let (curve, actions) =
        (chart(&[Curve::of_result(result)], [440.0, 220.0]), [heading].into_iter().chain(rows));
    format!(r#"<div class="inside"><div>{curve}<p>{facts}</p></div>{}</div>"#, grid("bars", actions))
}

fn benchmarks(suite: &Suite<'_>, best_saving: f64, details_left: &mut usize) -> String {
    let line = |cells: [&str; 7]| cells.map(|cell| format!("<span>{cell}</span>")).concat();
    let baseline = escaped(&baseline_name(suite.results()));
    let heading = line(["benchmark", "before", &baseline, "best", "saving", "", "validated"]);
    let mut html = format!(
        r#"<h3>{}</h3><div class="wide"><div class="line head">{heading}</div>"#,
        escaped(suite.name)
    );
    for outcome in &suite.outcomes {
        let name = escaped(outcome.short_name());
        let (cells, inside) = match &outcome.result {
            Ok(result) => {
                let [initial, baseline, best] = [result.initial, result.baseline, result.best].map(figure);
                let (saving, validated) = (result.saving(), if result.validated { "yes" } else { "no" });
                let name = name + remark(result);
                let cells = [
                    &name,
                    &initial,
                    &baseline,
                    &best,
                    &percent(saving),
                    &bar(saving, best_saving),
                    validated,
                ];
                let has_room = details_left.checked_sub(1).inspect(|left| *details_left = *left);
                (line(cells), has_room.map(|_| details(result)))
            }
            Err(error) => {
                let why = format!("<pre>{}</pre>", escaped(&error.to_string()));
                (line([&name, "", "", "", "", "", r#"<b class="warning">failed</b>"#]), Some(why))
            }
        };
        html += &match inside {
            Some(inside) => format!("<details><summary class=\"line\">{cells}</summary>{inside}</details>\n"),
            None => format!("<div class=\"line\">{cells}</div>\n"),
        };
    }
    html + "</div>"
}

/// Writes the page. The file is replaced whole or not at all.
pub fn write_report(outcomes: &[Outcome], path: impl AsRef<Path>) -> Result<()> {
    let suites = table::suites(outcomes);
    let results: Vec<_> = suites.iter().flat_map(Suite::results).collect();
    let mut body = "<h1>No benchmark could be searched</h1>".to_owned();
    if let Some(first) = results.first() {
        body = heading(outcomes, &suites, first) + &plain_table(table::summary(outcomes));
        body += &curves(&suites, results.iter().any(|result| result.interval.is_some()));
    }
    body += "<h2>Benchmarks</h2><p>Open a row for its curve and its actions.</p>";
    let (best_saving, mut details_left) =
        (results.iter().map(|r| r.saving()).fold(0.0, f64::max), MAX_DETAILED);
    body.extend(suites.iter().map(|suite| benchmarks(suite, best_saving, &mut details_left)));
    body.extend(table::recipe(outcomes).map(plain_table));
    body.extend(results.iter().any(|result| !result.actions.is_empty()).then(|| actions(&results)));
    let page = format!(
        "<!doctype html>\n<html lang=\"en\"><head><meta charset=\"utf-8\">\n\
         <meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; style-src 'unsafe-inline'\">\n\
         <meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n\
         <title>optgym search</title><style>\n{}</style></head>\n<body>\n{body}\n</body></html>\n",
        include_str!("style.css")
    );
    files::replace(path.as_ref(), page)
}
