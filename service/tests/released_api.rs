//! What this crate had at its release and now re-exports from others, where `cargo semver-checks` cannot follow.
//! The test is that each line compiles.

#![expect(clippy::type_complexity, reason = "the types are what is tested")]

use std::panic::{RefUnwindSafe, UnwindSafe};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use optgym_service::envs::{self, Check, Environment};
use optgym_service::limits::{self, Limits};
use optgym_service::process::{self, Command, Output, Scratch};
use optgym_service::proto::bundle::Bundle;
use optgym_service::proto::{
    ActionSpace, Description, Error, Exit, Options, Program, Result, Service, Value,
};
use optgym_service::server::{self, Access, Server, Termination};
use optgym_service::{Answer, CompilationSession, Compiler, Effect, Permissions, SessionTable, datasets};

/// Each item must have its type.
macro_rules! released {
    ($($item:expr => $type:ty,)*) => { $(const _: $type = $item;)* };
}

fn is_shared<T: Send + Sync + Unpin + UnwindSafe + RefUnwindSafe>() {}
fn is_plain<T: Clone + std::fmt::Debug + Send + Sync>() {}

released! {
    optgym_service::run_helper_if_asked => fn(),

    datasets::CSMITH => &str,
    datasets::LLVM_STRESS => &str,
    datasets::builtin_names => fn(&str) -> Vec<&'static str>,
    datasets::make => fn(&str) -> Option<Result<Bundle>>,
    datasets::seed => fn(&str, &str) -> Result<u32>,

    envs::DEFAULT => &str,
    envs::all => fn() -> &'static [Environment],
    envs::find => fn(&str) -> Result<&'static Environment>,
    Environment::id => fn(&Environment) -> &'static str,
    Environment::summary => fn(&Environment) -> &'static str,
    Environment::options => fn(&Environment) -> &'static [(&'static str, &'static str)],
    Environment::check => fn(&Environment) -> Vec<Check>,
    Environment::open => fn(&Environment, &Options, Permissions) -> Result<SessionTable>,
    |Check { what, required, found, .. }| (what, required, found) => fn(Check) -> (String, bool, Result<String>),
    is_shared::<Environment> => fn(),
    is_plain::<Check> => fn(),

    limits::get => fn() -> &'static Limits,
    limits::checked => fn() -> Result<&'static Limits>,
    limits::configure => fn(&Options) -> Result<()>,
    limits::exceeded => fn(&str, u8) -> Error,
    Limits::default => fn() -> Limits,
    Limits::rows => fn(&Limits) -> Vec<(&'static str, String, &'static str)>,
    |it| [it.session_idle_time, it.child_time, it.requested_time, it.drain_time, it.reconnect_time]
        => fn(&Limits) -> [Duration; 5],
    |it| [
        it.program_size, it.program_files, it.message_size, it.nesting, it.sessions, it.actions_per_call,
        it.queries_per_call, it.calls_per_batch, it.episode_length, it.ir_instructions, it.ir_growth, it.child_memory,
        it.child_output, it.child_file_size, it.run_output, it.archive_size, it.archive_growth, it.benchmark_cache,
        it.memory_cache, it.disk_cache,
    ] => fn(&Limits) -> [usize; 20],

    Permissions::ALL => Permissions,
    Permissions::default => fn() -> Permissions,
    |it| [it.commands, it.programs, it.plugins, it.flags, it.files] => fn(Permissions) -> [bool; 5],
    is_plain::<Permissions> => fn(),

    SessionTable::new => fn(Minimal) -> SessionTable,
    SessionTable::expire_idle_sessions => fn(&Arc<SessionTable>, Duration) -> Result<()>,
    |table| table => fn(Arc<SessionTable>) -> Arc<dyn Service>,
    Effect::new => fn(bool) -> Effect,
    Effect::ending => fn(Effect) -> Effect,
    Effect::with_action_space => fn(Effect, ActionSpace) -> Effect,
    |it| (it.had_effect, it.end_of_session, it.new_action_space) => fn(Effect) -> (bool, bool, Option<ActionSpace>),
    Answer::read => fn(u8) -> Answer,
    Answer::changed => fn(u8) -> Answer,
    Answer::with_action_space => fn(Answer, ActionSpace) -> Answer,
    Answer::unknown => fn(&str) -> Error,
    is_plain::<(Effect, Answer)> => fn(),
    <dyn Compiler>::provides => fn(&(dyn Compiler + 'static), &str) -> bool,
    Minimal::action_space => fn(&Minimal) -> Option<ActionSpace>,
    Minimal::apply_to => fn(&mut Minimal, &Value, &[String]) -> Result<Effect>,
    Minimal::fork => fn(&mut Minimal) -> Option<Box<dyn CompilationSession>>,
    Minimal::undo => fn(&mut Minimal, usize) -> bool,
    Minimal::parameter => fn(&mut Minimal, &str, &str) -> Result<Answer>,

    process::confine => fn(&[PathBuf]) -> Result<()>,
    process::shell_line => fn(Vec<String>) -> String,
    Command::new => fn(String) -> Command,
    Command::arg => fn(Command, String) -> Command,
    Command::args => fn(Command, Vec<PathBuf>) -> Command,
    Command::env => fn(Command, String, String) -> Command,
    Command::within => fn(Command, &Scratch) -> Command,
    Command::current_dir => fn(Command, String) -> Command,
    Command::stdin => fn(Command, String) -> Command,
    Command::timeout => fn(Command, Duration) -> Command,
    Command::memory_limit => fn(Command, Option<usize>) -> Command,
    Command::output_limit => fn(Command, usize) -> Command,
    Command::run => fn(&Command) -> Result<Output>,
    Command::output => fn(&Command) -> Result<Output>,
    Command::failure => fn(&Command, &Output) -> Error,
    Command::words => fn(&Command) -> Vec<String>,
    |it| (it.exit, it.stdout, it.stderr, it.elapsed) => fn(Output) -> (Exit, Vec<u8>, Vec<u8>, Duration),
    is_plain::<(Command, Output)> => fn(),
    Scratch::new => fn() -> Result<Scratch>,
    Scratch::path => fn(&Scratch) -> &Path,
    Scratch::write => fn(&Scratch, String, String) -> Result<PathBuf>,
    Scratch::read => fn(&Scratch, String) -> Result<Vec<u8>>,

    server::DEFAULT_ADDRESS => &str,
    Server::start => fn(Arc<dyn Service>, &str) -> Result<Server>,
    Server::start_private => fn(Arc<dyn Service>, u16) -> Result<Server>,
    Server::start_with => fn(Arc<dyn Service>, &str, Access) -> Result<Server>,
    Server::address => fn(&Server) -> String,
    Server::port => fn(&Server) -> Option<u16>,
    Server::is_loopback => fn(&Server) -> bool,
    Server::abandon => fn(Server),
    Server::shutdown => fn(Server),
    Access::default => fn() -> Access,
    Access::with_token => fn(Access, &str) -> Result<Access>,
    Access::with_tls => fn(Access, &Path, &Path) -> Result<Access>,
    Access::check => fn(&Access, &str) -> Result<()>,
    Termination::catch => fn() -> Result<Termination>,
    Termination::wait => fn(Termination),
}

/// Has only the methods that the two traits required.
struct Minimal;

impl Compiler for Minimal {
    fn describe(&self) -> Description {
        Description::default()
    }

    fn version(&self) -> String {
        String::new()
    }

    fn start(&self, _: &Program, _: usize) -> Result<Box<dyn CompilationSession>> {
        Ok(Box::new(Minimal))
    }
}

impl CompilationSession for Minimal {
    fn apply(&mut self, _: &Value) -> Result<Effect> {
        Ok(Effect::new(false))
    }

    fn observe(&mut self, _: &str) -> Result<Value> {
        Ok(Value::None)
    }
}

#[test]
fn the_released_environments_keep_their_places() {
    let ids = Vec::from_iter(envs::all().iter().map(Environment::id)).join(" ");
    let released =
        "llvm-v0 gcc-v0 loop-opt-v0 unrolling-v0 loop_tool-v0 spirv-v0 opencl-v0 gpu-codegen-v0 example-v0";
    assert!(ids.starts_with(released), "{ids}");
}
