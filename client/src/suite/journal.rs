//! The file of results, which grows by one line for each benchmark, so that a run that is killed loses little.

use std::collections::HashMap;
use std::fs::{File, TryLockError};
use std::io::Write;
use std::path::{Path, PathBuf};

use optgym_proto::{Error, ErrorKind, Result};

use crate::files;
use crate::search::SearchResult;

const MAX_BYTES: u64 = 256 << 20;
const LINE_START: &[u8] = br#"{"format_version""#;

pub(super) struct Journal {
    path: PathBuf,
    /// The file at `path`, locked against other runs.
    file: Option<File>,
    /// Whether the file holds `results`. Until then, it is as it was found.
    is_begun: bool,
    /// Whether the file was made only to be locked, and so goes again if no result comes.
    is_new: bool,
    /// Where the file as it was found goes, if that is worth keeping.
    backup: Option<PathBuf>,
    results: HashMap<String, SearchResult>,
}

/// The results in a file. A last line that a kill or a full disk cut short is passed over.
fn read(path: &Path) -> Result<Vec<SearchResult>> {
    let bytes = files::read(path, MAX_BYTES)?;
    let parse = |bytes: &[u8]| match bytes.trim_ascii() {
        [] => Ok(Vec::new()),
        _ => SearchResult::parse_all(bytes).map_err(|error| error.context(path.display())),
    };
    let (whole, last) = bytes.split_at(bytes.iter().rposition(|&byte| byte == b'\n').map_or(0, |at| at + 1));
    let may_be_cut = !last.is_empty() && last.iter().zip(LINE_START).all(|(a, b)| a == b);
    parse(&bytes).or_else(|error| if may_be_cut { parse(whole) } else { Err(error) })
}

/// The results on the lines that are whole, if the file has any and its fault is damage.
fn salvage(path: &Path, fault: Error) -> Result<Vec<SearchResult>> {
    if fault.kind() != ErrorKind::InvalidArgument {
        return Err(fault);
    }
    let bytes = files::read(path, MAX_BYTES)?;
    let lines = bytes.split(|&byte| byte == b'\n').map(SearchResult::parse_all);
    let results: Vec<_> = lines.flatten().flatten().collect();
    if results.is_empty() {
        return Err(fault);
    }
    tracing::warn!("{fault}; {} results in it are whole", results.len());
    Ok(results)
}

fn size_of_file(path: &Path) -> Option<u64> {
    path.metadata().ok().filter(|file| file.is_file()).map(|file| file.len())
}

/// Writes `backup`. One that is there already moves to the first free name of `backup.1`, `backup.2` and so on.
fn back_up(backup: &Path, contents: &[u8]) -> Result<()> {
    if backup.symlink_metadata().is_ok() {
        let mut names = (1..).map(|number| files::with_suffix(backup, &format!(".{number}")));
        let free = names.find(|name| name.symlink_metadata().is_err()).expect("the numbers do not end");
        let failed = |error| Error::io(format!("cannot move {} aside", backup.display()), error);
        std::fs::rename(backup, free).map_err(failed)?;
    }
    files::replace(backup, contents)
}

impl Drop for Journal {
    fn drop(&mut self) {
        if self.is_new && self.file.is_some() && size_of_file(&self.path) == Some(0) {
            let _ = std::fs::remove_file(&self.path);
        }
    }
}

impl Journal {
    fn open(path: &Path) -> Result<Self> {
        let (file, backup, results) = Default::default();
        let is_new = File::create_new(path).is_ok();
        let mut journal = Self { path: path.to_owned(), file, is_begun: false, is_new, backup, results };
        if path.is_file() {
            journal.lock()?;
        }
        Ok(journal)
    }

    /// A journal that will replace the file. Whatever that holds is set aside first.
    pub fn anew(path: &Path) -> Result<Self> {
        let mut journal = Self::open(path)?;
        if size_of_file(path).is_some_and(|size| size > 0) {
            journal.backup = Some(files::with_suffix(path, ".old"));
        }
        Ok(journal)
    }

    /// A journal that goes on from the file, whose results must all be from the same settings.
    pub fn resumed(path: &Path, settings: &str) -> Result<Self> {
        let mut journal = Self::open(path)?;
        let results = if path.exists() { read(path) } else { Ok(Vec::new()) };
        journal.backup = results.is_err().then(|| files::with_suffix(path, ".old"));
        let results = results.or_else(|fault| salvage(path, fault))?;
        if let Some(other) = results.iter().find(|result| result.settings_digest != settings) {
            return Err(Error::invalid(format!(
                "cannot resume from {}: {} was searched with another compiler, environment, objective, strategy, \
                 budget or seed. Give the options of that run, or name another file",
                path.display(),
                other.benchmark
            )));
        }
        journal.results.extend(results.into_iter().map(|result| (result.benchmark.clone(), result)));
        Ok(journal)
    }

    pub fn backup(&self) -> Option<&Path> {
        self.backup.as_deref()
    }

    pub fn get(&self, benchmark: &str) -> Option<&SearchResult> {
        self.results.get(benchmark)
    }

    pub fn add(&mut self, result: &SearchResult) -> Result<()> {
        self.results.insert(result.benchmark.clone(), result.clone());
        let Some(mut file) = self.file.as_ref().filter(|_| self.is_begun) else { return self.rewrite([]) };
        let written = file.write_all((result.to_json() + "\n").as_bytes());
        // After half a line, the next result must write the whole file again.
        self.is_begun = written.is_ok();
        written.map_err(|error| self.failed(error))
    }

    /// Leaves one line for each benchmark, with these first and in this order.
    pub fn finish<'a>(mut self, order: impl IntoIterator<Item = &'a str>) -> Result<()> {
        if self.is_begun && self.results.len() > 1 && self.path.is_file() {
            self.rewrite(order)
        } else {
            Ok(())
        }
    }

    fn rewrite<'a>(&mut self, order: impl IntoIterator<Item = &'a str>) -> Result<()> {
        let places: HashMap<&str, usize> = order.into_iter().zip(0..).collect();
        let mut results: Vec<_> = self.results.values().collect();
        results.sort_by_key(|r| (places.get(&*r.benchmark).copied().unwrap_or(usize::MAX), &r.benchmark));
        let lines: String = results.iter().map(|result| result.to_json() + "\n").collect();
        if let Some(backup) = &self.backup {
            let earlier = files::read(&self.path, MAX_BYTES)?;
            if let Err(error) = back_up(backup, &earlier) {
                // With nowhere else to keep the earlier results, the new ones go after them.
                files::replace(&self.path, [&earlier[..], b"\n", lines.as_bytes()].concat())?;
                return self.lock().and(Err(error));
            }
        }
        self.backup = None;
        files::replace(&self.path, lines)?;
        self.lock()?;
        self.is_begun = true;
        Ok(())
    }

    fn lock(&mut self) -> Result<()> {
        let file = File::options().append(true).open(&self.path).map_err(|error| self.failed(error))?;
        if self.path.is_file() && matches!(file.try_lock(), Err(TryLockError::WouldBlock)) {
            return Err(Error::invalid(format!("another search is saving to {}", self.path.display())));
        }
        self.file = Some(file);
        Ok(())
    }

    fn failed(&self, error: std::io::Error) -> Error {
        Error::io(format!("cannot write {}", self.path.display()), error)
    }
}
