//! Finding the files that one unit reads.
//!
//! Scanning finds what any compiler may read, under any condition. A preprocessor is asked for what scanning can
//! miss: a name that macros put together, and a header of the project that a system header includes.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use optgym_proto::{Error, Result};

use super::compiler::Compiler;
use super::gather::Gatherer;
use super::paths::{is_system, normal, relative, resolved, utf8};
use super::{assembly, includes};
use crate::files::with_suffix;

/// How to ask a preprocessor about a unit.
pub(super) struct Preprocessor<'a> {
    /// The build's own, for where there is no clang.
    pub compiler: &'a Compiler,
    pub target: Option<&'a str>,
    /// The unit's flags and its source, with whole paths.
    pub arguments: Vec<String>,
}

pub(super) struct Headers<'a> {
    gatherer: &'a mut Gatherer,
    /// The source's folder.
    from: &'a Path,
    folders: &'a [PathBuf],
    seen: BTreeSet<PathBuf>,
    pending: Vec<PathBuf>,
    has_computed: bool,
    /// What scanning finds of the files that assembly takes in, if any file has such a directive.
    for_assembly: Option<Vec<String>>,
}

impl Preprocessor<'_> {
    fn ask(&self, mode: &[&str], directory: &Path) -> Result<Option<Vec<u8>>> {
        let mut question: Vec<_> = ["-w", "-Os"].iter().chain(mode).map(|&flag| flag.to_owned()).collect();
        question.extend_from_slice(&self.arguments);
        let for_clang =
            [question.clone(), self.target.iter().map(|target| format!("--target={target}")).collect()];
        let answer = match Compiler::Clang.ask(&for_clang.concat(), directory)? {
            None => self.compiler.ask(&question, directory)?,
            answer => answer,
        };
        Ok(answer.map(|answer| answer.stdout))
    }
}

impl<'a> Headers<'a> {
    pub fn new(gatherer: &'a mut Gatherer, from: &'a Path, folders: &'a [PathBuf]) -> Self {
        let (seen, pending) = Default::default();
        Self { gatherer, from, folders, seen, pending, has_computed: false, for_assembly: None }
    }

    /// Adds `files`, each file that one of `names` can mean, and all that those include. It returns the names of
    /// the files that their assembly takes in.
    pub fn gather(
        mut self,
        files: &[PathBuf],
        names: &[String],
        preprocessor: Option<Preprocessor<'_>>,
    ) -> Result<Vec<String>> {
        files.iter().for_each(|file| self.visit(file));
        self.follow(self.from, names, &BTreeSet::new())?;
        self.scan()?;
        let Some(preprocessor) = preprocessor else { return Ok(self.for_assembly.unwrap_or_default()) };
        if self.has_computed || !self.folders.is_empty() {
            let rule = preprocessor.ask(&["-M", "-MG", "-MT", "unit"], self.from)?.unwrap_or_default();
            for path in includes::prerequisites(&String::from_utf8_lossy(&rule)).iter().map(Path::new) {
                let is_own =
                    path.starts_with(self.from) || self.folders.iter().any(|folder| path.starts_with(folder));
                if is_own
                    && !self.seen.contains(&resolved(path))
                    && !self.is_toolchains(path)
                    && path.is_file()
                {
                    self.reach(path);
                    self.scan()?;
                }
            }
        }
        let Some(scanned) = self.for_assembly else { return Ok(Vec::new()) };
        Ok(preprocessor.ask(&["-E", "-P"], self.from)?.map_or(scanned, |code| assembly::names(&code)))
    }

    fn is_toolchains(&self, path: &Path) -> bool {
        is_system(path) && !is_system(self.from)
    }

    fn visit(&mut self, file: &Path) {
        if self.seen.insert(file.to_owned()) {
            self.pending.push(file.to_owned());
        }
    }

    /// Visits a file that the compiler will look for at `path`, in a bundle that has no links.
    fn reach(&mut self, path: &Path) {
        self.gatherer.add_way(path);
        self.visit(&resolved(path));
    }

    fn scan(&mut self) -> Result<()> {
        while let Some(file) = self.pending.pop() {
            let (contents, here) = (self.gatherer.add_header(&file)?, file.parent().unwrap_or(&file));
            self.has_computed |= includes::has_computed(&contents);
            if assembly::may_take_in(&contents) {
                self.for_assembly.get_or_insert_default().extend(assembly::names(&contents));
            }
            let mut redirected = BTreeSet::new();
            let rewritten = includes::redirect(&contents, |name, is_quoted| {
                let target = self.unreachable(here, name, is_quoted)?;
                let way = utf8(&relative(here, &target)).ok()?.to_owned();
                self.visit(&target);
                redirected.insert(name.to_owned());
                Some(way)
            });
            if let Some(rewritten) = rewritten {
                self.gatherer.replace(&file, rewritten.into());
            }
            self.follow(here, &includes::names(&contents), &redirected)?;
        }
        Ok(())
    }

    /// The file that `name` means, if it would mean another or none in a bundle: it is a whole path, or it goes
    /// up from a link.
    fn unreachable(&self, here: &Path, name: &str, is_quoted: bool) -> Option<PathBuf> {
        if !name.starts_with('/') && !name.contains("..") {
            return None;
        }
        let bases = is_quoted.then_some(here).into_iter().chain(self.folders.iter().map(PathBuf::as_path));
        let paths: Vec<_> =
            bases.chain(name.starts_with('/').then_some(here)).map(|base| base.join(name)).collect();
        let is_astray = name.starts_with('/') || paths.iter().any(|path| resolved(path) != normal(path));
        let target = resolved(paths.iter().find(|path| is_astray && path.is_file())?);
        (!self.is_toolchains(&target)).then_some(target)
    }

    fn follow(&mut self, here: &Path, names: &[String], redirected: &BTreeSet<String>) -> Result<()> {
        let bases: Vec<_> =
            [here, self.from].into_iter().chain(self.folders.iter().map(PathBuf::as_path)).collect();
        for name in names.iter().filter(|name| !redirected.contains(*name)) {
            let paths: Vec<_> = bases.iter().map(|base| base.join(name)).collect();
            let mut is_found = false;
            for path in &paths {
                // A string in a macro can be any path, such as one under /proc, and only a header is wanted.
                let is_stray = path.extension().is_none() && !bases.iter().any(|base| path.starts_with(base));
                if !self.is_toolchains(path) && !is_stray && path.is_file() {
                    self.reach(path);
                    is_found = true;
                }
            }
            let mut precompiled = paths.iter().filter(|_| !is_found).map(|path| with_suffix(path, ".gch"));
            if let Some(file) = precompiled.find(|file| !is_system(file) && file.exists()) {
                return Err(Error::invalid_benchmark(format!(
                    "{name} is there only as the precompiled header {}, which no other compiler can read; name the \
                     folder of its text with -I",
                    normal(&file).display()
                )));
            }
        }
        Ok(())
    }
}
