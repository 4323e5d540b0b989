//! Where a server listens and the token that it wants, read the same way by both sides.

use std::fmt;
use std::net::Ipv6Addr;
use std::str::FromStr;

use tonic::metadata::AsciiMetadataValue;

use crate::{Error, Result};

/// A parsed `HOST:PORT`, `tls:HOST:PORT`, `unix:PATH`, or `PORT` or `:PORT`, which mean loopback.
#[derive(Clone, Debug, PartialEq, Eq)]
#[doc(hidden)]
pub enum Address {
    /// `HOST:PORT`, with an IPv6 host in brackets.
    Tcp(String),
    /// The same, over TLS.
    Tls(String),
    /// The path of a Unix socket.
    Unix(String),
}

impl FromStr for Address {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let invalid = || {
            Error::invalid(format!(
                "{text:?} is not an address: use HOST:PORT, PORT, tls:HOST:PORT or unix:PATH"
            ))
        };
        if let Some(path) = text.strip_prefix("unix:") {
            // gRPC also writes `unix:///absolute/path`.
            let mut path = path.strip_prefix("//").unwrap_or(path);
            // Any further slashes would be taken for those two once the address has been printed.
            while path.starts_with("//") {
                path = &path[1..];
            }
            return if path.is_empty() { Err(invalid()) } else { Ok(Address::Unix(path.to_owned())) };
        }
        let secure = text.strip_prefix("tls:").map(|rest| rest.strip_prefix("//").unwrap_or(rest));
        let plain = secure.unwrap_or(text);
        let (host, port) = plain.rsplit_once(':').unwrap_or(("", plain));
        let port: u16 = port.parse().map_err(|_| invalid())?;
        let host = if host.is_empty() { "127.0.0.1" } else { host };
        let well_formed = match host.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')) {
            Some(inside) => inside.parse::<Ipv6Addr>().is_ok(),
            None => host.bytes().all(|byte| byte.is_ascii_alphanumeric() || b".-_".contains(&byte)),
        };
        let kind = if secure.is_some() { Address::Tls } else { Address::Tcp };
        if well_formed { Ok(kind(format!("{host}:{port}"))) } else { Err(invalid()) }
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Address::Tcp(host_and_port) => f.write_str(host_and_port),
            Address::Tls(host_and_port) => write!(f, "tls:{host_and_port}"),
            Address::Unix(path) => write!(f, "unix:{path}"),
        }
    }
}

/// The environment variable in which both sides look for a server's token.
pub const TOKEN_VARIABLE: &str = "OPTGYM_TOKEN";

/// The `authorization` header for a token. Space around it, as a file leaves there, does not count.
pub fn bearer(token: &str) -> Result<AsciiMetadataValue> {
    let token = token.trim_start_matches('\u{feff}').trim();
    let header = token.bytes().all(|byte| byte.is_ascii_graphic()).then(|| format!("Bearer {token}").parse());
    let wrong = || Error::invalid("a token is one word of ASCII letters, digits and punctuation");
    let mut header: AsciiMetadataValue = header.and_then(Result::ok).ok_or_else(wrong)?;
    header.set_sensitive(true);
    Ok(header)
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
            ("tls://example.org:443", "tls:example.org:443"),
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
