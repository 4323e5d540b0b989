//! Finding an installed LLVM and its tools.

mod producer;
pub(crate) mod stress;
mod versions;

use std::collections::BTreeSet;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};

use optgym_proto::{Error, ErrorKind, Result};
use optgym_runtime::process::{Command, expose_toolchain};

use self::versions::libraries_in;
pub(crate) use self::versions::major_of;

const SUPPORTED: RangeInclusive<u32> = 18..=22;
/// The versions that are looked for, to name those that are passed over.
const NOTICED: RangeInclusive<u32> = 10..=32;
/// With libLLVM, these make a toolchain complete.
const MAIN_TOOLS: [&str; 4] = ["clang", "opt", "llc", "llvm-link"];
const HOW_TO_INSTALL: &str = "Install LLVM and clang, version 18 to 22. On Debian or Ubuntu: \
    `sudo apt-get install llvm-19 clang-19`. If it is installed elsewhere, set OPTGYM_LLVM to its prefix";

/// One version of LLVM. Its library and every tool that it gives are of that version.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Toolchain {
    /// The folder that holds its `bin`.
    pub prefix: PathBuf,
    /// LLVM's official builds have none.
    pub library: Option<PathBuf>,
    /// Its major version.
    pub major: u32,
    /// Whether the prefix's programs that do not show their version are of this one.
    owns_plain_tools: bool,
}

/// What a toolchain is wanted for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Need {
    Library,
    Tools,
}

impl Toolchain {
    /// The LLVM that `choice` or else `OPTGYM_LLVM` names, by major version or prefix. Otherwise the newest that
    /// is complete. It may have no library.
    pub fn find(choice: Option<String>) -> Result<Self> {
        Self::find_for(Need::Tools, choice)
    }

    /// `choice`, or else what `OPTGYM_LLVM` says.
    #[doc(hidden)]
    pub fn named(choice: Option<String>) -> Option<String> {
        choice.or_else(|| std::env::var("OPTGYM_LLVM").ok()).filter(|choice| !choice.is_empty())
    }

    pub(crate) fn find_for(need: Need, choice: Option<String>) -> Result<Self> {
        let choice = Self::named(choice);
        Self::choose(need, choice.as_deref(), usual_prefixes).inspect(|found| expose_toolchain(&found.prefix))
    }

    /// `prefixes` gives the places where a range of versions may be.
    fn choose(
        need: Need,
        choice: Option<&str>,
        prefixes: impl Fn(RangeInclusive<u32>) -> Vec<PathBuf>,
    ) -> Result<Self> {
        let major = choice.and_then(|choice| choice.parse::<u32>().ok());
        let prefix = choice.filter(|_| major.is_none());
        let within = |versions| {
            let named = prefix.map(|prefix| vec![std::path::absolute(prefix).unwrap_or_default()]);
            Self::all_at(named.unwrap_or_else(|| prefixes(versions)))
        };
        let mut candidates = within(major.map_or(SUPPORTED, |major| major..=major));
        candidates.retain(|found| found.is_supported() && major.is_none_or(|major| major == found.major));
        let best = match candidates.len() {
            1 => candidates.pop(),
            _ => candidates.into_iter().rev().max_by_key(|found| found.rank(need)),
        };
        let what = match (best, major, prefix) {
            (Some(best), ..) if need == Need::Tools || best.library.is_some() => return Ok(best),
            (Some(best), ..) => format!(
                "{}, which optgym loads to hold a module in memory. LLVM's official builds have none, and one from \
                 source needs LLVM_BUILD_LLVM_DYLIB=ON. With the option engine=opt, llvm-v0 does what it can without it",
                best.lacks_library()
            ),
            (None, Some(major), _) if !SUPPORTED.contains(&major) => format!("LLVM {major} is not supported"),
            (None, Some(major), _) => format!("LLVM {major} was not found"),
            (None, _, Some(prefix)) => format!("there is no supported libLLVM, opt or clang under {prefix}"),
            (None, None, None) => "no supported LLVM was found".to_owned(),
        };
        let unsupported = passed_over(within(NOTICED).iter().filter(|found| !found.is_supported()));
        Err(Error::new(ErrorKind::ToolMissing, format!("{what}{unsupported}. {HOW_TO_INSTALL}")))
    }

