//! The vector environment, over both transports.

mod support;

use std::sync::mpsc::{Receiver, Sender, channel};
use std::time::Duration;

use optgym::vector::{Autoreset, Order, Outcome, VecEnvBuilder};
use optgym::wrappers::{ActionSubset, StepLimit};
use optgym::{
    ActionSpace, Benchmark, CompilerEnv, Env, EnvBuilder, ErrorKind, Query, Result, Step, Subject, Value,
    VecEnv,
};
use optgym_service::Permissions;
use optgym_service::server::Server;
use support::counter::{benchmark, counter};
use support::{TINY_PROGRAM, eventually, llvm, random_actions, serve};

/// Runs a test on the counter in this process, and then behind a server.
fn on_counters(test: impl Fn(&dyn Fn(usize) -> VecEnvBuilder)) {
    let server = Server::start(counter(), "0").unwrap();
    for builder in [EnvBuilder::from_service(counter()), optgym::connect(server.address())] {
        let builder = builder.observation("value").reward("value").benchmark(benchmark());
        test(&|slots| VecEnv::copies(builder.clone().build().unwrap(), slots));
    }
}

fn reset(builder: VecEnvBuilder) -> VecEnv {
    let mut envs = builder.build().unwrap();
    assert!(envs.reset().unwrap().iter().all(|outcome| outcome.error.is_none() && outcome.started.is_some()));
    envs
}

fn values(outcomes: &[Outcome]) -> Vec<i64> {
    outcomes.iter().map(|outcome| outcome.step.observation.clone().try_into().unwrap()).collect()
}

fn errors(outcomes: &[Outcome]) -> Vec<Option<ErrorKind>> {
    outcomes.iter().map(|outcome| outcome.error.as_ref().map(|error| error.kind())).collect()
}

fn names(outcomes: Vec<Outcome>) -> String {
    outcomes.iter().map(|outcome| outcome.started.as_ref().map_or("-", Benchmark::name)).collect()
}

#[test]
fn slots_equal_environments_stepped_one_by_one() {
    let programs =
        [TINY_PROGRAM.to_owned(), TINY_PROGRAM.replace("i % 3 ? square(i) : -i", "square(i) / argc")];
    let programs = programs.map(|text| Benchmark::from_bytes("tiny.c", text));
    let server = serve("llvm-v0", &[], Permissions::default());
    let wrapped = |builder: EnvBuilder| {
        let env = builder.observation("Autophase").reward("IrInstructionCountOz").build().unwrap();
        ActionSubset::only(env, ["-sroa", "-gvn", "-simplifycfg", "-instcombine"]).unwrap()
    };
    let query = Query::default().observe("IrSha1").reward("IrInstructionCount");
    let mut single = StepLimit::new(wrapped(llvm()), 3);
    let actions: Vec<_> = (0..3).map(|slot| random_actions(&single, slot, 9)).collect();
    let mut expected = Vec::new();
    for (slot, actions) in actions.iter().enumerate() {
        for (episode, actions) in actions.chunks(3).enumerate() {
            single.reset_to(&programs[(slot + 3 * episode) % 2]).unwrap();
            expected.extend(actions.iter().map(|action| single.step_with([action.clone()], &query).unwrap()));
        }
    }
    assert!(expected.iter().any(|step| step.reward > 0.0));

    for builder in [llvm(), optgym::connect(server.address())] {
        let envs = VecEnv::copies(wrapped(builder), 3).cycle(programs.clone()).query(query.clone());
        let mut envs = reset(envs.step_limit(3).autoreset(Autoreset::SameStep));
        for at in 0..9 {
            for outcome in envs.step(actions.iter().map(|actions| actions[at].clone())).unwrap() {
                assert_eq!(outcome.error, None);
                assert_eq!(outcome.final_step.unwrap_or(outcome.step), expected[outcome.slot * 9 + at]);
            }
        }
    }
}

#[test]
fn next_step_mode_resets_in_place_of_the_next_action() {
    on_counters(|copies| {
        let mut envs = reset(copies(2).step_limit(2));
        let first = envs.step(["end", "down"]).unwrap();
        assert!(values(&first) == [1, -1] && first[0].step.terminated && first[0].started.is_none());
        let second = envs.step(["cheat", "down"]).unwrap();
        assert_eq!((values(&second), second[0].step.reward, second[1].step.reward), (vec![0, -2], 0.0, 1.0));
        assert!(second[0].started.is_some() && !second[0].step.terminated && second[1].step.truncated);
        assert_eq!(values(&envs.step(["up", "up"]).unwrap()), [1, 0]);
    });
}

