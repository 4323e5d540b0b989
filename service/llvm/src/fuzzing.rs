//! This crate's parsers, for the fuzzer in `fuzz/`. Each panics only if it has found a fault.

use std::io::Write;
use std::os::unix::net::UnixStream;

use optgym_proto::Result;
use optgym_runtime::process::channel::{Channel, frame};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::representations::{inst2vec, lexer};
use crate::worker::protocol::{Summary, WorkerRequest};

pub fn ir_lexer(bytes: &[u8]) {
    let text = String::from_utf8_lossy(bytes);
    lexer::columns_of(&text);
    assert!(inst2vec::statements::map(&text, str::len).len() <= text.len());
}

/// The bytes as what a worker or its service has sent. Whatever is read must arrive unchanged if it is sent on.
pub fn framing(bytes: &[u8]) {
    fn stream(bytes: &[u8]) -> Channel {
        let (mut theirs, ours) = UnixStream::pair().expect("a socket pair");
        // No more fits in the socket with nobody reading.
        theirs.write_all(&bytes[..bytes.len().min(1 << 16)]).expect("there is room");
        Channel::new(ours)
    }
    fn read_all<T: Serialize + DeserializeOwned>(bytes: &[u8]) {
        let mut channel = stream(bytes);
        while let Ok(message) = channel.receive::<T>() {
            let sent = frame(&message).expect("it is small");
            assert_eq!(frame(&stream(&sent).receive::<T>().expect("it is whole")).ok(), Some(sent));
        }
    }
    read_all::<WorkerRequest<'_>>(bytes);
    read_all::<Result<Summary>>(bytes);
}
