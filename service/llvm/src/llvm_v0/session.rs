//! An episode of `llvm-v0`.

use std::collections::BTreeMap;
use std::sync::Arc;

use optgym_proto::{ActionSpace, Error, Hints, Result, Rewrite, Space, Value, Verdict};
use optgym_runtime::execution::Timing;
use optgym_runtime::reduction::ReproducerRequest;
use optgym_runtime::{Answer, CompilationSession, Effect};

use super::{Llvm, speed};
use crate::actions::Action;
use crate::codegen::programs::Programs;
use crate::codegen::{contract, profile};
use crate::engine::cursor::Cursor;
use crate::engine::guard;
use crate::rewrites::{self, Rewritten};

const MAX_OFFSET: usize = 1 << 16;

/// An action space whose actions have names.
#[derive(Clone)]
pub(super) struct NamedActions {
    name: &'static str,
    entries: Vec<(String, Arc<Action>)>,
    /// The names of the built-in actions that give way to a user's of the same name.
    later: Vec<String>,
}

impl NamedActions {
    pub fn new(name: &'static str, entries: Vec<(String, Arc<Action>)>) -> Self {
        Self { name, entries, later: Vec::new() }
    }

    /// Adds built-in actions that are newer than some programs, which may have used their names.
    pub fn append_later(&mut self, mut entries: Vec<(String, Arc<Action>)>) {
        entries.retain(|(name, _)| self.entries.iter().all(|(known, _)| known != name));
        self.later.extend(entries.iter().map(|(name, _)| name.clone()));
        self.entries.extend(entries);
    }

    /// Returns the action's position.
    pub fn push(&mut self, name: &str, action: Arc<Action>) -> Result<usize> {
        if name.is_empty() || name.contains(char::is_whitespace) {
            return Err(Error::invalid(format!("an action's name cannot be empty or hold spaces: {name:?}")));
        }
        let Some(at) = self.entries.iter().position(|(known, _)| known == name) else {
            self.entries.push((name.to_owned(), action));
            return Ok(self.entries.len() - 1);
        };
        let taken = || Error::invalid(format!("{} already has an action called {name}", self.name));
        self.later.swap_remove(self.later.iter().position(|later| later == name).ok_or_else(taken)?);
        self.entries[at].1 = action;
        Ok(at)
    }

    pub fn action_space(&self) -> ActionSpace {
        ActionSpace::new(
            self.name,
            Space::Commandline(self.entries.iter().map(|(name, _)| name.clone()).collect()),
        )
    }
}

pub(super) struct Session {
    pub llvm: Arc<Llvm>,
    pub cursor: Cursor,
    /// `None` where each action is a pipeline string.
    pub list: Option<Arc<NamedActions>>,
    pub timing: Timing,
    /// The bytes by which the code of a timed program is moved.
    pub code_offset: usize,
    pub rewrites: Vec<Rewritten>,
}

impl Session {
    fn action(&mut self, action: &Value) -> Result<Arc<Action>> {
        let action = match (action, &self.list) {
            (&Value::Int(index), Some(list)) => list.entries[index as usize].1.clone(),
            (other, _) => self.llvm.action_of(&String::try_from(other.clone())?)?,
        };
        profile::completed(&self.llvm.programs, &mut self.cursor, action)
    }

    /// Applies an action to these functions, or to all.
    fn take(&mut self, action: &Value, functions: Option<&[String]>) -> Result<Effect> {
        let action = self.action(action)?;
        guard::take(&mut self.cursor, &action, functions).map(Effect::new)
    }

    fn prepare(&mut self, action: &Value, functions: Option<&[String]>) -> Result<Arc<Action>> {
        let action = self.action(action)?;
        guard::prepare(&mut self.cursor, &action, functions)
    }

    fn action_named(&mut self, name: &str) -> Result<Arc<Action>> {
        let action = self.list.as_ref().map_or(Ok(name.into()), |list| list.action_space().action(name))?;
        match action.as_scoped() {
            Some((whole, functions)) => self.prepare(whole, Some(functions)),
            None => self.prepare(&action, None),
        }
    }

    /// Where each action is a pipeline string, those of the built-in names.
    pub fn action_descriptions(&mut self) -> Result<BTreeMap<String, String>> {
        let lists = self.list.as_ref().map_or(&self.llvm.action_lists[..], std::slice::from_ref);
        let entries = lists.iter().flat_map(|list| &list.entries);
        Ok(entries.map(|(name, action)| (name.clone(), action.description(name))).collect())
    }

    pub fn validate(&mut self) -> Result<Verdict> {
        let Self { llvm, cursor, rewrites, .. } = self;
        match rewrites.is_empty() {
            true => cursor.with_code(|cursor| llvm.programs.validate(cursor)),
            false => llvm.checker.verdict(&llvm.programs, cursor, rewrites),
        }
    }

    /// As [`with_state`](Self::with_state), for work on the state's machine code.
    pub fn with_code<T>(
        &mut self,
        level: &str,
        work: impl FnOnce(&Programs, &mut Cursor) -> Result<T>,
    ) -> Result<T> {
        self.with_state(level, |programs, cursor| cursor.with_code(|cursor| work(programs, cursor)))
    }

