//! `optgym --working_dir=DIR`: the form in which CompilerGym's client starts a service.

use std::ffi::OsString;
use std::os::unix::process::parent_id;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;
use std::{env, fs, thread};

use clap::Parser;
use optgym::{Error, Options, Result};
use optgym_service::server::Server;
use optgym_service::{Permissions, envs};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use tracing::level_filters::LevelFilter;

use crate::args::key_value;
use crate::output::{check_folder, start_logging};

const FLAG: &str = "--working_dir";
/// How often to look for a signal, or for the death of the client.
const WATCH_INTERVAL: Duration = Duration::from_millis(20);

/// Serve an environment the way CompilerGym's client spawns a service: to this user alone, and until the client
/// ends.
#[derive(Parser)]
#[command(name = "optgym", args_override_self = true)]
pub struct Args {
    /// The folder to write port.txt in
    #[arg(long = "working_dir", value_name = "DIR")]
    working_dir: PathBuf,

    /// The environment
    #[arg(long, default_value = envs::DEFAULT)]
    env: String,

    /// The port on loopback; 0 picks a free one
    #[arg(long, default_value_t = 0)]
    port: u16,

    /// Set one of the environment's options; `optgym envs` lists them
    #[arg(long = "option", value_name = "KEY=VALUE", value_parser = key_value)]
    options: Vec<(String, String)>,

    /// How much to log on standard error: off, error, warn, info, debug or trace
    #[arg(long, env = "OPTGYM_LOG", default_value = "warn", value_name = "LEVEL")]
    log: LevelFilter,

    #[command(flatten)]
    _ignored: LoggingFlags,
}

/// The client passes these when it is debugging.
#[derive(clap::Args)]
struct LoggingFlags {
    #[arg(long, hide = true)]
    alsologtostderr: bool,

    #[arg(short, long, hide = true)]
    v: Option<String>,

    #[arg(long, hide = true, allow_negative_numbers = true)]
    logbuflevel: Option<String>,
}

impl Args {
    /// The command's arguments, if they have this form.
    pub fn if_given(words: &[OsString]) -> Option<Self> {
        let mut words = words.to_vec();
        let first = words.get(1)?.to_string_lossy();
        if first.split('=').next() != Some(FLAG) {
            return None;
        }
        // The client appends this variable as one argument, however many it holds.
        let extra = env::var("COMPILER_GYM_SERVICE_ARGS").unwrap_or_default();
        if let (Some(at), Some(split)) =
            (words.iter().rposition(|word| *word == *extra), shlex::split(&extra))
        {
            words.splice(at..=at, split.into_iter().map(OsString::from));
        }
        Some(Self::parse_from(words))
    }
}

pub fn run(args: Args) -> Result<ExitCode> {
    // The client puts this file in its exception. Standard error may be out of sight, as in a notebook.
    let log = args.working_dir.join("logs/optgym.log");
    serve(args).inspect_err(|error| drop(fs::write(log, format!("{error}\n"))))
}

fn serve(args: Args) -> Result<ExitCode> {
    let (client, stop) = (parent_id(), Arc::new(AtomicBool::new(false)));
    start_logging(args.log);
    // Ctrl-C reaches the whole process group, but is meant for the client, which may well carry on.
    for (signal, flag) in [(SIGTERM, stop.clone()), (SIGHUP, Arc::default()), (SIGINT, Arc::default())] {
        signal_hook::flag::register(signal, flag)
            .map_err(|error| Error::io("cannot catch signals", error))?;
    }
    let port_file = args.working_dir.join("port.txt");
    check_folder(&port_file)?;

    let mut options: Options = args.options.into_iter().collect();
    // That is how the client passes on its `gcc_bin`.
    if let ("gcc-v0", Ok(gcc)) = (args.env.as_str(), env::var("CC")) {
        options.entry("gcc".into()).or_insert(gcc);
    }
    let table = envs::find(&args.env)?.open(&options, Permissions::ALL)?;
    let server = Server::start_private(Arc::new(table), args.port)?;
    publish(&port_file, server.port().expect("a private server listens on TCP"))?;

    // A parent-death signal would come as soon as the client's spawning thread ended.
    while !stop.load(Ordering::Relaxed) && parent_id() == client {
        thread::sleep(WATCH_INTERVAL);
    }
    let _ = fs::remove_file(port_file);
    if parent_id() == client {
        server.shutdown();
    } else {
        server.abandon();
    }
    Ok(ExitCode::SUCCESS)
}

/// The client would believe half a number, so the file appears whole.
fn publish(path: &Path, port: u16) -> Result<()> {
    let draft = path.with_extension("tmp");
    let written = fs::write(&draft, port.to_string()).and_then(|()| fs::rename(&draft, path));
    written.map_err(|error| Error::io(format!("cannot write {}", path.display()), error))
}
