//! The frame of a report: one page, which has no script and fetches nothing.

use std::path::Path;

use maud::{Markup, PreEscaped, html};
use optgym_proto::Result;

use crate::files;

pub(crate) fn bar(value: f64, full: f64) -> Markup {
    let width = if full > 0.0 { (100.0 * value / full).clamp(0.0, 100.0) } else { 0.0 };
    let class = if value > full { "bar cut" } else { "bar" };
    html! { span class=(class) { i style=(format!("width:{width:.1}%")) {} } }
}

/// A table with these column names. Each of `rows` is the cells of one.
pub(crate) fn grid(class: &str, columns: &[impl AsRef<str>], rows: impl Iterator<Item = Markup>) -> Markup {
    html! {
        div.wide { table class=(class) {
            tr { @for name in columns { th { (name.as_ref()) } } } "\n"
            @for cells in rows { tr { (cells) } "\n" }
        } }
    }
}

pub(crate) fn write(path: &Path, title: &str, body: Markup) -> Result<()> {
    let page = html! {
        (PreEscaped("<!doctype html>\n"))
        html lang="en" {
            head {
                meta charset="utf-8"; "\n"
                meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'"; "\n"
                meta name="viewport" content="width=device-width, initial-scale=1"; "\n"
                title { (title) }
                style { "\n" (PreEscaped(include_str!("style.css"))) }
            }
            "\n" body { "\n" (body) "\n" }
        }
        "\n"
    };
    files::replace(path, page.into_string())
}
