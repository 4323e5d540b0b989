//! TLS for both versions of HTTP. tonic's own offers only HTTP/2, and so refuses a scraper that asks for HTTP/1.1.

use std::error::Error;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use tokio::net::TcpStream;
use tokio::sync::mpsc;
use tokio::time::timeout;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::ServerConfig;
use tokio_rustls::rustls::crypto::{CryptoProvider, ring};
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::server::TlsStream;
use tonic::codegen::tokio_stream::wrappers::ReceiverStream;
use tonic::codegen::tokio_stream::{Stream, StreamExt};

const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
/// In order of preference.
const PROTOCOLS: [&[u8]; 3] = [b"h2", b"http/1.1", b"http/1.0"];

#[derive(Clone)]
pub(super) struct Tls(TlsAcceptor);

impl Tls {
    /// From a chain of certificates and its private key, both in PEM.
    pub fn new(chain: &[u8], key: &[u8]) -> Result<Self, Box<dyn Error>> {
        let chain = CertificateDer::pem_slice_iter(chain).collect::<Result<_, _>>()?;
        #[allow(deprecated, reason = "it is the provider that tonic gives the client")]
        let provider =
            CryptoProvider::get_default().cloned().unwrap_or_else(|| ring::default_provider().into());
        let mut config = ServerConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_single_cert(chain, PrivateKeyDer::from_pem_slice(key)?)?;
        config.alpn_protocols = PROTOCOLS.map(Vec::from).into();
        Ok(Self(Arc::new(config).into()))
    }

    /// The connections whose handshakes succeed. Each has a task of its own, so a silent client holds up no other.
    pub fn secure(
        self,
        mut incoming: impl Stream<Item = io::Result<TcpStream>> + Send + Unpin + 'static,
    ) -> impl Stream<Item = io::Result<TlsStream<TcpStream>>> {
        let (sender, secured) = mpsc::channel(1);
        tokio::spawn(async move {
            loop {
                let accepted = tokio::select! {
                    Some(accepted) = incoming.next() => accepted,
                    () = sender.closed() => return,
                };
                let (handshake, sender) = match accepted {
                    Ok(stream) => (timeout(HANDSHAKE_TIMEOUT, self.0.accept(stream)), sender.clone()),
                    Err(error) => {
                        drop(sender.send(Err(error)).await);
                        continue;
                    }
                };
                tokio::spawn(async move {
                    match handshake.await.unwrap_or_else(|late| Err(late.into())) {
                        Ok(stream) => drop(sender.send(Ok(stream)).await),
                        Err(error) => tracing::debug!(%error, "a TLS handshake failed"),
                    }
                });
            }
        });
        ReceiverStream::new(secured)
    }
}
