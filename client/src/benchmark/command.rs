//! One run of a C or C++ compiler, as a build would make it.

use std::path::{Path, PathBuf};

use optgym_proto::{Error, Result};

use super::compiler::{Compiler, is_compiler};
use super::flags::{self, Origin, Sorted, Word, is_link_input, is_unportable, listed, value_of, whole};
use super::paths::{self, locate};
use super::precompiled::Precompiled;
use super::{cross, words};

/// Programs that run the command which follows them.
const LAUNCHERS: [&str; 9] =
    ["ccache", "sccache", "distcc", "icecc", "buildcache", "env", "time", "zig", "optgym"];

/// A command, without what only leads up to its compiler.
#[derive(Clone, Debug)]
pub(crate) struct Invocation {
    pub directory: PathBuf,
    pub compiler: Compiler,
    /// The compiler's name, without its folder.
    name: String,
    /// As they were written.
    arguments: Vec<String>,
}

/// Reads a command whose paths are relative to `base`.
pub(super) fn parse(words: &[String], base: &Path) -> Result<Invocation> {
    // Build tools print `cd DIR && cc ...` and `: && cc ... && :`.
    let (mut base, mut commands) = (base.to_owned(), Vec::new());
    for command in words.split(|word| word == "&&") {
        match command {
            [colon] if colon == ":" => {}
            [cd, folder] if cd == "cd" && commands.is_empty() => base = locate(&base, folder)?,
            command => commands.push(command),
        }
    }
    let is_operator = |word: &String| matches!(&**word, "|" | "||" | ";" | "<" | ">" | ">>" | "2>" | "2>&1");
    let words = match commands[..] {
        [words] if !words.iter().any(is_operator) => words,
        _ => {
            return Err(Error::invalid(
                "give one compiler command, with no pipe, redirection or second command",
            ));
        }
    };

    let is_assignment = |word: &str| !word.starts_with('-') && word.contains('=') && !word.starts_with('/');
    let start =
        words.iter().position(|word| !is_assignment(word) && !LAUNCHERS.contains(&program_name(word)));
    let Some((mut driver, mut arguments)) = start
        .and_then(|start| words[start..].split_first())
        .filter(|(driver, _)| !driver.starts_with(['-', '@']) && !paths::is_c_family(driver))
    else {
        return Err(Error::invalid("the command must start with a compiler, as in: cc -O2 a.c -lm"));
    };
    // These stand in for clang, unless a compiler follows.
    let launcher = words[..words.len() - arguments.len() - 1].last().map(|word| program_name(word));
    let mut compiler = Compiler::named(driver, &base);
    if matches!(launcher, Some("optgym" | "zig")) || program_name(driver).starts_with("optgym-") {
        compiler = Compiler::Clang;
        if let Some((first, rest)) =
            arguments.split_first().filter(|(first, _)| is_compiler(Path::new(first)))
        {
            (compiler, driver, arguments) = (Compiler::named(first, &base), first, rest);
        }
    }
    let driver = program_name(driver);
    if matches!(&*driver.to_ascii_lowercase(), "cl" | "clang-cl") {
        return Err(Error::unsupported(format!(
            "{driver} takes MSVC's flags; only GCC's and clang's are read"
        )));
    }
    Ok(Invocation { directory: base, compiler, name: driver.to_owned(), arguments: arguments.to_vec() })
}

impl Invocation {
    /// Whether it is a call that a driver made, which a tool that watches processes lists beside the driver's own.
    pub(super) fn is_internal(&self) -> bool {
        self.arguments.first().is_some_and(|first| first.starts_with("-cc1")) || self.name.starts_with("cc1")
    }

    /// Its flags in their usual spellings, with no question to a compiler.
    pub(super) fn known_flags(&self) -> Result<Vec<Word>> {
        words::pair_known(&self.arguments)
    }

