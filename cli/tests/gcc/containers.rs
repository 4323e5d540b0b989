//! A GCC that runs in a container.

use super::*;

#[test]
fn an_image_is_run_through_docker() {
    let folder = project();
    std::fs::create_dir(folder.join("bin")).unwrap();
    std::os::unix::fs::symlink(data("gcc/docker"), folder.join("bin/docker")).unwrap();
    let path = format!("{}:{}", folder.join("bin").display(), std::env::var("PATH").unwrap());
    let env = [("PATH", path), ("DOCKER_LOG", folder.join("log").display().to_string())];
    let run = |image: &str, args: &[&str]| {
        let mut command = folder.optgym(&["run", "all.toml", "--env=gcc-v0", "--action=-Os", "--json"]);
        command.args(args).envs(env.clone()).env("OPTGYM_GCC", format!("docker:{image}"));
        command
    };
    let asked = ["--observe=validation", "--observe=command_line", "--observe=obj_hash"];
    let report: Json = serde_json::from_str(&stdout(&mut run("gcc:12", &asked))).unwrap();
    let seen = &report["observations"];
    assert_eq!(seen["validation"]["status"], "passed");
    let line = seen["command_line"].as_str().unwrap();
    assert!(line.starts_with("docker run "));
    stdout(Command::new("sh").args(["-ec", line]).envs(env.clone()).current_dir(folder.path()));
    assert_eq!(seen["obj_hash"], shell(&folder, "md5sum tuned.o")[..32]);

    let late = run("gcc:12", &["--option=timeout=1ms", "--observe=obj"]).output().unwrap();
    assert!(stderr(&late).contains("did not finish") && folder.read("log").contains("rm --force"));
    assert!(stderr(&run("gcc:0", &[]).output().unwrap()).contains("Unable to find image 'gcc:0'"));
}

#[test]
fn a_rootless_container_runs_as_its_root_under_docker_or_podman() {
    let cases = [
        ("docker", &[][..], "--user=1234:1234"),
        ("docker", &["ROOTLESS"], "--user=0:0"),
        ("podman", &["ROOTLESS", "SELINUX"], "--user=0:0"),
    ];
    let folder = project();
    for (at, (client, modes, user)) in cases.into_iter().enumerate() {
        // This PATH has no other client, whatever the machine has.
        let bin = folder.join(&format!("bin-{at}"));
        std::fs::create_dir(&bin).unwrap();
        std::os::unix::fs::symlink(data("gcc/docker"), bin.join(client)).unwrap();
        shell(&folder, &format!("for t in gcc as ld id; do ln -s $(command -v $t) bin-{at}; done"));
        // The tests may run as root, whose number is the same inside and out.
        let as_user = |program: &str, args: &[&str]| {
            let mut command = Command::new("unshare");
            command
                .args(["--map-user=1234", "--map-group=1234", "env"])
                .arg(format!("PATH={}", bin.display()));
            command
                .arg(program)
                .args(args)
                .current_dir(folder.path())
                .env("OPTGYM_CACHE", folder.join("cache"));
            stdout(command.envs(modes.iter().map(|mode| (mode, "1"))).env("DOCKER_LOG", folder.join("log")))
        };
        let run = "run all.toml --env=gcc-v0 --option=gcc=docker:gcc:12 --option=run=direct --json \
            --observe=validation --observe=command_line --observe=obj_hash";
        let report = as_user(env!("CARGO_BIN_EXE_optgym"), &run.split(' ').collect::<Vec<_>>());
        let seen = &serde_json::from_str::<Json>(&report).unwrap()["observations"];
        assert_eq!(seen["validation"]["status"], "passed");
        assert!(folder.read("log").lines().last().unwrap().contains(user), "{modes:?}");
        as_user("/bin/sh", &["-ec", seen["command_line"].as_str().unwrap()]);
        assert_eq!(seen["obj_hash"], shell(&folder, "md5sum tuned.o && rm tuned.o")[..32]);
    }
}
