//! Serves any [`Service`] over gRPC, with health checks, reflection, and Prometheus metrics at `/metrics`.
//!
//! Beyond loopback a server needs a token: see [`Access`]. What its clients may do is up to the service's
//! [`Permissions`](optgym_runtime::Permissions), and [`confine`](optgym_runtime::process::confine) puts its compilers in a sandbox.
//!
//! ```no_run
//! # fn serve(service: std::sync::Arc<dyn optgym_proto::Service>) -> optgym_proto::Result<()> {
//! use optgym_server::{DEFAULT_ADDRESS, Server, Termination};
//!
//! let termination = Termination::catch()?;
//! let server = Server::start(service, DEFAULT_ADDRESS)?;
//! println!("{}", server.address());
//! termination.wait();
//! server.shutdown();
//! # Ok(())
//! # }
//! ```

mod access;
mod answers;
mod calls;
mod gate;
mod listener;
mod peer;
mod report;
mod tls;

use std::io;
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

pub use access::Access;
use calls::Calls;
use gate::Gate;
use listener::{Listener, Place};
use optgym_proto::wire::compiler_gym::compiler_gym_service_server::{self, CompilerGymServiceServer};
use optgym_proto::wire::optgym::episode_service_server::EpisodeServiceServer;
use optgym_proto::wire::optgym::optgym_service_server::{self, OptgymServiceServer};
use optgym_proto::wire::{Address, FILE_DESCRIPTOR_SET, MAX_MESSAGE_BYTES};
use optgym_proto::{Error, Result, Service};
use optgym_runtime::limits;
#[doc(hidden)]
pub use optgym_runtime::read_pem;
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::iterator::Signals;
use tokio::sync::watch;
use tokio::time::{sleep, timeout};
use tonic::service::Routes;
use tonic_health::ServingStatus;

/// Where a server listens unless it is told otherwise.
pub const DEFAULT_ADDRESS: &str = "127.0.0.1:50051";

/// How long the replies of the last calls get to leave at shutdown.
const LINGER: Duration = Duration::from_millis(250);
/// Each call under way holds a thread. Further calls wait for one.
const MAX_CALLS: usize = 4096;
/// With the default of 16 KiB, the IR of a large module goes as thousands of frames.
const FRAME_BYTES: u32 = 1 << 20;

/// A running server. Dropping it shuts it down.
///
/// It has its own threads, so its methods work both inside and outside an async runtime.
#[derive(Debug)]
pub struct Server {
    place: Place,
    uses_tls: bool,
    stop: watch::Sender<bool>,
    thread: Option<JoinHandle<io::Result<()>>>,
}

impl Server {
    /// Starts serving this machine. Clients can connect as soon as this returns.
    ///
    /// `listen` is `HOST:PORT`, `unix:PATH`, or `PORT` or `:PORT` for loopback. Port 0 picks a free one.
    pub fn start(service: Arc<dyn Service>, listen: &str) -> Result<Server> {
        Self::start_with(service, listen, Access::default())
    }

    /// Starts serving on a loopback port, and hangs up on every user but the one that this process runs as.
    pub fn start_private(service: Arc<dyn Service>, port: u16) -> Result<Server> {
        let user = Some(rustix::process::geteuid().as_raw());
        Self::start_with(service, &port.to_string(), Access { user, ..Access::default() })
    }

    /// As [`start`](Self::start), with a token or TLS.
    pub fn start_with(service: Arc<dyn Service>, listen: &str, access: Access) -> Result<Server> {
        access.check(listen)?;
        let uses_tls = access.tls.is_some();
        let failed = |cause| Error::io(format_args!("cannot listen on {listen}"), cause);
        let (listener, place) = Listener::bind(&listen.parse()?).map_err(failed)?;
        let (stop, stopped) = watch::channel(false);
        let (report, started) = std::sync::mpsc::channel();
        // A runtime may be neither run nor dropped inside another, so it lives on a thread of its own.
        let run = move || {
            let runtime = tokio::runtime::Builder::new_multi_thread()
                .thread_name("optgym-server")
                .max_blocking_threads(MAX_CALLS)
                .enable_all()
                .build()?;
            let _ = report.send(());
            let served = runtime.block_on(serve(Calls::new(service), listener, access, stopped));
            runtime.shutdown_timeout(LINGER);
            served.inspect_err(|error| tracing::error!(%error, "the server has stopped"))
        };
        let thread = thread::Builder::new().name("optgym-server".into()).spawn(run).map_err(failed)?;
        match started.recv() {
            Ok(()) => Ok(Server { place, uses_tls, stop, thread: Some(thread) }),
            Err(_) => {
                let cause = thread.join().ok().and_then(Result::err);
                Err(failed(cause.unwrap_or_else(|| io::Error::other("its thread panicked"))))
            }
        }
    }

