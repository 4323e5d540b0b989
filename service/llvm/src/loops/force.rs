//! Forcing an unroll count or a vector width on chosen loops. `opt`'s flags are only hints, but loop metadata
//! is binding.
//!
//! All that there is to know stays in the IR, under property names that start with `optgym.`: each loop's place,
//! its last request, whether that was refused, and which loops are only the remainders of others.

use std::sync::Arc;

use optgym_proto::Result;

use super::listing::{Listing, Loop, ORDER, name, number_in, numbered, report};
use crate::actions::{Action, OptRun};
use crate::engine::Engine;

/// LLVM obeys any forced count, so a few in a row would make a body of millions.
const MAX_UNROLLED_BODY: usize = 4096;
const ONLY_IF_FORCED: &str = r#"!{!"llvm.loop.disable_nonforced"}"#;
const REMAINDER: &str = r#"!{!"optgym.remainder"}"#;
const REFUSED: &str = r#"!{!"optgym.refused"}"#;
const UNROLL_COUNT: &str = "llvm.loop.unroll.count";
const VECTOR_WIDTH: &str = "llvm.loop.vectorize.width";

/// What a request asks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Transform {
    Unroll(usize),
    Vectorize(usize),
}

/// Which loops a request is for. Remainders are never among them, and have no position.
#[derive(Clone, Copy, Debug)]
pub(super) enum Target {
    Innermost,
    At(usize),
}

impl Transform {
    /// The `opt` arguments that run the pass. It does what the metadata says and nothing more.
    fn pass(self) -> Vec<String> {
        let args: &[&str] = match self {
            Transform::Unroll(_) => &["-passes=loop-unroll"],
            // A forced width would otherwise be leave to reorder float reductions.
            Transform::Vectorize(_) => &[
                "-passes=loop-vectorize<interleave-forced-only;vectorize-forced-only>",
                "-hints-allow-reordering=false",
                "-enable-epilogue-vectorization=false",
            ],
        };
        args.iter().map(|&arg| arg.to_owned()).collect()
    }

    fn record(self) -> String {
        match self {
            Transform::Unroll(count) => numbered("optgym.unroll", count),
            Transform::Vectorize(width) => numbered("optgym.vectorize", width),
        }
    }

    fn recorded(properties: &[String]) -> Option<Self> {
        let unroll = number_in(properties, "optgym.unroll").map(Transform::Unroll);
        unroll.or(number_in(properties, "optgym.vectorize").map(Transform::Vectorize))
    }

