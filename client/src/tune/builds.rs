//! Setting up the tuning of each kind of build: the stock build, its tool, and how a recipe reaches the real one.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use optgym_proto::{Error, Result};
use optgym_service::process::Scratch;

use super::outcome::Tuned;
use super::project::{Project, Real, remove_product};
use super::session::{Session, Subject};
use super::settings::{Event, Tune};
use super::swap::Swap;
use super::{size, speed};
use crate::benchmark::compiler::Compiler;
use crate::benchmark::paths::{relative, resolved, utf8};
use crate::files;
use crate::linked::choices::Choices;
use crate::linked::link::{Contract, Link};
use crate::linked::objective::Objective;
use crate::linked::tools::cargo::{self, Cargo};
use crate::linked::tools::{Context, Purpose, Relink};
use crate::linked::unit::{Family, Form};
use crate::recipe::artifact::{Artifact, is_match, pattern};
use crate::recipe::file::Recipe;
use crate::recipe::watch::{self, Recording};
use crate::search::Budget;

const OWN_SHARE_OF_A_BUILD: f64 = 0.4;

pub(super) fn tune(tune: &Tune, tell: &dyn Fn(Event)) -> Result<Tuned> {
    tune.check_settings()?;
    let (began, (project, recipe)) = (Instant::now(), tune.open()?);
    let artifact =
        tune.artifact.as_ref().ok_or_else(|| Error::invalid("name the artifact that the build links"))?;
    let artifact = resolved(&project.directory.join(artifact));
    tune.exclude.iter().try_for_each(|text| pattern(text).map(drop))?;
    tell(Event::Stage("building with no recipe".into()));
    let profiles = Scratch::new()?;
    let setup = Setup {
        tune,
        project: &project,
        recipe: &recipe,
        artifact: &artifact,
        profiles: profiles.path(),
        tell,
    };
    let tuned = if cargo::is_cargo(&tune.build) { setup.with_cargo() } else { setup.with_compiler() }?;
    Ok(Tuned { seconds: began.elapsed().as_secs_f64(), ..tuned })
}

struct Setup<'a> {
    tune: &'a Tune,
    project: &'a Project<'a>,
    recipe: &'a Recipe,
    artifact: &'a Path,
    /// The folder for the profiles of trials.
    profiles: &'a Path,
    tell: &'a dyn Fn(Event),
}

