//! An episode of `opencl-v0`.

use std::sync::Arc;

use optgym_proto::{ActionSpace, Error, Hints, Result, Value};
use optgym_runtime::{Answer, CompilationSession, Effect};

use super::choices::{self, Action, Choices, Menu};
use super::input::Input;
use super::{OpenCl, devices};
use crate::kernel::run::Run;

#[derive(Clone)]
pub(super) struct Session {
    env: Arc<OpenCl>,
    input: Arc<Input>,
    menu: Arc<Menu>,
    choices: Choices,
    /// The latest run of this state, with the sources that it built.
    last: Option<Arc<(Run, Vec<String>)>>,
}

impl Session {
    pub fn new(env: Arc<OpenCl>, input: Arc<Input>, action_space: usize) -> Self {
        let menu = Arc::new(match action_space {
            0 => Menu::settings(&env.options, &input.spec.tunables),
            _ => Menu::steps(&env.options),
        });
        Self { choices: Choices::new(&input, env.options.len()), env, input, menu, last: None }
    }

    fn flags(&self) -> Vec<String> {
        self.choices.flags(&self.input, &self.env.options)
    }

    fn after(&self, action: &Action) -> Result<Option<Choices>> {
        self.choices.after(action, &self.input, self.env.runner.device.largest_group)
    }

    fn run(&mut self) -> Result<Arc<(Run, Vec<String>)>> {
        let (env, input) = (&self.env, &*self.input);
        env.runner.policy.check_may_run()?;
        let run = match &input.kernel {
            Some(kernel) => {
                let sources = vec![String::from_utf8_lossy(&kernel.source).into_owned()];
                (env.runner.run(input, kernel, &self.choices, &self.flags())?, sources)
            }
            None => env.hosts.run(&env.runner, input, &self.flags())?,
        };
        Ok(self.last.insert(Arc::new(run)).clone())
    }

    fn last_run(&mut self) -> Result<Arc<(Run, Vec<String>)>> {
        self.last.clone().map_or_else(|| self.run(), Ok)
    }

    fn sizes(&self, pick: fn(crate::kernel::Grid) -> Vec<usize>) -> Result<Vec<i64>> {
        let grid = self
            .input
            .kernel
            .as_ref()
            .map(|_| self.choices.grid(&self.input, self.env.runner.device.largest_group));
        Ok(grid.transpose()?.map(pick).unwrap_or_default().into_iter().map(|size| size as i64).collect())
    }

    /// The kernel with its macros defined, under a comment that says how to build and launch it.
    fn source(&self) -> Result<String> {
        let none = || {
            Error::unsupported("a host program has no source of its own; observe build_options or sources")
        };
        let kernel = self.input.kernel.as_ref().ok_or_else(none)?;
        let (macros, options): (Vec<_>, Vec<_>) =
            self.flags().into_iter().partition(|flag| flag.starts_with("-D"));
        let local =
            Some(self.sizes(|grid| grid.local.unwrap_or_default())?).filter(|local| !local.is_empty());
        let mut text = format!(
            "// Global size: {:?}\n// Work-group size: {}\n// Build options: {}\n",
            self.sizes(|grid| grid.global)?,
            local.map_or("any".into(), |local| format!("{local:?}")),
            if options.is_empty() { "none".into() } else { choices::line(&options) },
        );
        for definition in macros {
            let (name, value) = definition[2..].split_once('=').unwrap_or((&definition[2..], "1"));
            text += &format!("#define {name} {value}\n");
        }
        Ok(text + "\n" + &String::from_utf8_lossy(&kernel.source))
    }

    /// Most of the gain is in the tunables, so they count thrice, and the rest where they can do anything.
    fn hints(&self) -> Result<Hints> {
        let mut hints = Hints::default();
        for (name, action) in &self.menu.actions {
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

impl CompilationSession for Session {
    fn action_space(&self) -> Option<ActionSpace> {
        (self.input.spec.tunables != self.env.additions.tunables).then(|| self.menu.action_space())
    }

    fn apply(&mut self, action: &Value) -> Result<Effect> {
        let Some(next) = self.after(&self.menu.actions[i64::try_from(action.clone())? as usize].1)? else {
            return Ok(Effect::new(false));
        };
        (self.choices, self.last) = (next, None);
        Ok(Effect::new(true))
    }

    fn observe(&mut self, name: &str) -> Result<Value> {
        Ok(match name {
            "choices" => self.choices.vector(&self.input).into(),
            "source" => self.source()?.into(),
            "build_options" => choices::line(&self.flags()).into(),
            "global_size" => self.sizes(|grid| grid.global)?.into(),
            "local_size" => self.sizes(|grid| grid.local.unwrap_or_default())?.into(),
            "device" => devices::shown(&self.env.runner.device).into(),
            "devices" => self.env.devices.iter().map(devices::shown).collect::<Vec<_>>().into(),
            "sources" => self.last_run()?.1.clone().into(),
            "runtime" => self.run()?.0.observe(name)?,
            _ => return Run::or_not_run(name, self.last_run().map(|run| run.0.observe(name))),
        })
    }

    fn fork(&mut self) -> Option<Box<dyn CompilationSession>> {
        Some(Box::new(self.clone()))
    }

    fn parameter(&mut self, key: &str, _: &str) -> Result<Answer> {
        match key {
            Hints::PARAMETER => Ok(Answer::read(serde_json::json!(self.hints()?))),
            _ => Err(Answer::unknown(key)),
        }
    }
}
