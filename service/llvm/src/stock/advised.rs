//! Running a build's own command, with another's advice in the place of the stock inliner's.
//!
//! To start clang again can cost half as much as a small compilation. So the one run also prints its jobs and its
//! modules, and others are started only for a module that needs them.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use optgym_proto::{Error, Result};
use optgym_runtime::limits;
use optgym_runtime::process::{Command, Output, Scratch};

use super::driver::{self, DriverJob};
use super::{STEP_LIMIT, source_name};
use crate::actions::Hazard;
use crate::advisor::{
    Advisor, Channel, DEFAULT_FEATURE, Decision, Episode, INCLUDE_DEFAULT, Job, LINKONCE_SHARE,
    OVERWRITTEN_FEATURE, Tool, View, linkonce_share, misplaces_default,
};
use crate::engine::remote::Worker;
use crate::worker::may_have_advice_pins;
use crate::worker::protocol::WorkerRequest;

/// The name under which a policy asks for the stock inliner's choice.
const DEFAULT_ACTION: &str = "default_action";
/// These stay right, since it is the build's own command that makes them.
const ALLOWED: [&str; 3] = ["-split-dwarf-", "-stack-usage-file", "-fsanitize="];
/// Features that every view has, which show whether two runs are at the same call.
const LANDMARKS: [&str; 3] = ["node_count", "edge_count", "callee_users"];

/// Runs `command`, which is clang's and runs in `directory`. `inlines` is asked about each call that is not pinned,
/// and is given the values of `features`, with `None` for any that this LLVM lacks.
///
/// After an error the command's outputs may be missing or incomplete.
pub fn compile_with_advice(
    command: Command,
    directory: &Path,
    features: &[String],
    mut inlines: impl FnMut(&[Option<f64>]) -> Result<bool>,
) -> Result<Output> {
    let scratch = Scratch::new()?;
    let (listing, dumps) = (scratch.path().join("jobs"), scratch.path().join("modules"));
    let mut options = Advisor::Inlining.options(&Channel::link(&scratch)?).to_vec();
    options.extend([INCLUDE_DEFAULT, "-print-before=forceattrs"].map(String::from));
    options.push(format!("-ir-dump-directory={}", dumps.display()));
    let command = command.env("CC_PRINT_OPTIONS", "1").env("CC_PRINT_OPTIONS_FILE", &listing);
    let mut channel =
        Channel::open(command.env("CCACHE_DISABLE", "1").args(Tool::Clang.spell(options.clone())))?;

    let mut current: Option<(usize, Module)> = None;
    while let Some(decision) = channel.next()? {
        let module = match &mut current {
            Some((number, module)) if *number == channel.modules => module,
            other => {
                // The compiler waits, so its last job and its newest dump are this module's.
                let jobs = driver::parse(&String::from_utf8_lossy(&scratch.read(&listing)?));
                let job = jobs.last().ok_or_else(|| Error::unsupported("clang did not say what it runs"))?;
                let module = Module::new(job, directory, &scratch.read(newest(&dumps)?)?, &options)?;
                &mut other.insert((channel.modules, module)).1
            }
        };
        let answer = match module.is_pinned(&decision)? {
            true => module.feature(&decision, DEFAULT_ACTION)? != Some(0.0),
            false => {
                let values = features.iter().map(|name| module.feature(&decision, name));
                inlines(&values.collect::<Result<Vec<_>>>()?)?
            }
        };
        module.others.note(answer.into());
        channel.answer(answer.into())?;
    }
    channel.finish()
}

fn newest(folder: &Path) -> Result<PathBuf> {
    let files =
        std::fs::read_dir(folder).map_err(|error| Error::io("clang wrote no module", error))?.flatten();
    let newest = files.max_by_key(|file| file.metadata().and_then(|file| file.modified()).ok());
    newest.map(|file| file.path()).ok_or_else(|| Error::unsupported("clang wrote no module"))
}

