//! A module as lines of printed IR, with its loops. LLVM's C API knows nothing of loops, so `opt` finds them.

use std::collections::HashMap;
use std::ops::Range;

use optgym_proto::{Error, ErrorKind, Result};
use optgym_runtime::process::Scratch;

use crate::engine::Engine;
use crate::ir::text::{self, Line};

const ATTACHMENT: &str = ", !llvm.loop !";
/// The property that keeps a loop's place in the list. The vectoriser puts a new loop far from the old one.
pub(super) const ORDER: &str = "optgym.order";

pub(super) struct Listing<'a> {
    lines: Vec<&'a str>,
    /// The operands of each metadata tuple, by its number.
    tuples: HashMap<usize, &'a str>,
    next_metadata: usize,
    /// By their [`ORDER`], then by where their headers are.
    pub loops: Vec<Loop<'a>>,
}

pub(super) struct Loop<'a> {
    pub function: &'a str,
    pub depth: usize,
    pub is_innermost: bool,
    pub trip_count: Option<i64>,
    /// The lines of each block, the header first.
    blocks: Vec<Range<usize>>,
    /// The last line of each latch, which is where loop metadata goes.
    latch_ends: Vec<usize>,
}

struct Function<'a> {
    name: &'a str,
    blocks: HashMap<&'a str, Range<usize>>,
}

/// The name of a loop property.
pub(super) fn name(property: &str) -> &str {
    property.split('"').nth(1).unwrap_or_default()
}

