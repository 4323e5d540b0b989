//! The code that an object was made from, and how it travels to the link: after the object's last byte.
//!
//! Linkers, `ar` and compiler caches carry such a trailer and do not read it. A tool that rewrites the object, such
//! as `objcopy` or `strip`, drops it, which is right, since the code no longer describes that object.

use std::io::{Read, Write};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use flate2::Compression;
use object::read::archive::ArchiveFile;
use optgym_proto::{Digest, Error, Result};
use optgym_service::envs::building::BackEnd;
use optgym_service::process::Command;
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use super::image::{WASM_MAGIC, is_elf};
use crate::benchmark::compiler::Compiler;
use crate::benchmark::flags::{FOR_LINK, Word, level, listed, value_of, whole};
use crate::benchmark::paths;

/// Its last byte is the version of what it follows. An object with another is left as it is.
const MARK: &[u8; 8] = b"optgym\0\x01";
/// The object's digest, its length, the trailer's own length, and the mark.
const FOOTER: usize = 32 + 8 + 8 + MARK.len();
pub const BITCODE_MAGIC: &[u8] = b"BC\xc0\xde";
/// A build sets no limits on its tools, so this is only against one that never ends.
pub const TOOL_LIMIT: Duration = Duration::from_secs(24 * 3600);

// In these lists a `*` ends a prefix.

/// They say what to make and where, or have the compiler write a file beside it.
const OUTPUTS: &str = "-o* -c -x* -M* -Wp,-M* -Wa,-a* -save-temps* -fdump-* -fopt-info* -aux-info -dumpbase* -dumpdir \
    --serialize-diagnostics -ftime-* -fcallgraph-info* -v -H -C -CC";
/// The preprocessor has done their work.
const PREPROCESSING: &str = "-D* -U* -include* -imacros* -Wp,* -Xpreprocessor -finput-charset=*";
/// What they add to an object, or write about it, would not fit code that is compiled again.
const OBSTACLES: &str = "-fsanitize=* --coverage -ftest-coverage -fprofile-arcs -fprofile-generate* -fprofile-use* \
    -fprofile-instr-* -fauto-profile* -pg -gsplit-dwarf* -fstack-usage -fplugin* -fpass-plugin* -flive-patching* \
    -fmodules* -emit-llvm -fembed-bitcode*";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Family {
    Clang,
    Gcc,
    Cargo,
}

impl std::fmt::Display for Family {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(match self {
            Self::Clang => "clang",
            Self::Gcc => "GCC",
            Self::Cargo => "cargo",
        })
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub enum Form {
    /// clang's IR before any pass.
    Bitcode(BackEnd),
    /// Preprocessed source, in a language as `-x` names it.
    Preprocessed(String),
}

/// One source, as its command compiled it.
#[derive(Clone, Serialize, Deserialize)]
pub struct Unit {
    /// The recipe that asked for it, which a link far from the sources could not find otherwise.
    pub recipe: PathBuf,
    pub source: PathBuf,
    pub family: Family,
    pub compiler: PathBuf,
    pub directory: PathBuf,
    /// Those that still matter once it is preprocessed.
    pub flags: Vec<String>,
    pub level: String,
    pub is_lto: bool,
    pub form: Form,
    /// Compressed.
    code: Arc<ByteBuf>,
}

/// A command that compiles, as far as making its units goes.
pub struct Compiling<'a> {
    pub compiler: &'a Path,
    pub directory: &'a Path,
    pub words: &'a [Word],
    pub family: Family,
}

/// A file that a command compiles.
#[derive(Clone, Debug)]
pub struct Source {
    /// Of its word in the command.
    pub position: usize,
    pub path: String,
    /// What `-x` says of it, if anything.
    pub language: Option<String>,
}

/// The files that a command compiles or assembles.
pub fn sources(words: &[Word]) -> Vec<Source> {
    let (mut sources, mut language) = (Vec::new(), None);
    for (position, word) in words.iter().enumerate() {
        if let Some(name) = value_of(word, "-x") {
            language = Some(name.to_owned()).filter(|name| name != "none");
        } else if !word.0.starts_with('-')
            && (language.is_some()
                || paths::is_c_family(&word.0)
                || matches!(&*paths::extension(&word.0), "s" | "sx" | "ll"))
        {
            sources.push(Source { position, path: word.0.clone(), language: language.clone() });
        }
    }
    sources
}

