//! A benchmark: a kernel with or without a manifest, or a host program.

use std::collections::BTreeMap;
use std::sync::Arc;

use optgym_proto::bundle::{Bundle, Unit};
use optgym_proto::{Digest, Error, Program, Result};
use optgym_runtime::process::Scratch;
use optgym_runtime::sources;

use crate::kernel::generated::{self, Parameter};
use crate::kernel::{Expression, Spec, Variables, source};

pub(super) struct Input {
    pub key: Digest,
    pub bundle: Arc<Bundle>,
    /// For a host program, only the tunables.
    pub spec: Spec,
    /// `None` for a host program.
    pub kernel: Option<Kernel>,
}

pub(super) struct Kernel {
    pub source: Vec<u8>,
    /// The source with its headers.
    pub files: Scratch,
    /// From the `--atomics` of a first line that gives the sizes.
    clsmith_counters: Option<usize>,
}

/// What the environment's options add to every benchmark.
pub(super) struct Additions {
    pub kernel: Option<String>,
    pub tunables: BTreeMap<String, Vec<i64>>,
}

impl Input {
    pub fn load(program: &Program, key: Digest, additions: &Additions) -> Result<Self> {
        let bundle = sources::bundle_of(program, "cl")?;
        let (unit, given) = (source::unit(&bundle)?, Spec::of(&bundle)?);
        let has_manifest = given.is_some();
        let mut spec = given.unwrap_or_default();
        spec.name = additions.kernel.clone().or(spec.name);
        spec.tunables.extend(additions.tunables.clone());
        if sources::contents(&bundle, unit).starts_with(b"\x7fELF") {
            spec.global.clear();
            return Ok(Self { key, bundle: Arc::new(bundle), spec, kernel: None });
        } else if source::extension(unit) != "cl" {
            let why = "opencl-v0 takes OpenCL C, with the extension .cl, or a compiled host program";
            return Err(Error::invalid_benchmark(format!("{}: {why}", unit.source)));
        }

        let source = source::text(&bundle, unit)?.to_vec();
        let text = String::from_utf8_lossy(&source);
        let header =
            Header::read(&text).map_err(|error| error.context(&unit.source))?.filter(|_| !has_manifest);
        let expressions = |sizes: &[usize]| sizes.iter().copied().map(Expression::from).collect();
        if let Some(Header { global, local, .. }) = &header {
            (spec.global, spec.local) = (expressions(global), expressions(local));
        } else if !has_manifest {
            spec.global = expressions(&generated::grid(dimensions(&text)));
        }
        spec.check(&bundle, &spec.variables(&bundle)).map_err(|error| error.context(&unit.source))?;
        let (files, clsmith_counters) = (sources::unpack(&bundle)?, header.map(|header| header.counters));
        Ok(Self {
            key,
            bundle: Arc::new(bundle),
            spec,
            kernel: Some(Kernel { source, files, clsmith_counters }),
        })
    }

    pub fn unit(&self) -> &Unit {
        &self.bundle.units[0]
    }

    /// The floor bounds the number of folders.
    pub fn weight(&self) -> usize {
        (1 << 20) + 2 * self.bundle.files.values().map(|file| file.len()).sum::<usize>()
    }

    /// All the names that its expressions can use, with the tunables at `values`.
    pub fn variables(&self, values: &Variables) -> Variables {
        self.spec.variables(&self.bundle).into_iter().chain(values.clone()).collect()
    }

    /// Its launch, with made-up arguments for these parameters.
    pub fn with_arguments(&self, parameters: &[Parameter], variables: &Variables) -> Result<Spec> {
        let global = self.spec.grid(variables)?.global;
        let mut args = generated::arguments(parameters, &global)?;
        if let Some(counters) = self.kernel.as_ref().and_then(|kernel| kernel.clsmith_counters) {
            args.iter_mut().for_each(|argument| generated::as_for_clsmith(argument, &global, counters));
        }
        Ok(Spec { args, ..self.spec.clone() })
    }
}

/// The highest dimension in which the source asks where it is.
fn dimensions(source: &str) -> usize {
    let packed: String = source.split_whitespace().collect();
    let asks = |axis| ["global", "group"].iter().any(|of| packed.contains(&format!("get_{of}_id({axis})")));
    (1..3).rev().find(|&axis| asks(axis)).map_or(1, |axis| axis + 1)
}

/// A first line such as `// --atomics 4 -g 96,3,1 -l 8,1,1`.
struct Header {
    global: Vec<usize>,
    local: Vec<usize>,
    counters: usize,
}

impl Header {
    fn read(source: &str) -> Result<Option<Self>> {
        let comment = source.split(['\n', '\r']).next().and_then(|line| line.trim_start().strip_prefix("//"));
        let words: Vec<_> = comment.unwrap_or_default().split_whitespace().collect();
        let numbers = |flag: &str| -> Result<Option<Vec<usize>>> {
            let is_it = |pair: &&[&str]| pair[0] == flag && pair[1].starts_with(|c: char| c.is_ascii_digit());
            let Some(list) = words.windows(2).find(is_it).map(|pair| pair[1]) else { return Ok(None) };
            let wrong =
                |_| Error::invalid_benchmark(format!("line 1: {flag} {list}: expected sizes such as 64,2,1"));
            list.split(',').map(str::parse).collect::<Result<_, _>>().map(Some).map_err(wrong)
        };
        let Some(global) = numbers("-g")? else { return Ok(None) };
        let counters = numbers("--atomics")?.map_or(0, |numbers| numbers[0]);
        Ok(Some(Self { global, local: numbers("-l")?.unwrap_or_default(), counters }))
    }
}
