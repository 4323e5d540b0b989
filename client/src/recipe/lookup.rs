//! Finding the entries that a build's sources have.

use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use optgym_proto::{Digest, Result};

use super::artifact::Artifact;
use super::file::{Entry, Recipe, source_digest};
use super::watch::{Request, Watcher};
use super::{FILE_NAME, VARIABLE};
use crate::Policy;
use crate::benchmark::flags::is_link_input;
use crate::benchmark::paths::{is_c_family, normal};
use crate::benchmark::words::expand;
use crate::linked::unit::{Family, Unit};

/// The recipes that a command in one folder can reach. Each is read once.
pub(super) struct Recipes<'a> {
    here: &'a Path,
    /// The only one to look at, or `off`.
    named: Option<PathBuf>,
    read: BTreeMap<PathBuf, Result<Recipe>>,
}

impl<'a> Recipes<'a> {
    pub fn new(here: &'a Path, watcher: Option<&Watcher>) -> Self {
        let named = match watcher.map(|watcher| &watcher.request) {
            Some(Request { recording: Some(_), .. }) => Some("off".into()),
            Some(Request { recipe, .. }) => Some(if recipe.exists() { recipe.clone() } else { "off".into() }),
            None => std::env::var_os(VARIABLE).filter(|named| !named.is_empty()).map(PathBuf::from),
        };
        Self { here, named, read: BTreeMap::new() }
    }

    /// Whether any of a command's words names a file that has an entry, whatever that word is for.
    pub fn may_have_any(&mut self, words: &[String]) -> bool {
        let words = expand(words, self.here).unwrap_or_default();
        let mut files = words.iter().filter(|word| !word.starts_with('-') && !is_link_input(word));
        files.any(|file| !self.entries_for(file).is_ok_and(|entries| entries.is_empty()))
    }

    /// The entries for a source in the recipe that the environment names, or else in the nearest that has any.
    pub fn entries_for(&mut self, source: &str) -> Result<Vec<Entry>> {
        let Some(source) = Path::new(source).canonicalize().ok().filter(|path| path.is_file()) else {
            return Ok(Vec::new());
        };
        let those = |recipe: &Recipe, fits: &dyn Fn(&Entry) -> bool| -> Vec<Entry> {
            recipe.entries.iter().filter(|entry| fits(entry)).cloned().collect()
        };
        if let Some(named) = self.named.clone().filter(|named| named != Path::new("off")) {
            let recipe = self.recipe(named).map_err(|error| error.context(VARIABLE))?;
            let by_path = those(recipe, &|entry| recipe.is_for(entry, &source));
            let mut by_name =
                those(recipe, &|entry| Path::new(&entry.source).file_name() == source.file_name());
            if !by_path.is_empty() || by_name.is_empty() {
                return Ok(by_path);
            }
            // The recipe may be kept apart from this copy of the project.
            let digest = source_digest(&source)?;
            by_name.retain(|entry| entry.source_digest == digest);
            return Ok(by_name);
        }
        for path in self.paths_for(&source, &source) {
            let recipe = self.recipe(path)?;
            let found = those(recipe, &|entry| recipe.is_for(entry, &source));
            if !found.is_empty() {
                return Ok(found);
            }
        }
        Ok(Vec::new())
    }

    fn recipe(&mut self, path: PathBuf) -> Result<&Recipe> {
        self.read.entry(path).or_insert_with_key(|path| Recipe::read(path)).as_ref().map_err(Clone::clone)
    }
}

/// An artifact's entry, and the recipe that has it.
pub(super) struct Found {
    pub recipe: PathBuf,
    pub entry: Artifact,
}

