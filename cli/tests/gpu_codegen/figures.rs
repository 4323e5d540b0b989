//! The figures are those that the stock tools give.

use std::process::Command;

use optgym::{CompilerEnv, Env};
use serde_json::{Value, json};

use crate::support::{Folder, started, stderr, stdout};
use crate::{KERNELS, codegen, figure, ptxas, source, spirv};

const ACTIONS: [&str; 5] =
    ["-sroa", "-inline", "-infer-address-spaces", "-instcombine", "-amdgpu-attributor"];

/// It keeps more numbers alive than a GPU has registers.
const SPILLER: &str = "kernel void k(volatile global float *x) {\n\
    float kept[600];\n\
    x += get_global_id(0) * 600;\n\
    _Pragma(\"unroll\") for (int i = 0; i < 600; i++) kept[i] = x[i];\n\
    _Pragma(\"unroll\") for (int i = 0; i < 600; i++) x[599 - i] = kept[i];\n\
}\n";

/// The number after the last `label` in `text`.
#[track_caller]
fn after(text: &str, label: &str) -> i64 {
    let rest = text.rsplit_once(label).unwrap_or_else(|| panic!("no {label} in {text}")).1;
    rest.trim_start().split(|c: char| !c.is_ascii_digit()).next().unwrap().parse().unwrap()
}

fn kernel(env: &mut CompilerEnv) -> Value {
    env.observe("kernels").unwrap().to_json()[0].clone()
}

/// The name and size of each function in a file.
fn functions(folder: &Folder, file: &str) -> Vec<(String, i64)> {
    let table = stdout(folder.tool("llvm-readelf").args(["--symbols", "--wide", file]));
    let rows = table.rsplit("Symbol table").next().unwrap().lines().filter(|row| row.contains(" FUNC "));
    let entry = |row: &str| {
        let words: Vec<_> = row.split_whitespace().collect();
        (words[words.len() - 1].to_owned(), words[2].parse().unwrap())
    };
    rows.map(entry).collect()
}

/// Compares the figures with the code object's own metadata and symbols, and with the comments of `llc`.
fn check_amd_state(env: &mut CompilerEnv, processor: &str) {
    let (folder, ours) = (Folder::new(), kernel(env));
    folder.write("k.hsaco", env.observe_as::<Vec<u8>>("code_object").unwrap());
    let notes = stdout(folder.tool("llvm-readelf").args(["--file-header", "--notes", "k.hsaco"]));
    assert!(
        notes.contains("Shared object") && notes.contains(&format!("amdgcn-amd-amdhsa--{processor}")),
        "{notes}"
    );
    let sizes = functions(&folder, "k.hsaco");
    assert_eq!(figure(env, "code_size"), sizes.iter().map(|(_, size)| size).sum::<i64>());
    let code = stdout(folder.tool("llvm-objdump").args(["--disassemble", "k.hsaco"]));
    assert!(code.contains("global_store") || code.contains("flat_store"), "{code}");

    folder.write("k.bc", env.observe_as::<Vec<u8>>("bitcode").unwrap());
    let llc = ["-O3", "-relocation-model=pic", &format!("-mcpu={processor}"), "k.bc", "-o", "-"];
    let assembly = stdout(folder.tool("llc").args(llc));
    let comments = assembly.split_once("; Kernel info:").unwrap().1.split_once("; COMPUTE_PGM").unwrap().0;
    let agprs = if comments.contains("NumAgprs") { after(comments, "; NumAgprs:") } else { 0 };
    let theirs = json!({
        "name": ours["name"],
        "code_size": sizes.iter().find(|(name, _)| ours["name"] == **name).unwrap().1,
        "registers": after(comments, "; NumVgprs:") + agprs,
        "scalar_registers": after(&notes, ".sgpr_count:"),
        "spills": after(&notes, ".sgpr_spill_count:") + after(&notes, ".vgpr_spill_count:"),
        "occupancy": after(comments, "; Occupancy:"),
        "stack_bytes": after(&notes, ".private_segment_fixed_size:"),
        "local_bytes": after(&notes, ".group_segment_fixed_size:"),
    });
    assert_eq!(ours, theirs);
    ["registers", "spills", "occupancy"].iter().for_each(|&name| assert_eq!(figure(env, name), theirs[name]));
}

