//! `gpu-codegen-v0`: the order of LLVM's passes on kernels for AMD and NVIDIA GPUs.
//!
//! The [`front`] end makes a module for the [`target`], the LLVM engine runs [`passes`] on it, and the [`back`]
//! end makes a code object with its figures. Only [`running`] needs a GPU, which a [`worker`] opens.

mod back;
mod front;
mod input;
mod listing;
mod observations;
mod passes;
mod running;
mod session;
mod spir;
mod target;
mod worker;

use std::path::PathBuf;
use std::sync::Arc;

use optgym_llvm::library::{Action, Cursor, Engine, Settings, Toolchain};
use optgym_proto::{ActionSpace, Description, Digest, Program, Range, Result, Space};
use optgym_runtime::cache::Cache;
use optgym_runtime::datasets::Dataset;
use optgym_runtime::execution::Policy;
use optgym_runtime::options::OptionReader;
use optgym_runtime::{
    Check, CompilationSession, Compiler, Environment, Inputs, Observations, Permissions, SharedCompiler,
};

use self::back::Built;
use self::input::Input;
use self::running::Device;
use self::session::Session;
use self::target::{Target, Tools};
use crate::kernel::driver::Vendor;

const ID: &str = "gpu-codegen-v0";

const OPTIONS: &[(&str, &str)] = &[
    ("target", "an AMD GPU such as gfx90a (default) or gfx90a:xnack+, or an NVIDIA one such as sm_80"),
    ("kernel", "the kernel to measure and run, where the source has several"),
    ("gpu", "the number of the GPU to run on (default 0)"),
    (
        "device_libs",
        "the folder of ROCm's device libraries or of libclc (default: OPTGYM_DEVICE_LIBS, else found)",
    ),
    ("ptxas", "NVIDIA's assembler (default: OPTGYM_PTXAS, else found)"),
    ("llvm_spirv", "the SPIR-V translator (default: OPTGYM_LLVM_SPIRV, else found)"),
    ("llvm", "as in llvm-v0, like timeout, memory_limit, cache_size, verify_each, run and run_timeout"),
];

/// `gpu-codegen-v0`.
pub struct GpuCodegenV0;

impl Environment for GpuCodegenV0 {
    fn id(&self) -> &'static str {
        ID
    }

    fn summary(&self) -> &'static str {
        "the order of LLVM's passes on OpenCL C, SPIR-V or IR kernels, for AMD and NVIDIA GPUs"
    }

    fn options(&self) -> &'static [(&'static str, &'static str)] {
        OPTIONS
    }

    fn open(&self, options: &mut OptionReader, _: Permissions) -> Result<Box<dyn Compiler>> {
        let target = options
            .parsed("target", Target::EXPECTED, Target::parse)?
            .unwrap_or_else(|| default_for(Vendor::Hip));
        let gpu =
            options.parsed("gpu", "a GPU's number, from 0", |text| text.parse::<u16>().ok())?.unwrap_or(0);
        let engine = Engine::shared(Settings::read(options)?)?;
        let share = engine.settings.cache_size / 16;
        Ok(Box::new(Arc::new(Codegen {
            tools: Tools::read(engine.toolchain(), options),
            kernel: options.text("kernel"),
            actions: passes::actions(&engine, &target)?,
            observations: observations::all(&target),
            device: Device::new(target.vendor, gpu.into(), Policy::read(options)?),
            inputs: Cache::new(share),
            built: Cache::new(share),
            engine,
            target,
        })))
    }

    fn checks(&self) -> Vec<Check> {
        checks()
    }

    fn run_worker(&self) -> Result<()> {
        worker::main()
    }

    fn default_benchmark(&self) -> Option<&'static str> {
        Some("gpu-kernels-v0/options")
    }

    fn datasets(&self) -> &'static [&'static dyn Dataset] {
        &[&crate::datasets::CODEGEN]
    }

    fn inputs(&self) -> Option<Inputs> {
        Some(Inputs::new(crate::kernel::KIND, &["cl", "spv"]))
    }
}

struct Codegen {
    engine: Arc<Engine>,
    target: Target,
    tools: Tools,
    kernel: Option<String>,
    actions: Vec<(&'static str, Arc<Action>)>,
    observations: Observations<Session>,
    device: Device,
    inputs: Cache<Digest, Arc<Input>>,
    /// By a module's contents, and by the states that have led to it.
    built: Cache<Digest, Arc<Built>>,
}

fn default_for(vendor: Vendor) -> Target {
    Target::parse(if vendor == Vendor::Hip { "amdgcn" } else { "nvptx" }).expect("both name a target")
}

impl Codegen {
    fn baseline(&self) -> &Arc<Action> {
        &self.actions.iter().find(|(name, _)| *name == passes::BASELINE).expect("every LLVM has it").1
    }
}

impl SharedCompiler for Codegen {
    fn describe(&self) -> Description {
        let names = self.actions.iter().map(|(name, _)| (*name).to_owned()).collect();
        let pipeline = ActionSpace::new("Pipeline", Space::String(Range::new(1, 1 << 16)));
        self.observations.describe(vec![ActionSpace::new("Optimize", Space::Commandline(names)), pipeline])
    }

    fn version(&self) -> String {
        format!("{} {} {}", self.engine.llvm_version(), self.target.triple(), self.target)
    }

    fn start(self: &Arc<Self>, program: &Program, _: usize) -> Result<Box<dyn CompilationSession>> {
        let key = program.digest().then(program.name());
        let input = self.inputs.get_or_try(key, || {
            let input = Input::load(self, program, key)?;
            let weight = input.weight();
            Ok((Arc::new(input), weight))
        })?;
        let cursor = Cursor::new(self.engine.clone(), input.module.clone());
        Ok(Box::new(Session { env: self.clone(), input, cursor, last: None }))
    }
}

fn checks() -> Vec<Check> {
    let mut options = OptionReader::new(&Default::default());
    let (toolchain, policy) =
        match Toolchain::find(None).and_then(|found| Ok((found, Policy::read(&mut options)?))) {
            Ok(found) => found,
            Err(error) => return vec![Check::required("LLVM", Err(error))],
        };
    let tools = Tools::read(&toolchain, &mut options);
    let shown = |found: Result<PathBuf>| found.map(|path| path.display().to_string());
    let libraries = |vendor| shown(tools.library_folder(&default_for(vendor)));
    let gpu = |vendor| Device::new(vendor, 0, policy).name();
    vec![
        Check::required("llc", shown(toolchain.tool("llc"))),
        Check::optional("clang, for OpenCL C", shown(toolchain.tool("clang"))),
        Check::optional("llvm-spirv, for SPIR-V", shown(tools.llvm_spirv())),
        Check::optional("ROCm's device libraries, for AMD targets", libraries(Vendor::Hip)),
        Check::optional("lld, for AMD targets", shown(tools.lld())),
        Check::optional("libclc, for NVIDIA targets", libraries(Vendor::Cuda)),
        Check::optional("ptxas, for NVIDIA targets", shown(tools.ptxas())),
        Check::optional("an AMD GPU, to run kernels", gpu(Vendor::Hip)),
        Check::optional("an NVIDIA GPU, to run kernels", gpu(Vendor::Cuda)),
    ]
}
