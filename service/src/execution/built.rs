//! What can be said of a build without running it, whichever compiler made it.

use object::{Object, ObjectSection, SectionFlags};
use optgym_proto::Error;

/// Whether code for `triple` can run on a machine whose own triple is `host`.
pub(crate) fn is_native(triple: &str, host: &str) -> bool {
    triple.is_empty() || (triple.split('-').next() == host.split('-').next() && triple.contains("linux"))
}

/// A failed build in one line: the message, and the linker's or compiler's first complaint.
pub(crate) fn brief(error: &Error) -> String {
    let lines = error.process().into_iter().flat_map(|process| process.stderr.lines());
    let mut complaints =
        lines.filter_map(|line| Some(&line[line.find("undefined").or(line.find("error"))?..]));
    complaints
        .next()
        .map_or_else(|| error.message().to_owned(), |first| format!("{} ({first:.200})", error.message()))
}

/// The bytes of an ELF file that are loaded and never written. `None` for any other kind of file.
pub(crate) fn elf_text_size(file: &[u8]) -> Option<i64> {
    const WRITE: u64 = 1;
    const ALLOC: u64 = 2;
    const EXECUTE: u64 = 4;
    let is_text = |flags: u64| flags & ALLOC != 0 && (flags & EXECUTE != 0 || flags & WRITE == 0);
    let file = object::File::parse(file).ok()?;
    let sizes = file.sections().map(|section| match section.flags() {
        SectionFlags::Elf { sh_flags, .. } if is_text(sh_flags.0) => section.size() as i64,
        _ => 0,
    });
    Some(sizes.sum())
}
