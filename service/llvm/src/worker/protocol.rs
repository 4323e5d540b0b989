//! What the service and an LLVM worker say to each other. The first message is the path of `libLLVM`, which is
//! answered with a [`Hello`].

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::marker::PhantomData;
use std::ops::Deref;

use optgym_proto::{Error, Exit, Result};
use optgym_runtime::process::channel::Channel;
use serde::{Deserialize, Serialize};
use serde_bytes::{ByteBuf, Bytes};

use crate::actions::{Hazard, Passes, Pipeline};
use crate::ir::features::Features;
use crate::ir::graph::{Graph, Listing};

/// The type of a request's reply, which takes no bytes. A request can be made only with the one that
/// [`WorkerRequest::new`] lends, and answered only through it, so both sides are held to one type.
#[derive(Serialize, Deserialize)]
#[serde(bound = "")]
pub(crate) struct ReplyTo<T>(PhantomData<fn(T) -> T>);

impl<T> Clone for ReplyTo<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for ReplyTo<T> {}

impl<T: Serialize> ReplyTo<T> {
    pub fn send(self, channel: &mut Channel, result: Result<T>) -> io::Result<()> {
        Reply::send(channel, result)
    }
}

impl ReplyTo<ByteBuf> {
    /// Spares a copy of bytes that LLVM owns.
    pub fn send_bytes(
        self,
        channel: &mut Channel,
        result: Result<impl Deref<Target = [u8]>>,
    ) -> io::Result<()> {
        Reply::send(channel, result.as_deref().map(Bytes::new).map_err(Error::clone))
    }
}

/// Makes a request whose reply is a `T`. A variant of [`WorkerRequest`] with no other field is one.
pub(crate) trait Question<'a, T>: Fn(ReplyTo<T>) -> WorkerRequest<'a> {}

impl<'a, T, F: Fn(ReplyTo<T>) -> WorkerRequest<'a>> Question<'a, T> for F {}

