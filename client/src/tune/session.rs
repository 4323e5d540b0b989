//! What tuning one artifact takes for either objective: its test, its entry in the recipe, and the real build with that.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use optgym_proto::{Error, Result};

use super::outcome::{self, FORMAT_VERSION, Figure, Tuned};
use super::profiles::Profiles;
use super::project::{Project, Real};
use super::script::Script;
use super::settings::{Event, Tune};
use super::test::Test;
use super::timing::{Stopwatch, Which, Workloads};
use super::trials::Trials;
use crate::files;
use crate::linked::choices::{Choice, Choices, Scope};
use crate::linked::image::Image;
use crate::linked::menu::{Filter, Menu};
use crate::linked::objective::Objective;
use crate::linked::tools::{Tool, flags_for_link};
use crate::linked::unit::{Family, asks_for_lto};
use crate::recipe::artifact::Artifact;
use crate::recipe::file::Recipe;
use crate::recipe::watch;
use crate::search::Budget;

/// So many sources that are left alone for one reason are named in its notice.
const NAMED_IN_A_NOTICE: usize = 3;
/// A run of a workload may take this share of the time, or with a budget of steps this long.
const LONGEST_WORKLOAD: (f64, Duration) = (0.1, Duration::from_secs(30));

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
    /// The folder in which trials have their profiles.
    pub trial_profiles: &'a Path,
    /// When the budget began.
    pub started: Instant,
}

pub(super) struct Session<'a> {
    pub tune: &'a Tune,
    pub project: &'a Project<'a>,
    pub subject: Subject<'a>,
    pub tell: &'a dyn Fn(Event),
}

impl<'a> Session<'a> {
    pub fn notice(&self, text: String) {
        (self.tell)(Event::Notice(text));
    }

    pub fn stage(&self, text: &str) {
        (self.tell)(Event::Stage(text.into()));
    }

    pub fn announce_left_alone(&self) {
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

    /// `what` is what has happened with it.
    pub fn announce_ban(&self, what: &str, choice: &Choice) {
        self.notice(format!(
            "{what} with {choice}, which is now banned. That may be a fault of the compiler's, or undefined behaviour in the program"
        ));
    }

    fn script<'s>(&'s self, line: &'s str) -> Script<'s> {
        Script { line, directory: &self.project.directory, artifact: &self.subject.stock.path }
    }

    /// The stock artifact as a trial links it.
    fn relinked(&self) -> &[u8] {
        self.subject.with_symbols.as_ref().unwrap_or(&self.subject.stock.file)
    }

    /// The control: the stock artifact with traps in place of the code that can be tuned.
    fn with_traps(&self) -> Result<Vec<u8>> {
        let (file, tuned) = (self.relinked(), self.subject.tool.functions()?);
        Ok(Image::read(file)?.with_traps(file, |name| tuned.contains(name)))
    }

    /// The test, which has passed on the stock build, and why a pass proves nothing if it does not.
    pub fn test(&self) -> Result<(Option<Test<'_>>, Option<String>)> {
        let Some(line) = &self.tune.test else { return Ok((None, Some("no test was given".into()))) };
        let mut test = Test::new(self.script(line));
        let doubt = self.tune.until_interrupted(|| self.try_test(&mut test))?;
        Ok((Some(test), doubt))
    }

    /// Runs the test on the stock build, and then the control. Says why a pass proves nothing, if it does not.
    fn try_test(&self, test: &mut Test<'_>) -> Result<Option<String>> {
        self.stage("testing the stock build");
        test.time = Some(test.on_artifact("the stock build")?);
        if !test.passes(self.relinked())? {
            return Err(Error::invalid(
                "the test passes on the stock artifact, and fails on a copy that optgym has linked in the same way. If it \
                 needs the artifact in its place, leave out {}. If it needs a later step of the build, such as a checksum, \
                 put that step in the test",
            ));
        }
        if test.notices(&self.with_traps()?)? {
            return Ok(None);
        }
        let why =
            "the test passes even with traps in place of the artifact's code, so it does not run that code";
        self.notice(format!("{why}, and cannot validate the result"));
        Ok(Some(why.into()))
    }

    /// The workloads, which have been found fit to time.
    pub fn workloads(&self) -> Result<Workloads<'_>> {
        let tune = self.tune;
        self.stage("running the workloads on the stock build");
        let limit = match tune.budget {
            Budget::Time(time) => time.mul_f64(LONGEST_WORKLOAD.0).max(Duration::from_secs(2)),
            _ => LONGEST_WORKLOAD.1,
        };
        let [seen, held_out] = [&tune.run, &tune.held_out]
            .map(|lines| Vec::from_iter(lines.iter().map(|line| self.script(line))));
        tune.until_interrupted(|| {
            let workloads = Workloads::new(&seen, &held_out, &self.subject.stock.file, limit)?;
            let is_wrong = |file: &[u8]| Ok::<_, Error>(workloads.time(file, Which::Seen)?.fault.is_some());
            if is_wrong(self.relinked())? {
                return Err(Error::invalid(
                    "a workload goes well on the stock artifact, and wrong on a copy that optgym has linked in the same \
                     way. If it needs a later step of the build, put that step in the workload",
                ));
            }
            match is_wrong(&self.with_traps()?)? {
                true => Ok(workloads),
                false => Err(Error::invalid(
                    "the workloads go just as well with traps in place of the artifact's code, so they do not run it, or \
                     hide how it ends. Have them run `{}`, which stands for each candidate",
                )),
            }
        })
    }

