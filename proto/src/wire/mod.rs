//! The protobuf messages and gRPC stubs, and conversions between them and the plain types.
//!
//! `From` makes a message and `TryFrom` reads one. Reading never panics: a malformed message is an
//! [`ErrorKind::Protocol`] error.
//!
//! ```
//! use optgym_proto::{Space, wire::compiler_gym};
//!
//! let space = Space::Permutation { first: 1, len: 3 };
//! let message = compiler_gym::Space::from(&space);
//! assert_eq!(Space::try_from(message)?, space);
//! # Ok::<(), optgym_proto::Error>(())
//! ```

mod address;
mod benchmark;
mod description;
mod space;
mod status;
mod tensor;
mod value;

pub use address::{Address, TOKEN_VARIABLE, bearer};
use prost::Message;
use prost_types::Any;

use crate::{Error, ErrorKind, Result};

/// Generated from `schema/compiler_gym.proto`.
#[allow(missing_docs, clippy::all)]
pub mod compiler_gym {
    include!(concat!(env!("OUT_DIR"), "/compiler_gym.rs"));
}

/// Generated from `schema/optgym.proto`.
#[allow(missing_docs, clippy::all)]
pub mod optgym {
    include!(concat!(env!("OUT_DIR"), "/optgym.rs"));
}

/// Both schemas and their imports as an encoded `FileDescriptorSet`, for reflection.
pub const FILE_DESCRIPTOR_SET: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/descriptors.bin"));

/// The largest message that is sent or accepted: protobuf's own limit, one byte short of 2 GiB.
pub const MAX_MESSAGE_BYTES: usize = i32::MAX as usize;

/// Each id becomes a level of nesting, which is walked by recursion.
const MAX_TYPE_IDS: usize = 16;

fn malformed(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::Protocol, message)
}

fn pack(name: &str, message: &impl Message) -> Any {
    Any { type_url: format!("type.googleapis.com/{name}"), value: message.encode_to_vec() }
}

fn unpack<M: Message + Default>(name: &str, any: &Any) -> Result<M> {
    if any.type_url.rsplit('/').next() != Some(name) {
        return Err(malformed(format!("expected an Any that holds {name}, not {:?}", any.type_url)));
    }
    M::decode(any.value.as_slice()).map_err(|e| malformed(format!("damaged {name}: {e}")))
}

/// Makes `id` the outermost of a message's type ids.
fn push_type_id(id: String, outer: &mut Option<String>, inner: &mut Vec<String>) {
    if let Some(previous) = outer.replace(id) {
        inner.insert(0, previous);
    }
}

/// A message's type ids, outermost first.
fn type_ids(outer: Option<String>, inner: Vec<String>) -> Result<Vec<String>> {
    if inner.len() >= MAX_TYPE_IDS {
        return Err(malformed(format!("a message has more than {MAX_TYPE_IDS} type ids")));
    }
    Ok(outer.into_iter().chain(inner).collect())
}

fn read_all<M, T: TryFrom<M, Error = Error>>(messages: Vec<M>) -> Result<Vec<T>> {
    messages.into_iter().map(T::try_from).collect()
}