    /// `kept` is what the transformed loop should go on carrying.
    fn forcing(self, kept: &[String]) -> Vec<String> {
        let remainder =
            |followup: &str| format!(r#"!{{!"llvm.loop.{followup}", {REMAINDER}, {ONLY_IF_FORCED}}}"#);
        match self {
            Transform::Unroll(count) => vec![
                numbered(UNROLL_COUNT, count),
                // Unrolling can replace the latch, and the loop's metadata would go with it.
                format!(r#"!{{!"llvm.loop.unroll.followup_unrolled", {}}}"#, kept.join(", ")),
                remainder("unroll.followup_remainder"),
            ],
            Transform::Vectorize(width) => vec![
                numbered(VECTOR_WIDTH, width),
                r#"!{!"llvm.loop.vectorize.enable", i1 true}"#.into(),
                r#"!{!"llvm.loop.vectorize.scalable.enable", i1 false}"#.into(),
                numbered("llvm.loop.interleave.count", 1),
                remainder("vectorize.followup_epilogue"),
            ],
        }
    }

    fn is_too_large(self, listing: &Listing<'_>, of: &Loop<'_>) -> bool {
        matches!(self, Transform::Unroll(count) if listing.body(of).count() * count > MAX_UNROLLED_BODY)
    }

    pub fn action(self, engine: Arc<Engine>, target: Target) -> Arc<Action> {
        let edit = move |ir: &str| Ok(marked(&Listing::new(&engine, ir)?, Some((self, target))));
        Action::edit(&format!("{self:?} {target:?}"), edit, OptRun::new(self.pass()))
    }
}

/// An action that takes away the program's own loop pragmas, and keeps every pass from loops not asked for.
pub(super) fn take_control(engine: Arc<Engine>) -> Arc<Action> {
    let edit = move |ir: &str| Ok(marked(&Listing::new(&engine, ir)?, None));
    Action::edit("take control of loops", edit, OptRun::new(["-passes=no-op-module"]))
}

/// A pass removes the request that it has carried out.
fn is_pending(properties: &[String]) -> bool {
    properties.iter().any(|property| matches!(name(property), UNROLL_COUNT | VECTOR_WIDTH))
}

pub(super) fn is_remainder(listing: &Listing<'_>, of: &Loop<'_>) -> bool {
    listing.properties(of).iter().any(|property| property == REMAINDER)
}

/// The module with the request on its targets, and no request on any other loop.
fn marked(listing: &Listing<'_>, command: Option<(Transform, Target)>) -> String {
    let mut positions = 0..;
    listing.with_properties(listing.loops.iter().map(|found| {
        let mut properties = listing.properties(found);
        let was_refused = command.is_some() && is_pending(&properties);
        let directs = ["llvm.loop.unroll", "llvm.loop.vectorize", "llvm.loop.interleave"];
        properties
            .retain(|p| p != ONLY_IF_FORCED && !directs.iter().any(|prefix| name(p).starts_with(prefix)));
        properties.push(ONLY_IF_FORCED.into());

        let position = (!is_remainder(listing, found)).then(|| positions.next()).flatten();
        if command.is_none() {
            properties.retain(|property| name(property) != ORDER);
            properties.extend(position.map(|position| numbered(ORDER, position)));
        }
        let request = command.filter(|&(_, target)| match target {
            Target::Innermost => position.is_some() && found.is_innermost,
            Target::At(wanted) => position == Some(wanted),
        });
        match request {
            Some((request, _)) => {
                properties
                    .retain(|property| name(property) == ORDER || !name(property).starts_with("optgym."));
                properties.push(request.record());
                let too_large = request.is_too_large(listing, found);
                properties.extend(if too_large {
                    vec![REFUSED.into()]
                } else {
                    request.forcing(&properties)
                });
            }
            None => properties.extend(was_refused.then(|| REFUSED.into())),
        }
        properties
    }))
}

/// Why the last request for the loop at `position` was not carried out, if it was not.
///
/// LLVM's remarks do not say which loop they are about, so the request is made again for this loop alone.
pub(super) fn refusal(
    engine: &Engine,
    listing: &Listing<'_>,
    of: &Loop<'_>,
    position: usize,
) -> Result<Option<String>> {
    let properties = listing.properties(of);
    let Some(request) = Transform::recorded(&properties) else { return Ok(None) };
    if !is_pending(&properties) && !properties.iter().any(|property| property == REFUSED) {
        let Transform::Vectorize(width) = request else { return Ok(None) };
        let is_narrower = !listing.body(of).any(|line| line.contains(&format!("<{width} x ")));
        return Ok(
            is_narrower.then(|| format!("a width of {width} is not safe here, so LLVM used a smaller one"))
        );
    }
    if request.is_too_large(listing, of) {
        return Ok(Some(format!("the unrolled body would have over {MAX_UNROLLED_BODY} instructions")));
    }
    if matches!(request, Transform::Vectorize(_)) && !of.is_innermost {
        return Ok(Some("loop not vectorized: LLVM vectorizes only innermost loops".into()));
    }

    let mut args = request.pass();
    args[0] += ",transform-warning";
    args.extend(["-pass-remarks-missed=loop-".into(), "-pass-remarks-analysis=loop-".into()]);
    let remarks = report(engine, &marked(listing, Some((request, Target::At(position)))), &args)?;
    // Each is `remark: FILE:LINE:COLUMN: TEXT`. The loops that were not asked for only say that they are off.
    let texts = remarks.lines().filter_map(|line| line.splitn(3, ": ").nth(2));
    let is_vectorized = properties.iter().any(|property| name(property) == "llvm.loop.isvectorized");
    let is_off = |text: &str| text.contains("explicitly disabled") || text.contains("are disabled");
    let mut reasons = texts.filter(|&text| match request {
        Transform::Vectorize(_) if is_vectorized => text.contains("already been vectorized"),
        _ => text != "loop not vectorized" && !is_off(text),
    });
    Ok(Some(reasons.next().unwrap_or("LLVM gave no reason").to_owned()))
}
