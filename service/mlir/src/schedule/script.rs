//! A schedule as a script of the Transform dialect.
//!
//! Each loop with a remainder is peeled, so every tile has a static shape and needs no masks. That copies operations
//! and ends handles. So operations and loops carry a tag, and each step finds its own again.

use std::collections::BTreeSet;
use std::fmt::Write;

use super::{Nest, Schedule, Step, Tiling};
use crate::payload::Operation;

const ANY: &str = "!transform.any_op";
/// A vector of up to so many elements is taken to fit a register.
const NARROW: i64 = 8;
/// The sequence that lowers vectors and bufferises. The schedule itself is the interpreter's default one.
pub(crate) const LOWER: &str = "lower";

struct Writer {
    text: String,
    handles: usize,
    major: u32,
}

/// The two named sequences, for the MLIR of this `major` version.
pub(crate) fn sequences(schedule: &Schedule, major: u32) -> String {
    let mut writer = Writer { text: String::new(), handles: 0, major };
    writer.sequence("__transform_main", "readonly", |writer| writer.schedule(schedule));
    writer.sequence(LOWER, "consumed", |writer| writer.lower(schedule));
    writer.text
}

impl Writer {
    fn sequence(&mut self, name: &str, effect: &str, body: impl FnOnce(&mut Self)) {
        let _ = writeln!(
            self.text,
            "  transform.named_sequence private @{name}(%root: {ANY} {{transform.{effect}}}) {{"
        );
        body(self);
        self.text += "    transform.yield\n  }\n";
    }

    /// An operation on one handle, with no result.
    fn run(&mut self, operation: &str) {
        let _ = writeln!(self.text, "    transform.{operation} : {ANY}");
    }

    /// An operation on so many handles, which gives `count` new ones.
    fn handles(&mut self, operation: &str, operands: usize, count: usize) -> Vec<String> {
        let names = Vec::from_iter((self.handles..self.handles + count).map(|number| format!("%{number}")));
        self.handles += count;
        let [from, to] = [operands, count].map(|count| vec![ANY; count].join(", "));
        let to = if count == 1 { to } else { format!("({to})") };
        let _ = writeln!(self.text, "    {} = transform.{operation} : ({from}) -> {to}", names.join(", "));
        names
    }

    fn handle(&mut self, operation: &str) -> String {
        self.handles(operation, 1, 1).remove(0)
    }

    fn tag(&mut self, handle: &str, tag: &str) {
        self.run(&format!("annotate {handle} \"{tag}\""));
    }

    fn tagged(&mut self, tag: &str) -> String {
        self.handle(&format!("structured.match attributes {{{tag}}} in %root"))
    }

    fn named(&mut self, name: &str, within: &str) -> String {
        self.handle(&format!("structured.match ops{{[\"{name}\"]}} in {within}"))
    }

    /// Applies the patterns, with canonicalisation and CSE.
    fn simplify(&mut self, patterns: &[&str]) {
        let function = self.named("func.func", "%root");
        let lines = patterns
            .iter()
            .chain(&["canonicalization"])
            .map(|name| format!("      transform.apply_patterns.{name}\n"));
        self.run(&format!(
            "apply_patterns to {function} {{\n{}    }} {{apply_cse}}",
            String::from_iter(lines)
        ));
    }

    fn peel(&mut self) {
        let function = self.named("func.func", "%root");
        let rest = match self.major {
            ..=20 => format!("to {function} {{options = \"skip-partial=false\"}}"),
            _ => format!("with options = {{\"skip-partial\" = false}} to {function}"),
        };
        self.handle(&format!("apply_registered_pass \"scf-for-loop-peeling\" {rest}"));
        self.simplify(&["scf.for_loop_canonicalization"]);
    }

