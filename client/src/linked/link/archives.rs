//! Making inputs of the members that a link takes from its archives. The linker says which, under `--trace`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use object::read::archive::ArchiveFile;

use super::reading::NAMED_BY_SCRIPT;
use super::{Arg, Input, Link, script};
use crate::benchmark::flags::value_of;
use crate::linked::unit::BITCODE_MAGIC;

/// A file of a trace, and the member if it is an archive's. GNU ld writes `(a.a)b.o`, and the others `a.a(b.o)`.
fn parse(line: &str) -> Vec<(&str, Option<&str>)> {
    // Either name may hold brackets itself, so each reading is a candidate.
    let splits = |text, bracket| {
        str::match_indices(text, bracket).map(move |(at, _)| (&text[..at], Some(&text[at + 1..])))
    };
    let gnu = line.strip_prefix('(').into_iter().flat_map(|rest| splits(rest, ')'));
    let other = line.strip_suffix(')').into_iter().flat_map(|rest| splits(rest, '('));
    gnu.chain(other).chain([(line, None)]).collect()
}

/// What the linker loaded, in order, by canonical path.
type Trace = Vec<(PathBuf, Option<String>)>;

fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or_default()
}

/// Puts those members before the archive's first word. An archive that has no others goes, or else under
/// `--whole-archive` they would come twice.
pub(super) fn take_members(link: &mut Link, trace: &str) {
    let existing = |(path, member): (&str, Option<&str>)| {
        Some((link.directory.join(path).canonicalize().ok()?, member.map(|name| file_name(name).to_owned())))
    };
    let trace: Trace = trace.lines().filter_map(|line| parse(line).into_iter().find_map(existing)).collect();
    // Whether each archive that has been seen is still needed.
    let mut needed = BTreeMap::new();
    for arg in std::mem::take(&mut link.args) {
        let archive = archive_of(&arg, &link.directory, &trace);
        let is_needed = archive.is_none_or(|(word, path)| {
            *needed.entry(path).or_insert_with_key(|path: &PathBuf| !take_from(link, &word, path, &trace))
        });
        link.args.extend(is_needed.then_some(arg));
    }
}

/// The archive that an argument may name, as the linker knows it and by its canonical path.
fn archive_of(arg: &Arg, directory: &Path, trace: &Trace) -> Option<(String, PathBuf)> {
    let word = match arg {
        Arg::Driver(words) => (words[0].clone(), words.get(1).cloned()),
        Arg::Linker(word) => (word.clone(), None),
        _ => return None,
    };
    let Some(library) = value_of(&word, "-l") else {
        return Some((
            word.0.clone(),
            directory.join(&word.0).canonicalize().ok().filter(|path| path.is_file())?,
        ));
    };
    let name = library.strip_prefix(':').map_or(format!("lib{library}.a"), str::to_owned);
    let (path, _) = trace.iter().find(|(path, _)| path.ends_with(&name))?;
    Some((path.to_string_lossy().into_owned(), path.clone()))
}

/// Returns whether it has taken every member.
fn take_from(link: &mut Link, word: &str, path: &Path, trace: &Trace) -> bool {
    let Some((mut loaded, count)) = loaded_members(path, trace) else { return false };
    // A link of merged bitcode must know of all other bitcode.
    if !loaded.iter().any(|(_, member)| member.unit.is_some() || member.object.starts_with(BITCODE_MAGIC)) {
        return false;
    }
    let is_named = |member: &Input| {
        script::names_file(
            &link.script,
            &[word, &member.name, &format!("{word}:{}", member.name), &format!("{word}:")],
        )
    };
    if loaded.iter().any(|(_, member)| is_named(member)) {
        let units = loaded.into_iter().filter_map(|(_, member)| member.unit);
        link.left_alone.extend(units.map(|unit| (unit.source, NAMED_BY_SCRIPT.into())));
        return false;
    }
    let is_all = loaded.len() == count;
    link.has_members = true;
    loaded.sort_by_key(|(position, _)| *position);
    for (_, member) in loaded {
        link.args.push(Arg::Input(link.inputs.len()));
        link.inputs.push(member);
    }
    is_all
}

/// The members that were loaded, each with its place in the trace, and how many the archive has.
fn loaded_members(path: &Path, trace: &Trace) -> Option<(Vec<(usize, Input)>, usize)> {
    let file = std::fs::read(path).ok()?;
    let members: Vec<_> = ArchiveFile::parse(&*file).ok()?.members().collect::<Result<_, _>>().ok()?;
    let mut by_name = BTreeMap::<_, Vec<_>>::new();
    for member in &members {
        let name = std::str::from_utf8(member.name()).ok()?;
        by_name.entry(file_name(name)).or_default().push((name, member));
    }
    let mut loaded = Vec::new();
    for (short, twins) in by_name {
        // A thin archive's members are files, and GNU ld names them as such.
        let own_file =
            |name: &str| path.with_file_name(name).canonicalize().ok().filter(|_| members[0].is_thin());
        let own_files: Vec<_> = twins.iter().filter_map(|(name, _)| own_file(name)).collect();
        let is_theirs = |(file, member): &(PathBuf, Option<String>)| match member {
            Some(member) => file == path && member == short,
            None => own_files.contains(file),
        };
        let positions: Vec<_> = (0..trace.len()).filter(|&at| is_theirs(&trace[at])).collect();
        // Where only some members of one name were loaded, nothing says which. They stay in the archive.
        for (&position, (name, member)) in
            positions.iter().zip(&twins).filter(|_| positions.len() >= twins.len())
        {
            let input = match own_file(name) {
                Some(own) => Input::new(name, Some(own.clone()), &std::fs::read(own).ok()?),
                None => Input::new(name, None, member.data(&*file).ok()?),
            };
            loaded.push((position, input));
        }
    }
    Some((loaded, members.len()))
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_line_of_a_trace_is_read_in_each_linkers_way() {
        for line in ["(my (old) lib/a.a)b.o", "my (old) lib/a.a(b.o)"] {
            assert!(super::parse(line).contains(&("my (old) lib/a.a", Some("b.o"))), "{line}");
        }
        assert_eq!(super::parse("b.o"), [("b.o", None)]);
    }
}
