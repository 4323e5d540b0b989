//! What clang's driver makes of a command: the jobs that `-###` lists.
//!
//! A job of `clang -cc1` has each setting in one spelling, with aliases, response files, configuration files and
//! flags that cancel each other all resolved.

use std::collections::BTreeSet;
use std::path::Path;

use optgym_proto::{Error, Result};
use optgym_runtime::process::{Command, Scratch};

use crate::toolchain::{Need, Toolchain};

/// All that the driver derives from an optimising level, but for the arithmetic of `-Ofast`.
pub(super) const VECTORISERS: [&str; 2] = ["-vectorize-loops", "-vectorize-slp"];

/// These write what the build's own run has written already. The first take a value.
const SIDE_FILES: [&str; 7] = [
    "-dependency-file",
    "-dependency-dot",
    "-MT",
    "-module-dependency-dir",
    "-header-include-file",
    "-serialize-diagnostic-file",
    "-diagnostic-log-file",
];
const SIDE_REPORTS: [&str; 5] = ["-MP", "-MV", "-H", "-v", "--show-includes"];
const SIDE_PREFIXES: [&str; 3] = ["-ftime-", "-stats-file=", "-print-stats"];

/// The starts of flags whose work is done by the passes that a recipe replaces, or that describe the object
/// somewhere else, each with the flag that a user would know.
const PRODUCTS: [(&str, &str); 20] = [
    ("-flto", "-flto"),
    ("-fembed-bitcode=", "-fembed-bitcode"),
    ("-save-temps", "-save-temps"),
    ("-fsanitize=", "-fsanitize"),
    ("-fsanitize-coverage", "-fsanitize-coverage"),
    ("-fprofile-instrument=", "-fprofile-generate or -fprofile-instr-generate"),
    ("-fprofile-instrument-use", "-fprofile-use"),
    ("-fprofile-sample-use", "-fprofile-sample-use"),
    ("-coverage-notes-file", "--coverage"),
    ("-coverage-data-file", "--coverage"),
    ("-pg", "-pg"),
    ("-finstrument-function", "-finstrument-functions"),
    ("-fxray-instrument", "-fxray-instrument"),
    ("-fmemory-profile", "-fmemory-profile"),
    ("-fpass-plugin", "-fpass-plugin"),
    ("-split-dwarf-", "-gsplit-dwarf"),
    ("-stack-usage-file", "-fstack-usage"),
    ("-opt-record-file", "-fsave-optimization-record"),
    ("-disable-llvm-passes", "-disable-llvm-passes"),
    ("-no-integrated-as", "-fno-integrated-as"),
];

/// One program that the driver would run, and its arguments.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct DriverJob {
    pub program: String,
    pub args: Vec<String>,
}

/// The jobs of a command, whose temporary files are in `scratch`. A driver that is not clang's lists none.
pub(super) fn jobs(
    clang: &Path,
    directory: &Path,
    words: &[String],
    scratch: &Scratch,
) -> Result<Vec<DriverJob>> {
    let driver = Command::new(clang).arg("-###").args(words).within(scratch).current_dir(directory);
    let listing = String::from_utf8(driver.memory_limit(None).run()?.stderr);
    Ok(parse(&listing.map_err(|_| Error::unsupported("the command has a path that is not UTF-8"))?))
}

/// A job is a line of quoted words. A word may hold a line break.
pub(super) fn parse(mut listing: &str) -> Vec<DriverJob> {
    let mut jobs = Vec::new();
    while !listing.is_empty() {
        let mut words = Vec::new();
        while let Some(quoted) = listing.strip_prefix(" \"") {
            let (mut word, mut chars) = (String::new(), quoted.chars());
            while let Some(c) = chars.next().filter(|&c| c != '"') {
                word.extend(if c == '\\' { chars.next() } else { Some(c) });
            }
            words.push(word);
            listing = chars.as_str();
        }
        if !words.is_empty() {
            jobs.push(DriverJob { program: words.remove(0), args: words });
        }
        listing = listing.split_once('\n').map_or("", |(_, rest)| rest);
    }
    jobs
}

impl DriverJob {
    pub fn has(&self, word: &str) -> bool {
        self.args.iter().any(|arg| arg == word)
    }

    pub fn value_of(&self, flag: &str) -> Option<&str> {
        values_of(&self.args, flag).last()
    }

    pub fn output(&self) -> Option<&str> {
        self.value_of("-o")
    }

    /// The language and the file that a job of `clang -cc1` reads.
    pub fn input(&self) -> Option<(&str, &str)> {
        match &self.args[..] {
            [tool, .., flag, language, file] if tool == "-cc1" && flag == "-x" => Some((language, file)),
            _ => None,
        }
    }

    /// Whether what it writes ends in an object file, or in the bitcode that stands for one under LTO.
    pub fn leads_to_object(&self, later: &[DriverJob]) -> bool {
        let reads_it = |job: &DriverJob| self.output().is_some_and(|output| job.has(output));
        match later.iter().position(reads_it) {
            _ if self.has("-emit-obj") || self.is_for_lto() => true,
            Some(at) => later[at].input().is_none() || later[at].leads_to_object(&later[at + 1..]),
            None => false,
        }
    }

    pub fn is_for_lto(&self) -> bool {
        self.has("-emit-llvm-bc") && self.args.iter().any(|arg| arg.starts_with("-flto"))
    }

    /// The level that counts, such as `-O2`.
    pub fn level(&self) -> Option<&str> {
        self.args.iter().map(String::as_str).rev().find(|arg| is_level(arg))
    }

