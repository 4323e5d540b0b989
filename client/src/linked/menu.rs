//! What a tool offers a search, and the tables that list it.
//!
//! A line of a table is a kind, the targets that it is for (`*`, or names with `,` between), and then its values,
//! which exclude each other. In a value, `&` joins words that go together, and `a=1|2` stands for `a=1 a=2`. A `!`
//! after the kind marks the experimental tier. After `#`, a line of advice says what it gives up. A line whose kind
//! names an [`Allowance`] is advice, unless the user allows it. Lines that more often pay come first, as a short search
//! does not reach the end.

use super::choices::{Choice, Choices, Scope};
use super::objective::Allowance;

/// The words of each of a knob's values.
pub type Values = Vec<Vec<String>>;

/// Values of which at most one is chosen.
#[derive(Clone, Debug)]
pub struct Knob(pub Vec<Vec<Choice>>);

impl Knob {
    /// `choices` with this value, or with none, in the place of any other.
    pub fn set(&self, choices: &Choices, value: Option<usize>) -> Choices {
        choices.without(self.0.iter().flatten()).with(value.into_iter().flat_map(|at| self.0[at].clone()))
    }

    pub fn value_in(&self, choices: &Choices) -> Option<usize> {
        self.0.iter().position(|value| value.iter().all(|Choice(scope, word)| choices.has(scope, word)))
    }
}

/// Choices that are measured and reported, and never taken.
#[derive(Clone, Debug)]
pub struct Tradeoff {
    pub choices: Vec<Choice>,
    pub gives_up: &'static str,
    /// With this it would be taken.
    pub allowance: Option<Allowance>,
}

#[derive(Default)]
pub struct Menu {
    /// What to begin from. The likeliest comes first.
    pub starts: Vec<Choices>,
    /// What to begin from if none of those works.
    pub fallbacks: Vec<Choices>,
    pub knobs: Vec<Knob>,
    /// What may go in [`Scope::Passes`].
    pub passes: Vec<String>,
    /// [`Scope::Inline`] and [`Scope::NoInline`], where the tool has them.
    pub inlining: Vec<Scope>,
    /// Passes of which each function may have any sequence.
    pub function_passes: Vec<String>,
    /// Flags that each function may have, as lists of alternatives. The last says what holds in the stock build.
    pub function_flags: Vec<Vec<String>>,
    /// The same for each unit.
    pub unit_flags: Vec<Vec<String>>,
    /// Flags for which a group of functions is compiled apart. Each group has a cost, so there can be few.
    pub group_flags: Vec<String>,
    pub max_groups: usize,
    pub tradeoffs: Vec<Tradeoff>,

    // These are for speed.
    /// The choice that needs a profile. Some of the starts have it.
    pub profile: Option<Choice>,
    /// The word that lets a function be compiled by itself.
    pub apart: Option<&'static str>,
    /// For each hot function.
    pub function_knobs: Vec<Values>,
    /// For each hot loop. Its function gets the word, with `@` and the loop's name.
    pub loop_knobs: Vec<Values>,
}

/// A line of a table.
pub struct Row {
    pub kind: &'static str,
    pub values: Values,
    pub comment: &'static str,
    allowance: Option<Allowance>,
}

impl Row {
    /// A word that starts with `-Wl,` or `--specs` is for the link.
    pub fn knob(&self) -> Knob {
        let is_for_link =
            |word: &str| ["-Wl,", "--specs", "-no-pie"].iter().any(|start| word.starts_with(start));
        let choice = |word: &String| {
            Choice(if is_for_link(word) { Scope::Link } else { Scope::Compile }, word.clone())
        };
        Knob(self.values.iter().map(|words| words.iter().map(choice).collect()).collect())
    }

    /// The values that are one word.
    pub fn words(&self) -> Vec<String> {
        self.values.iter().filter(|words| words.len() == 1).map(|words| words[0].clone()).collect()
    }

    pub fn tradeoff(&self) -> Tradeoff {
        Tradeoff { choices: self.knob().0.remove(0), gives_up: self.comment, allowance: self.allowance }
    }
}

/// Which rows of a table count.
#[derive(Clone, Copy)]
pub struct Filter<'a> {
    /// As [`Image::machine`](super::image::Image::machine) has it.
    pub machine: &'a str,
    pub allows_experimental: bool,
    pub allowed: &'a [Allowance],
}

impl Filter<'_> {
    /// For a reader that only asks what kind a word is.
    pub const ALL: Filter<'static> = Filter { machine: "", allows_experimental: true, allowed: &[] };
}

pub fn rows(table: &'static str, filter: Filter<'_>) -> Vec<Row> {
    let row = |line: &'static str| {
        let (line, comment) = line.split_once('#').unwrap_or((line, ""));
        let mut words = line.split_whitespace();
        let (kind, targets) = (words.next()?, words.next()?);
        let is_target = |name: &str| filter.machine.starts_with(name) || filter.machine.is_empty();
        let is_wanted = (targets == "*" || targets.split(',').any(is_target))
            && (filter.allows_experimental || !kind.ends_with('!'));
        let values = words.flat_map(alternatives).map(|value| value.split('&').map(String::from).collect());
        let allowance = kind.parse().ok();
        let kind = match allowance {
            Some(allowance) if filter.allowed.contains(&allowance) => "whole",
            Some(_) => "advice",
            None => kind.trim_end_matches('!'),
        };
        is_wanted.then(|| Row { kind, values: values.collect(), comment: comment.trim(), allowance })
    };
    table.lines().filter_map(row).collect()
}

fn alternatives(value: &str) -> Vec<String> {
    match value.rsplit_once('=') {
        Some((name, numbers)) => numbers.split('|').map(|number| format!("{name}={number}")).collect(),
        None => vec![value.to_owned()],
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_table_gives_the_rows_of_a_target_and_a_tier() {
        let table =
            "# a comment\nflag * -a=1|2 -b&-Wl,-c\nflag! * -new\nflag x86,wasm -d\nadvice arm -e # speed";
        let found = rows(table, Filter { machine: "arm", allows_experimental: false, allowed: &[] });
        assert_eq!(found.iter().map(|row| row.kind).collect::<Vec<_>>(), ["flag", "advice"]);
        assert_eq!((found[0].words(), found[1].comment), (vec!["-a=1".into(), "-a=2".into()], "speed"));
        let knob = found[0].knob();
        let last = knob.set(&knob.set(&Choices::default(), Some(0)), Some(2));
        assert_eq!(
            (last.get(&Scope::Compile), last.get(&Scope::Link)),
            (&["-b".to_owned()][..], &["-Wl,-c".to_owned()][..])
        );
        assert_eq!(knob.value_in(&last), Some(2));
        assert_eq!(rows(table, Filter { machine: "x86_64", ..Filter::ALL }).len(), 3);
    }
}
