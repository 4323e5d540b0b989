//! Applying actions to the module that one worker holds.

use bytes::Bytes;
use optgym_proto::Result;
use optgym_runtime::process::Scratch;

use super::input::Input;
use super::remote::Worker;
use super::{Engine, SMALL_MODULE, back_end};
use crate::actions::{Action, CANONICAL_OPT_ARGS, How, OptRun, PROFILE_FILE, Runner};
use crate::worker::protocol::{Summary, Verify, WorkerRequest};

/// Whether the verifier runs after an action that has changed the module.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Check {
    Always,
    IfInDoubt,
    /// The step has been taken before.
    Never,
}

/// A worker that a cursor has from the engine, and the state that it holds.
pub(super) struct WorkerLease {
    pub worker: Worker,
    /// How many of the log's actions it has applied.
    pub position: usize,
    /// The bitcode that it loaded, if it has run nothing since.
    pub loaded: Option<Bytes>,
    pub has_held_large: bool,
}

impl WorkerLease {
    pub fn load(&mut self, engine: &Engine, bitcode: Bytes) -> Result<Summary> {
        let summary = self
            .worker
            .ask(|reply| WorkerRequest::Load(bitcode.to_vec().into(), reply), engine.settings.timeout)?;
        self.loaded = Some(bitcode);
        Ok(summary)
    }

    pub fn bitcode(&mut self, engine: &Engine) -> Result<Bytes> {
        let mut write = || self.worker.ask(WorkerRequest::Snapshot, engine.settings.timeout);
        self.loaded.clone().map_or_else(|| Ok(write()?.into_vec().into()), Ok)
    }

    /// Applies an action. One that fails may have changed the module, so the lease is then at no position.
    pub fn advance(
        &mut self,
        engine: &Engine,
        input: &Input,
        action: &Action,
        check: Check,
    ) -> Result<Summary> {
        let position = std::mem::replace(&mut self.position, usize::MAX);
        let summary = self.run(engine, input, action, check)?;
        self.position = position + 1;
        self.has_held_large |= summary.features.instructions() > 4 * SMALL_MODULE;
        Ok(summary)
    }

    fn run(&mut self, engine: &Engine, input: &Input, action: &Action, check: Check) -> Result<Summary> {
        Ok(match &action.how {
            How::Both([first, second]) => {
                let (first, second) =
                    (self.run(engine, input, first, check)?, self.run(engine, input, second, check)?);
                Summary { had_effect: first.had_effect || second.had_effect, ..second }
            }
            How::Loaded(bitcode) => Summary { had_effect: true, ..self.load(engine, bitcode.clone())? },
            How::Passes(runs, Runner::Worker) => {
                self.loaded = None;
                let verify = match check {
                    Check::Never => Verify::Nothing,
                    Check::IfInDoubt if action.keeps_ir_valid => Verify::DelicateFunctions,
                    Check::IfInDoubt | Check::Always => Verify::Everything,
                };
                let request = |reply| WorkerRequest::Run { runs: runs.into(), verify, reply };
                self.worker.ask(request, engine.settings.timeout)?
            }
            How::Passes(_, Runner::Opt) | How::Opt(_) => {
                let bitcode = self.bitcode(engine)?;
                self.run_opt(engine, input, &CANONICAL_OPT_ARGS, action, |_| Ok(bitcode))?
            }
            // Text cannot be read without value names, so here it is the worker that discards them.
            How::Edit(edit, _) => self.run_opt(engine, input, &CANONICAL_OPT_ARGS[1..], action, |ir| {
                edit(&String::from_utf8_lossy(ir)).map(Bytes::from)
            })?,
        })
    }

    /// The worker only looks at the result: the next `opt` reads the very bytes that this one wrote.
    fn run_opt(
        &mut self,
        engine: &Engine,
        input: &Input,
        fixed_args: &[&str],
        action: &Action,
        module: impl FnOnce(&[u8]) -> Result<Bytes>,
    ) -> Result<Summary> {
        let print = |lease: &mut Self| lease.worker.ask(WorkerRequest::Ir, engine.settings.timeout);
        let before = print(self)?;
        let mut module = module(&before)?;
        let (scratch, opt) =
            back_end::among_files(input, engine.toolchain().command("opt")?.args(fixed_args))?;
        let runs = action.opt_runs();
        for run in &runs {
            let opt = opt.clone().args(&run.args).arg("-o").arg(scratch.path().join("out.bc"));
            let opt = opt
                .args(run.profile.as_ref().map(|text| profile_option(engine, text, &scratch)).transpose()?);
            let module_file = scratch.write("in", module)?;
            let opt = match run.stdin() {
                Some(list) => opt.arg(module_file).stdin(scratch.write("list", list)?),
                None => opt.stdin(module_file),
            };
            opt.timeout(engine.settings.timeout).memory_limit(Some(engine.settings.memory_limit)).run()?;
            module = scratch.read("out.bc")?.into();
        }
        let summary = self.load(engine, module)?;
        let passes = || runs.iter().flat_map(OptRun::to_words).next().unwrap_or_default();
        let after = print(self).map_err(|error| error.context(format!("after {}", passes())))?;
        Ok(Summary { had_effect: after != before, ..summary })
    }
}

/// `opt` reads only an indexed profile.
fn profile_option(engine: &Engine, text: &str, scratch: &Scratch) -> Result<String> {
    let indexed = scratch.path().join("tuned.profdata");
    let merge =
        engine.toolchain().command("llvm-profdata")?.arg("merge").arg(scratch.write("tuned.proftext", text)?);
    merge.arg("-o").arg(&indexed).within(scratch).timeout(engine.settings.timeout).run()?;
    Ok(format!("{PROFILE_FILE}{}", indexed.display()))
}
