//! The command that links an artifact, with private copies of the objects that it reads.

mod archives;
mod binding;
mod contract;
mod reading;
mod script;

use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use optgym_proto::{Error, Result};
use optgym_service::process::{Command, Output, Scratch};
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

pub use self::contract::Contract;
pub use self::reading::{Linking, output_of};
use super::image::elf::{self, Definition};
use super::unit::{Unit, tool};

pub type Object = Arc<ByteBuf>;

/// An object that the link reads, by itself or from an archive.
#[derive(Serialize, Deserialize)]
pub struct Input {
    /// Its file's name.
    pub name: String,
    /// Where the build has it, if that is a file of its own.
    pub path: Option<PathBuf>,
    /// As the compiler wrote it.
    pub object: Object,
    /// There is none for an object that must stay as it is.
    pub unit: Option<Unit>,
    #[serde(skip)]
    contents: OnceLock<(Vec<String>, Vec<Definition>)>,
}

impl Input {
    /// Its object's sections and definitions, as [`elf::contents`] gives them.
    fn contents(&self) -> &(Vec<String>, Vec<Definition>) {
        self.contents.get_or_init(|| elf::contents(&self.object))
    }
}

#[derive(Clone, Serialize, Deserialize)]
enum Arg {
    /// A flag of the driver's with its value, or a file that stays where it is.
    Driver(Vec<String>),
    /// A word that the driver passes on.
    Linker(String),
    /// A position in [`Link::inputs`].
    Input(usize),
    /// The words that strip the artifact, or have the linker write another file. A trial goes without them.
    OnlyInBuild(Vec<String>),
}

#[derive(Serialize, Deserialize)]
pub struct Link {
    pub compiler: PathBuf,
    directory: PathBuf,
    /// From `directory`, as the command has it.
    output: String,
    args: Vec<Arg>,
    pub inputs: Vec<Input>,
    /// Whether any of those is from an archive.
    pub has_members: bool,
    /// Every word of its linker scripts.
    script: Vec<String>,
    /// What a trial of the stock objects gives, which has symbols.
    pub stock: ByteBuf,
    /// The sources that had units, and why each lost its own.
    pub left_alone: Vec<(PathBuf, String)>,
    #[serde(skip)]
    copies: OnceLock<Result<Scratch>>,
}

/// What to link in the place of some inputs, and with what more flags.
#[derive(Clone, Default)]
pub struct Replacement {
    /// By position in [`Link::inputs`]. With no objects, the input is left out.
    pub objects: std::collections::BTreeMap<usize, Vec<Object>>,
    pub flags: Vec<String>,
    /// Bytes that come before all the code, and so move it.
    pub padding: usize,
}

impl Replacement {
    pub fn with_flags(&self, more: impl IntoIterator<Item = impl Into<String>>) -> Self {
        let flags = self.flags.iter().cloned().chain(more.into_iter().map(Into::into)).collect();
        Self { flags, ..self.clone() }
    }
}

/// A link that has run in a folder of its own.
pub struct Trial {
    folder: Scratch,
    name: String,
    pub printed: Vec<u8>,
}

impl Trial {
    /// What it wrote to its output's name with `suffix`.
    pub fn read(&self, suffix: &str) -> Result<Vec<u8>> {
        self.folder.read(format!("{}{suffix}", self.name))
    }
}

impl Link {
    pub fn output(&self) -> PathBuf {
        self.directory.join(&self.output)
    }

    /// Each input that can be compiled again, by its position.
    pub fn units(&self) -> impl Iterator<Item = (usize, &Unit)> {
        self.inputs.iter().enumerate().filter_map(|(at, input)| Some((at, input.unit.as_ref()?)))
    }

    /// Takes the unit from each input for which `why` has a reason, and then from each that defines what the link takes
    /// from elsewhere.
    pub fn leave_alone(&mut self, why: impl FnMut(&Unit) -> Option<String>) {
        self.take_units(why);
        while let Some(found) = Some(binding::overridden(self)).filter(|found| !found.is_empty()) {
            let why = |name| format!("it defines {name}, which the link binds to something else");
            self.take_units(|unit| found.get(&unit.source).map(why));
        }
    }

