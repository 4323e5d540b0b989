//! Compiling clang's units for size.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use optgym_proto::{Digest, Result};
use optgym_service::envs::building::{FunctionChoices, Level, ModuleChoices, SKIP, source_name};

use super::clang::{LTO, Module, Modules, OMIT_FRAME_POINTER, name_of, object, stages};
use super::relink::{Context, Purpose, Recompile};
use super::{Built, Calls, Estimate, Known};
use crate::linked::choices::{Choice, Choices, EACH, Scope};
use crate::linked::image::estimate_functions;
use crate::linked::link::{Object, Replacement};
use crate::linked::menu::{Filter, Knob, Menu, Tradeoff, rows};
use crate::threads::in_parallel;

pub const TABLE: &str = include_str!("clang-size.txt");
/// Each group starts clang once more in the build. That must be little beside the stock build, which starts it for each
/// unit, and takes about as long to compile this many bytes.
const BYTES_FOR_A_GROUP: usize = 8000;
const MAX_GROUPS: usize = 4;
/// optgym's own. LLVM inlines a function that is called once whatever its size, which often costs registers.
const NOINLINE_OVER: &str = "-noinline-over";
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

pub struct ForSize<'a> {
    all: Modules<'a>,
    pass_options: BTreeSet<String>,
}

impl<'a> ForSize<'a> {
    pub fn new(context: Context<'a>) -> Self {
        let is_for_passes = rows(TABLE, Filter::ALL).into_iter().filter(|row| row.kind == "pass");
        let pass_options =
            is_for_passes.flat_map(|row| row.values).flatten().map(|word| name_of(&word).into());
        Self { all: Modules::new(context), pass_options: pass_options.collect() }
    }

    /// The options for LLVM that the build's commands have, and then those that are chosen, for passes or not.
    fn options(&self, module: &Module<'_>, choices: &Choices, are_for_passes: bool) -> Vec<String> {
        let chosen = choices.get(&Scope::Compile).iter().filter(|word| !CLANG_FLAGS.contains(&name_of(word)));
        let chosen = chosen.filter(|word| self.pass_options.contains(name_of(word)) == are_for_passes);
        self.all.own_options(module).chain(chosen.cloned()).collect()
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
            omits_frame_pointers: self.all.omits_frame_pointers(choices),
            features: Vec::from_iter(
                (has("-msave-restore") && !self.all.is_asked("-mno-save-restore"))
                    .then(|| "+save-restore".into()),
            ),
            removed_attributes: removed.map(|name| name.to_string()).collect(),
            ..self.all.unchosen(if has("-Os") { Level::Size } else { Level::MinSize })
        };
        self.all.optimize(module, &chosen)
    }

    fn compile_module(&self, module: &Module<'_>, choices: &Choices) -> Result<Vec<Object>> {
        let has = |flag| choices.has(&Scope::Compile, flag);
        let mut back_end = module.back_end_with_sections(has("-ffunction-sections"));
        if has("-fno-function-sections") {
            back_end = back_end.without_flag("-ffunction-sections");
        }
        let (options, own) = (self.options(module, choices, false), function_choices(choices));
        let optimized = self.optimize(module, choices)?;
        let parts = match own == FunctionChoices::default() {
            true => vec![(Vec::new(), optimized.to_vec())],
            false => self.all.optimizer()?.split(&optimized, &own, module.inputs[0])?,
        };
        let compile = |(more, bitcode): &(Vec<String>, Vec<u8>)| {
            let options = [&options[..], more].concat();
            let key = Digest::of(&options).then(bitcode).then(format!("{back_end:?}"));
            self.all.objects.get_or_try(key, || back_end.compile(bitcode, "-Oz", &options).map(object))
        };
        in_parallel(self.all.context.purpose.jobs(), &parts, compile).into_iter().collect()
    }
}

fn function_choices(choices: &Choices) -> FunctionChoices {
    let own = choices.functions().map(|(name, words)| (name.clone(), words.to_vec()));
    FunctionChoices { each: stages(choices).1.to_vec(), own: own.collect() }
}

impl Recompile for ForSize<'_> {
    fn menu(&self, filter: Filter<'_>) -> Result<Menu> {
        let (optimizer, mut menu, mut pipelines) = (self.all.optimizer()?, Menu::default(), Vec::new());
        let mut tail = Vec::new();
        let is_allowed = |name: &String| {
            optimizer.is_standard(name).is_some_and(|is_standard| is_standard || filter.allows_experimental)
        };
        for row in self.all.open_rows(TABLE, filter) {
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
        menu.max_groups = (self.all.units.len()
            + self.all.context.contract.stock.bytes as usize / BYTES_FOR_A_GROUP)
            .min(MAX_GROUPS);

        let start = |passes: &Vec<String>| {
            passes.iter().map(|name| Choice(Scope::Passes, name.clone())).collect::<Choices>()
        };
        let lto = Choice(Scope::Compile, LTO.into());
        if self.all.may_merge() {
            menu.starts = pipelines.iter().map(|passes| start(passes).with([lto.clone()])).collect();
            menu.starts.push(start(&pipelines[0]));
            menu.knobs.insert(menu.knobs.len() / 4, Knob(vec![vec![lto]]));
        } else {
            menu.starts = pipelines.iter().map(start).collect();
            menu.tradeoffs.push(Tradeoff {
                choices: vec![lto],
                allowance: None,
                gives_up: "separate units, and calls between them that can be interposed",
            });
        }
        Ok(menu)
    }

    fn compile(&self, choices: &Choices) -> Result<Replacement> {
        let (all, purpose) = (&self.all, self.all.context.purpose);
        if choices.get(&Scope::Passes).is_empty() {
            return Ok(all.replacement([]));
        }
        let (modules, _) = match purpose {
            Purpose::Build => crate::threads::both(|| all.modules(choices), || all.optimizer().is_ok()),
            Purpose::Search => (all.modules(choices), true),
        };
        let modules = modules?;
        let compiled = in_parallel(purpose.jobs(), modules, |module| self.compile_module(module, choices));
        Ok(all.replacement(modules.iter().zip(compiled.into_iter().collect::<Result<Vec<_>>>()?)))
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
        for module in self.all.modules(choices)? {
            let (optimized, options) =
                (self.optimize(module, choices)?, self.options(module, choices, false));
            let probed = self.all.optimizer()?.estimate(&optimized, &own, &options, &fingerprints)?;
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
        self.all.calls(choices)
    }

    fn functions(&self) -> Result<BTreeSet<String>> {
        self.all.functions()
    }

    fn control(&self, jobs: usize) -> Result<Vec<(usize, String)>> {
        self.all.control(jobs)
    }
}
