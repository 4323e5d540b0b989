//! Collecting a program's files from disk into a bundle.
//!
//! The bundle's root is the deepest folder that holds them all, and paths in flags are made relative, so a
//! project gives the same bundle wherever it is checked out.

use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::fs::MetadataExt;
use std::path::{Component, Path, PathBuf};

use bytes::Bytes;
use optgym_proto::bundle::{Bundle, Unit};
use optgym_proto::{Error, Result};

use super::compiler::for_queries;
use super::flags::{DATA_FLAGS, FOLDER_FLAGS, HEADER_FLAGS, Sorted, whole};
use super::headers::{Headers, Preprocessor};
use super::paths::{self, common_ancestor, is_system, normal, relative, resolved, utf8};
use super::{assembly, includes, words};

/// The most that one benchmark's files may add up to.
pub(super) const MAX_BYTES: u64 = 1 << 30;

/// Paths here are absolute and normal.
#[derive(Default)]
pub(crate) struct Gatherer {
    files: BTreeMap<PathBuf, Bytes>,
    /// Each unit with the folder that it is compiled in.
    units: Vec<(PathBuf, Unit)>,
    bytes: u64,
    /// The files that the preprocessor may read.
    headers: BTreeSet<PathBuf>,
    /// What the bundle holds for a file, where that is not what the disk does.
    replaced: BTreeMap<PathBuf, Bytes>,
    /// Places where a compiler looks for a header that links put elsewhere, each with that header.
    aliases: BTreeMap<PathBuf, PathBuf>,
    /// Folders that a path passes through, and then leaves by `..`.
    passed: BTreeSet<PathBuf>,
}

impl Gatherer {
    /// Adds a source of `program`, to be compiled in its own folder. Paths in `flags` are absolute, but for a
    /// header that is to be looked for.
    pub(super) fn add_unit(&mut self, source: &Path, flags: &[String], program: &Sorted) -> Result<()> {
        let contents = self.add_file(source)?;
        let source = normal(source);
        let directory = source.parent().unwrap_or(&source).to_owned();
        let way_to = |path: &Path| utf8(&relative(&directory, path)).map(str::to_owned);
        let (mut unit, flags) = (Unit::new(way_to(&source)?), words::pair_known(flags)?);

        let (mut folders, mut files, mut names) = (Vec::new(), vec![source.clone()], Vec::new());
        let mut for_assembler = Vec::from_iter(program.directory.clone());
        for word in &flags {
            let (flag, path) = (word.0.as_str(), Path::new(word.1.as_deref().unwrap_or_default()));
            if let Some((name, file)) =
                DATA_FLAGS.iter().find_map(|name| Some((name, flag.strip_prefix(name)?)))
            {
                self.add_file(Path::new(file))?;
                unit.flags.push(format!("{name}{}", way_to(Path::new(file))?));
            } else if FOLDER_FLAGS.contains(&flag) && !is_system(path) {
                self.add_folder(path);
                folders.push(path.to_owned());
                unit.flags.extend([flag.to_owned(), way_to(path)?]);
            } else if HEADER_FLAGS.contains(&flag) && path.is_absolute() && !is_system(path) {
                files.push(path.to_owned());
                unit.flags.extend([flag.to_owned(), way_to(path)?]);
            } else {
                names.extend(word.1.clone().filter(|_| HEADER_FLAGS.contains(&flag)));
                names.extend(whole(word).flat_map(|text| includes::delimited(&text)));
                unit.flags.extend(whole(word));
            }
        }

        let is_binary =
            matches!(&*paths::extension(&source), "spv" | "tcm") || contents.starts_with(b"\x7fELF");
        if !paths::is_ir(&source) && !is_binary {
            let is_preprocessed = paths::is_c_family(&source)
                || source.extension().is_some_and(|extension| extension == "S")
                || flags.iter().any(|(flag, _)| flag == "-x");
            let arguments = [for_queries(&flags), vec![utf8(&source)?.to_owned()]].concat();
            let preprocessor =
                Preprocessor { compiler: &program.compiler, target: program.target.as_deref(), arguments };
            let headers = Headers::new(self, &directory, &folders);
            let taken_in = headers.gather(&files, &names, is_preprocessed.then_some(preprocessor))?;
            for_assembler.extend(
                [&folders[..], &program.assembler_folders, std::slice::from_ref(&directory)].concat(),
            );
            for folder in self.add_for_assembly(taken_in, &for_assembler, &directory)? {
                let flag = ["-I".to_owned(), way_to(&folder)?];
                if folder != directory && !unit.flags.windows(2).any(|pair| pair == flag) {
                    unit.flags.extend(flag);
                }
            }
        }
        self.units.push((directory, unit));
        Ok(())
    }

