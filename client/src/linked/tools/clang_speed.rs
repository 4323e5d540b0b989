//! Compiling clang's units for speed.
//!
//! The passes before [`EACH`] inline and simplify a whole module. Then each hot function is set apart, and the later
//! passes and the code generator work on it alone. So a trial that changes one function compiles only that.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, OnceLock};

use optgym_proto::{Digest, Error, Result};
use optgym_service::Cache;
use optgym_service::envs::building::{Level, LoopHint, ModuleChoices, source_name};
use optgym_service::process::Scratch;

use super::clang::{LTO, Module, Modules, OMIT_FRAME_POINTER, name_of, object, stages};
use super::relink::{CACHE_BYTES, Context, Recompile};
use super::{Calls, HotSpot, LLVM_PROFILE, PROFILE_USE, Training, files_in, once};
use crate::benchmark::paths::utf8;
use crate::linked::choices::{Choice, Choices, Scope};
use crate::linked::link::{Object, Replacement};
use crate::linked::menu::{Filter, Menu, rows};
use crate::threads::in_parallel;

pub const TABLE: &str = include_str!("clang-speed.txt");
/// A function's word that sets it apart, as any other of its own does too.
const APART: &str = "apart";
/// A function that is apart starts on a cache line. Where its loops fall then depends on no other code.
const ALIGNED: &str = "-align-all-functions=6";
const KEEP_ORDER_OF_SUMS: &str = "-hints-allow-reordering=false";
/// The flags that are applied to the IR. Any other word with a dash is LLVM's.
const CLANG_FLAGS: [&str; 6] = [LTO, PROFILE_USE, OMIT_FRAME_POINTER, "-march", "-mtune", "-ffast-math"];

/// A function runs long if it takes this share of all branches, and this many at each call.
const LONG_RUNNING: (f64, u64) = (0.03, 30);

/// A hot function, or with no name all the rest of a module.
struct Part {
    function: Option<String>,
    bitcode: Object,
    digest: Digest,
}

pub struct ForSpeed<'a> {
    plain: Modules<'a>,
    /// The same with the profile's counts.
    profiled: OnceLock<Result<Modules<'a>>>,
    early_options: BTreeSet<String>,
    parts: Cache<(Digest, ModuleChoices, BTreeSet<String>), Arc<Vec<Part>>>,
}

/// Reads a word such as `unroll=4@main.2`.
fn loop_hint(word: &str) -> Option<(String, LoopHint)> {
    let ((kind, factor), name) =
        word.split_once('@').and_then(|(hint, name)| Some((hint.split_once('=')?, name)))?;
    let hint = match kind {
        "unroll" => LoopHint::Unroll,
        "vectorize" => LoopHint::Vectorize,
        "interleave" => LoopHint::Interleave,
        _ => return None,
    };
    Some((name.into(), hint(factor.parse().ok()?)))
}

fn last_value<'w>(words: impl DoubleEndedIterator<Item = &'w String>, flag: &str) -> Option<String> {
    words.rev().find_map(|word| Some(word.strip_prefix(flag)?.strip_prefix('=')?.to_owned()))
}

fn is_llvm_option(word: &&String) -> bool {
    word.starts_with('-') && !CLANG_FLAGS.contains(&name_of(word))
}

impl<'a> ForSpeed<'a> {
    pub fn new(context: Context<'a>) -> Self {
        let early = rows(TABLE, Filter::ALL).into_iter().filter(|row| row.kind == "early");
        Self {
            plain: Modules::new(context),
            profiled: OnceLock::new(),
            early_options: early.flat_map(|row| row.values).flatten().collect(),
            parts: Cache::new(CACHE_BYTES),
        }
    }

