//! What the service and an LLVM worker say to each other. The first message is the path of `libLLVM`, which is
//! answered with a [`Hello`].

use std::borrow::Cow;
use std::collections::BTreeSet;

use optgym_proto::{Error, Exit};
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use crate::actions::{Hazard, Passes, Pipeline};
use crate::ir::features::Features;

/// Each comment gives the type of the reply.
#[derive(Serialize, Deserialize)]
pub(crate) enum Request<'a> {
    /// `i32`, the copy's pid. Its socket and standard error come with the request.
    Fork,
    /// `()` if this is a pipeline.
    Parses(Pipeline),
    /// [`Imported`]. Reads a user's bitcode or textual IR, and holds it.
    Import { name: String, bytes: ByteBuf, is_from_source: bool },
    /// [`Summary`]. Holds this bitcode, which LLVM wrote.
    Load(ByteBuf),
    /// [`Summary`]. The module is verified only if the passes have changed it.
    Run { runs: Cow<'a, [Passes]>, verify: bool },
    /// `Vec<(String, i64)>`, for each function.
    InstructionCounts,
    /// `Vec<(String, i64)>`, for each function that can be inlined.
    InliningGrowth,
    /// `Vec<String>`, the functions that may be given a frame pointer.
    FramePointerCandidates { is_optimised_build: bool },
    /// `Vec<String>`, the functions that need a mark to be kept from the hazard.
    Pins { hazard: Hazard, is_optimised_build: bool },
    /// `Result<Summary, Vec<String>>`. As `Run`, for the outliner. If that breaks the promises of any functions,
    /// the reply names them, and the module is as it was.
    Outline { runs: Cow<'a, [Passes]> },
    /// `Vec<String>`, the symbols that the module uses and does not define.
    UsedDeclarations,
    /// `Vec<Keep>`, with which [`Abridge`](Self::Abridge) gives the control of a validation.
    PlanForTraps,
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
    /// [`Graph`](crate::ir::graph::Graph).
    Graph,
    /// The graph of the verified module, and its [`Listing`](crate::ir::graph::Listing).
    GraphWithListing,
}

/// How much of a function an abridged module keeps.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Keep {
    Body,
    /// A definition that does nothing. Code that refers to a declaration can differ.
    Stub,
    /// A definition that stops the program.
    Trap,
    Name,
}

/// What must be done to the front end's IR before it is a right program.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Lowering {
    ForcedInlining,
    /// The same, and variables go to registers: a size that is asked of a pointer in memory is not known, and
    /// `_FORTIFY_SOURCE` then checks nothing.
    ObjectSizes,
    /// Splitting coroutines, and forced inlining.
    Coroutines,
    /// The stock pipeline: it compiles only once it is optimised, or it is to be instrumented on the way.
    Folding,
}

/// What is unusual about a module as it was loaded.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Traits {
    /// Whether `optnone` and `noinline` are the author's, and not those of `-O0`.
    pub is_optimised_build: bool,
    pub has_optnone: bool,
    /// Whether [`Hazard::Inlining`] can concern it.
    pub has_inlining_pins: bool,
    pub lowering: Option<Lowering>,
    /// Whether it has control flow or attributes with rules of its own, which even a simple pass may break.
    pub is_delicate: bool,
    /// Whether its assembly reads other files.
    pub takes_in_files: bool,
    pub is_position_dependent: bool,
    /// Those that it defines.
    pub functions: BTreeSet<String>,
}

#[derive(Serialize, Deserialize)]
pub(crate) enum Reply<T> {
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
pub(crate) struct Imported {
    pub bitcode: ByteBuf,
    pub summary: Summary,
    pub triple: String,
    pub has_target: bool,
    pub has_main: bool,
    pub traits: Traits,
    pub optnone_removed: usize,
}
