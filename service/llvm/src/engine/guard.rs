//! From the action that was asked for to the one that runs: limited to some functions, and kept off pinned code.
//!
//! A pin is an attribute that `forceattrs` gives a function before the pass, so stock `opt` does the same.

use std::sync::Arc;

use optgym_proto::{Error, ErrorKind, Result, position_by_name};

use super::cursor::Cursor;
use crate::actions::{Action, FORCED_INLINER, Hazard, How, OUTLINER, Passes, Runner, is_plain_name};
use crate::worker::protocol::WorkerRequest;

/// The code generator's outliner makes functions with such names, and saved results may name them.
const MACHINE_OUTLINED: &str = "OUTLINED_FUNCTION_";

/// Takes `action` on `functions` or on all, and returns whether it had an effect.
pub(crate) fn take(cursor: &mut Cursor, action: &Arc<Action>, functions: Option<&[String]>) -> Result<bool> {
    let taken = cursor.actions().count();
    // Finding the outliner's pins ends in the very step, which then need not be taken again.
    if let (How::Passes(runs, Runner::Worker), None) = (&action.how, functions)
        && runs[0].pipeline.is_only(OUTLINER)
        && cursor.is_guarded
        && (taken > 0 || cursor.prelude().is_none())
    {
        cursor.name_by_contents();
        outlining_pins(cursor, &runs[0].options, outline)?;
        if cursor.actions().count() > taken {
            return Ok(cursor.summary().had_effect);
        }
    }
    let action = prepare(cursor, action, functions)?;
    cursor.apply(&action)
}

/// `action`, on `functions` or on all, as it is to run in the cursor's present state.
pub(crate) fn prepare(
    cursor: &mut Cursor,
    action: &Arc<Action>,
    functions: Option<&[String]>,
) -> Result<Arc<Action>> {
    let is_first = cursor.actions().next().is_none();
    // These are the baselines, which are the stock compiler's and need nothing before them.
    if is_first
        && functions.is_none()
        && ["Oz", cursor.input.stock_level()].iter().any(|l| action.is_stock(l))
    {
        return Ok(action.clone());
    }
    // The pins are those of the code that the action will meet, which is after the prelude.
    let prepared = cursor.with_code(|cursor| mark(cursor, action, functions))?;
    Ok(match cursor.prelude().filter(|_| is_first && cursor.is_guarded) {
        Some(prelude) => Action::after(prelude, prepared),
        None => prepared,
    })
}

fn mark(cursor: &mut Cursor, action: &Arc<Action>, functions: Option<&[String]>) -> Result<Arc<Action>> {
    Ok(match (&action.how, functions) {
        (How::Passes(runs, runner), _) if runs[0].sets_frame_pointers() => {
            frame_pointers(cursor, functions, *runner)?
        }
        (How::Passes(runs, runner), Some(functions)) if runs[0].pipeline.is_only(&FORCED_INLINER[1..]) => {
            forced_inlining(cursor, &runs[0], functions)?.action(*runner)
        }
        (How::Passes(runs, runner), Some(functions)) if action.is_local() => {
            limited(cursor, &runs[0], functions)?.action(*runner)
        }
        (_, Some(_)) => {
            return Err(Error::invalid("only passes that work on one function at a time can be limited"));
        }
        (How::Passes(runs, runner), None) if cursor.is_guarded && !action.hazards.is_empty() => {
            let marked = pinned(cursor, &runs[0], &action.hazards)?;
            if marked.is_plain() { action.clone() } else { marked.action(*runner) }
        }
        (_, None) => action.clone(),
    })
}

/// A pipeline, with the attributes that functions are given around it.
struct Marked<'a> {
    passes: &'a Passes,
    /// Options of `forceattrs`: before the pipeline, after it, and last of all.
    before: Vec<String>,
    after: Vec<String>,
    last: Vec<String>,
    /// Lines of `forceattrs`'s list, which alone can give an attribute that has a value.
    list: Vec<String>,
    /// Whether a function that needs a mark has a name that `forceattrs` cannot be given.
    is_impossible: bool,
}