    /// Each unit, made to count what it runs, or else marked with the counts of `profile`.
    fn with_profile(&self, profile: Option<&str>) -> Result<Modules<'a>> {
        let (optimizer, base) = (self.plain.optimizer()?, self.plain.unchosen(Level::Speed));
        self.plain.map(|bitcode| optimizer.profiled(bitcode, profile, &base))
    }

    fn modules(&self, choices: &Choices) -> Result<&[Module<'a>]> {
        if !choices.has(&Scope::Compile, PROFILE_USE) {
            return self.plain.modules(choices);
        }
        let profile = self.plain.context.profiles.join(LLVM_PROFILE);
        once(&self.profiled, || self.with_profile(Some(utf8(&profile)?)))?.modules(choices)
    }

    /// A module after the early passes.
    fn parts(&self, module: &Module<'_>, choices: &Choices) -> Result<Arc<Vec<Part>>> {
        let (has, whole) = (|flag| choices.has(&Scope::Compile, flag), choices.get(&Scope::Compile));
        let promotion = has(PROFILE_USE).then(|| "promote-indirect-calls".to_owned());
        let chosen = whole.iter().filter(|word| self.early_options.contains(*word)).cloned();
        let early = ModuleChoices {
            passes: promotion.into_iter().chain(stages(choices).0.to_vec()).collect(),
            options: self.plain.own_options(module).chain(chosen).collect(),
            inline: choices.get(&Scope::Inline).iter().cloned().collect(),
            noinline: choices.get(&Scope::NoInline).iter().cloned().collect(),
            omits_frame_pointers: self.plain.omits_frame_pointers(choices),
            cpu: last_value(whole.iter(), "-march"),
            is_fast_math: has("-ffast-math"),
            ..self.plain.unchosen(Level::Speed)
        };
        let apart: BTreeSet<_> = choices.functions().map(|(name, _)| name.clone()).collect();
        self.parts.get_or_try((module.digest, early.clone(), apart.clone()), || {
            let simplified = self.plain.optimize(module, &early)?;
            let parts = match apart.is_empty() {
                true => vec![(None, simplified.to_vec())],
                false => self.plain.optimizer()?.set_apart(&simplified, &apart, module.inputs[0])?,
            };
            let bytes = parts.iter().map(|(_, bitcode)| bitcode.len()).sum();
            let part = |(function, bitcode): (_, Vec<u8>)| Part {
                function,
                digest: Digest::of([&bitcode]),
                bitcode: object(bitcode).0,
            };
            Ok((Arc::new(parts.into_iter().map(part).collect()), bytes))
        })
    }

    fn compile_part(&self, module: &Module<'_>, part: &Part, choices: &Choices) -> Result<Object> {
        let own = part.function.clone().map_or(&[][..], |name| choices.get(&Scope::Function(name)));
        let words = || choices.get(&Scope::Compile).iter().chain(own);
        let loop_hints: Vec<_> = own.iter().filter_map(|word| loop_hint(word)).collect();
        let ours = [(part.function.is_some(), ALIGNED), (!loop_hints.is_empty(), KEEP_ORDER_OF_SUMS)];
        let ours = ours.into_iter().filter(|(is_wanted, _)| *is_wanted).map(|(_, option)| option.to_owned());
        let chosen = words().filter(is_llvm_option).cloned();
        let is_pass = |word: &&String| !word.starts_with('-') && !word.contains('@') && *word != APART;
        let late = ModuleChoices {
            passes: own.iter().filter(is_pass).chain(stages(choices).1).cloned().collect(),
            options: self.plain.own_options(module).chain(chosen).chain(ours).collect(),
            noinline: choices.get(&Scope::NoInline).iter().cloned().collect(),
            tune_cpu: last_value(words(), "-mtune"),
            loop_hints,
            ..self.plain.unchosen(Level::Speed)
        };
        let back_end = module.back_end_with_sections(false);
        let key = part.digest.then(format!("{late:?} {back_end:?}"));
        self.plain.objects.get_or_try(key, || {
            let optimized = self.plain.optimizer()?.optimize(&part.bitcode, &late)?;
            back_end.compile(&optimized, "-O3", &late.options).map(object)
        })
    }

    /// Does `work` on each module's part for one function.
    fn for_function<T>(
        &self,
        choices: &Choices,
        function: &str,
        work: impl Fn(&Module<'_>, &Part) -> Result<T>,
    ) -> Result<Vec<T>> {
        let mut results = Vec::new();
        for module in self.modules(choices)? {
            let parts = self.parts(module, choices)?;
            let part = parts.iter().find(|part| part.function.as_deref() == Some(function));
            results.extend(part.map(|part| work(module, part)).transpose()?);
        }
        Ok(results)
    }

    /// The units with the profile's counts, if a build has used that.
    fn with_counts(&self) -> impl Iterator<Item = &Module<'a>> {
        self.profiled.get().into_iter().flatten().flat_map(Modules::separate).flatten()
    }

    /// How often each of the source's loops goes round, as far as a profile tells.
    fn loop_counts(&self) -> Result<BTreeMap<String, u64>> {
        let mut counts = BTreeMap::new();
        for module in self.with_counts() {
            counts.extend(self.plain.optimizer()?.loops(&module.bitcode)?);
        }
        Ok(counts)
    }
}

