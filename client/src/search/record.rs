//! A search's result, as it is printed and saved.

use std::path::Path;

use optgym_proto::{Error, Goal, Objective, Options, Result};
use serde::{Deserialize, Serialize, Serializer};

use super::trial::task::Task;
use crate::{Benchmark, Env, LoadOptions};

const FORMAT_VERSION: u32 = 1;
const MAX_FILE_BYTES: u64 = 256 << 20;

/// Why a search stopped.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum StopReason {
    /// Its time ran out.
    Time,
    /// It took all its steps.
    Steps,
    /// It was asked to.
    Interrupted,
    /// Something failed that it could not go on without. The result's `error` says what.
    Failed,
    /// There was nothing more to try.
    Exhausted,
}

/// What the stock compiler gives, where the input was better to begin with.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Stock {
    /// What it is called, such as `-Oz`.
    pub name: String,
    /// The objective's value for it.
    #[serde(serialize_with = "number")]
    pub figure: f64,
}

impl Stock {
    /// What the stock compiler gives, if savings are against the initial state instead.
    pub(super) fn if_beaten(task: &Task) -> Option<Self> {
        let stock = task.objective.baseline.as_ref().filter(|_| task.is_initial_better)?;
        Some(Self { name: stock.label.clone(), figure: task.baseline })
    }
}

/// The best that a search found, with all that it takes to get there again.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct SearchResult {
    /// The version of this format.
    pub format_version: u32,
    /// The benchmark's path or URI.
    pub benchmark: String,
    /// How it was loaded.
    #[serde(default)]
    pub benchmark_options: LoadOptions,
    /// The hash of its files and flags.
    #[serde(default)]
    pub benchmark_digest: String,
    /// The environment's id. Empty for a service that gives none.
    #[serde(default = "default_env")]
    pub env: String,
    /// The server's address, if there was one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub address: Option<String>,
    /// The environment's options.
    #[serde(default)]
    pub options: Options,
    /// The session parameters that each episode began with.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub parameters: Vec<(String, String)>,
    /// The compiler's version.
    pub compiler: String,
    /// The action space. Empty for the environment's default.
    #[serde(default)]
    pub action_space: String,
    /// The observation that was optimised.
    pub objective: String,
    /// Which way is better.
    #[serde(default)]
    pub goal: Goal,
    /// Its value before any action. For an objective that has one only at the end of an episode, its value after
    /// a fixed episode: the default's choices where there are such, and else random actions.
    #[serde(serialize_with = "number")]
    pub initial: f64,
    /// What the baseline is called, such as `-Oz`.
    #[serde(default = "default_baseline_name")]
    pub baseline_name: String,
    /// Its value for the stock compiler. The initial value, where the objective has no baseline, or the input is
    /// compiled already and is better.
    #[serde(serialize_with = "number")]
    pub baseline: f64,
    /// The stock compiler's figure, where `baseline` is the initial value because that is better.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stock: Option<Stock>,
    /// Its value after `actions`.
    #[serde(serialize_with = "number")]
    pub best: f64,
    /// For a measured objective, the 95% interval of `best` over `baseline`, from measurements made after the
    /// search. Where it takes in 1, `best` is given as the baseline.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub interval: Option<[f64; 2]>,
    /// Whether the search ended before it could make those measurements. `best` is then given as the baseline.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub unconfirmed: bool,
    /// The names of the best actions.
    pub actions: Vec<String>,
    /// Those of them that the stock compiler never takes, once each.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub experimental_actions: Vec<String>,
    /// For each action, how much worse the best is without it. The list ends early where time ran out, and is
    /// empty for a measured objective. For a decision it is the least that another action was seen to lose.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub contributions: Vec<f64>,
    /// Whether the optimised program was run, and behaved as the original does.
    pub validated: bool,
    /// If it was not, why.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub not_validated_because: Option<String>,
    /// The strategy's name.
    #[serde(default)]
    pub strategy: String,
    /// The seed.
    #[serde(default)]
    pub seed: u64,
    /// The hash of all settings that the result depends on, by which `--resume` knows it. It may be empty.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub settings_digest: String,
    /// How many steps the search took. A step is one measurement, after one action or several.
    pub steps: u64,
    /// How many of them crashed, hung or were refused.
    #[serde(default)]
    pub failed_steps: u64,
    /// How many would-be bests were dropped because the program was no longer right. For the result of one
    /// episode, it is 1 if that episode's program is wrong.
    #[serde(default)]
    pub rejected: u64,
    /// How long the search took.
    pub seconds: f64,
    /// Why it stopped.
    #[serde(default)]
    pub stopped: Option<StopReason>,
    /// The failure that ended it, if one did. The rest describes the last best that was checked before that.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<Error>,
    /// The best so far as the search went: seconds, steps and the objective.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub curve: Vec<[f64; 3]>,
}