    fn schedule(&mut self, schedule: &Schedule) {
        let nests = || schedule.nests.iter().zip(&schedule.payload.operations).enumerate().rev();
        if schedule
            .nests
            .iter()
            .all(|nest| nest.steps.is_empty() && !nest.is_vectorized && nest.order.is_sorted())
        {
            return;
        }
        let all = self.handle("structured.match interface{LinalgOp} in %root");
        for (at, handle) in
            self.handles(&format!("split_handle {all}"), 1, schedule.nests.len()).iter().enumerate()
        {
            self.tag(handle, &format!("op{at}"));
        }
        for (at, (nest, operation)) in nests() {
            self.tile(schedule, at);
            if nest.is_vectorized {
                self.split_sums(at, nest, operation);
            }
            if !nest.order.is_sorted() {
                let generic = self.generalize(at);
                let order = &nest.order;
                self.handle(&format!("structured.interchange {generic} iterator_interchange = {order:?}"));
            }
        }
        if schedule.nests.iter().any(|nest| nest.is_vectorized) {
            self.vectorize(nests().filter(|(_, (nest, _))| nest.is_vectorized).map(|(at, (_, it))| (at, it)));
        }
        for (at, (nest, _)) in nests() {
            let unrolled = Vec::from_iter(nest.tilings().enumerate().filter(|(_, tiling)| tiling.unroll > 1));
            for (depth, tiling) in unrolled.into_iter().rev() {
                let loops = self.tagged(&format!("loop{at}_{depth}"));
                self.run(&format!("loop.unroll {loops} {{factor = {}}}", tiling.unroll));
            }
        }
    }

    fn generalize(&mut self, at: usize) -> String {
        let operation = self.tagged(&format!("op{at}"));
        let generic = self.handle(&format!("structured.generalize {operation}"));
        self.tag(&generic, &format!("op{at}"));
        generic
    }

    fn tile(&mut self, schedule: &Schedule, at: usize) {
        let (Nest { steps, .. }, operation) = (&schedule.nests[at], &schedule.payload.operations[at]);
        let guests = |depth: usize| {
            let is_inside = move |nest: &Nest| nest.host == Some(at) && nest.cuts.len() > depth;
            Vec::from_iter((0..at).rev().filter(|&guest| is_inside(&schedule.nests[guest])))
        };
        let (mut depth, mut must_peel, mut latest) = (0, false, "%root".to_owned());
        for step in steps {
            let &Step::Tile(tiling) = step else {
                self.pack(at, operation, step);
                continue;
            };
            let Tiling { counter, size, is_ragged, is_parallel, unroll } = tiling;
            let (sizes, inside) = (|size| [vec![0; counter], vec![size]].concat(), guests(depth));
            if is_parallel && is_ragged {
                // An `scf.forall` cannot be peeled, so a loop around it parts the whole tiles from the rest.
                let whole = operation.bounds[counter] / size * size;
                latest = self.add_loop("for", at, &sizes(whole), &inside, &latest);
            }
            latest =
                self.add_loop(if is_parallel { "forall" } else { "for" }, at, &sizes(size), &inside, &latest);
            if unroll > 1 {
                self.tag(&latest, &format!("loop{at}_{depth}"));
            }
            (depth, must_peel) = (depth + 1, must_peel || is_ragged);
            // A producer is fused into one loop at a time, so peeling waits for the last of them.
            if guests(depth).is_empty() {
                if !inside.is_empty() {
                    self.simplify(&["tensor.fold_tensor_empty"]);
                }
                if std::mem::take(&mut must_peel) {
                    self.peel();
                }
            }
        }
    }

    /// Returns the new loop. The `guests` are in `scope`, and what is left of them outside it is dead.
    fn add_loop(&mut self, kind: &str, at: usize, sizes: &[i64], guests: &[usize], scope: &str) -> String {
        let operation = self.tagged(&format!("op{at}"));
        let tile = format!("structured.tile_using_{kind} {operation} tile_sizes {sizes:?}");
        let mut added = self.handles(&tile, 1, 2).remove(1);
        for guest in guests {
            let producer = self.handle(&format!("structured.match attributes {{op{guest}}} in {scope}"));
            let fuse = format!("structured.fuse_into_containing_op {producer} into {added}");
            added = self.handles(&fuse, 2, 2).remove(1);
        }
        if !guests.is_empty() {
            // A producer has been copied for each use, also for one that only asks for its size.
            let sizes = "transform.apply_patterns.memref.resolve_ranked_shaped_type_result_dims";
            self.run(&format!("apply_patterns to {added} {{ {sizes} }} {{apply_cse}}"));
        }
        added
    }

