//! Actions, kernels without a manifest, and the generic commands.

use optgym::proto::Verdict;
use optgym::{Benchmark, CompilerEnv, Dataset, Env, EnvBuilder, ErrorKind};
use optgym_service::Permissions;
use serde_json::json;

use crate::support::{Folder, assert_conforms, serve, started};
use crate::{PLATFORM, assert_passes, events, manifest, opencl, text};

/// Its work is in proportion to `ROUNDS`, and it is wrong where that is 0.
const SLOW: &str = "kernel void k(global uint *out) {\n\
    volatile uint x = 0;\n\
    for (int round = 0; round < ROUNDS; round++) x = get_global_id(0);\n\
    out[get_global_id(0)] = x;\n\
}\n";
const SLOW_TABLE: &str = "global = [4]\nlocal = [4]\ntunables.ROUNDS = [2000000, 0, 100]\n\
    args = [{ type = 'uint', expected = [0, 1, 2, 3] }]";

fn sizes(env: &mut CompilerEnv) -> [Vec<i64>; 2] {
    ["global_size", "local_size"].map(|name| env.observe_as(name).unwrap())
}

#[test]
fn it_conforms() {
    let benchmark = Benchmark::load("opencl-kernels-v0/sum").unwrap();
    assert_conforms("opencl-v0", &[("platform", PLATFORM)], "settings", &benchmark);
}

#[test]
fn actions_set_macros_the_work_group_and_build_options() {
    let mut env = started(opencl().option("build_options", "-w"), "opencl-kernels-v0/matmul");
    let effects = |env: &mut CompilerEnv, actions: &[&str]| -> Vec<bool> {
        actions.iter().map(|&action| env.step(action).unwrap().had_effect).collect()
    };
    assert_eq!(sizes(&mut env), [vec![256, 256], vec![]]);
    assert_eq!(
        effects(&mut env, &["local.x=64", "local.y=2", "local.z=2", "ROWS=1"]),
        [true, true, false, false]
    );
    assert_eq!(sizes(&mut env), [[256, 256], [64, 2]]);

    // The group shrinks with the grid, and 32 by 4 is more than the manifest allows.
    assert_eq!(effects(&mut env, &["COLUMNS=32", "ROWS=4", "ROWS=2", "-w"]), [true, false, true, true]);
    assert_eq!(sizes(&mut env), [[8, 128], [8, 2]]);
    assert_eq!(effects(&mut env, &["-cl-mad-enable", "-w=off", "-w=off"]), [true, true, false]);
    assert_eq!(text(&mut env, "build_options"), "-DN=256 -DCOLUMNS=32 -DROWS=2 -cl-mad-enable");
    assert_eq!(
        env.observe_as::<Vec<i64>>("choices").unwrap()[..14],
        [64, 2, 1, 1, 0, 0, 0, 0, 0, 0, 0, 5, 1, -1]
    );

    env.reset_to("opencl-kernels-v0/transpose").unwrap();
    assert_eq!(env.step("COLUMNS=2").unwrap_err().kind(), ErrorKind::InvalidArgument);
    assert_eq!(effects(&mut env, &["local.x=2", "TILE=16"]), [false, true]);
    assert_eq!(sizes(&mut env)[1], [16, 16]);
}

#[test]
fn steps_move_along_the_tunables_of_any_benchmark() {
    let mut env = opencl().action_space("steps").build().unwrap();
    let described = env.action_space().clone();
    env.reset_to("opencl-kernels-v0/matmul").unwrap();
    assert_eq!(*env.action_space(), described);
    let actions = ["0=previous", "0=next", "0=next", "1=next", "1=next", "1=next", "0=previous", "2=next"];
    let effects = actions.map(|action| env.step(format!("tunable.{action}").as_str()).unwrap().had_effect);
    assert_eq!(effects, [false, true, true, true, true, false, true, false]);
    assert_eq!(text(&mut env, "build_options"), "-DN=256 -DCOLUMNS=2 -DROWS=4");
}

#[test]
fn a_bare_kernel_gets_arguments_and_its_headers() {
    let folder = Folder::new();
    folder.write("my kernels/inc/scale.h", "#define SCALE(x) ((x) * factor)\n");
    let source = "\u{feff}#include \"inc/scale.h\"\r\n\
        kernel void other(global int *x) { *x = 0; }\r\n\
        kernel void scale(global float4 *image, constant uchar *table, local int *spare, float factor, uint side) {\r\n\
          size_t at = get_global_id(1) * side + get_global_id(0);\r\n\
          image[at] = SCALE(image[at]) + table[at % 256] + SHIFT;\r\n\
        }\r\n";
    let file = folder.write("my kernels/échelle.CL", source);
    let mut env = started(opencl().option("kernel", "scale").option("define.SHIFT", "0,1"), &file);
    assert_passes(&mut env);
    assert_eq!(sizes(&mut env)[0], [256, 256]);
    assert_eq!(events(&mut env), ["write image", "write table", "kernel scale", "read image"]);
    env.step("SHIFT=1").unwrap();
    assert_eq!(text(&mut env, "outcome"), "wrong_output");

    let error = started(opencl().option("define.SHIFT", "0"), &file).observe("outcome").unwrap_err();
    assert!(error.message().contains("other, scale; name one"), "{error}");
}

