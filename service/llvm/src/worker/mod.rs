//! The worker: a process that loads `libLLVM`, holds one module, and answers requests about it.
//!
//! It has one thread, so that `fork(2)` gives an exact copy. The first worker holds no module and is only
//! ever forked.

mod abridge;
mod api;
mod attributes;
mod edits;
mod extract;
mod functions;
mod idle;
mod ir;
mod loops;
mod module;
mod pins;
mod process;
mod programl;
mod promises;
mod properties;
pub(crate) mod protocol;
mod split;
mod symbols;
mod traits;
mod tuning;
mod walk;

use std::fs::File;
use std::io::Write;
use std::os::fd::AsRawFd;
use std::path::PathBuf;

use optgym_proto::{Error, ErrorKind, Result};
use optgym_runtime::process::channel::Channel;
use rustix::fs::{MemfdFlags, memfd_create};
use serde_bytes::ByteBuf;

use self::module::{Module, Targets};
pub(crate) use self::pins::may_have_advice_pins;
use self::promises::Promises;
use self::protocol::{Hello, Imported, Reply, Summary, Verify, WorkerRequest};
use self::walk::{Survey, Walker};
use crate::actions::{LIST_ON_INPUT, Passes};
use crate::ir::features::Features;

pub(super) fn main() -> Result<()> {
    let failed = |error| Error::io("the LLVM worker lost its socket", error);
    let mut channel = process::take_socket().map_err(failed)?;
    let library: PathBuf = channel.receive::<std::ffi::OsString>().map_err(failed)?.into();
    let hello =
        api::load(&library).map(|()| Hello { version: api::version(), triple: module::host_triple() });
    let loaded = hello.is_ok();
    Reply::send(&mut channel, hello).map_err(failed)?;

    let mut worker = Worker::default();
    while loaded && let Ok(request) = channel.receive() {
        process::clear_stderr();
        worker.answer(request, &mut channel).map_err(failed)?;
    }
    process::exit_quietly()
}

#[derive(Default)]
struct Worker {
    held: Option<(Module, Survey, Features)>,
    walker: Walker,
    targets: Targets,
}

