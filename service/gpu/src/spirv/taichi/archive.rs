//! A module's files. An archive is read into memory and never unpacked, so its names are never paths.

use std::collections::BTreeMap;
use std::io::{Cursor, Read, Write};

use bytes::Bytes;
use optgym_proto::{Error, Result};
use optgym_runtime::limits;
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipArchive, ZipWriter};

pub type Files = BTreeMap<String, Bytes>;

fn damaged(error: impl std::fmt::Display) -> Error {
    Error::invalid_benchmark(format!("the file is not a whole zip archive: {error}"))
}

pub fn unpack(archive: &[u8]) -> Result<Files> {
    let (mut zip, limits) = (ZipArchive::new(Cursor::new(archive)).map_err(damaged)?, limits::get());
    if zip.len() > limits.program_files {
        return Err(limits::exceeded("program_files", format!("the archive holds {} files", zip.len())));
    } else if zip.has_duplicate_names() {
        return Err(Error::invalid_benchmark("the archive holds two files of one name"));
    }
    let most = limits.archive_size.max(archive.len().saturating_mul(limits.archive_growth));
    let (name_of_limit, most) = match most <= limits.program_size {
        true => ("archive_size", most),
        false => ("program_size", limits.program_size),
    };
    let (mut files, mut room) = (Files::new(), most);
    for at in 0..zip.len() {
        let (file, mut contents) = (zip.by_index(at).map_err(damaged)?, Vec::new());
        let name = String::from_utf8_lossy(file.name_raw()).into_owned();
        // The sizes that an archive states need not be true.
        file.take(room as u64 + 1).read_to_end(&mut contents).map_err(damaged)?;
        room = room.checked_sub(contents.len()).ok_or_else(|| {
            limits::exceeded(name_of_limit, format!("the archive unpacks to over {most} bytes"))
        })?;
        files.insert(name, contents.into());
    }
    Ok(files)
}

/// The archive with other contents for some of its files. Their order, times and modes stay.
pub fn replace(archive: &[u8], changed: &Files) -> Result<Vec<u8>> {
    if changed.is_empty() {
        return Ok(archive.to_vec());
    }
    let rewrite = || -> zip::result::ZipResult<_> {
        let (mut old, mut new) =
            (ZipArchive::new(Cursor::new(archive))?, ZipWriter::new(Cursor::new(vec![])));
        new.set_raw_comment(old.comment().into())?;
        for at in 0..old.len() {
            let file = old.by_index_raw(at)?;
            match changed.get_key_value(&*String::from_utf8_lossy(file.name_raw())) {
                Some((name, contents)) => {
                    new.start_file(name, file.options())?;
                    new.write_all(contents)?;
                }
                None => new.raw_copy_file(file)?,
            }
        }
        Ok(new.finish()?.into_inner())
    };
    rewrite().map_err(|error| Error::io("cannot write the archive", error))
}

/// A new archive, not compressed, as Taichi makes them.
pub fn pack(files: &Files) -> Result<Vec<u8>> {
    let write = || -> zip::result::ZipResult<_> {
        let mut zip = ZipWriter::new(Cursor::new(Vec::new()));
        let options = SimpleFileOptions::DEFAULT.compression_method(CompressionMethod::Stored);
        for (name, contents) in files {
            zip.start_file(name, options)?;
            zip.write_all(contents)?;
        }
        Ok(zip.finish()?.into_inner())
    };
    write().map_err(|error| Error::io("cannot write the archive", error))
}
