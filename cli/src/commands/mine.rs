use std::path::PathBuf;
use std::process::ExitCode;

use indicatif::ProgressBar;
use optgym::Result;
use optgym::search::{SearchResult, mine, save_prior};
use serde_json::json;

use crate::output::{Outputs, one_line, print};

#[derive(clap::Args)]
pub struct Args {
    /// Files of results for one environment and objective, as `optgym search` saves or prints them
    #[arg(required = true, value_name = "RESULT.json")]
    files: Vec<PathBuf>,

    /// Write the prior here, for `optgym search --prior`
    #[arg(long, short, value_name = "FILE")]
    output: PathBuf,

    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let outputs = Outputs::new([&*args.output])?;
    args.files.iter().try_for_each(|file| outputs.spare(file, "a file of results too"))?;
    let results = args.files.iter().map(SearchResult::load_all).collect::<Result<Vec<_>>>()?.concat();
    let bar = ProgressBar::new(results.len() as u64);
    let prior = mine(&results, |done| bar.set_position(done as u64))?;
    bar.finish_and_clear();
    save_prior(&prior, &args.output)?;
    let (starts, sequences, endings) = (prior.starts.len(), prior.sequences.len(), prior.endings.len());
    let file = args.output.to_string_lossy();
    match args.json {
        true => {
            print(json!({ "output": file, "starts": starts, "sequences": sequences, "endings": endings }))
        }
        false => print(format!(
            "{}: {starts} starts, {sequences} sequences and {endings} endings",
            one_line(&file)
        )),
    }?;
    Ok(ExitCode::SUCCESS)
}
