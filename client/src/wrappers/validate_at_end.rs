use crate::{Env, Query, Result, Step, Value, Verdict};

/// Runs the program when a step ends the episode, and puts the outcome in [`Step::verdict`].
///
/// Put it outside a [`StepLimit`](super::StepLimit), so that it sees the truncation.
#[derive(Debug)]
pub struct ValidateAtEnd<E> {
    env: E,
}

impl<E: Env> ValidateAtEnd<E> {
    /// Validates the episodes of `env`.
    pub fn new(env: E) -> Self {
        Self { env }
    }

    accessors!();
}

impl<E: Env> Env for ValidateAtEnd<E> {
    pass_on!(base, action_space, start);

    fn apply(&mut self, actions: &[Value], query: &Query) -> Result<Step> {
        let mut step = self.env.apply(actions, query)?;
        if step.terminated || step.truncated {
            // The actions have been taken, so an error here must not lose their reward.
            step.verdict = Some(self.validate().unwrap_or_else(|error| Verdict::NotRun(error.to_string())));
        }
        Ok(step)
    }

    fn fork(&mut self) -> Result<Box<dyn Env>> {
        Ok(Box::new(ValidateAtEnd::new(self.env.fork()?)))
    }
}
