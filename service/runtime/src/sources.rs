//! A benchmark's files: what language each is in, and laying them out for a compiler.

use std::path::Path;

use optgym_proto::bundle::{Bundle, Unit};
use optgym_proto::{Error, Program, Result};

use crate::process::Scratch;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Language {
    C,
    Cxx,
    /// `.C`, which is C++ by Unix custom and C when it comes from a system that ignores case.
    CapitalC,
    Assembly,
    IrText,
    Bitcode,
}

impl Language {
    fn by_extension(path: &str) -> Option<Self> {
        let extension = Path::new(path).extension()?.to_str()?;
        Some(match extension.to_ascii_lowercase().as_str() {
            _ if extension == "C" => Language::CapitalC,
            "c" | "i" => Language::C,
            "cc" | "cpp" | "cxx" | "c++" | "ii" => Language::Cxx,
            "s" => Language::Assembly,
            "ll" => Language::IrText,
            "bc" => Language::Bitcode,
            _ => return None,
        })
    }

    /// The language of a unit, or why its name and its contents do not make one.
    pub fn of(bundle: &Bundle, unit: &Unit) -> Result<Self> {
        let refuse = |why: &str| Err(Error::invalid_benchmark(format!("{}: {why}", unit.source)));
        let bytes = contents(bundle, unit);
        let stated =
            unit.flags.iter().enumerate().rev().find_map(|(at, flag)| match flag.strip_prefix("-x")? {
                "" => unit.flags.get(at + 1).map(String::as_str),
                joined => Some(joined),
            });
        let named = match stated {
            Some("c") => Some(Language::C),
            Some("c++") => Some(Language::Cxx),
            _ => Self::by_extension(&unit.source),
        };
        match named {
            // Projects do keep empty source files, so one is an error only where it is the whole program.
            _ if bundle.units.len() == 1 && without_bom(bytes).trim_ascii().is_empty() => {
                refuse("the file is empty")
            }
            Some(Language::Bitcode) | None if is_bitcode(bytes) => Ok(Language::Bitcode),
            Some(_) if is_bitcode(bytes) => refuse("the file holds LLVM bitcode; give it the extension .bc"),
            _ if bytes.starts_with(b"\x7fELF") => {
                refuse("the file is compiled machine code, not source or IR")
            }
            _ if bytes.starts_with(b"\xff\xfe") || bytes.starts_with(b"\xfe\xff") => {
                refuse("the file is in UTF-16; save it as UTF-8")
            }
            Some(Language::Bitcode) => {
                refuse("the file is not LLVM bitcode; textual IR takes the extension .ll")
            }
            Some(language) => Ok(language),
            None => refuse("unknown kind of file; the known extensions are .c, .cc, .cpp, .cxx, .ll and .bc"),
        }
    }
}

fn is_bitcode(bytes: &[u8]) -> bool {
    bytes.starts_with(b"BC\xc0\xde") || bytes.starts_with(b"\xde\xc0\x17\x0b")
}

pub fn without_bom(bytes: &[u8]) -> &[u8] {
    bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes)
}

pub fn contents<'a>(bundle: &'a Bundle, unit: &Unit) -> &'a [u8] {
    unit.path().and_then(|path| bundle.files.get(&path)).map_or(&[], |bytes| bytes)
}

/// The unit's text, without a byte order mark.
pub fn text<'a>(bundle: &'a Bundle, unit: &Unit) -> Result<&'a [u8]> {
    let text = without_bom(contents(bundle, unit));
    let why = match text {
        [0xff, 0xfe, ..] | [0xfe, 0xff, ..] => "the file is in UTF-16; save it as UTF-8",
        _ if text.contains(&0) => "the file is not text",
        _ if text.trim_ascii().is_empty() => "the file is empty",
        _ => return Ok(text),
    };
    Err(Error::invalid_benchmark(format!("{}: {why}", unit.source)))
}

/// The unit's source as a command-line argument, which a compiler must not take for a flag or response file.
pub fn argument(unit: &Unit) -> String {
    let prefix = if unit.source.starts_with(['-', '@']) { "./" } else { "" };
    format!("{prefix}{}", unit.source)
}

/// The program as a bundle. Plain bytes become one file named after the URI; where that has no known
/// extension they are taken as bitcode if they are, and otherwise as `otherwise`.
pub fn bundle_of(program: &Program, otherwise: &str) -> Result<Bundle> {
    let missing = || Error::invalid_benchmark(format!("{} came without a program", program.name()));
    let bytes = program.contents().ok_or_else(missing)?;
    if Bundle::is_encoded(bytes) {
        return Bundle::decode(bytes).map_err(|error| error.context(program.name()));
    }
    let last = program.name().rsplit('/').next().unwrap_or_default().replace('\0', "");
    let name = if last.trim_matches('.').is_empty() { "input" } else { &last };
    let name = match Language::by_extension(name) {
        Some(Language::Bitcode) => name.to_owned(),
        _ if is_bitcode(bytes) => format!("{name}.bc"),
        Some(_) => name.to_owned(),
        None => format!("{name}.{otherwise}"),
    };
    Ok(Bundle::of_file(name, bytes.clone()))
}

/// Writes the bundle's files under `src` in a new scratch folder. The rest of the folder is for products.
pub fn unpack(bundle: &Bundle) -> Result<Scratch> {
    let scratch = Scratch::new()?;
    for (path, contents) in &bundle.files {
        scratch.write(format!("src/{path}"), contents)?;
    }
    for unit in &bundle.units {
        let directory = directory(&scratch, unit);
        std::fs::create_dir_all(&directory).map_err(|error| Error::io(directory.display(), error))?;
    }
    Ok(scratch)
}

/// Where the compiler runs for `unit`, in a folder made by [`unpack`].
pub fn directory(scratch: &Scratch, unit: &Unit) -> std::path::PathBuf {
    scratch.path().join("src").join(&unit.directory)
}
