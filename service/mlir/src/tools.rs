//! Finding MLIR's programs, and the clang of the same version.

use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::time::Duration;

use optgym_llvm::library::Toolchain;
use optgym_proto::{Error, ErrorKind, Result};
use optgym_runtime::Check;
use optgym_runtime::process::Command;
use optgym_runtime::process::daemon::START_TIMEOUT;

const SUPPORTED: RangeInclusive<u32> = 19..=22;
const NEEDED: [&str; 3] = ["mlir-opt", "mlir-translate", "clang"];
/// LLVM's OpenMP runtime, of any version. MLIR's parallel loops call it.
pub(crate) const OPENMP: &str = "libomp.so.5";

pub(crate) struct Tools {
    toolchain: Toolchain,
    pub timeout: Duration,
}

impl Tools {
    /// The LLVM that `choice` or `OPTGYM_LLVM` names, or else the newest that has MLIR.
    pub fn find(choice: Option<String>, timeout: Duration) -> Result<Self> {
        let candidates = match Toolchain::named(choice) {
            Some(choice) => vec![Toolchain::find(Some(choice))?],
            None => {
                SUPPORTED.rev().filter_map(|major| Toolchain::find(Some(major.to_string())).ok()).collect()
            }
        };
        let major = candidates.iter().map(|found| found.major).find(|major| SUPPORTED.contains(major));
        let is_complete = |found: &Toolchain| {
            SUPPORTED.contains(&found.major) && NEEDED.iter().all(|name| found.tool(name).is_ok())
        };
        let toolchain = candidates.into_iter().find(is_complete).ok_or_else(|| {
            let major = major.unwrap_or(*SUPPORTED.start());
            let text = format!(
                "mlir-opt, mlir-translate and clang of one LLVM from 19 to 22 were not found. On Debian or Ubuntu: \
                 `sudo apt-get install mlir-{major}-tools clang-{major}`. To pick another LLVM, set OPTGYM_LLVM to \
                 its version or its prefix"
            );
            Error::new(ErrorKind::ToolMissing, text)
        })?;
        Ok(Self { toolchain, timeout })
    }

    pub fn major(&self) -> u32 {
        self.toolchain.major
    }

    pub fn path(&self, name: &str) -> Result<PathBuf> {
        self.toolchain.tool(name)
    }

    pub fn command(&self, name: &str) -> Result<Command> {
        Ok(self.toolchain.command(name)?.timeout(self.timeout))
    }

    /// Such as `MLIR 19.1.7`.
    pub fn version(&self) -> Result<String> {
        let output = self.command("mlir-opt")?.arg("--version").timeout(START_TIMEOUT).run()?;
        let text = String::from_utf8_lossy(&output.stdout);
        let number = text.split_once("version ").and_then(|(_, rest)| rest.split_whitespace().next());
        Ok(format!("MLIR {}", number.unwrap_or(&self.major().to_string())))
    }

    pub fn openmp(&self) -> Result<PathBuf> {
        let own = self.toolchain.prefix.join("lib").join(OPENMP);
        if own.is_file() {
            return Ok(own);
        }
        let ask = self.command("clang")?.arg(format!("-print-file-name={OPENMP}"));
        let shown = PathBuf::from(String::from_utf8_lossy(&ask.timeout(START_TIMEOUT).run()?.stdout).trim());
        (shown.is_absolute() && shown.is_file()).then_some(shown).ok_or_else(|| {
            let text = format!(
                "a parallel loop needs {OPENMP}, which was not found. On Debian or Ubuntu: `sudo apt-get install \
                 libomp-{}-dev`",
                self.major()
            );
            Error::new(ErrorKind::ToolMissing, text)
        })
    }
}

pub(crate) fn checks() -> Vec<Check> {
    let tools = Tools::find(None, START_TIMEOUT);
    let tools = || tools.as_ref().map_err(Error::clone);
    let place = |tools: &Tools| Ok(format!("{} in {}", tools.version()?, tools.toolchain.prefix.display()));
    let openmp = tools().ok().map(|tools| tools.openmp().map(|path| path.display().to_string()));
    let openmp = openmp.map(|found| Check::optional("LLVM's OpenMP runtime, for parallel loops", found));
    [Check::required("MLIR and clang", tools().and_then(place))].into_iter().chain(openmp).collect()
}
