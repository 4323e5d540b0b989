//! Each way in which a run can end, and each reason for not calling a shader right.

use optgym::ErrorKind;
use optgym_service::Permissions;

use super::*;

#[track_caller]
fn outcome(env: &mut CompilerEnv) -> String {
    env.observe_as("outcome").unwrap()
}

#[track_caller]
fn assert_not_run(env: &mut CompilerEnv, why: &str) {
    let verdict = env.validate().unwrap();
    assert!(matches!(&verdict, Verdict::NotRun(detail) if detail.contains(why)), "{verdict:?}");
}

#[test]
fn a_valid_miscompile_is_wrong_output_and_has_no_run_time() {
    let mut env = started(spirv(), fixture("hash.comp"));
    assert_eq!(outcome(&mut env), "pass");
    assert!(take(&mut env, MISCOMPILING) && env.observe_as::<bool>("valid").unwrap());
    assert_eq!(outcome(&mut env), "wrong_output");
    assert!(matches!(env.validate().unwrap(), Verdict::Failed(why) if why.contains("binding 0[0] is")));
    assert_eq!(env.observe("runtime").unwrap_err().kind(), ErrorKind::CommandFailed);
}

#[test]
fn a_shader_that_hangs_or_crashes_takes_only_the_worker() {
    let folder = Folder::new();
    let spin = shader("", "uint x = i; for (uint k = 0; k < 40000; k++) x = x * x + k; v[i % 64] = x;");
    let slow = "global = [4000000]\ntimeout_seconds = 0.3\nargs = [{ type = 'uint', count = 64 }]";
    let wild = shader(
        "#extension GL_EXT_buffer_reference : require\n#extension GL_EXT_buffer_reference_uvec2 : require\n\
         layout(buffer_reference) buffer Word { uint word; };",
        "Word nowhere = Word(uvec2(v[i] & 16, 0)); nowhere.word = v[i];",
    );
    let cases = [
        (manifest(&folder, &folder.write("spin.comp", spin), slow), "timeout", ErrorKind::Timeout),
        (folder.write("wild.comp", wild), "crash", ErrorKind::Crashed),
    ];
    let mut env = spirv().build().unwrap();
    for (benchmark, expected, kind) in cases {
        env.reset_to(benchmark).unwrap();
        take(&mut env, "--strip-debug");
        let (state, mut bystander) = (env.observe("binary").unwrap(), env.fork().unwrap());
        assert_eq!(outcome(&mut env), expected);
        let action = env.action_space().action("-O").unwrap();
        let step = env.step_with([action], &optgym::Query::default().observe("runtime"));
        assert_eq!(step.unwrap_err().kind(), kind);
        assert_eq!(env.observe("binary").unwrap(), state);
        assert_not_run(&mut env, expected);
        bystander.reset_to(fixture("hash.comp")).unwrap();
        assert_eq!(bystander.validate().unwrap(), Verdict::Passed);
    }
}

#[test]
fn a_loop_that_only_lavapipe_would_end_is_a_timeout() {
    // Once the load of `k` is hoisted the loop never ends, though what it writes is the same.
    let folder = Folder::new();
    let source = folder.write("endless.comp", shader("", "for (int k = 0; k < 4; k++) v[i] |= 256;"));
    let mut env = started(spirv(), &source);
    let right = outputs(&mut env);
    assert_eq!(outcome(&mut env), "pass");
    take(&mut env, MISCOMPILING);
    assert!(outputs(&mut env) == right);
    assert_eq!(outcome(&mut env), "timeout");

    env.reset_to(folder.write("long.comp", shader("", "for (int k = 0; k < 70000; k++) v[i] += 3;")))
        .unwrap();
    assert_eq!(outcome(&mut env), "timeout");
    assert_not_run(&mut env, "cuts such loops short");
}

#[test]
fn what_the_device_lacks_is_a_build_or_launch_failure() {
    let folder = Folder::new();
    let wide = folder.write("wide.comp", shader("", "v[i] = 1;").replace("= 64", "= 1024, local_size_y = 2"));
    let mut env = started(spirv(), wide);
    assert_eq!(outcome(&mut env), "launch_failure");
    assert_not_run(&mut env, "the size of the work group is 2048");

    let half = "#extension GL_EXT_shader_atomic_float2 : require\n\
        #extension GL_EXT_shader_explicit_arithmetic_types_float16 : require\n\
        layout(binding = 1) buffer Half { float16_t h; };";
    env.reset_to(folder.write("half.comp", shader(half, "atomicAdd(h, float16_t(1.0));"))).unwrap();
    assert_eq!(outcome(&mut env), "build_failure");
    assert_not_run(&mut env, "AtomicFloat16AddEXT");
}

