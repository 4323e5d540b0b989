//! Collecting a program's files from disk into a bundle.
//!
//! The bundle's root is the deepest folder that holds them all, and paths in flags are made relative, so a
//! project gives the same bundle wherever it is checked out.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use bytes::Bytes;
use optgym_proto::bundle::{Bundle, Unit};
use optgym_proto::{Error, Result};

use super::flags::{DATA_FLAGS, FOLDER_FLAGS, HEADER_FLAGS};
use super::includes;
use super::paths::{self, common_ancestor, is_system, normal, relative, utf8};

/// The most that one benchmark's files may add up to.
pub(super) const MAX_BYTES: u64 = 1 << 30;

/// Paths here are absolute and normal.
#[derive(Default)]
pub(crate) struct Gatherer {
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
            if let Some((name, file)) =
                DATA_FLAGS.iter().find_map(|name| Some((name, flag.strip_prefix(name)?)))
            {
                let path = normal(&flags_base.join(file));
                self.add_file(&path)?;
                unit.flags.push(format!("{name}{}", utf8(&relative(&directory, &path))?));
                continue;
            }
            let known = FOLDER_FLAGS.iter().chain(&HEADER_FLAGS).find(|known| flag.starts_with(**known));
            let Some(&name) = known.filter(|_| flag != "-include-pch") else {
                wanted.extend(includes::delimited(flag));
                unit.flags.push(flag.clone());
                continue;
            };
            let value = Some(&flag[name.len()..]).filter(|joined| !joined.is_empty());
            let value = value.or_else(|| flags.next().map(String::as_str));
            let value = value.ok_or_else(|| Error::invalid(format!("the flag {name} needs a path")))?;
            let path = normal(&flags_base.join(value));
            let rewritten = if is_system(&path) {
                path
            } else if FOLDER_FLAGS.contains(&name) {
                self.add_folder(&path);
                folders.push(path.clone());
                relative(&directory, &path)
            } else {
                let file = if path.is_file() { relative(&directory, &path) } else { value.into() };
                wanted.push(utf8(&file)?.to_owned());
                file
            };
            unit.flags.extend([name.to_owned(), utf8(&rewritten)?.to_owned()]);
        }

        let is_binary =
            matches!(&*paths::extension(&source), "spv" | "tcm") || contents.starts_with(b"\x7fELF");
        if !paths::is_ir(&source) && !is_binary {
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
                let is_toolchains = || is_system(&path) && !is_system(from);
                // A string in a macro can be any path, such as one under /proc, and only a header is wanted.
                let is_stray = || path.extension().is_none() && !bases().any(|base| path.starts_with(base));
                if seen.insert(normal(&path)) && !is_toolchains() && !is_stray() && path.is_file() {
                    let contents = self.add_file(&path)?;
                    pending.push((normal(&path.join("..")), includes::names(&contents)));
                }
            }
        }
        Ok(())
    }

    /// Makes a folder exist in the bundle, as it must for a path such as `inc/../x.h` to pass through it.
    pub fn add_folder(&mut self, folder: &Path) {
        self.files.entry(folder.join(".keep")).or_default();
    }

    pub fn add_file(&mut self, path: &Path) -> Result<Bytes> {
        let key = normal(path);
        if let Some(contents) = self.files.get(&key) {
            return Ok(contents.clone());
        }
        let contents = Bytes::from(paths::read(path, MAX_BYTES - self.bytes)?);
        self.bytes += contents.len() as u64;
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
