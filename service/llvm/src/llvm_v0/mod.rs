//! `llvm-v0`: the order of LLVM's passes.

mod hints;
mod observations;
mod reducer;
mod remarks;
mod reproducer;
mod running;
mod session;
mod speed;

use std::sync::Arc;

use optgym_proto::{ActionSpace, Description, Digest, ErrorKind, Program, Range, Result, Space};
use optgym_runtime::datasets::Dataset;
use optgym_runtime::execution::{Policy, Timing};
use optgym_runtime::options::OptionReader;
use optgym_runtime::reduction::{CVISE, Reducer};
use optgym_runtime::{Check, CompilationSession, Compiler, Environment, Permissions, SharedCompiler};

use self::observations::Observations;
use self::session::{NamedActions, Session};
use crate::actions::{Action, Pipeline, Runner};
use crate::codegen::programs::Programs;
use crate::doctor::checks_for;
use crate::engine::back_end::Codegen;
use crate::engine::cursor::Cursor;
use crate::engine::input::{Input, Overrides};
use crate::engine::{Engine, Settings};
use crate::rewrites::{Checker, Evidence};
use crate::toolchain::{Need, stress};
use crate::{ID, worker};

/// The position of the one action space whose actions are guarded.
const OPTIMIZE: usize = 1;

const OPTIONS: &[(&str, &str)] = &[
    ("llvm", "a major version or an install prefix (default: OPTGYM_LLVM, else the newest)"),
    ("engine", "worker (default) holds the module in memory; opt runs one opt for each action"),
    ("target", "the triple to compile source code for, such as riscv32-unknown-elf"),
    ("codegen", "llc (default) makes objects; build has clang make them, with the benchmark's flags"),
    ("action.NAME", "adds an action: a pipeline, or opt arguments if it starts with a dash"),
    ("timeout", "the time limit of one pass or tool (default 120s)"),
    ("memory_limit", "the address space of one worker (default 16G)"),
    ("cache_size", "memory for caches and snapshots; 0 turns them off (default 2G)"),
    ("emit", "changed (default) has a size search compile only the functions that changed; all, every one"),
    ("verify_each", "true runs the verifier after every action"),
    (
        "rewrites",
        "covered (default) checks a rewrite if the inputs reach every block that it replaces; called, any",
    ),
    Policy::OPTIONS[0],
    Policy::OPTIONS[1],
    Policy::OPTIONS[2],
];

/// `llvm-v0`.
pub struct LlvmV0;

impl Environment for LlvmV0 {
    fn id(&self) -> &'static str {
        ID
    }

    fn summary(&self) -> &'static str {
        "the order of LLVM's passes, on C, C++ or LLVM IR"
    }

    fn options(&self) -> &'static [(&'static str, &'static str)] {
        OPTIONS
    }

    fn open(&self, options: &mut OptionReader, permissions: Permissions) -> Result<Box<dyn Compiler>> {
        let runner = options.choice("engine", &[("worker", Runner::Worker), ("opt", Runner::Opt)])?;
        let need = if runner == Runner::Opt { Need::Tools } else { Need::Library };
        let engine = Engine::shared(Settings::read_for(need, options)?)?;
        let codegen = options.choice("codegen", &Codegen::CHOICES)?;
        let overrides = Overrides { target: options.text("target"), codegen, ..Overrides::default() };
        let observations = observations::all();
        let programs = Programs::new(&engine, Policy::read(options)?, permissions);
        let (checker, action_lists) =
            (Checker::new(&engine, options.choice("rewrites", &Evidence::CHOICES)?), Vec::new());
        let mut llvm =
            Llvm { engine, runner, overrides, permissions, action_lists, observations, programs, checker };

        let catalog = llvm.engine.catalog()?;
        let entries = |list: &[(&str, &str)]| {
            list.iter()
                .map(|&(flag, definition)| (flag.into(), Action::built_in(definition, runner)))
                .collect()
        };
        let (optimize, later) = catalog.optimize.split_at(catalog.before_own);
        let mut action_lists = [("PassesAll", &catalog.passes_all[..]), ("Optimize", optimize)]
            .map(|(name, list)| NamedActions::new(name, entries(list)));
        for (name, definition) in options.family("action") {
            // Options come from the operator, not from a client.
            let action = llvm.define_action(&definition, Permissions::ALL);
            let action = action.map_err(|error| error.context(format!("option action.{name}")))?;
            action_lists.iter_mut().try_for_each(|list| list.push(&name, action.clone()).map(drop))?;
        }
        action_lists[OPTIMIZE].append_later(entries(later));
        llvm.action_lists = action_lists.map(Arc::new).into();
        Ok(Box::new(Arc::new(llvm)))
    }

    fn checks(&self) -> Vec<Check> {
        checks_for(&[])
    }

    fn run_worker(&self) -> Result<()> {
        worker::main()
    }

    fn reducers(&self) -> &'static [Reducer] {
        &[CVISE, reducer::LLVM_REDUCE]
    }

    fn default_benchmark(&self) -> Option<&'static str> {
        Some("builtin-v0/json")
    }

    fn datasets(&self) -> &'static [&'static dyn Dataset] {
        &[&stress::LlvmStress]
    }
}

