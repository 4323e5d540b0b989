//! Splitting a module by function. The code generator takes one set of options for a module, so functions that want
//! others go in a module of their own.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::{Hash, Hasher};

use optgym_proto::Result;
use rustc_hash::{FxHashMap, FxHashSet, FxHasher};
use serde_bytes::ByteBuf;

use super::attributes::Attribute;
use super::edits::Linkage;
use super::ir::{Function, Kind, Value};
use super::module::{Module, Targets};
use super::pins::Pins;
use super::protocol::{FunctionPlan, Part, Probed};
use super::tuning::{assembly_of, defined, name_in_source, take_steps, words_of};

const SWITCH_TABLE: &[u8] = b"switch.table.";

/// The globals that a function's code refers to.
fn references(function: Function<'_>) -> FxHashSet<Value<'_>> {
    let operands = function.instructions().flat_map(|instruction| instruction.operands());
    globals_in(operands.map(|operand| operand.value()).collect())
}

fn globals_in(mut pending: Vec<Value<'_>>) -> FxHashSet<Value<'_>> {
    let mut found = FxHashSet::default();
    while let Some(value) = pending.pop() {
        pending.extend(value.parts());
        found.extend(Some(value).filter(|value| value.is_global()));
    }
    found
}

/// The variables that hold the addresses of a function's labels, and so must be in one object with it. `None` if one
/// holds any other address, or if another function has such an address.
fn label_tables(function: Function<'_>) -> Option<FxHashSet<Value<'_>>> {
    let labels =
        function.blocks().flat_map(|block| block.value().users()).filter(|user| user.is_block_address());
    let (labels, mut tables) = (FxHashSet::from_iter(labels), FxHashSet::default());
    let mut pending: Vec<_> = labels.iter().flat_map(|label| label.users()).collect();
    while let Some(user) = pending.pop() {
        match user.kind() {
            Kind::Composite => pending.extend(user.users()),
            Kind::Variable if user.is_local() && !user.is_in_comdat() => tables.extend([user]),
            _ if user.enclosing_function().is_some_and(|owner| owner.value() == function.value()) => {}
            _ => return None,
        }
    }
    pending.extend(tables.iter().filter_map(|table| table.initializer()));
    while let Some(part) = pending.pop() {
        match labels.contains(&part) {
            true => {}
            false if part.is_global() || part.is_block_address() => return None,
            false => pending.extend(part.parts()),
        }
    }
    Some(tables)
}

/// The options of each function that has some and can move, and of its tables of labels. It stays if it is pinned, if
/// other definitions count on its place, or if it needs what only the main part can name.
fn moved<'m, 'p>(module: &'m Module, plan: &'p FunctionPlan) -> FxHashMap<Value<'m>, &'p [String]> {
    if plan.options.is_empty() {
        return FxHashMap::default();
    }
    let is_fixed = |value: Value<'_>| value.kind() == Kind::Alias || value.is_local() && value.is_in_comdat();
    let names: FxHashSet<_> = module.globals().map(Value::name).chain(words_of(module.assembly())).collect();
    let can_move = |function: Function<'_>| {
        !function.value().is_in_comdat()
            && (plan.is_unfinished || !function.has_personality())
            && !assembly_of(function).flat_map(words_of).any(|word| names.contains(word))
            && function.value().users().all(|user| user.kind() != Kind::Alias)
            && !references(function).into_iter().any(is_fixed)
    };
    let pins = Pins::of(module, true);
    let wanting = pins.movable().filter_map(|each| Some((each, plan.options.get(name_in_source(each))?)));
    let with_tables = |(function, options): (Function<'m>, &'p Vec<String>)| {
        let tables = label_tables(function).filter(|_| can_move(function))?;
        Some(tables.into_iter().chain([function.value()]).map(move |global| (global, &options[..])))
    };
    wanting.filter_map(with_tables).flatten().collect()
}

/// Positions among a module's globals, which a copy of it shares.
type Positions = BTreeSet<usize>;

/// The first part has all that is not in another.
pub(super) fn for_objects(bitcode: &[u8], plan: &FunctionPlan) -> Result<Vec<Part>> {
    let mut module = Module::from_bitcode(bitcode)?;
    take_steps(&mut module, plan)?;

    let (mut groups, mut shared) = (BTreeMap::<_, Positions>::new(), Positions::new());
    let moved = moved(&module, plan);
    let referred: FxHashSet<_> =
        moved.keys().filter_map(|each| each.as_function()).flat_map(references).collect();
    for (at, global) in module.globals().enumerate() {
        if let Some(&options) = moved.get(&global) {
            groups.entry(options).or_default().insert(at);
        }
        if global.is_local() && (moved.contains_key(&global) || referred.contains(&global)) {
            global.make_hidden();
            shared.insert(at);
        }
    }
    // The suffix is the kind that ThinLTO gives the statics that it shares, which debuggers know.
    module.rename(|at, global| {
        let name =
            if global.name().is_empty() { format!("anon.{at}").into_bytes() } else { global.name().to_vec() };
        shared.contains(&at).then(|| [name, format!(".llvm.{}", plan.number).into_bytes()].concat())
    });

    let (whole, mut parts) = (module.bitcode(), Vec::new());
    for (options, members) in &groups {
        let mut part = Module::from_bitcode(&whole)?;
        // Removing the lists moves the variables that follow them.
        let names = |positions: &Positions| -> FxHashSet<_> {
            let those = part.globals().enumerate().filter(|(at, _)| positions.contains(at));
            those.map(|(_, global)| global.name().to_vec()).collect()
        };
        let (members, shared) = (names(members), names(&shared));
        part.remove_lists_and_assembly();
        // A value that holds an address could bring out a name which the other part does not share.
        let is_plain_data = |global: Value<'_>| {
            global.is_fixed_constant()
                && global.initializer().is_some_and(|value| globals_in(vec![value]).is_empty())
        };
        let mut constants = FxHashSet::default();
        for global in part.globals().filter(|global| !members.contains(global.name())) {
            match global.kind() {
                Kind::Alias => global.set_linkage(Linkage::Internal),
                _ if plan.is_unfinished && shared.contains(global.name()) && is_plain_data(global) => {
                    constants.insert(global.name().to_vec());
                }
                _ => global.leave_to_another_object(),
            }
        }
        tidy(&mut part)?;
        part.globals()
            .filter(|each| constants.contains(each.name()))
            .for_each(Value::leave_to_another_object);
        parts.push(finish(&part, options)?);
    }
    let is_moved = |at: &usize| groups.values().any(|members| members.contains(at));
    module
        .globals()
        .enumerate()
        .filter(|(at, _)| is_moved(at))
        .for_each(|(_, each)| each.leave_to_another_object());
    tidy(&mut module)?;
    parts.insert(0, finish(&module, &[])?);
    Ok(parts)
}

fn tidy(module: &mut Module) -> Result<()> {
    module.run_passes("elim-avail-extern,globaldce", &mut Targets::default())
}

fn finish(module: &Module, options: &[String]) -> Result<Part> {
    module.verify()?;
    Ok(Part { options: options.to_vec(), bitcode: ByteBuf::from(&*module.bitcode()) })
}

/// These parts cannot be linked. Each function in them has its own sections, by which it is measured.
pub(super) fn for_estimates(bitcode: &[u8], plan: &FunctionPlan, known: &BTreeSet<u64>) -> Result<Probed> {
    let mut module = Module::from_bitcode(bitcode)?;
    take_steps(&mut module, plan)?;

    let (moved, mut groups, mut functions) =
        (moved(&module, plan), BTreeMap::<_, Positions>::new(), Vec::new());
    for (at, (function, mut hasher)) in defined(&module).zip(hash_each_function(&module)).enumerate() {
        let options = moved.get(&function.value()).copied().unwrap_or_default();
        let tables = references(function).into_iter().filter(|each| each.name().starts_with(SWITCH_TABLE));
        let tables = tables.map(|table| module.variable_bytes(table)).sum();
        options.hash(&mut hasher);
        function.attributes().for_each(|attribute| match attribute {
            Attribute::Enum(kind) => kind.0.hash(&mut hasher),
            Attribute::String { key, value, .. } => (key, value).hash(&mut hasher),
        });
        functions.push((String::from_utf8_lossy(function.name()).into_owned(), hasher.finish(), tables));
        if !known.contains(&hasher.finish()) {
            groups.entry(options).or_default().insert(at);
        }
    }

    let (whole, mut parts) = (module.bitcode(), Vec::new());
    for (options, members) in groups {
        let mut part = Module::from_bitcode(&whole)?;
        let aliased =
            |function: Function<'_>| function.value().users().any(|user| user.kind() == Kind::Alias);
        for (at, function) in defined(&part).enumerate() {
            match members.contains(&at) || aliased(function) {
                true => part.give_own_sections(function),
                false => function.value().leave_to_another_object(),
            }
        }
        part.run_passes("elim-avail-extern", &mut Targets::default())?;
        parts.push(Part { options: options.to_vec(), bitcode: ByteBuf::from(&*part.bitcode()) });
    }
    Ok(Probed { functions, parts })
}

/// Hashes the text of each definition, without the numbers of metadata and attributes, which follow from the others.
fn hash_each_function(module: &Module) -> Vec<FxHasher> {
    let (printed, mut hashers, mut is_inside) = (module.print(), Vec::<FxHasher>::new(), false);
    for line in printed.split(|&byte| byte == b'\n') {
        if line.starts_with(b"define ") {
            hashers.push(FxHasher::default());
            is_inside = true;
        }
        is_inside &= line != b"}";
        // A comment lists a block's predecessors in the order of its uses.
        let code = line.split(|&byte| byte == b';').next().unwrap_or_default();
        if let Some(hasher) = hashers.last_mut().filter(|_| is_inside) {
            for piece in code.split(|byte| b"!#".contains(byte)) {
                piece[piece.iter().take_while(|byte| byte.is_ascii_digit()).count()..].hash(hasher);
            }
        }
    }
    hashers
}
