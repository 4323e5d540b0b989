//! Compiling bitcode as one of a build's commands would have: that command's job of `clang -cc1`, with IR for input.

use std::path::{Path, PathBuf};

use optgym_proto::{Error, Result};
use optgym_runtime::process::{Command, Scratch};
use serde::{Deserialize, Serialize};

use super::driver::{self, values_of};
use super::{NO_PASSES, OTHER_OBJECT, STEP_LIMIT, likeness};
use crate::toolchain::Toolchain;
use crate::worker::protocol::Machine;

/// Settings that the code generator takes once for a module, and not from each function. The first take a value.
const MODULE_WIDE: [&str; 9] = [
    "-triple",
    "-target-cpu",
    "-target-feature",
    "-target-abi",
    "-mfloat-abi",
    "-meabi",
    "-mrelocation-model",
    "-mllvm",
    "-resource-dir",
];
const MODULE_WIDE_STARTS: [&str; 7] = [
    "-mcmodel=",
    "-exception-model=",
    "-femulated-tls",
    "-fno-use-init-array",
    "-fno-zero-initialized-in-bss",
    "-ffp-contract=",
    "-fbasic-block-sections",
];

/// The part of a compilation that follows the front end.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct BackEnd {
    program: String,
    directory: PathBuf,
    /// The job's arguments, but for its level, its input, what it produces and LTO.
    settings: Vec<String>,
    /// The command's own level, such as `-Os`.
    level: String,
    /// Whether the command writes bitcode for the linker, and no code.
    pub is_lto: bool,
}

impl BackEnd {
    /// Runs the front end alone, and gives its bitcode. `words` are the driver's, for one source and no output. An
    /// error says why a recipe cannot be applied to it.
    ///
    /// The driver prints its job as it runs it, which spares starting it twice. The order of uses is kept, as the
    /// control depends on it.
    pub fn with_bitcode(clang: &Path, directory: &Path, words: &[String]) -> Result<(Self, Vec<u8>)> {
        let (scratch, ours) = (Scratch::new()?, [NO_PASSES, "-emit-llvm-uselists", "-emit-llvm-bc"]);
        let listing = scratch.path().join("jobs");
        let driver = Command::new(clang).env("CC_PRINT_OPTIONS", "1").env("CC_PRINT_OPTIONS_FILE", &listing);
        let driver = driver
            .env("CCACHE_DISABLE", "1")
            .args(words)
            .args(ours.iter().flat_map(|flag| ["-Xclang", flag]));
        let driver = driver.args(["-w", "-Qunused-arguments", "-c", "-o", "-"]).current_dir(directory);
        let ran = driver.memory_limit(None).timeout(STEP_LIMIT).run();
        let jobs =
            driver::parse(&String::from_utf8(scratch.read(listing).unwrap_or_default()).unwrap_or_default());
        let Some(mut job) = jobs.into_iter().next() else {
            return Err(ran.err().unwrap_or(Error::unsupported("clang did not say what it runs")));
        };
        for flag in ours {
            job.args.iter().rposition(|arg| arg == flag).map(|at| job.args.remove(at));
        }
        if let Some(obstacle) = driver::obstacle(std::slice::from_ref(&job), 0, &["-flto"]) {
            return Err(Error::unsupported(obstacle));
        }
        let mut settings = job.settings();
        settings.retain(|arg| !arg.starts_with("-flto=") && !arg.starts_with("-emit-llvm"));
        let (level, is_lto) = (job.level().unwrap_or_default().to_owned(), job.is_for_lto());
        Ok((Self { program: job.program, directory: directory.into(), settings, level, is_lto }, ran?.stdout))
    }

    fn clang(&self, settings: &[String]) -> Command {
        // The folder may have gone since, and only assembly that takes in files needs it.
        let directory = Some(&*self.directory).filter(|folder| folder.is_dir()).unwrap_or(Path::new("/"));
        let clang = Command::new(&self.program).current_dir(directory).memory_limit(None).timeout(STEP_LIMIT);
        clang.args(settings).args([&self.level, "-w"])
    }

    /// The same with more flags of `clang -cc1`.
    pub fn with_flags(&self, flags: &[&str]) -> Self {
        let settings =
            self.settings.iter().cloned().chain(flags.iter().map(|flag| flag.to_string())).collect();
        Self { settings, ..self.clone() }
    }

    /// The same without a flag that takes no value.
    pub fn without_flag(mut self, flag: &str) -> Self {
        self.settings.retain(|arg| arg != flag);
        self
    }

    /// Whether the command gives any function a frame pointer.
    pub fn keeps_frame_pointers(&self) -> bool {
        self.settings.iter().any(|arg| arg.starts_with("-mframe-pointer=") && !arg.ends_with("=none"))
    }

    /// The options that the command gives to LLVM.
    pub fn llvm_options(&self) -> impl Iterator<Item = &str> {
        values_of(&self.settings, "-mllvm")
    }

    /// Modules can be merged and compiled as one if these are equal.
    pub fn module_wide_settings(&self) -> Vec<&str> {
        let values = MODULE_WIDE.iter().flat_map(|flag| values_of(&self.settings, flag));
        let is_wide = |arg: &&str| MODULE_WIDE_STARTS.iter().any(|start| arg.starts_with(start));
        values.chain(self.settings.iter().map(String::as_str).filter(is_wide)).collect()
    }

    pub(super) fn toolchain(&self) -> Result<Toolchain> {
        driver::toolchain(&self.settings)
    }

    pub(super) fn machine(&self) -> Machine {
        let value = |flag| values_of(&self.settings, flag).last().unwrap_or_default();
        Machine {
            cpu: value("-target-cpu").into(),
            features: values_of(&self.settings, "-target-feature").collect::<Vec<_>>().join(","),
            is_position_independent: value("-mrelocation-model") != "static",
        }
    }

    /// The object for bitcode that is optimised already, at a `level` such as `-Oz`. `options` are LLVM's.
    pub fn compile(&self, bitcode: &[u8], level: &str, options: &[String]) -> Result<Vec<u8>> {
        let options = options.iter().flat_map(|option| ["-mllvm", option]);
        self.object(bitcode, |clang| clang.args([level, NO_PASSES]).args(options))
    }

    fn object(&self, bitcode: &[u8], with: impl FnOnce(Command) -> Command) -> Result<Vec<u8>> {
        let scratch = Scratch::new()?;
        let clang =
            with(self.clang(&self.settings)).args(["-emit-obj", "-o"]).arg(scratch.path().join("out.o"));
        clang.args(["-x", "ir"]).arg(scratch.write("in.bc", bitcode)?).run()?;
        scratch.read("out.o")
    }

    /// The control: why this route cannot be trusted with the command, if it cannot. With no tuning, `bitcode` must
    /// give `own`, the command's object. Under LTO there is none to compare with, and only the passes are checked.
    pub fn control(&self, bitcode: &[u8], own: &[u8]) -> Result<Option<String>> {
        let scratch = Scratch::new()?;
        let module = scratch.write("in.bc", bitcode)?;
        if let Some(why) = driver::added_pass(|settings| self.clang(settings), &self.settings, &module)? {
            return Ok(Some(why));
        }
        let is_sound = self.is_lto || likeness::same_object(own, &self.object(bitcode, |clang| clang)?);
        Ok((!is_sound).then(|| OTHER_OBJECT.to_owned()))
    }
}
