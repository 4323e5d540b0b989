use crate::{Env, LogEntry, Query, Result, Step, Value};

/// Sets [`Step::truncated`] once an episode has taken a number of actions without reaching an end of its own.
///
/// Every action of a multistep counts, and one that passes the limit is still applied whole.
#[derive(Debug)]
pub struct StepLimit<E> {
    env: E,
    limit: usize,
}

impl<E: Env> StepLimit<E> {
    /// Limits episodes to `limit` actions.
    pub fn new(env: E, limit: usize) -> Self {
        Self { env, limit }
    }

    /// How many actions the episode has left.
    pub fn remaining(&self) -> usize {
        let taken = self.base().log().iter().filter(|entry| matches!(entry, LogEntry::Action(_)));
        self.limit.saturating_sub(taken.count())
    }

    accessors!();
}

impl<E: Env> Env for StepLimit<E> {
    pass_on!(base, action_space, start);

    fn apply(&mut self, actions: &[Value], query: &Query) -> Result<Step> {
        let mut step = self.env.apply(actions, query)?;
        step.truncated |= !step.terminated && self.remaining() == 0;
        Ok(step)
    }

    fn fork(&mut self) -> Result<Box<dyn Env>> {
        Ok(Box::new(StepLimit::new(self.env.fork()?, self.limit)))
    }
}
