//! A benchmark laid out for GCC, and the arguments that compile each of its units.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use optgym_proto::bundle::{Bundle, Unit};
use optgym_proto::{Digest, Error, Program, Result};
use optgym_runtime::process::{Scratch, shell_line};
use optgym_runtime::sources::{self, Language};

use super::lto;
use super::space::Flags;
use super::toolchain::{Invocation, Toolchain};

/// Combines the objects of several units into one.
const COMBINE: [&str; 2] = ["-r", "-nostdlib"];

pub(super) struct Input {
    pub key: Digest,
    pub bundle: Arc<Bundle>,
    /// The units that the choices apply to. There is at least one.
    pub tuned: Vec<Source>,
    /// The units that are only linked in.
    pub fixed: Vec<Source>,
    /// The root of the bundle's files, which GCC only reads.
    root: PathBuf,
    _folder: Scratch,
}

pub(super) struct Source {
    pub unit: Unit,
    pub language: Language,
    /// Whether its compiler optimises at link time unasked.
    defaults_to_lto: bool,
}

impl Source {
    /// Its arguments, up to but without those for what to produce.
    pub fn args(&self, flags: &Flags) -> Vec<String> {
        let own = self.unit.flags.iter().filter(|flag| !flag.starts_with("-O"));
        let mut args: Vec<String> = flags.before.iter().chain(own).chain(&flags.after).cloned().collect();
        if self.defaults_to_lto || args.iter().any(|flag| lto::may_be_asked_by(flag)) {
            args.push(lto::OFF.into());
        }
        let stated = match (self.language, self.unit.source.rsplit('.').next()) {
            (Language::Assembly, _)
            | (Language::C, Some("c"))
            | (Language::Cxx, Some("cc" | "cpp" | "cxx")) => None,
            (Language::C, _) => Some("-xc"),
            _ => Some("-xc++"),
        };
        args.extend(stated.into_iter().chain(["-w"]).map(String::from));
        args
    }

    /// The flag that keeps the folder `root` out of debugging information, if there is to be any.
    fn anonymous(&self, root: &str) -> Option<String> {
        self.unit
            .flags
            .iter()
            .any(|flag| flag.starts_with("-g"))
            .then(|| format!("-fdebug-prefix-map={root}=."))
    }
}

impl Input {
    pub fn key(program: &Program) -> Digest {
        // Plain bytes take their language and their file's name from the URI.
        let is_bundle = program.contents().is_some_and(|bytes| Bundle::is_encoded(bytes));
        program.digest().then(if is_bundle { "" } else { program.name() })
    }

    pub fn load(gcc: &Toolchain, program: &Program, timeout: Duration) -> Result<Self> {
        let bundle = sources::bundle_of(program, "c")?;
        let architecture = |triple: &str| triple.split('-').next().map(str::to_owned);
        if let Some(target) = bundle.target.as_ref().filter(|t| architecture(t) != architecture(&gcc.target))
        {
            return Err(Error::unsupported(format!(
                "{} is for {target}, and {} compiles for {}; name a cross compiler with the option gcc",
                program.name(),
                gcc.name,
                gcc.target
            )));
        }

        let (folder, bundle) = (sources::unpack(&bundle)?, Arc::new(bundle));
        let (key, root) = (Self::key(program), folder.path().join("src"));
        let mut input =
            Self { key, bundle: bundle.clone(), tuned: vec![], fixed: vec![], root, _folder: folder };
        for unit in &bundle.units {
            let (language, defaults_to_lto) = (Language::of(&bundle, unit)?, gcc.defaults_to_lto);
            let mut source = Source { unit: unit.clone(), language, defaults_to_lto };
            match source.language {
                Language::IrText | Language::Bitcode => {
                    let message = format!("{}: GCC compiles C and C++, and this is LLVM IR", unit.source);
                    return Err(Error::invalid_benchmark(message));
                }
                Language::CapitalC => {
                    source.language = Language::C;
                    let scratch = Scratch::new()?;
                    let invocation = input.invocation(
                        &source,
                        &Flags::default(),
                        &["-fsyntax-only".into()],
                        &scratch,
                        timeout,
                    );
                    source.language = if gcc.run(&invocation).is_ok() { Language::C } else { Language::Cxx };
                }
                _ => {}
            }
            let is_fixed = unit.fixed || source.language == Language::Assembly;
            if is_fixed { &mut input.fixed } else { &mut input.tuned }.push(source);
        }
        if input.tuned.is_empty() {
            return Err(Error::invalid_benchmark(format!("{} has no C or C++ to tune", program.name())));
        }
        Ok(input)
    }

    /// What it should count as in a cache. The floor bounds the number of folders.
    pub fn weight(&self) -> usize {
        self.bundle.files.values().map(|contents| contents.len()).sum::<usize>() + (4 << 20)
    }

    /// The invocation that compiles `source`. `product` says to what, and where.
    pub fn invocation<'a>(
        &'a self,
        source: &'a Source,
        flags: &Flags,
        product: &[String],
        scratch: &'a Scratch,
        timeout: Duration,
    ) -> Invocation<'a> {
        let mut args = source.args(flags);
        args.extend(source.anonymous(&self.root.to_string_lossy()));
        args.extend(product.iter().cloned().chain([sources::argument(&source.unit)]));
        Invocation { args, scratch, sources: Some((&self.root, &source.unit.directory)), timeout }
    }

    /// An invocation that runs where the link's flags expect.
    pub fn link_invocation<'a>(
        &'a self,
        args: Vec<String>,
        scratch: &'a Scratch,
        timeout: Duration,
    ) -> Invocation<'a> {
        Invocation { args, scratch, sources: Some((&self.root, &self.bundle.units[0].directory)), timeout }
    }

    /// The arguments that combine objects, but for their names. The linker must be told of `-m32` and its like.
    pub fn combining_args(&self) -> Vec<String> {
        let machine = self.tuned[0].unit.flags.iter().filter(|flag| flag.starts_with("-m"));
        machine.cloned().chain(COMBINE.map(String::from)).collect()
    }

    /// A shell command that runs in the folder that holds the benchmark's files, and leaves `tuned.o` there.
    pub fn command_line(&self, gcc: &Toolchain, flags: &Flags) -> String {
        let objects: Vec<_> = match self.tuned.len() {
            1 => vec!["tuned.o".into()],
            count => (0..count).map(|at| format!("tuned-{at}.o")).collect(),
        };
        let compile = |(source, object): (&Source, &String)| {
            let up = "../".repeat(source.unit.directory.split_terminator('/').count());
            gcc.shown(&source.unit.directory, |root| {
                let anonymous = source.anonymous(root).map(|flag| format!(" {flag}")).unwrap_or_default();
                let (args, file) =
                    (shell_line(source.args(flags)), shell_line([sources::argument(&source.unit)]));
                format!("{args}{anonymous} -c {file} -o {up}{object}")
            })
        };
        let mut commands: Vec<_> = self.tuned.iter().zip(&objects).map(compile).collect();
        if objects.len() > 1 {
            let (args, objects) = (shell_line(self.combining_args()), objects.join(" "));
            commands.push(gcc.shown("", |_| format!("{args} {objects} -o tuned.o")));
        }
        commands.join(" && ")
    }
}
