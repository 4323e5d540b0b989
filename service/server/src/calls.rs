//! Finds a thread for each gRPC call.

use std::sync::{Arc, Mutex, mpsc};

use optgym_proto::wire::compiler_gym::compiler_gym_service_server::CompilerGymService;
use optgym_proto::wire::optgym::episode_service_server::EpisodeService;
use optgym_proto::wire::optgym::optgym_service_server::OptgymService;
use optgym_proto::wire::{compiler_gym as pb, optgym as ours};
use optgym_proto::{Result, Service, SessionId};
use optgym_runtime::{CoreClaim, Forecast, Turn, cores, limits, lock};
use tokio::sync::RwLock;
use tokio::task::{block_in_place, spawn_blocking};
use tonic::{Request, Response, Status};

use super::answers;

type Reply<T> = Result<Response<T>, Status>;

#[derive(Clone)]
pub(super) struct Calls {
    service: Arc<dyn Service>,
    /// Every call under way holds this for reading.
    running: Arc<RwLock<()>>,
    forecast: Arc<Forecast>,
}

impl Calls {
    pub(super) fn new(service: Arc<dyn Service>) -> Self {
        Self { service, running: Arc::default(), forecast: Arc::default() }
    }

    /// Waits for the calls that are under way.
    pub(super) async fn finished(&self) {
        drop(self.running.write().await);
    }

    pub(super) fn open_sessions(&self) -> usize {
        // No session has a negative id, so this only counts the others.
        self.service.end_session(SessionId(-1)).unwrap_or(0)
    }

    async fn run<Q, A>(
        &self,
        request: Request<Q>,
        answer: impl FnOnce(&dyn Service, Q) -> Result<A>,
    ) -> Reply<A> {
        let _running = self.running.read().await;
        // This keeps the call on the thread that read it, and moves the other tasks to another. With
        // `spawn_blocking` the call itself would wait for two more threads to wake.
        Ok(Response::new(block_in_place(|| answer(&*self.service, request.into_inner()))?))
    }

    /// Answers the calls on a thread for each core, this one among them. Each takes the slowest call that is left.
    fn answer_all(&self, calls: Vec<ours::Call>) -> Vec<ours::CallResult> {
        let (count, mut calls) = (calls.len(), Vec::from_iter(calls.into_iter().enumerate()));
        self.forecast.sort(&mut calls, |(_, call)| turn(call));
        let (queue, Self { service, forecast, .. }) = (Arc::new(Mutex::new(calls.into_iter())), self.clone());
        let (done, shares) = mpsc::channel();
        let work = move || {
            let _core = CoreClaim::take();
            let answer = |(at, call)| (at, forecast.timing(turn(&call), || answers::call(&*service, call)));
            let _ = done.send(std::iter::from_fn(|| lock(&queue).next()).map(answer).collect::<Vec<_>>());
        };
        (1..cores().min(count)).for_each(|_| drop(spawn_blocking(work.clone())));
        work();
        drop(work);
        let mut results = vec![ours::CallResult::default(); count];
        // A thread that has yet to start when the last result is in is not waited for.
        shares.into_iter().flatten().take(count).for_each(|(at, result)| results[at] = result);
        results
    }
}

fn turn(call: &ours::Call) -> Option<Turn> {
    let Some(ours::call::Request::Step(step)) = &call.request else { return None };
    match step.action.first()?.value {
        Some(pb::event::Value::Int64Value(action)) => {
            Some(Turn::new(step.session_id as usize, action as usize))
        }
        _ => None,
    }
}

#[tonic::async_trait]
impl CompilerGymService for Calls {
    async fn get_version(&self, request: Request<pb::GetVersionRequest>) -> Reply<pb::GetVersionReply> {
        self.run(request, answers::get_version).await
    }

    async fn get_spaces(&self, request: Request<pb::GetSpacesRequest>) -> Reply<pb::GetSpacesReply> {
        self.run(request, answers::get_spaces).await
    }

    async fn start_session(&self, request: Request<pb::StartSessionRequest>) -> Reply<pb::StartSessionReply> {
        self.run(request, answers::start_session).await
    }

    async fn fork_session(&self, request: Request<pb::ForkSessionRequest>) -> Reply<pb::ForkSessionReply> {
        self.run(request, answers::fork_session).await
    }

    async fn end_session(&self, request: Request<pb::EndSessionRequest>) -> Reply<pb::EndSessionReply> {
        self.run(request, answers::end_session).await
    }

    async fn step(&self, request: Request<pb::StepRequest>) -> Reply<pb::StepReply> {
        self.run(request, answers::step).await
    }

    async fn add_benchmark(&self, request: Request<pb::AddBenchmarkRequest>) -> Reply<pb::AddBenchmarkReply> {
        self.run(request, answers::add_benchmark).await
    }

    async fn send_session_parameter(
        &self,
        request: Request<pb::SendSessionParameterRequest>,
    ) -> Reply<pb::SendSessionParameterReply> {
        self.run(request, answers::send_session_parameter).await
    }
}

#[tonic::async_trait]
impl EpisodeService for Calls {
    async fn describe_episodes(
        &self,
        request: Request<ours::DescribeRequest>,
    ) -> Reply<ours::DescribeEpisodesReply> {
        self.run(request, answers::describe_episodes).await
    }
}

#[tonic::async_trait]
impl OptgymService for Calls {
    async fn describe(&self, request: Request<ours::DescribeRequest>) -> Reply<ours::DescribeReply> {
        self.run(request, answers::describe).await
    }

    async fn batch(&self, request: Request<ours::BatchRequest>) -> Reply<ours::BatchReply> {
        self.run(request, |_, batch| {
            let calls = batch.calls.len();
            tracing::debug!(calls, "Batch");
            if calls > limits::get().calls_per_batch {
                return Err(limits::exceeded("calls_per_batch", format_args!("the batch has {calls} calls")));
            }
            Ok(ours::BatchReply { results: self.answer_all(batch.calls) })
        })
        .await
    }
}
