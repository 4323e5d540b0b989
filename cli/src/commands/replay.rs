use std::path::{Path, PathBuf};
use std::process::ExitCode;

use optgym::recipe::{Recorded, Recorder};
use optgym::search::SearchResult;
use optgym::{Benchmark, Env, Error, Result, Verdict};
use serde_json::json;

use crate::args::key_value;
use crate::output::{Outputs, ProgramFile, complain, figure, naming, one_line, print, print_table, saving};

#[derive(clap::Args)]
pub struct Args {
    /// A file of results, as `optgym search` saves or prints them
    #[arg(value_name = "RESULT.json")]
    file: PathBuf,

    /// Apply the actions to this benchmark, in place of the one that was searched
    #[arg(long)]
    benchmark: Option<PathBuf>,

    /// Use the server at HOST:PORT or unix:PATH
    #[arg(long)]
    address: Option<String>,

    /// Change one of the options that the result was made with
    #[arg(long = "option", value_name = "KEY=VALUE", value_parser = key_value)]
    options: Vec<(String, String)>,

    /// Write the optimised program; for LLVM the extension picks .ll, .bc or .o
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,

    /// Put each result that holds in this recipe, for `optgym cc`
    #[arg(long, value_name = "FILE")]
    recipe: Option<PathBuf>,

    /// Print one JSON object for each result
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let results = SearchResult::load_all(&args.file)?;
    if results.len() > 1 && (args.output.is_some() || args.benchmark.is_some()) {
        return Err(Error::invalid("--output and --benchmark take a file with one result"));
    }
    let outputs = Outputs::new([&args.output, &args.recipe].into_iter().filter_map(Option::as_deref))?;
    let recipe = args.recipe.as_ref().map(Recorder::new).transpose()?;
    outputs.spare(&args.file, "the file of results too")?;
    let mut all_hold = true;
    for result in &results {
        if let Err(error) = replay(&args, &outputs, recipe.as_ref(), result) {
            let error = error.context(&result.benchmark);
            complain(&error, naming(&error.to_string(), &result.benchmark));
            all_hold = false;
        }
    }
    Ok(super::exit_code(all_hold))
}

fn replay(args: &Args, outputs: &Outputs<'_>, recipe: Option<&Recorder>, saved: &SearchResult) -> Result<()> {
    let builder = saved.env_builder(args.address.as_deref())?;
    let mut env =
        args.options.iter().fold(builder, |builder, (key, value)| builder.option(key, value)).build()?;
    let output = args.output.as_deref().map(|path| ProgramFile::new(&env, path)).transpose()?;
    let benchmark = match &args.benchmark {
        Some(name) => {
            let mut options = saved.benchmark_options.clone();
            options.directory = None;
            Benchmark::load_with(name, &options)?
        }
        None => saved.load_benchmark(&[&args.file.with_file_name("."), Path::new(".")])?,
    };
    if let Some(output) = &output {
        outputs.spare_benchmark(&benchmark)?;
        env.reset_to(&benchmark)?;
        output.check(&mut env)?;
    }
    let name = one_line(benchmark.name());
    let now = saved.replay(&mut env, &benchmark)?;

    if now.compiler != saved.compiler {
        eprintln!(
            "warning: the result is from compiler version {}, and this is {}",
            saved.compiler, now.compiler
        );
    }
    if !now.same_benchmark {
        eprintln!("warning: {name} is not what was searched: its files or flags have changed");
    }
    let mut fresh = saved.clone();
    fresh.update(&now);
    if args.json {
        let mut object = json!(fresh);
        object["saved_best"] = json!(saved)["best"].take();
        object["same_figure"] = json!(now.same_figure);
        object["same_compiler"] = json!(now.compiler == saved.compiler);
        object["same_benchmark"] = json!(now.same_benchmark);
        print(object)?;
    } else {
        print(format!("{name}: {}", saved.objective))?;
        let rows = [
            ("saved", figure(saved.best)),
            ("replayed", figure(now.best)),
            ("saving", saving(&fresh)),
            ("validated", now.verdict.reason().map_or("yes".into(), |why| format!("no: {why}"))),
        ];
        print_table("  ", &rows.map(|(label, text)| vec![label.to_owned(), text]))?;
    }

    match &now.verdict {
        Verdict::Failed(why) => return Err(Error::invalid(format!("the optimised program is wrong: {why}"))),
        Verdict::NotRun(why) if saved.validated => {
            return Err(Error::invalid(format!("the result was validated, and no longer can be: {why}")));
        }
        _ => {}
    }
    output.map_or(Ok(()), |output| output.write(&mut env))?;
    if now.same_figure == Some(false) {
        return Err(Error::invalid(format!(
            "the replay gives {}, not {}",
            figure(now.best),
            figure(saved.best)
        )));
    }
    let recorded = recipe.map(|recipe| recipe.record_replayed(&benchmark, &fresh)).transpose()?.flatten();
    if let Some(Recorded { plain_bytes, tuned_bytes, note, .. }) = recorded {
        let note = note.map(|note| format!("; {}", one_line(&note))).unwrap_or_default();
        eprintln!("notice: {name}: the build gets {tuned_bytes} bytes, and clang alone {plain_bytes}{note}");
    }
    Ok(())
}
