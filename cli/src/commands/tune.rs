use std::io::IsTerminal;
use std::num::NonZero;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use optgym::Result;
use optgym::search::Budget;
use optgym::tune::{Allowance, Checked, Event, Figure, Objective, Speed, Strategy, Tune, Tuned};
use optgym_service::process::shell_line;

use crate::args::duration;
use crate::output::{check_folder, one_line, print, print_table};

/// Where there is no terminal for a bar, a line of progress comes this often.
const BETWEEN_LINES: Duration = Duration::from_secs(15);
/// The report and the JSON have all the choices of a step.
const NAMED_CHOICES: usize = 4;

#[derive(clap::Args)]
#[command(after_help = "Examples:\n  \
    optgym tune --artifact app.elf --test \"qemu-arm {}\" -- make -B CC=\"optgym cc arm-none-eabi-gcc\"\n  \
    optgym tune --artifact target/release/app -- cargo build --release\n  \
    optgym tune --artifact app --objective speed --run \"{} input.txt\" -- make -B CC=\"optgym cc clang\"\n  \
    optgym tune --check --max-bytes 32768 -- make -B CC=\"optgym cc arm-none-eabi-gcc\"")]
pub struct Args {
    /// The build's command, after --; it compiles and links through `optgym cc`, or it is cargo's
    #[arg(last = true, required = true, value_name = "BUILD")]
    build: Vec<String>,

    /// The program or shared library that the build links
    #[arg(long, value_name = "FILE", required_unless_present = "check")]
    artifact: Option<PathBuf>,

    /// What to make better: the artifact's loaded bytes, or the time of its workloads
    #[arg(long, value_name = "NAME", default_value = "size", value_parser = ["size", "speed"])]
    objective: String,

    /// A shell command that passes by exit status 0; {} is a candidate's path, and without it the candidate is put in
    /// the artifact's place
    #[arg(long, value_name = "COMMAND")]
    test: Option<String>,

    /// A workload: a shell command that is timed, and whose output is compared; {} is as for --test; it can be repeated
    #[arg(long, value_name = "COMMAND")]
    run: Vec<String>,

    /// A workload that the search does not see, and that gives the result; it can be repeated
    #[arg(long, value_name = "COMMAND")]
    held_out: Vec<String>,

    /// The most loaded bytes that the artifact may have
    #[arg(long, value_name = "N")]
    max_bytes: Option<u64>,

    /// For size, how much slower the workloads may become, such as 5%
    #[arg(long, value_name = "PERCENT", value_parser = percentage)]
    max_slowdown: Option<f64>,

    /// For speed, take these too, which are otherwise only advice
    #[arg(long, value_name = "NAME", value_delimiter = ',', value_parser = ["newer-cpu", "fast-math", "bolt"])]
    allow: Vec<String>,

    /// For speed, how to search; random is there to be compared with
    #[arg(long, value_name = "NAME", default_value = "auto", value_parser = ["auto", "random"])]
    strategy: String,

    /// How long to take for the whole project, beyond its two builds
    #[arg(long, default_value = "5m", value_parser = duration)]
    time: Duration,

    /// Stop after this many trials instead, or for speed timed runs; for size, the recipe is then repeatable
    #[arg(long, value_name = "N", conflicts_with = "time")]
    steps: Option<u64>,

    /// How many cores to use [default: all]
    #[arg(long, short, value_name = "N")]
    jobs: Option<NonZero<u16>>,

    /// The seed of the random choices
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,

    /// Leave alone the sources that match, such as startup.c or 'crypto/*'
    #[arg(long, value_name = "GLOB")]
    exclude: Vec<String>,

    /// Use passes and options that the stock compiler never does too; they are the likeliest to make a program wrong
    #[arg(long)]
    experimental: bool,

    /// Choose only flags for the compiler and the linker, which need no optgym in the build
    #[arg(long)]
    flags_only: bool,

    /// The recipe to go on from, and to write [default: optgym-recipe.toml]
    #[arg(long, value_name = "FILE")]
    recipe: Option<PathBuf>,

    /// Write a page with the sections and symbols that changed, what was validated, and the advice
    #[arg(long, value_name = "FILE.html")]
    report: Option<PathBuf>,

