//! Working under ccache and sccache, which key an object by its preprocessed source and know nothing of recipes.

use std::io::Write;
use std::path::Path;

use optgym_proto::{Digest, Error, Result};

const CACHES: [&str; 2] = ["ccache", "sccache"];

/// Whether a word names a program that runs the compiler which follows it.
pub(super) fn is_launcher(word: &Path) -> bool {
    word.file_name().is_some_and(|name| CACHES.iter().chain(&["distcc", "icecc"]).any(|known| name == *known))
}

/// Whether a cache has started this process, under its own name or through a link.
pub(super) fn is_under_cache() -> bool {
    let parent = std::fs::read_link(format!("/proc/{}/exe", std::os::unix::process::parent_id()));
    parent.is_ok_and(|program| CACHES.iter().any(|name| program.ends_with(name)))
}

/// Adds a line that changes with `state` to preprocessed source, which is in `output` or else in `stdout`.
///
/// The line names a header that does not exist. ccache then cannot key the object by its headers alone, as it would
/// otherwise do without running the preprocessor, and miss a change of recipe.
pub(super) fn mark(state: Digest, output: Option<&str>, stdout: &mut Vec<u8>) -> Result<()> {
    let line = format!("\n# 1 \"/optgym/recipe/{state}\"\n");
    match output.filter(|output| *output != "-") {
        Some(path) => {
            let file = std::fs::File::options().append(true).open(path);
            file.and_then(|mut file| file.write_all(line.as_bytes())).map_err(|error| Error::io(path, error))
        }
        None => stdout.write_all(line.as_bytes()).map_err(|error| Error::io("standard output", error)),
    }
}
