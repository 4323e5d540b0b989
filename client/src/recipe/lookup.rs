//! Finding the entries that a build's sources have.

use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use optgym_proto::Result;

use super::file::{Entry, Recipe, source_digest};
use super::{FILE_NAME, VARIABLE};
use crate::benchmark::flags::is_link_input;
use crate::benchmark::words::expand;

/// The recipes that a command in one folder can reach. Each is read once.
pub(super) struct Recipes<'a> {
    here: &'a Path,
    read: BTreeMap<PathBuf, Result<Recipe>>,
}

impl<'a> Recipes<'a> {
    pub fn new(here: &'a Path) -> Self {
        Self { here, read: BTreeMap::new() }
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
        if let Some(named) = std::env::var_os(VARIABLE).filter(|named| !named.is_empty()) {
            if named == "off" {
                return Ok(Vec::new());
            }
            let recipe = self.recipe(named.into()).map_err(|error| error.context(VARIABLE))?;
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
        let from_here = self.here.ancestors().take_while(|folder| !source.starts_with(folder));
        for path in source.ancestors().skip(1).chain(from_here).map(|folder| folder.join(FILE_NAME)) {
            if path.metadata().is_ok_and(|file| file.is_file() && is_trusted(&file, &source)) {
                let recipe = self.recipe(path)?;
                let found = those(recipe, &|entry| recipe.is_for(entry, &source));
                if !found.is_empty() {
                    return Ok(found);
                }
            }
        }
        Ok(Vec::new())
    }

    fn recipe(&mut self, path: PathBuf) -> Result<&Recipe> {
        self.read.entry(path).or_insert_with_key(|path| Recipe::read(path)).as_ref().map_err(Clone::clone)
    }
}

/// A recipe can name plugins to run, so one that another user has left in a shared folder is not looked at.
pub(super) fn is_trusted(file: &std::fs::Metadata, source: &Path) -> bool {
    let owners = [source, Path::new("/proc/self")].map(|path| path.metadata().ok().map(|file| file.uid()));
    owners.contains(&Some(file.uid()))
}
