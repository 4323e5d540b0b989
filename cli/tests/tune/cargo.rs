//! A cargo build, whose choices go in cargo's own configuration.

use super::*;

const CONFIGURATION: &str = ".cargo/config.toml";
const OWN: &str = "[alias]\r\nsmall = \"build --release\"\r\n";

fn tuning(project: &Project, args: &[&str]) -> Command {
    let mut command = project.command("optgym");
    command.args(["tune", "--json", "--artifact", project.artifact]).args(args).args([
        "--",
        "cargo",
        "build",
        "--release",
        "--offline",
    ]);
    command.env_remove("RUSTFLAGS").env_remove("CARGO_ENCODED_RUSTFLAGS");
    command
}

#[test]
#[ignore = "slow"]
fn a_cargo_build_gets_a_profile_that_moves_with_the_project() {
    let project = Project::new("", "cargo build --quiet --release --offline", "target/release/app");
    project.write("Cargo.toml", "[package]\nname = 'app'\nedition = '2021'\n[workspace]\n");
    project.write("src/main.rs", "fn main() { println!(\"{}\", std::env::args().count()); }\n");
    // The workload waits longer for a build that has no profile.
    project.edit("src/main.rs", "args().count()", "args().count(), cfg!(optgym_profile)");
    project.edit("src/main.rs", "\"{}\"", "\"{} {}\"");
    let run = "out=$({}) && case $out in *true) sleep 0.01;; *) sleep 0.1;; esac && echo ${out% *}";
    let args = ["--objective=speed", "--steps=6", "--run", run];
    let result: Value = serde_json::from_str(&stdout(&mut tuning(&project, &args))).unwrap();
    assert!(result["speedup"].as_f64() > Some(1.0), "{result}");
    assert!(!project.read(CONFIGURATION).contains("café"));
    project.sh("rm -r target; cp -a . ../moved; cd ../moved; cargo build --quiet --release --offline");
    // rustc lists the files that it has read.
    assert_has(&project.sh("cat ../moved/target/release/deps/app-*.d"), &["moved/", "default.profdata"]);
}

#[test]
fn a_cargo_build_is_tuned_and_then_needs_no_optgym() {
    let project = Project::new("", "cargo build --quiet --release --offline", "target/release/app");
    project.write("Cargo.toml", "[package]\nname = 'app'\nedition = '2021'\n[workspace]\n");
    project.write("src/main.rs", "fn main() { println!(\"{}\", std::env::args().count()); }\n");
    project.write(CONFIGURATION, OWN);
    let tune = |args: &[&str]| serde_json::from_str::<Value>(&stdout(&mut tuning(&project, args))).unwrap();
    assert_has(
        &refusal(&tuning(&project, &["--test=false"]).output().unwrap()),
        &["the test fails on the stock build"],
    );
    let stock = project.size();

    let first = tune(&["--steps=1", "--test", "test $({} a) = 2"]);
    assert!(
        figure(&first, "stock") == stock && figure(&first, "best") < stock && first["validated"] == true,
        "{first}"
    );
    assert!(project.read(CONFIGURATION).starts_with(OWN));
    project.sh("rm -r target");
    assert_eq!(project.build_stock(), figure(&first, "best"));
    assert_eq!(tune(&["--check"])["validated"], true);

    // A later run that fails has measured the stock build, and leaves the settings as they were.
    let settings = project.read(CONFIGURATION);
    assert_has(&refusal(&tuning(&project, &["--test=false"]).output().unwrap()), &["stock build"]);
    assert_eq!((project.size(), project.read(CONFIGURATION)), (stock, settings));
    project.write(CONFIGURATION, OWN);
    assert_has(&refusal(&tuning(&project, &["--check"]).output().unwrap()), &["does not have its settings"]);
}
