//! What an action runs, and the built-in lists of them.

mod catalog;
pub(crate) mod tiers;

use std::sync::Arc;

use optgym_proto::{Digest, Error, Result};
use serde::{Deserialize, Serialize};

pub use self::catalog::Catalog;

pub(crate) const OUTLINER: &str = "iroutliner";
/// The action that, limited to some functions, inlines every call of them.
pub(crate) const FORCED_INLINER: &str = "-always-inline";
/// With these, `opt` reads and writes a module in the form that the worker keeps it in.
pub(crate) const CANONICAL_OPT_ARGS: [&str; 2] = ["-discard-value-names", "-preserve-bc-uselistorder=false"];
/// Passing through `opt` puts a module's use lists in the order that an episode starts from.
pub(crate) const LOADING_ARGS: [&str; 1] = ["-passes=verify"];
/// Between the two runs of a limited or guarded action, functions have attributes that may not go together.
pub(crate) const UNVERIFIED: [&str; 2] = ["-disable-verify", "-disable-auto-upgrade-debug-info"];

/// `opt` can give a function such an attribute as `frame-pointer` only from a list, which this has it read.
pub(crate) const LIST_ON_INPUT: &str = "-forceattrs-csv-path=-";
/// A run's last argument may be this, and then its standard input, as in a shell.
const INPUT_MARK: &str = "<<<";

/// The options that give `forceattrs` a list of these lines, which hold no space.
pub(crate) fn list_on_input(lines: &[String]) -> Vec<String> {
    vec![LIST_ON_INPUT.into(), format!("{INPUT_MARK}{}", lines.join(" "))]
}

/// The real arguments of a run of `opt`, and its standard input if it has any.
pub(crate) fn split_input(args: &[String]) -> (&[String], Option<String>) {
    let lines = args.last().and_then(|last| last.strip_prefix(INPUT_MARK));
    (&args[..args.len() - usize::from(lines.is_some())], lines.map(|lines| lines.replace(' ', "\n")))
}

/// One transformation of a module.
pub struct Action {
    pub(crate) how: How,
    /// Names all that the result depends on, for the prefix cache.
    pub key: Digest,
    pub(crate) hazards: Vec<Hazard>,
    /// Whether its result is known to need no verifying.
    pub(crate) keeps_ir_valid: bool,
}

type Edit = Box<dyn Fn(&str) -> Result<String> + Send + Sync>;

pub(crate) enum How {
    /// Pipelines, one after another.
    Passes(Vec<Passes>, Runner),
    /// One run of `opt` with these arguments.
    Opt(Vec<String>),
    /// An edit of the printed IR, then one run of `opt`, for what the C API cannot reach.
    Edit(Edit, Vec<String>),
    /// Two actions as one step.
    Both([Arc<Action>; 2]),
}

/// A pipeline, and LLVM's own options to run it under.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Passes {
    pub pipeline: String,
    pub options: Vec<String>,
}

/// Whether a function's name can stand in an action's name, and in `opt`'s options.
pub(crate) fn is_plain_name(name: &str) -> bool {
    !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_.$".contains(&byte))
}

/// Whether a pipeline works on one function at a time.
pub(crate) fn is_local(pipeline: &str) -> bool {
    let mut depth = 0;
    let is_split = |c: char| {
        depth += i32::from(c == '(') - i32::from(c == ')');
        c == ',' && depth == 0
    };
    pipeline.split(is_split).all(|pass| pass.starts_with("function("))
}

/// What a pass may do that is wrong for some code.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) enum Hazard {
    /// Any change, to a function that its author has made `optnone`.
    Optimising,
    Outlining,
    Merging,
    /// Where LLVM's cost model says that it pays.
    Inlining,
    PartialInlining,
    ForcedInlining,
}

/// What a pipeline may do to code that must stay as it is.
fn hazards(Passes { pipeline, options }: &Passes) -> Vec<Hazard> {
    let of = |name| match name {
        OUTLINER => Some(Hazard::Outlining),
        "mergefunc" => Some(Hazard::Merging),
        "partial-inliner" => Some(Hazard::PartialInlining),
        "inline" | "module-inline" | "scc-oz-module-inliner" | "default" => Some(Hazard::Inlining),
        "forceattrs" if options.iter().any(|option| option.ends_with("=minsize")) => Some(Hazard::Optimising),
        _ => None,
    };
    let mut hazards: Vec<_> = tiers::pass_names(pipeline).filter_map(of).collect();
    hazards.sort();
    hazards.dedup();
    hazards
}

