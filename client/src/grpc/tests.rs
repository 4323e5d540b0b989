//! The client against the server, on loopback.

use std::net::TcpListener;
use std::os::unix::net::UnixListener;
use std::sync::Barrier;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};
use std::{fs, thread};

use optgym_proto::wire::compiler_gym::compiler_gym_service_server::{self, CompilerGymService};
use optgym_proto::{Exit, ObservationSpace, Opaque, Range};
use optgym_service::server::{Server, Termination};
use tonic::codegen::tokio_stream::{self, StreamExt};
use tonic::transport::Channel;
use tonic::transport::server::TcpIncoming;
use tonic::{Code, Request};
use tonic_health::pb::HealthCheckRequest;
use tonic_health::pb::health_check_response::ServingStatus;
use tonic_health::pb::health_client::HealthClient;
use tonic_reflection::pb::v1 as reflection;

use super::*;

const SESSION: SessionId = SessionId(7);

/// Answers with what it was sent. A few actions, by name, make it misbehave.
struct Echo {
    added: Mutex<Vec<Program>>,
    describes: AtomicUsize,
    meeting: Barrier,
}

fn description() -> Description {
    let mut description = Description::new(
        vec![ActionSpace::new("Flags", Space::Commandline(vec!["-a".into()]))],
        vec![
            ObservationSpace::new("Size", Space::COUNT, 0),
            ObservationSpace::new("Graph", Space::Opaque("json://".into()), Value::None),
            ObservationSpace::new("Time", Space::Double(Range::ANY), 0.0),
        ],
    );
    description.rewards.push(RewardSpace::new("Norm", "Size", Formula::Normalized));
    description.roles.env = "echo-v0".into();
    description
}

fn crash() -> Error {
    Error::new(ErrorKind::Crashed, "it died").with_subject(Subject::Action("-a".into())).with_process(
        vec!["opt".into(), "-a".into()],
        Exit::Signal(6),
        "pile d'exécution\n".repeat(999).as_bytes(),
    )
}

impl Service for Echo {
    fn version(&self) -> Result<Version> {
        let mut version = Version::default();
        (version.service, version.compiler) = ("1".into(), "2".into());
        Ok(version)
    }

    fn describe(&self) -> Result<Arc<Description>> {
        self.describes.fetch_add(1, SeqCst);
        Ok(Arc::new(description()))
    }

    fn add_benchmark(&self, program: Program) -> Result<()> {
        self.added.lock().unwrap().push(program);
        Ok(())
    }

    fn start_session(
        &self,
        program: Program,
        action_space: usize,
        observations: &[usize],
    ) -> Result<Started> {
        let mut started = Started::new(SESSION);
        started.new_action_space = Some(ActionSpace::new(program.uri(), Space::Discrete(action_space)));
        started.observations = observations.iter().map(|&index| index.into()).collect();
        Ok(started)
    }

    fn step(&self, session: SessionId, actions: &[Value], observations: &[usize]) -> Result<Stepped> {
        if session != SESSION {
            return Err(Error::new(ErrorKind::SessionNotFound, "no such session"));
        }
        let mut stepped = Stepped::default();
        match actions.first().cloned().and_then(|action| String::try_from(action).ok()).as_deref() {
            Some("crash") => return Err(crash()),
            Some("panic") => panic!("on purpose"),
            Some("meet") => drop(self.meeting.wait()),
            Some("meet, then dawdle") => {
                self.meeting.wait();
                thread::sleep(Duration::from_millis(700));
            }
            Some("meet twice") => {
                self.meeting.wait();
                self.meeting.wait();
            }
            Some("end") => {
                stepped.end_of_session = true;
                stepped.new_action_space = Some(ActionSpace::new("None", Space::Discrete(0)));
            }
            _ => {}
        }
        stepped.had_effect = !actions.is_empty();
        stepped.observations = observations.iter().map(|&index| actions[index].clone()).collect();
        Ok(stepped)
    }

