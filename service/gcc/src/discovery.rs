//! Finding the options that a GCC really accepts, and keeping them on disk.

use std::collections::HashSet;
use std::fs;
use std::io::Read;
use std::path::Path;
use std::time::Duration;

use optgym_proto::{Digest, Error, Exit, Result};
use optgym_runtime::process::Scratch;
use optgym_runtime::{cache_folder, replace_file};

use super::help;
use super::space::{GccOption, Values};
use super::toolchain::{Invocation, Toolchain};

/// Change it whenever the same compiler would give other options.
const FORMAT: &str = "optgym-gcc-options 1";
const MAX_ENTRIES: usize = 64;
const MAX_ENTRY_BYTES: u64 = 4 << 20;
const TIMEOUT: Duration = Duration::from_secs(60);
/// What to try in turn when the top of a range is refused.
const LOWER_TOPS: [i64; 2] = [65535, 255];

/// The compiler's options. The cache only saves time, so no fault in it is an error.
pub(super) fn options(gcc: &Toolchain) -> Result<Vec<GccOption>> {
    let key = gcc.identity.then(FORMAT).then(format!("{:?}", help::LIMITS));
    let path = cache_folder("gcc").ok().map(|folder| folder.join(format!("{key:.32}.options")));
    if let Some(options) = path.as_deref().and_then(load) {
        return Ok(options);
    }
    // Of many processes that start at once, one asks the compiler.
    let folder = path.as_deref().and_then(|path| fs::File::open(path.parent()?).ok());
    if let Some(options) =
        folder.as_ref().and_then(|folder| folder.lock().ok()).and(path.as_deref()).and_then(load)
    {
        return Ok(options);
    }
    let mut probe = Probe { gcc, scratch: Scratch::new()?, was_cut_short: false };
    let options = probe
        .discover()
        .map_err(|error| error.context(format!("cannot read the options of {}", gcc.name)))?;
    if let Some(path) = path.filter(|_| !probe.was_cut_short)
        && let Err(error) = store(&path, &options)
    {
        tracing::warn!(%error, path = %path.display(), "GCC's options were not cached");
    }
    Ok(options)
}

/// What the compiler says that its options do.
pub(super) fn manual(gcc: &Toolchain) -> Result<String> {
    let scratch = Scratch::new()?;
    let help = |class| Ok(gcc.run(&Invocation::new([class], &scratch, TIMEOUT))?.stdout);
    let parts: Result<Vec<_>> = ["--help=optimizers", "--help=params"].into_iter().map(help).collect();
    Ok(String::from_utf8_lossy(&parts?.concat()).into_owned())
}

/// An entry is this line, then the JSON.
fn header(json: &str) -> String {
    format!("{FORMAT} {}", Digest::of([json]))
}

fn load(path: &Path) -> Option<Vec<GccOption>> {
    let text = std::io::read_to_string(fs::File::open(path).ok()?.take(MAX_ENTRY_BYTES)).ok()?;
    let (_, json) = text.split_once('\n').filter(|(first, json)| *first == header(json))?;
    serde_json::from_str(json).ok()
}

fn store(path: &Path, options: &[GccOption]) -> std::io::Result<()> {
    let (folder, json) = (path.with_file_name(""), serde_json::to_string(options)?);
    replace_file(path, format!("{}\n{json}", header(&json))).map_err(std::io::Error::other)?;

    let dated = |entry: fs::DirEntry| Some((entry.metadata().ok()?.modified().ok()?, entry.path()));
    let mut entries: Vec<_> = fs::read_dir(folder)?.flatten().filter_map(dated).collect();
    entries.sort();
    entries.iter().rev().skip(MAX_ENTRIES).try_for_each(|(_, oldest)| fs::remove_file(oldest))
}

struct Probe<'a> {
    gcc: &'a Toolchain,
    scratch: Scratch,
    /// Whether a run timed out or was killed, which may be the fault of a busy machine.
    was_cut_short: bool,
}

