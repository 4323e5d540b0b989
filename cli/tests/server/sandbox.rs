//! What a server's compilers and its clients' programs can reach.

use optgym::Env;

use crate::*;

const SECRET: &str = "a_secret_of_the_operator";

/// The sandbox has a `/tmp` of its own in any case, so secrets lie elsewhere. The checkout may be in `/tmp`.
fn private_folder() -> tempfile::TempDir {
    tempfile::tempdir_in("/var/tmp").unwrap()
}

#[test]
fn a_server_does_not_start_without_a_sandbox_unless_told_to() {
    let folder = Folder::new();
    let serve = || {
        let mut command = folder.optgym(&["serve", "--env=example-v0", "--listen=0"]);
        command.env("PATH", folder.path());
        command
    };
    assert_fails(
        &mut serve(),
        "a server needs a sandbox, unless it is given --no-sandbox: bwrap was not found",
    );
    assert!(Served::from(serve().arg("--no-sandbox")).terminate());
}

/// Whether the secret is in what `observation` gives for `benchmark`, or in the error.
fn leaks(server: &Served, benchmark: &Benchmark, observation: &str) -> bool {
    let seen = server.client().observation(observation).build().unwrap().reset_to(benchmark);
    let bytes = match seen {
        Ok(optgym::Value::String(text)) => text.into_bytes(),
        Ok(other) => other.try_into().unwrap(),
        Err(error) => error.to_string().into_bytes(),
    };
    String::from_utf8_lossy(&bytes).contains(SECRET)
}

#[test]
fn include_and_incbin_reach_only_the_toolchain_and_the_bundle() {
    let (folder, private) = (Folder::new(), private_folder());
    let secret = private.path().join("secret.h");
    std::fs::write(&secret, format!("int {SECRET} = 1;\n")).unwrap();
    let included = source(&format!("#include {secret:?}\n"), |_| {});
    let embedded = source(&format!("__asm__({:?});", format!(".incbin {secret:?}")), |_| {});
    let honest = source("#include <stdio.h>\n#include \"own.h\"", |bundle| {
        bundle.files.insert("own.h".into(), format!("int {SECRET} = 1;").into());
    });
    let exposed = format!("--sandbox-path={}", private.path().display());
    for (id, object) in [("llvm-v0", "Object"), ("gcc-v0", "obj")] {
        for (switch, can_read) in [("--allow-programs", false), (&exposed, true), ("--no-sandbox", true)] {
            let server = Served::new(&folder, &["--env", id, switch]);
            let seen = [&included, &embedded, &honest].map(|benchmark| leaks(&server, benchmark, object));
            assert_eq!(seen, [can_read, can_read, true], "{id} {switch}");
            // LLVM's workers share the server's process ids, and so its /proc.
            let roundabout = format!(".incbin \"/proc/{}/root{}\"", server.child.id(), secret.display());
            let roundabout = source(&format!("__asm__({roundabout:?});"), |_| {});
            assert_eq!(leaks(&server, &roundabout, object), switch == "--no-sandbox", "{id} {switch}");
        }
    }
}

#[test]
fn a_kernel_can_include_no_more_than_a_program_can() {
    let (folder, private) = (Folder::new(), private_folder());
    let secret = private.path().join("secret.h");
    std::fs::write(&secret, format!("#error {SECRET}\n")).unwrap();
    let kernel = format!("#include {secret:?}\nkernel void k(global int *a) {{ a[0] = 1; }}\n");
    // glslang takes every path to be relative.
    let up = format!("{}{}", "../".repeat(20), secret.display());
    let shader = format!("#version 450\n#extension GL_GOOGLE_include_directive : require\n#include {up:?}\n");
    let embedding = format!(
        "__asm__({:?});\nkernel void k(global int *a) {{ a[0] = 1; }}\n",
        format!(".section .rodata\n.incbin {secret:?}\n.text")
    );
    let cases = [
        ("gpu-codegen-v0", "a.cl", &embedding, "code_object"),
        ("opencl-v0", "a.cl", &kernel, "log"),
        ("gpu-codegen-v0", "a.cl", &kernel, "ir"),
        ("spirv-v0", "a.comp", &shader, "valid"),
    ];
    for (id, file, text, observation) in cases {
        let benchmark = Benchmark::from_bundle("a", &Bundle::of_file(file, text.clone()));
        for extra in [None, Some("--no-sandbox")] {
            let args: Vec<_> = ["--env", id, "--allow-programs"].into_iter().chain(extra).collect();
            assert_eq!(leaks(&Served::new(&folder, &args), &benchmark, observation), extra.is_some(), "{id}");
        }
    }
}

