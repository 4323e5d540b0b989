//! The `[kernel]` table, and how kernels are found on disk.

use optgym::proto::Verdict;
use optgym::{Benchmark, Env, ErrorKind, LoadOptions};

use crate::support::{Folder, data, started};
use crate::{assert_passes, manifest, opencl, text};

/// The fixture expects the numbers that its seed gives, so they cannot change either.
#[test]
fn format_1_keeps_opening() {
    assert_passes(&mut started(opencl(), data("formats/kernel-1.toml")));
}

#[test]
fn data_comes_from_files_and_a_tolerance_covers_floats() {
    let folder = Folder::new();
    let floats = |numbers: [f32; 2]| numbers.map(f32::to_le_bytes).concat();
    folder.write("data/in.bin", floats([1.0, 100.0]));
    folder.write("data/out.bin", floats([2.0, 200.1]));
    let mut env = opencl().build().unwrap();
    let mut verdict = |tolerance: f64| {
        let x = r"{ name = 'x', type = 'float2', file = 'data\in.bin', expected_file = 'data/out.bin' }";
        let table = format!("global = [1]\ntolerance = {tolerance}\nargs = [{x}]");
        env.reset_to(manifest(&folder, "kernel void k(global float2 *x) { *x *= 2; }", &table)).unwrap();
        env.validate().unwrap()
    };
    assert_eq!(verdict(1e-3), Verdict::Passed);
    assert_eq!(
        verdict(1e-4),
        Verdict::Failed("wrong output: x[0].s1 is 200.0, not 200.1 (1 of 2 elements differ)".into())
    );
}

#[test]
fn a_fault_in_the_table_is_named_when_it_is_loaded() {
    let one = |argument: &str| format!("global = [4]\nargs = [{{ name = 'x', {argument} }}]");
    let cases = [
        ("globl = [4]".to_owned(), "line 3: unknown field `globl`"),
        ("name = 'k'".into(), "kernel.global needs one to three sizes"),
        ("global = [0]".into(), "kernel.global must be 1 to"),
        ("global = [1.5]".into(), "line 3: expected a whole number"),
        ("global = ['N / 2']".into(), "N is not a tunable"),
        ("global = [4]\nlocal = [2, 2]".into(), "as many sizes"),
        ("global = [4]\ntunables.'A B' = [1]".into(), "needs a macro's name"),
        ("global = [4]\ntunables.A = [1, 1]".into(), "different values"),
        ("global = [4]\ntunables.A = [1, 2]\nrequire = ['A > 1']".into(), "do not meet the condition A > 1"),
        ("global = [4]\ntolerance = -1".into(), "0 or more"),
        (one("type = 'float5', count = 4"), "line 4: unknown type \"float5\""),
        (one("type = 'int'"), "x: a buffer needs a count"),
        (one("type = 'uchar', values = [256]"), "x: 256 is not a value of the type uchar"),
        (one("type = 'int', values = [0.5]"), "x: 0.5 is not a value of the type int"),
        (one("type = 'int', count = 1, expected = [1, 2]"), "x: it has room for 1 values"),
        (one("type = 'int', count = 4, range = [2, 1]"), "x: 2 to 1 is not a range"),
        (one("type = 'int', value = 1, expected = [1]"), "x: only a buffer"),
        (one("type = 'int', values = [1], fill = 'zero'"), "x: give only one"),
        (one("type = 'int', file = 'k.cl'"), "x: its data has 3 bytes, and each int takes 4"),
        (one("type = 'int', file = 'absent.bin'"), "absent.bin: no such file"),
        (one("type = 'double16', count = 4000000000"), "over 1 GiB"),
    ];
    for (table, expected) in cases {
        let error = Benchmark::load(manifest(&Folder::new(), "abc", &table)).unwrap_err();
        assert!(error.message().contains(expected), "{table}: {error}");
    }
}

#[test]
fn a_file_that_is_no_kernel_is_refused_at_the_reset() {
    let (folder, mut env) = (Folder::new(), opencl().build().unwrap());
    let files: [(&str, &[u8], &str); 4] = [
        ("empty.cl", b" \n", "is empty"),
        ("wide.cl", b"\xff\xfek\0", "UTF-16"),
        ("sizes.cl", b"// -g 4,x -l 1\n", "line 1: -g 4,x"),
        ("a.c", b"int main() {}", "takes OpenCL C"),
    ];
    for (name, contents, expected) in files {
        let error = env.reset_to(folder.write(name, contents)).unwrap_err();
        assert!(error.kind() == ErrorKind::InvalidBenchmark && error.message().contains(expected), "{error}");
    }
}

#[test]
fn a_flag_sets_where_a_tunable_starts() {
    let mut options = LoadOptions::default();
    options.flags = vec!["-D".into(), "ROWS=4".into()];
    let mut env = started(opencl(), Benchmark::load_with("opencl-kernels-v0/matmul", &options).unwrap());
    assert_eq!(text(&mut env, "build_options"), "-DN=256 -DCOLUMNS=1 -DROWS=4");
    assert_eq!(env.observe_as::<Vec<i64>>("global_size").unwrap(), [256, 64]);
}

#[test]
fn a_folder_stands_for_its_kernels_unless_it_has_programs() {
    let folder = Folder::new();
    manifest(&folder, "claimed", "global = [1]");
    for name in
        ["bare.cl", "shader.comp", "module/metadata.json", "module/a.spv", "module/b.spv", "notes.txt"]
    {
        folder.write(name, "x");
    }
    let members = || {
        let names = Benchmark::expand(folder.path(), &LoadOptions::default()).unwrap();
        names.iter().map(|name| name.rsplit('/').next().unwrap().to_owned()).collect::<Vec<_>>()
    };
    assert_eq!(members(), ["bare.cl", "k.toml", "module", "shader.comp"]);
    folder.write("main.c", "");
    assert_eq!(members(), ["main.c"]);
}

#[test]
fn a_condition_can_guard_its_own_division() {
    let table = "global = ['VEC ? 64 / VEC : 64']\ntunables.VEC = [0, 3, 4]\n\
        require = ['VEC == 0 || 64 % VEC == 0', '!(VEC && 64 / VEC < 2)']\nargs = [{ type = 'int', count = 64 }]";
    let source = "kernel void k(global int *v) { v[get_global_id(0)] = 1; }";
    let mut env = started(opencl(), manifest(&Folder::new(), source, table));
    let effects = ["VEC=3", "VEC=4", "VEC=0"].map(|action| env.step(action).unwrap().had_effect);
    assert_eq!(effects, [false, true, true]);
}
