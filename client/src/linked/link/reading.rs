//! From a command that links to a [`Link`].

use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use optgym_proto::{Error, Result};
use optgym_service::process::Scratch;
use serde_bytes::ByteBuf;

use super::{Arg, Input, Link, Replacement, archives, script};
use crate::benchmark::flags::{Word, listed, output, whole};
use crate::benchmark::paths;
use crate::linked::image::{WASM_MAGIC, is_elf};
use crate::linked::unit::{self, BITCODE_MAGIC, Source, Unit, tool};

// In these lists a `*` ends a prefix.

/// The linker's flags that name another file to write. Each may have its value in the next word.
const SIDE_FILES: &str = "-Map --Map --dependency-file --out-implib --why-extract --print-archive-stats --reproduce \
    --thinlto-cache-dir --lto-obj-path --print-symbol-order --time-trace-file";
const STRIPPING: &str = "-s --strip-all -save-temps* --save-temps* -M --print-map";
/// They are for compiling, and write beside the output.
const DEPENDENCIES: &str = "-MD -MMD -MP -MF* -MT* -MQ* -MJ* -Wp,-M*";

/// What a command that links writes.
pub fn output_of(words: &[Word]) -> &str {
    output(words).unwrap_or("a.out")
}

/// A command that links, and may compile too.
pub struct Linking<'a> {
    pub compiler: &'a Path,
    pub directory: &'a Path,
    pub words: &'a [Word],
}

impl Linking<'_> {
    /// Whether it writes files about its sources, which only the command as it was given does.
    pub fn writes_dependencies(&self) -> bool {
        !unit::sources(self.words).is_empty() && self.words.iter().any(|(flag, _)| listed(DEPENDENCIES, flag))
    }

    /// Compiles its sources, finds its objects, and links those in private. `unit_of` gives a source's unit, if it is
    /// to have one. The second result is what the compiler said of the sources.
    pub fn read(&self, unit_of: impl Fn(&Source) -> Option<Unit> + Sync) -> Result<(Link, Vec<u8>)> {
        let (sources, mut messages) = (unit::sources(self.words), Vec::new());
        let mut link = Link {
            compiler: self.compiler.into(),
            directory: self.directory.into(),
            output: output_of(self.words).into(),
            args: Vec::new(),
            inputs: Vec::new(),
            has_members: false,
            script: script::words(self.words, self.directory),
            stock: ByteBuf::new(),
            left_alone: Vec::new(),
            copies: OnceLock::new(),
        };
        for (position, word) in self.words.iter().enumerate() {
            if let Some(source) = sources.iter().find(|source| source.position == position) {
                let (compiled, unit) = crate::threads::both(|| self.compile(source), || unit_of(source));
                let (object, said) = compiled?;
                messages.extend(said);
                let name = Path::new(&source.path).file_stem().unwrap_or_default().to_string_lossy();
                link.args.push(Arg::Input(link.inputs.len()));
                link.inputs.push(Input { unit, ..Input::new(&name, None, &object) });
            } else if let Some(pieces) = word.0.strip_prefix("-Wl,") {
                pieces.split(',').for_each(|piece| link.add_linker_word(piece));
            } else if let ("-Xlinker", Some(piece)) = (&*word.0, &word.1) {
                link.add_linker_word(piece);
            } else if listed(STRIPPING, &word.0) {
                link.args.push(Arg::OnlyInBuild(whole(word).collect()));
            } else if !listed("-o* -x*", &word.0) && !listed(DEPENDENCIES, &word.0) {
                let arg = link.take_in(&word.0).unwrap_or(Arg::Driver(whole(word).collect()));
                link.args.push(arg);
            }
        }

        let traced = Replacement::default().with_flags(["-Wl,-t,-t"]);
        // A program that no longer fits its memory may fit once it is tuned.
        let even_so = |error| link.trial(&traced.with_flags(["-Wl,--noinhibit-exec"])).map_err(|_| error);
        let trial = link.trial(&traced).or_else(even_so)?;
        link.stock = trial.read("")?.into();
        archives::take_members(&mut link, &String::from_utf8_lossy(&trial.printed));
        link.copies = OnceLock::new();
        link.leave_alone(|_| None);
        Ok((link, messages))
    }

    /// The stock object of a source, and the compiler's messages.
    fn compile(&self, source: &Source) -> Result<(Vec<u8>, Vec<u8>)> {
        let (folder, flags) = (Scratch::new()?, unit::compile_flags(self.words).flat_map(whole));
        let command =
            tool(self.compiler, self.directory).args(flags).arg("-Wno-unused-command-line-argument");
        let said =
            command.arg("-c").args(source.words()).arg("-o").arg(folder.path().join("out.o")).run()?.stderr;
        Ok((folder.read("out.o")?, said))
    }
}

pub(super) const NAMED_BY_SCRIPT: &str = "the linker script places its object by name";

impl Link {
    fn add_linker_word(&mut self, word: &str) {
        let names_side_file = |word: &str| listed(SIDE_FILES, word.split('=').next().unwrap_or_default());
        let passed_on = ["-Xlinker".to_owned(), word.to_owned()];
        let arg = match self.args.last_mut() {
            Some(Arg::OnlyInBuild(words)) if words.len() == 2 && listed(SIDE_FILES, &words[1]) => {
                return words.extend(passed_on);
            }
            _ if names_side_file(word) || listed(STRIPPING, word) => Arg::OnlyInBuild(passed_on.into()),
            // Any other object may be a flag's value, as for `--just-symbols`.
            _ if Unit::may_be_in(&self.directory.join(word)) => {
                self.take_in(word).unwrap_or(Arg::Linker(word.into()))
            }
            _ => Arg::Linker(word.into()),
        };
        self.args.push(arg);
    }

    /// Makes an input of the file that `word` names, if that is an object and may be moved.
    fn take_in(&mut self, word: &str) -> Option<Arg> {
        let path = self.directory.join(word);
        let is_library = matches!(&*paths::extension(word), "a" | "so") || word.contains(".so.");
        let file = std::fs::read(
            Some(&path).filter(|path| !word.starts_with('-') && !is_library && path.is_file())?,
        )
        .ok()?;
        if !is_object(&file) {
            return None;
        } else if script::names_file(&self.script, &[word]) {
            self.left_alone.extend(Unit::detach(&file).1.map(|unit| (unit.source, NAMED_BY_SCRIPT.into())));
            return None;
        }
        self.inputs.push(Input::new(word, Some(path), &file));
        Some(Arg::Input(self.inputs.len() - 1))
    }

    /// Its form in a file, for the search that the build runs under.
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        postcard::to_stdvec(self).map_err(|_| Error::unsupported("the link has a path that is not UTF-8"))
    }

    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        postcard::from_bytes(bytes)
            .map_err(|_| Error::invalid("the build's `optgym cc` is of another version"))
    }
}

impl Input {
    pub(super) fn new(name: &str, path: Option<PathBuf>, file: &[u8]) -> Self {
        let (object, unit) = Unit::detach(file);
        let name = Path::new(name).file_name().unwrap_or_default().to_string_lossy().into_owned();
        Self { name, path, object: Arc::new(object.to_vec().into()), unit, contents: OnceLock::new() }
    }
}

fn is_object(file: &[u8]) -> bool {
    // An ELF file's type is at byte 16, in either order of bytes.
    let is_relocatable = is_elf(file) && matches!(file.get(16..18), Some([1, 0] | [0, 1]));
    is_relocatable || file.starts_with(BITCODE_MAGIC) || file.starts_with(WASM_MAGIC)
}