    /// Runs `work` on the current state (for `""`), the start (`O0`), or a stock pipeline's result (`Oz`).
    pub fn with_state<T>(
        &mut self,
        level: &str,
        work: impl FnOnce(&Programs, &mut Cursor) -> Result<T>,
    ) -> Result<T> {
        if level.is_empty() {
            return work(&self.llvm.programs, &mut self.cursor);
        }
        if level == "O0" {
            return work(&self.llvm.programs, &mut self.cursor.restarted());
        }
        let mut other = contract::stock(&self.cursor, level)?;
        // A search goes on from its baseline, and asks what symbols that needs.
        other.leave_snapshot();
        work(&self.llvm.programs, &mut other)
    }
}

impl CompilationSession for Session {
    fn apply(&mut self, action: &Value) -> Result<Effect> {
        self.take(action, None)
    }

    fn apply_to(&mut self, action: &Value, functions: &[String]) -> Result<Effect> {
        self.take(action, Some(functions))
    }

    fn takes_pipelines(&self) -> bool {
        true
    }

    fn rewrite(&mut self, rewrite: &Rewrite) -> Result<Effect> {
        self.rewrites.push(rewrites::take(&mut self.cursor, &self.llvm.overrides, &self.rewrites, rewrite)?);
        Ok(Effect::new(true))
    }

    fn observe(&mut self, name: &str) -> Result<Value> {
        self.llvm.clone().observations.compute(name, self)
    }

    fn fork(&mut self) -> Option<Box<dyn CompilationSession>> {
        Some(Box::new(Self {
            llvm: self.llvm.clone(),
            cursor: self.cursor.fork(),
            list: self.list.clone(),
            timing: self.timing,
            code_offset: self.code_offset,
            rewrites: self.rewrites.clone(),
        }))
    }

    fn undo(&mut self, actions: usize) -> bool {
        self.cursor.undo(actions);
        self.rewrites.retain(|rewritten| rewritten.position < self.cursor.actions().count());
        true
    }

    fn search_hints(&mut self, objective: &str) -> Result<Option<Hints>> {
        let actions = self.list.as_ref().map_or(&[][..], |list| &list.entries);
        let (input, catalog) = (&self.cursor.input, self.llvm.engine.catalog()?);
        let mut hints = super::hints::hints(objective, input, catalog, self.llvm.runner, actions);
        hints.racing = (objective == "Runtime" && self.cursor.is_guarded).then(speed::racing);
        Ok(Some(hints))
    }

    fn recipe_runs(&mut self) -> Result<Option<Vec<Vec<String>>>> {
        if !self.rewrites.is_empty() {
            return Ok(None);
        }
        self.cursor.with_code(|cursor| {
            let runs: Vec<_> = cursor.actions().flat_map(Action::opt_runs).collect();
            let is_all = runs.iter().all(|run| run.profile.is_none()) && cursor.back_end_options().is_empty();
            Ok(is_all.then(|| runs.iter().map(|run| run.to_words()).collect()))
        })
    }

    fn reproducer_script(&mut self, request: &ReproducerRequest) -> Result<Option<String>> {
        let last = request.failing_action.as_deref().map(|name| self.action_named(name)).transpose()?;
        Ok(Some(super::reproducer::script(&self.cursor, request, last.as_deref())))
    }

    fn parameter(&mut self, key: &str, value: &str) -> Result<Answer> {
        match key {
            "llvm.apply_baseline_optimizations" => {
                if !matches!(value, "-Oz" | "-O3") {
                    return Err(Error::invalid(format!("{key} takes -Oz or -O3, not {value:?}")));
                }
                let action = Action::pipeline(&format!("default<{}>", &value[1..]), self.llvm.runner);
                Ok(Answer::changed(u8::from(guard::take(&mut self.cursor, &action, None)?)))
            }
            "llvm.add_action" => {
                let malformed = || Error::invalid(format!("{key} takes NAME=DEFINITION, not {value:?}"));
                let (name, definition) = value.split_once('=').ok_or_else(malformed)?;
                let action = self.llvm.define_action(definition, self.llvm.permissions)?;
                let unnamed = || Error::invalid("the actions of this action space have no names");
                let list = Arc::make_mut(self.list.as_mut().ok_or_else(unnamed)?);
                Ok(Answer::changed(list.push(name, action)?).with_action_space(list.action_space()))
            }
            speed::ADD_ACTIONS => match self.list.as_mut().filter(|_| self.cursor.is_guarded) {
                Some(list) => {
                    Arc::make_mut(list).append_later(speed::actions(self.llvm.runner));
                    Ok(Answer::changed(list.entries.len()).with_action_space(list.action_space()))
                }
                None => Err(Error::invalid(format!("{key} is for the action space Optimize"))),
            },
            speed::CODE_OFFSET => {
                let wrong = || Error::invalid(format!("{key} takes 0 to {MAX_OFFSET}, not {value:?}"));
                self.code_offset =
                    value.parse().ok().filter(|&bytes| bytes <= MAX_OFFSET).ok_or_else(wrong)?;
                Ok(Answer::changed(self.code_offset))
            }
            Rewrite::SOURCE_PARAMETER => {
                let sources = rewrites::sources(&self.cursor, &self.rewrites);
                rewrites::source::of_function(&self.cursor, &sources, value).map(Answer::read)
            }
            "llvm.get_worker_pid" => Ok(Answer::read(self.cursor.worker_pid()?.unwrap_or_default())),
            _ => self.timing.parameter("llvm", key, value).unwrap_or_else(|| Err(Answer::unknown(key))),
        }
    }
}
