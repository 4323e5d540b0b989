mod cache;
pub(super) mod progress;
pub(super) mod summary;

use std::num::NonZero;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use optgym::recipe::Recorder;
use optgym::reduce::Failures;
use optgym::search::{Budget, Search, SearchResult, StopReason};
use optgym::suite::{self, Campaign, Columns, Outcome};
use optgym::{Env, EnvBuilder, Error, Result};

use self::cache::{notice_unsaved, save_in_cache};
use self::progress::Display;
use crate::args::{COMMAND_LINE, EnvArgs, LoadArgs, SubsetArgs, duration};
use crate::output::{Outputs, ProgramFile, check_folder, complain, print, quoted};

#[derive(clap::Args)]
pub struct Args {
    /// Source or IR files, manifests, folders, compile_commands.json, datasets, or URIs such as builtin-v0/json
    #[arg(required_unless_present = COMMAND_LINE, value_name = "BENCHMARK")]
    benchmarks: Vec<PathBuf>,

    /// How to pick what to try: auto, random, greedy, hill-climbing, genetic or suffix
    #[arg(long, value_name = "NAME", default_value = "auto", value_parser = strategy_name)]
    strategy: String,

    /// Guide auto by a prior from `optgym mine`, in place of the built-in one
    #[arg(long, value_name = "FILE")]
    prior: Option<PathBuf>,

    /// For decisions, start auto from this policy, in place of the built-in one
    #[arg(long, value_name = "FILE")]
    policy: Option<PathBuf>,

    /// The observation to optimise [default: the environment's first objective]
    #[arg(long, value_name = "OBSERVATION")]
    objective: Option<String>,

    /// How long to search each benchmark
    #[arg(long, default_value = "10s", value_parser = duration)]
    time: Duration,

    /// Stop after this many measurements instead; with a seed, the search is then repeatable
    #[arg(long, value_name = "N", conflicts_with = "time")]
    steps: Option<u64>,

    /// The seed of the random choices
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,

    /// How many cores to use, shared among the benchmarks [default: all]
    #[arg(long, short, value_name = "N")]
    jobs: Option<NonZero<u16>>,

    /// Give up a random episode after this many actions without a gain [default: 40]
    #[arg(long, value_name = "N")]
    patience: Option<NonZero<usize>>,

    /// Use actions that the stock compiler never takes too; they are the likeliest to make a program wrong
    #[arg(long)]
    experimental: bool,

    #[command(flatten)]
    results: ResultArgs,

    #[command(flatten)]
    env: EnvArgs,

    #[command(flatten)]
    subset: SubsetArgs,

    #[command(flatten)]
    load: LoadArgs,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Results")]
struct ResultArgs {
    /// Write the optimised program; for LLVM the extension picks .ll, .bc or .o
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,

    /// Save the results here as they come, for `optgym replay` and --resume [default: in the cache]
    #[arg(long, value_name = "FILE")]
    save: Option<PathBuf>,

    /// Keep the saved results of the same command, and search only what is left
    #[arg(long)]
    resume: bool,

    /// Print one JSON object for each benchmark
    #[arg(long)]
    json: bool,

    /// Write a row for each benchmark
    #[arg(long, value_name = "FILE")]
    csv: Option<PathBuf>,

    /// The columns of --csv: all figures, or those of CompilerGym's leaderboard [default: full]
    #[arg(long, value_name = "NAME", requires = "csv", value_parser = PossibleValuesParser::new(["full", "leaderboard"])
        .map(|name| if name == "full" { Columns::Full } else { Columns::Leaderboard }))]
    csv_columns: Option<Columns>,

    /// Write a page with curves, savings and what each action contributed
    #[arg(long, value_name = "FILE.html")]
    report: Option<PathBuf>,

    /// Put the results in this recipe for `optgym cc` [default: optgym-recipe.toml at the project's top, for
    /// a search of compile_commands.json for ObjectTextSizeBytes]
    #[arg(long, value_name = "FILE")]
    recipe: Option<PathBuf>,

    /// Write no recipe
    #[arg(long, conflicts_with = "recipe")]
    no_recipe: bool,

    /// Save episodes that crash, hang or give wrong output here, for `optgym reduce` [default: in the cache]
    #[arg(long, value_name = "FOLDER")]
    failures: Option<PathBuf>,
}

