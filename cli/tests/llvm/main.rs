//! `llvm-v0` through the Rust client, against real LLVM.

mod client;
mod faults;
mod features;
mod forks;
mod guards;
mod idle;
mod inputs;
mod parts;
mod pieces;
mod reproducibility;
mod rewards;
mod scopes;
mod speed;
#[path = "../support/mod.rs"]
mod support;
mod user_actions;
mod validation;
