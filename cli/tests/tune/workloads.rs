//! Workloads that cannot be timed, and settings that do not go together.

use super::speed::hot;
use super::*;

#[test]
fn a_workload_that_cannot_be_timed_gets_a_message_that_says_what_to_do() {
    let project = hot("gcc", "-O2");
    for (run, parts) in [
        ("{} -1", ["fails on the stock build", "status 0", "-1 is negative"]),
        ("{} 9000; sleep 1000", ["did not end within 2.0 s", "make it end", "--time"]),
        ("exit 0", ["too short", " ms", "larger input"]),
        ("{} 9000; echo pid $$", ["something different each time", "\"pid ", "seed"]),
        ("sleep 0.05", ["do not run it", "traps", "`{}`"]),
    ] {
        assert_has(&project.refusal(&["--objective=speed", "--time=5s", "--run", run]), &parts);
        assert!(!project.path(RECIPE).exists());
    }
}

#[test]
fn settings_that_do_not_go_together_are_refused_before_the_build() {
    let project = Project::new("", "touch built", "app");
    for (args, cause) in [
        (&["--objective=speed"][..], "--run"),
        (&["--max-slowdown=5%"], "--run"),
        (&["--objective=speed", "--run=a", "--max-slowdown=5%"], "--objective size"),
        (&["--allow=fast-math"], "--objective speed"),
    ] {
        assert_has(&project.refusal(args), &[cause]);
    }
    assert!(!project.path("built").exists());
}
