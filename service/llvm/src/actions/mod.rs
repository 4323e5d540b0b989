//! What an action runs, and the built-in lists of them.

mod catalog;
mod descriptions;
mod pipeline;
mod runs;
pub(crate) mod tiers;

use std::sync::Arc;

use bytes::Bytes;
use optgym_proto::{Digest, Error, Result};
use serde::{Deserialize, Serialize};

pub use self::catalog::Catalog;
pub(crate) use self::pipeline::Pipeline;
pub(crate) use self::runs::{
    CANONICAL_OPT_ARGS, LIST_ON_INPUT, LOADING_ARGS, OptRun, PROFILE_FILE, Passes, UNVERIFIED,
};

pub(crate) const OUTLINER: &str = "iroutliner";
/// The action that, limited to some functions, inlines every call of them.
pub(crate) const FORCED_INLINER: &str = "-always-inline";
/// What comes before a profile is made or read, as in clang. Small functions then have counts for each caller.
pub(crate) const PRE_INLINING: &str = "inferattrs,function(simplifycfg,sroa,early-cse),ipsccp,globalopt,\
    function(mem2reg,instcombine<no-verify-fixpoint>,simplifycfg),\
    cgscc(inline,function(sroa,early-cse,simplifycfg,instcombine<no-verify-fixpoint>)),globaldce \
    -inline-threshold=75 -inlinehint-threshold=325";

/// One transformation of a module.
pub struct Action {
    pub(crate) how: How,
    /// Names all that the result depends on, for the prefix cache.
    pub key: Digest,
    pub(crate) hazards: Vec<Hazard>,
    /// Whether its result is known to need no verifying.
    pub(crate) keeps_ir_valid: bool,
    /// LLVM's options that the code generator gets from here on.
    pub(crate) back_end: Vec<String>,
    /// The object of the state that it leads to, where another compilation has made that.
    pub(crate) object: Option<Bytes>,
    /// The module that it leads to, as text, where no tool would give that again.
    pub(crate) module: Option<String>,
}

type Edit = Box<dyn Fn(&str) -> Result<String> + Send + Sync>;

pub(crate) enum How {
    /// Pipelines, one after another.
    Passes(Vec<Passes>, Runner),
    /// One run of `opt`, with a user's own arguments.
    Opt(OptRun),
    /// An edit of the printed IR, then one run of `opt`, for what the C API cannot reach.
    Edit(Edit, OptRun),
    /// Two actions as one step.
    Both([Arc<Action>; 2]),
    /// The module gives way to this bitcode, which a stock tool has made of it.
    Loaded(Bytes),
}

/// Whether a function's name can stand in an action's name, and in `opt`'s options.
pub(crate) fn is_plain_name(name: &str) -> bool {
    !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_.$".contains(&byte))
}

/// The name in the source, without what a compiler adds after a dot to a copy or to tell statics apart.
pub fn source_name(symbol: &str) -> &str {
    symbol.split('.').next().unwrap_or_default()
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
    /// Any other choice on inlining than the stock one.
    Advice,
}

