use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

use optgym::proto::wire::TOKEN_VARIABLE;
use optgym::{Error, Result};
use optgym_service::server::{Access, DEFAULT_ADDRESS, Server, Termination};
use optgym_service::{Permissions, envs, limits, process};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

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

    /// Print the address as a JSON object
    #[arg(long)]
    json: bool,

    #[command(flatten)]
    trust: Trust,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Trust")]
struct Trust {
    /// Require the token in this file, in place of OPTGYM_TOKEN. Any address beyond loopback needs one
    #[arg(long, value_name = "FILE")]
    token_file: Option<PathBuf>,

    /// Speak TLS, with this chain of certificates in PEM
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,

    /// The certificate's private key, in PEM
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,

    /// Run clients' programs and kernels, to validate and time them
    #[arg(long)]
    allow_programs: bool,

    #[command(flatten)]
    confinement: Confinement,
}

// What `serve` and `mcp` let a client have compilers do.
#[derive(clap::Args)]
pub struct Confinement {
    /// Let clients pass compiler flags that are not known to be harmless
    #[arg(long)]
    allow_flags: bool,

    /// Let clients load plugins into a compiler
    #[arg(long)]
    allow_plugins: bool,

    /// Let clients name files on this machine
    #[arg(long)]
    allow_files: bool,

    /// Let clients run shell commands outside the sandbox, and do all of the above
    #[arg(long)]
    allow_commands: bool,

    /// Let compilers read this file or folder too; repeat it for more
    #[arg(long, value_name = "PATH")]
    sandbox_path: Vec<PathBuf>,

    /// Compile without a sandbox. A client's #include can then read whatever you can
    #[arg(long, conflicts_with = "sandbox_path")]
    no_sandbox: bool,
}

impl Confinement {
    pub fn permissions(&self) -> Permissions {
        let mut permissions = Permissions::default();
        permissions.flags = self.allow_flags;
        permissions.plugins = self.allow_plugins;
        permissions.files = self.allow_files;
        if self.allow_commands { Permissions::ALL } else { permissions }
    }

    /// Readies this process to run its clients' compilers.
    pub fn begin(&self) -> Result<()> {
        if !self.no_sandbox {
            process::confine(&self.sandbox_path).map_err(|error| {
                error.context("a server needs a sandbox, unless it is given --no-sandbox")
            })?;
        }
        // Each session may hold a connection and a worker, and the usual soft limit is 1,024 descriptors.
        let maximum = getrlimit(Resource::Nofile).maximum;
        let _ =
            setrlimit(Resource::Nofile, Rlimit { current: maximum.map(|most| most.min(1 << 19)), maximum });
        Ok(())
    }
}

impl Trust {
    fn token(&self) -> Result<Option<String>> {
        let bytes = match &self.token_file {
            Some(path) => Some(std::fs::read(path).map_err(|error| Error::io(path.display(), error))?),
            None => std::env::var_os(TOKEN_VARIABLE).map(|token| token.into_encoded_bytes()),
        };
        Ok(bytes.map(|bytes| String::from_utf8_lossy(&bytes).into_owned()))
    }

    fn access(&self, token: Option<String>) -> Result<Access> {
        let mut access = Access::default();
        if let Some(token) = token {
            let source = self.token_file.as_deref().unwrap_or(TOKEN_VARIABLE.as_ref());
            access = access.with_token(&token).map_err(|error| error.context(source.display()))?;
        }
        match self.tls_cert.as_ref().zip(self.tls_key.as_ref()) {
            Some((certificate, key)) => access.with_tls(certificate, key),
            None => Ok(access),
        }
    }

    fn permissions(&self) -> Permissions {
        let mut permissions = self.confinement.permissions();
        permissions.programs |= self.allow_programs;
        permissions
    }
}

pub fn run(Args { env, listen, options, json, trust }: Args) -> Result<ExitCode> {
    let termination = Termination::catch()?;
    let token = trust.token()?;
    let (has_token, access) = (token.is_some(), trust.access(token)?);
    access.check(&listen)?;
    trust.confinement.begin()?;
    let table = Arc::new(envs::find(&env)?.open(&options.into_iter().collect(), trust.permissions())?);
    table.expire_idle_sessions(limits::get().session_idle_time)?;
    let server = Server::start_with(table, &listen, access)?;
    if !server.is_loopback() && trust.tls_cert.is_none() {
        eprintln!("warning: without --tls-cert, the token and all programs cross the network in the clear");
    }
    if server.port().is_some() && trust.permissions() != Permissions::default() && !has_token {
        eprintln!("warning: without a token, every user of this machine may do what the --allow flags allow");
    }
    eprintln!("serving {env} until Ctrl-C, at");
    if json { print(serde_json::json!({ "address": server.address() })) } else { print(server.address()) }?;
    termination.wait();
    server.shutdown();
    Ok(ExitCode::SUCCESS)
}
