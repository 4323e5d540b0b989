//! Compiling one source of a user's build with stock tools, in the build's folder and with its flags.
//!
//! No flag is interpreted here. The driver turns the build's command into a job of `clang -cc1`, and each step is
//! that job with another level, input or output.

mod advised;
mod back_end;
mod driver;
mod likeness;
mod optimizer;
mod plan;
mod recorded;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::Duration;

pub use advised::compile_with_advice;
pub use back_end::BackEnd;
pub use likeness::same_program;
use optgym_proto::bundle::Profile;
use optgym_proto::{Digest, Error, ErrorKind, Result};
use optgym_runtime::process::{Command, Scratch};
pub use optimizer::{Estimate, FunctionChoices, Optimizer, SKIP};
pub use plan::Plan;

use self::driver::{DriverJob, VECTORISERS};
pub use crate::actions::source_name;
use crate::actions::{CANONICAL_OPT_ARGS, LOADING_ARGS, OptRun};
use crate::advisor::{Advisor, Episode, Job, Tool};
use crate::codegen::contract;
use crate::codegen::size::text_size_with;
use crate::engine::back_end::level;
use crate::toolchain::Toolchain;
pub use crate::worker::protocol::{Level, LoopHint, ModuleChoices};

/// The environment of passes.
pub const ENV: &str = crate::ID;
/// The one whose policies a build can apply.
pub const POLICY_ENV: &str = "inline-v0";
/// Those whose results a build can apply.
pub const ENVS: [&str; 3] = [ENV, POLICY_ENV, "regalloc-v0"];
/// The option with which they measure the object that a build would get.
pub const OPTION: (&str, &str) = ("codegen", "build");
/// The objective that is the size of that object.
pub const SIZE_OBJECTIVE: &str = "ObjectTextSizeBytes";

/// A build sets no limits on its compiler, so this is only against a pass that never ends.
const STEP_LIMIT: Duration = Duration::from_secs(600);
/// Macros that tell where and when a file is compiled, and nothing about its code.
const CIRCUMSTANCES: [&str; 5] = ["__FILE__", "__BASE_FILE__", "__DATE__", "__TIME__", "__TIMESTAMP__"];
/// The one macro that tells optimising levels apart.
const SIZE_MACRO: &str = "__OPTIMIZE_SIZE__";
/// The C library picks between equivalent code by that macro, so its headers may see either value.
const SYSTEM_HEADERS: [&str; 3] = ["/usr/include/", "/usr/lib/", "/usr/local/include/"];
const NO_PASSES: &str = "-disable-llvm-passes";
const OTHER_OBJECT: &str =
    "even with no tuning, compiling it by way of bitcode gives another object than its command does";

/// The path of `clang` or `clang++` in the LLVM that `llvm`, or else `OPTGYM_LLVM`, names.
pub fn find_clang(llvm: Option<String>, name: &str) -> Result<PathBuf> {
    Toolchain::find(llvm)?.tool(name)
}

/// One source, as a build compiles it.
pub struct Compilation {
    plan: Plan,
    /// Of its job in the plan.
    position: usize,
    /// The job's arguments, but for its level, its input and what it produces.
    settings: Vec<String>,
    /// The same with headers in the places of precompiled ones, which the preprocessor cannot show.
    text_settings: Vec<String>,
    /// False where the level is only a stand-in for one that is not known.
    has_own_level: bool,
    version: String,
    llvm: Option<String>,
    scratch: Scratch,
}

/// An object, and the experimental passes that were left out in making it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Guarded {
    /// The object file.
    pub object: Vec<u8>,
    /// The names of the actions.
    pub left_out: Vec<String>,
}

impl Compilation {
    /// `flags` name no output and no optimisation level. `llvm` is where to look for the other tools first.
    pub fn new(
        clang: &Path,
        llvm: Option<String>,
        directory: &Path,
        mut flags: Vec<String>,
        source: &str,
    ) -> Result<Self> {
        let source = if source.starts_with(['-', '@']) { format!("./{source}") } else { source.to_owned() };
        flags.extend(["-Oz", "-w", "-Qunused-arguments", "-c", &source].map(String::from));
        Ok(Self { has_own_level: false, ..Plan::new(clang, directory, &flags)?.compilation(0, llvm)? })
    }

