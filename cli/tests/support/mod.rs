//! What the end-to-end tests share. They use the LLVM that `OPTGYM_LLVM` picks, and its stock tools as oracles.
#![allow(dead_code)]

pub mod counter;
pub mod scripts;

use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use optgym::{Benchmark, CompilerEnv, Env, EnvBuilder, Options, Value, conformance};
use optgym_service::server::Server;
use optgym_service::{Permissions, envs};
use rand::SeedableRng;
use rand::rngs::ChaCha8Rng;

/// A program that builds and runs at once, with something for most kinds of optimisation to do.
pub const TINY_PROGRAM: &str = "int printf(const char *, ...);\n\
    static int square(int x) { return x * x; }\n\
    int main(int argc, char **argv) {\n\
      int sum = 0;\n\
      for (int i = 0; i < 100 * argc; i++) sum += i % 3 ? square(i) : -i;\n\
      printf(\"%d\\n\", sum);\n\
    }\n";

pub fn llvm() -> EnvBuilder {
    optgym::make("llvm-v0")
}

/// The environment, reset to `benchmark`.
pub fn started(builder: EnvBuilder, benchmark: impl optgym::IntoBenchmark) -> CompilerEnv {
    let mut env = builder.build().unwrap();
    env.reset_to(benchmark).unwrap();
    env
}

pub fn llvm_major() -> u32 {
    static MAJOR: OnceLock<u32> = OnceLock::new();
    *MAJOR.get_or_init(|| llvm().build().unwrap().compiler_version().unwrap()[..2].parse().unwrap())
}

/// One of the stock programs of the LLVM under test.
pub fn tool(name: &str) -> Command {
    match std::env::var("OPTGYM_LLVM") {
        Ok(prefix) if prefix.contains('/') => Command::new(Path::new(&prefix).join("bin").join(name)),
        _ => Command::new(format!("{name}-{}", llvm_major())),
    }
}

/// Runs a command that must succeed, and returns its standard output.
#[track_caller]
pub fn stdout(command: &mut Command) -> String {
    let output = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
    assert!(output.status.success(), "{command:?}: {}\n{}", output.status, stderr(&output));
    String::from_utf8(output.stdout).unwrap()
}

pub fn stderr(output: &Output) -> String {
    String::from_utf8_lossy(&output.stderr).into_owned()
}

/// A file under `tests/data`.
pub fn data(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/data").join(path)
}

/// A file under `benchmarks/programs`.
pub fn program(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../benchmarks/programs").join(path)
}

/// A temporary folder for a test's files.
pub struct Folder(tempfile::TempDir);

impl Folder {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn path(&self) -> &Path {
        self.0.path()
    }

    pub fn join(&self, name: &str) -> PathBuf {
        self.path().join(name)
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> PathBuf {
        let path = self.join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(&path, contents).unwrap();
        path
    }

    pub fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.join(name)).unwrap()
    }

    /// A stock LLVM tool, run in this folder.
    pub fn tool(&self, name: &str) -> Command {
        let mut command = tool(name);
        command.current_dir(self.path());
        command
    }

    /// The `optgym` command, run in this folder with a cache and a `TMPDIR` of its own.
    pub fn optgym(&self, args: &[&str]) -> Command {
        std::fs::create_dir_all(self.join("tmp")).unwrap();
        let mut command = Command::new(env!("CARGO_BIN_EXE_optgym"));
        command.args(args).current_dir(self.path());
        command.env("OPTGYM_CACHE", self.join("cache")).env("TMPDIR", self.join("tmp"));
        command
    }

    /// What `optgym ARGS --json` prints.
    #[track_caller]
    pub fn json(&self, args: &[&str]) -> serde_json::Value {
        let text = stdout(self.optgym(args).arg("--json"));
        assert_eq!(text.lines().count(), 1, "{text}");
        serde_json::from_str(&text).unwrap()
    }

    /// The `text` column of `llvm-size`.
    pub fn text_size(&self, file: &str) -> i64 {
        let table = stdout(self.tool("llvm-size").arg(file));
        table.lines().nth(1).unwrap().split_whitespace().next().unwrap().parse().unwrap()
    }
}

pub fn ir(env: &mut impl Env) -> String {
    env.observe_as("Ir").unwrap()
}

/// Compares printed IR but for the module's id, and shows the first line that differs.
#[track_caller]
pub fn assert_same_ir(a: &str, b: &str, context: impl std::fmt::Display) {
    let differing = a.lines().zip(b.lines()).skip(1).find(|(a, b)| a != b);
    assert_eq!(differing, None, "{context}");
    assert_eq!(a.lines().count(), b.lines().count(), "{context}");
}

pub fn random_actions(env: &impl Env, seed: u64, count: usize) -> Vec<Value> {
    let mut rng = ChaCha8Rng::seed_from_u64(seed);
    (0..count).map(|_| env.action_space().space.sample(&mut rng).unwrap()).collect()
}

/// A server for one of optgym's environments, on a free loopback port.
pub fn serve(env: &str, options: &[(&str, &str)], permissions: Permissions) -> Server {
    let options: Options = options.iter().map(|&(key, value)| (key.into(), value.into())).collect();
    Server::start(Arc::new(envs::find(env).unwrap().open(&options, permissions).unwrap()), "0").unwrap()
}

/// Runs the conformance suite over both transports.
pub fn assert_conforms(env: &str, options: &[(&str, &str)], action_space: &str, benchmark: &Benchmark) {
    let server = serve(env, options, Permissions::ALL);
    let embedded =
        options.iter().fold(optgym::make(env), |builder, &(key, value)| builder.option(key, value));
    for (seed, (transport, builder)) in
        (0..).zip([("embedded", embedded), ("gRPC", optgym::connect(server.address()))])
    {
        for (name, outcome) in
            conformance::check(&builder.action_space(action_space), benchmark, seed).unwrap()
        {
            outcome.unwrap_or_else(|error| panic!("{env} {action_space}, {transport}: {name}: {error}"));
        }
    }
}

/// Waits for something that should happen soon. The limit only keeps a failure from hanging.
#[track_caller]
pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let started = Instant::now();
    while !holds() {
        assert!(started.elapsed() < Duration::from_secs(60), "waited in vain until {what}");
        std::thread::sleep(Duration::from_millis(20));
    }
}

pub fn signal(pid: u32, signal: rustix::process::Signal) {
    rustix::process::kill_process(rustix::process::Pid::from_raw(pid as i32).unwrap(), signal).unwrap();
}

/// The live processes whose environment mentions `folder`, as everything started by [`Folder::optgym`] does.
pub fn processes_of(folder: &Folder) -> Vec<String> {
    let needle = folder.path().to_str().unwrap();
    let pids = std::fs::read_dir("/proc").unwrap().flatten().map(|entry| entry.path());
    let ours = pids.filter(|pid| {
        std::fs::read(pid.join("environ")).is_ok_and(|e| String::from_utf8_lossy(&e).contains(needle))
    });
    ours.filter_map(|pid| Some(std::fs::read_to_string(pid.join("comm")).ok()?.trim().to_owned())).collect()
}