impl ResultArgs {
    fn paths(&self) -> impl Iterator<Item = &Path> {
        [&self.output, &self.save, &self.csv, &self.report, &self.recipe]
            .into_iter()
            .filter_map(Option::as_deref)
    }

    /// The folder for failures is made when there is one, so the nearest that exists is checked.
    fn check_failures(&self) -> Result<()> {
        let Some(folder) = self.failures.as_deref() else { return Ok(()) };
        let file = folder.join("failure");
        let absent = file.ancestors().take_while(|path| !path.as_os_str().is_empty() && !path.exists());
        absent.last().map_or(Ok(()), check_folder)
    }
}

pub fn run(mut args: Args) -> Result<ExitCode> {
    let outputs = Outputs::new(args.results.paths())?;
    args.results.check_failures()?;
    args.prior.iter().try_for_each(|prior| outputs.spare(prior, "the prior too"))?;
    args.policy.iter().try_for_each(|policy| outputs.spare(policy, "the policy too"))?;
    let (search, mut builder) = (settings(&args)?, args.env.builder()?);
    let names: Vec<_> = args.benchmarks.iter().cloned().chain(args.load.command_name()).collect();
    let mut env = args.subset.wrap(builder.clone().build()?, || args.load.first_of(&names))?;
    if search.is_measured(&env)? {
        args.load.prefer_speed();
    }
    let open =
        |builder: &EnvBuilder| args.subset.wrap(builder.clone().build()?, || args.load.first_of(&names));
    let mut campaign = Campaign::new(search, &names, args.load.options())?;
    outputs.spare_all(campaign.benchmarks(), &args.load.options())?;
    campaign.recipe = recorder(&args, &env)?;
    if let Some(recipe) = &campaign.recipe {
        check_folder(recipe.path())?;
        builder = Recorder::prepare(&env, builder)?;
        env = open(&builder)?;
    }

    let (wanted, count) = (&args.results, campaign.benchmarks().len());
    let output = wanted.output.as_deref().map(|path| ProgramFile::new(&env, path)).transpose()?;
    if output.is_some() && count > 1 {
        return Err(Error::invalid("--output names one file, so it takes one benchmark"));
    }
    campaign.output = output.as_ref().map(|output| output.observation.clone());
    campaign.failures = Failures::new(wanted.failures.as_deref()).ok();
    campaign.resume = wanted.resume;
    campaign.save = match &wanted.save {
        None if wanted.resume => Some(campaign.cached_path(&env)?),
        None if count > 1 => campaign.cached_path(&env).inspect_err(notice_unsaved).ok(),
        given => given.clone(),
    };

    // Until here there is nothing to keep, so a signal simply ends the process.
    super::catch_interrupts(&campaign.search.interrupt)?;
    let display = Display::new(count, wanted.json);
    let outcomes = campaign.run(&mut env, || open(&builder), |event| display.show(event));
    let (printed, outcomes) = (display.finish(), outcomes?);
    let saved = keep(&campaign, &outcomes, wanted.json && printed.is_ok());
    // Whatever fails here, the rest is still done.
    let mut steps = vec![printed];
    if !wanted.json {
        steps.push(summarise(&campaign, &mut env, &outcomes, saved.as_deref()));
    } else if let Some(path) = saved.filter(|path| Some(path) != campaign.save.as_ref()) {
        eprintln!("notice: the result is saved in {}", quoted(&path));
    }
    if !outcomes.is_empty() {
        let columns = wanted.csv_columns.unwrap_or_default();
        steps.extend(wanted.csv.iter().map(|path| suite::write_csv(&outcomes, columns, path)));
        steps.extend(wanted.report.iter().map(|path| suite::write_report(&outcomes, path)));
    }
    if let (Some(output), [Outcome { result: Ok(result), is_reached, .. }]) = (&output, &outcomes[..]) {
        steps.push(write_program(output, &mut env, result, *is_reached));
    }
    let is_cut_short = |outcome: &&Outcome| outcome.result.as_ref().is_ok_and(|result| !result.is_finished());
    let left = count - outcomes.len() + outcomes.iter().filter(is_cut_short).count();
    if left > 0 && count > 1 {
        eprintln!(
            "notice: {left} of {count} benchmarks are left; the same command with --resume searches them"
        );
    }
    let failed = steps.iter().filter_map(|step| step.as_ref().err()).inspect(|e| complain(e, e)).count();
    Ok(super::exit_code(failed == 0 && outcomes.iter().all(|o| o.result.is_ok() && o.errors.is_empty())))
}