    /// A flag that asks for more than an object's code and data, and is not one of `allowed`.
    pub fn product(&self, allowed: &[&str]) -> Option<&'static str> {
        let is_on = |arg: &&String| !arg.ends_with("=off") && !arg.ends_with("=none");
        let is_given = |start: &str| self.args.iter().filter(is_on).any(|arg| arg.starts_with(start));
        PRODUCTS
            .iter()
            .find(|(start, _)| is_given(start) && !allowed.contains(start))
            .map(|&(_, known_as)| known_as)
    }

    /// The arguments of a job of `clang -cc1`, without its input, its level, and all that it produces.
    pub fn settings(&self) -> Vec<String> {
        let (mut settings, mut args) = (Vec::new(), self.args[..self.args.len().saturating_sub(3)].iter());
        while let Some(arg) = args.next() {
            if arg == "-o" || SIDE_FILES.contains(&&**arg) {
                args.next();
            } else if arg == "-mllvm" {
                settings.extend([arg].into_iter().chain(args.next()).cloned());
            } else if arg == "-record-command-line" || arg == "-dwarf-debug-flags" {
                // The object is to hold the build's command, and not the question that was asked about it.
                settings.push(arg.clone());
                settings.extend(args.next().map(|line| line.replacen(" -###", "", 1)));
            } else if !(arg == "-emit-obj"
                || is_level(arg)
                || SIDE_REPORTS.contains(&&**arg)
                || SIDE_PREFIXES.iter().any(|start| arg.starts_with(start)))
            {
                settings.push(arg.clone());
            }
        }
        settings
    }
}

/// Why no recipe can be applied to the job at `position`. `allowed` are flags that do not count.
pub(super) fn obstacle(jobs: &[DriverJob], position: usize, allowed: &[&str]) -> Option<String> {
    let job = &jobs[position];
    let what = match (job.product(allowed), job.level()) {
        (Some(flag), _) | (_, Some(flag @ ("-O0" | "-Og"))) => format!("with {flag}"),
        (_, None) => "to a debug build, and a command with no -O is one".into(),
        _ if job.has("-emit-obj") || job.is_for_lto() => return None,
        // The flag for this shows only in a later job.
        _ => jobs.iter().find_map(|job| job.product(allowed)).map_or_else(
            || "to a command that makes its object in several steps".into(),
            |flag| format!("with {flag}"),
        ),
    };
    Some(format!("no recipe can be applied {what}"))
}

/// Part of the control: says so if the pipeline of a job with these `settings` has a pass that the one of its level
/// alone has not. `clang` makes the command for some settings, at that level.
pub(super) fn added_pass(
    clang: impl Fn(&[String]) -> Command,
    settings: &[String],
    module: &Path,
) -> Result<Option<String>> {
    let passes = |settings: &[String]| {
        let clang = clang(settings).args(["-mllvm", "-print-pipeline-passes"]);
        let printed = clang.args(["-emit-llvm-bc", "-o", "-", "-x", "ir"]).arg(module).run()?.stdout;
        let printed = String::from_utf8_lossy(&printed);
        let names = printed.trim().split([',', '(', ')']).filter_map(|pass| pass.split('<').next());
        Ok::<_, Error>(names.map(String::from).collect::<BTreeSet<_>>())
    };
    let triple = values_of(settings, "-triple").last().unwrap_or_default();
    let debugging = settings.iter().map(String::as_str).filter(|arg| arg.starts_with("-debug-info-kind="));
    let usual = ["-cc1", "-triple", triple].into_iter().chain(VECTORISERS).chain(debugging);
    let added = &passes(settings)? - &passes(&usual.map(String::from).collect::<Vec<_>>())?;
    Ok(added.first().map(|pass| format!("its flags add the pass {pass}, which a recipe would leave out")))
}

fn resource_folder(args: &[String]) -> &Path {
    Path::new(values_of(args, "-resource-dir").last().unwrap_or_default())
}

/// The major version of the clang that has a job with these arguments. Its resource folder is named for that.
pub(super) fn major(args: &[String]) -> Option<u32> {
    resource_folder(args).file_name()?.to_str()?.split('.').next()?.parse().ok()
}

/// The LLVM that goes with that clang.
pub(super) fn toolchain(args: &[String]) -> Result<Toolchain> {
    let find = |choice: Option<String>| Toolchain::find_for(Need::Library, choice);
    let fits = |found: &Toolchain| Some(found.major) == major(args);
    let own_prefix =
        resource_folder(args).ancestors().nth(3).map(|prefix| prefix.to_string_lossy().into_owned());
    let found = find(own_prefix).ok().filter(fits).or_else(|| find(None).ok().filter(fits));
    found.map_or_else(|| find(major(args).map(|major| major.to_string())), Ok)
}

/// Each word that follows `flag`.
pub(super) fn values_of<'a>(args: &'a [String], flag: &str) -> impl Iterator<Item = &'a str> {
    args.windows(2).filter(move |pair| pair[0] == flag).map(|pair| pair[1].as_str())
}

fn is_level(arg: &str) -> bool {
    arg.strip_prefix("-O").is_some_and(|level| {
        matches!(level, "s" | "z" | "g" | "fast") || level.bytes().all(|byte| byte.is_ascii_digit())
    })
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_listing_gives_its_words_as_they_were() {
        let listing =
            "clang version 19\n (in-process)\n \"cc\" \"-D\" \"S=\\\"a \\\\ \\$\nb\\\"\" \"\"\n \"ld\"\n";
        let jobs = super::parse(listing);
        assert_eq!(jobs[0].args, ["-D", "S=\"a \\ $\nb\"", ""]);
        assert_eq!((jobs.len(), &*jobs[1].program), (2, "ld"));
    }
}