    fn fork_session(&self, session: SessionId) -> Result<SessionId> {
        Ok(SessionId(session.0 + 1))
    }

    fn end_session(&self, session: SessionId) -> Result<usize> {
        Ok(session.0 as usize * 2)
    }

    fn send_parameters(&self, session: SessionId, parameters: &[(String, String)]) -> Result<Vec<String>> {
        Ok(parameters.iter().map(|(key, value)| format!("{} {key}={value}", session.0)).collect())
    }
}

impl Grpc {
    fn connect(address: &str) -> Result<Self> {
        Self::dial(&Dial::to(address))
    }
}

fn echo(meeting_of: usize) -> Arc<Echo> {
    Arc::new(Echo { added: Mutex::default(), describes: 0.into(), meeting: Barrier::new(meeting_of) })
}

fn pair(echo: &Arc<Echo>) -> (Server, Grpc) {
    let server = Server::start(echo.clone(), "0").unwrap();
    let client = Grpc::connect(&server.address()).unwrap();
    (server, client)
}

fn act(client: &Grpc, action: &str) -> Result<Stepped> {
    client.step(SESSION, &[action.into()], &[])
}

async fn channel(server: &Server) -> Channel {
    Channel::from_shared(format!("http://{}", server.address())).unwrap().connect().await.unwrap()
}

#[test]
fn every_call_arrives_and_returns_unchanged() {
    let echo = echo(1);
    let (server, client) = pair(&echo);
    assert!(server.is_loopback());
    assert_eq!(server.address(), format!("127.0.0.1:{}", server.port().unwrap()));

    assert_eq!(*client.describe().unwrap(), description());
    let describes = echo.describes.load(SeqCst);
    client.describe().unwrap();
    assert_eq!(echo.describes.load(SeqCst), describes);

    let program = Program::new("benchmark://a/b", "int x;");
    client.add_benchmark(program.clone()).unwrap();
    assert_eq!(echo.added.lock().unwrap().pop().as_ref(), Some(&program));

    assert_eq!(client.version(), echo.version());
    assert_eq!(client.start_session(program.clone(), 3, &[2, 0]), echo.start_session(program, 3, &[2, 0]));
    let actions = ["end".into(), Value::Int(-5), Opaque::new("spirv", "abc").into()];
    assert_eq!(client.step(SESSION, &actions, &[2, 1, 1]), echo.step(SESSION, &actions, &[2, 1, 1]));
    assert_eq!(client.step(SESSION, &[], &[]), Ok(Stepped::default()));
    assert_eq!(client.fork_session(SESSION), Ok(SessionId(8)));
    assert_eq!(client.send_parameters(SESSION, &[("k".into(), "v".into())]).unwrap(), ["7 k=v"]);
    assert_eq!(client.end_session(SESSION), Ok(14));
}

#[test]
fn errors_keep_their_type() {
    let echo = echo(1);
    let (_server, client) = pair(&echo);
    assert_eq!(act(&client, "crash"), Err(crash()));
    assert_eq!(client.step(SessionId(0), &[], &[]), echo.step(SessionId(0), &[], &[]));
    assert_eq!(act(&client, "panic"), Err(Error::new(ErrorKind::Internal, "Step panicked: on purpose")));
    assert!(act(&client, "carry on").is_ok());
}

#[test]
fn malformed_requests_are_invalid_arguments() {
    let (_server, client) = pair(&echo(1));
    let tensor = pb::event::Value::ByteTensor(pb::ByteTensor { shape: vec![2], value: vec![] });
    let action = vec![pb::Event { value: Some(tensor), ..Default::default() }];
    for request in [
        pb::StepRequest { session_id: SESSION.0, action, ..Default::default() },
        pb::StepRequest { session_id: SESSION.0, observation_space: vec![-1], ..Default::default() },
    ] {
        let error = client.call(async |client| client.step(request).await).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::InvalidArgument, "{error}");
    }
}

