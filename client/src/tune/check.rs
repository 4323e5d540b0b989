//! Checking, as CI would, that a recipe still does its work.

use std::path::PathBuf;

use optgym_proto::{Error, Result};

use super::outcome::{Checked, FORMAT_VERSION};
use super::project::Project;
use super::script::Script;
use super::settings::{Event, Tune};
use super::swap::Swap;
use super::test::Test;
use crate::benchmark::paths::{normal, resolved};
use crate::linked::tools::cargo::{self, Cargo};
use crate::linked::unit::Family;
use crate::recipe::artifact::Artifact;
use crate::recipe::file::Recipe;
use crate::recipe::{policy, watch};

pub(super) fn check(tune: &Tune, tell: &dyn Fn(Event)) -> Result<Checked> {
    let ((project, recipe), max_bytes) = (tune.open()?, tune.max_bytes);
    if recipe.is_empty() {
        let state = if recipe.path.exists() { "has no entry" } else { "is missing" };
        return Err(Error::invalid(format!(
            "the recipe {} {state}; `optgym tune` writes it",
            project.shown(&recipe.path)
        )));
    }
    let named = tune.artifact.as_ref().map(|artifact| resolved(&project.directory.join(artifact)));
    let path_of = |entry: &Artifact| normal(&recipe.folder().join(&entry.path));
    // An artifact that is named picks its own entry from several.
    let by_path = recipe.artifacts.iter().find(|entry| Some(path_of(entry)) == named);
    let by_name = || {
        recipe
            .artifacts
            .iter()
            .find(|entry| path_of(entry).file_name() == named.as_ref().and_then(|path| path.file_name()))
    };
    let entries = by_path.or_else(by_name).map_or(recipe.artifacts.iter().collect(), |entry| vec![entry]);
    let artifact: Option<PathBuf> =
        named.or_else(|| Some(path_of(entries.first().filter(|_| entries.len() == 1)?)));
    if artifact.is_none()
        && (max_bytes.is_some() || tune.test.as_ref().is_some_and(|test| test.contains("{}")))
    {
        return Err(Error::invalid("name the artifact, since the recipe does not have exactly one"));
    }

    tell(Event::Stage("building with the recipe".into()));
    let mut events = tune.until_interrupted(|| project.run("the build", None))?;
    let linked = entries.iter().filter(|entry| entry.tool != Family::Cargo).map(|entry| path_of(entry));
    let linked: Vec<_> = linked.filter(|path| path.is_file()).collect();
    if events.is_empty() && !linked.is_empty() {
        // The build may have been up to date. Without its artifact, it has to link.
        let aside = linked.iter().map(|path| Swap::away(path)).collect::<Result<Vec<_>>>()?;
        events = tune.until_interrupted(|| project.run("the build", None))?;
        aside
            .into_iter()
            .zip(&linked)
            .filter(|(_, path)| path.exists())
            .try_for_each(|(swap, _)| swap.keep())?;
    }
    let mut problems = Vec::new();
    for entry in entries.iter().filter(|entry| entry.tool == Family::Cargo) {
        problems.extend(cargo_problem(tune, &project, &recipe, entry)?);
    }
    let names = entries.iter().filter(|entry| entry.tool != Family::Cargo).map(|entry| &entry.path);
    // A source that an artifact's entry covers does not use its own.
    let is_covered = |source: &&String| {
        recipe
            .artifacts
            .iter()
            .any(|entry| entry.covers(recipe.folder(), &normal(&recipe.folder().join(source))))
    };
    let sources = recipe.entries.iter().map(|entry| &entry.source).filter(|source| !is_covered(source));
    for name in
        names.chain(sources).map(String::as_str).chain(recipe.policy.as_ref().map(|_| policy::ENTRY_NAME))
    {
        let mut outcomes = events
            .iter()
            .filter_map(|event| match event {
                watch::Event::Applied { entry, problem } if entry == name => Some(problem),
                _ => None,
            })
            .peekable();
        match outcomes.peek() {
            None => problems.push(format!(
                "the entry for {name} is unused: the build did not make that through `optgym cc`"
            )),
            Some(_) => problems.extend(
                outcomes
                    .flatten()
                    .next()
                    .map(|problem| format!("the entry for {name} cannot be applied: {problem}")),
            ),
        }
    }
    if !problems.is_empty() {
        return Err(Error::invalid(problems.join("\n")));
    }

    let real = artifact.as_ref().map(|artifact| project.read(artifact, &events)).transpose()?;
    let bytes = real.as_ref().map(|real| real.image.bytes);
    if let Some((bytes, limit)) = bytes.zip(max_bytes).filter(|(bytes, limit)| bytes > limit) {
        let message =
            format!("the artifact has {bytes} bytes, which is {} over the limit of {limit}", bytes - limit);
        return Err(Error::new(optgym_proto::ErrorKind::LimitExceeded, message));
    }
    let mut validated = real
        .as_ref()
        .is_some_and(|real| entries.iter().any(|entry| entry.validated.as_ref() == Some(&real.image.digest)));
    if let Some(command) = &tune.test {
        tell(Event::Stage("testing the tuned build".into()));
        let path = real.as_ref().map(|real| real.path.clone()).unwrap_or_default();
        let mut test = Test::new(Script { line: command, directory: &project.directory, artifact: &path });
        test.time = Some(tune.until_interrupted(|| test.on_artifact("the build with the recipe"))?);
        if let Some(real) = real.as_ref().filter(|_| !validated) {
            validated = tune.until_interrupted(|| {
                test.notices(
                    &real.image.with_traps(&real.file, |name| !name.starts_with('_') && !is_start_up(name)),
                )
            })?;
        }
    }
    let artifact = tune.artifact.clone().or(artifact);
    Ok(Checked {
        format_version: FORMAT_VERSION,
        artifact,
        objective: entries.first().map(|entry| entry.objective).unwrap_or_default().to_string(),
        best: bytes,
        validated,
        recipe: recipe.path,
    })
}

/// The C library's own code in a shared library runs when that is loaded, whether or not it is ever called.
fn is_start_up(name: &str) -> bool {
    matches!(name, "frame_dummy" | "register_tm_clones" | "deregister_tm_clones")
}

/// cargo applies its own configuration, which must say what the entry does.
fn cargo_problem(
    tune: &Tune,
    project: &Project<'_>,
    recipe: &Recipe,
    entry: &Artifact,
) -> Result<Option<String>> {
    if !cargo::is_cargo(&tune.build) {
        return Ok(Some(format!("the entry for {} is unused: it is for cargo", entry.path)));
    }
    let (artifact, profiles) = (normal(&recipe.folder().join(&entry.path)), entry.profiles(&recipe.path));
    let tool = Cargo::new(&tune.build, &project.directory, &artifact, entry.objective, &profiles)?;
    let (path, settings) =
        (cargo::configuration_file(&project.directory), tool.settings(&entry.choices(), &profiles));
    let why = match cargo::split_configuration(&cargo::read_configuration(&path)?)?.1 == settings {
        true => (tool.flags_obstacle().filter(|_| settings.contains("rustflags")))
            .or_else(|| tool.wrapper_obstacle().filter(|_| settings.contains("rustc-wrapper"))),
        false => Some(format!("{} does not have its settings; tune again", project.shown(&path))),
    };
    Ok(why.map(|why| format!("the entry for {} cannot be applied: {why}", entry.path)))
}
