//! The tool for cargo. Its choices are settings of a profile and flags for rustc, which cargo reads from its own
//! configuration, so a tuned build needs no optgym.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use optgym_proto::{Error, Result};
use optgym_service::process::{Command, Scratch};
use optgym_service::{Cache, lock};
use serde_json::Value;

use super::relink::CACHE_BYTES;
use super::{Built, LLVM_PROFILE, Tool, Training, files_in};
use crate::benchmark::flags::listed;
use crate::benchmark::paths::{normal, relative};
use crate::linked::choices::{Choice, Choices, Scope};
use crate::linked::image::Image;
use crate::linked::menu::{Filter, Knob, Menu, rows};
use crate::linked::objective::Objective;
use crate::linked::unit::tool;
use crate::{files, text};

const FOR_SIZE: &str = include_str!("cargo-size.txt");
const FOR_SPEED: &str = include_str!("cargo-speed.txt");
/// The flag by which [`WRAPPER`] knows a build that is to use the counts.
pub(super) const WITH_COUNTS: &str = "--cfg=optgym_profile";
const WRAPPER_NAME: &str = "rustc-wrapper";
const WRAPPER: &str = r#"#!/bin/sh
# Written by `optgym tune`. rustc finds a profile only by its absolute path, which cargo's configuration cannot hold.
case " $* " in
*" opt-level=3 "*" --cfg=optgym_profile "*) exec "$@" "-Cprofile-use=${0%/*}/default.profdata" ;;
*) exec "$@" ;;
esac
"#;
const FIRST_LINE: &str =
    "# From here to the matching line, `optgym tune` wrote this file. See optgym-recipe.toml.";
const LAST_LINE: &str = "# End of what `optgym tune` wrote.";
const MAX_CONFIGURATION: u64 = 1 << 20;
/// A folder keeps the crates of every set of flags, so it is emptied after this many trials.
const TRIALS_IN_A_FOLDER: usize = 12;
/// The packages beyond this many get no settings of their own.
const MAX_PACKAGES: usize = 40;

/// A `cargo build` command.
pub struct Cargo {
    /// Without `--target-dir`.
    words: Vec<String>,
    directory: PathBuf,
    profile: String,
    /// From the target folder.
    artifact: PathBuf,
    packages: Vec<String>,
    objective: Objective,
    /// Where trials find the counts.
    profiles: PathBuf,
    /// Target folders that no trial is using, each with how often it has been used.
    folders: Mutex<Vec<(Scratch, usize)>>,
    built: Cache<Choices, Arc<Built>>,
}

pub fn is_cargo(build: &[String]) -> bool {
    build.first().is_some_and(|program| Path::new(program).file_name().is_some_and(|name| name == "cargo"))
}

/// Takes a flag and its value out of `words`.
fn take_value(words: &mut Vec<String>, flag: &str) -> Option<String> {
    let at = words.iter().position(|word| word.split('=').next() == Some(flag))?;
    let joined = words.remove(at).split_once('=').map(|(_, value)| value.to_owned());
    joined.or_else(|| (at < words.len()).then(|| words.remove(at)))
}

/// The file that a tuned build's settings are in, for a command that is run in `directory`.
pub fn configuration_file(directory: &Path) -> PathBuf {
    Some(directory.join(".cargo/config"))
        .filter(|old| old.is_file())
        .unwrap_or(directory.join(".cargo/config.toml"))
}

/// A file of configuration as text, or nothing if there is none.
pub fn read_configuration(path: &Path) -> Result<String> {
    let bytes = if path.exists() { files::read(path, MAX_CONFIGURATION)? } else { Vec::new() };
    Ok(text::decode(&bytes).map_err(|error| error.context(path.display()))?.into_owned())
}

/// A file's text without what optgym wrote in it, and that part's settings.
pub fn split_configuration(text: &str) -> Result<(String, String)> {
    let Some((before, rest)) = text.split_once(FIRST_LINE) else { return Ok((text.into(), String::new())) };
    let (ours, after) = rest
        .split_once(LAST_LINE)
        .ok_or_else(|| Error::invalid(format!("the line {LAST_LINE:?} is missing")))?;
    Ok(([before, after.trim_start_matches(['\r', '\n'])].concat(), ours.replace('\r', "").trim().to_owned()))
}