    fn of_job(plan: Plan, position: usize, llvm: Option<String>) -> Result<Self> {
        let version = Command::new(&plan.clang).arg("-dumpversion").run()?.stdout;
        let (version, settings) =
            (String::from_utf8_lossy(&version).trim().to_owned(), plan.jobs[position].settings());
        let (text_settings, scratch) = (settings.clone(), Scratch::new()?);
        Ok(Self { plan, position, settings, text_settings, has_own_level: true, version, llvm, scratch })
    }

    /// Has `as_text` put headers in the places of precompiled ones among the front end's arguments. The result
    /// serves for the code's digest, and for all else where a precompiled header is yet to be built.
    pub fn with_headers(mut self, as_text: impl FnOnce(&[String]) -> Result<Vec<String>>) -> Result<Self> {
        self.text_settings = as_text(&self.settings)?;
        if self.job().value_of("-include-pch").is_some_and(|file| self.plan.directory.join(file).exists()) {
            // The build's own run checks the header. Here it would be refused for its level alone.
            self.settings.push("-fno-validate-pch".into());
        } else {
            self.settings = self.text_settings.clone();
        }
        Ok(self)
    }

    /// The compiler's version, such as `19.1.7`.
    pub fn version(&self) -> &str {
        &self.version
    }

    /// The object file that the command writes, from its folder.
    pub fn output(&self) -> Option<&str> {
        self.job().output()
    }

    fn job(&self) -> &DriverJob {
        &self.plan.jobs[self.position]
    }

    /// Why no recipe can be applied to this command, as far as its job shows.
    pub fn obstacle(&self) -> Option<String> {
        driver::obstacle(&self.plan.jobs, self.position, &[])
    }

    /// The control: why a recipe's route cannot be trusted with this command, if it cannot. With the build's own
    /// level and no tuning, the route must give `own`, the object that the command gives.
    pub fn control(&self, own: &[u8]) -> Result<Option<String>> {
        let module = match self.untuned_bitcode(&[]) {
            Err(error) if error.kind() == ErrorKind::CommandFailed => {
                return Ok(Some(format!("clang cannot write it as bitcode: {error}")));
            }
            module => module?,
        };
        let at_own_level = |settings: &[String]| self.clang(settings, self.own_level());
        if let Some(why) = driver::added_pass(at_own_level, &self.settings, &module)? {
            return Ok(Some(why));
        }
        let clang = || self.clang(&self.settings, self.own_level());
        let gives = |module: &Path, expected: &[u8]| {
            Ok::<_, Error>(likeness::same_object(
                expected,
                &self.object(clang().args(["-x", "ir"]).arg(module))?,
            ))
        };
        if gives(&module, own)? {
            return Ok(None);
        }
        // Code that holds `__TIME__` is never the same twice, unless the clock is stopped.
        let [early, late] = ["0", "100000"].map(|seconds| ["-source-date-epoch", seconds]);
        let at = |time| self.object(clang().args(time).args(self.input()));
        let stopped = at(early)?;
        let is_sound = stopped != at(late)? && gives(&self.untuned_bitcode(&early)?, &stopped)?;
        Ok((!is_sound).then(|| OTHER_OBJECT.to_owned()))
    }

    /// The front end's module at the build's own level. The order of uses is kept, as the code depends on it.
    fn untuned_bitcode(&self, more: &[&str]) -> Result<PathBuf> {
        let clang = self.clang(&self.settings, self.own_level()).args(more).args(self.input());
        self.produce(clang.args([NO_PASSES, "-emit-llvm-uselists", "-emit-llvm-bc"]), "control.bc")
    }

    /// The LLVM that goes with the compiler.
    fn toolchain(&self) -> Result<Toolchain> {
        let major = self.version.split('.').next().unwrap_or_default();
        let chosen = Toolchain::find(self.llvm.clone()).ok().filter(|found| found.major.to_string() == major);
        chosen.map_or_else(|| Toolchain::find(Some(major.to_owned())), Ok)
    }

    fn own_level(&self) -> &str {
        self.job().level().unwrap_or("-O0")
    }

    fn input(&self) -> [&str; 3] {
        let (language, file) = self.job().input().unwrap_or_default();
        ["-x", language, file]
    }

    fn clang(&self, settings: &[String], level: &str) -> Command {
        self.plan.command(self.job()).args(settings).args([level, "-w"]).timeout(STEP_LIMIT)
    }

