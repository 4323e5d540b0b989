//! Policies: small networks that take an environment's actions, in a file that needs no Python to run.

mod file;
mod network;
#[cfg(test)]
mod tests;

use std::path::Path;
use std::sync::Arc;

use optgym_proto::{Description, Digest, Error, Result, Space, Value, position_by_name};

use self::file::Stored;
use crate::{Env, Query, files};

/// The name of the policy that comes with optgym.
const BUILTIN: &str = "builtin";
const MAX_BYTES: u64 = 64 << 20;

/// A function from named features to a score for each of some named actions. Cloning is cheap.
///
/// ```no_run
/// use optgym::{Env, Policy};
///
/// # fn main() -> optgym::Result<()> {
/// let mut env = optgym::make("inline-v0").build()?;
/// env.reset_to("builtin-v0/json")?;
/// Policy::load("builtin")?.play(&mut env)?;
/// println!("{} of -Oz is saved", env.score("ObjectTextSizeOzSaving")?.value);
/// # Ok(())
/// # }
/// ```
#[derive(Clone)]
pub struct Policy {
    name: String,
    stored: Arc<Stored>,
}

impl std::fmt::Debug for Policy {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Policy").field("name", &self.name).field("env", &self.env()).finish_non_exhaustive()
    }
}

/// How many numbers a member of `space` has, if that is fixed.
fn width(space: &Space) -> Option<usize> {
    match space {
        Space::Bool(_) | Space::Int(_) | Space::Float(_) | Space::Double(_) => Some(1),
        Space::IntBox(bounds) => Some(bounds.low().len()),
        Space::FloatBox(bounds) => Some(bounds.low().len()),
        Space::DoubleBox(bounds) => Some(bounds.low().len()),
        other => other.discrete_len().map(|_| 1),
    }
}

fn numbers(value: &Value) -> Vec<f32> {
    match value {
        Value::Bool(holds) => vec![u8::from(*holds).into()],
        Value::IntTensor(tensor) => tensor.iter().map(|&each| each as f32).collect(),
        Value::FloatTensor(tensor) => tensor.iter().copied().collect(),
        Value::DoubleTensor(tensor) => tensor.iter().map(|&each| each as f32).collect(),
        other => other.as_number().map(|number| number as f32).into_iter().collect(),
    }
}

impl Policy {
    /// Reads a policy's file. `builtin` names the inlining policy that comes with optgym.
    pub fn load(name: impl AsRef<Path>) -> Result<Self> {
        let path = name.as_ref();
        if path == Path::new(BUILTIN) {
            return Self::from_json(BUILTIN, include_bytes!("inline.json"));
        }
        Self::from_json(&path.to_string_lossy(), &files::read(path, MAX_BYTES)?)
    }

    /// Reads the contents of such a file. Errors call it `name`.
    pub fn from_json(name: &str, contents: &[u8]) -> Result<Self> {
        let stored = Stored::parse(contents).map_err(|error| error.context(name))?;
        Ok(Self { name: name.to_owned(), stored: Arc::new(stored) })
    }

    /// The contents of its file, with a checksum.
    pub fn to_json(&self) -> String {
        self.stored.to_json()
    }

    /// The path that it was read from, or `builtin`.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The id of the environment that it is for.
    pub fn env(&self) -> &str {
        &self.stored.env
    }

    pub(crate) fn is_builtin(&self) -> bool {
        self.name == BUILTIN
    }

    /// Names all that its choices depend on.
    pub(crate) fn digest(&self) -> Digest {
        self.stored.digest()
    }

    pub(crate) fn features(&self) -> &[String] {
        &self.stored.features
    }

    fn unfit(&self, error: Error) -> Error {
        error.context(format!("the policy {}", self.name))
    }

    /// Fails, and names the cause, unless it is for this environment's features and actions.
    pub fn check(&self, env: &dyn Env) -> Result<()> {
        self.check_fit(env).map_err(|error| self.unfit(error))
    }

    fn check_fit(&self, env: &dyn Env) -> Result<()> {
        let (description, stored) = (env.description(), &*self.stored);
        if !description.roles.env.is_empty() && description.roles.env != stored.env {
            return Err(Error::invalid(format!("it is for {}, not {}", stored.env, description.roles.env)));
        }
        stored.actions.iter().try_for_each(|name| env.action_space().action(name).map(drop))?;
        let widths = stored.features.iter().map(|name| self.width_of(name, description));
        stored.check_widths(&widths.collect::<Result<Vec<_>>>()?)
    }

