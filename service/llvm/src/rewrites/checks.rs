//! Validating a state that has rewritten functions. A pass is meant to keep a program right, and an agent may not be.

use std::sync::Arc;

use object::{Object, ObjectSection, SectionKind};
use optgym_proto::{Digest, ErrorKind, Result, Verdict};
use optgym_runtime::cache::Cache;
use optgym_runtime::execution::{Reference, brief};

use super::Rewritten;
use super::coverage::{self, Coverage};
use crate::codegen::programs::Programs;
use crate::codegen::{self, contract};
use crate::engine::Engine;
use crate::engine::cursor::Cursor;

/// How much of a function the runs must reach, for them to say anything of its replacement.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Evidence {
    EveryBlock,
    Entry,
}

impl Evidence {
    pub const CHOICES: [(&str, Self); 2] = [("covered", Self::EveryBlock), ("called", Self::Entry)];
}

pub(crate) struct Checker {
    evidence: Evidence,
    /// By benchmark, with variations of its input.
    references: Cache<Digest, Arc<Reference>>,
    /// By state.
    coverages: Cache<Digest, Arc<Coverage>>,
}

impl Checker {
    pub fn new(engine: &Engine, evidence: Evidence) -> Self {
        let share = engine.settings.cache_size / 32;
        Self { evidence, references: Cache::new(share), coverages: Cache::new(share) }
    }

    fn reference(&self, programs: &Programs, cursor: &Cursor) -> Result<Arc<Reference>> {
        self.references.get_or_try(cursor.input.key, || {
            let mut start = cursor.restarted();
            start.is_guarded = true;
            let unoptimised = start.with_code(|start| programs.runnable(start))?;
            let stock = programs.runnable(&mut contract::stock(cursor, cursor.input.stock_level())?)?;
            let reference = Reference::record_varied(&unoptimised, &stock)?;
            let weight = reference.weight();
            Ok((Arc::new(reference), weight))
        })
    }

    /// How many blocks of each function of a state are reached on any input, and how many it has.
    pub fn coverage(&self, programs: &Programs, state: &mut Cursor) -> Result<Arc<Coverage>> {
        let reference = self.reference(programs, state)?;
        state.with_code(|state| {
            self.coverages.get_or_try(state.key(), || {
                let coverage = coverage::measure(programs, state, &reference)?;
                let weight = coverage.keys().map(|name| name.len() + 64).sum();
                Ok((Arc::new(coverage), weight))
            })
        })
    }

    /// The ordinary validation, and all that a rewrite needs beyond that. It shows nothing of the program's output.
    pub fn verdict(
        &self,
        programs: &Programs,
        cursor: &mut Cursor,
        rewrites: &[Rewritten],
    ) -> Result<Verdict> {
        use ErrorKind::*;
        if let broken @ Verdict::Failed(_) = contract::verdict(cursor)? {
            return Ok(broken);
        } else if let Some(breach) = breach(cursor)? {
            return Ok(Verdict::Failed(breach));
        }
        let why = match self.by_running(programs, cursor, rewrites) {
            Err(error) if matches!(error.kind(), Unsupported | CommandFailed | PermissionDenied) => {
                brief(&error)
            }
            Ok(Verdict::NotRun(why)) => why,
            verdict => return verdict,
        };
        Ok(Verdict::NotRun(format!("the rewrite cannot be checked: {why}")))
    }

    fn by_running(
        &self,
        programs: &Programs,
        cursor: &mut Cursor,
        rewrites: &[Rewritten],
    ) -> Result<Verdict> {
        let reference = self.reference(programs, cursor)?;
        let verdict = reference.judge_blindly(&*programs.runnable(cursor)?)?;
        if verdict != Verdict::Passed {
            return Ok(verdict);
        } else if reference.is_silent() {
            return Ok(Verdict::NotRun(
                "the program prints and writes nothing, as an empty one would".into(),
            ));
        } else if cursor.input.bundle.run.as_ref().is_some_and(|run| run.prints_time) {
            return Ok(Verdict::NotRun(
                "the program reports its own time, which a rewrite could change".into(),
            ));
        }
        for Rewritten { position, replaced, .. } in rewrites {
            let mut coverage_at = |position| {
                let mut state = cursor.fork();
                state.undo(cursor.actions().count() - position);
                self.coverage(programs, &mut state)
            };
            let (before, after) = (coverage_at(*position)?, coverage_at(position + 1)?);
            for (name, &[reached, all]) in before.iter() {
                // Code that no longer runs is as good as dropped, as when the rewrite ends the program early.
                let is_bypassed = after.get(name).is_none_or(|[now, _]| *now < reached) && reached > 0;
                let why = match reached {
                    _ if !replaced.contains(name) && !is_bypassed => continue,
                    0 => "no input runs that".into(),
                    _ if name == "main" && !reference.varies() => {
                        "the program gives the same output on every input, so that printing it would pass"
                            .into()
                    }
                    _ if reached < all && self.evidence == Evidence::EveryBlock => {
                        format!("the inputs reach only {reached} of its {all} blocks; see FunctionCoverage")
                    }
                    _ => continue,
                };
                return Ok(Verdict::NotRun(format!("it replaces or bypasses code of {name}, and {why}")));
            }
        }
        Ok(match programs.validate(cursor)? {
            Verdict::Failed(_) => Verdict::Failed("it does not pass a second time".into()),
            verdict => verdict,
        })
    }
}

/// How the state takes from elsewhere what its cost does not count, beyond what the original does.
fn breach(cursor: &mut Cursor) -> Result<Option<String>> {
    // Until it is optimised, a module may call more than the stock object does.
    let mut start = cursor.restarted();
    let own = Vec::<String>::try_from(start.with_code(contract::new_symbols)?)?;
    if let Some(name) =
        Vec::<String>::try_from(contract::new_symbols(cursor)?)?.iter().find(|it| !own.contains(it))
    {
        return Ok(Some(format!("it needs the symbol {name}, which the original does not")));
    }
    let stock = writable_bytes(&mut contract::stock(cursor, cursor.input.stock_level())?)?;
    let (now, allowed) = (writable_bytes(cursor)?, start.with_size(writable_bytes)?.max(stock));
    Ok((now > allowed)
        .then(|| format!("it has {now} bytes of writable data, and the original has {allowed}")))
}

/// Those that the file holds. A size leaves them out.
fn writable_bytes(cursor: &mut Cursor) -> Result<u64> {
    let object = codegen::object(cursor)?;
    let Ok(file) = object::File::parse(&*object) else { return Ok(0) };
    let data =
        file.sections().filter(|section| matches!(section.kind(), SectionKind::Data | SectionKind::Tls));
    Ok(data.map(|section| section.size()).sum())
}
