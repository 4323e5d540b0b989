//! Servers that die, connections that break, and clients that vanish.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use optgym::proto::{Service, SessionId};
use optgym::{Env, VecEnv};
use optgym_service::server::Server;

use crate::support::counter::{benchmark, counter};
use crate::*;

fn socket(folder: &Folder) -> String {
    format!("--listen=unix:{}", folder.join("socket").display())
}

#[test]
fn an_episode_outlasts_its_server() {
    let folder = Folder::new();
    let args = [&*socket(&folder), "--limit=actions_per_call=2"];
    let mut server = Served::new(&folder, &args);
    let [mut env, mut undisturbed] = [server.client(), llvm()].map(|builder| {
        let builder = builder.observation("Autophase").reward("IrInstructionCountOz");
        let mut env = started(builder, data("features/lexer-raw.ll"));
        env.send_parameter("llvm.add_action", "mine=function(gvn)").unwrap();
        ["-sroa", "-instcombine", "-simplifycfg"]
            .into_iter()
            .for_each(|action| drop(env.step(action).unwrap()));
        env
    });
    let (mut fork, forked) = (env.fork().unwrap(), ir(&mut undisturbed));

    // The first step is waiting when the server returns, and the second comes after it has.
    drop(server);
    server = std::thread::scope(|scope| {
        let step = scope.spawn(|| env.step("mine").unwrap());
        let server = Served::new(&folder, &args);
        assert_eq!(step.join().unwrap(), undisturbed.step("mine").unwrap());
        server
    });
    assert!(server.terminate());
    let _server = Served::new(&folder, &args);
    assert_eq!(env.step("-inline").unwrap(), undisturbed.step("-inline").unwrap());
    assert_eq!((ir(&mut env), env.log()), (ir(&mut undisturbed), undisturbed.log()));
    assert_eq!(ir(&mut fork), forked);
}

/// Passes bytes to and from `server`. While `cut` is set, a reply that holds `passed` ends its connection.
fn unreliable_way_to(server: String, cut: Arc<AtomicBool>) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    let pump = |mut from: TcpStream, mut to: TcpStream, cut: Arc<AtomicBool>| {
        let mut chunk = [0; 1 << 16];
        while let Ok(len @ 1..) = from.read(&mut chunk) {
            let is_reply = chunk[..len].windows(6).any(|word| word == b"passed");
            if is_reply && cut.swap(false, SeqCst) || to.write_all(&chunk[..len]).is_err() {
                break;
            }
        }
        let _ = to.shutdown(Shutdown::Both);
    };
    std::thread::spawn(move || {
        for near in listener.incoming().flatten() {
            let (far, cut) = (TcpStream::connect(&server).unwrap(), cut.clone());
            let (near_too, far_too) = (near.try_clone().unwrap(), far.try_clone().unwrap());
            std::thread::spawn(move || pump(near, far, Arc::default()));
            std::thread::spawn(move || pump(far_too, near_too, cut));
        }
    });
    address
}

#[test]
fn an_action_whose_reply_is_lost_is_applied_once() {
    let (table, cut) = (counter(), Arc::new(AtomicBool::new(false)));
    let server = Server::start(table.clone(), "0").unwrap();
    let builder = optgym::connect(unreliable_way_to(server.address(), cut.clone())).observation("verdict");
    let build = || builder.clone().benchmark(benchmark()).build().unwrap();
    let mut env = started(builder.clone(), benchmark());
    for expected in 1..=3 {
        cut.store(true, SeqCst);
        env.step("up").unwrap();
        assert_eq!((env.observe_as::<i64>("value").unwrap(), cut.load(SeqCst)), (expected, false));
    }
    assert_eq!(table.end_session(SessionId(-1)).unwrap(), 1, "the abandoned sessions are ended");

    let mut envs = VecEnv::of([build(), build(), build()]).build().unwrap();
    envs.reset().unwrap();
    cut.store(true, SeqCst);
    envs.step(["up"; 3]).unwrap();
    let values = [0, 1, 2].map(|slot| envs.env(slot).unwrap().observe_as::<i64>("value").unwrap());
    assert_eq!((values, cut.load(SeqCst)), ([1; 3], false));
}

#[test]
fn a_server_that_stays_away_or_has_changed_is_an_error_that_keeps_the_episode() {
    let folder = Folder::new();
    let listen = socket(&folder);
    let server = Served::new(&folder, &[&listen]);
    let builder = server.client().reconnect_time(Duration::from_millis(50));
    let mut env = started(builder, data("features/lexer-raw.ll"));
    env.step("-sroa").unwrap();
    let before = ir(&mut env);

    drop(server);
    assert_refused(env.step("-gvn"), ErrorKind::Transport, "gave up after 50ms");
    for (change, words) in [("--env=example-v0", "the compiler"), ("--option=action.a=gvn", "other options")]
    {
        let _other = Served::new(&folder, &[&listen, change]);
        assert_refused(env.step("-gvn"), ErrorKind::Unsupported, words);
    }
    let _same = Served::new(&folder, &[&listen]);
    assert_eq!((ir(&mut env), env.log().len()), (before, 1));
}