impl<'a> Marked<'a> {
    fn new(passes: &'a Passes) -> Self {
        let (before, after, last, list) = Default::default();
        Self { passes, before, after, last, list, is_impossible: false }
    }

    fn check(&mut self, names: &[String]) {
        let is_separator = |c: char| c.is_whitespace() || ",:=\0\u{fffd}".contains(c);
        self.is_impossible |= names.iter().any(|name| name.is_empty() || name.contains(is_separator));
    }

    /// Gives the functions an attribute that they lack, while the pipeline runs.
    fn lend(&mut self, names: &[String], attribute: &str) {
        self.check(names);
        self.before.extend(each("attribute", names, attribute));
        self.after.extend(each("remove-attribute", names, attribute));
    }

    fn is_plain(&self) -> bool {
        self.before.is_empty() && self.list.is_empty()
    }

    fn runs(self) -> Vec<Passes> {
        let Passes { pipeline, options, .. } = self.passes;
        let pipeline = if pipeline.is_only("forceattrs") {
            pipeline.to_string()
        } else {
            format!("forceattrs,{pipeline}")
        };
        let marked = Passes::new(&pipeline, [options.clone(), self.before].concat());
        let marked = if self.list.is_empty() { marked } else { marked.with_list(self.list) };
        let rest = [self.after, self.last].into_iter().filter(|options| !options.is_empty());
        [marked].into_iter().chain(rest.map(|options| Passes::new("forceattrs", options))).collect()
    }

    fn action(self, runner: Runner) -> Arc<Action> {
        match self.is_impossible || self.is_plain() {
            true => Action::pipeline("no-op-module", runner),
            false => Action::passes(self.runs(), runner),
        }
    }
}

fn each<'a>(verb: &'a str, names: &'a [String], attribute: &'a str) -> impl Iterator<Item = String> + 'a {
    names.iter().map(move |name| format!("-force-{verb}={name}:{attribute}"))
}

/// The functions to keep from a hazard in the present state.
fn pins(cursor: &mut Cursor, hazard: Hazard) -> Result<Vec<String>> {
    let traits = &cursor.input.traits;
    let is_optimised_build = traits.is_optimised_build;
    let request = |reply| WorkerRequest::Pins { hazard, is_optimised_build, reply };
    // No pass makes these pins, so most modules are spared the question.
    match hazard {
        Hazard::Optimising if !traits.has_optnone => Ok(Vec::new()),
        Hazard::Inlining if !traits.has_inlining_pins => Ok(Vec::new()),
        _ => cursor.names(&format!("pins {hazard:?}"), |cursor| cursor.ask(request)),
    }
}

/// The outliner gives shared code the flags and the alias information of one of its callers, and only a run shows
/// which those will be. So the functions that it would wrong are pinned too, until there is none. That last run
/// stands, unless the pins cannot be marked.
fn outline(cursor: &mut Cursor, options: &[String]) -> Result<Vec<String>> {
    let outliner = Passes::new(OUTLINER, options.to_vec());
    let mut names = pins(cursor, Hazard::Outlining)?;
    loop {
        let mut marked = Marked::new(&outliner);
        marked.lend(&names, "optnone");
        if marked.is_impossible {
            return Ok(names);
        }
        let wronged =
            cursor.outline(if marked.is_plain() { vec![outliner.clone()] } else { marked.runs() })?;
        if wronged.is_empty() {
            return Ok(names);
        } else if wronged.iter().all(|name| names.contains(name)) {
            return Err(Error::new(
                ErrorKind::Crashed,
                format!("{OUTLINER} changed {}, which is pinned", wronged[0]),
            ));
        }
        names.extend(wronged);
    }
}

/// The outliner's pins, which `find` works out once for each state.
fn outlining_pins(
    cursor: &mut Cursor,
    options: &[String],
    find: fn(&mut Cursor, &[String]) -> Result<Vec<String>>,
) -> Result<Vec<String>> {
    cursor.names(&format!("pins of the outliner with {options:?}"), |cursor| find(cursor, options))
}

