//! `BitcodeFile`: the module in a new file, which the client deletes.

use std::io::Write;
use std::sync::OnceLock;

use optgym_proto::{Error, ObservationSpace, Result, Space, Value};
use optgym_runtime::process::Scratch;

use super::Cursor;

/// The folder of the files. Those that clients leave go with it when the service ends.
#[derive(Default)]
pub(crate) struct BitcodeFiles(OnceLock<Scratch>);

impl BitcodeFiles {
    pub fn space() -> ObservationSpace {
        ObservationSpace::new("BitcodeFile", Space::TEXT, "").nondeterministic()
    }

    pub fn write(&self, cursor: &mut Cursor) -> Result<Value> {
        let bitcode = cursor.bitcode()?;
        let folder = match self.0.get() {
            Some(scratch) => scratch.path(),
            None => Scratch::new().map(|made| self.0.get_or_init(|| made).path())?,
        };
        let write = || -> std::io::Result<_> {
            let mut file = tempfile::Builder::new().prefix("module-").suffix(".bc").tempfile_in(folder)?;
            file.write_all(&bitcode)?;
            Ok(file.into_temp_path().keep()?)
        };
        let path =
            write().map_err(|error| Error::io(format!("cannot write in {}", folder.display()), error))?;
        let not_text = |_| Error::unsupported(format!("BitcodeFile needs a UTF-8 TMPDIR, not {folder:?}"));
        path.into_os_string().into_string().map(Value::from).map_err(not_text)
    }
}
