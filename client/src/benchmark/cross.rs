//! What a cross GCC knows without being told, as flags that tell another compiler: where its C library is, and the
//! types and conventions that it was configured with.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use optgym_proto::{Error, Result};

use super::compiler::{Compiler, for_queries};
use super::flags::{Word, listed, value_of};
use super::paths::utf8;

/// Flags of the machine that GCC has a default for. The flags in a group answer the same question.
const DEFAULTS: [&[&str]; 4] = [&["-march=", "-mcpu="], &["-mfloat-abi="], &["-mabi="], &["-mfpu="]];
/// If the two compilers differ in one of these, they compile different programs.
const LAYOUT: [&str; 7] = [
    "__SIZEOF_INT__",
    "__SIZEOF_LONG__",
    "__SIZEOF_POINTER__",
    "__SIZEOF_DOUBLE__",
    "__SIZEOF_WCHAR_T__",
    "__BYTE_ORDER__",
    "__ARM_PCS_VFP",
];
/// What is on this machine for its own sake.
const NATIVE_FOLDERS: [&str; 2] = ["/usr/include", "/usr/local/include"];

type Macros = BTreeMap<String, String>;

/// The flags to add to `own`, those of a command in the folder `base`. `kept` are those that clang will get.
pub(super) fn flags(
    gcc: &Compiler,
    target: &str,
    (own, kept): (&[Word], &[Word]),
    base: &Path,
    language: &str,
) -> Result<Vec<String>> {
    let question = |flags: &[Word], first: &[String]| {
        let settings: Vec<_> =
            flags.iter().filter(|(flag, _)| !listed("-D* -U* -I* -i* -x*", flag)).cloned().collect();
        let last = ["-w", "-E", "-dM", "-v", "-x", language, "/dev/null"].map(String::from);
        [first, &for_queries(&settings), &last].concat()
    };
    let specs = own.iter().filter_map(|word| value_of(word, "--specs").or_else(|| value_of(word, "-specs")));
    let specs: Vec<_> = specs.map(|name| format!("-specs={}", name.trim_start_matches('='))).collect();
    let Some(answer) = gcc.ask(&question(own, &specs), base)? else { return Ok(Vec::new()) };
    let (theirs, report) = (macros(&answer.stdout), String::from_utf8_lossy(&answer.stderr));

    let options = report.lines().find_map(|line| line.strip_prefix("COLLECT_GCC_OPTIONS="));
    let options = options.and_then(shlex::split).unwrap_or_default();
    let is_in = |group: &[&str], flag: &str| group.iter().any(|start| flag.starts_with(start));
    let open = DEFAULTS.into_iter().filter(|group| !own.iter().any(|(flag, _)| is_in(group, flag)));
    let defaults = open.filter_map(|group| options.iter().find(|flag| is_in(group, flag)));
    let (mut added, for_target) = (Vec::new(), [format!("--target={target}")]);
    let clangs = |added: &[String]| Compiler::Clang.recall(&question(kept, &[&for_target, added].concat()));
    for flag in defaults {
        // The two spell some machines differently, and clang then has its own default.
        added.push(flag.clone());
        if clangs(&added)?.is_none() {
            added.pop();
        }
    }

    let ours = clangs(&added)?.map(|answer| macros(&answer.stdout));
    let differs = |name: &str| ours.as_ref().is_none_or(|ours| words(ours, name) != words(&theirs, name));
    if let Some((name, ours)) = LAYOUT.into_iter().find(|name| differs(name)).zip(ours.as_ref()) {
        let [theirs, ours] =
            [&theirs, ours].map(|macros| macros.get(name).map_or("not defined", String::as_str));
        return Err(Error::unsupported(format!(
            "for {target}, {name} is {theirs} in the build's GCC and {ours} in clang, so clang would compile \
             another program; add the flag that makes them agree"
        )));
    }
    if theirs.get("__ARM_SIZEOF_MINIMAL_ENUM").is_some_and(|size| size == "1")
        && differs("__ARM_SIZEOF_MINIMAL_ENUM")
    {
        added.push("-fshort-enums".into());
    }
    if differs("__CHAR_UNSIGNED__") {
        added.push(
            if theirs.contains_key("__CHAR_UNSIGNED__") { "-funsigned-char" } else { "-fsigned-char" }.into(),
        );
    }
    // C libraries define int32_t and its like by these. They decide sizes, overloads and mangled names.
    let is_integer =
        |stem: &&str| listed("__INT* __UINT* __WINT", stem) && differs(&format!("{stem}_TYPE__"));
    for stem in theirs.keys().filter_map(|name| name.strip_suffix("_TYPE__")).filter(is_integer) {
        for name in ["_TYPE__", "_MAX__", "_MIN__", "_WIDTH__", "_C(c)"].map(|end| format!("{stem}{end}")) {
            let bare = name.trim_end_matches("(c)");
            added.extend(
                theirs.get(&name).into_iter().flat_map(|v| [format!("-U{bare}"), format!("-D{name}={v}")]),
            );
        }
    }
    for folder in library_folders(gcc, &report, base)? {
        added.extend(["-isystem".to_owned(), utf8(&folder)?.to_owned()]);
    }
    Ok(added)
}

/// Where GCC looks for headers, but for its own, of which clang has other versions.
fn library_folders(gcc: &Compiler, report: &str, base: &Path) -> Result<Vec<PathBuf>> {
    let own = gcc.recall(&["-print-file-name=include"])?;
    let own =
        own.and_then(|answer| Path::new(String::from_utf8_lossy(&answer.stdout).trim()).canonicalize().ok());
    let is_own = |folder: &Path| {
        own.as_ref()
            .is_some_and(|own| folder == own || folder.starts_with(own.with_file_name("include-fixed")))
    };
    let listed = report.lines().skip_while(|line| !line.starts_with("#include <...>")).skip(1);
    let folders = listed
        .map_while(|line| line.strip_prefix(' '))
        .filter_map(|name| base.join(name).canonicalize().ok());
    Ok(folders
        .filter(|folder| !is_own(folder) && !NATIVE_FOLDERS.iter().any(|native| folder == Path::new(native)))
        .collect())
}

fn macros(listing: &[u8]) -> Macros {
    let listing = String::from_utf8_lossy(listing);
    let definitions = listing.lines().filter_map(|line| line.strip_prefix("#define ")?.split_once(' '));
    definitions.map(|(name, value)| (name.to_owned(), value.to_owned())).collect()
}

/// A macro's value in a form in which `short unsigned int` equals `unsigned short`.
fn words<'a>(macros: &'a Macros, name: &str) -> Option<Vec<&'a str>> {
    let mut words: Vec<_> = macros.get(name)?.split_whitespace().filter(|word| *word != "int").collect();
    words.sort_unstable();
    Some(words)
}
