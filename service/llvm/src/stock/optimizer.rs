//! Optimising the modules of a user's build in a worker, by the names that a recipe has for passes.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::{Condvar, Mutex, PoisonError};

use optgym_proto::{Error, Result};
use optgym_runtime::process::kills;
use optgym_runtime::{limits, lock};
use serde::de::DeserializeOwned;
use serde_bytes::Bytes;

use super::{BackEnd, STEP_LIMIT};
use crate::actions::{Catalog, Hazard, PRE_INLINING, PROFILE_FILE, Passes, Pipeline, hazards, tiers};
use crate::engine::remote::Worker;
use crate::toolchain::Toolchain;
use crate::worker::protocol::{FunctionPlan, FunctionStep, Machine, ModuleChoices, Question, WorkerRequest};

/// Workers wait for each other beyond this much bitcode. A module in memory takes about 40 times its bytes.
const MAX_LOAD: usize = 30 << 20;
/// Pipelines that suit a merged module, beside the actions of `Optimize`.
const PIPELINES: [(&str, &str); 9] = [
    ("Os", "default<Os>"),
    ("pre-link-Oz", "lto-pre-link<Oz>"),
    ("lto-Oz", "lto<Oz>"),
    ("O2", "default<O2>"),
    ("pre-link-O3", "lto-pre-link<O3>"),
    ("lto-O3", "lto<O3>"),
    ("simplification-O2", "thinlto-pre-link<O2>"),
    ("simplification-O3", "thinlto-pre-link<O3>"),
    ("promote-indirect-calls", "pgo-icall-prom -icp-lto"),
];
/// A function with one call gets no better counts by being inlined. With more instructions than this it stays for now,
/// so that later choices can still name it.
const KEPT_FOR_PROFILE: usize = 50;
/// A profile then names a static function by its file alone, and holds wherever the project is checked out.
const PROFILE_OPTIONS: [&str; 2] = ["-static-func-full-module-prefix=false", "-no-pgo-warn-mismatch"];
const ATTRIBUTES: [(&str, FunctionStep); 3] = [
    ("optsize", FunctionStep::Optsize),
    ("frame-pointer", FunctionStep::FramePointer),
    ("no-jump-tables", FunctionStep::NoJumpTables),
];

/// What to do to single functions, after the module's passes.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct FunctionChoices {
    /// The passes for every function.
    pub each: Vec<String>,
    /// For some functions: [`SKIP`] and one of those, passes to run after them, and options of the code generator,
    /// which start with a dash.
    pub own: BTreeMap<String, Vec<String>>,
}

/// Before the name of a pass that one function is to go without.
pub const SKIP: &str = "skip-";

/// What it takes to estimate the sizes of a module's functions.
pub struct Estimate {
    /// Each function's name and fingerprint, and the bytes of tables that no object shows as its own.
    pub functions: Vec<(String, u64, u64)>,
    /// These hold the functions whose fingerprints were not known.
    pub objects: Vec<Vec<u8>>,
}

/// The LLVM of a build's clang. Each request runs in a fork of one worker, so none affects another.
pub struct Optimizer {
    toolchain: Toolchain,
    first: Mutex<Worker>,
    catalog: Catalog,
    machine: Machine,
    /// The bytes of bitcode that workers have now.
    load: (Mutex<usize>, Condvar),
}

impl Optimizer {
    /// For modules that `back_end` compiles.
    pub fn start(back_end: &BackEnd) -> Result<Self> {
        let toolchain = back_end.toolchain()?;
        let first = Mutex::new(Worker::start(&toolchain, limits::get().child_memory)?.0);
        let parses = |text: &str| {
            lock(&first).ask(|reply| WorkerRequest::Parses(Pipeline::parse(text), reply), STEP_LIMIT)
        };
        let catalog = Catalog::probe(parses)?;
        Ok(Self { toolchain, first, catalog, machine: back_end.machine(), load: Default::default() })
    }

