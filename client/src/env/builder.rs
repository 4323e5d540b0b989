//! Choosing an environment, its transport and its spaces.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use optgym_proto::{Error, Options, Result, Service};

use super::compiler_env::{CompilerEnv, Setup};
use super::link::{Link, Source};
use super::{AsyncEnv, Env};
use crate::grpc::Dial;
use crate::{Benchmark, IntoBenchmark};

/// The environment with this id, running in this process. No server is needed.
pub fn make(env: impl Into<String>) -> EnvBuilder {
    EnvBuilder::new(Source::Embedded(env.into()))
}

/// The environment of the gRPC server at `HOST:PORT`, `tls:HOST:PORT` or `unix:PATH`.
pub fn connect(address: impl Into<String>) -> EnvBuilder {
    EnvBuilder::new(Source::Remote(Dial::to(address)))
}

/// The settings of an environment that is yet to be built.
#[derive(Clone)]
#[must_use]
pub struct EnvBuilder {
    source: Source,
    options: Options,
    action_space: Option<String>,
    observation: Option<String>,
    reward: Option<String>,
    benchmark: Option<Result<Benchmark>>,
    parameters: Vec<(String, String)>,
}

impl EnvBuilder {
    fn new(source: Source) -> Self {
        let (options, parameters) = Default::default();
        Self {
            source,
            options,
            action_space: None,
            observation: None,
            reward: None,
            benchmark: None,
            parameters,
        }
    }

    /// The environment of a service in this process, such as a session table around your own compiler.
    pub fn from_service(service: Arc<dyn Service>) -> Self {
        Self::new(Source::Given(service))
    }

    /// Sets one of the environment's own options.
    pub fn option(mut self, key: impl Into<String>, value: impl Into<String>) -> Self {
        self.options.insert(key.into(), value.into());
        self
    }

    /// Gives the server's token, in place of `OPTGYM_TOKEN`.
    pub fn token(self, token: impl Into<String>) -> Self {
        self.dialling(|dial| dial.token = Some(token.into()))
    }

    /// Trusts the certificates in this PEM file for a `tls:` address, in place of `OPTGYM_TLS_CA` or the system's.
    pub fn tls_ca(self, file: impl Into<PathBuf>) -> Self {
        self.dialling(|dial| dial.tls_ca = Some(file.into()))
    }

    /// How long to wait for a server that has gone, in place of the limit `reconnect_time`.
    pub fn reconnect_time(self, time: Duration) -> Self {
        self.dialling(|dial| dial.reconnect_time = Some(time))
    }

    fn dialling(mut self, change: impl FnOnce(&mut Dial)) -> Self {
        if let Source::Remote(dial) = &mut self.source {
            change(dial);
        }
        self
    }

    /// Picks the action space.
    pub fn action_space(mut self, name: impl Into<String>) -> Self {
        self.action_space = Some(name.into());
        self
    }

    /// Picks the observation that every reset and step returns.
    pub fn observation(mut self, name: impl Into<String>) -> Self {
        self.observation = Some(name.into());
        self
    }

    /// Picks the reward that every step returns.
    pub fn reward(mut self, name: impl Into<String>) -> Self {
        self.reward = Some(name.into());
        self
    }

    /// Picks the benchmark for the first reset.
    pub fn benchmark(mut self, benchmark: impl IntoBenchmark) -> Self {
        self.benchmark = Some(benchmark.into_benchmark());
        self
    }

    /// Adds a session parameter to send at every reset.
    pub fn parameter(mut self, key: impl Into<String>, value: impl Into<String>) -> Self {
        self.parameters.push((key.into(), value.into()));
        self
    }

    /// Builds the environment. It needs a reset before its first step.
    pub fn build(self) -> Result<CompilerEnv> {
        let service = Link::open(self.source, self.options.clone())?;
        let description = service.describe()?;
        if let Some((key, value)) =
            self.options.iter().find(|&(k, v)| description.roles.options.get(k) != Some(v))
        {
            return Err(Error::invalid(format!(
                "the service was not started with the option {key}={value}, and a client cannot change its options"
            )));
        }
        let action_space = self.action_space.as_ref().or(description.roles.default_action_space.as_ref());
        let action_space = action_space.map_or(Ok(0), |name| description.action_space_index(name))?;
        let observation = self.observation.map(|name| description.observation_index(&name)).transpose()?;
        let reward = self.reward.map(|name| description.reward_index(&name)).transpose()?;
        let setup = Setup { service, description, action_space, observation, reward };
        let mut env = CompilerEnv::new(setup, self.benchmark.transpose()?)?;
        self.parameters.iter().try_for_each(|(key, value)| env.set_parameter(key, value))?;
        Ok(env)
    }

    /// Builds the environment for use from async code.
    pub async fn build_async(self) -> Result<AsyncEnv> {
        AsyncEnv::building(move || self.build().map(|env| Box::new(env) as Box<dyn Env>)).await
    }
}
