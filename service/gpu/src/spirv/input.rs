//! A benchmark as shaders: read, assembled, compiled, or taken out of a Taichi module.

use std::path::Path;

use optgym_proto::bundle::{Bundle, Unit};
use optgym_proto::{Digest, Error, ErrorKind, Exit, Program, Result};
use optgym_runtime::sources;

use super::binary::Shader;
use super::plan::Plan;
use super::taichi::Module;
use super::tools::Rules;
use super::{Spirv, launch, taichi};
use crate::kernel::source::ascii_compatible;
use crate::kernel::{Launch, Spec, TAICHI_METADATA};

/// What assembling or compiling a source makes.
pub(super) const COMPILED: &str = "unoptimised.spv";

pub(super) struct Input {
    pub digest: Digest,
    pub bundle: Bundle,
    pub spec: Option<Spec>,
    pub origin: Origin,
    pub shaders: Vec<Shader>,
    /// The name of each shader.
    pub names: Vec<String>,
    pub rules: Rules,
    pub notices: Vec<String>,
}

pub(super) enum Origin {
    Binary,
    /// The tool and the arguments that make [`COMPILED`], in the unit's folder.
    Source(Vec<String>),
    Taichi(Box<Module>),
}

impl Input {
    pub fn key(program: &Program) -> Digest {
        program.digest().then(program.name())
    }

    pub fn load(spirv: &Spirv, program: &Program) -> Result<Self> {
        let bundle = match program.contents() {
            Some(bytes) if !Bundle::is_encoded(bytes) => {
                let name = Path::new(program.name()).file_name().and_then(|name| name.to_str());
                Bundle::of_file(name.filter(|name| !name.contains('\0')).unwrap_or("input"), bytes.clone())
            }
            _ => sources::bundle_of(program, "spv")?,
        };
        if bundle.units.len() != 1 {
            let count = bundle.units.len();
            return Err(Error::invalid_benchmark(format!(
                "{} takes one source file, not {count}",
                super::ID
            )));
        }
        let source = bundle.units[0].source.clone();
        let name = if source == TAICHI_METADATA { program.name() } else { &source };
        Self::read(spirv, Self::key(program), bundle).map_err(|error| error.context(name))
    }

    fn read(spirv: &Spirv, digest: Digest, bundle: Bundle) -> Result<Self> {
        let (spec, unit) = (Spec::of(&bundle)?, &bundle.units[0]);
        let (bytes, path) = (&bundle.files[&unit.path().unwrap_or_default()], Path::new(&unit.source));
        let extension = path.extension().unwrap_or_default().to_string_lossy().to_lowercase();
        let stem = path.file_stem().unwrap_or_default().to_string_lossy().into_owned();
        let of_module = |module: Module| {
            let shader = |&task: &&str| Shader::new(module.shader(task).clone()).map_err(|e| e.context(task));
            let (tasks, shaders) =
                (module.tasks(), module.tasks().iter().map(shader).collect::<Result<_>>()?);
            let names = tasks.into_iter().map(String::from).collect();
            Ok((Origin::Taichi(module.into()), shaders, names))
        };
        let (origin, shaders, names): (_, Vec<_>, Vec<_>) = match &*extension {
            _ if sources::without_bom(bytes).trim_ascii().is_empty() => {
                return Err(Error::invalid_benchmark("the file is empty"));
            }
            _ if unit.source == TAICHI_METADATA => {
                Module::from_files(bundle.files.clone()).and_then(of_module)?
            }
            _ if extension == "tcm" || bytes.starts_with(b"PK\x03\x04") => {
                Module::from_archive(bytes.clone()).and_then(of_module)?
            }
            _ if extension == "spv" || Shader::is_spirv(bytes) => {
                (Origin::Binary, vec![Shader::new(bytes.clone())?], vec![stem])
            }
            "spvasm" | "comp" => {
                let mut source = ascii_compatible(bytes)?.to_vec();
                // `spirv-as` would take a file with CR line ends for one long comment.
                if !source.contains(&b'\n') {
                    source.iter_mut().filter(|byte| **byte == b'\r').for_each(|byte| *byte = b'\n');
                }
                let words = match &*extension {
                    "spvasm" => assembler(spirv, unit, &source)?,
                    _ => compiler(spirv, unit, spec.as_ref())?,
                };
                let shader = build(spirv, &bundle, &words, &source)?;
                (Origin::Source(words), vec![shader], vec![stem])
            }
            _ => {
                let known = "it takes .spv, .spvasm, .comp, and Taichi's .tcm or folder";
                return Err(Error::invalid_benchmark(format!("not a file for {}; {known}", super::ID)));
            }
        };
        let rules = spirv.tools.rules(&shaders, &names)?;
        let mut input = Self { digest, bundle, spec, origin, shaders, names, rules, notices: Vec::new() };
        input.notices.extend(input.module().and_then(Module::notice));
        // A manifest that does not suit its shader is refused now, and not at the first run.
        if let Some(launch) = input.launch()? {
            match input.plan_for(Some(&launch)) {
                Err(error) if error.kind() != ErrorKind::Unsupported => return Err(error),
                _ if input.module().is_none() => {
                    input.notices.extend(launch::notices(&input.shaders[0], &launch))
                }
                _ => {}
            }
        }
        Ok(input)
    }