#[test]
fn amdgcn_figures_are_the_tools_from_opencl_c_and_from_spirv() {
    for (name, processor) in [("nbody", "gfx90a"), ("options", "gfx1030")] {
        let folder = Folder::new();
        for file in [source(name), spirv(&folder, &source(name))] {
            let mut env = started(codegen(processor), file);
            for actions in [&[][..], &ACTIONS, &["-O3"]] {
                env.multistep(actions.to_vec()).unwrap();
                check_amd_state(&mut env, processor);
            }
        }
    }
}

/// What `-Rpass-analysis` prints is what a user would compare with.
#[test]
fn the_baseline_is_stock_clangs() {
    let (folder, target) = (Folder::new(), "gfx90a:xnack+");
    let mut env = codegen(target).build().unwrap();
    let libraries =
        format!("--rocm-device-lib-path=/usr/lib/{}-linux-gnu/amdgcn/bitcode", std::env::consts::ARCH);
    for file in KERNELS.map(source).into_iter().chain([folder.write("spiller.cl", SPILLER)]) {
        let flags = "--target=amdgcn-amd-amdhsa -mcode-object-version=5 -O3 -Rpass-analysis=kernel-resource-usage -c -o k.o";
        let output = folder
            .tool("clang")
            .args(flags.split(' '))
            .args([&libraries, &format!("-mcpu={target}")])
            .arg(&file)
            .output();
        let remarks = stderr(&output.unwrap());
        env.reset_to(&file).unwrap();
        let theirs = [
            functions(&folder, "k.o").iter().map(|(_, size)| size).sum(),
            after(&remarks, " VGPRs:") + after(&remarks, " AGPRs:"),
            after(&remarks, "SGPRs Spill:") + after(&remarks, "VGPRs Spill:"),
            after(&remarks, "Occupancy [waves/SIMD]:"),
        ];
        let ours =
            ["code_size_O3", "registers_O3", "spills_O3", "occupancy_O3"].map(|name| figure(&mut env, name));
        assert_eq!(ours, theirs, "{}", file.display());
    }
    assert!(figure(&mut env, "spills_O3") > 0);
    assert!(env.observe_as::<String>("assembly").unwrap().contains("amdhsa--gfx90a:xnack+"));
}

#[test]
fn nvptx_figures_are_those_of_ptxas() {
    let folder = Folder::new();
    let files = [source("gemm"), spirv(&folder, &source("nbody")), folder.write("spiller.cl", SPILLER)];
    let mut spills = 0;
    for (file, processor) in files.iter().zip(["sm_75", "sm_90", "sm_80"]) {
        let mut env = started(codegen(processor), file);
        for actions in [&ACTIONS[..], &["-O3"]] {
            env.multistep(actions.to_vec()).unwrap();
            folder.write("k.ptx", env.observe_as::<String>("assembly").unwrap());
            let args = ["-v", "-arch", processor, "k.ptx", "-o", "k.cubin"];
            let report =
                stderr(&Command::new(ptxas()).args(args).current_dir(folder.path()).output().unwrap());
            let ours = kernel(&mut env);
            let stores = report.lines().filter(|line| line.contains("spill stores"));
            assert_eq!(ours["spills"], stores.map(|line| after(line, "stack frame,")).sum::<i64>());
            let own = format!("{} bytes stack frame", ours["stack_bytes"]);
            assert!(
                report.contains(&format!(
                    "Function properties for {}\n    {own}",
                    ours["name"].as_str().unwrap()
                )),
                "{ours} {report}"
            );
            assert_eq!(figure(&mut env, "registers"), after(&report, "Used"));
            assert_eq!(
                report.contains(&format!(" {} bytes smem", ours["local_bytes"])),
                ours["name"] == "nbody"
            );
            let size =
                functions(&folder, "k.cubin").into_iter().find(|(name, _)| ours["name"] == **name).unwrap().1;
            assert_eq!(figure(&mut env, "code_size"), size);
            spills += figure(&mut env, "spills");
        }
        // With 255 registers for each of 32 lanes, the 65,536 of a multiprocessor hold 8 warps.
        assert_eq!(figure(&mut env, "registers") == 255, figure(&mut env, "occupancy") == 8);
    }
    assert!(spills > 0);
}
