//! The session table, the client and the process runner, with a fake compiler to inject faults.

mod support;

use std::sync::Arc;
use std::time::Duration;

use optgym::proto::{Exit, Program, Service, SessionId, Started, Stepped, Version};
use optgym::search::{Budget, Search};
use optgym::wrappers::{ActionHistogram, StepLimit};
use optgym::{Description, Env, EnvBuilder, ErrorKind, LogEntry, Result, Subject, Value, conformance};
use optgym_service::process::Command;
use optgym_service::server::Server;
use optgym_service::{Answer, CompilationSession, Compiler, Effect, SessionTable};
use support::counter::*;
use support::*;

fn over_both_transports(service: Arc<dyn Service>, test: impl Fn(EnvBuilder)) {
    let server = Server::start(service.clone(), "0").unwrap();
    test(EnvBuilder::from_service(service));
    test(optgym::connect(server.address()));
}

fn value(env: &mut impl Env) -> i64 {
    env.observe_as("value").unwrap()
}

#[test]
fn a_failed_step_is_rolled_back_by_replay() {
    over_both_transports(counter(), |builder| {
        let mut env = started(builder.observation("small"), benchmark());
        assert_eq!(env.send_parameter("set", "18").unwrap(), "done");
        env.step("up").unwrap();
        assert_eq!(
            env.multistep(["up", "fail"]).unwrap_err().subject(),
            Some(&Subject::Action("fail".into()))
        );
        assert_eq!(env.multistep(["up", "panic"]).unwrap_err().kind(), ErrorKind::Internal);
        let error = env.multistep(["narrow", "up"]).unwrap_err();
        assert_eq!(error.to_string(), "observation small: too large to measure");
        assert_eq!((value(&mut env), value(&mut env.fork().unwrap())), (19, 19));
        assert_eq!(env.action_space(), &action_space(&ACTIONS));
    });
}

#[test]
fn an_action_can_change_the_action_space_or_end_the_episode() {
    over_both_transports(counter(), |builder| {
        let mut env = started(builder, benchmark());
        env.step("narrow").unwrap();
        assert_eq!(env.action_space(), &action_space(&ACTIONS[..2]));
        assert_eq!(env.fork().unwrap().step(2).unwrap_err().kind(), ErrorKind::InvalidArgument);

        env.reset().unwrap();
        assert!(env.multistep(["end", "up"]).unwrap().terminated);
        assert_eq!(env.step("up").unwrap_err().kind(), ErrorKind::InvalidArgument);
        assert_eq!(value(&mut env), 1);
    });
}

#[test]
fn kept_parameters_are_sent_before_the_first_observation() {
    over_both_transports(counter(), |builder| {
        let mut env = builder.parameter("set", "7").observation("value").reward("value").build().unwrap();
        assert_eq!(env.reset_to(benchmark()).unwrap(), Value::Int(7));
        assert_eq!(env.step("down").unwrap().reward, 1.0);
        assert_eq!(env.fork().unwrap().reset().unwrap(), Value::Int(7));
    });
}

#[test]
fn the_last_value_of_a_kept_parameter_counts() {
    over_both_transports(counter(), |builder| {
        let mut env = builder.parameter("set", "-1").observation("value").build().unwrap();
        (0..5000).for_each(|value| env.set_parameter("set", &value.to_string()).unwrap());
        assert_eq!(env.reset_to(benchmark()).unwrap(), Value::Int(4999));
        env.set_parameter("set", "7").unwrap();
        assert!(env.set_parameter("set", "no number").is_err());
        assert_eq!((env.reset().unwrap(), env.parameters().len()), (Value::Int(7), 1));
    });
}

#[test]
fn more_parameters_can_be_kept_than_one_call_takes() {
    let mut env = EnvBuilder::from_service(touchy()).observation("value").build().unwrap();
    (0..5000).for_each(|key| env.set_parameter(&format!("add {key}"), "").unwrap());
    assert_eq!(env.reset_to(benchmark()).unwrap(), Value::Int(5000));
}

#[test]
fn kept_parameters_that_add_up_all_count() {
    let builder = llvm().parameter("llvm.add_action", "one=sroa").parameter("llvm.add_action", "two=gvn");
    let mut env = started(builder, optgym::Benchmark::from_bytes("tiny.c", TINY_PROGRAM));
    assert!(env.multistep(["one", "two"]).unwrap().had_effect);
}

/// A counter that panics when it is asked to undo, and has parameters that read it and add to it.
#[derive(Default)]
struct Touchy(Counter);

fn touchy() -> Arc<SessionTable> {
    Arc::new(SessionTable::new(Touchy::default()))
}

