//! Running a state on a GPU, and checking it against the unoptimised module.

use std::borrow::Cow;
use std::sync::Arc;
use std::time::Duration;

use optgym_proto::{Digest, Error, Result};

use super::Codegen;
use super::input::Input;
use super::worker::{Reply, Request, Work};
use crate::cache::Cache;
use crate::envs::llvm::cursor::Cursor;
use crate::execution::Policy;
use crate::kernel::Launch;
use crate::kernel::driver::Vendor;
use crate::kernel::job::{self, Answer, Turns};
use crate::kernel::run::Run;
use crate::process::Scratch;

/// For a driver to start, and to compile PTX.
const START_LIMIT: Duration = Duration::from_secs(120);

pub(super) struct Device {
    vendor: Vendor,
    number: i32,
    policy: Policy,
    turns: Turns,
    /// Its name, or why there is none.
    name: Cache<(), Result<String>>,
    launches: Cache<Digest, Arc<Launch>>,
    references: Cache<Digest, Arc<Run>>,
}

impl Device {
    pub fn new(vendor: Vendor, number: i32, policy: Policy) -> Self {
        let quarter = crate::limits::get().memory_cache / 4;
        let (name, launches, references) = (Cache::new(4096), Cache::new(quarter), Cache::new(quarter));
        Self { vendor, number, policy, turns: Turns::default(), name, launches, references }
    }

    /// Fails with `Unsupported` where there is no such GPU.
    pub fn name(&self) -> Result<String> {
        self.name.get_or_try((), || match self.ask(None) {
            Ok((Ok((name, _)), _)) => Ok((Ok(name), 0)),
            Ok((Err((_, why)), _)) => {
                Ok((Err(Error::unsupported(format!("the GPU cannot be opened: {why}"))), 0))
            }
            Err(error) if error.kind() == optgym_proto::ErrorKind::Unsupported => Ok((Err(error), 0)),
            Err(error) => Err(error),
        })?
    }

    fn ask(&self, work: Option<Work<'_>>) -> Result<(Answer<Reply>, String)> {
        let (scratch, limit) = (Scratch::new()?, work.as_ref().map_or(Duration::ZERO, |work| work.limit));
        let worker = job::worker(super::ID, START_LIMIT, limit)?.sandboxed(self.policy.sandbox(&scratch));
        let request = Request { vendor: self.vendor, gpu: self.number, work };
        let _turn = self.turns.wait();
        job::ask(job::with_drivers(worker.within(&scratch), &scratch), &request)
    }
}

impl Codegen {
    pub(super) fn run_state(&self, input: &Input, cursor: &mut Cursor) -> Result<Run> {
        let device = &self.device;
        device.policy.check_may_run()?;
        device.name()?;
        let launch = device.launches.get_or_try(input.key, || {
            let launch = input.launch(&self.target)?;
            let weight = launch.weight();
            Ok((Arc::new(launch), weight))
        })?;
        let start = cursor.restarted();
        self.launch(input, cursor, &launch)?.judged(&launch, |attempt| {
            device.references.get_or_try(input.key.then([attempt]), || {
                let run = self.launch(input, &mut start.restarted(), &launch)?;
                let weight = run.weight();
                Ok((Arc::new(run), weight))
            })
        })
    }

    fn launch(&self, input: &Input, cursor: &mut Cursor, launch: &Launch) -> Result<Run> {
        let mut images = vec![self.built(input, cursor)?.object.clone().into()];
        // A cubin suits one generation of GPUs, and the driver can compile PTX for any later one.
        if !self.target.is_amd() {
            images.push(self.assembly(&cursor.bitcode()?, &self.target)?.into());
        }
        let limit = input.spec.timeout().unwrap_or(self.device.policy.timeout);
        let (reply, log) = self.device.ask(Some(Work { images, launch: Cow::Borrowed(launch), limit }))?;
        Ok(Run::new((reply.map(|(_, measured)| measured), log)))
    }
}
