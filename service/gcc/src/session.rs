//! An episode: one choice for each option.

use std::sync::Arc;
use std::time::Duration;

use optgym_proto::{Error, Result, Value};
use optgym_runtime::execution::Timing;
use optgym_runtime::options::parse_duration;
use optgym_runtime::reduction::ReproducerRequest;
use optgym_runtime::{Answer, CompilationSession, Effect};
use serde_json::json;

use super::Gcc;
use super::build::Build;
use super::input::Input;
use super::space::{ABSENT, Flags};

const SPEC_FORMAT_VERSION: u32 = 1;

#[derive(Clone)]
pub(super) struct Session {
    pub gcc: Arc<Gcc>,
    pub input: Arc<Input>,
    pub choices: Vec<i64>,
    pub timeout: Duration,
    pub timing: Timing,
    /// For each action so far, its option and the choice that it replaced.
    replaced: Vec<(usize, i64)>,
}

impl Session {
    pub fn new(gcc: Arc<Gcc>, input: Arc<Input>) -> Self {
        let (choices, timeout) = (vec![ABSENT; gcc.space.options.len()], gcc.timeout);
        Self { gcc, input, choices, timeout, timing: Timing::default(), replaced: Vec::new() }
    }

    /// The build that its choices ask for.
    pub fn build(&self) -> Build<'_> {
        self.build_with(self.gcc.space.flags(&self.choices))
    }

    pub fn build_with(&self, flags: Flags) -> Build<'_> {
        Build { gcc: &self.gcc, input: &self.input, flags, timeout: self.timeout }
    }
}

impl CompilationSession for Session {
    fn apply(&mut self, action: &Value) -> Result<Effect> {
        let (at, choice) = self.gcc.space.outcome(i64::try_from(action.clone())? as usize, &self.choices);
        let before = std::mem::replace(&mut self.choices[at], choice);
        self.replaced.push((at, before));
        Ok(Effect::new(before != choice))
    }

    fn observe(&mut self, name: &str) -> Result<Value> {
        self.gcc.clone().observations.compute(name, self)
    }

    fn fork(&mut self) -> Option<Box<dyn CompilationSession>> {
        Some(Box::new(self.clone()))
    }

    fn undo(&mut self, actions: usize) -> bool {
        for (at, before) in self.replaced.drain(self.replaced.len() - actions..).rev() {
            self.choices[at] = before;
        }
        true
    }

    fn reproducer_script(&mut self, request: &ReproducerRequest) -> Result<Option<String>> {
        super::reproducer::script(self, request).map(Some)
    }

    fn parameter(&mut self, key: &str, value: &str) -> Result<Answer> {
        match key {
            "choices" => self.choices = self.gcc.space.parse_choices(value)?,
            "timeout" if value.trim().is_empty() => self.timeout = self.gcc.timeout,
            "timeout" => {
                let wrong = || Error::invalid(format!("timeout takes a number of seconds, not {value:?}"));
                self.timeout =
                    optgym_runtime::limits::requested_time(parse_duration(value.trim()).ok_or_else(wrong)?)?;
            }
            "gcc_spec" => {
                let Gcc { toolchain, space, .. } = &*self.gcc;
                return Ok(Answer::read(json!({
                    "format_version": SPEC_FORMAT_VERSION,
                    "gcc": toolchain.name,
                    "version": toolchain.version,
                    "target": toolchain.target,
                    "options": space.options,
                })));
            }
            _ => {
                return self.timing.parameter("gcc", key, value).unwrap_or_else(|| Err(Answer::unknown(key)));
            }
        }
        Ok(Answer::changed(""))
    }
}
