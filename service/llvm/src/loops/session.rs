//! An episode of a loop environment.

use std::sync::Arc;

use optgym_proto::{Result, Value};
use optgym_runtime::{CompilationSession, Effect};

use super::force::{self, Target, Transform};
use super::listing::Listing;
use super::{Choice, Loops};
use crate::actions::{Action, OptRun};
use crate::engine::cursor::Cursor;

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
        self.env.clone().observations.compute(name, self)
    }

    fn fork(&mut self) -> Option<Box<dyn CompilationSession>> {
        Some(Box::new(Self { env: self.env.clone(), cursor: self.cursor.fork(), ..*self }))
    }
}
