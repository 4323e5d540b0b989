//! One module for each command.

pub mod cc;
pub mod check;
pub mod datasets;
pub mod doctor;
pub mod envs;
pub mod limits;
pub mod mine;
pub mod reduce;
pub mod replay;
pub mod run;
pub mod search;
pub mod serve;
pub mod soak;
pub mod spaces;
pub mod spawned;

use std::process::ExitCode;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use signal_hook::consts::{SIGINT, SIGTERM};

/// The first signal sets `flag`, so that the work ends with its best so far, and a second ends the process.
fn catch_interrupts(flag: &Arc<AtomicBool>) -> optgym::Result<()> {
    [SIGINT, SIGTERM].into_iter().try_for_each(|signal| {
        signal_hook::flag::register_conditional_default(signal, flag.clone())
            .and_then(|_| signal_hook::flag::register(signal, flag.clone()).map(drop))
            .map_err(|error| optgym::Error::io("cannot catch Ctrl-C", error))
    })
}

fn exit_code(succeeded: bool) -> ExitCode {
    if succeeded { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