impl Worker {
    fn answer(&mut self, request: WorkerRequest, channel: &mut Channel) -> std::io::Result<()> {
        use WorkerRequest::*;
        match request {
            Fork(reply) => match process::fork(channel).transpose() {
                None => Ok(()),
                Some(pid) => {
                    reply.send(channel, pid.map_err(|error| Error::io("cannot fork an LLVM worker", error)))
                }
            },
            Parses(pipeline, reply) => reply.send(channel, Module::empty().run(&pipeline, &mut self.targets)),
            Import { name, bytes, is_from_source, reply } => {
                reply.send(channel, self.import(&name, &bytes, is_from_source))
            }
            Load(bitcode, reply) => reply.send(channel, self.load(&bitcode)),
            Run { runs, verify, reply } => reply.send(channel, self.run(&runs, verify)),
            InstructionCounts(reply) => reply.send(channel, self.module().map(functions::instruction_counts)),
            InliningGrowth(reply) => reply.send(channel, self.module().map(functions::inlining_growth)),
            Callees(reply) => reply.send(channel, self.module().map(functions::calls)),
            Extract(reply) => {
                let bitcode = self.module().map(Module::bitcode);
                reply.send(channel, bitcode.and_then(|all| extract::each_function(&all, &mut self.targets)))
            }
            Estimate(bitcode, machine, reply) => {
                let module = Module::from_bitcode(&bitcode);
                reply.send_bytes(channel, module.and_then(|module| module.emit(&machine, &mut self.targets)))
            }
            Stripped(reply) => reply.send_bytes(channel, self.module().and_then(Module::stripped_bitcode)),
            FramePointerCandidates { is_optimised_build, reply } => {
                let candidates = |module| functions::frame_pointer_candidates(module, is_optimised_build);
                reply.send(channel, self.module().map(candidates))
            }
            Pins { hazard, is_optimised_build, reply } => {
                let pinned = |module| pins::Pins::of(module, is_optimised_build).against(hazard);
                reply.send(channel, self.module().map(pinned).map(functions::names))
            }
            Outline { runs, reply } => reply.send(channel, self.outline(&runs)),
            UsedDeclarations(reply) => reply.send(channel, self.module().map(symbols::used_declarations)),
            PlanForTraps(reply) => reply.send(channel, self.module().map(Module::plan_for_traps)),
            Ir(reply) => reply.send_bytes(channel, self.verified().map(Module::print)),
            UnverifiedIr(reply) => reply.send_bytes(channel, self.module().map(Module::print)),
            Abridge(plan, reply) => {
                let abridged =
                    self.held.take().map(|(module, ..)| module.abridge(&plan)).ok_or_else(no_module);
                reply.send_bytes(channel, abridged.map(Module::bitcode))
            }
            Bitcode(reply) => reply.send_bytes(channel, self.verified().map(Module::bitcode)),
            Snapshot(reply) => reply.send_bytes(channel, self.module().map(Module::bitcode)),
            Graph(reply) => reply.send(channel, self.module().map(programl::graph)),
            GraphWithListing(reply) => reply.send(channel, self.verified().map(programl::graph_with_listing)),
            Optimize(bitcode, passes, choices, reply) => {
                reply.send_bytes(channel, tuning::optimize(&bitcode, &passes, &choices))
            }
            Split(bitcode, plan, reply) => reply.send(channel, split::for_objects(&bitcode, &plan)),
            Probe(bitcode, plan, known, reply) => {
                reply.send(channel, split::for_estimates(&bitcode, &plan, &known))
            }
            Emit(bitcode, machine, options, reply) => {
                // A machine reads some options as it is made.
                let emit = || Module::from_bitcode(&bitcode)?.emit(&machine, &mut Targets::default());
                reply.send_bytes(channel, api::with_options(&options, emit))
            }
            Loops(bitcode, reply) => {
                reply.send(channel, Module::from_bitcode(&bitcode).map(|module| loops::counts(&module)))
            }
            Work(bitcode, reply) => {
                reply.send(channel, Module::from_bitcode(&bitcode).map(|module| loops::work(&module)))
            }
            Calls(bitcode, reply) => {
                reply.send(channel, Module::from_bitcode(&bitcode).map(|module| functions::calls(&module)))
            }
        }
    }

    fn module(&self) -> Result<&Module> {
        self.held.as_ref().map(|(module, ..)| module).ok_or_else(no_module)
    }

    fn verified(&self) -> Result<&Module> {
        let module = self.module()?;
        module.verify().map(|()| module)
    }

    /// Reads a user's file, and holds it in the form that every later load gives.
    fn import(&mut self, name: &str, bytes: &[u8], is_from_source: bool) -> Result<Imported> {
        self.held = None;
        let mut module = Module::from_file(name, bytes)?;
        module.verify().map_err(|error| error.context(name).with_kind(ErrorKind::InvalidBenchmark))?;
        let is_optimised_build = is_from_source || traits::is_optimised_build(&module);
        let optnone_removed = if is_optimised_build { 0 } else { module.remove_optnone() };
        let has_target = module.adopt_target(&mut self.targets);
        let has_main = module.functions().any(|function| function.name() == b"main" && function.has_body());
        let (triple, traits) = (module.triple(), traits::traits(&module, is_optimised_build));
        // Value names go in the first round trip, so the second has none to write.
        let bitcode = Module::from_bitcode(&module.bitcode())?.bitcode();
        drop(module);
        let summary = self.load(&bitcode)?;
        Ok(Imported {
            bitcode: ByteBuf::from(&*bitcode),
            summary,
            triple,
            has_target,
            has_main,
            traits,
            optnone_removed,
        })
    }

