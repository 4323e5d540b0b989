//! A whole compiler command, as clang's driver would carry it out.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use optgym_proto::{Error, Result};
use optgym_runtime::process::{Command, Scratch};

use super::Compilation;
use super::driver::{self, DriverJob};

/// The languages of `clang -cc1` that a recipe is for.
const LANGUAGES: [&str; 4] = ["c", "c++", "cpp-output", "c++-cpp-output"];

/// What clang would run for a command.
#[derive(Clone)]
pub struct Plan {
    pub(super) clang: PathBuf,
    pub(super) directory: PathBuf,
    pub(super) jobs: Vec<DriverJob>,
    words: Vec<String>,
    scratch: Arc<Scratch>,
}

impl Plan {
    /// Asks the driver, which runs nothing and writes nothing. `words` are its arguments.
    pub fn new(clang: &Path, directory: &Path, words: &[String]) -> Result<Self> {
        let scratch = Arc::new(Scratch::new()?);
        let jobs = driver::jobs(clang, directory, words, &scratch)?;
        Ok(Self {
            clang: clang.to_owned(),
            directory: directory.to_owned(),
            jobs,
            words: words.to_vec(),
            scratch,
        })
    }

    /// Whether clang itself has a job in it. It has none for `--version` or a link, or if the driver is GCC's.
    pub fn is_clangs(&self) -> bool {
        self.jobs.iter().any(|job| job.input().is_some())
    }

    /// Whether a job reads standard input, which can be done only once, or writes to a stream.
    pub fn uses_streams(&self) -> bool {
        let is_stream = |path: &str| {
            let is_descriptor =
                ["/dev/std", "/dev/fd/", "/proc/self/fd/"].iter().any(|start| path.starts_with(start));
            path == "-" || is_descriptor || path.starts_with("/dev/") && !Path::new(path).is_file()
        };
        let files = self
            .jobs
            .iter()
            .flat_map(|job| job.input().map(|(_, file)| file).into_iter().chain(job.output()));
        files.into_iter().any(is_stream) || self.jobs.iter().any(|job| job.has("/dev/stdin"))
    }

    /// The positions of the jobs that read a C or C++ source for an object, with the sources as they are named.
    fn units(&self) -> impl Iterator<Item = (usize, &str)> {
        self.jobs.iter().enumerate().filter_map(|(at, job)| {
            let (language, file) = job.input()?;
            let is_made_here = self.jobs[..at].iter().any(|earlier| earlier.output() == Some(file));
            let is_unit = LANGUAGES.contains(&language) && job.leads_to_object(&self.jobs[at + 1..]);
            (is_unit && !is_made_here).then_some((at, file))
        })
    }

    /// The C and C++ files that the command makes objects of, as it names them.
    pub fn sources(&self) -> Vec<&str> {
        self.units().map(|(_, file)| file).collect()
    }

    /// The compilation of the source at `index` in [`sources`](Self::sources). `llvm` is where to look for the
    /// other tools first.
    pub fn compilation(&self, index: usize, llvm: Option<String>) -> Result<Compilation> {
        let unit =
            self.units().nth(index).ok_or_else(|| Error::invalid("the command compiles no such source"))?;
        Compilation::of_job(self.clone(), unit.0, llvm)
    }

    /// Whether the objects are only temporary, on the way to a link.
    pub fn links(&self) -> bool {
        let mut outputs = self.units().filter_map(|(at, _)| self.jobs[at].output());
        outputs.any(|output| Path::new(output).starts_with(self.scratch.path()))
    }

    /// Carries the command out again, quietly, with these objects in the places of their compilations' own.
    pub fn link(&self, objects: &[(Compilation, Vec<u8>)]) -> Result<()> {
        for (at, job) in self.jobs.iter().enumerate() {
            match (objects.iter().find(|(compilation, _)| compilation.position == at), job.output()) {
                (Some((_, object)), Some(output)) => drop(self.scratch.write(output, object)?),
                _ => drop(self.command(job).args(&job.args).timeout(Duration::from_secs(24 * 3600)).run()?),
            }
        }
        Ok(())
    }

    /// The job's program, with no arguments yet.
    pub(super) fn command(&self, job: &DriverJob) -> Command {
        Command::new(&job.program).current_dir(&self.directory).memory_limit(None)
    }

    /// The job at `position`, had the command ended in `flag`.
    pub(super) fn job_with(&self, position: usize, flag: &str) -> Result<DriverJob> {
        let mut words = self.words.clone();
        words.insert(words.iter().position(|word| word == "--").unwrap_or(words.len()), flag.into());
        let job =
            driver::jobs(&self.clang, &self.directory, &words, &self.scratch)?.into_iter().nth(position);
        job.ok_or_else(|| Error::unsupported(format!("the command does something else with {flag}")))
    }
}