fn default_env() -> String {
    optgym_service::envs::DEFAULT.to_owned()
}

fn default_baseline_name() -> String {
    "the baseline".to_owned()
}

/// Writes a whole number without a fraction, as scripts expect of a count.
fn number<S: Serializer>(value: &f64, serializer: S) -> Result<S::Ok, S::Error> {
    if value.fract() == 0.0 && value.abs() < 1e15 {
        return serializer.serialize_i64(*value as i64);
    }
    serializer.serialize_f64(*value)
}

pub(super) fn saving(goal: Goal, baseline: f64, best: f64) -> f64 {
    if baseline == 0.0 { 0.0 } else { goal.gain(baseline, best) / baseline.abs() }
}

impl SearchResult {
    /// One that says where it is from, and has no actions or figures yet.
    pub(super) fn blank(
        env: &dyn Env,
        benchmark: &Benchmark,
        objective: &Objective,
        compiler: String,
    ) -> Self {
        let (base, roles) = (env.base(), &env.description().roles);
        Self {
            format_version: FORMAT_VERSION,
            benchmark: benchmark.name().to_owned(),
            benchmark_options: benchmark.options().clone(),
            benchmark_digest: benchmark.digest().to_string(),
            env: roles.env.clone(),
            address: base.address().map(str::to_owned),
            options: roles.options.clone(),
            parameters: base.parameters().to_vec(),
            compiler,
            action_space: env.action_space().name.clone(),
            objective: objective.observation.clone(),
            goal: objective.goal,
            initial: 0.0,
            baseline_name: String::new(),
            baseline: 0.0,
            stock: None,
            best: 0.0,
            interval: None,
            unconfirmed: false,
            actions: Vec::new(),
            experimental_actions: Vec::new(),
            contributions: Vec::new(),
            validated: false,
            not_validated_because: None,
            strategy: String::new(),
            seed: 0,
            settings_digest: String::new(),
            steps: 0,
            failed_steps: 0,
            rejected: 0,
            seconds: 0.0,
            stopped: None,
            error: None,
            curve: Vec::new(),
        }
    }

    /// The share of the baseline by which the best is better: 0.167 for a baseline of 60 and a best of 50.
    pub fn saving(&self) -> f64 {
        saving(self.goal, self.baseline, self.best)
    }

    /// For a measured objective, the 95% interval of [`saving`](Self::saving).
    pub fn saving_interval(&self) -> Option<[f64; 2]> {
        self.interval.map(|ratios| super::trial::noise::saving_interval(self.goal, ratios))
    }

    /// Whether the search ran its course, with no interrupt or failure.
    pub fn is_finished(&self) -> bool {
        !matches!(self.stopped, Some(StopReason::Interrupted | StopReason::Failed))
    }

    /// The result as one line of JSON.
    pub fn to_json(&self) -> String {
        serde_json::to_string(self).expect("every path in a result was checked to be UTF-8")
    }

    /// Writes results to a file, one on each line. The file is replaced whole or not at all.
    pub fn save_all(results: &[Self], path: impl AsRef<Path>) -> Result<()> {
        let text: String = results.iter().map(|result| result.to_json() + "\n").collect();
        crate::files::replace(path.as_ref(), text)
    }

    /// Reads the results in a file: JSON objects one after another, or an array of them.
    pub fn load_all(path: impl AsRef<Path>) -> Result<Vec<Self>> {
        let path = path.as_ref();
        let bytes = crate::files::read(path, MAX_FILE_BYTES)?;
        Self::parse_all(&bytes).map_err(|error| error.context(path.display()))
    }

    pub(crate) fn parse_all(bytes: &[u8]) -> Result<Vec<Self>> {
        let invalid = |error: serde_json::Error| Error::invalid(format!("not a search result: {error}"));
        let text = crate::text::decode(bytes)?;
        let mut results = Vec::new();
        for value in serde_json::Deserializer::from_str(&text).into_iter() {
            let objects = match value.map_err(invalid)? {
                serde_json::Value::Array(objects) => objects,
                object => vec![object],
            };
            for object in objects {
                if let Some(version) =
                    object["format_version"].as_u64().filter(|&v| v > FORMAT_VERSION.into())
                {
                    return Err(Error::unsupported(format!(
                        "the result has format {version}, and this optgym reads up to {FORMAT_VERSION}; upgrade it"
                    )));
                }
                results.push(serde_json::from_value(object).map_err(invalid)?);
            }
        }
        if results.is_empty() { Err(Error::invalid("the file holds no result")) } else { Ok(results) }
    }
}