/// The user's own `text`, and then `settings`.
pub fn join_configuration(text: &str, settings: &str) -> Result<String> {
    if settings.is_empty() {
        return Ok(text.into());
    }
    let gap = if text.is_empty() || text.ends_with('\n') { "" } else { "\n" };
    let joined = format!("{text}{gap}{FIRST_LINE}\n{settings}\n{LAST_LINE}\n");
    let clash = |error: toml::de::Error| {
        Error::invalid(format!(
            "optgym's settings cannot be added: {}. Move the profile to Cargo.toml",
            error.message()
        ))
    };
    joined.parse::<toml::Table>().map(|_| joined).map_err(clash)
}

fn own_build_table(path: &Path) -> Option<toml::Value> {
    let own = split_configuration(&read_configuration(path).ok()?).ok()?.0;
    own.parse::<toml::Table>().ok()?.remove("build")
}

impl Cargo {
    pub fn new(
        build: &[String],
        directory: &Path,
        artifact: &Path,
        objective: Objective,
        profiles: &Path,
    ) -> Result<Self> {
        let mut words = build.to_vec();
        let (target_folder, mut rest) = (take_value(&mut words, "--target-dir"), words.clone());
        let is_release = words.iter().any(|word| listed("--release -r", word));
        let profile = take_value(&mut rest, "--profile")
            .or(is_release.then(|| "release".into()))
            .filter(|name| name != "dev");
        let profile = profile
            .ok_or_else(|| Error::invalid("this is a debug build; give cargo --release or --profile"))?;

        let manifest = take_value(&mut rest, "--manifest-path")
            .into_iter()
            .flat_map(|path| ["--manifest-path".into(), path]);
        let cargo =
            || tool(Path::new(&words[0]), directory).args(words.get(1).filter(|word| word.starts_with('+')));
        let network = words.iter().filter(|word| listed("--offline --locked --frozen", word)).cloned();
        let shared: Vec<_> = manifest.chain(network).collect();
        let metadata =
            cargo().args(["metadata", "--no-deps", "--format-version=1"]).args(&shared).run()?.stdout;
        let metadata: Value = serde_json::from_slice(&metadata).unwrap_or_default();
        let target_folder =
            target_folder.as_deref().or(metadata["target_directory"].as_str()).unwrap_or("target");
        let target_folder = normal(&directory.join(target_folder));
        let outside = || {
            Error::invalid(format!(
                "{} is not in cargo's folder, {}",
                artifact.display(),
                target_folder.display()
            ))
        };
        let artifact = normal(artifact).strip_prefix(&target_folder).map_err(|_| outside())?.to_owned();

        let tree = cargo()
            .args(["tree", "--edges=normal,no-proc-macro", "--prefix=none"])
            .args(&shared)
            .output()?
            .stdout;
        let mut packages: Vec<_> = String::from_utf8_lossy(&tree)
            .lines()
            .filter_map(|line| Some(line.split_once(' ')?.0.to_owned()))
            .collect();
        packages.sort();
        packages.dedup();
        packages.truncate(if packages.len() > 1 { MAX_PACKAGES } else { 0 });
        let (folders, built) = (Mutex::default(), Cache::new(CACHE_BYTES));
        let (directory, profiles) = (directory.into(), profiles.into());
        Ok(Self { words, directory, profile, artifact, packages, objective, profiles, folders, built })
    }

    /// The choices as cargo's configuration, where the counts are in the folder `profiles`.
    pub fn settings(&self, choices: &Choices, profiles: &Path) -> String {
        self.settings_with(choices, &Path::new(".").join(relative(&self.directory, profiles)))
    }

    /// A word is `key=value` for a profile, or a flag for rustc.
    fn settings_with(&self, choices: &Choices, profiles: &Path) -> String {
        let setting = |word: &String| {
            let (key, value) = word.split_once('=').filter(|_| !word.starts_with('-'))?;
            let is_bare = value.parse::<u32>().is_ok() || value.parse::<bool>().is_ok();
            Some(format!(
                "{key} = {}\n",
                if is_bare { value.into() } else { toml::Value::from(value).to_string() }
            ))
        };
        let table = |name: String, words: &[String]| {
            let settings: String = words.iter().filter_map(setting).collect();
            if settings.is_empty() { settings } else { format!("[{name}]\n{settings}") }
        };
        let mut text = table(format!("profile.{}", self.profile), choices.get(&Scope::Compile));
        text.extend(
            choices
                .units()
                .map(|(package, words)| table(format!("profile.{}.package.{package}", self.profile), words)),
        );
        let flags = choices.get(&Scope::Compile).iter().filter(|word| word.starts_with('-')).cloned();
        let flags: Vec<_> =
            flags.chain(choices.get(&Scope::Link).iter().map(|flag| format!("-Clink-arg={flag}"))).collect();
        if choices.has(&Scope::Compile, WITH_COUNTS) {
            let wrapper = toml::Value::from(&*profiles.join(WRAPPER_NAME).to_string_lossy());
            text += &format!("[build]\nrustc-wrapper = {wrapper}\n");
        }
        if !flags.is_empty() {
            text += &format!("[target.'cfg(all())']\nrustflags = {}", toml::Value::from(flags));
        }
        text.trim().to_owned()
    }

