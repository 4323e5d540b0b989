//! The service's private parsers, for the fuzzer in `fuzz/`. Each panics only if it has found a fault.

use std::io::Write;
use std::os::unix::net::UnixStream;

use optgym_proto::Result;
use optgym_proto::bundle::Bundle;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::Permissions;
use crate::envs::llvm::protocol::{Request, Summary};
use crate::envs::llvm::representations::{inst2vec, lexer};
pub use crate::envs::spirv::fuzzing::{spirv, taichi};
use crate::process::channel::{Channel, frame};

pub fn gcc_help(bytes: &[u8]) {
    crate::envs::gcc::help::fuzz(&String::from_utf8_lossy(bytes));
}

pub fn ir_lexer(bytes: &[u8]) {
    let text = String::from_utf8_lossy(bytes);
    lexer::columns_of(&text);
    assert!(inst2vec::statements::map(&text, str::len).len() <= text.len());
}

pub fn bundle(bytes: &[u8]) {
    let Ok(bundle) = Bundle::decode(&bytes.to_vec().into()) else { return };
    assert_eq!(Bundle::decode(&bundle.encode()).as_ref(), Ok(&bundle));
    bundle.units.iter().for_each(|unit| drop(crate::sources::Language::of(&bundle, unit)));
    let _ = Permissions::default().check_bundle(&bundle);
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
    read_all::<Request<'_>>(bytes);
    read_all::<Result<Summary>>(bytes);
}