#[derive(Serialize, Deserialize)]
pub(crate) enum WorkerRequest<'a> {
    /// The reply is the copy's pid. Its socket and standard error come with the request.
    Fork(ReplyTo<i32>),
    /// Refused unless LLVM knows this pipeline.
    Parses(Pipeline, ReplyTo<()>),
    /// Reads a user's bitcode or textual IR, and holds it.
    Import {
        name: String,
        bytes: ByteBuf,
        is_from_source: bool,
        reply: ReplyTo<Imported>,
    },
    /// Holds this bitcode, which LLVM wrote.
    Load(ByteBuf, ReplyTo<Summary>),
    /// The module is verified only if the passes have changed it.
    Run {
        runs: Cow<'a, [Passes]>,
        verify: Verify,
        reply: ReplyTo<Summary>,
    },
    /// For each function.
    InstructionCounts(ReplyTo<Vec<(String, i64)>>),
    /// For each function that can be inlined.
    InliningGrowth(ReplyTo<Vec<(String, i64)>>),
    /// Each function that has a body, with those that it calls.
    Callees(ReplyTo<Vec<(String, Vec<String>)>>),
    /// A module for each function.
    Extract(ReplyTo<Vec<Extracted>>),
    /// An object of this bitcode, from the C API's code generator.
    Estimate(Cow<'a, Bytes>, Machine, ReplyTo<ByteBuf>),
    /// The module as bitcode with no debug information, unverified.
    Stripped(ReplyTo<ByteBuf>),
    /// The functions that may be given a frame pointer.
    FramePointerCandidates {
        is_optimised_build: bool,
        reply: ReplyTo<Vec<String>>,
    },
    /// The functions that need a mark to be kept from the hazard.
    Pins {
        hazard: Hazard,
        is_optimised_build: bool,
        reply: ReplyTo<Vec<String>>,
    },
    /// As `Run`, for the outliner. If that breaks the promises of any functions, the reply names them, and the
    /// module is as it was.
    Outline {
        runs: Cow<'a, [Passes]>,
        reply: ReplyTo<Result<Summary, Vec<String>>>,
    },
    /// The symbols that the module uses and does not define.
    UsedDeclarations(ReplyTo<Vec<String>>),
    /// The plan with which [`Abridge`](Self::Abridge) gives the control of a validation.
    PlanForTraps(ReplyTo<Vec<Keep>>),
    /// The verified module as text.
    Ir(ReplyTo<ByteBuf>),
    /// The same without verifying it.
    UnverifiedIr(ReplyTo<ByteBuf>),
    /// Bitcode with this much of each function that has code. The worker is left with no module.
    Abridge(Vec<Keep>, ReplyTo<ByteBuf>),
    /// The verified module as bitcode.
    Bitcode(ReplyTo<ByteBuf>),
    /// The module as bitcode, unverified.
    Snapshot(ReplyTo<ByteBuf>),
    Graph(ReplyTo<Graph>),
    /// The graph of the verified module, and the text that goes with it.
    GraphWithListing(ReplyTo<(Graph, Listing)>),

    // These are for tuning a build. Each brings its own bitcode, and the worker holds nothing afterwards.
    /// Optimises the front end's bitcode as a whole, with the passes that the choices name.
    Optimize(Cow<'a, Bytes>, Cow<'a, [Passes]>, Cow<'a, ModuleChoices>, ReplyTo<ByteBuf>),
    /// Runs passes on single functions, and gives a module for each set of the code generator's options.
    Split(Cow<'a, Bytes>, Cow<'a, FunctionPlan>, ReplyTo<Vec<Part>>),
    /// The same passes, for estimates: the parts hold only the functions whose fingerprints are not among these.
    Probe(Cow<'a, Bytes>, Cow<'a, FunctionPlan>, Cow<'a, BTreeSet<u64>>, ReplyTo<Probed>),
    /// An object, made under these options of the code generator.
    Emit(Cow<'a, Bytes>, Cow<'a, Machine>, Vec<String>, ReplyTo<ByteBuf>),
    /// Each loop that has a name, with how often a profile has seen it go round.
    Loops(Cow<'a, Bytes>, ReplyTo<BTreeMap<String, u64>>),
    /// Each function's calls and branches, by its profile.
    Work(Cow<'a, Bytes>, ReplyTo<Vec<(String, u64, u64)>>),
    /// Each function that has a body, with those that it calls.
    Calls(Cow<'a, Bytes>, ReplyTo<Vec<(String, Vec<String>)>>),
}

/// What to do to a whole module. Here and below, a function's name stands for its numbered copies too.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct ModuleChoices {
    /// The names of actions of `Optimize` without their dash, or pipelines as `opt` takes them.
    pub passes: Vec<String>,
    /// LLVM's options for those.
    pub options: Vec<String>,
    /// Functions to inline at every call.
    pub inline: BTreeSet<String>,
    /// Functions to inline nowhere.
    pub noinline: BTreeSet<String>,
    /// The same for the others that the front end has made more instructions of than this.
    pub noinline_over: Option<usize>,
    /// The same, for those alone that have one call.
    pub single_calls_over: Option<usize>,
    /// What its functions are marked to be optimised for.
    pub level: Level,
    /// Whether more passes follow, which may yet inline the bodies that are not to be emitted.
    pub is_unfinished: bool,
    /// For the functions that are compiled for any x86-64.
    pub cpu: Option<String>,
    /// The CPU whose costs count. The code still runs on any other.
    pub tune_cpu: Option<String>,
    /// Whether floating point may be rearranged, as under `-ffast-math`.
    pub is_fast_math: bool,
    /// Each with the name of its loop.
    pub loop_hints: Vec<(String, LoopHint)>,
    /// Whether functions that are not pinned lose their frame pointers.
    pub omits_frame_pointers: bool,
    /// Features of the target, such as `+save-restore`, for every function.
    pub features: Vec<String>,
    /// Attributes to take from every function.
    pub removed_attributes: Vec<String>,
    /// Whether to leave out debug information, which makes a trial quicker.
    pub strips_debug_information: bool,
}

/// What a module is optimised for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Level {
    /// As `-Oz`.
    #[default]
    MinSize,
    /// As `-Os`.
    Size,
    /// As `-O3`. Its loops get names.
    Speed,
}

/// What `#pragma clang loop` can say. A factor of 1 turns the transformation off.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum LoopHint {
    /// `unroll_count`.
    Unroll(u32),
    /// `vectorize_width`.
    Vectorize(u32),
    /// `interleave_count`.
    Interleave(u32),
}

/// What to do to single functions.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct FunctionPlan {
    pub steps: BTreeMap<String, Vec<FunctionStep>>,
    /// For the functions that `steps` lacks.
    pub usual: Vec<FunctionStep>,
    /// The code generator's options for each function that has some of its own.
    pub options: BTreeMap<String, Vec<String>>,
    /// Tells the symbols that the parts of this module share from those of other modules.
    pub number: usize,
    /// Whether the parts are to be optimised further, and so keep the values of each other's constants.
    pub is_unfinished: bool,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) enum FunctionStep {
    Run(Passes),
    /// Compiles it as for `-Os`.
    Optsize,
    FramePointer,
    NoJumpTables,
}

/// Some of a module's functions, and the options that they are to be compiled with.
#[derive(Serialize, Deserialize)]
pub(crate) struct Part {
    pub options: Vec<String>,
    pub bitcode: ByteBuf,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Probed {
    /// Each function's name and fingerprint, and the bytes of the tables that passes have made of its switches.
    pub functions: Vec<(String, u64, u64)>,
    pub parts: Vec<Part>,
}

/// A function, in a module of its own.
#[derive(Serialize, Deserialize)]
pub(crate) struct Extracted {
    pub name: String,
    pub instructions: i64,
    pub bitcode: ByteBuf,
}

/// What the code generator needs beyond a module's triple.
#[derive(Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Machine {
    pub cpu: String,
    pub features: String,
    pub is_position_independent: bool,
}

impl<'a> WorkerRequest<'a> {
    pub fn new<T>(question: impl Question<'a, T>) -> Self {
        question(ReplyTo(PhantomData))
    }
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
    /// Whether it has calls or attributes with rules of their own, which even a simple pass may break from afar.
    pub is_delicate: bool,
    /// Whether its assembly reads other files.
    pub takes_in_files: bool,
    pub is_position_dependent: bool,
    pub has_debug_information: bool,
    pub has_unwind_tables: bool,
    /// Those that it defines.
    pub functions: BTreeSet<String>,
}

/// How much of what a run has changed goes through the verifier.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) enum Verify {
    Nothing,
    /// The functions whose control flow has rules of its own, which even a simple pass may break.
    DelicateFunctions,
    Everything,
}

#[derive(Serialize, Deserialize)]
pub(crate) enum Reply<T> {
    Done(T),
    Refused(Error),
    Died(Exit),
}

impl<T: Serialize> Reply<T> {
    pub(super) fn send(channel: &mut Channel, result: Result<T>) -> io::Result<()> {
        channel.send(&result.map_or_else(Self::Refused, Self::Done), &[])
    }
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
