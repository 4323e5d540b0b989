//! Keeping link-time optimisation off. Under it an object holds GCC's IR, and the code that a program runs is made
//! later, so no size of the object would mean anything.

use object::{Object, ObjectSection};

/// It undoes any `-flto` before it.
pub(super) const OFF: &str = "-fno-lto";
const SECTION_PREFIX: &str = ".gnu.lto_";

/// Whether a flag may turn it on: by name, as `-flto=auto`, `--lto` and `-Wp,-flto` do, or from a file.
pub(super) fn may_be_asked_by(flag: &str) -> bool {
    flag.contains("lto") || flag.contains('@') || flag.contains("-specs") || flag.starts_with("-B")
}

pub(super) fn is_in_object(file: &[u8]) -> bool {
    object::File::parse(file).is_ok_and(|file| {
        file.sections().any(|section| section.name().is_ok_and(|name| name.starts_with(SECTION_PREFIX)))
    })
}

pub(super) fn is_in_assembly(text: &[u8]) -> bool {
    let mut sections = text.split(|&byte| byte == b'\n').filter_map(|line| line.strip_prefix(b"\t.section"));
    sections.any(|name| name.trim_ascii_start().starts_with(SECTION_PREFIX.as_bytes()))
}