    pub fn menu(&self) -> Result<Menu> {
        let Tune { experimental, allow, .. } = self.tune;
        let filter = Filter {
            machine: &self.subject.entry.machine,
            allows_experimental: *experimental,
            allowed: allow,
        };
        self.tune.until_interrupted(|| self.subject.tool.menu(filter))
    }

    /// The recipe's entry, if the search can go on from that.
    pub fn earlier(&self) -> Option<&Artifact> {
        let kind = |entry: &Artifact| (entry.tool, entry.objective, entry.flags_only.clone());
        self.subject.earlier.as_ref().filter(|earlier| kind(earlier) == kind(&self.subject.entry))
    }

    pub fn trials(&self) -> Trials {
        let tune = self.tune;
        let mut trials =
            Trials::new(tune.budget, self.subject.started, tune.jobs.max(1), tune.interrupt.clone());
        trials.banned.extend(self.earlier().into_iter().flat_map(Artifact::banned));
        trials
    }

    /// The folder of the entry's profiles.
    pub fn profiles(&self) -> PathBuf {
        self.subject.entry.profiles(&self.project.recipe)
    }

    /// An entry that is not validated.
    pub fn entry(&self, choices: &Choices, banned: &BTreeSet<Choice>, bytes: u64) -> Artifact {
        let mut entry = self.subject.entry.clone();
        entry.set_choices(choices);
        entry.set_banned(banned);
        entry.tuned_bytes = bytes;
        entry
    }

    /// Puts an entry in the recipe, or none, in the place of this artifact's.
    pub fn write(&self, entry: Option<Artifact>) -> Result<()> {
        let _turn = files::lock(self.project.recipe.parent().unwrap_or(&self.project.directory))?;
        let mut recipe = Recipe::read_or_empty(&self.project.recipe)?;
        recipe.artifacts.retain(|old| old.path != self.subject.entry.path);
        recipe.artifacts.extend(entry);
        match recipe.is_empty() {
            true => super::project::remove_product(&recipe.path),
            false => recipe.write(),
        }
    }

    /// The real build with the recipe, and the test on that.
    pub fn ship(&self, choices: &Choices, test: Option<&Test<'_>>) -> Result<Real> {
        let Subject { stock, entry, install, .. } = &self.subject;
        self.stage("building with the recipe");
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
        if real.image.bytes >= stock.image.bytes && !choices.is_empty() && entry.objective == Objective::Size
        {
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
    pub fn go_back(&self, profiles: Option<&Profiles>) {
        let earlier = self.subject.earlier.clone();
        let choices = earlier.as_ref().map(Artifact::choices).unwrap_or_default();
        let restored = profiles.map_or(Ok(()), |profiles| profiles.write(&self.profiles()));
        let restored =
            restored.and_then(|()| self.write(earlier)).and_then(|()| (self.subject.install)(&choices));
        let rebuilt = restored.and_then(|()| self.project.run("the build", None).map(drop));
        self.notice(rebuilt.map_or_else(
            |error| format!("the project could not be put back: {error}"),
            |()| "the recipe is back as it was".into(),
        ));
    }

    /// The result as far as the real artifact tells it, in bytes. `doubt` is why it is not validated.
    pub fn result(&self, choices: &Choices, real: &Real, doubt: Option<String>, trials: &Trials) -> Tuned {
        let (Self { tune, project, subject, .. }, Subject { tool, stock, entry, .. }) = (self, &self.subject);
        let named = |real: &Image, file: Option<Vec<u8>>| {
            file.filter(|_| real.symbols.is_empty()).and_then(|file| Image::read(&file).ok())
        };
        let stock_symbols = named(&stock.image, subject.with_symbols.clone());
        let best_symbols = named(
            &real.image,
            stock_symbols.as_ref().and_then(|_| Some(tool.build(choices).ok()?.file.clone())),
        );
        let (compile, link) = (choices.get(&Scope::Compile), choices.get(&Scope::Link));
        let is_lto = entry.tool == Family::Clang || tool.is_lto() || asks_for_lto(compile.iter());
        let for_link = Some(flags_for_link(entry.tool, choices)).filter(|_| is_lto).unwrap_or_default();
        Tuned {
            format_version: FORMAT_VERSION,
            artifact: tune.artifact.clone().unwrap_or_default(),
            objective: entry.objective.to_string(),
            stock: Figure::Bytes(stock.image.bytes),
            best: Figure::Bytes(real.image.bytes),
            stock_bytes: stock.image.bytes,
            best_bytes: real.image.bytes,
            speed: None,
            validated: doubt.is_none(),
            not_validated_because: doubt,
            test: tune.test.clone(),
            recipe: project.recipe.clone(),
            steps: trials.steps,
            seconds: 0.0,
            stopped: trials.stopped(),
            compile_flags: tune.flags_only.then(|| compile.to_vec()),
            link_flags: tune.flags_only.then(|| [&for_link, link].concat()),
            sections: outcome::sections(&stock.image, &real.image),
            symbols: outcome::symbols(
                stock_symbols.as_ref().unwrap_or(&stock.image),
                best_symbols.as_ref().unwrap_or(&real.image),
            ),
            advice: Vec::new(),
            banned: trials.banned.iter().map(Choice::to_string).collect(),
            left_alone: subject.left_alone.iter().cloned().collect(),
        }
    }
}
