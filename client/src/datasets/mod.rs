//! Datasets: named sets of benchmarks to list, sample and split.
//!
//! Their members are bundles here. `benchmark/dataset.rs` makes benchmarks of them.

mod archive;
mod cargo;
mod cbench;
mod download;
mod libs;
mod published;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use optgym_proto::bundle::Bundle;
use optgym_proto::{Digest, Error, ErrorKind, Result, position_by_name};
use optgym_service::datasets as service;

use self::published::Published;
use crate::LoadOptions;

/// The most names that can be drawn from a generator at once.
const MAX_DRAWS: usize = 1 << 20;

/// A set of benchmarks. Cloning is cheap.
///
/// ```
/// use optgym::{Dataset, Split};
///
/// # fn main() -> optgym::Result<()> {
/// let train = Dataset::open("libs-v0")?.split(Split::Train);
/// for name in train.sample(10, 0)? {
///     println!("{name}"); // `env.reset_to(name)` loads it.
/// }
/// # Ok(())
/// # }
/// ```
#[derive(Clone, Debug)]
pub struct Dataset {
    name: String,
    /// Only the benchmarks with this name or under it. Empty for all.
    part: String,
    source: Source,
    splits: Vec<Split>,
}

#[derive(Clone, Debug)]
enum Source {
    Declared(Declared),
    Libraries,
    Published(&'static Published),
    Folder { names: Arc<[String]>, options: Arc<LoadOptions> },
}

/// A dataset of the service's catalogue.
#[derive(Clone, Copy)]
struct Declared(&'static dyn service::Dataset);

impl std::fmt::Debug for Declared {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(self.0.name())
    }
}

// It is only read, so a panic leaves it as it was.
impl std::panic::UnwindSafe for Declared {}
impl std::panic::RefUnwindSafe for Declared {}

/// One side of a dataset. A benchmark's side follows from its name alone, so it never changes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Split {
    /// About four fifths.
    Train,
    /// The rest.
    Test,
    /// About a fifth of `Train`, to choose models and settings by.
    Validation,
    /// `Train` without `Validation`.
    Fit,
}

impl Split {
    /// The name of each, as [`from_str`](std::str::FromStr::from_str) reads it.
    pub const NAMES: &[&str] = &["train", "test", "validation", "fit"];

    /// Whether it holds the benchmarks of this name, or of this library.
    fn holds(self, group: &str) -> bool {
        let is_test = number(Digest::of([group])).is_multiple_of(5);
        let is_kept_back = || number(Digest::of([group, "validation"])).is_multiple_of(5);
        match self {
            Self::Train => !is_test,
            Self::Test => is_test,
            Self::Validation => !is_test && is_kept_back(),
            Self::Fit => !is_test && !is_kept_back(),
        }
    }
}

impl std::str::FromStr for Split {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        let at = optgym_proto::position_by_name("split", name, Self::NAMES.iter())?;
        Ok([Self::Train, Self::Test, Self::Validation, Self::Fit][at])
    }
}

/// Where [`Dataset::install`] gets a published dataset's archives. Both lists are in the order of its
/// [`provenance`](Dataset::provenance), and may be shorter.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct InstallOptions {
    /// Local copies, to use instead of downloading.
    pub archives: Vec<PathBuf>,
    /// Checksums to require instead of the published ones, for archives that have been packed again.
    pub sha256: Vec<String>,
}

impl Dataset {
    /// Every dataset that has a name. Nothing is fetched.
    pub fn all() -> Vec<Self> {
        let declared = service::all().map(|known| Self::new(known.name(), Source::Declared(Declared(known))));
        let (generators, embedded): (Vec<_>, Vec<_>) = declared.partition(Self::is_endless);
        let published = published::ALL.iter().map(|known| Self::new(known.name, Source::Published(known)));
        let libraries = Self::new(libs::NAME, Source::Libraries);
        embedded.into_iter().chain([libraries]).chain(generators).chain(published).collect()
    }

    /// The dataset, or the part of one, that `uri` names.
    pub(crate) fn find(uri: &str) -> Result<Self> {
        Self::named(uri).ok_or_else(|| unknown("dataset or folder", uri, Self::all().iter().map(Self::name)))
    }

    /// The benchmarks `names` of the folder at `path`, which are loaded with `options`.
    pub(crate) fn of_files(path: &Path, names: Vec<String>, options: &LoadOptions) -> Self {
        let source = Source::Folder { names: names.into(), options: Arc::new(options.clone()) };
        Self::new(&path.to_string_lossy(), source)
    }

    fn new(name: &str, source: Source) -> Self {
        Self { name: name.to_owned(), part: String::new(), source, splits: Vec::new() }
    }