#[test]
fn ten_megabytes_go_both_ways() {
    let (_server, client) = pair(&echo(1));
    let big = [Value::from("0123456789".repeat(1_000_000))];
    assert!(client.step(SESSION, &big, &[0]).unwrap().observations == big);
}

#[test]
fn calls_from_many_threads_overlap() {
    let threads = thread::available_parallelism().unwrap().get() + 8;
    let (_server, client) = pair(&echo(threads));
    thread::scope(|scope| {
        for _ in 0..threads {
            scope.spawn(|| act(&client, "meet").unwrap());
        }
    });
}

#[test]
fn a_unix_socket_is_taken_over_only_when_abandoned() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("a b.sock");
    let address = format!("unix:{}", path.display());
    drop(UnixListener::bind(&path).unwrap());

    let server = Server::start(echo(1), &address).unwrap();
    assert_eq!((server.address(), server.port(), server.is_loopback()), (address.clone(), None, true));
    assert_eq!(Server::start(echo(1), &address).unwrap_err().kind(), ErrorKind::Io);
    assert!(act(&Grpc::connect(&address).unwrap(), "a").is_ok());
    server.shutdown();
    assert!(!path.exists());

    fs::write(&path, "precious").unwrap();
    assert!(Server::start(echo(1), &address).is_err());
    assert_eq!(fs::read(&path).unwrap(), b"precious");
}

#[test]
fn a_missing_server_is_named() {
    let folder = tempfile::tempdir().unwrap();
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    for address in
        [format!("unix:{}/none", folder.path().display()), silent.local_addr().unwrap().to_string()]
    {
        let error = Grpc::connect(&address).err().unwrap();
        assert!(error.kind() == ErrorKind::Transport && error.message().contains(&address), "{error:?}");
    }
}

#[test]
fn shutdown_finishes_calls_and_lets_go_of_the_service() {
    let echo = echo(2);
    let (server, client) = pair(&echo);
    let idle = Grpc::connect(&server.address()).unwrap();
    act(&idle, "a").unwrap();
    thread::scope(|scope| {
        scope.spawn(|| act(&client, "meet, then dawdle").unwrap());
        echo.meeting.wait();
        let asked = Instant::now();
        server.shutdown();
        assert!(asked.elapsed() < Duration::from_secs(4), "it waited for the idle client");
    });
    assert_eq!(Arc::strong_count(&echo), 1);
    assert_eq!(act(&idle, "a").unwrap_err().kind(), ErrorKind::Transport);
}

#[test]
fn shutdown_gives_up_on_a_call_that_hangs() {
    let echo = echo(2);
    let (server, client) = pair(&echo);
    thread::scope(|scope| {
        let call = scope.spawn(|| act(&client, "meet twice"));
        echo.meeting.wait();
        server.shutdown();
        assert_eq!(call.join().unwrap().unwrap_err().kind(), ErrorKind::Transport);
        echo.meeting.wait();
    });
}

#[test]
fn a_signal_that_comes_before_the_wait_is_kept() {
    let termination = Termination::catch().unwrap();
    signal_hook::low_level::raise(signal_hook::consts::SIGTERM).unwrap();
    termination.wait();
}

#[tokio::test]
async fn both_sides_work_inside_a_runtime() {
    let (server, client) = pair(&echo(1));
    assert_eq!(act(&client, "crash"), Err(crash()));
    let client =
        tokio::task::spawn_blocking(move || act(&client, "a").map(|_| client)).await.unwrap().unwrap();
    drop(client);
    server.shutdown();
}

