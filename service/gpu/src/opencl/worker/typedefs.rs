//! Finding what a `typedef` in a kernel's parameters stands for.
//!
//! OpenCL gives only its name. So the source is built again with an empty kernel for each such parameter, whose
//! required work-group size is the type's place among all types.

use super::super::choices::REFERENCE;
use super::super::protocol::Build;
use super::{Kernel, api};
use crate::kernel::generated::Parameter;
use crate::kernel::{Element, Type};

pub(super) fn resolve(kernel: &Kernel<'_>, build: &Build, parameters: &mut [Parameter]) -> api::Result<()> {
    let Kernel { api, device, context, .. } = *kernel;
    let unknown: Vec<_> = parameters.iter_mut().filter(|parameter| parameter.base_type().is_none()).collect();
    if unknown.is_empty() {
        return Ok(());
    }
    let probes = unknown.iter().enumerate().map(|(at, parameter)| probe(at, parameter.base_name()));
    let program =
        api.program(context, &[&build.source[..], probes.collect::<String>().as_bytes()].concat())?;
    // With the reference's options, NVIDIA's driver writes PTX for an empty kernel that it cannot then read.
    let options = REFERENCE.iter().fold(build.options.clone(), |options, flag| options.replace(flag, ""));
    api.build(program, device, &options)?;
    for (at, parameter) in unknown.into_iter().enumerate() {
        let size = api.required_size(api.kernel(program, &format!("optgym_type_{at}"))?, device)?;
        if let Some(ty) = size.and_then(|size| Type::all().nth(size[0].checked_sub(2)?)) {
            parameter.type_name = ty.to_string();
        }
    }
    Ok(())
}

/// The size is 1 for a type that is none of them.
fn probe(number: usize, name: &str) -> String {
    let term = |(at, ty): (usize, Type)| {
        let term = format!("+ {} * __builtin_types_compatible_p({name}, {ty})\n", at + 1);
        if ty.element == Element::F64 { format!("#ifdef cl_khr_fp64\n{term}#endif\n") } else { term }
    };
    let terms: String = Type::all().enumerate().map(term).collect();
    format!(
        "\n__attribute__((reqd_work_group_size(1\n{terms}, 1, 1))) kernel void optgym_type_{number}() {{}}\n"
    )
}
