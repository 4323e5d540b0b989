use crate::{Benchmark, Env, Error, LogEntry, Query, Result, Step, Value};

/// Appends to the environment's observation how often each action has been taken in the episode, which tells
/// a policy that has no memory what it has tried.
///
/// The observation must be a numeric tensor, which is flattened, or a number. With none, the counts stand
/// alone. A dict, such as a graph's tensors, gets them under the key `action_histogram`.
#[derive(Debug)]
pub struct ActionHistogram<E> {
    env: E,
    counts: Vec<i64>,
}

impl<E: Env> ActionHistogram<E> {
    /// Counts the actions of a discrete space. Inside this wrapper, an action subset makes the histogram
    /// shorter. Those that the episode has taken already count too.
    pub fn new(env: E) -> Result<Self> {
        let space = env.action_space();
        let not_discrete = || Error::unsupported(format!("the actions of {} cannot be counted", space.name));
        let mut counts = vec![0; space.space.discrete_len().ok_or_else(not_discrete)?];
        for entry in env.base().log() {
            if let LogEntry::Action(action) = entry
                && let Ok(Value::Int(position)) = space.action(&env.base().action_space().name_of(action))
            {
                counts[position as usize] += 1;
            }
        }
        Ok(Self { env, counts })
    }

    /// How often each action has been taken since the reset, by its position.
    pub fn counts(&self) -> &[i64] {
        &self.counts
    }

    fn append_to(&self, observation: Value) -> Result<Value> {
        fn joined<T: Copy>(
            first: impl IntoIterator<Item = T>,
            counts: &[i64],
            convert: fn(i64) -> T,
        ) -> Vec<T> {
            first.into_iter().chain(counts.iter().copied().map(convert)).collect()
        }
        let counts = &self.counts;
        Ok(match observation {
            Value::None => counts.clone().into(),
            Value::Int(number) => joined([number], counts, |n| n).into(),
            Value::Float(number) => joined([number], counts, |n| n as f32).into(),
            Value::Double(number) => joined([number], counts, |n| n as f64).into(),
            Value::IntTensor(tensor) => joined(tensor, counts, |n| n).into(),
            Value::FloatTensor(tensor) => joined(tensor, counts, |n| n as f32).into(),
            Value::DoubleTensor(tensor) => joined(tensor, counts, |n| n as f64).into(),
            Value::Dict(mut entries) => {
                entries.insert("action_histogram".into(), counts.clone().into());
                Value::Dict(entries)
            }
            other => {
                return Err(Error::invalid(format!("action counts cannot be appended to {}", other.kind())));
            }
        })
    }

    accessors!();
}

impl<E: Env> Env for ActionHistogram<E> {
    pass_on!(base, action_space);

    fn start(&mut self, benchmark: Option<Benchmark>) -> Result<Value> {
        let observation = self.env.start(benchmark)?;
        self.counts = vec![0; self.env.action_space().space.discrete_len().unwrap_or(0)];
        self.append_to(observation)
    }

    fn apply(&mut self, actions: &[Value], query: &Query) -> Result<Step> {
        let logged = self.env.base().log().len();
        let mut step = self.env.apply(actions, query)?;
        for action in &actions[..actions.len() - super::skipped(&self.env, logged, actions, &step)] {
            // The length stays as it was at the reset, even if the space grows.
            if let Value::Int(position) = *action
                && let Some(count) = self.counts.get_mut(position as usize)
            {
                *count += 1;
            }
        }
        step.observation = self.append_to(step.observation)?;
        Ok(step)
    }

    fn fork(&mut self) -> Result<Box<dyn Env>> {
        Ok(Box::new(ActionHistogram { env: self.env.fork()?, counts: self.counts.clone() }))
    }
}
