//! Tokens and TLS.

use optgym::Env;

use crate::*;

const TOKEN: &str = "a-token-for-these-tests";
const RUN: [&str; 4] = ["run", "example-v0/foo", "--action=a", "--address"];

#[test]
fn beyond_loopback_a_server_needs_a_token() {
    let folder = Folder::new();
    // The namespace has no interface but loopback, so nothing could reach these even if they started.
    let isolated = |listen: &str| {
        let mut command = Command::new("unshare");
        command.args(["--map-root-user", "--net", env!("CARGO_BIN_EXE_optgym"), "serve", "--env=example-v0"]);
        command
            .args(["--no-sandbox", "--listen", listen])
            .current_dir(folder.path())
            .env_remove("OPTGYM_TOKEN");
        command
    };
    for listen in ["0.0.0.0:0", "[::]:0"] {
        assert_fails(&mut isolated(listen), "it needs a token");
    }
    assert_fails(isolated("0.0.0.0:0").env("OPTGYM_TOKEN", ""), "at least 16 characters");
    assert!(Served::from(isolated("0.0.0.0:0").env("OPTGYM_TOKEN", TOKEN)).terminate());
}

#[test]
fn only_the_token_gets_in() {
    let folder = Folder::new();
    folder.write("le jeton é", format!("\u{feff}{TOKEN}\r\n"));
    let server = Served::new(&folder, &["--env=example-v0", "--token-file=le jeton é"]);
    for builder in
        [server.client(), server.client().token(&TOKEN[1..]), server.client().token(format!("{TOKEN}x"))]
    {
        assert_refused(builder.build(), ErrorKind::PermissionDenied, "OPTGYM_TOKEN");
    }
    started(server.client().token(TOKEN), "example-v0/foo").step(0).unwrap();
    assert_fails(folder.optgym(&RUN).arg(&server.address), "the token is missing or wrong");
    stdout(folder.optgym(&RUN).arg(&server.address).env("OPTGYM_TOKEN", TOKEN));

    let page = format!("http://{}/metrics", server.address);
    assert!(stderr(&curl().arg(&page).output().unwrap()).contains("401"));
    assert!(
        stdout(curl().args(["--oauth2-bearer", TOKEN, &page])).contains("optgym_refused_tokens_total 5\n")
    );

    folder.write("utf-16", TOKEN.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>());
    assert_fails(&mut folder.optgym(&["serve", "--listen=0", "--token-file=utf-16"]), "utf-16: a token is");
}

#[test]
fn what_a_browser_can_send_is_not_a_call() {
    let folder = Folder::new();
    let server = Served::new(&folder, &["--env=example-v0"]);
    let (empty_message, method) =
        (folder.write("empty", [0; 5]), "compiler_gym.CompilerGymService/GetSpaces");
    let cases = [
        ("--http1.1", "text/plain", 0.0),
        ("--http1.1", "application/grpc", 0.0),
        ("--http2-prior-knowledge", "text/plain", 0.0),
        ("--http2-prior-knowledge", "application/grpc", 1.0),
    ];
    for (version, kind, calls) in cases {
        let mut post = curl();
        post.args([version, "--header", &format!("content-type: {kind}"), "--data-binary"]);
        post.arg(format!("@{}", empty_message.display())).arg(format!("http://{}/{method}", server.address));
        post.output().unwrap();
        assert_eq!(
            server.metric(r#"optgym_call_seconds_count{call="GetSpaces"}"#),
            calls,
            "{version} {kind}"
        );
    }
}

/// Writes `NAME.pem` and `NAME.key` for loopback, as the manual says to.
fn certificate(folder: &Folder, name: &str) {
    let args = format!(
        "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=optgym -out {name}.pem \
         -keyout {name}.key -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE"
    );
    stdout(Command::new("openssl").args(args.split_whitespace()).current_dir(folder.path()));
}

#[test]
fn tls_is_checked_against_the_certificates_that_the_client_trusts() {
    let folder = Folder::new();
    ["ours", "other"].iter().for_each(|name| certificate(&folder, name));
    for file in ["ours.pem", "ours.key"] {
        folder.write(
            &format!("windows-{file}"),
            format!("\u{feff}{}", folder.read(file).replace('\n', "\r\n")),
        );
    }
    let serve = |certificate: &str, key: &str| {
        let mut command = folder.optgym(&["serve", "--env=example-v0", "--listen=0"]);
        command.args(["--tls-cert", certificate, "--tls-key", key]).env("OPTGYM_TOKEN", TOKEN);
        command
    };
    assert_fails(&mut serve("ours.pem", "other.key"), "are not a certificate and its key");
    let server = Served::from(&mut serve("windows-ours.pem", "windows-ours.key"));
    let (client, plain) = (server.client().token(TOKEN), server.address.strip_prefix("tls:").unwrap());

    started(client.clone().tls_ca(folder.join("windows-ours.pem")), "example-v0/foo").step(0).unwrap();
    assert_refused(client.tls_ca(folder.join("other.pem")).build(), ErrorKind::Transport, "certificate");
    assert_refused(optgym::connect(plain).token(TOKEN).build(), ErrorKind::Transport, plain);
    let unencrypted = optgym::connect(plain).tls_ca(folder.join("ours.pem"));
    assert_refused(unencrypted.build(), ErrorKind::InvalidArgument, "would not use TLS");
    let variables = [("OPTGYM_TOKEN", TOKEN), ("OPTGYM_TLS_CA", "ours.pem")];
    stdout(folder.optgym(&RUN).arg(&server.address).envs(variables));

    let mut scrape = curl();
    scrape.args(["--oauth2-bearer", TOKEN, "--cacert"]).arg(folder.join("ours.pem"));
    assert!(stdout(scrape.arg(format!("https://{plain}/metrics"))).contains("optgym_steps_total 2\n"));
}

#[test]
fn metrics_are_served_under_tls_in_every_version_of_http() {
    let folder = Folder::new();
    certificate(&folder, "ours");
    folder.write("token", TOKEN);
    let args = ["--env=example-v0", "--tls-cert=ours.pem", "--tls-key=ours.key", "--token-file=token"];
    let server = Served::new(&folder, &args);
    let address = server.address.strip_prefix("tls:").unwrap();
    // A client that never starts its handshake holds up neither the others nor the shutdown.
    let _silent = std::net::TcpStream::connect(address).unwrap();
    for (flag, version) in [("--http1.1", "1.1"), ("--http1.0", "1"), ("--no-alpn", "1.1"), ("--http2", "2")]
    {
        let mut scrape = curl();
        scrape.args([flag, "--write-out", "%{http_version}", &format!("https://{address}/metrics")]);
        scrape.arg("--cacert").arg(folder.join("ours.pem"));
        assert!(stderr(&scrape.output().unwrap()).contains("401"), "{flag}");
        let page = stdout(scrape.args(["--oauth2-bearer", TOKEN]));
        assert!(page.contains("optgym_sessions 0\n") && page.ends_with(&format!("\n{version}")), "{page}");
    }
    assert!(server.terminate());
}