/// What runs the actions that are plain pipelines.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Runner {
    /// A worker, on the module in its memory.
    Worker,
    /// One `opt` for each action.
    Opt,
}

impl Action {
    /// The action that runs a pipeline, written as for `opt -passes=`.
    pub fn pipeline(pipeline: &str, runner: Runner) -> Arc<Self> {
        Self::passes(vec![Passes { pipeline: pipeline.into(), options: Vec::new() }], runner)
    }

    /// An action from the table: a pipeline, then any options.
    pub fn built_in(definition: &str, runner: Runner) -> Arc<Self> {
        let mut words = definition.split(' ').map(String::from);
        Self::passes(
            vec![Passes { pipeline: words.next().unwrap_or_default(), options: words.collect() }],
            runner,
        )
    }

    pub(crate) fn passes(runs: Vec<Passes>, runner: Runner) -> Arc<Self> {
        let start = Digest::of([if runner == Runner::Worker { "worker" } else { "opt" }]);
        let key = runs.iter().fold(start, |key, run| key.then(&run.pipeline).then(Digest::of(&run.options)));
        let (hazards, keeps_ir_valid) = (hazards(&runs[0]), tiers::keeps_ir_valid(&runs[0].pipeline));
        Arc::new(Self { key, how: How::Passes(runs, runner), hazards, keeps_ir_valid })
    }

    /// `opt` verifies what it writes.
    fn other(key: Digest, how: How) -> Arc<Self> {
        Arc::new(Self { key, how, hazards: Vec::new(), keeps_ir_valid: true })
    }

    pub(crate) fn after(first: Arc<Self>, second: Arc<Self>) -> Arc<Self> {
        Self::other(Digest::of(["both"]).then(first.key).then(second.key), How::Both([first, second]))
    }

    /// Whether it is a whole stock pipeline, and so worth many passes.
    pub(crate) fn is_long(&self) -> bool {
        match &self.how {
            How::Passes(runs, _) => runs[0].pipeline.contains("default<"),
            How::Both(parts) => parts.iter().any(|part| part.is_long()),
            _ => false,
        }
    }

    /// Whether it is just the stock pipeline of a level such as `Oz`.
    pub(crate) fn is_stock(&self, level: &str) -> bool {
        let How::Passes(runs, _) = &self.how else { return false };
        let named = runs[0].pipeline.strip_prefix("default<").and_then(|rest| rest.strip_suffix('>'));
        named == Some(level) && runs[0].options.is_empty()
    }

    /// Whether it is nothing until the guard has named its functions.
    pub(crate) fn sets_frame_pointers(&self) -> bool {
        matches!(&self.how, How::Passes(runs, _) if runs[0].options == [LIST_ON_INPUT])
    }

    /// Whether it works on one function at a time.
    pub(crate) fn is_local(&self) -> bool {
        let How::Passes(runs, _) = &self.how else { return false };
        self.sets_frame_pointers() || is_local(&runs[0].pipeline)
    }

    /// An action from a user's `opt` arguments. A file that one of them names, such as a plugin, is made
    /// absolute, and its contents join the key.
    pub(crate) fn opt(line: &str) -> Result<Arc<Self>> {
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
        Ok(Self::other(key, How::Opt(args)))
    }

    /// `name` must tell this edit from every other.
    pub(crate) fn edit(
        name: &str,
        edit: impl Fn(&str) -> Result<String> + Send + Sync + 'static,
        args: Vec<String>,
    ) -> Arc<Self> {
        Self::other(Digest::of(["edit", name]), How::Edit(Box::new(edit), args))
    }

    /// The arguments of each run with which stock `opt` does the same. See [`split_input`].
    pub(crate) fn opt_runs(&self) -> Vec<Vec<String>> {
        let runs = match &self.how {
            How::Passes(runs, _) => runs,
            How::Opt(args) | How::Edit(_, args) => return vec![args.clone()],
            How::Both(parts) => return parts.iter().flat_map(|part| part.opt_runs()).collect(),
        };
        let unverified = UNVERIFIED.iter().filter(|_| runs.len() > 1).map(|&arg| arg.to_owned());
        let args = |run: &Passes| {
            let (options, input) = run.options.split_at(split_input(&run.options).0.len());
            let options = options.iter().cloned().chain(unverified.clone()).chain(input.iter().cloned());
            [format!("-passes={}", run.pipeline)].into_iter().chain(options).collect()
        };
        runs.iter().map(args).collect()
    }
}
