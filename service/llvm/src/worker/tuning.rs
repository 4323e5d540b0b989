//! Carrying out a recipe's decisions on a module of a user's build, with its pins.

use optgym_proto::{Error, Result};
use rustc_hash::FxHashSet;

use super::attributes::Attribute;
use super::functions::{frame_pointer_candidates, names};
use super::ir::{Function, Instruction, Value};
use super::module::{Buffer, Module, Targets};
use super::pins::Pins;
use super::protocol::{FunctionPlan, FunctionStep, Level, ModuleChoices};
use super::{api, loops};
use crate::actions::{Hazard, Passes, hazards, source_name};

/// What the front end leaves to the optimiser, where no stock pipeline comes first to do it.
const LOWERING: &str = "always-inline,function(lower-expect,sroa)";
const TIDYING: &str = "elim-avail-extern,globaldce";

pub(super) fn name_in_source(function: Function<'_>) -> &str {
    source_name(std::str::from_utf8(function.name()).unwrap_or_default())
}

pub(super) fn defined(module: &Module) -> impl Iterator<Item = Function<'_>> {
    module.functions().filter(|function| function.has_body())
}

pub(super) fn optimize(bitcode: &[u8], passes: &[Passes], choices: &ModuleChoices) -> Result<Buffer> {
    let (mut module, targets) = (Module::from_bitcode(bitcode)?, &mut Targets::default());
    if choices.strips_debug_information {
        module.strip_debug_information();
    }
    keep_what_assembly_names(&mut module)?;
    if choices.level == Level::Speed {
        loops::name_all(&module);
        loops::add_hints(&module, &choices.loop_hints);
    }
    let not_inlined = mark(&module, choices);
    if !passes.first().is_some_and(|first| first.pipeline.has_stock()) {
        module.run_passes(LOWERING, targets)?;
    }
    for passes in passes {
        run_pinned(&mut module, passes, &choices.options, targets)?;
    }
    if !choices.is_unfinished {
        module.run_passes(TIDYING, targets)?;
    }

    // From here on `noinline` would count as a pin.
    take_back_noinline(&module, &not_inlined);
    for function in defined(&module) {
        choices.removed_attributes.iter().for_each(|name| function.remove_attribute(name));
    }
    module.verify().map(|()| module.bitcode())
}

pub(super) fn assembly_of(function: Function<'_>) -> impl Iterator<Item = &[u8]> {
    function
        .instructions()
        .filter_map(|each| each.callee())
        .filter_map(Value::as_assembly)
        .map(|assembly| assembly.text)
}

pub(super) fn words_of(assembly: &[u8]) -> impl Iterator<Item = &[u8]> {
    assembly.split(|byte| !byte.is_ascii_alphanumeric() && *byte != b'_').filter(|word| !word.is_empty())
}

/// Assembly refers to a symbol by its name, which the optimiser cannot see. Such a symbol must stay, with its name
/// and its calling convention.
fn keep_what_assembly_names(module: &mut Module) -> Result<()> {
    let texts = module.functions().flat_map(assembly_of).chain([module.assembly()]);
    let words: FxHashSet<_> = texts.flat_map(words_of).map(<[u8]>::to_vec).collect();
    // Of two statics with one name, merging gives the later one a number.
    for global in module.globals() {
        if let Some((name, number)) = String::from_utf8_lossy(global.name()).split_once('.')
            && number.parse::<u32>().is_ok()
            && words.contains(name.as_bytes())
        {
            return Err(Error::unsupported(format!(
                "assembly may refer to {name}, and two files define that"
            )));
        }
    }
    module.mark_as_used(|global| global.is_local() && words.contains(global.name()));
    Ok(())
}

/// Gives functions the attributes that the choices ask for, as far as their pins allow. Returns those that it has
/// made `noinline`.
fn mark(module: &Module, choices: &ModuleChoices) -> FxHashSet<String> {
    let (pins, mut not_inlined) = (Pins::of(module, true), Vec::new());
    let no_inlining: FxHashSet<_> =
        pins.against(Hazard::ForcedInlining).into_iter().map(Function::value).collect();
    let no_noinline = pins.against_noinline();
    let frameless = match choices.omits_frame_pointers && !pins.may_walk_frames() {
        true => FxHashSet::from_iter(frame_pointer_candidates(module, true)),
        false => FxHashSet::default(),
    };
    // Markers of lifetimes and of debug information do not count, so that `-g` changes nothing.
    let is_marker = |callee: Function<'_>| {
        [&b"llvm.dbg."[..], b"llvm.lifetime."].iter().any(|start| callee.name().starts_with(start))
    };
    let size = |function: Function<'_>| {
        function.instructions().filter(|each| !each.called_function().is_some_and(is_marker)).count()
    };
    let is_large = |function: Function<'_>| {
        let if_single = choices.single_calls_over.filter(|_| function.value().users().nth(1).is_none());
        choices.noinline_over.or(if_single).is_some_and(|limit| size(function) > limit)
    };
    let free: FxHashSet<_> = pins.with_free_frames().map(Function::value).collect();
    for function in defined(module).filter(|function| !free.contains(&function.value())) {
        // The machine outliner's mark is a string in some LLVMs.
        function.add_attribute("nooutline");
        function.set_string_attribute("nooutline", "");
    }
    for function in defined(module).filter(|function| !function.has_attribute("optnone")) {
        add_features(function, &choices.features);
        let name = name_in_source(function);
        match choices.level {
            Level::MinSize => ["optsize", "minsize"].iter().for_each(|name| function.add_attribute(name)),
            Level::Size => function.add_attribute("optsize"),
            Level::Speed => mark_for_speed(function, choices),
        }
        if frameless.contains(&*String::from_utf8_lossy(function.name())) {
            function.set_string_attribute("frame-pointer", "none");
        }
        if function.has_attribute("noinline") || function.has_attribute("alwaysinline") {
            continue;
        } else if choices.inline.contains(name) && !no_inlining.contains(&function.value()) {
            function.add_attribute("alwaysinline");
        } else if (choices.noinline.contains(name) || is_large(function))
            && !no_noinline.contains(&function.value())
        {
            function.add_attribute("noinline");
            not_inlined.push(function);
        }
    }
    FxHashSet::from_iter(names(not_inlined))
}

