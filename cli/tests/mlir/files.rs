//! Users' files, and what is written for users.

use std::process::Command;

use optgym::{Env, ErrorKind, Verdict};

use crate::support::{Folder, data, ir, started, stderr, stdout};
use crate::{SMALL, act, first_guess, mlir, verdict};

/// Links `kernel.o` with loops in C that do the same, and runs that.
fn check_in_c(folder: &Folder, benchmark: &str) {
    let kind = benchmark.split(['/', '-']).nth(2).unwrap().to_uppercase();
    let mut cc = Command::new("cc");
    cc.arg(data("mlir/check.c")).arg(format!("-D{kind}")).current_dir(folder.path());
    stdout(cc.args("-Wall -Wno-unused -Werror -I. kernel.o -lm -l:libomp.so.5 -o check".split(' ')));
    assert!(stdout(&mut Command::new(folder.join("check"))).starts_with("0 of "), "{benchmark}");
}

#[test]
fn each_kind_of_benchmark_computes_what_loops_in_c_do() {
    let (folder, mut env) = (Folder::new(), mlir().build().unwrap());
    for benchmark in SMALL {
        env.reset_to(benchmark).unwrap();
        let actions = first_guess(&mut env);
        act(&mut env, &actions);
        assert!(ir(&mut env).contains("vector."), "{benchmark}: {actions}");
        folder.write("kernel.o", env.observe_as::<Vec<u8>>("Object").unwrap());
        folder.write("kernel.h", env.observe_as::<String>("Header").unwrap());
        check_in_c(&folder, benchmark);
    }
}

#[test]
fn a_search_writes_an_object_with_its_header_and_a_script_that_stock_tools_replay() {
    let (folder, benchmark) = (Folder::new(), SMALL[2]);
    let result = folder.json(&["search", benchmark, "--env=mlir-v0", "--steps=6", "-o", "kernel.o"]);
    assert!(result["validated"] == true && result["failed_steps"] == 0, "{result}");
    check_in_c(&folder, benchmark);

    let actions = "tile_0_8 parallelize fuse next tile_1_16 pack_1 tile_2_1 vectorize";
    let run = |output| {
        let actions = actions.split(' ').map(|name| format!("--action={name}"));
        folder.optgym(&["run", benchmark, "--env=mlir-v0", "-o", output]).args(actions).output().unwrap()
    };
    assert!(run("best.mlir").status.success());
    let mut env = started(mlir(), benchmark);
    folder.write("start.mlir", ir(&mut env));
    act(&mut env, actions);
    let replayed =
        stdout(folder.tool("mlir-opt").args(["best.mlir", "--transform-interpreter", "--symbol-dce"]));
    assert_eq!(replayed, ir(&mut env));
    folder.write("script.mlir", env.observe_as::<String>("Schedule").unwrap());
    let preload = "--transform-preload-library=transform-library-paths=script.mlir";
    assert_eq!(
        stdout(folder.tool("mlir-opt").args(["start.mlir", preload, "--transform-interpreter"])),
        replayed
    );
    let commands: String = env.observe_as("Commands").unwrap();
    stdout(Command::new("sh").args(["-ec", &commands]).current_dir(folder.path()));
    assert!(std::fs::read(folder.join("tuned.o")).unwrap() == env.observe_as::<Vec<u8>>("Object").unwrap());

    // The script is a benchmark too, and starts afresh.
    assert_eq!(ir(&mut started(mlir(), folder.join("best.mlir"))), folder.read("start.mlir"));

    assert!(run("kernel.o").status.success() && folder.read("kernel.h").contains("libomp"));
    check_in_c(&folder, benchmark);
    folder.write("kernel.h", "int mine;");
    assert!(stderr(&run("kernel.o")).contains("left as it is") && folder.read("kernel.h") == "int mine;");
}

#[test]
fn a_file_as_people_save_it_gives_the_same_function() {
    let (folder, text) = (Folder::new(), std::fs::read_to_string(data("mlir/perceptron.mlir")).unwrap());
    let saved = folder.write("mes modèles/-Layer 1.MLIR", format!("\u{feff}{}", text.replace('\n', "\r\n")));
    let mut env = started(mlir(), saved);
    assert_eq!(ir(&mut env), ir(&mut started(mlir(), data("mlir/perceptron.mlir"))));
    let header: String = env.observe_as("Header").unwrap();
    assert!(
        header.contains("void kernel(") && header.contains(" float *out1 /* tensor<13xf32> */"),
        "{header}"
    );
    let actions = first_guess(&mut env);
    act(&mut env, &actions);
    assert_eq!(verdict(&mut env), Verdict::Passed, "{actions}");
}

