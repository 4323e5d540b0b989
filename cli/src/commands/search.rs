use std::num::NonZero;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::atomic::Ordering;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use optgym::search::{Budget, Search, SearchResult, StopReason, Strategy};
use optgym::{Benchmark, Env, Error, Result};
use signal_hook::consts::{SIGINT, SIGTERM};

use crate::args::{COMMAND_LINE, EnvArgs, LoadArgs, SubsetArgs, duration};
use crate::output::{ProgramFile, check_folder, figure, print, print_table, saving, show_notices};

#[derive(clap::Args)]
pub struct Args {
    /// Source or IR files, manifests, folders, compile_commands.json, datasets, or URIs such as builtin-v0/json
    #[arg(required_unless_present = COMMAND_LINE, value_name = "BENCHMARK")]
    benchmarks: Vec<PathBuf>,

    /// How to pick what to try: random
    #[arg(long, value_name = "NAME", default_value = "random")]
    strategy: Strategy,

    /// The observation to optimise [default: the environment's first objective]
    #[arg(long, value_name = "OBSERVATION")]
    objective: Option<String>,

    /// How long to search each benchmark
    #[arg(long, default_value = "10s", value_parser = duration)]
    time: Duration,

    /// Stop after this many actions instead; with a seed, the search is then repeatable
    #[arg(long, value_name = "N", conflicts_with = "time")]
    steps: Option<u64>,

    /// The seed of the random choices
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,

    /// How many episodes to run at once [default: one for each core]
    #[arg(long, short, value_name = "N")]
    jobs: Option<NonZero<u16>>,

    /// Give up an episode after this many actions without a gain [default: 40]
    #[arg(long, value_name = "N")]
    patience: Option<NonZero<usize>>,

    /// Write the optimised program; for LLVM the extension picks .ll, .bc or .o
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,

    /// Save the results here for `optgym replay` [default: in the cache, unless --json prints them]
    #[arg(long, value_name = "FILE")]
    save: Option<PathBuf>,

    /// Print one JSON object for each benchmark
    #[arg(long)]
    json: bool,

    #[command(flatten)]
    env: EnvArgs,

    #[command(flatten)]
    subset: SubsetArgs,

    #[command(flatten)]
    load: LoadArgs,
}

pub fn run(mut args: Args) -> Result<ExitCode> {
    let search = settings(&args)?;
    let mut env = args.subset.wrap(args.env.builder()?.build()?)?;
    if search.is_measured(&env)? {
        args.load.prefer_speed();
    }
    let benchmarks = args.load.expand(&args.benchmarks)?;
    let output = args.output.as_deref().map(|path| ProgramFile::new(&env, path)).transpose()?;
    if output.is_some() && benchmarks.len() > 1 {
        return Err(Error::invalid("--output names one file, so it takes one benchmark"));
    }
    args.save.as_deref().map_or(Ok(()), check_folder)?;

    let (mut results, mut all_succeeded) = (Vec::new(), true);
    for name in benchmarks.iter().take_while(|_| !search.interrupt.load(Ordering::Relaxed)) {
        let mut search_one = || {
            let benchmark = args.load.load(name.as_path())?;
            let result = with_progress_bar(&search, &mut env, &benchmark)?;
            results.push(result.clone());
            // Whatever else fails, the result is shown.
            let saved = save(&args, &results);
            if args.json {
                print(result.to_json())?;
            } else {
                summarise(&mut env, &benchmark, &result, saved.as_ref().ok().and_then(Option::as_deref))?;
            }
            saved.and(output.as_ref().map_or(Ok(()), |output| output.write(&mut env)))
        };
        if let Err(error) = search_one() {
            eprintln!("error: {error}");
            all_succeeded = false;
        }
    }
    Ok(super::exit_code(all_succeeded))
}

fn settings(args: &Args) -> Result<Search> {
    let mut search = Search::default();
    search.strategy = args.strategy;
    search.objective = args.objective.clone();
    search.budget = args.steps.map_or(Budget::Time(args.time), Budget::Steps);
    search.seed = args.seed;
    search.jobs = args.jobs.map(|jobs| jobs.get().into());
    search.patience = args.patience.map_or(search.patience, NonZero::get);
    // The first signal ends the search with its best so far, and a second ends the process.
    for signal in [SIGINT, SIGTERM] {
        signal_hook::flag::register_conditional_default(signal, search.interrupt.clone())
            .and_then(|_| signal_hook::flag::register(signal, search.interrupt.clone()))
            .map_err(|error| Error::io("cannot catch Ctrl-C", error))?;
    }
    Ok(search)
}

