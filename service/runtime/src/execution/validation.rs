//! The steps by which a tuned build is validated, whichever compiler made it.

use std::sync::Arc;

use optgym_proto::{Error, ErrorKind, Result, Verdict};

use super::built::brief;
use super::executable::Executable;
use super::reference::Reference;

/// One validation. A toolchain supplies the steps, and [`verdict`](Self::verdict) takes them in order.
pub trait Validation: Sized {
    /// The errors of [`reference`](Self::reference) which mean that the benchmark cannot be run here.
    const CANNOT_RUN: &'static [ErrorKind];

    /// Whether an error of [`program`](Self::program) is the tuned code's fault.
    fn is_build_fault(error: &Error) -> bool;

    /// Whether the tuned object still offers what the stock one does.
    fn contract(&mut self) -> Result<Verdict>;

    /// What the unoptimised program does.
    fn reference(&mut self) -> Result<Arc<Reference>>;

    /// The program with the tuned code.
    fn program(&mut self) -> Result<Arc<Executable>>;

    /// `Passed` if the program is known to run the tuned code. Otherwise the same behaviour shows nothing.
    fn control(self, reference: &Reference) -> Result<Verdict>;

    /// The verdict of the first step that does not pass. A contract that cannot be checked is no obstacle.
    fn verdict(mut self) -> Result<Verdict> {
        if let broken @ Verdict::Failed(_) = self.contract()? {
            return Ok(broken);
        }
        let reference = match self.reference() {
            Err(error) if Self::CANNOT_RUN.contains(&error.kind()) => {
                return Ok(Verdict::NotRun(brief(&error)));
            }
            other => other?,
        };
        let verdict = match self.program() {
            Err(error) if Self::is_build_fault(&error) => {
                Verdict::Failed(format!("its object does not build into a program: {}", brief(&error)))
            }
            program => reference.judge(&*program?)?,
        };
        if verdict == Verdict::Passed { self.control(&reference) } else { Ok(verdict) }
    }
}