struct Llvm {
    engine: Arc<Engine>,
    runner: Runner,
    overrides: Overrides,
    permissions: Permissions,
    action_lists: Vec<Arc<NamedActions>>,
    observations: Observations,
    programs: Programs,
    checker: Checker,
}

impl Llvm {
    /// A pipeline, or else the built-in action of that name.
    fn action_of(&self, text: &str) -> Result<Arc<Action>> {
        let definition = self.engine.catalog()?.definition(text);
        Ok(match definition.filter(|_| text.starts_with('-') || !self.knows_pass(text)) {
            Some(definition) => Action::built_in(definition, self.runner),
            None => {
                let pipeline =
                    Pipeline::without_fixpoint_checks(text.strip_prefix("-passes=").unwrap_or(text));
                Action::pipeline(&pipeline, self.runner)
            }
        })
    }

    /// Whether LLVM has a pass of this name, which is that of a built-in action too.
    fn knows_pass(&self, name: &str) -> bool {
        let parses = || {
            let error = self.engine.check_pipeline(name).err();
            Ok((error.is_none_or(|error| error.kind() != ErrorKind::InvalidArgument).into(), name.len()))
        };
        self.engine.values.get_or_try(Digest::of(["pass", name]), parses) != Ok(false.into())
    }

    fn define_action(&self, definition: &str, permissions: Permissions) -> Result<Arc<Action>> {
        let definition = definition.trim();
        if definition.starts_with('-') {
            permissions.check_arguments("opt", definition)?;
            return Action::opt_line(definition);
        }
        match self.engine.check_pipeline(definition) {
            Err(error) if error.kind() == ErrorKind::InvalidArgument => Err(error),
            // It parsed. If it also crashes on a real module, the step will say so.
            _ => Ok(Action::pipeline(definition, self.runner)),
        }
    }
}

impl SharedCompiler for Llvm {
    fn describe(&self) -> Description {
        let lists = self.action_lists.iter().map(|list| list.action_space());
        let mut description = self.observations.describe(lists.collect());
        description.action_spaces.push(ActionSpace::new("Pipeline", Space::String(Range::new(1, 1 << 16))));
        description.roles.default_action_space = Some("Optimize".into());
        description
    }

    fn provides(&self, name: &str) -> bool {
        stress::member(name).is_some()
    }

    fn version(&self) -> String {
        self.engine.version()
    }

    fn start(
        self: &Arc<Self>,
        program: &Program,
        action_space: usize,
    ) -> Result<Box<dyn CompilationSession>> {
        let mut cursor =
            Cursor::new(self.engine.clone(), Input::load(&self.engine, program, &self.overrides)?);
        (cursor.is_guarded, cursor.runner) = (action_space == OPTIMIZE, self.runner);
        Ok(Box::new(Session {
            llvm: self.clone(),
            cursor,
            list: self.action_lists.get(action_space).cloned(),
            timing: Timing::default(),
            code_offset: 0,
            rewrites: Vec::new(),
        }))
    }
}
