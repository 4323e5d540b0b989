//! `loop-opt-v0` and `unrolling-v0`: unroll counts and vector widths, on the LLVM engine.

mod force;
mod listing;
mod observations;
mod session;

use std::sync::Arc;

use optgym_proto::bundle::Profile;
use optgym_proto::{ActionSpace, Description, Program, Result, Space};
use optgym_runtime::execution::Policy;
use optgym_runtime::options::OptionReader;
use optgym_runtime::reduction::{CVISE, Reducer};
use optgym_runtime::{
    Check, CompilationSession, Compiler, Environment, Observations, Permissions, SharedCompiler,
};

use self::force::Transform;
use self::session::Session;
use crate::actions::{Action, Runner};
use crate::codegen::programs::Programs;
use crate::engine::cursor::Cursor;
use crate::engine::input::{Input, Overrides};
use crate::engine::{Engine, Settings};

/// Puts loops in the form that the two passes need, and leaves their trip counts as they are.
const PREPARE: &str = "function(sroa,instcombine<no-verify-fixpoint>,simplifycfg,loop-mssa(loop-rotate,licm,indvars),loop-simplify,lcssa)";

const OPTIONS: &[(&str, &str)] = &[
    ("factors", "forced (default) sets each factor in loop metadata; flags passes it to opt as a hint"),
    ("llvm", "as in llvm-v0, like timeout, memory_limit, cache_size, run, run_timeout and run_memory_limit"),
];

/// `loop-opt-v0`.
pub const LOOP_OPT: LoopEnvironment = LoopEnvironment {
    id: "loop-opt-v0",
    summary: "unroll counts and vector widths for a program's loops",
    flavour: Flavour::LoopOpt,
};

/// `unrolling-v0`.
pub const UNROLLING: LoopEnvironment = LoopEnvironment {
    id: "unrolling-v0",
    summary: "unroll counts for a program's loops",
    flavour: Flavour::Unrolling,
};

/// One of the two environments for loops.
pub struct LoopEnvironment {
    id: &'static str,
    summary: &'static str,
    flavour: Flavour,
}

impl Environment for LoopEnvironment {
    fn id(&self) -> &'static str {
        self.id
    }

    fn summary(&self) -> &'static str {
        self.summary
    }

    fn options(&self) -> &'static [(&'static str, &'static str)] {
        OPTIONS
    }

    fn open(&self, options: &mut OptionReader, permissions: Permissions) -> Result<Box<dyn Compiler>> {
        Loops::open(self.flavour, options, permissions)
    }

    fn checks(&self) -> Vec<Check> {
        crate::doctor::checks_for(&["clang", "opt", "llc"])
    }

    fn reducers(&self) -> &'static [Reducer] {
        &[CVISE]
    }

    fn default_benchmark(&self) -> Option<&'static str> {
        Some("loops-v0/saxpy")
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Flavour {
    LoopOpt,
    Unrolling,
}

/// What an action does.
#[derive(Clone, Copy)]
enum Choice {
    /// To every innermost loop.
    All(Transform),
    Selected(Transform),
    /// Selects another loop.
    Move(isize),
}

struct Loops {
    observations: Observations<Session>,
    engine: Arc<Engine>,
    programs: Programs,
    uses_flags: bool,
    /// Each action space's name and actions.
    action_spaces: [(&'static str, Vec<(String, Choice)>); 2],
}

impl Loops {
    fn open(
        flavour: Flavour,
        options: &mut OptionReader,
        permissions: Permissions,
    ) -> Result<Box<dyn Compiler>> {
        let uses_flags = options.choice("factors", &[("forced", false), ("flags", true)])?;
        let engine = Engine::shared(Settings::read(options)?)?;
        let programs = Programs::new(&engine, Policy::read(options)?, permissions);

        let (name, dashes, transforms) = match flavour {
            Flavour::LoopOpt => (
                "loop-opt",
                "--",
                [Transform::Unroll, Transform::Vectorize].map(|kind| [2, 4, 8, 16, 32].map(kind)).concat(),
            ),
            Flavour::Unrolling => ("unrolling", "-", [2, 4, 8].map(Transform::Unroll).to_vec()),
        };
        let all = transforms.iter().map(|&transform| match transform {
            Transform::Unroll(n) => {
                (format!("{dashes}loop-unroll {dashes}unroll-count={n}"), Choice::All(transform))
            }
            Transform::Vectorize(n) => {
                (format!("--loop-vectorize -force-vector-width={n}"), Choice::All(transform))
            }
        });
        let one = transforms.iter().map(|&transform| match transform {
            Transform::Unroll(n) => (format!("unroll-{n}"), Choice::Selected(transform)),
            Transform::Vectorize(n) => (format!("vectorize-{n}"), Choice::Selected(transform)),
        });
        let moves = [("next".to_owned(), Choice::Move(1)), ("previous".to_owned(), Choice::Move(-1))];
        let action_spaces = [(name, all.collect()), ("per-loop", moves.into_iter().chain(one).collect())];
        let observations = observations::all(flavour);
        Ok(Box::new(Arc::new(Self { observations, engine, programs, uses_flags, action_spaces })))
    }
}

impl SharedCompiler for Loops {
    fn describe(&self) -> Description {
        let space = |(name, actions): &(&str, Vec<(String, Choice)>)| {
            ActionSpace::new(
                *name,
                Space::NamedDiscrete(actions.iter().map(|(name, _)| name.clone()).collect()),
            )
        };
        self.observations.describe(self.action_spaces.iter().map(space).collect())
    }

    fn version(&self) -> String {
        self.engine.version()
    }

    fn start(
        self: &Arc<Self>,
        program: &Program,
        action_space: usize,
    ) -> Result<Box<dyn CompilationSession>> {
        let overrides = Overrides { profile: Some(Profile::Speed), ..Overrides::default() };
        let mut cursor = Cursor::new(self.engine.clone(), Input::load(&self.engine, program, &overrides)?);
        // A function that exists only to be inlined must be, for the program to link.
        cursor.apply(&Action::pipeline(&format!("always-inline,{PREPARE}"), Runner::Worker))?;
        if !(self.uses_flags && action_space == 0) {
            cursor.apply(&force::take_control(self.engine.clone()))?;
        }
        Ok(Box::new(Session { env: self.clone(), cursor, action_space, selected: 0 }))
    }
}
