//! A benchmark as the module that episodes start from.

use std::sync::Arc;

use bytes::Bytes;
use optgym_proto::bundle::{Bundle, Profile, Unit};
use optgym_proto::{Digest, DynamicConfig, Program, Result};
use optgym_runtime::sources::{self, Language};

use super::back_end::{self, Codegen};
use super::front_end::compile_and_link;
use super::{Engine, SMALL_MODULE};
use crate::worker::protocol::{Summary, Traits, WorkerRequest};

/// A benchmark, ready to step.
pub struct Input {
    /// Its name in caches.
    pub key: Digest,
    /// The files and flags that it was made from.
    pub bundle: Arc<Bundle>,
    /// CompilerGym's commands, if they are what builds it.
    pub(crate) commands: Option<DynamicConfig>,
    /// The language that each of the bundle's units turned out to be in.
    pub(crate) languages: Vec<Language>,
    /// The module.
    pub bitcode: Bytes,
    pub(crate) summary: Arc<Summary>,
    /// Empty if the module names none.
    pub triple: String,
    pub(crate) has_main: bool,
    pub(crate) traits: Traits,
    pub(crate) notices: Vec<String>,
    /// The arguments with which clang generates its code, where `llc` does not.
    pub(crate) backend: Option<Vec<String>>,
}

/// What an environment decides about how source code is compiled.
#[derive(Debug, Default)]
pub struct Overrides {
    /// The triple, for a bundle that names none.
    pub target: Option<String>,
    pub(crate) profile: Option<Profile>,
    pub(crate) codegen: Codegen,
    /// Whether IR is known to come from the front end of an optimised build.
    pub(crate) is_from_source: bool,
}

impl Input {
    /// Runs the front end on `program`, unless the engine has its result already.
    pub fn load(engine: &Engine, program: &Program, overrides: &Overrides) -> Result<Arc<Self>> {
        // Plain bytes take their language, and the module its source name, from the URI.
        let is_bundle = program.contents().is_some_and(|bytes| Bundle::is_encoded(bytes));
        let key = program.digest().then(if is_bundle { "" } else { program.name() });
        let commands =
            program.dynamic_config().filter(|config| config.build.iter().any(|b| !b.arguments.is_empty()));
        let key = key.then(format!("{overrides:?} {commands:?}"));
        engine.inputs.get_or_try(key, || {
            let generated = crate::toolchain::stress::make_with(program, engine.toolchain());
            let mut bundle = generated.unwrap_or_else(|| sources::bundle_of(program, "ll"))?;
            bundle.target = bundle.target.or(overrides.target.clone());
            bundle.profile = overrides.profile.unwrap_or(bundle.profile);
            let mut input =
                Self { commands: commands.cloned(), ..Self::build(engine, key, bundle, overrides)? };
            input.backend = back_end::arguments(overrides.codegen, &input.bundle, &input.languages);
            let bytes = input.bitcode.len() + program.contents().map_or(0, Bytes::len);
            Ok((Arc::new(input), bytes))
        })
    }

    /// The level of the stock build that its profile stands for.
    pub(crate) fn stock_level(&self) -> &'static str {
        if self.bundle.profile == Profile::Speed { "O3" } else { "Oz" }
    }

    /// The units that are not in the module, and are only linked with it.
    pub(crate) fn untuned(&self) -> impl Iterator<Item = (&Unit, Language)> {
        let units = self.bundle.units.iter().zip(self.languages.iter().copied());
        units.filter(|(unit, language)| unit.fixed || *language == Language::Assembly)
    }

    fn build(engine: &Engine, key: Digest, bundle: Bundle, overrides: &Overrides) -> Result<Self> {
        let mut languages =
            bundle.units.iter().map(|unit| Language::of(&bundle, unit)).collect::<Result<Vec<_>>>()?;
        let (name, bytes) = match (&bundle.units[..], &languages[..]) {
            ([unit], [Language::IrText | Language::Bitcode]) => {
                (unit.source.clone(), sources::without_bom(sources::contents(&bundle, unit)).to_vec())
            }
            _ => compile_and_link(engine, &bundle, &mut languages)?,
        };

        let is_ir = |language: &Language| matches!(language, Language::IrText | Language::Bitcode);
        let is_from_source = overrides.is_from_source || !languages.iter().any(is_ir);
        let request = |reply| WorkerRequest::Import {
            name: name.clone(),
            bytes: bytes.clone().into(),
            is_from_source,
            reply,
        };
        let (worker, imported) = engine.import(request, &bundle)?;
        let instructions = imported.summary.features.instructions();
        if instructions <= SMALL_MODULE {
            engine.release(worker);
        } else {
            engine.keep_process(key, worker, instructions);
        }

        let mut notices = Vec::new();
        if imported.optnone_removed > 0 {
            notices.push(format!(
                "{name}: removed optnone from {} functions, since passes skip them. They stay noinline; to tune \
                 size, compile with -Oz -Xclang -disable-llvm-passes, not -O0",
                imported.optnone_removed
            ));
        }
        if let Some(target) = &bundle.target
            && languages.iter().all(is_ir)
        {
            notices.push(format!("{name}: IR keeps its own triple, so the target {target} does not apply"));
        }
        if !imported.has_target {
            let triple = &imported.triple;
            notices.push(format!(
                "{name}: this LLVM lacks the target {triple}, so passes use a generic cost model"
            ));
        }
        Ok(Self {
            key,
            bundle: Arc::new(bundle),
            commands: None,
            languages,
            bitcode: imported.bitcode.into_vec().into(),
            summary: Arc::new(imported.summary),
            triple: imported.triple,
            has_main: imported.has_main,
            traits: imported.traits,
            notices,
            backend: None,
        })
    }
}
