//! Compiling clang's units again, from their IR before any pass: merged into one module, or each by itself.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, OnceLock};

use optgym_proto::{Digest, Result};
use optgym_service::Cache;
use optgym_service::envs::building::{BackEnd, Level, ModuleChoices, Optimizer, source_name};

use super::relink::{CACHE_BYTES, Context, Purpose};
use super::{Calls, by_flags, once};
use crate::linked::choices::{Choice, Choices, EACH, Scope};
use crate::linked::link::{Object, Replacement};
use crate::linked::menu::{Filter, Row, rows};
use crate::linked::unit::{BITCODE_MAGIC, Form, Unit};
use crate::threads::in_parallel;

pub const LTO: &str = "-flto";
pub const OMIT_FRAME_POINTER: &str = "-fomit-frame-pointer";

/// Units that are optimised and compiled together.
pub struct Module<'a> {
    /// Positions among the link's inputs. The objects take the place of the first.
    pub inputs: Vec<usize>,
    pub back_end: &'a BackEnd,
    pub bitcode: Vec<u8>,
    pub digest: Digest,
}

/// What tuning for size and for speed have in common.
pub struct Modules<'a> {
    pub context: Context<'a>,
    pub units: Vec<(usize, &'a Unit, &'a BackEnd)>,
    /// That of the units which can be merged, and have the most code.
    pub lead: &'a BackEnd,
    optimizer: OnceLock<Result<Optimizer>>,
    merged: OnceLock<Result<Vec<Module<'a>>>>,
    /// One for each unit.
    separate: OnceLock<Result<Vec<Module<'a>>>>,
    optimized: Cache<(Digest, ModuleChoices), Object>,
    pub objects: Cache<Digest, Object>,
}

pub fn object(bytes: Vec<u8>) -> (Object, usize) {
    let len = bytes.len();
    (Arc::new(bytes.into()), len)
}

impl<'a> Modules<'a> {
    pub fn new(context: Context<'a>) -> Self {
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
        Self {
            context,
            units,
            lead,
            optimizer: OnceLock::new(),
            merged: OnceLock::new(),
            separate: OnceLock::new(),
            optimized: Cache::new(CACHE_BYTES),
            objects: Cache::new(CACHE_BYTES),
        }
    }

    /// The same with each unit's bitcode changed.
    pub fn map(&self, change: impl Fn(&[u8]) -> Result<Vec<u8>> + Sync) -> Result<Self> {
        let changed = in_parallel(optgym_runtime::cores(), &self.units, |&(at, unit, back_end)| {
            Ok(Module::new(vec![at], back_end, change(&unit.code()?)?))
        });
        let changed = changed.into_iter().collect::<Result<_>>()?;
        Ok(Self { separate: Ok(changed).into(), ..Self::new(self.context) })
    }

    pub fn optimizer(&self) -> Result<&Optimizer> {
        once(&self.optimizer, || Optimizer::start(self.lead))
    }

    pub fn separate(&self) -> Result<&[Module<'a>]> {
        let module = |&(at, unit, back_end): &(usize, &Unit, &'a BackEnd)| {
            Ok(Module::new(vec![at], back_end, unit.code()?))
        };
        once(&self.separate, || self.units.iter().map(module).collect()).map(Vec::as_slice)
    }

    pub fn modules(&self, choices: &Choices) -> Result<&[Module<'a>]> {
        match choices.has(&Scope::Compile, LTO) {
            true => once(&self.merged, || Ok(vec![self.merge()?])).map(Vec::as_slice),
            false => self.separate(),
        }
    }

