//! What `optgym cc` does for an artifact's entry, and for a build that `optgym tune` records.
//!
//! A compilation gives the stock object, and gets its unit appended. The artifact's link does the tuning, and keeps
//! the result only if that keeps the contract and, for size, is the smaller. So no object depends on a recipe's choices,
//! unless those are flags alone.

use std::path::{Path, PathBuf};
use std::sync::Mutex;

use optgym_proto::{Error, Result};
use optgym_service::lock;

use super::artifact::Artifact;
use super::compiler::{Finished, Given};
use super::lookup::{Found, Recipes};
use super::watch::{Event, Recording, Watcher};
use crate::benchmark::compiler::Compiler;
use crate::benchmark::flags::{self, Word, level};
use crate::benchmark::paths::resolved;
use crate::files;
use crate::linked::choices::Scope;
use crate::linked::link::{Contract, Link, Linking, output_of};
use crate::linked::objective::Objective;
use crate::linked::tools::{Context, Purpose, Relink, flags_for_link, uses_profiles};
use crate::linked::unit::{self, Compiling, Family, Form, Source, Unit};
use crate::threads::both;

/// A command that compiles to objects, or links.
pub(super) struct Step<'a> {
    given: &'a Given,
    here: &'a Path,
    args: &'a [String],
    words: &'a [Word],
    watcher: Option<&'a Watcher>,
    notices: Mutex<Vec<String>>,
}

/// What is to be done for a source.
struct Wanted {
    recipe: PathBuf,
    /// With none, the build is being recorded.
    entries: Option<Vec<Artifact>>,
}

impl<'a> Step<'a> {
    pub fn new(
        given: &'a Given,
        here: &'a Path,
        args: &'a [String],
        words: &'a [Word],
        watcher: Option<&'a Watcher>,
    ) -> Self {
        Self { given, here, args, words, watcher, notices: Mutex::default() }
    }

    /// `None` if no artifact's entry has anything to do with it.
    pub fn run(self, recipes: &mut Recipes<'_>, notice: &mut impl FnMut(&str)) -> Result<Option<Finished>> {
        let links = !self.words.iter().any(|(flag, _)| flag == "-c");
        let finished = match self.recording() {
            _ if !links => self.compile(recipes),
            Some(recording) => self.record_link(recording).map(Some),
            None => self.link(recipes),
        };
        lock(&self.notices).iter().for_each(|text| notice(text));
        finished
    }

