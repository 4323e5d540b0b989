//! `compile_commands.json`: a benchmark for each way in which a build compiles a file.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use optgym_proto::{Error, ErrorKind, Result, position_by_name};
use serde::Deserialize;

use super::command;
use super::flags::Sorted;
use super::paths::{self, locate, utf8};
use crate::text;

const MAX_BYTES: u64 = 1 << 30;

#[derive(Deserialize)]
#[serde(expecting = "an object with a directory, a file and a command")]
struct Entry {
    directory: String,
    file: String,
    command: Option<String>,
    arguments: Option<Vec<String>>,
}

/// An entry, as the build has it.
pub(crate) struct Written {
    pub directory: PathBuf,
    pub file: PathBuf,
    pub words: Vec<String>,
}

pub(super) struct Database {
    path: PathBuf,
    /// The deepest folder that holds the database and its files. Members are named from here.
    root: PathBuf,
    /// The entries for each C or C++ file, with the folders that they run in.
    files: BTreeMap<PathBuf, Vec<(PathBuf, Entry)>>,
}

/// CMake also lists the empty file that it precompiles headers through.
fn is_program(file: &str) -> bool {
    paths::is_c_family(file)
        && !file.rsplit(['/', '\\']).next().is_some_and(|name| name.starts_with("cmake_pch."))
}

impl Database {
    pub fn read(path: &Path) -> Result<Self> {
        let invalid = |why: String| Error::invalid_benchmark(format!("{}: {why}", path.display()));
        let entries: Vec<Entry> = serde_json::from_str(&paths::read_text(path, MAX_BYTES)?)
            .map_err(|error| invalid(format!("not a compilation database: {error}")))?;
        let folder = path.parent().unwrap_or(path);
        let mut files: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for entry in entries.into_iter().filter(|entry| is_program(&entry.file)) {
            let directory =
                locate(folder, &entry.directory).map_err(|error| error.context(path.display()))?;
            let file = locate(&directory, &entry.file).map_err(|error| error.context(path.display()))?;
            files.entry(file).or_default().push((directory, entry));
        }
        if files.is_empty() {
            return Err(invalid("it has no entry for a C or C++ file".into()));
        }
        let root = files.keys().fold(folder.to_owned(), |root, file| paths::common_ancestor(&root, file));
        Ok(Self { path: path.to_owned(), root, files })
    }

    /// Each file's path, followed by `@2`, `@3` and so on for the other ways in which it is compiled.
    pub fn members(&self, unwanted: &[String]) -> Result<Vec<String>> {
        let mut members = Vec::new();
        for (file, entries) in &self.files {
            let name = self.name_of(file)?;
            let ways = if entries.len() == 1 { 1 } else { self.ways(file, unwanted).len() };
            members.push(name.to_owned());
            members.extend((2..=ways).map(|way| format!("{name}@{way}")));
        }
        Ok(members)
    }

    /// The compilation of a member. The end of a file's path will do, where only one has it.
    pub fn member(&self, member: &str, unwanted: &[String]) -> Result<Sorted> {
        let numbered =
            member.rsplit_once('@').and_then(|(name, way)| Some((name, way.parse::<usize>().ok()?)));
        let (name, way) = numbered.unwrap_or((member, 1));
        let compile = || {
            let mut ways = self.ways(self.find(name)?, unwanted).into_iter();
            let why = format!("{name} has no compilation number {way}, only {}", ways.len());
            let found = way.checked_sub(1).and_then(|at| ways.nth(at));
            found.ok_or_else(|| Error::new(ErrorKind::BenchmarkNotFound, why))?.map_err(|e| e.context(name))
        };
        compile().map_err(|error| error.context(self.path.display()))
    }

    /// The first entry that gives a member's compilation.
    pub fn written(&self, member: &str, unwanted: &[String]) -> Result<Written> {
        let wanted = self.member(member, unwanted);
        let file = wanted.clone()?.sources.remove(0).0;
        let mut entries = self.files[&file].iter();
        let found =
            entries.find(|(directory, entry)| entry.compilation(directory, &file, unwanted) == wanted);
        let (directory, entry) = found.expect("the member came from one of these");
        Ok(Written { directory: directory.clone(), words: entry.words()?, file })
    }

    pub fn into_sources(self) -> Vec<PathBuf> {
        self.files.into_keys().collect()
    }

    fn name_of<'a>(&self, file: &'a Path) -> Result<&'a str> {
        utf8(file.strip_prefix(&self.root).unwrap_or(file))
    }

    fn find(&self, name: &str) -> Result<&Path> {
        if let Some((file, _)) = self.files.get_key_value(&locate(&self.root, name)?) {
            return Ok(file);
        }
        let ending = self.files.keys().filter(|file| file.ends_with(name.replace('\\', "/")));
        match &ending.collect::<Vec<_>>()[..] {
            [file] => Ok(file),
            [first, second, ..] => {
                let (first, second) = (self.name_of(first)?, self.name_of(second)?);
                Err(Error::invalid(format!("{name:?} could be {first} or {second}; give more of its path")))
            }
            [] => {
                let names = self.files.keys().filter_map(|file| self.name_of(file).ok());
                let at = position_by_name("file", name, names);
                let at = at.map_err(|error| error.with_kind(ErrorKind::BenchmarkNotFound))?;
                Ok(self.files.keys().nth(at).expect("it is a position among these"))
            }
        }
    }

    /// The compilations of a file that differ in more than their outputs.
    fn ways(&self, file: &Path, unwanted: &[String]) -> Vec<Result<Sorted>> {
        let mut ways = Vec::new();
        for (directory, entry) in &self.files[file] {
            let way = entry.compilation(directory, file, unwanted);
            if !ways.contains(&way) {
                ways.push(way);
            }
        }
        ways
    }
}

impl Entry {
    fn words(&self) -> Result<Vec<String>> {
        match (&self.arguments, &self.command) {
            (Some(words), _) => Ok(words.clone()),
            (None, Some(line)) => text::words(line),
            (None, None) => Err(Error::invalid_benchmark("the entry has neither command nor arguments")),
        }
    }

    fn compilation(&self, directory: &Path, file: &Path, unwanted: &[String]) -> Result<Sorted> {
        let mut sorted = command::parse(&self.words()?, directory, unwanted)?;
        // One command can compile and link several files, and then has an entry for each.
        let own = sorted.sources.iter().find(|(source, _)| source == file).or(sorted.sources.first());
        sorted.sources = vec![(file.to_owned(), own.and_then(|(_, language)| language.clone()))];
        sorted
            .link
            .retain(|word| word.starts_with('-') || Path::new(word).exists() || !word.starts_with('/'));
        Ok(sorted)
    }
}
