//! A program with all that building and running it takes, in one string of bytes.
//!
//! The encoding is the line `optgym-bundle VERSION`, one line of JSON, then the files back to back in the
//! order of the JSON's `files`, which maps each path to its length. Equal bundles give equal bytes, so the
//! hash of the bytes names the content.

use std::collections::BTreeMap;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::{Error, Result};

const MAGIC: &str = "optgym-bundle ";
const FORMAT_VERSION: u32 = 1;

/// Sources, headers, flags and inputs. Paths are relative to the bundle's root, with `/` between folders.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Bundle {
    /// Every file, by path.
    #[serde(skip)]
    pub files: BTreeMap<String, Bytes>,
    /// What is compiled.
    pub units: Vec<Unit>,
    /// Flags for the link, such as `-lm`. The link runs in the first unit's directory.
    pub link_flags: Vec<String>,
    /// What the front end prepares the code for.
    pub profile: Profile,
    /// The target triple, if it is not the compiler's own.
    pub target: Option<String>,
    /// How to run the program. Without this it is run with no input, if it has a `main`.
    pub run: Option<Run>,
    /// Further runs that validation compares, and says no more of than whether they differ.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub held_out: Vec<Run>,
}

/// One file to compile.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Unit {
    /// The folder in which the compiler runs. Empty for the root.
    pub directory: String,
    /// The file, relative to `directory`, as the compiler is to be given it.
    pub source: String,
    /// Compiler flags. Paths in them are relative to `directory`.
    pub flags: Vec<String>,
    /// Whether the unit is left out of tuning: compiled the stock way, and only linked in.
    pub fixed: bool,
    /// For a module of a corpus, the arguments of `clang -cc1` that compile it, but for its input and output.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub command: Vec<String>,
}

impl Unit {
    /// A unit to tune, compiled in the root with no flags.
    pub fn new(source: impl Into<String>) -> Self {
        Self { source: source.into(), ..Self::default() }
    }

    /// The source's path from the bundle's root, or `None` if it lies outside.
    pub fn path(&self) -> Option<String> {
        let mut parts = Vec::new();
        for part in self.directory.split('/').chain(self.source.split('/')) {
            match part {
                "" | "." => {}
                ".." => drop(parts.pop()?),
                name => parts.push(name),
            }
        }
        (!self.source.starts_with('/')).then(|| parts.join("/"))
    }
}

/// Whether code is being tuned to be small or to be fast.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Profile {
    /// Small code.
    #[default]
    Size,
    /// Fast code.
    Speed,
}

/// How a program is run, and what it should produce.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Run {
    /// Its arguments.
    pub args: Vec<String>,
    /// The bundled file that is its standard input.
    pub stdin: Option<String>,
    /// Files to put in its working folder: the path there, and the bundled file.
    pub inputs: BTreeMap<String, String>,
    /// Files that it writes in its working folder, which are compared.
    pub outputs: Vec<String>,
    /// The bundled file that its standard output must match.
    pub expected_stdout: Option<String>,
    /// Output files with known contents: the path in the working folder, and the bundled file.
    pub expected_outputs: BTreeMap<String, String>,
    /// How far numbers in the output may differ, relatively or absolutely. Without it, bytes must be equal.
    pub tolerance: Option<f64>,
    /// The time limit of one run, in seconds.
    pub timeout_seconds: Option<f64>,
    /// Whether the last line of its standard output is its own run time, as a whole number of nanoseconds.
    pub prints_time: bool,
}

#[derive(Serialize, Deserialize)]
struct Header<B> {
    files: BTreeMap<String, usize>,
    #[serde(flatten)]
    bundle: B,
}

impl Bundle {
    /// A bundle of one source file.
    pub fn of_file(name: impl Into<String>, contents: impl Into<Bytes>) -> Self {
        let name = name.into();
        Self { units: vec![Unit::new(&name)], files: [(name, contents.into())].into(), ..Self::default() }
    }

    /// Whether `bytes` are an encoded bundle and not a plain program.
    pub fn is_encoded(bytes: &[u8]) -> bool {
        bytes.starts_with(MAGIC.as_bytes())
    }