fn with_progress_bar(search: &Search, env: &mut impl Env, benchmark: &Benchmark) -> Result<SearchResult> {
    env.reset_to(benchmark)?;
    show_notices(env)?;
    let style = ProgressStyle::with_template("{prefix} [{bar:24}] {elapsed} {wide_msg}")
        .expect("the template is valid");
    let bar =
        ProgressBar::new(1000).with_style(style.progress_chars("=> ")).with_finish(ProgressFinish::AndClear);
    bar.set_prefix(
        Path::new(benchmark.name()).file_name().unwrap_or_default().to_string_lossy().into_owned(),
    );
    search.run(env, benchmark, |progress| {
        bar.set_position((progress.fraction * 1000.0) as u64);
        let (best, saving) = (figure(progress.best), 100.0 * progress.saving);
        bar.set_message(format!("{} steps, best {best}, saving {saving:.1}%", progress.steps));
    })
}

/// Saves all the results to `--save`, or else the last to the cache, and returns where.
fn save(args: &Args, results: &[SearchResult]) -> Result<Option<PathBuf>> {
    if let Some(path) = &args.save {
        return SearchResult::save_all(results, path).map(|()| Some(path.clone()));
    }
    let Some(result) = results.last().filter(|_| !args.json) else { return Ok(None) };
    let stem = Path::new(&result.benchmark).file_stem().unwrap_or_default().to_string_lossy();
    let name = format!("{stem:.100}-{:.8}.json", optgym::proto::Digest::of([result.to_json()]));
    let saved = optgym_service::cache_folder("results").map(|folder| folder.join(name));
    let saved =
        saved.and_then(|path| SearchResult::save_all(std::slice::from_ref(result), &path).map(|()| path));
    Ok(saved.inspect_err(|error| eprintln!("notice: the result was not saved: {error}")).ok())
}

fn summarise(
    env: &mut impl Env,
    benchmark: &Benchmark,
    result: &SearchResult,
    saved: Option<&Path>,
) -> Result<()> {
    let interrupted = if result.stopped == Some(StopReason::Interrupted) { ", interrupted" } else { "" };
    let SearchResult { objective, compiler, baseline_name, steps, seconds, .. } = result;
    print(format!("{}: {objective}, {steps} steps in {seconds:.1} s{interrupted}", result.benchmark))?;
    let mut rows = vec![("before", figure(result.initial))];
    if baseline_name != "initial" {
        rows.push((baseline_name, figure(result.baseline)));
    }
    rows.push(("best", figure(result.best)));
    rows.push(("saving", saving(result)));
    rows.push((
        "validated",
        result.not_validated_because.as_ref().map_or("yes".into(), |why| format!("no: {why}")),
    ));
    if result.failed_steps + result.rejected > 0 {
        let (failed, rejected) = (result.failed_steps, result.rejected);
        rows.push((
            "left out",
            format!("{failed} steps that failed, {rejected} candidates that were not right"),
        ));
    }
    rows.push(("compiler", compiler.clone()));
    rows.push(("actions", if result.actions.is_empty() { "none".into() } else { result.actions.join(" ") }));
    print_table(
        "  ",
        &rows.into_iter().map(|(label, text)| vec![label.to_owned(), text]).collect::<Vec<_>>(),
    )?;

    let quoted = |path: &Path| shlex::try_quote(&path.to_string_lossy()).unwrap_or_default().into_owned();
    if let Some(name) = env.description().roles.reproduction.clone() {
        print("\nTo reproduce it with stock tools:")?;
        if let Some(root) = benchmark.root() {
            print(format!("  cd {}", quoted(root)))?;
        }
        env.observe_as::<String>(&name)?.lines().try_for_each(|line| print(format!("  {line}")))?;
    }
    saved.map_or(Ok(()), |path| print(format!("\nTo check it:\n  optgym replay {}", quoted(path))))
}
