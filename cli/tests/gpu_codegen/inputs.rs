//! What it takes as a kernel, and what it refuses.

use optgym::{Env, ErrorKind};

use crate::support::{Folder, started, stdout};
use crate::{codegen, figure, source, spirv};

const TWO: &str = "kernel void idle(global int *x) { int unused = *x; }\n\
    kernel void busy(global int *x) { x[get_global_id(0)] = 1; }\n";

#[test]
fn an_empty_or_missing_kernel_is_an_error() {
    let folder = Folder::new();
    let cases = [
        ("none.cl", "int f(int x) { return x; }", "it has no kernel"),
        ("two.cl", TWO, "the kernel idle is empty"),
        (
            "undefined.cl",
            "kernel void k(global int *x) { __builtin_unreachable(); *x = 1; }",
            "the kernel k is empty",
        ),
        ("blank.cl", "\n", "the file is empty"),
        ("typo.cl", "kernel void k(global int *x) { *x = nowhere; }", "nowhere"),
        ("text.spv", "; SPIR-V", "not SPIR-V"),
        ("a.c", "int main() {}", "takes OpenCL C"),
    ];
    for target in ["amdgcn", "nvptx"] {
        let mut env = codegen(target).build().unwrap();
        for (name, text, expected) in cases {
            let error = env.reset_to(folder.write(name, text)).unwrap_err();
            assert!(
                error.kind() == ErrorKind::InvalidBenchmark && error.to_string().contains(expected),
                "{error}"
            );
        }
        let error = env.reset_to(spirv(&folder, &folder.join("two.cl"))).unwrap_err();
        assert!(error.message().contains("the kernel idle is empty"), "{error}");

        let named = |kernel| codegen(target).option("kernel", kernel).build().unwrap();
        let error = named("absent").reset_to(folder.join("two.cl")).unwrap_err();
        assert!(error.message().contains("unknown kernel \"absent\"; the choices are idle, busy"), "{error}");
        let mut env = named("busy");
        env.reset_to(folder.join("two.cl")).unwrap();
        assert!(figure(&mut env, "registers") > 0);
    }
}

/// This is SPIR with only its triple changed. Every tool takes it, and compiles it to nothing.
#[test]
fn a_call_with_the_wrong_convention_is_not_scored() {
    let ir = "target triple = \"amdgcn-amd-amdhsa\"\n\
        define i32 @one() { ret i32 1 }\n\
        define amdgpu_kernel void @k(ptr addrspace(1) %x) {\n\
          %one = call spir_func i32 @one()\n\
          store i32 %one, ptr addrspace(1) %x\n\
          ret void\n\
        }\n";
    let (folder, mut env) = (Folder::new(), codegen("amdgcn").build().unwrap());
    let error = env.reset_to(folder.write("wrong.ll", ir)).unwrap_err();
    assert!(error.message().contains("the kernel k is empty"), "{error}");
    env.reset_to(folder.write("right.ll", ir.replace("spir_func ", ""))).unwrap();
    assert!(figure(&mut env, "code_size") > 4);
}

#[test]
fn a_state_that_has_lost_its_kernel_has_no_figures() {
    let mut env = started(codegen("amdgcn").action_space("Pipeline"), source("options"));
    env.step("internalize,globaldce").unwrap();
    for name in ["code_size", "registers", "spills", "occupancy", "code_object", "assembly"] {
        let error = env.observe(name).unwrap_err();
        assert!(error.message().contains("the kernel options is empty"), "{name}: {error}");
    }
}

/// Private arrays, constant memory, generic pointers and strings all need rewriting on the way from SPIR.
#[test]
fn spirv_and_spir_bitcode_suit_either_vendor() {
    let folder = Folder::new();
    let source = "constant char text[] = \"a spir_func addrspace(2) text\";\n\
        void add(float *to, const float *from) { *to += *from; }\n\
        kernel void k(global float *x, constant float *w) {\n\
          float own[4] = {1, 2, 3, 4}, whole;\n\
          size_t i = get_global_id(0);\n\
          add(&own[i % 4], &x[i]);\n\
          x[i] = own[1] + text[i % 29] + vload2(i, w).y;\n\
        }\n";
    let spirv = spirv(&folder, &folder.write("k.cl", source));
    for (target, file) in [("amdgcn", &spirv), ("nvptx", &spirv), ("amdgcn", &folder.join("k.bc"))] {
        let mut env = started(codegen(target), file);
        let start = figure(&mut env, "code_size");
        env.step("-O3").unwrap();
        assert!(figure(&mut env, "code_size") < start);
        assert!(env.observe_as::<String>("ir").unwrap().contains("a spir_func addrspace(2) text"));
    }
}

#[test]
fn bitcode_must_be_for_the_target() {
    let folder = Folder::new();
    let flags =
        "--target=amdgcn-amd-amdhsa -mcpu=gfx908 -nogpulib -mcode-object-version=5 -O1 -emit-llvm -c -o k.bc";
    stdout(folder.tool("clang").args(flags.split(' ')).arg(source("options")));
    assert!(figure(&mut started(codegen("gfx908"), folder.join("k.bc")), "registers") > 0);
    for target in ["gfx90a", "nvptx"] {
        let error = codegen(target).build().unwrap().reset_to(folder.join("k.bc")).unwrap_err();
        assert!(error.message().contains("the module is for \"gfx908\""), "{error}");
    }
}

#[test]
fn a_target_or_tool_that_is_not_there_is_named() {
    for target in ["x86", "gfx", "sm_80:xnack+", "gfx90a:xnack"] {
        assert_eq!(codegen(target).build().err().unwrap().kind(), ErrorKind::InvalidArgument, "{target}");
    }
    let error = codegen("gfx4000").build().unwrap().reset_to(source("gemm")).unwrap_err();
    assert!(
        error.kind() == ErrorKind::ToolMissing && error.message().contains("rocm-device-libs"),
        "{error}"
    );
    let error = started(codegen("nvptx").option("ptxas", "no-such-ptxas"), source("gemm"))
        .observe("registers")
        .unwrap_err();
    assert!(error.kind() == ErrorKind::ToolMissing && error.message().contains("OPTGYM_PTXAS"), "{error}");
}