fn write_program(
    output: &ProgramFile<'_>,
    env: &mut impl Env,
    result: &SearchResult,
    is_reached: bool,
) -> Result<()> {
    let path = output.path.display();
    if !is_reached {
        return Err(Error::invalid(format!("{path} was not written; `optgym replay --output` can write it")));
    } else if result.stopped == Some(StopReason::Interrupted) {
        eprintln!("notice: writing {path}; a second Ctrl-C exits without it");
    }
    output.write(env)
}

/// An unknown name is a usage error, so it is checked as the arguments are parsed.
fn strategy_name(name: &str) -> Result<String> {
    Search::default().set_strategy(name).map(|()| name.to_owned())
}

fn settings(args: &Args) -> Result<Search> {
    let mut search = Search::default();
    search.set_strategy(&args.strategy)?;
    search.prior = args.prior.as_ref().map(optgym::search::load_prior).transpose()?;
    search.policy = args.policy.as_ref().map(optgym::Policy::load).transpose()?;
    search.objective = args.objective.clone();
    search.budget = args.steps.map_or(Budget::Time(args.time), Budget::Steps);
    search.seed = args.seed;
    search.jobs = args.jobs.map(|jobs| jobs.get().into());
    search.patience = args.patience.map_or(search.patience, NonZero::get);
    search.experimental = args.experimental || args.subset.names_each();
    Ok(search)
}

fn recorder(args: &Args, env: &dyn Env) -> Result<Option<Recorder>> {
    let mut path = args.results.recipe.clone();
    if path.is_none() && !args.results.no_recipe && Recorder::suits(env, args.objective.as_deref()) {
        let paths = args.benchmarks.iter().map(Recorder::default_path).collect::<Result<Vec<_>>>()?;
        // Where the benchmarks are not all from one project, there is no one place for it.
        path = paths.first().filter(|first| paths.iter().all(|path| path == *first)).cloned().flatten();
    }
    path.map(Recorder::new).transpose()
}

/// The file that has the results. A single one goes in the cache, unless it has been saved or printed as JSON.
fn keep(campaign: &Campaign, outcomes: &[Outcome], is_printed: bool) -> Option<PathBuf> {
    let saved = campaign.save.clone().filter(|_| outcomes.iter().any(|outcome| outcome.result.is_ok()));
    let [Outcome { result: Ok(result), .. }] = outcomes else { return saved };
    let holds_it = |path: &PathBuf| {
        !path.is_file()
            || SearchResult::load_all(path).is_ok_and(|all| {
                all.iter().any(|one| one.seconds == result.seconds && one.actions == result.actions)
            })
    };
    // After an interrupt, whatever was reading the JSON may have gone.
    saved
        .filter(holds_it)
        .or_else(|| (!is_printed || !result.is_finished()).then(|| save_in_cache(result))?)
}

fn summarise(
    campaign: &Campaign,
    env: &mut impl Env,
    outcomes: &[Outcome],
    saved: Option<&Path>,
) -> Result<()> {
    if let [Outcome { result: Ok(result), is_reached, .. }] = outcomes {
        summary::of_result(result)?;
        if campaign.benchmarks().len() == 1 && *is_reached {
            summary::reproduction(env, result)?;
        }
    }
    for (at, table) in suite::tables(outcomes).iter().enumerate() {
        summary::table(if at == 0 && outcomes.len() > 1 { "" } else { "\n" }, table)?;
    }
    if outcomes.len() > 1 {
        summary::experimental(outcomes)?;
    }
    if let Some(recipe) = campaign.recipe.as_ref().filter(|_| outcomes.iter().any(|o| o.recorded.is_some())) {
        print(format!(
            "\nCheck in the recipe, and build with CC=\"optgym cc\":\n  {}",
            quoted(recipe.path())
        ))?;
    }
    saved.map_or(Ok(()), |path| print(format!("\nTo check it:\n  optgym replay {}", quoted(path))))
}
