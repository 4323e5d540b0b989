//! Tools that are missing or misbehave. A prefix has the real ones, but for one in front of `mlir-translate`.

use std::path::PathBuf;

use optgym::{Env, ErrorKind, Query, Verdict};

use crate::support::scripts::script;
use crate::support::{Folder, ir, llvm_major, started, stderr, stdout};
use crate::{SMALL, act, mlir, verdict};

fn real(name: &str) -> PathBuf {
    PathBuf::from(format!("/usr/lib/llvm-{}/bin/{name}", llvm_major()))
}

fn prefix(folder: &Folder, tools: &[&str]) -> String {
    std::fs::create_dir_all(folder.join("llvm/bin")).unwrap();
    tools
        .iter()
        .for_each(|name| std::os::unix::fs::symlink(real(name), folder.join("llvm/bin").join(name)).unwrap());
    folder.join("llvm").display().to_string()
}

#[test]
fn a_schedule_that_fails_hangs_crashes_or_is_wrong_costs_one_step() {
    let folder = Folder::new();
    let (prefix, fault) = (prefix(&folder, &["opt", "clang", "mlir-opt"]), folder.write("fault", ""));
    let translate = format!("{} \"$@\" && . {}", real("mlir-translate").display(), fault.display());
    script(&folder.join("llvm/bin"), "mlir-translate", &translate);
    let mut env = started(mlir().option("llvm", prefix).option("timeout", "4s"), SMALL[0]);
    let (before, timed) = (ir(&mut env), Query::default().observe("gflops"));
    env.observe("gflops").unwrap();

    let at_the_end = |code: &str| format!("sed -i 's/^  ret void/{code}/' tuned.ll");
    let faults = [
        ("echo no such operation >&2; exit 1".into(), ErrorKind::CommandFailed, "no such operation"),
        (
            at_the_end("br label %spin\\nspin:\\nstore volatile i8 0, ptr %2\\nbr label %spin"),
            ErrorKind::Timeout,
            "did not finish",
        ),
        (at_the_end("store volatile i8 0, ptr null\\nret void"), ErrorKind::Crashed, "died"),
        (at_the_end("store volatile i32 0, ptr %0\\nret void"), ErrorKind::Crashed, "outside its results"),
        (
            at_the_end("%before = getelementptr i8, ptr %2, i64 -4\\nstore i32 0, ptr %before\\nret void"),
            ErrorKind::Crashed,
            "outside",
        ),
        (at_the_end("store float 0.0, ptr %2\\nret void"), ErrorKind::Crashed, "element 0 is 0"),
    ];
    for ((fault, kind, words), size) in faults.into_iter().zip(1..) {
        folder.write("fault", &fault);
        let error = env.step_with([format!("tile_0_{size}").as_str()], &timed).unwrap_err();
        assert!(error.kind() == kind && error.to_string().contains(words), "{fault}: {error}");
        assert_eq!(ir(&mut env), before);
    }
    act(&mut env, "tile_0_8");
    assert!(matches!(verdict(&mut env), Verdict::Failed(why) if why.contains("element 0")));
    folder.write("fault", "");
    assert!(env.step_with(["tile_1_8"], &timed).unwrap().observations[0].as_number().unwrap() > 0.0);
}

#[test]
fn a_schedule_cannot_explode() {
    let mut env = started(mlir(), "linalg-v0/matmul-997x997x997");
    act(&mut env, "tile_0_96 unroll_8 tile_1_96");
    assert_eq!(env.step("unroll_8").unwrap_err().kind(), ErrorKind::InvalidArgument);
    act(&mut env, "tile_2_1");
    assert_eq!(env.step("vectorize").unwrap_err().kind(), ErrorKind::InvalidArgument);
}

#[test]
fn without_mlir_doctor_says_what_to_install_and_the_rest_works() {
    let folder = Folder::new();
    let prefix = prefix(&folder, &["opt", "llc", "llvm-link", "clang"]);
    let optgym = |args: &[&str]| {
        let mut command = folder.optgym(args);
        command.env("OPTGYM_LLVM", &prefix).env("PATH", folder.join("llvm/bin"));
        command
    };
    let advice = format!("apt-get install mlir-{}-tools", llvm_major());
    let doctor = optgym(&["doctor", "--env=mlir-v0"]).output().unwrap();
    assert!(!doctor.status.success() && String::from_utf8_lossy(&doctor.stdout).contains(&advice));
    assert!(stderr(&optgym(&["run", SMALL[0], "--env=mlir-v0"]).output().unwrap()).contains(&advice));
    assert!(stdout(&mut optgym(&["envs"])).contains("mlir-v0"));
    assert!(stdout(&mut optgym(&["datasets"])).contains("linalg-v0"));
    folder.write("f.ll", "define i32 @f() {\n  ret i32 0\n}\n");
    let count = ["run", "f.ll", "--option=engine=opt", "--action=-dce", "--observe=IrInstructionCount"];
    assert!(stdout(&mut optgym(&count)).contains("IrInstructionCount: 1"));
}
