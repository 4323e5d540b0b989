//! What is read from WebAssembly modules, linked or not.

use std::collections::HashMap;

use optgym_proto::{Error, Result};
use wasmparser::{KnownCustom, Linking, Name, Parser, Payload, SymbolInfo, TypeRef};

use super::{Image, Section, Symbol};

/// The instruction that ends a function.
pub(super) const END: u8 = 0x0b;
const CODE: u8 = 10;
const SECTIONS: [&str; 14] = [
    "custom",
    "type",
    "import",
    "function",
    "table",
    "memory",
    "global",
    "export",
    "start",
    "element",
    "code",
    "data",
    "data count",
    "tag",
];

pub(super) fn read(file: &[u8]) -> Result<Image> {
    parse(file).map_err(|error| Error::invalid(format!("it is a damaged WebAssembly module: {error}")))
}

fn parse(file: &[u8]) -> wasmparser::Result<Image> {
    let mut image = Image { machine: "wasm32".into(), bytes: 8, ..Image::default() };
    let (mut end, mut imported, mut names) = (8, 0, HashMap::new());
    for payload in Parser::new(0).parse_all(file) {
        let payload = payload?;
        if let Some((id, contents)) = payload.as_section() {
            // With its id and its length.
            let range = std::mem::replace(&mut end, contents.end)..contents.end;
            if id != 0 {
                image.bytes += range.len() as u64;
                let (name, bytes) =
                    (SECTIONS.get(usize::from(id)).unwrap_or(&"other").to_string(), range.len() as u64);
                image.sections.push(Section { name, bytes, range: Some(range), is_code: id == CODE });
            }
        }
        match payload {
            Payload::ImportSection(imports) => {
                for import in imports {
                    let import = import?;
                    imported += u32::from(matches!(import.ty, TypeRef::Func(_)));
                    image.imports.insert(format!("{}.{}", import.module, import.name));
                }
            }
            Payload::ExportSection(exports) => {
                for export in exports {
                    image.exports.insert(export?.name.to_owned());
                }
            }
            Payload::CodeSectionEntry(body) => {
                let section = image.sections.len() - 1;
                let start = image.sections[section].range.as_ref().map_or(0, |range| range.start);
                let (bytes, offset) = (body.range().len() as u64, (body.range().start - start) as u64);
                image.symbols.push(Symbol { name: String::new(), bytes, section, offset, is_function: true });
            }
            Payload::CustomSection(section) => read_names(section.as_known(), &mut names)?,
            _ => {}
        }
    }
    for (symbol, index) in image.symbols.iter_mut().zip(imported..) {
        symbol.name = names.get(&index).copied().unwrap_or_default().to_owned();
    }
    Ok(image)
}

/// A linked module has its functions' names in one custom section, and an object in another.
fn read_names<'a>(section: KnownCustom<'a>, names: &mut HashMap<u32, &'a str>) -> wasmparser::Result<()> {
    match section {
        KnownCustom::Name(parts) => {
            for part in parts {
                let Name::Function(functions) = part? else { continue };
                for naming in functions {
                    let naming = naming?;
                    names.insert(naming.index, naming.name);
                }
            }
        }
        KnownCustom::Linking(parts) => {
            for part in parts {
                let Linking::SymbolTable(symbols) = part? else { continue };
                for symbol in symbols {
                    if let SymbolInfo::Func { index, name: Some(name), .. } = symbol? {
                        names.entry(index).or_insert(name);
                    }
                }
            }
        }
        _ => {}
    }
    Ok(())
}
