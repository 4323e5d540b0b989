//! Which blocks of a state the benchmark's runs reach.

use std::collections::BTreeMap;
use std::sync::Arc;

use optgym_proto::bundle::Bundle;
use optgym_proto::{Error, Result};
use optgym_runtime::execution::{Executable, Reference};

use crate::actions::{Action, LOADING_ARGS, OptRun};
use crate::codegen::programs::{Programs, REACHED_BLOCKS, Variant};
use crate::engine::cursor::Cursor;
use crate::ir::text::{Line, bare};

/// The function of `reached.c`.
const PROBE: &str = "@__optgym_reached";

/// For each function, how many of its blocks are reached, and how many it has.
pub(super) type Coverage = BTreeMap<String, [usize; 2]>;

/// Runs the state on every input of `reference`.
pub(super) fn measure(programs: &Programs, state: &mut Cursor, reference: &Reference) -> Result<Coverage> {
    let (_, owners) = with_probes(&state.ir()?);
    let mut probed = state.fork();
    probed.apply(&Action::edit("probes", |ir| Ok(with_probes(ir).0), OptRun::new(LOADING_ARGS)))?;
    let program = programs.variant(&mut probed, Variant::Probed)?;

    let mut is_reached = vec![false; owners.len()];
    for bundle in [&state.input.bundle].into_iter().chain(reference.unseen()) {
        for block in reached(&program, bundle)?.as_chunks().0.iter().map(|bytes| u32::from_ne_bytes(*bytes)) {
            is_reached.get_mut(block as usize).into_iter().for_each(|is_reached| *is_reached = true);
        }
    }
    let mut coverage = Coverage::new();
    for (owner, is_reached) in owners.into_iter().zip(is_reached) {
        let [reached, all] = coverage.entry(owner).or_default();
        (*reached, *all) = (*reached + usize::from(is_reached), *all + 1);
    }
    Ok(coverage)
}

fn reached(program: &Executable, bundle: &Bundle) -> Result<Vec<u8>> {
    let mut bundle = bundle.clone();
    bundle.run.get_or_insert_default().outputs.push(REACHED_BLOCKS.into());
    let program = program.on(Arc::new(bundle));
    let blocks = program.run(program.timeout())?.files.remove(REACHED_BLOCKS).flatten();
    blocks.ok_or_else(|| Error::unsupported("the program does not run with probes in its blocks"))
}

/// The module with a numbered probe in each block that can do anything, and the function that each is in.
fn with_probes(ir: &str) -> (String, Vec<String>) {
    let (mut probed, mut owners) = (String::new(), Vec::new());
    let (mut function, mut lacks_probe) = ("", false);
    for line in ir.lines() {
        match Line::of(line) {
            Line::Define(header) => (function, lacks_probe) = (bare(header.name), true),
            Line::Label(_) => lacks_probe = true,
            Line::Instruction(text) if lacks_probe => {
                let operation =
                    text.split_once(" = ").filter(|_| text.starts_with('%')).map_or(text, |it| it.1);
                let must_lead = ["phi ", "landingpad "].iter().any(|name| operation.starts_with(name));
                if !must_lead && !operation.starts_with("unreachable") {
                    probed += &format!("  call void {PROBE}(i32 {})\n", owners.len());
                    owners.push(function.to_owned());
                }
                lacks_probe = must_lead;
            }
            _ => {}
        }
        probed.extend([line, "\n"]);
    }
    (format!("{probed}declare void {PROBE}(i32)\n"), owners)
}
