//! An environment from outside optgym, with optgym's own command line around it. `cflags-v0` picks flags for `cc`, to
//! compile one C file to few instructions. It has a worker process, a cache and validation.
//!
//! Try `cargo run --example outside_environment -- search builtin-v0/json --env cflags-v0 --steps 30`.

use std::path::Path;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use optgym_service::process::{Command, Inbox, Request, Scratch, Worker};
use optgym_service::proto::bundle::Unit;
use optgym_service::proto::{
    ActionSpace, Description, Digest, Error, Formula, Goal, Objective, ObservationSpace, Program, Result,
    RewardSpace, Space, Value, Verdict,
};
use optgym_service::{
    Cache, CompilationSession, Compiler, Effect, Environment, OptionReader, Permissions, Validator, envs,
    sources,
};
use serde::{Deserialize, Serialize};

const ID: &str = "cflags-v0";
const FLAGS: [&str; 6] = ["-O1", "-O2", "-Os", "-fno-inline", "-fomit-frame-pointer", "-ffast-math"];

/// What the worker can be asked. A real one would hold a compiler's library, whose crashes and hangs must not take
/// the service with them. This one only reads assembly.
#[derive(Serialize, Deserialize)]
struct CountInstructions(String);

impl Request for CountInstructions {
    const NAME: &str = "count";
    type Reply = i64;
}

/// The environment, as the catalogue lists it.
struct CFlags;

impl Environment for CFlags {
    fn id(&self) -> &'static str {
        ID
    }

    fn summary(&self) -> &'static str {
        "a few flags of cc, on one C file"
    }

    fn options(&self) -> &'static [(&'static str, &'static str)] {
        Validator::OPTIONS
    }

    fn open(&self, options: &mut OptionReader, _: Permissions) -> Result<Box<dyn Compiler>> {
        let version =
            String::from_utf8_lossy(&Command::new("cc").arg("-dumpversion").run()?.stdout).into_owned();
        let (worker, counts, validator) = (Worker::new(ID), Cache::new(1 << 20), Validator::new(options)?);
        Ok(Box::new(Cc(Arc::new(Shared { version, worker, counts, validator }))))
    }

    fn run_worker(&self) -> Result<()> {
        let is_instruction = |line: &&str| line.starts_with('\t') && !line.starts_with("\t.");
        let mut inbox = Inbox::open()?;
        while inbox.wait()? {
            inbox.answer(|CountInstructions(assembly)| {
                assembly.lines().filter(is_instruction).count() as i64
            })?;
        }
        Ok(())
    }
}

/// What all episodes share.
struct Shared {
    version: String,
    worker: Worker,
    /// By the benchmark and the flags.
    counts: Cache<(Digest, Vec<&'static str>), i64>,
    validator: Validator,
}

struct Cc(Arc<Shared>);

impl Compiler for Cc {
    fn describe(&self) -> Description {
        let actions = ActionSpace::new("flags", Space::Commandline(FLAGS.map(String::from).into()));
        let count = ObservationSpace::new("instructions", Space::COUNT, 0).platform_dependent();
        let mut description =
            Description::new(vec![actions], vec![count, Verdict::observation_space("validation")]);
        description.rewards.push(RewardSpace::new("instructions", "instructions", Formula::Gain));
        description.objectives.push(Objective::new("instructions", Goal::Minimize));
        description.roles.validation = Some("validation".into());
        description
    }

    fn version(&self) -> String {
        format!("cc {}", self.0.version.trim())
    }

    fn start(&self, program: &Program, _action_space: usize) -> Result<Box<dyn CompilationSession>> {
        let bundle = sources::bundle_of(program, "c")?;
        let [unit] = &bundle.units[..] else { return Err(Error::invalid_benchmark("it is not one file")) };
        let (shared, program, files) = (self.0.clone(), program.clone(), sources::unpack(&bundle)?);
        Ok(Box::new(Episode { shared, program, files, unit: unit.clone(), flags: Vec::new() }))
    }
}

struct Episode {
    shared: Arc<Shared>,
    program: Program,
    files: Scratch,
    unit: Unit,
    flags: Vec<&'static str>,
}

impl Episode {
    fn cc(&self, flags: &[&str]) -> Command {
        let command =
            Command::new("cc").within(&self.files).current_dir(sources::directory(&self.files, &self.unit));
        command.args(&self.unit.flags).args(flags).arg(sources::argument(&self.unit))
    }

    fn count_instructions(&self) -> Result<i64> {
        self.shared.counts.get_or_try((self.program.digest(), self.flags.clone()), || {
            let assembly = self.cc(&self.flags).args(["-S", "-o", "-"]).run()?.stdout;
            let request = CountInstructions(String::from_utf8_lossy(&assembly).into_owned());
            Ok((self.shared.worker.ask(&request, Duration::from_secs(10))?, size_of_val(&self.flags[..])))
        })
    }

    fn validate(&self) -> Result<Verdict> {
        let link = |flags: &[&str], path: &Path| {
            self.cc(flags).args(["-lm", "-o", "linked"]).run()?;
            let linked = sources::directory(&self.files, &self.unit).join("linked");
            std::fs::rename(linked, path).map_err(|error| Error::io("cannot move the program", error))
        };
        self.shared.validator.validate(&self.program, |path| link(&[], path), |path| link(&self.flags, path))
    }
}

impl CompilationSession for Episode {
    fn apply(&mut self, action: &Value) -> Result<Effect> {
        let flag = FLAGS[i64::try_from(action.clone())? as usize];
        let had_effect = self.flags.last() != Some(&flag);
        // Of two levels the later wins, so a flag that is given again moves to the end.
        self.flags.retain(|given| *given != flag);
        self.flags.push(flag);
        Ok(Effect::new(had_effect))
    }

    fn observe(&mut self, name: &str) -> Result<Value> {
        match name {
            "instructions" => self.count_instructions().map(Value::from),
            _ => self.validate().map(Value::from),
        }
    }
}

/// Runs every `optgym` command, with one more environment.
pub fn main() -> ExitCode {
    envs::register(&CFlags).expect("no other environment has this id");
    optgym_cli::main()
}
