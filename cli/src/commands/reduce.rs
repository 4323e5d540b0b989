use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::atomic::Ordering;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressFinish};
use optgym::reduce::{Episode, Failures, Reduced, Reduction};
use optgym::search::SearchResult;
use optgym::{Error, Result};
use serde_json::json;

use crate::args::{EnvArgs, LoadArgs, Words, duration, words};
use crate::output::{complain, one_line, print, print_table, quoted};

const WATCH_INTERVAL: Duration = Duration::from_millis(500);

#[derive(clap::Args)]
pub struct Args {
    /// A saved failure, a folder of them, a file with one result, or a benchmark [default: the failures that
    /// searches have saved in the cache]
    #[arg(value_name = "WHAT")]
    what: Option<PathBuf>,

    /// An action of the episode, for a benchmark; repeat it for more
    #[arg(long = "action", value_name = "NAME", allow_hyphen_values = true)]
    actions: Vec<String>,

    /// An observation to make after the actions, if that is what fails
    #[arg(long, value_name = "NAME")]
    observe: Option<String>,

    /// Your own test, which exits 0 if the optimised program is interesting; its path replaces {} or comes last
    #[arg(long, value_name = "COMMAND", value_parser = words)]
    test: Option<Words>,

    /// The kind of file that the test is given, such as ll, bc or o [default: the environment's IR]
    #[arg(long, value_name = "EXTENSION", requires = "test")]
    test_input: Option<String>,

    /// How long to spend on each program; 0 reduces only the actions
    #[arg(long, default_value = "2m", value_parser = duration)]
    time: Duration,

    /// Stop each reducer after this many candidates
    #[arg(long, value_name = "N")]
    tries: Option<usize>,

    /// Use only this reducer: llvm-reduce or cvise
    #[arg(long, value_name = "NAME")]
    reducer: Option<String>,

    /// The new folder to write [default: reduced, in the failure's folder or this one]
    #[arg(long, short, value_name = "FOLDER")]
    output: Option<PathBuf>,

    /// Keep watching the folder of failures, until Ctrl-C
    #[arg(long, conflicts_with_all = ["output", "actions", "test"])]
    watch: bool,

    /// Print one JSON object for each reduction
    #[arg(long)]
    json: bool,

    #[command(flatten)]
    env: EnvArgs,

    #[command(flatten)]
    load: LoadArgs,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let mut reduction = Reduction::default();
    (reduction.time, reduction.tries, reduction.reducer) = (args.time, args.tries, args.reducer.clone());
    reduction.test = args.test.clone().map_or(Vec::new(), |words| words.0);
    reduction.test_input = args.test_input.clone();
    if args.test.is_some() && reduction.test.is_empty() {
        return Err(Error::invalid("--test takes a command"));
    }
    reduction.check()?;
    super::catch_interrupts(&reduction.interrupt)?;

    let what = args.what.as_deref();
    let is_folder = match what {
        Some(path) => !Episode::is_saved_at(path) && (path.is_dir() || args.watch && !path.exists()),
        None => args.load.command_name().is_none(),
    };
    if is_folder {
        if args.output.is_some() || !args.actions.is_empty() {
            return Err(Error::invalid(
                "--action and --output take one benchmark or failure, not a folder of them",
            ));
        }
        return work_through(&args, &reduction, &Failures::new(what)?);
    } else if args.watch {
        return Err(Error::invalid("--watch takes a folder of failures"));
    }

    let (episode, beside) = episode(&args)?;
    let output = match &args.output {
        Some(path) if path.read_dir().map_or(path.exists(), |mut files| files.next().is_some()) => {
            return Err(Error::invalid(format!("{} is in use; name a new folder", path.display())));
        }
        Some(path) => crate::output::check_folder(&path.with_file_name(".partial")).map(|()| path.clone())?,
        None => {
            let numbered = (2..).map(|number| format!("reduced-{number}"));
            let mut paths = ["reduced".to_owned()].into_iter().chain(numbered).map(|name| beside.join(name));
            paths.find(|path| !path.exists()).expect("the numbers do not end")
        }
    };
    report(&args, &reduce(&reduction, &episode)?, &output).map(|()| ExitCode::SUCCESS)
}