    fn take_units(&mut self, mut why: impl FnMut(&Unit) -> Option<String>) {
        for input in &mut self.inputs {
            let reason = input.unit.as_ref().and_then(&mut why);
            self.left_alone.extend(reason.and_then(|reason| Some((input.unit.take()?.source, reason))));
        }
    }

    /// Its flags, and those that it passes to the linker.
    pub fn flags(&self) -> impl DoubleEndedIterator<Item = &String> {
        self.args.iter().flat_map(|arg| match arg {
            Arg::Driver(words) | Arg::OnlyInBuild(words) => words.as_slice(),
            Arg::Linker(word) => std::slice::from_ref(word),
            Arg::Input(_) => &[],
        })
    }

    pub fn has(&self, flag: &str) -> bool {
        self.flags().any(|each| each == flag)
    }

    pub fn has_script(&self) -> bool {
        !self.script.is_empty()
    }

    /// Links in a private folder, and keeps the symbols.
    pub fn trial(&self, replacement: &Replacement) -> Result<Trial> {
        let (folder, name) = (Scratch::new()?, Path::new(&self.output).file_name().unwrap_or_default());
        let command = self.command(replacement, &folder, false)?.env("TMPDIR", folder.path());
        let printed = command.arg("-o").arg(folder.path().join(name)).run()?.stdout;
        Ok(Trial { folder, name: name.to_string_lossy().into_owned(), printed })
    }

    /// Links as the build does, to its output.
    pub fn run(&self, replacement: &Replacement) -> Result<Output> {
        let folder = Scratch::new()?;
        self.command(replacement, &folder, true)?.args(["-o", &self.output]).run()
    }

    fn command(&self, replacement: &Replacement, folder: &Scratch, is_in_build: bool) -> Result<Command> {
        let mut command = tool(&self.compiler, &self.directory);
        if replacement.padding > 0 {
            let padding = optgym_service::execution::padding(replacement.padding);
            command = command.arg(folder.write("padding.s", padding)?);
        }
        for arg in &self.args {
            command = match arg {
                Arg::Driver(words) => command.args(words),
                Arg::Linker(word) => command.args(["-Xlinker", word]),
                Arg::OnlyInBuild(words) if is_in_build => command.args(words),
                // Some flags are allowed only with no debug information.
                Arg::OnlyInBuild(words) => command.args(
                    words
                        .iter()
                        .any(|word| word == "-s" || word == "--strip-all")
                        .then_some("-Wl,--strip-debug"),
                ),
                &Arg::Input(at) => {
                    command.args(match (replacement.objects.get(&at), &self.inputs[at].path) {
                        (Some(objects), _) => {
                            let write = |(part, object): (usize, &Object)| {
                                folder.write(self.file_name(at, part), &***object)
                            };
                            objects.iter().enumerate().map(write).collect::<Result<_>>()?
                        }
                        (None, Some(path)) if is_in_build => vec![path.clone()],
                        (None, _) => vec![self.copies()?.path().join(self.file_name(at, 0))],
                    })
                }
            };
        }
        // Its flags for compiling have no source now, and GCC takes no notice of this one.
        Ok(command.arg("-Wno-unused-command-line-argument").args(&replacement.flags))
    }

    /// It keeps the input's name, for the linker's messages and its map.
    fn file_name(&self, at: usize, part: usize) -> String {
        format!("{at}.{part}/{}.o", self.inputs[at].name.strip_suffix(".o").unwrap_or(&self.inputs[at].name))
    }

    fn copies(&self) -> Result<&Scratch> {
        let copy = || {
            let folder = Scratch::new()?;
            for (at, input) in self.inputs.iter().enumerate() {
                folder.write(self.file_name(at, 0), &**input.object)?;
            }
            Ok(folder)
        };
        self.copies.get_or_init(copy).as_ref().map_err(Error::clone)
    }
}
