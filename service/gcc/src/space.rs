//! The options of a GCC, the choices among their values, and the actions that change those.

use std::collections::{BTreeMap, HashMap, HashSet};

use optgym_proto::{ActionSpace, Error, Result, Space};
use optgym_runtime::options::OptionReader;
use serde::{Deserialize, Serialize};

/// The choice that leaves an option off the command line.
pub(super) const ABSENT: i64 = -1;
/// An option with fewer values than this has an action for each.
const FEW: i64 = 10;
/// Each stride, with the number of values from which an option has it.
const STRIDES: [(i64, i64); 4] = [(1, FEW), (10, 50), (100, 500), (1000, 5000)];

/// Options, and single flags, that can change what a correct program does or what it can be linked with.
/// `-fno-non-call-exceptions` is here because it turns off all exceptions.
const UNSAFE: &str = "-Ofast -ffast-math -funsafe-math-optimizations -fassociative-math -freciprocal-math \
    -ffinite-math-only -fmath-errno -fsigned-zeros -ftrapping-math -fcx-limited-range -fcx-fortran-rules \
    -fcx-method= -fexcess-precision=16 -fsingle-precision-constant -fpack-struct -fpack-struct= -fshort-enums \
    -fshort-wchar -freg-struct-return -fpcc-struct-return -fallow-store-data-races -ffinite-loops -fexceptions \
    -frtti -fthreadsafe-statics -fno-non-call-exceptions -fsemantic-interposition \
    --param=constructive-interference-size= --param=destructive-interference-size=";

/// One thing to choose.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct GccOption {
    /// `-O`, a switch in its positive form, or a flag up to and with its `=`.
    pub name: String,
    #[serde(flatten)]
    pub values: Values,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(untagged)]
pub(super) enum Values {
    /// One of these whole flags.
    Flags { flags: Vec<String> },
    /// The name followed by a number.
    Range { min: i64, max: i64 },
}

impl GccOption {
    pub fn of_flags(name: &str, flags: impl IntoIterator<Item = String>) -> Self {
        Self { name: name.into(), values: Values::Flags { flags: flags.into_iter().collect() } }
    }

    /// The number of its values.
    pub fn count(&self) -> i64 {
        match &self.values {
            Values::Flags { flags } => flags.len() as i64,
            Values::Range { min, max } => (max - min + 1).max(0),
        }
    }

    pub fn flag(&self, choice: i64) -> String {
        match &self.values {
            Values::Flags { flags } => flags[choice as usize].clone(),
            Values::Range { min, .. } => format!("{}{}", self.name, min + choice),
        }
    }

    fn without_unsafe(mut self) -> Option<Self> {
        let is_unsafe = |name: &str| UNSAFE.split(' ').any(|listed| listed == name);
        if let Values::Flags { flags } = &mut self.values {
            flags.retain(|flag| !is_unsafe(flag));
        }
        (!is_unsafe(&self.name) && self.count() > 0).then_some(self)
    }
}

#[derive(Clone, Copy)]
enum Change {
    Set(i64),
    Add(i64),
}

/// What a state puts on the command line.
#[derive(Clone, Debug, Default)]
pub(super) struct Flags {
    /// GCC's options. They come before a benchmark's own flags, which it may need in order to be right.
    pub before: Vec<String>,
    /// The user's options, which come after.
    pub after: Vec<String>,
}

impl Flags {
    /// An optimisation level alone.
    pub fn level(flag: &str) -> Self {
        Self { before: vec![flag.into()], after: Vec::new() }
    }

    pub fn is_empty(&self) -> bool {
        self.before.is_empty() && self.after.is_empty()
    }
}

pub(super) struct OptionSpace {
    pub options: Vec<GccOption>,
    /// How many of them are GCC's. The user's follow.
    built_in: usize,
    actions: Vec<(String, usize, Change)>,
}

impl OptionSpace {
    /// The space of the compiler's `options`, as the environment's `settings` shape it.
    pub fn new(mut options: Vec<GccOption>, settings: &mut OptionReader) -> Result<Self> {
        if !settings.flag("unsafe")? {
            options = options.into_iter().filter_map(GccOption::without_unsafe).collect();
        }
        let built_in = options.len();
        options.extend(user_options(settings)?);

        let mut actions = Vec::new();
        for (at, option) in options.iter().enumerate() {
            let (count, stem) = (option.count(), option.name.trim_end_matches('='));
            if count < FEW {
                actions.extend((0..count).map(|choice| (option.flag(choice), at, Change::Set(choice))));
            }
            for (stride, _) in STRIDES.into_iter().filter(|&(_, least)| count >= least) {
                actions.push((format!("{stem}+={stride}"), at, Change::Add(stride)));
                actions.push((format!("{stem}-={stride}"), at, Change::Add(-stride)));
            }
        }
        let mut names = HashSet::new();
        if let Some((name, ..)) = actions.iter().find(|(name, ..)| !names.insert(name)) {
            return Err(Error::invalid(format!("the options give two actions called {name}")));
        }
        Ok(Self { options, built_in, actions })
    }

