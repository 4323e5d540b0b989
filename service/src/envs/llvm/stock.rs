//! Compiling one source of a user's build with stock tools, in the build's folder and with its flags.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::Duration;

use optgym_proto::bundle::Profile;
use optgym_proto::{Digest, Error, ErrorKind, Result};

use super::actions::split_input;
use super::backend::{CODEGEN_ARGS, level};
use super::cursor::CANONICAL_OPT_ARGS;
use super::script::LOADING_ARGS;
use super::size::text_size_with;
use super::toolchain::Toolchain;
use crate::process::{Command, Scratch};

/// The environment whose results a build can apply.
pub const ENV: &str = super::ID;
/// The option with which it measures the object that a build would get.
pub const OPTION: (&str, &str) = ("codegen", "build");
/// The objective that is the size of that object.
pub const SIZE_OBJECTIVE: &str = "ObjectTextSizeBytes";
/// The session parameter whose reply is the arguments of each run of `opt` so far, as JSON.
pub const OPT_ARGUMENTS: &str = "llvm.get_opt_arguments";

/// A build sets no limits on its compiler, so this is only against a pass that never ends.
const STEP_LIMIT: Duration = Duration::from_secs(600);
/// Macros that tell where and when a file is compiled, and nothing about its code.
const CIRCUMSTANCES: [&str; 5] = ["__FILE__", "__BASE_FILE__", "__DATE__", "__TIME__", "__TIMESTAMP__"];

/// The path of `clang` or `clang++` in the LLVM that `llvm`, or else `OPTGYM_LLVM`, names.
pub fn find_clang(llvm: Option<String>, name: &str) -> Result<PathBuf> {
    Toolchain::find(llvm)?.tool(name)
}

/// One source, as a build compiles it.
pub struct Compilation {
    clang: PathBuf,
    directory: PathBuf,
    flags: Vec<String>,
    source: String,
    version: String,
    llvm: Option<String>,
    scratch: Scratch,
}

impl Compilation {
    /// `flags` name no output and no optimisation level. `llvm` is where to look for the other tools first.
    pub fn new(
        clang: &Path,
        llvm: Option<String>,
        directory: &Path,
        flags: Vec<String>,
        source: &str,
    ) -> Result<Self> {
        let version = Command::new(clang).arg("-dumpversion").run()?.stdout;
        Ok(Self {
            clang: clang.to_owned(),
            directory: directory.to_owned(),
            flags,
            source: if source.starts_with(['-', '@']) { format!("./{source}") } else { source.to_owned() },
            version: String::from_utf8_lossy(&version).trim().to_owned(),
            llvm,
            scratch: Scratch::new()?,
        })
    }

    /// The compiler's version, such as `19.1.7`.
    pub fn version(&self) -> &str {
        &self.version
    }

    /// The LLVM that goes with the compiler.
    fn toolchain(&self) -> Result<Toolchain> {
        let major = self.version.split('.').next().unwrap_or_default();
        let chosen = Toolchain::find(self.llvm.clone()).ok().filter(|found| found.major.to_string() == major);
        chosen.map_or_else(|| Toolchain::find(Some(major.to_owned())), Ok)
    }

    fn clang(&self, level: &str) -> Command {
        let clang = Command::new(&self.clang).args(&self.flags).args([level, "-w", "-Qunused-arguments"]);
        clang.current_dir(&self.directory).timeout(STEP_LIMIT).memory_limit(None)
    }

    /// The hash of the code after preprocessing, which is the same wherever the project is checked out.
    pub fn code_digest(&self, profile: Profile) -> Result<Digest> {
        let fixed = CIRCUMSTANCES.map(|name| format!("-D{name}=\"\""));
        let code = self.clang(level(profile)).args(fixed).args(["-E", "-P", &self.source]).run()?.stdout;
        let lines = code.split(|&byte| byte == b'\n').map(<[u8]>::trim_ascii);
        Ok(Digest::of(lines.filter(|line| !line.is_empty())))
    }

    /// The object that clang alone gives at `level`, such as `-Oz`.
    pub fn plain(&self, level: &str) -> Result<Vec<u8>> {
        self.object(self.clang(level).args(["-c", &self.source]))
    }

    /// The object after one run of `opt` for each list of arguments in `passes`.
    pub fn tuned(&self, profile: Profile, passes: &[Vec<String>]) -> Result<Vec<u8>> {
        let (module, opt) = (self.scratch.path().join("tuned.bc"), self.toolchain()?.command("opt")?);
        let front_end = self.clang(level(profile)).args(["-Xclang", "-disable-llvm-passes", "-emit-llvm"]);
        front_end.args(["-c", &self.source, "-o"]).arg(&module).run()?;
        // clang records the order of each value's uses, and a search starts from a module without that.
        for args in [&LOADING_ARGS.map(String::from).to_vec()].into_iter().chain(passes) {
            let (args, input) = split_input(args);
            let mut pass =
                opt.clone().args(CANONICAL_OPT_ARGS).args(args).args(["tuned.bc", "-o", "tuned.bc"]);
            if let Some(input) = input {
                pass = pass.stdin(self.scratch.write("list", input)?);
            }
            pass.within(&self.scratch).timeout(STEP_LIMIT).run()?;
        }
        self.object(self.clang(level(profile)).args(CODEGEN_ARGS).arg(module))
    }

    fn object(&self, clang: Command) -> Result<Vec<u8>> {
        clang.arg("-o").arg(self.scratch.path().join("out.o")).run()?;
        self.scratch.read("out.o")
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