fn mark_for_speed(function: Function<'_>, choices: &ModuleChoices) {
    if !function.has_attribute("cold") {
        ["optsize", "minsize"].iter().for_each(|name| function.remove_attribute(name));
    }
    if let Some(cpu) = &choices.cpu
        && string_attribute(function, "target-cpu").is_some_and(|own| own == "x86-64")
    {
        function.set_string_attribute("target-cpu", cpu);
    }
    if let Some(cpu) = &choices.tune_cpu {
        function.set_string_attribute("tune-cpu", cpu);
    }
    if choices.is_fast_math && !function.has_attribute("strictfp") {
        function.instructions().for_each(Instruction::allow_fast_math);
    }
}

fn string_attribute(function: Function<'_>, name: &str) -> Option<String> {
    function.attributes().find_map(|attribute| match attribute {
        Attribute::String { key, value, .. } if key == name.as_bytes() => {
            Some(String::from_utf8_lossy(value).into_owned())
        }
        _ => None,
    })
}

/// The later of two features wins.
fn add_features(function: Function<'_>, features: &[String]) {
    if let Some(own) = string_attribute(function, "target-features").filter(|_| !features.is_empty()) {
        function.set_string_attribute("target-features", &format!("{own},{}", features.join(",")));
    }
}

fn take_back_noinline(module: &Module, names: &FxHashSet<String>) {
    let is_named = |function: &Function<'_>| names.contains(&*String::from_utf8_lossy(function.name()));
    module.functions().filter(is_named).for_each(|function| function.remove_attribute("noinline"));
}

fn run_pinned(module: &mut Module, passes: &Passes, options: &[String], targets: &mut Targets) -> Result<()> {
    let mut lent = FxHashSet::default();
    for hazard in hazards(passes) {
        let pinned = Pins::of(module, true).against(hazard);
        match hazard {
            Hazard::Inlining | Hazard::PartialInlining => {
                pinned.iter().for_each(|function| function.add_attribute("noinline"));
                lent.extend(names(pinned));
            }
            Hazard::Merging => pinned.into_iter().for_each(|function| {
                function.set_string_attribute("optgym-pin", &String::from_utf8_lossy(function.name()))
            }),
            _ => return Err(Error::unsupported(format!("{} cannot be used in a build", passes.pipeline))),
        }
    }
    api::with_options(&[options, &passes.options].concat(), || module.run(&passes.pipeline, targets))?;
    take_back_noinline(module, &lent);
    Ok(())
}

/// Takes each function's own steps. Those with the same next step take it together.
pub(super) fn take_steps(module: &mut Module, plan: &FunctionPlan) -> Result<()> {
    let authors = FxHashSet::from_iter(names(defined(module).filter(|each| each.has_attribute("optnone"))));
    let is_open = |function: &Function<'_>| !authors.contains(&*String::from_utf8_lossy(function.name()));
    let wants_frames = plan.steps.values().flatten().any(|step| *step == FunctionStep::FramePointer);
    let framed =
        FxHashSet::from_iter(if wants_frames { frame_pointer_candidates(module, true) } else { Vec::new() });
    let targets = &mut Targets::default();

    // Passes skip a function that is `optnone`.
    defined(module).for_each(|function| function.add_attribute("optnone"));
    let own = plan.steps.iter().map(|(name, steps)| (Some(name.as_str()), &steps[..]));
    let mut pending: Vec<_> = own.chain([(None, &plan.usual[..])]).collect();
    while let Some(step) =
        pending.iter().filter_map(|(_, steps)| steps.split_first()).max_by_key(|(_, rest)| rest.len())
    {
        let (step, mut chosen) = (step.0, FxHashSet::default());
        for (name, steps) in pending.iter_mut().filter(|(_, steps)| steps.first() == Some(step)) {
            chosen.insert(*name);
            *steps = &steps[1..];
        }
        let each = |module: &Module, change: &dyn Fn(Function<'_>)| {
            defined(module)
                .filter(|each| {
                    chosen
                        .contains(&Some(name_in_source(*each)).filter(|name| plan.steps.contains_key(*name)))
                })
                .filter(is_open)
                .for_each(change)
        };
        match step {
            FunctionStep::Optsize => each(module, &|function| function.remove_attribute("minsize")),
            FunctionStep::NoJumpTables => {
                each(module, &|function| function.set_string_attribute("no-jump-tables", "true"))
            }
            FunctionStep::FramePointer => each(module, &|function| {
                if framed.contains(&*String::from_utf8_lossy(function.name())) {
                    function.set_string_attribute("frame-pointer", "all");
                }
            }),
            FunctionStep::Run(passes) => {
                each(module, &|function| function.remove_attribute("optnone"));
                api::with_options(&passes.options, || module.run_passes(passes.pipeline.as_str(), targets))?;
                each(module, &|function| function.add_attribute("optnone"));
            }
        }
    }
    defined(module).filter(is_open).for_each(|function| function.remove_attribute("optnone"));
    module.run_passes("constmerge,globaldce", targets)?;
    module.verify()
}
