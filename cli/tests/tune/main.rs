//! `optgym tune`, on real compilers and linkers. Sizes are checked against `size`, and programs are run.

#[path = "../support/mod.rs"]
mod support;

mod caches;
mod cargo;
mod errors;
mod protections;
mod recipes;
mod speed;
mod toolchains;
mod validation;
mod workloads;

use std::path::Path;
use std::process::{Command, Output};

use serde_json::Value;
use support::{Folder, data, llvm_major, scripts, stderr, stdout};

const RECIPE: &str = "optgym-recipe.toml";
const ARM_GCC: &str = "arm-none-eabi-gcc";
const ON_ARM: &str = "qemu-arm {} | cmp - expected.txt";

/// A copy of `tests/data/firmware`, whose folder's name has a space and an accent in it.
struct Project {
    folder: Folder,
    /// The build's command, for the shell. `{CC}` in it stands for the compiler as the build is to call it.
    build: String,
    compiler: String,
    artifact: &'static str,
}

const HOME: &str = "my café";

fn clang() -> String {
    format!("clang-{}", llvm_major())
}

impl Project {
    fn new(compiler: &str, build: &str, artifact: &'static str) -> Self {
        let project =
            Self { folder: Folder::new(), build: build.into(), compiler: compiler.into(), artifact };
        for file in std::fs::read_dir(data("firmware")).unwrap().flatten() {
            project.write(file.file_name().to_str().unwrap(), std::fs::read(file.path()).unwrap());
        }
        project
    }

    /// For Cortex-M4 by GCC, with more flags.
    fn gcc(extra: &str) -> Self {
        Self::new(
            ARM_GCC,
            &format!("make -sB CC='{{CC}}' AR=arm-none-eabi-gcc-ar EXTRA='{extra}'"),
            "app.elf",
        )
    }

    /// The same by clang and lld.
    fn clang(extra: &str) -> Self {
        Self::clang_for("--target=thumbv7em-none-eabi -mcpu=cortex-m4", extra)
    }

    fn clang_for(target: &str, extra: &str) -> Self {
        let build =
            format!("make -sB CC='{{CC}}' AR=llvm-ar-{} TARGET='{target}' EXTRA='-Oz {extra}'", llvm_major());
        let project = Self::new(&clang(), &build, "app.elf");
        // For bare metal, clang 19 takes lld unasked, and clang 22 takes the host's linker.
        project.edit("Makefile", "LDFLAGS = ", "LDFLAGS = -fuse-ld=lld ");
        project
    }

    fn path(&self, name: &str) -> std::path::PathBuf {
        self.folder.join(HOME).join(name)
    }

    fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        self.folder.write(&format!("{HOME}/{name}"), contents);
    }

    fn bytes(&self, name: &str) -> Vec<u8> {
        std::fs::read(self.path(name)).unwrap()
    }

    fn read(&self, name: &str) -> String {
        String::from_utf8(self.bytes(name)).unwrap()
    }

    #[track_caller]
    fn edit(&self, name: &str, old: &str, new: &str) {
        assert!(self.read(name).contains(old), "{name} lacks {old}");
        self.write(name, self.read(name).replace(old, new));
    }

    fn command(&self, program: &str) -> Command {
        let (optgym, mut command) = (Path::new(env!("CARGO_BIN_EXE_optgym")), Command::new(program));
        std::fs::create_dir_all(self.folder.join("tmp")).unwrap();
        command.current_dir(self.path("")).env("PATH", scripts::path_with(optgym.parent().unwrap()));
        command.env("TMPDIR", self.folder.join("tmp")).env("OPTGYM_CACHE", self.folder.join("cache"));
        command
            .env_remove("MAKEFLAGS")
            .env_remove("CARGO_TARGET_DIR")
            .env("CCACHE_DIR", self.folder.join("ccache"));
        command
    }

    fn shell(&self, line: &str) -> Command {
        let mut shell = self.command("sh");
        shell.args(["-ec", line]);
        shell
    }

    #[track_caller]
    fn sh(&self, line: &str) -> String {
        stdout(&mut self.shell(line))
    }

    fn build_line(&self) -> String {
        self.build.replace("{CC}", &format!("optgym cc {}", self.compiler))
    }

    /// Builds through optgym, and returns what that said.
    #[track_caller]
    fn build(&self) -> String {
        let output = self.shell(&self.build_line()).output().unwrap();
        assert!(output.status.success(), "{}", stderr(&output));
        stderr(&output)
    }

    /// Builds with the compiler alone, and returns the artifact's size.
    #[track_caller]
    fn build_stock(&self) -> u64 {
        self.sh(&self.build.replace("{CC}", &self.compiler));
        self.size()
    }

    /// Text and data as `size` has them, or a WebAssembly module's bytes once it is stripped.
    fn size(&self) -> u64 {
        if self.artifact.ends_with(".wasm") {
            self.sh(&format!("llvm-strip-{} --strip-all {} -o ../stripped", llvm_major(), self.artifact));
            return self.bytes("../stripped").len() as u64;
        }
        let table = self.sh(&format!("size {}", self.artifact));
        table
            .lines()
            .nth(1)
            .unwrap()
            .split_whitespace()
            .take(2)
            .map(|bytes| bytes.parse::<u64>().unwrap())
            .sum()
    }

    fn symbols(&self) -> String {
        self.sh(&format!("llvm-objdump-{} -t {}", llvm_major(), self.artifact))
    }

    #[track_caller]
    fn assert_passes(&self, test: &str) {
        self.sh(&test.replace("{}", &format!("./{}", self.artifact)));
    }

    fn tuning(&self, args: &[&str]) -> Command {
        let mut command = self.command("optgym");
        command.args(["tune", "--json", "--artifact", self.artifact]).args(args).args([
            "--",
            "sh",
            "-ec",
            &self.build_line(),
        ]);
        command
    }

    #[track_caller]
    fn tune(&self, args: &[&str]) -> Value {
        serde_json::from_str(&stdout(&mut self.tuning(args))).unwrap()
    }

    /// The message of a run that must fail.
    #[track_caller]
    fn refusal(&self, args: &[&str]) -> String {
        refusal(&self.tuning(args).output().unwrap())
    }

    /// Writes a recipe by hand. `choices` are lines of TOML.
    fn set_recipe(&self, choices: &str) {
        let is_clang = self.compiler.contains("clang");
        let machine = if self.artifact == "app.elf" { "arm" } else { std::env::consts::ARCH };
        let entry = format!(
            "format_version = 2\n[[artifact]]\npath = '{}'\ntool = '{}'\nmachine = '{machine}'\nlevels = '-O2 -Os -Oz'\n\
             folders = ['.']\nstock_bytes = 0\ntuned_bytes = 0\n{choices}\n",
            self.artifact,
            if is_clang { "clang" } else { "gcc" },
        );
        self.write(RECIPE, entry);
    }
}

#[track_caller]
fn refusal(output: &Output) -> String {
    assert_eq!(output.status.code(), Some(1), "{}", stderr(output));
    let printed: Value = serde_json::from_slice(&output.stdout).unwrap();
    assert!(printed["error"]["kind"].is_string() && printed["error"]["message"].is_string(), "{printed}");
    stderr(output)
}

#[track_caller]
fn assert_has(text: &str, parts: &[&str]) {
    assert!(parts.iter().all(|part| text.contains(part)), "expected {parts:?} in:\n{text}");
}

fn figure(result: &Value, name: &str) -> u64 {
    result[name].as_u64().unwrap()
}
