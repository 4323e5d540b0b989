//! `loop_tool-v0`: the loop nest of `c[i] = a[i] + b[i]`, on the CPU or an NVIDIA GPU.
//!
//! Actions edit a [`schedule`]. To be measured it becomes a [`nest`], then [`c`] or [`ptx`], which the
//! [`runner`] hands to a [`worker`] process.

mod c;
mod nest;
mod observations;
mod protocol;
mod ptx;
mod runner;
mod schedule;
mod worker;

use std::sync::Arc;

use optgym_proto::{ActionSpace, Description, Error, ErrorKind, Program, Result, Space, Value};
use optgym_runtime::options::OptionReader;
use optgym_runtime::{Check, CompilationSession, Compiler, Effect, Environment, Permissions, SharedCompiler};

use self::observations::OBSERVATIONS;
use self::protocol::Target;
use self::runner::Runner;
use self::schedule::{ACTIONS, Schedule};

const ID: &str = "loop_tool-v0";
const CPU_DATASET: &str = "loop_tool-cpu-v0";
const CUDA_DATASET: &str = "loop_tool-cuda-v0";
/// The arrays then take 3 GiB, and every index fits a GPU's 32-bit register.
const MAX_ELEMENTS: usize = 1 << 28;

const OPTIONS: &[(&str, &str)] = &[
    ("threads", "how many threads the CPU's threaded loops share (default: one for each core)"),
    ("cc", "the C compiler for the CPU, a GCC or a Clang (default cc)"),
    ("gpu", "the number of the GPU to use (default 0)"),
    ("timeout", "the time limit of one compilation or measurement (default 120s)"),
];

/// `loop_tool-v0`.
pub struct LoopToolV0;

impl Environment for LoopToolV0 {
    fn id(&self) -> &'static str {
        ID
    }

    fn summary(&self) -> &'static str {
        "the loop nest that adds two arrays, on loop_tool-cpu-v0/N or loop_tool-cuda-v0/N"
    }

    fn options(&self) -> &'static [(&'static str, &'static str)] {
        OPTIONS
    }

    fn open(&self, options: &mut OptionReader, _: Permissions) -> Result<Box<dyn Compiler>> {
        Ok(Box::new(Arc::new(Runner::read(options)?)))
    }

    fn checks(&self) -> Vec<Check> {
        checks()
    }

    fn run_worker(&self) -> Result<()> {
        worker::main()
    }

    fn default_benchmark(&self) -> Option<&'static str> {
        Some("loop_tool-cpu-v0/1048576")
    }
}

impl SharedCompiler for Runner {
    fn describe(&self) -> Description {
        let actions = |name, count| {
            let names = ACTIONS[..count].iter().map(|(name, _)| name.to_string());
            ActionSpace::new(name, Space::NamedDiscrete(names.collect()))
        };
        OBSERVATIONS.describe(vec![actions("simple", 4), actions("split", 5)])
    }

    fn version(&self) -> String {
        let cc = self.cc_version().unwrap_or_else(|_| "no C compiler".into());
        format!("optgym {} with {cc}", env!("CARGO_PKG_VERSION"))
    }

    fn provides(&self, name: &str) -> bool {
        name.split_once('/').is_some_and(|(dataset, _)| [CPU_DATASET, CUDA_DATASET].contains(&dataset))
    }

    fn start(
        self: &Arc<Self>,
        program: &Program,
        _action_space: usize,
    ) -> Result<Box<dyn CompilationSession>> {
        let name = program.name();
        let (target, elements) = match name.split_once('/') {
            Some((CPU_DATASET, elements)) => (Target::Cpu, elements),
            Some((CUDA_DATASET, elements)) => (self.gpu, elements),
            _ => {
                let expected = format!("{ID} takes {CPU_DATASET}/N or {CUDA_DATASET}/N, for N elements");
                return Err(Error::invalid_benchmark(format!("{name}: {expected}")));
            }
        };
        let elements = elements.parse().ok().filter(|n| (1..=MAX_ELEMENTS).contains(n)).ok_or_else(|| {
            let message = format!("no benchmark {name}: the number of elements is from 1 to {MAX_ELEMENTS}");
            Error::new(ErrorKind::BenchmarkNotFound, message)
        })?;
        if target != Target::Cpu {
            self.device(target).map_err(|error| error.context(name))?;
        }
        Ok(Box::new(Session { runner: self.clone(), target, schedule: Schedule::new(elements) }))
    }
}

#[derive(Clone)]
struct Session {
    runner: Arc<Runner>,
    target: Target,
    schedule: Schedule,
}

impl CompilationSession for Session {
    fn apply(&mut self, action: &Value) -> Result<Effect> {
        let (_, action) = ACTIONS[i64::try_from(action.clone())? as usize];
        Ok(Effect::new(self.schedule.apply(action)))
    }

    fn observe(&mut self, name: &str) -> Result<Value> {
        OBSERVATIONS.compute(name, self)
    }

    fn fork(&mut self) -> Option<Box<dyn CompilationSession>> {
        Some(Box::new(self.clone()))
    }
}

fn checks() -> Vec<Check> {
    let runner = || Runner::read(&mut OptionReader::new(&Default::default()));
    vec![
        Check::required("a C compiler", runner().and_then(|runner| runner.cc_version())),
        Check::optional(
            &format!("an NVIDIA GPU, for {CUDA_DATASET}"),
            runner().and_then(|runner| runner.device(runner.gpu)),
        ),
    ]
}
