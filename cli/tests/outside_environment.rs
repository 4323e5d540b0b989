//! `examples/outside_environment.rs` under optgym's command line, and a worker that fails. There is no test harness,
//! so that this program can be that command and those workers.

#[path = "../../examples/outside_environment.rs"]
mod example;
mod support;

use std::process::{Command, ExitCode};
use std::time::Duration;

use optgym::{Error, ErrorKind, Result};
use optgym_service::process::{Inbox, Request, Worker};
use optgym_service::{Compiler, Environment, OptionReader, Permissions, envs};
use serde::{Deserialize, Serialize};
use support::{Folder, stdout};

const AS_THE_COMMAND: &str = "TEST_AS_THE_COMMAND";
/// `-ffast-math` makes this shorter, and wrong.
const SOURCE: &str = r#"
    #include <stdio.h>
    volatile double big = 1e20, small = 1;
    int main(void) {
        double a = big, b = small;
        printf("%g\n", (a + b) - a);
    }"#;

/// Answered with the worker's process id, unless it says to fail.
#[derive(Serialize, Deserialize)]
enum Act {
    Answer,
    Crash,
    Hang,
}

impl Request for Act {
    const NAME: &str = "act";
    type Reply = u32;
}

#[derive(Serialize)]
struct Unheard;

impl Request for Unheard {
    const NAME: &str = "unheard";
    type Reply = ();
}

/// Stands for a driver that is slow to shut down.
struct SlowToDrop;

impl Drop for SlowToDrop {
    fn drop(&mut self) {
        std::thread::sleep(Duration::from_millis(300));
    }
}

struct Faulty;

impl Environment for Faulty {
    fn id(&self) -> &'static str {
        "faulty-v0"
    }

    fn summary(&self) -> &'static str {
        "only a worker"
    }

    fn open(&self, _: &mut OptionReader, _: Permissions) -> Result<Box<dyn Compiler>> {
        Err(Error::unsupported("it is only a worker"))
    }

    fn run_worker(&self) -> Result<()> {
        // Dropped after the inbox, and before the worker's error is printed.
        let _driver = SlowToDrop;
        let mut inbox = Inbox::open()?;
        while inbox.wait()? {
            inbox.answer(|act| {
                println!("said on standard output");
                match act {
                    Act::Answer => {}
                    Act::Crash => std::process::abort(),
                    Act::Hang => std::thread::sleep(Duration::from_secs(600)),
                }
                std::process::id()
            })?;
        }
        Ok(())
    }
}

fn a_worker_is_kept_until_it_fails_and_is_then_replaced() {
    let (worker, long) = (Worker::new(Faulty.id()), Duration::from_secs(60));
    let mut pid = worker.ask(&Act::Answer, long).unwrap();
    assert_eq!(worker.ask(&Act::Answer, long).unwrap(), pid);
    let mut check = |error: Error, kind, words: &str| {
        assert!(error.kind() == kind && error.message().contains(words), "{error}");
        let next = worker.ask(&Act::Answer, long).unwrap();
        assert_ne!(std::mem::replace(&mut pid, next), next);
    };
    check(worker.ask(&Act::Crash, long).unwrap_err(), ErrorKind::Crashed, "said on standard output");
    check(worker.ask(&Act::Hang, Duration::from_millis(200)).unwrap_err(), ErrorKind::Timeout, "200ms");
    check(worker.ask(&Unheard, long).unwrap_err(), ErrorKind::Crashed, "does not answer \"unheard\"");
}

fn the_command_line_drives_the_example() {
    let folder = Folder::new();
    folder.write("sum.c", SOURCE);
    let run = |args: &[&str]| {
        let mut command = Command::new(std::env::current_exe().unwrap());
        command.args(args).current_dir(folder.path()).env(AS_THE_COMMAND, "1");
        stdout(command.env("OPTGYM_CACHE", folder.join("cache")))
    };
    let json = |args: &[&str]| serde_json::from_str::<serde_json::Value>(&run(args)).unwrap();
    assert!(run(&["envs"]).contains("cflags-v0"));
    assert!(run(&["check", "sum.c", "--env=cflags-v0"]).lines().all(|line| line.starts_with("ok")));

    let observe = ["--observe=instructions", "--observe=validation", "--json"];
    let fast = json(
        &[&["run", "sum.c", "--env=cflags-v0", "--action=-Os", "--action=-ffast-math"][..], &observe]
            .concat(),
    );
    assert_eq!(fast["observations"]["validation"]["status"], "failed");

    let found = json(&["search", "sum.c", "--env=cflags-v0", "--steps=100", "--save=found.json", "--json"]);
    let [wrong, best, initial] = [&fast["observations"]["instructions"], &found["best"], &found["initial"]]
        .map(|count| count.as_f64().unwrap());
    assert!(wrong < best && best < initial && found["validated"] == true, "{found}");
    assert_eq!(json(&["replay", "found.json", "--json"])["same_figure"], true);
}

fn main() -> ExitCode {
    envs::register(&Faulty).unwrap();
    if std::env::var_os(AS_THE_COMMAND).is_some() {
        return example::main();
    }
    optgym::run_helper_if_asked();
    assert!(envs::register(&Faulty).unwrap_err().message().contains("already"));
    a_worker_is_kept_until_it_fails_and_is_then_replaced();
    the_command_line_drives_the_example();
    println!("the outside environment works");
    ExitCode::SUCCESS
}