#[test]
fn a_pass_that_leaves_an_invalid_module_fails_unless_it_is_allowed_to() {
    // A pass of this fault is made by adding a second memory model to what the real tool writes.
    let folder = Folder::new();
    let script = "#!/bin/sh\nspirv-opt \"$@\" || exit\n\
        case \"$*\" in *--ccp*) printf '\\016\\0\\003\\0\\0\\0\\0\\0\\001\\0\\0\\0' ;; *--vector-dce*) kill -SEGV $$ ;; esac\n";
    for (name, text) in [("bin/spirv-opt", script), ("bin/spirv-val", "#!/bin/sh\nexec spirv-val \"$@\"\n")] {
        stdout(Command::new("chmod").arg("+x").arg(folder.write(name, text)));
    }
    let builder = spirv().option("tools", folder.join("bin").to_str().unwrap());
    let mut env = started(builder.clone(), fixture("hash.comp"));
    take(&mut env, "--strip-debug");
    let state = env.observe("binary").unwrap();
    for name in ["--ccp", "--vector-dce"] {
        let error = env.step(env.action_space().action(name).unwrap()).unwrap_err();
        assert!(error.kind() == ErrorKind::Crashed && error.to_string().contains(name), "{error}");
        assert_eq!(env.observe("binary").unwrap(), state);
    }
    let mut env = started(builder.option("keep_invalid", "true"), fixture("hash.comp"));
    assert!(take(&mut env, "--ccp") && !env.observe_as::<bool>("valid").unwrap());
    assert_eq!(outcome(&mut env), "build_failure");
    assert!(matches!(env.validate().unwrap(), Verdict::Failed(_)));
}

#[test]
fn a_pass_that_moves_a_binding_is_never_run() {
    let folder = Folder::new();
    let assembly = {
        compile_hash(&folder);
        stock(&folder, "spirv-dis hash.spv").replace("Binding 0", "Binding 7")
    };
    folder.write("moved.spvasm", assembly);
    stock(&folder, "spirv-as --target-env spv1.3 moved.spvasm -o moved.spv");
    let moved = folder.join("moved.spv");
    let script = format!(
        "#!/bin/sh\ncase \"$*\" in *--ccp*) exec cat {} ;; esac\nexec spirv-opt \"$@\"\n",
        moved.display()
    );
    for (name, text) in [("bin/spirv-opt", &*script), ("bin/spirv-val", "#!/bin/sh\nexec spirv-val \"$@\"\n")]
    {
        stdout(Command::new("chmod").arg("+x").arg(folder.write(name, text)));
    }
    let mut env =
        started(spirv().option("tools", folder.join("bin").to_str().unwrap()), folder.join("hash.spv"));
    take(&mut env, "--ccp");
    assert_eq!(env.validate().unwrap(), Verdict::Failed("launch failure: binding 7 of hash changed".into()));
}

#[test]
fn a_shader_whose_results_show_nothing_is_not_called_right() {
    let folder = Folder::new();
    let source = folder.write("idle.comp", shader("", "if (v[i] > 1000) v[i] = 0;"));
    let mut env = started(spirv(), &source);
    assert_not_run(&mut env, "changes nothing");
    let kernel = |expected| {
        format!("global = [2]\nargs = [{{ type = 'uint', values = [7, 2000], expected = {expected} }}]")
    };
    env.reset_to(manifest(&folder, &source, &kernel("[7, 0]"))).unwrap();
    assert_eq!(env.validate().unwrap(), Verdict::Passed);
    env.reset_to(manifest(&folder, &source, &kernel("[7, 1]"))).unwrap();
    assert!(matches!(env.validate().unwrap(), Verdict::Failed(why) if why.contains("[1] is 0, not 1")));

    folder.write(
        "a.frag",
        "#version 450\nlayout(location = 0) out vec4 colour;\nvoid main() { colour = vec4(1); }\n",
    );
    stock(&folder, "glslangValidator -V a.frag -o a.spv");
    env.reset_to(folder.join("a.spv")).unwrap();
    assert!(take(&mut env, "--strip-debug"));
    assert_not_run(&mut env, "not a compute shader");
}

#[test]
fn without_a_device_or_leave_to_run_sizes_still_work() {
    let error = optgym::make(ID).option("device", "Voodoo").build().err().unwrap();
    assert!(error.kind() == ErrorKind::InvalidArgument && error.message().contains("llvmpipe"), "{error}");

    let folder = Folder::new();
    let mut command = folder.optgym(&["search", "shaders-v0/scan", "--env", ID, "--steps=5", "--json"]);
    let result: Json = serde_json::from_str(&stdout(command.env("VK_ICD_FILENAMES", "none.json"))).unwrap();
    assert!(
        result["validated"] == false && result["best"].as_f64() < result["baseline"].as_f64(),
        "{result}"
    );
    assert!(result["not_validated_because"].as_str().unwrap().contains("no Vulkan device"), "{result}");

    let server = serve(ID, &[], Permissions::default());
    let mut env = started(optgym::connect(server.address()), "shaders-v0/scan");
    assert!(take(&mut env, "-Os"));
    assert_eq!(env.observe("outputs").unwrap_err().kind(), ErrorKind::PermissionDenied);
    assert_not_run(&mut env, "--allow-programs");
}