impl Recipes<'_> {
    /// The recipes that may have entries for the file at a canonical path, nearest first.
    fn paths_for(&self, file: &Path, owner: &Path) -> Vec<PathBuf> {
        if let Some(named) = &self.named {
            return Vec::from_iter((named != Path::new("off")).then(|| named.clone()));
        }
        let from_here = self.here.ancestors().take_while(|folder| !file.starts_with(folder));
        let paths = file.ancestors().skip(1).chain(from_here).map(|folder| folder.join(FILE_NAME));
        paths
            .filter(|path| path.metadata().is_ok_and(|file| file.is_file() && is_trusted(&file, owner)))
            .collect()
    }

    /// The nearest recipe whose artifacts have a source, and those.
    pub fn artifacts_of(&mut self, source: &str) -> Result<Option<(PathBuf, Vec<Artifact>)>> {
        let Ok(source) = Path::new(source).canonicalize() else { return Ok(None) };
        for path in self.paths_for(&source, &source) {
            let recipe = self.recipe(path)?;
            let found: Vec<_> = recipe
                .artifacts
                .iter()
                .filter(|entry| entry.covers(recipe.folder(), &source))
                .cloned()
                .collect();
            if !found.is_empty() {
                return Ok(Some((recipe.path.clone(), found)));
            }
        }
        Ok(None)
    }

    /// The policy of the nearest recipe that names one, of those that a command may have to do with.
    pub fn policy(&mut self, words: &[String]) -> Option<Result<Policy>> {
        let mut paths = self.paths_around(words);
        paths.sort_by_key(|path| std::cmp::Reverse(path.components().count()));
        paths.into_iter().find_map(|path| {
            // A recipe that cannot be read is reported with the source's own entries.
            let recipe = self.recipe(path).ok()?;
            Some(recipe.policy.as_ref()?.load(recipe))
        })
    }

    /// The recipes that a command may have to do with: those above its files and its folder, and the one that an
    /// object names.
    pub fn paths_around(&self, words: &[String]) -> Vec<PathBuf> {
        let words = expand(words, self.here).unwrap_or_default();
        let files = words.iter().flat_map(|word| word.strip_prefix("-Wl,").unwrap_or(word).split(','));
        let files: Vec<_> = files
            .filter(|word| !word.starts_with('-'))
            .filter_map(|word| self.here.join(word).canonicalize().ok())
            .collect();
        let mut paths = self.paths_for(&self.here.join(FILE_NAME), self.here);
        let sources = files.iter().filter(|file| is_c_family(file));
        paths.extend(sources.flat_map(|source| self.paths_for(source, source)));
        let in_object = files.iter().filter(|_| self.named.is_none()).find_map(|file| Unit::recipe_in(file));
        paths.extend(in_object.filter(|path| path.metadata().is_ok_and(|file| is_trusted(&file, self.here))));
        paths
    }

    /// Whether any of those has an artifact, or cannot be read.
    pub fn may_have_artifacts(&mut self, words: &[String]) -> bool {
        self.paths_around(words)
            .into_iter()
            .any(|path| !self.recipe(path).is_ok_and(|recipe| recipe.artifacts.is_empty()))
    }

    /// The entry for a link's output, and all others. A build may be in another folder than the one that was tuned,
    /// so the name is enough where no entry has the very path.
    pub fn artifact_for(
        &mut self,
        words: &[String],
        output: &Path,
    ) -> Result<(Option<Found>, Vec<Artifact>)> {
        let mut all = Vec::new();
        for path in [self.paths_for(output, self.here), self.paths_around(words)].concat() {
            let recipe = self.recipe(path)?;
            let entries = recipe.artifacts.iter().filter(|entry| entry.tool != Family::Cargo);
            all.extend(entries.map(|entry| Found { recipe: recipe.path.clone(), entry: entry.clone() }));
        }
        let by_path =
            all.iter().position(|found| normal(&found.recipe.with_file_name(&found.entry.path)) == output);
        let by_name =
            || all.iter().position(|found| Path::new(&found.entry.path).file_name() == output.file_name());
        let found = by_path.or_else(by_name).map(|at| all.remove(at));
        Ok((found, all.into_iter().map(|found| found.entry).collect()))
    }

    /// The digest of all that a recipe can do to the objects of a command.
    pub fn state(&mut self, words: &[String]) -> Digest {
        let each = self.paths_around(words).into_iter().map(|path| match self.recipe(path) {
            Ok(recipe) => {
                let artifacts = recipe.artifacts.iter().map(|entry| match entry.flags_only {
                    Some(_) => format!("{entry:?}"),
                    None => format!(
                        "{:?}",
                        (
                            entry.tool,
                            &entry.levels,
                            &entry.folders,
                            &entry.exclude,
                            &entry.left_alone,
                            entry.has_choices()
                        )
                    ),
                });
                format!("{:?} {:?} {:?}", recipe.path, recipe.entries, artifacts.collect::<Vec<_>>())
            }
            Err(error) => error.to_string(),
        });
        let entries = Digest::of(each.collect::<Vec<_>>());
        self.policy(words)
            .map_or(entries, |policy| entries.then(format!("{:?}", policy.map(|it| it.digest()))))
    }
}

/// A recipe can name plugins to run, so one that another user has left in a shared folder is not looked at.
pub(super) fn is_trusted(file: &std::fs::Metadata, source: &Path) -> bool {
    let owners = [source, Path::new("/proc/self")].map(|path| path.metadata().ok().map(|file| file.uid()));
    owners.contains(&Some(file.uid()))
}
