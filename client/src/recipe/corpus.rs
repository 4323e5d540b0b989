//! Making MLGO's corpus of a build: each source's bitcode from before any pass, and the command that compiles that.

use std::path::{Component, Path};

use optgym_proto::{Error, Exit, Result};
use optgym_service::envs::building::{self, Plan};
use optgym_service::process::{Command, Scratch};

use super::DATABASE_VARIABLE;
use crate::benchmark::compiler::Compiler;
use crate::benchmark::corpus::{DESCRIPTION, Description, for_module};
use crate::benchmark::paths::{common_ancestor, utf8};
use crate::benchmark::{Written, as_written, database_sources};
use crate::linked::unit::TOOL_LIMIT;
use crate::threads::in_parallel;
use crate::{Benchmark, LoadOptions, files};

/// A corpus that has been written.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Corpus {
    /// The names of its modules.
    pub modules: Vec<String>,
    /// The sources that are not in it, each with the reason.
    pub left_out: Vec<(String, Error)>,
}

impl Corpus {
    /// Writes a module for each entry of a compilation database to `folder`, which must be new or empty.
    pub fn of_database(database: impl AsRef<Path>, folder: impl AsRef<Path>) -> Result<Self> {
        let (database, folder, options) = (database.as_ref(), folder.as_ref(), LoadOptions::default());
        check_empty(folder)?;
        let not_one = || Error::invalid(format!("{} is not a compile_commands.json", database.display()));
        let (_, sources) = database_sources(database)?.ok_or_else(not_one)?;
        let folders = sources.iter().filter_map(|source| source.parent().map(Path::to_owned));
        let root = folders.reduce(|a, b| common_ancestor(&a, &b)).unwrap_or_default();

        let members = Benchmark::expand(database, &options)?;
        let write = |member: &String| {
            let written = as_written(member, &options)?.ok_or_else(not_one)?;
            let way = member.rsplit_once('@').map(|(_, way)| way).filter(|way| way.parse::<usize>().is_ok());
            let name = written.file.strip_prefix(&root).unwrap_or(&written.file).components();
            let name: std::path::PathBuf = name.filter(|part| matches!(part, Component::Normal(_))).collect();
            let name = format!("{}{}.o", utf8(&name)?, way.map(|way| format!(".{way}")).unwrap_or_default());
            write_module(written, &folder.join(&name)).map(|()| name)
        };
        let mut corpus = Self { modules: Vec::new(), left_out: Vec::new() };
        for (member, name) in members.iter().zip(in_parallel(optgym_runtime::cores(), &members, write)) {
            match name {
                Ok(name) => corpus.modules.push(name),
                Err(error) => {
                    corpus.left_out.push((member.split_once('#').unwrap_or_default().1.into(), error))
                }
            }
        }
        if let (Some((source, error)), true) = (corpus.left_out.first(), corpus.modules.is_empty()) {
            return Err(error.clone().context(format!("no source gives a module; the first is {source}")));
        }
        let description = Description { modules: corpus.modules.clone(), ..Description::default() };
        files::replace(&folder.join(DESCRIPTION), format!("{:#}\n", serde_json::json!(description)))?;
        Ok(corpus)
    }

    /// The same for what a build compiles through `optgym cc`. `build` is its program and arguments.
    pub fn of_build(build: &[String], folder: impl AsRef<Path>) -> Result<Self> {
        check_empty(folder.as_ref())?;
        let (program, args) =
            build.split_first().ok_or_else(|| Error::invalid("there is no build command"))?;
        let scratch = Scratch::new()?;
        // Each compilation locks the database's folder, and the scratch folder itself is locked already.
        let database = scratch.write("build/.keep", "")?.with_file_name("compile_commands.json");
        let command = Command::new(program).args(args).env(DATABASE_VARIABLE, &database);
        let command = command.timeout(TOOL_LIMIT).memory_limit(None).once();
        let output = command.output()?;
        if output.exit != Exit::Code(0) {
            return Err(command.failure(&output).context("the build failed"));
        } else if !database.exists() {
            return Err(Error::invalid(
                "the build compiled nothing through `optgym cc`. It must build everything again, as in \
                 make -B CC=\"optgym cc clang\" CXX=\"optgym c++ clang++\"",
            ));
        }
        Self::of_database(database, folder)
    }
}

fn check_empty(folder: &Path) -> Result<()> {
    if folder.exists() && !folder.read_dir().is_ok_and(|mut entries| entries.next().is_none()) {
        return Err(Error::invalid(format!("{} must be a new or empty folder", folder.display())));
    }
    Ok(())
}

/// Writes the files that start with `path`.
fn write_module(Written { directory, file, arguments, headers }: Written, path: &Path) -> Result<()> {
    let clang = building::find_clang(None, "clang")?;
    let plan = Plan::new(&clang, &directory, &[&["-w".to_owned()], &arguments[..]].concat())?;
    let is_it = |source: &&str| directory.join(source).canonicalize().ok() == file.canonicalize().ok();
    let index = plan.sources().iter().position(is_it);
    let compilation =
        plan.compilation(index.ok_or_else(|| Error::invalid("its command makes no object of it"))?, None)?;
    let compilation = compilation
        .with_headers(|args| headers.in_front_end(args, &directory, &Compiler::At(clang.clone())))?;
    let (bitcode, words) = compilation.for_corpus()?;
    let words = ["-cc1", "-emit-obj"].map(String::from).into_iter().chain(for_module(words));

    let folder = path.parent().unwrap_or(path);
    std::fs::create_dir_all(folder).map_err(|error| Error::io(folder.display(), error))?;
    files::replace(&files::with_suffix(path, ".bc"), bitcode)?;
    files::replace(&files::with_suffix(path, ".cmd"), words.map(|word| word + "\0").collect::<String>())
}