    /// Settings with each table that any may have.
    pub fn sample_settings(&self) -> String {
        let words = ["lto=fat", "-Clto"].map(|word| Choice(Scope::Compile, word.into()));
        self.settings(&Choices::from_iter(words), &self.profiles)
    }

    /// Why flags for rustc cannot be chosen, if they cannot. cargo takes them from one kind of place alone, so ours
    /// would be passed over, or would hide the user's.
    pub fn flags_obstacle(&self) -> Option<String> {
        self.obstacle(&["RUSTFLAGS", "CARGO_ENCODED_RUSTFLAGS", "CARGO_BUILD_RUSTFLAGS"], "rustflags")
    }

    /// The same for the wrapper that gives rustc the counts.
    pub fn wrapper_obstacle(&self) -> Option<String> {
        self.obstacle(&["RUSTC_WRAPPER", "CARGO_BUILD_RUSTC_WRAPPER"], WRAPPER_NAME)
    }

    /// Which of the `variables` is set, or which file has `key` in a table `build` of the user's own.
    fn obstacle(&self, variables: &[&str], key: &str) -> Option<String> {
        if let Some(name) = variables.iter().find(|name| std::env::var_os(name).is_some()) {
            return Some(format!("{name} is set"));
        }
        let home = std::env::var_os("CARGO_HOME")
            .map(PathBuf::from)
            .or_else(|| Some(std::env::home_dir()?.join(".cargo")));
        let mut files = self
            .directory
            .ancestors()
            .map(configuration_file)
            .chain(home.map(|home| home.join("config.toml")));
        let has_key = |path: &PathBuf| own_build_table(path).is_some_and(|build| build.get(key).is_some());
        files.find(has_key).map(|path| format!("{} has build.{key}", path.display()))
    }

    /// The one that reads what this rustc's programs write.
    fn profdata(&self) -> Result<PathBuf> {
        let toolchain = self.words.get(1).filter(|word| word.starts_with('+'));
        let ask = |question: &str| {
            let answer =
                tool(Path::new("rustc"), &self.directory).args(toolchain).arg(question).run()?.stdout;
            Ok::<_, Error>(String::from_utf8_lossy(&answer).trim().to_owned())
        };
        let own = Path::new(&ask("--print=target-libdir")?).with_file_name("bin/llvm-profdata");
        let version = ask("-vV")?;
        let major = version.rsplit("LLVM version: ").next().and_then(|version| version.split('.').next());
        let missing =
            || Error::unsupported("llvm-profdata is missing; `rustup component add llvm-tools` installs it");
        let system = || which::which(format!("llvm-profdata-{}", major?)).ok();
        Some(own).filter(|own| own.is_file()).or_else(system).ok_or_else(missing)
    }

    fn command(&self, folder: &Scratch, choices: &Choices) -> Result<Command> {
        let settings = folder.write("optgym.toml", self.settings_with(choices, &self.profiles))?;
        let (start, rest) =
            self.words.split_at(1 + usize::from(self.words.get(1).is_some_and(|word| word.starts_with('+'))));
        let cargo = tool(Path::new(&start[0]), &self.directory)
            .args(&start[1..])
            .arg("--config")
            .arg(settings)
            .args(rest);
        let target = folder.path().join("target");
        Ok(cargo
            .env("CARGO_TARGET_DIR", &target)
            .env("CARGO_BUILD_BUILD_DIR", &target)
            .env("CARGO_BUILD_JOBS", "1"))
    }
}

