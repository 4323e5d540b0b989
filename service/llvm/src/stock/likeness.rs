//! Whether two object files hold the same program.

use object::elf::SHF_ALLOC;
use object::{Object, ObjectSection, ObjectSymbol, RelocationTarget, SectionFlags, SectionKind, SymbolKind};

/// Whether two objects have the same code, data, symbols and relocations. Debug information does not count.
/// Files that are not ELF must be equal.
pub fn same_program(a: &[u8], b: &[u8]) -> bool {
    a == b
        || facts(a, Sections::Loaded).is_some_and(|facts_of_a| Some(facts_of_a) == facts(b, Sections::Loaded))
}

/// As [`same_program`], and with the same notes for other tools, such as the linker.
pub(super) fn same_object(a: &[u8], b: &[u8]) -> bool {
    a == b || facts(a, Sections::All).is_some_and(|facts_of_a| Some(facts_of_a) == facts(b, Sections::All))
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Sections {
    Loaded,
    All,
}

/// A description of each section and symbol that does not depend on their numbers, with the section's bytes.
fn facts(bytes: &[u8], wanted: Sections) -> Option<Vec<(String, &[u8])>> {
    let (file, mut facts) = (object::File::parse(bytes).ok()?, Vec::new());
    let counts = |section: &object::Section<'_, '_>| {
        let name = section.name().unwrap_or_default();
        // These refer to symbols and sections by number.
        let is_table = section.kind() == SectionKind::Metadata || name == ".llvm_addrsig" || name == ".group";
        let is_loaded =
            matches!(section.flags(), SectionFlags::Elf { sh_flags, .. } if sh_flags.contains(SHF_ALLOC));
        is_loaded || wanted == Sections::All && !is_table && !name.starts_with(".debug_")
    };
    let home = |symbol: &object::Symbol<'_, '_>| file.section_by_index(symbol.section_index()?).ok();
    let place = |symbol: &object::Symbol<'_, '_>| {
        let section = home(symbol).map(|section| section.name().unwrap_or_default().to_owned());
        let name = if symbol.is_local() { &[][..] } else { symbol.name_bytes().unwrap_or_default() };
        format!("{} {section:?} {}", name.escape_ascii(), symbol.address())
    };
    for section in file.sections().filter(counts) {
        let mut fact =
            format!("{:?} {:?} {} {}", section.name(), section.flags(), section.size(), section.align());
        for (at, relocation) in section.relocations() {
            let target = match relocation.target() {
                RelocationTarget::Symbol(index) => place(&file.symbol_by_index(index).ok()?),
                _ => String::new(),
            };
            fact += &format!("\n{at} {:?} {target} {}", relocation.flags(), relocation.addend());
        }
        facts.push((fact, section.data().ok()?));
    }
    let mut symbols = Vec::new();
    for symbol in
        file.symbols().filter(|symbol| !matches!(symbol.kind(), SymbolKind::File | SymbolKind::Section))
    {
        // Debug information brings labels of its own.
        let is_label = symbol.is_local() && symbol.size() == 0;
        if !is_label && home(&symbol).is_none_or(|section| counts(&section)) {
            symbols.push((format!("{} {} {:?}", place(&symbol), symbol.size(), symbol.flags()), &[][..]));
        }
    }
    symbols.sort();
    facts.extend(symbols);
    Some(facts)
}
