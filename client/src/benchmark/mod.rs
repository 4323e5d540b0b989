//! Benchmarks: the programs that episodes start from.

mod assembly;
mod command;
pub(crate) mod compiler;
pub(crate) mod corpus;
mod cross;
mod database;
mod dataset;
mod export;
pub(crate) mod flags;
pub(crate) mod folder;
pub mod fuzzing;
pub(crate) mod gather;
mod headers;
mod includes;
mod inputs;
mod link;
mod lists;
mod manifest;
mod name;
mod options;
pub(crate) mod paths;
mod plan;
pub(crate) mod precompiled;
pub(crate) mod roots;
mod run;
pub(crate) mod words;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use bytes::Bytes;
pub(crate) use database::Written;
pub(crate) use name::is_dataset;
use optgym_proto::bundle::Bundle;
use optgym_proto::{Digest, Error, ErrorKind, Program, Result};
pub use options::{LoadOptions, RunOptions};

use self::database::Database;
use self::flags::Sorted;
use self::name::{COMMAND_PREFIX, Name};

/// A program to optimise, as it was when it was loaded. Cloning is cheap.
#[derive(Clone, Debug)]
pub struct Benchmark(Arc<Loaded>);

#[derive(Debug)]
struct Loaded {
    name: String,
    options: LoadOptions,
    root: Option<PathBuf>,
    program: Program,
    notices: Vec<String>,
}

impl Loaded {
    /// The hash in the URI is what keeps a service from serving old bytes under a name that it knows.
    fn new(name: &str, contents: Bytes, options: LoadOptions, root: Option<PathBuf>) -> Self {
        let uri = format!(
            "benchmark://{}?blake3={}",
            name.trim_start_matches("benchmark://"),
            Digest::of([&contents])
        );
        Self {
            name: name.to_owned(),
            options,
            root,
            program: Program::new(uri, contents),
            notices: Vec::new(),
        }
    }
}

impl Benchmark {
    /// Loads a file with the headers that it includes, a manifest, an entry of a compilation database such as
    /// `compile_commands.json#src/a.c`, or a dataset's member such as `builtin-v0/json`.
    pub fn load(name: impl AsRef<Path>) -> Result<Self> {
        Self::load_with(name, &LoadOptions::default())
    }

    /// As [`load`](Self::load), with flags and other options.
    pub fn load_with(name: impl AsRef<Path>, options: &LoadOptions) -> Result<Self> {
        let (name, directory) = (paths::utf8(name.as_ref())?, directory_of(options)?);
        let given = (options, directory.as_path());
        let (bundle, root, notices) = match Name::parse(name, &directory) {
            Name::File(path) => {
                let sources = vec![(path.clone(), None)];
                let (mut bundle, root, mut notices) =
                    plan::bundle(Sorted { sources, ..Sorted::default() }, &[given])?;
                if paths::extension(&path) == "bc"
                    && corpus::attach(&mut bundle, &path)?
                    && !options.flags.is_empty()
                {
                    notices
                        .push("it is compiled by its own command, without the flags that were given".into());
                }
                (bundle, root, notices)
            }
            Name::Manifest(path) => {
                let ((own, launch), base) = (manifest::read(&path)?, path.parent().unwrap_or(&path));
                let named = |error: Error| error.context(name);
                let (mut bundle, root, notices) =
                    plan::bundle(Sorted::default(), &[(&own, base), given]).map_err(named)?;
                launch
                    .map_or(Ok(()), |launch| inputs::add_launch(&mut bundle, launch, base))
                    .map_err(named)?;
                (bundle, root, notices)
            }
            Name::Module(path, main_file) => {
                let (mut bundle, root) = inputs::folder_bundle(&path, main_file)?;
                plan::adjust_ready_made(&mut bundle, given)?;
                (bundle, root, Vec::new())
            }
            Name::Command(line) => {
                let command = command::parse(&crate::text::words(line)?, &directory)?;
                plan::bundle(command.sorted(None, &options.drop_flags, &Default::default())?, &[given])?
            }
            Name::Entry(path, member) => {
                let entry = Database::read(&path)?.member(member, &options.drop_flags)?;
                plan::bundle(entry, &[given]).map_err(|error| error.context(name))?
            }
            Name::Uri(uri) => return Self::from_uri(name, uri, given),
            Name::Dataset(dataset) => {
                return Err(Error::invalid(format!(
                    "{name} is a dataset, not one benchmark; name a member as {dataset}/NAME, or search them all"
                )));
            }
            Name::Folder(_) | Name::Database(_) => {
                let members = Self::expand(name, options)?;
                return Err(Error::invalid(format!(
                    "{name} is a set of benchmarks, {} in all; name one, such as {}, or search them all",
                    members.len(),
                    members[0]
                )));
            }
        };
        let notices = notices.iter().map(|text| format!("{name}: {text}")).collect();
        let loaded = Loaded::new(name, bundle.encode(), tied_to(&directory, options)?, Some(root));
        Ok(Self(Arc::new(Loaded { notices, ..loaded })))
    }

