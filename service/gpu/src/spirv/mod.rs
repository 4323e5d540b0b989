//! `spirv-v0`: the passes of `spirv-opt`, on a shader or on the kernels of a [`taichi`] module.
//!
//! A [`session`] holds the [`binary`] of each shader of its [`input`], and the [`tools`] apply [`passes`] to them.
//! A valid module can still be wrong, so [`running`] carries out a [`plan`] on a [`vulkan`] device, and compares
//! the buffers. The plan is a [`launch`] of what [`reflect`] finds in the shader. A run cannot show that the host
//! can still use it as before, so its [`contract`] compares its [`terms`] with the original's.

mod binary;
mod contract;
pub mod fuzzing;
mod hoisting;
mod input;
mod iterations;
mod launch;
mod observations;
mod passes;
mod plan;
mod reflect;
mod reproducer;
mod running;
mod session;
mod shared_memory;
#[doc(hidden)]
pub mod taichi;
mod terms;
mod tools;
mod vulkan;

use std::sync::Arc;
use std::time::Duration;

use optgym_proto::{Description, Digest, Error, Program, Result};
use optgym_runtime::cache::Cache;
use optgym_runtime::datasets::Dataset;
use optgym_runtime::options::OptionReader;
use optgym_runtime::process::expose_toolchain;
use optgym_runtime::reduction::Reducer;
use optgym_runtime::{
    Check, CompilationSession, Compiler, Environment, Inputs, Observations, Permissions, SharedCompiler,
};

use self::binary::Shader;
use self::input::Input;
use self::plan::Plan;
use self::running::Reference;
use self::session::Session;
use self::tools::Tools;
use self::vulkan::Device;

const ID: &str = "spirv-v0";
const TIMEOUT: Duration = Duration::from_secs(60);
const TARGETS: [&str; 4] = ["vulkan1.1", "vulkan1.0", "vulkan1.2", "vulkan1.3"];

const OPTIONS: &[(&str, &str)] = &[
    ("device", "the Vulkan device, by number or by part of its name (default: a GPU if there is one)"),
    ("tools", "the folder that holds spirv-opt and the rest (default: PATH)"),
    ("target_env", "what GLSL is compiled for, from vulkan1.0 to vulkan1.3 (default vulkan1.1)"),
    ("keep_invalid", "true lets a pass leave a module that spirv-val refuses"),
    ("timeout", "the time limit of one pass, or of the driver's compiler (default 60s)"),
    ("run_timeout", "the time limit of one run, unless the manifest sets one (default 10s)"),
    ("max_iterations", "how often a work item may loop before it counts as endless (default 1000000)"),
    ("cache_size", "room for modules and their data; 0 keeps none (default 1G)"),
];

/// `spirv-v0`.
pub struct SpirvV0;

impl Environment for SpirvV0 {
    fn id(&self) -> &'static str {
        ID
    }

    fn summary(&self) -> &'static str {
        "spirv-opt's passes, on SPIR-V, a GLSL compute shader or a Taichi module"
    }

    fn options(&self) -> &'static [(&'static str, &'static str)] {
        OPTIONS
    }

    fn open(&self, options: &mut OptionReader, permissions: Permissions) -> Result<Box<dyn Compiler>> {
        let tools = Tools {
            folder: options.text("tools").map(Into::into),
            timeout: options.duration("timeout", TIMEOUT)?,
        };
        let installed = tools.find("spirv-opt")?.canonicalize().unwrap_or_default();
        installed.ancestors().nth(2).into_iter().for_each(expose_toolchain);
        let share = options.bytes("cache_size", optgym_runtime::limits::get().memory_cache / 2)? / 32;
        let spirv = Spirv {
            target: options.choice("target_env", &TARGETS.map(|name| (name, name)))?,
            keeps_invalid: options.flag("keep_invalid")?,
            device: Device::new(ID, options.text("device")),
            run_timeout: options.duration("run_timeout", Duration::from_secs(10))?,
            max_iterations: options
                .parsed("max_iterations", "a number from 1 to 1000000000", |text| {
                    text.parse().ok().filter(|most| (1..=1_000_000_000).contains(most))
                })?
                .unwrap_or(iterations::DEFAULT_MOST),
            version: tools.version()?,
            actions: passes::spaces(&tools.ask("--help")?),
            observations: observations::all(),
            tools,
            permissions,
            inputs: Cache::new(4 * share),
            optimised: Cache::new(6 * share),
            faults: Cache::new(share),
            plans: Cache::new(10 * share),
            references: Cache::new(10 * share),
            passed: Cache::new(share),
        };
        // A mistyped name must not pass for a machine on which nothing can be checked.
        if spirv.device.wanted.is_some() {
            spirv.device.name()?;
        }
        Ok(Box::new(Arc::new(spirv)))
    }

    fn checks(&self) -> Vec<Check> {
        checks()
    }

    fn run_worker(&self) -> Result<()> {
        vulkan::worker::main()
    }

    fn reducers(&self) -> &'static [Reducer] {
        &[reproducer::SPIRV_REDUCE]
    }

    fn default_benchmark(&self) -> Option<&'static str> {
        Some("shaders-v0/scan")
    }

    fn datasets(&self) -> &'static [&'static dyn Dataset] {
        &[&crate::datasets::SHADERS]
    }

    fn inputs(&self) -> Option<Inputs> {
        Some(
            Inputs::new(crate::kernel::KIND, &["comp", "spv", "spvasm", "tcm"])
                .with_folders(taichi::main_file),
        )
    }
}

