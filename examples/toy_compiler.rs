//! A [`Compiler`](optgym_service::Compiler) as a gRPC service of its own. This one is the toy of `example-v0`, whose
//! source is `service/example/src/lib.rs`.
//!
//! Start it with `cargo run --example toy_compiler -- 127.0.0.1:50051`.

use std::sync::Arc;

pub use optgym_example::Toy;
use optgym_service::SessionTable;
use optgym_service::proto::Result;
use optgym_service::server::{DEFAULT_ADDRESS, Server, Termination};

fn main() -> Result<()> {
    let address = std::env::args().nth(1).unwrap_or(DEFAULT_ADDRESS.into());
    let termination = Termination::catch()?;
    let server = Server::start(Arc::new(SessionTable::new(Toy)), &address)?;
    println!("{}", server.address());
    termination.wait();
    Ok(())
}