    pub fn action_space(&self) -> ActionSpace {
        let names = self.actions.iter().map(|(name, ..)| name.clone());
        ActionSpace::new("default", Space::NamedDiscrete(names.collect()))
    }

    /// A line for each action, from the compiler's own `sentences` on its options.
    pub fn action_descriptions(&self, sentences: &HashMap<&str, String>) -> BTreeMap<String, String> {
        let said = |flag: &str| sentences.get(flag.trim_matches(['-', '=']));
        let describe = |(name, at, change): &(String, usize, Change)| {
            let option = &self.options[*at].name;
            let is_negation =
                !option.ends_with('=') && name.get(2..).is_some_and(|rest| rest.starts_with("no-"));
            let line = match (change, said(name), said(option)) {
                (Change::Set(_), Some(own), _) => own.clone(),
                (Change::Set(_), None, Some(text)) if is_negation => format!("Turns off: {text}"),
                (Change::Set(_), None, Some(text)) => text.clone(),
                (Change::Set(_), None, None) => format!("Compiles with {name}"),
                (Change::Add(stride @ ..0), _, text) => {
                    format!("Takes {} from: {}", -stride, text.unwrap_or(option))
                }
                (Change::Add(stride), _, text) => format!("Adds {stride} to: {}", text.unwrap_or(option)),
            };
            (name.clone(), line)
        };
        self.actions.iter().map(describe).collect()
    }

    /// The option that an action is about, and its choice afterwards.
    pub fn outcome(&self, action: usize, choices: &[i64]) -> (usize, i64) {
        match self.actions[action] {
            (_, at, Change::Set(choice)) => (at, choice),
            (_, at, Change::Add(stride)) => {
                (at, (choices[at] + stride).clamp(ABSENT, self.options[at].count() - 1))
            }
        }
    }

    pub fn flags(&self, choices: &[i64]) -> Flags {
        let of = |range: std::ops::Range<usize>| {
            range.filter(|&at| choices[at] != ABSENT).map(|at| self.options[at].flag(choices[at])).collect()
        };
        Flags { before: of(0..self.built_in), after: of(self.built_in..self.options.len()) }
    }

    /// Reads one integer for each option, with commas between.
    pub fn parse_choices(&self, text: &str) -> Result<Vec<i64>> {
        let (given, wanted) = (text.split(',').count(), self.options.len());
        if given != wanted {
            return Err(Error::invalid(format!(
                "choices takes {wanted} integers, one for each option, not {given}"
            )));
        }
        let parse = |(word, option): (&str, &GccOption)| {
            let (name, last) = (&option.name, option.count() - 1);
            let wrong =
                || Error::invalid(format!("the choice for {name} is from -1 to {last}, not {word:.40?}"));
            word.trim().parse().ok().filter(|choice| (ABSENT..=last).contains(choice)).ok_or_else(wrong)
        };
        text.split(',').zip(&self.options).map(parse).collect()
    }
}

fn user_options(settings: &mut OptionReader) -> Result<Vec<GccOption>> {
    let mut options = Vec::new();
    for (name, list) in settings.family("define") {
        let is_identifier = !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        let values: Vec<_> = list.split(',').map(str::trim).collect();
        if !is_identifier || values.contains(&"") {
            return Err(Error::invalid(format!(
                "option define.{name}={list}: expected a macro and its values, as in define.BLOCK=8,16,32"
            )));
        }
        let stem = format!("-D{name}=");
        options.push(GccOption::of_flags(&stem, values.iter().map(|value| format!("{stem}{value}"))));
    }
    for (name, list) in settings.family("flags") {
        let are_flags =
            |flags: &Vec<String>| !flags.is_empty() && flags.iter().all(|flag| flag.starts_with('-'));
        let wrong =
            || Error::invalid(format!("option flags.{name}={list}: expected flags with spaces between"));
        options.push(GccOption::of_flags(&name, shlex::split(&list).filter(are_flags).ok_or_else(wrong)?));
    }
    Ok(options)
}