    /// The flags that it has for `source`, and those that stand for what a cross GCC needs no flag for.
    pub(super) fn sorted(
        &self,
        source: Option<&Path>,
        unwanted: &[String],
        headers: &Precompiled,
    ) -> Result<Sorted> {
        if self.is_internal() {
            return Err(Error::unsupported("this is a compiler's internal command; give that of its driver"));
        }
        let (base, compiler) = (&self.directory, &self.compiler);
        let flags = headers.as_text(words::read(&self.arguments, base, compiler)?, base, compiler)?;
        let mut sorted = Sorted::new(&flags, base, Origin::Build, unwanted)?;
        sorted.level = Some(flags::level(&flags).unwrap_or("-O0").to_owned());
        (sorted.directory, sorted.compiler) = (Some(base.clone()), compiler.clone());
        if self.name.contains("++") {
            for (_, language) in sorted.sources.iter_mut().filter(|(path, _)| paths::extension(path) == "c") {
                language.get_or_insert("c++".into());
            }
            // Nothing else would show that object files need the C++ library.
            if sorted.link.iter().any(|word| is_link_input(word) || word.starts_with("-L")) {
                sorted.link.extend(["-lstdc++".into(), "-lm".into()]);
            }
        }
        // One command can compile and link several files, and then a database has an entry for each.
        if let Some(file) = source {
            let own = sorted.sources.iter().find(|(source, _)| source == file).or(sorted.sources.first());
            sorted.sources = vec![(file.to_owned(), own.and_then(|(_, language)| language.clone()))];
        }
        if sorted.target.is_none() {
            sorted.target = self.target()?;
            sorted.compile.extend(self.implied(&flags, &sorted)?);
        }
        Ok(sorted)
    }

    /// The machine that its compiler is for, unless that is this one.
    fn target(&self) -> Result<Option<String>> {
        let stated = self.compiler.identity()?.map(|identity| identity.target);
        Ok(cross_target(&self.name)
            .or(stated.filter(|triple| !is_native(&triple.split('-').collect::<Vec<_>>()))))
    }

    fn implied(&self, flags: &[Word], sorted: &Sorted) -> Result<Vec<String>> {
        let Some(target) = &sorted.target else { return Ok(Vec::new()) };
        if !self.compiler.is_gcc()? {
            return Ok(Vec::new());
        }
        let is_cxx = sorted.sources.iter().any(|(path, language)| match language {
            Some(name) => name == "c++",
            None => paths::is_c_family(path) && !matches!(&*paths::extension(path), "c" | "i"),
        });
        let (kept, language) = (words::pair_known(&sorted.compile)?, if is_cxx { "c++" } else { "c" });
        cross::flags(&self.compiler, target, (flags, &kept), &self.directory, language)
    }

    /// Its arguments for clang: word for word if it is clang's, and otherwise without what only GCC takes.
    pub(super) fn for_clang(&self, sorted: &Sorted, unwanted: &[String]) -> Result<Vec<String>> {
        let (base, unwanted) = (&self.directory, unwanted.join(" "));
        let is_clang = self.compiler.identity()?.is_some_and(|identity| identity.is_clang);
        let all = words::pair(&words::expand(&self.arguments, base)?, &self.compiler)?;
        let is_kept = |(word, _): &&Word| match word.starts_with('-') {
            true => !listed(&unwanted, word) && (is_clang || !is_unportable(word)),
            // A link's other inputs may be yet to be built.
            false => !is_link_input(word) || base.join(word).exists(),
        };
        let mut words = Vec::from_iter(self.name.contains("++").then(|| "--driver-mode=g++".to_owned()));
        if !all.iter().any(|word| value_of(word, "--target=").or_else(|| value_of(word, "-target")).is_some())
        {
            words.extend(sorted.target.iter().map(|target| format!("--target={target}")));
            words.extend(self.implied(&all, sorted)?);
        }
        let is_there = |word: &String| word.strip_prefix('@').is_none_or(|file| base.join(file).exists());
        match all.iter().all(|word| is_kept(&word)) && self.arguments.iter().all(is_there) {
            true => words.extend_from_slice(&self.arguments),
            false => words.extend(all.iter().filter(is_kept).flat_map(whole)),
        }
        Ok(words)
    }
}

fn program_name(word: &str) -> &str {
    let name = word.rsplit(['/', '\\']).next().unwrap_or(word);
    name.strip_suffix(".exe").unwrap_or(name)
}

/// The triple in a name such as `arm-none-eabi-gcc-12`, unless it is this machine's.
fn cross_target(driver: &str) -> Option<String> {
    let parts: Vec<_> = driver.split('-').collect();
    let at =
        parts.iter().rposition(|part| matches!(*part, "gcc" | "g++" | "cc" | "c++" | "clang" | "clang++"))?;
    let triple = &parts[..at];
    let is_system = |part: &&str| matches!(*part, "linux" | "none" | "elf" | "eabi" | "mingw32" | "wasi");
    (triple == ["avr"] || triple.iter().skip(1).any(is_system) && !is_native(triple))
        .then(|| triple.join("-"))
}

