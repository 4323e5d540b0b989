//! What Tab offers.

use std::sync::Arc;

use optgym::agents::Toolbox;
use rustyline::completion::{Completer, FilenameCompleter};
use rustyline::{Context, Helper, highlight, hint, validate};

use super::OWN_VERBS;
use super::line::{FROM_FILE, assign};

pub struct Completion {
    pub toolbox: Arc<Toolbox>,
    pub session: Option<String>,
}

impl Completion {
    /// The words that can follow `before`, and the length of the key that `word` starts with.
    fn choices(&self, before: &[&str], word: &str) -> (Vec<String>, usize) {
        let tools = self.toolbox.tools();
        let Some(tool) = tools.iter().find(|tool| before.first() == Some(&tool.name)) else {
            let verbs =
                tools.iter().map(|tool| tool.name).chain(OWN_VERBS.map(|[verb, ..]| verb)).map(String::from);
            return (
                if before == ["use"] { self.toolbox.choices(None, "session") } else { verbs.collect() },
                0,
            );
        };
        let is_unkeyed = |word: &&&str| assign(tool, word, 0).is_none_or(|(_, value)| value == **word);
        let Some(((name, schema), value)) = assign(tool, word, before[1..].iter().filter(is_unkeyed).count())
        else {
            return (Vec::new(), 0);
        };
        let mut choices = self.toolbox.choices(self.session.as_deref(), name);
        choices.extend(
            schema["enum"].as_array().into_iter().flatten().filter_map(|it| it.as_str().map(String::from)),
        );
        if [FROM_FILE, "path", "benchmark"].contains(name) {
            let files = FilenameCompleter::new().complete_path(value, value.len()).unwrap_or_default().1;
            choices.extend(files.into_iter().map(|file| file.replacement));
        }
        if value == word && before.len() > 1 && schema["type"] != "array" {
            choices.extend(tool.parameters[tool.required..].iter().map(|(name, _)| format!("{name}=")));
        }
        (choices, word.len() - value.len())
    }
}

impl Completer for Completion {
    type Candidate = String;

    fn complete(&self, line: &str, at: usize, _: &Context<'_>) -> rustyline::Result<(usize, Vec<String>)> {
        let (before, word) = line[..at].rsplit_once(' ').unwrap_or(("", &line[..at]));
        let (mut choices, key) = self.choices(&before.split_whitespace().collect::<Vec<_>>(), word);
        choices.retain(|choice| choice.starts_with(&word[key..]));
        Ok((at - word.len() + key, choices))
    }
}

impl hint::Hinter for Completion {
    type Hint = String;
}

impl highlight::Highlighter for Completion {}
impl validate::Validator for Completion {}
impl Helper for Completion {}
