//! SPIRV-Tools and glslang: finding them, and running them on one module.

use std::path::PathBuf;
use std::time::Duration;

use optgym_proto::{Error, ErrorKind, Exit, Result};
use optgym_runtime::process::{Command, Scratch};

use super::binary::Shader;

const MEMORY_LIMIT: usize = 4 << 30;

pub(super) struct Tools {
    /// Where they are, if not on `PATH`.
    pub folder: Option<PathBuf>,
    pub timeout: Duration,
}

/// The flags of `spirv-val` under which a module is valid.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Rules {
    pub flags: Vec<String>,
    pub is_vulkan: bool,
}

impl Tools {
    fn path(&self, name: &str) -> Option<PathBuf> {
        let found =
            self.folder.as_ref().map_or_else(|| which::which(name), |folder| which::which(folder.join(name)));
        std::path::absolute(found.ok()?).ok()
    }

    pub fn find(&self, name: &str) -> Result<PathBuf> {
        self.path(name).ok_or_else(|| {
            let how = match &self.folder {
                Some(folder) => format!(" in {}, which the option tools names", folder.display()),
                None => ". On Debian or Ubuntu: `sudo apt-get install spirv-tools`".into(),
            };
            Error::new(ErrorKind::ToolMissing, format!("{name} was not found{how}"))
        })
    }

    pub fn glslang(&self) -> Result<PathBuf> {
        let mut names = ["glslangValidator", "glslang"].into_iter();
        let found = names.clone().find_map(|name| self.path(name));
        found.or_else(|| names.find_map(|name| which::which(name).ok())).ok_or_else(|| {
            let how =
                "glslangValidator was not found. On Debian or Ubuntu: `sudo apt-get install glslang-tools`";
            Error::new(ErrorKind::ToolMissing, how)
        })
    }

    pub fn command(&self, program: PathBuf) -> Command {
        let memory = MEMORY_LIMIT.min(optgym_runtime::limits::get().child_memory);
        Command::new(program).timeout(self.timeout).memory_limit(Some(memory))
    }

    /// What `spirv-opt` prints for a flag such as `--help`.
    pub fn ask(&self, flag: &str) -> Result<String> {
        let output = Command::new(self.find("spirv-opt")?).arg(flag).run()?;
        Ok(String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned())
    }

    /// Such as `SPIRV-Tools v2023.1`.
    pub fn version(&self) -> Result<String> {
        Ok(self.ask("--version")?.split_whitespace().take(2).collect::<Vec<_>>().join(" "))
    }

    fn on(&self, name: &str, shader: &Shader) -> Result<(Command, Scratch)> {
        let scratch = Scratch::new()?;
        scratch.write("in.spv", &shader.bytes)?;
        Ok((self.command(self.find(name)?).arg("in.spv").within(&scratch), scratch))
    }

    pub fn optimise(&self, shader: &Shader, flags: &[&str]) -> Result<Shader> {
        let (command, scratch) = self.on("spirv-opt", shader)?;
        // Its warnings go to standard output, so the module cannot.
        command.args(flags).args(["-o", "out.spv"]).run()?;
        Shader::new(scratch.read("out.spv")?.into())
            .map_err(|error| error.with_kind(ErrorKind::Crashed).context("spirv-opt's output"))
    }

    /// The error that says why the module is not valid, if it is not.
    pub fn fault(&self, shader: &Shader, rules: &Rules) -> Result<Option<Error>> {
        let (command, _scratch) = self.on("spirv-val", shader)?;
        let command = command.args(&rules.flags);
        let output = command.output()?;
        match output.exit {
            Exit::Code(0) => Ok(None),
            Exit::Code(_) => {
                let error = Error::new(ErrorKind::Crashed, "the module is not valid");
                Ok(Some(error.with_process(command.words(), output.exit, &output.stderr)))
            }
            _ => Err(command.failure(&output)),
        }
    }

    pub fn disassemble(&self, shader: &Shader) -> Result<String> {
        let (command, _scratch) = self.on("spirv-dis", shader)?;
        Ok(String::from_utf8_lossy(&command.arg("--no-color").run()?.stdout).into_owned())
    }

    /// The strictest rules under which all of these are valid: Vulkan's, those with scalar layout, or SPIR-V's own.
    pub fn rules(&self, shaders: &[Shader], names: &[String]) -> Result<Rules> {
        let (major, minor) = shaders.iter().map(Shader::version).max().unwrap_or_default();
        let vulkan = ["1.1", "1.1spv1.4", "1.2", "1.3"][usize::from(minor.clamp(3, 6) - 3)];
        let rules = |line: String| Rules {
            is_vulkan: line.starts_with("vulkan"),
            flags: ["--target-env"].into_iter().chain(line.split(' ')).map(String::from).collect(),
        };
        let choices = [
            format!("vulkan{vulkan}"),
            format!("vulkan{vulkan} --scalar-block-layout"),
            format!("spv{major}.{minor}"),
        ];
        let mut fault = None;
        for rules in choices.map(rules) {
            let mut faults = shaders.iter().zip(names).map(|(shader, name)| -> Result<_> {
                Ok(self
                    .fault(shader, &rules)?
                    .map(|fault| if names.len() > 1 { fault.context(name) } else { fault }))
            });
            fault = faults.find_map(Result::transpose).transpose()?;
            if fault.is_none() {
                return Ok(rules);
            }
        }
        Err(fault.expect("each of the rules found one").with_kind(ErrorKind::InvalidBenchmark))
    }
}
