use std::process::ExitCode;

use optgym::{Error, ErrorKind, Result};
use optgym_service::envs;
use serde_json::json;

use crate::output::print;

#[derive(clap::Args)]
pub struct Args {
    /// Check only this environment. The exit status is for it, and otherwise for llvm-v0
    #[arg(long)]
    env: Option<String>,

    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let chosen = envs::find(args.env.as_deref().unwrap_or(envs::DEFAULT))?.id();
    let (mut report, mut chosen_is_ready) = (serde_json::Map::new(), false);
    for env in envs::all().iter().filter(|env| args.env.is_none() || env.id() == chosen) {
        let checks = env.check();
        let ready = checks.iter().all(|check| check.found.is_ok() || !check.required);
        chosen_is_ready |= ready && env.id() == chosen;
        let mut lines = vec![format!("{}: {}", env.id(), if ready { "ready" } else { "not ready" })];
        let mut entries = Vec::new();
        for check in checks {
            let found = check.found.is_ok();
            let detail = check.found.unwrap_or_else(|error| error.to_string());
            lines.push(format!("  {:9}{}: {detail}", if found { "found" } else { "missing" }, check.what));
            entries.push(
                json!({ "what": check.what, "required": check.required, "found": found, "detail": detail }),
            );
        }
        report.insert(env.id().into(), json!({ "ready": ready, "checks": entries }));
        if !args.json {
            print(lines.join("\n"))?;
        }
    }
    if args.json {
        let mut report = json!({ "version": env!("CARGO_PKG_VERSION"), "envs": report });
        if !chosen_is_ready {
            report["error"] = json!(Error::new(ErrorKind::ToolMissing, format!("{chosen} is not ready")));
        }
        print(report)?;
    }
    Ok(super::exit_code(chosen_is_ready))
}
