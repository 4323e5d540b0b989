//! Building a state into a program that runs here, and validating it.

use std::path::PathBuf;
use std::sync::Arc;

use bytes::Bytes;
use optgym_proto::bundle::Unit;
use optgym_proto::{Digest, Error, ErrorKind, Result, Value, Verdict};
use optgym_runtime::Permissions;
use optgym_runtime::cache::Cache;
use optgym_runtime::execution::{
    Executable, PROGRAM, Policy, Reference, Validation, brief, is_native, padding,
};
use optgym_runtime::process::{Scratch, kills};
use optgym_runtime::sources::{self, Language};

use super::contract;
use crate::actions::Action;
use crate::engine::Engine;
use crate::engine::cursor::Cursor;
use crate::engine::front_end::clang_input_args;
use crate::engine::input::Input;
use crate::worker::protocol::WorkerRequest;

/// What follows the objects in a link.
pub(crate) fn link_flags(input: &Input) -> impl Iterator<Item = &str> {
    let own = input.bundle.link_flags.iter().map(String::as_str);
    let is_fixed = input.traits.is_position_dependent && !own.clone().any(|flag| flag.ends_with("-pie"));
    is_fixed.then_some("-no-pie").into_iter().chain(own).chain(["-lm"])
}

/// What a program that counts writes in its working folder.
pub(crate) const RAW_PROFILE: &str = "default.profraw";
/// The same for one with probes. `reached.c` has this name too.
pub(crate) const REACHED_BLOCKS: &str = ".reached";

