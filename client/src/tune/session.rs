//! Tuning one artifact, from its stock build to the real build with the recipe.

use std::time::{Duration, Instant};

use optgym_proto::{Error, Result};

use super::outcome::{self, Advice, FORMAT_VERSION, Tuned};
use super::project::{Project, Real};
use super::search::{Candidate, Judge, Lab, Search, Settings};
use super::settings::{Event, Tune};
use super::test::Test;
use crate::files;
use crate::linked::choices::{Choice, Choices, Scope};
use crate::linked::image::Image;
use crate::linked::menu::{Filter, Menu};
use crate::linked::tools::{Tool, flags_for_link};
use crate::linked::unit::{Family, asks_for_lto};
use crate::recipe::artifact::Artifact;
use crate::recipe::file::Recipe;
use crate::recipe::watch;
use crate::search::{Budget, StopReason};

/// The search goes on for at least this many times as long as the test takes, between two runs of that.
const SEARCH_FOR_A_TEST: u32 = 8;
/// Of the time, at most this share is kept for measuring advice, which may go over by half as much.
const ADVICE_SHARE: f64 = 0.08;
/// With fewer trials than this, most choices have not been tried.
const FEW_STEPS: u64 = 40;
/// So many sources that are left alone for one reason are named in its notice.
const NAMED_IN_A_NOTICE: usize = 3;

/// A recorded build.
pub(super) struct Subject<'a> {
    pub tool: &'a dyn Tool,
    pub stock: Real,
    /// The stock artifact as a trial links it, where that can be had for nothing.
    pub with_symbols: Option<Vec<u8>>,
    /// With no choices yet.
    pub entry: Artifact,
    pub earlier: Option<Artifact>,
    pub left_alone: Vec<(String, String)>,
    /// Makes the next real build take the choices that the recipe now has.
    pub install: &'a dyn Fn(&Choices) -> Result<()>,
    /// When the budget began.
    pub started: Instant,
}

pub(super) struct Session<'a> {
    tune: &'a Tune,
    project: &'a Project<'a>,
    subject: Subject<'a>,
    tell: &'a dyn Fn(Event),
}

/// The search's view of a session.
struct Checkpoints<'a> {
    session: &'a Session<'a>,
    /// Only one that can tell a wrong candidate.
    test: Option<&'a Test<'a>>,
    advice: usize,
}

impl<'a> Session<'a> {
    pub fn new(
        tune: &'a Tune,
        project: &'a Project<'a>,
        subject: Subject<'a>,
        tell: &'a dyn Fn(Event),
    ) -> Self {
        Self { tune, project, subject, tell }
    }

    fn notice(&self, text: String) {
        (self.tell)(Event::Notice(text));
    }

    fn stage(&self, text: &str) {
        (self.tell)(Event::Stage(text.into()));
    }

    pub fn run(&self) -> Result<Tuned> {
        let (Self { tune, project, subject, .. }, Subject { tool, stock, entry, .. }) = (self, &self.subject);
        self.announce_left_alone();
        let mut test =
            tune.test.as_deref().map(|command| Test::new(command, &project.directory, &stock.path));
        let doubt = tune.until_interrupted(|| {
            test.as_mut().map_or(Ok(Some("no test was given".into())), |test| self.try_test(test))
        })?;
        let menu = tune.until_interrupted(|| {
            tool.menu(Filter { machine: &entry.machine, allows_experimental: tune.experimental })
        })?;

        self.stage("searching");
        let on_progress = |lab: &Lab<'_>| {
            let stock = stock.image.bytes;
            (self.tell)(Event::Progress {
                fraction: lab.fraction(),
                steps: lab.steps,
                stock,
                best: lab.best.bytes.min(stock),
            });
        };
        let settings = Settings {
            budget: tune.budget,
            started: subject.started,
            jobs: tune.jobs.max(1),
            seed: tune.seed,
            interrupt: tune.interrupt.clone(),
        };
        let mut lab = Lab::new(*tool, stock.image.bytes, settings, &on_progress);
        let earlier = subject
            .earlier
            .as_ref()
            .filter(|earlier| (earlier.tool, &earlier.flags_only) == (entry.tool, &entry.flags_only));
        lab.banned.extend(earlier.into_iter().flat_map(Artifact::banned));
        let mut judge = Checkpoints {
            session: self,
            test: test.as_ref().filter(|_| doubt.is_none()),
            advice: menu.tradeoffs.len(),
        };
        Search::new(&mut lab, &menu, &mut judge).run(&earlier.map(Artifact::choices).unwrap_or_default())?;
        let (steps, stopped) = (lab.steps, self.stopped(&lab));
        let best = self.worthwhile(&lab);
        if best.choices.is_empty()
            && let Some(error) = &lab.failure
            && lab.best.choices.is_empty()
        {
            self.notice(format!(
                "nothing smaller was found, and some trials failed, the first thus: {error}"
            ));
        }
        if stopped == StopReason::Time && steps < FEW_STEPS {
            self.notice(format!(
                "there was time for only {steps} trials; tune again, and it goes on from here"
            ));
        }
        let advice = self.advice(&mut lab, &menu);

