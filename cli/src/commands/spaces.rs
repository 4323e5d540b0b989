use std::path::PathBuf;
use std::process::ExitCode;

use optgym::proto::{Formula, ObservationSpace, RewardSpace};
use optgym::{ActionSpace, Env, Result, Space};
use serde_json::json;

use crate::args::EnvArgs;
use crate::output::{print, print_table};

#[derive(clap::Args)]
pub struct Args {
    /// List the actions that this benchmark has, such as the tunables of an OpenCL kernel
    benchmark: Option<PathBuf>,

    /// Print one JSON object
    #[arg(long)]
    json: bool,

    #[command(flatten)]
    env: EnvArgs,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let mut env = args.env.builder()?.build()?;
    args.benchmark.map(|benchmark| env.reset_to(benchmark)).transpose()?;
    let (description, current) = (env.description(), env.action_space());
    let action_spaces = description
        .action_spaces
        .iter()
        .map(|space| if space.name == current.name { current } else { space });
    let objectives: Vec<_> =
        description.objectives.iter().map(|objective| objective.observation.as_str()).collect();
    if args.json {
        let action_spaces: serde_json::Map<_, _> =
            action_spaces.map(|space| (space.name.clone(), action_names(space).into())).collect();
        print(json!({
            "compiler": env.compiler_version()?,
            "action_spaces": action_spaces,
            "default_action_space": env.action_space().name,
            "observations": description.observations.iter().map(|space| &space.name).collect::<Vec<_>>(),
            "rewards": description.rewards.iter().map(|space| &space.name).collect::<Vec<_>>(),
            "objectives": objectives,
        }))?;
        return Ok(ExitCode::SUCCESS);
    }

    for space in action_spaces {
        let default = if space.name == env.action_space().name { ", the default" } else { "" };
        print(format!("Action space {} ({}{default})", space.name, outline(&space.space)))?;
        let mut lines: Vec<String> = Vec::new();
        for name in action_names(space) {
            match lines.last_mut().filter(|line| line.len() + name.len() < 100) {
                Some(line) => *line += &format!("  {name}"),
                None => lines.push(format!("  {name}")),
            }
        }
        lines.iter().try_for_each(print)?;
        print("")?;
    }
    print("Observations")?;
    print_table("  ", &description.observations.iter().map(observation_row).collect::<Vec<_>>())?;
    print("\nRewards")?;
    print_table("  ", &description.rewards.iter().map(reward_row).collect::<Vec<_>>())?;
    print(format!("\nSearch objectives\n  {}", objectives.join("  ")))?;
    Ok(ExitCode::SUCCESS)
}

/// Empty for a space that cannot be listed.
fn action_names(space: &ActionSpace) -> Vec<String> {
    let len = space.space.discrete_len().filter(|&len| len <= 1 << 20).unwrap_or(0);
    (0..len).map(|index| space.name_of(&index.into())).collect()
}

fn outline(space: &Space) -> String {
    match space {
        Space::Bool(_) => "boolean".into(),
        Space::Int(_) => "integer".into(),
        Space::Float(_) | Space::Double(_) => "number".into(),
        Space::String(_) => "string".into(),
        Space::IntBox(bounds) => format!("integers {:?}", bounds.low().shape()),
        Space::FloatBox(bounds) => format!("numbers {:?}", bounds.low().shape()),
        Space::DoubleBox(bounds) => format!("numbers {:?}", bounds.low().shape()),
        Space::ByteBox(_) | Space::ByteSequence(_) => "bytes".into(),
        Space::IntSequence(_) | Space::Permutation { .. } => "integers".into(),
        Space::FloatSequence(_) | Space::DoubleSequence(_) => "numbers".into(),
        Space::StringSequence(_) => "strings".into(),
        Space::List(_) | Space::SpaceSequence { .. } | Space::BytesSequence(_) => "list".into(),
        Space::Dict(_) => "dict".into(),
        Space::Opaque(format) | Space::Custom { type_id: format, .. } => format.clone(),
        other => other.discrete_len().map_or("value".into(), |len| format!("one of {len}")),
    }
}

fn observation_row(space: &ObservationSpace) -> Vec<String> {
    let notes = [(!space.deterministic, "varies"), (space.platform_dependent, "platform dependent")];
    let notes: Vec<_> = notes.iter().filter(|(holds, _)| *holds).map(|(_, note)| *note).collect();
    vec![space.name.clone(), outline(&space.space), notes.join(", ")]
}

fn reward_row(reward: &RewardSpace) -> Vec<String> {
    let cost = &reward.cost;
    let meaning = match &reward.formula {
        Formula::Normalized => format!("gain in {cost}, over its initial value"),
        Formula::GainRatio(baseline) => format!("gain in {cost}, over the gain of {baseline}"),
        Formula::SizeRatio(baseline) => format!("ratio of {baseline} to {cost}"),
        Formula::Saving(baseline) => format!("share of {baseline} saved"),
        _ => format!("gain in {cost}"),
    };
    vec![reward.name.clone(), meaning]
}