#[tokio::test]
async fn health_and_reflection_know_both_services() {
    let server = Server::start(echo(1), ":0").unwrap();
    let names = ["compiler_gym.CompilerGymService", "optgym.OptgymService"];

    let mut health = HealthClient::new(channel(&server).await);
    for name in names.into_iter().chain([""]) {
        let reply = health.check(HealthCheckRequest { service: name.into() }).await.unwrap();
        assert_eq!(reply.get_ref().status(), ServingStatus::Serving);
    }
    assert_eq!(
        health.check(HealthCheckRequest { service: "x".into() }).await.unwrap_err().code(),
        Code::NotFound
    );

    let mut client =
        reflection::server_reflection_client::ServerReflectionClient::new(channel(&server).await);
    let requests = names.map(|name| reflection::ServerReflectionRequest {
        host: String::new(),
        message_request: Some(reflection::server_reflection_request::MessageRequest::FileContainingSymbol(
            name.into(),
        )),
    });
    let mut replies = client.server_reflection_info(tokio_stream::iter(requests)).await.unwrap().into_inner();
    for _ in names {
        use reflection::server_reflection_response::MessageResponse::FileDescriptorResponse;
        let reply = replies.next().await.unwrap().unwrap().message_response;
        assert!(matches!(reply, Some(FileDescriptorResponse(_))), "{reply:?}");
    }
}

/// A server with CompilerGym's service alone. It starts sessions with a malformed observation, and says
/// UNAVAILABLE to a step, which many clients take as a reason to send it again.
#[derive(Default)]
struct Foreign {
    steps: AtomicUsize,
    ends: AtomicUsize,
}

type Reply<T> = Result<Response<T>, Status>;

#[tonic::async_trait]
impl CompilerGymService for Foreign {
    async fn get_spaces(&self, _: Request<pb::GetSpacesRequest>) -> Reply<pb::GetSpacesReply> {
        Ok(Response::new((&description()).into()))
    }

    async fn start_session(&self, _: Request<pb::StartSessionRequest>) -> Reply<pb::StartSessionReply> {
        let event =
            pb::Event { value: Some(pb::event::Value::AnyValue(Default::default())), ..Default::default() };
        Ok(Response::new(pb::StartSessionReply { observation: vec![event], ..Default::default() }))
    }

    async fn step(&self, _: Request<pb::StepRequest>) -> Reply<pb::StepReply> {
        self.steps.fetch_add(1, SeqCst);
        Err(Status::unavailable("busy"))
    }

    async fn end_session(&self, _: Request<pb::EndSessionRequest>) -> Reply<pb::EndSessionReply> {
        self.ends.fetch_add(1, SeqCst);
        Ok(Response::new(Default::default()))
    }

    async fn get_version(&self, _: Request<pb::GetVersionRequest>) -> Reply<pb::GetVersionReply> {
        unimplemented!()
    }

    async fn fork_session(&self, _: Request<pb::ForkSessionRequest>) -> Reply<pb::ForkSessionReply> {
        unimplemented!()
    }

    async fn add_benchmark(&self, _: Request<pb::AddBenchmarkRequest>) -> Reply<pb::AddBenchmarkReply> {
        unimplemented!()
    }

    async fn send_session_parameter(
        &self,
        _: Request<pb::SendSessionParameterRequest>,
    ) -> Reply<pb::SendSessionParameterReply> {
        unimplemented!()
    }
}

fn foreign() -> (Arc<Foreign>, Grpc) {
    let foreign = Arc::new(Foreign::default());
    let incoming = TcpIncoming::bind(([127, 0, 0, 1], 0).into()).unwrap();
    let address = incoming.local_addr().unwrap().to_string();
    let service = compiler_gym_service_server::CompilerGymServiceServer::from_arc(foreign.clone());
    tokio::spawn(tonic::transport::Server::builder().add_service(service).serve_with_incoming(incoming));
    (foreign, Grpc::connect(&address).unwrap())
}

