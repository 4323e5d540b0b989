use std::collections::BTreeMap;
use std::process::ExitCode;

use optgym::Result;
use optgym_service::envs;
use serde_json::json;

use crate::output::{print, print_table};

#[derive(clap::Args)]
pub struct Args {
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args) -> Result<ExitCode> {
    if args.json {
        let describe = |env: &envs::Environment| {
            let options: BTreeMap<_, _> = env.options().iter().copied().collect();
            json!({ "id": env.id(), "summary": env.summary(), "options": options })
        };
        print(json!({ "envs": envs::all().iter().map(describe).collect::<Vec<_>>() }))?;
        return Ok(ExitCode::SUCCESS);
    }
    for env in envs::all() {
        print(format!("{}: {}", env.id(), env.summary()))?;
        let rows: Vec<_> = env.options().iter().map(|&(key, help)| vec![key.into(), help.into()]).collect();
        print_table("    ", &rows)?;
    }
    Ok(ExitCode::SUCCESS)
}