    fn width_of(&self, feature: &str, description: &Description) -> Result<usize> {
        let space_of =
            |name| description.observation_index(name).map(|at| &description.observations[at].space);
        let entries = match self.stored.observation.as_deref().map(space_of).transpose()? {
            Some(Space::Dict(entries)) => Some(entries),
            Some(_) => return Err(Error::invalid("its observation is not a dictionary")),
            None => None,
        };
        let space = match (entries.and_then(|entries| entries.get(feature)), space_of(feature)) {
            (Some(space), _) | (None, Ok(space)) => space,
            _ if self.stored.is_optional(feature) => return Ok(self.stored.elements_per_feature()),
            _ => {
                let own = description.observations.iter().map(|space| &space.name);
                let known = entries.into_iter().flat_map(|entries| entries.keys()).chain(own);
                return position_by_name("feature", feature, known);
            }
        };
        width(space)
            .ok_or_else(|| Error::invalid(format!("its feature {feature} is not a fixed count of numbers")))
    }

    /// The action that it takes in this state: the one with the highest score that is not masked out.
    pub fn act(&self, env: &mut dyn Env) -> Result<Value> {
        let (stored, mut inputs) = (&*self.stored, Vec::new());
        let entries = stored.observation.as_deref().map(|name| env.observe(name)).transpose()?;
        for name in &stored.features {
            inputs.push(match &entries {
                Some(Value::Dict(entries)) if entries.contains_key(name) => numbers(&entries[name]),
                _ if stored.is_optional(name) && env.description().observation_index(name).is_err() => {
                    vec![0.0; stored.elements_per_feature()]
                }
                _ => numbers(&env.observe(name).map_err(|error| self.unfit(error))?),
            });
        }
        let (scores, mask) = (stored.scores(&inputs).map_err(|error| self.unfit(error))?, env.action_mask()?);
        let mut best: Option<(f32, Value)> = None;
        for (name, score) in stored.actions.iter().zip(scores) {
            let action = env.action_space().action(name).map_err(|error| self.unfit(error))?;
            let is_masked = matches!((&mask, &action), (Some(mask), Value::Int(at)) if !mask[*at as usize]);
            if !is_masked && best.as_ref().is_none_or(|(highest, _)| score > *highest) {
                best = Some((score, action));
            }
        }
        let other = || mask?.iter().position(|&is_allowed| is_allowed).map(Value::from);
        best.map(|(_, action)| action)
            .or_else(other)
            .ok_or_else(|| Error::invalid("every action is masked out"))
    }

    /// The name of its action for these values of its [`features`](Self::features), each of which is one number.
    pub(crate) fn choose(&self, values: &[Option<f64>]) -> Result<&str> {
        let input = |(name, value): (&String, &Option<f64>)| match value {
            None if !self.stored.is_optional(name) => {
                Err(Error::invalid(format!("unknown feature {name:?}")))
            }
            _ => Ok(vec![value.unwrap_or_default() as f32]),
        };
        let inputs = self.features().iter().zip(values).map(input).collect::<Result<Vec<_>>>();
        let scores =
            inputs.and_then(|inputs| self.stored.scores(&inputs)).map_err(|error| self.unfit(error))?;
        let best = (0..scores.len()).fold(0, |best, at| if scores[at] > scores[best] { at } else { best });
        Ok(&self.stored.actions[best])
    }

    /// Takes actions until the episode is over, or for as many steps as its file says.
    pub fn play(&self, env: &mut dyn Env) -> Result<()> {
        self.check(env)?;
        let has_end = env.description().objectives.iter().any(|objective| objective.is_final);
        let endless = || self.unfit(Error::invalid("it needs max_steps, since an episode here has no end"));
        let steps = self.stored.max_steps.or(has_end.then_some(usize::MAX)).ok_or_else(endless)?;
        for _ in 0..steps {
            if env.base().is_over() {
                break;
            }
            let action = self.act(env)?;
            if env.apply(&[action], &Query::default())?.truncated {
                break;
            }
        }
        Ok(())
    }
}
