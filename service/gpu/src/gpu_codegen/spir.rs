//! Turning SPIR, the portable IR that SPIR-V is read back into, into IR for a GPU.
//!
//! With only the triple changed, every tool would still succeed. But a call with SPIR's convention is undefined
//! behaviour on these targets, so the optimiser would leave an empty kernel.

use super::target::Target;

/// SPIR numbers constant memory 2 and generic pointers 4. Both GPUs number them 4 and 0. Private memory, SPIR's 0,
/// is reached through generic pointers, whose size is the same. The last two are for mangled names.
const ADDRESS_SPACES: [(&str, &str); 4] =
    [(" addrspace(4)", ""), (" addrspace(2)", " addrspace(4)"), ("PU3AS4", "P"), ("PU3AS2", "PU3AS4")];

/// `ir` has no value names. The result has no data layout, which `opt` then takes from the triple.
pub(super) fn retarget(ir: &str, target: &Target) -> String {
    let convention = if target.is_amd() { " amdgpu_kernel " } else { " ptx_kernel " };
    let mut lines = Vec::new();
    for line in ir.lines() {
        // Lifetime markers must be given an `alloca` itself, not a cast of one.
        if line.starts_with("target datalayout") || line.starts_with("  ") && line.contains("@llvm.lifetime.")
        {
            continue;
        } else if line.starts_with("target triple") {
            lines.push(format!("target triple = \"{}\"", target.triple()));
            continue;
        } else if line.starts_with('!') {
            lines.push(line.to_owned());
            continue;
        }
        // A string constant stays as it is.
        let (code, string) = line.split_at(line.find(" c\"").unwrap_or(line.len()));
        let mut code = code.replace(" spir_func ", " ").replace(" spir_kernel ", convention);
        code = ADDRESS_SPACES.iter().fold(code, |code, (from, to)| code.replace(from, to));
        if code.starts_with("attributes #") {
            // Work items call built-in functions together, which SPIR-V does not say.
            code = code.replace(" noinline", "").replace(" convergent", "").replacen('{', "{ convergent", 1);
        }
        code = without_needless_casts(&code);
        match code.split_once(" = alloca ").filter(|_| target.is_amd()) {
            Some((name, what)) => {
                let (private, end) =
                    (name.trim().replacen('%', "%private.", 1), what.find(", !").unwrap_or(what.len()));
                lines.push(format!("  {private} = alloca {}, addrspace(5){}", &what[..end], &what[end..]));
                lines.push(format!("{name} = addrspacecast ptr addrspace(5) {private} to ptr"));
            }
            None => lines.push(code + string),
        }
    }
    lines.join("\n") + "\n"
}

/// A cast between private and generic pointers now has one type on both sides.
fn without_needless_casts(code: &str) -> String {
    match code.split_once(" = addrspacecast ptr ") {
        Some((name, cast)) if !cast.contains("addrspace(") => format!("{name} = bitcast ptr {cast}"),
        _ => code.to_owned(),
    }
}
