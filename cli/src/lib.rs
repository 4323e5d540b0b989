//! The `optgym` command. This crate parses arguments and prints; the work is in the libraries.

/// Stands in for the standard macro throughout this crate. That one panics where standard error cannot be written,
/// and lets a file's name act on the terminal.
macro_rules! eprintln {
    ($($message:tt)+) => {
        $crate::output::say(format_args!($($message)+))
    };
}

mod args;
mod commands;
#[cfg(test)]
mod flags_test;
mod output;
mod python;
mod signals;

use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::process::ExitCode;

use clap::{Parser, Subcommand};
use tracing::level_filters::LevelFilter;

use self::commands::{
    cc, check, datasets, doctor, envs, reduce, replay, run, search, serve, spaces, spawned,
};
#[doc(hidden)]
pub use self::python::python_environment;

const AFTER_HELP: &str = "`optgym --working_dir=DIR` serves the way CompilerGym's client spawns a service.\n\n\
    Try: optgym search builtin-v0/json --time 10s";

/// Reinforcement-learning and autotuning environments for real compilers.
#[derive(Parser)]
#[command(name = "optgym", version, after_help = AFTER_HELP)]
struct Cli {
    #[command(subcommand)]
    command: Command,

    /// How much to log on standard error: off, error, warn, info, debug or trace
    #[arg(long, global = true, env = "OPTGYM_LOG", default_value = "warn", value_name = "LEVEL")]
    log: LevelFilter,

    /// Change one of the limits that `optgym limits` lists
    #[arg(long = "limit", global = true, value_name = "NAME=VALUE", value_parser = args::key_value)]
    limits: Vec<(String, String)>,
}

#[derive(Subcommand)]
enum Command {
    /// Show what is installed, what is missing, and how to get it
    Doctor(doctor::Args),
    /// List the environments and their options
    Envs(envs::Args),
    /// List, sample, install or export benchmarks
    Datasets(datasets::Args),
    /// List an environment's actions, observations and rewards
    Spaces(spaces::Args),
    /// Apply actions to a benchmark, and observe the result
    Run(run::Args),
    /// Search for actions that beat the stock compiler
    Search(search::Args),
    /// Have a trained policy play benchmarks, and compare it with the stock compiler
    Evaluate(commands::evaluate::Args),
    /// Make the linked artifact of a real build smaller or faster, and write its recipe
    Tune(commands::tune::Args),
    /// Recompute a saved result, and validate it
    Replay(replay::Args),
    /// Stand in for the compiler in a build, and apply its recipe; `optgym c++` does so for C++
    Cc(cc::Args),
    /// Make a corpus of a build: each source as bitcode, with its own command
    Corpus(commands::corpus::Args),
    /// Shrink an episode that crashes, hangs or gives wrong output
    Reduce(reduce::Args),
    /// Make a prior for later searches from saved results
    Mine(commands::mine::Args),
    /// Serve an environment over gRPC
    Serve(serve::Args),
    /// Offer every environment to a language model, by the Model Context Protocol on standard input and output
    Mcp(commands::mcp::Args),
    /// Step, undo, observe and search by hand
    Shell(commands::shell::Args),
    /// Run many sessions on a server whose workers are killed at random, and check that nothing is lost
    Soak(commands::soak::Args),
    /// List the limits on sizes, numbers and times
    Limits(commands::limits::Args),
    /// Check that an environment or a service keeps optgym's contract
    Check(check::Args),
}

/// Runs the command with this process's arguments. Python's wheel links it in too.
pub fn main() -> ExitCode {
    optgym::run_helper_if_asked();
    if let Some((language, args)) = cc::invocation() {
        output::start_logging(cc::log_level());
        return cc::run(language, args);
    }
    let words: Vec<_> = std::env::args_os().collect();
    match python::interpreter_for(&words) {
        Some(mut python) => report(&words, Err(optgym::Error::io("cannot run Python", python.exec()))),
        None => run_with(&words),
    }
}

/// Runs the command in a process that is not optgym's own. The first word is the command's name.
#[doc(hidden)]
pub fn run_with(words: &[OsString]) -> ExitCode {
    report(words, spawned::Args::if_given(words).map_or_else(|| dispatch(parse(words)), spawned::run))
}

fn asks_for_json(words: &[OsString]) -> bool {
    words.iter().take_while(|word| *word != "--").any(|word| word == "--json")
}

fn report(words: &[OsString], outcome: optgym::Result<ExitCode>) -> ExitCode {
    if let Err(error) = &outcome {
        eprintln!("error: {error}");
    }
    if asks_for_json(words) {
        output::print_errors_as_json(outcome.as_ref().err());
    }
    outcome.unwrap_or(ExitCode::FAILURE)
}

/// A usage error quotes the arguments, so it is made from ones that are safe to show.
fn parse(words: &[OsString]) -> Cli {
    Cli::try_parse_from(words).unwrap_or_else(|error| {
        let shown = words.iter().map(|word| output::one_line(&word.to_string_lossy()));
        let error = Cli::try_parse_from(shown).err().unwrap_or(error);
        if error.use_stderr() && asks_for_json(words) {
            let text = error.to_string();
            let message = text.split("\n\n").next().unwrap_or_default().trim_start_matches("error: ");
            output::print_errors_as_json(Some(&optgym::Error::invalid(message)));
        }
        error.exit()
    })
}

fn dispatch(cli: Cli) -> optgym::Result<ExitCode> {
    output::start_logging(cli.log);
    optgym::limits::configure(&cli.limits.into_iter().collect())?;
    match cli.command {
        Command::Doctor(args) => doctor::run(args),
        Command::Envs(args) => envs::run(args),
        Command::Datasets(args) => datasets::run(args),
        Command::Spaces(args) => spaces::run(args),
        Command::Run(args) => run::run(args),
        Command::Search(args) => search::run(args),
        Command::Evaluate(args) => commands::evaluate::run(args),
        Command::Corpus(args) => commands::corpus::run(args),
        Command::Tune(args) => commands::tune::run(args),
        Command::Replay(args) => replay::run(args),
        Command::Cc(args) => Ok(cc::run(optgym::recipe::Language::C, args.args)),
        Command::Reduce(args) => reduce::run(args),
        Command::Mine(args) => commands::mine::run(args),
        Command::Serve(args) => serve::run(args),
        Command::Mcp(args) => commands::mcp::run(args),
        Command::Shell(args) => commands::shell::run(args),
        Command::Soak(args) => commands::soak::run(args),
        Command::Limits(args) => commands::limits::run(args),
        Command::Check(args) => check::run(args),
    }
}
