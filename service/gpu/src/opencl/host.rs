//! Running a compiled host program with `recorder.c` preloaded, and reading what that reports.

use std::collections::BTreeMap;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::sync::Arc;

use optgym_proto::{Digest, Error, ErrorKind, Exit, Result, Verdict};
use optgym_runtime::cache::Cache;
use optgym_runtime::execution::{Executable, PROGRAM, Reference};
use optgym_runtime::process::{Command, Scratch};
use optgym_runtime::sources;

use super::choices::{self, Choices, UNOPTIMISED};
use super::input::Input;
use super::messages::{status_name, with_first_error};
use super::runner::Runner;
use crate::kernel::driver::with_drivers;
use crate::kernel::run::{Event, Measured, Run, shortened_log};
use crate::kernel::{Outcome, source};

const RECORDER: &str = include_str!("recorder.c");
const MARK: u8 = 0o36;
const RECORDER_BYTES: usize = 4 << 20;
/// A program gets few of the user's environment variables, but these find drivers and choose devices.
const DRIVER_VARIABLES: [&str; 11] = [
    "OCL_ICD_",
    "OPENCL_",
    "POCL_",
    "CUDA_",
    "HIP_",
    "HSA_",
    "ROC_",
    "ROCM_",
    "ROCR_",
    "GPU_DEVICE_",
    "RUSTICL_",
];

pub(super) struct Hosts {
    cc: Option<String>,
    /// Whether the user chose the device. Otherwise the program does.
    forces_device: bool,
    recorder: Cache<(), Arc<[u8]>>,
    references: Cache<Digest, Arc<Reference>>,
}

pub(super) fn compiler(name: Option<&str>) -> Result<PathBuf> {
    let name = name.unwrap_or("cc");
    which::which(name).ok().and_then(|path| std::path::absolute(path).ok()).ok_or_else(|| {
        let advice = "install gcc or clang, or name one with the option cc";
        Error::new(ErrorKind::ToolMissing, format!("the C compiler {name} was not found; {advice}"))
    })
}

impl Hosts {
    pub fn new(cc: Option<String>, forces_device: bool) -> Self {
        let references = Cache::new(optgym_runtime::limits::get().memory_cache / 8);
        Self { cc, forces_device, recorder: Cache::new(RECORDER_BYTES), references }
    }

    /// Also returns the source of each program that it created.
    pub fn run(&self, runner: &Runner, input: &Input, flags: &[String]) -> Result<(Run, Vec<String>)> {
        let program = self.executable(runner, input, flags)?;
        let _turn = runner.turns.wait();
        let behaviour = program.run(program.timeout())?;
        let (exit, record) = (behaviour.output.exit, Record::read(&behaviour.output.stderr));
        let kernels = || record.events.values().filter(|event| event.kind == "kernel");
        let has_succeeded = exit == Exit::Code(0) && kernels().next().is_some();

        let mut unchecked = None;
        // A program may try something that fails, and go on another way.
        let fault = match (exit, record.fault.clone().filter(|_| !has_succeeded)) {
            (Exit::TimedOut, _) => Some((Outcome::Timeout, format!("the program was {exit}"))),
            (_, Some(fault)) => Some(fault),
            (Exit::Code(0), None) if !has_succeeded => {
                let why = "the program launched no kernel through a dynamically linked libOpenCL";
                return Err(Error::invalid_benchmark(format!("{}: {why}", input.unit().source)));
            }
            (Exit::Code(0), None) => match self.reference(runner, input)?.judge_run(&program, &behaviour) {
                Verdict::Failed(how) => Some((Outcome::WrongOutput, how)),
                verdict => {
                    unchecked = verdict.reason().map(str::to_owned);
                    None
                }
            },
            (_, None) => {
                let said = String::from_utf8_lossy(&record.log);
                let said = said.trim().lines().next_back().map(|line| format!("; it said {line:.200}"));
                let has_judged = matches!(exit, Exit::Code(_)) && kernels().next().is_some();
                let outcome = match exit {
                    Exit::Code(_) if !has_judged => Outcome::LaunchFailure,
                    Exit::Code(_) => Outcome::WrongOutput,
                    _ => Outcome::Crash,
                };
                Some((outcome, format!("the program ended with {exit}{}", said.unwrap_or_default())))
            }
        };
        let seconds = kernels().map(|event| event.seconds).sum();
        let measured =
            Measured { buffers: Vec::new(), events: record.events.into_values().collect(), seconds };
        let (outcome, detail) = fault.unwrap_or((Outcome::Pass, String::new()));
        let sources = record.sources.values().map(|source| String::from_utf8_lossy(source).into_owned());
        Ok((Run { outcome, detail, log: shortened_log(&record.log), measured, unchecked }, sources.collect()))
    }