    /// A bare library, such as a graphics driver brings in, is the last resort.
    fn rank(&self, need: Need) -> impl Ord + use<> {
        let (lacking, has_library) = (self.lacking_tools(), self.library.is_some());
        let serves = if need == Need::Library { has_library } else { lacking.is_empty() };
        (
            has_library && lacking.is_empty(),
            serves,
            !lacking.contains(&"clang"),
            MAIN_TOOLS.len() - lacking.len(),
            self.major,
        )
    }

    fn is_supported(&self) -> bool {
        SUPPORTED.contains(&self.major)
    }

    fn is_complete(&self) -> bool {
        self.library.is_some() && self.lacking_tools().is_empty()
    }

    fn lacking_tools(&self) -> Vec<&'static str> {
        MAIN_TOOLS.into_iter().filter(|name| self.tool(name).is_err()).collect()
    }

    fn lacks_library(&self) -> String {
        format!("LLVM {} in {} has no libLLVM.so of that version", self.major, self.prefix.display())
    }

    /// The error for what cannot be done with the tools alone.
    pub(crate) fn needs_library(&self) -> Error {
        Error::unsupported(format!("this needs libLLVM, and {}", self.lacks_library()))
    }

    /// For `doctor`: a clause on the other LLVMs that are not supported, or are newer and incomplete.
    pub(crate) fn others_passed_over(&self) -> String {
        let mut others = Self::installed();
        others.extend(
            Self::at(&self.prefix).into_iter().filter(|found| !others.contains(found)).collect::<Vec<_>>(),
        );
        passed_over(
            others
                .iter()
                .filter(|found| !found.is_supported() || found.major > self.major && !found.is_complete()),
        )
    }

    fn installed() -> Vec<Self> {
        Self::all_at(usual_prefixes(NOTICED))
    }

    fn all_at(prefixes: Vec<PathBuf>) -> Vec<Self> {
        let mut seen = BTreeSet::new();
        prefixes
            .iter()
            .filter(|prefix| prefix.is_dir() && seen.insert(*prefix))
            .flat_map(|prefix| Self::at(prefix))
            .collect()
    }

    /// A toolchain for each version that a prefix has a part of. In the usual installs, no program has to be run.
    fn at(prefix: &Path) -> Vec<Self> {
        let mut libraries: Vec<_> =
            ["lib", "lib64"].iter().flat_map(|lib| libraries_in(&prefix.join(lib))).collect();
        if libraries.is_empty() {
            libraries.extend(debians_library(prefix));
        }
        let [clang, opt, llc, link] = MAIN_TOOLS.map(|name| prefix.join("bin").join(name));
        // LLVM's own programs come in one package, which may not be clang's or the library's.
        let mut shown: Vec<_> =
            [&opt, &llc, &link].into_iter().filter_map(|tool| versions::of_program(tool)).collect();
        let clangs = versions::of_program(&clang);
        if shown.is_empty() && (clangs.is_none() || !libraries.is_empty()) {
            shown.extend(versions::ask(&opt));
        }
        shown.extend(clangs.or_else(|| shown.is_empty().then(|| versions::ask(&clang)).flatten()));
        let majors: BTreeSet<_> = libraries.iter().map(|library| library.0).chain(shown.clone()).collect();
        let toolchain = |major| Self {
            prefix: prefix.to_owned(),
            library: libraries
                .iter()
                .filter(|library| library.0 == major)
                .map(|library| library.1.clone())
                .max(),
            major,
            owns_plain_tools: shown.first().is_none_or(|&first| first == major),
        };
        majors.into_iter().map(toolchain).collect()
    }

    /// The path of one of this LLVM's programs, such as `opt`.
    pub fn tool(&self, name: &str) -> Result<PathBuf> {
        let versioned = format!("{name}-{}", self.major);
        let [plain, numbered] = [name, &versioned].map(|name| self.prefix.join("bin").join(name));
        let is_ours = |path: &PathBuf| {
            versions::of_program(path).map_or(self.owns_plain_tools, |major| major == self.major)
        };
        let other = if plain.is_file() { " of that version" } else { "" };
        let own = Some(plain).filter(is_ours).into_iter().chain([numbered]).find(|path| path.is_file());
        own.or_else(|| which::which(&versioned).ok()).ok_or_else(|| {
            let package = if name.starts_with("clang") { "clang" } else { "llvm" };
            let (major, prefix) = (self.major, self.prefix.display());
            let how = format!("On Debian or Ubuntu: `sudo apt-get install {package}-{major}`");
            Error::new(
                ErrorKind::ToolMissing,
                format!("LLVM {major} in {prefix} has no {name}{other}. {how}"),
            )
        })
    }

    /// A command that runs one of its tools, such as `llc`.
    pub fn command(&self, name: &str) -> Result<Command> {
        // A fixed date keeps `__DATE__` and `__TIME__` from making each build different.
        let date = std::env::var_os("SOURCE_DATE_EPOCH").unwrap_or("0".into());
        Ok(Command::new(self.tool(name)?).env("SOURCE_DATE_EPOCH", date))
    }

    /// How to name a tool in commands that the user is shown.
    pub(crate) fn shown(&self, name: &str) -> String {
        let Ok(path) = self.tool(name) else { return name.to_owned() };
        let is_same = |short: &String| {
            which::which(short).is_ok_and(|p| p.canonicalize().ok() == path.canonicalize().ok())
        };
        Some(format!("{name}-{}", self.major)).filter(is_same).unwrap_or_else(|| path.display().to_string())
    }
}

