//! The user's test, and what a search leaves in the user's tree.

use std::process::Stdio;

use rustix::process::Signal;

use super::support::{eventually, signal};
use super::*;

#[test]
fn a_choice_that_fails_the_test_is_banned_and_stays_so() {
    for project in [Project::gcc(""), Project::clang("")] {
        // LTO inlines this function, and the test stands for something that needs it.
        let test = format!("{ON_ARM} && nm {{}} | grep -q 'T filter_reset'");
        let result = project.tune(&["--steps=30", "--test", &test]);
        assert_eq!(result["banned"], serde_json::json!(["-flto in compile"]));
        assert!(
            result["validated"] == true && figure(&result, "best") < figure(&result, "stock"),
            "{result}"
        );
        project.assert_passes(&test);
        assert_eq!(project.tune(&["--steps=4", "--test", ON_ARM])["banned"], result["banned"]);
        project.assert_passes(&test);
    }
}

#[test]
fn a_test_that_does_not_run_the_artifact_validates_nothing() {
    let project = Project::gcc("");
    project.build_stock();
    project.sh("cp app.elf old.elf");
    for test in ["test -s {}", "qemu-arm old.elf"] {
        let result = project.tune(&["--steps=2", "--test", test]);
        assert_eq!(result["validated"], false);
        assert_has(&result["not_validated_because"].to_string(), &["traps"]);
        assert!(!project.read(RECIPE).contains("validated"));
    }
    assert_has(&project.tune(&["--steps=2"])["not_validated_because"].to_string(), &["no test"]);
}

#[test]
fn a_killed_search_leaves_no_candidate_in_the_artifacts_place() {
    let project = Project::gcc("");
    project.build_stock();
    project.sh("cp app.elf ../stock.elf");
    let (files, stock) = (project.sh("ls -A"), project.bytes("app.elf"));
    let test = "qemu-arm app.elf && if ! cmp -s app.elf ../stock.elf && test $(size app.elf | awk 'NR == 2 { print $1 }') -lt \
        $(size ../stock.elf | awk 'NR == 2 { print $1 }'); then touch ../waiting; sleep 60; fi";
    let mut child = project.tuning(&["--test", test]).stderr(Stdio::null()).spawn().unwrap();
    eventually("a candidate is tested", || project.path("../waiting").exists());
    assert!(project.bytes("app.elf") != stock);
    child.kill().and_then(|()| child.wait()).unwrap();
    eventually("the artifact is back", || project.sh("ls -A") == files && project.bytes("app.elf") == stock);
}

#[test]
fn an_interrupted_search_builds_its_best_and_the_next_goes_on_from_that() {
    let project = Project::clang("");
    let child = project
        .tuning(&["--time=10m", "--test", ON_ARM])
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    eventually("there is a recipe", || project.path(RECIPE).exists());
    signal(child.id(), Signal::INT);
    let first: Value = serde_json::from_slice(&child.wait_with_output().unwrap().stdout).unwrap();
    assert!(first["stopped"] == "interrupted" && first["validated"] == true, "{first}");
    assert!(project.size() == figure(&first, "best") && project.size() < figure(&first, "stock"));

    let longer = project.tune(&["--steps=40"]);
    let shortest = project.tune(&["--steps=1"]);
    assert_eq!(shortest["stock"], first["stock"]);
    assert!(
        figure(&shortest, "best") <= figure(&longer, "best")
            && figure(&longer, "best") < figure(&first, "best")
    );
    assert_eq!(project.sh("ls ../tmp"), "");
}

#[test]
fn a_real_build_that_fails_its_test_is_taken_back() {
    let project = Project::gcc("");
    let stock = project.build_stock();
    // It passes on a candidate, which is elsewhere, and in the project only on the stock artifact.
    let test =
        format!("{ON_ARM} && case {{}} in *scratch*) ;; *) nm app.elf | grep -q 'T filter_reset';; esac");
    assert_has(
        &project.refusal(&["--steps=2", "--test", &test]),
        &["the test fails on the build with the recipe"],
    );
    assert!(!project.path(RECIPE).exists() && project.size() == stock);
}

#[test]
fn the_report_has_the_figures_and_keeps_text_as_text() {
    let project = Project::gcc("");
    let test = format!("{ON_ARM} # <script>");
    let result = project.tune(&["--steps=2", "--test", &test, "--report=page.html"]);
    let page = project.read("page.html");
    let heading = format!("<h1>app.elf: from {} to {} bytes", result["stock"], result["best"]);
    assert_has(&page.replace(',', ""), &[&heading, ".text", "filter_add", "&lt;script&gt;", "Advice"]);
    assert!(!page.contains("<script>"));
    let counted = result["sections"].as_array().unwrap().iter().filter(|section| section["counts"] == true);
    assert_eq!(counted.map(|section| figure(section, "best")).sum::<u64>(), project.size());
}
