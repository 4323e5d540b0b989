//! Compiling clang's units again, from their IR before any pass: merged into one module, or each by itself.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, OnceLock};

use optgym_proto::{Digest, Result};
use optgym_service::Cache;
use optgym_service::envs::building::{BackEnd, FunctionChoices, ModuleChoices, Optimizer, SKIP, source_name};

use super::relink::{CACHE_BYTES, Context, Purpose, Recompile};
use super::{Built, Calls, Estimate, Known, by_flags, once};
use crate::linked::choices::{Choice, Choices, EACH, Scope};
use crate::linked::image::estimate_functions;
use crate::linked::link::{Object, Replacement};
use crate::linked::menu::{Filter, Knob, Menu, Tradeoff, rows};
use crate::linked::unit::{BITCODE_MAGIC, Form, Unit};
use crate::threads::in_parallel;

pub(super) const TABLE: &str = include_str!("llvm.txt");
/// Each group starts clang once more in the build. That must be little beside the stock build, which starts it for each
/// unit, and takes about as long to compile this many bytes.
const BYTES_FOR_A_GROUP: usize = 8000;
const MAX_GROUPS: usize = 4;
const LTO: &str = "-flto";
/// optgym's own. LLVM inlines a function that is called once whatever its size, which often costs registers.
const NOINLINE_OVER: &str = "-noinline-over";
const OMIT_FRAME_POINTER: &str = "-fomit-frame-pointer";
/// The flags that are applied to the IR or given to clang. Any other word of [`Scope::Compile`] is LLVM's.
const CLANG_FLAGS: [&str; 10] = [
    LTO,
    NOINLINE_OVER,
    OMIT_FRAME_POINTER,
    "-Os",
    "-msave-restore",
    "-ffunction-sections",
    "-fno-function-sections",
    "-fdata-sections",
    "-fno-asynchronous-unwind-tables",
    "-fno-stack-protector",
];

/// Units that are optimised and compiled together.
struct Module<'a> {
    /// Positions among the link's inputs. The objects take the place of the first.
    inputs: Vec<usize>,
    back_end: &'a BackEnd,
    bitcode: Vec<u8>,
    digest: Digest,
}

pub(super) struct Modules<'a> {
    context: Context<'a>,
    units: Vec<(usize, &'a Unit, &'a BackEnd)>,
    /// That of the units which can be merged, and have the most code.
    lead: &'a BackEnd,
    optimizer: OnceLock<Result<Optimizer>>,
    merged: OnceLock<Result<Vec<Module<'a>>>>,
    separate: OnceLock<Result<Vec<Module<'a>>>>,
    pass_options: BTreeSet<String>,
    optimized: Cache<(Digest, ModuleChoices), Object>,
    objects: Cache<Digest, Object>,
}

fn object(bytes: Vec<u8>) -> (Object, usize) {
    let len = bytes.len();
    (Arc::new(bytes.into()), len)
}

impl<'a> Modules<'a> {
    pub fn new(context: Context<'a>) -> Result<Self> {
        let with_bitcode = |(at, unit): (usize, &'a Unit)| match &unit.form {
            Form::Bitcode(back_end) => Some((at, unit, back_end)),
            Form::Preprocessed(_) => None,
        };
        let units: Vec<_> = context.link.units().filter_map(with_bitcode).collect();
        let mut weights = BTreeMap::<_, (usize, &BackEnd)>::new();
        for (_, unit, back_end) in &units {
            weights.entry(back_end.module_wide_settings()).or_insert((0, back_end)).0 += unit.weight();
        }
        let lead = weights.into_values().max_by_key(|(weight, _)| *weight).expect("there is a unit").1;
        let is_for_passes = rows(TABLE, Filter::ALL).into_iter().filter(|row| row.kind == "pass");
        Ok(Self {
            context,
            units,
            lead,
            optimizer: OnceLock::new(),
            merged: OnceLock::new(),
            separate: OnceLock::new(),
            pass_options: is_for_passes
                .flat_map(|row| row.values)
                .flatten()
                .map(|word| name_of(&word).into())
                .collect(),
            optimized: Cache::new(CACHE_BYTES),
            objects: Cache::new(CACHE_BYTES),
        })
    }

    fn optimizer(&self) -> Result<&Optimizer> {
        once(&self.optimizer, || Optimizer::start(self.lead))
    }