#[test]
fn a_server_outlasts_the_removal_of_its_executable() {
    let folder = Folder::new();
    stdout(Command::new("cp").arg(env!("CARGO_BIN_EXE_optgym")).arg(folder.path()));
    let server = Served::from(Command::new(folder.join("optgym")).args(["serve", "--listen=0"]));
    std::fs::remove_file(folder.join("optgym")).unwrap();
    assert!(server.start(source(TINY_PROGRAM, |_| {})).step("-sroa").unwrap().had_effect);
}

#[test]
fn a_stale_id_never_names_the_session_of_another_client() {
    let first_id = || counter().start_session(benchmark().program().clone(), 0, &[]).unwrap().session;
    assert_ne!(first_id(), first_id());
}

#[test]
fn idle_sessions_expire_and_a_client_that_was_only_slow_goes_on() {
    let folder = Folder::new();
    let server = Served::new(&folder, &["--limit=session_idle_time=500ms"]);
    let [mut slow, vanished] = [(); 2].map(|()| server.start(data("features/lexer-raw.ll")));
    slow.step("-sroa").unwrap();
    let before = ir(&mut slow);
    std::mem::forget(vanished);
    eventually("both have expired", || server.metric("optgym_sessions") == 0.0);
    assert!(server.metric("optgym_sessions_expired_total") >= 2.0);
    assert_eq!(ir(&mut slow), before);
}

#[test]
fn a_session_that_is_used_does_not_expire() {
    let table = counter();
    table.expire_idle_sessions(Duration::from_secs(1)).unwrap();
    let [used, _idle] = [(); 2].map(|()| table.start_session(benchmark().program().clone(), 0, &[]).unwrap());
    eventually("one has expired", || {
        table.step(used.session, &[], &[]).unwrap();
        table.end_session(SessionId(-1)).unwrap() == 1
    });
}

#[test]
fn sigterm_finishes_the_calls_under_way_for_as_long_as_the_limit_says() {
    let folder = Folder::new();
    for (seconds, limit, finishes) in [(1, "1m", true), (600, "100ms", false)] {
        let server = Served::new(&folder, &["--allow-programs", &format!("--limit=drain_time={limit}")]);
        let sleeper = source(&format!("int sleep(int); int main() {{ sleep({seconds}); }}"), |_| {});
        let mut env = started(server.client().reconnect_time(Duration::ZERO), sleeper);
        let call = std::thread::spawn(move || env.observe("Runtime"));
        eventually("the program runs", || has_descendant(server.child.id(), "program") || call.is_finished());
        assert!(server.terminate());
        assert_eq!(call.join().unwrap().is_ok(), finishes);
        eventually("all has gone", || processes_of(&folder).is_empty());
        assert_eq!(entries(&folder, "tmp"), [""; 0]);
    }
}

#[test]
fn metrics_count_sessions_steps_restarts_cache_use_and_latency() {
    let folder = Folder::new();
    let server = Served::new(&folder, &[]);
    let [mut env, mut again] = [(); 2].map(|()| server.start(data("features/lexer-raw.ll")));
    env.step("-sroa").unwrap();
    let hits = server.metric("optgym_cache_hits_total");
    again.step("-sroa").unwrap();
    assert!(server.metric("optgym_cache_hits_total") > hits);
    signal(env.send_parameter("llvm.get_worker_pid", "").unwrap().parse().unwrap(), Signal::KILL);
    env.multistep(["-gvn", "-instcombine"]).unwrap();
    env.step(100_000).unwrap_err();

    let calls = server.metric(r#"optgym_call_seconds_count{call="Step"}"#);
    let expected = [
        ("optgym_sessions", 2.0),
        ("optgym_steps_total", 4.0),
        ("optgym_worker_restarts_total", 1.0),
        (r#"optgym_call_errors_total{call="Step"}"#, 1.0),
        (r#"optgym_call_seconds_bucket{le="+Inf",call="Step"}"#, calls),
    ];
    expected.iter().for_each(|&(name, value)| assert_eq!(server.metric(name), value, "{name}"));
    for name in ["optgym_cache_bytes", "optgym_cache_misses_total", r#"optgym_call_seconds_sum{call="Step"}"#]
    {
        assert!(server.metric(name) > 0.0, "{name}");
    }
}
