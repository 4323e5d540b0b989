//! One module for each command.

pub mod check;
pub mod datasets;
pub mod doctor;
pub mod envs;
pub mod replay;
pub mod run;
pub mod search;
pub mod serve;
pub mod spaces;

use std::process::ExitCode;

fn exit_code(succeeded: bool) -> ExitCode {
    if succeeded { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
