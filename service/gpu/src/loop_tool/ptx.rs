//! PTX for NVIDIA GPUs. Each iteration of a threaded loop is a thread of its own.

use super::nest::{KERNEL, Level, Lines, Nest};

/// Threads are numbered across the grid, and this many in a row form a block. Were one loop the block, a
/// schedule would need a hundred steps of `up` before it filled the GPU.
pub(super) const BLOCK: usize = 256;

/// The nest must have been given all the threads that it wants.
pub(super) fn generate(nest: &Nest) -> String {
    let (threads, registers) = (nest.threads(), nest.0.len() + 1);
    let mut out = Lines(format!(
        "// Launch {} blocks of {BLOCK} threads, on arrays that are aligned to 16 bytes.
.version 6.0
.target sm_50
.address_size 64

.visible .entry {KERNEL}(.param .u64 a, .param .u64 b, .param .u64 c) {{
  .reg .pred %p;
  .reg .u32 %thread, %block, %i<{registers}>, %at<{registers}>;
  .reg .u64 %a, %b, %c, %offset, %address;
  .reg .f32 %x<4>, %y<4>;
  mov.u32 %thread, %tid.x;
  mov.u32 %block, %ctaid.x;
  mad.lo.u32 %thread, %block, {BLOCK}, %thread;
  setp.ge.u32 %p, %thread, {threads};
  @%p ret;
  mov.u32 %at0, 0;
",
        threads.div_ceil(BLOCK)
    ));
    for array in ["a", "b", "c"] {
        out.push(1, format!("ld.param.u64 %{array}, [{array}];"));
        out.push(1, format!("cvta.to.global.u64 %{array}, %{array};"));
    }
    loops(&mut out, &nest.0, 0);
    out.push(1, "ret;\n}");
    out.0
}

/// The loops from `depth` inwards, over the elements that start at the register `%at{depth}`.
fn loops(out: &mut Lines, levels: &[Level], depth: usize) {
    let Level { size, stride, tail, parts, team, is_vector } = levels[depth];
    let (at, i, inner, indent) =
        (format!("%at{depth}"), format!("%i{depth}"), format!("%at{}", depth + 1), depth + 1);
    // Unlike a CPU, a GPU loads a vector only from a multiple of its width.
    let is_aligned = |width: &usize| levels[..depth].iter().all(|outer| outer.stride.is_multiple_of(*width));
    let width = [4, 2].into_iter().find(|width| is_vector && is_aligned(width)).unwrap_or(1);
    let iteration = |out: &mut Lines| {
        out.push(indent + 1, format!("mad.lo.u32 {inner}, {i}, {}, {at};", stride * width));
        if depth + 1 < levels.len() {
            loops(out, levels, depth + 1)
        } else {
            add(out, indent + 1, &inner, width)
        }
    };
    if parts > 1 {
        out.push(indent, format!("div.u32 {i}, %thread, {};", team / parts));
        out.push(indent, format!("rem.u32 {i}, {i}, {parts};"));
        iteration(out);
    } else {
        out.push(indent, format!("mov.u32 {i}, 0;"));
        repeat(out, indent, &format!("loop{depth}"), (&i, size / width, 1), iteration);
    }
    if tail > 0 {
        out.push(indent, format!("rem.u32 {i}, %thread, {team};"));
        repeat(out, indent, &format!("tail{depth}"), (&i, tail, team), |out| {
            out.push(indent + 1, format!("add.u32 {inner}, {at}, {};", size * stride));
            out.push(indent + 1, format!("add.u32 {inner}, {inner}, {i};"));
            add(out, indent + 1, &inner, 1);
        });
    }
}

/// `for (; i < end; i += step) body`
fn repeat(
    out: &mut Lines,
    indent: usize,
    label: &str,
    (i, end, step): (&str, usize, usize),
    body: impl Fn(&mut Lines),
) {
    out.push(indent, format!("{label}:"));
    out.push(indent + 1, format!("setp.ge.u32 %p, {i}, {end};"));
    out.push(indent + 1, format!("@%p bra {label}_end;"));
    body(out);
    out.push(indent + 1, format!("add.u32 {i}, {i}, {step};"));
    out.push(indent + 1, format!("bra {label};"));
    out.push(indent, format!("{label}_end:"));
}

/// Adds `width` elements, from the one that the register `at` names.
fn add(out: &mut Lines, indent: usize, at: &str, width: usize) {
    let kind = if width > 1 { format!("v{width}.f32") } else { "f32".into() };
    let lanes = |name: &str| Vec::from_iter((0..width).map(|lane| format!("%{name}{lane}"))).join(", ");
    out.push(indent, format!("mul.wide.u32 %offset, {at}, 4;"));
    for (array, name) in [("a", "x"), ("b", "y")] {
        out.push(indent, format!("add.u64 %address, %{array}, %offset;"));
        out.push(indent, format!("ld.global.nc.{kind} {{{}}}, [%address];", lanes(name)));
    }
    (0..width).for_each(|lane| out.push(indent, format!("add.f32 %x{lane}, %x{lane}, %y{lane};")));
    out.push(indent, "add.u64 %address, %c, %offset;");
    out.push(indent, format!("st.global.{kind} [%address], {{{}}};", lanes("x")));
}
