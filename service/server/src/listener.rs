//! The socket that a server listens on.

use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener};
use std::os::unix::fs::FileTypeExt;
use std::os::unix::net::{UnixListener, UnixStream};
use std::time::Duration;
use std::{fs, io};

use optgym_proto::wire::Address;
use tonic::codegen::tokio_stream::StreamExt;
use tonic::codegen::tokio_stream::wrappers::UnixListenerStream;
use tonic::transport::server::{Server, TcpIncoming};

use super::gate::Gate;
use super::peer;
use super::tls::Tls;

/// Frees the connections of machines that have vanished. The kernel answers these probes, so a client that
/// is merely idle is left alone.
const TCP_KEEPALIVE: Duration = Duration::from_secs(60);

pub(super) enum Listener {
    Tcp(TcpListener),
    Unix(UnixListener),
}

/// Where a listener was bound. Dropping it removes a Unix socket's file.
#[derive(Debug)]
pub(super) enum Place {
    Tcp(SocketAddr),
    Unix(String),
}

impl Listener {
    pub(super) fn bind(address: &Address) -> io::Result<(Listener, Place)> {
        match address {
            Address::Tcp(host_and_port) | Address::Tls(host_and_port) => {
                let listener = TcpListener::bind(host_and_port)?;
                listener.set_nonblocking(true)?;
                let place = Place::Tcp(listener.local_addr()?);
                Ok((Listener::Tcp(listener), place))
            }
            Address::Unix(path) => {
                if is_abandoned_socket(path) {
                    fs::remove_file(path)?;
                }
                let listener = UnixListener::bind(path)?;
                let place = Place::Unix(path.clone());
                listener.set_nonblocking(true)?;
                Ok((Listener::Unix(listener), place))
            }
        }
    }

    /// Serves until `stop` has come and every client has hung up. With a `user`, TCP is for that one alone.
    pub(super) async fn serve(
        self,
        server: Server,
        gate: Gate,
        tls: Option<Tls>,
        user: Option<u32>,
        stop: impl Future<Output = ()>,
    ) -> io::Result<()> {
        let served = match self {
            Listener::Tcp(listener) => {
                let incoming = TcpIncoming::from(tokio::net::TcpListener::from_std(listener)?)
                    .with_nodelay(Some(true))
                    .with_keepalive(Some(TCP_KEEPALIVE))
                    .filter(move |accepted| match (accepted, user) {
                        (Ok(stream), Some(user)) => is_from(stream, user),
                        _ => true,
                    });
                match tls {
                    Some(tls) => server.serve_with_incoming_shutdown(gate, tls.secure(incoming), stop).await,
                    None => server.serve_with_incoming_shutdown(gate, incoming, stop).await,
                }
            }
            Listener::Unix(listener) => {
                let incoming = UnixListenerStream::new(tokio::net::UnixListener::from_std(listener)?);
                server.serve_with_incoming_shutdown(gate, incoming, stop).await
            }
        };
        served.map_err(io::Error::other)
    }
}

fn is_from(stream: &tokio::net::TcpStream, user: u32) -> bool {
    let ends = stream.peer_addr().ok().zip(stream.local_addr().ok());
    let owner = ends.and_then(|(peer, local)| peer::user(peer, local));
    match owner {
        Some(owner) if owner == user => {}
        Some(owner) => {
            tracing::warn!("refused a connection from user {owner}: this server is for user {user}")
        }
        None => tracing::warn!("refused a connection whose owner /proc/net/tcp does not list"),
    }
    owner == Some(user)
}

/// Whether `path` is what a killed server leaves behind.
fn is_abandoned_socket(path: &str) -> bool {
    fs::symlink_metadata(path).is_ok_and(|file| file.file_type().is_socket())
        && UnixStream::connect(path).is_err_and(|error| error.kind() == io::ErrorKind::ConnectionRefused)
}

impl Place {
    pub(super) fn socket_address(&self) -> Option<SocketAddr> {
        match self {
            Place::Tcp(address) => Some(*address),
            Place::Unix(_) => None,
        }
    }

    /// What to dial, which for a listener on every interface is loopback.
    pub(super) fn address(&self) -> Address {
        match self {
            Place::Tcp(address) => {
                let mut address = *address;
                if address.ip().is_unspecified() {
                    address.set_ip(if address.is_ipv4() {
                        Ipv4Addr::LOCALHOST.into()
                    } else {
                        Ipv6Addr::LOCALHOST.into()
                    });
                }
                Address::Tcp(address.to_string())
            }
            Place::Unix(path) => Address::Unix(path.clone()),
        }
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        if let Place::Unix(path) = self {
            let _ = fs::remove_file(path);
        }
    }
}
