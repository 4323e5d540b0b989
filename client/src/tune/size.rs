//! Tuning an artifact for size, from its test to the real build with the recipe.

use std::collections::{BTreeSet, HashSet};
use std::time::Duration;

use optgym_proto::{Error, ErrorKind, Result};

use super::outcome::{Advice, Speed, Tuned};
use super::profiles::Profiles;
use super::project::Real;
use super::search::{Candidate, Judge, Lab, Search};
use super::session::Session;
use super::settings::Event;
use super::test::Test;
use super::timing::{Pairs, Which, Workloads};
use crate::linked::choices::{Choice, Choices};
use crate::linked::menu::Menu;
use crate::recipe::artifact::Artifact;
use crate::search::StopReason;

/// Of the time, at most this share is kept for measuring advice, which may go over by half as much.
const ADVICE_SHARE: f64 = 0.08;
/// With fewer trials than this, most choices have not been tried.
const FEW_STEPS: u64 = 40;
/// The most pairs that decide whether a candidate is too slow, and those that give the result.
const PAIRS: (usize, usize) = (15, 21);

/// A session that is for size.
struct ForSize<'a> {
    session: &'a Session<'a>,
    /// Only one that can tell a wrong candidate.
    test: Option<&'a Test<'a>>,
    workloads: Option<Workloads<'a>>,
    advice: usize,
    /// The candidates that were right but too slow.
    slow: HashSet<Choices>,
    /// The bans that those have led to, which hold for this search alone.
    slowing: BTreeSet<Choice>,
}

pub(super) fn run(session: &Session<'_>) -> Result<Tuned> {
    let (tune, subject, stock) = (session.tune, &session.subject, session.subject.stock.image.bytes);
    let (test, doubt) = session.test()?;
    let workloads = (!tune.run.is_empty()).then(|| session.workloads()).transpose()?;
    let (menu, (slow, slowing)) = (session.menu()?, Default::default());
    let telling = test.as_ref().filter(|_| doubt.is_none());
    let doubt = doubt.filter(|_| !workloads.as_ref().is_some_and(|workloads| workloads.have_output));
    let mut this = ForSize { session, test: telling, workloads, advice: menu.tradeoffs.len(), slow, slowing };

    session.stage("searching");
    let on_progress = |lab: &Lab<'_>| {
        let (fraction, steps, best) = (lab.trials.fraction(), lab.trials.steps, lab.best.bytes.min(stock));
        (session.tell)(Event::Progress { fraction, steps, stock, best, speedup: None });
    };
    let mut lab = Lab::new(subject.tool, stock, session.trials(), tune.seed, &on_progress);
    Search::new(&mut lab, &menu, &mut this)
        .run(&session.earlier().map(Artifact::choices).unwrap_or_default())?;
    let (steps, stopped, best) = (lab.trials.steps, lab.trials.stopped(), this.worthwhile(&lab));
    if let Some(error) = lab.trials.failure.as_ref().filter(|_| lab.best.choices.is_empty()) {
        session.notice(format!("nothing smaller was found, and some trials failed, the first thus: {error}"));
    }
    if stopped == StopReason::Time && steps < FEW_STEPS {
        session
            .notice(format!("there was time for only {steps} trials; tune again, and it goes on from here"));
    }
    let advice = this.advice(&mut lab, &menu);

    let shipped =
        session.ship(&best.choices, test.as_ref()).and_then(|real| Ok((this.speed_of(&real)?, real)));
    let (speed, real) = shipped.inspect_err(|_| session.go_back(None))?;
    lab.trials.banned.retain(|choice| !this.slowing.contains(choice));
    let mut entry = session.entry(&best.choices, &lab.trials.banned, real.image.bytes);
    entry.validated = doubt.is_none().then(|| real.image.digest.clone());
    session.write(Some(entry))?;
    Profiles::default().write(&session.profiles())?;
    if let Some(limit) = tune.max_bytes.filter(|&limit| real.image.bytes > limit) {
        let bytes = real.image.bytes;
        let message = format!(
            "the tuned artifact has {bytes} bytes, and is over the limit of {limit}; its recipe is kept"
        );
        return Err(Error::new(ErrorKind::LimitExceeded, message));
    }
    Ok(Tuned { steps, stopped, advice, speed, ..session.result(&best.choices, &real, doubt, &lab.trials) })
}

