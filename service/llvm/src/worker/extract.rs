//! A module for each function, in which passes and the code generator treat it much as they do in the whole.

use optgym_proto::Result;
use rustc_hash::FxHashSet;
use serde_bytes::ByteBuf;

use super::edits::Linkage;
use super::functions::instruction_counts;
use super::ir::{Kind, Value};
use super::module::{Module, Targets};
use super::protocol::Extracted;

/// Passes fold loads from constants, so those stay. Larger ones are tables, which cost more to carry than they give.
const LARGEST_CONSTANT: u64 = 512;

pub(super) fn each_function(bitcode: &[u8], targets: &mut Targets) -> Result<Vec<Extracted>> {
    let mut module = Module::from_bitcode(bitcode)?;
    module.strip_debug_information();
    module.remove_lists_and_assembly();
    for global in module.globals() {
        global.leave_comdat();
        match global.kind() {
            Kind::Alias => global.dissolve_alias(),
            Kind::Variable => loosen(&module, global),
            _ if global.as_function().is_some_and(|each| each.has_body()) => {
                global.set_linkage(Linkage::External)
            }
            _ => {}
        }
    }
    let (functions, mut modules) = (instruction_counts(&module), Vec::new());
    if !functions.is_empty() {
        halve(module, &functions, targets, &mut modules)?;
    }
    Ok(modules)
}

/// Lets a variable go from the modules that do not use it.
fn loosen(module: &Module, variable: Value<'_>) {
    let Some(initializer) = variable.initializer() else { return };
    // Without its table of labels, a computed `goto` has nowhere to go.
    let is_needed = variable.is_fixed_constant() && module.variable_bytes(variable) <= LARGEST_CONSTANT
        || has_label(initializer);
    if !is_needed {
        variable.leave_to_another_object();
    } else if !variable.is_local() {
        variable.set_linkage(Linkage::LinkOnceOdr);
    }
}

fn has_label(constant: Value<'_>) -> bool {
    constant.is_block_address() || constant.parts().any(has_label)
}

/// Copying the whole for each function would take time with the square of the module's size.
fn halve(
    mut module: Module,
    functions: &[(String, i64)],
    targets: &mut Targets,
    modules: &mut Vec<Extracted>,
) -> Result<()> {
    let kept: FxHashSet<_> = functions.iter().map(|(name, _)| name.as_bytes()).collect();
    let others = module.functions().filter(|function| !kept.contains(function.name()));
    others.for_each(|function| function.value().leave_to_another_object());
    module.run_passes("elim-avail-extern,globaldce", targets)?;
    if let [(name, instructions)] = functions {
        let bitcode = ByteBuf::from(&*module.bitcode());
        modules.push(Extracted { name: name.clone(), instructions: *instructions, bitcode });
        return Ok(());
    }
    let (first, second) = functions.split_at(functions.len() / 2);
    halve(module.copy(), first, targets, modules)?;
    halve(module, second, targets, modules)
}
