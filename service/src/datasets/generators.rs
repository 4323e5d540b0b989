//! Datasets whose benchmarks a tool makes from a seed.

use std::path::{Path, PathBuf};
use std::time::Duration;

use optgym_proto::bundle::{Bundle, Run};
use optgym_proto::{Error, ErrorKind, Result};

use crate::envs::llvm::toolchain::Toolchain;
use crate::process::{Command, Scratch};

/// The dataset of Csmith's programs.
pub const CSMITH: &str = "csmith-v0";
/// The dataset of llvm-stress's modules.
pub const LLVM_STRESS: &str = "llvm-stress-v0";

const TIMEOUT: Duration = Duration::from_secs(120);
/// Csmith's programs end in milliseconds, or else practically never.
const RUN_SECONDS: f64 = 2.0;

/// The seed that `member` of a generated dataset stands for. Each seed has only one spelling.
pub fn seed(dataset: &str, member: &str) -> Result<u32> {
    member.parse().ok().filter(|seed: &u32| seed.to_string() == member).ok_or_else(|| {
        let message =
            format!("{dataset} takes a seed from 0 to {}, such as {dataset}/7, not {member:?}", u32::MAX);
        Error::new(ErrorKind::BenchmarkNotFound, message)
    })
}

pub(super) fn csmith(member: &str) -> Result<Bundle> {
    let seed = seed(CSMITH, member)?;
    let missing = |what: &str| {
        let how = "On Debian or Ubuntu: `sudo apt-get install csmith libcsmith-dev`";
        Error::new(ErrorKind::ToolMissing, format!("{CSMITH} needs {what}. {how}"))
    };
    let csmith = which::which("csmith").map_err(|_| missing("csmith, which is not on PATH"))?;
    let headers =
        headers_of(&csmith).ok_or_else(|| missing("csmith.h, which is not installed with csmith"))?;

    // Csmith leaves a `platform.info` where it runs.
    let scratch = Scratch::new()?;
    let generate = Command::new(csmith).args(["--seed", &seed.to_string()]).within(&scratch);
    let mut bundle = Bundle::of_file(format!("csmith-{seed}.c"), generate.timeout(TIMEOUT).run()?.stdout);
    let unreadable = |error| Error::io(format!("cannot read {}", headers.display()), error);
    for entry in headers.read_dir().map_err(unreadable)? {
        let entry = entry.map_err(unreadable)?;
        if let Some(name) = entry.file_name().to_str().filter(|name| name.ends_with(".h")) {
            bundle
                .files
                .insert(format!("csmith/{name}"), std::fs::read(entry.path()).map_err(unreadable)?.into());
        }
    }
    // Csmith drops qualifiers from pointers, which recent compilers refuse by default.
    bundle.units[0].flags = ["-w", "-Wno-incompatible-pointer-types", "-Icsmith"].map(str::to_owned).into();
    bundle.link_flags.push("-lm".into());
    bundle.run.insert(Run::default()).timeout_seconds = Some(RUN_SECONDS);
    Ok(bundle)
}

/// Installs put the headers in `include/csmith` or `include/csmith-VERSION`.
fn headers_of(csmith: &Path) -> Option<PathBuf> {
    let include = csmith.canonicalize().ok()?.parent()?.parent()?.join("include");
    let entries = include.read_dir().ok()?.flatten();
    let own = entries.filter(|entry| entry.file_name().to_string_lossy().starts_with("csmith"));
    own.map(|entry| entry.path()).filter(|folder| folder.join("csmith.h").is_file()).max()
}

pub(crate) fn llvm_stress(member: &str, toolchain: &Toolchain) -> Result<Bundle> {
    let seed = seed(LLVM_STRESS, member)?;
    let generate = toolchain.command("llvm-stress")?.arg(format!("--seed={seed}"));
    Ok(Bundle::of_file(format!("llvm-stress-{seed}.ll"), generate.timeout(TIMEOUT).run()?.stdout))
}