    /// Print the result as JSON
    #[arg(long)]
    json: bool,

    /// Build with the recipe and search nothing; fail if it is missing, unused or cannot be applied, or the test fails
    #[arg(long, conflicts_with_all = ["time", "steps", "exclude", "experimental", "flags_only", "report", "run", "held_out", "max_slowdown", "allow"])]
    check: bool,
}

fn percentage(text: &str) -> Result<f64, String> {
    let number = text.strip_suffix('%').and_then(|number| number.trim().parse::<f64>().ok());
    number
        .filter(|number| *number >= 0.0)
        .map(|number| number / 100.0)
        .ok_or("expected a share such as 5%".into())
}

pub fn run(args: Args) -> Result<ExitCode> {
    let mut tune = Tune::new(args.build);
    (tune.artifact, tune.test, tune.recipe, tune.exclude) =
        (args.artifact, args.test, args.recipe, args.exclude);
    (tune.seed, tune.experimental, tune.flags_only) = (args.seed, args.experimental, args.flags_only);
    (tune.run, tune.held_out, tune.max_bytes, tune.max_slowdown) =
        (args.run, args.held_out, args.max_bytes, args.max_slowdown);
    tune.objective = args.objective.parse::<Objective>()?;
    tune.allow = args.allow.iter().map(|name| name.parse::<Allowance>()).collect::<Result<_>>()?;
    tune.strategy = if args.strategy == "random" { Strategy::Random } else { Strategy::Auto };
    tune.budget = args.steps.map_or(Budget::Time(args.time), Budget::Steps);
    tune.jobs = args.jobs.map_or(tune.jobs, |jobs| jobs.get().into());
    args.report.iter().chain(&tune.recipe).try_for_each(|path| check_folder(path))?;
    crate::signals::catch_interrupts(&tune.interrupt)?;

    if args.check {
        let checked = tune.check(display())?;
        if args.json { print(checked.to_json()) } else { print_checked(&checked) }?;
        return Ok(ExitCode::SUCCESS);
    }
    let tuned = tune.run(display())?;
    args.report.map_or(Ok(()), |path| tuned.write_report(path))?;
    if args.json { print(tuned.to_json()) } else { print_tuned(&tuned) }?;
    if tune.recipe.is_some() && !tuned.recipe.ends_with(optgym::recipe::FILE_NAME) {
        eprintln!(
            "notice: a build finds this recipe only with {}={}",
            optgym::recipe::VARIABLE,
            shell_line([tuned.recipe.to_string_lossy()])
        );
    }
    Ok(ExitCode::SUCCESS)
}

fn display() -> impl FnMut(Event) {
    let style =
        ProgressStyle::with_template("[{bar:24}] {elapsed} {wide_msg}").expect("the template is valid");
    let bar =
        ProgressBar::new(1000).with_style(style.progress_chars("=> ")).with_finish(ProgressFinish::AndClear);
    bar.enable_steady_tick(Duration::from_millis(250));
    let (is_terminal, mut last_line) = (std::io::stderr().is_terminal(), Instant::now());
    move |event| match event {
        Event::Notice(text) => bar.suspend(|| eprintln!("notice: {text}")),
        Event::Stage(text) if is_terminal => bar.set_message(text),
        Event::Stage(text) => eprintln!("{text}"),
        Event::Progress { fraction, steps, stock, best, speedup, .. } => {
            let saving = 100.0 * (1.0 - best as f64 / stock as f64);
            let text = match speedup {
                Some(speedup) => format!("{steps} steps, perhaps {speedup:.2} times as fast as stock"),
                None => format!("{steps} steps, {best} bytes, {saving:.1}% less than stock"),
            };
            if !is_terminal && last_line.elapsed() >= BETWEEN_LINES {
                last_line = Instant::now();
                eprintln!("{:3.0}%: {text}", 100.0 * fraction);
            }
            bar.set_position((fraction * 1000.0) as u64);
            bar.set_message(text);
        }
        _ => {}
    }
}

fn row(name: &str, text: impl Into<String>) -> Vec<String> {
    vec![name.into(), text.into()]
}