    /// The bundle as bytes.
    pub fn encode(&self) -> Bytes {
        let files = self.files.iter().map(|(path, contents)| (path.clone(), contents.len())).collect();
        let header = serde_json::to_string(&Header { files, bundle: self }).expect("all keys are strings");
        let mut bytes = format!("{MAGIC}{FORMAT_VERSION}\n{header}\n").into_bytes();
        self.files.values().for_each(|contents| bytes.extend_from_slice(contents));
        bytes.into()
    }

    /// Reads a bundle. Every path in the result stays inside the root, and every file it names is there.
    pub fn decode(bytes: &Bytes) -> Result<Self> {
        let damaged =
            |why: &dyn std::fmt::Display| Error::invalid_benchmark(format!("damaged bundle: {why}"));
        let mut parts = bytes.splitn(3, |&byte| byte == b'\n');
        let (Some(first), Some(header), Some(mut rest)) = (parts.next(), parts.next(), parts.next()) else {
            return Err(damaged(&"it ends before its header does"));
        };
        let first = String::from_utf8_lossy(first);
        let version = first.strip_prefix(MAGIC).ok_or_else(|| damaged(&"its first line is wrong"))?;
        if version.parse() != Ok(FORMAT_VERSION) {
            return Err(Error::invalid_benchmark(format!(
                "the bundle has format {version:.20}, and this optgym reads format {FORMAT_VERSION}"
            )));
        }
        let Header::<Self> { files, mut bundle } = serde_json::from_slice(header).map_err(|e| damaged(&e))?;
        for (path, len) in files {
            let contents = rest.split_off(..len).ok_or_else(|| damaged(&format!("{path} is cut short")))?;
            bundle.files.insert(path, bytes.slice_ref(contents));
        }
        if !rest.is_empty() {
            return Err(damaged(&"bytes follow its last file"));
        }
        bundle.check().map_err(|why| damaged(&why))?;
        Ok(bundle)
    }

    fn check(&self) -> Result<(), String> {
        self.held_out.iter().try_for_each(|run| self.check_with(run.clone()))?;
        self.check_with(self.run.clone().unwrap_or_default())
    }

    fn check_with(&self, run: Run) -> Result<(), String> {
        let directories = self.units.iter().map(|unit| &unit.directory).filter(|path| !path.is_empty());
        let working = run.inputs.keys().chain(&run.outputs).chain(run.expected_outputs.keys());
        for path in self.files.keys().chain(directories).chain(working) {
            if path.split('/').any(|part| matches!(part, "" | "." | "..")) || path.contains('\0') {
                return Err(format!("{path:?} is not a plain relative path"));
            }
        }
        let sources = self.units.iter().map(|unit| unit.path().unwrap_or_else(|| unit.source.clone()));
        let data = run.inputs.into_values().chain(run.expected_outputs.into_values());
        let mut named = sources.chain(data).chain(run.stdin).chain(run.expected_stdout);
        match named.find(|path| !self.files.contains_key(path)) {
            Some(path) => Err(format!("it does not hold {path}")),
            None if self.units.iter().all(|unit| unit.fixed) => Err("it has nothing to tune".into()),
            None => Ok(()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn format_1_keeps_opening() {
        let stored = "optgym-bundle 1\n\
            {\"files\":{\"inc/x.h\":2,\"src/a.c\":3},\"units\":[{\"directory\":\"inc\",\"source\":\"../src/a.c\",\
            \"flags\":[\"-I.\"]}],\"profile\":\"speed\",\"run\":{\"stdin\":\"inc/x.h\"}}\nx\nabc";
        let bundle = Bundle::decode(&stored.into()).unwrap();
        assert_eq!(bundle.files[&bundle.units[0].path().unwrap()], "abc");
        assert_eq!(bundle.profile, Profile::Speed);
        assert_eq!(Bundle::decode(&bundle.encode()).unwrap(), bundle);
    }

    #[test]
    fn every_truncation_is_refused() {
        let bytes = Bundle::of_file("a.c", "int x;").encode();
        for len in 0..bytes.len() {
            assert!(Bundle::decode(&bytes.slice(..len)).is_err(), "{len} bytes");
        }
    }

    #[test]
    fn paths_cannot_leave_the_root() {
        for path in ["../a.c", "/a.c", "x/../../a.c"] {
            let error = Bundle::decode(&Bundle::of_file(path, "").encode()).unwrap_err();
            assert!(error.message().contains("not a plain relative path"), "{error}");
        }
    }
}
