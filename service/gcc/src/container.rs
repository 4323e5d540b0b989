//! Running GCC from an image, with Docker or Podman.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::time::Duration;

use optgym_proto::Result;
use optgym_runtime::process::{Command, shell_line};

/// Podman takes Docker's arguments, and is often installed under its name too.
pub(super) const CLIENTS: [&str; 2] = ["docker", "podman"];

pub(super) struct Container {
    pub client: PathBuf,
    pub image: String,
    pub access: Access,
}

/// How a container comes to read and write its caller's folders.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Access {
    /// Under a daemon that runs as root, users have the same numbers inside and out.
    SameUser,
    /// In rootless mode the caller is the container's root, and every other user is a stranger.
    Rootless,
    /// As that, where SELinux also keeps a container out of folders that are not labelled for it.
    Relabelled,
}

impl Access {
    /// In the order in which they are tried.
    pub const ALL: [Self; 3] = [Self::SameUser, Self::Rootless, Self::Relabelled];

    fn user(self, own: String) -> String {
        format!("--user={}", if self == Self::SameUser { &own } else { "0:0" })
    }

    fn volume_options(self) -> &'static str {
        if self == Self::Relabelled { ":z" } else { "" }
    }
}

impl Container {
    /// Go's runtime reserves more address space than it uses. The container is the sandbox.
    fn client(&self) -> Command {
        Command::new(&self.client).unconfined().memory_limit(None).timeout(Duration::from_secs(60))
    }

    pub fn image_id(&self) -> Result<Vec<u8>> {
        Ok(self.client().args(["image", "inspect", "--format", "{{.Id}}", &self.image]).run()?.stdout)
    }

    /// GCC in a new container called `name`, which sees `folders` where they are and starts in `directory`.
    pub fn gcc<'a>(
        &self,
        name: &OsStr,
        folders: impl Iterator<Item = &'a Path>,
        directory: &Path,
        memory_limit: usize,
        timeout: Duration,
    ) -> Command {
        let (user, group) = (rustix::process::geteuid().as_raw(), rustix::process::getegid().as_raw());
        let options = self.access.volume_options();
        self.client()
            .args(["run", "--rm", "--network=none", "--env=LC_ALL=C", "--name"])
            .arg(name)
            .arg(self.access.user(format!("{user}:{group}")))
            .arg(format!("--memory={memory_limit}"))
            // This ends a compiler that hangs even if nothing is left to remove its container.
            .arg(format!("--ulimit=cpu={}", timeout.as_secs() + 2))
            .args(folders.map(|folder| format!("--volume={0}:{0}{options}", folder.display())))
            .arg(format!("--workdir={}", directory.display()))
            .args([&self.image, "gcc"])
    }

    pub fn remove(&self, name: &OsStr) {
        let _ = self.client().args(["rm", "--force"]).arg(name).output();
    }

    /// The start of a shell command that runs GCC in `directory`, which is under the current folder.
    pub fn shown(&self, directory: &str) -> String {
        format!(
            r#"{} run --rm {} --volume="$PWD:$PWD{}" --workdir="$PWD"/{} {} gcc"#,
            self.client.file_name().unwrap_or_default().display(),
            self.access.user(r#""$(id -u):$(id -g)""#.into()),
            self.access.volume_options(),
            shell_line([if directory.is_empty() { "." } else { directory }]),
            shell_line([&self.image]),
        )
    }
}
