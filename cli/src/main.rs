//! The `optgym` command. This crate parses arguments and prints; the work is in the libraries.

mod args;
mod commands;
mod output;

use std::process::ExitCode;

use clap::{Parser, Subcommand};
use tracing::level_filters::LevelFilter;

use self::commands::{check, datasets, doctor, envs, replay, run, search, serve, spaces};

/// Reinforcement-learning and autotuning environments for real compilers.
#[derive(Parser)]
#[command(name = "optgym", version, after_help = "Try: optgym search builtin-v0/json --time 10s")]
struct Cli {
    #[command(subcommand)]
    command: Command,

    /// How much to log on standard error: off, error, warn, info, debug or trace
    #[arg(long, global = true, env = "OPTGYM_LOG", default_value = "warn", value_name = "LEVEL")]
    log: LevelFilter,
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
    /// Recompute a saved result, and validate it
    Replay(replay::Args),
    /// Serve an environment over gRPC
    Serve(serve::Args),
    /// Check that an environment or a service keeps optgym's contract
    Check(check::Args),
}

fn main() -> ExitCode {
    optgym::run_helper_if_asked();
    let cli = Cli::parse();
    output::start_logging(cli.log);
    let outcome = match cli.command {
        Command::Doctor(args) => doctor::run(args),
        Command::Envs(args) => envs::run(args),
        Command::Datasets(args) => datasets::run(args),
        Command::Spaces(args) => spaces::run(args),
        Command::Run(args) => run::run(args),
        Command::Search(args) => search::run(args),
        Command::Replay(args) => replay::run(args),
        Command::Serve(args) => serve::run(args),
        Command::Check(args) => check::run(args),
    };
    outcome.unwrap_or_else(|error| {
        eprintln!("error: {error}");
        ExitCode::FAILURE
    })
}
