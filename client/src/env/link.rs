//! The way to a service, and the process that it belongs to.

use std::sync::{Arc, Mutex, Weak};

use optgym_proto::{Error, Options, Result, Service};
use optgym_service::process::{Owner, PerProcess};
use optgym_service::{Permissions, envs, lock};

use crate::grpc::{Dial, Grpc};

#[derive(Clone)]
pub(super) enum Source {
    Embedded(String),
    Remote(Dial),
    Given(Arc<dyn Service>),
}

/// A service that an environment and its forks share.
///
/// A forked child must not use or drop its copy: the workers and sockets are the parent's, and a lock may have
/// been held at the fork by a thread that the child lacks.
pub(super) struct Link {
    service: Arc<dyn Service>,
    /// The same service, if it is a server.
    pub remote: Option<Arc<Grpc>>,
    source: Source,
    options: Options,
    owner: Owner,
}

impl Link {
    pub fn open(source: Source, options: Options) -> Result<Arc<Self>> {
        let mut remote = None;
        let service: Arc<dyn Service> = match &source {
            Source::Embedded(id) if envs::all().is_empty() => {
                return Err(Error::unsupported(format!(
                    "{id}: this program was built with no environments; turn on optgym's default features"
                )));
            }
            Source::Embedded(id) => Arc::new(envs::find(id)?.open(&options, Permissions::ALL)?),
            Source::Remote(dial) => remote.insert(Arc::new(Grpc::dial(dial)?)).clone(),
            Source::Given(service) => service.clone(),
        };
        Ok(Arc::new(Self { service, remote, source, options, owner: Owner::this_process() }))
    }

    pub fn address(&self) -> Option<&str> {
        match &self.source {
            Source::Remote(dial) => Some(&dial.address),
            _ => None,
        }
    }

    pub fn is_inherited(&self) -> bool {
        !self.owner.is_this_process()
    }

    /// The same service for this process. Environments that shared one in the parent share one here too.
    pub fn for_this_process(self: &Arc<Self>) -> Result<Arc<Self>> {
        /// An inherited link, with its successor.
        type Reopened = (Weak<Link>, Weak<Link>);
        static REOPENED: PerProcess<Mutex<Vec<Reopened>>> = PerProcess::new();
        if !self.is_inherited() {
            return Ok(self.clone());
        }
        if let Source::Given(_) = self.source {
            return Err(Error::unsupported("a service of your own cannot be used in a forked process"));
        }
        let mut known = lock(REOPENED.get());
        let inherited = Arc::downgrade(self);
        if let Some(link) =
            known.iter().filter(|(old, _)| old.ptr_eq(&inherited)).find_map(|(_, new)| new.upgrade())
        {
            return Ok(link);
        }
        let link = Self::open(self.source.clone(), self.options.clone())?;
        known.push((inherited, Arc::downgrade(&link)));
        Ok(link)
    }
}

impl std::ops::Deref for Link {
    type Target = dyn Service;

    fn deref(&self) -> &Self::Target {
        &*self.service
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        if self.is_inherited() {
            std::mem::forget(self.service.clone());
        }
    }
}
