//! A recipe's entry for a linked artifact. It holds decisions, which are right on any code, and no checksum of that.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use optgym_proto::{Error, Result};
use serde::{Deserialize, Serialize};

use crate::benchmark::paths::relative;
use crate::linked::choices::{Choice, Choices, Scope};
use crate::linked::objective::Objective;
use crate::linked::unit::Family;

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// Paths are from the recipe's folder. Each list of choices is one string of words, which keeps it to a line.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Artifact {
    pub path: String,
    pub tool: Family,
    #[serde(default, skip_serializing_if = "is_default")]
    pub objective: Objective,
    /// An artifact of the same name for another machine is not this one.
    pub machine: String,
    /// The levels of its units, so that a build for debugging or for speed is left alone.
    #[serde(default, skip_serializing_if = "is_default")]
    pub levels: String,
    /// Those of its sources. A new file in one of them is tuned too.
    #[serde(default, skip_serializing_if = "is_default")]
    pub folders: Vec<String>,
    /// The user's patterns for sources to leave alone.
    #[serde(default, skip_serializing_if = "is_default")]
    pub exclude: Vec<String>,
    /// The sources that failed the control.
    #[serde(default, skip_serializing_if = "is_default")]
    pub left_alone: Vec<String>,
    /// With this, the choices are flags that are added to the commands of the compiler for that target.
    #[serde(default, skip_serializing_if = "is_default")]
    pub flags_only: Option<String>,
    pub stock_bytes: u64,
    pub tuned_bytes: u64,
    /// Over the stock build, when it was tuned.
    #[serde(default, skip_serializing_if = "is_default")]
    pub speedup: Option<f64>,
    /// The digest of the artifact that passed the test. Any other, as after an edit, is not validated.
    #[serde(default, skip_serializing_if = "is_default")]
    pub validated: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    passes: String,
    #[serde(default, skip_serializing_if = "is_default")]
    compile: String,
    #[serde(default, skip_serializing_if = "is_default")]
    link: String,
    #[serde(default, skip_serializing_if = "is_default")]
    inline: String,
    #[serde(default, skip_serializing_if = "is_default")]
    noinline: String,
    /// The choices that have made the test fail.
    #[serde(default, skip_serializing_if = "is_default")]
    banned: Vec<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    units: BTreeMap<String, String>,
    #[serde(default, skip_serializing_if = "is_default")]
    functions: BTreeMap<String, String>,
}

/// A pattern for sources. One with no `/` is for a file's name, or that of a folder on the way to it.
pub(crate) fn pattern(text: &str) -> Result<glob::Pattern> {
    let text = text.trim_start_matches("./").trim_end_matches('/');
    glob::Pattern::new(text)
        .map_err(|error| Error::invalid(format!("{text:?} is not a pattern: {}", error.msg)))
}

pub(crate) fn is_match(pattern: &glob::Pattern, source: &Path) -> bool {
    source.ancestors().any(|path| {
        pattern.matches_path(path) || path.file_name().is_some_and(|name| pattern.matches_path(name.as_ref()))
    })
}

impl Artifact {
    /// With no choices yet.
    pub fn new(path: String, tool: Family, machine: String, stock_bytes: u64) -> Self {
        let (levels, folders, exclude, left_alone, flags_only, validated, banned) = Default::default();
        let (passes, compile, link, inline, noinline, units, functions) = Default::default();
        Self {
            path,
            tool,
            objective: Objective::default(),
            speedup: None,
            machine,
            levels,
            folders,
            exclude,
            left_alone,
            flags_only,
            stock_bytes,
            tuned_bytes: stock_bytes,
            validated,
            passes,
            compile,
            link,
            inline,
            noinline,
            banned,
            units,
            functions,
        }
    }

    fn each_choice(&self) -> impl Iterator<Item = Choice> {
        let whole = [
            (Scope::Passes, &self.passes),
            (Scope::Compile, &self.compile),
            (Scope::Link, &self.link),
            (Scope::Inline, &self.inline),
            (Scope::NoInline, &self.noinline),
        ];
        let units = self.units.iter().map(|(name, words)| (Scope::Unit(name.clone()), words));
        let functions = self.functions.iter().map(|(name, words)| (Scope::Function(name.clone()), words));
        let scopes = whole.into_iter().chain(units).chain(functions);
        scopes.flat_map(|(scope, words)| {
            words.split_whitespace().map(move |word| Choice(scope.clone(), word.into()))
        })
    }

    pub fn choices(&self) -> Choices {
        self.each_choice().collect()
    }

    pub fn has_choices(&self) -> bool {
        self.each_choice().next().is_some()
    }

    pub fn set_choices(&mut self, choices: &Choices) {
        let line = |scope| choices.get(&scope).join(" ");
        (self.passes, self.compile, self.link) =
            (line(Scope::Passes), line(Scope::Compile), line(Scope::Link));
        (self.inline, self.noinline) = (line(Scope::Inline), line(Scope::NoInline));
        self.units = choices.units().map(|(name, words)| (name.clone(), words.join(" "))).collect();
        self.functions = choices.functions().map(|(name, words)| (name.clone(), words.join(" "))).collect();
    }

    pub fn banned(&self) -> impl Iterator<Item = Choice> {
        self.banned.iter().filter_map(|text| Choice::parse(text))
    }

    pub fn set_banned<'a>(&mut self, banned: impl IntoIterator<Item = &'a Choice>) {
        self.banned = banned.into_iter().map(Choice::to_string).collect();
    }

    /// The folder of its profiles, beside the `recipe` that has it.
    pub fn profiles(&self, recipe: &Path) -> PathBuf {
        recipe.with_extension("profiles").join(self.path.replace("../", "up-").replace('/', "-"))
    }

    pub fn has_level(&self, level: &str) -> bool {
        self.levels.split_whitespace().any(|own| own == level)
    }

    /// Whether its choices are for the source at a canonical path, where the recipe is in `folder`.
    pub fn covers(&self, folder: &Path, source: &Path) -> bool {
        let (name, home) = (relative(folder, source), relative(folder, source.parent().unwrap_or(source)));
        self.folders.iter().any(|own| Path::new(own) == home)
            && !self.left_alone.iter().any(|own| Path::new(own) == name)
            && !self
                .exclude
                .iter()
                .filter_map(|text| pattern(text).ok())
                .any(|pattern| is_match(&pattern, &name))
            && self.has_choices()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pattern_names_files_and_folders_at_any_depth() {
        let source = Path::new("lib/crypto/aes.c");
        for (text, matches) in [
            ("aes.c", true),
            ("crypto", true),
            ("./lib/crypto/", true),
            ("lib/*.c", true),
            ("*.cpp", false),
            ("rypto", false),
        ] {
            assert_eq!(is_match(&pattern(text).unwrap(), source), matches, "{text}");
        }
    }
}