    /// Loads the program that a compiler command would build, such as `cc -Iinc a.c b.c -lm`. Nothing is built.
    /// Its name is `command:` and the line, which [`load`](Self::load) takes too.
    pub fn from_command(words: &[impl AsRef<str>], options: &LoadOptions) -> Result<Self> {
        let line = shlex::try_join(words.iter().map(AsRef::as_ref));
        let line = line.map_err(|error| Error::invalid(format!("the command cannot be used: {error}")))?;
        Self::load_with(format!("{COMMAND_PREFIX}{line}"), options)
    }

    /// The names of the benchmarks in a folder, a corpus, a compilation database or a dataset, in a stable order. Any
    /// other name stands for itself. The list is never empty, and nothing in it has been loaded yet.
    pub fn expand(name: impl AsRef<Path>, options: &LoadOptions) -> Result<Vec<String>> {
        let name = paths::utf8(name.as_ref())?;
        let not_found = |why: &str| Error::new(ErrorKind::BenchmarkNotFound, format!("{name}: {why}"));
        let members: Vec<_> = match Name::parse(name, &directory_of(options)?) {
            Name::Folder(path) => {
                let folder =
                    name.strip_suffix(corpus::DESCRIPTION).filter(|_| !path.ends_with(corpus::DESCRIPTION));
                let folder = folder.map_or(name, |folder| if folder.is_empty() { "." } else { folder });
                let folder = folder.trim_end_matches('/');
                folder::list(&path)?.iter().map(|file| format!("{folder}/{file}")).collect()
            }
            Name::Database(path) => {
                let members = Database::read(&path)?.members(&options.drop_flags)?;
                members.iter().map(|member| format!("{name}#{member}")).collect()
            }
            Name::Dataset(dataset) => crate::datasets::members(dataset)
                .ok_or_else(|| not_found("no such dataset, file or folder"))??,
            _ => vec![name.to_owned()],
        };
        if members.is_empty() {
            return Err(not_found("it holds no C, C++ or LLVM IR file, no kernel and no manifest"));
        }
        Ok(members)
    }

    fn from_uri(name: &str, uri: &str, (options, directory): plan::Layer<'_>) -> Result<Self> {
        let Some(bundle) = crate::datasets::load(uri) else {
            return Self::known_to_service(name, options.clone());
        };
        let mut bundle = bundle?;
        plan::adjust_ready_made(&mut bundle, (options, directory))?;
        let may_name_files = options.run != RunOptions::default() || !options.held_out.is_empty();
        let options = if may_name_files { tied_to(directory, options)? } else { options.clone() };
        Ok(Self::with_contents(name, bundle.encode(), options, None))
    }

    /// One file's contents. The extension of `name`, such as `.c` or `.ll`, says what language they are in.
    pub fn from_bytes(name: &str, contents: impl Into<Bytes>) -> Self {
        Self::with_contents(name, contents.into(), LoadOptions::default(), None)
    }

    /// A program that you have put together yourself.
    pub fn from_bundle(name: &str, bundle: &Bundle) -> Self {
        Self::from_bytes(name, bundle.encode())
    }

    #[doc(hidden)]
    pub fn with_contents(name: &str, contents: Bytes, options: LoadOptions, root: Option<PathBuf>) -> Self {
        Self(Arc::new(Loaded::new(name, contents, options, root)))
    }

    fn known_to_service(name: &str, options: LoadOptions) -> Result<Self> {
        if (LoadOptions { directory: None, profile: None, ..options.clone() }) != LoadOptions::default() {
            return Err(Error::invalid(format!(
                "{name} is not a file or in a known dataset; if the service makes it, it takes no flags or options"
            )));
        }
        let uri = if name.contains("://") { name.to_owned() } else { format!("benchmark://{name}") };
        Ok(Self(Arc::new(Loaded {
            name: name.to_owned(),
            options,
            root: None,
            program: Program::named(uri),
            notices: Vec::new(),
        })))
    }

