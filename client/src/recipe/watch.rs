//! How `optgym tune` watches a build: it names a folder in a variable, and each `optgym cc` leaves a file there.

use std::path::{Path, PathBuf};

use optgym_proto::{Error, Result};
use optgym_service::process::Scratch;
use serde::{Deserialize, Serialize};

pub(crate) const VARIABLE: &str = "OPTGYM_TUNE";
const REQUEST: &str = "request";
const EVENT: &str = "event-";

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Request {
    /// It need not exist yet.
    pub recipe: PathBuf,
    /// With none, the recipe is applied.
    pub recording: Option<Recording>,
}

/// The build is to be the stock one, with units in its objects.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Recording {
    pub artifact: PathBuf,
    pub is_for_flags: bool,
}

#[derive(Serialize, Deserialize)]
pub(crate) enum Event {
    /// A file was compiled or assembled. A C or C++ source that has no unit says why.
    Compiled { source: PathBuf, object: PathBuf, obstacle: Option<String> },
    /// Where the output may be the artifact, this has the [`Link`](crate::linked::link::Link).
    Linked { output: PathBuf, link: Option<Result<serde_bytes::ByteBuf>> },
    /// An entry, by its source or its artifact, was applied, or could not be.
    Applied { entry: String, problem: Option<String> },
}

/// The side of `optgym cc`.
pub(crate) struct Watcher {
    pub folder: PathBuf,
    pub request: Request,
}

impl Watcher {
    pub fn of_this_build() -> Result<Option<Self>> {
        let Some(folder) = std::env::var_os(VARIABLE).map(PathBuf::from) else { return Ok(None) };
        // A compiler cache's server may keep the variable after the folder has gone.
        let Ok(request) = std::fs::read(folder.join(REQUEST)) else { return Ok(None) };
        let request = postcard::from_bytes(&request).map_err(|_| other_version())?;
        Ok(Some(Self { folder, request }))
    }

    pub fn tell(&self, event: &Event) -> Result<()> {
        let failed = |error| Error::io(self.folder.display(), error);
        let bytes = postcard::to_stdvec(event).map_err(|_| Error::unsupported("a path is not UTF-8"))?;
        let (_, path) = tempfile::Builder::new()
            .prefix(EVENT)
            .tempfile_in(&self.folder)
            .and_then(|file| Ok(file.keep()?))
            .map_err(failed)?;
        std::fs::write(path, bytes).map_err(failed)
    }
}

fn other_version() -> Error {
    Error::unsupported("`optgym tune` and the build's `optgym cc` are of different versions")
}

/// The side of `optgym tune`.
pub(crate) struct Watch(Scratch);

impl Watch {
    pub fn new(request: &Request) -> Result<Self> {
        let (folder, request) = (Scratch::new()?, postcard::to_stdvec(request));
        folder.write(REQUEST, request.map_err(|_| Error::unsupported("the project's path is not UTF-8"))?)?;
        Ok(Self(folder))
    }

    pub fn folder(&self) -> &Path {
        self.0.path()
    }

    /// In the order in which they were written, as far as the clock shows that.
    pub fn events(&self) -> Result<Vec<Event>> {
        let entries =
            std::fs::read_dir(self.folder()).map_err(|error| Error::io(self.folder().display(), error))?;
        let mut files: Vec<_> = entries
            .flatten()
            .filter(|entry| entry.file_name().to_string_lossy().starts_with(EVENT))
            .collect();
        files.sort_by_cached_key(|file| file.metadata().and_then(|file| file.modified()).ok());
        files
            .iter()
            .map(|file| postcard::from_bytes(&self.0.read(file.file_name())?).map_err(|_| other_version()))
            .collect()
    }
}
