//! A [`Service`] at the other end of a gRPC connection: optgym's server, or any other that speaks
//! CompilerGym's protocol.
//!
//! No call has a deadline, since only the server knows how long its work may take. None is ever sent twice:
//! after a loss, the environment replays its log in a new session.

mod batch;
mod batcher;
mod dial;
mod pool;
mod recovery;
#[cfg(test)]
mod tests;

use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, Instant};

pub(crate) use batcher::{Batcher, Member};
pub(crate) use dial::Dial;
use optgym_proto::wire::compiler_gym::compiler_gym_service_client::CompilerGymServiceClient;
use optgym_proto::wire::optgym::episode_service_client::EpisodeServiceClient;
use optgym_proto::wire::optgym::optgym_service_client::OptgymServiceClient;
use optgym_proto::wire::{MAX_MESSAGE_BYTES, compiler_gym as pb, optgym as ours};
use optgym_proto::{
    ActionSpace, Description, Error, ErrorKind, Formula, Goal, Objective, Program, Result, RewardSpace,
    Service, SessionId, Space, Started, Stepped, Subject, Value, Version,
};
use optgym_service::{limits, lock};
use pool::{Channel, Pool};
use tonic::{Response, Status};

/// A remote service. Calls from several threads run at the same time.
pub(crate) struct Grpc {
    pool: Pool,
    description: Mutex<Option<Arc<Description>>>,
    /// Set once the server has refused a batch.
    lacks_batches: AtomicBool,
    version: OnceLock<Version>,
    reconnect_time: Duration,
    /// Whether there is a time in `lost_since`, which spares each call the lock.
    is_in_doubt: AtomicBool,
    lost_since: Mutex<Option<Instant>>,
}

impl Grpc {
    pub(crate) fn dial(dial: &Dial) -> Result<Grpc> {
        let limits = limits::checked()?;
        let grpc = Grpc {
            pool: Pool::connect(dial)?,
            description: Mutex::default(),
            lacks_batches: AtomicBool::new(false),
            version: OnceLock::new(),
            reconnect_time: dial.reconnect_time.unwrap_or(limits.reconnect_time),
            is_in_doubt: AtomicBool::new(false),
            lost_since: Mutex::default(),
        };
        // A server that comes back is held to this version.
        if grpc.pool.is_optgym() {
            grpc.version()?;
        }
        Ok(grpc)
    }

    fn call<T: Send>(
        &self,
        call: impl AsyncFnOnce(&mut CompilerGymServiceClient<Channel>) -> Result<Response<T>, Status> + Send,
    ) -> Result<T> {
        self.pool.call(async |channel| {
            let mut client = CompilerGymServiceClient::new(channel)
                .max_decoding_message_size(MAX_MESSAGE_BYTES)
                .max_encoding_message_size(MAX_MESSAGE_BYTES);
            call(&mut client).await
        })
    }

    fn fetch_version(&self) -> Result<Version> {
        let reply = self.call(async |client| client.get_version(pb::GetVersionRequest {}).await)?;
        let mut version = Version::default();
        version.service = reply.service_version;
        version.compiler = reply.compiler_version;
        Ok(version)
    }

    fn fetch_description(&self) -> Result<Description> {
        let spaces = self.call(async |client| client.get_spaces(pb::GetSpacesRequest {}).await)?;
        let uses = self.pool.call(async |channel| {
            let mut client = OptgymServiceClient::new(channel).max_decoding_message_size(MAX_MESSAGE_BYTES);
            client.describe(ours::DescribeRequest {}).await
        });
        let description = match uses {
            Err(error) if error.kind() == ErrorKind::Unsupported => {
                Description::try_from((spaces, ours::DescribeReply::default())).map(with_derived_rewards)
            }
            uses => self.with_episodes(Description::try_from((spaces, uses?))?),
        }?;
        let actions = description.action_spaces.iter().map(|action| (&action.name, &action.space));
        let observations = description.observations.iter().map(|seen| (&seen.name, &seen.space));
        for (name, space) in actions.chain(observations) {
            limits::check_nesting(&format!("the space {name}"), space.depth())?;
        }
        Ok(description)
    }

    fn with_episodes(&self, mut description: Description) -> Result<Description> {
        let episodes = self.pool.call(async |channel| {
            EpisodeServiceClient::new(channel).describe_episodes(ours::DescribeRequest {}).await
        });
        match episodes {
            Err(error) if error.kind() == ErrorKind::Unsupported => {}
            episodes => episodes?.complete(&mut description),
        }
        Ok(description)
    }