/// The kernel crashes if the data was made for other types.
fn check_typedefs(builder: EnvBuilder) {
    let source = "#ifdef WHOLE\ntypedef int real;\n#else\ntypedef float real;\n#endif\n\
        typedef uint2 pair;\ntypedef ulong extent;\ntypedef struct { int a; } box;\n\
        kernel void k(global real *x, global const pair *p, extent n) {\n\
          x[x[9] > 1e-6f && x[9] < 1 && p[9].y <= 100 && n == 1024 ? 2000 + get_global_id(0) : 1L << 44] = 2;\n\
        }\n\
        kernel void boxed(global box *b) { b->a = 1; }\n";
    let folder = Folder::new();
    let file = folder.write("k.cl", source);
    assert_passes(&mut started(builder.clone().option("kernel", "k"), &file));
    let error = started(builder.option("kernel", "boxed"), &file).observe("outcome").unwrap_err();
    assert!(error.message().contains("no data can be made for b, of the type box*"), "{error}");
}

#[test]
fn a_typedef_gets_the_data_of_its_type() {
    check_typedefs(opencl());
}

#[test]
#[ignore = "gpu"]
fn a_typedef_gets_the_data_of_its_type_on_a_gpu() {
    check_typedefs(optgym::make("opencl-v0"));
}

/// The kernel crashes unless its sizes and its data are what CLSmith's launcher would give it.
#[test]
fn a_first_line_gives_the_sizes() {
    let source = "// --atomics 3 ---fake_divergence -g 12,2,1 -l 4,1,1\n\
        kernel void entry(global ulong *result, global volatile uint *g_atomic_input, global int *sequence_input) {\n\
          bool is_right = get_global_size(0) == 12 && get_local_size(0) == 4 && get_num_groups(1) == 2\n\
            && g_atomic_input[17] == 0 && sequence_input[11] == 21;\n\
          result[is_right ? get_global_id(1) * 12 + get_global_id(0) : 1L << 44] = 7;\n\
        }\n";
    let mut env = started(opencl(), Folder::new().write("CLProg.cl", source));
    assert_passes(&mut env);
    assert_eq!(sizes(&mut env), [[12, 2, 1], [4, 1, 1]]);
}

#[test]
fn every_command_drives_it_and_search_keeps_only_what_is_right() {
    let (folder, place) = (Folder::new(), ["--env=opencl-v0", "--option", &format!("platform={PLATFORM}")]);
    let json = |args: &[&str]| folder.json(&[args, &place].concat());
    manifest(&folder, SLOW, SLOW_TABLE);
    let last_action = |args| json(args)["action_spaces"]["settings"].as_array().unwrap().last().cloned();
    assert_eq!(last_action(&["spaces"][..]).unwrap(), "-cl-opt-disable=off");
    assert_eq!(last_action(&["spaces", "k.toml"]).unwrap(), "ROUNDS=100");
    let run = json(&["run", "k.toml", "--action=ROUNDS=0", "--observe=outcome"]);
    assert_eq!(run["observations"], json!({ "outcome": "wrong_output" }));

    let only = "--only-actions=ROUNDS=0,ROUNDS=100";
    let found = json(&[
        "search",
        "k.toml",
        only,
        "--strategy=greedy",
        "--steps=2",
        "--save=found.json",
        "-o",
        "best.cl",
    ]);
    assert_eq!((&found["actions"], &found["validated"]), (&json!(["ROUNDS=100"]), &json!(true)), "{found}");
    assert!(folder.read("best.cl").contains("#define ROUNDS 100\n"));
    assert_eq!(folder.json(&["replay", "found.json"])["validated"], true);
}

#[test]
fn a_server_runs_no_kernel_unless_it_may() {
    let server = serve("opencl-v0", &[], Permissions::default());
    let mut env = started(optgym::connect(server.address()), "opencl-kernels-v0/sum");
    assert_eq!(env.observe("runtime").unwrap_err().kind(), ErrorKind::PermissionDenied);
    assert!(matches!(env.validate().unwrap(), Verdict::NotRun(why) if why.contains("--allow-programs")));
}

/// Each is checked at its start and with every tunable at the last value that it can take.
fn check_built_in_kernels(env: &mut CompilerEnv) {
    let names = Dataset::open("opencl-kernels-v0").unwrap().names().unwrap();
    assert!(names.len() >= 4);
    for name in names {
        env.reset_to(&name).unwrap();
        assert_passes(env);
        let actions = env.action_space().space.names().unwrap().to_vec();
        for action in actions.iter().filter(|action| action.starts_with(char::is_uppercase)) {
            env.step(action.as_str()).unwrap();
        }
        assert_passes(env);
        println!("{name}: {}: {:?}", text(env, "build_options"), env.observe("runtime").unwrap());
    }
}

#[test]
#[ignore = "long"]
fn the_built_in_kernels_are_right_however_they_are_tuned() {
    check_built_in_kernels(&mut opencl().build().unwrap());
}

#[test]
#[ignore = "gpu"]
fn the_built_in_kernels_are_right_on_a_gpu() {
    let mut env = started(optgym::make("opencl-v0"), "opencl-kernels-v0/sum");
    assert!(!text(&mut env, "device").contains(PLATFORM));
    check_built_in_kernels(&mut env);
}