/// One of the command's modules.
struct Module {
    major: u32,
    pins: BTreeSet<String>,
    linkonce_share: usize,
    /// The runs that tell what the command's own cannot.
    others: Episode,
}

impl Module {
    /// `ours` are the options that the command has been given.
    fn new(job: &DriverJob, directory: &Path, text: &[u8], ours: &[String]) -> Result<Self> {
        if let Some(obstacle) = driver::obstacle(std::slice::from_ref(job), 0, &ALLOWED) {
            return Err(Error::unsupported(obstacle));
        } else if job.has("-record-command-line") || job.has("-dwarf-debug-flags") {
            return Err(Error::unsupported("no policy can be applied to a command that records itself"));
        }
        let major =
            driver::major(&job.args).ok_or_else(|| Error::unsupported("clang's version is not known"))?;
        let (mut pins, mut functions) = (BTreeSet::new(), BTreeSet::new());
        let printed = String::from_utf8_lossy(text);
        if may_have_advice_pins(&printed) {
            let mut worker = Worker::start(&driver::toolchain(&job.args)?, limits::get().child_memory)?.0;
            let (name, bytes) = (job.input().unwrap_or_default().1.to_owned(), text.to_vec());
            let import = |reply| {
                let (name, bytes) = (name.clone(), bytes.clone().into());
                WorkerRequest::Import { name, bytes, is_from_source: true, reply }
            };
            functions = worker.ask(import, STEP_LIMIT)?.traits.functions;
            let request =
                |reply| WorkerRequest::Pins { hazard: Hazard::Advice, is_optimised_build: true, reply };
            pins.extend(worker.ask(request, STEP_LIMIT)?.iter().map(|name| source_name(name).to_owned()));
        }

        let mut settings = Vec::new();
        for arg in job.settings().into_iter().filter(|arg| !arg.starts_with("-fmessage-length")) {
            if ours.contains(&arg) { drop(settings.pop()) } else { settings.push(arg) }
        }
        let (language, file) = job.input().unwrap_or_default();
        let clang = Command::new(&job.program).args(settings).args(job.level());
        let clang = clang.args(["-w", "-emit-llvm-bc", "-x", language, file]).current_dir(directory);
        let clang = clang.memory_limit(None).timeout(STEP_LIMIT);
        let job = Job::new(Advisor::Inlining, Tool::Clang, major, clang, Scratch::new()?)?;
        let others = Episode::new(job.with_functions(functions).into(), Vec::new());
        Ok(Self { major, pins, linkonce_share: linkonce_share(&printed), others })
    }

    /// The same decision, as another run tells it.
    fn seen_in(&mut self, view: View, decision: &Decision) -> Result<&Decision> {
        let is_same =
            |other: &&Decision| LANDMARKS.iter().all(|name| other.feature(name) == decision.feature(name));
        let differs = || Error::unsupported("two compilations of it come to different calls");
        self.others.decision(view)?.filter(is_same).ok_or_else(differs)
    }

    fn is_pinned(&mut self, decision: &Decision) -> Result<bool> {
        if self.pins.is_empty() {
            return Ok(false);
        }
        let callee = self.seen_in(View::Names, decision)?.callee.clone();
        Ok(callee.is_empty() || self.pins.contains(source_name(&callee)))
    }

    fn feature(&mut self, decision: &Decision, name: &str) -> Result<Option<f64>> {
        let elements = match (name, misplaces_default(self.major)) {
            (LINKONCE_SHARE, _) => return Ok(Some(self.linkonce_share as f64)),
            (DEFAULT_ACTION, true) => decision.feature(OVERWRITTEN_FEATURE),
            (DEFAULT_ACTION, false) => decision.feature(DEFAULT_FEATURE),
            (OVERWRITTEN_FEATURE, true) => self.seen_in(View::Features, decision)?.feature(name),
            _ => decision.feature(name),
        };
        Ok(elements.and_then(|elements| elements.first().copied()))
    }
}
