//! [`Error`] to and from a gRPC status.
//!
//! The code and the text are for CompilerGym's client, which picks an exception by them. The details carry
//! the error itself.

use prost::Message;
use tonic::{Code, Status};

use super::optgym::{self as pb, error, process_failure};
use super::{pack, unpack};
use crate::{Error, ErrorKind, Exit, ProcessFailure, Subject};

const ERROR: &str = "optgym.Error";

/// All that tells a missing session from a missing benchmark in CompilerGym's protocol.
const SESSION_NOT_FOUND: &str = "Session not found";

// gRPC's C core drops a reply whose trailers pass 8 KiB. Base64 makes the details a third longer, so these
// two come to 7,800 bytes, which leaves room for the other fields.
const MAX_ESCAPED_TEXT: usize = 3000;
const MAX_DETAILS: usize = 3600;

const GAP: &str = "[...]";

macro_rules! kinds {
    ($($kind:ident => $code:ident,)*) => {
        fn write_kind(kind: ErrorKind) -> (pb::ErrorKind, Code) {
            match kind {
                $(ErrorKind::$kind => (pb::ErrorKind::$kind, Code::$code),)*
            }
        }

        fn read_kind(kind: pb::ErrorKind) -> ErrorKind {
            match kind {
                $(pb::ErrorKind::$kind => ErrorKind::$kind,)*
            }
        }
    };
}

// Nothing maps to UNAVAILABLE, on which CompilerGym's client sends a step again, or to UNKNOWN, whose text
// it discards.
kinds! {
    InvalidArgument => InvalidArgument,
    InvalidBenchmark => InvalidArgument,
    BenchmarkNotFound => NotFound,
    SessionNotFound => NotFound,
    Unsupported => Unimplemented,
    ToolMissing => FailedPrecondition,
    Crashed => DataLoss,
    CommandFailed => Internal,
    Timeout => DeadlineExceeded,
    LimitExceeded => ResourceExhausted,
    PermissionDenied => PermissionDenied,
    Transport => Internal,
    Protocol => Internal,
    Io => Internal,
    Internal => Internal,
}

impl From<Error> for Status {
    fn from(error: Error) -> Self {
        let (_, code) = write_kind(error.kind());
        let mut text = error.to_string();
        if error.kind() == ErrorKind::SessionNotFound && !text.starts_with(SESSION_NOT_FOUND) {
            text = format!("{SESSION_NOT_FOUND}: {text}");
        }
        let text = largest(MAX_ESCAPED_TEXT, |limit| shortened(&text, limit), |text| escaped_len(text));
        let details = |limit| pb::StatusDetails {
            code: code.into(),
            details: vec![pack(ERROR, &write(&error, limit))],
        };
        let details = largest(MAX_DETAILS, details, Message::encoded_len);
        Status::with_details(code, text, details.encode_to_vec().into())
    }
}

impl From<Status> for Error {
    fn from(status: Status) -> Self {
        let details = pb::StatusDetails::decode(status.details()).unwrap_or_default().details;
        details.iter().find_map(|any| unpack(ERROR, any).ok()).map_or_else(|| by_code(&status), read)
    }
}

impl From<&Error> for pb::Error {
    fn from(error: &Error) -> Self {
        write(error, usize::MAX)
    }
}

impl From<pb::Error> for Error {
    fn from(message: pb::Error) -> Self {
        read(message)
    }
}

/// Calls `make` with ever smaller limits until the `size` of what it returns is within `room`.
fn largest<T>(room: usize, make: impl Fn(usize) -> T, size: impl Fn(&T) -> usize) -> T {
    let mut limit = room;
    loop {
        let made = make(limit);
        if size(&made) <= room || limit == 0 {
            return made;
        }
        limit = limit * 7 / 8;
    }
}

/// At least the length of `text` once it is percent-encoded for the `grpc-message` trailer.
fn escaped_len(text: &str) -> usize {
    let plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-_./:,=()".contains(&byte);
    text.bytes().map(|byte| if plain(byte) { 1 } else { 3 }).sum()
}

