//! Sorting a C compiler's arguments into sources, compile flags and link flags.

use std::path::{Path, PathBuf};

use optgym_proto::{Error, Result};

use super::paths::{self, locate, utf8};
use crate::text;

pub(crate) const FOLDER_FLAGS: [&str; 4] = ["-I", "-isystem", "-iquote", "-idirafter"];
pub(super) const HEADER_FLAGS: [&str; 2] = ["-include", "-imacros"];
/// Flags whose value is some other file that the compiler reads.
pub(super) const DATA_FLAGS: [&str; 4] =
    ["-fprofile-instr-use=", "-fprofile-sample-use=", "-fsanitize-ignorelist=", "-fsanitize-blacklist="];
const MAX_RESPONSE_FILES: usize = 64;
const MAX_RESPONSE_BYTES: u64 = 16 << 20;

// In these lists a `*` ends a prefix.

/// Flags whose value is the next word.
const TAKES_VALUE: &str = "-o -x -D -U -I -L -l -T -u -z -e -B -F -MF -MT -MQ -MJ -include -imacros \
    -include-pch -isystem -iquote -idirafter -iprefix -iwithprefix -iwithprefixbefore -isysroot -imultilib \
    --sysroot -target -arch -mllvm -Xclang -Xlinker -Xassembler -Xpreprocessor --param -specs --specs \
    -aux-info -dumpbase -dumpdir -dumpbase-ext --serialize-diagnostics -framework";
/// What to produce and how to optimise it, which are the environment's to choose.
pub(crate) const DROPPED: &str = "-o* -c -S -E -M* -O* -emit-llvm -fsyntax-only -flto* -fno-lto -ffat-lto-objects \
    -fno-fat-lto-objects -fuse-linker-plugin -fno-use-linker-plugin -fwhole-program* \
    -fvirtual-function-elimination -fsplit-lto-unit -Wp,-M* -save-temps* -pipe -v -### -H -gsplit-dwarf* \
    -fstack-usage -ftime-report* -ftime-trace* -fsave-optimization-record* -fcolor-diagnostics \
    -fdiagnostics-color* -aux-info -dumpbase* -dumpdir --serialize-diagnostics -include-pch -shared \
    -Wl,-Map* -Wl,--Map* -Wl,--dependency-file*";
pub(crate) const FOR_LINK: &str = "-l* -L* -T* -Wl,* -Xlinker -u -z -e -s -static* -rdynamic -pie -no-pie -nostdlib \
    -nostdlib++ -nostartfiles -nodefaultlibs -nolibc -fuse-ld=* --ld-path=* -rtlib=* --rtlib=* -framework";
const FOR_BOTH: &str = "-pthread -fopenmp* -m32 -m64 -mx32 -stdlib=* -fsanitize=* -fno-sanitize=* \
    --coverage -fprofile-arcs -fprofile-generate* -fprofile-instr-generate* -pg";
/// Folders of a toolchain, which stay where they are.
const TOOLCHAIN_FOLDERS: [&str; 4] = ["--sysroot", "-isysroot", "--gcc-toolchain", "-B"];

pub(crate) fn listed(list: &str, flag: &str) -> bool {
    let mut entries = list.lines().filter(|line| !line.starts_with('#')).flat_map(str::split_whitespace);
    entries.any(|entry| entry.strip_suffix('*').map_or(entry == flag, |prefix| flag.starts_with(prefix)))
}

/// Whether a build's flag can only make another compiler refuse code that the build's own accepts.
pub(crate) fn is_unportable(flag: &str) -> bool {
    let name = flag.split('=').next().unwrap_or(flag);
    let positive = match name.split_at_checked(2) {
        Some((kind, rest)) => format!("{kind}{}", rest.strip_prefix("no-").unwrap_or(rest)),
        None => return false,
    };
    // `-Wno-…` stays, since it can turn off an error.
    let is_warning = flag.starts_with("-W") && !listed("-Wno-* -Wa,* -Wp,* -Wl,*", flag);
    is_warning || listed("-pedantic* --pedantic*", flag) || listed(include_str!("gcc-only.txt"), &positive)
}

/// Where arguments come from.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Origin {
    /// They were written for optgym, so they suit its compiler and name no sources.
    User,
    /// They are from a build, whose compiler may be another.
    Build,
}

