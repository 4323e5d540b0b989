//! A prior's file.

use std::path::Path;

use optgym_proto::{Error, Prior, Result};

const FORMAT_VERSION: u32 = 1;
const MAX_FILE_BYTES: u64 = 16 << 20;

/// Writes a prior as JSON, with a line for each list. The file is replaced whole or not at all.
pub fn save_prior(prior: &Prior, path: impl AsRef<Path>) -> Result<()> {
    let lines = |lists: &[Vec<String>]| {
        lists.iter().map(|list| serde_json::json!(list).to_string()).collect::<Vec<_>>()
    };
    let [starts, sequences, endings] =
        [&prior.starts, &prior.sequences, &prior.endings].map(|lists| lines(lists).join(",\n"));
    let text = format!(
        "{{\"format_version\": {FORMAT_VERSION}, \"starts\": [\n{starts}\n], \"sequences\": [\n{sequences}\n], \
         \"endings\": [\n{endings}\n]}}\n"
    );
    crate::files::replace(path.as_ref(), text.as_bytes())
}

/// Reads a prior that [`save_prior`] wrote.
pub fn load_prior(path: impl AsRef<Path>) -> Result<Prior> {
    let path = path.as_ref();
    let bytes = crate::files::read(path, MAX_FILE_BYTES)?;
    let parse = || {
        let invalid = |error: serde_json::Error| Error::invalid(format!("not a prior: {error}"));
        let json: serde_json::Value = serde_json::from_str(&crate::text::decode(&bytes)?).map_err(invalid)?;
        let version = json["format_version"].as_i64().filter(|_| json["starts"].is_array());
        crate::files::check_version("the prior", version, FORMAT_VERSION)?;
        serde_json::from_value(json).map_err(invalid)
    };
    parse().map_err(|error| error.context(path.display()))
}
