//! From a compiler's arguments to flags with their values.

use std::path::Path;

use optgym_proto::{Error, Result};

use super::compiler::Compiler;
use super::flags::{FOLDER_FLAGS, HEADER_FLAGS, Word, is_link_input, is_source, listed};
use super::paths::{self, locate};
use crate::text;

const MAX_RESPONSE_FILES: usize = 64;
const MAX_RESPONSE_BYTES: u64 = 16 << 20;

// In these lists a `*` ends a prefix. They spare the compiler the commonest questions, and serve where there is none.

/// Flags whose value is the next word.
const TAKES_VALUE: &str = "-o -x -D -U -I -L -l -T -u -z -e -B -F -MF -MT -MQ -MJ -include -imacros \
    -include-pch -isystem -iquote -idirafter -iprefix -iwithprefix -iwithprefixbefore -isysroot -imultilib \
    --sysroot -target -arch -mllvm -Xclang -Xlinker -Xassembler -Xpreprocessor --param -specs --specs \
    -aux-info -dumpbase -dumpdir -dumpbase-ext --serialize-diagnostics -framework";
const STANDS_ALONE: &str = "-c -S -E -w -g -s -r -v -M -MM -MD -MMD -MP -pipe -pthread -shared -static -pedantic \
    -O* -D* -U* -I* -L* -W* -";
/// If one of these has a value, that never looks like a flag.
const SWITCHES: &str = "-f* -m* -g* -l* -i* -no*";

/// Long spellings, each with the short one.
const ALIASES: [(&str, &str); 15] = [
    ("--include-directory", "-I"),
    ("--include-directory-after", "-idirafter"),
    ("--include", "-include"),
    ("--imacros", "-imacros"),
    ("--include-prefix", "-iprefix"),
    ("--include-with-prefix", "-iwithprefix"),
    ("--include-with-prefix-after", "-iwithprefix"),
    ("--include-with-prefix-before", "-iwithprefixbefore"),
    ("--define-macro", "-D"),
    ("--undefine-macro", "-U"),
    ("--language", "-x"),
    ("--output", "-o"),
    ("--library-directory", "-L"),
    ("--for-linker", "-Xlinker"),
    ("--force-link", "-u"),
];
const PLAIN_ALIASES: [(&str, &str); 7] = [
    ("--compile", "-c"),
    ("--assemble", "-S"),
    ("--preprocess", "-E"),
    ("--optimize", "-O"),
    ("--write-dependencies", "-MD"),
    ("--write-user-dependencies", "-MMD"),
    ("--save-temps", "-save-temps"),
];

/// Replaces each `@FILE` by the words in that file.
pub(crate) fn expand(words: &[String], base: &Path) -> Result<Vec<String>> {
    expand_at_most(words, base, &mut { MAX_RESPONSE_FILES })
}

fn expand_at_most(words: &[String], base: &Path, files_left: &mut usize) -> Result<Vec<String>> {
    let mut expanded = Vec::new();
    for word in words {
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
        expanded.extend(expand_at_most(&inner, base, files_left)?);
    }
    Ok(expanded)
}

/// Each flag with the value that follows it, as `compiler` reads them.
pub(super) fn pair(words: &[String], compiler: &Compiler) -> Result<Vec<Word>> {
    pair_by(words, |flag, next| {
        if flag.contains('=') || listed(STANDS_ALONE, flag) || next.starts_with('-') && listed(SWITCHES, flag)
        {
            return Ok(false);
        }
        let is_input = is_source(Path::new(next)) || is_link_input(next);
        Ok(compiler.takes_value(flag)?.unwrap_or(!next.starts_with('-') && !is_input))
    })
}

/// As [`pair`], for a reader that cares only for flags that are known to take a value.
pub(super) fn pair_known(words: &[String]) -> Result<Vec<Word>> {
    pair_by(words, |_, _| Ok(false))
}

fn pair_by(words: &[String], takes: impl Fn(&str, &str) -> Result<bool>) -> Result<Vec<Word>> {
    let (mut pairs, mut words) = (Vec::new(), words.iter().peekable());
    while let Some(word) = words.next() {
        let is_known = listed(TAKES_VALUE, word);
        let has_value = match words.peek() {
            Some(next) => is_known || word.starts_with('-') && word != "--" && takes(word, next)?,
            None if is_known => return Err(Error::invalid(format!("the flag {word} needs a value"))),
            None => false,
        };
        pairs.push((word.clone(), words.next_if(|_| has_value).cloned()));
    }
    Ok(pairs)
}

/// The flags of a command, each in its usual spelling. Response files are looked for from `base`.
pub(crate) fn read(words: &[String], base: &Path, compiler: &Compiler) -> Result<Vec<Word>> {
    let (mut plain, mut passed_on) = (Vec::new(), Vec::new());
    let names_files =
        |flag: &str| FOLDER_FLAGS.iter().chain(&HEADER_FLAGS).any(|name| flag.starts_with(name));
    let mut pairs = pair(&expand(words, base)?, compiler)?.into_iter().map(respell).peekable();
    // What the driver passes on to the preprocessor comes after the driver's own.
    while let Some((flag, value)) = pairs.next() {
        match (flag.as_str(), value) {
            ("" | "--", _) => {}
            ("-Xclang" | "-Xpreprocessor", Some(inner)) if names_files(&inner) => {
                let value = pairs.next_if(|(next, _)| *next == flag && listed(TAKES_VALUE, &inner));
                passed_on.push((inner, value.and_then(|(_, value)| value)));
            }
            (_, None) if flag.starts_with("-Wp,") && flag.split(',').any(names_files) => {
                passed_on.extend(pair_known(&flag.split(',').skip(1).map(String::from).collect::<Vec<_>>())?);
            }
            (_, value) => plain.push((flag, value)),
        }
    }
    plain.extend(passed_on);

    let mut prefix = String::new();
    plain.retain_mut(|(flag, value)| {
        let mut joined = |name| flag.strip_prefix(name).map(|rest| value.take().unwrap_or(rest.to_owned()));
        if let Some(start) = joined("-iprefix") {
            prefix = start;
            return false;
        }
        let before = joined("-iwithprefixbefore").map(|end| ("-I", end));
        if let Some((name, end)) = before.or_else(|| Some(("-idirafter", joined("-iwithprefix")?))) {
            (*flag, *value) = (name.into(), Some(format!("{prefix}{end}")));
        }
        true
    });
    Ok(plain)
}

fn respell((flag, value): Word) -> Word {
    let (name, joined) = flag.split_once('=').map_or((&*flag, None), |(name, value)| (name, Some(value)));
    let short =
        |aliases: &[(&str, &'static str)]| aliases.iter().find(|alias| alias.0 == name).map(|alias| alias.1);
    match (short(&ALIASES), short(&PLAIN_ALIASES), value) {
        (Some(short), _, value) => (short.into(), value.or(joined.map(String::from))),
        (_, Some("-O"), _) => (format!("-O{}", joined.unwrap_or_default()), None),
        (_, Some(short), _) => (short.into(), None),
        (_, _, Some(value)) if matches!(name, "--std" | "--stdlib") => {
            (format!("{}={value}", &name[1..]), None)
        }
        (_, _, value) => (flag, value),
    }
}
