//! Sorting a C compiler's arguments into sources, compile flags and link flags.

use std::path::{Path, PathBuf};

use optgym_proto::{Error, Result};

use super::compiler::Compiler;
use super::paths::{self, locate, utf8};
use super::precompiled::Precompiled;
use super::words;

/// A flag with its value, if that is a word of its own, or a file.
pub(crate) type Word = (String, Option<String>);

pub(crate) const FOLDER_FLAGS: [&str; 4] = ["-I", "-isystem", "-iquote", "-idirafter"];
pub(super) const HEADER_FLAGS: [&str; 2] = ["-include", "-imacros"];
/// Flags whose value is some other file that the compiler reads.
pub(super) const DATA_FLAGS: [&str; 7] = [
    "-fprofile-instr-use=",
    "-fprofile-sample-use=",
    "-fsanitize-ignorelist=",
    "-fsanitize-blacklist=",
    "-fxray-attr-list=",
    "-fbasic-block-sections=list=",
    "-frandomize-layout-seed-file=",
];

// In these lists a `*` ends a prefix.

/// What to produce and how to optimise it, which are the environment's to choose.
pub(crate) const DROPPED: &str = "-o* -c -S -E -M* -O* -emit-llvm -fsyntax-only -flto* -fno-lto -ffat-lto-objects \
    -fno-fat-lto-objects -fuse-linker-plugin -fno-use-linker-plugin -fwhole-program* \
    -fvirtual-function-elimination -fsplit-lto-unit -Wp,-M* -save-temps* -pipe -v -### -H -gsplit-dwarf* \
    -fstack-usage -ftime-report* -ftime-trace* -fsave-optimization-record* -fcolor-diagnostics \
    -fdiagnostics-color* -aux-info -dumpbase* -dumpdir --serialize-diagnostics -include-pch -shared \
    -Wl,-Map* -Wl,--Map* -Wl,--dependency-file*";
pub(crate) const FOR_LINK: &str = "-l* -L* -T* -Wl,* -Xlinker -u -z -e -s -static* -rdynamic -pie -no-pie -nostdlib \
    -nostdlib++ -nostartfiles -nodefaultlibs -nolibc -fuse-ld=* --ld-path=* -rtlib=* --rtlib=* -framework";
const FOR_BOTH: &str = "-pthread -fopenmp* -m32 -m64 -mx32 -stdlib=* -fsanitize=* -fno-sanitize=* -pg";
/// They ask for more than an object's code and data, which are all that an environment makes.
const PRODUCTS: &str = "-flto* -fembed-bitcode* -gsplit-dwarf* -fstack-usage -fsave-optimization-record* \
    -foptimization-record-* --coverage -coverage -ftest-coverage -fprofile-arcs -fprofile-generate* \
    -fprofile-instr-generate* -fcs-profile-generate* -fcoverage-mapping -fcoverage-mcdc -fmemory-profile* \
    -fpass-plugin=*";
/// clang does some or all of their work in passes of its own, which no action runs.
const INSTRUMENTING: &str = "-fsanitize=* -fsanitize-coverage=* -finstrument-functions* -fprofile-use* \
    -fprofile-sample-use*";
/// They matter only to a precompiled header.
const PRECOMPILING: &str = "-fpch-* -fno-pch-*";
/// GCC's flags for what clang does in any case, and has no flag for.
const AS_CLANG_DOES: &str = "-mfp16-format=ieee -masm-syntax-unified -mno-pure-code -mno-fdpic";
/// Folders of a toolchain, which stay where they are.
const TOOLCHAIN_FOLDERS: [&str; 4] = ["--sysroot", "-isysroot", "--gcc-toolchain", "-B"];

pub(crate) fn whole((flag, value): &Word) -> impl Iterator<Item = String> + use<> {
    [flag.clone()].into_iter().chain(value.clone())
}

/// The value of a flag that starts with `name`, whether it is joined to that or is the next word.
pub(crate) fn value_of<'a>((flag, value): &'a Word, name: &str) -> Option<&'a str> {
    flag.strip_prefix(name).map(|joined| value.as_deref().unwrap_or(joined))
}

/// The file that `-o` names.
pub(crate) fn output(flags: &[Word]) -> Option<&str> {
    flags.iter().rev().find_map(|word| value_of(word, "-o"))
}

/// The optimisation level that counts.
pub(crate) fn level(flags: &[Word]) -> Option<&str> {
    flags
        .iter()
        .rev()
        .map(|(flag, _)| flag.as_str())
        .find(|flag| flag.starts_with("-O") && !flag.starts_with("-Obj"))
}

pub(crate) fn listed(list: &str, flag: &str) -> bool {
    let mut entries = list.lines().filter(|line| !line.starts_with('#')).flat_map(str::split_whitespace);
    entries.any(|entry| entry.strip_suffix('*').map_or(entry == flag, |prefix| flag.starts_with(prefix)))
}

/// Whether a build's flag can only make another compiler refuse code that the build's own accepts.
pub(crate) fn is_unportable(flag: &str) -> bool {
    // `-Wno-…` stays, since it can turn off an error.
    let is_warning = flag.starts_with("-W") && !listed("-Wno-* -Wa,* -Wp,* -Wl,*", flag);
    is_warning || listed("-pedantic* --pedantic*", flag) || is_gccs_own(flag)
}

