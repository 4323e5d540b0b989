//! Finding the kernels in a module's printed IR.

use optgym_llvm::library::text::{self, Header, Line};

use crate::kernel::Kind;
use crate::kernel::generated::Parameter;

pub(super) struct Listing<'a>(pub &'a str);

pub(super) struct Kernel<'a> {
    pub name: &'a str,
    /// Its `define` line from the bracket that opens its parameters.
    header: &'a str,
    instructions: Vec<&'a str>,
}

impl<'a> Listing<'a> {
    pub fn triple(&self) -> &'a str {
        text::triple(self.0)
    }

    /// The processors that its functions were compiled for.
    pub fn processors(&self) -> impl Iterator<Item = &'a str> {
        self.0.split("\"target-cpu\"=\"").skip(1).filter_map(|rest| rest.split('"').next())
    }

    /// Whether it calls something that it does not define, and that is no intrinsic.
    pub fn has_undefined(&self) -> bool {
        text::lines(self.0).any(|line| matches!(line, Line::Declare(it) if !it.name.starts_with("@llvm.")))
    }

    pub fn kernels(&self) -> Vec<Kernel<'a>> {
        let (mut kernels, mut is_kernel) = (Vec::new(), false);
        for line in text::lines(self.0) {
            match line {
                Line::Define(Header { before, name, after }) => {
                    let marks_one = |word| matches!(word, "amdgpu_kernel" | "spir_kernel" | "ptx_kernel");
                    is_kernel = before.split(' ').any(marks_one)
                        || self.0.contains(&format!("{name}, !\"kernel\", i32 1"));
                    kernels.extend(is_kernel.then(|| Kernel {
                        name: text::bare(name),
                        header: after,
                        instructions: Vec::new(),
                    }));
                }
                Line::Instruction(it) if is_kernel => {
                    kernels.last_mut().expect("it was just added").instructions.push(it)
                }
                _ => {}
            }
        }
        kernels
    }

    /// The items of the metadata that is attached to a kernel under `key`.
    fn attached(&self, kernel: &Kernel<'_>, key: &str) -> Option<Vec<&'a str>> {
        let number = kernel.header.split_once(&format!(" !{key} "))?.1.split(' ').next()?;
        let list = text::lines(self.0).find_map(|line| match line {
            Line::Named(name, node) if name == number => text::tuple(node),
            _ => None,
        })?;
        Some(list.split(", ").map(|item| item.trim_start_matches("i32 ").trim_matches(['!', '"'])).collect())
    }

    pub fn required_group(&self, kernel: &Kernel<'_>) -> Option<Vec<usize>> {
        self.attached(kernel, "reqd_work_group_size")?.iter().map(|size| size.parse().ok()).collect()
    }

    /// Where the module is not from OpenCL, the names of the types are not known.
    pub fn parameters(&self, kernel: &Kernel<'_>) -> Vec<Parameter> {
        let types = self.attached(kernel, "kernel_arg_base_type").unwrap_or_default();
        let parameter = |(at, declared): (usize, &str)| {
            let kind = match declared {
                _ if !declared.starts_with("ptr ")
                    || declared.contains("byval(")
                    || declared.contains("byref(") =>
                {
                    Kind::Scalar
                }
                _ if declared.contains("addrspace(3)") => Kind::Local,
                _ if declared.contains("addrspace(4)") => Kind::Uniform,
                _ => Kind::Buffer,
            };
            let spelt = types.get(at).copied().unwrap_or("unknown");
            let type_name = spelt.replace(" __attribute__((ext_vector_type(", "").replace(")))", "");
            Parameter { name: format!("argument {at}"), kind, type_name }
        };
        kernel.declared().into_iter().enumerate().map(parameter).collect()
    }
}

impl Kernel<'_> {
    fn declared(&self) -> Vec<&str> {
        let (mut parameters, mut start, mut depth) = (Vec::new(), 1, 0);
        for (at, c) in self.header.char_indices() {
            depth += i32::from("({[<".contains(c)) - i32::from(")}]>".contains(c));
            if depth == 0 || depth == 1 && c == ',' {
                parameters.extend(Some(self.header[start..at].trim()).filter(|text| !text.is_empty()));
                start = at + 1;
            }
            if depth == 0 {
                break;
            }
        }
        parameters
    }

    /// Whether nothing in it can write to memory.
    pub fn is_empty(&self) -> bool {
        let has_effect = |line: &str| {
            let instruction = line.split_once(" = ").map_or(line, |(_, instruction)| instruction);
            let words: Vec<_> = instruction.splitn(3, ' ').take(2).collect();
            if words.contains(&"call") {
                let intrinsic = instruction.split_once("@llvm.").and_then(|(_, rest)| rest.split('(').next());
                let writes = ["store", "atomic", "memcpy", "memmove", "memset", "sust", ".st.", ".cp."];
                return intrinsic.is_none_or(|name| writes.iter().any(|part| name.contains(part)));
            }
            matches!(words[..], ["store" | "atomicrmw" | "cmpxchg", _])
                && !instruction.contains(", ptr poison")
        };
        !self.instructions.iter().copied().any(has_effect)
    }

    /// How many dimensions of the grid it looks at, once it has been optimised.
    pub fn dimensions(&self) -> usize {
        let calls = |name: String| self.instructions.iter().any(|it| it.contains(&name));
        let reads = |axis| ["id", "ctaid", "tid"].iter().any(|name| calls(format!(".{name}.{axis}(")));
        if reads('z') { 3 } else { 1 + usize::from(reads('y')) }
    }
}
