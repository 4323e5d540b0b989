//! A list of answers, and the runs that have been given some of them.
//!
//! A run may lag behind. It catches up when it is asked something, and one that has died is started again.

use std::path::PathBuf;
use std::sync::Arc;

use bytes::Bytes;
use optgym_proto::{Error, Result};
use optgym_runtime::process::kills;

use super::{
    Advisor, Channel, DEFAULT_FEATURE, Decision, Job, OVERWRITTEN_FEATURE, View, eviction, misplaces_default,
};

const VIEWS: [View; 3] = [View::Names, View::Features, View::Default];

struct Run {
    channel: Channel,
    output: PathBuf,
    answered: usize,
    /// The one after those.
    decision: Decision,
}

pub(crate) struct Episode {
    job: Arc<Job>,
    answers: Vec<u8>,
    /// By view, like the next.
    runs: [Option<Run>; 3],
    /// What the runs that have ended wrote.
    products: [Option<Bytes>; 3],
}

impl Episode {
    pub fn new(job: Arc<Job>, answers: Vec<u8>) -> Self {
        Self { job, answers, runs: Default::default(), products: Default::default() }
    }

    /// An episode with the same answers, which starts runs of its own when it needs them.
    pub fn fork(&self) -> Self {
        Self { products: self.products.clone(), ..Self::new(self.job.clone(), self.answers.clone()) }
    }

    pub fn answers(&self) -> &[u8] {
        &self.answers
    }

    /// Whether a run has shown that nothing is left to decide.
    pub fn is_over(&self) -> bool {
        self.products.iter().any(Option::is_some)
    }

    /// The decision that is due, as `view` tells it. `None` at the end.
    pub fn decision(&mut self, view: View) -> Result<Option<&Decision>> {
        let view = self.job.serving(view);
        if !self.is_over() {
            kills::retry(|| self.catch_up(view))?;
        }
        Ok(self.runs[view as usize].as_ref().filter(|_| !self.is_over()).map(|run| &run.decision))
    }

    /// What the stock inliner would answer. For eviction LLVM does not tell, and it is a heuristic like LLVM's.
    pub fn default(&mut self) -> Result<Option<u8>> {
        let (advisor, is_misplaced) = (self.job.advisor, misplaces_default(self.job.major));
        let feature = if is_misplaced { OVERWRITTEN_FEATURE } else { DEFAULT_FEATURE };
        Ok(self.decision(View::Default)?.map(|decision| match advisor {
            Advisor::Inlining => u8::from(decision.feature(feature) != Some(&[0.0])),
            Advisor::Eviction => eviction::heuristic(decision),
        }))
    }

    /// Adds an answer, and gives it to no run yet.
    pub fn note(&mut self, answer: u8) {
        self.answers.push(answer);
    }

    /// Adds an answer, and finds whether the episode is over. If that fails, the answer is taken back.
    pub fn answer(&mut self, answer: u8) -> Result<()> {
        let progress = |view: &View| self.runs[*view as usize].as_ref().map(|run| run.answered);
        let leader = VIEWS.into_iter().rev().filter(|view| progress(view).is_some()).max_by_key(progress);
        self.note(answer);
        let next = self.decision(leader.unwrap_or(View::Features)).map(drop);
        next.inspect_err(|_| self.undo(1))
    }

    pub fn undo(&mut self, answers: usize) {
        if answers > 0 {
            self.answers.truncate(self.answers.len().saturating_sub(answers));
            self.products = Default::default();
            self.runs.iter_mut().for_each(|run| drop(run.take_if(|run| run.answered > self.answers.len())));
        }
    }

    /// What the compiler writes after these answers, which must be all that it asks for.
    pub fn product(&mut self) -> Result<Bytes> {
        let [_, features, default] = &self.products;
        if let Some(product) = features.as_ref().or(default.as_ref()) {
            return Ok(product.clone());
        }
        let has_run = |view: &View| self.runs[*view as usize].is_some();
        let view = [View::Features, View::Default].into_iter().find(has_run).unwrap_or(View::Features);
        kills::retry(|| self.catch_up(view))?;
        self.products[view as usize].clone().ok_or_else(|| self.misfit("asks for more"))
    }

    /// The same, or else one that has been written already and differs only in an attribute that changes no code.
    pub fn any_product(&mut self) -> Result<Bytes> {
        self.products.iter().rev().flatten().next().cloned().map_or_else(|| self.product(), Ok)
    }

    fn misfit(&self, how: &str) -> Error {
        Error::invalid(format!("{} decisions are given, and the compiler {how}", self.answers.len()))
    }

    /// After an error the view has no run.
    fn catch_up(&mut self, view: View) -> Result<()> {
        if self.runs[view as usize].as_ref().is_some_and(|run| run.answered == self.answers.len()) {
            return Ok(());
        }
        let (mut channel, output, mut answered, mut due) = match self.runs[view as usize].take() {
            Some(Run { channel, output, answered, decision }) => (channel, output, answered, Some(decision)),
            None => {
                let (mut channel, output) = self.job.start(view)?;
                let first = channel.next()?;
                (channel, output, 0, first)
            }
        };
        while let Some(mut decision) = due {
            if view == View::Names {
                channel.name(&mut decision)?;
            }
            let Some(&answer) = self.answers.get(answered) else {
                self.runs[view as usize] = Some(Run { channel, output, answered, decision });
                return Ok(());
            };
            // LLVM does not check, and would crash or allocate wrongly.
            if self.job.advisor == Advisor::Eviction && !eviction::allows(&decision, answer.into()) {
                return Err(self.misfit(&format!("does not allow the one at {answered}")));
            }
            channel.answer(answer)?;
            (answered, due) = (answered + 1, channel.next()?);
        }
        channel.finish()?;
        if answered < self.answers.len() {
            return Err(self.misfit(&format!("asks for only {answered}")));
        }
        self.products[view as usize] = Some(self.job.scratch.read(&output)?.into());
        std::fs::remove_file(&output).map_err(|error| Error::io(output.display(), error))
    }
}