    fn named(uri: &str) -> Option<Self> {
        let (name, part) = uri.split_once('/').unwrap_or((uri, ""));
        let dataset = Self::all().into_iter().find(|dataset| dataset.name == name)?;
        Some(Self { part: part.trim_end_matches('/').to_owned(), ..dataset })
    }

    /// Its name, or its folder's.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// What it holds, in a line.
    pub fn summary(&self) -> &str {
        match &self.source {
            Source::Declared(Declared(dataset)) => dataset.summary(),
            Source::Libraries => "twelve C libraries, file by file and linked, all runnable",
            Source::Published(published) => published.summary,
            Source::Folder { .. } => "your own files",
        }
    }

    /// The licence of its programs, or of their generator.
    pub fn license(&self) -> String {
        match &self.source {
            Source::Declared(Declared(dataset)) => dataset.license().into(),
            Source::Libraries => {
                let licenses: BTreeSet<_> = self.libraries().map(|library| library.license).collect();
                Vec::from_iter(licenses).join(" AND ")
            }
            Source::Published(published) => published.license.into(),
            Source::Folder { .. } => "unknown".into(),
        }
    }

    /// Where its programs come from, a line for each source.
    pub fn provenance(&self) -> Vec<String> {
        match &self.source {
            Source::Declared(Declared(dataset)) => vec![dataset.provenance().into()],
            Source::Libraries => self.libraries().map(libs::Library::provenance).collect(),
            Source::Published(published) => published.provenance(),
            Source::Folder { .. } => vec![format!("read from {}", self.name)],
        }
    }

    /// Whether it is a generator, which can be sampled and not listed.
    pub fn is_endless(&self) -> bool {
        self.part.is_empty()
            && matches!(self.source, Source::Declared(Declared(it)) if it.members().is_none())
    }

    /// Whether it can be used without fetching anything.
    pub fn is_installed(&self) -> bool {
        match &self.source {
            Source::Libraries => self.libraries().all(|library| library.package.is_installed()),
            Source::Published(published) => published.is_installed(),
            _ => true,
        }
    }

    /// Fetches whatever is missing. Each archive or library appears whole or not at all.
    pub fn install(&self, options: &InstallOptions) -> Result<()> {
        match &self.source {
            Source::Published(published) => published.install(options),
            _ if !options.archives.is_empty() || !options.sha256.is_empty() => {
                Err(Error::invalid(format!("{} does not come from an archive", self.name)))
            }
            Source::Libraries => self.libraries().try_for_each(|library| library.package.install().map(drop)),
            _ => Ok(()),
        }
    }

    /// Only one side of it. In `libs-v0` a library is on one side with all its files.
    pub fn split(mut self, split: Split) -> Self {
        self.splits.push(split);
        self
    }

    /// The names of its benchmarks, in a fixed order.
    pub fn names(&self) -> Result<Vec<String>> {
        let name = &self.name;
        let members = match &self.source {
            Source::Folder { names, .. } => {
                return Ok(names.iter().filter(|name| self.is_on_this_side(name)).cloned().collect());
            }
            Source::Declared(_) if self.is_endless() => {
                return Err(Error::invalid(format!(
                    "{name} is endless: name a seed, such as {name}/0, or draw some with \
                     `optgym datasets {name} --sample 10`"
                )));
            }
            Source::Declared(Declared(dataset)) => match dataset.members() {
                Some(members) => members.into_iter().map(str::to_owned).collect(),
                None => vec![service::seed(name, &self.part)?.to_string()],
            },
            Source::Libraries => libs::ALL.iter().flat_map(libs::Library::members).collect(),
            Source::Published(published) => published.members()?,
        };
        if !members.iter().any(|member| self.is_in_part(member)) {
            return Err(unknown(&format!("{name} benchmark"), &self.part, members.iter()));
        }
        let names = members.iter().filter(|member| self.is_in_part(member)).map(|m| format!("{name}/{m}"));
        Ok(names.filter(|name| self.is_on_this_side(name)).collect())
    }

    /// `count` different names in random order, or all if there are fewer. A seed gives the same names on any
    /// machine, and a larger sample starts with the smaller one.
    pub fn sample(&self, count: usize, seed: u64) -> Result<Vec<String>> {
        let seed = seed.to_le_bytes();
        if !self.is_endless() {
            let mut names = self.names()?;
            names.sort_by_cached_key(|name| Digest::of([&seed, self.member(name).as_bytes()]));
            names.truncate(count);
            return Ok(names);
        }
        if count > MAX_DRAWS {
            let message = format!("at most {MAX_DRAWS} names can be drawn from {} at once", self.name);
            return Err(Error::new(ErrorKind::LimitExceeded, message));
        }
        let mut seen = BTreeSet::new();
        // The end only matters to a dataset that was split both ways, which is empty.
        let draws = (0..100 * (count as u64 + 10)).map(|draw| number(Digest::of([seed, draw.to_le_bytes()])));
        let names = draws.filter(|drawn| seen.insert(*drawn)).map(|drawn| format!("{}/{drawn}", self.name));
        Ok(names.filter(|name| self.is_on_this_side(name)).take(count).collect())
    }

