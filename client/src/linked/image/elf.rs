//! What is read from ELF files, linked or not.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use object::elf::{R_RISCV_CALL, R_RISCV_CALL_PLT, SHF_ALLOC, SHF_GROUP, SHF_WRITE};
use object::{
    Architecture, File, Object, ObjectSection, ObjectSymbol, Relocation, RelocationFlags, RelocationTarget,
    SectionFlags, SectionKind, SymbolKind,
};
use optgym_proto::{Error, Result};
use optgym_service::envs::building::source_name;

use super::{Image, Section, Symbol};

/// A call on RISC-V takes 8 bytes in an object, and the linker leaves 2 or 4.
const RELAXED_CALL: u64 = 5;

fn parse(file: &[u8]) -> Result<File<'_>> {
    File::parse(file).map_err(|error| Error::invalid(format!("it is a damaged ELF file: {error}")))
}

fn text(name: object::Result<&[u8]>) -> String {
    String::from_utf8_lossy(name.unwrap_or_default()).into_owned()
}

fn is_loaded(section: &object::Section<'_, '_>) -> bool {
    matches!(section.flags(), SectionFlags::Elf { sh_flags, .. } if sh_flags.contains(SHF_ALLOC))
}

fn target<'d, 'f>(file: &'f File<'d>, relocation: &Relocation) -> Option<object::Symbol<'d, 'f>> {
    let RelocationTarget::Symbol(index) = relocation.target() else { return None };
    file.symbol_by_index(index).ok()
}

pub(super) fn read(bytes: &[u8]) -> Result<Image> {
    let (file, mut image, mut places) = (parse(bytes)?, Image::default(), HashMap::new());
    image.machine = format!("{:?}", file.architecture()).to_lowercase();
    for section in file.sections().filter(is_loaded) {
        places.insert(section.index(), (image.sections.len(), section.address()));
        let range =
            section.file_range().map(|(start, len)| start as usize..start.saturating_add(len) as usize);
        image.bytes += range.as_ref().map_or(0, |range| range.len() as u64);
        let (name, is_code) = (text(section.name_bytes()), section.kind() == SectionKind::Text);
        image.sections.push(Section { name, bytes: section.size(), range, is_code });
    }
    for symbol in file.symbols().filter(|symbol| symbol.size() > 0) {
        let Some(&(section, start)) = symbol.section_index().and_then(|index| places.get(&index)) else {
            continue;
        };
        let is_function = symbol.kind() == SymbolKind::Text;
        // The address of a Thumb function is odd.
        let address = symbol.address() & !u64::from(is_function && file.architecture() == Architecture::Arm);
        let (name, offset) = (text(symbol.name_bytes()), address.saturating_sub(start));
        image.symbols.push(Symbol { name, bytes: symbol.size(), section, offset, is_function });
    }
    let is_export =
        |symbol: &object::Symbol<'_, '_>| symbol.is_definition() && !symbol.is_weak() && symbol.is_global();
    // A program's copy of a library's variable is a definition too, and is no export.
    let copies: BTreeSet<_> =
        file.dynamic_relocations().into_iter().flatten().map(|(address, _)| address).collect();
    let is_copy = |symbol: &object::Symbol<'_, '_>| {
        let home = symbol.section_index().and_then(|index| file.section_by_index(index).ok());
        copies.contains(&symbol.address()) && home.is_some_and(|section| section.file_range().is_none())
    };
    image.exports = file
        .dynamic_symbols()
        .filter(|each| is_export(each) && !is_copy(each))
        .map(|each| text(each.name_bytes()))
        .collect();
    let names = file.section_by_name(".dynstr").and_then(|section| section.data().ok()).unwrap_or_default();
    let asks_for_glibc = names.split(|&byte| byte == 0).any(|name| name == b"GLIBC_ABI_DT_RELR");
    image.may_not_load = file.section_by_name(".relr.dyn").is_some() && !asks_for_glibc;
    let imports = file.imports().into_iter().flatten().flatten();
    let unbound = imports.filter(|import| import.library().is_empty() && !import.is_weak());
    image.imports = unbound.filter_map(|import| Some(text(Ok(import.name().into_name()?)))).collect();
    Ok(image)
}