    pub fn unit(&self) -> &Unit {
        &self.bundle.units[0]
    }

    pub fn module(&self) -> Option<&Module> {
        if let Origin::Taichi(module) = &self.origin { Some(module) } else { None }
    }

    /// What every run of `spirv-opt` is given. Taichi binds all that its metadata lists, so none may go.
    pub fn flags(&self) -> Vec<&str> {
        let kept = self.module().map(|_| "--preserve-bindings");
        ["--skip-validation"].into_iter().chain(kept).collect()
    }

    pub fn weight(&self) -> usize {
        let files = self.bundle.files.values().chain(self.shaders.iter().map(|shader| &shader.bytes));
        files.map(|bytes| bytes.len()).sum::<usize>() + self.module().map_or(0, Module::weight)
    }

    fn launch(&self) -> Result<Option<Launch>> {
        self.spec.as_ref().map(|spec| spec.launch(&self.bundle, &spec.variables(&self.bundle))).transpose()
    }

    /// How to run it, or why it cannot be.
    pub fn plan(&self) -> Result<Plan> {
        self.plan_for(self.launch()?.as_ref())
    }

    fn plan_for(&self, given: Option<&Launch>) -> Result<Plan> {
        let plan = Plan::new(self.spec.as_ref());
        match self.module() {
            _ if !self.rules.is_vulkan => Err(Error::unsupported("it is valid SPIR-V, but not for Vulkan")),
            Some(module) => taichi::launch::plan(plan, module, &self.shaders, given),
            None => launch::plan(plan, &self.shaders[0], given),
        }
    }
}

/// The version is that in the comment which `spirv-dis` writes, or else the option's.
fn assembler(spirv: &Spirv, unit: &Unit, source: &[u8]) -> Result<Vec<String>> {
    let head = String::from_utf8_lossy(&source[..source.len().min(400)]);
    let mut stated =
        head.lines().filter_map(|line| line.trim().strip_prefix("; Version: 1.")?.parse::<u8>().ok());
    let target = stated.next().map_or(spirv.target.to_owned(), |minor| format!("spv1.{minor}"));
    let program = spirv.tools.find("spirv-as")?.to_string_lossy().into_owned();
    Ok(vec![program, "--target-env".into(), target, sources::argument(unit)])
}

fn compiler(spirv: &Spirv, unit: &Unit, spec: Option<&Spec>) -> Result<Vec<String>> {
    let mut words = vec![spirv.tools.glslang()?.to_string_lossy().into_owned()];
    words.extend(["--quiet", "-S", "comp", "--target-env", spirv.target].map(String::from));
    let mut flags = unit.flags.iter();
    while let Some(flag) = flags.next() {
        let (name @ ("-D" | "-U" | "-I"), joined) = flag.split_at_checked(2).unwrap_or_default() else {
            return Err(Error::invalid_benchmark(format!("GLSL takes the flags -D, -U and -I, not {flag}")));
        };
        let value =
            Some(joined).filter(|value| !value.is_empty()).or_else(|| flags.next().map(String::as_str));
        let value = value.filter(|value| !value.is_empty());
        let value = value.ok_or_else(|| Error::invalid_benchmark(format!("{name} needs a value")))?;
        words.push(format!("{name}{value}"));
    }
    let tunables = spec.iter().flat_map(|spec| &spec.tunables);
    words.extend(tunables.filter_map(|(name, values)| Some(format!("-D{name}={}", values.first()?))));
    words.push(sources::argument(unit));
    Ok(words)
}

fn build(spirv: &Spirv, bundle: &Bundle, words: &[String], source: &[u8]) -> Result<Shader> {
    let (scratch, unit) = (sources::unpack(bundle)?, &bundle.units[0]);
    scratch.write(format!("src/{}", unit.path().unwrap_or_default()), source)?;
    let command = spirv.tools.command(words[0].clone().into()).args(&words[1..]).arg("-o");
    let command = command.arg(scratch.path().join(COMPILED)).within(&scratch);
    let command = command.current_dir(sources::directory(&scratch, unit));
    let output = command.output()?;
    match output.exit {
        Exit::Code(0) => Shader::new(scratch.read(COMPILED)?.into()),
        // glslang complains on standard output.
        Exit::Code(_) => Err(Error::invalid_benchmark("it does not compile").with_process(
            words.to_vec(),
            output.exit,
            &[output.stdout, output.stderr].concat(),
        )),
        _ => Err(command.failure(&output)),
    }
}
