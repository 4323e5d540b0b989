//! Each way in which a run can end, and each reason for not calling a shader right.

use optgym::ErrorKind;
use optgym_service::Permissions;

use super::*;

const ADDRESSES: &str = "#extension GL_EXT_buffer_reference : require\n\
    #extension GL_EXT_buffer_reference_uvec2 : require\nlayout(buffer_reference) buffer Word { uint word; };";
const WILD_STORE: &str = "Word nowhere = Word(uvec2(v[i] & 16, 0)); nowhere.word = v[i];";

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
fn what_the_manifest_does_not_expect_is_compared_with_the_original() {
    // The first work item never enters the loop, so it is right even after the miscompile.
    let folder = Folder::new();
    let source =
        folder.write("a.comp", shader("", "uint x = 1; for (uint k = 0; k < i; k++) x *= 3; v[i] = x;"));
    let kernel = "global = [64]\nargs = [{ name = 'v', type = 'uint', count = 64, expected = [1] }]";
    let mut env = started(spirv(), manifest(&folder, &source, kernel));
    assert_eq!(outcome(&mut env), "pass");
    take(&mut env, MISCOMPILING);
    assert!(matches!(env.validate().unwrap(), Verdict::Failed(why) if why.contains("v[2] is 3, not 9")));
}

#[test]
fn the_known_miscompile_fails_even_in_a_shader_that_cannot_be_run() {
    let folder = Folder::new();
    let source = "#version 450\nlayout(location = 0) in float n;\nlayout(location = 0) out vec4 colour;\n\
        void main() { float x = 1; for (int k = 0; k < 9; k++) x += x * sqrt(n); colour = vec4(x); }\n";
    folder.write("a.frag", source);
    stock(&folder, "glslangValidator -V a.frag -o a.spv");
    let mut env = started(spirv(), folder.join("a.spv"));
    assert!(take(&mut env, MISCOMPILING) && take(&mut env, "-Os"));
    assert!(matches!(env.validate().unwrap(), Verdict::Failed(why) if why.contains("out of a loop")));
    // With the variables in registers, it moves only the load of `n`.
    env.reset().unwrap();
    assert!(take(&mut env, "--ssa-rewrite") && take(&mut env, "--eliminate-dead-code-aggressive"));
    assert!(take(&mut env, MISCOMPILING));
    assert_not_run(&mut env, "not a compute shader");
}