impl Compiler for Touchy {
    fn describe(&self) -> Description {
        self.0.describe()
    }
    fn version(&self) -> String {
        self.0.version()
    }
    fn start(&self, _: &Program, _: usize) -> Result<Box<dyn CompilationSession>> {
        Ok(Box::new(Self::default()))
    }
}

impl CompilationSession for Touchy {
    fn apply(&mut self, action: &Value) -> Result<Effect> {
        self.0.apply(action)
    }
    fn observe(&mut self, name: &str) -> Result<Value> {
        self.0.observe(name)
    }
    fn undo(&mut self, _: usize) -> bool {
        panic!("cannot undo")
    }
    fn parameter(&mut self, key: &str, _: &str) -> Result<Answer> {
        if key == "get" {
            return Ok(Answer::read(self.0.value));
        }
        self.0.value += 1;
        Ok(Answer::changed(""))
    }
}

#[test]
fn a_session_that_panics_in_undo_is_rebuilt_from_its_log() {
    over_both_transports(touchy(), |builder| {
        let mut env = started(builder, benchmark());
        env.step("up").unwrap();
        assert_eq!(env.multistep(["up", "up", "fail"]).unwrap_err().message(), "failed half way");
        assert_eq!((value(&mut env), value(&mut env.fork().unwrap())), (1, 1));
    });
}

#[test]
fn a_parameter_that_only_reads_is_not_logged() {
    over_both_transports(touchy(), |builder| {
        let mut env = started(builder, benchmark());
        for key in ["get", "add", "get", "service.benchmark_cache.get_size_in_bytes"] {
            env.send_parameter(key, "").unwrap();
        }
        assert_eq!(env.log(), [LogEntry::Parameter("add".into(), String::new())]);
        assert_eq!(value(&mut env.fork().unwrap()), 1);
    });
}

#[test]
fn actions_after_the_end_are_neither_logged_nor_counted() {
    over_both_transports(counter(), |builder| {
        let base = started(builder.clone(), benchmark());
        let mut env = StepLimit::new(ActionHistogram::new(base).unwrap(), 10);
        let step = env.multistep(["up", "end", "down", "up"]).unwrap();
        assert_eq!((step.observation, env.remaining()), (vec![1_i64, 0, 0, 0, 0, 0, 1].into(), 8));
        assert_eq!(env.base().log(), [0, 6].map(|action| LogEntry::Action(Value::Int(action))));

        env.send_parameter("set", "5").unwrap();
        let mut restored = builder.build().unwrap();
        restored.restore(benchmark(), env.base().checkpoint().unwrap()).unwrap();
        assert_eq!(value(&mut restored), 5);
    });
}

#[test]
fn closing_and_dropping_end_sessions() {
    let table = counter();
    let remaining = || table.end_session(SessionId(-1)).unwrap();
    let mut env = started(EnvBuilder::from_service(table.clone()), benchmark());
    let fork = env.fork().unwrap();
    env.reset().unwrap();
    assert_eq!(remaining(), 2);
    drop(fork);
    env.close().unwrap();
    assert_eq!(remaining(), 0);
}

/// A service that loses the last observation of every step.
struct Lossy(Arc<SessionTable>);

impl Service for Lossy {
    fn version(&self) -> Result<Version> {
        self.0.version()
    }
    fn describe(&self) -> Result<Arc<Description>> {
        self.0.describe()
    }
    fn add_benchmark(&self, program: Program) -> Result<()> {
        self.0.add_benchmark(program)
    }
    fn start_session(
        &self,
        program: Program,
        action_space: usize,
        observations: &[usize],
    ) -> Result<Started> {
        self.0.start_session(program, action_space, observations)
    }
    fn step(&self, session: SessionId, actions: &[Value], observations: &[usize]) -> Result<Stepped> {
        self.0.step(session, actions, observations.split_last().map_or(&[], |(_, rest)| rest))
    }
    fn fork_session(&self, session: SessionId) -> Result<SessionId> {
        self.0.fork_session(session)
    }
    fn end_session(&self, session: SessionId) -> Result<usize> {
        self.0.end_session(session)
    }
    fn send_parameters(&self, session: SessionId, parameters: &[(String, String)]) -> Result<Vec<String>> {
        self.0.send_parameters(session, parameters)
    }
}

#[test]
fn a_reply_with_the_wrong_number_of_values_names_the_space() {
    over_both_transports(Arc::new(Lossy(counter())), |builder| {
        let error = started(builder, benchmark()).observe("value").unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Protocol);
        assert_eq!(error.message(), "the service sent 0 values for the observations [value]");
    });
}

