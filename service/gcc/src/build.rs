//! Compiling and linking a benchmark under one set of flags.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use optgym_proto::bundle::Profile;
use optgym_proto::{Digest, Error, ErrorKind, Result};
use optgym_runtime::cache::Cache;
use optgym_runtime::execution::{Executable, PROGRAM, elf_text_size};
use optgym_runtime::process::Scratch;
use optgym_runtime::sources::Language;

use super::input::{Input, Source};
use super::space::Flags;
use super::toolchain::Invocation;
use super::validation::Evidence;
use super::{Gcc, lto};

/// What has been built, by benchmark and flags. The compiler is the same for all of it.
pub(super) struct Products {
    files: Cache<Digest, Bytes>,
    executables: Cache<Digest, Arc<Executable>>,
    pub evidence: Cache<Digest, Arc<Evidence>>,
}

impl Products {
    pub fn new(limit: usize) -> Self {
        Self {
            files: Cache::new(limit / 2),
            executables: Cache::new(limit / 4),
            evidence: Cache::new(limit / 4),
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Product {
    Object,
    Assembly,
    Rtl,
}

pub(super) struct Build<'a> {
    pub gcc: &'a Gcc,
    pub input: &'a Input,
    pub flags: Flags,
    pub timeout: Duration,
}

fn path_in(scratch: &Scratch, name: &str) -> String {
    scratch.path().join(name).to_string_lossy().into_owned()
}

/// Writes objects to `scratch`, and returns their paths.
fn write_all(scratch: &Scratch, objects: &[Bytes]) -> Result<Vec<String>> {
    let write = |(at, object)| Ok(scratch.write(format!("{at}.o"), object)?.to_string_lossy().into_owned());
    objects.iter().enumerate().map(write).collect()
}

impl Build<'_> {
    pub fn with_flags(&self, flags: Flags) -> Self {
        Self { flags, ..*self }
    }

    fn key(&self) -> Digest {
        self.input.key.then(format!("{:?}", self.flags))
    }

    fn cached(&self, what: String, make: impl FnOnce(&Scratch) -> Result<Vec<u8>>) -> Result<Bytes> {
        self.gcc.products.files.get_or_try(self.key().then(what), || {
            let file = Bytes::from(make(&Scratch::new()?)?);
            Ok((file.clone(), file.len()))
        })
    }

    fn compile(&self, source: &Source, product: Product) -> Result<Bytes> {
        self.cached(format!("{product:?} {:?}", source.unit), |scratch| {
            let mode = if let Product::Object = product { "-c" } else { "-S" };
            let mut args = vec![mode.into(), "-o".into(), path_in(scratch, "out")];
            let mut wanted = "out";
            if let Product::Rtl = product {
                // A unit without functions has no dump, and addresses would differ from run to run.
                wanted = "rtl";
                scratch.write(wanted, "")?;
                args.extend([
                    format!("-fdump-rtl-dfinish={}", path_in(scratch, wanted)),
                    "-fdump-noaddr".into(),
                ]);
            }
            let invocation = self.input.invocation(source, &self.flags, &args, scratch, self.timeout);
            self.gcc.toolchain.run(&invocation).map_err(|error| {
                let is_own_fault = self.flags.is_empty() && error.kind() == ErrorKind::CommandFailed;
                let error = if is_own_fault { error.with_kind(ErrorKind::InvalidBenchmark) } else { error };
                error.context(format!("cannot compile {}", source.unit.source))
            })?;
            let holds_ir = if let Product::Object = product { lto::is_in_object } else { lto::is_in_assembly };
            let file = scratch.read(wanted)?;
            if holds_ir(&file) {
                return Err(Error::unsupported(format!(
                    "{} compiles {} for link-time optimisation, which leaves no code to measure; turn -flto off",
                    self.gcc.toolchain.name, source.unit.source
                )));
            }
            Ok(file)
        })
    }

    /// The product of each tuned unit.
    pub fn each(&self, product: Product) -> Result<Vec<Bytes>> {
        self.input.tuned.iter().map(|source| self.compile(source, product)).collect()
    }

    /// The tuned units as one object file.
    pub fn object(&self) -> Result<Bytes> {
        match &self.each(Product::Object)?[..] {
            [only] => Ok(only.clone()),
            objects => self.cached("combined".into(), |scratch| {
                let args = self.input.combining_args().into_iter().chain(write_all(scratch, objects)?);
                self.gcc.toolchain.link(&Invocation::new(
                    args.chain(["-o".into(), "out".into()]),
                    scratch,
                    self.timeout,
                ))?;
                scratch.read("out")
            }),
        }
    }

    pub fn text_size(&self) -> Result<i64> {
        let not_elf =
            || Error::unsupported(format!("{} does not write ELF objects", self.gcc.toolchain.name));
        elf_text_size(&self.object()?).ok_or_else(not_elf)
    }

    /// The program that [`object`](Self::object) links into. `Unsupported` means that the benchmark is not one that
    /// can be run here.
    pub fn runnable(&self) -> Result<Arc<Executable>> {
        let target = &self.gcc.toolchain.target;
        if !self.gcc.is_native() {
            return Err(Error::unsupported(format!(
                "running code for {target} is not supported on this machine"
            )));
        }
        self.each(Product::Object)?;
        let linked = self.gcc.products.executables.get_or_try(self.key(), || {
            let executable = self.link(&self.object()?)?;
            let weight = executable.weight();
            Ok((Arc::new(executable), weight))
        });
        let program = match linked {
            Err(error) if error.kind() == ErrorKind::CommandFailed && self.flags.is_empty() => Err(error
                .context("the benchmark does not build as a program")
                .with_kind(ErrorKind::Unsupported)),
            Err(error) if error.kind() == ErrorKind::CommandFailed => {
                self.with_flags(Flags::default()).runnable().and(Err(error))
            }
            other => other,
        }?;
        program.check_runnable().map(|()| program)
    }

    /// Links `tuned`, which stands for all the tuned units, with the rest of the program.
    pub fn link(&self, tuned: &[u8]) -> Result<Executable> {
        let Input { bundle, fixed, .. } = self.input;
        let stock =
            self.with_flags(Flags::level(if bundle.profile == Profile::Speed { "-O2" } else { "-Os" }));
        let mut objects = vec![Bytes::copy_from_slice(tuned)];
        for source in fixed {
            objects.push(stock.compile(source, Product::Object)?);
        }
        let folder = Scratch::new()?;
        // Some choices bring a library with them, as -ftree-parallelize-loops does.
        let mut args = [&self.flags.before[..], &self.flags.after, &write_all(&folder, &objects)?].concat();
        args.extend(bundle.link_flags.iter().cloned());
        if self.input.tuned.iter().chain(fixed).any(|source| source.language == Language::Cxx) {
            args.push("-lstdc++".into());
        }
        // The program runs outside the container, without the image's libraries.
        args.extend(self.gcc.toolchain.is_in_container().then(|| "-static".into()));
        args.extend(["-lm".into(), "-o".into(), path_in(&folder, PROGRAM)]);
        self.gcc.toolchain.link(&self.input.link_invocation(args, &folder, self.timeout))?;
        Ok(Executable::new(folder, bundle.clone(), self.gcc.policy))
    }
}
