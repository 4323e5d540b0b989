//! Keeping a reply short enough for a model's context.

use optgym_proto::{Error, Result, Value};
use serde_json::{Value as Json, json};

use super::call::{Arguments, joined};

/// With the other fields of a reply, this comes to under 4,000 characters of JSON.
pub(super) const DEFAULT_SIZE: usize = 3400;
const SIZES: std::ops::RangeInclusive<usize> = 100..=200_000;
/// The field that holds a page.
const TEXT: &str = "text";
const MAX_MESSAGE: usize = 2000;
/// For any other string, such as a name.
const MAX_FIELD: usize = 400;

/// The room that a character takes in JSON, at most.
fn width(character: char) -> usize {
    match character {
        '"' | '\\' | '\n' | '\t' => 2,
        ' '..='~' => 1,
        other => 6 * other.len_utf16(),
    }
}

/// The longest start of `text` that fits.
fn fitting(text: &str, size: usize) -> &str {
    let mut used = 0;
    let end = text.char_indices().find(|&(_, character)| {
        used += width(character);
        used > size
    });
    &text[..end.map_or(text.len(), |(at, _)| at)]
}

/// The pages end at the ends of lines, where they can, and together are the whole text.
fn pages(mut text: &str, size: usize) -> Vec<&str> {
    let mut pages = Vec::new();
    while !text.is_empty() || pages.is_empty() {
        let most = fitting(text, size);
        let end = most.rfind('\n').filter(|_| most.len() < text.len()).map_or(most.len(), |at| at + 1);
        pages.push(&text[..end]);
        text = &text[end..];
    }
    pages
}

pub(super) fn of_text(text: &str, arguments: &Arguments) -> Result<Json> {
    let (number, size) =
        (arguments.count("page").unwrap_or(1), arguments.count("limit").unwrap_or(DEFAULT_SIZE));
    let pages = pages(text, size.clamp(*SIZES.start(), *SIZES.end()));
    let count = pages.len();
    let page = pages
        .get(number.wrapping_sub(1))
        .ok_or_else(|| Error::invalid(format!("page must be from 1 to {count}")))?;
    let more = format!(
        "This is page {number} of {count}. Ask for page {}, or for less, such as one function.",
        number + 1
    );
    let more = if number < count { json!({ "more": more }) } else { json!({}) };
    Ok(joined(json!({ TEXT: page, "page": number, "pages": count }), more))
}

/// A small value is given as it is. An object that is not has a line for each entry, and the largest first.
pub(super) fn of_value(value: &Value, arguments: &Arguments) -> Result<Json> {
    let json = match value {
        Value::String(text) => return of_text(text, arguments),
        Value::ByteTensor(bytes) => return Ok(json!({ "bytes": bytes.len() })),
        other => other.to_json(),
    };
    match &json {
        // With spaces after its commas, JSON can be half as long again.
        small if small.to_string().chars().map(width).sum::<usize>() < DEFAULT_SIZE * 2 / 3 => {
            Ok(json!({ "value": small }))
        }
        Json::Object(entries) => {
            let weight = |value: &Json| match (value.as_i64(), value[0].as_i64().zip(value[1].as_i64())) {
                (_, Some((first, second))) => first.abs_diff(second),
                (number, None) => number.unwrap_or(0).unsigned_abs(),
            };
            let mut entries: Vec<_> = entries.iter().collect();
            entries.sort_by_key(|(_, value)| std::cmp::Reverse(weight(value)));
            of_text(
                &String::from_iter(entries.iter().map(|(key, value)| format!("{key}: {value}\n"))),
                arguments,
            )
        }
        other => of_text(&other.to_string(), arguments),
    }
}

/// Shortens the strings of a reply that are not a page or a value.
pub(super) fn fitted(mut reply: Json) -> Json {
    fit(&mut reply, MAX_FIELD);
    reply
}

fn fit(json: &mut Json, size: usize) {
    match json {
        Json::String(text) if fitting(text, size).len() < text.len() => {
            *text = format!("{} [...]", fitting(text, size))
        }
        Json::Array(items) => {
            let size = (size * 2 / items.len().max(2)).max(40);
            items.iter_mut().for_each(|item| fit(item, size));
        }
        Json::Object(fields) => {
            for (key, field) in fields.iter_mut().filter(|(key, _)| ![TEXT, "value"].contains(&key.as_str()))
            {
                fit(field, if ["message", "detail"].contains(&key.as_str()) { MAX_MESSAGE } else { size });
            }
        }
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pages_fit_as_json_and_lose_nothing() {
        for text in
            ["".into(), "a line\n".repeat(500), "\"é\u{1f980}\0".repeat(500), "x".repeat(5000) + "\nend"]
        {
            let pages = pages(&text, 100);
            assert_eq!(pages.concat(), text);
            assert!(pages.iter().all(|page| json!(page).to_string().chars().count() <= 102));
        }
        assert_eq!(pages(&"a line\n".repeat(20), 100)[0], "a line\n".repeat(12));
    }
}