    /// The front end at `level`, which shows the project's code the macros of the build's own level.
    fn front_end(&self, settings: &[String], level: &str) -> Result<Command> {
        let is_small = |level| matches!(level, "-Os" | "-Oz");
        let differs = self.has_own_level && is_small(level) != is_small(self.own_level());
        let own = format!("{}{SIZE_MACRO}", if is_small(level) { "-U" } else { "-D" });
        Ok(self
            .clang(settings, level)
            .args((differs && self.reads_size_macro()?).then_some(own))
            .args(self.input()))
    }

    fn reads_size_macro(&self) -> Result<bool> {
        let clang = self.clang(&self.text_settings, self.own_level()).args(self.input()).arg("-E");
        self.produce(clang, "own.i")?;
        let code = self.scratch.read("own.i")?;
        let code = String::from_utf8_lossy(&code);
        let files = code
            .lines()
            .filter_map(|line| Some(line.strip_prefix("# ")?.split_once('"')?.1.rsplit_once('"')?.0));
        let files: BTreeSet<_> = files.filter(|file| !file.starts_with('<')).collect();
        let mut own =
            files.into_iter().filter(|file| !SYSTEM_HEADERS.iter().any(|system| file.starts_with(system)));
        // A name that the preprocessor had to escape is not found, and may hold anything.
        let may_read = |file| {
            let text = std::fs::read(self.plan.directory.join(file));
            text.map_or(true, |text| String::from_utf8_lossy(&text).contains(SIZE_MACRO))
        };
        Ok(own.any(may_read) || self.settings.iter().any(|arg| arg.contains(SIZE_MACRO)))
    }

    /// The hash of the code after preprocessing, which is the same wherever the project is checked out.
    pub fn code_digest(&self, profile: Profile) -> Result<Digest> {
        let fixed = CIRCUMSTANCES.map(|name| format!("-D{name}=\"\""));
        self.produce(
            self.front_end(&self.text_settings, level(profile))?.args(fixed).args(["-E", "-P"]),
            "code.i",
        )?;
        let code = self.scratch.read("code.i")?;
        let lines = code.split(|&byte| byte == b'\n').map(<[u8]>::trim_ascii);
        Ok(Digest::of(lines.filter(|line| !line.is_empty())))
    }

    /// The object that the command itself gives.
    pub fn own(&self) -> Result<Vec<u8>> {
        self.object(self.clang(&self.settings, self.own_level()).args(self.input()))
    }

    /// The object that clang alone gives at `level`, such as `-Oz`.
    pub fn plain(&self, level: &str) -> Result<Vec<u8>> {
        let (mut settings, job) = (self.settings.clone(), self.plan.job_with(self.position, level)?);
        settings.retain(|arg| !VECTORISERS.contains(&&**arg));
        settings.extend(VECTORISERS.into_iter().filter(|flag| job.has(flag)).map(String::from));
        self.object(self.front_end(&settings, level)?)
    }

    /// The object after one run of `opt` for each list of arguments in `passes`.
    pub fn tuned(&self, profile: Profile, passes: &[Vec<String>]) -> Result<Vec<u8>> {
        self.optimise(&self.bitcode(profile)?, profile, &read_runs(passes))
    }

    /// As [`tuned`](Self::tuned), for runs that were recorded with no pins. A count of instructions is the one
    /// `objective` that keeps its experimental passes.
    pub fn guarded(&self, profile: Profile, passes: &[Vec<String>], objective: &str) -> Result<Guarded> {
        let (module, keeps_all) = (self.bitcode(profile)?, objective == "IrInstructionCount");
        let guarded =
            recorded::guard(&self.toolchain()?, &self.scratch.read(&module)?, &read_runs(passes), keeps_all)?;
        Ok(Guarded { object: self.optimise(&module, profile, &guarded.runs)?, left_out: guarded.left_out })
    }

    fn bitcode(&self, profile: Profile) -> Result<PathBuf> {
        self.produce(
            self.front_end(&self.settings, level(profile))?.args([NO_PASSES, "-emit-llvm-bc"]),
            "tuned.bc",
        )
    }