impl Probe<'_> {
    fn invocation(&self, args: impl IntoIterator<Item = impl ToString>) -> Invocation<'_> {
        Invocation::new(args, &self.scratch, TIMEOUT)
    }

    fn compilation(&self, flags: &[String]) -> Invocation<'_> {
        self.invocation(["-O2", "-w", "-c", "empty.c"].into_iter().chain(flags.iter().map(String::as_str)))
    }

    fn discover(&mut self) -> Result<Vec<GccOption>> {
        self.scratch.write("empty.c", "int main(void) { return 0; }\n")?;
        self.gcc.run(&self.compilation(&[]))?;
        let mut listing = String::new();
        for class in ["--help=optimizers", "--help=params"] {
            listing += &String::from_utf8_lossy(&self.gcc.run(&self.invocation([class, "-Q"]))?.stdout);
        }
        let nonsense: Vec<_> = help::unexplained(&listing).map(|name| format!("{name}?")).collect();
        let complaints = self.gcc.output(&self.compilation(&nonsense))?.stderr;
        let mut options = help::parse(&listing, &String::from_utf8_lossy(&complaints));

        let mut refused = HashSet::new();
        let mut untried: Vec<_> = options.iter().map(boundary_flags).collect();
        while untried.iter().any(|flags| !flags.is_empty()) {
            // One value of every option at a time, since a later value would hide an earlier one.
            self.find_refused(untried.iter_mut().filter_map(Vec::pop).collect(), &mut refused)?;
            for (option, untried) in options.iter_mut().zip(&mut untried) {
                untried.extend(narrow(option, &refused));
            }
        }
        options.retain(|option| option.count() > 0);
        if options.first().is_none_or(|option| option.name != "-O") {
            return Err(Error::unsupported("--help=optimizers lists no optimisation level"));
        }
        Ok(options)
    }

    /// Adds to `refused` each of `flags` that fails alone. Most runs settle hundreds at once.
    fn find_refused(&mut self, mut flags: Vec<String>, refused: &mut HashSet<String>) -> Result<()> {
        if flags.is_empty() {
            return Ok(());
        }
        let output = self.gcc.output(&self.compilation(&flags))?;
        self.was_cut_short |= !matches!(output.exit, Exit::Code(_));
        if output.exit == Exit::Code(0) {
            return Ok(());
        } else if flags.len() == 1 {
            refused.extend(flags);
            return Ok(());
        }
        // The complaint only says where to look first: two good flags can also be at odds.
        let complaint = String::from_utf8_lossy(&output.stderr);
        let named: Vec<_> = flags.extract_if(.., |flag| complaint.contains(&format!("'{flag}'"))).collect();
        let parts = match named.is_empty() {
            true => vec![flags.split_off(flags.len() / 2), flags],
            false => named.into_iter().map(|flag| vec![flag]).chain([flags]).collect(),
        };
        parts.into_iter().try_for_each(|part| self.find_refused(part, refused))
    }
}

fn boundary_flags(option: &GccOption) -> Vec<String> {
    match &option.values {
        Values::Flags { flags } => flags.clone(),
        Values::Range { .. } => vec![option.flag(option.count() - 1), option.flag(0)],
    }
}

/// Takes what was refused out of `option`. Where that moves the end of a range, returns the new end to try.
fn narrow(option: &mut GccOption, refused: &HashSet<String>) -> Option<String> {
    let flag = |value: i64| format!("{}{value}", option.name);
    match &mut option.values {
        Values::Flags { flags } => {
            flags.retain(|flag| !refused.contains(flag));
            None
        }
        Values::Range { min, max } if *min > *max => None,
        Values::Range { min, max } if refused.contains(&flag(*min)) => {
            *min = if *min == 0 { 1 } else { *max + 1 };
            (min <= max).then(|| flag(*min))
        }
        Values::Range { min, max } if refused.contains(&flag(*max)) => {
            *max = LOWER_TOPS.into_iter().find(|top| top < max).unwrap_or(*min - 1);
            (min <= max).then(|| flag(*max))
        }
        Values::Range { .. } => None,
    }
}
