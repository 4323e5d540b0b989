//! Workers that crash, die and hang.

use optgym::proto::Exit;
use optgym::{CompilerEnv, Env, ErrorKind, Subject};
use rustix::process::Signal;

use crate::support::scripts::script;
use crate::support::*;

/// One below and one above the size at which forks switch from bitcode to `fork(2)`.
const SMALL_AND_LARGE: [&str; 2] = ["builtin-v0/huffman", "builtin-v0/inventory"];

fn signal_worker(env: &mut CompilerEnv, which: Signal) {
    signal(env.send_parameter("llvm.get_worker_pid", "").unwrap().parse().unwrap(), which);
}

#[test]
fn a_crash_names_the_pass_and_costs_only_its_step() {
    let options = [("action.crash", "function(trigger-crash-function)")];
    let server = serve("llvm-v0", &options, Default::default());
    let embedded = llvm().option(options[0].0, options[0].1);
    for (builder, benchmark) in [embedded, optgym::connect(server.address())].into_iter().zip(SMALL_AND_LARGE)
    {
        let mut env = started(builder, benchmark);
        env.step("-sroa").unwrap();
        let (before, mut fork) = (ir(&mut env), env.fork().unwrap());

        let error = env.multistep(["-instcombine", "crash"]).unwrap_err();
        assert_eq!(
            (error.kind(), error.subject()),
            (ErrorKind::Crashed, Some(&Subject::Action("crash".into())))
        );
        assert!(error.message().contains("trigger-crash-function"), "{error}");
        assert_eq!(error.process().unwrap().exit, Exit::Signal(Signal::ABORT.as_raw()));

        assert_eq!((ir(&mut env), env.log().len()), (before, 1));
        assert_eq!(env.step("-gvn").unwrap(), fork.step("-gvn").unwrap());
        assert_eq!(ir(&mut env), ir(&mut fork));
    }
}

#[test]
fn a_fatal_error_carries_llvms_words() {
    let mut env = started(llvm().action_space("Pipeline"), "builtin-v0/huffman");
    let error = env.step("function(sroa,loop(licm))").unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Crashed);
    assert!(error.process().unwrap().stderr.contains("LICM requires MemorySSA"), "{error}");
    assert_eq!(env.step("function(no-such-pass)").unwrap_err().kind(), ErrorKind::InvalidArgument);
    assert!(env.step("function(sroa)").unwrap().had_effect);
}

#[test]
fn a_step_that_gives_invalid_ir_fails_and_the_episode_goes_on() {
    for verify_each in ["false", "true"] {
        let builder = llvm().action_space("Pipeline").option("verify_each", verify_each);
        let mut env = started(builder, "builtin-v0/huffman");
        let before = ir(&mut env);
        let error = env.step("function(trigger-verifier-error)").unwrap_err();
        assert!(error.kind() == ErrorKind::Crashed && error.message().contains("not valid"), "{error}");
        assert_eq!(ir(&mut env), before);
        env.observe_all(&["Bitcode", "ObjectTextSizeBytes"]).unwrap();
    }
}

#[test]
fn a_killed_worker_is_replaced() {
    for benchmark in SMALL_AND_LARGE {
        let (mut env, mut undisturbed) =
            (started(llvm().option("cache_size", "0"), benchmark), started(llvm(), benchmark));
        for action in ["-sroa", "-instcombine", "-inline"] {
            signal_worker(&mut env, Signal::KILL);
            assert_eq!(env.step(action).unwrap(), undisturbed.step(action).unwrap());
        }
        assert_eq!(ir(&mut env), ir(&mut undisturbed));
    }
}

#[test]
fn a_frozen_worker_times_out_and_the_episode_is_kept() {
    let mut env = started(llvm().option("timeout", "3s"), data("features/lexer-raw.ll"));
    env.step("-sroa").unwrap();
    let before = ir(&mut env);
    signal_worker(&mut env, Signal::STOP);
    let error = env.step("-instcombine").unwrap_err();
    assert_eq!(
        (error.kind(), error.subject()),
        (ErrorKind::Timeout, Some(&Subject::Action("-instcombine".into())))
    );
    assert_eq!(ir(&mut env), before);
    assert!(env.step("-instcombine").unwrap().had_effect);
}

#[test]
fn an_interrupt_is_not_blamed_on_llvm() {
    let mut env = started(llvm().option("timeout", "121s"), data("features/lexer-raw.ll"));
    signal_worker(&mut env, Signal::STOP);
    let error = optgym::interruptible(|| true, || env.step("-sroa")).unwrap_err();
    assert_eq!((error.message(), error.process()), ("interrupted", None));
    assert!(env.step("-sroa").unwrap().had_effect);
}

#[test]
fn a_reply_that_cannot_be_decoded_is_not_called_a_crash() {
    let folder = Folder::new();
    let optgym = env!("CARGO_BIN_EXE_optgym");
    // One byte that is no kind of reply, and a length that no reply has.
    for reply in [r"\001\0\0\0\177", r"\377\377\377\377"] {
        let body = format!("[ $2 = supervisor ] && exec {optgym:?} \"$@\"\nprintf '{reply}'; exec sleep 600");
        let helper = script(folder.path(), "helper", &body);
        for args in [
            &["run", "builtin-v0/huffman"][..],
            &["run", "loop_tool-cpu-v0/1024", "--env=loop_tool-v0", "--observe=validation"],
        ] {
            let said = stderr(&folder.optgym(args).env("OPTGYM_WORKER", &helper).output().unwrap());
            assert!(said.contains("cannot be decoded") && !said.contains("crashed"), "{args:?}: {said}");
        }
    }
}
