//! A benchmark as a Transform script sees it: one function of linalg operations on tensors.

mod generic;
mod operation;
mod symbol;
mod tensor;

use optgym_proto::bundle::Bundle;
use optgym_proto::{Digest, Error, ErrorKind, Result};
use optgym_runtime::process::Scratch;
use optgym_runtime::sources;

use self::generic::Node;
pub(crate) use self::operation::{Operand, Operation};
pub(crate) use self::tensor::{Element, Tensor};
use crate::tools::Tools;

const MAX_OPERATIONS: usize = 64;
const MAX_TEXT_BYTES: usize = 64 << 20;
const MAX_TENSOR_BYTES: usize = 4 << 30;
const MAX_ITERATIONS: f64 = (1_u64 << 36) as f64;
const DIALECTS: [&str; 4] = ["arith.", "linalg.", "math.", "tensor."];

/// Takes apart what has no loops of its own.
const DECOMPOSE: &str = r#"module attributes {transform.with_named_sequence} {
  transform.named_sequence @decompose(%root: !transform.any_op {transform.readonly}) {
    %0 = transform.structured.match ops{["linalg.softmax"]} in %root : (!transform.any_op) -> !transform.any_op
    %1 = transform.structured.decompose_interface %0 : (!transform.any_op) -> !transform.any_op
    %2 = transform.structured.match ops{["func.func"]} in %root : (!transform.any_op) -> !transform.any_op
    transform.apply_patterns to %2 { transform.apply_patterns.tensor.decompose_concat } : !transform.any_op
    transform.yield
  }
}
"#;
const NORMALISE: [&str; 6] = [
    "--inline",
    "--symbol-dce",
    "--convert-elementwise-to-linalg",
    "--transform-preload-library=transform-library-paths=decompose.mlir",
    "--transform-interpreter=entry-point=decompose",
    "--canonicalize",
];
const GENERALISE: [&str; 3] =
    ["--linalg-generalize-named-ops", "--mlir-print-op-generic", "--mlir-print-local-scope"];

pub(crate) struct Payload {
    pub digest: Digest,
    /// The function's name, which is one that C can use.
    pub name: String,
    pub arguments: Vec<Tensor>,
    pub results: Vec<Tensor>,
    /// In the order in which they run.
    pub operations: Vec<Operation>,
    /// What comes before the module, the function, and what comes after the module.
    text: [String; 3],
}

fn refuse<T>(why: impl Into<String>) -> Result<T> {
    Err(Error::invalid_benchmark(why))
}

impl Payload {
    pub fn load(tools: &Tools, bundle: &Bundle) -> Result<Self> {
        let [unit] = &bundle.units[..] else { return refuse("mlir-v0 takes one .mlir file") };
        if !unit.source.to_ascii_lowercase().ends_with(".mlir") {
            return refuse(format!(
                "{}: mlir-v0 takes .mlir files, and linalg-v0/matmul-MxNxK and its like",
                unit.source
            ));
        }
        Self::read(tools, sources::text(bundle, unit)?).map_err(|error| error.context(&unit.source))
    }

    fn read(tools: &Tools, source: &[u8]) -> Result<Self> {
        if source.len() > MAX_TEXT_BYTES {
            return Err(Error::new(
                ErrorKind::LimitExceeded,
                "the file is over 64 MiB; pass weights as arguments",
            ));
        }
        let scratch = Scratch::new()?;
        scratch.write("decompose.mlir", DECOMPOSE)?;
        let run = |text: &[u8], flags: &[&str]| {
            scratch.write("input.mlir", text)?;
            let command =
                tools.command("mlir-opt")?.args(["input.mlir", "--mlir-disable-threading"]).args(flags);
            let output = command.within(&scratch).run().map_err(|error| match error.kind() {
                ErrorKind::CommandFailed => error.with_kind(ErrorKind::InvalidBenchmark),
                _ => error,
            })?;
            Ok::<_, Error>(String::from_utf8_lossy(&output.stdout).into_owned())
        };
        let normal = run(source, &NORMALISE)?;
        let generalised = run(normal.as_bytes(), &GENERALISE)?;
        let top = generic::parse(&generalised)?;
        match top.first().map_or(&[][..], |module| &module.children) {
            [function] if function.name == "func.func" && !function.children.is_empty() => {
                Self::new(function, &normal, tools.major())
            }
            _ => refuse(
                "the module must hold one public function, and besides it only private ones that can be inlined",
            ),
        }
    }

