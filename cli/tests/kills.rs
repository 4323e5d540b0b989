//! Kills from outside, which say nothing about what was killed.

mod support;

use std::sync::Arc;

use optgym::proto::bundle::{Bundle, Run};
use optgym::proto::{self, DynamicConfig, Exit, Program, Service};
use optgym::{Benchmark, CompilerEnv, Env, EnvBuilder, ErrorKind, Verdict};
use optgym_service::process::Command;
use optgym_service::{Permissions, envs};
use support::scripts::*;
use support::*;

#[test]
fn a_command_is_run_again_when_it_or_its_supervisor_is_killed() {
    for signal in ["KILL", "TERM", "HUP"] {
        for victim in ["$$", "$PPID"] {
            let folder = Folder::new();
            // The sleeper keeps the pipes open, and must not outlive its attempt.
            let first = format!("sleep 600 & sleep 0.1; echo first; kill -{signal} {victim}; wait");
            let tool =
                script(folder.path(), "tool", &format!("rm order 2>&- && {{ {first}; }}; echo second"));
            folder.write("order", "");
            let command = Command::new(tool).current_dir(folder.path()).env("MARK", folder.path());
            let output = command.output().unwrap();
            assert_eq!(
                (output.exit, &*output.stdout),
                (Exit::Code(0), &b"second\n"[..]),
                "{signal} {victim}"
            );
            eventually("the first attempt has gone", || processes_of(&folder).is_empty());
        }
    }
}

#[test]
fn a_crash_is_not_tried_again_and_kills_are_not_for_ever() {
    for (signal, attempts, words) in [("SEGV", 1, "tool crashed"), ("KILL", 3, "tool was killed")] {
        let folder = Folder::new();
        let tool = script(folder.path(), "tool", &format!("echo >>runs; kill -{signal} $$"));
        let error = Command::new(tool).current_dir(folder.path()).run().unwrap_err();
        assert_eq!((error.message(), folder.read("runs").len()), (words, attempts));
    }
}

/// A program that appends to its output, and then takes a letter from the file `orders`: `k` or `t` to kill itself,
/// `K` or `T` to kill its supervisor, and any other to go on.
fn killable(folder: &Folder) -> Benchmark {
    let orders = folder.write("orders", "");
    let source = format!(
        r#"#include <signal.h>
        #include <stdio.h>
        #include <unistd.h>
        int main(void) {{
          FILE *out = fopen("out", "a"), *orders = fopen({orders:?}, "r");
          fputs("once", out), fclose(out);
          fseek(orders, -1, SEEK_END);
          int order = fgetc(orders);
          if (order == EOF) return 0;
          truncate({orders:?}, ftell(orders) - 1);
          if (order == '.') return 0;
          kill(order < 'a' ? getppid() : getpid(), (order | 32) == 'k' ? SIGKILL : SIGTERM);
          pause();
        }}"#
    );
    let mut bundle = Bundle::of_file("main.c", source);
    bundle.run.insert(Run::default()).outputs.push("out".into());
    Benchmark::from_bundle("main", &bundle)
}

/// Validates with these orders for the runs to come.
fn verdict(env: &mut CompilerEnv, folder: &Folder, orders: &str) -> optgym::Result<Verdict> {
    folder.write("orders", orders.chars().rev().collect::<String>());
    let verdict = env.validate();
    assert_eq!(folder.read("orders"), "", "{orders}: {verdict:?}");
    verdict
}

#[test]
fn a_killed_run_starts_again_in_a_new_folder() {
    for id in ["llvm-v0", "gcc-v0"] {
        let folder = Folder::new();
        let mut env = started(optgym::make(id).option("run", "direct"), killable(&folder));
        // The reference is run twice, and then the candidate.
        assert_eq!(verdict(&mut env, &folder, "K.t.T.").unwrap(), Verdict::Passed, "{id}");
        assert_eq!(verdict(&mut env, &folder, "k.").unwrap(), Verdict::Passed, "{id}");
        folder.write("orders", "K");
        assert!(env.observe(if id == "gcc-v0" { "runtime" } else { "Runtime" }).is_ok(), "{id}");
    }
}

