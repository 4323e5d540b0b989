use std::io::BufRead;
use std::process::{Command, Stdio};

use optgym::{Benchmark, Env, ErrorKind, Verdict};
use rustix::process::Signal;

use super::*;

fn calls() -> Benchmark {
    Benchmark::from_bytes("calls.c", CALLS)
}

#[test]
fn both_conform() {
    let more = format!("{CALLS} int last(int x) {{ return first(x) + first(clamp(x)) + first(mix(x, 1)); }}");
    assert_conforms("inline-v0", &[], "decision", &Benchmark::from_bytes("calls.c", more));
    assert_conforms("regalloc-v0", &[], "decision", &Benchmark::load("builtin-v0/base64").unwrap());
}

#[test]
fn the_defaults_choices_give_the_object_of_stock_opt_and_llc() {
    let folder = Folder::new();
    for name in ["json.c", "inventory.cpp"] {
        let front_end = ["-Oz", "-Xclang", "-disable-llvm-passes", "-emit-llvm", "-c", "-o", "a.bc"];
        stdout(folder.tool("clang").args(front_end).arg(program(name)));
        stdout(folder.tool("opt").args(["-passes=default<Oz>", "a.bc", "-o", "b.bc"]));
        stdout(folder.tool("llc").args(["-relocation-model=pic", "-filetype=obj", "b.bc", "-o", "b.o"]));

        let mut env = started(optgym::make("inline-v0"), program(name));
        let actions = play(&mut env, default);
        assert!(actions.contains(&0.into()) && actions.contains(&1.into()), "{name}");
        assert_eq!(size(&mut env), folder.text_size("b.o"), "{name}");
        assert_eq!(env.score("ObjectTextSizeOzSaving").unwrap().value, 0.0);
    }
}

#[test]
fn each_call_comes_with_its_names_its_features_and_the_default() {
    let (mut env, mut seen) = (started(optgym::make("inline-v0"), calls()), Vec::new());
    let names: Vec<String> = env.observe_as("feature_names").unwrap();
    play(&mut env, |env| {
        let [caller, callee, by_name, vector] = ["caller", "callee", "features_dict", "features"]
            .map(|name| env.observe(name).unwrap().to_json());
        assert_eq!(json!(names.iter().map(|name| &by_name[name]).collect::<Vec<_>>()), vector);
        // Some versions of LLVM write the default over this feature.
        let has_loop = by_name["callee_basic_block_count"].as_i64().unwrap() > 1;
        seen.push(json!([caller, callee, has_loop, default(env).to_json()]));
        default(env)
    });
    let first = [json!(["first", "clamp", false, 1]), json!(["first", "mix", true, 0])];
    assert_eq!(seen[..2], first);
    assert!(seen.contains(&json!(["main", "clamp", false, 1])), "{seen:?}");
}

#[test]
fn the_reward_comes_at_the_end_and_stock_tools_give_the_same_object() {
    for (id, codegen) in ENVS.into_iter().flat_map(|id| [(id, "llc"), (id, "build")]) {
        let folder = Folder::new();
        let source = folder.write("a b.c", std::fs::read(program("calc.c")).unwrap());
        let mut env =
            started(optgym::make(id).option("codegen", codegen).reward("ObjectTextSizeBytes"), source);
        let mut rewards = Vec::new();
        while !env.is_over() {
            let action = odd(&mut env);
            rewards.push(env.step(action).unwrap().reward);
        }
        let stock: i64 = env.observe_as("ObjectTextSizeOz").unwrap();
        assert_eq!(rewards.pop(), Some((stock - size(&mut env)) as f64));
        assert!(stock != size(&mut env) && rewards.len() > 10 && rewards.iter().all(|&reward| reward == 0.0));
        assert_eq!(env.validate().unwrap(), Verdict::Passed);
        assert_eq!(env.observe("ObjectTextSizeQuick").unwrap(), size(&mut env).into());

        let script: String = env.observe_as("Commands").unwrap();
        stdout(Command::new("sh").args(["-ec", &script]).current_dir(folder.path()));
        let object = std::fs::read(folder.join("tuned.o")).unwrap();
        assert!(object == env.observe_as::<Vec<u8>>("Object").unwrap(), "{id} {codegen}");
    }
}

