//! What a host relies on in a shader is kept, whether or not the shader can be run.

use super::*;

/// Nothing reads the work-group size, so some passes take its constant for dead.
const SPECIALISED: &str = "#version 450\nlayout(local_size_x_id = 7, local_size_x = 16) in;\n\
    layout(constant_id = 1) const uint STEP = 3;\nlayout(constant_id = 2) const bool UNUSED = false;\n\
    layout(binding = 0) buffer Values { uint v[]; };\nlayout(binding = 1) buffer Spare { uint spare[]; };\n\
    void main() { uint unread = 1; v[gl_GlobalInvocationID.x] += STEP; }\n";

/// It cannot be run. The next stage may read `never`, though nothing writes it.
const FRAGMENT: &str = "#version 450\nlayout(early_fragment_tests) in;\n\
    layout(location = 0) in vec4 tint;\nlayout(location = 1) flat in int which;\nlayout(location = 2) in vec4 unused;\n\
    layout(location = 0) out vec4 colour;\nlayout(location = 1) out vec4 never;\n\
    layout(constant_id = 4) const float GAIN = 2.5;\nlayout(constant_id = 5) const int SPARE = 1;\n\
    struct Light { float dead; vec4 glow; };\nlayout(binding = 0) uniform Scene { float gone; Light lights[2]; };\n\
    layout(set = 1, binding = 3) uniform sampler2D maps[2];\nlayout(push_constant) uniform Push { float a, b; };\n\
    void main() { colour = tint * GAIN * b * lights[which].glow + texture(maps[1], gl_FragCoord.xy); }\n";

fn fragment(folder: &Folder) -> PathBuf {
    folder.write("a.frag", FRAGMENT);
    stock(folder, "glslangValidator -V a.frag -o a.spv");
    folder.join("a.spv")
}

#[track_caller]
fn assert_broken(env: &mut CompilerEnv, how: &str) {
    for name in ["Contract", "validation"] {
        let verdict: Verdict = env.observe_as(name).unwrap();
        assert!(matches!(&verdict, Verdict::Failed(why) if why.contains(how)), "{how}: {verdict:?}");
    }
}

#[test]
fn a_pass_that_would_trim_the_contract_has_no_effect_or_fails_validation() {
    let folder = Folder::new();
    let (compute, fragment) = (folder.write("a.comp", SPECIALISED), fragment(&folder));
    let (mut guarded, mut raw) =
        (spirv().build().unwrap(), spirv().action_space("PassesAll").build().unwrap());
    let cases = [
        (&compute, "--eliminate-dead-const", "specialisation constant 7 is gone"),
        (&compute, "--eliminate-dead-const", "the built-in WorkgroupSize is gone"),
        (&fragment, "--remove-unused-interface-variables", "the output at location 1 of the Fragment entry"),
        (&compute, "--freeze-spec-const", "specialisation constant 1 is gone"),
        (&fragment, "--freeze-spec-const", "specialisation constant 4 is gone"),
        (&fragment, "--descriptor-scalar-replacement", "binding 1.4 is new"),
    ];
    for (benchmark, action, how) in cases {
        raw.reset_to(benchmark).unwrap();
        assert!(take(&mut raw, action));
        assert_broken(&mut raw, how);
        guarded.reset_to(benchmark).unwrap();
        if guarded.action_space().action(action).is_ok() {
            assert!(!take(&mut guarded, action), "{action}");
            assert_eq!(guarded.observe_as::<Verdict>("Contract").unwrap(), Verdict::Passed);
        }
    }
}

#[test]
fn what_the_stock_pipelines_remove_as_unused_may_go() {
    let folder = Folder::new();
    let cases = [
        (folder.write("a.comp", SPECIALISED), ["Binding 1", "SpecId 2"]),
        (fragment(&folder), ["Location 2", "SpecId 5"]),
    ];
    for (benchmark, unused) in cases {
        let mut env = started(spirv(), benchmark);
        let has = |env: &mut CompilerEnv| {
            unused.map(|text| env.observe_as::<String>("assembly").unwrap().contains(text))
        };
        for level in ["-Os", "-O"] {
            env.reset().unwrap();
            assert_eq!(has(&mut env), [true; 2]);
            assert!(take(&mut env, level) && take(&mut env, "--compact-ids"));
            assert_eq!(has(&mut env), [false; 2]);
            assert_eq!(env.observe_as::<Verdict>("Contract").unwrap(), Verdict::Passed);
        }
    }
}

