//! What a search for run time has of its own. Each program prints its own "time", so no test depends on a clock.

use std::process::Command;

use optgym::proto::bundle::{Bundle, Run};
use optgym::search::{Budget, Search, SearchResult};
use optgym::{Benchmark, CompilerEnv, Env, ErrorKind, Verdict};

use crate::support::*;

/// A profile shows that `unused` is never called, and the linker puts cold code first.
const FAVOURS_A_PROFILE: &str = r#"#include <stdio.h>
    int unused(int x), _start(void);
    __attribute__((noinline)) static int busy(int n) { int s = 0; while (n--) s += s % 7 ? n : 3; return s; }
    int main(int argc, char **argv) {
        void *volatile cold = unused, *volatile usual = _start;
        printf("%d\n%d\n", busy(5000 + argc), cold < usual ? 1000000 : 2000000);
    }
    int unused(int x) { return x / 7; }
"#;

fn printing_its_time(source: &str) -> Benchmark {
    let mut bundle = Bundle::of_file("a b.c", source.to_owned());
    bundle.run.insert(Run::default()).prints_time = true;
    Benchmark::from_bundle("timed", &bundle)
}

fn with_speed_actions(builder: optgym::EnvBuilder, benchmark: impl optgym::IntoBenchmark) -> CompilerEnv {
    started(builder.parameter("llvm.add_speed_actions", ""), benchmark)
}

#[test]
fn every_speed_action_gives_a_right_program_and_stock_tools_give_its_object() {
    let folder = Folder::new();
    let source = folder.write("a b.c", FAVOURS_A_PROFILE.replace("cold < usual", "cold == usual"));
    let (plain, mut env) = (started(llvm(), &source), with_speed_actions(llvm(), &source));
    let [before, all] = [&plain, &env].map(|env| env.action_space().space.names().unwrap().to_vec());
    assert!(all.starts_with(&before) && all[before.len()] == "-profile");
    // After a profile, LLVM allows only one whole pipeline.
    env.multistep(all[before.len() + 1..].iter().map(String::as_str).chain(["-profile", "-O3"])).unwrap();
    assert_eq!(env.validate().unwrap(), Verdict::Passed);

    let commands: String = env.observe_as("Commands").unwrap();
    stdout(Command::new("sh").args(["-ec", &commands]).current_dir(folder.path()));
    assert!(ir(&mut env).contains("function_entry_count") && commands.contains("-disable-lsr"));
    assert!(env.observe_as::<Vec<u8>>("Object").unwrap() == std::fs::read(folder.join("tuned.o")).unwrap());
    assert_eq!(env.recipe_runs().unwrap(), None);
}

#[test]
fn no_cache_takes_one_code_generators_object_for_anothers() {
    let mut env = with_speed_actions(llvm(), "builtin-v0/calc");
    let mut sizes = |actions: &[&str]| {
        env.reset().and_then(|_| env.multistep(actions.iter().copied())).unwrap();
        ["ObjectTextSizeBytes", "ObjectTextSizeQuick", "TextSizeBytes"]
            .map(|name| env.observe_as::<i64>(name).unwrap())
    };
    let (plain, aligned) = (sizes(&["-O3"]), sizes(&["-llc-align-blocks", "-O3"]));
    assert!(plain.iter().zip(aligned).all(|(plain, aligned)| *plain < aligned), "{plain:?} {aligned:?}");
    assert_eq!(sizes(&["-O3"]), plain);
}

#[test]
fn a_profile_names_the_busy_function_and_needs_leave_to_run_the_program() {
    let benchmark = printing_its_time(FAVOURS_A_PROFILE);
    let mut env = with_speed_actions(llvm(), &benchmark);
    let counts = env.observe("FunctionProfileCounts").unwrap().to_json();
    assert!(counts["busy"].as_i64() > Some(5000) && counts["unused"] == 0, "{counts}");
    env.step("-profile").unwrap();
    let mut forbidden = with_speed_actions(llvm().option("run", "never"), &benchmark);
    assert_eq!(forbidden.step("-profile").unwrap_err().kind(), ErrorKind::Unsupported);
}

#[test]
fn an_offset_moves_the_code_that_is_timed() {
    let source = "#include <stdio.h>\nint main(void) { printf(\"%lu\\n\", (unsigned long)main % 4096); }";
    let mut env = started(llvm(), printing_its_time(source));
    let mut place = |offset| {
        env.send_parameter("llvm.set_code_offset", offset).unwrap();
        (env.observe_as::<Vec<f64>>("Runtime").unwrap()[0] * 1e9).round() as i64
    };
    assert_eq!(place("48") - place("0"), 48);
    assert!(env.send_parameter("llvm.set_code_offset", "-1").is_err());
}

#[test]
fn a_search_takes_a_profile_where_that_pays_and_its_result_replays() {
    let (benchmark, mut search) = (printing_its_time(FAVOURS_A_PROFILE), Search::default());
    (search.objective, search.budget) = (Some("Runtime".into()), Budget::Steps(40));
    let result = search.run(&mut llvm().build().unwrap(), &benchmark, |_| {}).unwrap();
    assert!(result.actions.contains(&"-profile".into()) && result.validated, "{}", result.to_json());
    assert_eq!((result.interval, result.failed_steps), (Some([0.5, 0.5]), 0));

    let saved: SearchResult = serde_json::from_str(&result.to_json()).unwrap();
    let replay = saved.replay(&mut saved.env_builder(None).unwrap().build().unwrap(), &benchmark).unwrap();
    assert_eq!((replay.best, replay.verdict), (result.best, Verdict::Passed));
}
