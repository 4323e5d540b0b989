//! An episode of `gpu-codegen-v0`.

use std::sync::Arc;

use optgym_llvm::library::{Action, Cursor, Runner, counts};
use optgym_proto::{Hints, ObservationSpace, Range, Result, Space, Value};
use optgym_runtime::{Answer, CompilationSession, Effect};

use super::back::{Built, Usage};
use super::input::{Input, check_kernels};
use super::{Codegen, passes};
use crate::kernel::run::Run;

/// Each has an observation of the state, and one with this after its name for the baseline.
pub(super) const FIGURES: [&str; 4] = ["code_size", "registers", "spills", "occupancy"];
pub(super) const OF_BASELINE: &str = "_O3";

fn fields(usage: &Usage) -> [(&'static str, i64); 7] {
    [
        ("code_size", usage.code_size),
        ("registers", usage.registers),
        ("scalar_registers", usage.scalar_registers),
        ("spills", usage.spills),
        ("occupancy", usage.occupancy),
        ("stack_bytes", usage.stack_bytes),
        ("local_bytes", usage.local_bytes),
    ]
}

pub(super) fn observation_spaces() -> Vec<ObservationSpace> {
    let names =
        ["", OF_BASELINE].into_iter().flat_map(|suffix| FIGURES.map(|figure| format!("{figure}{suffix}")));
    let mut spaces: Vec<_> = names.map(|name| ObservationSpace::new(name, Space::COUNT, 0_i64)).collect();
    let counts = fields(&Usage::default()).map(|(key, _)| (key.to_owned(), Space::COUNT));
    let item = Box::new(Space::Dict(counts.into_iter().chain([("name".into(), Space::TEXT)]).collect()));
    let file = |name| ObservationSpace::new(name, Space::BYTES, Vec::<u8>::new());
    spaces.extend([
        ObservationSpace::new(
            "kernels",
            Space::SpaceSequence { length: Range::at_least(0), item },
            Value::List(Vec::new()),
        ),
        ObservationSpace::new("ir", Space::TEXT, ""),
        ObservationSpace::new("assembly", Space::TEXT, ""),
        file("bitcode"),
        file("code_object"),
        counts::autophase_space(),
        ObservationSpace::new("device", Space::TEXT, "").nondeterministic().platform_dependent(),
    ]);
    spaces.extend(Run::observation_spaces());
    let mut baseline = spaces.iter().find(|space| space.name == "runtime").cloned();
    baseline.iter_mut().for_each(|space| space.name += OF_BASELINE);
    spaces.into_iter().chain(baseline).collect()
}

pub(super) struct Session {
    pub env: Arc<Codegen>,
    pub input: Arc<Input>,
    pub cursor: Cursor,
    /// The latest run of this state.
    pub last: Option<Arc<Run>>,
}

impl Codegen {
    /// The state's code, which is refused if a kernel has lost its own.
    pub(super) fn built(&self, input: &Input, cursor: &mut Cursor) -> Result<Arc<Built>> {
        self.built.get_or_try(input.key.then(cursor.key()), || {
            check_kernels(&cursor.ir()?, &input.kernels)?;
            let built = self.build(&cursor.bitcode()?, &self.target)?;
            input.usages(&built)?;
            Ok((built.clone(), built.weight()))
        })
    }

    /// Of several kernels, the worst counts.
    fn figure(&self, name: &str, input: &Input, cursor: &mut Cursor) -> Result<Value> {
        if name == "runtime" {
            return self.run_state(input, cursor)?.observe(name);
        }
        let built = self.built(input, cursor)?;
        let usages = input.usages(&built)?.into_iter().map(|(_, usage)| usage);
        let figure = match name {
            "registers" => usages.map(|usage| usage.registers).max(),
            "spills" => Some(usages.map(|usage| usage.spills).sum()),
            "occupancy" => usages.map(|usage| usage.occupancy).min(),
            _ => Some(built.code_size),
        };
        Ok(figure.unwrap_or_default().into())
    }
}

impl CompilationSession for Session {
    fn apply(&mut self, action: &Value) -> Result<Effect> {
        let action = match action {
            Value::String(pipeline) => Action::pipeline(pipeline, Runner::Worker),
            other => self.env.actions[i64::try_from(other.clone())? as usize].1.clone(),
        };
        self.last = None;
        self.cursor.apply(&action).map(Effect::new)
    }

    fn observe(&mut self, name: &str) -> Result<Value> {
        let Self { env, input, cursor, last } = self;
        if let Some(figure) = name.strip_suffix(OF_BASELINE) {
            let mut stock = cursor.restarted();
            stock.apply(env.baseline())?;
            return env.figure(figure, input, &mut stock);
        }
        Ok(match name {
            _ if FIGURES.contains(&name) => env.figure(name, input, cursor)?,
            "kernels" => {
                let entry = |(name, usage): (&str, Usage)| {
                    let figures = fields(&usage).map(|(key, figure)| (key, figure.into()));
                    Value::dict(figures.into_iter().chain([("name", name.into())]))
                };
                Value::List(input.usages(&*env.built(input, cursor)?)?.into_iter().map(entry).collect())
            }
            "ir" => cursor.ir()?.into(),
            "assembly" => {
                check_kernels(&cursor.ir()?, &input.kernels)?;
                String::from_utf8_lossy(&env.assembly(&cursor.bitcode()?, &env.target)?).into_owned().into()
            }
            "bitcode" => cursor.bitcode()?.into(),
            "code_object" => env.built(input, cursor)?.object.clone().into(),
            "Autophase" => counts::autophase(cursor)?,
            "device" => env.device.name()?.into(),
            _ => {
                let known = last.clone().filter(|_| name != "runtime");
                let run = known.map_or_else(|| env.run_state(input, cursor).map(Arc::new), Ok);
                return Run::or_not_run(name, run.map(|run| last.insert(run).observe(name)));
            }
        })
    }

    fn fork(&mut self) -> Option<Box<dyn CompilationSession>> {
        let (env, input, last) = (self.env.clone(), self.input.clone(), self.last.clone());
        Some(Box::new(Self { env, input, cursor: self.cursor.fork(), last }))
    }

    fn undo(&mut self, actions: usize) -> bool {
        self.cursor.undo(actions);
        self.last = None;
        true
    }

    fn parameter(&mut self, key: &str, _: &str) -> Result<Answer> {
        match key {
            Hints::PARAMETER => Ok(Answer::read(serde_json::json!(passes::hints()))),
            _ => Err(Answer::unknown(key)),
        }
    }
}