/// A clause that names the toolchains, each with what is wrong with it. Empty if there are none.
fn passed_over<'a>(toolchains: impl Iterator<Item = &'a Toolchain>) -> String {
    let describe = |found: &Toolchain| {
        let lacking: Vec<_> =
            found.library.is_none().then_some("libLLVM").into_iter().chain(found.lacking_tools()).collect();
        let why =
            if found.is_supported() { format!("no {}", lacking.join(", ")) } else { "not supported".into() };
        format!("LLVM {} in {} ({why})", found.major, found.prefix.display())
    };
    let named: Vec<_> = toolchains.map(describe).collect();
    if named.is_empty() { String::new() } else { format!("; passed over {}", named.join(", ")) }
}

/// Debian keeps the library of `/usr/lib/llvm-19` in `/usr/lib/x86_64-linux-gnu`, and only `llvm-19-dev` links to it.
fn debians_library(prefix: &Path) -> Option<(u32, PathBuf)> {
    let prefix = prefix.canonicalize().ok()?;
    let major: u32 = prefix.file_name()?.to_str()?.strip_prefix("llvm-")?.parse().ok()?;
    let shared = prefix.with_file_name(format!("{}-linux-gnu", std::env::consts::ARCH));
    libraries_in(&shared).into_iter().find(|library| library.0 == major)
}

