//! What an environment says about itself. Rewards, search and the command line work from this alone, which
//! is why none of them knows any environment by name.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{Error, ErrorKind, Result, Rewrite, Space, Value};

/// Before a pipeline, in the name of an action that is no member of its space.
const PIPELINE: &str = "-passes=";

/// An environment's own settings, as given by `--option KEY=VALUE`.
pub type Options = BTreeMap<String, String>;

/// The spaces of an environment, and what its observations are good for.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Description {
    /// The action spaces. Requests name them by position.
    pub action_spaces: Vec<ActionSpace>,
    /// The observation spaces. Requests name them by position.
    pub observations: Vec<ObservationSpace>,
    /// The rewards, which clients compute from observations.
    pub rewards: Vec<RewardSpace>,
    /// What a search can optimise. The first is the default.
    pub objectives: Vec<Objective>,
    /// Spaces with a special use.
    pub roles: Roles,
}

impl Description {
    /// A description with these spaces, and no rewards, objectives or roles yet.
    pub fn new(action_spaces: Vec<ActionSpace>, observations: Vec<ObservationSpace>) -> Self {
        Self { action_spaces, observations, ..Self::default() }
    }

    /// The position of the action space called `name`.
    pub fn action_space_index(&self, name: &str) -> Result<usize> {
        position_by_name("action space", name, self.action_spaces.iter().map(|space| &space.name))
    }

    /// The position of the observation space called `name`.
    pub fn observation_index(&self, name: &str) -> Result<usize> {
        position_by_name("observation", name, self.observations.iter().map(|space| &space.name))
    }

    /// The position of the reward called `name`.
    pub fn reward_index(&self, name: &str) -> Result<usize> {
        position_by_name("reward", name, self.rewards.iter().map(|space| &space.name))
    }
}

/// Finds `name` among `names`, or explains that there is no such `what` and offers the nearest.
#[doc(hidden)]
pub fn position_by_name<N: AsRef<str>>(
    what: &str,
    name: &str,
    names: impl Iterator<Item = N> + Clone,
) -> Result<usize> {
    if let Some(index) = names.clone().position(|known| known.as_ref() == name) {
        return Ok(index);
    }
    let mut names: Vec<String> = names.map(|known| known.as_ref().to_owned()).collect();
    let mut lead = "the choices are";
    if names.len() > 8 {
        let typed = name.to_lowercase();
        names.sort_by_cached_key(|known| strsim::damerau_levenshtein(&known.to_lowercase(), &typed));
        names.truncate(3);
        lead = "the nearest are";
    }
    let choices =
        if names.is_empty() { "there are none".into() } else { format!("{lead} {}", names.join(", ")) };
    Err(Error::invalid(format!("unknown {what} {name:?}; {choices}")))
}

/// A named set of actions.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct ActionSpace {
    /// Its name.
    pub name: String,
    /// Its members.
    pub space: Space,
}

impl ActionSpace {
    /// An action space called `name`.
    pub fn new(name: impl Into<String>, space: Space) -> Self {
        Self { name: name.into(), space }
    }

    /// The action that `name` stands for. A flag's leading dashes may be left off, and where actions have no
    /// names this reads what [`name_of`](Self::name_of) writes.
    ///
    /// Among command-line flags, a pipeline such as `sroa,gvn` or `-passes=sroa` stands for that string. It is no
    /// member of the space, and only some environments take it. The same goes for a [`Rewrite`].
    pub fn action(&self, name: &str) -> Result<Value> {
        if let Some(Ok(rewrite)) = name.starts_with('{').then(|| serde_json::from_str::<Rewrite>(name)) {
            return Ok(rewrite.into());
        }
        if let Some(names) = self.space.names() {
            let dashed = || names.iter().position(|known| known.trim_start_matches('-') == name);
            let exact = names.iter().position(|known| known == name);
            if let Some((action, parts)) = name.split_once('@').filter(|_| exact.is_none()) {
                return Ok(Value::scoped(self.action(action)?, parts.split(',').map(Into::into).collect()));
            }
            let pipeline = name.strip_prefix(PIPELINE).or(name.contains([',', '(', '<']).then_some(name));
            return match (exact.or_else(dashed), pipeline, &self.space) {
                (Some(index), ..) => Ok(index.into()),
                (None, Some(pipeline), Space::Commandline(_)) => Ok(pipeline.into()),
                _ => position_by_name("action", name, names.iter()).map(Value::from),
            };
        }
        if let Space::String(_) = self.space {
            return Ok(name.into());
        }
        let parsed = serde_json::from_str(name).ok().and_then(|json| self.space.member_from_json(&json));
        parsed.ok_or_else(|| Error::invalid(format!("{name:?} is not in the action space {}", self.name)))
    }

