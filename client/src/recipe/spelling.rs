//! Giving `__FILE__` in a search the value that it has in the build.
//!
//! A benchmark's file is compiled in its own folder, under its bare name. A build may call it `../src/a.c` or give
//! its whole path, and each `assert` then holds a longer string, which counts as text.

use optgym_proto::Result;

use super::arguments::Arguments;
use crate::benchmark::Written;
use crate::benchmark::compiler::Compiler;
use crate::benchmark::paths::{relative, resolved, utf8};

/// The flags that map the benchmark's names for its source and headers to the build's.
pub(super) fn flags(Written { directory, file, arguments, .. }: &Written) -> Result<Vec<String>> {
    let (arguments, home) =
        (Arguments::read(arguments, directory, &Compiler::Clang)?, file.parent().unwrap_or(file));
    let located = |path: &str| resolved(&directory.join(path));
    let Some(source) = arguments.sources().into_iter().find(|source| located(source) == *file) else {
        return Ok(Vec::new());
    };
    let beside = source.rsplit_once('/').map_or(".", |(folder, _)| folder);
    let mut pairs = vec![(utf8(&relative(home, file))?.to_owned(), source.to_owned())];
    for folder in [beside].into_iter().chain(arguments.include_folders()) {
        let ours = format!("{}/", utf8(&relative(home, &located(folder)))?);
        if pairs.iter().all(|(known, _)| *known != ours) {
            pairs.push((ours, format!("{}/", folder.trim_end_matches('/'))));
        }
    }
    let own_maps = arguments.prefix_maps();
    let mapped = |path: String| {
        let longest =
            own_maps.iter().filter(|(old, _)| path.starts_with(old)).max_by_key(|(old, _)| old.len());
        longest.map_or(path.clone(), |(old, new)| format!("{new}{}", &path[old.len()..]))
    };
    // clang splits the flag at its first `=`.
    let pairs = pairs
        .into_iter()
        .map(|(ours, theirs)| (ours, mapped(theirs)))
        .filter(|(ours, _)| !ours.contains('='));
    let pairs: Vec<_> = pairs.collect();
    let is_needed = pairs.iter().any(|(ours, theirs)| ours != theirs);
    Ok(pairs
        .iter()
        .filter(|_| is_needed)
        .map(|(ours, theirs)| format!("-fmacro-prefix-map={ours}={theirs}"))
        .collect())
}
