//! An episode with all that it takes to run it again, in memory and as a folder.

use std::fmt;
use std::path::Path;

use optgym_proto::{Error, Options, Result};
use serde::{Deserialize, Serialize};

use crate::search::SearchResult;
use crate::{Benchmark, Env, EnvBuilder, files, text};

const FORMAT_VERSION: u32 = 1;
pub(super) const RECORD: &str = "failure.json";
/// The benchmark's bytes, as a service gets them.
const CONTENTS: &str = "benchmark.bin";
const MAX_BYTES: u64 = 2 << 30;

/// How an episode fails.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Symptom {
    /// The compiler dies, or makes something invalid.
    Crash,
    /// The compiler does not finish.
    Timeout,
    /// The optimised program does not do what the original does.
    WrongOutput,
    /// The user's own test succeeds.
    Interesting,
}

impl fmt::Display for Symptom {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Symptom::Crash => "a crash",
            Symptom::Timeout => "a timeout",
            Symptom::WrongOutput => "wrong output",
            Symptom::Interesting => "interesting",
        })
    }
}

/// A benchmark, an environment and actions.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Episode {
    format_version: u32,
    /// How it fails, if that is known.
    #[serde(default)]
    pub symptom: Option<Symptom>,
    /// The error, or the first difference in the output.
    #[serde(default)]
    pub detail: String,
    /// The program.
    #[serde(with = "by_name")]
    pub benchmark: Benchmark,
    /// The names of the actions.
    pub actions: Vec<String>,
    /// An observation to make after them, besides the environment's outputs and its validation.
    #[serde(default)]
    pub observation: Option<String>,
    /// The environment's id. Empty for a service that gives none.
    pub env: String,
    /// The server to use, if the environment is not to run in this process.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub address: Option<String>,
    /// The environment's options.
    #[serde(default)]
    pub options: Options,
    /// The session parameters that it begins with.
    #[serde(default)]
    pub parameters: Vec<(String, String)>,
    /// The action space. Empty for the environment's default.
    #[serde(default)]
    pub action_space: String,
    /// The compiler's version.
    #[serde(default)]
    pub compiler: String,
}

/// The record has only the name. The bytes are in a file of their own.
mod by_name {
    use serde::{Deserialize, Deserializer, Serializer};

    use crate::Benchmark;

    pub fn serialize<S: Serializer>(benchmark: &Benchmark, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(benchmark.name())
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Benchmark, D::Error> {
        String::deserialize(deserializer).map(|name| Benchmark::from_bytes(&name, ""))
    }
}

impl Episode {
    /// These actions on `benchmark`, in an environment like `env`.
    pub fn new(env: &dyn Env, benchmark: Benchmark, actions: Vec<String>) -> Result<Self> {
        let (base, roles) = (env.base(), &env.description().roles);
        Ok(Self {
            format_version: FORMAT_VERSION,
            symptom: None,
            detail: String::new(),
            benchmark,
            actions,
            observation: None,
            env: roles.env.clone(),
            address: base.address().map(str::to_owned),
            options: roles.options.clone(),
            parameters: base.parameters().to_vec(),
            action_space: env.action_space().name.clone(),
            compiler: base.compiler_version()?,
        })
    }

    /// The best episode of a search.
    pub fn from_result(result: &SearchResult, benchmark: Benchmark) -> Self {
        let result = result.clone();
        Self {
            format_version: FORMAT_VERSION,
            symptom: None,
            detail: String::new(),
            benchmark,
            actions: result.actions,
            observation: Some(result.objective),
            address: result.address.filter(|_| result.env.is_empty()),
            env: result.env,
            options: result.options,
            parameters: result.parameters,
            action_space: result.action_space,
            compiler: result.compiler,
        }
    }

    /// Whether `path` is a saved episode: its folder, or the `failure.json` in that.
    pub fn is_saved_at(path: &Path) -> bool {
        path.join(RECORD).is_file() || path.ends_with(RECORD)
    }

    /// Reads a saved episode.
    pub fn load(path: &Path) -> Result<Self> {
        let record = if path.is_dir() { path.join(RECORD) } else { path.to_owned() };
        let bytes = files::read(&record, MAX_BYTES)?;
        let parse = || {
            let invalid = |error| Error::invalid(format!("not a saved failure: {error}"));
            let json: serde_json::Value = serde_json::from_str(&text::decode(&bytes)?).map_err(invalid)?;
            files::check_version("the failure", json["format_version"].as_i64(), FORMAT_VERSION)?;
            let is_made_by_service = json["made_by_service"] == true;
            Ok((serde_json::from_value::<Self>(json).map_err(invalid)?, is_made_by_service))
        };
        let (mut episode, is_made_by_service) = parse().map_err(|e: Error| e.context(record.display()))?;
        let name = episode.benchmark.name();
        episode.benchmark = match is_made_by_service {
            true => Benchmark::load(name)?,
            false => Benchmark::from_bytes(name, files::read(&record.with_file_name(CONTENTS), MAX_BYTES)?),
        };
        Ok(episode)
    }

    /// Writes it into a folder that nobody else looks at yet.
    pub(super) fn write(&self, folder: &Path) -> Result<()> {
        let mut record = serde_json::json!(self);
        match self.benchmark.program().contents() {
            Some(contents) => files::replace(&folder.join(CONTENTS), contents)?,
            None => record["made_by_service"] = true.into(),
        }
        files::replace(&folder.join(RECORD), format!("{record:#}\n"))
    }

    pub(super) fn builder(&self) -> EnvBuilder {
        let mut builder = match &self.address {
            Some(address) => crate::connect(address),
            None => {
                self.options.iter().fold(crate::make(&self.env), |to, (key, value)| to.option(key, value))
            }
        };
        if !self.action_space.is_empty() {
            builder = builder.action_space(&self.action_space);
        }
        self.parameters.iter().fold(builder, |to, (key, value)| to.parameter(key, value))
    }

    /// Sets an option that the environment has and the user has not set, and returns whether it did.
    pub(super) fn default_option(&mut self, key: &str, value: &str) -> bool {
        let has_it = optgym_service::envs::find(&self.env)
            .is_ok_and(|env| env.options().iter().any(|(known, _)| *known == key));
        let is_free = has_it && self.address.is_none() && !self.options.contains_key(key);
        self.options.extend(is_free.then(|| (key.to_owned(), value.to_owned())));
        is_free
    }
}
