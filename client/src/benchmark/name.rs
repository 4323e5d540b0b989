//! What a benchmark's name stands for.

use std::path::{Path, PathBuf};

use super::{corpus, paths};

pub(super) const COMMAND_PREFIX: &str = "command:";

/// Paths here are absolute.
pub(super) enum Name<'a> {
    Command(&'a str),
    File(PathBuf),
    Manifest(PathBuf),
    Folder(PathBuf),
    /// A folder that is one benchmark, and its main file.
    Module(PathBuf, &'static str),
    Database(PathBuf),
    /// A compilation database, and what follows the `#`.
    Entry(PathBuf, &'a str),
    /// `DATASET-vN`, or a part of one that was written with a `/` at its end.
    Dataset(&'a str),
    /// `DATASET-vN/MEMBER`, or whatever follows a scheme.
    Uri(&'a str),
}

impl<'a> Name<'a> {
    /// What is on disk comes first, so any file can be named by its path.
    pub fn parse(name: &'a str, directory: &Path) -> Self {
        let plain = name.strip_prefix("file://").unwrap_or(name);
        let locate = |text| paths::locate(directory, text).unwrap_or_else(|_| directory.join(text));
        let path = locate(plain);
        if path.is_dir() && !name.is_empty() {
            return match super::inputs::main_file(&path) {
                Some(main_file) => Name::Module(path, main_file),
                None => Name::Folder(path),
            };
        }
        if !path.is_file() {
            if let Some(line) = name.strip_prefix(COMMAND_PREFIX) {
                return Name::Command(line);
            } else if let Some(at) = plain.to_ascii_lowercase().find(".json#") {
                let (database, member) = plain.split_at(at + ".json".len());
                return Name::Entry(locate(database), &member[1..]);
            } else if let Some(uri) = as_uri(name) {
                let dataset = uri.trim_end_matches('/');
                return if is_dataset(dataset) || dataset != uri {
                    Name::Dataset(dataset)
                } else {
                    Name::Uri(uri)
                };
            }
        }
        match &*paths::extension(&path) {
            "toml" => Name::Manifest(path),
            "json" if path.ends_with(corpus::DESCRIPTION) && path.is_file() => {
                Name::Folder(path.with_file_name(""))
            }
            "json" => Name::Database(path),
            _ => Name::File(path),
        }
    }
}

fn as_uri(name: &str) -> Option<&str> {
    match name.split_once("://") {
        Some((scheme, rest)) => (scheme != "file").then_some(rest),
        None => is_dataset(name.split('/').next()?).then_some(name),
    }
}

pub(crate) fn is_dataset(name: &str) -> bool {
    !name.contains('/') && name.rsplit_once("-v").is_some_and(|(_, version)| version.parse::<u32>().is_ok())
}
