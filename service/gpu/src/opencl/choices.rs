//! The state of an episode, and the actions that change it.

use std::collections::BTreeMap;

use optgym_proto::{ActionSpace, Result, Space};

use super::input::Input;
use crate::kernel::{Grid, Variables, source};

pub(super) const UNOPTIMISED: &str = "-cl-opt-disable";
/// The build that gives a kernel's parameters is also the reference, so the driver compiles it once.
pub(super) const REFERENCE: [&str; 2] = [UNOPTIMISED, "-cl-kernel-arg-info"];

/// The standard's build options that can change how fast a kernel is.
pub(super) const BUILD_OPTIONS: [&str; 7] = [
    "-cl-mad-enable",
    "-cl-no-signed-zeros",
    "-cl-denorms-are-zero",
    "-cl-finite-math-only",
    "-cl-unsafe-math-optimizations",
    "-cl-fast-relaxed-math",
    UNOPTIMISED,
];

/// Each axis of a work group, and the power of two up to which it can be set.
const AXES: [(&str, u32); 3] = [("x", 10), ("y", 5), ("z", 3)];
/// How many tunables the observation `choices` and the space `steps` have room for.
const SHOWN_TUNABLES: usize = 16;

#[derive(Clone)]
pub(super) enum Action {
    /// Leaves the work-group size to the driver.
    AnyGroup,
    Group {
        axis: usize,
        size: usize,
    },
    BuildOption {
        position: usize,
        is_on: bool,
    },
    Define(String, i64),
    /// Gives the tunable at this position the value that is `by` places further on in its list.
    Shift {
        position: usize,
        by: isize,
    },
}

impl std::fmt::Display for Action {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::AnyGroup => f.write_str("Leaves the work-group size to the driver"),
            Self::Group { axis, size } => {
                write!(f, "Makes the work group {size} wide along {}", AXES[*axis].0)
            }
            Self::BuildOption { is_on: true, .. } => f.write_str("Builds the kernel with this option"),
            Self::BuildOption { .. } => f.write_str("Builds the kernel without this option"),
            Self::Define(name, value) => write!(f, "Defines the macro {name} as {value}"),
            Self::Shift { position, by } => {
                write!(f, "Gives tunable {position} its {} value", if *by > 0 { "next" } else { "previous" })
            }
        }
    }
}

/// The actions of an episode. Those that do not concern tunables come first.
pub(super) struct ActionTable {
    name: &'static str,
    pub actions: Vec<(String, Action)>,
}

impl ActionTable {
    /// Each value of each tunable by name.
    pub fn settings(options: &[String], tunables: &BTreeMap<String, Vec<i64>>) -> Self {
        let mut actions = Self::common(options);
        for (name, values) in tunables {
            actions.extend(values.iter().map(|&v| (format!("{name}={v}"), Action::Define(name.clone(), v))));
        }
        Self { name: "settings", actions }
    }

    /// The same actions for every benchmark.
    pub fn steps(options: &[String]) -> Self {
        let mut actions = Self::common(options);
        for position in 0..SHOWN_TUNABLES {
            let shift = |(way, by)| (format!("tunable.{position}={way}"), Action::Shift { position, by });
            actions.extend([("next", 1), ("previous", -1)].map(shift));
        }
        Self { name: "steps", actions }
    }

    fn common(options: &[String]) -> Vec<(String, Action)> {
        let mut actions = vec![("local=auto".to_owned(), Action::AnyGroup)];
        for (axis, (name, most)) in AXES.into_iter().enumerate() {
            let sizes = (0..=most).map(|power| 1 << power);
            actions.extend(sizes.map(|size| (format!("local.{name}={size}"), Action::Group { axis, size })));
        }
        for (position, option) in options.iter().enumerate() {
            actions.push((option.clone(), Action::BuildOption { position, is_on: true }));
            actions.push((format!("{option}=off"), Action::BuildOption { position, is_on: false }));
        }
        actions
    }

    pub fn action_space(&self) -> ActionSpace {
        let names = self.actions.iter().map(|(name, _)| name.clone());
        ActionSpace::new(self.name, Space::NamedDiscrete(names.collect()))
    }
}