/// What a pipeline may do to code that must stay as it is.
pub(crate) fn hazards(Passes { pipeline, options, .. }: &Passes) -> Vec<Hazard> {
    let of = |name| match name {
        OUTLINER => Some(Hazard::Outlining),
        "mergefunc" => Some(Hazard::Merging),
        "partial-inliner" => Some(Hazard::PartialInlining),
        "inline"
        | "module-inline"
        | "scc-oz-module-inliner"
        | "default"
        | "lto"
        | "lto-pre-link"
        | "thinlto-pre-link" => Some(Hazard::Inlining),
        "forceattrs" if options.iter().any(|option| option.ends_with("=minsize")) => Some(Hazard::Optimising),
        _ => None,
    };
    let mut hazards: Vec<_> = pipeline.names().filter_map(of).collect();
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
        Self::passes(vec![Passes::new(pipeline, Vec::new())], runner)
    }

    /// An action from the table: a pipeline, then any options.
    pub fn built_in(definition: &str, runner: Runner) -> Arc<Self> {
        Self::passes(vec![Passes::built_in(definition)], runner)
    }

    pub(crate) fn passes(runs: Vec<Passes>, runner: Runner) -> Arc<Self> {
        let start = Digest::of([if runner == Runner::Worker { "worker" } else { "opt" }]);
        let key = runs.iter().fold(start, |key, run| {
            let options = OptRun { input: run.list.clone(), ..OptRun::new(&run.options) };
            key.then(run.pipeline.as_str()).then(Digest::of(options.to_words()))
        });
        let (hazards, keeps_ir_valid) = (hazards(&runs[0]), tiers::keeps_ir_valid(&runs[0].pipeline));
        Arc::new(Self { hazards, keeps_ir_valid, ..Self::plain(key, How::Passes(runs, runner)) })
    }

    fn plain(key: Digest, how: How) -> Self {
        Self {
            key,
            how,
            hazards: Vec::new(),
            keeps_ir_valid: true,
            back_end: Vec::new(),
            object: None,
            module: None,
        }
    }

    pub(crate) fn loaded(bitcode: Bytes) -> Arc<Self> {
        Self::other(Digest::of([b"loaded", &bitcode[..]]), How::Loaded(bitcode))
    }

    /// As [`loaded`](Self::loaded), for a module that an agent has had a hand in.
    pub(crate) fn rewritten(bitcode: Bytes, module: String) -> Arc<Self> {
        let plain = Self::plain(Digest::of([b"loaded", &bitcode[..]]), How::Loaded(bitcode));
        Arc::new(Self { module: Some(module), ..plain })
    }

    /// The action that leaves the module alone, and says what it has been compiled to.
    pub(crate) fn compiled(object: Bytes) -> Arc<Self> {
        let how = How::Passes(vec![Passes::new("no-op-module", Vec::new())], Runner::Worker);
        let plain = Self::plain(Digest::of([b"compiled", &object[..]]), how);
        Arc::new(Self { object: Some(object), ..plain })
    }

    /// `opt` verifies what it writes.
    fn other(key: Digest, how: How) -> Arc<Self> {
        let back_end = if let How::Both([_, second]) = &how { second.back_end.clone() } else { Vec::new() };
        Arc::new(Self { back_end, ..Self::plain(key, how) })
    }

    /// The action that leaves the module alone, and gives the code generator these options.
    pub(crate) fn for_back_end(options: &str, runner: Runner) -> Arc<Self> {
        let how = How::Passes(vec![Passes::new("no-op-module", Vec::new())], runner);
        let (key, back_end) =
            (Digest::of(["back end", options]), options.split(' ').map(String::from).collect());
        Arc::new(Self { back_end, ..Self::plain(key, how) })
    }

    pub(crate) fn after(first: Arc<Self>, second: Arc<Self>) -> Arc<Self> {
        Self::other(Digest::of(["both"]).then(first.key).then(second.key), How::Both([first, second]))
    }

    /// Whether it is a whole stock pipeline, and so worth many passes.
    pub(crate) fn is_long(&self) -> bool {
        match &self.how {
            How::Passes(runs, _) => runs[0].pipeline.has_stock(),
            How::Both(parts) => parts.iter().any(|part| part.is_long()),
            _ => false,
        }
    }

    /// Whether it runs a stock pipeline, most of one, or the outliner.
    pub(crate) fn is_slow(&self) -> bool {
        let is_stage = |name| matches!(name, "function-simplification" | "scc-oz-module-inliner" | OUTLINER);
        self.is_long() || self.first().is_some_and(|passes| passes.pipeline.names().any(is_stage))
    }

    /// Whether it is just the stock pipeline of a level such as `Oz`.
    pub(crate) fn is_stock(&self, level: &str) -> bool {
        self.first().is_some_and(|passes| passes.pipeline.is_stock(level) && passes.options.is_empty())
    }

    /// Whether it works on one function at a time.
    pub(crate) fn is_local(&self) -> bool {
        self.first().is_some_and(|passes| passes.sets_frame_pointers() || passes.pipeline.is_local())
    }

    fn first(&self) -> Option<&Passes> {
        if let How::Passes(runs, _) = &self.how { runs.first() } else { None }
    }

    /// An action from a user's line of `opt` arguments.
    pub(crate) fn opt_line(line: &str) -> Result<Arc<Self>> {
        let words =
            shlex::split(line).ok_or_else(|| Error::invalid(format!("unbalanced quotes in {line:?}")))?;
        Self::opt(OptRun::from_words(&words))
    }

    /// A file that an argument names, such as a plugin, is made absolute, and its contents join the key.
    pub(crate) fn opt(mut run: OptRun) -> Result<Arc<Self>> {
        let mut key = Digest::of(run.to_words());
        for arg in &mut run.args {
            let start = if arg.starts_with('-') { arg.find('=').map(|at| at + 1) } else { Some(0) };
            if let Some(start) = start.filter(|_| !arg.trim_start_matches('-').starts_with("passes="))
                && let Ok(path) = std::path::absolute(&arg[start..])
                && path.is_file()
            {
                key = key.then(std::fs::read(&path).map_err(|error| Error::io(path.display(), error))?);
                arg.replace_range(start.., &path.to_string_lossy());
            }
        }
        Ok(Self::other(key, How::Opt(run)))
    }

    /// For a run that has a profile.
    pub(crate) fn profiled(run: OptRun) -> Arc<Self> {
        Self::other(
            Digest::of(run.to_words()).then(run.profile.as_deref().unwrap_or_default()),
            How::Opt(run),
        )
    }

    /// Whether it is nothing until the program has run.
    pub(crate) fn lacks_profile(&self) -> bool {
        matches!(&self.how, How::Opt(run) if run.profile.as_ref().is_some_and(String::is_empty))
    }

    /// `name` must tell this edit from every other.
    pub(crate) fn edit(
        name: &str,
        edit: impl Fn(&str) -> Result<String> + Send + Sync + 'static,
        run: OptRun,
    ) -> Arc<Self> {
        Self::other(Digest::of(["edit", name]), How::Edit(Box::new(edit), run))
    }

    /// The runs with which stock `opt` does the same. Whoever has made a module or an object elsewhere knows how.
    pub(crate) fn opt_runs(&self) -> Vec<OptRun> {
        match &self.how {
            _ if self.object.is_some() => Vec::new(),
            How::Passes(runs, _) => Passes::opt_runs(runs),
            How::Loaded(_) => Vec::new(),
            How::Opt(run) | How::Edit(_, run) => vec![run.clone()],
            How::Both(parts) => parts.iter().flat_map(|part| part.opt_runs()).collect(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_changes_with_each_part_of_an_action() {
        let listed = |line: &str| Passes::built_in("forceattrs").with_list(vec![line.into()]);
        let actions = [
            Action::built_in("forceattrs", Runner::Worker),
            Action::built_in("forceattrs", Runner::Opt),
            Action::built_in("inferattrs", Runner::Worker),
            Action::built_in("forceattrs -forceattrs-csv-path=-", Runner::Worker),
            Action::passes(vec![listed("f,a=1")], Runner::Worker),
            Action::passes(vec![listed("g,a=1")], Runner::Worker),
            Action::opt_line("-passes=forceattrs").unwrap(),
            Action::opt_line("-passes=forceattrs '<<<f,a=1'").unwrap(),
        ];
        let keys: std::collections::HashSet<_> = actions.iter().map(|action| action.key).collect();
        assert_eq!(keys.len(), actions.len());
    }

    #[test]
    fn hazards_come_from_passes_at_any_depth_and_from_options() {
        for (definition, expected) in [
            ("function(sroa)", &[][..]),
            ("cgscc(inline<only-mandatory>),mergefunc,default<Oz>", &[Hazard::Merging, Hazard::Inlining]),
            ("forceattrs -force-attribute=minsize", &[Hazard::Optimising]),
            ("forceattrs -force-attribute=cold", &[]),
        ] {
            assert_eq!(Action::built_in(definition, Runner::Worker).hazards, expected, "{definition}");
        }
    }
}
