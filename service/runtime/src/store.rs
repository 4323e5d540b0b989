//! The programs that clients have sent, by URI.

use std::io::Read;
use std::time::Duration;

use optgym_proto::bundle::Bundle;
use optgym_proto::{Error, ErrorKind, Program, Result};

use crate::cache::Cache;
use crate::limits::{self, exceeded};
use crate::{Catalogue, Compiler, Permissions};

pub struct Store {
    programs: Cache<String, Program>,
    permissions: Permissions,
}

impl Store {
    pub fn new(permissions: Permissions) -> Self {
        Self { programs: Cache::new(limits::get().benchmark_cache), permissions }
    }

    pub fn add(&self, program: Program) -> Result<()> {
        let program = self.admit(program)?;
        let Some(contents) = program.contents() else {
            return Err(Error::invalid_benchmark(format!("{} came without a program", program.name())));
        };
        if !self.programs.fits(contents.len()) {
            let (name, len, limit) = (program.name(), contents.len(), self.programs.limit());
            let message = format!("{name} has {len} bytes, and the benchmark cache holds {limit}");
            return Err(Error::new(ErrorKind::LimitExceeded, message));
        }
        self.keep(&program);
        Ok(())
    }

    /// The program to start a session on: the one sent now, one sent before, or one that can be made here.
    pub fn resolve<C: Catalogue>(&self, program: Program, compiler: &dyn Compiler) -> Result<Program> {
        let mut program = self.admit(program)?;
        if program.contents().is_none() {
            if let Some(stored) = self.programs.get(&program.uri().to_owned()) {
                return Ok(stored);
            }
            let unknown =
                || Error::new(ErrorKind::BenchmarkNotFound, format!("no benchmark {}", program.name()));
            // A hash names the client's own bytes, which may not be those that the name stands for here.
            if program.uri().contains("?blake3=") {
                return Err(unknown());
            } else if compiler.provides(program.name()) {
                return Ok(program);
            }
            let (dataset, member) = C::dataset_of(program.name()).ok_or_else(unknown)?;
            let bundle = dataset.make(member)?;
            program = program.with_contents(bundle.encode());
        }
        self.keep(&program);
        Ok(program)
    }

    /// Answers the session parameters that are about this store.
    pub fn parameter(&self, key: &str, value: &str) -> Option<Result<String>> {
        Some(match key.strip_prefix("service.benchmark_cache.")? {
            "get_size_in_bytes" => Ok(self.programs.bytes().to_string()),
            "get_max_size_in_bytes" => Ok(self.programs.limit().to_string()),
            "set_max_size_in_bytes" => self.resize(key, value).map(|()| value.to_owned()),
            _ => return None,
        })
    }

    fn resize(&self, key: &str, value: &str) -> Result<()> {
        let wrong = |_| Error::invalid(format!("{key} takes a number of bytes, not {value:?}"));
        let bytes: usize = value.parse().map_err(wrong)?;
        if bytes > limits::get().benchmark_cache && !self.permissions.commands {
            return Err(exceeded("benchmark_cache", format_args!("{bytes} bytes were asked for")));
        }
        self.programs.set_limit(bytes);
        Ok(())
    }

    fn keep(&self, program: &Program) {
        let bytes = program.contents().map_or(0, |contents| contents.len());
        let bytes = bytes + program.uri().len();
        self.programs.insert(program.uri().to_owned(), program.clone(), bytes);
    }

    /// Checks a program as it arrives, and reads it if it is a path.
    fn admit(&self, program: Program) -> Result<Program> {
        if program.uri().is_empty() {
            return Err(Error::invalid("the benchmark has no URI"));
        }
        let program = self.read_if_path(program)?;
        self.check(&program).map_err(|error| error.context(program.name()))?;
        Ok(program)
    }

    fn check(&self, program: &Program) -> Result<()> {
        let (Some(contents), limits) = (program.contents(), limits::get()) else { return Ok(()) };
        if contents.len() > limits.program_size {
            return Err(exceeded("program_size", format_args!("it has {} bytes", contents.len())));
        }
        // Other clients ask for a program by its hash, and must get what they mean.
        if program.uri().rsplit_once("?blake3=").is_some_and(|(_, hash)| hash != program.digest().to_string())
        {
            return Err(Error::invalid_benchmark("its bytes do not have the hash that its URI names"));
        }
        if !Bundle::is_encoded(contents) {
            return Ok(());
        }
        let bundle = Bundle::decode(contents)?;
        let files = bundle.files.len().max(bundle.units.len());
        if files > limits.program_files {
            return Err(exceeded("program_files", format_args!("it has {files} files")));
        }
        for seconds in bundle.run.iter().chain(&bundle.held_out).filter_map(|run| run.timeout_seconds) {
            limits::requested_time(Duration::try_from_secs_f64(seconds.max(0.0)).unwrap_or(Duration::MAX))?;
        }
        self.permissions.check_bundle(&bundle)
    }

    fn read_if_path(&self, program: Program) -> Result<Program> {
        let Some(uri) = program.file_uri() else { return Ok(program) };
        self.permissions.need_files("benchmarks that name a file on its disk")?;
        let not_a_file = || Error::invalid(format!("{uri:?} is not a file:/// URI"));
        let path =
            format!("/{}", uri.strip_prefix("file:///").ok_or_else(not_a_file)?.trim_start_matches('/'));
        let (mut contents, most) = (Vec::new(), limits::get().program_size as u64);
        let read = std::fs::File::open(&path).and_then(|file| file.take(most + 1).read_to_end(&mut contents));
        // CompilerGym's client recognises these three openings.
        read.map_err(|error| match error.kind() {
            std::io::ErrorKind::NotFound => Error::invalid_benchmark(format!("File not found: {path}")),
            _ => Error::invalid_benchmark(format!("Error reading file: {path}: {error}")),
        })?;
        if contents.is_empty() {
            return Err(Error::invalid_benchmark(format!("File is empty: {path}")));
        }
        Ok(program.with_contents(contents))
    }
}
