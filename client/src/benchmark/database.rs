//! `compile_commands.json`: a benchmark for each way in which a build compiles a file.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use optgym_proto::{Error, ErrorKind, Result, position_by_name};
use serde::Deserialize;

use super::command::{self, Invocation};
use super::flags::{Sorted, value_of};
use super::paths::{self, locate, utf8};
use super::precompiled::Precompiled;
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
    /// Its arguments, for clang.
    pub arguments: Vec<String>,
    pub headers: Precompiled,
}

/// One way in which a file is compiled.
type Way = Result<(Sorted, Invocation)>;

pub(super) struct Database {
    path: PathBuf,
    /// The deepest folder that holds the database and its files. Members are named from here.
    root: PathBuf,
    /// The entries for each C or C++ file, with the folders that they run in.
    files: BTreeMap<PathBuf, Vec<(PathBuf, Entry)>>,
    headers: Precompiled,
}

impl Database {
    pub fn read(path: &Path) -> Result<Self> {
        let invalid = |why: String| Error::invalid_benchmark(format!("{}: {why}", path.display()));
        let entries: Vec<Entry> = serde_json::from_str(&paths::read_text(path, MAX_BYTES)?)
            .map_err(|error| invalid(format!("not a compilation database: {error}")))?;
        let folder = path.parent().unwrap_or(path);
        let mut files: BTreeMap<_, Vec<_>> = BTreeMap::new();
        let (mut headers, mut has_internal) = (Precompiled::default(), false);
        for entry in entries {
            let named = |error: Error| error.context(path.display());
            let kind = entry.kind();
            has_internal |= kind == Kind::Internal;
            if matches!(kind, Kind::Program | Kind::Header(_)) {
                let directory = locate(folder, &entry.directory).map_err(named)?;
                let file = locate(&directory, &entry.file).map_err(named)?;
                match kind {
                    Kind::Header(output) => {
                        drop(headers.0.insert(locate(&directory, &output).map_err(named)?, file))
                    }
                    _ => files.entry(file).or_default().push((directory, entry)),
                }
            }
        }
        if files.is_empty() {
            let but = if has_internal { ", but for a compiler's internal commands" } else { "" };
            return Err(invalid(format!("it has no entry for a C or C++ file{but}")));
        }
        let root = files.keys().fold(folder.to_owned(), |root, file| paths::common_ancestor(&root, file));
        Ok(Self { path: path.to_owned(), root, files, headers })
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
        self.way(member, unwanted).map(|(sorted, _)| sorted)
    }

    fn way(&self, member: &str, unwanted: &[String]) -> Way {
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

    /// The entry that gives a member's compilation.
    pub fn written(self, member: &str, unwanted: &[String]) -> Result<Written> {
        let (sorted, command) = self.way(member, unwanted)?;
        let (arguments, file) = (command.for_clang(&sorted, unwanted)?, sorted.sources[0].0.clone());
        Ok(Written { directory: command.directory, file, arguments, headers: self.headers })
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
    fn ways(&self, file: &Path, unwanted: &[String]) -> Vec<Way> {
        let key = |way: &Way| {
            let sorted = way.as_ref().map(|(sorted, _)| sorted.clone()).map_err(Error::clone);
            sorted.map(|Sorted { sources, compile, link, target, .. }| (sources, compile, link, target))
        };
        // Of a debug build and another with the same flags, only the other can take a recipe.
        let hindrances = |way: &Way| {
            let (sorted, _) = way.as_ref().ok()?;
            Some((matches!(sorted.level.as_deref(), Some("-O0" | "-Og")), sorted.notices.len()))
        };
        let mut ways: Vec<Way> = Vec::new();
        for (directory, entry) in &self.files[file] {
            let way = entry.compilation(directory, file, unwanted, &self.headers);
            match ways.iter_mut().find(|known| key(known) == key(&way)) {
                Some(known) if hindrances(&way) < hindrances(known) => *known = way,
                Some(_) => {}
                None => ways.push(way),
            }
        }
        ways
    }
}

/// What an entry is for.
#[derive(PartialEq, Eq)]
enum Kind {
    Program,
    /// It precompiles a header to this file.
    Header(String),
    /// A driver ran it, and has an entry of its own.
    Internal,
    Other,
}

impl Entry {
    fn words(&self) -> Result<Vec<String>> {
        match (&self.arguments, &self.command) {
            (Some(words), _) => Ok(words.clone()),
            (None, Some(line)) => text::words(line),
            (None, None) => Err(Error::invalid_benchmark("the entry has neither command nor arguments")),
        }
    }

    /// An entry that cannot be read counts by its file's name, so that loading it says what is wrong.
    fn kind(&self) -> Kind {
        let command = self.words().and_then(|words| command::parse(&words, Path::new("/"))).ok();
        let flags = command.as_ref().and_then(|command| command.known_flags().ok()).unwrap_or_default();
        let last = |name| flags.iter().rev().find_map(|word| value_of(word, name));
        let output = last("-o").map_or_else(|| format!("{}.gch", self.file), str::to_owned);
        let is_header = matches!(&*paths::extension(&self.file), "h" | "hh" | "hpp" | "hxx");
        let is_stated = matches!(last("-x"), Some("c" | "c++"));
        if command.is_some_and(|command| command.is_internal()) {
            Kind::Internal
        // CMake precompiles headers through an empty file.
        } else if self.file.rsplit(['/', '\\']).next().is_some_and(|name| name.starts_with("cmake_pch.")) {
            Kind::Other
        } else if last("-x").map_or(is_header, |language| language.ends_with("-header")) {
            Kind::Header(output)
        } else if is_stated || paths::is_c_family(&self.file) {
            Kind::Program
        } else {
            Kind::Other
        }
    }

    fn compilation(&self, directory: &Path, file: &Path, unwanted: &[String], headers: &Precompiled) -> Way {
        let command = command::parse(&self.words()?, directory)?;
        let mut sorted = command.sorted(Some(file), unwanted, headers)?;
        sorted
            .link
            .retain(|word| word.starts_with('-') || Path::new(word).exists() || !word.starts_with('/'));
        Ok((sorted, command))
    }
}