#[test]
fn the_conformance_suite_passes_a_sound_environment_and_fails_an_unsound_one() {
    for drifts in [false, true] {
        over_both_transports(
            Arc::new(SessionTable::new(Counter { drifts, ..Counter::default() })),
            |builder| {
                let outcomes = conformance::check(&builder.action_space("safe"), &benchmark(), 0).unwrap();
                assert_eq!(outcomes.iter().any(|(_, outcome)| outcome.is_err()), drifts, "{outcomes:?}");
            },
        );
    }
}

#[test]
fn search_never_reports_a_state_that_fails_validation() {
    let mut env = EnvBuilder::from_service(counter()).action_space("safe").build().unwrap();
    let mut search = Search::default();
    (search.budget, search.patience) = (Budget::Steps(3000), 3);
    let result = search.run(&mut env, &benchmark(), |_| {}).unwrap();
    assert!(result.best < 0.0 && result.validated && result.rejected > 0, "{result:?}");
    assert!(!result.actions.contains(&"cheat".to_owned()));
}

fn shell(script: &str) -> Command {
    Command::new("sh").args(["-c", script])
}

#[test]
fn a_failed_command_carries_its_arguments_status_and_stderr() {
    let error = shell("echo $LC_ALL >&2; exit 3").run().unwrap_err();
    let process = error.process().unwrap();
    assert_eq!(
        (error.kind(), process.exit, process.stderr.as_str()),
        (ErrorKind::CommandFailed, Exit::Code(3), "C")
    );
    assert_eq!(process.command[..2], ["sh", "-c"]);
    assert_eq!(shell("kill -SEGV $$").run().unwrap_err().kind(), ErrorKind::Crashed);
    assert_eq!(Command::new("no-such-program").run().unwrap_err().kind(), ErrorKind::ToolMissing);
}

#[test]
fn output_and_memory_are_limited() {
    assert_eq!(Command::new("yes").output_limit(1 << 20).output().unwrap().exit, Exit::TooMuchOutput);
    assert_eq!(shell("ulimit -v").memory_limit(Some(64 << 20)).run().unwrap().stdout, b"65536\n");
}

#[test]
fn nothing_that_a_command_started_outlives_it() {
    let folder = Folder::new();
    let detach =
        "setsid sh -c 'touch started; sleep 600' & until [ -e started ]; do sleep 0.01; done; rm started";
    for (rest, exit) in [("", Exit::Code(0)), ("sleep 600", Exit::TimedOut)] {
        let command =
            shell(&format!("{detach}; {rest}")).current_dir(folder.path()).env("MARK", folder.path());
        assert_eq!(command.timeout(Duration::from_secs(2)).output().unwrap().exit, exit);
        assert_eq!(processes_of(&folder), [""; 0]);
    }
}

#[test]
fn a_child_answers_as_it_is_asked() {
    let mut child = shell("while read n; do echo $((n * 2)); printf ab; done; echo end").spawn().unwrap();
    for (question, answer) in [("2\n", "4"), ("21\n", "42")] {
        child.send(question.as_bytes()).unwrap();
        assert_eq!(child.read_line().unwrap().as_deref(), Some(answer));
        assert_eq!(child.read_bytes(2).unwrap(), b"ab");
    }
    assert_eq!(child.finish().unwrap().stdout, b"end\n");
    assert_eq!(shell("true").spawn().unwrap().read_line().unwrap(), None);
}

#[test]
fn a_child_that_fails_is_silent_or_floods_gives_an_error() {
    let error = shell("printf a; echo why >&2; exit 3").spawn().unwrap().read_bytes(2).unwrap_err();
    assert_eq!(error.process().map(|it| (it.exit, it.stderr.as_str())), Some((Exit::Code(3), "why")));
    let missing = Command::new("no-such-program").spawn().unwrap();
    assert_eq!(missing.finish().unwrap_err().kind(), ErrorKind::ToolMissing);
    let flood = shell("cat /dev/zero").output_limit(1 << 20).spawn().unwrap().read_line();
    assert_eq!(flood.unwrap_err().kind(), ErrorKind::LimitExceeded);

    let folder = Folder::new();
    let deaf = shell("sleep 600").env("MARK", folder.path()).timeout(Duration::from_millis(200));
    assert_eq!(deaf.clone().spawn().unwrap().read_line().unwrap_err().kind(), ErrorKind::Timeout);
    assert_eq!(deaf.spawn().unwrap().send(&[0; 4 << 20]).unwrap_err().kind(), ErrorKind::Timeout);
    assert_eq!(processes_of(&folder), [""; 0]);
}
