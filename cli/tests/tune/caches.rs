//! Under a compiler cache, a build gives what it would without.

use super::*;

/// Recipes of each kind in turn, then none again. The first build fills the cache with stock objects.
fn check(cached: &str, is_hit: impl Fn(&Project) -> bool, around: impl Fn(&str) -> String) {
    let project = Project::new(
        &clang(),
        "for name in main board frame filter; do {CC} -Oz -c $name.c -o $name.o; done; {CC} *.o -o app",
        "app",
    );
    project.sh("mkdir ../bin; ln -s \"$(command -v optgym)\" ../bin/optgym-cc; touch -d yesterday *");
    let build = |compiler: &str| {
        let said = project.sh(&format!(
            "PATH=\"$PWD/../bin:$PATH\"; {} 2>&1",
            around(&project.build.replace("{CC}", compiler))
        ));
        assert_eq!(said, "");
        project.bytes("app")
    };
    let (mut seen, cached) = (Vec::new(), cached.replace("CLANG", &clang()));
    let mut compare = |what: &str| {
        let (with, without) = (build(&cached), build(&format!("optgym cc {}", clang())));
        assert!(with == without, "{what}: the cache has given a stale object");
        assert!(what == "no recipe" || !seen.contains(&with), "{what} changes nothing");
        seen.push(with);
    };
    compare("no recipe");
    project.set_recipe("passes = 'Oz-least-inlining'\ncompile = '-flto'");
    compare("a new recipe");
    project.edit(RECIPE, "-flto", "-flto -fno-asynchronous-unwind-tables");
    compare("other choices");
    let target = stdout(Command::new(clang()).arg("-dumpmachine"));
    project.set_recipe(&format!(
        "flags_only = '{}'\ncompile = '-fno-asynchronous-unwind-tables'",
        target.trim()
    ));
    compare("flags alone");
    project
        .sh(&format!("rm {RECIPE}; OPTGYM_COMMANDS=\"$PWD/../db.json\" optgym cc -Oz -c frame.c -o frame.o"));
    project.sh(&format!(
        "optgym search ../db.json --objective ObjectTextSizeBytes --steps 12 --recipe {RECIPE}"
    ));
    compare("an entry for a source");
    project.sh(&format!("rm {RECIPE}"));
    compare("no recipe");
    assert!(is_hit(&project), "the cache was never used");
}

#[test]
fn ccache_in_either_order() {
    let is_hit = |project: &Project| {
        project
            .sh("ccache --print-stats")
            .lines()
            .any(|line| line.contains("_cache_hit") && !line.ends_with("\t0"))
    };
    for cached in ["ccache optgym cc CLANG", "optgym cc ccache CLANG"] {
        check(cached, is_hit, |build| format!("({build})"));
    }
}

#[test]
#[ignore = "slow"]
fn sccache_in_either_order() {
    // It caches nothing for a command of several words.
    for (cached, hits) in
        [("sccache optgym-cc", true), ("optgym cc sccache CLANG", true), ("sccache optgym cc CLANG", false)]
    {
        // Each build has a server of its own, which would otherwise outlive the test. On a busy machine
        // `--start-server` can time out, so the server is started directly.
        let around = |build: &str| {
            let port = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
            format!(
                "export SCCACHE_SERVER_PORT={port} SCCACHE_DIR=\"$PWD/../sccache\"; \
                 SCCACHE_START_SERVER=1 SCCACHE_NO_DAEMON=1 sccache >/dev/null & \
                 until ss -Hltn 'sport = {port}' | grep -q .; do kill -0 $!; sleep 0.05; done; \
                 trap 'sccache --stop-server >>../counts' EXIT; ({build})"
            )
        };
        check(
            cached,
            |project| !hits || !project.sh("grep 'Cache hits' ../counts | grep -v ' 0$' || true").is_empty(),
            around,
        );
    }
}
