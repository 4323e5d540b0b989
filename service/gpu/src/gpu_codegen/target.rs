//! The GPU that code is generated for, and the libraries and tools that it takes.

use std::fmt;
use std::path::{Path, PathBuf};

use optgym_llvm::library::Toolchain;
use optgym_proto::{Error, ErrorKind, Result};
use optgym_runtime::options::OptionReader;

use crate::kernel::driver::Vendor;

const LIBCLC: &str = "nvptx64--nvidiacl.bc";

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Target {
    pub vendor: Vendor,
    /// Such as `gfx90a` or `sm_80`.
    pub processor: String,
    /// Such as `xnack+`.
    features: Vec<String>,
}

impl Target {
    pub const EXPECTED: &str =
        "an AMD GPU such as gfx90a or gfx90a:xnack+, an NVIDIA one such as sm_80, amdgcn or nvptx";

    pub fn parse(text: &str) -> Option<Self> {
        let text = text.to_ascii_lowercase();
        let mut parts = text.split(':');
        let processor = match parts.next()? {
            "amdgcn" => "gfx90a",
            "nvptx" | "nvptx64" => "sm_80",
            other => other,
        };
        let features: Vec<_> = parts.map(String::from).collect();
        let is_word = |word: &str| !word.is_empty() && word.bytes().all(|byte| byte.is_ascii_alphanumeric());
        let is_model = |prefix| {
            processor.strip_prefix(prefix).is_some_and(|m: &str| is_word(m) && m.as_bytes()[0] <= b'9')
        };
        let is_feature = |feature: &String| feature.strip_suffix(['+', '-']).is_some_and(is_word);
        let vendor = match () {
            () if is_model("gfx") && features.iter().all(is_feature) => Vendor::Hip,
            () if is_model("sm_") && features.is_empty() => Vendor::Cuda,
            () => return None,
        };
        Some(Self { vendor, processor: processor.into(), features })
    }

    pub fn is_amd(&self) -> bool {
        self.vendor == Vendor::Hip
    }

    pub fn triple(&self) -> &'static str {
        if self.is_amd() { "amdgcn-amd-amdhsa" } else { "nvptx64-unknown-nvidiacl" }
    }

    /// For an NVIDIA GPU, the digits of its name.
    pub fn capability(&self) -> u32 {
        self.processor.trim_matches(|c: char| !c.is_ascii_digit()).parse().unwrap_or(0)
    }

    /// A version of PTX that has this GPU. Left alone, LLVM may pick one that does not.
    pub fn ptx_feature(&self) -> &'static str {
        match self.capability() {
            _ if self.processor == "sm_90a" => "+ptx80",
            ..=86 => "+ptx71",
            87..=90 => "+ptx78",
            100 | 101 => "+ptx86",
            120 => "+ptx87",
            110 => "+ptx90",
            _ => "+ptx88",
        }
    }

    /// How `opt` and `llc` are told of it.
    pub fn llvm_args(&self) -> Vec<String> {
        let sign_first = |feature: &String| {
            let (name, sign) = feature.split_at(feature.len() - 1);
            format!("-mattr={sign}{name}")
        };
        let ptx = (!self.is_amd()).then(|| format!("-mattr={}", self.ptx_feature()));
        [format!("-mcpu={}", self.processor)]
            .into_iter()
            .chain(self.features.iter().map(sign_first))
            .chain(ptx)
            .collect()
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.processor)?;
        self.features.iter().try_for_each(|feature| write!(f, ":{feature}"))
    }
}

/// Where things are that do not come with LLVM. Each is looked for only when it is needed.
pub(super) struct Tools {
    toolchain: Toolchain,
    libraries: Option<PathBuf>,
    ptxas: Option<PathBuf>,
    llvm_spirv: Option<PathBuf>,
}

fn missing(what: impl Into<String>) -> Error {
    Error::new(ErrorKind::ToolMissing, what)
}

fn under(variable: &str, rest: &str) -> Option<PathBuf> {
    std::env::var_os(variable).filter(|value| !value.is_empty()).map(|value| Path::new(&value).join(rest))
}

/// The program that the user named, or else the first of `usual` that exists.
fn program(
    named: &Option<PathBuf>,
    usual: impl IntoIterator<Item = PathBuf>,
    name: &str,
    how: &str,
) -> Result<PathBuf> {
    let find = |path: &PathBuf| std::path::absolute(which::which(path).ok()?).ok();
    let found = match named {
        Some(path) => find(path),
        None => usual.into_iter().find_map(|path| find(&path)),
    };
    found.ok_or_else(|| {
        missing(format!("{} was not found. {how}", named.as_deref().unwrap_or(name.as_ref()).display()))
    })
}