    /// The options that its benchmarks are loaded with, if it has any.
    pub(crate) fn load_options(&self) -> Option<&LoadOptions> {
        if let Source::Folder { options, .. } = &self.source { Some(options) } else { None }
    }

    /// A benchmark's name within the dataset, which for a folder does not depend on where that is.
    fn member<'a>(&self, name: &'a str) -> &'a str {
        let rest = name.strip_prefix(self.name.trim_end_matches('/'));
        rest.and_then(|rest| rest.strip_prefix(['/', '#'])).unwrap_or(name)
    }

    fn is_in_part(&self, member: &str) -> bool {
        let ends_at_a_slash = |rest: &str| rest.is_empty() || rest.starts_with('/');
        self.part.is_empty() || member.strip_prefix(&self.part).is_some_and(ends_at_a_slash)
    }

    fn is_on_this_side(&self, name: &str) -> bool {
        let member = self.member(name);
        let group = match self.source {
            Source::Libraries => first_part(member),
            _ => member,
        };
        self.splits.iter().all(|split| split.holds(group))
    }

    fn libraries(&self) -> impl Iterator<Item = &'static libs::Library> {
        let is_named = |name| self.part.is_empty() || first_part(&self.part) == name;
        libs::ALL.iter().filter(move |library| is_named(library.name) && self.is_on_this_side(library.name))
    }
}

/// The benchmark called `uri`, or `None` if that is for the service to make.
pub(crate) fn load(uri: &str) -> Option<Result<Bundle>> {
    let dataset = Dataset::named(uri)?;
    match dataset.source {
        Source::Libraries => Some(libs::load(&dataset.part)),
        Source::Published(published) => Some(published.load(&dataset.part)),
        // Only the service knows which compiler will read it.
        Source::Declared(Declared(declared)) if declared.depends_on_compiler() => None,
        // The service may be on a machine that has the generator.
        _ => service::make(uri).filter(|made| !matches!(made, Err(e) if e.kind() == ErrorKind::ToolMissing)),
    }
}

/// The benchmarks with this name or under it, or `None` if it is in no known dataset.
pub(crate) fn members(name: &str) -> Option<Result<Vec<String>>> {
    Dataset::named(name).map(|dataset| dataset.names())
}

fn first_part(member: &str) -> &str {
    member.split_once('/').map_or(member, |(first, _)| first)
}

fn number(digest: Digest) -> u32 {
    u32::from_le_bytes(digest.as_ref().as_chunks().0[0])
}

/// The error for a name that is not among `known`, with the nearest that are.
fn unknown<N: AsRef<str>>(what: &str, name: &str, known: impl Iterator<Item = N> + Clone) -> Error {
    let error = position_by_name(what, name, known).err();
    error
        .unwrap_or_else(|| Error::invalid(format!("cannot read the {what} {name:?}")))
        .with_kind(ErrorKind::BenchmarkNotFound)
}

/// The files under `root` with one of `extensions`, as sorted paths from it.
fn files_under(root: &Path, extensions: &[&str]) -> Result<Vec<String>> {
    let mut files = all_files_under(root)?;
    files.retain(|file| {
        Path::new(file).extension().is_some_and(|found| extensions.iter().any(|e| found == *e))
    });
    Ok(files)
}

fn all_files_under(root: &Path) -> Result<Vec<String>> {
    let mut files = Vec::new();
    for entry in walkdir::WalkDir::new(root).min_depth(1) {
        let entry = entry.map_err(crate::files::unwalkable)?;
        if !entry.file_type().is_dir() {
            files.extend(entry.path().strip_prefix(root).ok().and_then(Path::to_str).map(str::to_owned));
        }
    }
    files.sort();
    Ok(files)
}

/// Puts the installed file `root/path` in the bundle, as `path`.
fn add_file(bundle: &mut Bundle, root: &Path, path: &str) -> Result<()> {
    let file = root.join(path);
    let contents =
        std::fs::read(&file).map_err(|error| Error::io(format!("cannot read {}", file.display()), error))?;
    bundle.files.insert(path.to_owned(), contents.into());
    Ok(())
}

/// Where `install_once` puts datasets, within the cache.
const CACHE: &str = "datasets";

fn installed(name: &str) -> Option<PathBuf> {
    optgym_service::cache_folder(CACHE).ok().map(|cache| cache.join(name)).filter(|folder| folder.is_dir())
}