    /// Reads the observations of a reply. An error names the space whose value is malformed.
    fn observations(&self, events: Vec<pb::Event>, spaces: &[usize]) -> Result<Vec<Value>> {
        let subject = |position: usize| {
            let name = self.describe().ok()?.observations.get(*spaces.get(position)?)?.name.clone();
            Some(Subject::Observation(name))
        };
        let read = |(position, event): (usize, pb::Event)| {
            let value = Value::try_from(event);
            value.and_then(|value| limits::check_nesting("it", value.depth()).map(|()| value)).map_err(
                |error| match subject(position) {
                    Some(subject) => error.with_subject(subject),
                    None => error,
                },
            )
        };
        events.into_iter().enumerate().map(read).collect()
    }
}

/// For a server that does not say what its observations are good for: takes every number to be a cost.
fn with_derived_rewards(mut description: Description) -> Description {
    for observation in &description.observations {
        if let Space::Int(_) | Space::Float(_) | Space::Double(_) = observation.space {
            description.rewards.push(RewardSpace::new(&observation.name, &observation.name, Formula::Gain));
            description.objectives.push(Objective::new(&observation.name, Goal::Minimize));
        }
    }
    description
}

fn index(what: &str, index: usize) -> Result<i32> {
    index.try_into().map_err(|_| Error::invalid(format!("there is no {what} space {index}")))
}

fn observation_indices(indices: &[usize]) -> Result<Vec<i32>> {
    indices.iter().map(|&i| index("observation", i)).collect()
}

impl Service for Grpc {
    fn version(&self) -> Result<Version> {
        if let Some(version) = self.version.get() {
            return Ok(version.clone());
        }
        self.fetch_version().map(|version| self.version.get_or_init(|| version).clone())
    }

    fn describe(&self) -> Result<Arc<Description>> {
        let mut kept = lock(&self.description);
        match &*kept {
            Some(description) => Ok(description.clone()),
            None => Ok(kept.insert(Arc::new(self.fetch_description()?)).clone()),
        }
    }

    fn add_benchmark(&self, program: Program) -> Result<()> {
        let request = pb::AddBenchmarkRequest { benchmark: vec![(&program).into()] };
        self.call(async |client| client.add_benchmark(request).await).map(drop)
    }

    fn start_session(
        &self,
        program: Program,
        action_space: usize,
        observations: &[usize],
    ) -> Result<Started> {
        // The reply has no field for an episode that is over at once, so that comes as one more observation.
        let description = self.describe()?;
        let over =
            description.roles.over.as_ref().map(|name| description.observation_index(name)).transpose()?;
        let observations = &[observations, over.as_slice()].concat();
        let request = pb::StartSessionRequest {
            benchmark: Some((&program).into()),
            action_space: index("action", action_space)?,
            observation_space: observation_indices(observations)?,
        };
        let reply = self.session_call(request)?;
        let session = SessionId(reply.session_id);
        let read = || {
            let mut started = Started::new(session);
            started.new_action_space = reply.new_action_space.map(ActionSpace::try_from).transpose()?;
            started.observations = self.observations(reply.observation, observations)?;
            started.end_of_session = over.is_some() && started.observations.pop() == Some(Value::Bool(true));
            Ok(started)
        };
        // On an error the caller never learns the id, and so could not end the session.
        read().inspect_err(|_| drop(self.end_session(session)))
    }

    fn step(&self, session: SessionId, actions: &[Value], observations: &[usize]) -> Result<Stepped> {
        let request = pb::StepRequest {
            session_id: session.0,
            action: actions.iter().cloned().map(Into::into).collect(),
            observation_space: observation_indices(observations)?,
        };
        let reply = self.session_call(request)?;
        let mut stepped = Stepped::default();
        stepped.end_of_session = reply.end_of_session;
        stepped.had_effect = !reply.action_had_no_effect;
        stepped.new_action_space = reply.new_action_space.map(ActionSpace::try_from).transpose()?;
        stepped.observations = self.observations(reply.observation, observations)?;
        Ok(stepped)
    }

    fn fork_session(&self, session: SessionId) -> Result<SessionId> {
        let request = pb::ForkSessionRequest { session_id: session.0 };
        Ok(SessionId(self.session_call(request)?.session_id))
    }

    fn end_session(&self, session: SessionId) -> Result<usize> {
        let request = pb::EndSessionRequest { session_id: session.0 };
        let reply = self.session_call(request)?;
        Ok(reply.remaining_sessions.try_into().unwrap_or(0))
    }

    fn send_parameters(&self, session: SessionId, parameters: &[(String, String)]) -> Result<Vec<String>> {
        let parameter =
            parameters.iter().cloned().map(|(key, value)| pb::SessionParameter { key, value }).collect();
        let request = pb::SendSessionParameterRequest { session_id: session.0, parameter };
        Ok(self.session_call(request)?.reply)
    }
}
