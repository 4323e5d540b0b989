//! The TOML file that describes a program.

use std::path::Path;

use optgym_proto::bundle::Profile;
use optgym_proto::{Error, Result};
use optgym_service::kernel::Spec;
use serde::Deserialize;

use super::flags::is_link_input;
use super::{LoadOptions, RunOptions, lists, paths};

const FORMAT_VERSION: u32 = 1;
const MAX_BYTES: u64 = 16 << 20;

#[derive(Deserialize)]
struct Versioned {
    format_version: Option<u32>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Manifest {
    #[serde(rename = "format_version")]
    _format_version: u32,
    #[serde(deserialize_with = "lists::items")]
    sources: Vec<String>,
    #[serde(deserialize_with = "lists::items")]
    tune: Vec<String>,
    #[serde(deserialize_with = "lists::words")]
    flags: Vec<String>,
    #[serde(deserialize_with = "lists::words")]
    link_flags: Vec<String>,
    #[serde(deserialize_with = "lists::words")]
    libraries: Vec<String>,
    profile: Option<Profile>,
    target: Option<String>,
    run: RunOptions,
    held_out: Vec<RunOptions>,
    kernel: Option<Spec>,
}

/// What the manifest says, as options whose paths are relative to its folder, and how to launch its kernel.
pub(super) fn read(path: &Path) -> Result<(LoadOptions, Option<Spec>)> {
    let text = text_of(path)?;
    parse(&text).map_err(|error| error.context(path.display()))
}

/// Whether a TOML file is meant as a manifest, even a faulty one, and does not belong to some other tool.
pub(super) fn is_manifest(path: &Path) -> bool {
    paths::read(path, MAX_BYTES).is_ok_and(|bytes| {
        let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
        let mut top = text.split(['\n', '\r']).map(str::trim_start).take_while(|line| !line.starts_with('['));
        top.any(|line| {
            line.split('=').next().is_some_and(|key| key.trim().trim_matches(['"', '\'']) == "sources")
        })
    })
}

fn text_of(path: &Path) -> Result<String> {
    Ok(paths::read_text(path, MAX_BYTES)?.replace("\r\n", "\n").replace('\r', "\n"))
}

pub(super) fn parse(text: &str) -> Result<(LoadOptions, Option<Spec>)> {
    let located = |error: toml::de::Error| {
        let before = &text.as_bytes()[..error.span().map_or(0, |span| span.start).min(text.len())];
        let number = before.iter().filter(|&&byte| byte == b'\n').count();
        let line = text.lines().nth(number).unwrap_or_default().trim();
        let hint =
            if line.contains('\\') { "\n  Write / between folders, or use 'single quotes'." } else { "" };
        Error::invalid_benchmark(format!("line {}: {}\n  | {line:.200}{hint}", number + 1, error.message()))
    };
    // The version comes first, since a newer format may have keys that this one lacks.
    let version =
        toml::from_str::<Versioned>(text).map_err(located)?.format_version.unwrap_or(FORMAT_VERSION);
    if version != FORMAT_VERSION {
        return Err(Error::unsupported(format!(
            "the manifest has format {version}, and this optgym reads format {FORMAT_VERSION}"
        )));
    }
    let Manifest {
        sources,
        tune,
        flags,
        mut link_flags,
        libraries,
        profile,
        target,
        run,
        held_out,
        kernel,
        ..
    } = toml::from_str(text).map_err(located)?;
    if sources.is_empty() {
        return Err(Error::invalid_benchmark(r#"a manifest needs its files, as in: sources = ["a.c"]"#));
    }
    let as_flag =
        |name: String| if name.starts_with('-') || is_link_input(&name) { name } else { format!("-l{name}") };
    link_flags.extend(libraries.into_iter().map(as_flag));
    Ok((
        LoadOptions {
            sources,
            tune,
            flags,
            link_flags,
            profile,
            target,
            run,
            held_out,
            ..LoadOptions::default()
        },
        kernel,
    ))
}