#[test]
fn same_step_mode_keeps_the_final_observation() {
    on_counters(|copies| {
        let mut envs =
            reset(copies(2).autoreset(Autoreset::SameStep).query(Query::default().observe("small")));
        let outcomes = envs.step(["end", "up"]).unwrap();
        let (Outcome { step, started, .. }, last) = (&outcomes[0], outcomes[0].final_step.as_ref().unwrap());
        assert_eq!((&step.observation, &step.observations[0], step.reward), (&0.into(), &0.into(), -1.0));
        assert_eq!((&last.observation, &last.observations[0]), (&1.into(), &1.into()));
        assert!(step.terminated && started.is_some() && outcomes[1].final_step.is_none());
        assert_eq!(values(&envs.step(["up", "up"]).unwrap()), [1, 2]);
    });
}

#[test]
fn disabled_mode_waits_for_a_reset_of_the_slot() {
    on_counters(|copies| {
        let mut envs = reset(copies(2).autoreset(Autoreset::Disabled));
        envs.step(["end", "up"]).unwrap();
        let refused = envs.step(["up", "up"]).unwrap();
        assert_eq!(
            (values(&refused), errors(&refused)),
            (vec![1, 2], vec![Some(ErrorKind::InvalidArgument), None])
        );
        assert_eq!(names(envs.run([(0, Order::Reset(Some(Benchmark::from_bytes("b", "0"))))]).unwrap()), "b");
        assert_eq!(values(&envs.step(["up", "up"]).unwrap()), [1, 3]);
    });
}

#[test]
fn a_failure_stays_in_its_slot() {
    on_counters(|copies| {
        let mut envs = reset(copies(4));
        envs.step(["up"; 4]).unwrap();
        let outcomes = envs.step(["fail", "up", "panic", "sideways"]).unwrap();
        let kinds =
            [Some(ErrorKind::Crashed), None, Some(ErrorKind::Internal), Some(ErrorKind::InvalidArgument)];
        assert_eq!((values(&outcomes), errors(&outcomes)), (vec![1, 2, 1, 1], kinds.to_vec()));
        assert_eq!(outcomes[0].error.as_ref().unwrap().subject(), Some(&Subject::Action("fail".into())));
        assert_eq!(values(&envs.step(["up"; 4]).unwrap()), [2, 3, 2, 2]);

        let mut envs = reset(copies(2).truncate_on_error());
        assert!(envs.step(["fail", "up"]).unwrap()[0].step.truncated);
        assert_eq!(names(envs.step(["fail", "up"]).unwrap()), "counter-");
    });
}

#[test]
fn a_lost_server_costs_only_its_own_slots() {
    let [kept, lost] = [(); 2].map(|()| Server::start(counter(), "0").unwrap());
    let env = |server: &Server| {
        optgym::connect(server.address())
            .reconnect_time(Default::default())
            .benchmark(benchmark())
            .build()
            .unwrap()
    };
    let mut envs = reset(VecEnv::of([env(&kept), env(&lost), env(&kept), env(&lost)]));
    lost.shutdown();
    assert_eq!(errors(&envs.step(["up"; 4]).unwrap()), [None, Some(ErrorKind::Transport)].repeat(2));
}

#[test]
fn benchmarks_are_dealt_in_turn() {
    on_counters(|copies| {
        let list = ["a", "b", "c", "d", "e", "f"].map(|name| Benchmark::from_bytes(name, "0"));
        let mut envs = copies(4).cycle(list).build().unwrap();
        let three_resets = |envs: &mut VecEnv| [(); 3].map(|()| names(envs.reset().unwrap())).concat();
        assert_eq!(three_resets(&mut envs), "abcdefabcdef");
        let [first, other, again] =
            [1, 2, 1].map(|seed| envs.shuffle(seed).map(|()| three_resets(&mut envs)).unwrap());
        assert!(first == again && first != other && first[..6] != first[6..], "{first} {other} {again}");
        assert!(
            "abcdef".chars().all(|name| first[..6].contains(name) && first[6..].contains(name)),
            "{first}"
        );
    });
}

#[test]
fn a_benchmark_that_will_not_load_is_passed_over() {
    let folder = support::Folder::new();
    let list = [folder.join("missing.c"), folder.write("tiny.c", TINY_PROGRAM)];
    let mut envs = VecEnv::copies(llvm().build().unwrap(), 1).cycle(list).build().unwrap();
    assert_eq!(errors(&envs.reset().unwrap()), [Some(ErrorKind::BenchmarkNotFound)]);
    assert!(names(envs.step(["-sroa"]).unwrap()).ends_with("tiny.c"));
    assert!(envs.step(["-sroa"]).unwrap()[0].step.had_effect);
}

