//! What a session has earned.

use optgym_proto::{Result, Rewrite, Value, Verdict};
use serde_json::{Value as Json, json};

use super::call::joined;
use super::session::{Session, number};
use crate::search::SearchResult;
use crate::{Checkpoint, CompilerEnv, Env};

pub(super) struct Judgement {
    pub verdict: Verdict,
    /// Whether the program counts: it was run and is right, or it cannot run and has met only the stock passes.
    pub is_sound: bool,
    /// There is none for a program that is too wrong to measure.
    pub result: Option<SearchResult>,
}

impl Judgement {
    pub fn to_json(&self) -> Json {
        let saving = self.result.as_ref().filter(|_| self.is_sound).map(SearchResult::saving);
        let figures = self.result.as_ref().map(|result| {
            json!({ "cost": number(result.best), "baseline": number(result.baseline), "objective": result.objective })
        });
        let earned = json!({ "saving": saving, "reward": saving.unwrap_or(0.0).max(0.0) });
        joined(joined(Value::from(self.verdict.clone()).to_json(), earned), figures.unwrap_or_default())
    }
}

impl Session {
    /// Plays the session again from its benchmark, and measures and validates that. Any decisions that are left are
    /// the default's.
    pub fn judge(&mut self) -> Result<Judgement> {
        let mut env = self.env.fork()?;
        if let Some(decisions) = &self.hints.decisions {
            crate::search::follow(&mut env, &decisions.default)?;
        }
        let result = match SearchResult::of_episode(&mut env, Some(&self.objective.observation)) {
            Ok(result) => result,
            Err(error) => match env.validate() {
                Ok(verdict @ Verdict::Failed(_)) => {
                    return Ok(Judgement { verdict, is_sound: false, result: None });
                }
                _ => return Err(error),
            },
        };
        let obstacles = self.obstacles(&mut env, result.validated)?;
        let is_own = |action: &Value| {
            let action = action.as_scoped().map_or(action, |(action, _)| action);
            matches!(action, Value::String(_)) || Rewrite::of(action).is_some()
        };
        let is_stock = !self.actions().iter().any(is_own) && result.experimental_actions.is_empty();
        let (verdict, is_sound) = match result.not_validated_because.clone() {
            Some(why) if result.rejected > 0 => (Verdict::Failed(why), false),
            _ if !obstacles.is_empty() => {
                let why = format!(
                    "it needs what the baseline does not: {}; optimise it further",
                    obstacles.join(", ")
                );
                (Verdict::NotRun(why), false)
            }
            None => (Verdict::Passed, true),
            Some(why) if is_stock => (Verdict::NotRun(why), true),
            Some(why) => (
                Verdict::NotRun(format!("{why}. Unchecked, only named, standard actions earn anything")),
                false,
            ),
        };
        Ok(Judgement { verdict, is_sound, result: Some(result) })
    }

    /// What the state needs and the baseline does not. One that has been linked and run may need what the start did.
    fn obstacles(&self, env: &mut CompilerEnv, has_run: bool) -> Result<Vec<String>> {
        let Some(name) = &self.hints.obstacles else { return Ok(Vec::new()) };
        let mut obstacles = env.observe_as::<Vec<String>>(name)?;
        if has_run && !obstacles.is_empty() {
            let at_start = env.fork_at(Checkpoint::default())?.observe_as::<Vec<String>>(name)?;
            obstacles.retain(|obstacle| !at_start.contains(obstacle));
        }
        Ok(obstacles)
    }
}