/// Arguments by their use. Paths in them are absolute, so lists from different folders can be joined.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct Sorted {
    /// Each source, with the language that `-x` gave it.
    pub sources: Vec<(PathBuf, Option<String>)>,
    pub compile: Vec<String>,
    /// In order, with the object files and archives.
    pub link: Vec<String>,
    pub target: Option<String>,
}

impl Sorted {
    /// Sorts `words`, whose paths are relative to `base`, leaving out the flags that `unwanted` lists.
    pub fn new(words: &[String], base: &Path, origin: Origin, unwanted: &[String]) -> Result<Self> {
        let mut files_left = MAX_RESPONSE_FILES;
        let mut words = without_precompiled_headers(expand(words, base, &mut files_left)?).into_iter();
        let (mut sorted, mut language, unwanted) = (Self::default(), None, unwanted.join(" "));
        while let Some(word) = words.next() {
            if !word.starts_with('-') {
                sorted.add_operand(&word, base, origin, &language)?;
                continue;
            }
            let no_value = || Error::invalid(format!("the flag {word} needs a value"));
            let value = listed(TAKES_VALUE, &word).then(|| words.next().ok_or_else(no_value)).transpose()?;
            let value_of = |name: &str| {
                let joined = word.strip_prefix(name)?;
                Some(value.as_deref().unwrap_or(joined.strip_prefix('=').unwrap_or(joined)))
            };
            let absolute = |path: &str| Ok(utf8(&locate(base, path)?)?.to_owned());
            let whole = || [word.clone()].into_iter().chain(value.clone());
            let first_of =
                |names: &[&'static str]| names.iter().find_map(|&name| Some((name, value_of(name)?)));

            if word == "-" {
                return Err(Error::invalid("the source cannot come from standard input; name a file"));
            } else if listed(&unwanted, &word) || origin == Origin::Build && is_unportable(&word) {
            } else if listed(DROPPED, &word) {
                sorted.compile.extend((word == "-Ofast").then(|| "-ffast-math".to_owned()));
            } else if let Some((_, target)) = first_of(&["--target=", "-target"]) {
                sorted.target = Some(target.to_owned());
            } else if let Some(name) = value_of("-x").filter(|_| origin == Origin::Build) {
                language = (name != "none").then(|| name.to_owned());
            } else if let Some((name, folder)) = first_of(&FOLDER_FLAGS) {
                sorted.compile.extend([name.to_owned(), absolute(folder)?]);
            } else if let Some((name, header)) = first_of(&HEADER_FLAGS) {
                // A header that is not here is looked for in the include folders.
                let is_here = locate(base, header)?.is_file();
                sorted
                    .compile
                    .extend([name.to_owned(), if is_here { absolute(header)? } else { header.into() }]);
            } else if let Some((name, file)) = first_of(&DATA_FLAGS) {
                sorted.compile.push(format!("{name}{}", absolute(file)?));
            } else if let Some((name, folder)) = first_of(&TOOLCHAIN_FOLDERS) {
                let flag =
                    format!("{name}{}{}", if name.starts_with("--") { "=" } else { "" }, absolute(folder)?);
                sorted.compile.push(flag.clone());
                sorted.link.push(flag);
            } else if let Some(folder) = value_of("-L") {
                sorted.link.push(format!("-L{}", absolute(folder)?));
            } else if let Some(library) = value_of("-l") {
                sorted.link.push(format!("-l{library}"));
            } else if let Some(script) = value_of("-T").filter(|script| base.join(script).is_file()) {
                sorted.link.extend(["-T".to_owned(), absolute(script)?]);
            } else if word.starts_with("-Wl,") || word == "-Xlinker" {
                let anchor = |file: &str| base.join(file).is_file().then(|| absolute(file)).transpose();
                whole().try_for_each(|word| map_pieces(&word, anchor).map(|word| sorted.link.push(word)))?;
            } else if listed(FOR_LINK, &word) {
                sorted.link.extend(whole());
            } else {
                sorted.link.extend(listed(FOR_BOTH, &word).then(whole).into_iter().flatten());
                sorted.compile.extend(whole());
            }
        }
        Ok(sorted)
    }

    fn add_operand(
        &mut self,
        word: &str,
        base: &Path,
        origin: Origin,
        language: &Option<String>,
    ) -> Result<()> {
        let is_source =
            |path: &Path| paths::is_c_family(path) || paths::is_ir(path) || paths::extension(path) == "s";
        if origin == Origin::User && !is_link_input(word) {
            if is_source(Path::new(word)) {
                return Err(Error::invalid(format!(
                    "{word} is among the flags; list it as a source instead"
                )));
            }
            // It is the value of a flag that only the compiler knows.
            self.compile.push(word.to_owned());
            return Ok(());
        }
        for path in paths::matches(base, word)? {
            if is_source(&path) || language.is_some() && !is_link_input(word) {
                self.sources.push((path, language.clone()));
            } else if !matches!(&*paths::extension(&path), "h" | "hh" | "hpp") {
                self.link.push(utf8(&path)?.to_owned());
            }
        }
        Ok(())
    }
}

/// Whether `word` names an object file or a library.
pub(crate) fn is_link_input(word: &str) -> bool {
    matches!(&*paths::extension(word), "o" | "obj" | "a" | "so") || word.contains(".so.")
}

/// Rewrites the parts of a linker argument, such as `-Wl,--script=x.ld,-z,now`, for which `map` has a text.
pub(super) fn map_pieces(word: &str, mut map: impl FnMut(&str) -> Result<Option<String>>) -> Result<String> {
    let separator = if word.starts_with("-Wl,") { ',' } else { '\0' };
    let mut pieces: Vec<String> = Vec::new();
    for piece in word.split(separator) {
        let start = if piece.starts_with('-') { piece.find('=').map_or(piece.len(), |at| at + 1) } else { 0 };
        let (flag, value) = piece.split_at(start);
        // A library's own name is often that of a file which the last build left.
        let is_name =
            pieces.last().map_or("", String::as_str).ends_with("-soname") || flag.ends_with("-soname=");
        let mapped = if value.is_empty() || is_name { None } else { map(value)? };
        pieces.push(format!("{flag}{}", mapped.as_deref().unwrap_or(value)));
    }
    Ok(pieces.join(","))
}

/// The words as they were written, but with response files read, and each flag with a value that follows it.
pub(crate) fn paired(words: &[String], base: &Path) -> Result<Vec<(String, Option<String>)>> {
    let mut words =
        without_precompiled_headers(expand(words, base, &mut { MAX_RESPONSE_FILES })?).into_iter();
    let mut next = || {
        words.next().map(|word| (word.clone(), listed(TAKES_VALUE, &word).then(|| words.next()).flatten()))
    };
    Ok(std::iter::from_fn(&mut next).collect())
}

/// Replaces each `@FILE` by the words in that file.
fn expand(words: &[String], base: &Path, files_left: &mut usize) -> Result<Vec<String>> {
    let mut expanded = Vec::new();
    for word in words.iter().filter(|word| !word.is_empty()) {
        let Some(name) = word.strip_prefix('@') else {
            expanded.push(word.clone());
            continue;
        };
        let path = locate(base, name)?;
        // CMake names a module map for every C++20 file, and writes it only during the build.
        if paths::extension(&path) == "modmap" && !path.exists() {
            continue;
        }
        let too_many =
            || Error::invalid(format!("{name}: there are over {MAX_RESPONSE_FILES} response files"));
        *files_left = files_left.checked_sub(1).ok_or_else(too_many)?;
        let inner =
            text::words(&paths::read_text(&path, MAX_RESPONSE_BYTES)?).map_err(|e| e.context(name))?;
        expanded.extend(expand(&inner, base, files_left)?);
    }
    Ok(expanded)
}

/// CMake gives clang a precompiled header and its text through `-Xclang`. Only the text is any use here.
fn without_precompiled_headers(mut words: Vec<String>) -> Vec<String> {
    let is_wrapped =
        |w: &[String]| w[0] == "-Xclang" && w[2] == "-Xclang" && listed("-include -include-pch", &w[1]);
    while let Some(at) = words.windows(4).position(is_wrapped) {
        words.remove(at + 2);
        words.remove(at);
    }
    words
}
