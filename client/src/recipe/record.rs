//! From a search's result to an entry of a recipe.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use optgym_proto::bundle::{Bundle, Profile, Unit};
use optgym_proto::{Error, Result};
use optgym_service::envs::building::{self, Compilation};
use optgym_service::lock;
use optgym_service::process::shell_line;

use super::arguments::Arguments;
use super::file::{Entry, Recipe, short, source_digest};
use super::{FILE_NAME, spelling};
use crate::benchmark::paths::{self, common_ancestor};
use crate::search::SearchResult;
use crate::{Benchmark, Env, EnvBuilder, LoadOptions, files};

/// Files that stand at the top of a project, or of a part that is built by itself.
const PROJECT_FILES: [&str; 6] =
    ["CMakeLists.txt", "Makefile", "makefile", "meson.build", "configure", ".git"];

/// Adds results to a recipe file, one at a time, and keeps what else is in it.
#[derive(Debug)]
pub struct Recorder {
    path: PathBuf,
    /// What it has recorded so far. Two of these can differ in their include folders alone.
    recorded: Mutex<Vec<Entry>>,
}

/// What the recipe now does for a source.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Recorded {
    /// The text size from clang alone, at the result's baseline level.
    pub plain_bytes: i64,
    /// The text size with the recipe.
    pub tuned_bytes: i64,
    /// Why the recipe does not hold the result's actions as they are, if it does not.
    pub note: Option<String>,
}

/// The one source that a benchmark tunes.
struct Tuned {
    unit: Unit,
    directory: PathBuf,
    /// Canonical.
    path: PathBuf,
    arguments: Arguments,
    profile: Profile,
}

impl Tuned {
    fn of(benchmark: &Benchmark, default_target: Option<&String>) -> Result<Self> {
        let refuse = |why: &str| Error::invalid(format!("{} cannot go in a recipe: {why}", benchmark.name()));
        let (Some(root), Some(bytes)) = (benchmark.root(), benchmark.program().contents()) else {
            return Err(refuse("it is not a source file on this disk"));
        };
        let bundle = Bundle::decode(bytes)?;
        let is_tuned = |unit: &&Unit| !unit.fixed && paths::extension(&unit.source) != "s";
        let [unit] = bundle.units.iter().filter(is_tuned).collect::<Vec<_>>()[..] else {
            return Err(refuse(
                "a build compiles its sources one at a time, so name one of them with --tune",
            ));
        };
        if paths::is_ir(&unit.source) {
            return Err(refuse("it is IR, and a recipe is for C and C++"));
        }
        let (directory, mut flags) = (root.join(&unit.directory), unit.flags.clone());
        flags.extend(bundle.target.as_ref().or(default_target).map(|target| format!("--target={target}")));
        let arguments = Arguments::read(&flags, &directory)?;
        if let Some(flag) = arguments.obstacle() {
            return Err(refuse(&format!("no recipe can be applied with {flag}")));
        }
        let path = directory.join(&unit.source);
        let path = path.canonicalize().map_err(|error| Error::io(path.display(), error))?;
        Ok(Self { unit: unit.clone(), directory, path, arguments, profile: bundle.profile })
    }
}

impl Recorder {
    /// Checks that `path` is a recipe, or can be one.
    pub fn new(path: impl AsRef<Path>) -> Result<Self> {
        Ok(Self { path: Recipe::read_or_empty(path.as_ref())?.path, recorded: Mutex::default() })
    }

