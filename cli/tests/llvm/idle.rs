//! The worker skips a pass whose intrinsics the module lacks. Stock `opt` shows that it skips nothing else.

use optgym::{Benchmark, Env};

use crate::support::*;

const CONDITION: &str = "declare i1 @llvm.experimental.widenable.condition()\n\
    define i1 @f() {\n %c = call i1 @llvm.experimental.widenable.condition()\n ret i1 %c\n}";
const GUARDS: &str = "declare void @llvm.experimental.guard(i1, ...)\n\
    define void @f(i1 %a, i1 %b) {\n\
      call void (i1, ...) @llvm.experimental.guard(i1 %a) [\"deopt\"()]\n\
      call void (i1, ...) @llvm.experimental.guard(i1 %b) [\"deopt\"()]\n ret void\n}";
const COROUTINE: &str = "declare void @llvm.coro.resume(ptr)\n\
    define void @f(ptr %h) {\n call void @llvm.coro.resume(ptr %h)\n ret void\n}";
const MATRIX: &str = "declare <4 x float> @llvm.matrix.transpose.v4f32(<4 x float>, i32, i32)\n\
    define <4 x float> @f(<4 x float> %m) {\n\
      %t = call <4 x float> @llvm.matrix.transpose.v4f32(<4 x float> %m, i32 2, i32 2)\n ret <4 x float> %t\n}";
const BUILTINS: &str = "int f(int *p, int x) {\n\
      if (__builtin_expect(x, 0)) return __builtin_constant_p(x);\n\
      return *(int *)__builtin_assume_aligned(p, 64) + (x > 1 ? f(p, 1) : f(p, 2));\n}";

#[test]
fn a_pass_that_is_often_idle_runs_where_it_has_work() {
    let folder = Folder::new();
    folder.write("a.c", BUILTINS);
    let clang = ["-O2", "-g", "-Xclang", "-disable-llvm-passes", "-S", "-emit-llvm", "-o", "-", "a.c"];
    let builtins = stdout(folder.tool("clang").args(clang));
    let cases: [(&str, &[&str]); 6] = [
        (CONDITION, &["-lower-widenable-condition"]),
        (GUARDS, &["-guard-widening", "-lower-guard-intrinsic"]),
        (COROUTINE, &["-coro-early", "-coro-cleanup"]),
        (MATRIX, &["-lower-matrix-intrinsics"]),
        (&builtins, &["-add-discriminators", "-mem2reg", "-lower-expect"]),
        (&builtins, &["-mem2reg", "-lower-constant-intrinsics", "-alignment-from-assumptions"]),
    ];
    for (module, actions) in cases {
        let module = Benchmark::from_bytes("a.ll", module.to_owned());
        let [mut worker, mut opt] = ["worker", "opt"]
            .map(|engine| started(llvm().action_space("PassesAll").option("engine", engine), &module));
        for &action in actions {
            assert!(opt.step(action).unwrap().had_effect, "{action} has nothing to do");
            worker.step(action).unwrap();
            assert_same_ir(&ir(&mut worker), &ir(&mut opt), action);
        }
    }
}