    /// The path or URI, as it was given.
    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// The options with which [`load_with`](Self::load_with) loads it again, from any folder.
    pub fn options(&self) -> &LoadOptions {
        &self.0.options
    }

    /// The folder that holds all its files, if it came from files.
    pub fn root(&self) -> Option<&Path> {
        self.0.root.as_deref()
    }

    /// A sentence for each kind of flag that it was given and is compiled without, such as `-flto`.
    pub fn notices(&self) -> &[String] {
        &self.0.notices
    }

    /// The hash of its files and flags.
    pub fn digest(&self) -> Digest {
        self.0.program.digest()
    }

    /// The benchmark as the service gets it.
    pub fn program(&self) -> &Program {
        &self.0.program
    }

    /// Its files, unless only the service has them.
    pub(crate) fn bundle(&self) -> Result<Option<Bundle>> {
        let Some(bytes) = self.program().contents() else { return Ok(None) };
        if Bundle::is_encoded(bytes) {
            return Bundle::decode(bytes).map(Some);
        }
        let name = Path::new(self.name()).file_name().map_or("input".into(), |name| name.to_string_lossy());
        Ok(Some(Bundle::of_file(name, bytes.clone())))
    }
}

pub(crate) fn is_command(name: &str) -> bool {
    name.starts_with(COMMAND_PREFIX)
}

/// Fails if `name` is a path outside the [`roots`], before anything is said of what is there.
pub(crate) fn check_place(name: &str, options: &LoadOptions) -> Result<()> {
    match Name::parse(name, &directory_of(options)?) {
        Name::Command(_) => Ok(()),
        Name::Dataset(uri) | Name::Uri(uri) if uri.split('/').all(|part| part != "..") => Ok(()),
        Name::Dataset(_) | Name::Uri(_) => Err(Error::invalid(format!("{name}: no dataset has such a name"))),
        Name::File(path)
        | Name::Manifest(path)
        | Name::Folder(path)
        | Name::Module(path, _)
        | Name::Database(path)
        | Name::Entry(path, _) => roots::check(&path),
    }
}

/// The command of an entry of a compilation database, or `None` for any other name.
pub(crate) fn as_written(name: &str, options: &LoadOptions) -> Result<Option<Written>> {
    let Name::Entry(path, member) = Name::parse(name, &directory_of(options)?) else { return Ok(None) };
    Database::read(&path)?.written(member, &options.drop_flags).map(Some)
}

/// The compilation database that `name` is, or is an entry of, and all its C and C++ files.
pub(crate) fn database_sources(name: &Path) -> Result<Option<(PathBuf, Vec<PathBuf>)>> {
    let here = directory_of(&LoadOptions::default())?;
    let (Name::Database(path) | Name::Entry(path, _)) = Name::parse(paths::utf8(name)?, &here) else {
        return Ok(None);
    };
    Database::read(&path).map(|database| Some((path, database.into_sources())))
}

fn directory_of(options: &LoadOptions) -> Result<PathBuf> {
    let directory = std::path::absolute(options.directory.as_deref().unwrap_or(Path::new(".")));
    Ok(paths::normal(&directory.map_err(|error| Error::io("the current folder", error))?))
}

/// The options, tied to the folder that they were used in. Results hold it as JSON, so it must be UTF-8.
fn tied_to(directory: &Path, options: &LoadOptions) -> Result<LoadOptions> {
    Ok(LoadOptions { directory: Some(paths::utf8(directory)?.into()), ..options.clone() })
}

/// A [`Benchmark`], or a path or URI to load one from.
pub trait IntoBenchmark {
    /// Loads the benchmark, unless this is one already.
    fn into_benchmark(self) -> Result<Benchmark>;
}

impl IntoBenchmark for Benchmark {
    fn into_benchmark(self) -> Result<Benchmark> {
        Ok(self)
    }
}

impl IntoBenchmark for &Benchmark {
    fn into_benchmark(self) -> Result<Benchmark> {
        Ok(self.clone())
    }
}

impl<P: AsRef<Path>> IntoBenchmark for P {
    fn into_benchmark(self) -> Result<Benchmark> {
        Benchmark::load(self)
    }
}
