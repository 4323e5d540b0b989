//! What can be seen of a state, and the rewards and objectives that rest on that.

use optgym_proto::{
    Baseline, Bounds, Error, Formula, Goal, Objective, ObservationSpace, Opaque, Range, Result, RewardSpace,
    Space, Value, Verdict,
};
use optgym_runtime::Observations;
use optgym_runtime::execution::Timing;

use super::binary::{Shader, histogram, opcode_name};
use super::running::Candidate;
use super::session::Session;
use super::taichi::Module;
use super::{contract, hoisting, reproducer};
use crate::kernel::Outcome;

const JSON: &str = "json://";

/// A figure to make small, which has baselines and rewards.
struct Cost {
    name: &'static str,
    /// The level that a search has to beat.
    to_beat: &'static str,
    space: fn(&str) -> ObservationSpace,
    measure: fn(&Session, &[Shader]) -> Result<Value>,
}

/// The first is the default objective.
const COSTS: [Cost; 3] = [
    Cost {
        name: "size",
        to_beat: "Os",
        space: count,
        measure: |_, shaders| Ok(shaders.iter().map(|shader| shader.bytes.len()).sum::<usize>().into()),
    },
    Cost {
        name: "instructions",
        to_beat: "Os",
        space: count,
        measure: |_, shaders| Ok(shaders.iter().map(Shader::instructions_in_functions).sum::<usize>().into()),
    },
    Cost {
        name: "runtime",
        to_beat: "O",
        space: Timing::samples_space,
        measure: |session, shaders| {
            Ok(Candidate { shaders, ..candidate(session) }.time(&session.timing)?.into())
        },
    },
];
/// `COST_LEVEL` is the cost under that level alone.
const LEVELS: [&str; 2] = ["Os", "O"];
/// The opcodes of SPIR-V itself are below this. The last element of `opcode_histogram` counts those of extensions.
const CORE_OPCODES: usize = 404;

pub(super) fn all() -> Observations<Session> {
    let text = |name| ObservationSpace::new(name, Space::TEXT, "");
    let bytes = |name| ObservationSpace::new(name, Space::BYTES, Vec::<u8>::new());
    let json = |name| ObservationSpace::new(name, Space::Opaque(JSON.into()), Opaque::new(JSON, "{}"));
    let strings =
        |name| ObservationSpace::new(name, Space::StringSequence(Range::at_least(0)), Vec::<String>::new());
    let counts = Space::IntBox(Bounds::uniform(&[CORE_OPCODES + 1], 0, i64::from(i32::MAX)));

    let mut all = Observations::<Session>::default();
    all.add(bytes("binary"), |session| match &session.shaders[..] {
        [only] => Ok(only.bytes.to_vec()),
        _ => Err(Error::unsupported("the module has several shaders; write it as a .tcm")),
    });
    all.add(text("assembly"), |Session { spirv, input, shaders, .. }| {
        let listing = |(shader, name): (&Shader, _)| match spirv.tools.disassemble(shader)? {
            text if shaders.len() > 1 => Ok(format!("; {name}.spv\n{text}")),
            text => Ok(text),
        };
        Ok(shaders.iter().zip(&input.names).map(listing).collect::<Result<Vec<_>>>()?.join("\n"))
    });
    all.add(ObservationSpace::new("opcode_histogram", counts, vec![0_i64; CORE_OPCODES + 1]), |session| {
        let mut counts = vec![0_i64; CORE_OPCODES + 1];
        for (opcode, count) in histogram(&session.shaders) {
            counts[CORE_OPCODES.min(opcode as usize)] += count as i64;
        }
        Ok(counts)
    });
    all.add(json("opcode_counts"), |Session { shaders, .. }| {
        Ok(opaque(histogram(shaders).into_iter().map(|(op, count)| (opcode_name(op), count)).collect()))
    });
    all.add(json("shader_sizes"), |Session { input, shaders, .. }| {
        Ok(opaque(input.names.iter().zip(shaders).map(|(name, one)| (name, one.bytes.len())).collect()))
    });
    all.add(ObservationSpace::new("valid", Space::Bool(Range::ANY), false), |session| {
        Ok(session.spirv.first_fault(&session.input, &session.shaders)?.is_none())
    });
    all.add(Verdict::observation_space("validation"), |session| validate(session));
    all.add(Outcome::observation_space(), |session| {
        Ok(candidate(session).check()?.map_or_else(|failure| failure.outcome, |()| Outcome::Pass))
    });
    all.add(json("outputs").nondeterministic().platform_dependent(), |session| {
        candidate(session).outputs().map(opaque)
    });
    all.add(text("device").platform_dependent(), |session| session.spirv.device.name());
    all.add(bytes("archive"), |session| {
        module(session)?.to_archive(session.shaders.iter().map(|shader| &shader.bytes))
    });
    all.add(text("metadata"), |session| Ok(module(session)?.metadata.to_json()));
    all.add(text("graphs"), |session| Ok(module(session)?.graphs.to_json()));
    all.add(text("commands").platform_dependent(), |session| {
        reproducer::script(session, &Default::default())
    });
    all.add(strings("notices"), |session| Ok(session.input.notices.clone()));
    COSTS.into_iter().for_each(|cost| add_cost(&mut all, cost));
    all.add(Verdict::observation_space("Contract"), |Session { spirv, input, shaders, .. }| {
        contract::verdict(spirv, input, shaders)
    });
    all.add(strings("breaches"), |Session { spirv, input, shaders, .. }| {
        contract::breaches(spirv, input, shaders)
    });

    let roles = &mut all.description_mut().roles;
    (roles.validation, roles.reproduction) = (Some("validation".into()), Some("commands".into()));
    roles.notices = Some("notices".into());
    let outputs = [("spv", "binary"), ("spvasm", "assembly"), ("tcm", "archive")];
    roles.outputs = outputs.map(|(extension, name)| (extension.into(), name.into())).into();
    all.add_action_descriptions(|Session { spirv, .. }| {
        let help = spirv.tools.ask("--help")?;
        Ok(spirv.actions[1]
            .iter()
            .map(|flag| (flag.clone(), super::passes::description(&help, flag)))
            .collect())
    });
    all
}

