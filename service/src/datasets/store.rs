//! The programs that clients have sent, by URI.

use optgym_proto::{Error, ErrorKind, Program, Result};

use crate::cache::Cache;
use crate::{Compiler, Permissions};

const DEFAULT_LIMIT: usize = 256 << 20;

pub(crate) struct Store {
    programs: Cache<String, Program>,
    permissions: Permissions,
}

impl Store {
    pub fn new(permissions: Permissions) -> Self {
        Self { programs: Cache::new(DEFAULT_LIMIT), permissions }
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
    pub fn resolve(&self, program: Program, compiler: &dyn Compiler) -> Result<Program> {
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
            let bundle = super::make(program.name()).ok_or_else(unknown)??;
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
            "set_max_size_in_bytes" => value
                .parse()
                .map(|limit| self.programs.set_limit(limit))
                .map(|()| value.to_owned())
                .map_err(|_| Error::invalid(format!("{key} takes a number of bytes, not {value:?}"))),
            _ => return None,
        })
    }

    fn keep(&self, program: &Program) {
        let bytes = program.contents().map_or(0, |contents| contents.len());
        self.programs.insert(program.uri().to_owned(), program.clone(), bytes);
    }

    /// Checks a program as it arrives, and reads it if it is a path.
    fn admit(&self, program: Program) -> Result<Program> {
        if program.uri().is_empty() {
            return Err(Error::invalid("the benchmark has no URI"));
        }
        let Some(uri) = program.file_uri() else { return Ok(program) };
        self.permissions.need_files("benchmarks that name a file on its disk")?;
        let not_a_file = || Error::invalid(format!("{uri:?} is not a file:/// URI"));
        let path =
            format!("/{}", uri.strip_prefix("file:///").ok_or_else(not_a_file)?.trim_start_matches('/'));
        // CompilerGym's client recognises these three openings.
        let contents = std::fs::read(&path).map_err(|error| match error.kind() {
            std::io::ErrorKind::NotFound => Error::invalid_benchmark(format!("File not found: {path}")),
            _ => Error::invalid_benchmark(format!("Error reading file: {path}: {error}")),
        })?;
        if contents.is_empty() {
            return Err(Error::invalid_benchmark(format!("File is empty: {path}")));
        }
        Ok(program.with_contents(contents))
    }
}