/// Keeps `limit` bytes of `text`, from its start and its end.
fn shortened(text: &str, limit: usize) -> String {
    if text.len() <= limit {
        return text.to_owned();
    }
    let head = (0..=limit * 2 / 3).rfind(|&at| text.is_char_boundary(at)).unwrap_or(0);
    let tail = (text.len() - limit / 3..text.len()).find(|&at| text.is_char_boundary(at));
    format!("{}{GAP}{}", &text[..head], &text[tail.unwrap_or(text.len())..])
}

/// Keeps about `limit` bytes of a command, from its start.
fn shortened_command(command: &[String], mut limit: usize) -> Vec<String> {
    let mut kept = Vec::new();
    for word in command {
        if limit == 0 {
            kept.push(GAP.to_owned());
            break;
        }
        kept.push(shortened(word, limit));
        limit = limit.saturating_sub(word.len() + 1);
    }
    kept
}

/// The error with each of its parts cut to `limit` bytes.
fn write(error: &Error, limit: usize) -> pb::Error {
    pb::Error {
        kind: write_kind(error.kind()).0.into(),
        message: shortened(error.message(), limit),
        subject: error.subject().map(|subject| match subject {
            Subject::Action(name) => error::Subject::Action(shortened(name, limit)),
            Subject::Observation(name) => error::Subject::Observation(shortened(name, limit)),
        }),
        process: error.process().map(|process| pb::ProcessFailure {
            command: shortened_command(&process.command, limit),
            stderr: shortened(&process.stderr, limit),
            exit: Some(match process.exit {
                Exit::Code(code) => process_failure::Exit::Code(code),
                Exit::Signal(signal) => process_failure::Exit::Signal(signal),
                Exit::TimedOut => process_failure::Exit::TimedOut(true),
                Exit::TooMuchOutput => process_failure::Exit::TooMuchOutput(true),
            }),
        }),
    }
}

fn read(message: pb::Error) -> Error {
    let mut error = Error::new(read_kind(message.kind()), message.message);
    if let Some(subject) = message.subject {
        error = error.with_subject(match subject {
            error::Subject::Action(name) => Subject::Action(name),
            error::Subject::Observation(name) => Subject::Observation(name),
        });
    }
    if let Some(pb::ProcessFailure { command, stderr, exit: Some(exit) }) = message.process {
        let exit = match exit {
            process_failure::Exit::Code(code) => Exit::Code(code),
            process_failure::Exit::Signal(signal) => Exit::Signal(signal),
            process_failure::Exit::TimedOut(_) => Exit::TimedOut,
            process_failure::Exit::TooMuchOutput(_) => Exit::TooMuchOutput,
        };
        error = error.with_failure(ProcessFailure { command, exit, stderr });
    }
    error
}

/// The error for a status that came from another kind of server, or from the connection itself.
fn by_code(status: &Status) -> Error {
    // Only a status that was made on this side has a source.
    if let Some(mut cause) = std::error::Error::source(status) {
        while let Some(deeper) = cause.source() {
            cause = deeper;
        }
        return Error::new(ErrorKind::Transport, cause.to_string());
    }
    let kind = match status.code() {
        Code::InvalidArgument | Code::OutOfRange | Code::FailedPrecondition => ErrorKind::InvalidArgument,
        Code::NotFound if status.message().starts_with(SESSION_NOT_FOUND) => ErrorKind::SessionNotFound,
        Code::NotFound => ErrorKind::BenchmarkNotFound,
        Code::Unimplemented => ErrorKind::Unsupported,
        Code::DataLoss => ErrorKind::Crashed,
        Code::DeadlineExceeded => ErrorKind::Timeout,
        Code::ResourceExhausted => ErrorKind::LimitExceeded,
        Code::PermissionDenied | Code::Unauthenticated => ErrorKind::PermissionDenied,
        Code::Unavailable | Code::Cancelled => ErrorKind::Transport,
        Code::Ok | Code::Unknown | Code::AlreadyExists | Code::Aborted | Code::Internal => {
            ErrorKind::Internal
        }
    };
    Error::new(kind, if status.message().is_empty() { status.code().description() } else { status.message() })
}