        self.stage("building with the recipe");
        let real = self.ship(&best.choices, test.as_ref()).inspect_err(|_| self.go_back())?;
        let validated = doubt.is_none().then(|| real.image.digest.clone());
        self.save(&lab, &Candidate { bytes: real.image.bytes, choices: best.choices.clone() }, validated)?;

        let named = |real: &Image, file: Option<Vec<u8>>| {
            file.filter(|_| real.symbols.is_empty()).and_then(|file| Image::read(&file).ok())
        };
        let stock_symbols = named(&stock.image, subject.with_symbols.clone());
        let best_symbols = named(
            &real.image,
            stock_symbols.as_ref().and_then(|_| Some(tool.build(&best.choices).ok()?.file.clone())),
        );
        let (compile, link) = (best.choices.get(&Scope::Compile), best.choices.get(&Scope::Link));
        let is_lto = entry.tool == Family::Clang || tool.is_lto() || asks_for_lto(compile.iter());
        let for_link = Some(flags_for_link(entry.tool, &best.choices)).filter(|_| is_lto).unwrap_or_default();
        Ok(Tuned {
            format_version: FORMAT_VERSION,
            artifact: tune.artifact.clone().unwrap_or_default(),
            objective: "size".into(),
            stock: stock.image.bytes,
            best: real.image.bytes,
            validated: doubt.is_none(),
            not_validated_because: doubt,
            test: tune.test.clone(),
            recipe: project.recipe.clone(),
            steps,
            seconds: 0.0,
            stopped,
            compile_flags: tune.flags_only.then(|| compile.to_vec()),
            link_flags: tune.flags_only.then(|| [&for_link, link].concat()),
            sections: outcome::sections(&stock.image, &real.image),
            symbols: outcome::symbols(
                stock_symbols.as_ref().unwrap_or(&stock.image),
                best_symbols.as_ref().unwrap_or(&real.image),
            ),
            advice,
            banned: lab.banned.iter().map(Choice::to_string).collect(),
            left_alone: subject.left_alone.iter().cloned().collect(),
        })
    }

    fn announce_left_alone(&self) {
        let mut by_reason = std::collections::BTreeMap::<_, Vec<_>>::new();
        self.subject
            .left_alone
            .iter()
            .for_each(|(name, why)| by_reason.entry(why).or_default().push(&**name));
        for (why, names) in by_reason {
            let (some, more) = names.split_at(names.len().min(NAMED_IN_A_NOTICE));
            let more = if more.is_empty() { String::new() } else { format!(" and {} more", more.len()) };
            self.notice(format!("left alone: {}{more}: {why}", some.join(", ")));
        }
    }

    /// Runs the test on the stock build, and then the control. Says why a pass proves nothing, if it does not.
    fn try_test(&self, test: &mut Test<'_>) -> Result<Option<String>> {
        self.stage("testing the stock build");
        test.time = Some(test.on_artifact("the stock build")?);
        let file = self.subject.with_symbols.as_ref().unwrap_or(&self.subject.stock.file);
        if !test.passes(file)? {
            return Err(Error::invalid(
                "the test passes on the stock artifact, and fails on a copy that optgym has linked in the same way. If it \
                 needs the artifact in its place, leave out {}. If it needs a later step of the build, such as a checksum, \
                 put that step in the test",
            ));
        }
        let tuned = self.subject.tool.functions()?;
        if test.notices(&Image::read(file)?.with_traps(file, |name| tuned.contains(name)))? {
            return Ok(None);
        }
        let why =
            "the test passes even with traps in place of the artifact's code, so it does not run that code";
        self.notice(format!("{why}; the result will not be validated"));
        Ok(Some(why.into()))
    }

    fn stopped(&self, lab: &Lab<'_>) -> StopReason {
        match self.tune.budget {
            _ if lab.is_interrupted() => StopReason::Interrupted,
            _ if lab.fraction() < 0.9 && lab.has_room(2) => StopReason::Exhausted,
            Budget::Steps(_) => StopReason::Steps,
            _ => StopReason::Time,
        }
    }

    /// The lab's best, unless that is no smaller than the stock artifact.
    fn worthwhile(&self, lab: &Lab<'_>) -> Candidate {
        let stock = Candidate { choices: Choices::default(), bytes: self.subject.stock.image.bytes };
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
            .time_limit()
            .map(|limit| limit.mul_f64(1.0 + ADVICE_SHARE / 2.0).saturating_sub(lab.trial_time));
        let measured = menu.tradeoffs.iter().zip(lab.measure_until(&all, end));
        let each = measured.filter_map(|(tradeoff, bytes)| {
            let saves = base
                .bytes
                .min(self.subject.stock.image.bytes)
                .checked_sub(bytes?)
                .filter(|&saves| saves as f64 > 10.0 * lab.price)?;
            let flags = tradeoff.choices.iter().map(|choice| choice.1.clone()).collect();
            Some(Advice { flags, saves, gives_up: tradeoff.gives_up.into() })
        });
        let mut advice: Vec<_> = each.collect();
        advice.sort_by_key(|advice| std::cmp::Reverse(advice.saves));
        advice
    }

    /// Puts an entry in the recipe, or none, in the place of this artifact's.
    fn write(&self, entry: Option<Artifact>) -> Result<()> {
        let _turn = files::lock(self.project.recipe.parent().unwrap_or(&self.project.directory))?;
        let mut recipe = Recipe::read_or_empty(&self.project.recipe)?;
        recipe.artifacts.retain(|old| old.path != self.subject.entry.path);
        recipe.artifacts.extend(entry);
        match recipe.artifacts.is_empty() && recipe.entries.is_empty() {
            true => super::project::remove_product(&recipe.path),
            false => recipe.write(),
        }
    }

    fn save(&self, lab: &Lab<'_>, best: &Candidate, validated: Option<String>) -> Result<()> {
        let mut entry = self.subject.entry.clone();
        entry.set_choices(&best.choices);
        entry.set_banned(&lab.banned);
        (entry.tuned_bytes, entry.validated) = (best.bytes, validated);
        self.write(Some(entry))
    }

    /// The real build with the recipe, and the test on that.
    fn ship(&self, choices: &Choices, test: Option<&Test<'_>>) -> Result<Real> {
        let Subject { stock, entry, install, .. } = &self.subject;
        install(choices)?;
        let events = self.project.run("the build with the recipe", None)?;
        for event in &events {
            if let watch::Event::Applied { entry: name, problem: Some(problem) } = event
                && *name == entry.path
            {
                return Err(Error::invalid(format!("the real build could not apply the recipe: {problem}")));
            }
        }
        let real = self.project.read(&stock.path, &events)?;
        if real.image.bytes >= stock.image.bytes && !choices.is_empty() {
            let (now, stock) = (real.image.bytes, stock.image.bytes);
            return Err(Error::invalid(format!(
                "the real build gives {now} bytes with the recipe and {stock} without, though a trial gave fewer"
            )));
        }
        if let Some(test) = test {
            self.stage("testing the tuned build");
            test.on_artifact("the build with the recipe, though it passed on the same choices in a trial")?;
        }
        Ok(real)
    }

    /// After the real build has failed, puts the recipe and the artifact back as they were.
    fn go_back(&self) {
        let earlier = self.subject.earlier.clone();
        let choices = earlier.as_ref().map(Artifact::choices).unwrap_or_default();
        let restored = self.write(earlier).and_then(|()| (self.subject.install)(&choices));
        let rebuilt = restored.and_then(|()| self.project.run("the build", None).map(drop));
        self.notice(rebuilt.map_or_else(
            |error| format!("the project could not be put back: {error}"),
            |()| "the recipe is back as it was".into(),
        ));
    }
}

impl Judge for Checkpoints<'_> {
    fn passes(&mut self, choices: &Choices) -> Result<bool> {
        let Some(test) = self.test else { return Ok(true) };
        self.session.subject.tool.build(choices).map_or(Ok(false), |built| test.passes(&built.file))
    }

    fn is_too_soon(&self, since: Duration) -> bool {
        self.test.and_then(|test| test.time).is_some_and(|time| since < time * SEARCH_FOR_A_TEST)
    }

    fn on_ban(&mut self, choice: &Choice) {
        self.session.notice(format!(
            "the test fails with {choice}, which is now banned. That may be a fault of the compiler's, or undefined behaviour in the program"
        ));
    }

    fn keep(&mut self, lab: &mut Lab<'_>) -> Result<()> {
        let rounds = self.advice.div_ceil(self.session.tune.jobs.max(1)) as u32;
        let advice =
            (lab.trial_time * rounds).min(lab.time_limit().unwrap_or_default().mul_f64(ADVICE_SHARE));
        // The last best is tested, and the real build links it again before its own test.
        lab.reserve = advice + lab.trial_time + 2 * self.test.and_then(|test| test.time).unwrap_or_default();
        self.session.save(lab, &self.session.worthwhile(lab), None)
    }
}
