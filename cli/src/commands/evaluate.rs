use std::num::NonZero;
use std::path::PathBuf;
use std::process::ExitCode;

use optgym::recipe::Recorder;
use optgym::search::{Search, SearchResult};
use optgym::suite::{self, Campaign, Columns, Outcome};
use optgym::{Env, Error, Policy, Result};

use super::search::{progress::Display, summary};
use crate::args::{COMMAND_LINE, EnvArgs, LoadArgs};
use crate::output::{Outputs, complain, one_line, print, quoted};

#[derive(clap::Args)]
pub struct Args {
    /// Source or IR files, manifests, folders, corpora, compile_commands.json, datasets, or URIs
    #[arg(required_unless_present_any = [COMMAND_LINE, "recipe"], value_name = "BENCHMARK")]
    benchmarks: Vec<PathBuf>,

    /// A policy's file, or builtin for the inlining policy that comes with optgym. It picks the environment
    #[arg(long, value_name = "FILE")]
    policy: PathBuf,

    /// The observation to report [default: the environment's first objective]
    #[arg(long, value_name = "OBSERVATION")]
    objective: Option<String>,

    /// How many benchmarks to play at once [default: one for each core]
    #[arg(long, short, value_name = "N")]
    jobs: Option<NonZero<u16>>,

    /// Print one JSON object for each benchmark
    #[arg(long)]
    json: bool,

    /// Write a row for each benchmark
    #[arg(long, value_name = "FILE")]
    csv: Option<PathBuf>,

    /// Save the results, for `optgym replay`
    #[arg(long, value_name = "FILE")]
    save: Option<PathBuf>,

    /// Name the policy in this recipe, so that `optgym cc` applies it to every file
    #[arg(long, value_name = "FILE")]
    recipe: Option<PathBuf>,

    #[command(flatten)]
    env: EnvArgs,

    #[command(flatten)]
    load: LoadArgs,
}

pub fn run(mut args: Args) -> Result<ExitCode> {
    let outputs =
        Outputs::new([&args.csv, &args.save, &args.recipe].into_iter().filter_map(Option::as_deref))?;
    outputs.spare(&args.policy, "the policy too")?;
    let (policy, recipe) =
        (Policy::load(&args.policy)?, args.recipe.as_ref().map(Recorder::new).transpose()?);
    let builder = args.env.builder_or(policy.env())?;
    let mut env = builder.clone().build()?;
    policy.check(&env)?;

    let mut search = Search::default();
    (search.objective, search.jobs) = (args.objective.clone(), args.jobs.map(|jobs| jobs.get().into()));
    if search.is_measured(&env)? {
        args.load.prefer_speed();
    }
    let names: Vec<_> = args.benchmarks.iter().cloned().chain(args.load.command_name()).collect();
    let mut campaign = Campaign::new(search, &names, args.load.options())?;
    outputs.spare_all(campaign.benchmarks(), &args.load.options())?;
    (campaign.policy, campaign.save) = (Some(policy.clone()), args.save.clone());

    super::catch_interrupts(&campaign.search.interrupt)?;
    let count = campaign.benchmarks().len();
    let display = Display::new(count, args.json);
    let another = || Ok(Box::new(builder.clone().build()?) as Box<dyn Env>);
    let outcomes = campaign.run(&mut env, another, |event| display.show(event))?;
    display.finish()?;
    if !args.json {
        summarise(&outcomes)?;
    }
    args.csv.iter().try_for_each(|path| suite::write_csv(&outcomes, Columns::Full, path))?;

    let is_sound = |outcome: &Outcome| {
        let wrong = outcome.result.iter().filter(|result| result.rejected > 0);
        let why = wrong.filter_map(|result| result.not_validated_because.as_ref()).next();
        let error = why.map(|why| {
            Error::invalid(format!("{}: the program is wrong: {why}", one_line(&outcome.benchmark)))
        });
        error.inspect(|error| complain(error, error));
        why.is_none() && outcome.result.is_ok() && outcome.errors.is_empty()
    };
    let succeeded = outcomes.iter().filter(|outcome| is_sound(outcome)).count() == count;
    match recipe {
        Some(recipe) if succeeded => {
            recipe.record_policy(&policy)?;
            eprintln!("Check in {}, and build with -Oz and CC=\"optgym cc\"", quoted(recipe.path()));
        }
        Some(recipe) => eprintln!("notice: {} was left as it is", quoted(recipe.path())),
        None => {}
    }
    Ok(super::exit_code(succeeded))
}

fn summarise(outcomes: &[Outcome]) -> Result<()> {
    if let [Outcome { result: Ok(result), .. }] = outcomes {
        return summary::of_result(result);
    }
    for (at, table) in suite::tables(outcomes).iter().enumerate() {
        summary::table(if at == 0 { "" } else { "\n" }, table)?;
    }
    let savings: Vec<_> =
        outcomes.iter().flat_map(|outcome| &outcome.result).map(SearchResult::saving).collect();
    let [better, worse] =
        [1.0, -1.0].map(|sign| savings.iter().filter(|&saving| sign * saving > 0.0).count());
    match savings.len() {
        0 => Ok(()),
        all => print(format!(
            "\nOf {all} benchmarks, {better} are better than their baseline, and {worse} worse."
        )),
    }
}
