//! What GCC offers, which is its table less what this GCC lacks or does already.

use std::collections::BTreeMap;
use std::path::Path;

use optgym_proto::Result;

use super::PROFILE_USE;
use crate::benchmark::flags::listed;
use crate::linked::choices::{Choice, Choices, Scope};
use crate::linked::menu::{Filter, Menu, Row, rows};
use crate::linked::objective::Objective;
use crate::linked::unit::{Unit, tool};

const FOR_SIZE: &str = include_str!("gcc-size.txt");
const FOR_SPEED: &str = include_str!("gcc-speed.txt");
/// A profile fits only the code of the level that it was made at.
pub(super) const LEVEL_FOR_SPEED: &str = "-O3";
/// The flags that a level turns on, and a target may turn off.
const OF_LEVELS: &str = "auto-inc-dec branch-count-reg caller-saves code-hoisting combine-stack-adjustments compare-elim \
    cprop-registers crossjumping defer-pop delayed-branch expensive-optimizations forward-propagate gcse \
    guess-branch-probability hoist-adjacent-loads if-conversion if-conversion2 ipa-ra \
    isolate-erroneous-paths-dereference lra-remat move-loop-invariants omit-frame-pointer optimize-sibling-calls \
    peephole2 reorder-blocks reorder-blocks-and-partition schedule-insns schedule-insns2 shrink-wrap split-wide-types \
    store-merging strict-aliasing tree-loop-distribute-patterns tree-switch-conversion";
/// With one of these GCC turns no loop into a call of `memset`, which its list of settings does not show.
const FREESTANDING: &str = "-ffreestanding -fno-hosted -fno-builtin";
const LOOP_PATTERNS: &str = "tree-loop-distribute-patterns";
const ON: &str = "[enabled]";
const OFF: &str = "[disabled]";

/// A flag's name, without its value or its `no-`.
fn name_of(flag: &str) -> String {
    let end = flag
        .match_indices('=')
        .nth(usize::from(flag.starts_with("--param=")))
        .map_or(flag.len(), |(at, _)| at);
    flag[..end].replacen("-fno-", "-f", 1).replacen("-mno-", "-m", 1)
}

/// Whether a command leaves this flag to be chosen. One that turns it off, or gives it a value, may have a reason.
pub(super) fn is_open(command: &[String], flag: &str) -> bool {
    let decides = |own: &String| match listed(FREESTANDING, own) {
        true => name_of(flag) == format!("-f{LOOP_PATTERNS}"),
        false => (listed("-fno-* -mno-*", own) || own.contains('=')) && name_of(own) == name_of(flag),
    };
    !command.iter().any(decides)
}

/// What each option is under a unit's flags, by its name.
pub(super) struct Settings(BTreeMap<String, String>);

impl Settings {
    pub fn of(compiler: &Path, directory: &Path, flags: &[String]) -> Result<Self> {
        let help = ["-Q", "--help=optimizers", "--help=params", "--help=target"];
        let listing = tool(compiler, directory).args(flags).args(help).run()?.stdout;
        let setting = |line: &str| {
            let mut words = line.split_whitespace();
            Some((
                name_of(words.next().filter(|word| word.starts_with('-'))?),
                words.last().unwrap_or_default().to_owned(),
            ))
        };
        Ok(Self(String::from_utf8_lossy(&listing).lines().filter_map(setting).collect()))
    }

    /// The flag that says what holds already, if GCC lists it.
    fn own(&self, flag: &str) -> Option<String> {
        let name = name_of(flag);
        Some(match self.0.get(&name)?.as_str() {
            ON => name,
            OFF => format!("{}no-{}", &name[..2], &name[2..]),
            value => format!("{name}={value}"),
        })
    }

    /// The attribute that gives one function these `flags`. Its unit has those of its `command`, and `unit_flags`.
    ///
    /// An attribute sets the level's flags afresh, and so turns on again what the target or `-ffreestanding` has
    /// turned off, at times for a reason: `-fipa-ra` is wrong for Thumb-1. So it says that those are off.
    pub fn attribute(&self, command: &[String], unit_flags: &[String], flags: &[String]) -> String {
        let is_off = |name: &&str| self.0.get(&format!("-f{name}")).is_some_and(|state| state == OFF);
        let is_freestanding = command.iter().any(|flag| listed(FREESTANDING, flag));
        let off = OF_LEVELS.split_whitespace().filter(is_off).chain(is_freestanding.then_some(LOOP_PATTERNS));
        let off = off
            .map(|name| format!("-fno-{name}"))
            .filter(|flag| unit_flags.iter().all(|chosen| name_of(chosen) != name_of(flag)));
        format!(
            "optimize({})",
            off.chain(flags.iter().cloned()).map(|flag| format!("{flag:?}")).collect::<Vec<_>>().join(", ")
        )
    }

