//! Building a state into a program that runs here, and validating it.

use std::path::PathBuf;
use std::sync::Arc;

use bytes::Bytes;
use optgym_proto::bundle::Unit;
use optgym_proto::{Digest, Error, ErrorKind, Result, Verdict};

use super::actions::{Action, Runner};
use super::cursor::Cursor;
use super::engine::Engine;
use super::front_end::clang_input_args;
use super::input::Input;
use super::size;
use crate::Permissions;
use crate::cache::Cache;
use crate::execution::{Executable, PROGRAM, Policy, Reference, brief, is_native};
use crate::process::Scratch;
use crate::sources::{self, Language};

pub(crate) struct Programs {
    policy: Policy,
    permissions: Permissions,
    /// By the hash of the benchmark and the bitcode. A build that fails would fail again, so that is kept too.
    executables: Cache<Digest, Result<Arc<Executable>>>,
    /// The objects of units that are not tuned, by the hash of the bundle's files and the command.
    objects: Cache<Digest, Bytes>,
    references: Cache<Digest, Arc<Reference>>,
}

impl Programs {
    pub fn new(engine: &Engine, policy: Policy, permissions: Permissions) -> Self {
        let share = engine.settings.cache_size / 16;
        let (executables, objects, references) = (Cache::new(share), Cache::new(share), Cache::new(share));
        Self { policy, permissions, executables, objects, references }
    }

    /// The state as a linked program. `Unsupported` means that the benchmark is not one that can be linked.
    ///
    /// C++ headers have functions that exist only to be inlined, so a module may not link until that is done.
    /// Then it is done here, as `clang -O0` does it.
    pub fn executable(&self, cursor: &mut Cursor) -> Result<Arc<Executable>> {
        let error = match self.exactly(cursor) {
            Err(error) if error.kind() == ErrorKind::CommandFailed => error,
            other => return other,
        };
        let mut inlined = cursor.fork();
        if inlined.apply(&Action::pipeline("always-inline", Runner::Worker))?
            && let Ok(executable) = self.exactly(&mut inlined)
        {
            return Ok(executable);
        }
        if cursor.actions().next().is_some() {
            return self.executable(&mut cursor.restarted()).and(Err(error));
        }
        Err(error.context("the benchmark does not build as a program").with_kind(ErrorKind::Unsupported))
    }

    fn exactly(&self, cursor: &mut Cursor) -> Result<Arc<Executable>> {
        self.check_buildable(cursor)?;
        let bitcode = cursor.bitcode()?;
        self.executables.get_or_try(cursor.input.key.then(&bitcode), || {
            match self.build(cursor, &bitcode, size::object) {
                Ok(executable) => {
                    let weight = executable.weight();
                    Ok((Ok(Arc::new(executable)), weight))
                }
                Err(error) if error.kind() == ErrorKind::CommandFailed => Ok((Err(error), 4096)),
                Err(error) => Err(error),
            }
        })?
    }

    /// As [`executable`](Self::executable), for a program that may also be run.
    pub fn runnable(&self, cursor: &mut Cursor) -> Result<Arc<Executable>> {
        self.executable(cursor).and_then(|executable| executable.check_runnable().map(|()| executable))
    }

    /// Builds the state afresh, and returns the seconds that took.
    pub fn time_build(&self, cursor: &mut Cursor) -> Result<f64> {
        self.executable(cursor)?;
        let (bitcode, started) = (cursor.bitcode()?, std::time::Instant::now());
        self.build(cursor, &bitcode, size::compile).map(|_| started.elapsed().as_secs_f64())
    }

    /// Runs the state against the module as it was loaded.
    pub fn validate(&self, cursor: &mut Cursor) -> Result<Verdict> {
        let reference = self.references.get_or_try(cursor.input.key, || {
            let reference = Reference::record(&*self.runnable(&mut cursor.restarted())?)?;
            let weight = reference.weight();
            Ok((Arc::new(reference), weight))
        });
        let reference = match reference {
            Err(error)
                if matches!(
                    error.kind(),
                    ErrorKind::Unsupported | ErrorKind::PermissionDenied | ErrorKind::ToolMissing
                ) =>
            {
                return Ok(Verdict::NotRun(brief(&error)));
            }
            other => other?,
        };
        // What was asked for is what the user gets, so it must link as it is.
        let has_acted = cursor.actions().next().is_some();
        match if has_acted { self.exactly(cursor) } else { self.executable(cursor) } {
            Err(error) if matches!(error.kind(), ErrorKind::CommandFailed | ErrorKind::Crashed) => {
                Ok(Verdict::Failed(format!("its object does not build into a program: {}", brief(&error))))
            }
            candidate => reference.judge(&*candidate?),
        }
    }