/// A command's flags for compiling any one of its sources to a file that the caller names.
pub fn compile_flags(words: &[Word]) -> impl Iterator<Item = &Word> {
    words.iter().filter(|(flag, _)| {
        flag.starts_with('-') && !listed(OUTPUTS, flag) && !listed(FOR_LINK, flag) && flag != "-shared"
    })
}

/// Whether the last of these flags that speaks of LTO turns it on.
pub fn asks_for_lto<'a>(flags: impl DoubleEndedIterator<Item = &'a String>) -> bool {
    flags.rev().find(|flag| listed("-flto -flto=* -fno-lto", flag)).is_some_and(|flag| flag != "-fno-lto")
}

impl Source {
    /// Its words for a command of its own.
    pub fn words(&self) -> Vec<String> {
        self.language
            .iter()
            .flat_map(|name| ["-x".to_owned(), name.clone()])
            .chain([self.path.clone()])
            .collect()
    }

    pub fn is_c_family(&self) -> bool {
        self.language.as_deref().map_or(
            paths::is_c_family(&self.path) && !paths::extension(&self.path).starts_with('i'),
            |name| matches!(name, "c" | "c++"),
        )
    }
}

impl Compiling<'_> {
    pub fn level(&self) -> &str {
        level(self.words).unwrap_or("-O0")
    }

    /// clang's units are bitcode, unless the choices are to be flags alone. An error says why it can have none.
    pub fn unit(&self, source: &Source, recipe: &Path, is_for_flags: bool) -> Result<Unit> {
        if let Some((flag, _)) = self.words.iter().find(|(flag, _)| listed(OBSTACLES, flag)) {
            return Err(Error::unsupported(format!("no recipe can be applied with {flag}")));
        } else if matches!(self.level(), "-O0" | "-Og") {
            return Err(Error::unsupported(
                "no recipe can be applied to a debug build, with -O0, -Og or no -O",
            ));
        }
        let words: Vec<_> = compile_flags(self.words).flat_map(whole).chain(source.words()).collect();
        let (form, code) = if self.family == Family::Clang && !is_for_flags {
            let (back_end, bitcode) = BackEnd::with_bitcode(self.compiler, self.directory, &words)?;
            (Form::Bitcode(back_end), bitcode)
        } else {
            let code = tool(self.compiler, self.directory).args(words).args(["-w", "-E"]).run()?.stdout;
            (
                Form::Preprocessed(if self.is_cxx(source) { "c++-cpp-output" } else { "cpp-output" }.into()),
                code,
            )
        };
        let flags: Vec<_> = compile_flags(self.words)
            .filter(|(flag, _)| !listed(PREPROCESSING, flag))
            .flat_map(whole)
            .collect();
        let mut packed = flate2::write::DeflateEncoder::new(Vec::new(), Compression::fast());
        let packed =
            packed.write_all(&code).and_then(|()| packed.finish()).expect("a vector takes any write");
        let path = self.directory.join(&source.path);
        Ok(Unit {
            recipe: recipe.into(),
            source: path.canonicalize().map_err(|error| Error::io(path.display(), error))?,
            family: self.family,
            compiler: self.compiler.into(),
            directory: self.directory.into(),
            level: self.level().into(),
            is_lto: if let Form::Bitcode(back_end) = &form {
                back_end.is_lto
            } else {
                asks_for_lto(flags.iter())
            },
            flags,
            form,
            code: Arc::new(packed.into()),
        })
    }

    fn is_cxx(&self, source: &Source) -> bool {
        let is_cxx_driver = self.compiler.file_name().unwrap_or_default().to_string_lossy().contains("++");
        source.language.as_ref().map_or(is_cxx_driver || !source.path.ends_with(".c"), |name| name == "c++")
    }
}

impl Family {
    /// To ask clang costs as much as to compile a small file, so a compiler is asked only if its name does not say.
    pub fn of(compiler: &Path) -> Result<Option<Self>> {
        let name = compiler.file_name().unwrap_or_default().to_string_lossy();
        let is_clang = match () {
            () if name.contains("clang") => Some(true),
            () if name.contains("gcc") || name.contains("g++") => Some(false),
            () => Compiler::At(compiler.into()).identity()?.map(|identity| identity.is_clang),
        };
        Ok(is_clang.map(|is_clang| if is_clang { Self::Clang } else { Self::Gcc }))
    }
}