/// The episode that the arguments name, and the folder that its reduction goes in.
fn episode(args: &Args) -> Result<(Episode, PathBuf)> {
    let what = args.what.as_deref();
    let is_result =
        |path: &&Path| path.is_file() && path.extension().is_some_and(|e| e.eq_ignore_ascii_case("json"));
    let (mut episode, beside) = if let Some(path) = what.filter(|path| Episode::is_saved_at(path)) {
        (Episode::load(path)?, if path.is_dir() { path.to_owned() } else { path.with_file_name("") })
    } else if let Some(path) = what.filter(is_result) {
        let [result] = &SearchResult::load_all(path)?[..] else {
            return Err(Error::invalid(format!("{} holds several results; give it one", path.display())));
        };
        let benchmark = result.load_benchmark(&[&path.with_file_name("."), Path::new(".")])?;
        (Episode::from_result(result, benchmark), PathBuf::new())
    } else {
        (Episode::new(&args.env.builder()?.build()?, args.load.load(what)?, Vec::new())?, PathBuf::new())
    };
    episode.actions.extend_from_slice(&args.actions);
    adjust(args, &mut episode);
    Ok((episode, beside))
}

fn adjust(args: &Args, episode: &mut Episode) {
    episode.options.extend(args.env.options.iter().cloned());
    episode.address = args.env.address.clone().or(episode.address.take());
    episode.observation = args.observe.clone().or(episode.observation.take());
}

fn reduce(reduction: &Reduction, episode: &Episode) -> Result<Reduced> {
    let bar = ProgressBar::new_spinner().with_finish(ProgressFinish::AndClear);
    bar.enable_steady_tick(Duration::from_millis(200));
    let reduced = reduction.run(episode, |stage| {
        bar.set_message(format!("{}: {} of {} {}", stage.name, stage.after, stage.before, stage.unit));
    })?;
    reduced.ok_or_else(|| match reduction.test.is_empty() {
        true => Error::invalid("the episode does not crash, time out or give wrong output here"),
        false => Error::invalid("the test does not exit 0 for the episode as it is"),
    })
}

fn work_through(args: &Args, reduction: &Reduction, failures: &Failures) -> Result<ExitCode> {
    let (mut count, mut all_succeeded) = (0, true);
    let is_interrupted = || reduction.interrupt.load(Ordering::Relaxed);
    if args.watch {
        eprintln!("watching {}", failures.path().display());
    }
    while !is_interrupted() {
        let Some(claim) = failures.claim()? else {
            if !args.watch {
                break;
            }
            std::thread::sleep(WATCH_INTERVAL);
            continue;
        };
        count += 1;
        let reduced = Episode::load(claim.path()).and_then(|mut episode| {
            adjust(args, &mut episode);
            reduce(reduction, &episode)
        });
        if let Err(error) = reduced.and_then(|reduced| report(args, &reduced, &claim.output())) {
            complain(&error, format_args!("{}: {error}", claim.path().display()));
            claim.set_aside(&error.to_string())?;
            all_succeeded = false;
        }
    }
    if count == 0 && !args.watch {
        eprintln!("notice: {} holds no failure that is yet to be reduced", failures.path().display());
    }
    Ok(super::exit_code(all_succeeded || args.watch))
}

fn report(args: &Args, reduced: &Reduced, output: &Path) -> Result<()> {
    let script = reduced.write(output)?;
    reduced.notes.iter().for_each(|note| eprintln!("notice: {note}"));
    let Episode { benchmark, symptom, detail, actions, .. } = &reduced.episode;
    if args.json {
        return print(json!({
            "benchmark": benchmark.name(),
            "symptom": symptom,
            "detail": detail,
            "actions": actions,
            "stages": reduced.stages,
            "output": output.to_string_lossy(),
            "script": script.as_deref().map(Path::to_string_lossy),
        }));
    }
    let symptom = symptom.map_or(String::new(), |symptom| format!("{symptom}: "));
    // A kernel's detail begins with its outcome, which may be the symptom again.
    let detail = detail.lines().next().unwrap_or_default().trim_start_matches(&symptom);
    print(format!("{}: {symptom}{detail}", one_line(benchmark.name())))?;
    let stages = reduced.stages.iter().map(|stage| {
        let change = format!("{} to {} {}, in {} tries", stage.before, stage.after, stage.unit, stage.tests);
        vec![stage.name.to_owned(), change + if stage.finished { "" } else { "; stopped at its limit" }]
    });
    let left = vec!["left".into(), if actions.is_empty() { "no action".into() } else { actions.join(" ") }];
    print_table("  ", &stages.chain([left, vec!["folder".into(), quoted(output)]]).collect::<Vec<_>>())?;
    script
        .map_or(Ok(()), |script| print(format!("\nTo see it with stock tools:\n  sh {}\n", quoted(&script))))
}
