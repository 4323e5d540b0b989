//! From a search's result to an entry of a recipe.

use std::path::{Path, PathBuf};
use std::sync::Mutex;

use optgym_proto::bundle::{Bundle, Profile, Unit};
use optgym_proto::{Error, Result, Verdict};
use optgym_service::envs::building::{self, Compilation, Plan};
use optgym_service::lock;
use optgym_service::process::shell_line;

use super::arguments::Arguments;
use super::file::{Entry, Recipe, short, source_digest};
use super::lookup::is_trusted;
use super::policy::PolicyEntry;
use super::{FILE_NAME, spelling};
use crate::benchmark::compiler::Compiler;
use crate::benchmark::paths::{self, common_ancestor};
use crate::benchmark::{Written, as_written, flags};
use crate::search::SearchResult;
use crate::{Benchmark, Env, EnvBuilder, LoadOptions, Policy, files};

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
    profile: Profile,
}

/// What a search's result comes to.
enum Built {
    /// An entry, and why it is not the result as it stands, if it is not.
    Entry(Box<Entry>, Vec<String>),
    /// The build will have clang's own object, of this size and for this reason.
    LeftAlone(i64, String),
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
        let (directory, mut unit) = (root.join(&unit.directory), unit.clone());
        unit.flags
            .extend(bundle.target.as_ref().or(default_target).map(|target| format!("--target={target}")));
        let path = directory.join(&unit.source);
        let path = path.canonicalize().map_err(|error| Error::io(path.display(), error))?;
        Ok(Self { unit, directory, path, profile: bundle.profile })
    }

    /// The source as the build compiles it: by its database's command, or else with the benchmark's flags.
    fn compilation(&self, benchmark: &Benchmark, result: &SearchResult) -> Result<(Compilation, Arguments)> {
        let (llvm, options) = (result.options.get("llvm").cloned(), benchmark.options());
        let clang = building::find_clang(llvm.clone(), "clang")?;
        let (compiler, is_ours) = (Compiler::At(clang.clone()), |file: &Path| {
            file.canonicalize().is_ok_and(|file| file == self.path)
        });
        let Some(written) = as_written(benchmark.name(), options)?.filter(|written| is_ours(&written.file))
        else {
            let Self { unit, directory, .. } = self;
            let compilation = Compilation::new(&clang, llvm, directory, unit.flags.clone(), &unit.source)?;
            return Ok((compilation, Arguments::read(&unit.flags, directory, &compiler)?));
        };

        // What the user has added for the search counts too, but not what `Recorder::load` has.
        let added = options.flags.strip_suffix(&spelling::flags(&written)?[..]).unwrap_or(&options.flags);
        let Written { directory, arguments, headers, .. } = written;
        let mut words =
            Vec::from_iter(result.options.get("target").map(|target| format!("--target={target}")));
        words.extend(arguments);
        words.extend(flags::for_compiler(added, options.directory.as_deref().unwrap_or(&directory))?);
        words.extend(options.target.iter().map(|target| format!("--target={target}")));
        let plan = Plan::new(&clang, &directory, &[&["-w".to_owned()], &words[..]].concat())?;
        let index = plan.sources().iter().position(|source| is_ours(&directory.join(source)));
        let compilation = plan
            .compilation(index.ok_or_else(|| Error::invalid("its command makes no object of it"))?, llvm)?;
        let compilation =
            compilation.with_headers(|args| headers.in_front_end(args, &directory, &compiler))?;
        Ok((compilation, Arguments::read(&words, &directory, &compiler)?))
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
        if !building::ENVS.contains(&&*roles.env) || env.base().address().is_some() {
            return Err(Error::invalid(format!(
                "a recipe takes {}, on this machine",
                building::ENVS.join(" or ")
            )));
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
        if let Some(written) = as_written(name, &options)? {
            options.flags.extend(spelling::flags(&written)?);
            if options.tune.is_empty() && !options.sources.is_empty() {
                options.tune.push(paths::utf8(&written.file)?.to_owned());
            }
        }
        let benchmark = Benchmark::load_with(name, &options)?;
        Tuned::of(&benchmark, None).map(|_| benchmark)
    }

    /// Names an inlining policy, which `optgym cc` then applies to every source that has no other entry.
    pub fn record_policy(&self, policy: &Policy) -> Result<()> {
        let _turn = files::lock(self.path.parent().unwrap_or(&self.path))?;
        let mut recipe = Recipe::read_or_empty(&self.path)?;
        recipe.policy = Some(PolicyEntry::new(policy, &recipe)?);
        recipe.write()
    }

    /// As [`record`](Self::record), for a result from any environment of its kind. It is replayed first, with the
    /// build's own code generator, and refused if its program is wrong.
    pub fn record_replayed(&self, benchmark: &Benchmark, result: &SearchResult) -> Result<Option<Recorded>> {
        let builder = result.env_builder(None)?;
        let mut env = Self::prepare(&builder.clone().build()?, builder)?.build()?;
        let (mut result, replay) = (result.clone(), result.replay(&mut env, benchmark)?);
        if let Verdict::Failed(why) = &replay.verdict {
            return Err(Error::invalid(format!("the optimised program is wrong: {why}")));
        }
        result.update(&replay);
        self.record(&mut env, benchmark, &result)
    }

    /// Builds the result as `optgym cc` will, and records it unless clang alone or an earlier entry does better.
    /// It gives `None` for a search for speed that found no gain. A source that the build must leave alone gets no
    /// entry, and a note that says why.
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
        let (entry, mut notes) = match build(&recipe, &tuned, env, benchmark, result)? {
            Built::Entry(entry, notes) => (*entry, notes),
            Built::LeftAlone(bytes, why) => {
                let _turn = files::lock(recipe.folder())?;
                if !self.path.exists() {
                    recipe.write()?;
                }
                let note = Some(format!("it is not in the recipe, and the build will leave it alone: {why}"));
                return Ok(Some(Recorded { plain_bytes: bytes, tuned_bytes: bytes, note }));
            }
        };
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
            let rank = |entry: &Entry| (entry.tuned_bytes, !entry.validated);
            // An entry that was recorded with no pins no longer gives the size that it states.
            is_same(old) && both_small && old.guarded && rank(old) <= rank(&entry)
        };
        let kept = match recipe.entries.iter().find(is_as_good) {
            Some(old) => {
                if old.tuned_bytes < entry.tuned_bytes {
                    notes = vec!["an earlier search did better, and its result stays".into()];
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
        Ok(Some(Recorded { plain_bytes, tuned_bytes, note: (!notes.is_empty()).then(|| notes.join("; ")) }))
    }
}

/// The stock `opt` arguments of each of the result's actions. The environment is left in the result's state.
fn passes(env: &mut dyn Env, benchmark: &Benchmark, result: &SearchResult) -> Result<Vec<Vec<String>>> {
    result.reach(env, benchmark)?;
    env.recipe_runs()?.ok_or_else(|| Error::invalid("this environment gives no passes for a recipe"))
}

fn build(
    recipe: &Recipe,
    tuned: &Tuned,
    env: &mut dyn Env,
    benchmark: &Benchmark,
    result: &SearchResult,
) -> Result<Built> {
    let (Tuned { path, profile, .. }, (compilation, arguments)) =
        (tuned, tuned.compilation(benchmark, result)?);
    // Such a command is not run here, since it would write its other products into the project.
    if let Some(obstacle) = compilation.obstacle() {
        result.reach(env, benchmark)?;
        let is_o3 = *profile == Profile::Speed && result.env == building::ENV;
        let baseline = if is_o3 { "ObjectTextSizeO3" } else { "ObjectTextSizeOz" };
        return Ok(Built::LeftAlone(env.observe(baseline)?.try_into()?, obstacle));
    }
    let own = compilation.own()?;
    if let Some(why) = compilation.control(&own)? {
        return Ok(Built::LeftAlone(compilation.text_size(&own)?, why));
    }
    let (mut passes, mut notes) = (passes(env, benchmark, result)?, Vec::new());
    let plain = compilation.plain(if *profile == Profile::Speed { "-O3" } else { "-Oz" })?;
    let mut object = compilation.tuned(*profile, &passes)?;

    let (plain_bytes, mut tuned_bytes) = (compilation.text_size(&plain)?, compilation.text_size(&object)?);
    if result.objective == building::SIZE_OBJECTIVE && tuned_bytes as f64 != result.best {
        notes.push(format!(
            "the search measured {} bytes, and the build's tools give {tuned_bytes}",
            result.best
        ));
    }
    // The object that was validated is worth more than another of its size.
    if *profile == Profile::Size && (tuned_bytes, !result.validated) > (plain_bytes, false) {
        if tuned_bytes > plain_bytes {
            notes = vec!["clang -Oz alone is smaller, so the recipe uses that".into()];
        }
        (passes, tuned_bytes, object) = (Vec::new(), plain_bytes, plain);
    } else if passes.is_empty() {
        passes.push(vec!["-passes=verify".into()]);
    }
    if let Some(breach) = compilation.breach(*profile, &passes, &own, &object)? {
        let why = format!("the tuned object cannot stand in for clang's: {breach}");
        return Ok(Built::LeftAlone(compilation.text_size(&own)?, why));
    }
    let validated =
        result.validated && building::same_program(&Vec::<u8>::try_from(env.observe("Object")?)?, &object);
    if result.validated && !validated {
        notes.push("the entry is not validated, since the build's object is not the one that was run".into());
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
        validated,
        guarded: true,
        plain_bytes,
        tuned_bytes,
        passes: passes.iter().map(|words| line(words)).collect(),
    };
    Ok(Built::Entry(Box::new(entry), notes))
}

/// A pipeline's brackets need no quotes here, and read better without.
fn line(words: &[String]) -> String {
    let plain = words.join(" ");
    if shlex::split(&plain).is_some_and(|again| again == words) { plain } else { shell_line(words) }
}