    fn ask<'a, T: DeserializeOwned>(&self, bitcode: &[u8], question: impl Question<'a, T>) -> Result<T> {
        let (load, eased) = &self.load;
        let waited = eased.wait_while(lock(load), |load| *load > 0 && *load + bitcode.len() > MAX_LOAD);
        *waited.unwrap_or_else(PoisonError::into_inner) += bitcode.len();
        let fork = || {
            let mut first = lock(&self.first);
            if !first.is_alive() {
                *first = Worker::start(&self.toolchain, limits::get().child_memory)?.0;
            }
            first.fork()
        };
        let answer = kills::retry(|| fork()?.ask(&question, STEP_LIMIT));
        *lock(load) -= bitcode.len();
        eased.notify_all();
        answer
    }

    fn passes(&self, name: &str) -> Passes {
        let actions = self.catalog.optimize.iter().map(|(name, definition)| (&name[1..], *definition));
        Passes::built_in(
            actions.chain(PIPELINES).find(|(known, _)| *known == name).map_or(name, |known| known.1),
        )
    }

    /// Whether this LLVM has a pass of that name which a build can use, and if so whether it is standard.
    pub fn is_standard(&self, name: &str) -> Option<bool> {
        if PIPELINES.iter().any(|(known, _)| *known == name)
            || ATTRIBUTES.iter().any(|(known, _)| *known == name)
        {
            return Some(true);
        }
        let passes = self.passes(name);
        let is_known = self.catalog.optimize.iter().any(|(known, _)| known[1..] == *name);
        (is_known && !hazards(&passes).contains(&Hazard::Outlining))
            .then(|| tiers::is_standard(&passes.pipeline))
    }

    /// Optimises the front end's bitcode.
    pub fn optimize(&self, bitcode: &[u8], choices: &ModuleChoices) -> Result<Vec<u8>> {
        let passes: Vec<_> = choices.passes.iter().map(|name| self.passes(name)).collect();
        Ok(self
            .ask(bitcode, |reply| {
                WorkerRequest::Optimize(lend(bitcode), Cow::Borrowed(&passes), Cow::Borrowed(choices), reply)
            })?
            .into_vec())
    }

    /// Makes a unit count what it runs, or with a `profile` from such a run, marks it with those counts.
    pub fn profiled(
        &self,
        bitcode: &[u8],
        profile: Option<&str>,
        choices: &ModuleChoices,
    ) -> Result<Vec<u8>> {
        let last = if profile.is_some() { "pgo-instr-use" } else { "pgo-instr-gen,instrprof" };
        // What comes first is always the same, so a profile fits any later choices.
        let passes = [PRE_INLINING, last].map(String::from).into();
        let file = profile.map(|path| format!("{PROFILE_FILE}{path}"));
        let options = PROFILE_OPTIONS.into_iter().map(String::from).chain(file).collect();
        let (is_unfinished, single_calls_over) = (true, Some(KEPT_FOR_PROFILE));
        self.optimize(
            bitcode,
            &ModuleChoices { passes, options, is_unfinished, single_calls_over, ..choices.clone() },
        )
    }

    /// One indexed profile from those that instrumented programs have written.
    pub fn merge_profiles(&self, raw: &[PathBuf], output: &Path) -> Result<()> {
        let merge = self.toolchain.command("llvm-profdata")?.arg("merge").args(raw).arg("-o").arg(output);
        merge.timeout(STEP_LIMIT).run().map(drop)
    }

    /// Each named loop of a module, with how often its profile has seen it go round.
    pub fn loops(&self, bitcode: &[u8]) -> Result<BTreeMap<String, u64>> {
        self.ask(bitcode, |reply| WorkerRequest::Loops(lend(bitcode), reply))
    }

    /// Each function of a module that has a profile, with its calls, and the branches that it has taken in all.
    pub fn work(&self, bitcode: &[u8]) -> Result<Vec<(String, u64, u64)>> {
        self.ask(bitcode, |reply| WorkerRequest::Work(lend(bitcode), reply))
    }

    /// Gives each of `functions` that can move a module of its own, to be optimised further. The rest comes first, with
    /// no name. `number` is as for [`split`](Self::split).
    pub fn set_apart(
        &self,
        bitcode: &[u8],
        functions: &BTreeSet<String>,
        number: usize,
    ) -> Result<Vec<(Option<String>, Vec<u8>)>> {
        let options = functions.iter().map(|name| (name.clone(), vec![name.clone()])).collect();
        let plan = FunctionPlan { number, options, is_unfinished: true, ..FunctionPlan::default() };
        let parts =
            self.ask(bitcode, |reply| WorkerRequest::Split(lend(bitcode), Cow::Borrowed(&plan), reply))?;
        Ok(parts.into_iter().map(|mut part| (part.options.pop(), part.bitcode.into_vec())).collect())
    }

    fn function_plan(&self, choices: &FunctionChoices, number: usize) -> Result<FunctionPlan> {
        let step = |name: &String| match ATTRIBUTES.into_iter().find(|(known, _)| known == name) {
            Some((_, step)) => Ok(step),
            None => Some(self.passes(name))
                .filter(|passes| passes.pipeline.is_local())
                .map(FunctionStep::Run)
                .ok_or_else(|| Error::invalid(format!("{name} is not a pass that works on one function"))),
        };
        let usual = choices.each.iter().map(step).collect::<Result<_>>()?;
        let mut plan = FunctionPlan { number, usual, ..FunctionPlan::default() };
        for (function, words) in &choices.own {
            let (mut options, names): (Vec<_>, Vec<_>) =
                words.iter().cloned().partition(|word| word.starts_with('-'));
            options.sort();
            plan.options.extend((!options.is_empty()).then(|| (function.clone(), options)));
            let kept = choices.each.iter().filter(|name| !names.contains(&format!("{SKIP}{name}")));
            let steps = kept.chain(names.iter().filter(|name| !name.starts_with(SKIP))).map(step);
            plan.steps.insert(function.clone(), steps.collect::<Result<_>>()?);
        }
        Ok(plan)
    }

    /// Applies the functions' own choices to an optimised module, and gives its parts, each with the options that it
    /// is to be compiled with. The modules of one link must have different numbers.
    pub fn split(
        &self,
        bitcode: &[u8],
        choices: &FunctionChoices,
        number: usize,
    ) -> Result<Vec<(Vec<String>, Vec<u8>)>> {
        let plan = self.function_plan(choices, number)?;
        let parts =
            self.ask(bitcode, |reply| WorkerRequest::Split(lend(bitcode), Cow::Borrowed(&plan), reply))?;
        Ok(parts.into_iter().map(|part| (part.options, part.bitcode.into_vec())).collect())
    }

    /// The same for an estimate. `options` are the code generator's for all functions. Those that make one function's
    /// code depend on another's are turned off.
    pub fn estimate(
        &self,
        bitcode: &[u8],
        choices: &FunctionChoices,
        options: &[String],
        known: &BTreeSet<u64>,
    ) -> Result<Estimate> {
        let plan = self.function_plan(choices, 0)?;
        let probed = self.ask(bitcode, |reply| {
            WorkerRequest::Probe(lend(bitcode), Cow::Borrowed(&plan), Cow::Borrowed(known), reply)
        })?;
        let apart = ["-enable-machine-outliner=never", "-enable-ipra=false"].map(String::from);
        let objects = probed.parts.iter().map(|part| {
            let (options, machine) =
                ([options, &part.options, &apart].concat(), Cow::Borrowed(&self.machine));
            let object = self.ask(&part.bitcode, |reply| {
                WorkerRequest::Emit(lend(&part.bitcode), machine.clone(), options.clone(), reply)
            });
            object.map(|object| object.into_vec())
        });
        Ok(Estimate { objects: objects.collect::<Result<_>>()?, functions: probed.functions })
    }

    /// Each function that a module defines, with those of them that it calls.
    pub fn calls(&self, bitcode: &[u8]) -> Result<Vec<(String, Vec<String>)>> {
        self.ask(bitcode, |reply| WorkerRequest::Calls(lend(bitcode), reply))
    }
}

fn lend(bitcode: &[u8]) -> Cow<'_, Bytes> {
    Cow::Borrowed(Bytes::new(bitcode))
}
