//! Benchmarks: the programs that episodes start from.

mod gather;
mod includes;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use bytes::Bytes;
use optgym_proto::bundle::{Bundle, Profile};
use optgym_proto::{Digest, Error, Program, Result};
use serde::{Deserialize, Serialize};

use self::gather::Gatherer;

/// A program to optimise, as it was when it was loaded. Cloning is cheap.
#[derive(Clone, Debug)]
pub struct Benchmark(Arc<Loaded>);

#[derive(Debug)]
struct Loaded {
    name: String,
    options: LoadOptions,
    root: Option<PathBuf>,
    program: Program,
}

/// How to load a benchmark. Saved results keep these, so that it can be loaded again.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct LoadOptions {
    /// The folder that relative paths start from, if not the current one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub directory: Option<PathBuf>,
    /// Compiler flags, such as `-DN=3` and `-Iinclude`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub flags: Vec<String>,
    /// What the front end prepares the code for, if not the benchmark's own choice.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub profile: Option<Profile>,
}

impl Benchmark {
    /// Loads a file with the headers that it includes, or names a URI such as `builtin-v0/json`.
    pub fn load(name: impl AsRef<Path>) -> Result<Self> {
        Self::load_with(name, &LoadOptions::default())
    }

    /// As [`load`](Self::load), with flags and other options.
    pub fn load_with(name: impl AsRef<Path>, options: &LoadOptions) -> Result<Self> {
        let directory = std::path::absolute(options.directory.as_deref().unwrap_or(Path::new(".")));
        let directory = directory.map_err(|error| Error::io("the current folder", error))?;
        let name = gather::utf8(name.as_ref())?;
        let path = directory.join(name.strip_prefix("file://").unwrap_or(name));

        let mut options = options.clone();
        let (mut bundle, root) = match as_uri(name).filter(|_| !path.is_file()) {
            Some(uri) => match optgym_service::datasets::make(uri) {
                Some(bundle) => (with_flags(bundle?, &options.flags), None),
                None => return Self::known_to_service(name, options),
            },
            None => {
                let mut gatherer = Gatherer::default();
                gatherer.add_unit(&path, &options.flags, &directory)?;
                options.directory = Some(directory);
                gatherer.finish().map(|(bundle, root)| (bundle, Some(root)))?
            }
        };
        bundle.profile = options.profile.unwrap_or(bundle.profile);
        Ok(Self::with_contents(name, bundle.encode(), options, root))
    }

    /// One file's contents. The extension of `name`, such as `.c` or `.ll`, says what language they are in.
    pub fn from_bytes(name: &str, contents: impl Into<Bytes>) -> Self {
        Self::with_contents(name, contents.into(), LoadOptions::default(), None)
    }

    /// A program that you have put together yourself.
    pub fn from_bundle(name: &str, bundle: &Bundle) -> Self {
        Self::from_bytes(name, bundle.encode())
    }

    /// The hash in the URI is what keeps a service from serving old bytes under a name that it knows.
    fn with_contents(name: &str, contents: Bytes, options: LoadOptions, root: Option<PathBuf>) -> Self {
        let uri = format!(
            "benchmark://{}?blake3={}",
            name.trim_start_matches("benchmark://"),
            Digest::of([&contents])
        );
        Self(Arc::new(Loaded { name: name.to_owned(), options, root, program: Program::new(uri, contents) }))
    }

    fn known_to_service(name: &str, options: LoadOptions) -> Result<Self> {
        if !options.flags.is_empty() {
            return Err(Error::invalid(format!("{name} is made by the service, so it takes no flags")));
        }
        let uri = if name.contains("://") { name.to_owned() } else { format!("benchmark://{name}") };
        Ok(Self(Arc::new(Loaded {
            name: name.to_owned(),
            options,
            root: None,
            program: Program::named(uri),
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

    /// The hash of its files and flags.
    pub fn digest(&self) -> Digest {
        self.0.program.digest()
    }

    /// The benchmark as the service gets it.
    pub fn program(&self) -> &Program {
        &self.0.program
    }
}

fn with_flags(mut bundle: Bundle, flags: &[String]) -> Bundle {
    bundle.units.iter_mut().for_each(|unit| unit.flags.extend_from_slice(flags));
    bundle
}

/// `DATASET-vN/MEMBER`, if that is the form of `name`, with or without a scheme.
fn as_uri(name: &str) -> Option<&str> {
    if let Some((scheme, rest)) = name.split_once("://") {
        return (scheme != "file").then_some(rest);
    }
    let (dataset, _) = name.split_once('/')?;
    dataset.rsplit_once("-v")?.1.parse::<u32>().ok().map(|_| name)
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