#[test]
fn a_shader_that_hangs_or_crashes_takes_only_the_worker() {
    let folder = Folder::new();
    let spin = shader("", "uint x = i; for (uint k = 0; k < 40000; k++) x = x * x + k; v[i % 64] = x;");
    let slow = "global = [4000000]\ntimeout_seconds = 0.3\nargs = [{ type = 'uint', count = 64 }]";
    let wild = shader(ADDRESSES, WILD_STORE);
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
fn a_work_item_that_loops_too_often_is_stopped_before_it_goes_further() {
    // With a limit this low, lavapipe is treated as a GPU is. Whatever gets past the loops kills the driver.
    let folder = Folder::new();
    let declarations = format!(
        "{ADDRESSES}\nvec2 turn(uint n) {{ vec2 x = vec2(1); do {{ x = x.yx * 0.5; }} while (--n > 0); return x; }}"
    );
    let body =
        "for (uint k = 0; k < 40; k++) { if (v[i] == 1000) continue; v[i] += uint(turn(v[i] + 9).x); }";
    let wild = folder.write("wild.comp", shader(&declarations, &format!("{body}\n{WILD_STORE}")));
    let mut env = started(spirv().option("max_iterations", "200"), &wild);
    // Next the loops have phis and lie one within the other, and the inner one is a single block.
    for action in ["--strip-debug", "-O"] {
        take(&mut env, action);
        assert_eq!(outcome(&mut env), "timeout", "{action}");
    }
    assert_not_run(&mut env, "loops over 200 times, the most that the option max_iterations allows");
    assert_eq!(outcome(&mut started(spirv().option("max_iterations", "9000"), &wild)), "crash");

    // Inlined, `next` is a loop in a continue construct, from which SPIR-V allows no return.
    let next = "uint next(uint k) { for (uint n = v[0] + 2; n > 0; n--) k++; return k; }\nvoid main";
    let nested =
        shader("", "for (uint k = 0; k < 900; k = next(k)) v[i + 1] += k;").replace("void main", next);
    for (most, expected) in [("500", "timeout"), ("5000", "pass")] {
        let mut env = started(spirv().option("max_iterations", most), folder.write("nested.comp", &nested));
        assert!(take(&mut env, "--inline-entry-points-exhaustive"));
        assert_eq!(outcome(&mut env), expected);
    }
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
fn more_shared_memory_than_the_device_has_is_a_launch_failure() {
    let (folder, mut env) = (Folder::new(), spirv().build().unwrap());
    let mut verdict = |declarations: &str, body: &str| {
        let declarations = format!("layout(local_size_y_id = 0, local_size_y = 2) in;\n{declarations}");
        let source = shader("", body).replace("void main", &format!("{declarations}\nvoid main"));
        env.reset_to(folder.write("a.comp", source)).unwrap();
        (outcome(&mut env), env.validate().unwrap().reason().unwrap_or_default().to_owned())
    };
    let through = "a[i % 64] = 7; barrier(); v[i] = a[0];";
    let (_, why) = verdict("shared uint a[1 << 20];", through);
    let (asked, most) = why.split_once(", and the device allows ").expect(&why);
    assert!(asked.ends_with("the size of the shared memory is 4194304"), "{why}");
    let words = most.parse::<usize>().unwrap() / 4;

    let both = "b[i % 64].x = 7; a[i % 64] = 1; barrier(); v[i] = a[0] + b[0].x;";
    let constant = format!("layout(constant_id = 1) const uint N = {words};");
    let cases = [
        (format!("shared uint a[{words}], unused[{words}];"), through, "pass"),
        (format!("shared uint a[{words} + 1];"), through, "launch_failure"),
        // A vector of three takes the room of four.
        (format!("shared uint a[{words} / 2]; shared uvec3 b[{words} / 8];"), both, "pass"),
        (format!("shared uint a[{words} / 2]; shared uvec3 b[{words} / 8 + 1];"), both, "launch_failure"),
        (format!("{constant} shared uint a[N * gl_WorkGroupSize.y];"), through, "launch_failure"),
        (format!("{constant} shared uint a[N > 9 ? N / 2 : 2 * N];"), through, "pass"),
        (
            format!(
                "struct S {{ bool f; uint n[{words}]; }}; shared S s; uint add() {{ return atomicAdd(s.n[0], 1); }}"
            ),
            "v[i] = add();",
            "launch_failure",
        ),
    ];
    for (declarations, body, expected) in cases {
        assert_eq!(verdict(&declarations, body).0, expected, "{declarations}");
    }
}

#[test]
fn a_pass_that_leaves_an_invalid_module_fails_unless_it_is_allowed_to() {
    // A pass of this fault is made by adding a second memory model to what the real tool writes.
    let folder = Folder::new();
    let script = "spirv-opt \"$@\" || exit\n\
        case \"$*\" in *--ccp*) printf '\\016\\0\\003\\0\\0\\0\\0\\0\\001\\0\\0\\0' >>out.spv ;; *--vector-dce*) kill -SEGV $$ ;; esac";
    fake_optimizer(&folder, script);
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
    let script =
        format!("case \"$*\" in *--ccp*) exec cp {} out.spv ;; esac\nexec spirv-opt \"$@\"", moved.display());
    fake_optimizer(&folder, &script);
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
    compile_hash(&folder);
    let search =
        ["search", "hash.comp", "--env", ID, "--steps=150", "--seed=0", "--output=best.spv", "--json"];
    let mut command = folder.optgym(&search);
    let result: Json = serde_json::from_str(&stdout(command.env("VK_ICD_FILENAMES", "none.json"))).unwrap();
    assert!(
        result["validated"] == false && result["best"].as_f64() < result["baseline"].as_f64(),
        "{result}"
    );
    assert!(result["not_validated_because"].as_str().unwrap().contains("no Vulkan device"), "{result}");
    assert!(result["rejected"].as_u64() > Some(0), "{result}");
    assert!(results::hashes_rightly(spirv(), &folder.join("best.spv")), "{result}");

    let server = serve(ID, &[], Permissions::default());
    let mut env = started(optgym::connect(server.address()), "shaders-v0/scan");
    assert!(take(&mut env, "-Os"));
    assert_eq!(env.observe("outputs").unwrap_err().kind(), ErrorKind::PermissionDenied);
    assert_not_run(&mut env, "--allow-programs");
}
