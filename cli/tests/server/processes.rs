//! Compilers that are killed or frozen, and processes and files that must not be left behind.

use std::os::unix::fs::PermissionsExt;
use std::time::{Duration, Instant};

use optgym::{Env, Verdict};
use rustix::process::{Pid, kill_process};

use crate::*;

const PROMPTLY: Duration = Duration::from_secs(2);
const SPINNER: &str =
    "int fork(), setsid(); int main() { fork(); fork(); setsid(); for (volatile int i;; i++); }";

fn is_alive(pid: u32) -> bool {
    std::fs::read_to_string(format!("/proc/{pid}/stat")).is_ok_and(|stat| !stat.contains(") Z "))
}

/// GCC has no worker that outlasts a step, so the signal comes from a script around it.
#[test]
fn a_killed_gcc_is_run_again_and_a_frozen_one_times_out() {
    let folder = Folder::new();
    let order = folder.join("signal").display().to_string();
    let script = format!("#!/bin/sh\ns=$(cat {order} 2>&-) && rm {order} && kill -$s $$\nexec gcc \"$@\"\n");
    let compiler = folder.write("compiler", script);
    std::fs::set_permissions(&compiler, PermissionsExt::from_mode(0o755)).unwrap();
    let server = Served::new(&folder, &["--env=gcc-v0", "--no-sandbox", "--option=gcc=./compiler"]);
    let [mut env, mut undisturbed] = [server.client(), optgym::make("gcc-v0").option("gcc", "gcc")]
        .map(|builder| started(builder.observation("obj_size"), source(TINY_PROGRAM, |_| {})));

    folder.write("signal", "KILL");
    assert_eq!(env.step("-O1").unwrap(), undisturbed.step("-O1").unwrap());
    assert!(!folder.join("signal").exists());
    env.send_parameter("timeout", "1").unwrap();
    folder.write("signal", "STOP");
    assert_refused(env.step("-O2"), ErrorKind::Timeout, "did not finish");
    env.send_parameter("timeout", "").unwrap();
    assert_eq!(env.observe("choices").unwrap(), undisturbed.observe("choices").unwrap());
}

/// This covers the environments that keep a worker, also in the sandbox.
#[test]
fn a_killed_worker_is_replaced_and_a_frozen_one_times_out() {
    let cases = [
        ("loop_tool-v0", "loop_tool-cpu-v0/1024", "validation"),
        ("mlir-v0", "linalg-v0/matmul-8x8x8", "validation"),
        ("unrolling-v0", "loops-v0/saxpy", "ir"),
        ("gpu-codegen-v0", "gpu-kernels-v0/median", "ir"),
    ];
    std::thread::scope(|scope| {
        for (id, benchmark, observation) in cases {
            scope.spawn(move || check_recovery(id, benchmark, observation));
        }
    });
}

/// A session's own worker, which comes after the one that it was forked from.
fn last_worker(server: &Served) -> Option<u32> {
    let all = descendants(server.child.id());
    let first = all.iter().position(|(_, name)| name == "optgym-watch")?;
    all[first..]
        .iter()
        .rfind(|(_, name)| !["bwrap", "optgym-watch"].contains(&name.as_str()))
        .map(|(pid, _)| *pid)
}

/// The process in which a driver runs a kernel is signalled as soon as there is one.
#[test]
fn a_kernel_is_not_blamed_when_its_worker_is_killed() {
    let check = |id: &str, benchmark: &str| {
        let folder = Folder::new();
        let limits = ["--option=timeout=12s", "--option=run_timeout=4s"];
        let server = Served::new(&folder, &["--env", id, "--allow-programs", limits[0], limits[1]]);
        let mut env = server.start(benchmark);
        env.observe("runtime").unwrap();
        // A run may end before the signal comes, and then another is tried.
        let mut disturbed = |which| {
            let send = || kill_process(Pid::from_raw(last_worker(&server)? as i32)?, which).ok();
            let mut is_sent = send().is_some();
            std::thread::scope(|scope| {
                let call = scope.spawn(|| env.observe("runtime"));
                while !is_sent && !call.is_finished() {
                    is_sent = send().is_some();
                }
                call.join().unwrap()
            })
        };
        eventually("a worker has been killed", || {
            disturbed(Signal::KILL).unwrap();
            server.metric("optgym_worker_restarts_total") > 0.0
        });
        eventually("a worker has been frozen", || {
            disturbed(Signal::STOP).inspect_err(|e| assert_eq!(e.kind(), ErrorKind::Timeout, "{id}")).is_err()
        });
        env.observe("runtime").unwrap();
        assert_eq!(env.observe_as::<Verdict>("validation").unwrap(), Verdict::Passed, "{id}");
    };
    std::thread::scope(|scope| {
        scope.spawn(|| check("opencl-v0", "opencl-kernels-v0/sum"));
        check("spirv-v0", "shaders-v0/histogram");
    });
}