#[test]
fn a_run_that_is_killed_at_every_attempt_leaves_no_verdict_behind() {
    let folder = Folder::new();
    let mut env = started(llvm().option("run", "direct"), killable(&folder));
    let reference = verdict(&mut env, &folder, "kKt").unwrap();
    assert!(matches!(&reference, Verdict::NotRun(why) if why.contains("killed by signal")), "{reference:?}");
    let candidate = verdict(&mut env, &folder, "..tkk").unwrap_err();
    assert_eq!((candidate.kind(), candidate.message()), (ErrorKind::Crashed, "program was killed"));
    assert_eq!(verdict(&mut env, &folder, "").unwrap(), Verdict::Passed);
}

#[test]
fn a_benchmarks_own_commands_start_again_together() {
    let folder = Folder::new();
    let command = |order: &str, line: &str| {
        let order = folder.write(order, "");
        let mut command = proto::Command::default();
        // The shell survives, and only reports the kill.
        command.arguments = vec![format!("{line}; ! rm {order:?} 2>&- || sh -c 'kill -KILL $$'; exit")];
        command
    };
    let mut config = DynamicConfig::default();
    config.build = Some(command("build", "$CC $IN"));
    config.pre_run = vec![command("pre", "echo start >state")];
    config.run = Some(command("run", "./a.out >>state; cat state"));
    let table = Arc::new(envs::find("llvm-v0").unwrap().open(&Default::default(), Permissions::ALL).unwrap());
    let program = Program::new("benchmark://test-v0/tiny.c", TINY_PROGRAM).with_dynamic_config(config);
    table.add_benchmark(program).unwrap();
    let mut env = started(EnvBuilder::from_service(table), "test-v0/tiny.c");
    assert_eq!(env.validate().unwrap(), Verdict::Passed);
    assert_eq!(folder.path().read_dir().unwrap().count(), 0, "each command has been killed once");
}

/// The helper is a script that is killed at every other start, as the supervisor of a compiler, of a worker, or
/// of a program in the sandbox.
#[test]
fn a_validation_gives_the_same_result_whichever_helper_is_killed() {
    let folder = Folder::new();
    folder.write("tiny.c", TINY_PROGRAM);
    let real = stdout(std::process::Command::new("sh").args(["-c", "command -v bwrap"]));
    let flip = |name: &str| format!("mkdir {0:?} 2>&- && kill -KILL $$; rmdir {0:?}", folder.join(name));
    let args = ["run", "tiny.c", "--observe=Validation", "--observe=ObjectTextSizeBytes", "--json"];
    let undisturbed = stdout(&mut folder.optgym(&args));
    assert!(undisturbed.contains("passed"), "{undisturbed}");

    for role in ["supervisor", "llvm-v0"] {
        let optgym = env!("CARGO_BIN_EXE_optgym");
        let body = format!("if [ $2 = {role} ]; then {}; fi\nexec {optgym:?} \"$@\"", flip(role));
        let helper = script(folder.path(), "helper", &body);
        let mut run = folder.optgym(&args);
        let killed = stdout(run.arg("--option=run=direct").env("OPTGYM_WORKER", helper));
        assert_eq!(observations(&killed), observations(&undisturbed), "{role}");
    }
    script(folder.path(), "bwrap", &format!("{}\nexec {} \"$@\"", flip("sandbox"), real.trim()));
    let killed =
        stdout(folder.optgym(&args).arg("--option=run=sandbox").env("PATH", path_with(folder.path())));
    assert_eq!(observations(&killed), observations(&undisturbed));
}

fn observations(report: &str) -> serde_json::Value {
    let observations = serde_json::from_str::<serde_json::Value>(report).unwrap()["observations"].take();
    assert!(observations.is_object(), "{report}");
    observations
}