    /// The name of `action`. Where actions have no names, a string is its own, and any other is its JSON.
    pub fn name_of(&self, action: &Value) -> String {
        if let Some((action, parts)) = action.as_scoped() {
            return format!("{}@{}", self.name_of(action), parts.join(","));
        }
        let named = |index: i64| self.space.names()?.get(usize::try_from(index).ok()?).cloned();
        match action {
            Value::Int(index) => named(*index).unwrap_or_else(|| index.to_string()),
            Value::String(text) if matches!(self.space, Space::String(_)) => text.clone(),
            Value::String(text) if matches!(self.space, Space::Commandline(_)) => format!("{PIPELINE}{text}"),
            other => {
                Rewrite::of(other).map_or_else(|| other.to_json(), |it| serde_json::json!(it)).to_string()
            }
        }
    }
}

/// A named kind of observation.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct ObservationSpace {
    /// Its name.
    pub name: String,
    /// Its members.
    pub space: Space,
    /// Whether one state always gives one value.
    pub deterministic: bool,
    /// Whether the value depends on the machine.
    pub platform_dependent: bool,
    /// What stands in where there is no observation.
    pub default: Value,
}

impl ObservationSpace {
    /// A deterministic, platform-independent observation space.
    pub fn new(name: impl Into<String>, space: Space, default: impl Into<Value>) -> Self {
        Self {
            name: name.into(),
            space,
            deterministic: true,
            platform_dependent: false,
            default: default.into(),
        }
    }

    /// Marks it as varying from one query to the next.
    pub fn nondeterministic(mut self) -> Self {
        self.deterministic = false;
        self
    }

    /// Marks it as depending on the machine.
    pub fn platform_dependent(mut self) -> Self {
        self.platform_dependent = true;
        self
    }
}

/// Which way is better.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Goal {
    /// Less is better, as for size or time.
    #[default]
    Minimize,
    /// More is better, as for throughput.
    Maximize,
}

impl Goal {
    /// How much better `to` is than `from`. Negative if it is worse.
    pub fn gain(self, from: f64, to: f64) -> f64 {
        match self {
            Goal::Minimize => from - to,
            Goal::Maximize => to - from,
        }
    }
}

/// How an episode is scored from its initial and current cost. The examples are for initial 100, baseline 60
/// and current 50. A variant's string names the observation that holds the baseline.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Formula {
    /// The gain: 50.
    Gain,
    /// The gain over the initial cost: 0.5.
    Normalized,
    /// The gain over the baseline's gain: 1.25. Where the baseline gains nothing, as `Normalized`.
    GainRatio(String),
    /// The baseline over the current cost: 1.2.
    SizeRatio(String),
    /// The share of the baseline that is saved: 0.167.
    Saving(String),
}

/// A reward. Each step earns the change in the episode's score, so step rewards sum to that score.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct RewardSpace {
    /// Its name.
    pub name: String,
    /// The observation that is the cost: a number, or samples, whose median counts.
    pub cost: String,
    /// Which way is better.
    pub goal: Goal,
    /// How the episode is scored.
    pub formula: Formula,
    /// An observation that gives the initial cost at any point of an episode, if there is one.
    pub initial: Option<String>,
    /// Whether the cost is measured only once the episode is over. The step that ends it then earns the whole
    /// score, and every other earns 0.
    pub is_final: bool,
}

impl RewardSpace {
    /// A reward for lowering the observation `cost`.
    pub fn new(name: impl Into<String>, cost: impl Into<String>, formula: Formula) -> Self {
        let (name, cost) = (name.into(), cost.into());
        Self { name, cost, goal: Goal::Minimize, formula, initial: None, is_final: false }
    }

    /// Gives the whole reward at the end of the episode.
    pub fn only_at_end(mut self) -> Self {
        self.is_final = true;
        self
    }

    /// Rewards raising the observation instead.
    pub fn maximize(mut self) -> Self {
        self.goal = Goal::Maximize;
        self
    }

    /// Names the observation that gives the initial cost.
    pub fn with_initial(mut self, observation: impl Into<String>) -> Self {
        self.initial = Some(observation.into());
        self
    }
}

