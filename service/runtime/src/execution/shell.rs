//! CompilerGym's `dynamic_config`: the one place where a command goes through a shell. The caller checks that
//! the client may ask for that.

use std::path::PathBuf;
use std::sync::Mutex;
use std::time::Duration;

use optgym_proto::{DynamicConfig, Error, ErrorKind, Exit, Result};

use super::executable::{Behaviour, Policy, read_outputs};
use crate::lock;
use crate::process::{Command, Scratch, kills};

pub(super) struct Shell {
    config: DynamicConfig,
    policy: Policy,
    /// The commands share the folder that the program was built in, so runs take turns.
    turn: Mutex<()>,
}

impl Shell {
    pub fn build(
        folder: &Scratch,
        config: &DynamicConfig,
        env: &[(&str, PathBuf)],
        policy: Policy,
    ) -> Result<Self> {
        let shell = Self { config: config.clone(), policy, turn: Mutex::default() };
        if let Some(build) = &config.build {
            let command = env
                .iter()
                .fold(shell.command(folder, build)?, |command, (key, value)| command.env(key, value));
            kills::retry_while(|built| built.as_ref().is_err_and(was_killed), || command.run())?;
            require_files(folder, &build.outputs, "did not write")?;
        }
        Ok(shell)
    }

    /// The file that the build made.
    pub fn product(&self) -> &str {
        self.config.build.as_ref().and_then(|build| build.outputs.first()).map_or("a.out", String::as_str)
    }

    pub fn check_runnable(&self) -> Result<()> {
        self.run_command().map(drop)
    }

    fn run_command(&self) -> Result<&optgym_proto::Command> {
        let run = self.config.run.as_ref().filter(|run| !run.arguments.is_empty());
        run.ok_or_else(|| Error::unsupported("the benchmark has no run command"))
    }

    /// No command is safe to repeat by itself, so after a kill they all start again, as for the next run.
    pub fn run(&self, folder: &Scratch) -> Result<Behaviour> {
        let _turn = lock(&self.turn);
        let killed = |run: &Result<Behaviour>| {
            run.as_ref().map_or_else(was_killed, |run| kills::is_kill_or_relayed(run.output.exit))
        };
        kills::retry_while(killed, || self.attempt(folder))
    }

    fn attempt(&self, folder: &Scratch) -> Result<Behaviour> {
        let run = self.run_command()?;
        let run_all = |commands: &[optgym_proto::Command]| {
            commands.iter().try_for_each(|spec| {
                self.command(folder, spec)?.run()?;
                require_files(folder, &spec.outputs, "did not write")
            })
        };
        for stale in run.outputs.iter().filter(|path| !path.starts_with('/')) {
            let _ = std::fs::remove_file(folder.path().join(stale));
        }
        run_all(&self.config.pre_run)?;
        let command = self.policy.limit(self.command(folder, run)?);
        let output = command.output()?;
        let files = read_outputs(folder.path(), run.outputs.iter());
        if output.exit == Exit::Code(0) {
            require_files(folder, &run.outputs, "did not write")?;
            run_all(&self.config.post_run)?;
        }
        Ok(Behaviour { seconds: output.elapsed.as_secs_f64(), command, output, files })
    }

    fn command(&self, folder: &Scratch, spec: &optgym_proto::Command) -> Result<Command> {
        require_files(folder, &spec.inputs, "needs")?;
        let own = Some(Duration::from_secs(spec.timeout_seconds.into())).filter(|timeout| !timeout.is_zero());
        let command = Command::new("sh").arg("-c").arg(spec.arguments.join(" ")).within(folder).unconfined();
        let command = spec.env.iter().fold(command, |command, (key, value)| command.env(key, value));
        Ok(command.timeout(own.unwrap_or(self.policy.timeout)).once())
    }
}

/// Whether the shell behind an error was killed, or the command that it ran.
fn was_killed(error: &Error) -> bool {
    error.process().is_some_and(|process| kills::is_kill_or_relayed(process.exit))
}

fn require_files(folder: &Scratch, paths: &[String], relation: &str) -> Result<()> {
    let missing = paths.iter().find(|path| !folder.path().join(path).exists());
    missing.map_or(Ok(()), |path| {
        Err(Error::new(
            ErrorKind::CommandFailed,
            format!("a command of the benchmark {relation} the file {path}"),
        ))
    })
}
