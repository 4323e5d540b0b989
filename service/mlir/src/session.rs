//! What episodes share, and one episode.

use std::sync::Arc;
use std::time::Duration;

use optgym_proto::{ActionSpace, Description, Digest, Error, Hints, Program, Result, Space, Value};
use optgym_runtime::cache::Cache;
use optgym_runtime::execution::Timing;
use optgym_runtime::options::OptionReader;
use optgym_runtime::reduction::ReproducerRequest;
use optgym_runtime::{Answer, CompilationSession, Effect, Permissions, SharedCompiler, limits, sources};

use crate::build::Builder;
use crate::observations::OBSERVATIONS;
use crate::payload::Payload;
use crate::running::Runner;
use crate::schedule::{ACTIONS, Action, Schedule, one_step, prior};
use crate::tools::Tools;

pub(crate) struct Mlir {
    pub runner: Runner,
    version: String,
    payloads: Cache<Digest, Arc<Payload>>,
}

impl Mlir {
    pub fn open(options: &mut OptionReader, permissions: Permissions) -> Result<Self> {
        let threads = options.threads()?;
        let tools =
            Tools::find(options.text("llvm"), options.duration("timeout", Duration::from_secs(120))?)?;
        Ok(Self {
            version: format!("{} {}", tools.version()?, std::env::consts::ARCH),
            runner: Runner::new(Builder::new(tools), threads, permissions),
            payloads: Cache::new(limits::get().memory_cache / 8),
        })
    }
}

impl SharedCompiler for Mlir {
    fn describe(&self) -> Description {
        let names = Space::NamedDiscrete(ACTIONS.iter().map(Action::to_string).collect());
        OBSERVATIONS.describe(vec![
            ActionSpace::new("schedule", names),
            ActionSpace::new("default", one_step::space()),
        ])
    }

    fn version(&self) -> String {
        self.version.clone()
    }

    fn start(
        self: &Arc<Self>,
        program: &Program,
        _action_space: usize,
    ) -> Result<Box<dyn CompilationSession>> {
        let payload = self.payloads.get_or_try(program.digest(), || {
            let payload = Payload::load(&self.runner.builder.tools, &sources::bundle_of(program, "mlir")?)?;
            let size = payload.bytes();
            Ok((Arc::new(payload), size))
        })?;
        Ok(Box::new(Session {
            mlir: self.clone(),
            schedule: Schedule::new(payload),
            timing: Timing::default(),
        }))
    }
}

#[derive(Clone)]
pub(crate) struct Session {
    pub mlir: Arc<Mlir>,
    pub schedule: Schedule,
    pub timing: Timing,
}

impl CompilationSession for Session {
    fn apply(&mut self, action: &Value) -> Result<Effect> {
        if let Value::List(levels) = action {
            one_step::apply(&mut self.schedule, levels)?;
            self.schedule.apply(Action::Stop);
            return Ok(Effect::new(true).ending());
        }
        let action = ACTIONS[i64::try_from(action.clone())? as usize];
        match self.schedule.apply(action) {
            true if action == Action::Stop => Ok(Effect::new(true).ending()),
            true => Ok(Effect::new(true)),
            false => Err(Error::invalid(format!("{action} cannot apply in this state"))),
        }
    }

    fn observe(&mut self, name: &str) -> Result<Value> {
        OBSERVATIONS.compute(name, self)
    }

    fn fork(&mut self) -> Option<Box<dyn CompilationSession>> {
        Some(Box::new(self.clone()))
    }

    fn search_hints(&mut self, objective: &str) -> Result<Option<Hints>> {
        let Runner { builder, threads, .. } = &self.mlir.runner;
        let threads = if builder.tools.openmp().is_ok() { *threads } else { 1 };
        let start = Schedule::new(self.schedule.payload.clone());
        Ok(["gflops", "Runtime"].contains(&objective).then(|| prior::hints(start, threads)))
    }

    fn reproducer_script(&mut self, _request: &ReproducerRequest) -> Result<Option<String>> {
        self.mlir.runner.builder.commands(&self.schedule).map(Some)
    }

    fn parameter(&mut self, key: &str, value: &str) -> Result<Answer> {
        self.timing.parameter("mlir", key, value).unwrap_or_else(|| Err(Answer::unknown(key)))
    }
}