    /// False for a benchmark with commands of its own, on a service that does not allow them.
    pub fn is_permitted(&self, cursor: &Cursor) -> bool {
        self.permissions.commands || cursor.input.commands.is_none()
    }

    fn check_buildable(&self, cursor: &Cursor) -> Result<()> {
        let Input { triple, bundle, .. } = &*cursor.input;
        if cursor.input.commands.is_some() {
            return self.permissions.need_commands("the build and run commands of a dynamic_config");
        }
        if !is_native(triple, &cursor.engine.hello.triple) {
            return Err(Error::unsupported(format!(
                "running code for {triple} is not supported on this machine"
            )));
        }
        let may_have_main =
            cursor.input.has_main || bundle.run.is_some() || cursor.input.untuned().next().is_some();
        if may_have_main { Ok(()) } else { Err(Error::unsupported("the benchmark has no main function")) }
    }

    fn build(
        &self,
        cursor: &Cursor,
        bitcode: &[u8],
        compile: fn(&Engine, &[u8]) -> Result<Vec<u8>>,
    ) -> Result<Executable> {
        let (engine, input) = (&*cursor.engine, &*cursor.input);
        if let Some(commands) = &input.commands {
            let folder = Scratch::new()?;
            let env = [("CC", engine.toolchain().tool("clang")?), ("IN", folder.write("out.bc", bitcode)?)];
            return Executable::from_commands(folder, commands, &env, input.bundle.clone(), self.policy);
        }

        // The link may need the user's own libraries, and the program may load them, so the sources stay.
        let is_alone = input.untuned().next().is_none()
            && input.bundle.link_flags.iter().all(|flag| flag.starts_with("-l"));
        let folder = if is_alone { Scratch::new()? } else { sources::unpack(&input.bundle)? };
        let mut objects = vec![Bytes::from(compile(engine, bitcode)?)];
        let files =
            Digest::of(input.bundle.files.iter().flat_map(|(path, contents)| [path.as_bytes(), contents]));
        for (unit, language) in input.untuned() {
            objects.push(self.untuned_object(engine, input, files, unit, language, &folder)?);
        }
        let write = |(index, object)| folder.write(format!("{index}.o"), object);
        let paths = objects.iter().enumerate().map(write).collect::<Result<Vec<PathBuf>>>()?;

        // IR does not say what language it came from, but its symbols do.
        let mentions =
            |object: &Bytes, symbol: &[u8]| object.windows(symbol.len()).any(|window| window == symbol);
        let is_cxx = objects
            .iter()
            .any(|object| [&b"\0_Z"[..], b"__cxa_", b"__gxx_"].iter().any(|s| mentions(object, s)));
        let link =
            engine.toolchain().command("clang")?.args(is_cxx.then_some("--driver-mode=g++")).args(paths);
        let mut link = link
            .args(&input.bundle.link_flags)
            .args(["-lm", "-o"])
            .arg(folder.path().join(PROGRAM))
            .within(&folder);
        if !is_alone {
            link = link.current_dir(sources::directory(&folder, &input.bundle.units[0]));
        }
        link.timeout(engine.settings.timeout).run()?;
        Ok(Executable::new(folder, input.bundle.clone(), self.policy))
    }

    fn untuned_object(
        &self,
        engine: &Engine,
        input: &Input,
        files: Digest,
        unit: &Unit,
        language: Language,
        folder: &Scratch,
    ) -> Result<Bytes> {
        let args = clang_input_args(&input.bundle, unit, language);
        self.objects.get_or_try(files.then(&unit.directory).then(Digest::of(&args)), || {
            let clang = engine
                .toolchain()
                .command("clang")?
                .args(args)
                .args(["-c", "-o"])
                .arg(folder.path().join("unit.o"));
            let clang = clang.within(folder).current_dir(sources::directory(folder, unit));
            clang.timeout(engine.settings.timeout).run().map_err(|error| error.context(&unit.source))?;
            let object = Bytes::from(folder.read("unit.o")?);
            Ok((object.clone(), object.len()))
        })
    }
}