/// How a state is linked.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Variant {
    Plain,
    /// With clang's run-time library for profiles.
    Counting,
    /// With the function that probes call.
    Probed,
    /// With this many bytes before all the code.
    Shifted(usize),
}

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
    /// A module may not link until its `always_inline` functions are inlined. Then that is done here, as `clang -O0`
    /// does it. A few link only once they are optimised, and for those the stock build stands in for the start.
    pub fn executable(&self, cursor: &mut Cursor) -> Result<Arc<Executable>> {
        let may_not_compile = cursor.input.traits.lowering.is_some();
        let error = match self.exactly(cursor) {
            Err(error) if error.kind() == ErrorKind::CommandFailed => error,
            Err(error) if error.kind() == ErrorKind::Crashed && may_not_compile => error,
            other => return other,
        };
        let mut lowered = cursor.fork();
        if lowered
            .apply(&cursor.prelude().unwrap_or_else(|| Action::pipeline("always-inline", cursor.runner)))?
            && let Ok(executable) = self.exactly(&mut lowered)
        {
            return Ok(executable);
        }
        if cursor.actions().next().is_some() {
            return self.executable(&mut cursor.restarted()).and(Err(error));
        }
        match self.exactly(&mut contract::stock(cursor, cursor.input.stock_level())?) {
            Err(error) if error.kind() == ErrorKind::CommandFailed => Err(error
                .context("the benchmark does not build as a program")
                .with_kind(ErrorKind::Unsupported)),
            stock => stock,
        }
    }

    fn exactly(&self, cursor: &mut Cursor) -> Result<Arc<Executable>> {
        self.variant(cursor, Variant::Plain)
    }

    pub fn variant(&self, cursor: &mut Cursor, variant: Variant) -> Result<Arc<Executable>> {
        self.check_buildable(cursor)?;
        if variant != Variant::Plain && cursor.input.commands.is_some() {
            return Err(Error::unsupported(
                "a dynamic_config's build cannot be given a profile, probes or an offset",
            ));
        }
        let bitcode = cursor.bitcode()?;
        self.executables.get_or_try(
            cursor.key_of_code(&bitcode).then(format!("{variant:?}")),
            || match self.build(cursor, &bitcode, super::object_of, variant) {
                Ok(executable) => {
                    let weight = executable.weight();
                    Ok((Ok(Arc::new(executable)), weight))
                }
                Err(error) if error.kind() == ErrorKind::CommandFailed => Ok((Err(error), 4096)),
                Err(error) => Err(error),
            },
        )?
    }

    /// As [`executable`](Self::executable), for a program that may also be run.
    pub fn runnable(&self, cursor: &mut Cursor) -> Result<Arc<Executable>> {
        self.executable(cursor).and_then(|executable| executable.check_runnable().map(|()| executable))
    }

    /// As [`runnable`](Self::runnable), with the code moved by `offset` where the link is optgym's own.
    pub fn shifted(&self, cursor: &mut Cursor, offset: usize) -> Result<Arc<Executable>> {
        let plain = self.runnable(cursor)?;
        match (offset > 0).then(|| self.variant(cursor, Variant::Shifted(offset))) {
            Some(Err(error)) if matches!(error.kind(), ErrorKind::Unsupported | ErrorKind::CommandFailed) => {
                Ok(plain)
            }
            shifted => shifted.unwrap_or(Ok(plain)),
        }
    }

    /// Builds the state afresh, and returns the seconds that took.
    pub fn time_build(&self, cursor: &mut Cursor) -> Result<f64> {
        self.executable(cursor)?;
        let (bitcode, started) = (cursor.bitcode()?, std::time::Instant::now());
        self.build(cursor, &bitcode, super::compile, Variant::Plain).map(|_| started.elapsed().as_secs_f64())
    }

    /// Checks the contract of the state's object, and runs that object against the module as it was loaded.
    pub fn validate(&self, cursor: &mut Cursor) -> Result<Verdict> {
        let mut start = cursor.restarted();
        start.is_guarded = true;
        Candidate { programs: self, cursor, start }.verdict()
    }

    /// `Passed` if the program runs the module's code: with traps in place of that, it must go wrong.
    fn control(&self, cursor: &mut Cursor, reference: &Reference) -> Result<Verdict> {
        let mut build = || {
            let plan = cursor.ask(WorkerRequest::PlanForTraps)?;
            let bitcode = cursor.ask_a_copy(|reply| WorkerRequest::Abridge(plan.clone(), reply))?;
            self.build(cursor, &bitcode, super::compile, Variant::Plain)
        };
        let trapping = match build() {
            Err(error) if kills::was_killed(&error) => return Err(error),
            Err(error)
                if matches!(
                    error.kind(),
                    ErrorKind::CommandFailed | ErrorKind::Crashed | ErrorKind::Unsupported
                ) =>
            {
                let why = format!("nothing shows that the program runs the tuned code: {}", brief(&error));
                return Ok(Verdict::NotRun(why));
            }
            built => built?,
        };
        Ok(match reference.judge(&trapping)? {
            Verdict::Failed(_) => Verdict::Passed,
            Verdict::Passed => Verdict::NotRun(
                "the program never runs the tuned code: it does the same with traps in place of that".into(),
            ),
            other => other,
        })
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
        compile: fn(&Cursor, &[u8]) -> Result<Vec<u8>>,
        variant: Variant,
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
        let mut objects = vec![Bytes::from(compile(cursor, bitcode)?)];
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
        let (mut link, mut bundle) = (
            engine.toolchain().command("clang")?.args(is_cxx.then_some("--driver-mode=g++")),
            input.bundle.clone(),
        );
        match variant {
            Variant::Plain => {}
            Variant::Counting => {
                link = link.arg("-fprofile-generate");
                Arc::make_mut(&mut bundle).run.get_or_insert_default().outputs.push(RAW_PROFILE.into());
            }
            Variant::Probed => link = link.arg(folder.write("reached.c", include_str!("reached.c"))?),
            Variant::Shifted(bytes) => link = link.arg(folder.write("padding.s", padding(bytes))?),
        }
        let mut link = link
            .args(paths)
            .args(link_flags(input))
            .arg("-o")
            .arg(folder.path().join(PROGRAM))
            .within(&folder);
        if !is_alone {
            link = link.current_dir(sources::directory(&folder, &input.bundle.units[0]));
        }
        // The driver reports a linker that was killed just as one that found a fault, so a failure must repeat.
        let link = link.timeout(engine.settings.timeout);
        link.run().or_else(
            |error| if error.kind() == ErrorKind::CommandFailed { link.run() } else { Err(error) },
        )?;
        Ok(Executable::new(folder, bundle, self.policy))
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

/// A state that is being validated.
struct Candidate<'a> {
    programs: &'a Programs,
    cursor: &'a mut Cursor,
    /// The module as it was loaded.
    start: Cursor,
}

impl Validation for Candidate<'_> {
    const CANNOT_RUN: &'static [ErrorKind] =
        &[ErrorKind::Unsupported, ErrorKind::PermissionDenied, ErrorKind::ToolMissing];

    fn is_build_fault(error: &Error) -> bool {
        matches!(error.kind(), ErrorKind::CommandFailed | ErrorKind::Crashed) && !kills::was_killed(error)
    }

    fn contract(&mut self) -> Result<Verdict> {
        contract::verdict(self.cursor)
    }

    fn reference(&mut self) -> Result<Arc<Reference>> {
        let Self { programs, cursor, start } = self;
        programs.references.get_or_try(cursor.input.key, || {
            let reference = Reference::record(&*start.with_code(|start| programs.runnable(start))?)?;
            let weight = reference.weight();
            Ok((Arc::new(reference), weight))
        })
    }

    fn program(&mut self) -> Result<Arc<Executable>> {
        // What was asked for is what the user gets, so it must link as it is.
        let is_result = self.cursor.is_guarded || self.cursor.actions().next().is_some();
        if is_result { self.programs.exactly(self.cursor) } else { self.programs.executable(self.cursor) }
    }

    fn control(mut self, reference: &Reference) -> Result<Verdict> {
        if self.cursor.input.has_main {
            return Ok(Verdict::Passed);
        }
        let control = |start: &mut Cursor| self.programs.control(start, reference).map(Value::from);
        self.start.with_code(|start| start.cached("control", control))?.try_into()
    }
}
