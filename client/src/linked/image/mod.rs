//! Reading a linked artifact, which is an ELF file or a WebAssembly module.

pub mod elf;
mod wasm;

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use optgym_proto::{Digest, Error, Result};
use optgym_service::envs::building::source_name;

const ELF_MAGIC: &[u8] = b"\x7fELF";
pub const WASM_MAGIC: &[u8] = b"\0asm";

/// What is loaded of an artifact.
#[derive(Clone, Debug, Default)]
pub struct Image {
    /// Text and data, or a WebAssembly module less its custom sections.
    pub bytes: u64,
    /// Of those bytes, less the notes, which hold a build's id.
    pub digest: String,
    /// Such as `arm`, `riscv32`, `x86_64` or `wasm32`.
    pub machine: String,
    pub sections: Vec<Section>,
    /// Empty if it is stripped.
    pub symbols: Vec<Symbol>,
    /// What other programs can use. Weak symbols, such as inline functions, are left out.
    pub exports: BTreeSet<String>,
    /// What it needs when it is loaded, and the link found in no versioned library.
    pub imports: BTreeSet<String>,
    /// Whether it has packed relocations, and does not ask for a glibc that reads them. Any other loader may skip them.
    pub may_not_load: bool,
}

#[derive(Clone, Debug)]
pub struct Section {
    pub name: String,
    pub bytes: u64,
    /// Where it is in the file. One such as `.bss` is nowhere, and does not count towards the size.
    pub range: Option<Range<usize>>,
    pub is_code: bool,
}

#[derive(Clone, Debug)]
pub struct Symbol {
    pub name: String,
    pub bytes: u64,
    /// A position in [`Image::sections`].
    pub section: usize,
    /// From the start of that section.
    pub offset: u64,
    pub is_function: bool,
}

/// Whether this starts as an ELF file does.
pub fn is_elf(file: &[u8]) -> bool {
    file.starts_with(ELF_MAGIC)
}

impl Image {
    pub fn read(file: &[u8]) -> Result<Self> {
        let mut image = match file {
            _ if is_elf(file) => elf::read(file)?,
            _ if file.starts_with(WASM_MAGIC) => wasm::read(file)?,
            _ => return Err(Error::invalid("it is neither an ELF file nor a WebAssembly module")),
        };
        let loaded = image.sections.iter().filter(|section| !section.name.starts_with(".note"));
        let contents = loaded.map(|section| file.get(section.range.clone().unwrap_or_default()));
        let contents: Option<Vec<_>> = contents.collect();
        image.digest =
            format!("{:.16}", Digest::of(contents.ok_or_else(|| Error::invalid("it is cut short"))?));
        Ok(image)
    }

    pub fn is_wasm(&self) -> bool {
        self.machine.starts_with("wasm")
    }

    /// The bytes of the symbols that take room in the file, by the names that `name_of` has for them. An alias does
    /// not count.
    pub fn sizes_by(&self, name_of: impl Fn(&Symbol) -> Option<String>) -> BTreeMap<String, u64> {
        let (mut sizes, mut seen) = (BTreeMap::new(), BTreeSet::new());
        for symbol in self.symbols.iter().filter(|symbol| self.sections[symbol.section].range.is_some()) {
            if let Some(name) = name_of(symbol).filter(|_| seen.insert((symbol.section, symbol.offset))) {
                *sizes.entry(name).or_default() += symbol.bytes;
            }
        }
        sizes
    }

    /// The control of a validation: `file` with traps in the place of the functions that `is_tuned` names. If it has
    /// no symbol for any of them, all its code goes.
    pub fn with_traps(&self, file: &[u8], is_tuned: impl Fn(&str) -> bool) -> Vec<u8> {
        let functions = || self.symbols.iter().filter(|symbol| symbol.is_function);
        let place = |symbol: &Symbol| {
            let start = self.sections[symbol.section].range.as_ref()?.start + symbol.offset as usize;
            Some(start..start + symbol.bytes as usize)
        };
        let mut ranges: Vec<_> =
            functions().filter(|each| is_tuned(source_name(&each.name))).filter_map(place).collect();
        if ranges.is_empty() && self.is_wasm() {
            ranges.extend(functions().filter_map(place));
        } else if ranges.is_empty() {
            ranges.extend(
                self.sections.iter().filter(|each| each.is_code).filter_map(|each| each.range.clone()),
            );
        }
        // Zeros are a trap on RISC-V and AArch64, and in WebAssembly they say that there are no locals, and trap.
        let trap: &[u8] = match &*self.machine {
            "x86_64" | "i386" => &[0xcc],
            // This is undefined both in Arm's and in Thumb's encoding.
            "arm" => &[0xfe, 0xde, 0xff, 0xe7],
            _ => &[0],
        };
        let mut file = file.to_vec();
        for range in ranges {
            let Some(code) = file.get_mut(range) else { continue };
            code.iter_mut().zip(trap.iter().cycle()).for_each(|(byte, trap)| *byte = *trap);
            if let Some(last) = code.last_mut().filter(|_| self.is_wasm()) {
                *last = wasm::END;
            }
        }
        file
    }
}

/// Estimates what each function of an object will take once it is linked.
pub fn estimate_functions(object: &[u8]) -> Result<BTreeMap<String, u64>> {
    if object.starts_with(WASM_MAGIC) {
        return Ok(wasm::read(object)?
            .symbols
            .into_iter()
            .map(|symbol| (symbol.name, symbol.bytes))
            .collect());
    }
    elf::estimate_functions(object)
}