fn pinned<'a>(cursor: &mut Cursor, passes: &'a Passes, hazards: &[Hazard]) -> Result<Marked<'a>> {
    let mut marked = Marked::new(passes);
    for &hazard in hazards {
        let names = match hazard {
            Hazard::Outlining => outlining_pins(cursor, &passes.options, |cursor, options| {
                outline(&mut cursor.fork(), options)
            })?,
            _ => pins(cursor, hazard)?,
        };
        marked.check(&names);
        match hazard {
            Hazard::Outlining => marked.lend(&names, "optnone"),
            // Functions are merged only if their attributes are equal. No option can take this one off again.
            Hazard::Merging => {
                marked.list.extend(names.iter().map(|name| format!("{name},optgym-pin={name}")))
            }
            // `forceattrs` removes after it adds.
            Hazard::Optimising => {
                marked
                    .before
                    .extend(["minsize", "optsize"].iter().flat_map(|a| each("remove-attribute", &names, a)));
            }
            _ => marked.lend(&names, "noinline"),
        }
    }
    Ok(marked)
}

/// Passes skip a function that is `optnone`, so the others are given that for the while.
fn limited<'a>(cursor: &mut Cursor, passes: &'a Passes, functions: &[String]) -> Result<Marked<'a>> {
    check_names(cursor, functions)?;
    let (mut marked, authors) = (Marked::new(passes), pins(cursor, Hazard::Optimising)?);
    let wanted: Vec<_> = functions.iter().filter(|name| !authors.contains(name)).cloned().collect();
    marked.check(&authors);
    marked.before.push("-force-attribute=optnone".into());
    marked.before.extend(each("remove-attribute", &wanted, "optnone"));
    marked.after.push("-force-remove-attribute=optnone".into());
    marked.last.extend(each("attribute", &authors, "optnone"));
    Ok(marked)
}

/// For the forced inliner, the functions are those to inline.
fn forced_inlining<'a>(cursor: &mut Cursor, passes: &'a Passes, functions: &[String]) -> Result<Marked<'a>> {
    check_names(cursor, functions)?;
    let pinned = if cursor.is_guarded { pins(cursor, Hazard::ForcedInlining)? } else { Vec::new() };
    let wanted: Vec<_> = functions.iter().filter(|name| !pinned.contains(name)).cloned().collect();
    let mut marked = Marked::new(passes);
    marked.lend(&wanted, "alwaysinline");
    Ok(marked)
}

fn frame_pointers(cursor: &mut Cursor, functions: Option<&[String]>, runner: Runner) -> Result<Arc<Action>> {
    functions.map_or(Ok(()), |functions| check_names(cursor, functions))?;
    let is_optimised_build = cursor.input.traits.is_optimised_build;
    let request = |reply| WorkerRequest::FramePointerCandidates { is_optimised_build, reply };
    let mut able = cursor.names("frame pointer candidates", |cursor| cursor.ask(request))?;
    able.retain(|name| functions.is_none_or(|wanted| wanted.contains(name)));
    let lines: Vec<_> = able.iter().map(|name| format!("{name},frame-pointer=all")).collect();
    Ok(Action::passes(vec![Passes::new("forceattrs", Vec::new()).with_list(lines)], runner))
}

/// A function that has been inlined or deleted is still a good name. One that never was is a mistake.
fn check_names(cursor: &mut Cursor, functions: &[String]) -> Result<()> {
    if functions.is_empty() || !functions.iter().all(|name| is_plain_name(name)) {
        return Err(Error::invalid("expected names of functions, made of letters, digits, `_`, `.` and `$`"));
    }
    let input = cursor.input.clone();
    let is_known =
        |name: &&String| input.traits.functions.contains(*name) || name.starts_with(MACHINE_OUTLINED);
    for name in functions.iter().filter(|name| !is_known(name)) {
        match cursor.functions() {
            Err(error) if error.kind() == ErrorKind::Unsupported => break,
            present => position_by_name("function", name, present?.iter())?,
        };
    }
    Ok(())
}
