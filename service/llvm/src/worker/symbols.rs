//! The symbols that a module's object will need, as far as its IR shows them.

use super::ir::{Kind, Value};
use super::module::Module;

/// Intrinsics that become a call of the function with the same name, on some targets or all.
const MATH: &str = "sqrt pow exp exp2 exp10 log log2 log10 sin cos tan asin acos atan atan2 sinh cosh tanh sincos \
    floor ceil trunc rint nearbyint round roundeven lround llround lrint llrint fma ldexp frexp modf";

pub(super) fn used_declarations(module: &Module) -> Vec<String> {
    let globals = module.functions().map(|function| function.value()).chain(module.variables_and_aliases());
    let needed = |global: Value<'_>| {
        let name = String::from_utf8_lossy(global.name());
        let name = match name.strip_prefix("llvm.") {
            Some(intrinsic) => {
                MATH.split_whitespace().find(|&name| intrinsic.split('.').next() == Some(name))?
            }
            None => &name,
        };
        is_used(global).then(|| name.to_owned())
    };
    globals.filter(|global| global.is_defined_elsewhere()).filter_map(needed).collect()
}

/// Whether code or data that goes into the object refers to the value.
fn is_used(value: Value<'_>) -> bool {
    value.users().any(|user| match user.kind() {
        Kind::Instruction => user.enclosing_function().is_some_and(|function| !function.is_never_emitted()),
        Kind::Function | Kind::Variable | Kind::Alias => !user.is_defined_elsewhere(),
        _ => is_used(user),
    })
}