#[tokio::test(flavor = "multi_thread")]
async fn a_foreign_server_gets_derived_rewards_and_each_step_once() {
    let (foreign, client) = foreign();
    let description = client.describe().unwrap();
    assert_eq!(description.rewards, ["Size", "Time"].map(|name| RewardSpace::new(name, name, Formula::Gain)));
    assert_eq!(description.objectives, ["Size", "Time"].map(|name| Objective::new(name, Goal::Minimize)));

    assert_eq!(act(&client, "a").unwrap_err().kind(), ErrorKind::Transport);
    assert_eq!(foreign.steps.load(SeqCst), 1);

    let error = client.start_session(Program::named("a"), 0, &[1]).unwrap_err();
    assert_eq!(
        (error.kind(), error.subject()),
        (ErrorKind::Protocol, Some(&Subject::Observation("Graph".into())))
    );
    assert_eq!(foreign.ends.load(SeqCst), 1);
}

/// Runs `work` on a thread for each member of one batcher.
fn gathered<T: Send>(members: usize, work: impl Fn(usize) -> T + Sync) -> Vec<T> {
    let (batcher, work) = (Arc::new(Batcher::default()), &work);
    let members: Vec<_> = (0..members).map(|_| batcher.join()).collect();
    thread::scope(|scope| {
        let run = |(at, member): (usize, Member)| scope.spawn(move || member.during(|| work(at)));
        let threads: Vec<_> = members.into_iter().enumerate().map(run).collect();
        threads.into_iter().map(|thread| thread.join().unwrap()).collect()
    })
}

#[test]
fn a_batch_answers_each_call_in_its_place() {
    use ours::call_result::Reply;
    let (_server, client) = pair(&echo(thread::available_parallelism().unwrap().get().min(2)));
    let step = |action: &str| {
        let action = vec![Value::from(action).into()];
        let request = pb::StepRequest { session_id: SESSION.0, action, observation_space: vec![0] };
        ours::Call { request: Some(ours::call::Request::Step(request)) }
    };
    // The first two return only if they run at the same time.
    let calls = vec![step("meet"), step("meet"), step("crash"), step("panic"), Default::default(), step("a")];
    let batch = async |channel| OptgymServiceClient::new(channel).batch(ours::BatchRequest { calls }).await;
    let results = client.pool.call(batch).unwrap().results.into_iter().map(|result| match result.reply {
        Some(Reply::Step(mut reply)) => Value::try_from(reply.observation.remove(0)),
        Some(Reply::Error(error)) => Err(error.into()),
        other => panic!("{other:?}"),
    });
    let results: Vec<_> = results.collect();
    assert_eq!(results[..3], [Ok("meet".into()), Ok("meet".into()), Err(crash())]);
    assert_eq!(results[3].as_ref().unwrap_err().kind(), ErrorKind::Internal);
    assert_eq!(results[4].as_ref().unwrap_err().kind(), ErrorKind::Unsupported);
    assert_eq!(results[5], Ok("a".into()));
}

#[test]
fn gathered_calls_get_their_own_replies_even_if_a_member_holds_back() {
    let (_server, client) = pair(&echo(1));
    let others_have_finished = Barrier::new(6);
    gathered(6, |at| {
        for round in 0..at {
            let sent = [Value::from(at * 10 + round)];
            assert_eq!(client.step(SESSION, &sent, &[0]).unwrap().observations, sent);
            assert_eq!(client.fork_session(SessionId(at as i64)), Ok(SessionId(at as i64 + 1)));
        }
        others_have_finished.wait();
    });
}

#[tokio::test(flavor = "multi_thread")]
async fn gathered_calls_go_singly_to_a_server_without_batches() {
    let (foreign, client) = foreign();
    let mut rounds = 0;
    // Members that are slow to start are not waited for, so it may take more than one round to try a batch.
    while !client.lacks_batches.load(SeqCst) {
        assert_eq!(gathered(4, |_| client.end_session(SESSION)), [Ok(0), Ok(0), Ok(0), Ok(0)]);
        rounds += 1;
        assert!(rounds < 100, "no batch was ever tried");
    }
    assert_eq!(foreign.ends.load(SeqCst), 4 * rounds);
}
