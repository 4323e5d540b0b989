//! What an environment can tell a search, beyond its spaces.

use serde::{Deserialize, Serialize};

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
    /// Actions that every result must begin with, if they have any effect.
    pub prelude: Vec<String>,
    /// The actions that most often help.
    pub common: Vec<String>,
    /// An observation that gives the cost of each part of the program, as a JSON object.
    pub parts: Option<String>,
    /// The actions that can be [limited](crate::Value::scoped) to some parts, and then leave the rest alone.
    pub local: Vec<String>,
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
    /// The actions that bring out its gain.
    pub then: Vec<String>,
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
}
