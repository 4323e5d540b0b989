use tonic::{Code, Status};

use crate::{Error, ErrorKind, Exit, Subject};

#[test]
fn every_kind_has_its_code_and_comes_back() {
    for (kind, code) in [
        (ErrorKind::InvalidArgument, Code::InvalidArgument),
        (ErrorKind::InvalidBenchmark, Code::InvalidArgument),
        (ErrorKind::BenchmarkNotFound, Code::NotFound),
        (ErrorKind::SessionNotFound, Code::NotFound),
        (ErrorKind::Unsupported, Code::Unimplemented),
        (ErrorKind::ToolMissing, Code::FailedPrecondition),
        (ErrorKind::Crashed, Code::DataLoss),
        (ErrorKind::CommandFailed, Code::Internal),
        (ErrorKind::Timeout, Code::DeadlineExceeded),
        (ErrorKind::LimitExceeded, Code::ResourceExhausted),
        (ErrorKind::PermissionDenied, Code::PermissionDenied),
        (ErrorKind::Transport, Code::Internal),
        (ErrorKind::Protocol, Code::Internal),
        (ErrorKind::Io, Code::Internal),
        (ErrorKind::Internal, Code::Internal),
    ] {
        let error = Error::new(kind, "why").with_subject(Subject::Observation("Ir".into()));
        let status = Status::from(error.clone());
        assert_eq!(status.code(), code);
        assert_eq!(status.message().starts_with("Session not found"), kind == ErrorKind::SessionNotFound);
        assert_eq!(Error::from(status), error);
    }
}

#[test]
fn a_process_failure_comes_back_whole() {
    let stderr = "a line of a stack dump\n".repeat(500);
    for exit in [Exit::Code(1), Exit::Signal(6), Exit::TimedOut, Exit::TooMuchOutput] {
        let error = Error::new(ErrorKind::Crashed, "opt died")
            .with_subject(Subject::Action("-gvn".into()))
            .with_process(vec!["opt".into(), String::new(), "a b.ll".into()], exit, stderr.as_bytes());
        assert_eq!(Error::from(Status::from(error.clone())), error);
    }
}

#[test]
fn the_trailers_of_a_huge_error_stay_under_8_kib() {
    for filler in ["x", " ", "é", "\u{1F980}"] {
        let long = format!("start{}end", filler.repeat(20_000));
        for command in [vec![long.clone(); 3], vec![String::new(); 20_000]] {
            let error = Error::new(ErrorKind::Crashed, &long)
                .with_subject(Subject::Action(long.clone()))
                .with_process(command, Exit::Signal(11), &[0xff; 20_000]);
            let (response, ()) = Status::from(error).into_http::<()>().into_parts();
            // HTTP/2 counts 32 bytes on top of each field.
            let size: usize = response.headers.iter().map(|(k, v)| k.as_str().len() + v.len() + 32).sum();
            assert!(size < 8000, "{size} bytes");

            let read = Error::from(Status::from_header_map(&response.headers).unwrap());
            assert_eq!((read.kind(), read.process().unwrap().exit), (ErrorKind::Crashed, Exit::Signal(11)));
            assert!(read.message().starts_with("start") && read.message().ends_with("end"));
        }
    }
}

#[test]
fn a_foreign_status_maps_by_code() {
    for (status, kind) in [
        (Status::not_found("Session not found: 3"), ErrorKind::SessionNotFound),
        (Status::not_found("Benchmark not found"), ErrorKind::BenchmarkNotFound),
        (Status::invalid_argument("a"), ErrorKind::InvalidArgument),
        (Status::data_loss("a"), ErrorKind::Crashed),
        (Status::unavailable("a"), ErrorKind::Transport),
        (Status::unknown("a"), ErrorKind::Internal),
        (Status::with_details(Code::Unimplemented, "a", b"\xff\xff"[..].into()), ErrorKind::Unsupported),
    ] {
        assert_eq!(Error::from(status.clone()), Error::new(kind, status.message()));
    }
}
