//! What can be seen of a state, and the rewards and objectives that rest on that.

use optgym_proto::{
    ActionSpace, Baseline, Bounds, Description, Error, Formula, Goal, Objective, ObservationSpace, Opaque,
    Range, Result, RewardSpace, Space, Value, Verdict,
};
use optgym_runtime::execution::Timing;
use optgym_runtime::reduction::Request;
use serde_json::json;

use super::binary::{Shader, histogram, opcode_name};
use super::running::Candidate;
use super::session::Session;
use super::{contract, hoisting, reproducer};
use crate::kernel::Outcome;

const JSON: &str = "json://";
/// Each cost, with the level that a search has to beat. The first is the default objective.
const COSTS: [(&str, &str); 3] = [("size", "Os"), ("instructions", "Os"), ("runtime", "O")];
/// `COST_LEVEL` is the cost under that level alone.
const LEVELS: [&str; 2] = ["Os", "O"];
/// The opcodes of SPIR-V itself are below this. The last element of `opcode_histogram` counts those of extensions.
const CORE_OPCODES: usize = 404;

pub(super) fn describe(action_spaces: Vec<ActionSpace>) -> Description {
    let text = |name| ObservationSpace::new(name, Space::TEXT, "");
    let bytes = |name| ObservationSpace::new(name, Space::BYTES, Vec::<u8>::new());
    let json = |name| ObservationSpace::new(name, Space::Opaque(JSON.into()), Opaque::new(JSON, "{}"));
    let strings =
        |name| ObservationSpace::new(name, Space::StringSequence(Range::at_least(0)), Vec::<String>::new());
    let cost = |name: &str| match name.starts_with("runtime") {
        true => Timing::samples_space(name),
        false => ObservationSpace::new(name, Space::COUNT, 0),
    };
    let counts = Space::IntBox(Bounds::uniform(&[CORE_OPCODES + 1], 0, i64::from(i32::MAX)));
    let observations = vec![
        bytes("binary"),
        text("assembly"),
        ObservationSpace::new("opcode_histogram", counts, vec![0_i64; CORE_OPCODES + 1]),
        json("opcode_counts"),
        json("shader_sizes"),
        ObservationSpace::new("valid", Space::Bool(Range::ANY), false),
        Verdict::observation_space("validation"),
        Outcome::observation_space(),
        json("outputs").nondeterministic().platform_dependent(),
        text("device").platform_dependent(),
        bytes("archive"),
        text("metadata"),
        text("graphs"),
        text("commands").platform_dependent(),
        strings("notices"),
    ];
    let mut description = Description::new(action_spaces, observations);
    for (name, to_beat) in COSTS {
        description.observations.push(cost(name));
        description.rewards.push(RewardSpace::new(name, name, Formula::Gain));
        for baseline in LEVELS.map(|level| format!("{name}_{level}")) {
            description.observations.push(cost(&baseline));
            description.rewards.push(RewardSpace::new(&baseline, name, Formula::GainRatio(baseline.clone())));
        }
        let flag = format!("-{to_beat}");
        let baseline = Baseline::new(&flag, format!("{name}_{to_beat}"), vec![flag.clone()]);
        description.objectives.push(Objective::new(name, Goal::Minimize).with_baseline(baseline));
    }
    description.observations.extend([Verdict::observation_space("Contract"), strings("breaches")]);
    let roles = &mut description.roles;
    (roles.validation, roles.reproduction) = (Some("validation".into()), Some("commands".into()));
    roles.notices = Some("notices".into());
    let outputs = [("spv", "binary"), ("spvasm", "assembly"), ("tcm", "archive")];
    roles.outputs = outputs.map(|(extension, name)| (extension.into(), name.into())).into();
    description
}

pub(super) fn observe(session: &Session, name: &str) -> Result<Value> {
    let Session { spirv, input, timing, .. } = session;
    let (name, shaders) = match name.rsplit_once('_') {
        Some((cost, level)) if LEVELS.contains(&level) => {
            let stock =
                input.shaders.iter().map(|shader| spirv.optimise(input, shader, &format!("-{level}")));
            (cost, &stock.collect::<Result<Vec<_>>>()?)
        }
        _ => (name, &session.shaders),
    };
    let candidate = Candidate { spirv, input, shaders };
    let json = |json: serde_json::Value| Opaque::new(JSON, json.to_string()).into();
    let module = || input.module().ok_or_else(|| Error::unsupported("the benchmark is not a Taichi module"));
    Ok(match name {
        "binary" => match &shaders[..] {
            [only] => only.bytes.to_vec().into(),
            _ => return Err(Error::unsupported("the module has several shaders; write it as a .tcm")),
        },
        "assembly" => {
            let listing = |(shader, name): (&Shader, _)| match spirv.tools.disassemble(shader)? {
                text if shaders.len() > 1 => Ok(format!("; {name}.spv\n{text}")),
                text => Ok(text),
            };
            shaders.iter().zip(&input.names).map(listing).collect::<Result<Vec<_>>>()?.join("\n").into()
        }
        "opcode_histogram" => {
            let mut counts = vec![0_i64; CORE_OPCODES + 1];
            for (opcode, count) in histogram(shaders) {
                counts[CORE_OPCODES.min(opcode as usize)] += count as i64;
            }
            counts.into()
        }
        "opcode_counts" => {
            json(histogram(shaders).into_iter().map(|(op, count)| (opcode_name(op), count)).collect())
        }
        "shader_sizes" => {
            json(input.names.iter().zip(shaders).map(|(name, one)| (name, json!(one.bytes.len()))).collect())
        }
        "size" => shaders.iter().map(|shader| shader.bytes.len()).sum::<usize>().into(),
        "instructions" => shaders.iter().map(Shader::instructions_in_functions).sum::<usize>().into(),
        "valid" => spirv.first_fault(input, shaders)?.is_none().into(),
        "validation" => validate(session, candidate)?.into(),
        "Contract" => contract::verdict(spirv, input, shaders)?.into(),
        "breaches" => contract::breaches(spirv, input, shaders)?.into(),
        "outcome" => candidate.check()?.map_or_else(|failure| failure.outcome, |()| Outcome::Pass).into(),
        "outputs" => json(candidate.outputs()?),
        "runtime" => candidate.time(timing)?.into(),
        "device" => spirv.device.name()?.into(),
        "archive" => module()?.to_archive(shaders.iter().map(|shader| &shader.bytes))?.into(),
        "metadata" => module()?.metadata.to_json().into(),
        "graphs" => module()?.graphs.to_json().into(),
        "commands" => reproducer::script(session, &Request::default())?.into(),
        "notices" => input.notices.clone().into(),
        other => unreachable!("{other} was not described"),
    })
}

/// The verdict of a run, unless a check that needs none fails.
fn validate(session: &Session, candidate: Candidate<'_>) -> Result<Verdict> {
    let verdict = candidate.validate()?;
    if let Verdict::Failed(_) = verdict {
        return Ok(verdict);
    } else if let Verdict::NotRun(why) = &verdict
        && let Some(how) = hoisting::find(session)?
    {
        return Ok(Verdict::Failed(format!("{how}, and no run can clear it: {why}")));
    }
    let contract = contract::verdict(candidate.spirv, candidate.input, candidate.shaders)?;
    Ok(if contract == Verdict::Passed { verdict } else { contract })
}