impl Tools {
    pub fn read(toolchain: &Toolchain, options: &mut OptionReader) -> Self {
        let mut path = |key: &str| {
            let variable = || std::env::var(format!("OPTGYM_{}", key.to_uppercase())).ok();
            options.text(key).or_else(variable).filter(|text| !text.is_empty()).map(PathBuf::from)
        };
        let (libraries, ptxas, llvm_spirv) = (path("device_libs"), path("ptxas"), path("llvm_spirv"));
        Self { toolchain: toolchain.clone(), libraries, ptxas, llvm_spirv }
    }

    pub fn ptxas(&self) -> Result<PathBuf> {
        let usual =
            [Some("ptxas".into()), under("CUDA_HOME", "bin/ptxas"), Some("/usr/local/cuda/bin/ptxas".into())];
        let how = "It is in the CUDA toolkit, and in the Python package nvidia-cuda-nvcc-cu12; name it in OPTGYM_PTXAS";
        program(&self.ptxas, usual.into_iter().flatten(), "ptxas", how)
    }

    /// It writes bitcode, which only the same LLVM or a later one can read.
    pub fn llvm_spirv(&self) -> Result<PathBuf> {
        let versioned = (14..=self.toolchain.major).rev().map(|major| format!("llvm-spirv-{major}").into());
        let usual = [self.toolchain.prefix.join("bin/llvm-spirv")]
            .into_iter()
            .chain(versioned)
            .chain(["llvm-spirv".into()]);
        program(
            &self.llvm_spirv,
            usual,
            "llvm-spirv",
            "On Debian or Ubuntu: `sudo apt-get install llvm-spirv-15`",
        )
    }

    pub fn lld(&self) -> Result<PathBuf> {
        let others = (18..30).rev().map(|major| format!("ld.lld-{major}").into()).chain(["ld.lld".into()]);
        let how = format!("On Debian or Ubuntu: `sudo apt-get install lld-{}`", self.toolchain.major);
        program(&None, self.toolchain.tool("ld.lld").into_iter().chain(others), "ld.lld", &how)
    }

    /// The folder of the bitcode that defines OpenCL's built-in functions for `target`.
    pub fn library_folder(&self, target: &Target) -> Result<PathBuf> {
        let Toolchain { prefix, major, .. } = &self.toolchain;
        let (file, usual, package) = if target.is_amd() {
            let roots = ["/opt/rocm", "/usr/lib/x86_64-linux-gnu", "/usr/lib/aarch64-linux-gnu", "/usr/lib"]
                .map(PathBuf::from);
            let own = [
                prefix.join(format!("lib/clang/{major}")),
                prefix.join(format!("lib/clang/{major}/lib")),
                prefix.clone(),
            ];
            let named = [under("ROCM_PATH", ""), under("CONDA_PREFIX", "lib"), under("CONDA_PREFIX", "")];
            let roots = named.into_iter().flatten().chain(own).chain(roots);
            (
                isa_library(target),
                roots.map(|root| root.join("amdgcn/bitcode")).collect(),
                "rocm-device-libs".into(),
            )
        } else {
            let usual = ["/usr/lib/clc", "/usr/lib64/clc", "/usr/share/clc"].map(PathBuf::from);
            (LIBCLC.to_owned(), [&[prefix.join("share/clc")][..], &usual].concat(), format!("libclc-{major}"))
        };
        let folders = self.libraries.clone().map_or(usual, |folder| vec![folder]);
        let found = folders.into_iter().find(|folder| folder.join(&file).is_file());
        found.and_then(|folder| std::path::absolute(folder).ok()).ok_or_else(|| {
            missing(format!(
                "no device library for {} ({file}) was found. On Debian or Ubuntu: `sudo apt-get install {package}`; \
                 if that is too old for this GPU, name a newer one's folder with the option device_libs",
                target.processor
            ))
        })
    }

    /// The libraries in the order to link them, with the choices that clang makes by default.
    pub fn libraries(&self, target: &Target) -> Result<Vec<PathBuf>> {
        let folder = self.library_folder(target)?;
        if !target.is_amd() {
            return Ok(vec![folder.join(LIBCLC)]);
        }
        // From gfx1000 on, a wavefront has 32 lanes.
        let wave64 = if target.processor.len() > "gfx90a".len() { "off" } else { "on" };
        let names = format!(
            "opencl ocml ockl oclc_daz_opt_off oclc_unsafe_math_off oclc_finite_only_off \
             oclc_correctly_rounded_sqrt_off oclc_wavefrontsize64_{wave64} oclc_abi_version_500"
        );
        let files = names.split(' ').map(|name| format!("{name}.bc")).chain([isa_library(target)]);
        Ok(files.map(|file| folder.join(file)).filter(|path| path.is_file()).collect())
    }
}

fn isa_library(target: &Target) -> String {
    format!("oclc_isa_version_{}.bc", target.processor.trim_start_matches("gfx"))
}
