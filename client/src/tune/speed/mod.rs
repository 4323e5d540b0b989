//! Tuning an artifact for speed, from the first runs of its workloads to the fresh pairs that give the result.

mod closing;
mod levers;
mod search;
#[cfg(test)]
mod tests;
mod track;

use std::sync::Arc;
use std::time::Duration;

use optgym_proto::{Error, ErrorKind, Result};

use self::search::{Judge, Search};
use self::track::{Entrant, Rules, Track, leader};
use super::outcome::{self, Contribution, Figure, HotFunction, Speed, Tuned};
use super::profiles::Profiles;
use super::project::Real;
use super::session::Session;
use super::settings::{Event, Strategy};
use super::test::Test;
use super::timing::{Pairs, Stopwatch, Which, Workloads};
use crate::linked::choices::{Choice, Choices, Scope};
use crate::linked::image::Image;
use crate::linked::menu::{Menu, Tradeoff};
use crate::linked::objective::Allowance;
use crate::linked::tools::{Built, bolt, uses_profiles};
use crate::recipe::artifact::Artifact;
use crate::search::watch;

/// Of the time, at most this share is kept for what follows the search.
const CLOSING_SHARE: f64 = 0.3;
/// The usual number of the pairs that give the result, and the most.
const FINAL_PAIRS: (usize, usize) = (21, 61);
/// The result names this many hot functions.
const NAMED_FUNCTIONS: usize = 8;
/// With less of the time than this in the artifact, little can be gained.
const LITTLE_OF_THE_TIME: f64 = 0.3;

/// A session that is for speed.
struct ForSpeed<'a> {
    session: &'a Session<'a>,
    workloads: Workloads<'a>,
    /// Only one that can tell a wrong candidate.
    test: Option<&'a Test<'a>>,
    stock: Entrant,
}

/// What the search and its closing have settled on.
struct Settled {
    best: Entrant,
    contributions: Vec<Contribution>,
    /// Whether it is only what the recipe had, which stays unless it proves slower.
    is_earlier: bool,
}

pub(super) fn run(session: &Session<'_>) -> Result<Tuned> {
    let (tune, subject) = (session.tune, &session.subject);
    if let Some(limit) = tune.max_bytes.filter(|&limit| subject.stock.image.bytes > limit) {
        let bytes = subject.stock.image.bytes;
        let message = format!(
            "the stock artifact has {bytes} bytes, and is over the limit of {limit}; tune it for size"
        );
        return Err(Error::new(ErrorKind::LimitExceeded, message));
    }
    let workloads = session.workloads()?;
    let (test, doubt) = session.test()?;
    let file = subject.with_symbols.as_ref().unwrap_or(&subject.stock.file).clone();
    let stock =
        Entrant { choices: Choices::default(), built: Arc::new(Built { image: Image::read(&file)?, file }) };
    let why = "the workloads print nothing, so only their exit status was compared";
    let untested =
        doubt.as_ref().filter(|_| !workloads.have_output).map(|doubt| format!("{doubt}, and {why}"));
    let this = ForSpeed { session, workloads, test: test.as_ref().filter(|_| doubt.is_none()), stock };

    let mut menu = session.menu()?;
    let hot = tune.until_interrupted(|| this.profile(&mut menu))?;
    session.stage("searching");
    let mut track = Track::new(subject.tool, &this.workloads, session.trials(), tune.max_bytes, tune.seed);
    let chain = this.search(&mut track, &menu)?;
    let (steps, runs, stopped) = (track.trials.steps, track.runs, track.trials.stopped());
    if let Some(error) = track.trials.failure.as_ref().filter(|_| chain.len() == 1) {
        session.notice(format!("nothing faster was found, and some trials failed, the first thus: {error}"));
    }

    session.stage("measuring the best again");
    let (mut settled, advice) = this.close(&mut track, &menu, chain)?;
    let kept = Profiles::read(&session.profiles(), |_| true)?;
    let shipped = this.ship(&mut track, &mut settled, test.as_ref());
    let (real, pairs) = shipped.inspect_err(|_| session.go_back(Some(&kept)))?;
    let speed =
        Speed { runs, hot, contributions: settled.contributions, ..Speed::of(&this.workloads, &pairs) };
    let speed = if settled.best.choices.is_empty() { speed.without_gain() } else { speed };

    let mut entry = session.entry(&settled.best.choices, &track.trials.banned, real.image.bytes);
    entry.validated = untested.is_none().then(|| real.image.digest.clone());
    entry.speedup = Some((speed.speedup * 1000.0).round() / 1000.0);
    session.write(Some(entry))?;
    let seconds = pairs.compare(this.workloads.deciding()).subject;
    Ok(Tuned {
        stock: Figure::Seconds(seconds),
        best: Figure::Seconds(seconds / speed.speedup),
        speed: Some(speed),
        steps,
        stopped,
        advice,
        ..session.result(&settled.best.choices, &real, untested, &track.trials)
    })
}