    fn optimise(&self, module: &Path, profile: Profile, runs: &[OptRun]) -> Result<Vec<u8>> {
        let toolchain = self.toolchain()?;
        // To write bitcode, `opt` reads the module's assembly, with any file that this takes in.
        let opt = toolchain.command("opt")?.args(CANONICAL_OPT_ARGS).arg(module).within(&self.scratch);
        let opt = opt.current_dir(&self.plan.directory).timeout(STEP_LIMIT);
        let clang = self.clang(&self.settings, level(profile)).args([NO_PASSES, "-x", "ir"]).arg(module);
        let advised = |advisor, tool, command, answers| {
            let job = Job::new(advisor, tool, toolchain.major, command, Scratch::new()?)?;
            Episode::new(job.into(), answers).product()
        };
        // A search starts from a module in the form that these runs keep it in.
        for run in [&OptRun::new(LOADING_ARGS)].into_iter().chain(runs) {
            if let Some((_, answers)) = Advisor::Eviction.read_run(run) {
                return advised(Advisor::Eviction, Tool::Clang, clang.arg("-emit-obj"), answers)
                    .map(Vec::from);
            } else if let Some((args, answers)) = Advisor::Inlining.read_run(run) {
                self.scratch.write(
                    module,
                    advised(Advisor::Inlining, Tool::Llvm, opt.clone().args(args), answers)?,
                )?;
                continue;
            }
            let mut pass = opt.clone().args(&run.args).arg("-o").arg(module);
            if let Some(input) = run.stdin() {
                pass = pass.stdin(self.scratch.write("list", input)?);
            }
            pass.run()?;
        }
        self.object(clang)
    }

    /// The front end's module, and the arguments of `clang -cc1` that make the command's object of it.
    pub fn for_corpus(&self) -> Result<(Vec<u8>, Vec<String>)> {
        if let Some(flag) = self.job().product(&["-flto"]) {
            return Err(Error::unsupported(format!("it is compiled with {flag}")));
        } else if matches!(self.own_level(), "-O0" | "-Og") {
            return Err(Error::unsupported("it is compiled for debugging, with -O0, -Og or no -O"));
        }
        let args = self.settings.iter().cloned().chain([self.own_level().to_owned()]);
        Ok((self.scratch.read(self.untuned_bitcode(&[])?)?, args.collect()))
    }

    fn produce(&self, clang: Command, name: &str) -> Result<PathBuf> {
        let path = self.scratch.path().join(name);
        clang.arg("-o").arg(&path).run().map(|_| path)
    }

    fn object(&self, clang: Command) -> Result<Vec<u8>> {
        self.scratch.read(self.produce(clang.arg("-emit-obj"), "out.o")?)
    }

    /// How `tuned` breaks the contract of `own`, the command's object, if it does. It may need the symbols that
    /// clang's object needs at the profile's level, and if `passes` decide on inlining, those that C++ promises.
    pub fn breach(
        &self,
        profile: Profile,
        passes: &[Vec<String>],
        own: &[u8],
        tuned: &[u8],
    ) -> Result<Option<String>> {
        let toolchain = self.toolchain()?;
        let mut breaches = contract::compare(&toolchain, own, tuned)?;
        if read_runs(passes).iter().any(|run| Advisor::Inlining.read_run(run).is_some()) {
            breaches.new_symbols.retain(|name| !contract::is_promised(name));
        }
        if !breaches.new_symbols.is_empty() && self.own_level() != level(profile) {
            let beyond_level =
                contract::compare(&toolchain, &self.plain(level(profile))?, tuned)?.new_symbols;
            breaches.new_symbols.retain(|name| beyond_level.contains(name));
        }
        Ok(breaches.first())
    }

    /// The `text` column of `llvm-size`.
    pub fn text_size(&self, object: &[u8]) -> Result<i64> {
        text_size_with(&self.toolchain()?, object)
    }

    /// The symbols that an object needs from elsewhere.
    pub fn undefined_symbols(&self, object: &[u8]) -> Result<BTreeSet<String>> {
        let nm = self.toolchain()?.command("llvm-nm")?.args(["--undefined-only", "--just-symbol-name"]);
        let listed = nm.arg(self.scratch.write("listed.o", object)?).run()?.stdout;
        let listed = String::from_utf8(listed)
            .map_err(|_| Error::new(ErrorKind::CommandFailed, "llvm-nm printed a name that is not UTF-8"))?;
        Ok(listed.lines().map(str::to_owned).collect())
    }
}

fn read_runs(passes: &[Vec<String>]) -> Vec<OptRun> {
    passes.iter().map(|words| OptRun::from_words(words)).collect()
}