#[test]
fn a_faulty_pass_that_changes_the_contract_fails_validation() {
    // This spirv-opt answers --ccp with the test's own module.
    let folder = Folder::new();
    let script = format!(
        "case \"$*\" in *--ccp*) exec cp {} out.spv ;; esac\nexec spirv-opt \"$@\"",
        folder.join("changed.spv").display()
    );
    fake_optimizer(&folder, &script);
    let builder = spirv().action_space("PassesAll").option("cache_size", "0");
    let mut env = started(builder.option("tools", folder.join("bin").to_str().unwrap()), fragment(&folder));
    let changes = [
        ("GAIN = 2.5", "GAIN = 3.5", "specialisation constant 4 has changed"),
        ("tint * GAIN", "tint * 2.5", "specialisation constant 4 no longer has any effect"),
        ("layout(early_fragment_tests) in;", "", "the mode EarlyFragmentTests"),
        ("gl_FragCoord", "gl_PointCoord", "the built-in FragCoord"),
        ("in vec4 tint", "noperspective in vec4 tint", "the input at location 0"),
        ("maps[2]", "maps[3]", "binding 1.3 has changed"),
        ("binding = 0) uniform", "binding = 0, std140) buffer", "binding 0 has changed"),
        (
            "float dead; vec4 glow;",
            "vec4 glow; float dead;",
            "the member at offset 32 of binding 0 has changed",
        ),
        ("float a, b;", "float a, c, b;", "offset 8 of the block of push constants is new"),
    ];
    for (from, to, how) in changes {
        folder.write("changed.frag", FRAGMENT.replace(from, to));
        stock(&folder, "glslangValidator -V changed.frag -o changed.spv");
        env.reset().unwrap();
        take(&mut env, "--ccp");
        assert_broken(&mut env, how);
    }
    stock(&folder, "glslangValidator -V a.frag -e other --source-entrypoint main -o changed.spv");
    env.reset().unwrap();
    take(&mut env, "--ccp");
    assert_broken(&mut env, "the Fragment entry point \"main\" is gone");
}

#[test]
fn a_search_keeps_the_contract_with_or_without_a_device() {
    let folder = Folder::new();
    folder.write("a.comp", SPECIALISED);
    let actions = "--only-actions=-Os,--strip-debug,--eliminate-dead-const";
    for (space, more) in [("Optimize", ""), ("PassesAll", ",--freeze-spec-const")] {
        let (space, actions) = (format!("--action-space={space}"), format!("{actions}{more}"));
        let mut search =
            folder.optgym(&["search", "a.comp", &space, &actions, "--steps=30", "-o", "best.spv"]);
        match more {
            "" => search.args(ON_CPU),
            _ => search.args(["--env", ID]).env("VK_ICD_FILENAMES", "none.json"),
        };
        let result: Json = serde_json::from_str(&stdout(search.arg("--json"))).unwrap();
        assert!(result["best"].as_u64() < result["baseline"].as_u64(), "{result}");
        assert!(!more.is_empty() || (result["validated"] == true && result["rejected"] == 0), "{result}");
        let best = stock(&folder, "spirv-dis best.spv");
        assert!(
            ["SpecId 1", "SpecId 7", "BuiltIn WorkgroupSize"].iter().all(|kept| best.contains(kept)),
            "{best}"
        );
    }
}

#[test]
fn no_action_breaks_the_contract_of_a_taichi_module() {
    let mut env = started(spirv(), fixture("saxpy-and-total.tcm"));
    let bindings =
        |env: &mut CompilerEnv| env.observe_as::<String>("assembly").unwrap().matches(" Binding ").count();
    let before = bindings(&mut env);
    for action in ["-Os", "--eliminate-dead-variables", "--eliminate-dead-const", "--eliminate-dead-members"]
    {
        take(&mut env, action);
        assert_eq!(env.observe_as::<Verdict>("Contract").unwrap(), Verdict::Passed, "{action}");
    }
    assert_eq!(bindings(&mut env), before);
}
