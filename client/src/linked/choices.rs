//! What a recipe decides for an artifact: lists of words, each list for one scope.

use std::collections::BTreeMap;
use std::fmt;

/// What some words are for.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Scope {
    /// LLVM's passes over each module, in order.
    Passes,
    /// Flags for every unit, or cargo's profile.
    Compile,
    Link,
    /// The names of functions to inline at every call.
    Inline,
    NoInline,
    /// Flags for a source, by its path from the recipe, or settings for a package of cargo's.
    Unit(String),
    /// Passes or flags for a function.
    Function(String),
}

/// In [`Scope::Passes`], the word after which passes are run for each function, so that one may skip some.
pub const EACH: &str = "each";

/// One word in one scope.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Choice(pub Scope, pub String);

/// The scopes that have no name, with their keys in a recipe.
const KEYS: [(Scope, &str); 5] = [
    (Scope::Passes, "passes"),
    (Scope::Compile, "compile"),
    (Scope::Link, "link"),
    (Scope::Inline, "inline"),
    (Scope::NoInline, "noinline"),
];

impl fmt::Display for Choice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self(scope, word) = self;
        match scope {
            Scope::Unit(name) => write!(f, "{word} in unit {name}"),
            Scope::Function(name) => write!(f, "{word} in function {name}"),
            _ => write!(
                f,
                "{word} in {}",
                KEYS.iter().find(|(known, _)| known == scope).map_or("", |key| key.1)
            ),
        }
    }
}

impl Choice {
    /// Reads what [`Display`](fmt::Display) writes.
    pub fn parse(text: &str) -> Option<Self> {
        let (word, place) = text.split_once(" in ")?;
        let scope = match place.split_once(' ') {
            Some(("unit", name)) => Scope::Unit(name.into()),
            Some(("function", name)) => Scope::Function(name.into()),
            _ => KEYS.into_iter().find(|(_, key)| *key == place)?.0,
        };
        Some(Self(scope, word.into()))
    }
}

/// With none at all, the artifact is the stock one. No list is empty, so equal choices compare equal.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Choices(BTreeMap<Scope, Vec<String>>);

impl Choices {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn get(&self, scope: &Scope) -> &[String] {
        self.0.get(scope).map_or(&[], Vec::as_slice)
    }

    pub fn has(&self, scope: &Scope, word: &str) -> bool {
        self.get(scope).iter().any(|each| each == word)
    }

    pub fn set(&mut self, scope: Scope, words: Vec<String>) {
        match words.is_empty() {
            true => self.0.remove(&scope),
            false => self.0.insert(scope, words),
        };
    }

    /// Appends a word, unless its scope is a set that has it.
    pub fn add(&mut self, Choice(scope, word): Choice) {
        let is_sequence = matches!(scope, Scope::Passes | Scope::Function(_)) && !word.starts_with('-');
        if is_sequence || !self.has(&scope, &word) {
            let is_names = matches!(scope, Scope::Inline | Scope::NoInline);
            let words = self.0.entry(scope).or_default();
            words.insert(
                if is_names { words.partition_point(|each| *each < word) } else { words.len() },
                word,
            );
        }
    }

    /// Takes out every occurrence.
    pub fn remove(&mut self, Choice(scope, word): &Choice) {
        self.set(scope.clone(), self.get(scope).iter().filter(|each| *each != word).cloned().collect());
    }

    pub fn with(&self, more: impl IntoIterator<Item = Choice>) -> Self {
        let mut all = self.clone();
        more.into_iter().for_each(|choice| all.add(choice));
        all
    }

    pub fn without<'a>(&self, unwanted: impl IntoIterator<Item = &'a Choice>) -> Self {
        let mut rest = self.clone();
        unwanted.into_iter().for_each(|choice| rest.remove(choice));
        rest
    }

    pub fn scopes(&self) -> impl Iterator<Item = (&Scope, &[String])> {
        self.0.iter().map(|(scope, words)| (scope, words.as_slice()))
    }

    pub fn each(&self) -> impl Iterator<Item = Choice> {
        self.scopes().flat_map(|(scope, words)| words.iter().map(|word| Choice(scope.clone(), word.clone())))
    }

    /// Those that `older` lacks.
    pub fn added_to(&self, older: &Self) -> impl Iterator<Item = Choice> {
        self.each().filter(|Choice(scope, word)| !older.has(scope, word))
    }

    /// Each function that has words of its own.
    pub fn functions(&self) -> impl Iterator<Item = (&String, &[String])> {
        self.scopes().filter_map(
            |(scope, words)| if let Scope::Function(name) = scope { Some((name, words)) } else { None },
        )
    }

    pub fn units(&self) -> impl Iterator<Item = (&String, &[String])> {
        self.scopes().filter_map(
            |(scope, words)| if let Scope::Unit(name) = scope { Some((name, words)) } else { None },
        )
    }
}

impl FromIterator<Choice> for Choices {
    fn from_iter<I: IntoIterator<Item = Choice>>(all: I) -> Self {
        Self::default().with(all)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_choice_is_read_back_from_its_text() {
        let named = [Scope::Unit("my src/in a.c".into()), Scope::Function("f".into())];
        for scope in KEYS.map(|(scope, _)| scope).into_iter().chain(named) {
            let choice = Choice(scope, "-fno-gcse".into());
            assert_eq!(Choice::parse(&choice.to_string()), Some(choice));
        }
        assert_eq!(Choice::parse("gvn in nothing"), None);
    }

    #[test]
    fn passes_repeat_and_names_are_a_sorted_set() {
        let all = |scope: Scope| ["b", "a", "b"].map(|word| Choice(scope.clone(), word.into()));
        let choices: Choices = all(Scope::Passes).into_iter().chain(all(Scope::Inline)).collect();
        assert_eq!(choices.get(&Scope::Passes), ["b", "a", "b"]);
        assert_eq!(choices.get(&Scope::Inline), ["a", "b"]);
        assert!(choices.without(&choices.each().collect::<Vec<_>>()).is_empty());
    }
}
