//! C for the CPU.

use super::nest::{KERNEL, Level, Lines, Nest};

/// The compiler's own vectoriser is off, or every schedule would compile to much the same loop.
pub(super) const FLAGS: &[&str] = &["-O2", "-fno-tree-vectorize", "-fno-tree-slp-vectorize"];
pub(super) const PLAIN_FLAGS: &[&str] = &["-O3"];

/// The floats in a vector, widest first.
const WIDTHS: [usize; 3] = [8, 4, 2];

pub(super) fn generate(nest: &Nest) -> String {
    let mut out = Lines::default();
    for width in WIDTHS {
        let attributes = format!("vector_size({}), aligned(4), may_alias", 4 * width);
        out.push(0, format!("typedef float float{width} __attribute__(({attributes}));"));
    }
    out.push(
        0,
        "#define ADD(type, i) (*(type *)(c + (i)) = *(const type *)(a + (i)) + *(const type *)(b + (i)))",
    );
    out.push(0, format!("\n/* Call it once for each `thread` from 0 to {}. */", nest.threads() - 1));
    out.push(0, format!("void {KERNEL}(const float *a, const float *b, float *c, long thread) {{"));
    out.push(1, "const long at0 = 0;");
    loops(&mut out, &nest.0, 0);
    out.push(0, "}");
    out.0
}

/// The loop that anyone would write, for the compiler to do its best with.
pub(super) fn plain(elements: usize, threads: usize) -> String {
    format!(
        "void {KERNEL}(const float *restrict a, const float *restrict b, float *restrict c, long thread) {{
  const long end = {elements} * (thread + 1) / {threads};
  for (long i = {elements} * thread / {threads}; i < end; i++) c[i] = a[i] + b[i];
}}
"
    )
}

/// The loops from `depth` inwards, over the elements that start at the variable `at{depth}`.
fn loops(out: &mut Lines, levels: &[Level], depth: usize) {
    let (at, i, indent) = (format!("at{depth}"), format!("i{depth}"), depth + 1);
    let Some(&Level { size, stride, tail, parts, team, is_vector }) = levels.get(depth) else {
        return out.push(indent, format!("ADD(float, {at});"));
    };
    if is_vector {
        return vectors(out, size, &at, indent);
    }
    let (mut first, mut end) = ("0".to_owned(), size.to_string());
    if parts > 1 {
        out.push(indent, format!("const long part{depth} = thread / {} % {parts};", team / parts));
        (first, end) =
            (format!("{size} * part{depth} / {parts}"), format!("{size} * (part{depth} + 1) / {parts}"));
    }
    out.push(indent, format!("for (long {i} = {first}; {i} < {end}; {i}++) {{"));
    out.push(indent + 1, format!("const long at{} = {at} + {i} * {stride};", depth + 1));
    loops(out, levels, depth + 1);
    out.push(indent, "}");
    if tail > 0 {
        let one_thread = if team > 1 { format!("if (thread % {team} == 0) ") } else { String::new() };
        let add = format!("ADD(float, {at} + {} + i);", size * stride);
        out.push(indent, format!("{one_thread}for (long i = 0; i < {tail}; i++) {add}"));
    }
}

/// `size` elements in the fewest vectors.
fn vectors(out: &mut Lines, size: usize, at: &str, indent: usize) {
    let mut done = 0;
    for width in WIDTHS.into_iter().chain([1]) {
        let kind = if width > 1 { format!("float{width}") } else { "float".into() };
        let (count, end) = ((size - done) / width, size - size % width);
        match count {
            0 => {}
            1 => out.push(indent, format!("ADD({kind}, {at} + {done});")),
            _ => out.push(
                indent,
                format!("for (long i = {done}; i < {end}; i += {width}) ADD({kind}, {at} + i);"),
            ),
        }
        done = end;
    }
}