    fn modules(&self, choices: &Choices) -> Result<&[Module<'a>]> {
        let modules = match choices.has(&Scope::Compile, LTO) {
            true => once(&self.merged, || Ok(vec![self.merge()?])),
            false => once(&self.separate, || {
                let module = |&(at, unit, back_end): &(usize, &Unit, &'a BackEnd)| {
                    Ok(Module::new(vec![at], back_end, unit.code()?))
                };
                self.units.iter().map(module).collect()
            }),
        };
        modules.map(Vec::as_slice)
    }

    /// The build's own linker merges the units, since it alone knows which symbols the rest of the link needs.
    fn merge(&self) -> Result<Module<'a>> {
        let (Context { link, contract, .. }, settings) = (self.context, self.lead.module_wide_settings());
        let mut replacement = Replacement::default().with_flags(contract.flags());
        for (at, unit, _) in
            self.units.iter().filter(|(.., back_end)| back_end.module_wide_settings() == settings)
        {
            replacement.objects.insert(*at, vec![object(unit.code()?).0]);
        }
        let inputs: Vec<_> = replacement.objects.keys().copied().collect();
        // Other bitcode is to stay out of the module, so for this link it is an object.
        for (at, input) in link.inputs.iter().enumerate().filter(|(at, _)| !inputs.contains(at)) {
            if input.object.starts_with(BITCODE_MAGIC) {
                replacement.objects.insert(at, vec![object(self.lead.compile(&input.object, &[])?).0]);
            }
        }
        let (flags, suffix) = match contract.stock.is_wasm() {
            true => ("-Wl,--save-temps,--lto-O0,--lto-CGO0", ".0.2.internalize.bc"),
            false => ("-Wl,-plugin-opt=emit-llvm,-plugin-opt=O0", ""),
        };
        let merged = link.trial(&replacement.with_flags(["-flto=full", "-O0", flags]))?.read(suffix)?;
        Ok(Module::new(inputs, self.lead, merged))
    }

    /// Whether a unit's command asks for this in so many words.
    fn is_asked(&self, flag: &str) -> bool {
        self.units.iter().any(|(_, unit, _)| unit.flags.iter().any(|each| each == flag))
    }

    /// The options for LLVM that the build's commands have, and then those that are chosen, for passes or not.
    fn options(&self, module: &Module<'_>, choices: &Choices, are_for_passes: bool) -> Vec<String> {
        let linker: Vec<_> =
            self.context.link.flags().map(String::as_str).filter(|_| module.back_end.is_lto).collect();
        let separate = linker.windows(2).filter(|pair| pair[0] == "-mllvm").map(|pair| pair[1]);
        let joined = linker.iter().filter_map(|flag| {
            flag.strip_prefix("-mllvm=").or(flag.trim_start_matches('-').strip_prefix("plugin-opt="))
        });
        let own = module
            .back_end
            .llvm_options()
            .chain(separate)
            .chain(joined)
            .filter(|option| option.starts_with('-'));
        let chosen = choices
            .get(&Scope::Compile)
            .iter()
            .map(String::as_str)
            .filter(|word| !CLANG_FLAGS.contains(&name_of(word)));
        let chosen = chosen.filter(|word| self.pass_options.contains(name_of(word)) == are_for_passes);
        own.chain(chosen).map(String::from).collect()
    }

    fn optimize(&self, module: &Module<'_>, choices: &Choices) -> Result<Object> {
        let has = |flag| choices.has(&Scope::Compile, flag);
        let removed = [
            ("-fno-asynchronous-unwind-tables", &["uwtable"][..]),
            ("-fno-stack-protector", &["ssp", "sspstrong", "sspreq"]),
        ];
        let removed =
            removed.into_iter().filter(|(flag, _)| has(flag)).flat_map(|(_, attributes)| attributes);
        let chosen = ModuleChoices {
            passes: stages(choices).0.to_vec(),
            options: self.options(module, choices, true),
            inline: choices.get(&Scope::Inline).iter().cloned().collect(),
            noinline: choices.get(&Scope::NoInline).iter().cloned().collect(),
            noinline_over: choices
                .get(&Scope::Compile)
                .iter()
                .find_map(|word| word.strip_prefix(NOINLINE_OVER)?.strip_prefix('=')?.parse().ok()),
            is_minsize: !has("-Os"),
            omits_frame_pointers: has(OMIT_FRAME_POINTER) && !self.is_asked("-fno-omit-frame-pointer"),
            features: Vec::from_iter(
                (has("-msave-restore") && !self.is_asked("-mno-save-restore"))
                    .then(|| "+save-restore".into()),
            ),
            removed_attributes: removed.map(|name| name.to_string()).collect(),
            strips_debug_information: self.context.purpose == Purpose::Search,
        };
        let key = (module.digest, chosen.clone());
        self.optimized.get_or_try(key, || self.optimizer()?.optimize(&module.bitcode, &chosen).map(object))
    }

    fn compile_module(&self, module: &Module<'_>, choices: &Choices) -> Result<Vec<Object>> {
        let has = |flag| choices.has(&Scope::Compile, flag);
        // Under LTO a linker gives each function and variable a section, whatever the flags.
        let is_apart = module.back_end.is_lto || has("-ffunction-sections");
        let flags = if is_apart { &["-ffunction-sections", "-fdata-sections"][..] } else { &[] };
        let mut back_end = module.back_end.with_flags(flags);
        if has("-fno-function-sections") {
            back_end = back_end.without_flag("-ffunction-sections");
        }
        let (options, own) = (self.options(module, choices, false), function_choices(choices));
        let optimized = self.optimize(module, choices)?;
        let parts = match own == FunctionChoices::default() {
            true => vec![(Vec::new(), optimized.to_vec())],
            false => self.optimizer()?.split(&optimized, &own, module.inputs[0])?,
        };
        let compile = |(more, bitcode): &(Vec<String>, Vec<u8>)| {
            let options = [&options[..], more].concat();
            let key = Digest::of(&options).then(bitcode).then(format!("{back_end:?}"));
            self.objects.get_or_try(key, || back_end.compile(bitcode, &options).map(object))
        };
        in_parallel(self.context.purpose.jobs(), &parts, compile).into_iter().collect()
    }

    /// In a shared library, a call from one unit to another can be interposed, and LLVM would inline it.
    fn may_merge(&self) -> bool {
        self.lead.is_lto || self.units.len() == 1 || !self.context.link.has("-shared")
    }
}

