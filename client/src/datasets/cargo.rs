//! Fetching a crate's files with `cargo`, so that its mirrors, proxies and offline cache all apply.

use std::path::{Path, PathBuf};
use std::time::Duration;

use optgym_proto::{Error, ErrorKind, Result};
use optgym_service::install_once;
use optgym_service::process::Command;

/// A crate, pinned. Nothing in it is built or run by cargo.
pub(super) struct Package {
    pub name: &'static str,
    pub version: &'static str,
    /// Of the `.crate` file, as in a `Cargo.lock`.
    pub sha256: &'static str,
}

impl Package {
    fn folder_name(&self) -> String {
        format!("{}-{}", self.name, self.version)
    }

    pub fn is_installed(&self) -> bool {
        super::installed(&self.folder_name()).is_some()
    }

    /// The folder with its files, which is fetched if need be.
    pub fn install(&self) -> Result<PathBuf> {
        let fill = |folder: &Path| {
            self.fetch(folder).map_err(|error| {
                error.context(format!("cannot fetch the crate {} {}", self.name, self.version))
            })
        };
        Ok(install_once(super::CACHE, &self.folder_name(), fill)?.join("crate"))
    }

    fn fetch(&self, folder: &Path) -> Result<()> {
        let Self { name, version, sha256 } = self;
        tracing::info!("fetching {name} {version} with cargo");
        let failed = |error| Error::io(folder.display(), error);
        let project = folder.join("project");
        let manifest = format!(
            "[workspace]\n[package]\nname = \"fetch\"\nversion = \"0.0.0\"\n[lib]\npath = \"lib.rs\"\n\
             [dependencies]\n{name} = {{ version = \"={version}\", default-features = false }}\n"
        );
        std::fs::create_dir(&project).map_err(failed)?;
        std::fs::write(project.join("Cargo.toml"), manifest).map_err(failed)?;
        std::fs::write(project.join("lib.rs"), "").map_err(failed)?;

        let cargo = Command::new(std::env::var_os("CARGO").unwrap_or("cargo".into())).unconfined();
        let vendor = cargo.args(["vendor", "--quiet", "--respect-source-config"]).current_dir(&project);
        vendor.timeout(Duration::from_secs(600)).run().map_err(|error| match error.kind() {
            ErrorKind::ToolMissing => {
                error.context("it takes cargo, which comes with Rust (Debian: `sudo apt-get install cargo`)")
            }
            _ => error,
        })?;

        // Cargo has checked the download against this figure.
        let fetched = project.join("vendor").join(name);
        let record = std::fs::read(fetched.join(".cargo-checksum.json")).map_err(failed)?;
        let record: serde_json::Value = serde_json::from_slice(&record).unwrap_or_default();
        let found = record["package"].as_str().unwrap_or("unknown");
        if found != *sha256 {
            return Err(Error::invalid_benchmark(format!("its SHA-256 is {found}, and should be {sha256}")));
        }
        std::fs::rename(fetched, folder.join("crate")).map_err(failed)?;
        std::fs::remove_dir_all(project).map_err(failed)
    }
}
