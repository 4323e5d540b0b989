//! Writing a benchmark's files out, for stock tools to work on.

use std::fs;
use std::path::Path;

use optgym_proto::bundle::Bundle;
use optgym_proto::{Error, Result};

use super::Benchmark;

impl Benchmark {
    /// Writes its sources, headers and inputs to a new or empty folder, and returns their paths there.
    pub fn export(&self, folder: impl AsRef<Path>) -> Result<Vec<String>> {
        let (folder, name) = (folder.as_ref(), self.program().name());
        let bundle = match self.program().contents() {
            Some(bytes) if Bundle::is_encoded(bytes) => Bundle::decode(bytes)?,
            Some(bytes) => Bundle::of_file(name.rsplit('/').next().unwrap_or(name), bytes.clone()),
            None => optgym_service::datasets::make(name).ok_or_else(|| {
                Error::unsupported(format!("{name} is in no dataset whose files are known here"))
            })??,
        };
        if folder.read_dir().is_ok_and(|mut entries| entries.next().is_some()) {
            return Err(Error::invalid(format!("cannot export to {}: it is not empty", folder.display())));
        }
        for (path, contents) in &bundle.files {
            let path = folder.join(path);
            let written =
                path.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| fs::write(&path, contents));
            written.map_err(|error| Error::io(format!("cannot write {}", path.display()), error))?;
        }
        Ok(bundle.files.into_keys().collect())
    }
}
