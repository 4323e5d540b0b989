//! A tuned artifact as one page.

use std::path::Path;

use maud::{Markup, html};
use optgym_proto::Result;
use optgym_service::process::shell_line;

use super::outcome::{Change, Tuned};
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

impl Tuned {
    /// Writes a page with the sizes, the sections and symbols that changed, what was validated, and the advice.
    pub fn write_report(&self, path: impl AsRef<Path>) -> Result<()> {
        let name = self.artifact.display().to_string();
        let body = html! {
            h1 { (name) ": from " (bytes(self.stock)) " to " (bytes(self.best)) " bytes" }
            p {
                (format!("That is {:.1}% less than the stock build, ", 100.0 * self.saving()))
                "which is the same command with no recipe. Both figures are the loaded bytes of a real build. "
                (format!("The search took {} steps, and all took {:.0} s.", self.steps, self.seconds))
                @if self.stopped == StopReason::Interrupted { " It was interrupted." }
            }
            @if !self.validated { p.warning { "This artifact is not validated." } }
            @for (name, flags) in [("Compile flags", &self.compile_flags), ("Link flags", &self.link_flags)] {
                @if let Some(flags) = flags.as_ref().filter(|flags| !flags.is_empty()) { h3 { (name) } pre { (shell_line(flags)) } }
            }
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
                    "This test passed on the very artifact that the build now gives, and failed with traps in place of the "
                    "tuned code. That says nothing of code which the test does not reach, or of speed."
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
            html! { td { code { (shell_line(&advice.flags)) } } td { (bytes(advice.saves)) } td { (advice.gives_up) } }
        });
        html! {
            h2 { "Advice" }
            @if self.advice.is_empty() {
                p { "None of the flags that give something up was found to save more." }
            } @else {
                p { "These give something up, so they are not in the recipe. Each was measured on top of it. Put those that you can afford in your build, and tune again." }
                (grid("words", &["Flags", "Bytes saved", "Gives up"], rows))
            }
        }
    }
}
