//! From a module to a code object, and the figures that the tools give for it.

use std::collections::BTreeMap;
use std::sync::Arc;

use object::{Object, ObjectSection, ObjectSymbol, SymbolKind};
use optgym_proto::{Digest, Error, ErrorKind, Result};
use optgym_runtime::process::{Command, Scratch};

use super::Codegen;
use super::target::Target;

/// An AMD kernel of this size is one `s_endpgm`.
const EMPTY_KERNEL_BYTES: i64 = 4;

/// What one kernel takes. docs/gpu-codegen-v0.md says what each figure is on each target.
#[derive(Clone, Copy, Default)]
pub(super) struct Usage {
    pub code_size: i64,
    pub registers: i64,
    pub scalar_registers: i64,
    pub spills: i64,
    pub occupancy: i64,
    pub stack_bytes: i64,
    pub local_bytes: i64,
}

pub(super) struct Built {
    /// An AMD code object, or a cubin.
    pub object: Vec<u8>,
    /// A cubin suits one generation of GPUs, and the driver can compile this for any later one.
    pub ptx: Option<Vec<u8>>,
    /// Of every function in it.
    pub code_size: i64,
    pub kernels: BTreeMap<String, Usage>,
}

impl Built {
    pub fn weight(&self) -> usize {
        self.object.len() + self.ptx.as_ref().map_or(0, Vec::len)
    }
}

fn unreadable(tool: &str, what: &str) -> Error {
    Error::new(ErrorKind::CommandFailed, format!("{tool} gave no figure for {what}"))
}

impl Codegen {
    /// Cached by the module's contents, since many lists of actions lead to one module.
    pub(super) fn build(&self, bitcode: &[u8], target: &Target) -> Result<Arc<Built>> {
        self.built.get_or_try(Digest::of([bitcode]).then(target.to_string()), || {
            let built = if target.is_amd() {
                self.for_amd(bitcode, target)
            } else {
                self.for_nvidia(bitcode, target)
            }?;
            let weight = built.weight();
            Ok((Arc::new(built), weight))
        })
    }

    pub(super) fn assembly(&self, bitcode: &[u8], target: &Target) -> Result<Vec<u8>> {
        let scratch = Scratch::new()?;
        self.llc(bitcode, target, &[], &scratch)?;
        scratch.read("out")
    }

    /// Leaves its product in `out`, and returns its remarks.
    fn llc(&self, bitcode: &[u8], target: &Target, args: &[&str], scratch: &Scratch) -> Result<String> {
        let llc = self.engine.toolchain().command("llc")?.args(["-O3", "-o", "out"]).args(target.llvm_args());
        let llc = llc.args(target.is_amd().then_some("-relocation-model=pic")).args(args);
        let remarks = self.run(llc.stdin(scratch.write("in.bc", bitcode)?), scratch)?;
        if remarks.contains("is not a recognized processor") {
            return Err(Error::invalid(format!(
                "LLVM {} does not know {target}",
                self.engine.toolchain().major
            )));
        }
        Ok(remarks)
    }

    fn run(&self, command: Command, scratch: &Scratch) -> Result<String> {
        let output = command.within(scratch).timeout(self.engine.settings.timeout).run()?;
        Ok(String::from_utf8_lossy(&output.stderr).into_owned())
    }