    /// The recipe that a search of the compilation database in `name` should write, or `None` for any other kind
    /// of benchmark. That is the one which its sources already find, or else a new one at the project's top.
    pub fn default_path(name: impl AsRef<Path>) -> Result<Option<PathBuf>> {
        let Some((database, sources)) = crate::benchmark::database_sources(name.as_ref())? else {
            return Ok(None);
        };
        let build = database.parent().unwrap_or(&database);
        // What lies in a build folder of its own was generated, and says nothing of where the project is.
        let is_in_tree = sources.iter().all(|source| source.starts_with(build));
        let own = sources.iter().filter(|source| is_in_tree || !source.starts_with(build));
        let folders = own.filter_map(|source| source.parent().map(Path::to_owned));
        let shared = folders.reduce(|a, b| common_ancestor(&a, &b)).unwrap_or_else(|| build.to_owned());
        let holding = |names: &[&str]| {
            let is_own = |path: PathBuf| path.metadata().is_ok_and(|file| is_trusted(&file, &shared));
            shared.ancestors().find(|folder| names.iter().any(|name| is_own(folder.join(name))))
        };
        // A build folder inside the project shows where its top is.
        let around = common_ancestor(&shared, build);
        let is_top = is_in_tree || PROJECT_FILES.iter().any(|name| around.join(name).exists());
        let top = holding(&[FILE_NAME]).or(is_top.then_some(&around)).or_else(|| holding(&PROJECT_FILES));
        Ok(Some(top.unwrap_or(&shared).join(FILE_NAME)))
    }

    /// Whether results for this objective are ones that a build would want without being asked.
    pub fn suits(env: &dyn Env, objective: Option<&str>) -> bool {
        env.description().roles.env == building::ENV
            && env.base().address().is_none()
            && objective == Some(building::SIZE_OBJECTIVE)
    }

    /// Has the environment measure objects as the build will make them, with each benchmark's own flags.
    pub fn prepare(env: &dyn Env, builder: EnvBuilder) -> Result<EnvBuilder> {
        let (roles, (key, value)) = (&env.description().roles, building::OPTION);
        if roles.env != building::ENV || env.base().address().is_some() {
            return Err(Error::invalid(format!("a recipe takes {}, on this machine", building::ENV)));
        }
        Ok(if roles.options.contains_key(key) { builder } else { builder.option(key, value) })
    }

    /// The file.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Loads a benchmark so that its code is what the build will compile. With an entry of a compilation database,
    /// any other sources are only linked in. It fails if no result could be recorded, to spare the search.
    pub fn load(&self, name: &str, options: &LoadOptions) -> Result<Benchmark> {
        let mut options = options.clone();
        if let Some(written) = crate::benchmark::as_written(name, &options)? {
            options.flags.extend(spelling::flags(&written)?);
            if options.tune.is_empty() && !options.sources.is_empty() {
                options.tune.push(paths::utf8(&written.file)?.to_owned());
            }
        }
        let benchmark = Benchmark::load_with(name, &options)?;
        Tuned::of(&benchmark, None).map(|_| benchmark)
    }

    /// Builds the result as `optgym cc` will, and records it unless clang alone or an earlier entry does better.
    /// It gives `None` for a search for speed that found no gain.
    pub fn record(
        &self,
        env: &mut dyn Env,
        benchmark: &Benchmark,
        result: &SearchResult,
    ) -> Result<Option<Recorded>> {
        let tuned = Tuned::of(benchmark, result.options.get("target"))?;
        if tuned.profile == Profile::Speed && result.saving() <= 0.0 {
            return Ok(None);
        }
        let mut recipe = Recipe::read_or_empty(&self.path)?;
        let (entry, mut note) = build(&recipe, &tuned, passes(env, benchmark, result)?, result)?;
        if Benchmark::load_with(benchmark.name(), benchmark.options())?.digest() != benchmark.digest() {
            return Err(Error::invalid("its files changed during the search, so it was not recorded"));
        }

        let mut recorded = lock(&self.recorded);
        let _turn = files::lock(recipe.folder())?;
        recipe = Recipe::read_or_empty(&self.path)?;
        let is_same =
            |old: &Entry| old.identity() == entry.identity() && old.code_digest == entry.code_digest;
        let is_as_good = |old: &&Entry| {
            let both_small = [old.profile, entry.profile] == [Profile::Size; 2];
            is_same(old) && both_small && old.tuned_bytes <= entry.tuned_bytes
        };
        let kept = match recipe.entries.iter().find(is_as_good) {
            Some(old) => {
                if old.tuned_bytes < entry.tuned_bytes {
                    note = Some("an earlier search did better, and its result stays".into());
                }
                Entry { source_digest: entry.source_digest.clone(), ..old.clone() }
            }
            None => entry.clone(),
        };
        recipe.entries.retain(|old| {
            let is_outdated = old.source == entry.source && old.source_digest != entry.source_digest;
            let is_replaced = is_same(old) || old.identity() == entry.identity() && !recorded.contains(old);
            !is_outdated && !is_replaced
        });
        recipe.entries.push(kept.clone());
        recipe.write()?;
        let Entry { plain_bytes, tuned_bytes, .. } = kept;
        recorded.push(kept);
        Ok(Some(Recorded { plain_bytes, tuned_bytes, note }))
    }
}