fn is_gccs_own(flag: &str) -> bool {
    let name = flag.split('=').next().unwrap_or(flag);
    let Some((kind, rest)) = name.split_at_checked(2) else { return false };
    let positive = format!("{kind}{}", rest.strip_prefix("no-").unwrap_or(rest));
    listed(AS_CLANG_DOES, flag) || listed(include_str!("gcc-only.txt"), &positive)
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
#[derive(Clone, Debug, Default)]
pub(super) struct Sorted {
    /// Each source, with the language that `-x` gave it.
    pub sources: Vec<(PathBuf, Option<String>)>,
    pub compile: Vec<String>,
    /// In order, with the object files and archives.
    pub link: Vec<String>,
    pub target: Option<String>,
    /// The optimisation level that counts, if they are a build's.
    pub level: Option<String>,
    /// The folder that they were written for, where the assembler looks first.
    pub directory: Option<PathBuf>,
    /// Where else it looks, besides the include folders.
    pub assembler_folders: Vec<PathBuf>,
    /// The compiler that they were written for, if they are a build's.
    pub compiler: Compiler,
    /// A sentence for each flag that will not do what it does in the build.
    pub notices: Vec<String>,
}

impl Sorted {
    /// Sorts what a user wrote for optgym, as [`new`](Self::new) does.
    pub fn of_user(words: &[String], base: &Path, unwanted: &[String]) -> Result<Self> {
        let flags = words::read(words, base, &Compiler::Clang)?;
        Self::new(
            &Precompiled::default().as_text(flags, base, &Compiler::Clang)?,
            base,
            Origin::User,
            unwanted,
        )
    }

    /// Sorts `flags`, whose paths are relative to `base`, leaving out those that `unwanted` lists.
    pub fn new(flags: &[Word], base: &Path, origin: Origin, unwanted: &[String]) -> Result<Self> {
        let unwanted = unwanted.join(" ");
        let flags: Vec<_> = flags
            .iter()
            .filter(|(flag, _)| !flag.starts_with('-') || !listed(&unwanted, flag))
            .cloned()
            .collect();
        let (mut sorted, mut language) = (Self { notices: notices(&flags, origin), ..Self::default() }, None);
        let mut is_assemblers_folder = false;
        for (word, value) in flags.iter().cloned() {
            if !word.starts_with('-') {
                sorted.add_operand(&word, base, origin, &language)?;
                continue;
            }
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
            } else if origin == Origin::Build && is_unportable(&word) {
            } else if [DROPPED, PRODUCTS, PRECOMPILING].iter().any(|list| listed(list, &word))
                || word == "-Xclang"
                    && value.as_ref().is_some_and(|inner| listed("-fno-pch-* -emit-* -flto*", inner))
            {
                let is_fast = word == "-Ofast" && level(&flags) == Some("-Ofast");
                sorted.compile.extend(is_fast.then(|| "-ffast-math".to_owned()));
            } else if let Some(options) =
                word.strip_prefix("-Wa,").or(value.as_deref().filter(|_| word == "-Xassembler"))
            {
                let mut others = Vec::new();
                for option in options.split(if value.is_some() { '\0' } else { ',' }) {
                    match option
                        .strip_prefix("-I")
                        .or(std::mem::take(&mut is_assemblers_folder).then_some(option))
                    {
                        Some("") => is_assemblers_folder = true,
                        Some(folder) => sorted.assembler_folders.push(locate(base, folder)?),
                        None => others.push(option),
                    }
                }
                match value {
                    _ if others.is_empty() => {}
                    Some(_) => sorted.compile.extend(whole()),
                    None => sorted.compile.push(format!("-Wa,{}", others.join(","))),
                }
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

/// Those of a user's flags that are for the compiler, with whole paths.
pub(crate) fn for_compiler(words: &[String], base: &Path) -> Result<Vec<String>> {
    let Sorted { compile, target, .. } = Sorted::of_user(words, base, &[])?;
    Ok(compile.into_iter().chain(target.map(|target| format!("--target={target}"))).collect())
}

/// What a user should know of the flags that a benchmark does without.
fn notices(flags: &[Word], origin: Origin) -> Vec<String> {
    let those = |fits: &dyn Fn(&str) -> bool| {
        let found: Vec<_> = flags.iter().filter(|(flag, _)| fits(flag)).flat_map(whole).collect();
        (!found.is_empty()).then(|| found.join(" "))
    };
    let last_of_lto = flags.iter().rev().find(|(flag, _)| listed("-flto* -fno-lto", flag));
    let is_cancelled =
        |flag: &str| flag.starts_with("-flto") && last_of_lto.is_some_and(|last| last.0 == "-fno-lto");
    let products = those(&|flag| listed(PRODUCTS, flag) && !is_cancelled(flag));
    let instrumenting = those(&|flag| listed(INSTRUMENTING, flag));
    let is_cosmetic =
        |flag: &str| listed("-fdiagnostics-* -specs* --specs*", flag) || listed(PRECOMPILING, flag);
    let gccs = those(&|flag| origin == Origin::Build && is_gccs_own(flag) && !is_cosmetic(flag));
    let notices = [
        products
            .map(|flags| format!("it is compiled without {flags}, since only plain machine code is tuned")),
        instrumenting.map(|flags| format!("no action runs the passes that clang adds for {flags}")),
        gccs.map(|flags| format!("it is compiled without {flags}, which only GCC needs")),
    ];
    notices.into_iter().flatten().collect()
}

pub(super) fn is_source(path: &Path) -> bool {
    paths::is_c_family(path) || paths::is_ir(path) || paths::extension(path) == "s"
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
