//! A linked program, and one run of it.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use optgym_proto::bundle::{Bundle, Run};
use optgym_proto::{DynamicConfig, Error, ErrorKind, Exit, Result};

use super::shell::Shell;
use crate::options::OptionReader;
use crate::process::{Command, Output, Sandbox, Scratch, kills};
use crate::{Permissions, limits};

/// The name of the executable in the folder that is given to [`Executable::new`].
pub const PROGRAM: &str = "program";
/// How much longer a run may take under valgrind.
const VALGRIND_SLOWDOWN: u32 = 50;

/// The operator's limits on users' programs.
#[derive(Clone, Copy, Debug)]
pub struct Policy {
    pub may_run: bool,
    permissions: Permissions,
    use_sandbox: bool,
    /// For a benchmark that sets none.
    pub timeout: Duration,
    memory_limit: usize,
}

impl Policy {
    /// The options that [`read`](Self::read) takes, for an environment's list.
    pub const OPTIONS: [(&str, &str); 3] = [
        (
            "run",
            "sandbox runs programs in bubblewrap; direct does not; never runs none (default: sandbox if it works)",
        ),
        ("run_timeout", "the time limit of one run, unless the benchmark sets one (default 60s)"),
        ("run_memory_limit", "the address space of one run (default 4G)"),
    ];

    pub fn read(options: &mut OptionReader) -> Result<Self> {
        let modes = [("sandbox", (true, true)), ("direct", (true, false)), ("never", (false, false))];
        let is_asked_for = options.is_given("run");
        let (may_run, use_sandbox) = options.choice("run", &modes)?;
        if is_asked_for && use_sandbox {
            Sandbox::available().map_err(|error| error.context("option run=sandbox"))?;
        }
        let timeout = options.duration("run_timeout", Duration::from_secs(60))?;
        let memory_limit = options.bytes("run_memory_limit", 4 << 30)?;
        Ok(Self { may_run, permissions: options.permissions, use_sandbox, timeout, memory_limit })
    }
}

#[derive(Clone)]
pub struct Executable {
    folder: Arc<Scratch>,
    bundle: Arc<Bundle>,
    policy: Policy,
    /// CompilerGym's commands, where they take the place of running [`PROGRAM`].
    shell: Option<Arc<Shell>>,
    adjust: Option<Arc<dyn Fn(Command) -> Command + Send + Sync>>,
}

/// What a run did.
pub struct Behaviour {
    pub command: Command,
    pub output: Output,
    /// The output files that the benchmark names. `None` for one that was not written.
    pub files: BTreeMap<String, Option<Vec<u8>>>,
    pub seconds: f64,
}

impl Executable {
    /// `folder` holds the linked program, as [`PROGRAM`], and whatever libraries it loads.
    pub fn new(folder: Scratch, bundle: Arc<Bundle>, policy: Policy) -> Self {
        Self { folder: folder.into(), bundle, policy, shell: None, adjust: None }
    }

    /// Gives `adjust` the last word on the command of each run.
    pub fn adjusted(self, adjust: impl Fn(Command) -> Command + Send + Sync + 'static) -> Self {
        Self { adjust: Some(Arc::new(adjust)), ..self }
    }

    /// Builds in `folder` with a `dynamic_config`, whose build command gets the variables in `env`.
    pub fn from_commands(
        folder: Scratch,
        config: &DynamicConfig,
        env: &[(&str, PathBuf)],
        bundle: Arc<Bundle>,
        policy: Policy,
    ) -> Result<Self> {
        let shell = Some(Shell::build(&folder, config, env, policy)?.into());
        Ok(Self { folder: folder.into(), bundle, policy, shell, adjust: None })
    }

    pub fn bytes(&self) -> Result<Vec<u8>> {
        self.folder.read(self.shell.as_deref().map_or(PROGRAM, Shell::product))
    }

    /// What it should count as in a cache. The floor bounds the number of folders.
    pub fn weight(&self) -> usize {
        let size = self.folder.path().join(PROGRAM).metadata().map_or(0, |file| file.len() as usize);
        size + (4 << 20)
    }

    /// Fails with `Unsupported` or `PermissionDenied` if it is not to be run.
    pub fn check_runnable(&self) -> Result<()> {
        self.policy.check_may_run()?;
        self.shell.as_deref().map_or(Ok(()), Shell::check_runnable)
    }

    pub(super) fn bundle(&self) -> &Bundle {
        &self.bundle
    }

    /// The same program, to be run as `bundle` says.
    pub fn on(&self, bundle: Arc<Bundle>) -> Self {
        Self { bundle, ..self.clone() }
    }

    pub fn timeout(&self) -> Duration {
        let own =
            self.bundle.run.as_ref().and_then(|run| Duration::try_from_secs_f64(run.timeout_seconds?).ok());
        own.unwrap_or(self.policy.timeout)
    }

    /// Runs it once. How it ends is part of its behaviour, and no error, unless it is killed from outside. Then
    /// it starts again in a new folder, and only the last such kill is an error.
    pub fn run(&self, timeout: Duration) -> Result<Behaviour> {
        self.check_runnable()?;
        match &self.shell {
            Some(shell) => shell.run(&self.folder)?.unless_killed(),
            None => kills::retry(|| self.run_under(&[], timeout, &Scratch::new()?)),
        }
    }

    /// The seconds that one run takes. A run that fails has no time.
    pub fn time(&self) -> Result<f64> {
        self.run(self.timeout())?.succeeded().map(|run| run.seconds)
    }

