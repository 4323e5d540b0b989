//! What a search of one benchmark leaves in optgym's cache.

use std::path::{Path, PathBuf};

use optgym::proto::Digest;
use optgym::search::SearchResult;
use optgym::{Error, Result};

/// The name comes from the contents, so that a later search does not replace the file.
pub fn path_in_cache(
    result: &SearchResult,
    contents: &str,
    folder: &str,
    extension: &str,
) -> Result<PathBuf> {
    let stem = Path::new(&result.benchmark).file_stem().unwrap_or_default().to_string_lossy();
    let stem = stem.replace(char::is_control, "_");
    let name = format!("{stem:.50}-{:.8}.{extension}", Digest::of([contents]));
    Ok(optgym_service::cache_folder(folder)?.join(name))
}

pub fn notice_unsaved(error: &Error) {
    eprintln!("notice: the result was not saved: {error}");
}

pub fn save_in_cache(result: &SearchResult) -> Option<PathBuf> {
    let save = |path: PathBuf| SearchResult::save_all(std::slice::from_ref(result), &path).map(|()| path);
    path_in_cache(result, &result.to_json(), "results", "json")
        .and_then(save)
        .inspect_err(notice_unsaved)
        .ok()
}