#[derive(Clone, PartialEq)]
pub(super) struct Choices {
    /// Of the tunables.
    pub values: Variables,
    /// The work-group size that was asked for.
    group: Option<[usize; 3]>,
    /// Whether each of the environment's build options is on.
    options: Vec<bool>,
}

impl Choices {
    pub fn new(input: &Input, options: usize) -> Self {
        let mut values = input.spec.variables(&input.bundle);
        values.retain(|name, _| input.spec.tunables.contains_key(name));
        Self { values, group: None, options: vec![false; options] }
    }

    /// The state after `action`, or `None` where that would change nothing, or break a condition of the manifest.
    pub fn after(&self, action: &Action, input: &Input, largest_group: usize) -> Result<Option<Self>> {
        let mut next = self.clone();
        match action {
            Action::AnyGroup => next.group = None,
            Action::Group { axis, size } => next.group.get_or_insert([1; 3])[*axis] = *size,
            Action::BuildOption { position, is_on } => next.options[*position] = *is_on,
            Action::Define(name, value) => drop(next.values.insert(name.clone(), *value)),
            Action::Shift { position, by } => next.values.extend(self.shifted(input, *position, *by)),
        }
        let has_effect = match action {
            Action::AnyGroup | Action::Group { .. } if input.kernel.is_none() => false,
            Action::Group { axis, .. } if *axis >= input.spec.global.len() => false,
            Action::AnyGroup | Action::Group { .. } => {
                next.grid(input, largest_group)? != self.grid(input, largest_group)?
            }
            _ if next == *self => false,
            _ => {
                input.kernel.is_none()
                    || input.spec.check(&input.bundle, &input.variables(&next.values)).is_ok()
            }
        };
        Ok(has_effect.then_some(next))
    }

    /// A value that is not in the list, as a flag can give, comes before its first.
    fn shifted(&self, input: &Input, position: usize, by: isize) -> Option<(String, i64)> {
        let (name, values) = input.spec.tunables.iter().nth(position)?;
        let at = values.iter().position(|value| *value == self.values[name]).map_or(-1, |at| at as isize);
        Some((name.clone(), *values.get(usize::try_from(at + by).ok()?)?))
    }

    /// A size that was asked for shrinks until it divides the grid and fits the device. A manifest's own stands.
    pub fn grid(&self, input: &Input, largest_group: usize) -> Result<Grid> {
        let Grid { global, local } = input.spec.grid(&input.variables(&self.values))?;
        let mut room = largest_group;
        let mut fit = |(&items, asked): (&usize, usize)| {
            let size = source::divisor(items, asked.min(room));
            room /= size;
            size
        };
        let local = local.or_else(|| Some(global.iter().zip(self.group?).map(&mut fit).collect()));
        Ok(Grid { global, local })
    }

    /// The benchmark's flags with the tunables, and then those of `options` that are on.
    pub fn flags(&self, input: &Input, options: &[String]) -> Vec<String> {
        let chosen = options.iter().zip(&self.options).filter(|(_, is_on)| **is_on);
        source::flags(input.unit(), &self.values)
            .into_iter()
            .chain(chosen.map(|(flag, _)| flag.clone()))
            .collect()
    }

    pub fn vector_len(options: usize) -> usize {
        AXES.len() + options + SHOWN_TUNABLES
    }

    /// The work-group size that was asked for, each build option, and the position of each tunable's value.
    pub fn vector(&self, input: &Input) -> Vec<i64> {
        let position = |(name, values): (&String, &Vec<i64>)| {
            values.iter().position(|value| *value == self.values[name]).map_or(-1, |at| at as i64)
        };
        let tunables =
            input.spec.tunables.iter().map(position).chain(std::iter::repeat(-1)).take(SHOWN_TUNABLES);
        let group = self.group.unwrap_or_default().map(|size| size as i64);
        group.into_iter().chain(self.options.iter().map(|&is_on| is_on.into())).chain(tunables).collect()
    }
}

/// Flags as one string of build options.
pub(super) fn line(flags: &[String]) -> String {
    let quoted = |flag: &String| match flag.split_once('=').filter(|_| flag.starts_with("-D")) {
        _ if !flag.contains(' ') => flag.clone(),
        Some((name, value)) => format!("{name}=\"{value}\""),
        None => format!("\"{flag}\""),
    };
    flags.iter().map(quoted).collect::<Vec<_>>().join(" ")
}