fn check_recovery(id: &str, benchmark: &str, observation: &str) {
    let folder = Folder::new();
    let server = Served::new(&folder, &["--env", id, "--allow-programs", "--option=timeout=5s"]);
    let [mut env, mut undisturbed] = [server.client(), optgym::make(id)]
        .map(|builder| started(builder.observation(observation), benchmark));
    let signal_worker = |which| signal(last_worker(&server).expect(id), which);
    // The first action of `mlir-v0` would end the episode.
    let tile = |counter| env.action_space().action(&format!("tile_{counter}_4"));
    let [first, second, third] = [0, 1, 2].map(|at: i64| tile(at).unwrap_or(at.into()));
    assert_eq!(env.step(first.clone()).unwrap(), undisturbed.step(first).unwrap(), "{id}");
    signal_worker(Signal::KILL);
    assert_eq!(env.step(second.clone()).unwrap(), undisturbed.step(second).unwrap(), "{id}");
    assert_eq!(server.metric("optgym_worker_restarts_total"), 1.0, "{id}");
    signal_worker(Signal::STOP);
    assert_eq!(env.step(third.clone()).unwrap_err().kind(), ErrorKind::Timeout, "{id}");
    assert_eq!(env.step(third.clone()).unwrap(), undisturbed.step(third).unwrap(), "{id}");
}

#[test]
fn all_descendants_follow_a_process_that_is_killed_in_mid_step() {
    let folder = Folder::new();
    folder.write("spin.c", SPINNER);
    let check = |child: &mut Child| {
        eventually("the program runs", || has_descendant(child.id(), "program"));
        let mut left = descendants(child.id());
        child.kill().and_then(|()| child.wait()).unwrap();
        let killed = Instant::now();
        while !left.is_empty() {
            assert!(killed.elapsed() < PROMPTLY, "{left:?}");
            std::thread::sleep(Duration::from_millis(10));
            left.retain(|&(pid, _)| is_alive(pid));
        }
    };
    for mode in ["--option=run=sandbox", "--option=run=direct"] {
        check(&mut folder.optgym(&["run", "spin.c", "--observe=Runtime", mode]).spawn().unwrap());
    }
    let mut server = Served::new(&folder, &["--allow-programs"]);
    let mut env = started(server.client().reconnect_time(Duration::ZERO), folder.join("spin.c"));
    let call = std::thread::spawn(move || env.observe("Runtime"));
    check(&mut server.child);
    assert_eq!(call.join().unwrap().unwrap_err().kind(), ErrorKind::Transport);
}

#[test]
fn a_program_that_forks_and_spins_is_stopped_whole_at_its_limit() {
    let folder = Folder::new();
    let spinner = source(SPINNER, |bundle| bundle.run.get_or_insert_default().timeout_seconds = Some(1.0));
    for args in [&["--allow-programs"][..], &["--allow-programs", "--no-sandbox", "--option=run=direct"]] {
        let server = Served::new(&folder, args);
        let mut env = server.start(&spinner);
        assert!(env.observe_as::<bool>("IsRunnable").unwrap());
        // A busy machine may be slow once.
        let is_prompt = (0..3).any(|_| {
            let asked = Instant::now();
            assert_refused(env.observe("Runtime"), ErrorKind::Timeout, "did not finish in 1s");
            let elapsed = asked.elapsed();
            assert!(!has_descendant(server.child.id(), "program"));
            assert!(!processes_of(&folder).contains(&"program".to_owned()));
            elapsed < PROMPTLY
        });
        assert!(is_prompt, "{args:?}");
    }
}

#[test]
fn a_hundred_environments_leave_no_files_even_if_some_are_never_closed() {
    if let Some(ending) = role() {
        for cycle in 0..100 {
            let mut env = started(llvm(), data("formats/identity.ll"));
            env.observe("BitcodeFile").unwrap();
            match cycle % 3 {
                0 => std::mem::forget(env),
                1 => env.close().unwrap(),
                _ => {}
            }
        }
        if ending == "killed" {
            signal(std::process::id(), Signal::KILL);
        }
        return;
    }
    let folder = Folder::new();
    assert_eq!(child(&folder, "killed").output().unwrap().status.code(), None);
    assert!(entries(&folder, "tmp").len() >= 34);
    assert!(stdout(&mut child(&folder, "exits")).contains("1 passed"));
    assert_eq!(entries(&folder, "tmp"), [""; 0]);
    eventually("the workers have gone", || processes_of(&folder).is_empty());
}

#[test]
fn sixteen_processes_start_eight_environments_each_on_a_cold_cache() {
    if let Some(process) = role() {
        let start = |number: usize| {
            let name = format!("mine_{process}_{number}_");
            let (id, file, text, observation) = match number {
                0 => ("gcc-v0", "a.c", format!("int {name}(void) {{ return 0; }}"), "asm"),
                _ => ("llvm-v0", "a.ll", format!("define void @{name}() {{ ret void }}"), "Ir"),
            };
            let mut env = started(optgym::make(id), Benchmark::from_bytes(file, text));
            let seen: String = env.observe_as(observation).unwrap();
            assert!(seen.contains(&name) && seen.matches("mine_").count() == seen.matches(&name).count());
            env
        };
        let _all_open = std::thread::scope(|scope| {
            let threads: Vec<_> = (0..8).map(|number| scope.spawn(move || start(number))).collect();
            threads.into_iter().map(|thread| thread.join().unwrap()).collect::<Vec<_>>()
        });
        return;
    }
    let folder = Folder::new();
    let spawn = |process: usize| child(&folder, &process.to_string()).stdout(Stdio::piped()).spawn().unwrap();
    for process in (0..16).map(spawn).collect::<Vec<_>>() {
        let output = process.wait_with_output().unwrap();
        assert!(output.status.success() && String::from_utf8_lossy(&output.stdout).contains("1 passed"));
    }
    assert_eq!((entries(&folder, "cache/gcc").len(), entries(&folder, "tmp").len()), (1, 0));
}