fn is_native(triple: &[&str]) -> bool {
    triple.first() == Some(&std::env::consts::ARCH) && triple.contains(&"linux")
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Shows a command as `sources | compile flags | link flags | target`.
    fn sorted(line: &str) -> Result<String> {
        // What an installed compiler adds is for the tests that have one.
        let command = parse(&crate::text::words(line)?, Path::new("/p"))?;
        let command = Invocation { compiler: Compiler::Unknown, ..command };
        let sorted = command.sorted(None, &["-fodd*".into()], &Precompiled::default())?;
        let sources = sorted.sources.iter().map(|(path, language)| {
            format!(
                "{}{}",
                path.display(),
                language.as_ref().map_or(String::new(), |name| format!(":{name}"))
            )
        });
        let parts = [sources.collect(), sorted.compile, sorted.link, Vec::from_iter(sorted.target)];
        Ok(parts.map(|part| part.join(" ")).join("|"))
    }

    #[test]
    fn each_word_goes_where_it_belongs() {
        for (line, expected) in [
            ("cc -O2 -Iinc a.c b.c -lm -o prog", "/p/a.c /p/b.c|-I /p/inc|-lm|"),
            ("CCACHE_DIR=/c ccache /bin/gcc -c -MD -MT a.o -MF a.d -oa.o -flto=auto a.c", "/p/a.c|||"),
            (
                "cd sub && cc -D N=3 -pthread ../a.c x.o -L lib -l z && :",
                "/p/a.c|-D N=3 -pthread|-pthread /p/sub/x.o -L/p/sub/lib -lz|",
            ),
            (
                "gcc -Wall -Werror -Wno-int-conversion -fno-tree-loop-im --param a=1 -fwrapv a.c",
                "/p/a.c|-Wno-int-conversion -fwrapv||",
            ),
            ("gcc -Ofast -fplan9-extensions -fodd=1 a.c", "/p/a.c|-ffast-math -fplan9-extensions||"),
            ("clang -x c++ a.inc -x none b.c -target riscv32", "/p/a.inc:c++ /p/b.c|||riscv32"),
            ("cc -Ofast -O3 -fdebug-compilation-dir . -DX a.c", "/p/a.c|-fdebug-compilation-dir . -DX||"),
            (
                "optgym cc clang -Wp,-Ib --include-directory=a -iprefix /q/ -iwithprefix r --output=o --compile a.c",
                "/p/a.c|-I /p/a -idirafter /q/r -I /p/b||",
            ),
            ("cc -Wa,-I,as,--noexecstack -Xassembler -Ias --coverage a.c", "/p/a.c|-Wa,--noexecstack||"),
            ("g++-12 a.c b.cpp", "/p/a.c:c++ /p/b.cpp|||"),
            (
                "arm-none-eabi-gcc -mcpu=cortex-m3 --specs=nano.specs a.c",
                "/p/a.c|-mcpu=cortex-m3||arm-none-eabi",
            ),
            ("afl-clang-fast -Wl,-z,now -Wl,-Map=a.map a.c", "/p/a.c||-Wl,-z,now|"),
            (
                "clang -Xclang -include-pch -Xclang h.h.pch -Xclang -include -Xclang h.h a.c",
                "/p/a.c|-include h.h||",
            ),
            (r#"cc -Iinc\sub "-DS=\"a b\"" src\a.c"#, r#"/p/src/a.c|-I /p/inc/sub -DS="a b"||"#),
        ] {
            assert_eq!(sorted(line).unwrap(), expected, "{line}");
        }
    }

    #[test]
    fn what_is_not_one_compilation_is_refused() {
        for (line, cause) in [
            ("", "must start with a compiler"),
            ("a.c -lm", "must start with a compiler"),
            ("cc a.c && ./a.out", "one compiler command"),
            ("cc a.c > log", "one compiler command"),
            ("cc a.c -I", "-I needs a value"),
            ("cc -x c -", "standard input"),
            ("cc 'a.c", "quote"),
            ("cc @missing.rsp", "missing.rsp: no such file"),
            ("clang -cc1 -emit-obj a.c", "internal command"),
            ("clang -include-pch gone.pch a.c", "which header /p/gone.pch"),
            ("cl.exe /c a.c", "MSVC"),
        ] {
            let error = sorted(line).unwrap_err();
            assert!(error.message().contains(cause), "{line}: {error}");
        }
    }
}