    fn reference(&self, runner: &Runner, input: &Input) -> Result<Arc<Reference>> {
        self.references.get_or_try(input.key, || {
            let mut flags = source::flags(input.unit(), &Choices::new(input, 0).values);
            flags.push(UNOPTIMISED.into());
            let reference = Reference::record(&self.executable(runner, input, &flags)?)?;
            let weight = reference.weight();
            Ok((Arc::new(reference), weight))
        })
    }

    fn executable(&self, runner: &Runner, input: &Input, flags: &[String]) -> Result<Executable> {
        let (folder, options) = (Scratch::new()?, choices::line(flags));
        let program = folder.write(PROGRAM, sources::contents(&input.bundle, input.unit()))?;
        let runnable = std::fs::set_permissions(&program, std::fs::Permissions::from_mode(0o700));
        runnable.map_err(|error| Error::io(program.display(), error))?;
        folder.write("recorder.so", self.recorder()?)?;

        // The loader splits its list at spaces and colons, so the library is found through `$ORIGIN`.
        let mut variables = vec![("LD_PRELOAD".to_owned(), "$ORIGIN/recorder.so".to_owned())];
        variables.push(("OPTGYM_CL_OPTIONS".into(), options.clone()));
        let [platform, device] = runner.device.position;
        variables
            .extend(self.forces_device.then(|| ("OPTGYM_CL_DEVICE".into(), format!("{platform} {device}"))));
        let inherited = std::env::vars_os()
            .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)));
        variables.extend(
            inherited.filter(|(name, _)| DRIVER_VARIABLES.iter().any(|start| name.starts_with(start))),
        );
        let cache = runner.folder(input, &options)?;
        Ok(Executable::new(folder, input.bundle.clone(), runner.policy).adjusted(move |command| {
            with_drivers(
                variables.iter().fold(command, |command, (name, value)| command.env(name, value)),
                &cache,
            )
        }))
    }

    fn recorder(&self) -> Result<Arc<[u8]>> {
        self.recorder.get_or_try((), || {
            let scratch = Scratch::new()?;
            scratch.write("recorder.c", RECORDER)?;
            let args = "-O1 -fPIC -shared -pthread recorder.c -o recorder.so -ldl".split(' ');
            Command::new(compiler(self.cc.as_deref())?).args(args).within(&scratch).run()?;
            scratch.read("recorder.so").map(|library| (library.as_slice().into(), library.len()))
        })
    }
}

/// What the recorder reported. The maps are by the order of the program's calls.
#[derive(Default)]
struct Record {
    sources: BTreeMap<u64, Vec<u8>>,
    events: BTreeMap<u64, Event>,
    /// The first call that failed.
    fault: Option<(Outcome, String)>,
    /// The build logs, and the program's own standard error.
    log: Vec<u8>,
}

impl Record {
    fn read(stderr: &[u8]) -> Self {
        let mut record = Self::default();
        for line in stderr.split_inclusive(|&byte| byte == b'\n') {
            let (own, report) =
                line.split_at(line.iter().rposition(|&byte| byte == MARK).unwrap_or(line.len()));
            record.log.extend_from_slice(own);
            if record.add(report).is_none() {
                record.log.extend_from_slice(report);
            }
        }
        record
    }

    fn add(&mut self, report: &[u8]) -> Option<()> {
        let mut words = str::from_utf8(report.get(1..)?).ok()?.trim_end_matches('\n').split(' ');
        let (kind, number, value) =
            (words.next()?, words.next()?.parse().ok()?, words.next()?.parse::<i64>().ok()?);
        let bytes = hex::decode(words.next()?).ok()?;
        let (text, status) = (String::from_utf8_lossy(&bytes), status_name(value as i32));
        let fault = match kind {
            "source" => {
                self.sources.entry(number).or_default().extend_from_slice(&bytes);
                None
            }
            "build" => {
                self.log.extend(bytes.trim_ascii().iter().chain(b"\n"));
                (value != 0).then(|| (Outcome::BuildFailure, with_first_error(&status, &text)))
            }
            "refused" => Some((Outcome::LaunchFailure, format!("{text}: {status}"))),
            "fault" => Some((Outcome::Crash, format!("{text}: {status}"))),
            _ => {
                let seconds = value.max(0) as f64 / 1e9;
                self.events.insert(number, Event { kind: kind.into(), name: text.into(), seconds });
                None
            }
        };
        self.fault = self.fault.take().or(fault);
        Some(())
    }
}
