//! An environment for async code.

use std::sync::mpsc;

use optgym_proto::{Error, ErrorKind, Result, Value};
use tokio::sync::oneshot;

use super::{Env, Step};
use crate::IntoBenchmark;

type EnvCall = Box<dyn FnOnce(&mut Box<dyn Env>) + Send>;

/// An [`Env`] on a thread of its own, so that a slow compiler never blocks an executor. It works with any.
///
/// Calls run in the order in which they are first polled, and one whose future is dropped still completes.
pub struct AsyncEnv {
    jobs: mpsc::Sender<EnvCall>,
}

fn gone<E>(_: E) -> Error {
    Error::new(ErrorKind::Internal, "the environment's thread has panicked")
}

impl AsyncEnv {
    /// Moves an environment, with any wrappers, to its own thread.
    pub async fn new(env: impl Env + 'static) -> Result<Self> {
        Self::building(move || Ok(Box::new(env))).await
    }

    pub(super) async fn building(
        build: impl FnOnce() -> Result<Box<dyn Env>> + Send + 'static,
    ) -> Result<Self> {
        let ((jobs, queue), (built, outcome)) = (mpsc::channel::<EnvCall>(), oneshot::channel());
        let serve = move || match build() {
            Ok(mut env) => {
                let _ = built.send(Ok(()));
                queue.into_iter().for_each(|job| job(&mut env));
            }
            Err(error) => drop(built.send(Err(error))),
        };
        let thread = std::thread::Builder::new().name("optgym-env".into()).spawn(serve);
        thread.map_err(|error| Error::io("cannot start a thread", error))?;
        outcome.await.map_err(gone)?.map(|()| Self { jobs })
    }

    /// Runs `work` on the environment. This reaches all of [`Env`].
    pub async fn with<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Box<dyn Env>) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (done, outcome) = oneshot::channel();
        self.jobs.send(Box::new(move |env| drop(done.send(work(env))))).map_err(gone)?;
        outcome.await.map_err(gone)?
    }

    /// See [`Env::reset`].
    pub async fn reset(&self) -> Result<Value> {
        self.with(|env| env.reset()).await
    }

    /// See [`Env::reset_to`].
    pub async fn reset_to(&self, benchmark: impl IntoBenchmark + Send + 'static) -> Result<Value> {
        self.with(|env| env.reset_to(benchmark)).await
    }

    /// See [`Env::step`].
    pub async fn step(&self, action: impl Into<Value>) -> Result<Step> {
        self.multistep([action]).await
    }

    /// See [`Env::multistep`].
    pub async fn multistep(&self, actions: impl IntoIterator<Item = impl Into<Value>>) -> Result<Step> {
        let actions: Vec<Value> = actions.into_iter().map(Into::into).collect();
        self.with(|env| env.multistep(actions)).await
    }

    /// See [`Env::observe`].
    pub async fn observe(&self, name: impl Into<String>) -> Result<Value> {
        let name = name.into();
        self.with(move |env| env.observe(&name)).await
    }

    /// See [`Env::reward`].
    pub async fn reward(&self, name: impl Into<String>) -> Result<f64> {
        let name = name.into();
        self.with(move |env| env.reward(&name)).await
    }

    /// See [`Env::fork`].
    pub async fn fork(&self) -> Result<Self> {
        Self::new(self.with(|env| env.fork()).await?).await
    }

    /// See [`Env::close`].
    pub async fn close(&self) -> Result<()> {
        self.with(|env| env.close()).await
    }
}
