//! Functions that an agent has written: putting them in a state, and holding the result to the original benchmark.

mod changes;
mod checks;
mod coverage;
mod merge;
pub(crate) mod source;

use std::sync::Arc;

use optgym_proto::bundle::Bundle;
use optgym_proto::{Error, ErrorKind, Program, Result, Rewrite};

pub(crate) use self::checks::{Checker, Evidence};
use crate::actions::Action;
use crate::engine::cursor::Cursor;
use crate::engine::input::{Input, Overrides};

/// The most bytes in one rewrite.
const MAX_TEXT: usize = 1 << 20;

/// A rewrite that an episode has taken.
#[derive(Clone)]
pub(crate) struct Rewritten {
    /// How many actions came before it.
    pub position: usize,
    /// The functions whose code it changed or left unused.
    replaced: Arc<[String]>,
    /// The benchmark's files after it, if it was one of source.
    sources: Option<Arc<Bundle>>,
}

/// The benchmark's files, with the rewrites of source that there have been.
pub(crate) fn sources(cursor: &Cursor, earlier: &[Rewritten]) -> Arc<Bundle> {
    let latest = earlier.iter().rev().find_map(|rewritten| rewritten.sources.clone());
    latest.unwrap_or_else(|| cursor.input.bundle.clone())
}

/// Takes a rewrite as one action. It is refused only if it does not compile or adds what nothing can check.
pub(crate) fn take(
    cursor: &mut Cursor,
    overrides: &Overrides,
    earlier: &[Rewritten],
    rewrite: &Rewrite,
) -> Result<Rewritten> {
    let position = cursor.actions().count();
    let (program, sources) = match rewrite {
        Rewrite::Ir { text } | Rewrite::Source { text, .. } if text.len() > MAX_TEXT => {
            return Err(Error::new(ErrorKind::LimitExceeded, format!("it has over {MAX_TEXT} bytes")));
        }
        Rewrite::Ir { text } => (Bundle::of_file("rewrite.ll", merge::merged(&cursor.ir()?, text)?), None),
        Rewrite::Source { .. } if earlier.iter().filter(|it| it.sources.is_some()).count() < position => {
            return Err(Error::invalid("source can be rewritten only before any other action"));
        }
        Rewrite::Source { function, text } => {
            let edited = source::edited(cursor, &sources(cursor, earlier), function, text)?;
            (edited.clone(), Some(Arc::new(edited)))
        }
        _ => return Err(Error::unsupported("this kind of rewrite is not known")),
    };
    // As from source, a module keeps its `optnone`.
    let overrides =
        Overrides { is_from_source: true, target: overrides.target.clone(), ..Overrides::default() };
    let input = Input::load(&cursor.engine, &Program::new("rewrite", program.encode()), &overrides);
    let input = input.map_err(|error| match error.kind() {
        ErrorKind::InvalidBenchmark => error.with_kind(ErrorKind::InvalidArgument),
        _ => error,
    })?;
    let mut after = Cursor::new(cursor.engine.clone(), input);
    (after.is_guarded, after.runner) =
        (cursor.is_guarded && (position == 0 || sources.is_some()), cursor.runner);

    let (old, new) = (cursor.with_code(used_code)?, after.with_code(used_code)?);
    let action = after.with_code(|after| {
        let ir = after.ir()?;
        changes::check_additions(&cursor.ir()?, &ir)?;
        Ok(Action::rewritten(after.bitcode()?.into(), ir))
    })?;
    let replaced = changes::replaced_functions(&old, &new).into();
    cursor.apply(&action)?;
    Ok(Rewritten { position, replaced, sources })
}

/// The state's IR, without the functions that nothing uses.
fn used_code(cursor: &mut Cursor) -> Result<String> {
    let mut used = cursor.fork();
    used.apply(&Action::pipeline("globaldce", cursor.runner))?;
    used.ir()
}
