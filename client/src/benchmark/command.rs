//! One run of a C or C++ compiler, as a build would make it.

use std::path::Path;

use optgym_proto::{Error, Result};

use super::flags::{Origin, Sorted, is_link_input};
use super::paths::{self, locate};

/// Programs that run the command which follows them.
const LAUNCHERS: [&str; 9] =
    ["ccache", "sccache", "distcc", "icecc", "buildcache", "env", "time", "zig", "optgym"];

/// Reads a command whose paths are relative to `base`.
pub(super) fn parse(words: &[String], base: &Path, unwanted: &[String]) -> Result<Sorted> {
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
    let Some((driver, arguments)) = start
        .and_then(|start| words[start..].split_first())
        .filter(|(driver, _)| !driver.starts_with(['-', '@']) && !paths::is_c_family(driver))
    else {
        return Err(Error::invalid("the command must start with a compiler, as in: cc -O2 a.c -lm"));
    };
    let driver = program_name(driver);
    if matches!(&*driver.to_ascii_lowercase(), "cl" | "clang-cl") {
        return Err(Error::unsupported(format!(
            "{driver} takes MSVC's flags; only GCC's and clang's are read"
        )));
    }

    let mut sorted = Sorted::new(arguments, &base, Origin::Build, unwanted)?;
    sorted.target = sorted.target.or_else(|| cross_target(driver));
    if driver.contains("++") {
        for (_, language) in sorted.sources.iter_mut().filter(|(path, _)| paths::extension(path) == "c") {
            language.get_or_insert("c++".into());
        }
        // Nothing else would show that object files need the C++ library.
        if sorted.link.iter().any(|word| is_link_input(word) || word.starts_with("-L")) {
            sorted.link.extend(["-lstdc++".into(), "-lm".into()]);
        }
    }
    Ok(sorted)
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
    let is_native = triple.first() == Some(&std::env::consts::ARCH) && triple.contains(&"linux");
    (triple == ["avr"] || triple.iter().skip(1).any(is_system) && !is_native).then(|| triple.join("-"))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Shows a command as `sources | compile flags | link flags | target`.
    fn sorted(line: &str) -> Result<String> {
        let sorted = parse(&crate::text::words(line)?, Path::new("/p"), &["-fodd*".into()])?;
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
            ("g++-12 a.c b.cpp", "/p/a.c:c++ /p/b.cpp|||"),
            (
                "arm-none-eabi-gcc -mcpu=cortex-m3 --specs=nano.specs a.c",
                "/p/a.c|-mcpu=cortex-m3||arm-none-eabi",
            ),
            ("afl-clang-fast -Wl,-z,now -Wl,-Map=a.map a.c", "/p/a.c||-Wl,-z,now|"),
            (
                "clang -Xclang -include-pch -Xclang h.pch -Xclang -include -Xclang h.h a.c",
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
            ("cl.exe /c a.c", "MSVC"),
        ] {
            let error = sorted(line).unwrap_err();
            assert!(error.message().contains(cause), "{line}: {error}");
        }
    }
}
