//! `inline-v0` and `regalloc-v0`: a step is one decision of the stock compiler's.

mod observations;
mod script;
mod session;
mod subject;

use std::sync::Arc;

use optgym_proto::{ActionSpace, Description, Program, Result, Space};
use optgym_runtime::execution::Policy;
use optgym_runtime::options::OptionReader;
use optgym_runtime::process::Scratch;
use optgym_runtime::reduction::{CVISE, Reducer};
use optgym_runtime::{
    Check, CompilationSession, Compiler, Environment, Observations, Permissions, SharedCompiler,
};

use self::session::Session;
use self::subject::Subject;
use crate::advisor::{Advisor, DEFAULT_FEATURE, Job, Tool, eviction};
use crate::codegen::programs::Programs;
use crate::engine::back_end::Codegen;
use crate::engine::input::{Input, Overrides};
use crate::engine::{Engine, Settings};

const OPTIONS: &[(&str, &str)] = &[
    ("llvm", "as in llvm-v0, like target, codegen, timeout, memory_limit, cache_size, emit and run"),
    ("pins", "stock (default) leaves pinned calls to the stock inliner; open offers them too"),
];

/// `inline-v0`.
pub const INLINE: DecisionEnvironment = DecisionEnvironment {
    id: "inline-v0",
    summary: "whether to inline each call, as LLVM's inliner comes to it",
    advisor: Advisor::Inlining,
};

/// `regalloc-v0`.
pub const REGALLOC: DecisionEnvironment = DecisionEnvironment {
    id: "regalloc-v0",
    summary: "which live range LLVM's register allocator evicts",
    advisor: Advisor::Eviction,
};

/// One of the two environments for decisions.
pub struct DecisionEnvironment {
    id: &'static str,
    summary: &'static str,
    advisor: Advisor,
}

impl Environment for DecisionEnvironment {
    fn id(&self) -> &'static str {
        self.id
    }

    fn summary(&self) -> &'static str {
        self.summary
    }

    fn options(&self) -> &'static [(&'static str, &'static str)] {
        if self.advisor == Advisor::Inlining { OPTIONS } else { &OPTIONS[..1] }
    }

    fn open(&self, options: &mut OptionReader, permissions: Permissions) -> Result<Box<dyn Compiler>> {
        let (advisor, engine) = (self.advisor, Engine::shared(Settings::read(options)?)?);
        let has_pins =
            advisor == Advisor::Inlining && options.choice("pins", &[("stock", true), ("open", false)])?;
        let codegen = options.choice("codegen", &Codegen::CHOICES)?;
        let overrides = Overrides { target: options.text("target"), codegen, ..Overrides::default() };
        let programs = Programs::new(&engine, Policy::read(options)?, permissions);
        let observations = observations::all(advisor, feature_names(&engine, advisor)?);
        Ok(Box::new(Arc::new(Decisions { advisor, engine, overrides, has_pins, programs, observations })))
    }

    fn checks(&self) -> Vec<Check> {
        crate::doctor::checks_for(&["opt", "llc"])
    }

    fn reducers(&self) -> &'static [Reducer] {
        &[CVISE]
    }

    fn default_benchmark(&self) -> Option<&'static str> {
        Some("builtin-v0/json")
    }
}

/// They differ between versions of LLVM, so a run on a module with nothing to decide is asked.
fn feature_names(engine: &Engine, advisor: Advisor) -> Result<Vec<String>> {
    let (tool, flag) = match advisor {
        Advisor::Inlining => ("opt", subject::PIPELINE),
        Advisor::Eviction => ("llc", "-O2"),
    };
    let (scratch, toolchain) = (Scratch::new()?, engine.toolchain());
    let module = scratch.write("probe.ll", "define i32 @f(i32 %x) {\n  ret i32 %x\n}\n")?;
    let command = toolchain.command(tool)?.arg(flag).arg(module).within(&scratch);
    let job = Job::new(advisor, Tool::Llvm, toolchain.major, command, scratch)?;
    let header = optgym_runtime::process::kills::retry(|| job.header())?;
    Ok(header.names().filter(|name| *name != DEFAULT_FEATURE).map(String::from).collect())
}

struct Decisions {
    advisor: Advisor,
    engine: Arc<Engine>,
    overrides: Overrides,
    has_pins: bool,
    programs: Programs,
    observations: Observations<Session>,
}

fn action_names(advisor: Advisor) -> Vec<String> {
    match advisor {
        Advisor::Inlining => vec!["keep".into(), "inline".into()],
        Advisor::Eviction => {
            (0..eviction::SELF).map(|at| format!("evict-{at}")).chain(["self".into()]).collect()
        }
    }
}

impl SharedCompiler for Decisions {
    fn describe(&self) -> Description {
        let space = Space::NamedDiscrete(action_names(self.advisor));
        self.observations.describe(vec![ActionSpace::new("decision", space)])
    }

    fn version(&self) -> String {
        self.engine.version()
    }

    fn start(self: &Arc<Self>, program: &Program, _: usize) -> Result<Box<dyn CompilationSession>> {
        let input = Input::load(&self.engine, program, &self.overrides)?;
        Ok(Box::new(Session::new(self.clone(), Subject::new(self, input)?)))
    }
}
