//! A benchmark as the service sees it.

use std::collections::BTreeMap;
use std::fmt;

use bytes::Bytes;

/// A BLAKE3 hash of content. It prints as hexadecimal.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Digest([u8; 32]);

impl Digest {
    /// The hash of a list of byte strings. Where each one ends is part of what is hashed.
    pub fn of<P: AsRef<[u8]>>(parts: impl IntoIterator<Item = P>) -> Self {
        let mut hasher = blake3::Hasher::new();
        for part in parts {
            hasher.update(&(part.as_ref().len() as u64).to_le_bytes()).update(part.as_ref());
        }
        Self(hasher.finalize().into())
    }

    /// The hash of this hash followed by `more`.
    pub fn then(&self, more: impl AsRef<[u8]>) -> Self {
        Self::of([&self.0[..], more.as_ref()])
    }
}

impl AsRef<[u8]> for Digest {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&blake3::Hash::from(self.0).to_hex())
    }
}

impl fmt::Debug for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{self:.12}")
    }
}

/// A benchmark on its way to a service: a URI, and the program unless the service knows it already.
///
/// Cloning shares the bytes.
#[derive(Clone, Debug, PartialEq)]
pub struct Program {
    uri: String,
    contents: Option<(Bytes, Digest)>,
    file_uri: Option<String>,
    dynamic_config: Option<DynamicConfig>,
}

impl Program {
    /// A name alone, for a benchmark that the service has or can make.
    pub fn named(uri: impl Into<String>) -> Self {
        Self { uri: uri.into(), contents: None, file_uri: None, dynamic_config: None }
    }

    /// A program with its bytes: one file's, or an encoded [`Bundle`](crate::bundle::Bundle).
    pub fn new(uri: impl Into<String>, contents: impl Into<Bytes>) -> Self {
        Self::named(uri).with_contents(contents)
    }

    /// Replaces the bytes.
    pub fn with_contents(mut self, contents: impl Into<Bytes>) -> Self {
        let contents = contents.into();
        let digest = Digest::of([&contents]);
        self.contents = Some((contents, digest));
        self.file_uri = None;
        self
    }

    /// Has the service read the program from its own disk, at a `file:///` URI.
    pub fn with_file_uri(mut self, file_uri: impl Into<String>) -> Self {
        self.file_uri = Some(file_uri.into());
        self.contents = None;
        self
    }

    /// Adds CompilerGym's build and run commands.
    pub fn with_dynamic_config(mut self, config: DynamicConfig) -> Self {
        self.dynamic_config = Some(config);
        self
    }

    /// The key under which the service stores the program.
    pub fn uri(&self) -> &str {
        &self.uri
    }

    /// The URI without `benchmark://`, a query or a fragment, such as `builtin-v0/json`.
    pub fn name(&self) -> &str {
        let uri = self.uri.strip_prefix("benchmark://").unwrap_or(&self.uri);
        uri.rsplit_once('?').map_or(uri, |(name, _)| name)
    }

    /// The program's bytes, if they came with it.
    pub fn contents(&self) -> Option<&Bytes> {
        self.contents.as_ref().map(|(bytes, _)| bytes)
    }

    /// The hash of the bytes, or of the URI where there are none.
    pub fn digest(&self) -> Digest {
        self.contents.as_ref().map_or_else(|| Digest::of([self.name()]), |(_, digest)| *digest)
    }

    /// Where on the service's disk the program is, if it was sent that way.
    pub fn file_uri(&self) -> Option<&str> {
        self.file_uri.as_deref()
    }

    /// CompilerGym's build and run commands, if there are any.
    pub fn dynamic_config(&self) -> Option<&DynamicConfig> {
        self.dynamic_config.as_ref()
    }
}

/// CompilerGym's way to say how a benchmark is built and run. The commands go through a shell, so a
/// service runs them only when told that it may.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct DynamicConfig {
    /// Builds the program. `$CC` is clang and `$IN` the current bitcode.
    pub build: Option<Command>,
    /// Runs the program.
    pub run: Option<Command>,
    /// Runs before the program does.
    pub pre_run: Vec<Command>,
    /// Runs after the program has.
    pub post_run: Vec<Command>,
}

/// One shell command of a [`DynamicConfig`].
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Command {
    /// Words that are joined with spaces and given to the shell.
    pub arguments: Vec<String>,
    /// Extra environment variables.
    pub env: BTreeMap<String, String>,
    /// The time limit. Zero means the service's own.
    pub timeout_seconds: u32,
    /// Files that must exist beforehand.
    pub inputs: Vec<String>,
    /// Files that must exist afterwards.
    pub outputs: Vec<String>,
}
