//! A compiler that is written in Python, as an entry of the catalogue. The session table does the rest.
//!
//! The objects here are those of `optgym._session`. Where the user's class speaks in CompilerGym's messages, spaces,
//! actions and observations cross as their bytes.

use optgym::proto::bundle::Bundle;
use optgym::proto::wire::compiler_gym as pb;
use optgym::proto::{Formula, Hints, Objective, ObservationSpace, Program, RewardSpace};
use optgym::{ActionSpace, Description, Error, ErrorKind, Goal, Result, Value, Verdict};
use optgym_service::{
    Answer, CompilationSession, Compiler, Effect, Environment, Inputs, OptionReader, Permissions, envs,
};
use prost::Message;
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::PyBytes;

use crate::calls::{Callee, calling, raise};
use crate::convert::{self, Object};
use crate::inbound;

const MASK: &str = "action_mask";
const VALIDATION: &str = "Validation";

/// Adds a compiler to the catalogue, for the rest of the process.
#[pyfunction]
pub fn register(id: String, compiler: Object<'_>) -> PyResult<()> {
    let benchmark: Option<String> = compiler.getattr("default_benchmark")?.extract()?;
    let extensions: Vec<String> = compiler.getattr("extensions")?.extract()?;
    let extensions = Vec::from_iter(extensions.into_iter().map(|each| &*each.leak())).leak();
    let entry = Entry {
        id: id.leak(),
        description: describe(&compiler)?,
        version: compiler.getattr("version")?.extract()?,
        benchmark: benchmark.map(|name| &*name.leak()),
        inputs: (!extensions.is_empty())
            .then(|| Inputs::new("a source for a compiler in Python", extensions)),
        has_messages: compiler.getattr("has_messages")?.extract()?,
        compiler: compiler.unbind(),
    };
    envs::register(Box::leak(Box::new(Listed(Box::leak(Box::new(entry)))))).map_err(raise)
}

fn decode<M: Message + Default, T: TryFrom<M, Error = Error>>(bytes: &Bound<'_, PyBytes>) -> PyResult<T> {
    let damaged = |error: prost::DecodeError| Error::new(ErrorKind::Protocol, error.to_string());
    M::decode(bytes.as_bytes()).map_err(damaged).and_then(T::try_from).map_err(raise)
}

fn action_space(object: &Object<'_>) -> PyResult<ActionSpace> {
    if let Ok(bytes) = object.cast::<PyBytes>() {
        return decode::<pb::ActionSpace, _>(bytes);
    }
    let (name, space): (String, Object<'_>) = object.extract()?;
    Ok(ActionSpace::new(name, inbound::space(&space)?))
}

fn observation_space(object: &Object<'_>) -> PyResult<ObservationSpace> {
    if let Ok(bytes) = object.cast::<PyBytes>() {
        return decode::<pb::ObservationSpace, _>(bytes);
    }
    let (name, space, default, deterministic): (String, Object<'_>, Object<'_>, bool) = object.extract()?;
    let mut space = ObservationSpace::new(name, inbound::space(&space)?, inbound::value(&default)?);
    space.deterministic = deterministic;
    Ok(space)
}

fn describe(compiler: &Object<'_>) -> PyResult<Description> {
    let list = |name| compiler.getattr(name)?.extract::<Vec<Object<'_>>>();
    let mut description = Description::new(
        list("action_spaces")?.iter().map(action_space).collect::<PyResult<_>>()?,
        list("observation_spaces")?.iter().map(observation_space).collect::<PyResult<_>>()?,
    );
    for (name, is_maximised) in compiler.getattr("objectives")?.extract::<Vec<(String, bool)>>()? {
        description.observation_index(&name).map_err(raise)?;
        let mut reward = RewardSpace::new(&name, &name, Formula::Gain);
        reward.goal = if is_maximised { Goal::Maximize } else { Goal::Minimize };
        description.objectives.push(Objective::new(name, reward.goal));
        description.rewards.push(reward);
    }
    description.roles.mask = description.observation_index(MASK).ok().map(|_| MASK.into());
    if compiler.getattr("validates")?.extract()? {
        description.observations.push(Verdict::observation_space(VALIDATION));
        description.roles.validation = Some(VALIDATION.into());
    }
    Ok(description)
}

/// Source files, by their paths.
pub type Sources = Vec<(String, Vec<u8>)>;

/// A program that is no bundle is one file.
pub fn sources(program: &Program) -> Result<Sources> {
    let Some(bytes) = program.contents() else { return Ok(Vec::new()) };
    if !Bundle::is_encoded(bytes) {
        return Ok(vec![(program.name().rsplit('/').next().unwrap_or_default().into(), bytes.to_vec())]);
    }
    let bundle = Bundle::decode(bytes)?;
    let paths = bundle.units.iter().filter_map(|unit| unit.path());
    Ok(paths.filter_map(|path| Some((path.clone(), bundle.files.get(&path)?.to_vec()))).collect())
}

struct Entry {
    id: &'static str,
    description: Description,
    version: String,
    benchmark: Option<&'static str>,
    inputs: Option<Inputs>,
    has_messages: bool,
    compiler: Py<PyAny>,
}

#[derive(Clone, Copy)]
struct Listed(&'static Entry);

impl Environment for Listed {
    fn id(&self) -> &'static str {
        self.0.id
    }

    fn summary(&self) -> &'static str {
        "a compiler in Python"
    }

    fn open(&self, _: &mut OptionReader, _: Permissions) -> Result<Box<dyn Compiler>> {
        Ok(Box::new(*self))
    }

    fn default_benchmark(&self) -> Option<&'static str> {
        self.0.benchmark
    }

    fn inputs(&self) -> Option<Inputs> {
        self.0.inputs
    }
}

