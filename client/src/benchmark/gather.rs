//! Collecting a program's files from disk into a bundle.
//!
//! The bundle's root is the deepest folder that holds them all, and paths in flags are made relative, so a
//! project gives the same bundle wherever it is checked out.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Component, Path, PathBuf};

use bytes::Bytes;
use optgym_proto::bundle::{Bundle, Unit};
use optgym_proto::{Error, ErrorKind, Result};

use super::includes;

/// The most that one benchmark's files may add up to.
const MAX_BYTES: u64 = 1 << 30;
/// Headers here belong to the toolchain, which the service has its own copy of.
const SYSTEM_FOLDERS: [&str; 4] = ["/usr/include", "/usr/lib", "/usr/lib64", "/usr/local/include"];
const FOLDER_FLAGS: [&str; 4] = ["-I", "-isystem", "-iquote", "-idirafter"];
const FILE_FLAGS: [&str; 2] = ["-include", "-imacros"];

/// Paths here are absolute and normal.
#[derive(Default)]
pub(super) struct Gatherer {
    files: BTreeMap<PathBuf, Bytes>,
    /// Each unit with the folder that it is compiled in.
    units: Vec<(PathBuf, Unit)>,
    bytes: u64,
}

impl Gatherer {
    /// Adds a source file, to be compiled in its own folder. Paths in `flags` are relative to `flags_base`.
    pub fn add_unit(&mut self, source: &Path, flags: &[String], flags_base: &Path) -> Result<()> {
        let contents = self.add_file(source)?;
        let source = normal(source);
        let directory = source.parent().unwrap_or(&source).to_owned();
        let mut unit = Unit::new(utf8(&relative(&directory, &source))?);

        let (mut folders, mut wanted) = (Vec::new(), Vec::new());
        let mut flags = flags.iter();
        while let Some(flag) = flags.next() {
            let known = FOLDER_FLAGS.iter().chain(&FILE_FLAGS).find(|known| flag.starts_with(**known));
            let Some(&name) = known.filter(|_| flag != "-include-pch") else {
                wanted.extend(includes::delimited(flag));
                unit.flags.push(flag.clone());
                continue;
            };
            let value = Some(&flag[name.len()..]).filter(|joined| !joined.is_empty());
            let value = value.or_else(|| flags.next().map(String::as_str));
            let value = value.ok_or_else(|| Error::invalid(format!("the flag {name} needs a path")))?;
            let path = normal(&flags_base.join(value));
            let rewritten = if SYSTEM_FOLDERS.iter().any(|system| path.starts_with(system)) {
                path
            } else if FOLDER_FLAGS.contains(&name) {
                // The folder must exist in the bundle for `#include "../x.h"` to pass through it.
                self.files.entry(path.join(".keep")).or_default();
                folders.push(path.clone());
                relative(&directory, &path)
            } else {
                let file = if path.is_file() { relative(&directory, &path) } else { value.into() };
                wanted.push(utf8(&file)?.to_owned());
                file
            };
            unit.flags.extend([name.to_owned(), utf8(&rewritten)?.to_owned()]);
        }

        let is_ir =
            source.extension().is_some_and(|e| e.eq_ignore_ascii_case("ll") || e.eq_ignore_ascii_case("bc"));
        if !is_ir {
            wanted.extend(includes::names(&contents));
            self.add_headers(&directory, wanted, &folders)?;
        }
        self.units.push((directory, unit));
        Ok(())
    }

    /// Adds every file that one of `names` can mean from `from`, and so on for what those include.
    fn add_headers(&mut self, from: &Path, names: Vec<String>, folders: &[PathBuf]) -> Result<()> {
        let mut seen = BTreeSet::new();
        let mut pending = vec![(from.to_owned(), names)];
        while let Some((here, names)) = pending.pop() {
            let bases = || [here.as_path(), from].into_iter().chain(folders.iter().map(PathBuf::as_path));
            let candidates = names.iter().flat_map(|name| bases().map(move |base| base.join(name)));
            for path in candidates {
                let is_system = || {
                    SYSTEM_FOLDERS.iter().any(|system| path.starts_with(system) && !from.starts_with(system))
                };
                // A string in a macro can be any path, such as one under /proc, and only a header is wanted.
                let is_stray = || path.extension().is_none() && !bases().any(|base| path.starts_with(base));
                if seen.insert(normal(&path)) && !is_system() && !is_stray() && path.is_file() {
                    let contents = self.add_file(&path)?;
                    pending.push((normal(&path.join("..")), includes::names(&contents)));
                }
            }
        }
        Ok(())
    }

    pub fn add_file(&mut self, path: &Path) -> Result<Bytes> {
        let key = normal(path);
        if let Some(contents) = self.files.get(&key) {
            return Ok(contents.clone());
        }
        let unreadable = |error: std::io::Error| match error.kind() {
            std::io::ErrorKind::NotFound => {
                Error::new(ErrorKind::BenchmarkNotFound, format!("{}: no such file", key.display()))
            }
            _ => Error::invalid_benchmark(format!("{}: {error}", key.display())),
        };
        let metadata = path.metadata().map_err(unreadable)?;
        if !metadata.is_file() {
            return Err(Error::invalid_benchmark(format!("{}: this is not a file", key.display())));
        }
        self.bytes += metadata.len();
        if self.bytes > MAX_BYTES {
            let message = format!("{}: a benchmark's files may add up to at most 1 GiB", key.display());
            return Err(Error::new(ErrorKind::LimitExceeded, message));
        }
        let contents = Bytes::from(std::fs::read(path).map_err(unreadable)?);
        self.files.insert(key, contents.clone());
        Ok(contents)
    }

    /// The bundle, and the folder that is its root.
    pub fn finish(self) -> Result<(Bundle, PathBuf)> {
        let mut folders =
            self.files.keys().filter_map(|path| path.parent()).chain(self.units.iter().map(|(d, _)| &**d));
        let first = folders.next().unwrap_or(Path::new("/")).to_owned();
        let root = folders.fold(first, |root, folder| common_ancestor(&root, folder));
        let within = |path: &Path| utf8(path.strip_prefix(&root).unwrap_or(path)).map(str::to_owned);

        let mut bundle = Bundle::default();
        for (path, contents) in self.files {
            bundle.files.insert(within(&path)?, contents);
        }
        for (directory, mut unit) in self.units {
            unit.directory = within(&directory)?;
            bundle.units.push(unit);
        }
        Ok((bundle, root))
    }
}

pub(super) fn utf8(path: &Path) -> Result<&str> {
    path.to_str()
        .ok_or_else(|| Error::invalid_benchmark(format!("{}: the path is not valid UTF-8", path.display())))
}

/// An absolute path without `.` and `..`. Links are not followed, so the layout stays as the user sees it.
fn normal(path: &Path) -> PathBuf {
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

fn common_ancestor(a: &Path, b: &Path) -> PathBuf {
    a.components().zip(b.components()).take_while(|(a, b)| a == b).map(|(a, _)| a).collect()
}

/// The way from the folder `from` to `to`.
fn relative(from: &Path, to: &Path) -> PathBuf {
    let shared = common_ancestor(from, to).components().count();
    let up = from.components().skip(shared).map(|_| Component::ParentDir);
    let path: PathBuf = up.chain(to.components().skip(shared)).collect();
    if path.as_os_str().is_empty() { ".".into() } else { path }
}
