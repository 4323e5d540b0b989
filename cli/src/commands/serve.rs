use std::process::ExitCode;
use std::sync::Arc;

use optgym::Result;
use optgym_service::server::{DEFAULT_ADDRESS, Server, Termination};
use optgym_service::{Permissions, envs};

use crate::args::key_value;
use crate::output::print;

#[derive(clap::Args)]
pub struct Args {
    /// The environment
    #[arg(long, default_value = envs::DEFAULT)]
    env: String,

    /// HOST:PORT, a port on loopback (0 picks a free one), or unix:PATH
    #[arg(long, value_name = "ADDRESS", default_value = DEFAULT_ADDRESS)]
    listen: String,

    /// Set one of the environment's options; `optgym envs` lists them
    #[arg(long = "option", value_name = "KEY=VALUE", value_parser = key_value)]
    options: Vec<(String, String)>,

    /// Let clients run shell commands, and pass flags or plugins to opt
    #[arg(long)]
    allow_commands: bool,

    /// Let clients name files on this machine
    #[arg(long)]
    allow_files: bool,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let termination = Termination::catch()?;
    let mut permissions = Permissions::default();
    (permissions.commands, permissions.files) = (args.allow_commands, args.allow_files);
    let table = envs::find(&args.env)?.open(&args.options.into_iter().collect(), permissions)?;
    let server = Server::start(Arc::new(table), &args.listen)?;
    if !server.is_loopback() {
        eprintln!(
            "warning: there is no authentication: whoever can reach this port can compile and run code here"
        );
    }
    eprintln!("serving {} until Ctrl-C, at", args.env);
    print(server.address())?;
    termination.wait();
    server.shutdown();
    Ok(ExitCode::SUCCESS)
}