    /// Adds what an assembler that searches `folders` finds for `names`, and returns the folders that hold any.
    /// Each file is also put in `home`, where the compiler runs: LLVM looks nowhere else when it writes bitcode.
    fn add_for_assembly(
        &mut self,
        mut names: Vec<String>,
        folders: &[PathBuf],
        home: &Path,
    ) -> Result<Vec<PathBuf>> {
        let (mut seen, mut used) = (BTreeSet::new(), Vec::new());
        while let Some(name) = names.pop() {
            let mut holders = folders.iter().filter(|folder| folder.join(&name).is_file());
            let Some(folder) = holders.next().filter(|_| !name.starts_with('/') && seen.insert(name.clone()))
            else {
                continue;
            };
            let contents = self.add_file(&folder.join(&name))?;
            // In a bundle the folders come in another order, and none may offer another file.
            holders.for_each(|other| self.replace(&normal(&other.join(&name)), contents.clone()));
            self.files.entry(normal(&home.join(&name))).or_insert(contents.clone());
            self.passed.insert(folder.clone());
            used.push(folder.clone());
            if assembly::may_take_in(&contents) {
                names.extend(assembly::names(&contents));
            }
        }
        Ok(used)
    }

    pub(super) fn add_header(&mut self, path: &Path) -> Result<Bytes> {
        self.headers.insert(path.to_owned());
        self.add_file(path)
    }

    /// Has the bundle hold `contents` for a file, if it holds that file.
    pub(super) fn replace(&mut self, path: &Path, contents: Bytes) {
        self.replaced.insert(path.to_owned(), contents);
    }

    /// Makes `path`, which may hold `..`, lead to the same header in the bundle as it does on the disk.
    pub(super) fn add_way(&mut self, path: &Path) {
        let ups =
            path.ancestors().filter(|start| start.components().next_back() == Some(Component::ParentDir));
        self.passed.extend(ups.filter_map(Path::parent).map(normal));
        if resolved(path) != normal(path) {
            self.aliases.insert(normal(path), resolved(path));
        }
    }

    /// A bundle has no links, so a header that is at two paths stays at one, and the other includes it.
    fn replace_links(&mut self) -> Result<()> {
        let forwarding = |from: &Path, to: &Path| {
            let way = relative(from.parent().unwrap_or(from), to);
            Ok::<_, Error>(Bytes::from(format!("#include \"{}\"\n", utf8(&way)?)))
        };
        let mut originals = BTreeMap::new();
        for header in &self.headers {
            let is_once = |line: &str| line.split_whitespace().collect::<String>().starts_with("#pragmaonce");
            let text = String::from_utf8_lossy(&self.files[header]);
            let Some(file) = header.metadata().ok().filter(|_| text.contains("once")) else { continue };
            let original = *originals.entry((file.dev(), file.ino())).or_insert(header);
            if original != header && text.trim_start_matches('\u{feff}').lines().any(is_once) {
                self.replaced.insert(header.clone(), forwarding(header, original)?);
            }
        }
        for (path, contents) in std::mem::take(&mut self.replaced) {
            self.files.entry(path).and_modify(|old| *old = contents);
        }
        for (alias, header) in &self.aliases {
            if self.files.insert(alias.clone(), forwarding(alias, header)?).is_some() {
                return Err(Error::invalid_benchmark(format!(
                    "a macro names {} by a path that goes up from a link, and without the link that path is {}; \
                     name the header by its own path",
                    header.display(),
                    alias.display()
                )));
            }
        }
        for folder in std::mem::take(&mut self.passed) {
            if !self.files.range(folder.clone()..).next().is_some_and(|(file, _)| file.starts_with(&folder)) {
                self.add_folder(&folder);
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

    /// Whether a source or a header has `word` in it.
    pub(super) fn mentions(&self, word: &str) -> bool {
        self.headers.iter().any(|header| String::from_utf8_lossy(&self.files[header]).contains(word))
    }

    /// The bundle, and the folder that is its root.
    pub fn finish(mut self) -> Result<(Bundle, PathBuf)> {
        self.replace_links()?;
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
