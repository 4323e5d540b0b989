//! The files that a command writes. Each is checked before any work is done.

use std::fs::{self, File};
use std::io::ErrorKind;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use optgym::proto::bundle::Bundle;
use optgym::{Benchmark, Env, Error, LoadOptions, Result, Value, Verdict};

/// The observations that say whether a program can stand in for the stock compiler's, where an environment has them.
const CONTRACT: &str = "Contract";
const NEW_SYMBOLS: &str = "NewSymbols";

fn refusal(path: &Path, why: &str) -> Error {
    Error::invalid(format!("cannot write {}: {why}", path.display()))
}

/// Fails if `path` could not be written as a file.
pub fn check_folder(path: &Path) -> Result<()> {
    let has_folder = path.parent().is_some_and(|folder| folder.as_os_str().is_empty() || folder.is_dir());
    let names_folder = path.is_dir() || path.as_os_str().as_encoded_bytes().ends_with(b"/");
    if !has_folder || names_folder {
        return Err(refusal(path, "it is a folder, or its folder does not exist"));
    }
    // Permissions do not tell of a read-only mount, or of a folder such as /proc, so a file is tried.
    let tried = match path.metadata() {
        Ok(file) if !file.is_file() => return Ok(()),
        Err(error) if error.kind() != ErrorKind::NotFound => Err(error),
        _ => {
            let target = path.canonicalize().unwrap_or_else(|_| path.to_owned());
            let trial = target.with_file_name(format!(".optgym-{}", std::process::id()));
            File::create_new(&trial).and_then(|_| fs::remove_file(&trial))
        }
    };
    match tried {
        Err(error) if error.kind() != ErrorKind::AlreadyExists => {
            Err(Error::io(format!("cannot write {}", path.display()), error))
        }
        _ => Ok(()),
    }
}

/// What is the same for every name of one file.
#[derive(PartialEq)]
enum Identity {
    Inode(u64, u64),
    Absent(PathBuf),
}

/// `None` for a device or a pipe, which writing does not replace.
fn identity(path: &Path) -> Option<Identity> {
    match path.metadata() {
        Ok(file) => file.is_file().then(|| Identity::Inode(file.dev(), file.ino())),
        Err(_) => {
            let folder = std::path::absolute(path).ok()?.parent()?.canonicalize().ok()?;
            Some(Identity::Absent(folder.join(path.file_name()?)))
        }
    }
}

/// The file that a benchmark's name is or begins with, as `compile_commands.json#a.c` does.
fn named_file(name: &str) -> Option<&Path> {
    let ends = [name.len()].into_iter().chain(name.match_indices('#').map(|(at, _)| at));
    ends.map(|end| Path::new(&name[..end])).find(|path| path.is_file())
}

/// All that a command will write, none of which may replace what it reads.
pub struct Outputs<'a>(Vec<(&'a Path, Identity)>);

impl<'a> Outputs<'a> {
    pub fn new(paths: impl IntoIterator<Item = &'a Path>) -> Result<Self> {
        let mut outputs = Self(Vec::new());
        for path in paths {
            check_folder(path)?;
            outputs.spare(path, "another output too")?;
            outputs.0.extend(identity(path).map(|identity| (path, identity)));
        }
        Ok(outputs)
    }

    /// Fails if one of them is `input`, which is named as `what`.
    pub fn spare(&self, input: &Path, what: &str) -> Result<()> {
        let input = identity(input);
        let same = self.0.iter().find(|(_, output)| Some(output) == input.as_ref());
        same.map_or(Ok(()), |(path, _)| Err(refusal(path, &format!("it is named as {what}"))))
    }

    /// Fails if one of them is a source, a header, an input or the manifest of `benchmark`.
    pub fn spare_benchmark(&self, benchmark: &Benchmark) -> Result<()> {
        let directory = benchmark.options().directory.clone().unwrap_or_default();
        let name = directory.join(benchmark.name());
        named_file(&name.to_string_lossy()).map_or(Ok(()), |file| self.spare(file, "a benchmark too"))?;
        let what = format!("one of the files of {}", benchmark.name());
        self.spare_run_inputs(benchmark.options(), &what)?;
        let contents = benchmark.program().contents().filter(|bytes| Bundle::is_encoded(bytes));
        let (Some(root), Some(contents)) = (benchmark.root(), contents) else { return Ok(()) };
        Bundle::decode(contents)?.files.keys().try_for_each(|file| self.spare(&root.join(file), &what))
    }