    /// From one iteration to the next, LLVM keeps a vector of 24 floats as 24 scalars, which is ten times as slow. So a
    /// tile of sums of such a width is cut into widths that are powers of two.
    fn split_sums(&mut self, at: usize, nest: &Nest, operation: &Operation) {
        let is_carried = nest.tilings().any(|tiling| operation.is_reduction[tiling.counter]);
        let Some(output) = operation.output().filter(|_| is_carried) else { return };
        let loops = output.loops().unwrap_or_default();
        let Some((&columns, outer)) = loops.split_last() else { return };
        let distinct = |counter: usize| BTreeSet::from_iter(nest.extents[counter].iter().copied());
        let shapes = outer.iter().fold(vec![String::new()], |shapes, &counter| {
            let longer =
                |shape: String| distinct(counter).into_iter().map(move |extent| format!("{shape}{extent}x"));
            shapes.into_iter().flat_map(longer).collect()
        });
        let mut widths = distinct(columns);
        while let Some(width) = widths.pop_last().filter(|width| *width > NARROW) {
            let whole = 1 << width.ilog2();
            if whole == width {
                continue;
            }
            for shape in &shapes {
                let of = format!("tensor<{shape}{width}x{}>", output.element);
                let copies = self.handle(&format!(
                    "structured.match attributes {{op{at}}} filter_result_type = {of} in %root"
                ));
                let sizes = [vec![0; columns], vec![whole]].concat();
                self.handles(&format!("structured.tile_using_for {copies} tile_sizes {sizes:?}"), 1, 2);
            }
            self.peel();
            widths.insert(width - whole);
        }
    }

    /// Padding by nothing, where that may not be folded away, is a copy.
    fn pack(&mut self, at: usize, operation: &Operation, step: &Step) {
        let zero = |element: &String| {
            if element.starts_with('i') { format!("0 : {element}") } else { format!("0.0 : {element}") }
        };
        let zeros =
            Vec::from_iter(operation.operands.iter().map(|operand| zero(&operand.element))).join(", ");
        let packed =
            Vec::from_iter((0..operation.operands.len()).map(|input| u8::from(*step == Step::Pack(input))));
        let (loops, flags) = (
            Vec::from_iter(0..operation.bounds.len()),
            if self.major < 20 { "pack_paddings" } else { "nofold_flags" },
        );
        let target = self.tagged(&format!("op{at}"));
        let pad = format!(
            "structured.pad {target} {{padding_values = [{zeros}], padding_dimensions = {loops:?}, {flags} = {packed:?}, \
             copy_back_op = \"none\"}}"
        );
        let pads = self.handles(&pad, 1, 3).remove(1);
        self.handle(&format!("structured.rewrite_in_destination_passing_style {pads}"));
        self.simplify(&[]);
    }

    fn vectorize<'a>(&mut self, operations: impl Iterator<Item = (usize, &'a Operation)>) {
        let (plain, windowed): (Vec<_>, Vec<_>) = operations.partition(|(_, operation)| operation.is_plain());
        for (at, _) in plain {
            let operation = self.tagged(&format!("op{at}"));
            self.run(&format!("structured.vectorize {operation}"));
        }
        // Subscripts such as a convolution's are plain once the loops of one iteration are gone. That makes new
        // operations with the old bodies, so the tag goes in the body.
        if !windowed.is_empty() {
            for (at, _) in windowed {
                let generic = self.generalize(at);
                let _ = writeln!(
                    self.text,
                    "    transform.foreach {generic} : {ANY} {{\n    ^bb0(%each: {ANY}):"
                );
                let end = self.named("linalg.yield", "%each");
                self.tag(&end, "vectorize");
                self.text += "    }\n";
            }
            self.simplify(&["linalg.fold_unit_extent_dims_via_slices"]);
            let ends = self.tagged("vectorize");
            let operations = self.handle(&format!("get_parent_op {ends}"));
            self.run(&format!("structured.vectorize {operations}"));
        }
        self.simplify(&[
            "vector.transfer_permutation_patterns",
            "vector.reduction_to_contract",
            "tensor.merge_consecutive_insert_extract_slice",
        ]);
        // This keeps the sums of a tile in registers.
        let loops = self.named("scf.for", "%root");
        self.run(&format!("apply_licm to {loops}"));
        self.run(&format!("loop.hoist_loop_invariant_subsets {loops}"));
        self.simplify(&[]);
    }

    fn lower(&mut self, schedule: &Schedule) {
        let strategy = if schedule.uses_dot_products { "dot" } else { "outerproduct" };
        self.simplify(&[
            &format!("vector.lower_contraction lowering_strategy = \"{strategy}\""),
            "vector.lower_outerproduct",
            "vector.lower_multi_reduction lowering_strategy = \"innerreduction\"",
        ]);
        let function = self.named("func.func", "%root");
        self.handle(&format!("apply_registered_pass \"empty-tensor-to-alloc-tensor\" to {function}"));
        // The usual copy would call a function of MLIR's runtime.
        self.handle(
            "bufferization.one_shot_bufferize layout{IdentityLayoutMap} %root \
             {bufferize_function_boundaries = true, memcpy_op = \"linalg.copy\"}",
        );
    }
}
