//! Each limit lets through what is within it, and refuses by name what is not.

use std::time::Duration;

use optgym::limits::Limits;
use optgym::proto::wire::optgym::optgym_service_client::OptgymServiceClient;
use optgym::proto::wire::optgym::{BatchRequest, Call};
use optgym::proto::{Exit, ObservationSpace, Program};
use optgym::{Description, Env, Space, Value};
use optgym_service::server::Server;
use optgym_service::{CompilationSession, Compiler, SessionTable, process};

use crate::support::counter::Counter;
use crate::*;

#[track_caller]
fn assert_over<T>(result: Result<T>, limit: &str) {
    assert_refused(result, ErrorKind::LimitExceeded, &format!("over the limit {limit}"));
}

fn nested(levels: usize) -> Value {
    (0..levels).fold(Value::Int(0), |inner, _| Value::List(vec![inner]))
}

#[test]
fn the_manual_states_every_limit() {
    let page = include_str!("../../../docs/reference/limits.md");
    for (name, value, _) in Limits::default().rows() {
        assert!(page.contains(&format!("| `{name}` | {value} |")), "{name} {value}");
    }
}

#[test]
fn limits_are_set_by_flag_or_variable_and_a_mistake_is_named() {
    let folder = Folder::new();
    let mut listing = folder.optgym(&["limits", "--json", "--limit=sessions=7"]);
    let listed = stdout(listing.env("OPTGYM_LIMITS", "sessions=5, program_size=3 MiB,"));
    assert!(listed.contains(r#""sessions":"7""#) && listed.contains(r#""program_size":"3M""#), "{listed}");
    assert_fails(&mut folder.optgym(&["limits", "--limit=sesions=1"]), "sessions");
    assert_fails(folder.optgym(&["envs"]).env("OPTGYM_LIMITS", "sessions=many"), "a whole number");
}

#[test]
fn a_server_refuses_what_is_too_large_and_goes_on() {
    let limits = "program_size=4K,program_files=2,message_size=8K,nesting=3,sessions=3,actions_per_call=4,\
        queries_per_call=2,calls_per_batch=2,episode_length=6,requested_time=9s,benchmark_cache=1M";
    let folder = Folder::new();
    let server = Served::from(folder.optgym(&["serve", "--listen=0"]).env("OPTGYM_LIMITS", limits));
    let module = |bytes: usize| Benchmark::from_bytes("a.ll", ";".repeat(bytes));
    let mut env = server.start(module(4096));
    assert_over(env.reset_to(module(4097)), "program_size=4K");
    assert_over(env.reset_to(module(8193)), "message_size=8K");
    let with_files = |count: usize| {
        source("int x;", |bundle| bundle.files.extend((1..count).map(|at| (at.to_string(), "".into()))))
    };
    assert_over(env.reset_to(with_files(3)), "program_files=2");
    let asking =
        |seconds| source("int x;", |b| b.run.get_or_insert_default().timeout_seconds = Some(seconds));
    assert_over(env.reset_to(asking(9.5)), "requested_time=9s");
    assert_over(env.reset_to(asking(1e300)), "requested_time=9s");
    env.reset_to(with_files(2)).and_then(|_| env.reset_to(asking(9.0))).unwrap();

    assert_refused(env.step(nested(3)), ErrorKind::InvalidArgument, "is an integer");
    assert_over(env.step(nested(4)), "nesting=3");
    assert_refused(env.step(nested(200)), ErrorKind::InvalidArgument, "recursion limit");
    assert_over(env.multistep([0; 5]), "actions_per_call=4");
    env.multistep([0; 4]).unwrap();
    assert_over(env.multistep([0; 3]), "episode_length=6");
    assert_over(env.observe_all(&["Ir"; 3]), "queries_per_call=2");
    env.observe_all(&["Ir"; 2]).unwrap();
    let resize = "service.benchmark_cache.set_max_size_in_bytes";
    assert_over(env.send_parameter(resize, "1048577"), "benchmark_cache=1M");
    env.send_parameter(resize, "1048576").unwrap();

    let forks = [(); 2].map(|()| env.fork().unwrap());
    assert_over(env.fork(), "sessions=3");
    assert_over(server.client().build().unwrap().reset_to(module(1)), "sessions=3");
    drop(forks);
    env.fork().unwrap().step(0).unwrap();

    let batch = async |calls: usize| {
        let endpoint = tonic::transport::Endpoint::new(format!("http://{}", server.address)).unwrap();
        let mut client = OptgymServiceClient::new(endpoint.connect_lazy());
        Ok(client.batch(BatchRequest { calls: vec![Call::default(); calls] }).await?)
    };
    let runtime = tokio::runtime::Runtime::new().unwrap();
    assert_over(runtime.block_on(batch(3)), "calls_per_batch=2");
    runtime.block_on(batch(2)).unwrap();
}

/// A compiler with one observation, whose space has this many levels.
struct Deep(usize);

impl Compiler for Deep {
    fn describe(&self) -> Description {
        let space = (0..self.0).fold(Space::COUNT, |inner, _| Space::List(vec![inner]));
        let mut description = Counter::default().describe();
        description.observations.push(ObservationSpace::new("deep", space, nested(self.0)));
        description
    }

    fn version(&self) -> String {
        String::new()
    }

    fn start(&self, _: &Program, _: usize) -> Result<Box<dyn CompilationSession>> {
        Ok(Box::new(Counter::default()))
    }
}

#[test]
fn a_client_refuses_a_space_that_is_too_deep() {
    let connect = |levels| {
        let server = Server::start(std::sync::Arc::new(SessionTable::new(Deep(levels))), "0").unwrap();
        optgym::connect(server.address()).build()
    };
    connect(24).unwrap();
    assert_over(connect(25), "nesting=24");
}

#[test]
fn children_have_limits_of_time_memory_output_and_file_size() {
    if role().is_none() {
        let limits = "child_time=300ms,child_memory=64M,child_output=1K,child_file_size=2K";
        let folder = Folder::new();
        return assert!(stdout(child(&folder, "").env("OPTGYM_LIMITS", limits)).contains("1 passed"));
    }
    let shell = |script| process::Command::new("sh").args(["-c", script]);
    let patient = |script| shell(script).timeout(Duration::from_secs(60));
    assert_refused(shell("sleep 600").run(), ErrorKind::Timeout, "300ms");
    assert_eq!(patient("ulimit -v").run().unwrap().stdout, b"65536\n");
    patient("head -c 1024 /dev/zero; head -c 2048 /dev/zero >file").run().unwrap();
    assert_eq!(patient("head -c 1025 /dev/zero").output().unwrap().exit, Exit::TooMuchOutput);
    assert_refused(
        patient("exec head -c 2049 /dev/zero >file").run(),
        ErrorKind::LimitExceeded,
        "2048 bytes",
    );
}

#[test]
fn a_session_parameter_may_ask_for_only_so_much_time() {
    let mut env = started(optgym::make("gcc-v0"), source("int x;", |_| {}));
    env.send_parameter("timeout", "3600").unwrap();
    assert_over(env.send_parameter("timeout", "3601"), "requested_time=1h");
}

#[test]
fn memory_cache_bounds_the_caches_of_every_environment() {
    let folder = Folder::new();
    for (id, benchmark, observation) in [
        ("gcc-v0", "builtin-v0/base64", "asm"),
        ("spirv-v0", "shaders-v0/scan", "binary"),
        ("opencl-v0", "opencl-kernels-v0/sum", "source"),
        ("gpu-codegen-v0", "gpu-kernels-v0/median", "ir"),
        ("mlir-v0", "linalg-v0/matmul-8x8x8", "Ir"),
    ] {
        let [none, some] = ["--limit=memory_cache=0", "--limit=memory_cache=64M"].map(|limit| {
            let server = Served::new(&folder, &["--env", id, limit, "--limit=benchmark_cache=0"]);
            server.start(benchmark).observe(observation).unwrap();
            server.metric("optgym_cache_bytes")
        });
        assert!(none == 0.0 && some > 0.0, "{id}: {none} and {some}");
    }
}

#[test]
fn a_client_waits_for_its_server_for_as_long_as_the_limit_says() {
    let folder = Folder::new();
    let server = Served::new(&folder, &["--env=example-v0"]);
    let mut search =
        folder.optgym(&["search", "example-v0/foo", "--time=10m", "--limit=reconnect_time=70ms"]);
    let search = search.args(["--address", &server.address]).stderr(Stdio::piped()).spawn().unwrap();
    eventually("it has begun", || server.metric("optgym_steps_total") > 0.0);
    drop(server);
    let output = search.wait_with_output().unwrap();
    assert!(output.status.code() == Some(1) && stderr(&output).contains("gave up after 70ms"), "{output:?}");
}

#[test]
fn a_program_may_print_only_so_much() {
    let folder = Folder::new();
    folder.write("a.c", "int printf(const char *, ...); int main() { printf(\"%1024d\", 0); }");
    let run = |limit| folder.optgym(&["run", "a.c", "--observe=Runtime", "--limit", limit]);
    stdout(&mut run("run_output=1024"));
    assert_fails(&mut run("run_output=1023"), "wrote over 1023 bytes");
}
