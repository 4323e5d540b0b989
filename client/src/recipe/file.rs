//! The recipe file. It holds no absolute path and no date, and is sorted, so that it changes only with a result.

use std::path::{Path, PathBuf};

use optgym_proto::bundle::Profile;
use optgym_proto::{Digest, Error, Result};
use serde::{Deserialize, Serialize};

use super::artifact::Artifact;
use super::policy::PolicyEntry;
use crate::benchmark::paths::{normal, relative, utf8};
use crate::{files, text};

/// Artifacts came with version 2, and policies with 3. A recipe is written as the oldest that holds it.
const FORMAT_VERSION: u32 = 3;
const MAX_BYTES: u64 = 256 << 20;

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Stored {
    format_version: u32,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    policy: Option<PolicyEntry>,
    #[serde(default, rename = "artifact", skip_serializing_if = "Vec::is_empty")]
    artifacts: Vec<Artifact>,
    #[serde(default, rename = "file", skip_serializing_if = "Vec::is_empty")]
    entries: Vec<Entry>,
}

/// How to compile one source with one set of flags.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Entry {
    /// From the recipe's folder.
    pub source: String,
    pub clang: String,
    /// Those that shape the code.
    pub flags: Vec<String>,
    /// These only tell one entry from another. What they do to the code shows in `code_digest`.
    pub macros: Vec<String>,
    pub source_digest: String,
    pub code_digest: String,
    pub profile: Profile,
    pub objective: String,
    pub validated: bool,
    /// Whether `passes` keep off pinned code themselves. Those of an entry without this are guarded as they run.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub guarded: bool,
    pub plain_bytes: i64,
    pub tuned_bytes: i64,
    /// The arguments of each run of `opt`. With none, the entry stands for plain `clang -Oz`.
    pub passes: Vec<String>,
}

impl Entry {
    /// A build has one compilation for each of these.
    pub fn identity(&self) -> impl Ord {
        (&self.source, &self.clang, &self.flags, &self.macros)
    }

    pub fn pass_arguments(&self) -> Result<Vec<Vec<String>>> {
        let split = |line: &String| {
            shlex::split(line).ok_or_else(|| Error::invalid(format!("a quote is not closed in {line:?}")))
        };
        self.passes.iter().map(split).collect()
    }
}

pub(crate) struct Recipe {
    /// Absolute, and with no link in its folder's path.
    pub path: PathBuf,
    pub entries: Vec<Entry>,
    pub artifacts: Vec<Artifact>,
    /// For the sources that have no other entry.
    pub policy: Option<PolicyEntry>,
}

impl Recipe {
    pub fn read(path: &Path) -> Result<Self> {
        let bytes = files::read(path, MAX_BYTES)?;
        let Stored { entries, artifacts, policy, .. } =
            parse(&bytes).map_err(|error| error.context(path.display()))?;
        Ok(Self { entries, artifacts, policy, ..Self::empty(path)? })
    }

    pub fn read_or_empty(path: &Path) -> Result<Self> {
        if path.metadata().is_ok_and(|file| file.len() > 0) { Self::read(path) } else { Self::empty(path) }
    }

    fn empty(path: &Path) -> Result<Self> {
        let located = path.canonicalize().or_else(|_| {
            let path = std::path::absolute(path)?;
            Ok(path.with_file_name("").canonicalize()?.join(path.file_name().unwrap_or_default()))
        });
        let path = located.map_err(|error: std::io::Error| Error::io(path.display(), error))?;
        Ok(Self { path, entries: Vec::new(), artifacts: Vec::new(), policy: None })
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty() && self.artifacts.is_empty() && self.policy.is_none()
    }

    pub fn folder(&self) -> &Path {
        self.path.parent().unwrap_or(&self.path)
    }

    /// What entries call the file at the canonical path `source`.
    pub fn name_of(&self, source: &Path) -> Result<String> {
        utf8(&relative(self.folder(), source)).map(str::to_owned)
    }

    pub fn is_for(&self, entry: &Entry, source: &Path) -> bool {
        normal(&self.folder().join(&entry.source)) == source
    }

    pub fn write(mut self) -> Result<()> {
        self.entries.sort_by(|a, b| (a.identity(), &a.code_digest).cmp(&(b.identity(), &b.code_digest)));
        self.artifacts.sort_by(|a, b| a.path.cmp(&b.path));
        let (format_version, command) = match self {
            Self { policy: Some(_), .. } => (FORMAT_VERSION, "evaluate"),
            _ if self.artifacts.is_empty() => (1, "search"),
            _ => (2, "tune"),
        };
        let stored =
            Stored { format_version, policy: self.policy, artifacts: self.artifacts, entries: self.entries };
        let text = toml::to_string_pretty(&stored).expect("a recipe holds only strings, numbers and lists");
        files::replace(
            &self.path,
            format!("# Written by `optgym {command}`, and applied by `optgym cc`. Check it in.\n{text}"),
        )
    }
}

fn parse(bytes: &[u8]) -> Result<Stored> {
    #[derive(Deserialize)]
    struct Versioned {
        format_version: Option<i64>,
    }
    let text = text::decode(bytes)?;
    if let Some(at) =
        text.lines().position(|line| ["<<<<<<<", ">>>>>>>"].iter().any(|mark| line.starts_with(mark)))
    {
        return Err(Error::invalid(format!(
            "not a recipe: line {}: it marks a merge conflict; keep either side, or tune again",
            at + 1
        )));
    }
    let invalid = |error: toml::de::Error| {
        let line = 1 + text[..error.span().map_or(0, |span| span.start)].matches('\n').count();
        Error::invalid(format!("not a recipe: line {line}: {}", error.message()))
    };
    let stored = toml::from_str::<Stored>(&text);
    let version = match &stored {
        Ok(stored) => Some(stored.format_version.into()),
        Err(_) => toml::from_str::<Versioned>(&text).map_err(invalid)?.format_version,
    };
    files::check_version("the recipe", version, FORMAT_VERSION)?;
    stored.map_err(invalid)
}

pub(super) fn short(digest: Digest) -> String {
    format!("{digest:.16}")
}

/// The hash of a source file, whatever line ends a checkout has given it.
pub(super) fn source_digest(path: &Path) -> Result<String> {
    let bytes = std::fs::read(path).map_err(|error| Error::io(path.display(), error))?;
    let lines = bytes.split(|&byte| byte == b'\n').map(|line| line.strip_suffix(b"\r").unwrap_or(line));
    Ok(short(Digest::of(lines)))
}
