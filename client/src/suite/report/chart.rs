//! Curves of the best so far, as inline SVG.

use maud::{Markup, html};

use crate::search::SearchResult;
use crate::suite::table::{Suite, figure, mean};

/// How many times a suite's curve is worked out at.
const SAMPLES: usize = 120;
/// The room for labels: left, top, right and bottom.
const MARGINS: [f64; 4] = [46.0, 12.0, 16.0, 40.0];

/// Seconds, each with the saving that holds from then on.
pub(super) struct Curve<'a> {
    pub name: &'a str,
    pub points: Vec<[f64; 2]>,
}

/// A search that has yet to reach its baseline saves nothing: the user could have the baseline instead.
fn savings(result: &SearchResult) -> impl Iterator<Item = [f64; 2]> {
    let saving = |figure| result.goal.gain(result.baseline, figure) / result.baseline.abs();
    let found = result.curve.iter().map(move |&[seconds, _, figure]| [seconds, saving(figure)]);
    let all = [[0.0; 2]].into_iter().chain(found).chain([[result.seconds, result.saving()]]);
    all.map(|[seconds, saving]| {
        [seconds.min(result.seconds), if saving.is_finite() { saving.max(0.0) } else { 0.0 }]
    })
}

impl<'a> Curve<'a> {
    pub fn of_result(result: &'a SearchResult) -> Self {
        Self { name: &result.benchmark, points: savings(result).collect() }
    }

    /// The mean of its benchmarks' curves.
    pub fn of_suite(suite: &Suite<'a>) -> Self {
        let end = suite.results().map(|result| result.seconds).fold(0.0, f64::max);
        let point = |sample: usize| {
            let time = end * (sample as f64 / SAMPLES as f64);
            let by_then = |result| savings(result).take_while(|[at, _]| *at <= time).last().map(|[_, s]| s);
            [time, mean(suite.results().filter_map(by_then)).unwrap_or(0.0)]
        };
        Self { name: suite.name, points: (0..=SAMPLES).map(point).collect() }
    }
}

/// Round numbers from 0 to at least `most`.
fn ticks(most: f64) -> Vec<f64> {
    let most = if most > 1e-6 { most } else { 1.0 };
    let power = 10f64.powf((most / 5.0).log10().floor());
    let step = [1.0, 2.0, 5.0].into_iter().find(|step| step * power * 6.0 >= most).unwrap_or(10.0) * power;
    (0..=(most / step - 1e-9).ceil() as usize).map(|at| at as f64 * step).collect()
}

fn label(value: f64) -> String {
    let text = figure((value * 1e9).round() / 1e9);
    if text.contains('.') { text.trim_end_matches('0').to_owned() } else { text }
}

/// The class that gives the curve at this position its colour.
pub(super) fn colour(position: usize) -> String {
    format!("c{}", position % 8)
}

pub(super) fn chart(curves: &[Curve<'_>], [width, height]: [f64; 2]) -> Markup {
    let most =
        |axis: usize| curves.iter().flat_map(|c| &c.points).map(|point| point[axis]).fold(0.0, f64::max);
    let (seconds, percents) = (if most(0) > 0.0 { most(0) } else { 1.0 }, ticks(100.0 * most(1)));
    let [left, top, right, bottom] = [MARGINS[0], MARGINS[1], width - MARGINS[2], height - MARGINS[3]];
    let x = |time: f64| left + (right - left) * time / seconds;
    let y = |percent: f64| bottom - (bottom - top) * percent / percents[percents.len() - 1];

    let tenths = |value: f64| format!("{value:.1}");
    let step = |&[time, saving]: &[f64; 2]| format!("H{:.1}V{:.1}", x(time), y(100.0 * saving));
    html! {
        svg viewBox={ "0 0 " (width) " " (height) } role="img" aria-label="The best saving so far, against time" {
            @for &percent in &percents {
                path class="grid" d={ "M" (left) " " (tenths(y(percent))) "H" (right) } {}
                text x=(left - 6.0) y=(tenths(y(percent))) dy="4" text-anchor="end" { (label(percent)) "%" }
            }
            @for time in ticks(seconds).into_iter().filter(|&time| time <= seconds) {
                text x=(tenths(x(time))) y=(bottom + 16.0) text-anchor="middle" { (label(time)) }
            }
            text x=((left + right) / 2.0) y=(height - 6.0) text-anchor="middle" { "seconds of search" }
            @for (position, curve) in curves.iter().enumerate() {
                @let steps = curve.points.iter().map(step).collect::<String>();
                path class={ "curve " (colour(position)) } d={ "M" (left) " " (bottom) (steps) } {
                    title { (curve.name) }
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn ticks_are_round_and_reach_the_top() {
        let labels = |most| super::ticks(most).into_iter().map(super::label).collect::<Vec<_>>().join(" ");
        assert_eq!(labels(13.6), "0 5 10 15");
        assert_eq!(labels(10.0), "0 2 4 6 8 10");
        assert_eq!(labels(0.26), "0 0.05 0.1 0.15 0.2 0.25 0.3");
        assert_eq!(labels(0.0), "0 0.2 0.4 0.6 0.8 1");
    }
}