/// A function of `%x`, whose result has the same type. `$T` stands for that.
fn function(of: &str, body: &str) -> String {
    format!("func.func @f(%x: $T) -> $T {{\n{body}\nreturn %y : $T\n}}\n").replace("$T", of)
}

const DOUBLE: &str = "%y = linalg.add ins(%x, %x : $T, $T) outs(%x : $T) -> $T";
const SQUARE: &str = "tensor<4x4xf32>";

#[test]
fn a_function_keeps_its_name_unless_c_or_its_library_has_it() {
    let folder = Folder::new();
    for (name, kept) in
        [("twice", "twice"), ("struct", "kernel"), ("read", "kernel"), ("cbrtf", "kernel"), ("a.b", "kernel")]
    {
        let file = folder.write("named.mlir", function(SQUARE, DOUBLE).replace("@f", &format!("@{name}")));
        let mut env = started(mlir(), file);
        let header: String = env.observe_as("Header").unwrap();
        assert!(header.contains(&format!("void {kept}(")), "{header}");
        assert_eq!(verdict(&mut env), Verdict::Passed, "{name}");
    }
}

#[test]
fn what_cannot_be_scheduled_is_refused_with_its_cause() {
    let undefined = "%e = tensor.empty() : $T\n%y = linalg.matmul ins(%x, %x : $T, $T) outs(%e : $T) -> $T";
    let branch = format!(
        "%c = arith.constant 0 : index\n%n = arith.constant 9 : index\n%s = arith.constant 1 : index\n\
        %y = scf.for %i = %c to %n step %s iter_args(%a = %x) -> $T {{\n{}\nscf.yield %z : $T\n}}",
        DOUBLE.replace("%x", "%a").replace("%y", "%z")
    );
    let cases = [
        (String::new(), "is empty"),
        ("func.func @f( {".into(), "input.mlir:1:"),
        (function("tensor<?x4xf32>", DOUBLE), "static shape"),
        (function("tensor<4xbf16>", DOUBLE), "tensor<4xbf16>"),
        (function("memref<4xf32>", "%y = memref.alloc() : $T"), "must be a tensor"),
        (function(SQUARE, "%y = tensor.cast %x : $T to $T"), "no linalg operation"),
        (function(SQUARE, undefined), "linalg.fill"),
        (function(SQUARE, &branch), "scf.for"),
        (function(SQUARE, DOUBLE) + &function(SQUARE, DOUBLE).replace("@f", "@g"), "one public function"),
    ];
    let (folder, mut env) = (Folder::new(), mlir().build().unwrap());
    for (text, cause) in cases {
        let error = env.reset_to(folder.write("f.mlir", &text)).unwrap_err();
        assert!(
            error.kind() == ErrorKind::InvalidBenchmark && error.to_string().contains(cause),
            "{text}: {error}"
        );
    }
    for (name, kind, cause) in [
        ("linalg-v0/matmul-4x4", ErrorKind::BenchmarkNotFound, "matmul-MxNxK"),
        ("linalg-v0/matmul-0x4x4", ErrorKind::BenchmarkNotFound, "from 1 up"),
        ("linalg-v0/conv2d-1x2x2x1x1x3", ErrorKind::BenchmarkNotFound, "must fit"),
        ("linalg-v0/matmul-9999x9999x9999", ErrorKind::LimitExceeded, "iterations"),
        ("linalg-v0/softmax-4000000000x4000000000", ErrorKind::LimitExceeded, "4 GiB"),
        ("builtin-v0/json", ErrorKind::InvalidBenchmark, "takes"),
    ] {
        let error = env.reset_to(name).unwrap_err();
        assert!(error.kind() == kind && error.to_string().contains(cause), "{name}: {error}");
    }
    let error = crate::support::llvm().build().unwrap().reset_to(SMALL[0]).unwrap_err();
    assert!(error.to_string().contains("pick the environment mlir-v0"), "{error}");
}

#[test]
fn generated_inputs_suit_the_function_or_it_is_not_called_right() {
    let folder = Folder::new();
    let verdict_of = |body| {
        let mut env = started(mlir(), folder.write("f.mlir", function("tensor<5x9xf64>", body)));
        act(&mut env, "tile_1_4 vectorize");
        verdict(&mut env)
    };
    assert_eq!(verdict_of("%y = math.log %x : $T"), Verdict::Passed);
    let never = verdict_of("%z = arith.subf %x, %x : $T\n%y = arith.divf %z, %z : $T");
    assert!(matches!(&never, Verdict::NotRun(why) if why.contains("no finite")), "{never:?}");
}
