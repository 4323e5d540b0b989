//! Connections that the calling thread drives itself.
//!
//! Handing a call to a background thread and back would cost two wake-ups. So each connection has a runtime
//! with no threads, and a call borrows one that is free and runs it until the reply is in.

use std::sync::{Mutex, MutexGuard};
use std::time::{Duration, Instant};
use std::{io, panic, thread};

use optgym_proto::wire::Address;
use optgym_proto::wire::optgym::optgym_service_server::SERVICE_NAME;
use optgym_proto::{Error, ErrorKind, Result};
use optgym_service::lock;
use optgym_service::process::interrupt;
use tokio::runtime::{Builder, Handle, Runtime};
use tonic::service::interceptor::InterceptedService;
use tonic::transport::Endpoint;
use tonic::{Response, Status};
use tonic_health::pb::HealthCheckRequest;
use tonic_health::pb::health_client::HealthClient;

use super::dial::{Bearer, Dial};

pub(super) type Channel = InterceptedService<tonic::transport::Channel, Bearer>;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);

/// How long a call may hear nothing before the server is pinged.
const PING_INTERVAL: Duration = Duration::from_secs(20);
/// gRPC's C++, Go and Java servers hang up on a client that pings more often than every five minutes.
const FOREIGN_PING_INTERVAL: Duration = Duration::from_secs(330);
const PING_TIMEOUT: Duration = Duration::from_secs(30);
/// Notices a vanished machine sooner than those rare pings do, and the server never sees it.
const TCP_KEEPALIVE: Duration = Duration::from_secs(20);
const TCP_KEEPALIVE_PROBES: u32 = 3;

/// Nothing reads from a free connection, so it would miss a ping or a goodbye from the server. A new one
/// costs less than a call that fails and cannot be sent again.
const MAX_IDLE: Duration = Duration::from_secs(2);

/// With the default of 16 KiB, the IR of a large module comes as thousands of frames.
const FRAME_BYTES: u32 = 1 << 20;

pub(super) struct Pool {
    address: Address,
    endpoint: Endpoint,
    bearer: Bearer,
    is_optgym: bool,
    /// The most recently used is last.
    free: Mutex<Vec<Connection>>,
}

struct Connection {
    channel: Channel,
    runtime: OwnRuntime,
    last_used: Instant,
}

impl Pool {
    /// Checks that a gRPC server answers.
    pub(super) fn connect(dial: &Dial) -> Result<Pool> {
        let address = dial.address.parse()?;
        let endpoint = dial
            .endpoint(&address)?
            .connect_timeout(CONNECT_TIMEOUT)
            .tcp_nodelay(true)
            .tcp_keepalive(Some(TCP_KEEPALIVE))
            .tcp_keepalive_interval(Some(TCP_KEEPALIVE))
            .tcp_keepalive_retries(Some(TCP_KEEPALIVE_PROBES))
            .http2_keep_alive_interval(FOREIGN_PING_INTERVAL)
            .keep_alive_timeout(PING_TIMEOUT)
            .max_frame_size(FRAME_BYTES);
        let mut pool =
            Pool { address, endpoint, bearer: dial.bearer()?, is_optgym: false, free: Mutex::default() };

        // A health check never waits on a compiler. Even a refusal shows that the server speaks gRPC.
        let health = pool.call(async |channel| {
            let mut client = HealthClient::new(channel);
            let check = client.check(HealthCheckRequest { service: SERVICE_NAME.to_owned() });
            let late = |_| Err(Status::unavailable(format!("no answer in {} s", CONNECT_TIMEOUT.as_secs())));
            tokio::time::timeout(CONNECT_TIMEOUT, check).await.unwrap_or_else(late)
        });
        match health {
            Ok(_) => {
                pool.endpoint = pool.endpoint.http2_keep_alive_interval(PING_INTERVAL);
                (pool.is_optgym, pool.free) = (true, Mutex::default());
            }
            Err(error) if matches!(error.kind(), ErrorKind::Transport | ErrorKind::Io) => return Err(error),
            Err(_) => {}
        }
        Ok(pool)
    }

    pub(super) fn address(&self) -> &Address {
        &self.address
    }

    pub(super) fn is_optgym(&self) -> bool {
        self.is_optgym
    }

    /// Makes one call on a connection that no other call is using.
    pub(super) fn call<T: Send>(
        &self,
        call: impl AsyncFnOnce(Channel) -> Result<Response<T>, Status> + Send,
    ) -> Result<T> {
        let failed = |cause| Error::io(format_args!("cannot call the service at {}", self.address), cause);
        let mut connection = self.take().map_err(failed)?;
        let channel = connection.channel.clone();
        // A connection whose call is given up is dropped, which cancels the call.
        let reply = connection.runtime.block_on(|| unless_interrupted(call(channel))).map_err(failed)?;
        let reply = reply.ok_or_else(interrupt::error)?;
        match reply.map(Response::into_inner).map_err(Error::from) {
            Err(error) if error.kind() == ErrorKind::Transport => {
                // The others lead to the same server, and would each fail once too.
                self.hang_up();
                Err(error.context(format_args!("cannot reach the service at {}", self.address)))
            }
            reply => {
                connection.last_used = Instant::now();
                self.free().push(connection);
                reply
            }
        }
    }

    /// Closes the connections that are not in use.
    pub(super) fn hang_up(&self) {
        self.free().clear();
    }

    fn free(&self) -> MutexGuard<'_, Vec<Connection>> {
        lock(&self.free)
    }

    fn take(&self) -> io::Result<Connection> {
        let mut free = self.free();
        let stale = free.iter().take_while(|connection| connection.last_used.elapsed() > MAX_IDLE).count();
        free.drain(..stale);
        if let Some(connection) = free.pop() {
            return Ok(connection);
        }
        drop(free);
        let runtime = Builder::new_current_thread().enable_all().build()?;
        let channel = {
            let _entered = runtime.enter();
            InterceptedService::new(self.endpoint.connect_lazy(), self.bearer.clone())
        };
        Ok(Connection { channel, runtime: OwnRuntime(Some(runtime)), last_used: Instant::now() })
    }
}

async fn unless_interrupted<T>(call: impl Future<Output = T>) -> Option<T> {
    if !interrupt::is_watched() {
        return Some(call.await);
    }
    let mut call = std::pin::pin!(call);
    while !interrupt::is_asked() {
        if let Ok(reply) = tokio::time::timeout(interrupt::INTERVAL, &mut call).await {
            return Some(reply);
        }
    }
    None
}

/// A runtime that can be run and dropped inside another, where tokio's own would panic.
struct OwnRuntime(Option<Runtime>);

impl OwnRuntime {
    fn block_on<F: Future<Output: Send>>(&self, make: impl FnOnce() -> F + Send) -> io::Result<F::Output> {
        let run = || self.0.as_ref().expect("only taken on drop").block_on(make());
        if Handle::try_current().is_err() {
            return Ok(run());
        }
        thread::scope(|scope| {
            let outside = thread::Builder::new().spawn_scoped(scope, run)?;
            Ok(outside.join().unwrap_or_else(|payload| panic::resume_unwind(payload)))
        })
    }
}

impl Drop for OwnRuntime {
    fn drop(&mut self) {
        if let Some(runtime) = self.0.take() {
            runtime.shutdown_background();
        }
    }
}