    /// The instructions that one run executes, which unlike its time is the same on a busy machine.
    pub fn count_instructions(&self) -> Result<i64> {
        self.check_runnable()?;
        if self.shell.is_some() {
            return Err(Error::unsupported("instructions cannot be counted through a dynamic_config"));
        }
        let valgrind = valgrind()?.to_string_lossy().into_owned();
        let tool =
            [&*valgrind, "-q", "--tool=cachegrind", "--cache-sim=no", "--cachegrind-out-file=../counts"];
        let counts = kills::retry(|| {
            let scratch = Scratch::new()?;
            self.run_under(&tool, self.timeout().saturating_mul(VALGRIND_SLOWDOWN), &scratch)?.succeeded()?;
            scratch.read("counts")
        })?;
        let counts = String::from_utf8_lossy(&counts);
        let total = counts.lines().rev().find_map(|line| line.strip_prefix("summary:")?.trim().parse().ok());
        total.ok_or_else(|| Error::new(ErrorKind::CommandFailed, "valgrind gave no count"))
    }

    /// Every run sees the same arguments, environment and relative paths, so none of them shows in its output.
    fn run_under(&self, tool: &[&str], timeout: Duration, scratch: &Scratch) -> Result<Behaviour> {
        let no_input = Run::default();
        let run = self.bundle.run.as_ref().unwrap_or(&no_input);
        let work = scratch.path().join("work");
        std::fs::create_dir(&work)
            .and_then(|()| {
                std::os::unix::fs::symlink(self.folder.path().join(PROGRAM), scratch.path().join(PROGRAM))
            })
            .map_err(|error| Error::io("cannot prepare a run", error))?;
        for (path, bundled) in &run.inputs {
            scratch.write(work.join(path), &self.bundle.files[bundled])?;
        }
        for path in run.outputs.iter().chain(run.expected_outputs.keys()) {
            let _ = work.join(path).parent().map(std::fs::create_dir_all);
        }

        let program = format!("../{PROGRAM}");
        let mut words = tool.iter().copied().chain([program.as_str()]);
        let mut command = Command::new(words.next().unwrap_or_default()).args(words).args(&run.args);
        if let Some(bundled) = &run.stdin {
            command = command.stdin(scratch.write("stdin", &self.bundle.files[bundled])?);
        }
        let sandbox =
            self.policy.use_sandbox.then(|| Sandbox::new(&[self.folder.path()], scratch.path())).flatten();
        let command = command.within(scratch).current_dir(&work).bare_env().env("TMPDIR", "..");
        // A process that confines all its commands does so whatever the option says.
        let command = command.reading(self.folder.path()).sandboxed(sandbox);
        let command = self.policy.limit(command).timeout(timeout).once();
        let command = if tool.is_empty() { command } else { command.memory_limit(None) };
        let command = self.adjust.iter().fold(command, |command, adjust| adjust(command));

        let mut output = command.output()?;
        let mut seconds = output.elapsed.as_secs_f64();
        if run.prints_time && output.exit == Exit::Code(0) {
            seconds = take_printed_time(&mut output.stdout)?;
        }
        let files = read_outputs(&work, run.outputs.iter().chain(run.expected_outputs.keys()));
        Behaviour { command, output, files, seconds }.unless_killed()
    }
}

impl Policy {
    pub fn check_may_run(self) -> Result<()> {
        if !self.may_run {
            return Err(Error::unsupported("running programs is turned off by the option run=never"));
        }
        self.permissions.need_programs("running a benchmark")
    }

    /// The sandbox for a run in `scratch`, if there is to be one.
    pub fn sandbox(self, scratch: &Scratch) -> Option<Sandbox> {
        self.use_sandbox.then(|| Sandbox::new(&[], scratch.path())).flatten()
    }

    pub(super) fn limit(self, command: Command) -> Command {
        let most = limits::get().run_output;
        command.memory_limit(Some(self.memory_limit)).output_limit(most).file_size_limit(most)
    }
}

impl Behaviour {
    fn unless_killed(self) -> Result<Self> {
        if kills::is_kill(self.output.exit) { Err(self.command.failure(&self.output)) } else { Ok(self) }
    }

    fn succeeded(self) -> Result<Self> {
        if self.output.exit == Exit::Code(0) { Ok(self) } else { Err(self.command.failure(&self.output)) }
    }
}

/// A link that the program left could lead out of its sandbox, so only plain files inside `folder` are read.
pub(super) fn read_outputs<'a>(
    folder: &std::path::Path,
    paths: impl Iterator<Item = &'a String>,
) -> BTreeMap<String, Option<Vec<u8>>> {
    let read = |path: &String| {
        let file = folder.join(path).canonicalize().ok()?;
        let is_own = file.starts_with(folder.canonicalize().ok()?) && file.is_file();
        is_own.then(|| std::fs::read(file).ok()).flatten()
    };
    paths.map(|path| (path.clone(), read(path))).collect()
}

/// Removes the last line, which differs from run to run, and reads it as nanoseconds.
fn take_printed_time(stdout: &mut Vec<u8>) -> Result<f64> {
    let start = stdout.trim_ascii_end().iter().rposition(|&byte| byte == b'\n').map_or(0, |at| at + 1);
    let line = String::from_utf8_lossy(&stdout.split_off(start)).trim().to_owned();
    let wrong =
        |_| Error::invalid_benchmark(format!("the program should print its time last, not {line:.80?}"));
    line.parse::<u64>().map(|nanoseconds| nanoseconds as f64 / 1e9).map_err(wrong)
}

pub(super) fn valgrind() -> Result<PathBuf> {
    let how = "valgrind was not found. On Debian or Ubuntu: `sudo apt-get install valgrind`";
    which::which("valgrind").map_err(|_| Error::new(ErrorKind::ToolMissing, how))
}
