//! A tuned artifact as one page.

use std::path::Path;

use maud::{Markup, html};
use optgym_proto::Result;
use optgym_service::process::shell_line;

use super::outcome::{Change, Contribution, Figure, HotFunction, Speed, Tuned, Workload};
use crate::page::{self, bar, grid};
use crate::search::StopReason;

/// With a comma after each thousand.
fn bytes(count: u64) -> String {
    match count {
        ..1000 => count.to_string(),
        _ => format!("{},{:03}", bytes(count / 1000), count % 1000),
    }
}

fn changes(what: &str, changes: &[Change]) -> Markup {
    let largest = changes.iter().map(|each| each.stock.abs_diff(each.best)).max().unwrap_or_default();
    let cell = |count| if count == 0 { "\u{2013}".into() } else { bytes(count) };
    let row = |Change { name, stock, best, counts }: &Change| {
        let (change, sign) = (stock.abs_diff(*best), if best > stock { "+" } else { "\u{2212}" });
        html! {
            td { code { (name) } @if !counts { " (not counted)" } }
            td { (cell(*stock)) } td { (cell(*best)) }
            td { @if change > 0 { (sign) } (bytes(change)) }
            td.loss[best > stock] { (bar(change as f64, largest as f64)) }
        }
    };
    grid("bars", &[what, "Stock", "Tuned", "Change", ""], changes.iter().map(row))
}

fn speedup(speedup: f64, [low, high]: [f64; 2]) -> String {
    format!("{speedup:.3}\u{d7} ({low:.3} to {high:.3})")
}

fn timings(speed: &Speed) -> Markup {
    let workload = |each: &Workload| {
        html! {
            td { code { (each.command) } @if each.held_out { " (held out)" } }
            td { (Figure::Seconds(each.stock_seconds)) } td { (Figure::Seconds(each.best_seconds)) }
            td { (speedup(each.speedup, each.interval)) }
        }
    };
    let largest = speed.contributions.iter().map(|each| each.speedup.ln().abs()).fold(0.0, f64::max);
    let contribution = |Contribution { added, removed, speedup }: &Contribution| {
        html! {
            td {
                @for choice in added { code { (choice) } br; }
                @for choice in removed { "without " code { (choice) } br; }
            }
            td { (format!("{speedup:.3}\u{d7}")) }
            td.loss[*speedup < 1.0] { (bar(speedup.ln().abs(), largest)) }
        }
    };
    let function = |HotFunction { name, share }: &HotFunction| {
        html! {
            td { code { (name) } } td { (format!("{:.0}%", 100.0 * share)) } td { (bar(*share, 1.0)) }
        }
    };
    html! {
        h2 { "Workloads" }
        p { "The two real builds took turns, in " (speed.pairs) " fresh pairs. Times are medians, and intervals hold at 95%." }
        (grid("", &["Workload", "Stock", "Tuned", "Speed-up"], speed.workloads.iter().map(workload)))
        @if !speed.contributions.is_empty() {
            h2 { "Which choice gave what" }
            p { "Each row is on top of those above it. These figures are from a few runs each, and are rougher." }
            (grid("bars", &["Choices", "Speed-up", ""], speed.contributions.iter().map(contribution)))
        }
        @if !speed.hot.is_empty() {
            h2 { "Where the stock build spends its time" }
            (grid("bars", &["Function", "Share", ""], speed.hot.iter().map(function)))
        }
    }
}

impl Tuned {
    fn headline(&self) -> Markup {
        let (name, stock, best) = (self.artifact.display(), bytes(self.stock_bytes), bytes(self.best_bytes));
        let stock_is = "the stock build, which is the same command with no recipe. ";
        html! {
            @match self.speed.as_ref().filter(|_| matches!(self.stock, Figure::Seconds(_))) {
                Some(speed) => {
                    h1 { (name) ": from " (self.stock) " to " (self.best) }
                    p {
                        @if speed.speedup > 1.0 { "That is a speed-up of " (speedup(speed.speedup, speed.interval)) " over " }
                        @else { "No gain could be shown over " }
                        (stock_is) "Its loaded bytes go from " (stock) " to " (best) "."
                    }
                }
                None => {
                    h1 { (name) ": from " (stock) " to " (best) " bytes" }
                    p {
                        (format!("That is {:.1}% less than ", 100.0 * self.saving())) (stock_is)
                        "Both figures are the loaded bytes of a real build."
                    }
                }
            }
        }
    }