    fn recording(&self) -> Option<&'a Recording> {
        self.watcher?.request.recording.as_ref()
    }

    fn tell(&self, event: Event) -> Result<()> {
        self.watcher.map_or(Ok(()), |watcher| watcher.tell(&event))
    }

    fn notice(&self, text: String) {
        lock(&self.notices).push(text);
    }

    fn wanted(&self, source: &Source, recipes: &mut Recipes<'_>) -> Option<Wanted> {
        if let Some(watcher) = self.watcher.filter(|_| self.recording().is_some()) {
            return Some(Wanted { recipe: watcher.request.recipe.clone(), entries: None });
        }
        // A recipe that cannot be read is reported with the source's own entries.
        let (recipe, mut entries) = recipes.artifacts_of(&source.path).ok()??;
        entries.retain(|entry| entry.has_level(level(self.words).unwrap_or_default()));
        (!entries.is_empty() && source.is_c_family()).then_some(Wanted { recipe, entries: Some(entries) })
    }

    /// The unit of a source, unless it is for another compiler. The watcher or the user hears of an obstacle.
    fn unit(&self, source: &Source, wanted: &Wanted, object: &Path) -> Option<Unit> {
        let unit = || {
            let is_wanted = |family: &Family| {
                wanted.entries.as_ref().is_none_or(|all| all.iter().any(|entry| entry.tool == *family))
            };
            let is_source = source.is_c_family() && self.here.join(&source.path).is_file();
            let Some(family) =
                Family::of(&self.given.compiler)?.filter(|family| is_source && is_wanted(family))
            else {
                return Ok(None);
            };
            let compiling =
                Compiling { compiler: &self.given.compiler, directory: self.here, words: self.words, family };
            compiling
                .unit(
                    source,
                    &wanted.recipe,
                    self.recording().is_some_and(|recording| recording.is_for_flags),
                )
                .map(Some)
        };
        let unit: Result<_> = unit();
        let obstacle = unit.as_ref().err().map(Error::to_string);
        match (&wanted.entries, obstacle) {
            (None, obstacle) => {
                let [source, object] =
                    [Path::new(&source.path), object].map(|path| resolved(&self.here.join(path)));
                let told = self.tell(Event::Compiled { source, object, obstacle });
                told.unwrap_or_else(|error| self.notice(error.to_string()));
            }
            (Some(_), Some(obstacle)) => {
                self.notice(format!("{} is compiled without its recipe: {obstacle}", source.path))
            }
            (Some(_), None) => {}
        }
        unit.ok().flatten()
    }

    /// Whether an entry of flags alone is for this compiler.
    fn takes_flags_of(&self, entry: &Artifact) -> Result<bool> {
        let Some(target) = &entry.flags_only else { return Ok(false) };
        let identity = Compiler::At(self.given.compiler.clone()).identity()?;
        Ok(identity.is_some_and(|own| own.target == *target && own.is_clang == (entry.tool == Family::Clang)))
    }

    fn compile(&self, recipes: &mut Recipes<'_>) -> Result<Option<Finished>> {
        let sources = unit::sources(self.words).into_iter();
        let mut wanted: Vec<_> =
            sources.filter_map(|source| Some((self.wanted(&source, recipes)?, source))).collect();
        for entry in wanted.iter().flat_map(|(wanted, _)| wanted.entries.iter().flatten()) {
            if self.takes_flags_of(entry)? {
                return Err(self.given.with_flags(entry.choices().get(&Scope::Compile).to_vec()).hand_over());
            }
        }
        wanted.retain(|(wanted, _)| {
            wanted.entries.as_ref().is_none_or(|all| all.iter().any(|entry| entry.flags_only.is_none()))
        });
        if wanted.is_empty() {
            return Ok(None);
        }
        let named = flags::output(self.words);
        let unit = |(wanted, source): &(Wanted, Source)| {
            let object = named.map_or_else(
                || Path::new(Path::new(&source.path).file_name().unwrap_or_default()).with_extension("o"),
                PathBuf::from,
            );
            Some((self.unit(source, wanted, &object)?, object))
        };
        let (finished, units) =
            both(|| self.given.run(), || wanted.iter().filter_map(unit).collect::<Vec<_>>());
        let finished = finished?;
        if finished.status != 0 {
            // After an error in the source, that error is all that the user needs.
            lock(&self.notices).clear();
            return Ok(Some(finished));
        }
        for (unit, path) in units.iter().filter(|(_, path)| path.is_file()) {
            let file = std::fs::read(path).map_err(|error| Error::io(path.display(), error))?;
            let object = Unit::detach(&file).0;
            match unit.trailer(object) {
                // A cache may have made the file a link to its own, so it is replaced and not appended to.
                Ok(trailer) => files::replace(path, [object, &trailer].concat())?,
                Err(error) => {
                    self.notice(format!("{} is compiled without its recipe: {error}", unit.source.display()))
                }
            }
        }
        Ok(Some(finished))
    }

    fn linking(&self) -> Linking<'_> {
        Linking { compiler: &self.given.compiler, directory: self.here, words: self.words }
    }

    fn record_link(&self, recording: &Recording) -> Result<Finished> {
        let (finished, output) = (self.given.run()?, resolved(&self.here.join(output_of(self.words))));
        if finished.status == 0 {
            // A later step may copy or strip the output, and give it another extension or folder.
            let first_word =
                |path: &Path| path.file_name()?.to_str()?.split(['.', '-', '_']).next().map(str::to_owned);
            let wanted = Wanted {
                recipe: self.watcher.expect("it is recording").request.recipe.clone(),
                entries: None,
            };
            let link = (first_word(&output) == first_word(&recording.artifact)).then(|| {
                let (link, _) = self.linking().read(|source| self.unit(source, &wanted, &output))?;
                Ok(link.to_bytes()?.into())
            });
            self.tell(Event::Linked { output, link })?;
        }
        Ok(finished)
    }

    fn link(&self, recipes: &mut Recipes<'_>) -> Result<Option<Finished>> {
        let output = output_of(self.words);
        let without = |error: &Error| format!("{output} is linked without its recipe: {error}");
        let (found, others) = match recipes.artifact_for(self.args, &resolved(&self.here.join(output))) {
            Ok(found) => found,
            // A source's own entries are in the same recipe, and the message comes with those.
            Err(_) if !unit::sources(self.words).is_empty() => return Ok(None),
            Err(error) => {
                self.notice(without(&error));
                return self.given.run().map(Some);
            }
        };
        let Some(found) = found else { return self.link_beside(&others) };
        let is_flags = self.takes_flags_of(&found.entry)?;
        let linked = if is_flags { self.link_with_flags(&found.entry) } else { self.link_tuned(&found) };
        self.tell(Event::Applied {
            entry: found.entry.path,
            problem: linked.as_ref().err().map(Error::to_string),
        })?;
        let error = match linked {
            Ok(finished) => return Ok(Some(finished)),
            Err(error) => error,
        };
        let finished = self.given.run()?;
        lock(&self.notices).retain(|_| finished.status == 0);
        lock(&self.notices).extend((finished.status == 0).then(|| without(&error)));
        Ok(Some(finished))
    }

    /// Another program's link. Where flags alone have turned LTO on, it may need to know.
    fn link_beside(&self, entries: &[Artifact]) -> Result<Option<Finished>> {
        for entry in entries {
            let lto: Vec<_> = entry
                .choices()
                .get(&Scope::Compile)
                .iter()
                .filter(|flag| flag.starts_with("-flto"))
                .cloned()
                .collect();
            if !lto.is_empty() && entry.tool == Family::Clang && self.takes_flags_of(entry)? {
                return Err(self.given.with_flags(lto).hand_over());
            }
        }
        Ok(None)
    }

    fn link_with_flags(&self, entry: &Artifact) -> Result<Finished> {
        let choices = entry.choices();
        let first = match unit::sources(self.words).is_empty() {
            true => flags_for_link(entry.tool, &choices),
            false => choices.get(&Scope::Compile).to_vec(),
        };
        self.given.with_flags([&first, choices.get(&Scope::Link)].concat()).run()
    }

    fn link_tuned(&self, Found { recipe, entry }: &Found) -> Result<Finished> {
        let (folder, choices, linking) = (recipe.parent().unwrap_or(recipe), entry.choices(), self.linking());
        if choices.is_empty() {
            return self.given.run();
        } else if entry.flags_only.is_some() {
            return Err(Error::invalid("its flags are for another compiler"));
        } else if linking.writes_dependencies() {
            self.given.run()?;
        }
        let wanted = Wanted { recipe: recipe.clone(), entries: Some(vec![entry.clone()]) };
        let is_covered = |source: &Source| {
            self.here.join(&source.path).canonicalize().is_ok_and(|path| entry.covers(folder, &path))
        };
        let (mut link, messages) = linking
            .read(|source| is_covered(source).then(|| self.unit(source, &wanted, Path::new("")))?)?;
        keep_units_of(entry, folder, &mut link)?;

        let contract = Contract::of(&link)?;
        if contract.stock.machine != entry.machine {
            return Err(Error::invalid(format!(
                "that is for {}, and this is for {}",
                entry.machine, contract.stock.machine
            )));
        }
        let (objective, profiles) = (entry.objective, &entry.profiles(recipe));
        if uses_profiles(&choices) && !profiles.is_dir() {
            return Err(Error::invalid(format!(
                "its profile {} is missing; check that in too",
                profiles.display()
            )));
        }
        let (purpose, is_flags_only) = (Purpose::Build, false);
        let tool = Relink::new(Context {
            link: &link,
            contract: &contract,
            purpose,
            folder,
            objective,
            profiles,
            is_flags_only,
        })?;
        let replacement = tool.replacement(&choices)?;
        let linked = link.run(&replacement)?;
        let file = std::fs::read(link.output()).map_err(|error| Error::io(link.output().display(), error))?;
        let (stock, tuned) = (contract.stock.bytes, contract.check(&link, &replacement, &file)?);
        if let Some(rewritten) = tool.rewritten(&choices, &file)? {
            std::fs::write(link.output(), rewritten)
                .map_err(|error| Error::io(link.output().display(), error))?;
        }
        if tuned.bytes > stock && objective == Objective::Size {
            return Err(Error::invalid(format!(
                "that now gives {} bytes, and the stock build {stock}; tune again",
                tuned.bytes
            )));
        }
        let state =
            if entry.validated.as_ref() == Some(&tuned.digest) { "validated" } else { "not validated" };
        tracing::info!("{}: tuned from {stock} to {} bytes, {state}", entry.path, tuned.bytes);
        Ok(Finished { status: 0, stdout: linked.stdout, stderr: [messages, linked.stderr].concat() })
    }
}

/// Leaves alone the units that an entry is not for.
fn keep_units_of(entry: &Artifact, folder: &Path, link: &mut Link) -> Result<()> {
    link.leave_alone(|unit| {
        let has_form =
            matches!((&unit.form, unit.family), (Form::Bitcode(_), _) | (Form::Preprocessed(_), Family::Gcc));
        let is_for = has_form
            && unit.family == entry.tool
            && entry.has_level(&unit.level)
            && entry.covers(folder, &unit.source);
        (!is_for).then(String::new)
    });
    if link.units().next().is_none() {
        let (tool, levels) = (entry.tool, &entry.levels);
        return Err(Error::invalid(format!(
            "that is for objects that `optgym cc` has compiled by {tool} with {levels}, and it has none. If they are \
             older than the recipe, compile them again"
        )));
    }
    Ok(())
}
