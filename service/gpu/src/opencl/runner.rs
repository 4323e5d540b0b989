//! Running a kernel in a worker, and checking it against the unoptimised build.

use std::borrow::Cow;
use std::sync::Arc;
use std::time::Duration;

use optgym_proto::{Digest, Result};
use optgym_runtime::cache::Cache;
use optgym_runtime::execution::Policy;
use optgym_runtime::process::daemon::Turns;
use optgym_runtime::process::{Request, Scratch};
use optgym_runtime::sources;

use super::choices::{self, Choices, REFERENCE};
use super::input::{Input, Kernel};
use super::one_shot;
use super::protocol::{Build, Device, ListParameters, RunKernel};
use crate::kernel::driver::with_drivers;
use crate::kernel::generated::Parameter;
use crate::kernel::run::{Answer, Run};
use crate::kernel::{Grid, Launch, Outcome, Variables, source};

/// What a folder of a driver's compiled code is taken to weigh.
const FOLDER_BYTES: usize = 4 << 20;

pub(super) struct Runner {
    pub device: Device,
    pub policy: Policy,
    pub build_limit: Duration,
    pub turns: Turns,
    /// The driver's cache for each benchmark and line of options. No benchmark can reach another's.
    folders: Cache<Digest, Arc<Scratch>>,
    parameters: Cache<Digest, (Answer<Vec<Parameter>>, String)>,
    /// By benchmark and tunables, like the next.
    launches: Cache<Digest, Arc<Launch>>,
    references: Cache<Digest, Arc<Run>>,
}

impl Runner {
    pub fn new(device: Device, policy: Policy, build_limit: Duration) -> Self {
        let quarter = optgym_runtime::limits::get().memory_cache / 4;
        Self {
            device,
            policy,
            build_limit,
            turns: Turns::default(),
            folders: Cache::new(quarter),
            parameters: Cache::new(FOLDER_BYTES),
            launches: Cache::new(quarter),
            references: Cache::new(quarter),
        }
    }

    pub fn folder(&self, input: &Input, options: &str) -> Result<Arc<Scratch>> {
        self.folders.get_or_try(input.key.then(options), || Ok((Arc::new(Scratch::new()?), FOLDER_BYTES)))
    }

    pub fn run(&self, input: &Input, kernel: &Kernel, choices: &Choices, flags: &[String]) -> Result<Run> {
        let runs = KernelRuns { runner: self, input, kernel, start: Choices::new(input, 0).values };
        let mut parameters = Vec::new();
        if input.spec.args.is_empty() {
            match runs.parameters()? {
                (Ok(found), _) => parameters = found,
                (Err(fault), log) => return Ok(Run::new((Err(fault), log))),
            }
        }
        let launch = runs.launch(&parameters, &choices.values)?;
        runs.run(&launch, choices.grid(input, self.device.largest_group)?, flags)?.judged(
            &launch,
            |attempt| {
                // A tunable must not change the result, unless it changes the size of the result.
                let first = runs.launch(&parameters, &runs.start)?;
                let mut pairs = first.arguments.iter().zip(&launch.arguments);
                let is_alike = pairs.all(|(a, b)| !a.is_checked || a.data.len() == b.data.len());
                let (launch, values) =
                    if is_alike { (&first, &runs.start) } else { (&launch, &choices.values) };
                self.references.get_or_try(runs.key(values).then([attempt]), || {
                    let run = runs.run(launch, launch.grid.clone(), &runs.unoptimised(values))?;
                    let weight = run.weight();
                    Ok((Arc::new(run), weight))
                })
            },
        )
    }
}

/// The runs that one observation takes.
struct KernelRuns<'a> {
    runner: &'a Runner,
    input: &'a Input,
    kernel: &'a Kernel,
    /// The tunables as an episode starts.
    start: Variables,
}

impl KernelRuns<'_> {
    fn key(&self, values: &Variables) -> Digest {
        self.input.key.then(format!("{values:?}"))
    }

    fn unoptimised(&self, values: &Variables) -> Vec<String> {
        source::flags(self.input.unit(), values).into_iter().chain(REFERENCE.map(String::from)).collect()
    }

    fn parameters(&self) -> Result<(Answer<Vec<Parameter>>, String)> {
        let found = self.runner.parameters.get_or_try(self.input.key, || {
            let request = |build| ListParameters { build, kernel: self.input.spec.name.clone() };
            let (reply, log) = self.ask(&self.unoptimised(&self.start), request)?;
            let weight = 4096 + log.len();
            Ok(((reply, log), weight))
        })?;
        // A worker that was frozen or killed says nothing of the next.
        if let (Err((Outcome::Timeout | Outcome::Crash, _)), _) = found {
            self.runner.parameters.remove(&self.input.key);
        }
        Ok(found)
    }

    fn launch(&self, parameters: &[Parameter], values: &Variables) -> Result<Arc<Launch>> {
        self.runner.launches.get_or_try(self.key(values), || {
            let input = self.input;
            let spec = match parameters {
                [] => input.spec.clone(),
                _ => input.with_arguments(parameters, &input.variables(&self.start))?,
            };
            let launch = spec.launch(&input.bundle, &input.variables(values))?;
            let weight = launch.weight();
            Ok((Arc::new(launch), weight))
        })
    }

    fn limit(&self) -> Duration {
        self.input.spec.timeout().unwrap_or(self.runner.policy.timeout)
    }

    fn run(&self, launch: &Launch, grid: Grid, flags: &[String]) -> Result<Run> {
        let request = |build| RunKernel { build, launch: Cow::Borrowed(launch), grid, limit: self.limit() };
        self.ask(flags, request).map(Run::new)
    }

    fn ask<R: Request>(
        &self,
        flags: &[String],
        request: impl FnOnce(Build) -> R,
    ) -> Result<(Answer<R::Reply>, String)> {
        let Self { runner, input, kernel, .. } = self;
        let options = format!("-I . {}", choices::line(flags));
        let cache = runner.folder(input, &options)?;
        let worker = one_shot::worker(super::ID, runner.build_limit, self.limit())?
            .sandboxed(runner.policy.sandbox(&cache))
            .within(&cache)
            .reading(kernel.files.path())
            .current_dir(sources::directory(&kernel.files, input.unit()));
        let build = Build { device: runner.device.clone(), source: kernel.source.clone().into(), options };
        let _turn = runner.turns.wait();
        one_shot::ask(with_drivers(worker, &cache), &request(build))
    }
}