    fn load(&mut self, bitcode: &[u8]) -> Result<Summary> {
        self.held = None;
        let mut module = Module::from_bitcode(bitcode)?;
        let (survey, features) = self.walker.walk(&mut module);
        self.held = Some((module, survey, features.clone()));
        Ok(Summary { had_effect: false, features })
    }

    fn outline(&mut self, runs: &[Passes]) -> Result<Result<Summary, Vec<String>>> {
        let (module, before, _) = self.held.as_mut().ok_or_else(no_module)?;
        let (promises, earlier) = (Promises::before_outlining(module), module.bitcode());
        run_each(module, runs, &mut self.targets)?;
        if self.walker.walk(module).0.fingerprint == before.fingerprint {
            return self.load(&earlier).map(Ok);
        }
        let wronged = functions::names(promises.broken(module));
        if !wronged.is_empty() {
            return self.load(&earlier).map(|_| Err(wronged));
        }
        module.verify().map_err(|error| error.context("after iroutliner"))?;
        let bitcode = module.bitcode();
        Ok(Ok(Summary { had_effect: true, ..self.load(&bitcode)? }))
    }

    fn run(&mut self, runs: &[Passes], verify: Verify) -> Result<Summary> {
        let (module, before, known) = self.held.as_mut().ok_or_else(no_module)?;
        if runs.iter().all(|run| idle::is_idle(run, module)) {
            return Ok(Summary { had_effect: false, features: known.clone() });
        }
        run_each(module, runs, &mut self.targets)?;
        let (after, features) = self.walker.walk(module);
        let had_effect = after.fingerprint != before.fingerprint;
        let pipeline = &runs[0].pipeline;
        let is_broken = |function| after.has_changed_since(before, function) && !function.is_valid();
        let is_in_doubt = had_effect
            && match verify {
                Verify::Nothing => false,
                Verify::DelicateFunctions => module
                    .functions()
                    .filter(|&function| before.is_delicate(function) || after.is_delicate(function))
                    .any(is_broken),
                // A pass on functions can break only those that it has changed.
                Verify::Everything => {
                    !pipeline.after_marking().is_local() || module.functions().any(is_broken)
                }
            };
        if is_in_doubt {
            module.verify().map_err(|error| error.context(format!("after {}", pipeline.after_marking())))?;
        }
        // This pass numbers its names by itself.
        let may_have_renamed = !pipeline.is_only("name-anon-globals") && after.may_have_renamed_since(before);
        // A pass that copies code numbers the copy's source lines from a counter in the context.
        let may_have_counted = module.has_debug_information() && api::has_atom_groups();
        let needs_reload = may_have_renamed || may_have_counted || pipeline.may_drift_unseen();
        *before = after;
        known.clone_from(&features);
        if needs_reload {
            let bitcode = module.bitcode();
            self.load(&bitcode)?;
        }
        Ok(Summary { had_effect, features })
    }
}

fn run_each(module: &mut Module, runs: &[Passes], targets: &mut Targets) -> Result<()> {
    runs.iter().try_for_each(|passes| {
        let (options, _list) = with_list_in_file(passes)?;
        api::with_options(&options, || module.run(&passes.pipeline, targets))
    })
}

/// The options with a file in place of standard input, if they read a list. It lasts until it is dropped.
fn with_list_in_file(Passes { options, list, .. }: &Passes) -> Result<(Vec<String>, Option<File>)> {
    let Some(list) = list else { return Ok((options.to_vec(), None)) };
    let failed = |error| Error::io("cannot make a file in memory", error);
    let mut file =
        File::from(memfd_create("list", MemfdFlags::CLOEXEC).map_err(|errno| failed(errno.into()))?);
    file.write_all(list.join("\n").as_bytes()).map_err(failed)?;
    let from_file = LIST_ON_INPUT.replace("=-", &format!("=/proc/self/fd/{}", file.as_raw_fd()));
    Ok((options.iter().map(|option| option.replace(LIST_ON_INPUT, &from_file)).collect(), Some(file)))
}

fn no_module() -> Error {
    Error::new(ErrorKind::Internal, "the LLVM worker holds no module")
}
