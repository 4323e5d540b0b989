//! One table that both declares an environment's observations and computes them.

use std::collections::BTreeMap;

use optgym_proto::{ActionSpace, Description, ObservationSpace, Opaque, Result, Space, Value};

type Compute<S> = Box<dyn Fn(&mut S) -> Result<Value> + Send + Sync>;

/// Each observation, with the way to compute it from a session of the type `S`.
pub struct Observations<S> {
    description: Description,
    computations: Vec<Compute<S>>,
}

impl<S> Default for Observations<S> {
    fn default() -> Self {
        Self { description: Description::default(), computations: Vec::new() }
    }
}

impl<S> Observations<S> {
    /// Observations are described in the order in which they are added.
    pub fn add<V: Into<Value>>(
        &mut self,
        space: ObservationSpace,
        compute: impl Fn(&mut S) -> Result<V> + Send + Sync + 'static,
    ) {
        self.description.observations.push(space);
        self.computations.push(Box::new(move |session| compute(session).map(Into::into)));
    }

    /// Adds `ActionDescriptions`: a JSON object with a line for each action's name.
    pub fn add_action_descriptions(
        &mut self,
        describe: impl Fn(&mut S) -> Result<BTreeMap<String, String>> + Send + Sync + 'static,
    ) {
        const JSON: &str = "json://";
        let space =
            ObservationSpace::new("ActionDescriptions", Space::Opaque(JSON.into()), Opaque::new(JSON, "{}"));
        self.add(space, move |session| {
            Ok(Opaque::new(JSON, serde_json::json!(describe(session)?).to_string()))
        });
    }

    /// For the rewards, objectives and roles that rest on the observations. Only [`add`](Self::add) may change
    /// the observations themselves.
    pub fn description_mut(&mut self) -> &mut Description {
        &mut self.description
    }

    /// The description of an environment with these observations.
    pub fn describe(&self, action_spaces: Vec<ActionSpace>) -> Description {
        let mut description = self.description.clone();
        description.action_spaces = action_spaces;
        description
    }

    /// The observation called `name`.
    pub fn compute(&self, name: &str, session: &mut S) -> Result<Value> {
        self.computations[self.description.observation_index(name)?](session)
    }
}
