//! The cache and saved results, after a kill in mid-write, damage, and a full disk.

use std::os::unix::process::ExitStatusExt;

use crate::*;

const SEARCH: [&str; 6] =
    ["search", "--env=example-v0", "example-v0/foo", "example-v0/bar", "--steps=20", "--save=out/r.json"];

/// `command`, run by `wrapper`.
fn under(wrapper: &[&str], command: &Command) -> Command {
    let mut outer = Command::new(wrapper[0]);
    outer.args(&wrapper[1..]).arg(command.get_program()).args(command.get_args());
    outer.envs(command.get_envs().map(|(name, value)| (name, value.unwrap())));
    outer.current_dir(command.get_current_dir().unwrap());
    outer
}

/// The kernel kills the command as it writes the byte after these.
fn kill_after(bytes: usize, command: &Command) {
    let status =
        under(&["prlimit", "--core=0", &format!("--fsize={bytes}")], command).output().unwrap().status;
    assert_eq!(status.signal(), Some(Signal::XFSZ.as_raw()));
}

/// Runs `script`, in which `"$@"` is the command, with a file system of 64 KiB at `folder`.
fn on_small_disk(folder: &str, script: &str, command: &Command) -> String {
    let script =
        format!("mkdir -p {folder} && mount -t tmpfs -o size=64k none {folder} && {{ {script}; }} 2>&1");
    stdout(&mut under(&["unshare", "--map-root-user", "--mount", "sh", "-c", &script, "sh"], command))
}

/// The command that installs an archive of one file, of 100,000 bytes, as `blas-v0`.
fn installer(folder: &Folder) -> impl Fn() -> Command {
    folder.write("tree/blas-v0/1.bc", "0123456789".repeat(10_000));
    stdout(Command::new("tar").args(["-czf", "a.tgz", "-C", "tree", "blas-v0"]).current_dir(folder.path()));
    let sha256 = stdout(Command::new("sha256sum").arg(folder.join("a.tgz")));
    move || folder.optgym(&["datasets", "blas-v0", "--install", "--archive=a.tgz", "--sha256", &sha256[..64]])
}

fn installed(folder: &Folder) -> Vec<String> {
    let mut names = entries(folder, "cache/datasets");
    names.retain(|name| !name.starts_with('.'));
    names
}

#[test]
fn an_install_that_is_killed_or_damaged_is_made_again() {
    let folder = Folder::new();
    let install = installer(&folder);
    kill_after(50_000, &install());
    assert_eq!(installed(&folder), [""; 0]);
    stdout(&mut install());
    assert!(!entries(&folder, "cache/datasets").iter().any(|name| name.ends_with("partial")));

    let file = format!("cache/datasets/{}/blas-v0/1.bc", installed(&folder)[0]);
    let whole = folder.read(&file);
    assert!(!stderr(&install().output().unwrap()).contains("damaged"));
    folder.write(&file, whole.replacen('5', "6", 1));
    assert!(stderr(&install().output().unwrap()).contains("is damaged"));
    assert!(folder.read(&file) == whole && whole.len() == 100_000);
}

#[test]
fn an_install_stays_within_the_limits_and_the_disk() {
    let folder = Folder::new();
    let install = installer(&folder);
    let said = on_small_disk("cache", r#""$@"; echo status $?; du -sk cache"#, &install());
    assert!(said.contains("No space left") && said.ends_with("status 1\n0\tcache\n"), "{said}");

    let limited = |limits: &str| {
        let mut command = install();
        command.env("OPTGYM_LIMITS", limits);
        command
    };
    assert_fails(&mut limited("archive_size=90K,archive_growth=2"), "over the limit archive_growth=2");
    assert_fails(&mut limited("disk_cache=90K"), "over the limit disk_cache=90K");
    folder.write("cache/models/other/file", "");
    folder.write("cache/models/.other.seal", "optgym-seal 1 200000 0\n");
    assert_fails(&mut limited("disk_cache=299999"), "would hold 300000 bytes");
    assert_eq!(installed(&folder), [""; 0]);
    stdout(&mut limited("disk_cache=300000,archive_size=200K,archive_growth=2"));
}

#[test]
fn a_seal_in_format_1_keeps_opening() {
    let folder = Folder::new();
    stdout(&mut installer(&folder)());
    let seal = folder.read(&format!("cache/datasets/.{}.seal", installed(&folder)[0]));
    assert_eq!(seal, std::fs::read_to_string(data("formats/install-1.seal")).unwrap());
}

#[test]
fn saved_results_outlast_a_kill_in_mid_write_and_a_full_disk() {
    let folder = Folder::new();
    let single = [&SEARCH[..3], &SEARCH[4..]].concat();
    folder.write("out/r.json", "");
    stdout(&mut folder.optgym(&single));
    let saved = folder.read("out/r.json");
    kill_after(100, &folder.optgym(&single));
    assert_eq!((folder.read("out/r.json"), entries(&folder, "out")), (saved.clone(), vec!["r.json".into()]));

    folder.write("old.json", &saved);
    let script =
        r#"cp old.json out/r.json; cat /dev/zero >out/filler; "$@"; cmp old.json out/r.json && ls -A out"#;
    let said = on_small_disk("out", script, &folder.optgym(&single));
    assert!(
        said.contains("cannot write out/r.json: No space left") && said.ends_with("filler\nr.json\n"),
        "{said}"
    );
}

#[test]
fn a_run_resumes_from_what_is_whole_in_a_damaged_file() {
    let folder = Folder::new();
    folder.write("out/r.json", "");
    stdout(&mut folder.optgym(&SEARCH));
    let damaged = folder.read("out/r.json").replacen("\"benchmark\"", "\0\0\0\0", 1);
    folder.write("out/r.json", &damaged);
    let said = stderr(&folder.optgym(&SEARCH).arg("--resume").output().unwrap());
    assert_eq!(said.matches("from the earlier run").count(), 1, "{said}");
    assert_eq!(optgym::search::SearchResult::load_all(folder.join("out/r.json")).unwrap().len(), 2);
    assert_eq!(folder.read("out/r.json.old"), damaged);
}

#[test]
fn a_reader_never_sees_half_of_a_file_that_many_are_replacing() {
    let folder = Folder::new();
    let path = folder.write("file", [0; 1 << 16]);
    std::thread::scope(|scope| {
        for writer in 1..=8 {
            let path = &path;
            scope.spawn(move || {
                for _ in 0..10 {
                    optgym_service::replace_file(path, [writer; 1 << 16]).unwrap();
                    let seen = std::fs::read(path).unwrap();
                    assert!(seen == [seen[0]; 1 << 16]);
                }
            });
        }
    });
    assert_eq!(entries(&folder, ""), ["file"]);
}

#[test]
fn a_full_cache_costs_gcc_only_time() {
    let folder = Folder::new();
    let script = r#"cat /dev/zero >cache/filler; "$@" | tail -1 && ls -A cache/gcc"#;
    let said = on_small_disk("cache", script, &folder.optgym(&["spaces", "--env=gcc-v0"]));
    assert!(said.contains("were not cached") && said.ends_with("runtime\n"), "{said}");
}
