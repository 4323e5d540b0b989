//! Writing a compilation database, for builds that cannot write their own.

use std::path::Path;

use optgym_proto::{Error, Result};
use serde_json::{Value, json};

use crate::benchmark::paths::utf8;
use crate::{files, text};

const MAX_BYTES: u64 = 1 << 30;

/// Adds an entry for each of the command's sources, in the place of any for the same source and output.
pub(super) fn add(
    database: &Path,
    here: &Path,
    words: &[String],
    sources: &[&str],
    output: Option<&str>,
) -> Result<()> {
    let directory = utf8(here)?;
    if sources.is_empty() {
        return Ok(());
    }
    let database = here.join(database);
    let _turn = files::lock(database.parent().unwrap_or(here))?;
    let bytes = if database.exists() { files::read(&database, MAX_BYTES)? } else { Vec::new() };
    let invalid =
        |error| Error::invalid(format!("{} is not a compilation database: {error}", database.display()));
    let mut entries: Vec<Value> = if bytes.is_empty() {
        Vec::new()
    } else {
        let text = text::decode(&bytes).map_err(|error| error.context(database.display()))?;
        serde_json::from_str(&text).map_err(invalid)?
    };

    let key =
        |entry: &Value| ["directory", "file", "output"].map(|key| entry[key].as_str().map(str::to_owned));
    for source in sources {
        let mut entry = json!({ "directory": directory, "file": source, "arguments": words });
        if let Some(output) = output {
            entry["output"] = output.into();
        }
        entries.retain(|old| key(old) != key(&entry));
        entries.push(entry);
    }
    // What a configure script compiled to try the compiler has gone by the time of the next command.
    entries.retain(|entry| match key(entry) {
        [Some(directory), Some(file), _] => database.with_file_name("").join(directory).join(file).exists(),
        _ => true,
    });
    entries.sort_by_cached_key(key);
    files::replace(&database, format!("{:#}\n", Value::from(entries)))
}
