//! Copying what is at an `http`, `https` or `file` address to a file.

use std::env;
use std::fs::File;
use std::io::{self, Read, Write};
use std::path::Path;
use std::sync::Arc;
use std::sync::mpsc::{RecvTimeoutError, SyncSender, sync_channel};
use std::time::Duration;

use optgym_proto::{Error, ErrorKind, Result};
use optgym_service::limits;
use optgym_service::process::interrupt;
use ureq::tls::{Certificate, TlsConfig};
use ureq::{Agent, Proxy};

const CONNECT_TIME: Duration = Duration::from_secs(30);
const STALL_TIME: Duration = Duration::from_secs(60);
const WHOLE_TIME: Duration = Duration::from_secs(6 * 3600);
const MAX_REDIRECTS: u32 = 50;
const CHUNK_BYTES: u64 = 1 << 16;

/// A blocked read cannot be interrupted, so another thread reads, and this one writes and watches for Ctrl-C.
pub(super) fn download(url: &str, file: &Path) -> Result<()> {
    tracing::info!("downloading {url}");
    let unwritable = |error| Error::io(file.display(), error);
    let (mut output, mut size) = (File::create(file).map_err(unwritable)?, 0);
    let ((sender, chunks), url, limit) = (sync_channel(16), url.to_owned(), limits::get().child_file_size);
    let reader =
        std::thread::Builder::new().name("optgym-download".into()).spawn(move || send(&url, &sender));
    let reader = reader.map_err(|error| Error::io("cannot start a thread", error))?;
    while !interrupt::is_asked() {
        let chunk = match chunks.recv_timeout(interrupt::INTERVAL) {
            Ok(chunk) => chunk,
            Err(RecvTimeoutError::Timeout) => continue,
            Err(RecvTimeoutError::Disconnected) => {
                let read = reader.join().unwrap_or_else(|_| Err(io::Error::other("the thread has panicked")));
                return read.map_err(|error| Error::new(ErrorKind::Io, error.to_string()));
            }
        };
        size += chunk.len();
        if size > limit {
            return Err(limits::exceeded("child_file_size", format_args!("it has more than {limit} bytes")));
        }
        output.write_all(&chunk).map_err(unwritable)?;
    }
    Err(interrupt::error())
}

/// Sends the contents of `url` until they end, or nobody receives them.
fn send(url: &str, chunks: &SyncSender<Vec<u8>>) -> io::Result<()> {
    let mut source: Box<dyn Read> = match url.strip_prefix("file://") {
        Some(path) => {
            let path = percent_encoding::percent_decode_str(path.strip_prefix("localhost").unwrap_or(path));
            Box::new(File::open(&*path.decode_utf8_lossy())?)
        }
        None => Box::new(get(url).map_err(ureq::Error::into_io)?.into_reader()),
    };
    loop {
        let mut chunk = Vec::new();
        if source.by_ref().take(CHUNK_BYTES).read_to_end(&mut chunk)? == 0 || chunks.send(chunk).is_err() {
            return Ok(());
        }
    }
}

fn get(url: &str) -> Result<ureq::Body, ureq::Error> {
    let roots = match env::var_os("CURL_CA_BUNDLE").filter(|file| !file.is_empty()) {
        Some(file) => rustls_native_certs::load_certs_from_paths(Some(file.as_ref()), None),
        None => rustls_native_certs::load_native_certs(),
    };
    #[allow(deprecated, reason = "gRPC uses ring too, and the other provider is a second C library to build")]
    let provider = Arc::new(tokio_rustls::rustls::crypto::ring::default_provider());
    let tls = TlsConfig::builder()
        .unversioned_rustls_crypto_provider(provider)
        .root_certs(roots.certs.iter().map(|root| Certificate::from_der(root).to_owned()).into());
    let config = Agent::config_builder()
        .tls_config(tls.build())
        .proxy(proxy(url, |name| env::var(name).ok())?)
        .max_redirects(MAX_REDIRECTS)
        .timeout_connect(Some(CONNECT_TIME))
        .timeout_per_read(Some(STALL_TIME))
        .timeout_global(Some(WHOLE_TIME));
    Ok(config.build().new_agent().get(url).call()?.into_body())
}

/// The proxy that the variables name, read as curl reads them. ureq's own reading takes one scheme's proxy for
/// another's, and does not extend `no_proxy` to subdomains.
fn proxy(url: &str, variable: impl Fn(&str) -> Option<String>) -> Result<Option<Proxy>, ureq::Error> {
    let first = |names: &[&str]| names.iter().find_map(|name| variable(name).filter(|it| !it.is_empty()));
    let own: &[_] = if url.starts_with("https:") { &["https_proxy", "HTTPS_PROXY"] } else { &["http_proxy"] };
    let Some(address) = first(own).or_else(|| first(&["all_proxy", "ALL_PROXY"])) else { return Ok(None) };
    let given = Proxy::new(&address)?;
    let mut proxy = Proxy::builder(given.protocol()).host(given.host()).port(given.port());
    proxy = given.username().into_iter().fold(proxy, |proxy, name| proxy.username(name));
    proxy = given.password().into_iter().fold(proxy, |proxy, password| proxy.password(password));
    let exceptions = first(&["no_proxy", "NO_PROXY"]).unwrap_or_default();
    for host in
        exceptions.split([',', ' ']).map(|host| host.trim_matches('.')).filter(|host| !host.is_empty())
    {
        proxy = proxy.no_proxy(host).no_proxy(&format!(".{host}"));
    }
    proxy.build().map(Some)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_scheme_has_its_own_proxy_and_an_exception_covers_subdomains() {
        let variables = [("HTTPS_PROXY", "me:a%40b@secure.test:8"), ("no_proxy", "a.test, lab.test")];
        let of = |url: &str| {
            let variable = |name: &str| variables.iter().find(|it| it.0 == name).map(|it| it.1.to_owned());
            let proxy = proxy(url, variable).unwrap().filter(|it| !it.is_no_proxy(&url.parse().unwrap()));
            proxy.map(|it| format!("{} {} {:?}", it.host(), it.port(), it.password()))
        };
        assert_eq!(of("https://biglab.test/a").unwrap(), r#"secure.test 8 Some("a@b")"#);
        for direct in ["http://biglab.test/a", "https://lab.test/a", "https://files.lab.test/a"] {
            assert_eq!(of(direct), None, "{direct}");
        }
    }

    #[test]
    fn a_file_address_is_copied_whole() {
        let (folder, contents) = (tempfile::tempdir().unwrap(), vec![7; 3 * CHUNK_BYTES as usize + 1]);
        let (url, copy) = (format!("file://{}/a%20b", folder.path().display()), folder.path().join("copy"));
        assert_eq!(download(&url, &copy).unwrap_err().kind(), ErrorKind::Io);
        std::fs::write(folder.path().join("a b"), &contents).unwrap();
        download(&url, &copy).unwrap();
        assert!(std::fs::read(copy).unwrap() == contents);
    }

    #[test]
    fn a_wait_for_a_silent_source_can_be_interrupted() {
        let folder = tempfile::tempdir().unwrap();
        let (pipe, copy) = (folder.path().join("pipe"), folder.path().join("copy"));
        rustix::fs::mkfifoat(rustix::fs::CWD, &pipe, rustix::fs::Mode::RWXU).unwrap();
        let _silent = File::options().read(true).write(true).open(&pipe).unwrap();
        let outcome =
            interrupt::interruptible(|| true, || download(&format!("file://{}", pipe.display()), &copy));
        assert_eq!(outcome, Err(interrupt::error()));
    }
}
