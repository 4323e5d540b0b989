//! A tool's call as a line of words, and its reply as text.

use optgym::agents::Tool;
use optgym::proto::position_by_name;
use optgym::{Error, Result};
use serde_json::{Value as Json, json};

use super::OWN_VERBS;
use crate::output::{print, print_table};

/// The parameter whose word is a file that holds the value.
pub const FROM_FILE: &str = "text";

/// The parameters that words without a key are for, in turn. A list takes all that are left.
pub fn positional(tool: &Tool) -> impl Iterator<Item = &(&'static str, Json)> {
    tool.parameters.iter().filter(|(name, _)| *name != "session")
}

/// The parameter that a word is for, and its value. `before` is how many words with no key have come before it.
pub fn assign<'t, 'w>(
    tool: &'t Tool,
    word: &'w str,
    before: usize,
) -> Option<(&'t (&'static str, Json), &'w str)> {
    let keyed = |parameter: &'t (&'static str, _)| {
        Some((parameter, word.strip_prefix(parameter.0)?.strip_prefix('=')?))
    };
    let list = || positional(tool).find(|(_, schema)| schema["type"] == "array");
    tool.parameters
        .iter()
        .find_map(keyed)
        .or_else(|| Some((positional(tool).nth(before).or_else(list)?, word)))
}

pub fn arguments(tools: &[Tool], verb: &str, words: &[String], session: Option<&str>) -> Result<Json> {
    let verbs = tools.iter().map(|tool| tool.name).chain(OWN_VERBS.map(|[verb, ..]| verb));
    let tool = &tools[position_by_name("verb", verb, verbs)?];
    let (mut arguments, mut unkeyed) = (json!({}), 0);
    if let Some(at) = tool.parameters.iter().position(|(name, _)| *name == "session") {
        if session.is_none() && at < tool.required {
            return Err(Error::invalid("there is no session yet; try: start builtin-v0/json"));
        }
        arguments["session"] = json!(session);
    }
    for word in words {
        let too_many =
            || Error::invalid(format!("{word:?} is one word too many for: {verb} {}", usage(tool)));
        let ((name, schema), value) = assign(tool, word, unkeyed).ok_or_else(too_many)?;
        unkeyed += usize::from(value.len() == word.len());
        match (&mut arguments[name], *name) {
            (Json::Array(items), _) => items.push(value.into()),
            (field, FROM_FILE) => {
                *field = std::fs::read_to_string(value).map_err(|error| Error::io(value, error))?.into()
            }
            (field, _) => *field = if schema["type"] == "array" { json!([value]) } else { json!(value) },
        }
    }
    Ok(arguments)
}

fn usage(tool: &Tool) -> String {
    let shown = |(name, schema): &(&str, Json)| {
        let word = if *name == FROM_FILE { "FILE".into() } else { name.to_uppercase() };
        match tool.parameters[..tool.required].iter().any(|(required, _)| required == name) {
            true if schema["type"] == "array" => format!("{word}..."),
            true => word,
            false => format!("[{name}=]"),
        }
    };
    positional(tool).map(shown).collect::<Vec<_>>().join(" ")
}

pub fn help(tools: &[Tool], verb: Option<&String>) -> Result<()> {
    if let Some(tool) = tools.iter().find(|tool| verb.is_some_and(|verb| verb == tool.name)) {
        print(format!("{} {}\n{}", tool.name, usage(tool), tool.description))?;
        let row = |(name, schema): &(&str, Json)| {
            vec![name.to_string(), shown(&schema["description"]), shown(&schema["enum"])]
        };
        return print_table("  ", &positional(tool).map(row).collect::<Vec<_>>());
    }
    let row = |tool: &Tool| {
        let first = tool.description.split_inclusive(". ").next().unwrap_or_default();
        [tool.name.to_owned(), usage(tool), first.into()]
    };
    let mut rows = tools.iter().map(row).chain(OWN_VERBS.map(|row| row.map(String::from)));
    rows.try_for_each(|[verb, usage, what]| print(format!("{verb} {usage}\n    {}", what.trim_end())))
}

/// Empty for a value that says nothing.
pub fn shown(value: &Json) -> String {
    match value {
        Json::Null => String::new(),
        Json::String(text) => text.clone(),
        Json::Array(items) => items.iter().map(shown).collect::<Vec<_>>().join(" "),
        Json::Object(fields) => {
            fields.iter().map(|(key, field)| format!("{key}={}", shown(field))).collect::<Vec<_>>().join(" ")
        }
        other => other.to_string(),
    }
}
