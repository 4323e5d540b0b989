//! Installing a tar archive from the web or from a file: checked first, and whole or not at all.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read};
use std::path::{Component, Path, PathBuf};

use optgym_proto::{Error, Result};
use optgym_service::{install_once, limits};
use sha2::{Digest, Sha256};

use super::download::download;

const MIRROR: &str = "OPTGYM_MIRROR";

#[derive(Debug)]
pub(super) struct Archive {
    pub url: &'static str,
    pub sha256: &'static str,
    /// The folder in it that is wanted.
    pub root: &'static str,
}

impl Archive {
    fn folder_name(&self, dataset: &str) -> String {
        format!("{dataset}-{:.12}", self.sha256)
    }

    /// Its root, if it is installed.
    pub fn installed(&self, dataset: &str) -> Option<PathBuf> {
        super::installed(&self.folder_name(dataset)).map(|folder| folder.join(self.root))
    }

    /// Installs it from `local`, or else downloads it. `sha256` replaces the published checksum.
    pub fn install(&self, dataset: &str, local: Option<&Path>, sha256: Option<&str>) -> Result<()> {
        let fill = |folder: &Path| {
            if let Some(file) = local {
                return self.check_and_unpack(file, sha256, folder).map_err(|e| e.context(file.display()));
            }
            let (url, file) = (self.address(), folder.join(".download"));
            download(&url, &file).map_err(|error| {
                error.context(format!(
                    "cannot download {url} (use --archive for a local copy, or set {MIRROR})"
                ))
            })?;
            self.check_and_unpack(&file, sha256, folder).map_err(|error| error.context(&url))?;
            fs::remove_file(&file).map_err(|error| Error::io(file.display(), error))
        };
        install_once(super::CACHE, &self.folder_name(dataset), fill).map(drop)
    }

    /// A mirror replaces the published address altogether, so that nothing else is contacted.
    fn address(&self) -> String {
        let Some(mirror) = std::env::var_os(MIRROR).filter(|mirror| !mirror.is_empty()) else {
            return self.url.to_owned();
        };
        let name = self.url.rsplit('/').next().unwrap_or_default();
        format!("{}/{name}", mirror.to_string_lossy().trim_end_matches('/'))
    }

    fn check_and_unpack(&self, file: &Path, sha256: Option<&str>, folder: &Path) -> Result<()> {
        let unreadable = |error| Error::io("cannot read it", error);
        let open =
            || File::open(file).map(|file| BufReader::with_capacity(1 << 16, file)).map_err(unreadable);
        let (found, size) = checksum(open()?).map_err(unreadable)?;
        let wanted = sha256.unwrap_or(self.sha256);
        if !found.eq_ignore_ascii_case(wanted) {
            return Err(Error::invalid_benchmark(format!(
                "its {size} bytes have the SHA-256 {found}, and should have {wanted}; it is cut short, damaged or \
                 another file"
            )));
        }
        let limits = limits::checked()?;
        let limit = size.saturating_mul(limits.archive_growth as u64).max(limits.archive_size as u64);
        unpack(decompress(open()?).map_err(unreadable)?, folder, limit)?;
        if !folder.join(self.root).is_dir() {
            return Err(Error::invalid_benchmark(format!("it has no folder {}", self.root)));
        }
        Ok(())
    }
}

/// The SHA-256 in hexadecimal, and the length.
fn checksum(mut reader: impl BufRead) -> io::Result<(String, u64)> {
    let (mut hasher, mut size) = (Sha256::new(), 0);
    while let chunk @ [_, ..] = reader.fill_buf()? {
        let len = chunk.len();
        hasher.update(chunk);
        reader.consume(len);
        size += len as u64;
    }
    Ok((hex::encode(hasher.finalize()), size))
}

fn decompress(mut reader: BufReader<File>) -> io::Result<Box<dyn Read>> {
    Ok(match reader.fill_buf()? {
        [0x1f, 0x8b, ..] => Box::new(flate2::bufread::MultiGzDecoder::new(reader)),
        [b'B', b'Z', b'h', ..] => Box::new(bzip2::bufread::MultiBzDecoder::new(reader)),
        _ => Box::new(reader),
    })
}

/// Only plain files are written. With no links in the folder, a path without `..` cannot lead out of it.
fn unpack(tar: impl Read, folder: &Path, limit: u64) -> Result<()> {
    // Limiting the stream counts headers too, so it also bounds the number of files. A sparse file, which could
    // be any size, is not a plain one.
    let room = limits::get().disk_cache as u64;
    let mut tar = tar::Archive::new(tar.take(limit.min(room)));
    let unpacked = write_files(&mut tar, folder);
    if tar.into_inner().limit() == 0 {
        let (name, limit) = if room < limit { ("disk_cache", room) } else { ("archive_growth", limit) };
        return Err(limits::exceeded(name, format_args!("it unpacks to more than {limit} bytes")));
    }
    unpacked
}

fn write_files(tar: &mut tar::Archive<impl Read>, folder: &Path) -> Result<()> {
    // The reader's own words quote the bytes that it did not understand.
    let damaged =
        |_| Error::invalid_benchmark("it is not a whole tar archive, plain or packed by gzip or bzip2");
    for entry in tar.entries().map_err(damaged)? {
        let mut entry = entry.map_err(damaged)?;
        let name = entry.path().map_err(damaged)?.into_owned();
        if !name.components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir)) {
            return Err(Error::invalid_benchmark(format!("its entry {name:?} lies outside it")));
        }
        let kind = entry.header().entry_type();
        if kind.is_file() {
            let path = folder.join(&name);
            let failed = |error| Error::io(format!("cannot unpack {}", name.display()), error);
            path.parent().map_or(Ok(()), fs::create_dir_all).map_err(failed)?;
            io::copy(&mut entry, &mut File::create(path).map_err(failed)?).map_err(failed)?;
        } else if !kind.is_dir() && !kind.is_pax_global_extensions() {
            tracing::warn!("left out {}, which is not a plain file", name.display());
        }
    }
    Ok(())
}