impl Compiler for Listed {
    fn describe(&self) -> Description {
        self.0.description.clone()
    }

    fn version(&self) -> String {
        self.0.version.clone()
    }

    fn start(&self, program: &Program, action_space: usize) -> Result<Box<dyn CompilationSession>> {
        let arguments = (action_space, program.uri(), sources(program)?);
        let session = calling(Callee::Compiler, |py| self.0.compiler.call_method1(py, "start", arguments))?;
        Ok(Box::new(Session { session, entry: self.0 }))
    }

    fn provides(&self, name: &str) -> bool {
        let asked = calling(Callee::Compiler, |py| {
            self.0.compiler.call_method1(py, "provides", (name,))?.extract(py)
        });
        asked.unwrap_or(false)
    }
}

struct Session {
    session: Py<PyAny>,
    entry: &'static Entry,
}

impl CompilationSession for Session {
    fn apply(&mut self, action: &Value) -> Result<Effect> {
        calling(Callee::Compiler, |py| {
            let action = match self.entry.has_messages {
                true => pb::Event::from(action.clone()).encode_to_vec().into_bound_py_any(py)?,
                false => convert::value(py, action.clone())?,
            };
            let (ends, space, had_effect): (bool, Option<Object<'_>>, bool) =
                self.session.bind(py).call_method1("apply", (action,))?.extract()?;
            let mut effect = Effect::new(had_effect);
            (effect.end_of_session, effect.new_action_space) =
                (ends, space.as_ref().map(action_space).transpose()?);
            Ok(effect)
        })
    }

    fn observe(&mut self, name: &str) -> Result<Value> {
        calling(Callee::Compiler, |py| {
            let session = self.session.bind(py);
            if self.entry.description.roles.validation.as_deref() == Some(name) {
                let fault: Option<String> = session.call_method0("validate")?.extract()?;
                return Ok(fault.map_or(Verdict::Passed, Verdict::Failed).into());
            }
            let value = session.call_method1("observe", (name,))?;
            if self.entry.has_messages {
                decode::<pb::Event, _>(value.cast()?)
            } else {
                inbound::value(&value)
            }
        })
    }

    fn fork(&mut self) -> Option<Box<dyn CompilationSession>> {
        let fork = |py: Python<'_>| {
            self.session.call_method0(py, "fork").map(|fork| (!fork.is_none(py)).then_some(fork))
        };
        let session = calling(Callee::Compiler, fork).unwrap_or_else(|error| {
            tracing::warn!(target: "optgym", "the episode is replayed, since its fork failed: {error}");
            None
        });
        Some(Box::new(Self { session: session?, entry: self.entry }))
    }

    fn search_hints(&mut self, _: &str) -> Result<Option<Hints>> {
        Ok(Some(Hints::default()))
    }

    /// Nobody knows which parameters change the session, so all are logged.
    fn parameter(&mut self, key: &str, value: &str) -> Result<Answer> {
        let reply: Option<String> = calling(Callee::Compiler, |py| {
            self.session.call_method1(py, "parameter", (key, value))?.extract(py)
        })?;
        reply.map(Answer::changed).ok_or_else(|| Answer::unknown(key))
    }
}
