use std::path::PathBuf;
use std::process::ExitCode;

use optgym::Result;
use optgym::recipe::Corpus;
use serde_json::json;

use crate::output::{one_line, print, quoted};

#[derive(clap::Args)]
#[command(after_help = "Examples:\n  optgym corpus -o corpus build/compile_commands.json\n  \
    optgym corpus -o corpus -- make -B CC=\"optgym cc clang\"")]
pub struct Args {
    /// The build's compile_commands.json
    #[arg(required_unless_present = "build", conflicts_with = "build")]
    database: Option<PathBuf>,

    /// A new or empty folder for the corpus
    #[arg(long, short, value_name = "FOLDER")]
    output: PathBuf,

    /// Print one JSON object
    #[arg(long)]
    json: bool,

    /// In place of a database, a build that compiles through `optgym cc`
    #[arg(last = true, value_name = "BUILD COMMAND")]
    build: Vec<String>,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let Corpus { modules, left_out, .. } = match &args.database {
        Some(database) => Corpus::of_database(database, &args.output)?,
        None => Corpus::of_build(&args.build, &args.output)?,
    };
    left_out.iter().for_each(|(source, why)| eprintln!("notice: {} is left out: {why}", one_line(source)));
    if args.json {
        let left_out: Vec<_> = left_out.iter().map(|(source, _)| source).collect();
        print(json!({ "folder": args.output.to_string_lossy(), "modules": modules, "left_out": left_out }))?;
    } else {
        print(format!("wrote {} modules to {}", modules.len(), quoted(&args.output)))?;
    }
    Ok(ExitCode::SUCCESS)
}
