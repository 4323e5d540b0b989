//! The folder in which searches save their failures, and from which `reduce` takes them.

use std::collections::HashSet;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use optgym_proto::{Digest, Error, ErrorKind, Result};
use optgym_service::lock;

use super::episode::RECORD;
use super::output::write_folder;
use super::probe::gist;
use super::{Episode, Symptom};
use crate::files;
use crate::search::{Failure, FailureKind};

/// The most failures that a folder takes, and that one search adds.
const CAPACITY: usize = 100;
const FOR_EACH_SEARCH: usize = 5;
const MAX_PROGRAM_BYTES: usize = 64 << 20;
/// In a failure's own folder: its reduction, or why there is none.
const REDUCED: &str = "reduced";
const SET_ASIDE: &str = "not-reduced.txt";

/// A folder of saved failures, each in a folder of its own.
#[derive(Clone, Debug)]
pub struct Failures {
    path: PathBuf,
}

/// A failure that is this process's to reduce, for as long as this is held.
#[derive(Debug)]
pub struct Claim {
    path: PathBuf,
    _lock: File,
}

/// Saves the failures of one search. Clones share their count.
#[derive(Clone, Debug)]
pub struct Collector {
    failures: Failures,
    /// The search's episode, with no actions.
    template: Episode,
    state: Arc<Mutex<Collected>>,
}

#[derive(Debug, Default)]
struct Collected {
    names: HashSet<String>,
    outcomes: Vec<Result<PathBuf>>,
}

/// Failures that look alike get one name. A crash is taken to be the same in every program, and wrong output not.
fn name_of(episode: &Episode) -> String {
    let last = episode.actions.last().cloned().unwrap_or_default();
    let (kind, particular) = match episode.symptom {
        Some(Symptom::Crash) => ("crash", last),
        Some(Symptom::Timeout) => ("timeout", last),
        _ => ("wrong-output", episode.benchmark.digest().to_string()),
    };
    let lines: String = episode.detail.lines().take(4).map(gist).collect();
    format!("{kind}-{:.12}", Digest::of([&episode.env, &episode.compiler, &particular, &lines]))
}

impl Failures {
    /// The folder at `path`, or else `failures` in optgym's cache.
    pub fn new(path: Option<&Path>) -> Result<Self> {
        let path =
            path.map_or_else(|| optgym_service::cache_folder("failures"), |path| Ok(path.to_owned()))?;
        Ok(Self { path })
    }

    /// Where it is.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The failures in it, by name.
    pub fn list(&self) -> Result<Vec<PathBuf>> {
        let entries = match self.path.read_dir() {
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => return Ok(Vec::new()),
            entries => entries.map_err(|error| Error::io(self.path.display(), error))?,
        };
        let visible = entries.flatten().filter(|entry| !entry.file_name().to_string_lossy().starts_with('.'));
        let mut paths: Vec<_> =
            visible.map(|entry| entry.path()).filter(|p| p.join(RECORD).is_file()).collect();
        paths.sort();
        Ok(paths)
    }

    /// Saves a failure unless one like it is there, and returns the folder of whichever that is.
    pub fn save(&self, episode: &Episode) -> Result<PathBuf> {
        let full = |why: String| Error::new(ErrorKind::LimitExceeded, why);
        fs::create_dir_all(&self.path).map_err(|error| Error::io(self.path.display(), error))?;
        let (_turn, path) = (files::lock(&self.path)?, self.path.join(name_of(episode)));
        if path.exists() {
            return Ok(path);
        } else if self.list()?.len() >= CAPACITY {
            return Err(full(format!("{} holds {CAPACITY} failures; remove some", self.path.display())));
        } else if episode.benchmark.program().contents().is_some_and(|bytes| bytes.len() > MAX_PROGRAM_BYTES)
        {
            return Err(full(format!("the benchmark is over {} MiB", MAX_PROGRAM_BYTES >> 20)));
        }
        write_folder(&path, |partial| episode.write(partial)).map(|()| path)
    }

    /// A collector for a search whose environment and benchmark are those of `template`.
    pub fn collector(&self, template: Episode) -> Collector {
        Collector { failures: self.clone(), template, state: Arc::default() }
    }

    /// The next failure that has not been dealt with, and that no other process is reducing.
    pub fn claim(&self) -> Result<Option<Claim>> {
        let claim = |path: PathBuf| {
            let lock = File::open(&path).ok()?;
            let is_taken = matches!(lock.try_lock(), Err(fs::TryLockError::WouldBlock));
            let is_done = [REDUCED, SET_ASIDE].iter().any(|name| path.join(name).exists());
            (!is_taken && !is_done).then_some(Claim { path, _lock: lock })
        };
        Ok(self.list()?.into_iter().find_map(claim))
    }
}

impl Claim {
    /// The failure's folder.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Where its reduction goes. Once that is there, the failure has been dealt with.
    pub fn output(&self) -> PathBuf {
        self.path.join(REDUCED)
    }

    /// Leaves the failure as it is, with a note of why it was not reduced.
    pub fn set_aside(self, why: &str) -> Result<()> {
        files::replace(&self.path.join(SET_ASIDE), format!("{why}\nRemove this file to try again.\n"))
    }
}

impl Collector {
    /// Saves a failure, unless this search has saved one like it, or enough.
    pub fn add(&self, Failure { actions, kind, detail, parameters }: &Failure) {
        let symptom = match kind {
            FailureKind::Crash => Symptom::Crash,
            FailureKind::Timeout => Symptom::Timeout,
            FailureKind::WrongOutput => Symptom::WrongOutput,
        };
        let mut episode = self.template.clone();
        (episode.symptom, episode.actions, episode.detail) =
            (Some(symptom), actions.to_vec(), detail.to_owned());
        episode.parameters.clone_from(parameters);
        // One of optgym's own environments can be made again without its server.
        episode.address.take_if(|_| !episode.env.is_empty());
        let mut state = lock(&self.state);
        if state.names.len() < FOR_EACH_SEARCH && state.names.insert(name_of(&episode)) {
            state.outcomes.push(self.failures.save(&episode));
        }
    }

    /// For each failure so far, where it is saved or why it is not.
    pub fn outcomes(&self) -> Vec<Result<PathBuf>> {
        lock(&self.state).outcomes.clone()
    }
}