impl<'a> Module<'a> {
    fn new(inputs: Vec<usize>, back_end: &'a BackEnd, bitcode: Vec<u8>) -> Self {
        Self { inputs, back_end, digest: Digest::of([&bitcode]), bitcode }
    }
}

fn name_of(option: &str) -> &str {
    option.split('=').next().unwrap_or_default()
}

/// The passes for the module, and those for each function.
fn stages(choices: &Choices) -> (&[String], &[String]) {
    let passes = choices.get(&Scope::Passes);
    passes.iter().position(|word| word == EACH).map_or((passes, &[]), |at| (&passes[..at], &passes[at + 1..]))
}

fn function_choices(choices: &Choices) -> FunctionChoices {
    let own = choices.functions().map(|(name, words)| (name.clone(), words.to_vec()));
    FunctionChoices { each: stages(choices).1.to_vec(), own: own.collect() }
}

impl Recompile for Modules<'_> {
    fn menu(&self, filter: Filter<'_>) -> Result<Menu> {
        let (optimizer, mut menu, mut pipelines) = (self.optimizer()?, Menu::default(), Vec::new());
        let mut tail = Vec::new();
        let is_allowed = |name: &String| {
            optimizer.is_standard(name).is_some_and(|is_standard| is_standard || filter.allows_experimental)
        };
        let is_given = |word: &String| self.lead.llvm_options().any(|own| name_of(own) == name_of(word));
        for row in rows(TABLE, filter).into_iter().filter(|row| !row.values.iter().flatten().any(is_given)) {
            let allowed = || row.words().into_iter().filter(is_allowed);
            match row.kind {
                "start" => {
                    let with_tail = |passes: Vec<String>| {
                        if passes.last().is_some_and(|last| last == EACH) {
                            [passes, tail.clone()].concat()
                        } else {
                            passes
                        }
                    };
                    pipelines.extend(row.values.into_iter().map(with_tail));
                }
                "each" => {
                    let new: Vec<_> = allowed()
                        .filter(|name| !tail.contains(name))
                        .map(|name| format!("{SKIP}{name}"))
                        .collect();
                    menu.function_passes.extend(new);
                    tail.extend(allowed());
                }
                "local" => [&mut menu.passes, &mut menu.function_passes]
                    .into_iter()
                    .for_each(|all| all.extend(allowed())),
                "own" => menu.function_passes.extend(allowed()),
                "global" => menu.passes.extend(allowed()),
                "advice" => menu.tradeoffs.push(row.tradeoff()),
                kind => {
                    menu.knobs.push(row.knob());
                    menu.group_flags.extend(row.words().into_iter().filter(|_| kind == "code"));
                }
            }
        }
        menu.inlining = vec![Scope::Inline, Scope::NoInline];
        menu.max_groups = (self.units.len() + self.context.contract.stock.bytes as usize / BYTES_FOR_A_GROUP)
            .min(MAX_GROUPS);

        let start = |passes: &Vec<String>| {
            passes.iter().map(|name| Choice(Scope::Passes, name.clone())).collect::<Choices>()
        };
        let lto = Choice(Scope::Compile, LTO.into());
        if self.may_merge() && !self.is_asked("-fno-lto") {
            menu.starts = pipelines.iter().map(|passes| start(passes).with([lto.clone()])).collect();
            menu.starts.push(start(&pipelines[0]));
            menu.knobs.insert(menu.knobs.len() / 4, Knob(vec![vec![lto]]));
        } else {
            menu.starts = pipelines.iter().map(start).collect();
            menu.tradeoffs.push(Tradeoff {
                choices: vec![lto],
                gives_up: "separate units, and calls between them that can be interposed",
            });
        }
        Ok(menu)
    }

    fn compile(&self, choices: &Choices) -> Result<Replacement> {
        let mut replacement = Replacement::default().with_flags(self.context.contract.flags());
        if choices.get(&Scope::Passes).is_empty() {
            return Ok(replacement);
        }
        let (modules, _) = match self.context.purpose {
            Purpose::Build => crate::threads::both(|| self.modules(choices), || self.optimizer().is_ok()),
            Purpose::Search => (self.modules(choices), true),
        };
        let modules = modules?;
        let compiled =
            in_parallel(self.context.purpose.jobs(), modules, |module| self.compile_module(module, choices));
        for (module, objects) in modules.iter().zip(compiled) {
            replacement.objects.extend(module.inputs.iter().map(|&at| (at, Vec::new())));
            replacement.objects.insert(module.inputs[0], objects?);
        }
        Ok(replacement)
    }

    fn estimate(
        &self,
        choices: &Choices,
        known: &Known,
        _: &dyn Fn() -> Result<Arc<Built>>,
    ) -> Result<Estimate> {
        let (mut estimate, own) = (Estimate::default(), function_choices(choices));
        if choices.get(&Scope::Passes).is_empty() {
            return Ok(estimate);
        }
        let fingerprints = known.keys().copied().collect();
        for module in self.modules(choices)? {
            let (optimized, options) =
                (self.optimize(module, choices)?, self.options(module, choices, false));
            let probed = self.optimizer()?.estimate(&optimized, &own, &options, &fingerprints)?;
            let mut measured = BTreeMap::new();
            for object in &probed.objects {
                measured.extend(estimate_functions(object)?);
            }
            for (name, fingerprint, tables) in probed.functions {
                let Some(&bytes) = known.get(&fingerprint).or(measured.get(&name)) else { continue };
                estimate.learned.insert(fingerprint, bytes);
                *estimate.sizes.entry(Scope::Function(source_name(&name).into())).or_default() +=
                    bytes + tables;
            }
        }
        Ok(estimate)
    }

    fn calls(&self, choices: &Choices) -> Result<Calls> {
        let mut calls = Calls::new();
        for module in self.modules(choices)? {
            for (caller, callees) in self.optimizer()?.calls(&module.bitcode)? {
                let callees = callees.iter().map(|callee| source_name(callee).to_owned());
                calls.entry(source_name(&caller).into()).or_default().extend(callees);
            }
        }
        calls.remove("");
        Ok(calls)
    }

    fn functions(&self) -> Result<BTreeSet<String>> {
        let merged = Choices::from_iter([Choice(Scope::Compile, LTO.into())]);
        Ok(self.calls(&merged).or_else(|_| self.calls(&Choices::default()))?.into_keys().collect())
    }

    fn control(&self, jobs: usize) -> Result<Vec<(usize, String)>> {
        let groups = by_flags(self.units.iter().map(|&(at, unit, _)| (at, unit)));
        let failures = in_parallel(jobs, &groups, |(sample, members)| {
            let (input, unit) = (&self.context.link.inputs[sample.0], sample.1);
            let Form::Bitcode(back_end) = &unit.form else { return Ok(Vec::new()) };
            let why = back_end.control(&unit.code()?, &input.object)?;
            Ok(why.iter().flat_map(|why| members.iter().map(|&at| (at, why.clone()))).collect())
        });
        Ok(failures.into_iter().collect::<Result<Vec<Vec<_>>>>()?.concat())
    }
}
