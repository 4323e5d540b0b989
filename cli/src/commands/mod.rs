//! One module for each command.

pub mod cc;
pub mod check;
pub mod corpus;
pub mod datasets;
pub mod doctor;
pub mod envs;
pub mod evaluate;
pub mod limits;
pub mod mcp;
pub mod mine;
pub mod reduce;
pub mod replay;
pub mod run;
pub mod search;
pub mod serve;
pub mod shell;
pub mod soak;
pub mod spaces;
pub mod spawned;
pub mod tune;

use std::process::ExitCode;

use crate::signals::catch_interrupts;

fn exit_code(succeeded: bool) -> ExitCode {
    if succeeded { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
