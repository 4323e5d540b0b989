//! Which version of LLVM a library or a program belongs to.

use std::fs::File;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use object::read::elf::FileHeader;
use object::{Endianness, ReadCache, elf};
use optgym_runtime::process::{Command, interrupt};

/// The number that a version starts with.
pub(crate) fn major_of(version: &str) -> Option<u32> {
    version.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok()
}

/// From a name such as `libLLVM-19.so` or `libLLVM.so.19.1`.
fn of_library(name: &str) -> Option<u32> {
    major_of(name.strip_prefix("libLLVM-").or(name.strip_prefix("libLLVM.so."))?)
}

/// Each libLLVM in a folder, after its major version.
pub(super) fn libraries_in(folder: &Path) -> Vec<(u32, PathBuf)> {
    let library = |file: std::fs::DirEntry| {
        let name = file.file_name();
        name.to_str()?
            .strip_prefix("libLLVM")
            .filter(|rest| rest.starts_with(['-', '.']) && rest.contains(".so"))?;
        let library = file.path().canonicalize().ok()?;
        Some((of_library(library.file_name()?.to_str()?)?, library))
    };
    folder.read_dir().into_iter().flatten().flatten().filter_map(library).collect()
}

/// A program's major version, if that shows without running it: in the libLLVM that it loads, or in the name
/// that it is a link to, such as `clang-19`.
pub(super) fn of_program(path: &Path) -> Option<u32> {
    let named = || path.canonicalize().ok()?.file_name()?.to_str()?.rsplit_once('-')?.1.parse().ok();
    of_loaded_library(path).or_else(named)
}

fn of_loaded_library(program: &Path) -> Option<u32> {
    let file = ReadCache::new(File::open(program).ok()?);
    let header = elf::FileHeader64::<Endianness>::parse(&file).ok()?;
    let endian = header.endian().ok()?;
    let table = header.sections(endian, &file).ok()?.dynamic_table(endian, &file).ok()?;
    let mut needed = table.iter().filter(|entry| entry.tag == elf::DT_NEEDED);
    needed.find_map(|entry| of_library(str::from_utf8(table.string(entry).ok()?).ok()?))
}

/// The major version that a program prints.
pub(super) fn ask(program: &Path) -> Option<u32> {
    program.metadata().ok().filter(|file| file.permissions().mode() & 0o111 != 0)?;
    let command = Command::new(program).arg("--version").unconfined().timeout(Duration::from_secs(20));
    let printed = interrupt::shielded(|| command.run()).ok()?.stdout;
    major_of(String::from_utf8_lossy(&printed).split_once(" version ")?.1)
}