    /// The row without the values that would change nothing. Only `whole` rows have flags that GCC does not list. For
    /// speed, what holds depends on the start, so only the flags that GCC lacks go.
    fn narrow(&self, mut row: Row, level: &str, objective: Objective) -> Option<Row> {
        let is_for_speed = objective == Objective::Speed;
        let changes = |word: &String| {
            word != level && self.own(word).map_or(row.kind == "whole", |own| own != *word || is_for_speed)
        };
        let is_kept = row.kind == "advice" || is_for_speed && row.kind == "start";
        row.values.retain(|words| is_kept || words.iter().any(changes));
        (!row.values.is_empty()).then_some(row)
    }
}

/// `unit` stands for all. `is_open` says whether the build leaves a flag to be chosen.
pub(super) fn menu(
    unit: &Unit,
    objective: Objective,
    filter: Filter<'_>,
    is_open: impl Fn(&str) -> bool,
) -> Result<Menu> {
    let with = |more: &[String]| Settings::of(&unit.compiler, &unit.directory, &[&unit.flags, more].concat());
    let (settings, mut menu) = (with(&[])?, Menu::default());
    let rows = rows(if objective == Objective::Size { FOR_SIZE } else { FOR_SPEED }, filter);
    let mut rows: Vec<_> =
        rows.into_iter().filter_map(|row| settings.narrow(row, &unit.level, objective)).collect();
    let level = Choices::from_iter(
        (!matches!(&*unit.level, "-Os" | "-Oz")).then(|| Choice(Scope::Compile, "-Os".into())),
    );
    // A target may refuse to turn a flag on. It has no say in an attribute, so such a flag is not offered.
    let turns_on = |word: &String| settings.0.get(word).is_some_and(|state| state == OFF);
    let asked: Vec<_> =
        rows.iter().filter(|row| row.kind == "flag").flat_map(Row::words).filter(turns_on).collect();
    let granted = with(&asked)?;
    rows.iter_mut().for_each(|row| {
        row.values
            .retain(|words| !asked.contains(&words[0]) || granted.own(&words[0]).as_ref() == Some(&words[0]))
    });
    for row in rows.into_iter().filter(|row| !row.values.is_empty()) {
        if row.kind == "advice" {
            let is_wanted = objective == Objective::Size || is_open(&row.values[0][0]);
            menu.tradeoffs.extend(is_wanted.then(|| row.tradeoff()));
        } else if row.kind == "start" && objective == Objective::Speed {
            menu.starts
                .push(row.knob().0.remove(0).into_iter().filter(|choice| is_open(&choice.1)).collect());
        } else if row.kind == "start" {
            let usable = row.knob().0.remove(0).into_iter().filter(|Choice(_, word)| {
                is_open(word) && settings.own(word).is_some_and(|own| own != *word)
            });
            menu.starts.push(level.with(usable));
        } else if row.values.iter().flatten().all(|word| is_open(word)) {
            menu.knobs.push(row.knob());
            let own = row.words().first().and_then(|word| settings.own(word)).filter(|_| row.kind != "whole");
            let flags = own.map(|own| [row.words(), vec![own]].concat());
            menu.function_flags.extend(flags.clone().filter(|_| row.kind == "flag"));
            menu.unit_flags.extend(flags);
            menu.function_knobs.extend((row.kind == "flag").then_some(row.values));
        }
    }
    match objective {
        Objective::Size => menu.starts.push(level),
        Objective::Speed => menu.profile = Some(Choice(Scope::Compile, PROFILE_USE.into())),
    }
    Ok(menu)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_attribute_keeps_off_what_the_target_has_turned_off() {
        let attribute = |cpu: &str| {
            let (compiler, flags) =
                (Path::new("arm-none-eabi-gcc"), ["-Os", "-mthumb", cpu].map(String::from));
            Settings::of(compiler, Path::new("/"), &flags).unwrap().attribute(
                &flags,
                &[],
                &["-fno-gcse".into()],
            )
        };
        assert!(attribute("-mcpu=cortex-m0").contains("\"-fno-ipa-ra\""));
        assert!(
            !attribute("-mcpu=cortex-m4").contains("ipa-ra")
                && attribute("-mcpu=cortex-m4").ends_with("\"-fno-gcse\")")
        );
    }

    #[test]
    fn a_flag_and_its_opposite_have_one_name() {
        for (flag, name) in
            [("-fno-gcse", "-fgcse"), ("-fira-region=all", "-fira-region"), ("--param=a-b=1", "--param=a-b")]
        {
            assert_eq!(super::name_of(flag), name);
        }
    }
}
