//! Validation in one call, for an environment that can link a program.

use std::path::Path;
use std::sync::Arc;

use optgym_proto::{Digest, ErrorKind, Program, Result, Verdict};

use crate::cache::Cache;
use crate::execution::{Executable, PROGRAM, Policy, Reference, brief};
use crate::options::OptionReader;
use crate::process::Scratch;
use crate::{limits, sources};

/// Runs a tuned program and its unoptimised build as the benchmark says, in the sandbox and under the operator's
/// limits, and compares their exit status, standard output and output files.
///
/// It cannot tell whether the run reaches the tuned code. Where only a part of the program is tuned, that is for the
/// environment to show.
pub struct Validator {
    policy: Policy,
    references: Cache<Digest, Arc<Reference>>,
}

impl Validator {
    /// The options that [`new`](Self::new) reads, for [`Environment::options`](crate::Environment::options).
    pub const OPTIONS: &[(&str, &str)] = &Policy::OPTIONS;

    /// Takes its options from among an environment's.
    pub fn new(options: &mut OptionReader) -> Result<Self> {
        Ok(Self { policy: Policy::read(options)?, references: Cache::new(limits::get().memory_cache / 16) })
    }

    /// Each function writes an executable at the path that it is given. The unoptimised one is built and run only
    /// the first time for each benchmark.
    pub fn validate(
        &self,
        program: &Program,
        link_unoptimised: impl FnOnce(&Path) -> Result<()>,
        link_tuned: impl FnOnce(&Path) -> Result<()>,
    ) -> Result<Verdict> {
        let reference = self.references.get_or_try(program.digest(), || {
            self.policy.check_may_run()?;
            let reference = Reference::record(&self.link(program, link_unoptimised)?)?;
            let weight = reference.weight();
            Ok((Arc::new(reference), weight))
        });
        let reference = match reference {
            Err(error)
                if matches!(
                    error.kind(),
                    ErrorKind::Unsupported | ErrorKind::PermissionDenied | ErrorKind::CommandFailed
                ) =>
            {
                return Ok(Verdict::NotRun(brief(&error)));
            }
            other => other?,
        };
        match self.link(program, link_tuned) {
            Err(error) if error.kind() == ErrorKind::CommandFailed => {
                Ok(Verdict::Failed(format!("it does not build into a program: {}", brief(&error))))
            }
            tuned => reference.judge(&tuned?),
        }
    }

    fn link(&self, program: &Program, link: impl FnOnce(&Path) -> Result<()>) -> Result<Executable> {
        let folder = Scratch::new()?;
        link(&folder.path().join(PROGRAM))?;
        Ok(Executable::new(folder, Arc::new(sources::bundle_of(program, "c")?), self.policy))
    }
}