    fn new(function: &Node<'_>, normal: &str, major: u32) -> Result<Self> {
        let types = function.property("function_type").and_then(generic::signature).unwrap_or_default();
        let [arguments, results] = types.map(|list| list.into_iter().map(passed).collect::<Result<Vec<_>>>());
        let (arguments, results) = (arguments?, results?);
        let is_linalg = |node: &&Node<'_>| node.name.starts_with("linalg.") && !node.children.is_empty();
        let nodes = Vec::from_iter(function.children.iter().filter(is_linalg));
        check(function, &nodes, &arguments)?;
        let operations =
            Vec::from_iter((0..nodes.len()).map(|at| Operation::new(function, &nodes, at, major)));
        if operations.iter().map(|operation| operation.iterations).sum::<f64>() > MAX_ITERATIONS {
            return Err(Error::new(ErrorKind::LimitExceeded, "its loops have over 2^36 iterations"));
        }

        let name = function.property("sym_name").unwrap_or_default().trim_matches('"');
        let name = if symbol::is_free(name) { name } else { "kernel" }.to_owned();
        // The signature is written anew, so that the inputs are never changed, whatever attributes they had.
        let declare =
            |(value, tensor)| format!("{value}: {tensor} {{bufferization.writable = false, llvm.noalias}}");
        let declared = Vec::from_iter(function.arguments.iter().zip(&arguments).map(declare)).join(", ");
        let returned = Vec::from_iter(results.iter().map(Tensor::to_string)).join(", ");
        let parts = format!("\n{normal}");
        let parts = parts.split_once("\nmodule ").and_then(|(before, module)| {
            let (body, after) = module.splitn(3, '\n').nth(2)?.split_once("\n}\n")?;
            Some([
                before.trim_start().into(),
                format!("  func.func @{name}({declared}) -> ({returned}) {{\n{body}\n"),
                after.into(),
            ])
        });
        let text = parts.ok_or_else(|| Error::new(ErrorKind::Internal, "mlir-opt printed no module"))?;
        Ok(Self { digest: Digest::of(&text), name, arguments, results, operations, text })
    }

    /// A file with the function, and with `sequences` in the same module.
    pub fn with(&self, sequences: &str) -> String {
        let [before, function, after] = &self.text;
        format!(
            "{before}\nmodule attributes {{transform.with_named_sequence}} {{\n{function}{sequences}}}\n{after}"
        )
    }

    pub fn bytes(&self) -> usize {
        self.text.iter().map(String::len).sum()
    }

    /// A function that only moves data counts one for each iteration.
    pub fn flops(&self) -> f64 {
        let flops: f64 = self.operations.iter().map(Operation::flops).sum();
        if flops > 0.0 { flops } else { self.operations.iter().map(|operation| operation.iterations).sum() }
    }

    /// The operation that does the most work.
    pub fn heaviest(&self) -> usize {
        let work = |at: &usize| self.operations[*at].iterations + self.operations[*at].flops();
        (0..self.operations.len()).max_by(|a, b| work(a).total_cmp(&work(b))).unwrap_or(0)
    }
}

fn passed(text: &str) -> Result<Tensor> {
    let tensor = Tensor::parse(text).filter(|tensor| text.starts_with("tensor<") && tensor.kind().is_some());
    tensor.map_or_else(
        || refuse(format!(
            "the function takes or returns {text}; it must be a tensor of a static shape, of f32, f64, i8, i16, i32 or i64"
        )),
        Ok,
    )
}

/// Refuses what cannot be scheduled, or has no one right result.
fn check(function: &Node<'_>, operations: &[&Node<'_>], arguments: &[Tensor]) -> Result<()> {
    let is_known =
        |name: &str| name == "func.return" || DIALECTS.iter().any(|dialect| name.starts_with(dialect));
    if let Some(node) = function.walk().into_iter().skip(1).find(|node| !is_known(node.name)) {
        return refuse(format!(
            "it uses {}; lower that to the dialects linalg, tensor, arith and math",
            node.name
        ));
    } else if operations.is_empty() {
        return refuse("the function has no linalg operation whose result is used");
    } else if operations.len() > MAX_OPERATIONS {
        let text = format!("it has {} linalg operations, and the most is {MAX_OPERATIONS}", operations.len());
        return Err(Error::new(ErrorKind::LimitExceeded, text));
    }
    let returned = function.children.last().map_or(&[][..], |node| &node.operands);
    if (1..returned.len()).any(|at| returned[..at].contains(&returned[at])) {
        return refuse("the function returns one tensor twice");
    }
    let is_empty = |value: &str| {
        function.children.iter().any(|node| node.name == "tensor.empty" && node.result == value)
    };
    let reads_empty = |node: &&Node<'_>| {
        node.operands
            .iter()
            .zip(&node.arguments)
            .any(|(operand, inside)| is_empty(operand) && node.uses(inside) > 0)
    };
    if operations.iter().any(reads_empty) {
        return refuse(
            "an operation reads a tensor.empty, whose values are undefined; fill it first with linalg.fill",
        );
    }
    let made =
        function.children.iter().filter(|node| node.name != "tensor.empty").flat_map(|node| &node.types[1]);
    let tensors = made.filter_map(|text| Tensor::parse(text)).chain(arguments.iter().cloned());
    if tensors.fold(0, |sum: usize, tensor| sum.saturating_add(tensor.bytes())) > MAX_TENSOR_BYTES {
        return Err(Error::new(ErrorKind::LimitExceeded, "its tensors take over 4 GiB"));
    }
    Ok(())
}
