//! What the service and an LLVM worker say to each other. The first message is the path of `libLLVM`, which is
//! answered with a [`Hello`].

use std::borrow::Cow;

use optgym_proto::{Error, Exit};
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use super::actions::Passes;
use super::features::Features;

/// Each comment gives the type of the reply.
#[derive(Serialize, Deserialize)]
pub(crate) enum Request<'a> {
    /// `i32`, the copy's pid. Its socket and standard error come with the request.
    Fork,
    /// `()` if this is a pipeline.
    Parses(Cow<'a, str>),
    /// [`Imported`]. Reads a user's bitcode or textual IR, and holds it.
    Import { name: String, bytes: ByteBuf },
    /// [`Summary`]. Holds this bitcode, which LLVM wrote.
    Load(ByteBuf),
    /// [`Summary`].
    Run { runs: Cow<'a, [Passes]>, verify: bool },
    /// `Vec<(String, i64)>`, for each function.
    InstructionCounts,
    /// `Vec<(String, i64)>`, for each function that can be inlined.
    InliningGrowth,
    /// `Vec<String>`, the functions that may be given a frame pointer.
    FramePointerCandidates,
    /// `ByteBuf`, the verified module as text.
    Ir,
    /// `ByteBuf`, the same without verifying it.
    UnverifiedIr,
    /// `ByteBuf`, bitcode with this much of each function that has code. The worker is left with no module.
    Abridge(Vec<Keep>),
    /// `ByteBuf`, the verified module as bitcode.
    Bitcode,
    /// `ByteBuf`, the module as bitcode, unverified.
    Snapshot,
    /// [`Graph`](super::graph::Graph).
    Graph,
    /// The graph of the verified module, and its [`Listing`](super::graph::Listing).
    GraphWithListing,
}

/// How much of a function an abridged module keeps.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Keep {
    Body,
    /// A definition that does nothing. Code that refers to a declaration can differ.
    Stub,
    Name,
}

#[derive(Serialize, Deserialize)]
pub(super) enum Reply<T> {
    Done(T),
    Refused(Error),
    Died(Exit),
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Hello {
    pub version: String,
    /// The default target.
    pub triple: String,
}

/// What is known of a state without asking its worker again.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Summary {
    /// Whether the action that led here changed anything.
    pub had_effect: bool,
    pub features: Features,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Imported {
    pub bitcode: ByteBuf,
    pub summary: Summary,
    pub triple: String,
    pub has_target: bool,
    pub has_main: bool,
    pub needs_forced_inlining: bool,
    pub optnone_removed: usize,
}
