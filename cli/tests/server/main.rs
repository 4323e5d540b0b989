//! Long runs and shared servers: recovery, limits, stored files and trust. Every server here is on loopback.

#[path = "../support/mod.rs"]
mod support;

mod access;
mod caches;
mod limits;
mod policy;
mod processes;
mod recovery;
mod sandbox;
mod soak;
mod storage;

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};

use optgym::proto::bundle::Bundle;
use optgym::{Benchmark, CompilerEnv, EnvBuilder, ErrorKind, Result};
use rustix::process::Signal;
use support::*;

/// A running `optgym serve`.
struct Served {
    child: Child,
    address: String,
}

impl Served {
    fn new(folder: &Folder, args: &[&str]) -> Self {
        let listen = (!args.iter().any(|arg| arg.starts_with("--listen"))).then_some("--listen=0");
        Self::from(folder.optgym(&["serve"]).args(args).args(listen))
    }

    fn from(command: &mut Command) -> Self {
        let mut child = command.stdout(Stdio::piped()).spawn().unwrap();
        let address = BufReader::new(child.stdout.take().unwrap()).lines().next();
        Self { child, address: address.expect("the server did not start").unwrap() }
    }

    fn client(&self) -> EnvBuilder {
        optgym::connect(&self.address)
    }

    fn start(&self, benchmark: impl optgym::IntoBenchmark) -> CompilerEnv {
        started(self.client(), benchmark)
    }

    /// One sample of its metrics, such as `optgym_sessions`.
    fn metric(&self, name: &str) -> f64 {
        let page = stdout(curl().arg(format!("http://{}/metrics", self.address)));
        page.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(' ')).unwrap().parse().unwrap()
    }

    /// Whether it exits 0 on SIGTERM.
    fn terminate(mut self) -> bool {
        signal(self.child.id(), Signal::TERM);
        self.child.wait().unwrap().success()
    }
}

impl Drop for Served {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}

fn curl() -> Command {
    let mut curl = Command::new("curl");
    curl.args(["--silent", "--show-error", "--fail", "--noproxy", "*"]);
    curl
}

/// A C file, with whatever `change` does to its bundle.
fn source(text: &str, change: impl FnOnce(&mut Bundle)) -> Benchmark {
    let mut bundle = Bundle::of_file("a.c", text.to_owned());
    change(&mut bundle);
    Benchmark::from_bundle("a", &bundle)
}

/// Asserts that `result` is an error of this kind, which mentions `words`.
#[track_caller]
fn assert_refused<T>(result: Result<T>, kind: ErrorKind, words: &str) {
    let error = result.err().unwrap_or_else(|| panic!("nothing was refused with {words:?}"));
    assert!(error.kind() == kind && error.to_string().contains(words), "{error:?}");
}

/// Asserts that the command exits 1, and mentions `words`.
#[track_caller]
fn assert_fails(command: &mut Command, words: &str) {
    let output = command.output().unwrap();
    assert!(output.status.code() == Some(1) && stderr(&output).contains(words), "{output:?}");
}

const ROLE: &str = "OPTGYM_TEST_ROLE";

/// Runs the current test again in a process of its own, with the folder's cache and `TMPDIR`.
fn child(folder: &Folder, role: &str) -> Command {
    let like = folder.optgym(&[]);
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.args(["--exact", std::thread::current().name().unwrap(), "--nocapture"]).env(ROLE, role);
    command.envs(like.get_envs().map(|(name, value)| (name, value.unwrap()))).current_dir(folder.path());
    command
}

/// What [`child`] was given, if this is such a process.
fn role() -> Option<String> {
    std::env::var(ROLE).ok()
}

fn entries(folder: &Folder, name: &str) -> Vec<String> {
    let entries = std::fs::read_dir(folder.join(name)).into_iter().flatten().flatten();
    let mut names: Vec<_> = entries.map(|entry| entry.file_name().into_string().unwrap()).collect();
    names.sort();
    names
}

/// The descendants of `root`, each with its name.
fn descendants(root: u32) -> Vec<(u32, String)> {
    let read = |entry: std::fs::DirEntry| {
        let stat = std::fs::read_to_string(entry.path().join("stat")).ok()?;
        let ((pid, name), rest) = stat.rsplit_once(") ").and_then(|(a, b)| Some((a.split_once(" (")?, b)))?;
        let parent: u32 = rest.split(' ').nth(1).filter(|_| !rest.starts_with('Z'))?.parse().ok()?;
        Some((pid.parse::<u32>().ok()?, name.to_owned(), parent))
    };
    let all: Vec<_> = std::fs::read_dir("/proc").unwrap().flatten().filter_map(read).collect();
    let (mut found, mut parents) = (Vec::new(), vec![root]);
    while let Some(parent) = parents.pop() {
        for (pid, name, _) in all.iter().filter(|process| process.2 == parent) {
            found.push((*pid, name.clone()));
            parents.push(*pid);
        }
    }
    found
}

fn has_descendant(root: u32, name: &str) -> bool {
    descendants(root).iter().any(|(_, found)| found == name)
}
