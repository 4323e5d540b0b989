//! A search strategy that is written in Python. Actions cross by name.

use std::sync::Arc;

use optgym::search::{Candidate, Context, CustomStrategy, Optimizer, Trial, TrialRng};
use optgym::{ActionSpace, Error, Result, Value};
use pyo3::prelude::*;
use rand::RngExt;

use crate::calls::{Callee, calling};

/// `strategy` is an `optgym._strategy.Driver`.
pub fn custom(name: &str, strategy: Py<PyAny>) -> CustomStrategy {
    let strategy = Arc::new(strategy);
    CustomStrategy::new(name, move || Outside { strategy: strategy.clone(), space: None, failure: None })
}

struct Outside {
    strategy: Arc<Py<PyAny>>,
    /// It is known from the first trial on.
    space: Option<ActionSpace>,
    /// The first exception, which the next trial ends the search with.
    failure: Option<Error>,
}

impl Outside {
    fn names(&self, actions: &[Value]) -> Vec<String> {
        self.space.iter().flat_map(|space| actions.iter().map(|action| space.name_of(action))).collect()
    }

    fn named(&self, candidate: &Candidate) -> (Vec<String>, f64) {
        (self.names(&candidate.actions), candidate.cost)
    }

    fn notify(&mut self, call: impl FnOnce(&Bound<'_, PyAny>) -> PyResult<()>) {
        let outcome = calling(Callee::Extension, |py| call(self.strategy.bind(py)));
        self.failure = self.failure.take().or(outcome.err());
    }

    fn propose(&mut self, context: &Context<'_>, seed: u64) -> Result<Trial> {
        let space = context.space.action_space();
        if self.space.is_none() {
            self.space = Some(space.clone());
            let all = (0..space.space.discrete_len().unwrap_or(0)).map(Value::from);
            let allowed = self.names(&Vec::from_iter(all.filter(|action| context.space.allows(action))));
            let arguments = (allowed, self.names(context.space.baseline()));
            self.notify(|strategy| strategy.call_method1("begin", arguments).map(drop));
        }
        self.failure.clone().map_or(Ok(()), Err)?;
        let arguments = (context.number, context.fraction, self.named(context.best), seed);
        let names: Vec<String> =
            calling(Callee::Extension, |py| self.strategy.call_method1(py, "ask", arguments)?.extract(py))?;
        let mut actions = names.iter().map(|name| space.action(name)).collect::<Result<Vec<_>>>()?;
        // What it shares with the best is known to work, and need not be measured again.
        let shared = actions.iter().zip(&context.best.actions).take_while(|(own, best)| own == best).count();
        let rest = actions.split_off(shared.min(actions.len().saturating_sub(1)));
        Ok(Trial::new(&actions, rest))
    }
}

impl Optimizer for Outside {
    fn ask(&mut self, context: &Context<'_>, mut rng: TrialRng) -> Trial {
        self.propose(context, rng.random()).unwrap_or_else(|error| {
            self.failure = Some(error.clone());
            Trial::failing(error)
        })
    }

    fn tell(&mut self, number: u64, candidate: Option<Candidate>) {
        let arguments = (number, candidate.map(|candidate| self.named(&candidate)));
        self.notify(|strategy| strategy.call_method1("tell", arguments).map(drop));
    }

    fn roll_back(&mut self, best: &Candidate) {
        let arguments = (self.named(best),);
        self.notify(|strategy| strategy.call_method1("roll_back", arguments).map(drop));
    }
}
