//! What `optgym reduce` needs from this side: tools that shrink a program, and scripts that show a failure.
//!
//! An environment lists its [`Reducer`]s, and its sessions write reproducers. A reducer
//! is given a file of the benchmark that has one of its extensions, or else such a file from among the
//! environment's outputs, which the environment must then be able to read.

use std::path::{Path, PathBuf};

use optgym_proto::bundle::Bundle;
use optgym_proto::{Error, ErrorKind, Options, Result};
use serde::{Deserialize, Serialize};

use crate::process::shell_line;

/// The seconds that a reproducer lets a program run, unless its benchmark says.
const RUN_SECONDS: f64 = 60.0;

/// The session parameter that takes a [`ReproducerRequest`] as JSON, and is answered with the session's reproducer.
pub const REPRODUCER: &str = "get_reproducer";

/// What a reproducer should do after reaching the session's state.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct ReproducerRequest {
    /// The name of one more action to take, which the session could not.
    pub failing_action: Option<String>,
    /// Whether to run the program, and fail if it differs from the unoptimised one.
    pub compare: bool,
}

impl ReproducerRequest {
    /// Reads the value of the parameter.
    pub fn parse(json: &str) -> Result<Self> {
        serde_json::from_str(json)
            .map_err(|error| Error::invalid(format!("not a request for a reproducer: {error}")))
    }
}

/// The end of a reproducer, which runs two programs and fails if they differ. With `unoptimised` or `tuned` as
/// `$1`, the command `link` must make `$1.run/program`.
pub fn comparison(bundle: &Bundle, link: &str) -> Vec<String> {
    let run = bundle.run.clone().unwrap_or_default();
    let here = |path: &str| shell_line([format!("./{path}")]);
    let in_work = |path: &str| format!("$1.run/work/{}", shell_line([path]));
    let mut body = vec!["rm -rf $1.run && mkdir -p $1.run/work".to_owned(), link.to_owned()];
    let folders = run.inputs.keys().chain(&run.outputs).filter_map(|path| Some(path.rsplit_once('/')?.0));
    body.extend(folders.map(|folder| format!("mkdir -p {}", in_work(folder))));
    body.extend(run.inputs.iter().map(|(path, bundled)| format!("cp {} {}", here(bundled), in_work(path))));
    body.push("status=0".into());
    body.push(format!(
        "(cd $1.run/work && timeout {} {}) < {} > $1.out || status=$?",
        run.timeout_seconds.unwrap_or(RUN_SECONDS),
        shell_line(["../program"].into_iter().chain(run.args.iter().map(String::as_str))),
        run.stdin.as_deref().map_or("/dev/null".into(), here)
    ));
    body.extend(run.prints_time.then(|| "sed -i '$d' $1.out".into()));
    body.push("echo \"exit status $status\" >> $1.out".into());

    let mut lines = vec!["try() {".to_owned()];
    lines.extend(body.iter().map(|line| format!("  {line}")));
    lines.extend(["}", "try unoptimised", "try tuned", "diff unoptimised.out tuned.out"].map(String::from));
    lines.extend((!run.outputs.is_empty()).then(|| "diff -r unoptimised.run/work tuned.run/work".into()));
    lines
}

/// A tool that shrinks one file for as long as a test of it succeeds.
pub struct Reducer {
    /// What users call it.
    pub name: &'static str,
    /// The files that it takes.
    pub extensions: &'static [&'static str],
    /// Its command line, or an error that says how to install it.
    pub command: fn(&ReducerRun<'_>) -> Result<Vec<String>>,
    /// Compiler flags under which a program with undefined behaviour is likely not to build, or not to run.
    pub strict_flags: &'static [&'static str],
    /// Counts a file's signs of undefined behaviour. A smaller file that has more of them is refused.
    pub undefined_signs: Option<fn(&Options, &Path) -> Result<usize>>,
}

/// One run of a reducer, in a folder of its own.
pub struct ReducerRun<'a> {
    /// The environment's options, which may say where its tools are.
    pub options: &'a Options,
    /// The file to shrink, in that folder.
    pub file: &'a str,
    /// A program that exits 0 for a candidate that still fails. It reads the file that is its first argument,
    /// or with none, the one called `file` in the folder that it runs in.
    pub test: &'a str,
    /// Whether candidates are run, so that they have to stay sound programs.
    pub is_run: bool,
}

pub const CVISE: Reducer = Reducer {
    name: "cvise",
    extensions: &["c", "cc", "cpp", "cxx", "c++", "i", "ii"],
    command: |job| {
        let program = on_path("cvise")?.to_string_lossy().into_owned();
        // The test has its own limits, and takes one candidate at a time.
        let rest = ["--n", "1", "--tidy", "--timeout", "3600", job.test, job.file];
        Ok([program].into_iter().chain(rest.map(String::from)).collect())
    },
    // GCC and clang both take all of these, and need no library for them.
    strict_flags: &[
        "-Werror=uninitialized",
        "-Werror=return-type",
        "-Werror=format",
        "-Werror=array-bounds",
        "-Werror=implicit-function-declaration",
        "-Werror=implicit-int",
        "-Werror=int-conversion",
        "-Werror=incompatible-pointer-types",
        "-fsanitize=undefined",
        "-fsanitize-undefined-trap-on-error",
    ],
    undefined_signs: None,
};

/// A program whose Debian package has its name.
fn on_path(name: &str) -> Result<PathBuf> {
    let how = format!("{name} was not found. On Debian or Ubuntu: `sudo apt-get install {name}`");
    which::which(name).map_err(|_| Error::new(ErrorKind::ToolMissing, how))
}