/// An observation that is worth searching for the best value of.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Objective {
    /// The observation: a number, or samples, whose median counts.
    pub observation: String,
    /// Which way is better.
    pub goal: Goal,
    /// The figure to beat.
    pub baseline: Option<Baseline>,
    /// Whether it has a value only once the episode is over.
    pub is_final: bool,
}

impl Objective {
    /// An objective with no baseline.
    pub fn new(observation: impl Into<String>, goal: Goal) -> Self {
        Self { observation: observation.into(), goal, baseline: None, is_final: false }
    }

    /// Marks it as having a value only at the end of the episode.
    pub fn only_at_end(mut self) -> Self {
        self.is_final = true;
        self
    }

    /// Sets the figure to beat.
    pub fn with_baseline(mut self, baseline: Baseline) -> Self {
        self.baseline = Some(baseline);
        self
    }
}

/// What the stock compiler achieves.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Baseline {
    /// What people call it, such as `-Oz`.
    pub label: String,
    /// The observation that holds its cost.
    pub observation: String,
    /// The names of actions that reach it from the start. Empty if there are none.
    pub actions: Vec<String>,
}

impl Baseline {
    /// A baseline called `label`, whose cost is in `observation` and which `actions` reach.
    pub fn new(label: impl Into<String>, observation: impl Into<String>, actions: Vec<String>) -> Self {
        Self { label: label.into(), observation: observation.into(), actions }
    }
}

/// The spaces that generic tools have a use for, by name, and how to make the environment again.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Roles {
    /// The environment's id, such as `llvm-v0`. Empty if the service does not say.
    pub env: String,
    /// The options that it was made with.
    pub options: Options,
    /// The action space to use when the user names none. Otherwise the first.
    pub default_action_space: Option<String>,
    /// An observation that holds a [`Verdict`] on whether the program is still right.
    pub validation: Option<String>,
    /// A string observation: shell commands that reach the current state with stock tools.
    pub reproduction: Option<String>,
    /// A string-sequence observation: what the user should know about how the benchmark was loaded.
    pub notices: Option<String>,
    /// For each file extension, the observation that holds such a file. The key `""` is for any other. An `h`
    /// is the header of an `o`, and is written beside it.
    pub outputs: BTreeMap<String, String>,
    /// An integer-tensor observation with a 1 for each discrete action that can be taken now, and a 0 for each
    /// other. The service refuses the others.
    pub mask: Option<String>,
    /// A boolean observation: whether the episode is over already at its start, as when a program leaves nothing
    /// to decide.
    pub over: Option<String>,
}

/// Whether an optimised program still does what the original did.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Verdict {
    /// It ran, and behaved the same.
    Passed,
    /// It behaved differently, in this way.
    Failed(String),
    /// It cannot be run, for this reason.
    NotRun(String),
}

impl Verdict {
    /// Why the program is not known to be right. `None` if it passed.
    pub fn reason(&self) -> Option<&str> {
        match self {
            Verdict::Passed => None,
            Verdict::Failed(why) | Verdict::NotRun(why) => Some(why),
        }
    }

    /// An observation space, called `name`, whose values are verdicts.
    pub fn observation_space(name: impl Into<String>) -> ObservationSpace {
        let fields = ["status", "detail"].map(|key| (key.to_owned(), Space::TEXT));
        ObservationSpace::new(name, Space::Dict(fields.into()), Verdict::NotRun(String::new()))
            .nondeterministic()
            .platform_dependent()
    }
}

impl From<Verdict> for Value {
    fn from(verdict: Verdict) -> Self {
        let (status, detail) = match verdict {
            Verdict::Passed => ("passed", String::new()),
            Verdict::Failed(detail) => ("failed", detail),
            Verdict::NotRun(detail) => ("not_run", detail),
        };
        Value::dict([("status", status.into()), ("detail", detail.into())])
    }
}

impl TryFrom<Value> for Verdict {
    type Error = Error;

    fn try_from(value: Value) -> Result<Self> {
        let mut fields = BTreeMap::try_from(value)?;
        let mut field = |key: &str| String::try_from(fields.remove(key).unwrap_or_default());
        match field("status")?.as_str() {
            "passed" => Ok(Verdict::Passed),
            "failed" => field("detail").map(Verdict::Failed),
            "not_run" => field("detail").map(Verdict::NotRun),
            other => Err(Error::new(ErrorKind::Protocol, format!("unknown validation status {other:?}"))),
        }
    }
}