fn usual_prefixes(versions: RangeInclusive<u32>) -> Vec<PathBuf> {
    let on_path = ["llvm-config", "opt", "clang"].into_iter().filter_map(|tool| {
        Some(which::which(tool).ok()?.canonicalize().ok()?.parent()?.parent()?.to_owned())
    });
    // The layouts of Debian, Fedora, Arch and Gentoo.
    let layouts = ["/usr/lib/llvm-", "/usr/lib64/llvm", "/usr/lib/llvm", "/usr/lib/llvm/"];
    let packaged = versions.flat_map(|major| layouts.map(|at| format!("{at}{major}").into()));
    on_path.chain(packaged).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Prefixes that look like installs, each named by its library. Those marked have a clang.
    fn choose(choice: Option<&str>, installs: &[(&str, bool)]) -> Result<u32> {
        let root = tempfile::tempdir().unwrap();
        let install = |&(library, has_clang): &(&str, bool)| {
            let prefix = root.path().join(library);
            for (folder, file) in [("lib", library), ("bin", if has_clang { "clang" } else { "opt" })] {
                std::fs::create_dir_all(prefix.join(folder)).unwrap();
                std::fs::write(prefix.join(folder).join(file), "").unwrap();
            }
            prefix
        };
        Toolchain::choose(Need::Library, choice, |_| installs.iter().map(install).collect())
            .map(|found| found.major)
    }

    #[test]
    fn the_newest_supported_install_is_the_default() {
        let installs = [("libLLVM-18.so", true), ("libLLVM.so.20.1", true), ("libLLVM.so.29.0", true)];
        assert_eq!(choose(None, &installs).unwrap(), 20);
        assert_eq!(choose(Some("18"), &installs).unwrap(), 18);
        for (choice, installs) in [(Some("29"), &installs[..]), (None, &installs[2..])] {
            let error = choose(choice, installs).unwrap_err();
            assert!(error.message().contains("passed over LLVM 29 in "), "{error}");
        }
    }

    /// A prefix with these libraries, and with programs that are links to names that end in a version.
    fn install(prefix: &Path, libraries: &[u32], tools: &[(&str, u32)]) -> PathBuf {
        for folder in ["bin", "lib", "libexec"] {
            std::fs::create_dir_all(prefix.join(folder)).unwrap();
        }
        for major in libraries {
            std::fs::write(prefix.join(format!("lib/libLLVM.so.{major}.1")), "").unwrap();
        }
        for (name, major) in tools {
            let file = prefix.join(format!("libexec/{name}-{major}"));
            std::fs::write(&file, "").unwrap();
            std::os::unix::fs::symlink(file, prefix.join("bin").join(name)).unwrap();
        }
        prefix.to_owned()
    }

    #[test]
    fn a_complete_toolchain_is_preferred_to_any_newer_part_of_one() {
        let root = tempfile::tempdir().unwrap();
        let prefixes = [
            install(&root.path().join("no-llc"), &[21], &[("clang", 21), ("opt", 21), ("llvm-link", 21)]),
            install(&root.path().join("no-library"), &[], &MAIN_TOOLS.map(|name| (name, 20))),
            install(&root.path().join("two-libraries"), &[18, 21], &MAIN_TOOLS.map(|name| (name, 18))),
        ];
        for need in [Need::Library, Need::Tools] {
            for choice in [None, prefixes[2].to_str()] {
                let found = Toolchain::choose(need, choice, |_| prefixes.to_vec()).unwrap();
                assert_eq!((found.major, found.tool("llc").unwrap()), (18, prefixes[2].join("bin/llc")));
                assert!(found.library.unwrap().ends_with("libLLVM.so.18.1"));
            }
        }
    }

    #[test]
    fn a_tool_of_another_version_is_never_given() {
        let root = tempfile::tempdir().unwrap();
        let prefix = install(root.path(), &[21], &[("clang", 18), ("opt", 21), ("llc", 18)]);
        let found = Toolchain::choose(Need::Library, prefix.to_str(), |_| Vec::new()).unwrap();
        let is_own = |name| found.tool(name).is_ok_and(|path| path.starts_with(&prefix));
        assert_eq!((found.major, ["clang", "opt", "llc"].map(is_own)), (21, [false, true, false]));
    }

    #[test]
    fn debians_llvm_is_found_without_its_development_package() {
        let root = tempfile::tempdir().unwrap();
        let (prefix, shared) = (root.path().join("llvm-19"), format!("{}-linux-gnu", std::env::consts::ARCH));
        std::fs::create_dir_all(prefix.join("bin")).unwrap();
        std::fs::create_dir(root.path().join(&shared)).unwrap();
        for library in ["libLLVM-15.so.1", "libLLVM.so.19.1", "libLLVM.so.22.1"] {
            std::fs::write(root.path().join(&shared).join(library), "").unwrap();
        }
        for choice in [None, Some("19"), prefix.to_str()] {
            let found = Toolchain::choose(Need::Library, choice, |_| {
                vec![root.path().join("llvm-22"), prefix.clone()]
            })
            .unwrap();
            assert_eq!((found.major, &found.prefix), (19, &prefix));
            assert!(found.library.as_ref().unwrap().ends_with("libLLVM.so.19.1"), "{found:?}");
        }
    }

    #[test]
    fn without_llvm_the_error_says_what_to_install() {
        for choice in [None, Some("14"), Some("19"), Some("/nowhere")] {
            let error = choose(choice, &[("libLLVM-14.so", true)]).unwrap_err();
            assert_eq!(error.kind(), ErrorKind::ToolMissing);
            assert!(error.message().contains("apt-get install llvm-19 clang-19"), "{error}");
        }
    }
}