#[test]
fn workers_and_programs_see_neither_the_operators_files_nor_variables() {
    let (folder, file) = (Folder::new(), data("formats/identity.ll").canonicalize().unwrap());
    let mut command = folder.optgym(&["serve", "--listen=0", "--allow-programs", "--option=run=direct"]);
    let server = Served::from(command.env("PRIVATE", SECRET));
    let program = format!("int access(const char *, int); int main() {{ return access({file:?}, 0) == 0; }}");
    let mut env = server.start(source(&program, |_| {}));
    env.step("-sroa").and_then(|_| env.observe("Runtime")).unwrap();

    let worker = format!("/proc/{}", env.send_parameter("llvm.get_worker_pid", "").unwrap());
    let exists =
        |path: &std::path::Path| std::fs::exists(format!("{worker}/root{}", path.display())).unwrap();
    assert!(exists("/usr/bin".as_ref()) && !exists(&file));
    for (pid, name) in descendants(server.child.id()) {
        let variables = std::fs::read(format!("/proc/{pid}/environ")).unwrap_or_default();
        assert!(!String::from_utf8_lossy(&variables).contains(SECRET), "{name}");
    }
}

/// Reports as bits whether it can read `READ`, write `WRITE` and connect to `PORT`.
const PROBE: &str = "#include <arpa/inet.h>\n#include <stdio.h>\n\
    int main() {\n\
      struct sockaddr_in at = {AF_INET, htons(PORT), {htonl(INADDR_LOOPBACK)}};\n\
      int connects = !connect(socket(AF_INET, SOCK_STREAM, 0), (struct sockaddr *)&at, sizeof at);\n\
      return 64 + !!fopen(READ, \"r\") + 2 * !!fopen(WRITE, \"w\") + 4 * connects;\n\
    }\n";

#[test]
fn a_program_can_neither_read_nor_write_nor_connect() {
    let (folder, private) = (Folder::new(), private_folder());
    let (read, write) = (private.path().join("read"), private.path().join("write"));
    std::fs::write(&read, SECRET).unwrap();
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    let text = format!("#define READ {read:?}\n#define WRITE {write:?}\n#define PORT {port}\n{PROBE}");
    stdout(Command::new("cc").arg(folder.write("probe.c", &text)).arg("-o").arg(folder.join("probe")));
    let host = Bundle::of_file("probe", std::fs::read(folder.join("probe")).unwrap());
    let cases = [
        ("llvm-v0", source(&text, |_| {}), "Runtime"),
        ("gcc-v0", source(&text, |_| {}), "runtime"),
        ("opencl-v0", Benchmark::from_bundle("probe", &host), "runtime"),
    ];
    let exposed = format!("--sandbox-path={}", private.path().display());
    for (id, benchmark, observation) in cases {
        for (switch, status) in [("--allow-flags", 64), (&exposed, 65), ("--no-sandbox", 71)] {
            let server =
                Served::new(&folder, &["--env", id, "--allow-programs", "--option=run=direct", switch]);
            let error = server.start(&benchmark).observe(observation).unwrap_err();
            assert!(error.to_string().contains(&format!("status {status}")), "{id} {switch}: {error}");
        }
    }
}
