use std::path::PathBuf;
use std::process::ExitCode;

use optgym::search::SearchResult;
use optgym::{Env, EnvBuilder, Result, Value};
use serde_json::json;

use crate::args::{COMMAND_LINE, EnvArgs, LoadArgs, SubsetArgs};
use crate::output::{Outputs, ProgramFile, figure, print, print_data, print_table, show_notices};

#[derive(clap::Args)]
pub struct Args {
    /// A source or IR file, a manifest, compile_commands.json#FILE, or a URI such as builtin-v0/json
    #[arg(required_unless_present = COMMAND_LINE, conflicts_with = COMMAND_LINE)]
    benchmark: Option<PathBuf>,

    /// An action to apply, such as --action=-sroa; repeat it for more
    #[arg(long = "action", value_name = "NAME", allow_hyphen_values = true)]
    actions: Vec<String>,

    /// An observation to print after the last action, such as Ir, Ir@main or Diff; repeat it for more
    #[arg(long = "observe", value_name = "NAME")]
    observations: Vec<String>,

    /// The reward to print for each action
    #[arg(long, value_name = "NAME")]
    reward: Option<String>,

    /// Write the optimised program; for LLVM the extension picks .ll, .bc or .o
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,

    /// Save the episode as a result, for `optgym replay`
    #[arg(long, value_name = "FILE")]
    save: Option<PathBuf>,

    /// Print one JSON object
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
    let outputs = Outputs::new([&args.output, &args.save].into_iter().filter_map(Option::as_deref))?;
    let env = args.reward.iter().fold(args.env.builder()?, EnvBuilder::reward).build()?;
    let mut env = args.subset.wrap(env, || args.load.load(args.benchmark.as_deref()))?;
    args.observations.iter().try_for_each(|name| env.base().check_observation(name))?;
    let output = args.output.as_deref().map(|path| ProgramFile::new(&env, path)).transpose()?;
    if args.observations.is_empty() && !args.json && output.is_none() {
        let exact = env.description().observations.iter().filter(|space| space.deterministic);
        let objective = env.description().objectives.first().map(|objective| &objective.observation);
        args.observations
            .extend(exact.map(|space| &space.name).find(|name| Some(*name) == objective).cloned());
    }
    let benchmark = args.load.load(args.benchmark.as_deref())?;
    outputs.spare_benchmark(&benchmark)?;
    env.reset_to(benchmark)?;
    show_notices(&mut env)?;
    output.iter().try_for_each(|output| output.check(&mut env))?;

    let mut steps = Vec::new();
    for name in &args.actions {
        let action = env.action_space().action(name)?;
        steps.push((env.action_space().name_of(&action), env.step(action)?));
    }
    let baseline_gains_nothing = steps.iter().any(|(_, step)| step.baseline_gains_nothing);
    if baseline_gains_nothing {
        eprintln!("notice: the baseline gains nothing here, so rewards are a share of the initial cost");
    }
    let observe = |name: &String| Ok((name.clone(), env.observe(name)?));
    let observations = args.observations.iter().map(observe).collect::<Result<Vec<_>>>()?;
    output.map_or(Ok(()), |output| output.write(&mut env))?;
    if let Some(path) = &args.save {
        SearchResult::save_all(&[SearchResult::of_episode(&mut env, None)?], path)?;
    }

    let reward = |step: &optgym::Step| args.reward.as_ref().map(|_| step.reward);
    if args.json {
        let steps = steps.iter().map(
            |(name, step)| json!({ "action": name, "had_effect": step.had_effect, "reward": reward(step) }),
        );
        print(json!({
            "compiler": env.base().compiler_version()?,
            "steps": steps.collect::<Vec<_>>(),
            "baseline_gains_nothing": baseline_gains_nothing,
            "observations": Value::dict(observations).to_json(),
        }))?;
        return Ok(ExitCode::SUCCESS);
    }
    // Text that is asked for alone is printed alone, so that it can be piped to another tool.
    if let ([(_, Value::String(text))], None) = (&observations[..], &args.reward) {
        return print_data(text.trim_end_matches('\n')).map(|()| ExitCode::SUCCESS);
    }
    let rows = steps.iter().map(|(name, step)| {
        let effect = if step.had_effect { "changed" } else { "no effect" };
        [name.clone(), effect.into()]
            .into_iter()
            .chain(reward(step).map(|r| format!("reward {}", figure(r))))
            .collect()
    });
    print_table("", &rows.collect::<Vec<_>>())?;
    for (name, value) in observations {
        match value {
            Value::String(text) if text.contains('\n') => print(format!("{name}:\n{}", text.trim_end()))?,
            Value::String(text) => print(format!("{name}: {text}"))?,
            Value::ByteTensor(bytes) => print(format!("{name}: {} bytes", bytes.len()))?,
            other => print(format!("{name}: {}", other.to_json()))?,
        }
    }
    Ok(ExitCode::SUCCESS)
}
