//! What stays the same throughout an episode: the module, and the compilation that asks about it.

use std::collections::BTreeSet;
use std::sync::Arc;

use bytes::Bytes;
use optgym_proto::Result;
use optgym_proto::bundle::Unit;

use super::Decisions;
use crate::actions::{Action, CANONICAL_OPT_ARGS, Hazard, source_name};
use crate::advisor::{Advisor, Episode, Job, Tool};
use crate::codegen::{self, contract};
use crate::engine::back_end::among_files;
use crate::engine::cursor::Cursor;
use crate::engine::input::Input;
use crate::engine::{Engine, command};
use crate::worker::protocol::WorkerRequest;

pub(super) const PIPELINE: &str = "-passes=default<Oz>";

pub(super) struct Subject {
    pub advisor: Advisor,
    engine: Arc<Engine>,
    input: Arc<Input>,
    pub job: Arc<Job>,
    /// The callees that are left to the stock inliner, by their names in the source.
    pins: BTreeSet<String>,
}

impl Subject {
    pub fn new(env: &Decisions, input: Arc<Input>) -> Result<Self> {
        let (advisor, engine) = (env.advisor, env.engine.clone());
        let (mut start, mut pins) = (Cursor::new(engine.clone(), input.clone()), BTreeSet::new());
        if env.has_pins {
            let (hazard, is_optimised_build) = (Hazard::Advice, input.traits.is_optimised_build);
            let request = |reply| WorkerRequest::Pins { hazard, is_optimised_build, reply };
            let names = start.names("pins Advice", |cursor| cursor.ask(request))?;
            pins.extend(names.iter().map(|name| source_name(name).to_owned()));
        }
        let job = Arc::new(job(advisor, &start, "-emit-obj")?);
        Ok(Self { advisor, engine, input, job, pins })
    }

    pub fn has_pins(&self) -> bool {
        !self.pins.is_empty()
    }

    /// A callee whose name is not known may be any.
    pub fn is_pinned(&self, callee: &str) -> bool {
        callee.is_empty() || self.pins.contains(source_name(callee))
    }

    pub fn command(&self) -> Option<&Unit> {
        command::unit(&self.input.bundle)
    }

    pub fn start(&self) -> Cursor {
        Cursor::new(self.engine.clone(), self.input.clone())
    }

    /// The stock build that an episode changes.
    pub fn stock(&self) -> Result<Cursor> {
        if self.advisor == Advisor::Inlining {
            return self.baseline();
        }
        contract::stock(&self.start(), self.input.stock_level())
    }

    /// The stock build that sizes are against.
    pub fn baseline(&self) -> Result<Cursor> {
        contract::stock(&self.start(), if self.command().is_some() { self.input.stock_level() } else { "Oz" })
    }

    /// The state that has the job's product for its code.
    pub fn state_of(&self, product: Bytes) -> Result<Cursor> {
        let (mut cursor, action) = match (self.command(), self.advisor) {
            (None, Advisor::Inlining) => (self.start(), Action::loaded(product)),
            _ => (self.stock()?, Action::compiled(product)),
        };
        cursor.apply(&action).map(|_| cursor)
    }

    /// The state that has the optimised module of a whole episode.
    pub fn module_of(&self, episode: &mut Episode) -> Result<Cursor> {
        let bitcode = match (self.command(), self.advisor) {
            (None, Advisor::Inlining) => episode.product()?,
            (None, Advisor::Eviction) => return self.stock(),
            (Some(_), advisor) => {
                let answers = if advisor == Advisor::Inlining { episode.answers() } else { &[] };
                Episode::new(job(advisor, &self.start(), "-emit-llvm-bc")?.into(), answers.into())
                    .product()?
            }
        };
        let mut cursor = self.start();
        cursor.apply(&Action::loaded(bitcode)).map(|_| cursor)
    }
}

/// `action` is what a module's own command is to make.
fn job(advisor: Advisor, start: &Cursor, action: &str) -> Result<Job> {
    let Cursor { engine, input, .. } = start;
    let (tool, (scratch, command)) = match (command::unit(&input.bundle), advisor) {
        (Some(unit), _) => (Tool::Clang, command::prepared(engine, &input.bundle, unit, action)?),
        (None, Advisor::Inlining) => {
            let opt = engine.toolchain().command("opt")?.args(CANONICAL_OPT_ARGS).arg(PIPELINE);
            let (scratch, opt) = among_files(input, opt)?;
            let opt = opt.arg(scratch.write("in.bc", &input.bitcode)?);
            (Tool::Llvm, (scratch, opt))
        }
        (None, Advisor::Eviction) => {
            let mut stock = contract::stock(start, input.stock_level())?;
            let bitcode = engine.file(stock.key().then("bitcode"), || stock.bitcode())?;
            let (scratch, generator) = codegen::generator_command(&stock)?;
            let generator = generator.arg(scratch.write("in.bc", bitcode)?);
            (if input.backend.is_some() { Tool::Clang } else { Tool::Llvm }, (scratch, generator))
        }
    };
    let command = command.timeout(engine.settings.timeout).memory_limit(Some(engine.settings.memory_limit));
    let job = Job::new(advisor, tool, engine.toolchain().major, command, scratch)?;
    Ok(job.with_functions(input.traits.functions.iter().cloned()))
}
