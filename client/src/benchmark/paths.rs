//! Paths as users write them.

use std::path::{Component, Path, PathBuf};

use optgym_proto::{Error, ErrorKind, Result};

/// What lies here belongs to the toolchain, which the service has its own copy of.
const SYSTEM_FOLDERS: [&str; 7] =
    ["/usr/include", "/usr/lib", "/usr/lib32", "/usr/lib64", "/usr/local/include", "/lib", "/lib64"];

pub(super) fn is_system(path: &Path) -> bool {
    SYSTEM_FOLDERS.iter().any(|system| path.starts_with(system))
}

pub(crate) fn utf8(path: &Path) -> Result<&str> {
    path.to_str()
        .ok_or_else(|| Error::invalid_benchmark(format!("{}: the path is not valid UTF-8", path.display())))
}

/// The extension in lower case, or nothing.
pub(crate) fn extension(path: impl AsRef<Path>) -> String {
    path.as_ref().extension().unwrap_or_default().to_string_lossy().to_ascii_lowercase()
}

pub(crate) fn is_c_family(path: impl AsRef<Path>) -> bool {
    matches!(&*extension(path), "c" | "cc" | "cpp" | "cxx" | "c++" | "i" | "ii")
}

pub(crate) fn is_ir(path: impl AsRef<Path>) -> bool {
    matches!(&*extension(path), "ll" | "bc")
}

/// What `text` means from the folder `base`. A backslash separates folders, unless a file has one in its
/// name.
pub(crate) fn locate(base: &Path, text: &str) -> Result<PathBuf> {
    let literal = resolved(&base.join(text));
    if !text.contains(|c: char| c == '\\' || c.is_control()) || literal.exists() {
        return Ok(literal);
    }
    if text.contains(char::is_control) {
        return Err(Error::invalid_benchmark(format!(
            "the path {text:?} holds a control character, as if a backslash had been read as an escape; \
             write / between folders"
        )));
    }
    Ok(resolved(&base.join(text.replace('\\', "/"))))
}

/// The files that `text` names from `base`: one, or the matches of its wildcards in order.
pub(super) fn matches(base: &Path, text: &str) -> Result<Vec<PathBuf>> {
    let path = locate(base, text)?;
    if !text.contains(['*', '?']) || path.exists() {
        return Ok(vec![path]);
    }
    let pattern = Path::new(&glob::Pattern::escape(utf8(base)?)).join(text.replace('\\', "/"));
    let options = glob::MatchOptions { require_literal_leading_dot: true, ..glob::MatchOptions::new() };
    let invalid = |why: &dyn std::fmt::Display| Error::invalid_benchmark(format!("{text}: {why}"));
    let found = glob::glob_with(utf8(&pattern)?, options).map_err(|error| invalid(&error.msg))?;
    let found = found.map(|path| path.map(|path| resolved(&path)).map_err(|error| invalid(&error)));
    match found.collect::<Result<Vec<_>>>()? {
        found if found.is_empty() => Err(invalid(&"no file matches").with_kind(ErrorKind::BenchmarkNotFound)),
        found => Ok(found),
    }
}

/// An absolute path without `.` and `..`. Links are not followed, so the layout stays as the user sees it.
pub(crate) fn normal(path: &Path) -> PathBuf {
    let mut normal = PathBuf::new();
    for component in path.components() {
        match component {
            Component::ParentDir => drop(normal.pop()),
            Component::CurDir => {}
            other => normal.push(other),
        }
    }
    normal
}

/// As [`normal`], but for the file that the system would open: `..` after a link goes up from where that leads.
pub(crate) fn resolved(path: &Path) -> PathBuf {
    let mut resolved = PathBuf::new();
    for component in path.components() {
        match component {
            Component::ParentDir => {
                if resolved.is_symlink() {
                    resolved = resolved.canonicalize().unwrap_or(resolved);
                }
                resolved.pop();
            }
            Component::CurDir => {}
            other => resolved.push(other),
        }
    }
    resolved
}

pub(crate) fn common_ancestor(a: &Path, b: &Path) -> PathBuf {
    a.components().zip(b.components()).take_while(|(a, b)| a == b).map(|(a, _)| a).collect()
}

/// The way from the folder `from` to `to`.
pub(crate) fn relative(from: &Path, to: &Path) -> PathBuf {
    let shared = common_ancestor(from, to).components().count();
    let up = from.components().skip(shared).map(|_| Component::ParentDir);
    let path: PathBuf = up.chain(to.components().skip(shared)).collect();
    if path.as_os_str().is_empty() { ".".into() } else { path }
}

/// A file's bytes, if there are at most `limit`.
pub(super) fn read(path: &Path, limit: u64) -> Result<Vec<u8>> {
    super::roots::check(path)?;
    let name = normal(path);
    let refuse = |kind, why: &dyn std::fmt::Display| Error::new(kind, format!("{}: {why}", name.display()));
    let unreadable = |error: std::io::Error| match error.kind() {
        std::io::ErrorKind::NotFound => refuse(ErrorKind::BenchmarkNotFound, &"no such file"),
        _ => refuse(ErrorKind::InvalidBenchmark, &error),
    };
    match path.metadata().map_err(unreadable)? {
        metadata if !metadata.is_file() => Err(refuse(ErrorKind::InvalidBenchmark, &"this is not a file")),
        metadata if metadata.len() > limit => {
            let why = format!("it has {} bytes, and there is room for {limit}", metadata.len());
            Err(refuse(ErrorKind::LimitExceeded, &why))
        }
        _ => std::fs::read(path).map_err(unreadable),
    }
}

/// A file's text, in any encoding that [`crate::text::decode`] knows.
pub(super) fn read_text(path: &Path, limit: u64) -> Result<String> {
    let bytes = read(path, limit)?;
    let named = |error: Error| error.with_kind(ErrorKind::InvalidBenchmark).context(path.display());
    Ok(crate::text::decode(&bytes).map_err(named)?.into_owned())
}
