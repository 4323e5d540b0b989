use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use optgym::{Benchmark, Dataset, InstallOptions, Result, Split};
use serde_json::json;

use crate::output::{print, print_table};

#[derive(clap::Args)]
pub struct Args {
    /// A dataset, a part of one such as libs-v0/zlib, or a folder [default: list the datasets]
    name: Option<PathBuf>,

    /// Only one side of it: train or test, or of train's two parts, validation or fit
    #[arg(long, requires = "name", value_parser = PossibleValuesParser::new(Split::NAMES)
        .try_map(|name| name.parse::<Split>()))]
    split: Option<Split>,

    /// Only this many benchmarks, drawn at random
    #[arg(long, requires = "name", value_name = "N")]
    sample: Option<usize>,

    /// The seed of the sample
    #[arg(long, requires = "sample", default_value_t = 0, value_name = "N")]
    seed: u64,

    /// Fetch the dataset
    #[arg(long, requires = "name", conflicts_with = "sample")]
    install: bool,

    /// Install from this copy of the dataset's archive; repeat it for a dataset with two
    #[arg(long, requires = "name", conflicts_with = "sample", value_name = "FILE")]
    archive: Vec<PathBuf>,

    /// Install, and require this checksum of the archive instead of the published one
    #[arg(long, requires = "name", conflicts_with = "sample", value_name = "HEX")]
    sha256: Vec<String>,

    /// Write the files of the benchmark NAME to a new or empty folder
    #[arg(long, requires = "name", value_name = "DIR",
        conflicts_with_all = ["split", "sample", "install", "archive", "sha256"])]
    export: Option<PathBuf>,

    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args) -> Result<ExitCode> {
    match (&args.name, &args.export) {
        (None, _) => overview(&args),
        (Some(name), Some(folder)) => export(name, folder, &args),
        (Some(name), None) => show(args.split.into_iter().fold(Dataset::open(name)?, Dataset::split), &args),
    }?;
    Ok(ExitCode::SUCCESS)
}

fn describe(dataset: &Dataset) -> serde_json::Value {
    json!({
        "name": dataset.name(),
        "summary": dataset.summary(),
        "license": dataset.license(),
        "provenance": dataset.provenance(),
        "installed": dataset.is_installed(),
        "endless": dataset.is_endless(),
    })
}

fn overview(args: &Args) -> Result<()> {
    let all = Dataset::all();
    if args.json {
        return print(json!({ "datasets": all.iter().map(describe).collect::<Vec<_>>() }));
    }
    let row = |dataset: &Dataset| {
        let state = match dataset {
            _ if dataset.is_endless() => "generated",
            _ if dataset.is_installed() => "installed",
            _ => "to fetch",
        };
        vec![dataset.name().into(), state.into(), dataset.summary().into()]
    };
    print_table("", &all.iter().map(row).collect::<Vec<_>>())
}

fn show(dataset: Dataset, args: &Args) -> Result<()> {
    let installs = args.install || !args.archive.is_empty() || !args.sha256.is_empty();
    if !args.json {
        // Standard output is left to the names, so that it can be given to another command.
        eprintln!("{}: {}\nlicence: {}", dataset.name(), dataset.summary(), dataset.license());
        dataset.provenance().iter().for_each(|line| eprintln!("source: {line}"));
    }
    if installs {
        let mut options = InstallOptions::default();
        (options.archives, options.sha256) = (args.archive.clone(), args.sha256.clone());
        dataset.install(&options)?;
    }
    let names = match args.sample {
        Some(count) => dataset.sample(count, args.seed)?,
        None if installs && dataset.is_endless() => {
            return print(format!("{} needs no installing", dataset.name()));
        }
        None => dataset.names()?,
    };
    if args.json {
        let mut description = describe(&dataset);
        description["benchmarks"] = names.into();
        print(description)
    } else if installs {
        print(format!("{} is installed: {} benchmarks", dataset.name(), names.len()))
    } else {
        names.iter().try_for_each(print)
    }
}

fn export(name: &Path, folder: &Path, args: &Args) -> Result<()> {
    let files = Benchmark::load(name)?.export(folder)?;
    if args.json {
        return print(json!({ "folder": folder.to_string_lossy(), "files": files }));
    }
    print(format!("wrote {} files to {}", files.len(), folder.display()))
}
