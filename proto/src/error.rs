//! The one error type. It crosses the wire whole, so callers match on [`ErrorKind`] and never on text.

use std::fmt;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

/// A result whose error is optgym's [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What went wrong, for a program to match on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ErrorKind {
    /// An unknown name, or an action, option or parameter that is out of range or of the wrong type.
    InvalidArgument,
    /// The benchmark cannot be read or compiled.
    InvalidBenchmark,
    /// No benchmark has that URI or path.
    BenchmarkNotFound,
    /// The session was ended, or never started.
    SessionNotFound,
    /// This environment, benchmark or machine cannot do that.
    Unsupported,
    /// A compiler or another tool is not installed.
    ToolMissing,
    /// A compiler or a program died, or a compiler produced something invalid.
    Crashed,
    /// A command exited with a failure status.
    CommandFailed,
    /// A deadline passed.
    Timeout,
    /// A stated limit on size or number was passed.
    LimitExceeded,
    /// The server's operator has not allowed that.
    PermissionDenied,
    /// The service could not be reached.
    Transport,
    /// The other side sent something that the protocol does not allow.
    Protocol,
    /// The operating system refused to read or write.
    Io,
    /// A fault in optgym, or a kind of error that this version does not know.
    #[serde(other)]
    Internal,
}

/// How a process ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Exit {
    /// It exited with this status.
    Code(i32),
    /// This signal killed it.
    Signal(i32),
    /// It was killed at its deadline.
    TimedOut,
    /// It was killed for writing more than its output cap.
    TooMuchOutput,
}

impl fmt::Display for Exit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Exit::Code(code) => write!(f, "exit status {code}"),
            Exit::Signal(signal) => write!(f, "killed by signal {signal}"),
            Exit::TimedOut => f.write_str("killed at its time limit"),
            Exit::TooMuchOutput => f.write_str("killed at its output limit"),
        }
    }
}

/// The process behind an error.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ProcessFailure {
    /// The program and its arguments.
    pub command: Vec<String>,
    /// How it ended.
    pub exit: Exit,
    /// What it wrote to standard error, shortened if that was long.
    pub stderr: String,
}

/// The part of a request that failed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Subject {
    /// The action of this name.
    Action(String),
    /// The observation space of this name.
    Observation(String),
}

/// An error with its kind, the action or observation concerned, and the process that failed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Error(Box<Details>);

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct Details {
    kind: ErrorKind,
    message: String,
    subject: Option<Subject>,
    process: Option<ProcessFailure>,
    #[serde(skip)]
    source: Source,
}

/// What is behind an [`Error`], such as the operating system's. The message has its text, so it is neither sent nor
/// compared.
#[derive(Clone, Debug, Default)]
struct Source(Option<Arc<dyn std::error::Error + Send + Sync>>);

impl PartialEq for Source {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl Eq for Source {}
// It is never changed, so a panic cannot leave it half done.
impl UnwindSafe for Source {}
impl RefUnwindSafe for Source {}

/// Enough for any diagnostic worth reading, and small enough for a gRPC trailer.
const STDERR_KEPT: usize = 1500;

impl Error {
    /// An error of the given kind.
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        let (message, source) = (message.into(), Source::default());
        Self(Box::new(Details { kind, message, subject: None, process: None, source }))
    }

    /// Shorthand for an [`ErrorKind::InvalidArgument`].
    pub fn invalid(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::InvalidArgument, message)
    }

    /// Shorthand for an [`ErrorKind::InvalidBenchmark`].
    pub fn invalid_benchmark(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::InvalidBenchmark, message)
    }

    /// Shorthand for an [`ErrorKind::Unsupported`].
    pub fn unsupported(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Unsupported, message)
    }

    /// An [`ErrorKind::Io`] that says what was being done, such as `cannot write out.o`.
    pub fn io(doing: impl fmt::Display, cause: impl Into<std::io::Error>) -> Self {
        let cause = cause.into();
        Self::new(ErrorKind::Io, format!("{doing}: {cause}")).with_source(cause)
    }

    /// Attaches what caused it, for callers in this process.
    #[doc(hidden)]
    pub fn with_source(mut self, source: impl std::error::Error + Send + Sync + 'static) -> Self {
        self.0.source = Source(Some(Arc::new(source)));
        self
    }

    /// Attaches the process that failed. A long `stderr` keeps its start and its end.
    pub fn with_process(self, command: Vec<String>, exit: Exit, stderr: &[u8]) -> Self {
        let text = |bytes| String::from_utf8_lossy(bytes).trim_end().to_owned();
        let stderr = if stderr.len() <= STDERR_KEPT {
            text(stderr)
        } else {
            let (head, tail) = (STDERR_KEPT * 2 / 3, stderr.len() - STDERR_KEPT / 3);
            format!("{}\n[...]\n{}", text(&stderr[..head]), text(&stderr[tail..]))
        };
        self.with_failure(ProcessFailure { command, exit, stderr })
    }

    pub(crate) fn with_failure(mut self, process: ProcessFailure) -> Self {
        self.0.process = Some(process);
        self
    }

    /// Names the action or observation that failed.
    pub fn with_subject(mut self, subject: Subject) -> Self {
        self.0.subject = Some(subject);
        self
    }

    /// Changes the kind, keeping all else.
    pub fn with_kind(mut self, kind: ErrorKind) -> Self {
        self.0.kind = kind;
        self
    }

    /// Puts `context: ` in front of the message.
    pub fn context(mut self, context: impl fmt::Display) -> Self {
        self.0.message = format!("{context}: {}", self.0.message);
        self
    }

    /// What went wrong.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// The cause in words, without the subject or the process.
    pub fn message(&self) -> &str {
        &self.0.message
    }

    /// The action or observation that failed, if it was one.
    pub fn subject(&self) -> Option<&Subject> {
        self.0.subject.as_ref()
    }

    /// The process that failed, if one did.
    pub fn process(&self) -> Option<&ProcessFailure> {
        self.0.process.as_ref()
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0.subject {
            Some(Subject::Action(name)) => write!(f, "action {name}: ")?,
            Some(Subject::Observation(name)) => write!(f, "observation {name}: ")?,
            None => {}
        }
        f.write_str(&self.0.message)?;
        if let Some(ProcessFailure { command, exit, stderr }) = &self.0.process {
            let words = command.iter().map(String::as_str);
            let line = shlex::try_join(words).unwrap_or_else(|_| command.join(" "));
            write!(f, "\n  command: {line}\n  result:  {exit}")?;
            stderr.lines().try_for_each(|line| write!(f, "\n  | {line}"))?;
        }
        Ok(())
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        Some(self.0.source.0.as_deref()?)
    }
}

#[cfg(test)]
mod tests {
    use std::error::Error as _;
    use std::io;

    use super::*;

    #[test]
    fn the_source_is_the_systems_error_and_stays_in_this_process() {
        let error = Error::io("cannot read a.c", io::ErrorKind::NotFound).context("a benchmark");
        let source = error.source().and_then(|source| source.downcast_ref::<io::Error>());
        assert_eq!(source.map(io::Error::kind), Some(io::ErrorKind::NotFound));

        let received: Error = serde_json::from_str(&serde_json::to_string(&error).unwrap()).unwrap();
        assert!(received.source().is_none());
        assert_eq!(received, error);
    }
}