/// A function's code, with its jump tables, constants and unwind tables. Each must have sections of its own.
pub(super) fn estimate_functions(object: &[u8]) -> Result<BTreeMap<String, u64>> {
    let (file, mut sizes, mut owners) = (parse(object)?, BTreeMap::new(), HashMap::new());
    for symbol in file.symbols().filter(|symbol| symbol.kind() == SymbolKind::Text && symbol.size() > 0) {
        let Some(section) = symbol.section_index().and_then(|index| file.section_by_index(index).ok()) else {
            continue;
        };
        let (mut bytes, mut constants) = (symbol.size(), BTreeSet::new());
        let own = symbol.address() & !1..(symbol.address() & !1) + symbol.size();
        for (_, relocation) in section.relocations().filter(|(at, _)| own.contains(at)) {
            let is_call = matches!(
                relocation.flags(),
                RelocationFlags::Elf { r_type: R_RISCV_CALL | R_RISCV_CALL_PLT }
            );
            if is_call && matches!(file.architecture(), Architecture::Riscv32 | Architecture::Riscv64) {
                bytes = bytes.saturating_sub(RELAXED_CALL);
            }
            let constant = target(&file, &relocation).and_then(|target| {
                let pool = text(file.section_by_index(target.section_index()?).ok()?.name_bytes());
                Some((target.index().0, pool.split_once("rodata.cst")?.1.parse::<u64>().ok()?))
            });
            constants.extend(constant);
        }
        owners.insert(section.index(), text(symbol.name_bytes()));
        sizes
            .insert(text(symbol.name_bytes()), bytes + constants.iter().map(|(_, bytes)| bytes).sum::<u64>());
    }
    for section in file.sections() {
        let name = text(section.name_bytes());
        let owner = [".rodata.", ".gcc_except_table."].iter().find_map(|start| name.strip_prefix(start));
        if let Some(bytes) = owner.and_then(|owner| sizes.get_mut(owner)) {
            *bytes += section.size();
        }
        // An unwind record has its length 8 bytes before the address of its function.
        for (at, relocation) in section.relocations().filter(|_| name == ".eh_frame") {
            let owner = target(&file, &relocation).and_then(|target| owners.get(&target.section_index()?));
            let length =
                section.data().ok().and_then(|data| data.get((at as usize).checked_sub(8)?..)?.first_chunk());
            if let Some((bytes, length)) = owner.and_then(|owner| sizes.get_mut(owner)).zip(length)
                && relocation.kind() == object::RelocationKind::Relative
                && file.is_little_endian()
            {
                *bytes += u64::from(u32::from_le_bytes(*length));
            }
        }
    }
    Ok(sizes)
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Binding {
    Local,
    /// Another definition may take its place.
    Weak,
    /// A copy that any object may have, as of an inline function. All are taken to be the same.
    Shared,
    Strong,
}

/// A symbol that an object defines.
pub struct Definition {
    pub name: String,
    pub section: String,
    pub binding: Binding,
    pub is_function: bool,
}

/// An object's loaded sections that hold anything, and its definitions. Any other kind of file has neither.
pub fn contents(object: &[u8]) -> (Vec<String>, Vec<Definition>) {
    let Ok(file) = parse(object) else { return Default::default() };
    let definition = |symbol: object::Symbol<'_, '_>| {
        let section = file.section_by_index(symbol.section_index()?).ok().filter(is_loaded)?;
        let is_named = symbol.is_global() || symbol.size() > 0;
        is_named.then(|| Definition {
            name: text(symbol.name_bytes()),
            section: text(section.name_bytes()),
            binding: match section.flags() {
                _ if symbol.is_local() => Binding::Local,
                SectionFlags::Elf { sh_flags, .. } if sh_flags.contains(SHF_GROUP) => Binding::Shared,
                _ if symbol.is_weak() => Binding::Weak,
                _ => Binding::Strong,
            },
            is_function: symbol.kind() == SymbolKind::Text,
        })
    };
    let sections = file.sections().filter(|section| is_loaded(section) && section.size() > 0);
    (
        sections.map(|section| text(section.name_bytes())).collect(),
        file.symbols().filter_map(definition).collect(),
    )
}

/// What the code in one section of an artifact uses of the read-only others. It must be linked with `--emit-relocs`.
#[derive(Clone, Debug, Default)]
pub struct Reach {
    pub functions: BTreeSet<String>,
    /// How many other things it uses, such as tables.
    pub others: usize,
}

pub fn reach(artifact: &[u8], section: &str) -> Result<Reach> {
    let (file, mut reach, mut others) = (parse(artifact)?, Reach::default(), BTreeSet::new());
    let Some(section) = file.section_by_name(section) else { return Ok(reach) };
    for (at, relocation) in section.relocations() {
        let Some(symbol) = target(&file, &relocation) else { continue };
        let home = symbol.section_index().and_then(|index| file.section_by_index(index).ok());
        let is_writable = |home: &object::Section<'_, '_>| matches!(home.flags(), SectionFlags::Elf { sh_flags, .. } if sh_flags.contains(SHF_WRITE));
        if home.is_none_or(|home| home.index() == section.index() || is_writable(&home)) {
            continue;
        }
        // Without an addend, nothing but its own place tells one use of a section from another.
        let is_vague = symbol.kind() == SymbolKind::Section && relocation.has_implicit_addend();
        match symbol.kind() {
            SymbolKind::Text => reach.functions.insert(source_name(&text(symbol.name_bytes())).to_owned()),
            _ => others.insert((symbol.index().0, if is_vague { at as i64 } else { relocation.addend() })),
        };
    }
    Ok(Reach { others: others.len(), ..reach })
}
