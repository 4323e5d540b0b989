//! Turns each gRPC call into a call on the [`Service`].

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::Instant;

use optgym_proto::wire::compiler_gym::compiler_gym_service_server::CompilerGymService;
use optgym_proto::wire::optgym::optgym_service_server::OptgymService;
use optgym_proto::wire::{compiler_gym as pb, optgym as ours};
use optgym_proto::{Error, ErrorKind, Program, Result, Service, SessionId, Value};
use tokio::sync::RwLock;
use tokio::task::block_in_place;
use tonic::{Request, Response, Status};

type Reply<T> = Result<Response<T>, Status>;

#[derive(Clone)]
pub(super) struct Calls {
    service: Arc<dyn Service>,
    /// Every call under way holds this for reading.
    running: Arc<RwLock<()>>,
}

impl Calls {
    pub(super) fn new(service: Arc<dyn Service>) -> Self {
        Self { service, running: Arc::default() }
    }

    /// Waits for the calls that are under way.
    pub(super) async fn finished(&self) {
        drop(self.running.write().await);
    }

    async fn run<T>(
        &self,
        call: &str,
        session: Option<i64>,
        work: impl FnOnce(&dyn Service) -> Result<T>,
    ) -> Reply<T> {
        let _running = self.running.read().await;
        let started = Instant::now();
        // This keeps the call on the thread that read it, and moves the other tasks to another. With
        // `spawn_blocking` the call itself would wait for two more threads to wake.
        let outcome = block_in_place(|| catch_unwind(AssertUnwindSafe(|| work(&*self.service))));
        // A panic would reset the stream, which tells the client nothing.
        let result = outcome.unwrap_or_else(|panic| {
            let text = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref().copied());
            Err(Error::new(ErrorKind::Internal, format!("{call} panicked: {}", text.unwrap_or("no message"))))
        });
        let error = result.as_ref().err().map(tracing::field::display);
        tracing::debug!(session, elapsed = ?started.elapsed(), error, "{call}");
        Ok(Response::new(result?))
    }
}

/// Reads part of a request. If that is malformed the fault is the caller's, and the status should say so.
fn read<T>(message: impl TryInto<T, Error = Error>) -> Result<T> {
    message.try_into().map_err(|error| error.with_kind(ErrorKind::InvalidArgument))
}

fn index(what: &str, index: i32) -> Result<usize> {
    index.try_into().map_err(|_| Error::invalid(format!("there is no {what} space {index}")))
}

fn observation_indices(indices: &[i32]) -> Result<Vec<usize>> {
    indices.iter().map(|&i| index("observation", i)).collect()
}

fn events(observations: Vec<Value>) -> Vec<pb::Event> {
    observations.into_iter().map(pb::Event::observation).collect()
}

#[tonic::async_trait]
impl CompilerGymService for Calls {
    async fn get_version(&self, _: Request<pb::GetVersionRequest>) -> Reply<pb::GetVersionReply> {
        self.run("GetVersion", None, |service| {
            let version = service.version()?;
            Ok(pb::GetVersionReply { service_version: version.service, compiler_version: version.compiler })
        })
        .await
    }

    async fn get_spaces(&self, _: Request<pb::GetSpacesRequest>) -> Reply<pb::GetSpacesReply> {
        self.run("GetSpaces", None, |service| Ok(service.describe()?.as_ref().into())).await
    }

    async fn start_session(&self, request: Request<pb::StartSessionRequest>) -> Reply<pb::StartSessionReply> {
        let request = request.into_inner();
        self.run("StartSession", None, move |service| {
            let started = service.start_session(
                read::<Program>(request.benchmark.unwrap_or_default())?,
                index("action", request.action_space)?,
                &observation_indices(&request.observation_space)?,
            )?;
            Ok(pb::StartSessionReply {
                session_id: started.session.0,
                new_action_space: started.new_action_space.as_ref().map(Into::into),
                observation: events(started.observations),
            })
        })
        .await
    }

    async fn fork_session(&self, request: Request<pb::ForkSessionRequest>) -> Reply<pb::ForkSessionReply> {
        let id = request.into_inner().session_id;
        self.run("ForkSession", Some(id), move |service| {
            Ok(pb::ForkSessionReply { session_id: service.fork_session(SessionId(id))?.0 })
        })
        .await
    }

    async fn end_session(&self, request: Request<pb::EndSessionRequest>) -> Reply<pb::EndSessionReply> {
        let id = request.into_inner().session_id;
        self.run("EndSession", Some(id), move |service| {
            let remaining = service.end_session(SessionId(id))?;
            Ok(pb::EndSessionReply { remaining_sessions: remaining.try_into().unwrap_or(i32::MAX) })
        })
        .await
    }

    async fn step(&self, request: Request<pb::StepRequest>) -> Reply<pb::StepReply> {
        let pb::StepRequest { session_id, action, observation_space } = request.into_inner();
        self.run("Step", Some(session_id), move |service| {
            let actions = action.into_iter().map(read).collect::<Result<Vec<Value>>>()?;
            let stepped =
                service.step(SessionId(session_id), &actions, &observation_indices(&observation_space)?)?;
            Ok(pb::StepReply {
                end_of_session: stepped.end_of_session,
                action_had_no_effect: !stepped.had_effect,
                new_action_space: stepped.new_action_space.as_ref().map(Into::into),
                observation: events(stepped.observations),
            })
        })
        .await
    }

    async fn add_benchmark(&self, request: Request<pb::AddBenchmarkRequest>) -> Reply<pb::AddBenchmarkReply> {
        let benchmarks = request.into_inner().benchmark;
        self.run("AddBenchmark", None, move |service| {
            benchmarks.into_iter().try_for_each(|benchmark| service.add_benchmark(read(benchmark)?))?;
            Ok(pb::AddBenchmarkReply {})
        })
        .await
    }

    async fn send_session_parameter(
        &self,
        request: Request<pb::SendSessionParameterRequest>,
    ) -> Reply<pb::SendSessionParameterReply> {
        let pb::SendSessionParameterRequest { session_id, parameter } = request.into_inner();
        self.run("SendSessionParameter", Some(session_id), move |service| {
            let parameters: Vec<_> = parameter.into_iter().map(|p| (p.key, p.value)).collect();
            let reply = service.send_parameters(SessionId(session_id), &parameters)?;
            Ok(pb::SendSessionParameterReply { reply })
        })
        .await
    }
}

#[tonic::async_trait]
impl OptgymService for Calls {
    async fn describe(&self, _: Request<ours::DescribeRequest>) -> Reply<ours::DescribeReply> {
        self.run("Describe", None, |service| Ok(service.describe()?.as_ref().into())).await
    }
}
