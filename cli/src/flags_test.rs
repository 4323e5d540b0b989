//! Guards the command line: what a released script says must keep its meaning.

use std::collections::BTreeSet;

use clap::{Arg, Command, CommandFactory};

/// One line for each way to spell an argument, and for each of its fixed values.
fn spellings(command: &str, argument: &Arg) -> Vec<String> {
    let longs = argument.get_long().into_iter().chain(argument.get_all_aliases().unwrap_or_default());
    let shorts = argument.get_short().into_iter().chain(argument.get_all_short_aliases().unwrap_or_default());
    let position = argument.get_index().map(|index| format!("#{index}"));
    let names = longs.map(|long| format!("--{long}")).chain(shorts.map(|short| format!("-{short}")));
    let shape = format!(
        "{}{}",
        if argument.get_action().takes_values() { " VALUE" } else { "" },
        if argument.is_required_set() { " (required)" } else { "" },
    );
    let mut lines = Vec::from_iter(names.chain(position).map(|name| format!("{command} {name}{shape}")));
    if let Some(first) = lines.first().cloned().filter(|_| argument.get_action().takes_values()) {
        lines.extend(
            argument.get_possible_values().iter().map(|value| format!("{first} = {}", value.get_name())),
        );
    }
    lines
}

fn lines_of(command: &Command) -> BTreeSet<String> {
    let is_own = |argument: &&Arg| {
        argument.get_id() != "help" && (!argument.is_global_set() || command.has_subcommands())
    };
    let own =
        command.get_arguments().filter(is_own).flat_map(|argument| spellings(command.get_name(), argument));
    let others = command.get_subcommands().filter(|other| other.get_name() != "help").flat_map(lines_of);
    own.chain([command.get_name().to_owned()]).chain(others).collect()
}

#[test]
fn the_flags_are_those_of_the_snapshot() {
    let mut command = super::Cli::command();
    command.build();
    let (now, recorded) =
        (lines_of(&command), BTreeSet::from_iter(include_str!("flags.txt").lines().map(String::from)));
    let missing_from = |these: &BTreeSet<String>, those: &BTreeSet<String>| {
        String::from_iter(those.difference(these).map(|line| format!("{line}\n")))
    };
    let (lost, new) = (missing_from(&now, &recorded), missing_from(&recorded, &now));
    assert!(lost.is_empty(), "scripts may rely on these, which have gone or changed:\n{lost}");
    assert!(new.is_empty(), "add these to cli/src/flags.txt:\n{new}");
}
