//! What a compiler's arguments mean for a recipe. Words stay as they were written, since paths show in
//! `__FILE__` and in debug information.

use std::path::Path;

use optgym_proto::{Digest, Result};

use crate::benchmark::flags::{
    DROPPED, FOLDER_FLAGS, FOR_LINK, is_link_input, is_unportable, listed, paired,
};
use crate::benchmark::paths;

// In these lists a `*` ends a prefix.

/// With one of these, clang makes no object file.
const NO_OBJECT: &str = "-E -S -M -MM -emit-llvm -emit-ast -fsyntax-only -### --version --help* -help -print-* \
    --print-* -dumpversion -dumpmachine --analyze --precompile --preprocess --assemble -cc1*";
/// Their work is done by the passes that a recipe replaces, or they describe the object in another file.
const INCOMPATIBLE: &str = "-flto* -fsanitize=* -fsanitize-coverage* -fprofile-generate* -fprofile-use* \
    -fprofile-instr-* -fprofile-sample-* -fprofile-arcs -fauto-profile* -fcs-profile-* --coverage -coverage \
    -ftest-coverage -pg -p -finstrument-function* -fmemory-profile* -fpass-plugin* -fembed-bitcode* \
    -gsplit-dwarf* -fstack-usage -O0 -Og";
/// They change the code only through the preprocessor, or not at all.
const NO_MATTER: &str = "-D* -U* -I* -i* -x* -B* -g* -w -W* -Q* -R* --sysroot* --gcc-* -nostdinc* -pthread \
    -Xpreprocessor -fdiagnostics-* -fno-diagnostics-* -fno-color-* -fansi-escape-codes -fmessage-length* \
    -ferror-limit* -fcaret-* -fno-caret-* -fshow-* -fno-show-* -fdebug-* -ffile-prefix-map* -fmacro-prefix-map* \
    -ffile-compilation-dir* -frandom-seed* --driver-mode*";
/// They write what the plain run has written already.
const SIDE_FILES: &str = "-M* -Wp,-M* --serialize-diagnostics -save-temps* -v -H -ftime-*";

/// A flag with its value, if that is a word of its own, or a file.
type Word = (String, Option<String>);

pub(super) struct Arguments(Vec<Word>);

/// A C or C++ file among the arguments.
pub(super) struct Source<'a> {
    pub position: usize,
    pub path: &'a str,
    /// What `-x` says it is.
    language: Option<&'a str>,
}

fn whole((flag, value): &Word) -> impl Iterator<Item = String> {
    [flag.clone()].into_iter().chain(value.clone())
}

fn value_of<'a>((flag, value): &'a Word, name: &str) -> Option<&'a str> {
    flag.strip_prefix(name).map(|joined| value.as_deref().unwrap_or(joined))
}

impl Arguments {
    /// Response files are looked for from `base`.
    pub fn read(words: &[String], base: &Path) -> Result<Self> {
        paired(words, base).map(Self)
    }

    fn last(&self, list: &str) -> Option<&str> {
        self.0.iter().rev().map(|(flag, _)| flag.as_str()).find(|flag| listed(list, flag))
    }

    /// Standard input can be read only once, so a command that uses it does not count.
    pub fn makes_objects(&self) -> bool {
        let is_stream = |path: &str| path == "-" || path.starts_with("/dev/") && !Path::new(path).is_file();
        self.last(NO_OBJECT).is_none()
            && !self.0.iter().any(|(word, _)| is_stream(word) || word == "/dev/stdin")
            && !self.output().is_some_and(|path| is_stream(path) || path == "/dev/stdout")
    }

    pub fn links(&self) -> bool {
        self.last("-c --compile").is_none()
    }

    pub fn output(&self) -> Option<&str> {
        let named = |word| value_of(word, "--output=").or_else(|| value_of(word, "-o"));
        self.0.iter().rev().find_map(named)
    }

    pub fn level(&self) -> &str {
        self.last("-O*").unwrap_or("-O0")
    }

    /// A flag with which no recipe can be applied.
    pub fn obstacle(&self) -> Option<&str> {
        let is_cancelled = |flag: &str| match flag {
            "-O0" | "-Og" => self.last("-O*") != Some(flag),
            _ => flag.starts_with("-flto") && self.last("-flto* -fno-lto") == Some("-fno-lto"),
        };
        self.0
            .iter()
            .map(|(flag, _)| flag.as_str())
            .find(|flag| listed(INCOMPATIBLE, flag) && !is_cancelled(flag))
    }

