use std::process::ExitCode;

use optgym::Result;
use optgym_service::limits;
use serde_json::Value;

use crate::output::print;

#[derive(clap::Args)]
pub struct Args {
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let rows = limits::get().rows();
    if args.json {
        print(rows.into_iter().map(|(name, value, _)| (name, value)).collect::<Value>())?;
    } else {
        rows.iter().try_for_each(|(name, value, what)| print(format!("{name:18} {value:>8}  {what}")))?;
    }
    Ok(ExitCode::SUCCESS)
}