impl ForSize<'_> {
    /// The lab's best, unless that is no smaller than the stock artifact.
    fn worthwhile(&self, lab: &Lab<'_>) -> Candidate {
        let stock = Candidate { choices: Choices::default(), bytes: self.session.subject.stock.image.bytes };
        if lab.best.bytes < stock.bytes { lab.best.clone() } else { stock }
    }

    fn advice(&self, lab: &mut Lab<'_>, menu: &Menu) -> Vec<Advice> {
        let best = self.worthwhile(lab);
        // With no choices of its own, a tool may have no way to apply the advice.
        let base = if best.choices.is_empty() { lab.best.clone() } else { best };
        let all: Vec<_> =
            menu.tradeoffs.iter().map(|tradeoff| base.choices.with(tradeoff.choices.clone())).collect();
        // The real build's link, which is still to come, takes as long as a trial.
        let end = lab
            .trials
            .time_limit()
            .map(|limit| limit.mul_f64(1.0 + ADVICE_SHARE / 2.0).saturating_sub(lab.trials.trial_time));
        let measured = menu.tradeoffs.iter().zip(lab.measure_until(&all, end));
        let each = measured.filter_map(|(tradeoff, bytes)| {
            let saves = base
                .bytes
                .min(self.session.subject.stock.image.bytes)
                .checked_sub(bytes?)
                .filter(|&saves| saves as f64 > 10.0 * lab.price)?;
            Some(Advice { saves: Some(saves), ..Advice::of(tradeoff) })
        });
        let mut advice: Vec<_> = each.collect();
        advice.sort_by_key(|advice| std::cmp::Reverse(advice.saves));
        advice
    }

    /// The least speed-up that is allowed.
    fn floor(&self) -> f64 {
        self.session.tune.max_slowdown.map_or(0.0, |share| 1.0 / (1.0 + share))
    }

    /// Times an artifact beside the stock one. `None` if it goes wrong.
    fn pairs(&self, workloads: &Workloads<'_>, file: &[u8], is_final: bool) -> Result<Option<Pairs>> {
        let is_open =
            |pairs: &Pairs| (pairs.compare_all().low..=pairs.compare_all().high).contains(&self.floor());
        let wants_more = |pairs: &Pairs| {
            if is_final { pairs.len() < PAIRS.1 } else { pairs.len() < PAIRS.0 && is_open(pairs) }
        };
        let which = if is_final { Which::All } else { Which::Seen };
        Pairs::measure(workloads, &[[&self.session.subject.stock.file, file]], which, wants_more)
    }

    /// Times the real artifact, if there are workloads. It is an error if that is clearly too slow.
    fn speed_of(&self, real: &Real) -> Result<Option<Speed>> {
        let Some(workloads) = &self.workloads else { return Ok(None) };
        self.session.stage("timing the real builds");
        let wrong = || Error::invalid("a workload goes wrong on the real build with the recipe");
        let speed = Speed::of(workloads, &self.pairs(workloads, &real.file, true)?.ok_or_else(wrong)?);
        if speed.interval[1] < self.floor() {
            let slowdown = 100.0 * (1.0 / speed.speedup - 1.0);
            let message = format!(
                "the tuned artifact is {slowdown:.1}% slower in fresh pairs, which is over the limit"
            );
            return Err(Error::new(ErrorKind::LimitExceeded, message));
        }
        Ok(Some(speed))
    }

    /// How long it takes to judge a candidate.
    fn judging_time(&self) -> Duration {
        let timing =
            self.workloads.as_ref().map(|workloads| workloads.stock_time(Which::Seen) * PAIRS.0 as u32);
        self.test.and_then(|test| test.time).unwrap_or_default() + timing.unwrap_or_default()
    }
}

impl Judge for ForSize<'_> {
    fn passes(&mut self, choices: &Choices) -> Result<bool> {
        if self.test.is_none() && self.workloads.is_none() {
            return Ok(true);
        }
        let Ok(built) = self.session.subject.tool.build(choices) else { return Ok(false) };
        if !self.test.map_or(Ok(true), |test| test.passes(&built.file))? {
            return Ok(false);
        }
        let Some(workloads) = &self.workloads else { return Ok(true) };
        let Some(pairs) = self.pairs(workloads, &built.file, false)? else { return Ok(false) };
        let is_slow = pairs.compare_all().ratio < self.floor();
        self.slow.extend(is_slow.then(|| choices.clone()));
        Ok(!is_slow)
    }

    fn is_too_soon(&self, since: Duration) -> bool {
        since < self.judging_time() * super::test::SEARCH_FOR_A_TEST
    }

    fn on_ban(&mut self, choice: &Choice, bad: &Choices) {
        match self.slow.contains(bad) {
            true => drop(self.slowing.insert(choice.clone())),
            false => self.session.announce_ban("the test fails", choice),
        }
    }

    fn keep(&mut self, lab: &mut Lab<'_>) -> Result<()> {
        let (trials, best) = (&lab.trials, self.worthwhile(lab));
        let rounds = self.advice.div_ceil(trials.jobs) as u32;
        let advice =
            (trials.trial_time * rounds).min(trials.time_limit().unwrap_or_default().mul_f64(ADVICE_SHARE));
        let entry = self.session.entry(&best.choices, &(&trials.banned - &self.slowing), best.bytes);
        // The last best is tested, and the real build links it again before its own test.
        lab.trials.reserve = advice + trials.trial_time + 2 * self.judging_time();
        self.session.write(Some(entry))
    }
}
