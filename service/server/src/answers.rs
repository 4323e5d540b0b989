//! Answers each request message from a [`Service`].

use std::time::Instant;

use optgym_proto::wire::optgym::{call, call_result};
use optgym_proto::wire::{compiler_gym as pb, optgym as ours};
use optgym_proto::{Error, ErrorKind, Program, Result, Service, SessionId, Value};
use optgym_runtime::catch_panic;

use super::report::{self, Call};

/// Logs and counts a call. A panic becomes an error, since it would reset the stream, which tells the client nothing.
fn logged<T>(call: &Call, session: Option<i64>, work: impl FnOnce() -> Result<T>) -> Result<T> {
    let started = Instant::now();
    let result = catch_panic(call.name, work);
    let elapsed = started.elapsed();
    call.record(elapsed, result.is_err());
    let error = result.as_ref().err().map(tracing::field::display);
    tracing::debug!(session, ?elapsed, error, "{}", call.name);
    result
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

pub(super) fn get_version(service: &dyn Service, _: pb::GetVersionRequest) -> Result<pb::GetVersionReply> {
    logged(&report::GET_VERSION, None, || {
        let version = service.version()?;
        Ok(pb::GetVersionReply { service_version: version.service, compiler_version: version.compiler })
    })
}

pub(super) fn get_spaces(service: &dyn Service, _: pb::GetSpacesRequest) -> Result<pb::GetSpacesReply> {
    logged(&report::GET_SPACES, None, || Ok(service.describe()?.as_ref().into()))
}

pub(super) fn describe(service: &dyn Service, _: ours::DescribeRequest) -> Result<ours::DescribeReply> {
    logged(&report::DESCRIBE, None, || Ok(service.describe()?.as_ref().into()))
}

pub(super) fn describe_episodes(
    service: &dyn Service,
    _: ours::DescribeRequest,
) -> Result<ours::DescribeEpisodesReply> {
    logged(&report::DESCRIBE_EPISODES, None, || Ok(service.describe()?.as_ref().into()))
}

pub(super) fn start_session(
    service: &dyn Service,
    request: pb::StartSessionRequest,
) -> Result<pb::StartSessionReply> {
    logged(&report::START_SESSION, None, || {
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
}

pub(super) fn fork_session(
    service: &dyn Service,
    request: pb::ForkSessionRequest,
) -> Result<pb::ForkSessionReply> {
    logged(&report::FORK_SESSION, Some(request.session_id), || {
        Ok(pb::ForkSessionReply { session_id: service.fork_session(SessionId(request.session_id))?.0 })
    })
}

pub(super) fn end_session(
    service: &dyn Service,
    request: pb::EndSessionRequest,
) -> Result<pb::EndSessionReply> {
    logged(&report::END_SESSION, Some(request.session_id), || {
        let remaining = service.end_session(SessionId(request.session_id))?;
        Ok(pb::EndSessionReply { remaining_sessions: remaining.try_into().unwrap_or(i32::MAX) })
    })
}

pub(super) fn step(service: &dyn Service, request: pb::StepRequest) -> Result<pb::StepReply> {
    let pb::StepRequest { session_id, action, observation_space } = request;
    logged(&report::STEP, Some(session_id), || {
        let actions = action.into_iter().map(read).collect::<Result<Vec<Value>>>()?;
        let stepped =
            service.step(SessionId(session_id), &actions, &observation_indices(&observation_space)?)?;
        report::ACTIONS.add(actions.len());
        Ok(pb::StepReply {
            end_of_session: stepped.end_of_session,
            action_had_no_effect: !stepped.had_effect,
            new_action_space: stepped.new_action_space.as_ref().map(Into::into),
            observation: events(stepped.observations),
        })
    })
}

pub(super) fn add_benchmark(
    service: &dyn Service,
    request: pb::AddBenchmarkRequest,
) -> Result<pb::AddBenchmarkReply> {
    logged(&report::ADD_BENCHMARK, None, || {
        request.benchmark.into_iter().try_for_each(|benchmark| service.add_benchmark(read(benchmark)?))?;
        Ok(pb::AddBenchmarkReply {})
    })
}

pub(super) fn send_session_parameter(
    service: &dyn Service,
    request: pb::SendSessionParameterRequest,
) -> Result<pb::SendSessionParameterReply> {
    let pb::SendSessionParameterRequest { session_id, parameter } = request;
    logged(&report::SEND_SESSION_PARAMETER, Some(session_id), || {
        let parameters: Vec<_> = parameter.into_iter().map(|p| (p.key, p.value)).collect();
        Ok(pb::SendSessionParameterReply {
            reply: service.send_parameters(SessionId(session_id), &parameters)?,
        })
    })
}

/// Answers one call of a batch.
pub(super) fn call(service: &dyn Service, call: ours::Call) -> ours::CallResult {
    use call::Request;
    use call_result::Reply;
    let reply = match call.request {
        Some(Request::StartSession(request)) => start_session(service, request).map(Reply::StartSession),
        Some(Request::Step(request)) => step(service, request).map(Reply::Step),
        Some(Request::ForkSession(request)) => fork_session(service, request).map(Reply::ForkSession),
        Some(Request::EndSession(request)) => end_session(service, request).map(Reply::EndSession),
        Some(Request::SendSessionParameter(request)) => {
            send_session_parameter(service, request).map(Reply::SendSessionParameter)
        }
        None => Err(Error::unsupported("the call is empty, or of a kind that this server does not know")),
    };
    ours::CallResult { reply: Some(reply.unwrap_or_else(|error| Reply::Error((&error).into()))) }
}