/// What all the sessions of one environment share. The tools and the device stay the same while it lives, so no
/// key names them.
struct Spirv {
    tools: Tools,
    version: String,
    /// The flags in each action space.
    actions: [Vec<String>; 2],
    observations: Observations<Session>,
    target: &'static str,
    keeps_invalid: bool,
    permissions: Permissions,
    device: Device,
    run_timeout: Duration,
    max_iterations: u32,
    inputs: Cache<Digest, Arc<Input>>,
    /// By shader and flags.
    optimised: Cache<Digest, Shader>,
    faults: Cache<Digest, Option<Error>>,
    /// By input.
    plans: Cache<Digest, Arc<Plan>>,
    references: Cache<Digest, Arc<Reference>>,
    /// The inputs and shaders whose results have been right.
    passed: Cache<Digest, ()>,
}

impl Spirv {
    /// The shader after one flag of `spirv-opt`.
    fn optimise(&self, input: &Input, shader: &Shader, flag: &str) -> Result<Shader> {
        let flags = [&input.flags()[..], &[flag]].concat();
        let tuned = self.optimised.get_or_try(Digest::of(&flags).then(shader.digest), || {
            let tuned = self.tools.optimise(shader, &flags)?;
            Ok(if tuned.digest == shader.digest {
                (shader.clone(), 0)
            } else {
                (tuned.clone(), tuned.bytes.len())
            })
        })?;
        if self.keeps_invalid || tuned.digest == shader.digest {
            return Ok(tuned);
        }
        self.fault(input, &tuned)?.map_or(Ok(tuned), Err)
    }

    fn first_fault(&self, input: &Input, shaders: &[Shader]) -> Result<Option<Error>> {
        shaders.iter().find_map(|shader| self.fault(input, shader).transpose()).transpose()
    }

    /// Why `spirv-val` refuses the shader, if it does.
    fn fault(&self, input: &Input, shader: &Shader) -> Result<Option<Error>> {
        if input.shaders.iter().any(|original| original.digest == shader.digest) {
            return Ok(None);
        }
        self.faults.get_or_try(Digest::of(&input.rules.flags).then(shader.digest), || {
            let fault = self.tools.fault(shader, &input.rules)?;
            let weight = fault.as_ref().map_or(0, |fault| fault.to_string().len());
            Ok((fault, weight))
        })
    }
}

impl SharedCompiler for Spirv {
    fn describe(&self) -> Description {
        self.observations.describe(passes::action_spaces(&self.actions))
    }

    fn version(&self) -> String {
        self.version.clone()
    }

    fn start(
        self: &Arc<Self>,
        program: &Program,
        action_space: usize,
    ) -> Result<Box<dyn CompilationSession>> {
        let input = self.inputs.get_or_try(Input::key(program), || {
            let input = Arc::new(Input::load(self, program)?);
            Ok((input.clone(), input.weight()))
        })?;
        Ok(Box::new(Session::new(self.clone(), input, action_space)))
    }
}

fn checks() -> Vec<Check> {
    let (tools, shown) =
        (Tools { folder: None, timeout: TIMEOUT }, |path: std::path::PathBuf| path.display().to_string());
    vec![
        Check::required("SPIRV-Tools", tools.find("spirv-val").and_then(|_| tools.version())),
        Check::optional(
            "a Vulkan device, without which a wrong shader goes unnoticed",
            Device::new(ID, None).name(),
        ),
        Check::optional("glslang, for GLSL", tools.glslang().map(shown)),
        Check::optional("spirv-reduce, to shrink a failing shader", tools.find("spirv-reduce").map(shown)),
    ]
}
