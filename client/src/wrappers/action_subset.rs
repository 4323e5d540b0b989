use std::sync::Arc;

use crate::{ActionSpace, Benchmark, Env, Error, Query, Result, Space, Step, Value};

/// Offers only some of an environment's named actions, numbered from 0.
///
/// The space and its actions keep their names, so what is found under a subset replays without it.
#[derive(Debug)]
pub struct ActionSubset<E> {
    env: E,
    view: Arc<View>,
}

#[derive(Clone, Debug)]
enum Choice {
    Only(Vec<String>),
    Without(Vec<String>),
}

/// The part of the space `whole` that a choice leaves.
#[derive(Debug)]
struct View {
    choice: Choice,
    whole: ActionSpace,
    part: ActionSpace,
}

impl View {
    fn new(choice: Choice, whole: &ActionSpace) -> Self {
        let all = whole.space.names().unwrap_or_default();
        let positions: Vec<_> = match &choice {
            Choice::Only(names) => {
                names.iter().filter_map(|name| all.iter().position(|n| n == name)).collect()
            }
            Choice::Without(names) => (0..all.len()).filter(|&at| !names.contains(&all[at])).collect(),
        };
        let names = positions.iter().map(|&at| all[at].clone()).collect();
        let space = match whole.space {
            Space::Commandline(_) => Space::Commandline(names),
            _ => Space::NamedDiscrete(names),
        };
        Self { choice, whole: whole.clone(), part: ActionSpace::new(&whole.name, space) }
    }
}

impl<E: Env> ActionSubset<E> {
    /// Keeps these actions, in this order.
    pub fn only(env: E, names: impl IntoIterator<Item = impl AsRef<str>>) -> Result<Self> {
        Self::new(env, names, Choice::Only)
    }

    /// Keeps all actions but these.
    pub fn without(env: E, names: impl IntoIterator<Item = impl AsRef<str>>) -> Result<Self> {
        Self::new(env, names, Choice::Without)
    }

    fn new(
        env: E,
        names: impl IntoIterator<Item = impl AsRef<str>>,
        choice: fn(Vec<String>) -> Choice,
    ) -> Result<Self> {
        let whole = env.action_space();
        if whole.space.names().is_none() {
            return Err(Error::unsupported(format!(
                "the actions of {} have no names to pick by",
                whole.name
            )));
        }
        let mut exact = Vec::new();
        for name in names {
            let action = whole.action(name.as_ref())?;
            if let Value::String(pipeline) = &action {
                return Err(Error::invalid(format!(
                    "{pipeline:?} is a pipeline, and a subset is of named actions"
                )));
            }
            let name = whole.name_of(&action);
            if !exact.contains(&name) {
                exact.push(name);
            }
        }
        let view = Arc::new(View::new(choice(exact), whole));
        if view.part.space.discrete_len() == Some(0) {
            return Err(Error::invalid(format!("the subset leaves none of the actions of {}", whole.name)));
        }
        Ok(Self { env, view })
    }

    /// A reset, a step or a session parameter can change the actions.
    fn follow_space(&mut self) {
        if self.view.whole != *self.env.action_space() {
            self.view = Arc::new(View::new(self.view.choice.clone(), self.env.action_space()));
        }
    }

    accessors!();
}

impl<E: Env> Env for ActionSubset<E> {
    pass_on!(base);

    fn action_space(&self) -> &ActionSpace {
        &self.view.part
    }

    fn start(&mut self, benchmark: Option<Benchmark>) -> Result<Value> {
        let observation = self.env.start(benchmark)?;
        self.follow_space();
        Ok(observation)
    }

    fn apply(&mut self, actions: &[Value], query: &Query) -> Result<Step> {
        // The caller chose from the space as it last was, so the names are what carries over.
        let seen = self.view.clone();
        self.follow_space();
        let in_whole = |action: &Value| {
            if !seen.part.space.contains(action.as_scoped().map_or(action, |(member, _)| member)) {
                let (shown, count) = (action.to_json(), seen.part.space.discrete_len().unwrap_or(0));
                return Err(Error::invalid(format!("{shown} is not one of the subset's {count} actions")));
            }
            self.env.action_space().action(&seen.part.name_of(action))
        };
        let actions = actions.iter().map(in_whole).collect::<Result<Vec<_>>>()?;
        let step = self.env.apply(&actions, query)?;
        self.follow_space();
        Ok(step)
    }

    fn fork(&mut self) -> Result<Box<dyn Env>> {
        Ok(Box::new(ActionSubset { env: self.env.fork()?, view: self.view.clone() }))
    }
}