impl Recompile for ForSpeed<'_> {
    fn menu(&self, filter: Filter<'_>) -> Result<Menu> {
        let (optimizer, mut menu, mut pipelines) = (self.plain.optimizer()?, Menu::default(), Vec::new());
        let is_allowed = |word: &String| {
            let is_fit = |is_standard: bool| is_standard || filter.allows_experimental;
            word.starts_with('-') || optimizer.is_standard(word).is_some_and(is_fit)
        };
        for mut row in self.plain.open_rows(TABLE, filter) {
            match row.kind {
                "start" => pipelines.extend(row.values),
                "advice" => menu.tradeoffs.push(row.tradeoff()),
                "loop" => menu.loop_knobs.push(row.values),
                "own" => {
                    row.values.retain(|words| words.iter().all(is_allowed));
                    menu.function_knobs.push(row.values);
                }
                _ if row.values[0] == [OMIT_FRAME_POINTER] && !self.plain.lead.keeps_frame_pointers() => {}
                kind => {
                    menu.knobs.push(row.knob());
                    menu.function_knobs.extend((kind == "late").then_some(row.values));
                }
            }
        }
        let [lto, profile] = [LTO, PROFILE_USE].map(|flag| Choice(Scope::Compile, flag.into()));
        let merged = self.plain.may_merge().then_some(lto);
        let start = |passes: &Vec<String>| -> Choices {
            passes.iter().map(|name| Choice(Scope::Passes, name.clone())).chain(merged.clone()).collect()
        };
        menu.starts =
            pipelines.iter().map(start).flat_map(|start| [start.with([profile.clone()]), start]).collect();
        let separate = merged.iter().map(|lto| menu.starts[0].without([lto])).collect::<Vec<_>>();
        menu.starts.splice(3..3, separate);
        (menu.profile, menu.apart) = (Some(profile), Some(APART));
        menu.inlining = vec![Scope::Inline, Scope::NoInline];
        Ok(menu)
    }

    fn compile(&self, choices: &Choices) -> Result<Replacement> {
        if choices.get(&Scope::Passes).is_empty() {
            return Ok(self.plain.replacement([]));
        }
        let (modules, jobs) = (self.modules(choices)?, self.plain.context.purpose.jobs());
        let split = in_parallel(jobs, modules, |module| self.parts(module, choices));
        let split = split.into_iter().collect::<Result<Vec<_>>>()?;
        let all = modules
            .iter()
            .zip(&split)
            .flat_map(|(module, parts)| parts.iter().map(move |part| (module, part)));
        let objects = in_parallel(jobs, &Vec::from_iter(all), |(module, part)| {
            self.compile_part(module, part, choices)
        });
        let mut objects = objects.into_iter().collect::<Result<Vec<_>>>()?.into_iter();
        let each = split.iter().map(|parts| objects.by_ref().take(parts.len()).collect());
        Ok(self.plain.replacement(modules.iter().zip(each)))
    }

    fn train(&self, run: Training<'_>) -> Result<()> {
        let (context, optimizer) = (self.plain.context, self.plain.optimizer()?);
        let link =
            |replacement: Replacement| context.link.trial(&replacement.with_flags(["-fprofile-generate"]));
        if link(Replacement::default()).is_err() {
            return Err(Error::unsupported(
                "clang cannot link its run-time library for profiles; on Debian and Ubuntu that is in libclang-rt-N-dev, \
                 for clang N",
            ));
        }
        let counting = self.with_profile(None)?;
        let counting = counting.separate()?;
        let quick = ModuleChoices { passes: vec!["default<O1>".into()], ..self.plain.unchosen(Level::Speed) };
        let objects = in_parallel(optgym_runtime::cores(), counting, |module| {
            let optimized = optimizer.optimize(&module.bitcode, &quick)?;
            Ok(vec![object(module.back_end.compile(&optimized, "-O1", &[])?).0])
        });
        let objects = objects.into_iter().collect::<Result<Vec<_>>>()?;
        let (file, counts) = (link(self.plain.replacement(counting.iter().zip(objects)))?, Scratch::new()?);
        run(&file.read("")?, &[("LLVM_PROFILE_FILE", counts.path().join("%m.profraw").as_ref())])?;
        optimizer.merge_profiles(&files_in(counts.path())?, &context.profiles.join(LLVM_PROFILE))
    }

    fn function_of(&self, symbol: &str) -> Result<Option<String>> {
        Ok(Some(source_name(symbol).to_owned()))
    }

    fn long_running(&self) -> Result<Vec<String>> {
        let work = self.with_counts().map(|module| self.plain.optimizer()?.work(&module.bitcode));
        let work = work.collect::<Result<Vec<_>>>()?.concat();
        let least = LONG_RUNNING.0 * work.iter().map(|(.., branches)| *branches as f64).sum::<f64>();
        let is_long = |(name, calls, branches): &(String, u64, u64)| {
            name != "main" && *branches as f64 > least && branches / LONG_RUNNING.1 >= *calls
        };
        Ok(work.into_iter().filter(is_long).map(|(name, ..)| name).collect())
    }

    fn hot_spots(&self, choices: &Choices, mut spots: Vec<HotSpot>) -> Result<Vec<HotSpot>> {
        let apart =
            choices.with(spots.iter().map(|spot| Choice(Scope::Function(spot.name.clone()), APART.into())));
        let (counts, mut movable) = (self.loop_counts()?, BTreeSet::new());
        for spot in &mut spots {
            let found = self
                .for_function(&apart, &spot.name, |_, part| self.plain.optimizer()?.loops(&part.bitcode))?;
            movable.extend((!found.is_empty()).then(|| spot.name.clone()));
            let count = |name: String| (counts.get(&name).map_or(1.0, |&count| count as f64), name);
            let loops: Vec<_> = found.into_iter().flat_map(BTreeMap::into_keys).map(count).collect();
            let total = loops.iter().map(|(count, _)| count).sum::<f64>().max(1.0);
            spot.loops = loops.into_iter().map(|(count, name)| (name, count / total)).collect();
        }
        spots.retain(|spot| movable.contains(&spot.name));
        Ok(spots)
    }

    fn fingerprint(&self, choices: &Choices, function: &str) -> Result<Option<Digest>> {
        let objects =
            self.for_function(choices, function, |module, part| self.compile_part(module, part, choices))?;
        Ok(Some(Digest::of(objects.iter().map(|object| &***object))))
    }

    fn calls(&self, choices: &Choices) -> Result<Calls> {
        self.plain.calls(choices)
    }

    fn functions(&self) -> Result<BTreeSet<String>> {
        self.plain.functions()
    }

    fn control(&self, jobs: usize) -> Result<Vec<(usize, String)>> {
        self.plain.control(jobs)
    }
}