    /// What a client on this machine dials: `HOST:PORT`, `tls:HOST:PORT` or `unix:PATH`.
    pub fn address(&self) -> String {
        match self.place.address() {
            Address::Tcp(host_and_port) if self.uses_tls => Address::Tls(host_and_port).to_string(),
            plain => plain.to_string(),
        }
    }

    /// The TCP port, or `None` on a Unix socket.
    pub fn port(&self) -> Option<u16> {
        self.place.socket_address().map(|address| address.port())
    }

    /// Whether only this machine can connect, as on a Unix socket.
    pub fn is_loopback(&self) -> bool {
        self.place.socket_address().is_none_or(|address| address.ip().to_canonical().is_loopback())
    }

    /// Stops taking calls, and gives those under way the limit `drain_time` to finish. Unless one is still running
    /// then, the server has let go of the service by the time this returns.
    pub fn shutdown(self) {}

    /// As [`shutdown`](Self::shutdown), but returns within half a second, for when nobody is left to reply to.
    pub fn abandon(mut self) {
        self.stop.send_replace(true);
        let started = Instant::now();
        while self.thread.as_ref().is_some_and(|thread| !thread.is_finished())
            && started.elapsed() < 2 * LINGER
        {
            thread::sleep(Duration::from_millis(5));
        }
        self.thread = None;
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.stop.send_replace(true);
        if let Some(thread) = self.thread.take() {
            let _ = thread.join();
        }
    }
}

async fn serve(
    calls: Calls,
    listener: Listener,
    Access { token, tls, user }: Access,
    stopped: watch::Receiver<bool>,
) -> io::Result<()> {
    let (reporter, health) = tonic_health::server::health_reporter();
    for name in [compiler_gym_service_server::SERVICE_NAME, optgym_service_server::SERVICE_NAME] {
        reporter.set_service_status(name, ServingStatus::Serving).await;
    }
    let reflection = || {
        tonic_reflection::server::Builder::configure()
            .register_encoded_file_descriptor_set(FILE_DESCRIPTOR_SET)
            .register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET)
    };
    let (most, drain) = (limits::get().message_size.min(MAX_MESSAGE_BYTES), limits::get().drain_time);
    let routes = Routes::default()
        .add_service(
            CompilerGymServiceServer::new(calls.clone())
                .max_decoding_message_size(most)
                .max_encoding_message_size(MAX_MESSAGE_BYTES),
        )
        .add_service(
            OptgymServiceServer::new(calls.clone())
                .max_decoding_message_size(most)
                .max_encoding_message_size(MAX_MESSAGE_BYTES),
        )
        .add_service(EpisodeServiceServer::new(calls.clone()))
        .add_service(health)
        .add_service(reflection().build_v1().map_err(io::Error::other)?)
        // Python's reflection client knows only this version.
        .add_service(reflection().build_v1alpha().map_err(io::Error::other)?);
    let gate = Gate { routes: routes.prepare(), calls: calls.clone(), token };
    // Prometheus speaks HTTP/1.
    let server = tonic::transport::Server::builder().max_frame_size(FRAME_BYTES).accept_http1(true);

    let stop = || {
        let mut stopped = stopped.clone();
        async move { drop(stopped.wait_for(|&stop| stop).await) }
    };
    // tonic waits for every client to hang up, which an idle one may never do. Only the calls matter.
    let drained = async {
        stop().await;
        if timeout(drain, calls.finished()).await.is_err() {
            tracing::warn!("shutting down with calls still running");
        }
        sleep(LINGER).await;
    };
    tokio::select! {
        served = listener.serve(server, gate, tls, user, stop()) => {
            // A call outlives its connection if the client has gone away.
            let _ = timeout(drain, calls.finished()).await;
            served
        }
        () = drained => Ok(()),
    }
}

/// SIGTERM and SIGINT, caught so that a program can end in good order.
///
/// Catch them before announcing an address: a client may send one the moment it has read it. From then on
/// neither signal ends the process, even once this is dropped.
#[derive(Debug)]
pub struct Termination(Signals);

impl Termination {
    /// Starts catching the signals.
    pub fn catch() -> Result<Termination> {
        Signals::new([SIGTERM, SIGINT]).map(Termination).map_err(|e| Error::io("cannot catch signals", e))
    }

    /// Returns once either has arrived, which may have been before this call.
    pub fn wait(mut self) {
        self.0.forever().next();
    }
}
