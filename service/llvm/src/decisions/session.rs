//! An episode of an environment for decisions.

use std::sync::Arc;

use optgym_proto::{Decisions as DecisionHints, Hints, Result, Value};
use optgym_runtime::execution::Timing;
use optgym_runtime::reduction::ReproducerRequest;
use optgym_runtime::{Answer, CompilationSession, Effect};

use super::observations::{CALLEE, CALLER, DEFAULT_ACTION, FUNCTION, HEURISTIC_ACTION, PARTS, SIZE};
use super::subject::{PIPELINE, Subject};
use super::{Decisions, action_names, script};
use crate::actions::Action;
use crate::advisor::{Advisor, Episode, View, eviction};
use crate::codegen::{contract, size};
use crate::engine::cursor::Cursor;

pub(super) struct Session {
    pub env: Arc<Decisions>,
    pub subject: Arc<Subject>,
    pub episode: Episode,
    /// Until the episode is over, the same with the default's choices up to its end, once that has been asked for.
    completed: Option<Episode>,
    pub timing: Timing,
}

impl Session {
    pub fn new(env: Arc<Decisions>, subject: Subject) -> Self {
        let episode = Episode::new(subject.job.clone(), Vec::new());
        Self { env, subject: Arc::new(subject), episode, completed: None, timing: Timing::default() }
    }

    pub fn is_over(&mut self) -> Result<bool> {
        if !self.episode.answers().is_empty() {
            return Ok(self.episode.is_over());
        }
        // A search wants only the names, and is spared a run for the features at each reset.
        let name = format!("no decision for {:?}", self.subject.advisor);
        let look = |_: &mut Cursor| Ok(self.episode.decision(View::Features)?.is_none().into());
        self.subject.start().cached(&name, look)?.try_into()
    }

    /// A 1 for each action that can be taken. At the end that is any, since a mask that allows none breaks agents.
    pub fn mask(&mut self) -> Result<Vec<i64>> {
        let Self { subject, episode, .. } = self;
        if subject.advisor == Advisor::Eviction {
            let decision = episode.decision(View::Features)?;
            let allows = |candidate| decision.is_none_or(|decision| eviction::allows(decision, candidate));
            return Ok((0..eviction::CANDIDATES).map(|candidate| allows(candidate).into()).collect());
        }
        let is_pinned = subject.has_pins()
            && episode.decision(View::Names)?.is_some_and(|decision| subject.is_pinned(&decision.callee));
        let only = if is_pinned { episode.default()? } else { None };
        Ok([0, 1].map(|answer| only.is_none_or(|only| only == answer).into()).into())
    }

    /// The episode, with the default's choices for whatever it has yet to decide.
    pub fn completed(&mut self) -> Result<&mut Episode> {
        if self.episode.is_over() {
            return Ok(&mut self.episode);
        }
        let mut completed = self.completed.take().unwrap_or_else(|| self.episode.fork());
        while let Some(answer) = completed.default()? {
            completed.note(answer);
        }
        Ok(self.completed.insert(completed))
    }

    /// The state with the code of the completed episode.
    pub fn code(&mut self) -> Result<Cursor> {
        let product = self.completed()?.product()?;
        self.subject.state_of(product)
    }

    /// One with the same code, from whichever run has ended.
    pub fn like_code(&mut self) -> Result<Cursor> {
        let product = self.completed()?.any_product()?;
        self.subject.state_of(product)
    }

    pub fn module(&mut self) -> Result<Cursor> {
        self.subject.clone().module_of(self.completed()?)
    }
}

impl CompilationSession for Session {
    fn apply(&mut self, action: &Value) -> Result<Effect> {
        self.completed = None;
        self.episode.answer(i64::try_from(action.clone())? as u8)?;
        Ok(if self.episode.is_over() { Effect::new(true).ending() } else { Effect::new(true) })
    }

    fn observe(&mut self, name: &str) -> Result<Value> {
        self.env.clone().observations.compute(name, self)
    }

    fn fork(&mut self) -> Option<Box<dyn CompilationSession>> {
        let (env, subject, timing) = (self.env.clone(), self.subject.clone(), self.timing);
        let (episode, completed) = (self.episode.fork(), self.completed.as_ref().map(Episode::fork));
        Some(Box::new(Self { env, subject, episode, completed, timing }))
    }

    fn undo(&mut self, actions: usize) -> bool {
        self.completed = None;
        self.episode.undo(actions);
        true
    }

    fn search_hints(&mut self, objective: &str) -> Result<Option<Hints>> {
        let (mut hints, mut decisions) = (Hints::default(), DecisionHints::default());
        (decisions.default, decisions.part, decisions.subject) = match self.subject.advisor {
            Advisor::Inlining => (DEFAULT_ACTION.into(), CALLER.into(), Some(CALLEE.into())),
            Advisor::Eviction => (HEURISTIC_ACTION.into(), FUNCTION.into(), None),
        };
        (hints.decisions, hints.obstacles) = (Some(decisions), Some(contract::NEW_SYMBOLS.into()));
        hints.is_exact = objective == "ExecutedInstructions";
        if objective == SIZE {
            (hints.stand_in, hints.parts) = (Some(size::QUICK.into()), Some(PARTS.into()));
        }
        Ok(Some(hints))
    }

    fn recipe_runs(&mut self) -> Result<Option<Vec<Vec<String>>>> {
        let (subject, answers) = (self.subject.clone(), self.completed()?.answers());
        let runs = match subject.advisor {
            _ if subject.command().is_some() => return Ok(None),
            Advisor::Inlining => vec![subject.advisor.to_run(&[PIPELINE], answers)],
            Advisor::Eviction => {
                let stock: Vec<_> = subject.stock()?.actions().flat_map(Action::opt_runs).collect();
                [stock, vec![subject.advisor.to_run(&[], answers)]].concat()
            }
        };
        Ok(Some(runs.iter().map(|run| run.to_words()).collect()))
    }

    fn reproducer_script(&mut self, request: &ReproducerRequest) -> Result<Option<String>> {
        let names = action_names(self.subject.advisor);
        let failing = names.iter().position(|name| Some(name) == request.failing_action.as_ref());
        let answers = match failing {
            Some(last) => [self.episode.answers(), &[last as u8]].concat(),
            None => self.completed()?.answers().to_vec(),
        };
        script::reproducer(&self.subject, &answers, request).map(Some)
    }

    fn parameter(&mut self, key: &str, value: &str) -> Result<Answer> {
        self.timing.parameter("llvm", key, value).unwrap_or_else(|| Err(Answer::unknown(key)))
    }
}
