//! Asking an installed compiler what a command means.
//!
//! A compiler is only queried, and is never given a flag that loads or runs anything. Where there is none, each
//! question has no answer, and its caller does without.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use optgym_proto::{ErrorKind, Exit, Result};
use optgym_service::lock;
use optgym_service::process::{Command, Output};

use super::flags::{Word, listed, whole};

const MAX_ANSWERS: usize = 256;
/// The flags that can change what the preprocessor reads or defines. A `*` ends a prefix.
const FOR_QUERIES: &str = "-D* -U* -I* -i* -x* -m* -f* -std=* --std=* -stdlib=* -ansi -undef -pthread -nostdinc* \
    -nostdlibinc --sysroot* --gcc-toolchain* --target=*";
/// Those among them that load code or write files.
const NOT_FOR_QUERIES: &str = "-mllvm* -mmlir* -module* -fplugin* -fpass-plugin* -iplugindir* -fmodule* -fdump-* \
    -fdeps-* -fopt-info* -fcrash-* -fproc-stat-*";

type Question = (PathBuf, Vec<String>);
/// Answers that depend on the compiler alone.
static ANSWERS: Mutex<BTreeMap<Question, Option<Arc<Output>>>> = Mutex::new(BTreeMap::new());

/// A compiler that may be installed.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) enum Compiler {
    /// The clang of the LLVM that optgym uses, or without that feature the one on the path.
    Clang,
    /// A program, by its path or its name.
    At(PathBuf),
    /// One that is not to be asked.
    #[default]
    Unknown,
}

/// What a compiler says that it is.
pub(crate) struct Identity {
    pub is_clang: bool,
    pub target: String,
}

impl Compiler {
    /// The program that a command in the folder `base` starts with. It is asked only if it has a compiler's name.
    pub(super) fn named(word: &str, base: &Path) -> Self {
        match is_compiler(Path::new(word)) {
            true => Self::At(if word.contains('/') { base.join(word) } else { word.into() }),
            false => Self::Unknown,
        }
    }

    fn program(&self) -> Option<PathBuf> {
        match self {
            #[cfg(feature = "llvm")]
            Self::Clang => optgym_service::envs::building::find_clang(None, "clang").ok(),
            #[cfg(not(feature = "llvm"))]
            Self::Clang => Some("clang".into()),
            Self::At(program) => Some(program.clone()),
            Self::Unknown => None,
        }
    }

    /// What it prints, or `None` if it cannot be run or it fails.
    pub(super) fn ask(&self, args: &[String], directory: &Path) -> Result<Option<Output>> {
        let Some(program) = self.program() else { return Ok(None) };
        let command = Command::new(program).args(args).current_dir(directory);
        match command.output() {
            Ok(output) if matches!(output.exit, Exit::Code(_)) => {
                Ok((output.exit == Exit::Code(0)).then_some(output))
            }
            // To go on without this answer would give another benchmark than the next load does.
            Ok(output) => Err(command.failure(&output)),
            Err(error) if matches!(error.kind(), ErrorKind::ToolMissing | ErrorKind::Io) => Ok(None),
            Err(error) => Err(error),
        }
    }

    /// As [`ask`](Self::ask), for a question that names none of a project's files.
    pub fn recall(&self, args: &[impl AsRef<str>]) -> Result<Option<Arc<Output>>> {
        let Some(program) = self.program() else { return Ok(None) };
        let question = (program, args.iter().map(|arg| arg.as_ref().to_owned()).collect::<Vec<_>>());
        if let Some(answer) = lock(&ANSWERS).get(&question) {
            return Ok(answer.clone());
        }
        let answer = self.ask(&question.1, Path::new("/"))?.map(Arc::new);
        let mut answers = lock(&ANSWERS);
        if answers.len() >= MAX_ANSWERS {
            answers.clear();
        }
        answers.insert(question, answer.clone());
        Ok(answer)
    }

    pub fn identity(&self) -> Result<Option<Identity>> {
        Ok(self.recall(&["-v"])?.and_then(|output| {
            let text = String::from_utf8_lossy(&output.stderr);
            let target = text.lines().find_map(|line| line.strip_prefix("Target: "))?.trim().to_owned();
            Some(Identity { is_clang: text.contains("clang version"), target })
        }))
    }

    pub fn is_gcc(&self) -> Result<bool> {
        Ok(self.identity()?.is_some_and(|identity| !identity.is_clang))
    }

    /// Whether `flag` takes the next word as its value, if this compiler or else clang can say. One that does
    /// swallows the question that follows it.
    pub(super) fn takes_value(&self, flag: &str) -> Result<Option<bool>> {
        for compiler in [self, &Self::Clang] {
            let answers =
                |args: &[&str]| Ok(compiler.recall(args)?.is_some_and(|output| !output.stdout.is_empty()));
            if answers(&[flag, "-dumpversion"])? {
                return Ok(Some(false));
            } else if answers(&["-dumpversion"])? {
                return answers(&[flag, "/dev/null", "-dumpversion"]).map(Some);
            }
        }
        Ok(None)
    }
}

/// Those of a compilation's flags that a question about its preprocessing needs.
pub(super) fn for_queries(flags: &[Word]) -> Vec<String> {
    let is_fit = |(flag, _): &&Word| listed(FOR_QUERIES, flag) && !listed(NOT_FOR_QUERIES, flag);
    flags.iter().filter(is_fit).flat_map(whole).collect()
}

/// Whether a word is such as `cc`, `/usr/bin/clang++-19` or `arm-none-eabi-gcc`, and not a file to compile.
pub(crate) fn is_compiler(word: &Path) -> bool {
    let name = word.file_name().unwrap_or_default().to_string_lossy();
    let name = name.trim_end_matches(|c: char| c.is_ascii_digit() || "-.".contains(c));
    let last = name.rsplit('-').next().unwrap_or_default();
    let is_flag = word.as_os_str().as_encoded_bytes().first().is_some_and(|first| b"-@".contains(first));
    !is_flag && matches!(last, "cc" | "c++" | "gcc" | "g++" | "clang" | "clang++")
}
