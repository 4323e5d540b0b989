//! The methods of a dataset that list or load files as benchmarks.

use std::path::Path;

use optgym_proto::Result;

use super::{Benchmark, LoadOptions};
use crate::Dataset;

impl Dataset {
    /// A dataset such as `libs-v0`, a part of one such as `libs-v0/zlib`, or a folder.
    pub fn open(name: impl AsRef<Path>) -> Result<Self> {
        let text = name.as_ref().to_string_lossy();
        let uri = text.strip_prefix("benchmark://").or(text.strip_prefix("generator://")).unwrap_or(&text);
        match Self::find(uri) {
            Err(_) if name.as_ref().exists() => Self::from_folder(name, &LoadOptions::default()),
            found => found,
        }
    }

    /// The source files under a folder, or the entries of a `compile_commands.json`. Each is loaded with
    /// `options` when it is asked for.
    pub fn from_folder(path: impl AsRef<Path>, options: &LoadOptions) -> Result<Self> {
        Ok(Self::of_files(path.as_ref(), Benchmark::expand(&path, options)?, options))
    }

    /// The benchmark with one of its names.
    pub fn benchmark(&self, name: &str) -> Result<Benchmark> {
        Benchmark::load_with(name, self.load_options().unwrap_or(&LoadOptions::default()))
    }
}