/// A build's compiler, in the build's folder if that is still there. A compiler cache behind its name would only
/// fill up with trials.
pub fn tool(program: &Path, directory: &Path) -> Command {
    let directory = if directory.is_dir() { directory } else { Path::new("/") };
    Command::new(program)
        .current_dir(directory)
        .timeout(TOOL_LIMIT)
        .memory_limit(None)
        .env("CCACHE_DISABLE", "1")
}

impl Unit {
    pub fn code(&self) -> Result<Vec<u8>> {
        let mut code = Vec::new();
        let read = flate2::read::DeflateDecoder::new(&self.code[..]).read_to_end(&mut code);
        read.map(|_| code).map_err(|error| Error::io(format!("the code of {}", self.source.display()), error))
    }

    /// A measure of how much code it has.
    pub fn weight(&self) -> usize {
        self.code.len()
    }

    /// What to append to `object`, which must be ELF, bitcode or WebAssembly.
    pub fn trailer(&self, object: &[u8]) -> Result<Vec<u8>> {
        let unit = postcard::to_stdvec(self).map_err(|_| Error::unsupported("its path is not UTF-8"))?;
        // Bitcode is made of whole words, and an archive would put a byte after an odd length.
        let room = (unit.len() + FOOTER).next_multiple_of(4);
        let mut trailer = match object {
            _ if is_elf(object) => vec![0; object.len() % 2],
            // A block of an unknown kind, which readers skip: its id, 99, and its length in words.
            _ if object.starts_with(BITCODE_MAGIC) => {
                [1 | 99 << 2 | 2 << 10, room as u32 / 4].map(u32::to_le_bytes).concat()
            }
            // A custom section, by a name that the linker does not copy to its output.
            _ if object.starts_with(WASM_MAGIC) => {
                let name = b"\x08.llvmcmd";
                let length = (0..5)
                    .map(|at| ((name.len() + room) >> (7 * at)) as u8 & 0x7f | if at < 4 { 0x80 } else { 0 });
                [0].into_iter().chain(length).chain(*name).collect()
            }
            _ => return Err(Error::unsupported("its object is not ELF, bitcode or WebAssembly")),
        };
        let start = trailer.len();
        trailer.extend(unit);
        trailer.resize(start + room - FOOTER, 0);
        trailer.extend(Digest::of([object]).as_ref());
        trailer.extend([object.len(), room].map(|length| (length as u64).to_le_bytes()).concat());
        trailer.extend(MARK);
        Ok(trailer)
    }

    /// The object as its compiler wrote it, and its unit if it has one.
    pub fn detach(file: &[u8]) -> (&[u8], Option<Self>) {
        let detached = || {
            let (digest, lengths) = file.last_chunk::<FOOTER>()?.strip_suffix(MARK)?.split_at(32);
            let length = |at: usize| usize::try_from(u64::from_le_bytes(*lengths[at..].first_chunk()?)).ok();
            let object = file.get(..length(0)?).filter(|object| Digest::of([object]).as_ref() == digest)?;
            Some((object, Some(postcard::from_bytes(&file[file.len().checked_sub(length(8)?)?..]).ok()?)))
        };
        detached().unwrap_or((file, None))
    }

    /// The recipe that an object names, or the last member of an archive.
    pub fn recipe_in(path: &Path) -> Option<PathBuf> {
        let file = std::fs::read(Some(path).filter(|path| Self::may_be_in(path))?).ok()?;
        let last = ArchiveFile::parse(&*file)
            .ok()
            .and_then(|archive| archive.members().last()?.ok()?.data(&*file).ok());
        Some(Self::detach(last.unwrap_or(&file)).1?.recipe)
    }

    /// Whether a file ends as an object with a unit does, or an archive whose last member is one.
    pub fn may_be_in(path: &Path) -> bool {
        let mut end = [0; MARK.len() + 1];
        let read =
            |file: std::fs::File| file.read_exact_at(&mut end, file.metadata()?.len().saturating_sub(9));
        path.is_file()
            && std::fs::File::open(path).and_then(read).is_ok()
            && (end.starts_with(MARK) || end.ends_with(MARK))
    }
}