    fn spare_run_inputs(&self, options: &LoadOptions, what: &str) -> Result<()> {
        let directory = options.directory.clone().unwrap_or_default();
        let mut inputs = options.run.stdin.iter().chain(&options.run.inputs);
        inputs.try_for_each(|input| self.spare(&directory.join(input), what))
    }

    /// The same for benchmarks that have yet to be loaded. One that does not load will say so in its turn.
    pub fn spare_all<'n>(&self, names: impl Iterator<Item = &'n str>, options: &LoadOptions) -> Result<()> {
        if !self.0.iter().any(|(_, output)| matches!(output, Identity::Inode(..))) {
            return Ok(());
        }
        self.spare_run_inputs(options, "an input of the program too")?;
        for name in names {
            let file = named_file(name);
            file.map_or(Ok(()), |file| self.spare(file, "a benchmark too"))?;
            if (file.is_some() || name.starts_with("command:") || Path::new(name).is_dir())
                && let Ok(benchmark) = Benchmark::load_with(name, options)
            {
                self.spare_benchmark(&benchmark)?;
            }
        }
        Ok(())
    }
}

/// Where to write the optimised program.
pub struct ProgramFile<'a> {
    pub path: &'a Path,
    pub observation: String,
}

impl<'a> ProgramFile<'a> {
    pub fn new(env: &impl Env, path: &'a Path) -> Result<Self> {
        let outputs = &env.description().roles.outputs;
        let extension = path.extension().unwrap_or_default().to_string_lossy().to_lowercase();
        let Some(observation) = outputs.get(&extension).or(outputs.get("")) else {
            let known: Vec<_> = outputs.keys().map(|known| format!(".{known}")).collect();
            let what =
                if known.is_empty() { "no files".into() } else { format!("only {}", known.join(", ")) };
            return Err(Error::invalid(format!("{}: this environment writes {what}", path.display())));
        };
        Ok(Self { path, observation: observation.clone() })
    }

    /// Fails if the benchmark of `env` makes no file of this kind.
    pub fn check(&self, env: &mut impl Env) -> Result<()> {
        optgym::search::check_output(env, &self.observation)
    }

    /// Writes nothing if the program has broken its contract. That check runs no program.
    pub fn write(&self, env: &mut impl Env) -> Result<()> {
        let space_of = |name| env.description().observations.iter().find(|space| space.name == name);
        let has_contract =
            space_of(CONTRACT).is_some_and(|space| space.space == Verdict::observation_space("").space);
        let has_new_symbols = space_of(NEW_SYMBOLS).is_some();
        if has_contract && let Verdict::Failed(why) = env.observe_as(CONTRACT)? {
            return Err(Error::invalid(format!("{} was not written: {why}", self.path.display())));
        }
        let bytes = match env.observe(&self.observation)? {
            Value::String(text) => text.into_bytes(),
            other => other.try_into()?,
        };
        optgym_service::replace_file(self.path, bytes)?;
        self.write_header(env)?;
        let path = self.path.display();
        match has_new_symbols.then(|| env.observe_as::<Vec<String>>(NEW_SYMBOLS)) {
            Some(Ok(names)) if !names.is_empty() => eprintln!(
                "notice: {path} needs symbols that the stock compiler's output does not: {}",
                names.join(", ")
            ),
            Some(Err(error)) => eprintln!("notice: cannot tell which symbols {path} needs: {error}"),
            _ => {}
        }
        Ok(())
    }

    /// Beside an object, where the environment has one. It replaces only a file that begins as it does.
    fn write_header(&self, env: &mut impl Env) -> Result<()> {
        let outputs = &env.description().roles.outputs;
        let Some(name) = outputs.get("h").filter(|_| outputs.get("o") == Some(&self.observation)).cloned()
        else {
            return Ok(());
        };
        let (header, path) = (env.observe_as::<String>(&name)?, self.path.with_extension("h"));
        let first_line = header.lines().next().unwrap_or_default();
        if std::fs::read(&path).is_ok_and(|old| !old.starts_with(first_line.as_bytes())) {
            eprintln!(
                "notice: optgym did not write {}, so it is left as it is; `-o FILE.h` writes the header",
                path.display()
            );
            return Ok(());
        }
        optgym_service::replace_file(&path, header)
    }
}
