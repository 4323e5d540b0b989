//! What a recipe says of a compiler's arguments, to tell one entry from another. No object is made from this
//! reading. Words stay as they were written, since paths show in `__FILE__` and in debug information.

use std::path::Path;

use optgym_proto::{Digest, Result};

use crate::benchmark::compiler::Compiler;
use crate::benchmark::flags::{
    DROPPED, FOLDER_FLAGS, FOR_LINK, Word, is_link_input, is_unportable, level, listed, output, value_of,
    whole,
};
use crate::benchmark::{paths, words};
use crate::linked::unit::{self, Source};

// In these lists a `*` ends a prefix.

/// With one of these, GCC makes no object file.
const NO_OBJECT: &str =
    "-E -S -M -MM -fsyntax-only -### --version --help* -print-* --print-* -dumpversion -dumpmachine";
/// They change the code only through the preprocessor, or not at all.
const NO_MATTER: &str = "-D* -U* -I* -i* -x* -B* -g* -w -W* -Q* -R* --sysroot* --gcc-* -nostdinc* -pthread \
    -Xpreprocessor -fdiagnostics-* -fno-diagnostics-* -fno-color-* -fansi-escape-codes -fmessage-length* \
    -ferror-limit* -fcaret-* -fno-caret-* -fshow-* -fno-show-* -fdebug-* -ffile-prefix-map* -fmacro-prefix-map* \
    -ffile-compilation-dir* -frandom-seed* --driver-mode*";

pub(super) struct Arguments(Vec<Word>);

impl Arguments {
    /// Response files are looked for from `base`.
    pub fn read(words: &[String], base: &Path, compiler: &Compiler) -> Result<Self> {
        words::read(words, base, compiler).map(Self)
    }

    pub fn words(&self) -> &[Word] {
        &self.0
    }

    /// Whether GCC makes an object file of them. clang is asked instead.
    pub fn makes_objects(&self) -> bool {
        self.0.iter().all(|(flag, _)| !listed(NO_OBJECT, flag) && flag != "-")
    }

    /// Whether they make small objects, and leave the standard streams free. A build for debugging or for speed is
    /// left alone.
    pub fn is_for_policy(&self) -> bool {
        let is_stream = |path: &str| path == "-" || path.starts_with("/dev/") || path.starts_with("/proc/");
        self.makes_objects()
            && matches!(level(&self.0), Some("-Oz" | "-Os"))
            && !self.sources().into_iter().chain(self.output()).any(is_stream)
    }

    pub fn output(&self) -> Option<&str> {
        output(&self.0)
    }

    /// The C and C++ files among them.
    pub fn sources(&self) -> Vec<&str> {
        let is_wanted = |Source { path, language, .. }: &Source| {
            language.as_deref().map_or(paths::is_c_family(path), |name| matches!(name, "c" | "c++"))
                && !is_link_input(path)
        };
        unit::sources(&self.0)
            .into_iter()
            .filter(is_wanted)
            .map(|source| &*self.0[source.position].0)
            .collect()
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
            "-Ofast" if level(&self.0) == Some("-Ofast") => Some(("-ffast-math".to_owned(), None)),
            flag if !flag.starts_with('-') || listed(DROPPED, flag) || listed(FOR_LINK, flag) => None,
            "-r" => None,
            _ => Some(word.clone()),
        })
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
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(line: &str) -> Arguments {
        Arguments::read(&crate::text::words(line).unwrap(), Path::new("/"), &Compiler::Unknown).unwrap()
    }

    #[test]
    fn only_flags_that_shape_the_code_tell_builds_apart() {
        let line =
            "-DN=3 -I inc -Wall -g -O3 -fPIC -target riscv32 -MD -MF a.d -mllvm -x1 -o a.o -c a.c -lm -Ofast";
        assert_eq!(read(line).shaping(), ["-fPIC", "-mllvm -x1", "-ffast-math", "--target=riscv32"]);
        assert_eq!(read("-Ofast -O3 -fwrapv").shaping(), ["-fwrapv"]);
        assert_eq!(read("-D N=3 -UM -DP=/a").macros()[..2], ["-DN=3", "-UM"]);
        assert!(!read("-DP=/a").macros()[0].contains('/'));
    }
}