impl Setup<'_> {
    fn name_of(&self, path: &Path) -> Result<String> {
        utf8(&relative(self.recipe.folder(), path)).map(str::to_owned)
    }

    /// A new entry for the file that the build writes at `path`, and the one that the recipe has for that.
    fn entries(&self, path: &Path, tool: Family, stock: &Real) -> Result<(Artifact, Option<Artifact>)> {
        let mut entry =
            Artifact::new(self.name_of(path)?, tool, stock.image.machine.clone(), stock.image.bytes);
        entry.objective = self.tune.objective;
        let earlier = self.recipe.artifacts.iter().find(|earlier| earlier.path == entry.path).cloned();
        Ok((entry, earlier))
    }

    fn relink<'l>(&'l self, link: &'l Link, contract: &'l Contract, purpose: Purpose) -> Result<Relink<'l>> {
        let (objective, is_flags_only) = (self.tune.objective, self.tune.flags_only);
        let (folder, profiles) = (self.recipe.folder(), self.profiles);
        Relink::new(Context { link, contract, purpose, folder, objective, profiles, is_flags_only })
    }

    fn run(&self, subject: Subject<'_>) -> Result<Tuned> {
        let session = Session { tune: self.tune, project: self.project, subject, tell: self.tell };
        session.announce_left_alone();
        if self.tune.objective == Objective::Size { size::run(&session) } else { speed::run(&session) }
    }

    fn with_cargo(&self) -> Result<Tuned> {
        let Self { tune, project, .. } = *self;
        if tune.flags_only || !tune.exclude.is_empty() {
            return Err(Error::invalid(
                "with cargo every choice is a setting for the whole build, so flags alone and exclusions do not apply",
            ));
        }
        let tool = Cargo::new(&tune.build, &project.directory, self.artifact, tune.objective, self.profiles)?;
        let path = cargo::configuration_file(&project.directory);
        let (own, ours) = cargo::split_configuration(&cargo::read_configuration(&path)?)
            .map_err(|error| error.context(path.display()))?;
        cargo::join_configuration(&own, &tool.sample_settings())
            .map_err(|error| error.context(path.display()))?;
        // cargo would add the flags of a trial to those of an earlier recipe.
        let swap = (!ours.is_empty()).then(|| Swap::new(&path, own.as_bytes())).transpose()?;

        tune.until_interrupted(|| project.run("the build", None))?;
        let (started, stock) = (Instant::now(), project.read(self.artifact, &[])?);
        if let Some(why) = tool.flags_obstacle() {
            (self.tell)(Event::Notice(format!(
                "only the profile is tuned, and no flag of rustc's, since {why}"
            )));
        }
        let (entry, earlier) = self.entries(self.artifact, Family::Cargo, &stock)?;
        let profiles = entry.profiles(&project.recipe);
        let install = |choices: &Choices| {
            let text = cargo::join_configuration(&own, &tool.settings(choices, &profiles))?;
            if text.is_empty() {
                return remove_product(&path);
            }
            std::fs::create_dir_all(path.with_file_name(""))
                .map_err(|error| Error::io(path.display(), error))?;
            files::replace(&path, text)
        };
        let subject = Subject {
            tool: &tool,
            stock,
            with_symbols: None,
            entry,
            earlier,
            left_alone: Vec::new(),
            install: &install,
            trial_profiles: self.profiles,
            started,
        };
        let tuned = self.run(subject)?;
        swap.map_or(Ok(()), Swap::keep).map(|()| tuned)
    }

    fn with_compiler(&self) -> Result<Tuned> {
        let Self { tune, project, .. } = *self;
        let began = Instant::now();
        let recording = Recording { artifact: self.artifact.into(), is_for_flags: tune.flags_only };
        let events = tune.until_interrupted(|| project.run("the build", Some(recording)))?;
        let (started, stock) = (Instant::now() - self.overhead(began), project.read(self.artifact, &events)?);
        let mut link = project.link_of(&stock, &events)?;
        let output = resolved(&link.output());
        let family =
            link.units().max_by_key(|(_, unit)| unit.weight()).map_or(Family::Gcc, |(_, unit)| unit.family);
        let (mut entry, earlier) = self.entries(&output, family, &stock)?;

        (self.tell)(Event::Stage("checking that optgym's route gives the stock code".into()));
        entry.exclude = self.exclusions(earlier.as_ref())?;
        tune.until_interrupted(|| self.choose_units(&mut link, &mut entry))?;
        let left_alone = project.left_alone(&link, &events);
        let Some((_, first)) = link.units().next() else { return Err(project.nothing_to_tune(&left_alone)) };
        if tune.flags_only {
            let identity = Compiler::At(first.compiler.clone()).identity()?;
            entry.flags_only = Some(identity.map(|identity| identity.target).unwrap_or_default());
        }

        // Flags alone are given to the real compilations, so those must be made again too.
        let objects = events.iter().filter_map(|event| match event {
            watch::Event::Compiled { source, object, .. }
                if tune.flags_only && link.units().any(|(_, unit)| unit.source == *source) =>
            {
                Some(object)
            }
            _ => None,
        });
        let products: Vec<PathBuf> = objects.cloned().chain([output]).collect();
        let install = |_: &Choices| products.iter().try_for_each(|path| remove_product(path));
        let contract = Contract::of(&link)?;
        let tool = self.relink(&link, &contract, Purpose::Search)?;
        let with_symbols = Some(link.stock.to_vec());
        let subject = Subject {
            tool: &tool,
            stock,
            with_symbols,
            entry,
            earlier,
            left_alone,
            install: &install,
            trial_profiles: self.profiles,
            started,
        };
        self.run(subject)
    }

    /// About what `optgym cc` adds to both builds, where the first has just ended. That comes out of the budget, up to
    /// a third of it.
    fn overhead(&self, began: Instant) -> Duration {
        let Budget::Time(limit) = self.tune.budget else { return Duration::ZERO };
        began.elapsed().mul_f64(2.0 * OWN_SHARE_OF_A_BUILD).min(limit / 3)
    }

    /// The user's patterns, from the recipe's folder, and those of earlier runs.
    fn exclusions(&self, earlier: Option<&Artifact>) -> Result<Vec<String>> {
        let here = glob::Pattern::escape(&self.name_of(&self.project.directory)?);
        let rebased = |text: &String| match Path::new(text).strip_prefix(self.recipe.folder()) {
            Ok(inside) => inside.to_string_lossy().into_owned(),
            Err(_) if here == "." || !text.trim_end_matches('/').contains('/') => text.clone(),
            Err(_) => format!("{here}/{}", text.trim_start_matches("./")),
        };
        let all = earlier
            .into_iter()
            .flat_map(|earlier| earlier.exclude.clone())
            .chain(self.tune.exclude.iter().map(rebased));
        Ok(all.collect::<BTreeSet<_>>().into_iter().collect())
    }

    /// Leaves alone what is excluded, is another compiler's or fails the control, and puts the rest in the entry.
    fn choose_units(&self, link: &mut Link, entry: &mut Artifact) -> Result<()> {
        let (folder, is_for_flags) = (self.recipe.folder(), self.tune.flags_only);
        let patterns = entry.exclude.iter().map(|text| pattern(text)).collect::<Result<Vec<_>>>()?;
        for unused in patterns.iter().filter(|pattern| {
            !link.units().any(|(_, unit)| is_match(pattern, &relative(folder, &unit.source)))
        }) {
            (self.tell)(Event::Notice(format!(
                "no source of the artifact matches {unused}, which is to be excluded"
            )));
        }
        link.leave_alone(|unit| {
            let wants_bitcode = unit.family == Family::Clang && !is_for_flags;
            let why = match () {
                () if patterns.iter().any(|pattern| is_match(pattern, &relative(folder, &unit.source))) => {
                    "it is excluded"
                }
                () if unit.family != entry.tool => "another compiler compiles it than most of the artifact",
                () if wants_bitcode != matches!(unit.form, Form::Bitcode(_)) => {
                    "this build did not compile it again"
                }
                () => return None,
            };
            Some(why.into())
        });
        if link.units().next().is_some() {
            let contract = Contract::of(link)?;
            let failures = self.relink(link, &contract, Purpose::Build)?.control(self.tune.jobs)?;
            let source_of = |at: usize| Some(link.inputs[at].unit.as_ref()?.source.clone());
            let failures: Vec<_> =
                failures.into_iter().filter_map(|(at, why)| Some((source_of(at)?, why))).collect();
            link.leave_alone(|unit| {
                failures.iter().find(|(source, _)| *source == unit.source).map(|(_, why)| why.clone())
            });
            entry.left_alone = failures
                .iter()
                .map(|(source, _)| self.name_of(source))
                .collect::<Result<BTreeSet<_>>>()?
                .into_iter()
                .collect();
        }
        let folders = link.units().map(|(_, unit)| self.name_of(unit.source.parent().unwrap_or(folder)));
        entry.folders = folders.collect::<Result<BTreeSet<_>>>()?.into_iter().collect();
        entry.levels =
            Vec::from_iter(link.units().map(|(_, unit)| &*unit.level).collect::<BTreeSet<_>>()).join(" ");
        Ok(())
    }
}