fn shown(recipe: &std::path::Path) -> String {
    let here = std::env::current_dir().unwrap_or_default();
    recipe.strip_prefix(here).unwrap_or(recipe).display().to_string()
}

fn speed_rows(speed: &Speed) -> Vec<Vec<String>> {
    let ratio = |speedup: f64, [low, high]: [f64; 2]| format!("{speedup:.3}x ({low:.3} to {high:.3})");
    let overall = match speed.interval {
        [1.0, 1.0] => "none could be shown, so the build stays as it was".into(),
        interval => format!("{} at 95%, in {} fresh pairs", ratio(speed.speedup, interval), speed.pairs),
    };
    let mut rows = vec![row("speed-up", overall)];
    for each in speed.workloads.iter().filter(|_| speed.workloads.len() > 1) {
        let [stock, best] = [each.stock_seconds, each.best_seconds].map(Figure::Seconds);
        let text =
            format!("{}, {stock} to {best}: {}", ratio(each.speedup, each.interval), one_line(&each.command));
        rows.push(row(if each.held_out { "held out" } else { "workload" }, text));
    }
    for each in &speed.contributions {
        let removed = each.removed.iter().map(|choice| format!("without {choice}"));
        let choices: Vec<_> = each.added.iter().cloned().chain(removed).collect();
        let (named, rest) = choices.split_at(choices.len().min(NAMED_CHOICES));
        let more = if rest.is_empty() { String::new() } else { format!(", and {} more", rest.len()) };
        rows.push(row("step", format!("{:.2}x from {}{more}", each.speedup, named.join(", "))));
    }
    rows
}

fn print_tuned(tuned: &Tuned) -> Result<()> {
    let name = one_line(&tuned.artifact.to_string_lossy());
    print(format!("{name}: {}, {} steps in {:.1} s", tuned.objective, tuned.steps, tuned.seconds))?;
    let (stock, best) = (tuned.stock_bytes, tuned.best_bytes);
    let mut rows = vec![row("stock", tuned.stock.to_string()), row("best", tuned.best.to_string())];
    rows.push(match tuned.stock {
        Figure::Bytes(_) => {
            row("saving", format!("{} bytes, {:.1}% against stock", stock - best, 100.0 * tuned.saving()))
        }
        _ => row("size", format!("{best} bytes, from {stock}")),
    });
    rows.extend(tuned.speed.iter().flat_map(speed_rows));
    rows.extend([
        row(
            "validated",
            tuned.not_validated_because.as_ref().map_or("yes".into(), |why| format!("no: {why}")),
        ),
        row("recipe", shown(&tuned.recipe)),
    ]);
    for (name, flags) in [("compile flags", &tuned.compile_flags), ("link flags", &tuned.link_flags)] {
        rows.extend(
            flags
                .as_ref()
                .map(|flags| row(name, if flags.is_empty() { "none".into() } else { shell_line(flags) })),
        );
    }
    rows.extend(tuned.banned.iter().map(|choice| row("banned", choice)));
    for advice in &tuned.advice {
        let flags = shell_line(&advice.flags);
        let gain = match advice.speedup {
            Some(speedup) => format!("be {speedup:.2} times as fast again"),
            None => format!("save {} bytes more", advice.saves.unwrap_or_default()),
        };
        let allow =
            advice.allow.as_ref().map(|name| format!("; --allow {name} takes it")).unwrap_or_default();
        rows.push(row("advice", format!("{flags} would {gain}, and give up {}{allow}", advice.gives_up)));
    }
    print_table("  ", &rows)
}

fn print_checked(checked: &Checked) -> Result<()> {
    print(format!("{}: every entry was applied", one_line(&shown(&checked.recipe))))?;
    let size = checked
        .artifact
        .as_ref()
        .zip(checked.best)
        .map(|(path, bytes)| row("artifact", format!("{}, {bytes} bytes", shown(path))));
    let validated =
        if checked.validated { "yes" } else { "no: no test that runs its code has passed on these bytes" };
    print_table("  ", &size.into_iter().chain([row("validated", validated)]).collect::<Vec<_>>())
}
