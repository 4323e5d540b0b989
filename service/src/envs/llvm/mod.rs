//! `llvm-v0`: the order of LLVM's passes.
//!
//! A [`session`] holds a [`cursor`], a position in a log of [`actions`] on an [`input`]. The [`engine`] lends
//! it a [`worker`] process through a [`remote`] handle.

pub(super) mod actions;
pub(super) mod backend;
mod contract;
pub(super) mod cursor;
mod doctor;
pub(super) mod engine;
mod features;
mod front_end;
mod graph;
mod guard;
mod hints;
pub(super) mod input;
mod observations;
mod pieces;
pub(super) mod programs;
pub(crate) mod protocol;
mod recorded;
mod reducer;
mod remote;
pub(crate) mod representations;
mod reproducer;
mod running;
mod script;
mod session;
mod size;
pub mod stock;
mod tiers;
pub(crate) mod toolchain;
mod worker;

use std::sync::Arc;

use optgym_proto::{ActionSpace, Description, ErrorKind, Program, Range, Result, Space};

use self::actions::{Action, Runner};
use self::cursor::Cursor;
pub(super) use self::doctor::checks_for;
use self::engine::{Engine, Settings};
use self::input::{Input, Overrides};
use self::observations::Observations;
use self::programs::Programs;
use self::session::{Menu, Session};
use self::toolchain::Need;
use super::Environment;
use crate::execution::{Policy, Timing};
use crate::options::OptionReader;
use crate::{CompilationSession, Compiler, Permissions};

const ID: &str = "llvm-v0";
/// The position of the one action space whose actions are guarded.
const OPTIMIZE: usize = 1;

pub(super) const ENVIRONMENT: Environment = Environment {
    id: ID,
    summary: "the order of LLVM's passes, on C, C++ or LLVM IR",
    options: &[
        ("llvm", "a major version or an install prefix (default: OPTGYM_LLVM, else the newest)"),
        ("engine", "worker (default) holds the module in memory; opt runs one opt for each action"),
        ("target", "the triple to compile source code for, such as riscv32-unknown-elf"),
        ("codegen", "llc (default) makes objects; build has clang make them, with the benchmark's flags"),
        ("action.NAME", "adds an action: a pipeline, or opt arguments if it starts with a dash"),
        ("timeout", "the time limit of one pass or tool (default 120s)"),
        ("memory_limit", "the address space of one worker (default 16G)"),
        ("cache_size", "memory for caches and snapshots; 0 turns them off (default 2G)"),
        (
            "emit",
            "changed (default) has a size search compile only the functions that changed; all, every one",
        ),
        ("verify_each", "true runs the verifier after every action"),
        Policy::OPTIONS[0],
        Policy::OPTIONS[1],
        Policy::OPTIONS[2],
    ],
    open,
    checks: || checks_for(&[]),
    worker: Some(worker::main),
    reducers: &[crate::reduction::CVISE, reducer::LLVM_REDUCE],
};

struct Llvm {
    engine: Arc<Engine>,
    runner: Runner,
    overrides: Overrides,
    permissions: Permissions,
    menus: Vec<Arc<Menu>>,
    observations: Observations,
    programs: Programs,
}

fn open(options: &mut OptionReader, permissions: Permissions) -> Result<Box<dyn Compiler>> {
    let runner = options.choice("engine", &[("worker", Runner::Worker), ("opt", Runner::Opt)])?;
    let need = if runner == Runner::Opt { Need::Tools } else { Need::Library };
    let engine = Engine::shared(Settings::read_for(need, options)?)?;
    let codegen = options.choice("codegen", &backend::Codegen::CHOICES)?;
    let overrides = Overrides { target: options.text("target"), codegen, ..Overrides::default() };
    let observations = Observations::all();
    let programs = Programs::new(&engine, Policy::read(options)?, permissions);
    let mut llvm = Llvm { engine, runner, overrides, permissions, menus: Vec::new(), observations, programs };

    let catalog = llvm.engine.catalog()?;
    let mut menus =
        [("PassesAll", &catalog.passes_all), ("Optimize", &catalog.optimize)].map(|(name, list)| {
            Menu::new(
                name,
                list.iter()
                    .map(|&(flag, definition)| (flag.into(), Action::built_in(definition, runner)))
                    .collect(),
            )
        });
    for (name, definition) in options.family("action") {
        // Options come from the operator, not from a client.
        let action = llvm.define_action(&definition, Permissions::ALL);
        let action = action.map_err(|error| error.context(format!("option action.{name}")))?;
        menus.iter_mut().try_for_each(|menu| menu.push(&name, action.clone()))?;
    }
    llvm.menus = menus.map(Arc::new).into();
    Ok(Box::new(Arc::new(llvm)))
}

impl Llvm {
    fn define_action(&self, definition: &str, permissions: Permissions) -> Result<Arc<Action>> {
        let definition = definition.trim();
        if definition.starts_with('-') {
            permissions.check_arguments("opt", definition)?;
            return Action::opt(definition);
        }
        match self.engine.check_pipeline(definition) {
            Err(error) if error.kind() == ErrorKind::InvalidArgument => Err(error),
            // It parsed. If it also crashes on a real module, the step will say so.
            _ => Ok(Action::pipeline(definition, self.runner)),
        }
    }
}

impl Compiler for Arc<Llvm> {
    fn describe(&self) -> Description {
        let mut description = self.observations.describe();
        description.action_spaces.extend(self.menus.iter().map(|menu| menu.action_space()));
        description.action_spaces.push(ActionSpace::new("Pipeline", Space::String(Range::new(1, 1 << 16))));
        description.roles.default_action_space = Some("Optimize".into());
        description
    }

    fn provides(&self, name: &str) -> bool {
        crate::datasets::depends_on_llvm(name)
    }

    fn version(&self) -> String {
        self.engine.version()
    }

    fn start(&self, program: &Program, action_space: usize) -> Result<Box<dyn CompilationSession>> {
        let mut cursor =
            Cursor::new(self.engine.clone(), Input::load(&self.engine, program, &self.overrides)?);
        (cursor.is_guarded, cursor.runner) = (action_space == OPTIMIZE, self.runner);
        Ok(Box::new(Session {
            llvm: self.clone(),
            cursor,
            menu: self.menus.get(action_space).cloned(),
            timing: Timing::default(),
        }))
    }
}