    fn for_amd(&self, bitcode: &[u8], target: &Target) -> Result<Built> {
        let scratch = Scratch::new()?;
        let args = ["-filetype=obj", "-pass-remarks-analysis=kernel-resource-usage"];
        let remarks = self.llc(bitcode, target, &args, &scratch)?;
        // Calls are always direct, and a function from SPIR-V is not marked as hidden.
        let args = ["--no-undefined", "-shared", "-Bsymbolic", "out", "-o", "linked"];
        self.run(Command::new(self.tools.lld()?).args(args), &scratch)?;
        let object = scratch.read("linked")?;
        let file = object::File::parse(&*object).map_err(|error| unreadable("ld.lld", &error.to_string()))?;
        let functions = || file.symbols().filter(|symbol| symbol.kind() == SymbolKind::Text);

        let mut kernels = BTreeMap::new();
        for block in remarks.split("Function Name: ").skip(1) {
            let name = block.lines().next().unwrap_or_default().trim();
            let figure = |label: &str| {
                let text = block.split_once(&format!("{label}: ")).and_then(|(_, rest)| rest.lines().next());
                text.and_then(|text| text.trim().parse().ok())
                    .ok_or_else(|| unreadable("llc", &format!("{label} of {name}")))
            };
            let code_size =
                functions().find(|symbol| symbol.name() == Ok(name)).map_or(0, |symbol| symbol.size() as i64);
            // Only a kernel has a descriptor.
            if code_size > EMPTY_KERNEL_BYTES && file.symbol_by_name(&format!("{name}.kd")).is_some() {
                let usage = Usage {
                    code_size,
                    registers: figure("VGPRs")?
                        + if block.contains("AGPRs: ") { figure("AGPRs")? } else { 0 },
                    scalar_registers: figure("SGPRs")?,
                    spills: figure("SGPRs Spill")? + figure("VGPRs Spill")?,
                    occupancy: figure("Occupancy [waves/SIMD]")?,
                    stack_bytes: figure("ScratchSize [bytes/lane]")?,
                    local_bytes: figure("LDS Size [bytes/block]")?,
                };
                kernels.insert(name.to_owned(), usage);
            }
        }
        // An alias is at the address of its function.
        let sizes: BTreeMap<_, _> =
            functions().map(|symbol| (symbol.address(), symbol.size() as i64)).collect();
        Ok(Built { code_size: sizes.values().sum(), kernels, object, ptx: None })
    }

    fn for_nvidia(&self, bitcode: &[u8], target: &Target) -> Result<Built> {
        let (scratch, ptxas) = (Scratch::new()?, self.tools.ptxas()?);
        self.llc(bitcode, target, &[], &scratch)?;
        let command = Command::new(&ptxas).args(["-v", "-arch", &target.processor, "out", "-o", "cubin"]);
        let report = self.run(command.reading(ptxas), &scratch)?;
        let object = scratch.read("cubin")?;
        let file = object::File::parse(&*object).map_err(|error| unreadable("ptxas", &error.to_string()))?;
        let code = || {
            file.sections().filter_map(|section| {
                Some((section.name().ok()?.strip_prefix(".text.")?, section.size() as i64))
            })
        };

        let mut kernels = BTreeMap::new();
        // Each kernel is followed by the functions that it calls.
        for block in report.split("Compiling entry function '").skip(1) {
            let name = block.split('\'').next().unwrap_or_default();
            let all = |unit: &'static str| {
                block
                    .match_indices(unit)
                    .filter_map(|(at, _)| block[..at].rsplit(' ').next()?.parse::<i64>().ok())
            };
            let first =
                |unit| all(unit).next().ok_or_else(|| unreadable("ptxas", &format!("the{unit} of {name}")));
            let registers = first(" registers")?;
            let usage = Usage {
                code_size: code().find(|(function, _)| *function == name).map_or(0, |(_, size)| size),
                registers,
                scalar_registers: 0,
                spills: first(" bytes spill stores").map(|_| all(" bytes spill stores").sum())?,
                occupancy: resident_warps(target.capability(), registers),
                stack_bytes: first(" bytes stack frame")?,
                local_bytes: first(" bytes smem").unwrap_or(0),
            };
            kernels.insert(name.to_owned(), usage);
        }
        Ok(Built {
            code_size: code().map(|(_, size)| size).sum(),
            kernels,
            object,
            ptx: Some(scratch.read("out")?),
        })
    }
}

/// How many warps a multiprocessor has registers for. Each of its four parts has 16,384, which it hands out eight
/// to a lane at a time.
fn resident_warps(capability: u32, registers: i64) -> i64 {
    let most = match capability {
        75 => 32,
        86..=89 | 110.. => 48,
        _ => 64,
    };
    (4 * (16_384 / (32 * ((registers.max(1) + 7) / 8 * 8)))).min(most)
}
