//! Bundling the user's own object files, libraries and linker scripts.

use std::path::{Path, PathBuf};

use optgym_proto::bundle::Bundle;
use optgym_proto::{Error, Result};

use super::flags::map_pieces;
use super::gather::Gatherer;
use super::paths::{self, utf8};

/// Where in its working folder a program finds the user's shared libraries.
const SHARED_FOLDER: &str = ".libraries";

/// A link whose files are in a [`Gatherer`].
#[derive(Default)]
pub(super) struct Link {
    flags: Vec<String>,
    shared: Vec<PathBuf>,
}

impl Link {
    /// Gathers what `words` name by absolute paths, for a link that runs in the folder `from`.
    pub fn gather(gatherer: &mut Gatherer, words: &[String], from: &Path) -> Result<Self> {
        let mut link = Self::default();
        let way_to = |path: &Path| Ok::<_, Error>(utf8(&paths::relative(from, path))?.to_owned());
        let folders = words.iter().filter_map(|word| word.strip_prefix("-L")).map(Path::new);
        let folders: Vec<_> = folders.filter(|folder| !paths::is_system(folder)).collect();
        for word in words {
            let flag = if let Some(folder) =
                folders.iter().find(|folder| word.strip_prefix("-L") == folder.to_str())
            {
                gatherer.add_folder(folder);
                format!("-L{}", way_to(folder)?)
            } else if let Some(name) = word.strip_prefix("-l") {
                let names = match name.strip_prefix(':') {
                    Some(exact) => vec![exact.to_owned()],
                    None => vec![format!("lib{name}.so"), format!("lib{name}.a")],
                };
                let candidates = folders.iter().flat_map(|folder| names.iter().map(|name| folder.join(name)));
                candidates.filter(|path| path.is_file()).try_for_each(|path| link.add(gatherer, &path))?;
                word.clone()
            } else if word.starts_with('-') && !word.starts_with("-Wl,") {
                word.clone()
            } else {
                map_pieces(word, |piece| {
                    let path = Path::new(piece);
                    // Inside `-Wl,` a path may be anything, but one that stands alone has to be there.
                    let is_input = path.is_file() || piece == word && !path.is_dir();
                    if !(path.is_absolute() && is_input) || paths::is_system(path) {
                        return Ok(None);
                    }
                    link.add(gatherer, path)?;
                    way_to(path)
                        .map(|way| Some(if way.starts_with(['-', '@']) { format!("./{way}") } else { way }))
                })?
            };
            link.flags.push(flag);
        }
        Ok(link)
    }

    fn add(&mut self, gatherer: &mut Gatherer, path: &Path) -> Result<()> {
        if let Some(why) = why_unlinkable(&gatherer.add_file(path)?) {
            return Err(Error::invalid_benchmark(format!("{}: {why}", path.display())));
        }
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let Some((stem, _)) =
            name.split_once(".so").filter(|(_, rest)| rest.is_empty() || rest.starts_with('.'))
        else {
            return Ok(());
        };
        // The loader asks for the name that is inside the library, such as libz.so.1 for libz.so.
        let folder = path.parent().unwrap_or(path);
        for entry in folder.read_dir().map_err(|error| Error::io(folder.display(), error))?.flatten() {
            if entry.file_name().to_string_lossy().starts_with(&format!("{stem}.so"))
                && entry.path().is_file()
            {
                gatherer.add_file(&entry.path())?;
                self.shared.push(entry.path());
            }
        }
        Ok(())
    }

    /// Adds the flags to the bundle that the gatherer made, whose root is `root`.
    pub fn finish(self, bundle: &mut Bundle, root: &Path) -> Result<()> {
        bundle.link_flags = self.flags;
        if !self.shared.is_empty() {
            bundle.link_flags.push(format!("-Wl,-rpath,{SHARED_FOLDER}"));
        }
        for library in self.shared {
            let name = Path::new(SHARED_FOLDER).join(library.file_name().unwrap_or_default());
            let inputs = &mut bundle.run.get_or_insert_default().inputs;
            inputs.insert(utf8(&name)?.to_owned(), utf8(&paths::relative(root, &library))?.to_owned());
        }
        Ok(())
    }
}

/// The linker would only report undefined symbols for these.
fn why_unlinkable(contents: &[u8]) -> Option<&'static str> {
    const SLIM: &[u8] = b"\0__gnu_lto_slim\0";
    if contents.starts_with(b"!<thin>") {
        return Some("a thin archive only points to its object files; name those instead");
    }
    let is_slim = contents.windows(SLIM.len()).any(|window| window == SLIM);
    is_slim
        .then_some("it holds GCC's own IR and no machine code; build it without -flto, or name its sources")
}
