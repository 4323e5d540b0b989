//! Finding an installed LLVM and its tools.

use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};

use optgym_proto::{Error, ErrorKind, Result};

use crate::process::{Command, expose_toolchain};

const SUPPORTED: RangeInclusive<u32> = 18..=22;
const HOW_TO_INSTALL: &str = "Install LLVM and clang, version 18 to 22. On Debian or Ubuntu: \
    `sudo apt-get install llvm-19 clang-19`. If it is installed elsewhere, set OPTGYM_LLVM to its prefix";

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Toolchain {
    pub prefix: PathBuf,
    pub library: PathBuf,
    pub major: u32,
}

impl Toolchain {
    /// The LLVM that `choice` or else `OPTGYM_LLVM` names, by major version or prefix. Otherwise the newest.
    pub fn find(choice: Option<String>) -> Result<Self> {
        let choice = choice.or_else(|| std::env::var("OPTGYM_LLVM").ok()).filter(|choice| !choice.is_empty());
        Self::choose(choice.as_deref(), usual_prefixes).inspect(|found| expose_toolchain(&found.prefix))
    }

    fn choose(choice: Option<&str>, prefixes: impl FnOnce() -> Vec<PathBuf>) -> Result<Self> {
        let missing = |what: String| Error::new(ErrorKind::ToolMissing, format!("{what}. {HOW_TO_INSTALL}"));
        let major = choice.and_then(|choice| choice.parse::<u32>().ok());
        let found = if let (Some(prefix), None) = (choice, major) {
            let absolute = std::path::absolute(prefix).unwrap_or_default();
            Self::at(&absolute).ok_or_else(|| missing(format!("there is no libLLVM under {prefix}")))?
        } else {
            let all = prefixes().into_iter().filter_map(|prefix| Self::at(&prefix));
            let wanted =
                all.filter(|found| major.map_or(found.major >= *SUPPORTED.start(), |m| m == found.major));
            // A bare library, such as a graphics driver brings in, is the last resort.
            let rank = |t: &Self| (SUPPORTED.contains(&t.major), t.tool("clang").is_ok(), t.major);
            wanted.rev().max_by_key(rank).ok_or_else(|| match major {
                Some(major) => missing(format!("LLVM {major} was not found")),
                None => missing("LLVM was not found".into()),
            })?
        };
        if found.major < *SUPPORTED.start() {
            return Err(missing(format!("LLVM {} is too old", found.major)));
        }
        Ok(found)
    }

    fn at(prefix: &Path) -> Option<Self> {
        let own = ["lib", "lib64"].into_iter().flat_map(|lib| libraries_in(&prefix.join(lib))).max();
        let (major, library) = own.or_else(|| debians_library(prefix))?;
        Some(Self { prefix: prefix.to_owned(), library, major })
    }

    /// The path of one of this LLVM's programs, such as `opt`.
    pub fn tool(&self, name: &str) -> Result<PathBuf> {
        let versioned = format!("{name}-{}", self.major);
        let own = [name, &versioned]
            .into_iter()
            .map(|name| self.prefix.join("bin").join(name))
            .find(|p| p.is_file());
        own.or_else(|| which::which(&versioned).ok()).ok_or_else(|| {
            let package = if name.starts_with("clang") { "clang" } else { "llvm" };
            let (major, prefix) = (self.major, self.prefix.display());
            let how = format!("On Debian or Ubuntu: `sudo apt-get install {package}-{major}`");
            Error::new(ErrorKind::ToolMissing, format!("LLVM {major} in {prefix} has no {name}. {how}"))
        })
    }

    pub fn command(&self, name: &str) -> Result<Command> {
        // A fixed date keeps `__DATE__` and `__TIME__` from making each build different.
        let date = std::env::var_os("SOURCE_DATE_EPOCH").unwrap_or("0".into());
        Ok(Command::new(self.tool(name)?).env("SOURCE_DATE_EPOCH", date))
    }

    /// How to name a tool in commands that the user is shown.
    pub fn shown(&self, name: &str) -> String {
        let Ok(path) = self.tool(name) else { return name.to_owned() };
        let is_same = |short: &String| {
            which::which(short).is_ok_and(|p| p.canonicalize().ok() == path.canonicalize().ok())
        };
        Some(format!("{name}-{}", self.major)).filter(is_same).unwrap_or_else(|| path.display().to_string())
    }
}

/// Each libLLVM in a folder, after its major version.
fn libraries_in(folder: &Path) -> Vec<(u32, PathBuf)> {
    let library = |file: std::fs::DirEntry| {
        // libLLVM-19.so, libLLVM.so.19.1, or a link to one of them.
        file.file_name().to_str()?.strip_prefix("libLLVM").filter(|rest| rest.contains(".so"))?;
        let library = file.path().canonicalize().ok()?;
        let name = library.file_name()?.to_str()?;
        let version = name.strip_prefix("libLLVM-").or(name.strip_prefix("libLLVM.so."))?;
        Some((version.split('.').next()?.parse().ok()?, library))
    };
    folder.read_dir().into_iter().flatten().flatten().filter_map(library).collect()
}

/// Debian keeps the library of `/usr/lib/llvm-19` in `/usr/lib/x86_64-linux-gnu`, and only `llvm-19-dev` links to it.
fn debians_library(prefix: &Path) -> Option<(u32, PathBuf)> {
    let prefix = prefix.canonicalize().ok()?;
    let major: u32 = prefix.file_name()?.to_str()?.strip_prefix("llvm-")?.parse().ok()?;
    let shared = prefix.with_file_name(format!("{}-linux-gnu", std::env::consts::ARCH));
    libraries_in(&shared).into_iter().find(|library| library.0 == major)
}

fn usual_prefixes() -> Vec<PathBuf> {
    let on_path = ["llvm-config", "opt", "clang"].into_iter().filter_map(|tool| {
        Some(which::which(tool).ok()?.canonicalize().ok()?.parent()?.parent()?.to_owned())
    });
    // The layouts of Debian, Fedora, Arch and Gentoo.
    let layouts = ["/usr/lib/llvm-", "/usr/lib64/llvm", "/usr/lib/llvm", "/usr/lib/llvm/"];
    let packaged = (*SUPPORTED.start()..SUPPORTED.end() + 8)
        .flat_map(|major| layouts.map(|at| format!("{at}{major}").into()));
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
        Toolchain::choose(choice, || installs.iter().map(install).collect()).map(|found| found.major)
    }

    #[test]
    fn the_newest_supported_install_is_the_default() {
        let installs = [("libLLVM-18.so", true), ("libLLVM.so.20.1", true), ("libLLVM.so.29.0", true)];
        assert_eq!(choose(None, &installs).unwrap(), 20);
        assert_eq!(choose(Some("18"), &installs).unwrap(), 18);
        assert_eq!(choose(Some("29"), &installs).unwrap(), 29);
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
            let found =
                Toolchain::choose(choice, || vec![root.path().join("llvm-22"), prefix.clone()]).unwrap();
            assert_eq!((found.major, &found.prefix), (19, &prefix));
            assert!(found.library.ends_with("libLLVM.so.19.1"), "{found:?}");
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