/// A recipe can name plugins to run, so one that another user has left in a shared folder is not looked at.
pub(super) fn is_trusted(file: &std::fs::Metadata, source: &Path) -> bool {
    let owners = [source, Path::new("/proc/self")].map(|path| path.metadata().ok().map(|file| file.uid()));
    owners.contains(&Some(file.uid()))
}

/// The stock `opt` arguments of each of the result's actions.
fn passes(env: &mut dyn Env, benchmark: &Benchmark, result: &SearchResult) -> Result<Vec<Vec<String>>> {
    result.reach(env, benchmark)?;
    let reply = env.send_parameter(building::OPT_ARGUMENTS, "")?;
    serde_json::from_str(&reply).map_err(|error| Error::invalid(format!("the actions' arguments: {error}")))
}

fn build(
    recipe: &Recipe,
    tuned: &Tuned,
    mut passes: Vec<Vec<String>>,
    result: &SearchResult,
) -> Result<(Entry, Option<String>)> {
    let Tuned { unit, directory, path, arguments, profile } = tuned;
    let (llvm, flags) = (result.options.get("llvm").cloned(), arguments.compile_flags(None));
    let clang = building::find_clang(llvm.clone(), "clang")?;
    let compilation = Compilation::new(&clang, llvm, directory, flags, &unit.source)?;
    let plain = compilation.plain(if *profile == Profile::Speed { "-O3" } else { "-Oz" })?;
    let (mut object, mut note) = (compilation.tuned(*profile, &passes)?, None);

    // A function that exists only to be inlined has no other definition. A source that cannot be linked here
    // would not show that the actions left calls to one.
    let needs = compilation.undefined_symbols(&object)?;
    let added = &needs - &compilation.undefined_symbols(&plain)?;
    if !added.is_empty() {
        let with_inlining = [&passes[..], &[vec!["-passes=always-inline".to_owned()]]].concat();
        let inlined = compilation.tuned(*profile, &with_inlining)?;
        if !added.is_subset(&compilation.undefined_symbols(&inlined)?) {
            (passes, object) = (with_inlining, inlined);
            note = Some("always-inline was added, since the object would not link without it".into());
        }
    }

    let (plain_bytes, mut tuned_bytes) = (compilation.text_size(&plain)?, compilation.text_size(&object)?);
    if note.is_none() && result.objective == building::SIZE_OBJECTIVE && tuned_bytes as f64 != result.best {
        note = Some(format!(
            "the search measured {} bytes, and the build's tools give {tuned_bytes}",
            result.best
        ));
    }
    if *profile == Profile::Size && tuned_bytes >= plain_bytes {
        if tuned_bytes > plain_bytes {
            note = Some("clang -Oz alone is smaller, so the recipe uses that".into());
        }
        (passes, tuned_bytes) = (Vec::new(), plain_bytes);
    } else if passes.is_empty() {
        passes.push(vec!["-passes=verify".into()]);
    }
    let entry = Entry {
        source: recipe.name_of(path)?,
        clang: compilation.version().to_owned(),
        flags: arguments.shaping(),
        macros: arguments.macros(),
        source_digest: source_digest(path)?,
        code_digest: short(compilation.code_digest(*profile)?),
        profile: *profile,
        objective: result.objective.clone(),
        validated: result.validated,
        plain_bytes,
        tuned_bytes,
        passes: passes.iter().map(|words| line(words)).collect(),
    };
    Ok((entry, note))
}

/// A pipeline's brackets need no quotes here, and read better without.
fn line(words: &[String]) -> String {
    let plain = words.join(" ");
    if shlex::split(&plain).is_some_and(|again| again == words) { plain } else { shell_line(words) }
}
