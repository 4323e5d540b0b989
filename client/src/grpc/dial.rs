//! What it takes to reach a server: its address, its token, and whom to trust for its certificate.

use std::path::PathBuf;
use std::time::Duration;

use optgym_proto::wire::{Address, TOKEN_VARIABLE, bearer};
use optgym_proto::{Error, Result};
use optgym_runtime::read_pem;
use tonic::metadata::AsciiMetadataValue;
use tonic::service::Interceptor;
use tonic::transport::{Certificate, ClientTlsConfig, Endpoint};
use tonic::{Request, Status};

const CA_VARIABLE: &str = "OPTGYM_TLS_CA";

/// What is not given here is taken from the environment.
#[derive(Clone, Default)]
pub(crate) struct Dial {
    pub address: String,
    pub token: Option<String>,
    pub tls_ca: Option<PathBuf>,
    pub reconnect_time: Option<Duration>,
}

/// Adds the token, if there is one, to each call.
#[derive(Clone)]
pub(super) struct Bearer(Option<AsciiMetadataValue>);

impl Interceptor for Bearer {
    fn call(&mut self, mut request: Request<()>) -> Result<Request<()>, Status> {
        if let Some(header) = &self.0 {
            request.metadata_mut().insert("authorization", header.clone());
        }
        Ok(request)
    }
}

fn variable(name: &str) -> Option<std::ffi::OsString> {
    std::env::var_os(name).filter(|value| !value.is_empty())
}

impl Dial {
    pub fn to(address: impl Into<String>) -> Self {
        Self { address: address.into(), ..Self::default() }
    }

    pub(super) fn bearer(&self) -> Result<Bearer> {
        let token = self.token.clone().or_else(|| Some(variable(TOKEN_VARIABLE)?.to_string_lossy().into()));
        token.as_deref().map(bearer).transpose().map(Bearer)
    }

    pub(super) fn endpoint(&self, address: &Address) -> Result<Endpoint> {
        let uri = match address {
            Address::Tls(host_and_port) => format!("https://{host_and_port}"),
            _ if self.tls_ca.is_some() => {
                return Err(Error::invalid(format!(
                    "{address} would not use TLS; write it as tls:HOST:PORT"
                )));
            }
            Address::Tcp(host_and_port) => format!("http://{host_and_port}"),
            Address::Unix(path) => format!("unix://{path}"),
        };
        let endpoint = Endpoint::from_shared(uri)
            .map_err(|error| Error::invalid(format!("{address} is not an address: {error}")))?;
        if !matches!(address, Address::Tls(_)) {
            return Ok(endpoint);
        }
        let config =
            ClientTlsConfig::new().domain_name(endpoint.uri().host().unwrap_or("").trim_matches(['[', ']']));
        let config = match self.tls_ca.clone().or_else(|| variable(CA_VARIABLE).map(PathBuf::from)) {
            Some(path) => config.ca_certificate(Certificate::from_pem(read_pem(&path)?)),
            None => config.with_native_roots(),
        };
        endpoint.tls_config(config).map_err(|error| {
            let cause = std::error::Error::source(&error).map(ToString::to_string).unwrap_or_default();
            Error::invalid(format!(
                "cannot use TLS for {address}: {cause}; {CA_VARIABLE} names whom to trust"
            ))
        })
    }
}