/// A loop property that holds a number.
pub(super) fn numbered(name: &str, number: usize) -> String {
    format!(r#"!{{!"{name}", i32 {number}}}"#)
}

pub(super) fn number_in(properties: &[String], wanted: &str) -> Option<usize> {
    let property = properties.iter().find(|property| name(property) == wanted)?;
    property.rsplit_once("i32 ")?.1.trim_end_matches('}').parse().ok()
}

/// Runs `opt` on textual IR for what it prints.
pub(super) fn report(engine: &Engine, ir: &str, args: &[String]) -> Result<String> {
    let scratch = Scratch::new()?;
    let opt = engine.toolchain().command("opt")?.arg("-disable-output").args(args);
    let output =
        opt.stdin(scratch.write("in.ll", ir)?).within(&scratch).timeout(engine.settings.timeout).run()?;
    Ok(String::from_utf8_lossy(&output.stderr).into_owned())
}

impl<'a> Listing<'a> {
    pub fn new(engine: &Engine, ir: &'a str) -> Result<Self> {
        let args =
            ["-passes=print<loops>,print<scalar-evolution>", "-scalar-evolution-classify-expressions=false"];
        let unreadable = || Error::new(ErrorKind::Unsupported, "this opt describes loops in an unknown form");
        Self::parse(ir, &report(engine, ir, &args.map(String::from))?).ok_or_else(unreadable)
    }

    fn parse(ir: &'a str, report: &str) -> Option<Self> {
        let lines: Vec<&str> = ir.lines().collect();
        let (mut tuples, mut next_metadata) = (HashMap::new(), 0);
        for &line in &lines {
            if let Line::Named(name, node) = Line::of(line)
                && let Some(Ok(number)) = name.strip_prefix('!').map(str::parse::<usize>)
            {
                next_metadata = next_metadata.max(number + 1);
                tuples.extend(text::tuple(node).map(|operands| (number, operands)));
            }
        }

        // For each definition in turn, `opt` prints its loops and then their trip counts.
        let (functions, mut loops) = (functions(&lines), Vec::new());
        let mut sections = report.split("Printing analysis 'Scalar Evolution Analysis'");
        let mut previous = sections.next()?;
        for function in &functions {
            let counts = sections.next()?;
            let nest: Vec<_> =
                previous.lines().filter_map(|line| line.split_once("Loop at depth ")).collect();
            let depth = |at: usize| nest.get(at)?.1.split(' ').next()?.parse::<usize>().ok();
            for (at, (_, entry)) in nest.iter().enumerate() {
                let members = || entry.split_once("containing: %").map_or("", |(_, list)| list).split(",%");
                let label = |member: &'_ str| member.split('<').next().unwrap_or_default().to_owned();
                let lines_of = |member| function.blocks.get(&*label(member)).cloned();
                let latches = members().filter(|member| member.contains("<latch>"));
                loops.push(Loop {
                    function: function.name,
                    depth: depth(at)?,
                    is_innermost: depth(at + 1) <= depth(at),
                    trip_count: trip_count(counts, &label(members().next()?)),
                    blocks: members().map(lines_of).collect::<Option<_>>()?,
                    latch_ends: latches.map(|latch| Some(lines_of(latch)?.end - 1)).collect::<Option<_>>()?,
                });
            }
            previous = counts;
        }
        let mut listing = Self { lines, tuples, next_metadata, loops: Vec::new() };
        loops.sort_by_cached_key(|found| {
            (number_in(&listing.properties(found), ORDER), found.blocks[0].start)
        });
        listing.loops = loops;
        Some(listing)
    }

    /// The loop's instructions, those of inner loops included.
    pub fn body(&self, of: &Loop<'_>) -> impl Iterator<Item = &'a str> {
        let lines = of.blocks.iter().flat_map(|block| &self.lines[block.clone()]).copied();
        lines.filter(|line| matches!(Line::of(line), Line::Instruction(_)))
    }

    /// The entries of the loop's metadata, each as the text of a node: `!{!"llvm.loop.mustprogress"}`.
    pub fn properties(&self, of: &Loop<'_>) -> Vec<String> {
        let number = |text: &str| text.split(',').next()?.trim_start_matches('!').parse::<usize>().ok();
        let node = of
            .latch_ends
            .iter()
            .find_map(|&end| self.tuples.get(&number(self.lines[end].split_once(ATTACHMENT)?.1)?));
        let spell_out = |operand: &str| match number(operand).and_then(|number| self.tuples.get(&number)) {
            Some(operands) if operands.starts_with("!\"") => format!("!{{{operands}}}"),
            _ => operand.to_owned(),
        };
        // The first operand is the node itself.
        node.into_iter().flat_map(|operands| operands.split(", ").skip(1)).map(spell_out).collect()
    }

    /// The module with new metadata for each loop, in order.
    pub fn with_properties(&self, properties: impl Iterator<Item = Vec<String>>) -> String {
        let mut lines: Vec<String> = self.lines.iter().map(|&line| line.to_owned()).collect();
        for ((found, properties), number) in self.loops.iter().zip(properties).zip(self.next_metadata..) {
            for &end in &found.latch_ends {
                let (before, after) = self.lines[end].split_once(ATTACHMENT).unwrap_or((self.lines[end], ""));
                let after = after.trim_start_matches(|c: char| c.is_ascii_digit());
                lines[end] = format!("{before}{ATTACHMENT}{number}{after}");
            }
            let operands: String = properties.iter().map(|property| format!(", {property}")).collect();
            lines.push(format!("!{number} = distinct !{{!{number}{operands}}}"));
        }
        lines.join("\n")
    }
}

/// Each definition, with the lines of each block that has a label. An entry block is never in a loop.
fn functions<'a>(lines: &[&'a str]) -> Vec<Function<'a>> {
    let mut functions: Vec<Function<'a>> = Vec::new();
    for (at, line) in lines.iter().enumerate() {
        match (Line::of(line), functions.last_mut()) {
            (Line::Define(header), _) => {
                functions.push(Function { name: text::bare(header.name), blocks: HashMap::new() });
            }
            (Line::Label(label), Some(function)) => {
                let len = lines[at + 1..].iter().take_while(|line| line.starts_with(' ')).count();
                function.blocks.insert(label, at + 1..at + 1 + len);
            }
            _ => {}
        }
    }
    functions
}

/// From a line such as `Loop %5: backedge-taken count is i64 102`. The type is there from LLVM 19 on.
fn trip_count(report: &str, header: &str) -> Option<i64> {
    let start = format!("Loop %{header}: ");
    let line = report.lines().find_map(|line| line.strip_prefix(&start))?;
    let count = line.trim_start_matches("<multiple exits> ").strip_prefix("backedge-taken count is ")?;
    let count =
        count.strip_prefix('i').and_then(|typed| typed.split_once(' ')).map_or(count, |(_, count)| count);
    count.parse::<i64>().ok().filter(|&count| count >= 0)?.checked_add(1)
}