#[test]
fn a_module_with_no_call_is_over_at_its_reset() {
    for id in ENVS {
        let mut env = started(optgym::make(id), Benchmark::from_bytes("a.c", "int f(int x) { return x; }"));
        assert!(env.is_over());
        assert_eq!(env.observe("ObjectTextSizeOz").unwrap(), size(&mut env).into());
    }
}

#[test]
fn a_masked_eviction_is_refused_and_the_episode_goes_on() {
    let mut env = started(optgym::make("regalloc-v0"), "builtin-v0/base64");
    let masked = env.action_mask().unwrap().unwrap().iter().position(|&is_allowed| !is_allowed).unwrap();
    assert_eq!(env.step(masked).unwrap_err().kind(), ErrorKind::InvalidArgument);
    play(&mut env, default);
    let [own, stock] =
        ["", "Stock"].map(|of| env.observe_as::<i64>(&format!("ExecutedInstructions{of}")).unwrap() as f64);
    assert!((own / stock - 1.0).abs() < 0.1, "{own} {stock}");
}

#[test]
fn a_pinned_call_is_left_to_the_stock_inliner() {
    let text = r#"
        static void *from(void) { return __builtin_return_address(0); }
        static int twice(int x) { return 2 * x; }
        void *f(int *x) { *x = twice(*x); return from(); }"#;
    for (pins, choices) in [("stock", [2, 1]), ("open", [2, 2])] {
        let mut env =
            started(optgym::make("inline-v0").option("pins", pins), Benchmark::from_bytes("a.c", text));
        let mut seen = Vec::new();
        play(&mut env, |env| {
            seen.push(
                env.action_mask().unwrap().unwrap().into_iter().filter(|&is_allowed| is_allowed).count(),
            );
            default(env)
        });
        assert_eq!(seen, choices);
    }
}

/// The live compilers whose command mentions `folder`.
fn compilers_in(folder: &Folder) -> Vec<u32> {
    let is_ours = |pid: &u32| {
        let command =
            String::from_utf8_lossy(&std::fs::read(format!("/proc/{pid}/cmdline")).unwrap_or_default())
                .into_owned();
        command.contains("interactive-channel-base") && command.contains(folder.path().to_str().unwrap())
    };
    let names = std::fs::read_dir("/proc").unwrap().flatten().map(|entry| entry.file_name());
    names.filter_map(|name| name.to_str()?.parse().ok()).filter(is_ours).collect()
}

#[test]
fn a_killed_compiler_is_replaced_and_none_outlives_its_agent() {
    let folder = Folder::new();
    let address = format!("unix:{}", folder.join("socket").display());
    let mut server = folder.optgym(&["serve", "--env", "inline-v0", "--listen", &address]);
    let mut server = server.stdout(Stdio::piped()).spawn().unwrap();
    std::io::BufReader::new(server.stdout.take().unwrap()).lines().next();
    let mut env = started(optgym::connect(&address), calls());
    let (actions, expected) = (play(&mut env, odd), size(&mut env));

    env.reset().unwrap();
    env.step(actions[0].clone()).unwrap();
    assert_eq!(compilers_in(&folder).into_iter().map(|pid| signal(pid, Signal::KILL)).count(), 1);
    env.multistep(actions[1..].to_vec()).unwrap();
    assert_eq!(size(&mut env), expected);

    env.reset().unwrap();
    env.step(actions[0].clone()).unwrap();
    assert_eq!(compilers_in(&folder).len(), 1);
    server.kill().and_then(|()| server.wait()).unwrap();
    eventually("the compiler has ended", || compilers_in(&folder).is_empty());
    // It would wait for its server to come back.
    std::mem::forget(env);
}
