//! An episode: the shaders after each action so far.

use std::sync::Arc;

use optgym_proto::{Error, Hints, Result, Value, position_by_name};
use optgym_runtime::execution::Timing;
use optgym_runtime::reduction::ReproducerRequest;
use optgym_runtime::{Answer, CompilationSession, Effect};

use super::binary::Shader;
use super::contract::Contract;
use super::input::Input;
use super::{Spirv, passes, reproducer};

/// One run of a shader takes microseconds on a GPU, so a single sample says little.
const SAMPLES: usize = 5;

#[derive(Clone)]
pub(super) struct Session {
    pub spirv: Arc<Spirv>,
    pub input: Arc<Input>,
    pub shaders: Vec<Shader>,
    /// Each flag that has had an effect, with the position of the shader that it had it on.
    pub log: Vec<(String, usize)>,
    pub timing: Timing,
    action_space: usize,
}

impl Session {
    pub fn new(spirv: Arc<Spirv>, input: Arc<Input>, action_space: usize) -> Self {
        let (shaders, timing) = (input.shaders.clone(), Timing { samples: SAMPLES, ..Timing::default() });
        Self { spirv, input, shaders, log: Vec::new(), timing, action_space }
    }

    pub fn actions(&self) -> &[String] {
        &self.spirv.actions[self.action_space]
    }

    /// Whether its actions are those of `Optimize`, which pass over a shader whose contract they would trim.
    fn is_guarded(&self) -> bool {
        self.action_space == 0
    }

    fn optimised(&self, at: usize, flag: &str) -> Result<Shader> {
        let (Self { spirv, input, .. }, shader) = (self, &self.shaders[at]);
        let tuned = spirv.optimise(input, shader, flag)?;
        let is_refused = self.is_guarded()
            && tuned.digest != shader.digest
            && Contract::of(spirv, input, at).is_trimmed_by(flag, &tuned)?;
        Ok(if is_refused { shader.clone() } else { tuned })
    }

    pub fn positions(&self, names: impl Iterator<Item = impl AsRef<str>>) -> Result<Vec<usize>> {
        let position = |name: &str| position_by_name("shader", name, self.input.names.iter());
        let mut positions = names.map(|name| position(name.as_ref())).collect::<Result<Vec<_>>>()?;
        positions.sort_unstable();
        positions.dedup();
        Ok(positions)
    }

    fn run(&mut self, action: &Value, positions: Vec<usize>) -> Result<Effect> {
        let flag = self.actions()[i64::try_from(action.clone())? as usize].clone();
        let tuned = |&at: &usize| {
            let named = |error: Error| {
                if self.shaders.len() > 1 { error.context(&self.input.names[at]) } else { error }
            };
            self.optimised(at, &flag).map_err(named)
        };
        let (tuned, before) = (positions.iter().map(tuned).collect::<Result<Vec<_>>>()?, self.log.len());
        for (at, shader) in positions.into_iter().zip(tuned) {
            if shader.digest != self.shaders[at].digest {
                self.shaders[at] = shader;
                self.log.push((flag.clone(), at));
            }
        }
        Ok(Effect::new(self.log.len() > before))
    }
}

impl CompilationSession for Session {
    fn apply(&mut self, action: &Value) -> Result<Effect> {
        self.run(action, (0..self.shaders.len()).collect())
    }

    fn apply_to(&mut self, action: &Value, parts: &[String]) -> Result<Effect> {
        self.run(action, self.positions(parts.iter())?)
    }

    fn observe(&mut self, name: &str) -> Result<Value> {
        self.spirv.clone().observations.compute(name, self)
    }

    fn fork(&mut self) -> Option<Box<dyn CompilationSession>> {
        Some(Box::new(self.clone()))
    }

    /// An action that fails leaves nothing. Earlier ones are replayed from the cache.
    fn undo(&mut self, actions: usize) -> bool {
        actions == 0
    }

    fn search_hints(&mut self, objective: &str) -> Result<Option<Hints>> {
        let mut hints = passes::hints(objective, self.actions(), self.shaders.len());
        hints.obstacles = (!self.is_guarded()).then(|| "breaches".into());
        Ok(Some(hints))
    }

    fn reproducer_script(&mut self, request: &ReproducerRequest) -> Result<Option<String>> {
        reproducer::script(self, request).map(Some)
    }

    fn parameter(&mut self, key: &str, value: &str) -> Result<Answer> {
        self.timing.parameter("spirv", key, value).unwrap_or_else(|| Err(Answer::unknown(key)))
    }
}
