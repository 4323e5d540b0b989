//! What can be said of a build without running it, whichever compiler made it.

use object::{Object, ObjectSection, SectionFlags};
use optgym_proto::Error;

/// Whether code for `triple` can run on a machine whose own triple is `host`.
pub fn is_native(triple: &str, host: &str) -> bool {
    triple.is_empty() || (triple.split('-').next() == host.split('-').next() && triple.contains("linux"))
}

/// How bfd, gold, lld and the compilers begin a complaint, with those that name a symbol first. They only pick
/// the lines to show.
const COMPLAINTS: [&str; 12] = [
    "undefined reference to ",
    "undefined symbol: ",
    "undefined hidden symbol: ",
    "undefined protected symbol: ",
    "multiple definition of ",
    "duplicate symbol: ",
    "cannot find ",
    "unable to find library ",
    "relocation R_",
    "relocation truncated ",
    "fatal error: ",
    "error: ",
];
/// How many complaints of one kind are shown.
const SHOWN: usize = 3;

/// A failed build in one line: the message, and the linker's or compiler's first complaints.
pub fn brief(error: &Error) -> String {
    let said = error.process().map_or("", |process| &process.stderr);
    let Some(start) = COMPLAINTS.iter().find(|start| said.contains(**start)) else {
        return error.message().to_owned();
    };
    let mut complaints = Vec::new();
    for line in said.lines().filter_map(|line| Some(&line[line.find(start)?..])) {
        let complaint = format!("{line:.300}");
        if complaints.len() < SHOWN && !complaints.contains(&complaint) {
            complaints.push(complaint);
        }
    }
    format!("{} ({})", error.message(), complaints.join("; "))
}

/// The bytes of an ELF file that are loaded and never written. `None` for any other kind of file.
pub fn elf_text_size(file: &[u8]) -> Option<i64> {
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

/// Assembly that, as a link's first input, moves all the code by so many bytes. Linkers put a section of this name
/// first, and its `R` keeps it from being collected.
pub fn padding(bytes: usize) -> String {
    format!(
        ".section .text.unlikely.padding,\"axR\"\n.zero {bytes}\n.section .note.GNU-stack,\"\",%progbits\n"
    )
}
