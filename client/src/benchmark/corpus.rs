//! MLGO's corpus: modules of bitcode from before any pass, each with the command that compiled it.

use std::path::{Path, PathBuf};

use optgym_proto::bundle::{Bundle, Profile};
use optgym_proto::{Error, Result};
use serde::{Deserialize, Serialize};

use super::flags::listed;
use super::gather::MAX_BYTES;
use super::paths;
use crate::files;

pub(crate) const DESCRIPTION: &str = "corpus_description.json";
const MAX_COMMAND_BYTES: u64 = 16 << 20;
/// What an extraction leaves in the place of a command that its user has to fill in.
const UNSPECIFIED: &str = "<UNSPECIFIED>";

// In these lists a `*` ends a prefix. What they name is no part of making an object of IR, or names a file that a
// corpus does not have.

const DROPPED_WITH_VALUE: &str = "-o -x -D -U -I -MT -include -imacros -isystem -iquote -idirafter -isysroot \
    -internal-isystem -internal-externc-isystem -include-pch -resource-dir -dependency-file -ivfsoverlay \
    -split-dwarf-file -split-dwarf-output -stack-usage-file -opt-record-file -serialize-diagnostic-file \
    -coverage-notes-file -coverage-data-file -dumpdir";
const DROPPED: &str = "-cc1 -emit-* -S -D* -U* -I* -W* -R* -MP -sys-header-deps -fembed-bitcode* -flto* -fthinlto-index=* \
    -fprofile-sample-use* -fprofile-instrument-use* -fprofile-remapping-file=* -fprofile-list=* -fmodule-map-file=* \
    -fmodule-file=* -fsanitize-ignorelist=* -fsanitize-system-ignorelist=* -ftime-trace* -fcolor-diagnostics \
    -coverage-notes-file=* -coverage-data-file=* -fcrash-diagnostics-dir=*";

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Description {
    /// Paths from its folder, without `.bc`.
    pub modules: Vec<String>,
    #[serde(default)]
    pub has_thinlto: bool,
    /// The command of every module, in the place of each one's own.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub global_command_override: Option<Vec<String>>,
}

impl Description {
    /// `None` if `folder` is no corpus.
    pub(super) fn of(folder: &Path) -> Result<Option<Self>> {
        let path = folder.join(DESCRIPTION);
        if !path.is_file() {
            return Ok(None);
        }
        let invalid = |error| {
            Error::invalid_benchmark(format!("{}: not a corpus description: {error}", path.display()))
        };
        serde_json::from_str(&paths::read_text(&path, MAX_BYTES)?).map(Some).map_err(invalid)
    }

    pub(super) fn files(&self) -> impl Iterator<Item = String> {
        self.modules.iter().map(|module| format!("{module}.bc"))
    }
}

/// The description that lists a module, whose path is given without `.bc`.
fn description_with(module: &Path) -> Result<Option<(PathBuf, Description)>> {
    let Some(folder) = module.ancestors().skip(1).find(|folder| folder.join(DESCRIPTION).is_file()) else {
        return Ok(None);
    };
    let lists_it =
        |found: &Description| found.modules.iter().any(|name| paths::normal(&folder.join(name)) == module);
    Ok(Description::of(folder)?.filter(lists_it).map(|description| (folder.join(DESCRIPTION), description)))
}

/// The arguments of `clang -cc1` that make an object of a module.
pub(crate) fn for_module(words: impl IntoIterator<Item = String>) -> Vec<String> {
    let (mut words, mut kept) = (words.into_iter(), Vec::<String>::new());
    while let Some(word) = words.next() {
        let is_input = !word.starts_with('-') && (paths::is_c_family(&word) || paths::is_ir(&word));
        if word == "-mllvm" || word == "-main-file-name" {
            kept.extend([word].into_iter().chain(words.next()));
        } else if listed(DROPPED_WITH_VALUE, &word) {
            words.next();
        } else if !listed(DROPPED, &word) && !is_input {
            kept.push(word);
        }
    }
    kept
}

/// Gives the module at `path`, which is the first unit of `bundle`, its command, if it has one. Returns whether it has.
pub(super) fn attach(bundle: &mut Bundle, path: &Path) -> Result<bool> {
    let module = paths::normal(&path.with_extension(""));
    let (own, described) = (files::with_suffix(&module, ".cmd"), description_with(&module)?);
    let (file, words) = match &described {
        Some((file, Description { global_command_override: Some(words), .. })) => (file, words.clone()),
        None if !own.is_file() => return Ok(false),
        _ => {
            let text = paths::read_text(&own, MAX_COMMAND_BYTES)?;
            let words = text.trim_end_matches(['\r', '\n']).split_terminator('\0');
            (&own, words.map(String::from).collect())
        }
    };
    let refuse = |why: &str| Err(Error::invalid_benchmark(format!("{}: {why}", file.display())));
    if words.iter().any(|word| word == UNSPECIFIED) {
        return refuse("its global_command_override has yet to be filled in");
    } else if words.first().is_none_or(|first| first != "-cc1") {
        // A file of that name beside a module that is in no corpus may be anything.
        return if described.is_some() {
            refuse("a module's command is -cc1 and its arguments")
        } else {
            Ok(false)
        };
    }

    let mut command = for_module(words);
    let level = command.iter().rev().find(|word| word.starts_with("-O"));
    let is_small = level.is_some_and(|level| level == "-Oz" || level == "-Os");
    bundle.profile = if is_small { Profile::Size } else { Profile::Speed };
    if described.is_some_and(|(_, description)| description.has_thinlto) {
        let index = paths::read(&files::with_suffix(&module, ".thinlto.bc"), MAX_BYTES)?;
        let name = Path::new(&bundle.units[0].directory).join("index.thinlto.bc");
        bundle.files.insert(paths::utf8(&name)?.to_owned(), index.into());
        command.extend(
            ["-fthinlto-index=index.thinlto.bc", "-mllvm", "-thinlto-assume-merged"].map(String::from),
        );
    }
    // A command that is nothing but `-cc1` is one too.
    command.extend(command.is_empty().then(|| "-O0".into()));
    bundle.units[0].command = command;
    Ok(true)
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_what_makes_an_object_of_ir_is_kept() {
        let line = "-cc1 -triple x -emit-obj -main-file-name a.c -D N=1 -DM -I /gone -Oz -mllvm -Dodd -fembed-bitcode=all \
            -fprofile-instrument-use-path=/gone -o a.o -x c ../a.c";
        let kept = super::for_module(line.split(' ').map(String::from));
        assert_eq!(kept.join(" "), "-triple x -main-file-name a.c -Oz -mllvm -Dodd");
    }
}
