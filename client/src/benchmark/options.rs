//! What a user can say about a benchmark besides its name.

use std::collections::BTreeMap;
use std::path::PathBuf;

use optgym_proto::bundle::Profile;
use serde::{Deserialize, Serialize};

use super::lists;

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// How to load a benchmark. Saved results keep these, so that it can be loaded again.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct LoadOptions {
    /// The folder that relative paths start from, if not the current one.
    #[serde(skip_serializing_if = "is_default")]
    pub directory: Option<PathBuf>,
    /// Compiler flags, such as `-DN=3` and `-Iinclude`.
    #[serde(skip_serializing_if = "is_default")]
    pub flags: Vec<String>,
    /// What the front end prepares the code for, if not the benchmark's own choice.
    #[serde(skip_serializing_if = "is_default")]
    pub profile: Option<Profile>,
    /// More source files of the same program.
    #[serde(skip_serializing_if = "is_default")]
    pub sources: Vec<String>,
    /// The sources to tune, if not all. The others are compiled the stock way, and linked in.
    #[serde(skip_serializing_if = "is_default")]
    pub tune: Vec<String>,
    /// Flags, object files and libraries for the link, such as `-lm`.
    #[serde(skip_serializing_if = "is_default")]
    pub link_flags: Vec<String>,
    /// Flags to leave out of the benchmark's own. A `*` ends a prefix.
    #[serde(skip_serializing_if = "is_default")]
    pub drop_flags: Vec<String>,
    /// The target triple, if not the benchmark's own choice.
    #[serde(skip_serializing_if = "is_default")]
    pub target: Option<String>,
    /// How to run the program, if not the benchmark's own way.
    #[serde(skip_serializing_if = "is_default")]
    pub run: RunOptions,
    /// Further runs, which validation compares without showing them. These are a manifest's `[[held_out]]` tables.
    #[serde(skip_serializing_if = "is_default")]
    pub held_out: Vec<RunOptions>,
}

/// How a program is run, and what it should produce. This is also a manifest's `[run]` table.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct RunOptions {
    /// Its arguments. One that names a file makes that file an input.
    #[serde(deserialize_with = "lists::words", skip_serializing_if = "is_default")]
    pub args: Vec<String>,
    /// The file that is its standard input.
    #[serde(skip_serializing_if = "is_default")]
    pub stdin: Option<String>,
    /// Files and folders that it reads.
    #[serde(deserialize_with = "lists::items", skip_serializing_if = "is_default")]
    pub inputs: Vec<String>,
    /// Files that it writes, which are compared with those of the unoptimised build.
    #[serde(deserialize_with = "lists::items", skip_serializing_if = "is_default")]
    pub outputs: Vec<String>,
    /// The file that its standard output must match.
    #[serde(skip_serializing_if = "is_default")]
    pub expected_stdout: Option<String>,
    /// Files that it writes, each with the file that it must match.
    #[serde(skip_serializing_if = "is_default")]
    pub expected_outputs: BTreeMap<String, String>,
    /// How far numbers in the output may differ, relatively or absolutely.
    #[serde(skip_serializing_if = "is_default")]
    pub tolerance: Option<f64>,
    /// The time limit of one run, in seconds.
    #[serde(skip_serializing_if = "is_default")]
    pub timeout_seconds: Option<f64>,
    /// Whether the last line of its standard output is its own run time, as a whole number of nanoseconds.
    #[serde(skip_serializing_if = "is_default")]
    pub prints_time: bool,
}
