use std::path::PathBuf;
use std::process::ExitCode;

use optgym::{Result, conformance};
use serde_json::json;

use crate::args::{COMMAND_LINE, EnvArgs, LoadArgs};
use crate::output::print;

#[derive(clap::Args)]
pub struct Args {
    /// A small benchmark for the checks to step on
    #[arg(required_unless_present = COMMAND_LINE, conflicts_with = COMMAND_LINE)]
    benchmark: Option<PathBuf>,

    /// The seed of the random actions
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,

    /// Print one JSON object
    #[arg(long)]
    json: bool,

    #[command(flatten)]
    env: EnvArgs,

    #[command(flatten)]
    load: LoadArgs,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let benchmark = args.load.load(args.benchmark.as_deref())?;
    let outcomes = conformance::check(&args.env.builder()?, &benchmark, args.seed)?;
    if args.json {
        let checks = outcomes.iter().map(|(name, it)| json!({ "name": name, "error": it.as_ref().err() }));
        let mut report = json!({ "checks": checks.collect::<Vec<_>>() });
        if let Some((name, Err(error))) = outcomes.iter().find(|(_, outcome)| outcome.is_err()) {
            report["error"] = json!(error.clone().context(name));
        }
        print(report)?;
    }
    for (name, outcome) in outcomes.iter().filter(|_| !args.json) {
        match outcome {
            Ok(()) => print(format!("ok      {name}"))?,
            Err(error) => print(format!("FAILED  {name}: {error}"))?,
        }
    }
    Ok(super::exit_code(outcomes.iter().all(|(_, outcome)| outcome.is_ok())))
}
