//! A worker for an LLVM that has no libLLVM, such as its official build. It holds bitcode in this process, and
//! answers what that LLVM's `opt` can.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use optgym_proto::{Error, ErrorKind, Result};
use optgym_runtime::process::Scratch;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_bytes::ByteBuf;

use super::printed::Printed;
use crate::actions::{CANONICAL_OPT_ARGS, OptRun, Passes};
use crate::ir::features::Features;
use crate::toolchain::Toolchain;
use crate::worker::protocol::{Hello, Imported, ReplyTo, Summary, WorkerRequest};

#[derive(Clone)]
pub(crate) struct Stock {
    toolchain: Arc<Toolchain>,
    memory_limit: usize,
    /// For each run of `opt` in the current request.
    timeout: Duration,
    held: Option<(Bytes, Arc<Printed>)>,
}

impl Stock {
    pub fn start(toolchain: &Toolchain, memory_limit: usize) -> Result<(Self, Hello)> {
        let printed = toolchain.command("opt")?.arg("--version").run()?.stdout;
        let printed = String::from_utf8_lossy(&printed);
        let field = |label: &str| {
            let missing = || Error::new(ErrorKind::ToolMissing, format!("`opt --version` gives no {label}"));
            let value = printed.split_once(label).and_then(|(_, rest)| rest.split_whitespace().next());
            value.map(str::to_owned).ok_or_else(missing)
        };
        let hello = Hello { version: field("LLVM version")?, triple: field("Default target:")? };
        let toolchain = Arc::new(toolchain.clone());
        Ok((Self { toolchain, memory_limit, timeout: Duration::ZERO, held: None }, hello))
    }

    pub fn ask<T: DeserializeOwned>(&mut self, request: &WorkerRequest<'_>, timeout: Duration) -> Result<T> {
        self.timeout = timeout;
        match request {
            WorkerRequest::Parses(pipeline, reply) => {
                let parsed = self.opt(&OptRun::new([format!("-passes={pipeline}")]), b"");
                answer(reply, parsed.map(drop).map_err(refused_as(ErrorKind::InvalidArgument))?)
            }
            WorkerRequest::Import { name, bytes, is_from_source, reply } => {
                let imported =
                    self.import(bytes, *is_from_source).map_err(refused_as(ErrorKind::InvalidBenchmark));
                answer(reply, imported.map_err(|error| error.context(name))?)
            }
            WorkerRequest::Load(bitcode, reply) => answer(reply, self.load(bitcode.to_vec().into())?),
            WorkerRequest::Run { runs, reply, .. } => {
                let (mut bitcode, before) = self.held()?.clone();
                for mut run in Passes::opt_runs(runs) {
                    run.args.splice(..0, CANONICAL_OPT_ARGS.map(String::from));
                    bitcode = self.opt(&run, &bitcode)?;
                }
                let summary = self.load(bitcode)?;
                answer(reply, Summary { had_effect: self.held()?.1.0 != before.0, ..summary })
            }
            WorkerRequest::InstructionCounts(reply) => answer(reply, self.held()?.1.instruction_counts()),
            WorkerRequest::Ir(reply) | WorkerRequest::UnverifiedIr(reply) => {
                answer(reply, ByteBuf::from(&*self.held()?.1.0))
            }
            WorkerRequest::Bitcode(reply) | WorkerRequest::Snapshot(reply) => {
                answer(reply, ByteBuf::from(&*self.held()?.0))
            }
            _ => Err(self.toolchain.needs_library()),
        }
    }

    fn held(&self) -> Result<&(Bytes, Arc<Printed>)> {
        self.held.as_ref().ok_or_else(|| Error::new(ErrorKind::Internal, "the LLVM worker holds no module"))
    }

    /// What `opt` writes for a module.
    fn opt(&self, run: &OptRun, module: &[u8]) -> Result<Bytes> {
        let scratch = Scratch::new()?;
        scratch.write("in", module)?;
        let opt = self.toolchain.command("opt")?.args(&run.args).args(["-o", "out"]).within(&scratch);
        let opt = match run.stdin() {
            Some(input) => opt.arg("in").stdin(scratch.write("list", input)?),
            None => opt.stdin(scratch.path().join("in")),
        };
        opt.timeout(self.timeout).memory_limit(Some(self.memory_limit)).run()?;
        scratch.read("out").map(Bytes::from)
    }

    /// The text that libLLVM gives, in which a module has no name. Printing verifies it.
    fn print(&self, module: &[u8], flags: &[&str]) -> Result<Printed> {
        let text = self.opt(&OptRun::new([flags, &["-S"]].concat()), module)?;
        let body = text.iter().position(|&byte| byte == b'\n').unwrap_or(0);
        Ok(Printed([b"; ModuleID = '-'", &text[body..]].concat()))
    }

    /// Of the features, only the number of instructions is counted.
    fn load(&mut self, bitcode: Bytes) -> Result<Summary> {
        self.held = None;
        let printed = self.print(&bitcode, &CANONICAL_OPT_ARGS[..1])?;
        let features = Features { inst_count: vec![printed.instructions() as u32], autophase: Vec::new() };
        self.held = Some((bitcode, Arc::new(printed)));
        Ok(Summary { had_effect: false, features })
    }

    fn import(&mut self, module: &[u8], is_from_source: bool) -> Result<Imported> {
        let given = self.print(module, &[])?;
        let is_optimised_build = is_from_source || given.is_optimised_build();
        let optnone_removed = if is_optimised_build { 0 } else { given.defined_with("optnone") };
        let removal = ["-passes=forceattrs", "-force-remove-attribute=optnone"];
        // Text cannot be read without its value names, so they go in a second run.
        let first = [&CANONICAL_OPT_ARGS[1..], if optnone_removed > 0 { &removal } else { &[] }].concat();
        let bitcode = self.opt(&OptRun::new(CANONICAL_OPT_ARGS), &self.opt(&OptRun::new(first), module)?)?;
        let summary = self.load(bitcode.clone())?;
        let printed = &self.held()?.1;
        let traits = printed.traits(is_optimised_build);
        Ok(Imported {
            bitcode: ByteBuf::from(bitcode),
            summary,
            triple: printed.triple(),
            // `opt` does not say. If it lacks the target, so does `llc`, which will.
            has_target: true,
            has_main: traits.functions.contains("main"),
            traits,
            optnone_removed,
        })
    }
}

/// Gives `opt`'s refusal the kind that libLLVM's has.
fn refused_as(kind: ErrorKind) -> impl Fn(Error) -> Error {
    move |error| if error.kind() == ErrorKind::CommandFailed { error.with_kind(kind) } else { error }
}

/// Hands a reply to the caller. `R` and `T` are one type, which the compiler cannot see through the request.
fn answer<R: Serialize, T: DeserializeOwned>(_: &ReplyTo<R>, value: R) -> Result<T> {
    let converted = postcard::to_stdvec(&value).and_then(|bytes| postcard::from_bytes(&bytes));
    converted.map_err(|error| Error::new(ErrorKind::Internal, format!("a reply has the wrong type: {error}")))
}