    /// The build's own linker merges the units, since it alone knows which symbols the rest of the link needs.
    fn merge(&self) -> Result<Module<'a>> {
        let (Context { link, contract, .. }, settings) = (self.context, self.lead.module_wide_settings());
        let mut replacement = Replacement::default().with_flags(contract.flags());
        for unit in self.separate()?.iter().filter(|unit| unit.back_end.module_wide_settings() == settings) {
            replacement.objects.insert(unit.inputs[0], vec![object(unit.bitcode.clone()).0]);
        }
        let inputs: Vec<_> = replacement.objects.keys().copied().collect();
        // Other bitcode is to stay out of the module, so for this link it is an object.
        for (at, input) in link.inputs.iter().enumerate().filter(|(at, _)| !inputs.contains(at)) {
            if input.object.starts_with(BITCODE_MAGIC) {
                replacement.objects.insert(at, vec![object(self.lead.compile(&input.object, "-Oz", &[])?).0]);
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
    pub fn is_asked(&self, flag: &str) -> bool {
        self.units.iter().any(|(_, unit, _)| unit.flags.iter().any(|each| each == flag))
    }

    /// In a shared library, a call from one unit to another can be interposed, and LLVM would inline it.
    pub fn may_merge(&self) -> bool {
        let is_safe = self.lead.is_lto || self.units.len() == 1 || !self.context.link.has("-shared");
        is_safe && !self.is_asked("-fno-lto")
    }

    pub fn omits_frame_pointers(&self, choices: &Choices) -> bool {
        choices.has(&Scope::Compile, OMIT_FRAME_POINTER) && !self.is_asked("-fno-omit-frame-pointer")
    }

    /// Those of a table's rows for which the build gives no value of its own.
    pub fn open_rows(&self, table: &'static str, filter: Filter<'_>) -> Vec<Row> {
        let flags =
            || self.units.iter().flat_map(|(_, unit, _)| &unit.flags).filter(|flag| flag.contains('='));
        let given: BTreeSet<_> =
            self.lead.llvm_options().chain(flags().map(String::as_str)).map(name_of).collect();
        let mut rows = rows(table, filter);
        rows.retain(|row| !row.values.iter().flatten().any(|word| given.contains(name_of(word))));
        rows
    }

    /// The options for LLVM that the build's commands have.
    pub fn own_options(&self, module: &Module<'_>) -> impl Iterator<Item = String> {
        let linker: Vec<_> =
            self.context.link.flags().map(String::as_str).filter(|_| module.back_end.is_lto).collect();
        let separate = linker.windows(2).filter(|pair| pair[0] == "-mllvm").map(|pair| pair[1]);
        let joined = linker.iter().filter_map(|flag| {
            flag.strip_prefix("-mllvm=").or(flag.trim_start_matches('-').strip_prefix("plugin-opt="))
        });
        let own = module.back_end.llvm_options().chain(separate).chain(joined);
        Vec::from_iter(own.filter(|option| option.starts_with('-')).map(String::from)).into_iter()
    }

    /// With no passes yet.
    pub fn unchosen(&self, level: Level) -> ModuleChoices {
        let strips_debug_information = self.context.purpose == Purpose::Search;
        ModuleChoices { level, strips_debug_information, ..ModuleChoices::default() }
    }

    pub fn optimize(&self, module: &Module<'_>, chosen: &ModuleChoices) -> Result<Object> {
        let key = (module.digest, chosen.clone());
        self.optimized.get_or_try(key, || self.optimizer()?.optimize(&module.bitcode, chosen).map(object))
    }

    /// Puts each module's objects in the place of its units.
    pub fn replacement<'m>(
        &self,
        compiled: impl IntoIterator<Item = (&'m Module<'m>, Vec<Object>)>,
    ) -> Replacement {
        let mut replacement = Replacement::default().with_flags(self.context.contract.flags());
        for (module, objects) in compiled {
            replacement.objects.extend(module.inputs.iter().map(|&at| (at, Vec::new())));
            replacement.objects.insert(module.inputs[0], objects);
        }
        replacement
    }

    pub fn calls(&self, choices: &Choices) -> Result<Calls> {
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

    pub fn functions(&self) -> Result<BTreeSet<String>> {
        let merged = Choices::from_iter([Choice(Scope::Compile, LTO.into())]);
        Ok(self.calls(&merged).or_else(|_| self.calls(&Choices::default()))?.into_keys().collect())
    }

    pub fn control(&self, jobs: usize) -> Result<Vec<(usize, String)>> {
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

impl<'a> Module<'a> {
    pub fn new(inputs: Vec<usize>, back_end: &'a BackEnd, bitcode: Vec<u8>) -> Self {
        Self { inputs, back_end, digest: Digest::of([&bitcode]), bitcode }
    }

    /// Under LTO a linker gives each function and variable a section, whatever the flags.
    pub fn back_end_with_sections(&self, is_chosen: bool) -> BackEnd {
        let is_apart = self.back_end.is_lto || is_chosen;
        self.back_end.with_flags(if is_apart { &["-ffunction-sections", "-fdata-sections"] } else { &[] })
    }
}

pub fn name_of(option: &str) -> &str {
    option.split('=').next().unwrap_or_default()
}

/// The passes for the module, and those for each function.
pub fn stages(choices: &Choices) -> (&[String], &[String]) {
    let passes = choices.get(&Scope::Passes);
    passes.iter().position(|word| word == EACH).map_or((passes, &[]), |at| (&passes[..at], &passes[at + 1..]))
}
