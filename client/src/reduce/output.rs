//! What a reduction gives, and the folder that it is written to.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use bytes::Bytes;
use optgym_proto::{Error, Result};
use serde::Serialize;

use super::{Episode, Symptom};
use crate::files;

const SCRIPT: &str = "reproduce.sh";

/// One part of a reduction: that of the actions, or one reducer's.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Stage {
    /// `actions`, or the reducer's name.
    pub name: &'static str,
    /// What `before` and `after` count: `actions` or `bytes`.
    pub unit: &'static str,
    /// The size at its start.
    pub before: usize,
    /// The size now.
    pub after: usize,
    /// How many candidates it has tried.
    pub tests: usize,
    /// Whether it ran its course. If it was stopped, reducing its result again may gain more.
    pub finished: bool,
    #[serde(skip)]
    pub(super) files: Vec<String>,
}

impl Stage {
    pub(super) fn new(name: &'static str, unit: &'static str, size: usize) -> Self {
        Self { name, unit, before: size, after: size, tests: 0, finished: true, files: Vec::new() }
    }
}

/// The smallest episode that was found to fail as the original does. That may be the original.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Reduced {
    /// The episode.
    pub episode: Episode,
    /// What was done, in order.
    pub stages: Vec<Stage>,
    /// What the user should know, such as a reducer that is not installed.
    pub notes: Vec<String>,
    pub(super) script: Option<String>,
    /// Reduced files that a later stage replaced by what they compile to.
    pub(super) sources: Vec<(String, Bytes)>,
}

impl Reduced {
    pub(super) fn has_shrunk(&self, path: &String) -> bool {
        self.stages.iter().any(|stage| stage.files.contains(path))
    }

    /// Writes a folder, which must be new or empty, and returns the path of its script if it has one.
    pub fn write(&self, folder: &Path) -> Result<Option<PathBuf>> {
        write_folder(folder, |partial| {
            self.episode.write(partial)?;
            let program = self.episode.benchmark.bundle()?.unwrap_or_default().files;
            let program = program.iter().map(|(path, contents)| ("program", path, contents));
            for (part, path, contents) in program.chain(self.sources.iter().map(|(p, c)| ("source", p, c))) {
                let path = partial.join(part).join(path);
                let made = fs::create_dir_all(path.with_file_name(""));
                made.map_err(|error| Error::io(path.display(), error))?;
                files::replace(&path, contents)?;
            }
            let Some(commands) = &self.script else { return Ok(()) };
            let script = partial.join(SCRIPT);
            files::replace(&script, self.heading() + commands)?;
            let made = fs::create_dir_all(partial.join("program"));
            made.and_then(|()| fs::set_permissions(&script, PermissionsExt::from_mode(0o755)))
                .map_err(|error| Error::io(script.display(), error))
        })?;
        Ok(self.script.as_ref().map(|_| folder.join(SCRIPT)))
    }

    fn heading(&self) -> String {
        let Episode { symptom, compiler, detail, .. } = &self.episode;
        let what = match symptom {
            Some(Symptom::Interesting) | None => {
                "Reaches a program that the test finds interesting".to_owned()
            }
            Some(symptom) => format!("Shows {symptom}"),
        };
        let text = format!("{what}, with the stock tools of compiler {compiler}.\n\n{detail}");
        let comment: String =
            text.lines().map(|line| format!("# {line}").trim_end().to_owned() + "\n").collect();
        format!("#!/bin/sh\n{comment}set -e\ncd \"$(dirname \"$0\")/program\"\n")
    }
}

/// Makes a folder appear whole or not at all. One that is there and holds anything is left alone.
pub(super) fn write_folder(folder: &Path, fill: impl FnOnce(&Path) -> Result<()>) -> Result<()> {
    let failed = |error| Error::io(format!("cannot write {}", folder.display()), error);
    let target = crate::benchmark::paths::normal(&std::path::absolute(folder).map_err(failed)?);
    let mut builder = tempfile::Builder::new();
    builder.prefix(".partial-").permissions(PermissionsExt::from_mode(0o777));
    let partial = builder.tempdir_in(target.parent().unwrap_or(&target)).map_err(failed)?;
    fill(partial.path())?;
    fs::rename(partial.path(), &target).map_err(failed)
}
