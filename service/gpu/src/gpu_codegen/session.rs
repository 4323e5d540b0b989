//! An episode of `gpu-codegen-v0`.

use std::sync::Arc;

use optgym_llvm::library::{Action, Cursor, Runner};
use optgym_proto::{Hints, Result, Value};
use optgym_runtime::{CompilationSession, Effect};

use super::back::Built;
use super::input::{Input, check_kernels};
use super::{Codegen, passes};
use crate::kernel::run::{Run, Runnable};

pub(super) struct Session {
    pub env: Arc<Codegen>,
    pub input: Arc<Input>,
    pub cursor: Cursor,
    /// The latest run of this state.
    pub last: Option<Arc<Run>>,
}

impl Codegen {
    /// The state's code, which is refused if a kernel has lost its own.
    pub(super) fn built(&self, input: &Input, cursor: &mut Cursor) -> Result<Arc<Built>> {
        self.built.get_or_try(input.key.then(cursor.key()), || {
            check_kernels(&cursor.ir()?, &input.kernels)?;
            let built = self.build(&cursor.bitcode()?, &self.target)?;
            input.usages(&built)?;
            Ok((built.clone(), built.weight()))
        })
    }
}

impl Runnable for Session {
    fn run(&mut self) -> Result<Arc<Run>> {
        let run = self.env.run_state(&self.input, &mut self.cursor)?;
        Ok(self.last.insert(Arc::new(run)).clone())
    }

    fn last_run(&mut self) -> Result<Arc<Run>> {
        self.last.clone().map_or_else(|| self.run(), Ok)
    }
}

impl CompilationSession for Session {
    fn apply(&mut self, action: &Value) -> Result<Effect> {
        let action = match action {
            Value::String(text) => match self.env.actions.iter().find(|(name, _)| name == text) {
                Some((_, named)) => named.clone(),
                None => Action::pipeline(text, Runner::Worker),
            },
            other => self.env.actions[i64::try_from(other.clone())? as usize].1.clone(),
        };
        self.last = None;
        self.cursor.apply(&action).map(Effect::new)
    }

    fn takes_pipelines(&self) -> bool {
        true
    }

    fn observe(&mut self, name: &str) -> Result<Value> {
        self.env.clone().observations.compute(name, self)
    }

    fn fork(&mut self) -> Option<Box<dyn CompilationSession>> {
        let (env, input, last) = (self.env.clone(), self.input.clone(), self.last.clone());
        Some(Box::new(Self { env, input, cursor: self.cursor.fork(), last }))
    }

    fn undo(&mut self, actions: usize) -> bool {
        self.cursor.undo(actions);
        self.last = None;
        true
    }

    fn search_hints(&mut self, _: &str) -> Result<Option<Hints>> {
        Ok(Some(passes::hints()))
    }
}