    pub fn sources(&self) -> Vec<Source<'_>> {
        let (mut sources, mut language) = (Vec::new(), None);
        for (position, word) in self.0.iter().enumerate() {
            if let Some(name) = value_of(word, "-x") {
                language = Some(name).filter(|&name| name != "none");
            } else if !word.0.starts_with('-')
                && language.map_or(paths::is_c_family(&word.0), |name| matches!(name, "c" | "c++"))
                && !is_link_input(&word.0)
            {
                sources.push(Source { position, path: &word.0, language });
            }
        }
        sources
    }

    pub fn include_folders(&self) -> impl Iterator<Item = &str> {
        self.0.iter().filter_map(|word| FOLDER_FLAGS.iter().find_map(|name| value_of(word, name)))
    }

    /// The starts of paths that are to be replaced in `__FILE__`, and what by.
    pub fn prefix_maps(&self) -> Vec<(&str, &str)> {
        let map =
            |word| value_of(word, "-fmacro-prefix-map=").or_else(|| value_of(word, "-ffile-prefix-map="));
        self.0.iter().filter_map(|word| map(word)?.split_once('=')).collect()
    }

    /// What to compile with: no files, outputs, optimisation level or linker flags.
    fn compiling(&self) -> impl Iterator<Item = Word> {
        self.0.iter().filter_map(|word| match word.0.as_str() {
            "-Ofast" => Some(("-ffast-math".to_owned(), None)),
            flag if !flag.starts_with('-') || listed(DROPPED, flag) || listed(FOR_LINK, flag) => None,
            flag if listed("--output=* --compile -r", flag) => None,
            _ => Some(word.clone()),
        })
    }

    /// The flags with which to compile `source`. Without one, `-x` stays where it is.
    pub fn compile_flags(&self, source: Option<&Source<'_>>) -> Vec<String> {
        let kept = self.compiling().filter(|word| source.is_none() || !word.0.starts_with("-x"));
        let stated = source.and_then(|source| source.language).map(|name| format!("-x{name}"));
        kept.flat_map(|word| whole(&word).collect::<Vec<_>>()).chain(stated).collect()
    }

    /// The flags that shape the code, in one spelling, with the target last.
    pub fn shaping(&self) -> Vec<String> {
        let (mut flags, mut target) = (Vec::new(), None);
        for word in self.compiling() {
            if let Some(triple) = value_of(&word, "--target=").or_else(|| value_of(&word, "-target")) {
                target = Some(format!("--target={triple}"));
            } else if !listed(NO_MATTER, &word.0) && !is_unportable(&word.0) {
                flags.push(whole(&word).collect::<Vec<_>>().join(" "));
            }
        }
        flags.into_iter().chain(target).collect()
    }

    /// The `-D` and `-U` flags. A value that may be a path is hashed, to keep it out of the recipe.
    pub fn macros(&self) -> Vec<String> {
        let shown = |word: &Word| {
            let (kind, text) =
                ["-D", "-U"].into_iter().find_map(|kind| Some((kind, value_of(word, kind)?)))?;
            Some(match text.split_once('=').filter(|(_, value)| value.contains('/')) {
                Some((name, value)) => format!("{kind}{name}=#{:.8}", Digest::of([value])),
                None => format!("{kind}{text}"),
            })
        };
        self.0.iter().filter_map(shown).collect()
    }

    /// The command again, quietly, with objects in the places of some sources.
    pub fn relink(&self, objects: &[(&Source<'_>, String)]) -> Vec<String> {
        let mut words = vec!["-w".to_owned(), "-Qunused-arguments".to_owned()];
        for (position, word) in self.0.iter().enumerate() {
            match objects.iter().find(|(source, _)| source.position == position) {
                Some((source, object)) => {
                    words.extend(["-xnone".into(), object.clone()]);
                    words.extend(source.language.map(|name| format!("-x{name}")));
                }
                None if listed(SIDE_FILES, &word.0) => {}
                None => words.extend(whole(word)),
            }
        }
        words
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(line: &str) -> Arguments {
        Arguments::read(&crate::text::words(line).unwrap(), Path::new("/")).unwrap()
    }

    #[test]
    fn only_flags_that_shape_the_code_tell_builds_apart() {
        let line =
            "-DN=3 -I inc -Wall -g -O3 -fPIC -target riscv32 -MD -MF a.d -mllvm -x1 -o a.o -c a.c -lm -Ofast";
        assert_eq!(read(line).shaping(), ["-fPIC", "-mllvm -x1", "-ffast-math", "--target=riscv32"]);
        assert_eq!(read("-D N=3 -UM -DP=/a").macros()[..2], ["-DN=3", "-UM"]);
        assert!(!read("-DP=/a").macros()[0].contains('/'));
    }

    #[test]
    fn a_later_flag_can_lift_an_obstacle() {
        for (line, expected) in [
            ("-O0 -O2", None),
            ("-O2 -O0", Some("-O0")),
            ("-flto=thin -fno-lto", None),
            ("-fno-lto -flto", Some("-flto")),
            ("-fsanitize=address", Some("-fsanitize=address")),
        ] {
            assert_eq!(read(line).obstacle(), expected, "{line}");
        }
    }
}
