//! A benchmark: its module, the kernels that count, and how to launch one.

use std::sync::Arc;

use optgym_llvm::library::{Cursor, Input as Module};
use optgym_proto::bundle::Bundle;
use optgym_proto::{Digest, Error, ErrorKind, Program, Result, position_by_name};
use optgym_runtime::sources;

use super::Codegen;
use super::back::{Built, Usage};
use super::front::as_invalid_benchmark;
use super::listing::Listing;
use super::target::Target;
use crate::kernel::generated::{self, Parameter};
use crate::kernel::{Expression, Kind, Launch, Spec, source};

/// The work-group size to aim for in a grid of one, two and three dimensions.
const GROUPS: [[usize; 3]; 3] = [[256, 1, 1], [16, 16, 1], [8, 8, 4]];

pub(super) struct Input {
    pub key: Digest,
    pub module: Arc<Module>,
    /// The one that was named, or else all.
    pub kernels: Vec<String>,
    pub spec: Spec,
    bundle: Bundle,
    /// Of the first kernel.
    parameters: Vec<Parameter>,
    required_group: Option<Vec<usize>>,
}

impl Input {
    pub fn load(env: &Codegen, program: &Program, key: Digest) -> Result<Self> {
        let bundle = sources::bundle_of(program, "cl")?;
        let file = source::unit(&bundle)?.source.clone();
        if let Some(other) =
            bundle.target.as_ref().filter(|named| Target::parse(named).as_ref() != Some(&env.target))
        {
            let why = format!("it is for {other}, and the option target is {}; set that instead", env.target);
            return Err(Error::invalid_benchmark(why).context(file));
        }
        let mut spec = Spec::of(&bundle)?.unwrap_or_default();
        let mut values = spec.variables(&bundle);
        values.retain(|name, _| spec.tunables.contains_key(name));
        let module = env.module(&bundle, &env.target, &values)?;

        let mut cursor = Cursor::new(env.engine.clone(), module.clone());
        let ir = cursor.ir()?;
        let (listing, refuse) =
            (Listing(&ir), |error: Error| error.with_kind(ErrorKind::InvalidBenchmark).context(&file));
        let mut kernels = listing.kernels();
        if kernels.is_empty() {
            return Err(refuse(Error::invalid("it has no kernel")));
        } else if let Some(name) = env.kernel.as_ref().or(spec.name.as_ref()) {
            let at =
                position_by_name("kernel", name, kernels.iter().map(|kernel| kernel.name)).map_err(refuse)?;
            kernels = vec![kernels.swap_remove(at)];
        }
        let (parameters, required_group) =
            (listing.parameters(&kernels[0]), listing.required_group(&kernels[0]));
        let kernels: Vec<_> = kernels.iter().map(|kernel| kernel.name.to_owned()).collect();

        // Until it is optimised, even a kernel that does nothing has code.
        cursor.apply(env.baseline()).map_err(as_invalid_benchmark)?;
        let optimised = cursor.ir()?;
        check_kernels(&optimised, &kernels).map_err(refuse)?;
        if spec.global.is_empty() {
            let first = Listing(&optimised).kernels().into_iter().find(|kernel| kernel.name == kernels[0]);
            let grid = generated::grid(first.map_or(1, |kernel| kernel.dimensions()));
            spec.global = grid.into_iter().map(Expression::from).collect();
        }
        Ok(Self { key, module, kernels, spec, bundle, parameters, required_group })
    }

    pub fn weight(&self) -> usize {
        self.module.bitcode.len() + self.bundle.files.values().map(|file| file.len()).sum::<usize>()
    }

    /// The usage of each kernel that counts.
    pub fn usages<'a>(&'a self, built: &Built) -> Result<Vec<(&'a str, Usage)>> {
        let usage = |name: &'a String| {
            Ok((name.as_str(), *built.kernels.get(name).ok_or_else(|| missing_kernel(name))?))
        };
        self.kernels.iter().map(usage).collect()
    }

    /// Fails with `Unsupported` if the kernel is not one that can be launched.
    pub fn launch(&self, target: &Target) -> Result<Launch> {
        let [name] = &self.kernels[..] else {
            let names = self.kernels.join(", ");
            return Err(Error::unsupported(format!(
                "to run one of the kernels {names}, name it with the option kernel"
            )));
        };
        let has = |kind| self.parameters.iter().any(|parameter| parameter.kind == kind);
        if has(Kind::Local) || has(Kind::Uniform) && !target.is_amd() {
            let (space, api) =
                (if has(Kind::Local) { "__local" } else { "__constant" }, target.vendor.name());
            return Err(Error::unsupported(format!(
                "{name} has a {space} parameter, which {api} cannot pass"
            )));
        }
        let (mut spec, variables) = (self.spec.clone(), self.spec.variables(&self.bundle));
        if spec.args.is_empty() {
            spec.args = generated::arguments(&self.parameters, &spec.grid(&variables)?.global)?;
        }
        let mut launch = spec.launch(&self.bundle, &variables)?;
        let given = launch.arguments.iter().map(|argument| argument.kind == Kind::Scalar);
        if !given.eq(self.parameters.iter().map(|parameter| parameter.kind == Kind::Scalar)) {
            let types: Vec<_> =
                self.parameters.iter().map(|parameter| parameter.type_name.as_str()).collect();
            return Err(Error::invalid_benchmark(format!(
                "the manifest's arguments do not fit {name}({})",
                types.join(", ")
            )));
        }

        let global = &launch.grid.global;
        let fitted = || {
            global
                .iter()
                .zip(GROUPS[global.len() - 1])
                .map(|(&items, most)| source::divisor(items, most))
                .collect()
        };
        let local = launch.grid.local.clone().or(self.required_group.clone()).unwrap_or_else(fitted);
        if global.iter().zip(&local).any(|(items, &size)| !items.is_multiple_of(size)) {
            return Err(Error::invalid_benchmark(format!(
                "the work-group size {local:?} does not divide {global:?}"
            )));
        }
        (launch.name, launch.grid.local) = (Some(name.clone()), Some(local));
        Ok(launch)
    }
}

/// A kernel with no code would have perfect figures.
pub(super) fn check_kernels(ir: &str, names: &[String]) -> Result<()> {
    let kernels = Listing(ir).kernels();
    let is_there = |name: &&String| kernels.iter().any(|kernel| kernel.name == **name && !kernel.is_empty());
    names.iter().find(|name| !is_there(name)).map_or(Ok(()), |name| Err(missing_kernel(name)))
}

fn missing_kernel(name: &str) -> Error {
    let why = "once optimised it writes nothing, or is not there at all";
    Error::new(ErrorKind::Crashed, format!("the kernel {name} is empty: {why}"))
}
