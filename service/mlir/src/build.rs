//! From a schedule to IR, an object and its header, with stock tools alone.

use std::sync::Arc;

use optgym_proto::{Digest, Error, ErrorKind, Result};
use optgym_runtime::cache::Cache;
use optgym_runtime::limits;
use optgym_runtime::process::{Scratch, shell_line};

use crate::payload::{Payload, Tensor};
use crate::schedule::{Schedule, script};
use crate::tools::Tools;

/// A schedule may add this much to the text of the lowered module. Beyond it, clang would take minutes.
const MAX_GROWTH_BYTES: usize = 8 << 20;
const SCRIPT: &str = "tuned.mlir";
/// The function of a library that calls the kernel with a list of pointers.
pub(crate) const ENTRY: &str = "optgym_run_kernel";

/// The passes after the script's two sequences.
const TO_LLVM: &str = "--buffer-loop-hoisting --promote-buffers-to-stack=max-alloc-size-in-bytes=65536 \
    --buffer-deallocation-pipeline --convert-bufferization-to-memref --convert-linalg-to-loops --scf-forall-to-parallel \
    --convert-scf-to-openmp --canonicalize --convert-vector-to-scf=full-unroll --fold-memref-alias-ops \
    --expand-strided-metadata --lower-affine --arith-expand --convert-vector-to-llvm=reassociate-fp-reductions \
    --convert-math-to-llvm --convert-math-to-libm --convert-vector-to-llvm --finalize-memref-to-llvm --convert-scf-to-cf \
    --convert-func-to-llvm=use-bare-ptr-memref-call-conv --convert-openmp-to-llvm --convert-to-llvm \
    --reconcile-unrealized-casts";
const CLANG: &str = "-O3 -ffp-contract=fast -fPIC -Wno-override-module";
const NATIVE: &str = match () {
    // glibc has `exp` and its like for vectors.
    _ if cfg!(all(target_arch = "x86_64", target_env = "gnu")) => "-march=native -fveclib=libmvec",
    _ if cfg!(target_arch = "x86_64") => "-march=native",
    _ => "-mcpu=native",
};

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Product {
    Ir,
    Object,
    Library,
}

pub(crate) struct Builder {
    pub tools: Tools,
    /// By payload and script. The tools are the same for as long as this lives.
    products: Cache<(Product, Digest), Arc<Vec<u8>>>,
}

impl Builder {
    pub fn new(tools: Tools) -> Self {
        Self { tools, products: Cache::new(limits::get().memory_cache / 8) }
    }

    /// The script, as a library for `--transform-preload-library`.
    pub fn script(&self, schedule: &Schedule) -> String {
        let sequences = script::sequences(schedule, self.tools.major())
            .replace("named_sequence private", "named_sequence");
        format!("module attributes {{transform.with_named_sequence}} {{\n{sequences}}}\n")
    }

    /// One file with the function and the script, and comments on how to use it.
    pub fn replayable(&self, schedule: &Schedule) -> String {
        let line = |(tool, flags)| format!("//   {tool} {}\n", shell_line::<String>(flags));
        let commands = String::from_iter(self.stages().map(line));
        format!(
            "// A function and its schedule, for MLIR {}. `mlir-opt --transform-interpreter` on this file applies the schedule.\n\
             // With this file as {SCRIPT}, these commands make an object:\n{commands}{}",
            self.tools.major(),
            self.module(schedule)
        )
    }

    fn module(&self, schedule: &Schedule) -> String {
        schedule.payload.with(&script::sequences(schedule, self.tools.major()))
    }

    /// A shell script that leaves `tuned.mlir` and `tuned.o`.
    pub fn commands(&self, schedule: &Schedule) -> Result<String> {
        let mut text = format!("cat > {SCRIPT} <<'END_OF_MLIR'\n{}\nEND_OF_MLIR\n", self.module(schedule));
        for (tool, flags) in self.stages() {
            text +=
                &(shell_line([self.tools.path(tool)?.display().to_string()].into_iter().chain(flags)) + "\n");
        }
        Ok(text)
    }

