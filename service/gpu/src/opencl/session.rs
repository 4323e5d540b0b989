//! An episode of `opencl-v0`.

use std::sync::Arc;

use optgym_proto::{ActionSpace, Hints, Result, Value};
use optgym_runtime::{CompilationSession, Effect};

use super::OpenCl;
use super::choices::{Action, ActionTable, Choices};
use super::input::Input;
use crate::kernel::run::{Run, Runnable};

#[derive(Clone)]
pub(super) struct Session {
    pub env: Arc<OpenCl>,
    pub input: Arc<Input>,
    pub table: Arc<ActionTable>,
    pub choices: Choices,
    /// The latest run of this state.
    last: Option<Arc<Run>>,
    /// The sources that the latest run built.
    pub sources: Arc<[String]>,
}

impl Session {
    pub fn new(env: Arc<OpenCl>, input: Arc<Input>, action_space: usize) -> Self {
        let table = Arc::new(match action_space {
            0 => ActionTable::settings(&env.options, &input.spec.tunables),
            _ => ActionTable::steps(&env.options),
        });
        Self {
            choices: Choices::new(&input, env.options.len()),
            env,
            input,
            table,
            last: None,
            sources: Arc::default(),
        }
    }

    pub fn flags(&self) -> Vec<String> {
        self.choices.flags(&self.input, &self.env.options)
    }

    fn after(&self, action: &Action) -> Result<Option<Choices>> {
        self.choices.after(action, &self.input, self.env.runner.device.largest_group)
    }

    /// Most of the gain is in the tunables, so they count thrice, and the rest where they can do anything.
    fn hints(&self) -> Result<Hints> {
        let mut hints = Hints::default();
        for (name, action) in &self.table.actions {
            let weight = match action {
                Action::Define(..) => 3,
                Action::Shift { position, .. } if *position < self.input.spec.tunables.len() => 3,
                Action::Group { .. } => self.after(action)?.is_some().into(),
                _ => 0,
            };
            hints.common.extend(std::iter::repeat_n(name.clone(), weight));
        }
        Ok(hints)
    }
}

impl Runnable for Session {
    fn run(&mut self) -> Result<Arc<Run>> {
        let (env, input) = (&self.env, &*self.input);
        env.runner.policy.check_may_run()?;
        let (run, sources) = match &input.kernel {
            Some(kernel) => {
                let sources = vec![String::from_utf8_lossy(&kernel.source).into_owned()];
                (env.runner.run(input, kernel, &self.choices, &self.flags())?, sources)
            }
            None => env.hosts.run(&env.runner, input, &self.flags())?,
        };
        self.sources = sources.into();
        Ok(self.last.insert(Arc::new(run)).clone())
    }

    fn last_run(&mut self) -> Result<Arc<Run>> {
        self.last.clone().map_or_else(|| self.run(), Ok)
    }
}

impl CompilationSession for Session {
    fn action_space(&self) -> Option<ActionSpace> {
        (self.input.spec.tunables != self.env.additions.tunables).then(|| self.table.action_space())
    }

    fn apply(&mut self, action: &Value) -> Result<Effect> {
        let Some(next) = self.after(&self.table.actions[i64::try_from(action.clone())? as usize].1)? else {
            return Ok(Effect::new(false));
        };
        (self.choices, self.last) = (next, None);
        Ok(Effect::new(true))
    }

    fn observe(&mut self, name: &str) -> Result<Value> {
        self.env.clone().observations.compute(name, self)
    }

    fn fork(&mut self) -> Option<Box<dyn CompilationSession>> {
        Some(Box::new(self.clone()))
    }

    fn search_hints(&mut self, _: &str) -> Result<Option<Hints>> {
        self.hints().map(Some)
    }
}
