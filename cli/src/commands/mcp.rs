use std::num::NonZero;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use optgym::agents::{Settings, Toolbox};
use optgym::{Error, ErrorKind, Result};
use optgym_service::envs;
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, Implementation, ListToolsResult,
    PaginatedRequestParams, ServerCapabilities, ServerConfig, Tool,
};
use rmcp::service::{RequestContext, ServerInitializeError};
use rmcp::{ErrorData, RoleServer, ServerHandler, ServiceExt};

use super::serve::Confinement;
use crate::args::{duration, key_value};

const INSTRUCTIONS: &str = "These tools drive real compilers. Call start on a program, change it with step or \
    rewrite, look at it with observe, and call validate for the reward. Only a program that is still right, and \
    that beats the baseline, earns anything. Long text comes in pages.";

#[derive(clap::Args)]
pub struct Args {
    /// The only folders that it reads and saves in [default: the current one, unless that holds your home]
    #[arg(value_name = "FOLDER")]
    folders: Vec<PathBuf>,

    /// Use no folder, and so only the datasets
    #[arg(long, conflicts_with = "folders")]
    no_folders: bool,

    /// The environment of a session that names none
    #[arg(long, default_value = envs::DEFAULT)]
    env: String,

    /// Set one of that environment's options; `optgym envs` lists them
    #[arg(long = "option", value_name = "KEY=VALUE", value_parser = key_value)]
    options: Vec<(String, String)>,

    /// The longest search that a model may ask for; 0 takes the tool away
    #[arg(long, value_name = "TIME", default_value = "60s", value_parser = duration)]
    search_time: Duration,

    /// Beyond this many sessions, close the one that has waited longest
    #[arg(long, value_name = "N", default_value = "256")]
    sessions: NonZero<usize>,

    /// Print a failure to start as JSON too
    #[arg(long)]
    json: bool,

    #[command(flatten, next_help_heading = "Trust")]
    confinement: Confinement,
}

pub fn run(args: Args) -> Result<ExitCode> {
    // Hosts start a server in any folder, often the top or the user's home.
    let is_project = |here: &PathBuf| !std::env::home_dir().unwrap_or("/".into()).starts_with(here);
    let here = Path::new(".").canonicalize().ok().filter(|here| is_project(here) && !args.no_folders);
    let mut settings = Settings::default();
    settings.folders = Some(if args.folders.is_empty() { Vec::from_iter(here) } else { args.folders });
    (settings.env, settings.options) = (args.env, args.options.into_iter().collect());
    (settings.search_time, settings.sessions) = (args.search_time, args.sessions);
    settings.permissions = args.confinement.permissions();
    settings.permissions.programs = true;
    args.confinement.begin()?;
    let server = Server(Arc::new(Toolbox::new(settings)?));

    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let runtime = runtime.map_err(|error| Error::io("cannot start the server", error))?;
    let served = runtime.block_on(async {
        match server.serve(rmcp::transport::stdio()).await {
            Ok(running) => running.waiting().await.map(drop).map_err(|error| error.to_string()),
            Err(ServerInitializeError::ConnectionClosed(_)) => Ok(()),
            Err(error) => Err(error.to_string()),
        }
    });
    // Nobody is left to hear of the calls that still run.
    runtime.shutdown_timeout(Duration::from_secs(2));
    served.map(|()| ExitCode::SUCCESS).map_err(|why| Error::new(ErrorKind::Protocol, why))
}

struct Server(Arc<Toolbox>);

impl ServerHandler for Server {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new("optgym", env!("CARGO_PKG_VERSION")))
            .with_instructions(INSTRUCTIONS)
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        let tools =
            self.0.tools().into_iter().map(|tool| Tool::new(tool.name, tool.description, tool.schema()));
        Ok(ListToolsResult::with_all_items(tools.collect()))
    }

    /// A mistake is a tool's result and no error of the protocol, since a host shows the model only the first.
    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let (toolbox, cancelled) = (self.0.clone(), Arc::new(AtomicBool::new(false)));
        let (flag, arguments) = (cancelled.clone(), request.arguments.unwrap_or_default().into());
        let call = tokio::task::spawn_blocking(move || toolbox.call(&request.name, &arguments, &flag));
        let Some(reply) = context.ct.run_until_cancelled(call).await else {
            cancelled.store(true, Ordering::Relaxed);
            return Err(ErrorData::internal_error("the call was cancelled", None));
        };
        Ok(match reply.map_err(|error| ErrorData::internal_error(error.to_string(), None))? {
            Ok(reply) => CallToolResult::structured(reply),
            Err(error) => CallToolResult::structured_error(Toolbox::failure(&error)),
        }
        .into())
    }
}
