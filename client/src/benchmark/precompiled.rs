//! Putting headers in the places of precompiled ones, which only the compiler that wrote them can read.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use optgym_proto::{Error, Result};

use super::compiler::Compiler;
use super::flags::{FOLDER_FLAGS, Word, value_of, whole};
use super::paths::{self, locate, utf8};
use super::words;
use crate::files::with_suffix;

/// The driver defines this itself.
const DRIVERS_MACRO: &str = "__GCC_HAVE_DWARF2_CFI_ASM";

/// The header that each precompiled one is made from, as far as a compilation database tells.
#[derive(Clone, Debug, Default)]
pub(crate) struct Precompiled(pub(super) BTreeMap<PathBuf, PathBuf>);

impl Precompiled {
    /// As [`as_text`](Self::as_text), for the arguments of `clang -cc1`.
    pub fn in_front_end(&self, args: &[String], base: &Path, clang: &Compiler) -> Result<Vec<String>> {
        Ok(self.as_text(words::pair_known(args)?, base, clang)?.iter().flat_map(whole).collect())
    }

    /// The flags, whose paths start from `base`, so that the same code is compiled with no precompiled header.
    pub(super) fn as_text(
        &self,
        mut flags: Vec<Word>,
        base: &Path,
        compiler: &Compiler,
    ) -> Result<Vec<Word>> {
        let named = |flags: &[Word], name: &str| {
            let found = flags.iter().enumerate().filter(|(_, (flag, _))| flag == name);
            let paths = found
                .filter_map(|(at, (_, value))| Some(locate(base, value.as_ref()?).map(|path| (at, path))));
            paths.collect::<Result<Vec<_>>>()
        };
        let (stated, included) = (named(&flags, "-include-pch")?, named(&flags, "-include")?);
        let mut text = Vec::new();
        if let Some((_, file)) = stated.last() {
            flags.retain(|(flag, _)| flag != "-include-pch");
            // CMake names both.
            if included.iter().all(|(_, header)| *header != file.with_extension("")) {
                text = ask(file, &flags, base, compiler)?.map_or_else(|| self.guess(file), Ok)?;
            }
        } else if let Some((at, header)) = included.first() {
            // clang takes a precompiled header that lies beside the first one.
            let beside =
                [".pch", ".gch"].map(|suffix| with_suffix(header, suffix)).into_iter().find(|f| f.is_file());
            if let Some(file) = beside
                && !compiler.is_gcc()?
                && let Some(found) = ask(&file, &flags, base, compiler)?
            {
                text = found;
                flags.remove(*at);
            }
        }
        let first = flags.iter().position(|(flag, _)| flag == "-include").unwrap_or(flags.len());
        flags.splice(first..first, text);
        self.find_absent_headers(flags, base)
    }

    /// For a precompiled header that is yet to be built, or whose compiler is not here.
    fn guess(&self, file: &Path) -> Result<Vec<Word>> {
        let beside = Some(file.with_extension("")).filter(|header| header.is_file() && header != file);
        match beside.as_ref().or(self.0.get(file)) {
            Some(header) => Ok(vec![flag("-include", header)?]),
            None => Err(Error::invalid_benchmark(format!(
                "cannot tell which header {} is precompiled from; build it, or name that header with -include",
                file.display()
            ))),
        }
    }

    /// GCC takes `x.h.gch` wherever it looks for `x.h`, even if that is not there.
    fn find_absent_headers(&self, mut flags: Vec<Word>, base: &Path) -> Result<Vec<Word>> {
        for (file, header) in self.0.iter().filter(|(file, _)| !file.with_extension("").exists()) {
            let (absent, mut is_searched) = (file.with_extension(""), false);
            for word in &mut flags {
                if let Some(folder) = FOLDER_FLAGS.iter().find_map(|name| value_of(word, name)) {
                    is_searched |= Some(&*locate(base, folder)?) == file.parent();
                } else if word.0 == "-include"
                    && locate(base, word.1.as_deref().unwrap_or_default())? == absent
                {
                    *word = flag("-include", header)?;
                }
            }
            if is_searched && paths::extension(file) == "gch" {
                flags.push(flag("-idirafter", header.parent().unwrap_or(header))?);
            }
        }
        Ok(flags)
    }
}

fn flag(name: &str, path: &Path) -> Result<Word> {
    Ok((name.to_owned(), Some(utf8(path)?.to_owned())))
}

/// The headers, macros and folders that went into `file` and that `flags` lack, as clang lists them.
fn ask(file: &Path, flags: &[Word], base: &Path, compiler: &Compiler) -> Result<Option<Vec<Word>>> {
    let question = ["-cc1", "-module-file-info", "-x", "ast", utf8(file)?].map(String::from);
    let mut answers = [compiler, &Compiler::Clang].into_iter().filter(|_| file.is_file());
    let Some(answer) = answers.find_map(|compiler| compiler.ask(&question, base).transpose()).transpose()?
    else {
        return Ok(None);
    };
    let answer = String::from_utf8_lossy(&answer.stdout);
    let under = |heading: &'static str| {
        let rest = answer.lines().skip_while(move |line| line.trim() != heading).skip(1);
        rest.map_while(|line| line.strip_prefix("      "))
    };
    let inputs = answer.lines().filter_map(|line| line.strip_prefix("  Input file: "));
    let inputs = inputs.filter(|name| !name.ends_with(']')).map(|name| locate(base, name));
    let inputs = inputs.collect::<Result<Vec<_>>>()?;
    let Some((main, others)) = inputs.split_first() else { return Ok(None) };

    let macro_of = |word: &Word| {
        let text = value_of(word, "-D").or_else(|| value_of(word, "-U"))?;
        text.split(['=', '(']).next().map(String::from)
    };
    let given: Vec<_> = flags.iter().filter_map(macro_of).chain([DRIVERS_MACRO.into()]).collect();
    let mut text: Vec<Word> = under("Predefined macros:").map(|line| (line.to_owned(), None)).collect();
    text.retain(|word| macro_of(word).is_some_and(|name| !given.contains(&name)));

    let folders = flags.iter().filter_map(|word| FOLDER_FLAGS.iter().find_map(|name| value_of(word, name)));
    let folders = folders.map(|folder| locate(base, folder)).collect::<Result<Vec<_>>>()?;
    for folder in under("User entries:") {
        let folder = locate(base, folder)?;
        if !folders.contains(&folder) && others.iter().any(|header| header.starts_with(&folder)) {
            text.push(flag("-idirafter", &folder)?);
        }
    }

    // A header that no other one mentions came by a flag.
    let read = |path: &PathBuf| Ok(String::from_utf8_lossy(&paths::read(path, u64::MAX)?).into_owned());
    let texts = inputs.iter().map(read).collect::<Result<Vec<_>>>()?;
    for (at, header) in inputs.iter().enumerate().skip(1) {
        let name = header.file_name().unwrap_or_default().to_string_lossy();
        let is_named =
            |text: &String| text.contains(&*name) || super::includes::has_computed(text.as_bytes());
        let is_given = flags.contains(&flag("-include", header)?);
        if !is_given
            && !texts[..at].iter().any(is_named)
            && !texts[at + 1..].iter().any(|t| t.contains(&*name))
        {
            text.push(flag("-include", header)?);
        }
    }
    text.push(flag("-include", main)?);
    Ok(Some(text))
}
