//! What can be seen of a state, and the rewards and the objective that rest on that.

use optgym_proto::{
    Bounds, Error, Formula, Goal, Objective, ObservationSpace, Range, Result, RewardSpace, Sequence, Space,
};
use optgym_runtime::Observations;

use super::choices::{self, Choices};
use super::devices;
use super::session::Session;
use crate::kernel::Grid;
use crate::kernel::run::{self, Runnable};

/// `options` is the number of build options that actions turn on and off.
pub(super) fn all(options: usize) -> Observations<Session> {
    let text = |name| ObservationSpace::new(name, Space::TEXT, "");
    let texts =
        |name| ObservationSpace::new(name, Space::StringSequence(Range::at_least(0)), Vec::<String>::new());
    let sizes = |name| {
        let space = Space::IntSequence(Sequence { length: Range::new(0, 3), element: Range::at_least(1) });
        ObservationSpace::new(name, space, Vec::<i64>::new())
    };
    let len = Choices::vector_len(options);
    let vector = Space::IntBox(Bounds::uniform(&[len], -1, i64::MAX));

    let mut all = Observations::<Session>::default();
    all.add(ObservationSpace::new("choices", vector, vec![0_i64; len]), |session| {
        Ok(session.choices.vector(&session.input))
    });
    all.add(text("source").platform_dependent(), |session| session.source());
    all.add(text("build_options"), |session| Ok(choices::line(&session.flags())));
    all.add(sizes("global_size"), |session| session.sizes(|grid| grid.global));
    all.add(sizes("local_size").platform_dependent(), |session| {
        session.sizes(|grid| grid.local.unwrap_or_default())
    });
    all.add(text("device").platform_dependent(), |session| Ok(devices::shown(&session.env.runner.device)));
    all.add(texts("devices").platform_dependent(), |session| {
        Ok(session.env.devices.iter().map(devices::shown).collect::<Vec<_>>())
    });
    all.add(texts("sources").nondeterministic().platform_dependent(), |session| {
        session.last_run().map(|_| session.sources.to_vec())
    });
    run::add_observations(&mut all);

    let description = all.description_mut();
    description.rewards.push(RewardSpace::new("runtime", "runtime", Formula::Gain));
    description.rewards.push(RewardSpace::new("runtime_share", "runtime", Formula::Normalized));
    description.objectives.push(Objective::new("runtime", Goal::Minimize));
    let outputs = [("cl", "source"), ("txt", "build_options")];
    description.roles.outputs = outputs.map(|(extension, name)| (extension.into(), name.into())).into();
    all.add_action_descriptions(|session| {
        Ok(session.table.actions.iter().map(|(name, action)| (name.clone(), action.to_string())).collect())
    });
    all
}

impl Session {
    fn sizes(&self, pick: fn(Grid) -> Vec<usize>) -> Result<Vec<i64>> {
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
}