fn add_cost(all: &mut Observations<Session>, Cost { name, to_beat, space, measure }: Cost) {
    all.add(space(name), move |session| measure(session, &session.shaders));
    all.description_mut().rewards.push(RewardSpace::new(name, name, Formula::Gain));
    for level in LEVELS {
        let (stock, flag) = (format!("{name}_{level}"), format!("-{level}"));
        all.add(space(&stock), move |session| {
            let Session { spirv, input, .. } = &*session;
            let shaders = input.shaders.iter().map(|shader| spirv.optimise(input, shader, &flag));
            measure(session, &shaders.collect::<Result<Vec<_>>>()?)
        });
        all.description_mut().rewards.push(RewardSpace::new(&stock, name, Formula::GainRatio(stock.clone())));
    }
    let flag = format!("-{to_beat}");
    let baseline = Baseline::new(&flag, format!("{name}_{to_beat}"), vec![flag.clone()]);
    all.description_mut().objectives.push(Objective::new(name, Goal::Minimize).with_baseline(baseline));
}

fn count(name: &str) -> ObservationSpace {
    ObservationSpace::new(name, Space::COUNT, 0)
}

fn opaque(json: serde_json::Value) -> Opaque {
    Opaque::new(JSON, json.to_string())
}

fn candidate(Session { spirv, input, shaders, .. }: &Session) -> Candidate<'_> {
    Candidate { spirv, input, shaders }
}

fn module(session: &Session) -> Result<&Module> {
    session.input.module().ok_or_else(|| Error::unsupported("the benchmark is not a Taichi module"))
}

/// The verdict of a run, unless a check that needs none fails.
fn validate(session: &Session) -> Result<Verdict> {
    let verdict = candidate(session).validate()?;
    if let Verdict::Failed(_) = verdict {
        return Ok(verdict);
    } else if let Verdict::NotRun(why) = &verdict
        && let Some(how) = hoisting::find(session)?
    {
        return Ok(Verdict::Failed(format!("{how}, and no run can clear it: {why}")));
    }
    let contract = contract::verdict(&session.spirv, &session.input, &session.shaders)?;
    Ok(if contract == Verdict::Passed { verdict } else { contract })
}
