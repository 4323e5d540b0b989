//! Taichi's ahead-of-time modules, in the convention gfxruntime140.
//!
//! An [`archive`] or a folder holds a shader for each task, and the [`metadata`] that says how to launch them.
//! From that come each kernel's [`signature`], and a [`launch`] of every kernel and graph.

mod archive;
pub(super) mod launch;
pub mod metadata;
mod signature;

use std::collections::BTreeSet;

use bytes::Bytes;
use optgym_proto::{Error, Result};

use self::archive::Files;
pub use self::metadata::{Graphs, Metadata};
use crate::kernel::TAICHI_METADATA;

const GRAPHS: &str = "graphs.json";
/// Where Taichi 1.4 keeps its graphs, in a binary form.
const BINARY_GRAPHS: &str = "graphs.tcb";

/// A module, all of whose tasks have their shaders and all of whose graphs have their kernels.
#[derive(Debug)]
pub struct Module {
    pub metadata: Metadata,
    pub graphs: Graphs,
    files: Files,
    /// The folder in `files` that holds the module, with its `/`.
    folder: String,
    /// What it was read from, unless that was a folder.
    archive: Option<Bytes>,
}

/// The main file of `folder`, if that is a module.
pub(super) fn main_file(folder: &std::path::Path) -> Option<&'static str> {
    let is_shader =
        |file: std::path::PathBuf| file.extension().is_some_and(|it| it.eq_ignore_ascii_case("spv"));
    let has_shader =
        || folder.read_dir().into_iter().flatten().flatten().any(|entry| is_shader(entry.path()));
    (folder.join(TAICHI_METADATA).is_file() && has_shader()).then_some(TAICHI_METADATA)
}

/// Nothing here unpacks an archive, but whoever gets the tuned one may.
fn leads_outside(name: &str) -> bool {
    name.starts_with(['/', '\\']) || name.contains('\0') || name.split(['/', '\\']).any(|part| part == "..")
}

impl Module {
    pub fn from_archive(bytes: Bytes) -> Result<Self> {
        let module = Self::from_files(archive::unpack(&bytes)?)?;
        Ok(Self { archive: Some(bytes), ..module })
    }

    pub fn from_files(files: Files) -> Result<Self> {
        // Zipping a module's folder puts its files one level down.
        let folders = files.keys().filter_map(|name| name.strip_suffix(TAICHI_METADATA));
        let folder =
            folders.filter(|name| name.is_empty() || name.ends_with('/')).min_by_key(|name| name.len());
        let folder = folder.ok_or_else(|| {
            Error::invalid_benchmark(format!("a Taichi module needs its {TAICHI_METADATA}"))
        })?;
        let file = |name: &str| files.get(&format!("{folder}{name}"));
        let metadata = Metadata::parse(&files[&format!("{folder}{TAICHI_METADATA}")])?;
        let graphs = file(GRAPHS).map(|json| Graphs::parse(json)).transpose()?.unwrap_or_default();

        let mut tasks = metadata.kernels.iter().flat_map(|kernel| &kernel.tasks).peekable();
        if tasks.peek().is_none() {
            return Err(Error::invalid_benchmark("the module has no kernels"));
        } else if let Some(name) = files.keys().find(|name| leads_outside(name)) {
            return Err(Error::invalid_benchmark(format!(
                "the module's file {name:?} lies outside its folder"
            )));
        } else if let Some(task) = tasks.find(|task| file(&format!("{}.spv", task.name)).is_none()) {
            return Err(Error::invalid_benchmark(format!("the module lacks the shader {}.spv", task.name)));
        }
        let kernels: BTreeSet<_> = metadata.kernels.iter().map(|kernel| &kernel.name).collect();
        let mut dispatched =
            graphs.0.iter().flat_map(|graph| &graph.value.dispatches).map(|d| &d.kernel_name);
        if let Some(name) = dispatched.find(|name| !kernels.contains(name)) {
            return Err(Error::invalid_benchmark(format!(
                "a graph needs the kernel {name}, which is missing"
            )));
        }
        Ok(Self { metadata, graphs, folder: folder.to_owned(), files, archive: None })
    }

    /// The name of each task, once.
    pub(super) fn tasks(&self) -> Vec<&str> {
        let mut seen = BTreeSet::new();
        let tasks = self.metadata.kernels.iter().flat_map(|kernel| &kernel.tasks);
        tasks.map(|task| task.name.as_str()).filter(|name| seen.insert(*name)).collect()
    }

    /// Where a task's shader is among the files.
    pub(super) fn path(&self, task: &str) -> String {
        format!("{}{task}.spv", self.folder)
    }

    pub(super) fn shader(&self, task: &str) -> &Bytes {
        &self.files[&self.path(task)]
    }

    /// The files of a module that is a folder.
    pub(super) fn loose_files(&self) -> Option<impl Iterator<Item = &str>> {
        self.archive.is_none().then(|| self.files.keys().map(String::as_str))
    }

    pub(super) fn notice(&self) -> Option<String> {
        let has = |name| self.files.contains_key(&format!("{}{name}", self.folder));
        (has(BINARY_GRAPHS) && !has(GRAPHS))
            .then(|| format!("{BINARY_GRAPHS} is kept but not read, so each kernel is run on its own"))
    }

    pub(super) fn weight(&self) -> usize {
        self.files.values().chain(&self.archive).map(Bytes::len).sum()
    }

    /// The module as an archive, with these shaders for its [tasks](Self::tasks).
    pub(super) fn to_archive<'a>(&self, shaders: impl Iterator<Item = &'a Bytes>) -> Result<Vec<u8>> {
        let tuned = self.tasks().into_iter().zip(shaders).filter(|(task, code)| self.shader(task) != *code);
        let changed: Files = tuned.map(|(task, code)| (self.path(task), code.clone())).collect();
        match &self.archive {
            Some(original) => archive::replace(original, &changed),
            None => archive::pack(&self.files.clone().into_iter().chain(changed).collect()),
        }
    }
}
