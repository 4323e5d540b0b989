//! What an environment can tell a search, beyond its spaces.

use serde::{Deserialize, Serialize};

use crate::{Error, ErrorKind, ObservationSpace, Range, Result, Space, Value};

/// Advice on searching for one objective. All of it is optional. Actions are given by name, and a search passes
/// over any that its action space lacks.
///
/// A session gives it as JSON, in reply to the parameter [`Hints::PARAMETER`] with the objective as the value.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Hints {
    /// Whether measuring the objective costs about as little as an action.
    pub is_cheap: bool,
    /// Whether the objective gives one figure for one state, though its observation does not promise to, as a count
    /// of executed instructions does. Any other that is not deterministic is taken to be noisy.
    pub is_exact: bool,
    /// An observation that should equal the objective and is quicker. Trials measure it, and results do not.
    pub stand_in: Option<String>,
    /// A number that is cheap to observe and grows with the program, as its count of instructions does. States
    /// where it has run away are dropped, and the time that the baseline will take is estimated from it.
    pub size: Option<String>,
    /// Whether the objective grows with `size`, so that a trial in which that has grown is not worth measuring.
    pub grows_with_size: bool,
    /// Actions that every result must begin with, if they have any effect.
    pub prelude: Vec<String>,
    /// The actions that most often help.
    pub common: Vec<String>,
    /// Actions that take as long as many others, and so are tried less often.
    pub slow: Vec<String>,
    /// An observation that gives the cost of each part of the program, as a JSON object.
    pub parts: Option<String>,
    /// The actions that can be [limited](crate::Value::scoped) to some parts, and then leave the rest alone.
    pub local: Vec<String>,
    /// How to try those on each part by itself.
    pub split: Option<Split>,
    /// Those of `local` that help many parts and hurt many, and so are worth a trial each.
    pub separately: Vec<String>,
    /// Actions that gain much at some points of an episode and nothing at others.
    pub anywhere: Vec<String>,
    /// An action that is worth aiming at particular parts.
    pub targeted: Option<Targeted>,
    /// Actions that the stock compiler never takes, and so are the likeliest to make a program wrong. A search
    /// leaves them out unless it is asked to use them, or `allows_experimental` is set.
    pub experimental: Vec<String>,
    /// Whether a search for this objective uses the experimental actions unasked.
    pub allows_experimental: bool,
    /// An observation that lists, as strings, what keeps a state from being a result. It is quick, and is empty
    /// for the baseline.
    pub obstacles: Option<String>,
    /// What has worked on other programs.
    pub prior: Prior,
    /// For a time or a rate, the levers that `auto` races in place of drawing actions.
    pub racing: Option<Racing>,
    /// For an episode of decisions, how `auto` tells them apart, to flip them in place of drawing actions.
    pub decisions: Option<Decisions>,
}

impl Hints {
    /// The session parameter that asks for hints.
    pub const PARAMETER: &str = "optgym.get_search_hints";
}

/// An action to aim at parts of the program, whose effect shows elsewhere too.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Targeted {
    /// The action.
    pub action: String,
    /// An observation that gives the parts to aim at, and how much each is likely to cost, as a JSON object.
    pub observation: String,
    /// An observation that gives, for each of those parts, the others that its effect shows in, as a JSON object of
    /// lists. With it, one measurement judges the action on many parts.
    pub reach: Option<String>,
    /// The actions that bring out its gain.
    pub then: Vec<String>,
}

/// How a program comes apart into small benchmarks of the same environment. An action on one of those should do what it
/// does to the whole when it is limited to that part. A search checks that on the whole.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Split {
    /// An observation that gives the state's [`Part`]s.
    pub observation: String,
    /// The extension of the files that they are.
    pub extension: String,
    /// The observation to make small in each. It should fall by about as much as the objective then does.
    pub cost: String,
    /// An observation that lists, as strings, what a part needs from outside. No gain may add to it.
    pub needs: Option<String>,
}

/// The observations that describe the decision which is due.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Decisions {
    /// The action to take unless there is a reason for another.
    pub default: String,
    /// The name of the part that the decision changes, as [`Hints::parts`] has it.
    pub part: String,
    /// The name of the part that it is about, if any. Any action but the first copies that part into the other.
    pub subject: Option<String>,
}

/// How to search for a shorter time with few runs.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Racing {
    /// A candidate is one value of each, in this order. Their first values must be the baseline's actions, if it
    /// has any, and are otherwise the first guess.
    pub levers: Vec<Lever>,
    /// An observation of bytes that are equal where the program is. Making it should do most of the compiling.
    pub code: String,
    /// An observation that gives how much work each part of the program does, as a JSON object.
    pub hot: Option<String>,
    /// A session parameter, with no value, that adds the levers' actions to the action space.
    pub setup: Option<String>,
    /// A session parameter that moves the timed code by a number of bytes.
    pub layout: Option<String>,
}

/// A choice among lists of actions.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Lever {
    /// What it is for.
    pub kind: LeverKind,
    /// The stock compiler's comes first, and then the likeliest to gain.
    pub values: Vec<Vec<String>>,
}

/// What a [`Lever`] is for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum LeverKind {
    /// The whole program. Every setting of these is raced first, so there should be few.
    Large,
    /// The whole program.
    #[default]
    Whole,
    /// Each hot part, to which its actions are [limited](crate::Value::scoped).
    Part,
}

/// A part of a program, as a benchmark of its own.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Part {
    /// The name by which an action is limited to it.
    pub name: String,
    /// In the units of [`Hints::size`].
    pub size: i64,
    /// The benchmark's file.
    pub contents: Vec<u8>,
}

impl Part {
    /// A part with these fields.
    pub fn new(name: String, size: i64, contents: Vec<u8>) -> Self {
        Self { name, size, contents }
    }

    /// The space of an observation whose value is a [`list`](Self::list).
    pub fn observation_space(name: &str) -> ObservationSpace {
        let item = Box::new(Space::List(vec![Space::TEXT, Space::COUNT, Space::BYTES]));
        ObservationSpace::new(name, Space::SpaceSequence { length: Range::at_least(0), item }, Self::list([]))
    }

    /// A list that has the name, the size and the contents of each.
    pub fn list(parts: impl IntoIterator<Item = Self>) -> Value {
        let fields = |part: Self| Value::List(vec![part.name.into(), part.size.into(), part.contents.into()]);
        Value::List(parts.into_iter().map(fields).collect())
    }

    /// Reads a [`list`](Self::list).
    pub fn from_list(list: Value) -> Result<Vec<Self>> {
        let wrong = || Error::new(ErrorKind::Protocol, "expected a name, a size and a file for each part");
        let read = |part| {
            let Value::List(fields) = part else { return Err(wrong()) };
            let [name, size, contents] = <[Value; 3]>::try_from(fields).map_err(|_| wrong())?;
            Ok(Self::new(name.try_into()?, size.try_into()?, contents.try_into()?))
        };
        let Value::List(parts) = list else { return Err(wrong()) };
        parts.into_iter().map(read).collect()
    }
}

/// Lists of actions that have done well, by name.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Prior {
    /// Lists to begin with. Each does well where those before it do not.
    pub starts: Vec<Vec<String>>,
    /// Lists in which every action mattered. They show which actions help, and after which others.
    pub sequences: Vec<Vec<String>>,
    /// Lists to try at the end, in order, keeping each only if it helps. Those that can be are tried on each part.
    pub endings: Vec<Vec<String>>,
}
