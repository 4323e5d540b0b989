//! An episode of a loop environment.

use std::sync::Arc;

use optgym_proto::{Result, Value};
use optgym_runtime::execution::Timing;
use optgym_runtime::{CompilationSession, Effect};

use super::force::{self, Target, Transform};
use super::listing::Listing;
use super::{Choice, Loops};
use crate::actions::{Action, OptRun};
use crate::codegen;
use crate::engine::cursor::Cursor;
use crate::representations::{counts, inst2vec, programl};

pub(super) struct Session {
    pub env: Arc<Loops>,
    pub cursor: Cursor,
    pub action_space: usize,
    /// The position of the loop that `per-loop` actions are for.
    pub selected: usize,
}

impl Session {
    fn loop_count(&mut self) -> Result<usize> {
        let count = self.cursor.cached("loop count", |cursor| {
            let ir = cursor.ir()?;
            let listing = Listing::new(&cursor.engine, &ir)?;
            Ok(listing.loops.iter().filter(|found| !force::is_remainder(&listing, found)).count().into())
        });
        Ok(i64::try_from(count?)? as usize)
    }

    fn loops(&mut self) -> Result<Value> {
        let ir = self.cursor.ir()?;
        let listing = Listing::new(&self.cursor.engine, &ir)?;
        let own = listing.loops.iter().filter(|found| !force::is_remainder(&listing, found));
        let describe = |(position, found)| {
            let refused = force::refusal(&self.cursor.engine, &listing, found, position)?;
            Ok(Value::dict([
                ("function", found.function.into()),
                ("depth", found.depth.into()),
                ("trip_count", found.trip_count.unwrap_or(-1).into()),
                ("body_size", listing.body(found).count().into()),
                ("selected", (position == self.selected).into()),
                ("refused", refused.unwrap_or_default().into()),
            ]))
        };
        own.enumerate().map(describe).collect::<Result<Vec<_>>>().map(Value::List)
    }

    /// The mean of the middle three of five runs.
    fn runtime(&mut self) -> Result<Value> {
        let program = self.env.programs.runnable(&mut self.cursor)?;
        let mut seconds = Timing { samples: 5, ..Timing::default() }.sample(&program)?;
        seconds.sort_by(f64::total_cmp);
        Ok((seconds[1..4].iter().sum::<f64>() / 3.0).into())
    }

    fn executable(&mut self) -> Result<Vec<u8>> {
        self.env.programs.executable(&mut self.cursor)?.bytes()
    }
}

impl CompilationSession for Session {
    fn apply(&mut self, action: &Value) -> Result<Effect> {
        let had_effect =
            match self.env.action_spaces[self.action_space].1[i64::try_from(action.clone())? as usize].1 {
                Choice::All(transform) if self.env.uses_flags => {
                    let flags = match transform {
                        Transform::Unroll(count) => {
                            ["-passes=loop-unroll".into(), format!("-unroll-count={count}")]
                        }
                        Transform::Vectorize(width) => {
                            ["-passes=loop-vectorize".into(), format!("-force-vector-width={width}")]
                        }
                    };
                    self.cursor.apply(&Action::opt(OptRun::new(flags))?)?
                }
                Choice::All(transform) => {
                    self.cursor.apply(&transform.action(self.env.engine.clone(), Target::Innermost))?
                }
                Choice::Selected(transform) => {
                    let had_effect = self
                        .cursor
                        .apply(&transform.action(self.env.engine.clone(), Target::At(self.selected)))?;
                    // A loop that was unrolled in full is gone.
                    self.selected = self.selected.min(self.loop_count()?.saturating_sub(1));
                    had_effect
                }
                Choice::Move(by) => {
                    let count = self.loop_count()?.max(1) as isize;
                    self.selected = (self.selected as isize + by).rem_euclid(count) as usize;
                    count > 1
                }
            };
        Ok(Effect::new(had_effect))
    }

    fn observe(&mut self, name: &str) -> Result<Value> {
        let cursor = &mut self.cursor;
        match name {
            "ir" => cursor.ir().map(Value::from),
            "Inst2vec" => inst2vec::indices(cursor),
            "Autophase" => counts::autophase(cursor),
            "AutophaseDict" => counts::autophase_dict(cursor),
            "Programl" => programl::graph(cursor),
            "features" => Ok(cursor.summary().features.by_class().map(i64::from).to_vec().into()),
            "bitcode" => cursor.bitcode().map(Value::from),
            "object" => codegen::object(cursor).map(Value::from),
            "validation" => self.env.programs.validate(cursor).map(Value::from),
            "loops" => self.loops(),
            "runtime" => self.runtime(),
            "size" => Ok((self.executable()?.len() as f64).into()),
            _ => unreachable!("{name} is not one of the observations described"),
        }
    }

    fn fork(&mut self) -> Option<Box<dyn CompilationSession>> {
        Some(Box::new(Self { env: self.env.clone(), cursor: self.cursor.fork(), ..*self }))
    }
}
