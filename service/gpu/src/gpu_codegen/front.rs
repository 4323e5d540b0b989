//! From OpenCL C, SPIR-V or IR to one module for the target, with the built-in functions that it calls.

use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::sync::Arc;

use optgym_llvm::library::{Cursor, Input, Overrides};
use optgym_proto::bundle::{Bundle, Unit};
use optgym_proto::{Error, ErrorKind, Program, Result};
use optgym_runtime::process::{Command, Scratch};
use optgym_runtime::sources;

use super::listing::Listing;
use super::target::Target;
use super::{Codegen, spir};
use crate::kernel::{Variables, source};

const SPIRV_MAGIC: [u8; 4] = 0x0723_0203_u32.to_le_bytes();
/// The first word of `OpCapability`, and its operand in a module for Vulkan.
const SHADER_CAPABILITY: [u32; 2] = [0x0002_0011, 1];

impl Codegen {
    /// The module that episodes start from. `values` are those of the tunables.
    pub(super) fn module(&self, bundle: &Bundle, target: &Target, values: &Variables) -> Result<Arc<Input>> {
        let unit = source::unit(bundle)?;
        let bytes = sources::contents(bundle, unit);
        let module = match &*source::extension(unit) {
            _ if bytes.starts_with(&SPIRV_MAGIC) => {
                self.read_spirv(bytes).and_then(|bc| self.adopt(self.load("in.bc", &bc)?, target))
            }
            "bc" | "ll" => self.adopt(self.load(&unit.source, bytes)?, target),
            "cl" => source::text(bundle, unit).map(|_| self.compile(bundle, unit, target, values))?,
            "spv" => Err(Error::invalid_benchmark("the file is not SPIR-V")),
            _ => Err(Error::invalid_benchmark(
                "gpu-codegen-v0 takes OpenCL C (.cl), SPIR-V (.spv) or LLVM IR (.bc, .ll)",
            )),
        };
        module.map_err(|error| error.context(&unit.source))
    }

    fn load(&self, name: &str, bytes: &[u8]) -> Result<Arc<Input>> {
        let name = name.rsplit('/').next().unwrap_or(name);
        let program = Program::new(name, Bundle::of_file(name, bytes.to_vec()).encode());
        Input::load(&self.engine, &program, &Overrides::default())
    }

    /// Runs a tool that finds fault with the benchmark if it fails.
    fn run_on_input(&self, command: Command) -> Result<()> {
        command.timeout(self.engine.settings.timeout).run().map(drop).map_err(as_invalid_benchmark)
    }

    fn compile(
        &self,
        bundle: &Bundle,
        unit: &Unit,
        target: &Target,
        values: &Variables,
    ) -> Result<Arc<Input>> {
        let (scratch, folder) = (sources::unpack(bundle)?, self.tools.library_folder(target)?);
        let mut clang =
            self.engine.toolchain().command("clang")?.arg(format!("--target={}", target.triple()));
        if target.is_amd() {
            let libraries = format!("--rocm-device-lib-path={}", folder.display());
            clang = clang.args([format!("-mcpu={target}"), libraries, "-mcode-object-version=5".into()]);
            // A new clang no longer links every setting that older libraries read. One that is defined is left alone.
            let is_setting = |path: &PathBuf| {
                path.iter().next_back().is_some_and(|name| name.as_bytes().starts_with(b"oclc_"))
            };
            for setting in self.tools.libraries(target)?.into_iter().filter(is_setting) {
                clang = clang.args(["-Xclang", "-mlink-builtin-bitcode", "-Xclang"]).arg(setting);
            }
        } else {
            clang = clang.arg(format!("-march={}", target.processor));
            clang = clang.args(["-Xclang", "-target-feature", "-Xclang", target.ptx_feature()]);
            clang = clang
                .args(["-Xclang", "-mlink-builtin-bitcode", "-Xclang"])
                .args(self.tools.libraries(target)?);
        }
        let clang = clang
            .args(source::flags(unit, values))
            .args("-O3 -Xclang -disable-llvm-passes -fdebug-compilation-dir=. -emit-llvm -c -x cl".split(' '))
            .args([sources::argument(unit), "-o".into()])
            .arg(scratch.path().join("out.bc"));
        self.run_on_input(
            clang.within(&scratch).reading(folder).current_dir(sources::directory(&scratch, unit)),
        )?;
        self.load("kernel.bc", &scratch.read("out.bc")?)
    }

    fn read_spirv(&self, bytes: &[u8]) -> Result<Vec<u8>> {
        let words: Vec<_> =
            bytes.as_chunks().0.iter().skip(5).take(128).map(|word| u32::from_le_bytes(*word)).collect();
        if words
            .chunks(2)
            .take_while(|pair| pair[0] == SHADER_CAPABILITY[0])
            .any(|pair| pair == SHADER_CAPABILITY)
        {
            return Err(Error::invalid_benchmark(
                "this is a shader, not an OpenCL kernel; spirv-v0 tunes those",
            ));
        }
        let (scratch, translator) = (Scratch::new()?, self.tools.llvm_spirv()?);
        scratch.write("in.spv", bytes)?;
        let command = Command::new(&translator).args(["-r", "in.spv", "-o", "out.bc"]);
        self.run_on_input(command.within(&scratch).reading(translator))
            .map_err(|error| error.context("the SPIR-V is damaged, or too new for the translator"))?;
        scratch.read("out.bc")
    }

    /// IR for SPIR or for the target.
    fn adopt(&self, given: Arc<Input>, target: &Target) -> Result<Arc<Input>> {
        let ir = Cursor::new(self.engine.clone(), given.clone()).ir()?;
        let listing = Listing(&ir);
        let architecture = |triple: &'_ str| triple.split('-').next().unwrap_or_default().to_owned();
        let other = listing.processors().find(|processor| *processor != target.processor);
        let module = if architecture(listing.triple()) == "spir64" {
            spir::retarget(&ir, target).into_bytes()
        } else if architecture(listing.triple()) != architecture(target.triple()) || other.is_some() {
            return Err(Error::invalid_benchmark(format!(
                "the module is for {:?}, and the option target is {target}; only spir64 suits any target",
                other.unwrap_or(listing.triple())
            )));
        } else if !listing.has_undefined() && listing.processors().next().is_some() {
            return Ok(given);
        } else {
            given.bitcode.to_vec()
        };

        let (scratch, toolchain) = (Scratch::new()?, self.engine.toolchain());
        scratch.write("module", module)?;
        // `opt` gives each function the processor's name, by which passes know what things cost.
        let stamp = || {
            let opt = toolchain.command("opt")?.args(target.llvm_args()).args(["module", "-o", "module"]);
            self.run_on_input(opt.within(&scratch))
        };
        stamp()?;
        if listing.has_undefined() {
            let link = toolchain.command("llvm-link")?.args(["--only-needed", "--internalize", "module"]);
            let link = link.args(self.tools.libraries(target)?).args(["-o", "module"]);
            self.run_on_input(link.within(&scratch).reading(self.tools.library_folder(target)?))?;
            stamp()?;
        }
        self.load("kernel.bc", &scratch.read("module")?)
    }
}

pub(super) fn as_invalid_benchmark(error: Error) -> Error {
    match error.kind() {
        ErrorKind::CommandFailed | ErrorKind::Crashed => error.with_kind(ErrorKind::InvalidBenchmark),
        _ => error,
    }
}