    fn stages(&self) -> [(&'static str, Vec<String>); 3] {
        let words = |text: &str| Vec::from_iter(text.split(' ').map(String::from));
        let mut lower = words(&format!(
            "{SCRIPT} -o tuned.lowered.mlir --mlir-disable-threading --transform-interpreter \
             --transform-interpreter=entry-point={} --symbol-dce --canonicalize --cse --canonicalize",
            script::LOWER
        ));
        let public = if self.tools.major() < 22 { "" } else { " modify-public-functions" };
        lower.push(format!("--buffer-results-to-out-params=hoist-static-allocs{public}"));
        [
            ("mlir-opt", [lower, words(TO_LLVM)].concat()),
            ("mlir-translate", words("--mlir-to-llvmir tuned.lowered.mlir -o tuned.ll")),
            ("clang", words(&format!("{CLANG} {NATIVE} -c tuned.ll -o tuned.o"))),
        ]
    }

    fn product(
        &self,
        product: Product,
        schedule: &Schedule,
        make: impl FnOnce(&Scratch) -> Result<Vec<u8>>,
    ) -> Result<Arc<Vec<u8>>> {
        let sequences = script::sequences(schedule, self.tools.major());
        self.products.get_or_try((product, schedule.payload.digest.then(&sequences)), || {
            let scratch = Scratch::new()?;
            scratch.write(SCRIPT, schedule.payload.with(&sequences))?;
            let bytes = make(&scratch)?;
            let size = bytes.len();
            Ok((Arc::new(bytes), size))
        })
    }

    /// The function after the schedule, still on tensors.
    pub fn ir(&self, schedule: &Schedule) -> Result<String> {
        let ir = self.product(Product::Ir, schedule, |scratch| {
            let flags = [SCRIPT, "--mlir-disable-threading", "--transform-interpreter", "--symbol-dce"];
            Ok(self.tools.command("mlir-opt")?.args(flags).within(scratch).run()?.stdout)
        })?;
        Ok(String::from_utf8_lossy(&ir).into_owned())
    }

    pub fn object(&self, schedule: &Schedule) -> Result<Arc<Vec<u8>>> {
        self.product(Product::Object, schedule, |scratch| {
            for (tool, flags) in self.stages() {
                self.tools.command(tool)?.args(flags).within(scratch).run()?;
                if tool == "mlir-opt"
                    && scratch.read("tuned.lowered.mlir")?.len() > schedule.payload.bytes() + MAX_GROWTH_BYTES
                {
                    return Err(Error::new(
                        ErrorKind::LimitExceeded,
                        "this schedule makes over 8 MiB of lowered IR",
                    ));
                }
            }
            scratch.read("tuned.o")
        })
    }

    /// The object, linked with an [`ENTRY`] that calls it through its header.
    pub fn library(&self, schedule: &Schedule) -> Result<Arc<Vec<u8>>> {
        self.product(Product::Library, schedule, |scratch| {
            let Payload { name, arguments, results, .. } = &*schedule.payload;
            let pointers =
                Vec::from_iter((0..arguments.len() + results.len()).map(|at| format!("tensors_[{at}]")));
            let entry = format!("void {ENTRY}(void **tensors_) {{ {name}({}); }}\n", pointers.join(", "));
            let openmp = schedule.is_parallel().then(|| self.tools.openmp()).transpose()?;
            scratch.write("entry.c", header(schedule) + &entry)?;
            scratch.write("tuned.o", &*self.object(schedule)?)?;
            let flags = "-O1 -fPIC -shared -Wl,-Bsymbolic,-z,defs entry.c tuned.o -lm -o kernel.so";
            self.tools.command("clang")?.args(flags.split(' ')).args(openmp).within(scratch).run()?;
            scratch.read("kernel.so")
        })
    }
}

pub(crate) fn header(schedule: &Schedule) -> String {
    let Payload { name, arguments, results, .. } = &*schedule.payload;
    let parameter = |qualifier: &str, name: &str, (at, tensor): (usize, &Tensor)| {
        format!(
            "\n    {qualifier}{} *{name}{at} /* {tensor} */",
            tensor.kind().map(|kind| kind.in_c()).unwrap_or_default()
        )
    };
    let inputs = arguments.iter().enumerate().map(|each| parameter("const ", "in", each));
    let parameters =
        Vec::from_iter(inputs.chain(results.iter().enumerate().map(|each| parameter("", "out", each))));
    let libraries = if schedule.is_parallel() { "-lm and LLVM's OpenMP runtime, libomp" } else { "-lm" };
    format!(
        "/* Written by optgym, for the object beside it. */
#pragma once
#include <stdint.h>

/* Each tensor is dense and row-major, and no output may overlap another tensor.
   The code needs a CPU like the one that it was tuned on. Link with {libraries}. */
#ifdef __cplusplus
extern \"C\"
#endif
void {name}({});
",
        parameters.join(",")
    )
}
