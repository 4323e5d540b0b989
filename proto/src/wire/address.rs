//! Where a server listens, read the same way by both sides.

use std::fmt;
use std::net::Ipv6Addr;
use std::str::FromStr;

use crate::{Error, Result};

/// A parsed `HOST:PORT`, `unix:PATH`, or `PORT` or `:PORT`, which mean loopback.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Address {
    /// `HOST:PORT`, with an IPv6 host in brackets.
    Tcp(String),
    /// The path of a Unix socket.
    Unix(String),
}

impl FromStr for Address {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let invalid =
            || Error::invalid(format!("{text:?} is not an address: use HOST:PORT, PORT or unix:PATH"));
        if let Some(path) = text.strip_prefix("unix:") {
            // gRPC also writes `unix:///absolute/path`.
            let path = path.strip_prefix("//").unwrap_or(path);
            return if path.is_empty() { Err(invalid()) } else { Ok(Address::Unix(path.to_owned())) };
        }
        let (host, port) = text.rsplit_once(':').unwrap_or(("", text));
        let port: u16 = port.parse().map_err(|_| invalid())?;
        let host = if host.is_empty() { "127.0.0.1" } else { host };
        let well_formed = match host.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')) {
            Some(inside) => inside.parse::<Ipv6Addr>().is_ok(),
            None => host.bytes().all(|byte| byte.is_ascii_alphanumeric() || b".-_".contains(&byte)),
        };
        if well_formed { Ok(Address::Tcp(format!("{host}:{port}"))) } else { Err(invalid()) }
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Address::Tcp(host_and_port) => f.write_str(host_and_port),
            Address::Unix(path) => write!(f, "unix:{path}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_form_is_read() {
        for (text, expected) in [
            ("80", "127.0.0.1:80"),
            (":80", "127.0.0.1:80"),
            ("localhost:0", "localhost:0"),
            ("[::1]:80", "[::1]:80"),
            ("unix:a.sock", "unix:a.sock"),
            ("unix:///run/a.sock", "unix:/run/a.sock"),
        ] {
            assert_eq!(text.parse::<Address>().unwrap().to_string(), expected);
        }
        for text in ["", "localhost", "localhost:65536", "::1:80", "[x]:80", "http://localhost:80", "unix:"] {
            assert!(text.parse::<Address>().is_err(), "{text}");
        }
    }
}
