//! `opencl-v0`: the macros, work-group size and build options of an OpenCL kernel.
//!
//! A [`session`] holds [`choices`] for an [`input`]. The [`runner`] has a [`worker`] build and launch a kernel on
//! one of the [`devices`], and a [`host`] program is run with a library that records what it does.

mod choices;
mod devices;
mod host;
mod input;
mod messages;
mod observations;
mod one_shot;
mod protocol;
mod runner;
mod session;
mod worker;

use std::sync::Arc;
use std::time::Duration;

use optgym_proto::{Description, Digest, Error, Program, Result};
use optgym_runtime::cache::Cache;
use optgym_runtime::datasets::Dataset;
use optgym_runtime::execution::{self, Policy};
use optgym_runtime::options::OptionReader;
use optgym_runtime::{
    Check, CompilationSession, Compiler, Environment, Inputs, Observations, Permissions, SharedCompiler,
};

use self::choices::{ActionTable, BUILD_OPTIONS};
use self::host::Hosts;
use self::input::{Additions, Input};
use self::protocol::Device;
use self::runner::Runner;
use self::session::Session;
use crate::kernel::is_tunable;

const ID: &str = "opencl-v0";

const OPTIONS: &[(&str, &str)] = &[
    ("platform", "its number, or part of its name; `optgym doctor` lists them"),
    ("device", "its number, or part of its name (default: the first GPU, else the first device)"),
    ("kernel", "the kernel to launch, where the source has several"),
    ("define.NAME", "adds a tunable: the values of a macro, as in define.TILE=8,16,32"),
    ("build_options", "more build options to turn on and off, with spaces between"),
    ("timeout", "the time limit of one build (default 120s)"),
    ("cc", "the C compiler that builds the recorder for host programs (default cc)"),
    Policy::OPTIONS[0],
    Policy::OPTIONS[1],
];

/// `opencl-v0`.
pub struct OpenClV0;

impl Environment for OpenClV0 {
    fn id(&self) -> &'static str {
        ID
    }

    fn summary(&self) -> &'static str {
        "the macros, work-group size and build options of an OpenCL kernel or host program"
    }

    fn options(&self) -> &'static [(&'static str, &'static str)] {
        OPTIONS
    }

    fn open(&self, reader: &mut OptionReader, _: Permissions) -> Result<Box<dyn Compiler>> {
        let mut additions = Additions { kernel: reader.text("kernel"), tunables: Default::default() };
        for (name, list) in reader.family("define") {
            let values = list.split(',').map(|value| value.trim().parse().ok()).collect::<Option<Vec<_>>>();
            let values = values.filter(|values| is_tunable(&name, values));
            let wrong = || {
                Error::invalid(format!(
                    "option define.{name}={list}: expected a macro, and different integers as in 8,16"
                ))
            };
            additions.tunables.insert(name.clone(), values.ok_or_else(wrong)?);
        }
        let mut options = BUILD_OPTIONS.map(String::from).to_vec();
        for option in reader.text("build_options").unwrap_or_default().split_whitespace() {
            if !option.starts_with('-') {
                return Err(Error::invalid(format!(
                    "option build_options: {option} does not start with a dash"
                )));
            } else if !options.iter().any(|known| known == option) {
                options.push(option.into());
            }
        }
        let (platform, device) = (reader.text("platform"), reader.text("device"));
        let (policy, build_limit) =
            (Policy::read(reader)?, reader.duration("timeout", Duration::from_secs(120))?);
        let hosts = Hosts::new(reader.text("cc"), platform.is_some() || device.is_some());
        let devices = devices::list()?;
        let runner = Runner::new(
            devices::choose(&devices, platform.as_deref(), device.as_deref())?,
            policy,
            build_limit,
        );
        let inputs = Cache::new(optgym_runtime::limits::get().memory_cache / 8);
        let observations = observations::all(options.len());
        Ok(Box::new(Arc::new(OpenCl { devices, options, observations, additions, inputs, runner, hosts })))
    }

    fn checks(&self) -> Vec<Check> {
        checks()
    }

    fn run_worker(&self) -> Result<()> {
        worker::main()
    }

    fn default_benchmark(&self) -> Option<&'static str> {
        Some("opencl-kernels-v0/matmul")
    }

    fn datasets(&self) -> &'static [&'static dyn Dataset] {
        &[&crate::datasets::OPENCL]
    }

    fn inputs(&self) -> Option<Inputs> {
        Some(Inputs::new(crate::kernel::KIND, &["cl"]))
    }

    fn actions_follow_benchmark(&self) -> bool {
        true
    }
}

struct OpenCl {
    devices: Vec<Device>,
    /// The build options that actions turn on and off.
    options: Vec<String>,
    observations: Observations<Session>,
    additions: Additions,
    inputs: Cache<Digest, Arc<Input>>,
    runner: Runner,
    hosts: Hosts,
}

impl SharedCompiler for OpenCl {
    fn describe(&self) -> Description {
        let tables = [
            ActionTable::settings(&self.options, &self.additions.tunables),
            ActionTable::steps(&self.options),
        ];
        self.observations.describe(tables.iter().map(ActionTable::action_space).collect())
    }

    fn version(&self) -> String {
        format!("{} ({})", self.runner.device, self.runner.device.driver)
    }

    fn start(
        self: &Arc<Self>,
        program: &Program,
        action_space: usize,
    ) -> Result<Box<dyn CompilationSession>> {
        let key = program.digest().then(program.name());
        let input = self.inputs.get_or_try(key, || {
            let input = Input::load(program, key, &self.additions)?;
            let weight = input.weight();
            Ok((Arc::new(input), weight))
        })?;
        Ok(Box::new(Session::new(self.clone(), input, action_space)))
    }
}

fn checks() -> Vec<Check> {
    let mut checks = match devices::list() {
        Ok(all) => all.iter().map(|device| Check::required("OpenCL", Ok(devices::shown(device)))).collect(),
        Err(error) => vec![Check::required("OpenCL", Err(error))],
    };
    let [sandbox, ..] = execution::checks();
    let cc = host::compiler(None).map(|path| path.display().to_string());
    checks.extend([Check::optional("a C compiler, to record host programs", cc), sandbox]);
    checks
}