impl ForSpeed<'_> {
    /// Finds where the time goes, and makes the compiler's profile. Without that, the starts that need it go.
    fn profile(&self, menu: &mut Menu) -> Result<Vec<HotFunction>> {
        let (session, tool) = (self.session, self.session.subject.tool);
        session.stage("profiling");
        let symbols = self.workloads.sample(&self.stock.built.file)?;
        let inside = symbols.iter().map(|(_, share)| share).sum::<f64>();
        if symbols.is_empty() && !menu.function_knobs.is_empty() {
            session.notice(
                "the hot functions cannot be seen, as under an emulator, so only the whole is tuned".into(),
            );
        } else if inside < LITTLE_OF_THE_TIME && !symbols.is_empty() {
            let inside = 100.0 * inside;
            session.notice(format!(
                "only {inside:.0}% of the time is in the artifact's own code, which limits any gain"
            ));
        }
        if let Some(word) = menu.profile.clone()
            && let Err(error) = tool.train(&|file, variables| self.workloads.train(file, variables))
        {
            watch::still_wanted()?;
            session.notice(format!("no profile can guide the build: {error}"));
            menu.starts.retain(|start| !start.has(&word.0, &word.1));
            menu.profile = None;
        }
        let named = |(symbol, share): (String, f64)| HotFunction { name: outcome::demangled(&symbol), share };
        Ok(symbols.into_iter().take(NAMED_FUNCTIONS).filter(|(_, share)| *share >= 0.01).map(named).collect())
    }

    /// The recipe's choices, but for those whose profile there is not yet, or cannot be.
    fn earlier(&self, menu: &Menu) -> Choices {
        let choices = self.session.earlier().map(Artifact::choices).unwrap_or_default();
        let choices = choices.without([&Choice(Scope::Link, bolt::WORD.into())]);
        let unallowed = menu.tradeoffs.iter().flat_map(|tradeoff| &tradeoff.choices);
        if uses_profiles(&choices) && menu.profile.is_none() {
            Choices::default()
        } else {
            choices.without(unallowed)
        }
    }

    fn search(&self, track: &mut Track<'_>, menu: &Menu) -> Result<Vec<Entrant>> {
        let (tune, run) = (self.session.tune, self.workloads.stock_time(Which::Seen));
        let reserve = |track: &mut Track<'_>| {
            // The advice is built, and the real build links once more.
            let builds = 2 + menu.tradeoffs.len().div_ceil(track.trials.jobs) as u32;
            let limit = track.trials.time_limit().unwrap_or_default().mul_f64(CLOSING_SHARE);
            track.trials.reserve = (run * closing::RUNS + track.trials.trial_time * builds).min(limit);
        };
        reserve(track);
        let mut search = Search::new(track, menu, self, self.stock.clone(), tune.seed);
        search.start(&self.earlier(menu))?;
        reserve(search.track);
        // A start is built from nothing, so a trial that takes much longer has run away.
        search.track.trials.longest_trial = 3 * search.track.trials.trial_time + Duration::from_secs(2);
        match tune.strategy {
            Strategy::Auto => search.improve()?,
            Strategy::Random => search.improve_at_random()?,
        }
        search.finish()
    }

    /// Gives BOLT its profile of `best`. Returns whether that has worked.
    fn train_bolt(&self, track: &Track<'_>, best: &Entrant) -> bool {
        let (left, began) = (
            closing::deadline(track, 0.3).map(|end| end.saturating_sub(track.trials.elapsed())),
            std::time::Instant::now(),
        );
        let train =
            || track.tool.train_bolt(&best.choices, &|file, variables| self.workloads.train(file, variables));
        let trained = watch::unless(move || left.is_some_and(|left| began.elapsed() > left), train);
        if let Some(Err(error)) = &trained {
            self.session.notice(format!("BOLT cannot be used: {error}"));
        }
        matches!(trained, Some(Ok(())))
    }

    fn close(
        &self,
        track: &mut Track<'_>,
        menu: &Menu,
        chain: Vec<Entrant>,
    ) -> Result<(Settled, Vec<outcome::Advice>)> {
        let (mut best, mut contributions) = closing::pick(track, &chain)?;
        let is_bolt = |tradeoff: &Tradeoff| tradeoff.allowance == Some(Allowance::Bolt);
        let mut tradeoffs = menu.tradeoffs.clone();
        tradeoffs.retain(|tradeoff| !is_bolt(tradeoff) || self.train_bolt(track, &best));
        if let Some(at) =
            tradeoffs.iter().position(is_bolt).filter(|_| self.session.tune.allow.contains(&Allowance::Bolt))
        {
            let words = tradeoffs.remove(at).choices;
            let rewritten =
                Vec::from_iter(track.build(&[best.choices.with(words.clone())], None).into_iter().flatten());
            let verdicts = track.race(&best, &rewritten, Rules::Challenge, |_| true)?;
            if let Some((winner, standing)) = leader(&verdicts).filter(|(_, standing)| standing.is_winner)
                && self.passes(&winner.built.file)?
            {
                let added = words.iter().map(Choice::to_string).collect();
                contributions.push(Contribution { added, removed: Vec::new(), speedup: standing.gain.exp() });
                best = winner.clone();
            }
        }
        let advice = closing::advice(track, &best, &tradeoffs)?;

        let is_tested = chain.last().is_some_and(|last| last.choices == best.choices);
        let holds = !best.choices.is_empty()
            && (is_tested || self.passes(&best.built.file)?)
            && closing::against_luck(track, &self.stock, &best)?
                .is_some_and(|comparison| comparison.low > 1.0);
        if holds {
            return Ok((Settled { best, contributions, is_earlier: false }, advice));
        }
        let earlier = self.earlier(menu);
        let earlier = track
            .tool
            .build(&earlier)
            .ok()
            .filter(|_| !earlier.is_empty())
            .map(|built| Entrant { choices: earlier, built });
        let settled = Settled {
            is_earlier: earlier.is_some(),
            best: earlier.unwrap_or(self.stock.clone()),
            contributions: Vec::new(),
        };
        Ok((settled, advice))
    }

    /// The number is fixed beforehand, since stopping at a good figure would make the interval too narrow. With few
    /// pairs one disturbed run hides a gain, so the budget may be overrun a little for the usual number.
    fn final_pairs(&self, track: &Track<'_>) -> usize {
        let (trials, pair) = (&track.trials, 2 * self.workloads.stock_time(Which::All));
        let Some(limit) = trials.time_limit() else { return FINAL_PAIRS.0 };
        let fitting = |time: Duration| time.div_duration_f64(pair) as usize;
        let left =
            if trials.is_interrupted() { Duration::ZERO } else { limit.saturating_sub(trials.elapsed()) };
        fitting(left).min(FINAL_PAIRS.1).max(fitting(limit / 10).min(FINAL_PAIRS.0))
    }

    /// Builds with the choices, and measures the real artifact. If the gain does not show, it builds with none.
    fn ship(
        &self,
        track: &mut Track<'_>,
        settled: &mut Settled,
        test: Option<&Test<'_>>,
    ) -> Result<(Real, Pairs)> {
        let (session, choices) = (self.session, &settled.best.choices);
        let has_bolt = choices.has(&Scope::Link, bolt::WORD);
        let has_counts = uses_profiles(&choices.without([&Choice(Scope::Link, bolt::WORD.into())]));
        let is_needed = |name: &std::ffi::OsString| if name == bolt::PROFILE { has_bolt } else { has_counts };
        Profiles::read(session.subject.trial_profiles, is_needed)?.write(&session.profiles())?;
        session.write(Some(session.entry(choices, &track.trials.banned, settled.best.built.image.bytes)))?;
        let count = if choices.is_empty() { 0 } else { self.final_pairs(track) };
        let real = session.ship(choices, test)?;

        session.stage("timing the real builds");
        let files = [[&session.subject.stock.file[..], &real.file[..]]];
        let pairs = Pairs::measure(&self.workloads, &files, Which::All, |pairs| pairs.len() < count)?;
        let wrong = || match choices.is_empty() {
            true => track::unsteady(),
            false => Error::invalid(
                "a workload goes wrong on the real build with the recipe, though it did not in a trial",
            ),
        };
        let pairs = pairs.ok_or_else(wrong)?;
        let comparison = pairs.compare(self.workloads.deciding());
        if choices.is_empty() || comparison.low > 1.0 || settled.is_earlier && comparison.high >= 1.0 {
            return Ok((real, pairs));
        }
        session.notice(format!(
            "the best candidate's speed-up is {:.3} to {:.3} in fresh pairs, which shows no gain, so the stock build stays",
            comparison.low, comparison.high
        ));
        *settled = Settled { best: self.stock.clone(), contributions: Vec::new(), is_earlier: false };
        self.ship(track, settled, test)
    }
}

impl Judge for ForSpeed<'_> {
    fn passes(&self, file: &[u8]) -> Result<bool> {
        self.test.map_or(Ok(true), |test| test.passes(file))
    }

    fn is_too_soon(&self, since: Duration) -> bool {
        self.test.is_some_and(|test| test.is_too_soon(since))
    }

    fn on_ban(&self, choice: &Choice) {
        self.session.announce_ban("the artifact goes wrong", choice);
    }

    fn on_progress(&self, track: &Track<'_>, best: &Entrant, speedup: f64) {
        (self.session.tell)(Event::Progress {
            fraction: track.trials.fraction(),
            steps: track.trials.steps,
            stock: self.stock.built.image.bytes,
            best: best.built.image.bytes,
            speedup: Some(speedup),
        });
    }
}
