//! What a service lets its clients do. Whatever is not known to be harmless needs a permission.

mod flags;

use optgym_proto::bundle::Bundle;
use optgym_proto::{Error, ErrorKind, Result};

/// What a service lets its clients do beyond compiling. The default is nothing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Permissions {
    /// Run shell commands, and name the tools that a compiler runs. That is everything, so it implies the rest.
    pub commands: bool,
    /// Have their programs and kernels run.
    pub programs: bool,
    /// Load plugins into a compiler.
    pub plugins: bool,
    /// Pass compiler flags that are not on the list of harmless ones.
    pub flags: bool,
    /// Name files on the service's disk.
    pub files: bool,
}

impl Permissions {
    /// Everything, for a client that could do all of it anyway.
    pub const ALL: Self = Self { commands: true, programs: true, plugins: true, flags: true, files: true };

    #[doc(hidden)]
    pub fn need_commands(self, what: &str) -> Result<()> {
        self.need(self.commands, what, "--allow-commands")
    }

    #[doc(hidden)]
    pub fn need_programs(self, what: &str) -> Result<()> {
        self.need(self.programs, what, "--allow-programs")
    }

    #[doc(hidden)]
    pub fn need_plugins(self, what: &str) -> Result<()> {
        self.need(self.plugins, what, "--allow-plugins")
    }

    #[doc(hidden)]
    pub fn need_flags(self, what: &str) -> Result<()> {
        self.need(self.flags, what, "--allow-flags")
    }

    #[doc(hidden)]
    pub fn need_files(self, what: &str) -> Result<()> {
        self.need(self.files, what, "--allow-files")
    }

    fn need(self, allowed: bool, what: &str, flag: &str) -> Result<()> {
        if allowed || self.commands {
            return Ok(());
        }
        let message = format!("this server does not allow {what}; its operator can start it with {flag}");
        Err(Error::new(ErrorKind::PermissionDenied, message))
    }

    /// Checks all in a bundle that reaches a command line. The session table does this for every environment.
    #[doc(hidden)]
    pub fn check_bundle(self, bundle: &Bundle) -> Result<()> {
        if let Some(target) = bundle.target.as_ref().filter(|target| !flags::is_plain(target)) {
            self.need_flags(&format!("the target {target:?}"))?;
        }
        for unit in &bundle.units {
            // GCC hands the bare name on to a program that would take it for a response file.
            if unit.source.rsplit('/').next().is_some_and(|name| name.starts_with('@')) {
                self.need_flags(&format!("a source called {}", unit.source))?;
            }
            self.check_flags(&unit.flags, &unit.directory)?;
            // No argument of `clang -cc1` is known to be harmless.
            let check = |word: &String| flags::check_for_code(self, word);
            unit.command.iter().try_for_each(check).map_err(|error| error.context("its own command"))?;
        }
        self.check_flags(&bundle.link_flags, bundle.units.first().map_or("", |unit| &unit.directory))
    }

    /// Checks the flags of a C compiler that runs in `directory` of a bundle.
    #[doc(hidden)]
    pub fn check_flags(self, words: &[String], directory: &str) -> Result<()> {
        if self.commands { Ok(()) } else { flags::check(self, words, directory) }
    }

    /// Checks a line of arguments for a tool such as `opt`, none of which is known to be harmless.
    #[doc(hidden)]
    pub fn check_arguments(self, tool: &str, line: &str) -> Result<()> {
        let words = shlex::split(line).unwrap_or_default();
        words.iter().try_for_each(|word| flags::check_for_code(self, word))?;
        self.need_flags(&format!("actions with {tool} arguments"))
    }
}