    /// Writes a page with the sizes and times, the sections and symbols that changed, what was validated, and the advice.
    pub fn write_report(&self, path: impl AsRef<Path>) -> Result<()> {
        let name = self.artifact.display().to_string();
        let body = html! {
            (self.headline())
            p {
                (format!("The search took {} steps, and all took {:.0} s.", self.steps, self.seconds))
                @if self.stopped == StopReason::Interrupted { " It was interrupted." }
            }
            @if !self.validated { p.warning { "This artifact is not validated." } }
            @for (name, flags) in [("Compile flags", &self.compile_flags), ("Link flags", &self.link_flags)] {
                @if let Some(flags) = flags.as_ref().filter(|flags| !flags.is_empty()) { h3 { (name) } pre { (shell_line(flags)) } }
            }
            @if let Some(speed) = &self.speed { (timings(speed)) }
            h2 { "Sections" }
            (changes("Section", &self.changed_sections()))
            h2 { "Symbols that changed most" }
            @if self.symbols.is_empty() {
                p { "None changed, or the artifact has no symbols." }
            } @else {
                p { "A function that is inlined loses its symbol, and its callers grow." }
                (changes("Symbol", &self.symbols))
            }
            (self.validation())
            (self.advice())
        };
        page::write(path.as_ref(), &format!("optgym tune: {name}"), body)
    }

    /// Those that count and have not changed share a row.
    fn changed_sections(&self) -> Vec<Change> {
        let (same, mut rows): (Vec<_>, Vec<_>) =
            self.sections.iter().cloned().partition(|each| each.counts && each.stock == each.best);
        let bytes = same.iter().map(|each| each.stock).sum();
        match same.len() {
            ..=1 => rows.extend(same),
            count => {
                rows.push(Change { name: format!("{count} others"), stock: bytes, best: bytes, counts: true })
            }
        }
        rows
    }

    fn validation(&self) -> Markup {
        let left_alone =
            self.left_alone.iter().map(|(name, why)| html! { td { code { (name) } } td { (why) } });
        html! {
            h2 { "What was validated" }
            @match &self.not_validated_because {
                Some(why) => p.warning { "Nothing: " (why) ". Test this artifact as you would a new compiler's." },
                None => p {
                    @match (&self.test, &self.speed) {
                        (_, None) => "This test passed",
                        (None, _) => "The workloads printed what the stock build does",
                        _ => "The workloads printed what the stock build does, and this test passed,",
                    }
                    " on the very artifact that the build now gives. With traps in place of the tuned code, that was not so. "
                    "This says nothing of code which is not reached."
                },
            }
            @if let Some(test) = &self.test { pre { (test) } }
            @if !self.banned.is_empty() {
                h3 { "Banned choices" }
                p { "The test failed with each. That may be a fault of the compiler's, or undefined behaviour in the program." }
                ul { @for choice in &self.banned { li { code { (choice) } } } }
            }
            @if !self.left_alone.is_empty() {
                h3 { "Left alone" }
                (grid("words", &["Source or object", "Why"], left_alone))
            }
        }
    }

    fn advice(&self) -> Markup {
        let rows = self.advice.iter().map(|advice| {
            let gain = advice.speedup.map_or_else(|| bytes(advice.saves.unwrap_or_default()), |each| format!("{each:.3}\u{d7}"));
            html! { td { code { (shell_line(&advice.flags)) } } td { (gain) } td { (advice.gives_up) @if let Some(name) = &advice.allow { "; " code { "--allow " (name) } " takes it" } } }
        });
        html! {
            h2 { "Advice" }
            @if self.advice.is_empty() {
                p { "None of the flags that give something up was found to gain more." }
            } @else {
                p { "These give something up, so they are not in the recipe. Each was measured on top of it. Put those that you can afford in your build, and tune again." }
                (grid("words", &["Flags", if matches!(self.stock, Figure::Seconds(_)) { "Speed-up" } else { "Bytes saved" }, "Gives up"], rows))
            }
        }
    }
}
