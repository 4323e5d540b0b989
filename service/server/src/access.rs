//! Who may use a server, and how they reach it.

use std::fmt;
use std::net::ToSocketAddrs;
use std::path::Path;

use optgym_proto::wire::{Address, TOKEN_VARIABLE, bearer};
use optgym_proto::{Error, ErrorKind, Result};
use optgym_runtime::read_pem;

use super::tls::Tls;

const MIN_TOKEN_LEN: usize = 16;

/// A server's token and certificate. The default has neither, and serves only this machine.
#[derive(Clone, Default)]
#[must_use]
pub struct Access {
    pub(super) token: Option<blake3::Hash>,
    pub(super) tls: Option<Tls>,
    /// The only user who may connect.
    pub(super) user: Option<u32>,
}

impl Access {
    /// Refuses every request that does not have this token, of at least 16 characters.
    pub fn with_token(mut self, token: &str) -> Result<Self> {
        let header = bearer(token)?;
        if header.len() < "Bearer ".len() + MIN_TOKEN_LEN {
            return Err(Error::invalid(format!("a token needs at least {MIN_TOKEN_LEN} characters")));
        }
        self.token = Some(blake3::hash(header.as_encoded_bytes()));
        Ok(self)
    }

    /// Speaks only TLS. Both files are in PEM: the chain of certificates, and the private key.
    pub fn with_tls(mut self, certificate: &Path, key: &Path) -> Result<Self> {
        let tls = Tls::new(&read_pem(certificate)?, &read_pem(key)?).map_err(|cause| {
            let (certificate, key) = (certificate.display(), key.display());
            Error::invalid(format!("{certificate} and {key} are not a certificate and its key: {cause}"))
        })?;
        self.tls = Some(tls);
        Ok(self)
    }

    /// Refuses, before anything is bound, an address that these settings do not suit.
    pub fn check(&self, listen: &str) -> Result<()> {
        let host_and_port = match listen.parse()? {
            Address::Tcp(host_and_port) => host_and_port,
            Address::Tls(host_and_port) if self.tls.is_some() => host_and_port,
            Address::Tls(_) => return Err(Error::invalid("TLS needs a certificate and its key")),
            Address::Unix(_) if self.tls.is_none() => return Ok(()),
            Address::Unix(_) => return Err(Error::invalid("TLS is for TCP, not for a Unix socket")),
        };
        let failed = |cause| Error::io(format_args!("cannot listen on {listen}"), cause);
        let mut addresses = host_and_port.to_socket_addrs().map_err(failed)?;
        if self.token.is_none() && addresses.any(|address| !address.ip().to_canonical().is_loopback()) {
            let message = format!(
                "{listen} can be reached from other machines, so it needs a token: set {TOKEN_VARIABLE} or give \
                 --token-file"
            );
            return Err(Error::new(ErrorKind::PermissionDenied, message));
        }
        Ok(())
    }
}

impl fmt::Debug for Access {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Access")
            .field("token", &self.token.is_some())
            .field("tls", &self.tls.is_some())
            .finish()
    }
}