impl Tool for Cargo {
    fn menu(&self, filter: Filter<'_>) -> Result<Menu> {
        let (mut menu, takes_flags) = (Menu::default(), self.flags_obstacle().is_none());
        for row in rows(if self.objective == Objective::Size { FOR_SIZE } else { FOR_SPEED }, filter)
            .into_iter()
            .filter(|row| takes_flags || !row.values[0].iter().any(|word| word.starts_with('-')))
        {
            match row.kind {
                "start" => menu.starts.extend(row.knob().0.into_iter().map(Choices::from_iter)),
                "advice" => menu.tradeoffs.push(row.tradeoff()),
                "package" => menu.knobs.extend(self.packages.iter().map(|package| {
                    Knob(
                        row.words()
                            .into_iter()
                            .map(|word| vec![Choice(Scope::Unit(package.clone()), word)])
                            .collect(),
                    )
                })),
                _ => menu.knobs.push(row.knob()),
            }
        }
        menu.profile = Some(Choice(Scope::Compile, WITH_COUNTS.into())).filter(|_| takes_flags);
        Ok(menu)
    }

    fn train(&self, run: Training<'_>) -> Result<()> {
        let path = configuration_file(&self.directory);
        let has_table = || own_build_table(&path).map(|_| format!("{} has a table [build]", path.display()));
        if let Some(why) = self.wrapper_obstacle().or_else(has_table) {
            return Err(Error::unsupported(format!("rustc gets it through build.rustc-wrapper, and {why}")));
        }
        let (profdata, folder, counts) = (self.profdata()?, Scratch::new()?, Scratch::new()?);
        // Build scripts count too, and leave that in the target folder.
        let counting = Choice(Scope::Compile, format!("-Cprofile-generate={}", folder.path().display()));
        let start = Choices::from_iter(rows(FOR_SPEED, Filter::ALL)[0].knob().0.remove(0));
        let choices = start.without([&Choice(Scope::Compile, WITH_COUNTS.into())]).with([counting]);
        self.command(&folder, &choices)?
            .env("CARGO_BUILD_JOBS", optgym_runtime::cores().to_string())
            .run()?;
        let file = folder.read(Path::new("target").join(&self.artifact))?;
        run(&file, &[("LLVM_PROFILE_FILE", counts.path().join("%m.profraw").as_ref())])?;
        let merge = tool(&profdata, &self.directory).arg("merge").args(files_in(counts.path())?);
        merge.arg("-o").arg(self.profiles.join(LLVM_PROFILE)).run()?;
        let wrapper = self.profiles.join(WRAPPER_NAME);
        let written = std::fs::write(&wrapper, WRAPPER)
            .and_then(|()| std::fs::set_permissions(&wrapper, PermissionsExt::from_mode(0o755)));
        written.map_err(|error| Error::io(wrapper.display(), error))
    }

    fn build(&self, choices: &Choices) -> Result<Arc<Built>> {
        self.built.get_or_try(choices.clone(), || {
            let free = lock(&self.folders).pop().filter(|(_, uses)| *uses < TRIALS_IN_A_FOLDER);
            let (folder, uses) = free.map_or_else(|| Ok::<_, Error>((Scratch::new()?, 0)), Ok)?;
            let file = self
                .command(&folder, choices)?
                .run()
                .and_then(|_| folder.read(Path::new("target").join(&self.artifact)));
            lock(&self.folders).push((folder, uses + 1));
            let (image, file) = file.and_then(|file| Ok((Image::read(&file)?, file)))?;
            if image.may_not_load && !choices.get(&Scope::Link).is_empty() {
                return Err(Error::invalid(
                    "the artifact has packed relocations, which its C library may not read",
                ));
            }
            let bytes = 2 * file.len();
            Ok((Arc::new(Built { file, image }), bytes))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn settings_are_added_to_a_users_file_and_taken_out_again() {
        for own in ["", "[alias]\r\nb = \"build\"\r\n"] {
            let joined = join_configuration(own, "[profile.release]\nlto = true").unwrap();
            assert_eq!(
                split_configuration(&joined).unwrap(),
                (own.into(), "[profile.release]\nlto = true".into())
            );
            assert_eq!(
                split_configuration(&joined.replace("\r\n", "\n").replace('\n', "\r\n")).unwrap().1,
                "[profile.release]\nlto = true"
            );
        }
        let clash = join_configuration("[profile.release]\n", "[profile.release]\nlto = true").unwrap_err();
        assert!(clash.to_string().contains("Cargo.toml"), "{clash}");
    }
}
