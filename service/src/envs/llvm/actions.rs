//! What an action runs, and the built-in lists of them.

use std::sync::Arc;

use optgym_proto::{Digest, Error, ErrorKind, Result};

use super::engine::Engine;

const TABLE: &str = include_str!("passes.tsv");
const NO_OP: &str = "no-op-module";

/// One transformation of a module.
pub(crate) struct Action {
    pub how: How,
    /// Names all that the result depends on, for the prefix cache.
    pub key: Digest,
}

type Edit = Box<dyn Fn(&Engine, &str) -> Result<String> + Send + Sync>;

pub(crate) enum How {
    /// A pipeline, run in the worker.
    Pipeline(String),
    /// One run of `opt` with these arguments.
    Opt(Vec<String>),
    /// An edit of the printed IR, then one run of `opt`, for what the C API cannot reach.
    Edit(Edit, Vec<String>),
}

/// What runs the actions that are plain pipelines.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Runner {
    Worker,
    Opt,
}

impl Action {
    pub fn pipeline(pipeline: &str, runner: Runner) -> Arc<Self> {
        match runner {
            Runner::Worker => Arc::new(Self {
                key: Digest::of(["pipeline", pipeline]),
                how: How::Pipeline(pipeline.to_owned()),
            }),
            Runner::Opt => {
                let args = vec![format!("-passes={pipeline}")];
                Arc::new(Self { key: Digest::of(&args), how: How::Opt(args) })
            }
        }
    }

    /// An action from a user's `opt` arguments. A file that one of them names, such as a plugin, is made
    /// absolute, and its contents join the key.
    pub fn opt(line: &str) -> Result<Arc<Self>> {
        let mut args =
            shlex::split(line).ok_or_else(|| Error::invalid(format!("unbalanced quotes in {line:?}")))?;
        let mut key = Digest::of(&args);
        for arg in &mut args {
            let start = if arg.starts_with('-') { arg.find('=').map(|at| at + 1) } else { Some(0) };
            if let Some(start) = start.filter(|_| !arg.trim_start_matches('-').starts_with("passes="))
                && let Ok(path) = std::path::absolute(&arg[start..])
                && path.is_file()
            {
                key = key.then(std::fs::read(&path).map_err(|error| Error::io(path.display(), error))?);
                arg.replace_range(start.., &path.to_string_lossy());
            }
        }
        Ok(Arc::new(Self { key, how: How::Opt(args) }))
    }

    /// `name` must tell this edit from every other.
    pub fn edit(
        name: &str,
        edit: impl Fn(&Engine, &str) -> Result<String> + Send + Sync + 'static,
        args: Vec<String>,
    ) -> Arc<Self> {
        Arc::new(Self { key: Digest::of(["edit", name]), how: How::Edit(Box::new(edit), args) })
    }

    /// The arguments with which stock `opt` does the same.
    pub fn opt_args(&self) -> Vec<String> {
        match &self.how {
            How::Pipeline(pipeline) => vec![format!("-passes={pipeline}")],
            How::Opt(args) | How::Edit(_, args) => args.clone(),
        }
    }
}

/// Each built-in action's name and pipeline, for the LLVM that was probed.
pub(super) struct Catalog {
    pub passes_all: Vec<(&'static str, &'static str)>,
    pub optimize: Vec<(&'static str, &'static str)>,
}

impl Catalog {
    /// The C API cannot list passes, so each in the table is tried. `PassesAll` keeps its positions with a
    /// no-op for a pass that is missing; `Optimize` leaves it out.
    pub fn probe(check: impl Fn(&str) -> Result<()>) -> Result<Self> {
        let rows: Vec<Vec<&str>> = TABLE
            .lines()
            .filter(|line| !line.starts_with('#'))
            .map(|line| line.split('\t').collect())
            .collect();
        let mut unknown = Vec::new();
        let spellings: Vec<&str> = rows.iter().map(|row| row[2]).collect();
        find_unknown(&spellings, &check, &mut unknown)?;

        let mut catalog = Self { passes_all: Vec::new(), optimize: Vec::new() };
        for row in &rows {
            let (name, spaces) = (row[0], row[1]);
            let older = || row.get(3).copied().filter(|older| check(older).is_ok());
            let pipeline = Some(row[2]).filter(|pipeline| !unknown.contains(pipeline)).or_else(older);
            if spaces != "optimize" {
                catalog.passes_all.push((name, pipeline.unwrap_or(NO_OP)));
            }
            if spaces != "all" {
                catalog.optimize.extend(pipeline.map(|pipeline| (name, pipeline)));
            }
        }
        Ok(catalog)
    }
}

/// Tries the pipelines as one, and halves the list where that fails.
fn find_unknown<'a>(
    pipelines: &[&'a str],
    check: &impl Fn(&str) -> Result<()>,
    unknown: &mut Vec<&'a str>,
) -> Result<()> {
    match check(&pipelines.join(",")) {
        Err(error) if error.kind() == ErrorKind::InvalidArgument => {}
        other => return other,
    }
    if let [only] = pipelines {
        unknown.push(only);
        return Ok(());
    }
    let (first, second) = pipelines.split_at(pipelines.len() / 2);
    find_unknown(first, check, unknown)?;
    find_unknown(second, check, unknown)
}