/// Takes a step only when it is let.
struct Held(CompilerEnv, Receiver<()>);

impl Env for Held {
    fn base(&self) -> &CompilerEnv {
        &self.0
    }

    fn base_mut(&mut self) -> &mut CompilerEnv {
        &mut self.0
    }

    fn action_space(&self) -> &ActionSpace {
        self.0.action_space()
    }

    fn start(&mut self, benchmark: Option<Benchmark>) -> Result<Value> {
        self.0.start(benchmark)
    }

    fn apply(&mut self, actions: &[Value], query: &Query) -> Result<Step> {
        self.1.recv().expect("the test lets every step go");
        self.0.apply(actions, query)
    }

    fn fork(&mut self) -> Result<Box<dyn Env>> {
        Env::fork(&mut self.0)
    }
}

fn held(builder: EnvBuilder, slots: usize) -> (VecEnv, Vec<Sender<()>>) {
    let builder = builder.observation("value").benchmark(benchmark());
    let (gates, waits): (_, Vec<_>) = (0..slots).map(|_| channel()).unzip();
    (
        reset(VecEnv::of(waits.into_iter().map(|wait| Held(builder.clone().build().unwrap(), wait))).jobs(1)),
        gates,
    )
}

#[test]
fn the_first_ready_are_received_while_the_rest_work_on() {
    let server = Server::start(counter(), "0").unwrap();
    for builder in [EnvBuilder::from_service(counter()), optgym::connect(server.address())] {
        let (mut envs, gates) = held(builder, 4);
        envs.send((0..4).map(|slot| (slot, Order::step("up")))).unwrap();
        gates[3].send(()).unwrap();
        assert!(envs.receive_within(2, Duration::from_millis(30)).unwrap().is_none());
        gates[1].send(()).unwrap();
        assert_eq!(envs.receive(2).unwrap().iter().map(|outcome| outcome.slot).collect::<Vec<_>>(), [1, 3]);

        envs.send([(3, Order::step("up"))]).unwrap();
        gates[3].send(()).unwrap();
        assert_eq!((values(&envs.receive(1).unwrap()), envs.pending()), (vec![2], 2));
        assert_eq!(envs.env(3).unwrap().observe("value"), Ok(2.into()));

        // A wrapper that panics is its slot's failure too.
        drop(gates);
        assert_eq!(errors(&envs.receive(2).unwrap()), [Some(ErrorKind::Internal); 2]);
    }
}

#[test]
fn misuse_is_refused_and_moves_nothing() {
    let (mut envs, gates) = held(EnvBuilder::from_service(counter()), 2);
    let up = |slot| (slot, Order::step("up"));
    let mut refusals =
        vec![envs.step(["up"]).map(drop), envs.send([up(0), up(2)]), envs.send([up(0), up(0)])];
    envs.send([up(1)]).unwrap();
    refusals.extend([envs.send([up(0), up(1)]), envs.reset().map(drop), envs.receive(2).map(drop)]);
    refusals.extend([envs.env(1).map(drop), envs.shuffle(0)]);
    let copies = |count| VecEnv::copies(EnvBuilder::from_service(counter()).build().unwrap(), count);
    let builders = [
        copies(0),
        copies(1).jobs(0),
        copies(1).query(Query::default().observe("?")),
        copies(1).cycle([""; 0]),
    ];
    refusals.extend(builders.map(|builder| builder.build().map(drop)));
    for (at, refusal) in refusals.into_iter().enumerate() {
        assert_eq!(refusal.map_err(|error| error.kind()), Err(ErrorKind::InvalidArgument), "{at}");
    }
    gates[1].send(()).unwrap();
    assert_eq!((values(&envs.receive(1).unwrap()), envs.env(0).unwrap().base().log()), (vec![1], &[][..]));
}

#[test]
fn dropping_does_not_wait_for_a_step_and_ends_every_session() {
    use optgym::proto::{Service, SessionId};
    let table = counter();
    let (mut envs, gates) = held(EnvBuilder::from_service(table.clone()), 3);
    envs.send_batch([(0, Order::step("up")), (1, Order::step("up"))]).unwrap();
    drop(envs);
    let _ = gates[0].send(());
    eventually("no session is left", || table.end_session(SessionId(-1)) == Ok(0));
}
