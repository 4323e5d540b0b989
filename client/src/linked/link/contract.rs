//! What a tuned artifact must keep of the stock one. It is checked with nothing to run.

use std::collections::{BTreeMap, BTreeSet};

use optgym_proto::{Error, Result};
use optgym_service::envs::building::source_name;

use super::{Link, Replacement};
use crate::benchmark::flags::listed;
use crate::linked::image::elf::{self, Binding, Reach};
use crate::linked::image::{Image, Symbol};

/// The sections that a compiler puts things in by itself. A `*` ends a prefix.
const USUAL_SECTIONS: &str = ".text .text.* .rodata .rodata.* .data .data.* .bss .bss.* .sdata .sdata.* .sbss .sbss.* \
    .srodata .srodata.* .tdata* .tbss* .eh_frame .gcc_except_table* .ARM.ex* .note* .ldata* .lbss* .lrodata*";
/// The optimiser may run an initialiser itself, and the linker has code of its own in these.
const TOOLCHAIN_SECTIONS: &str = ".init_array* .fini_array* .ctors* .dtors* .init .fini .plt* .iplt";

pub struct Contract {
    pub stock: Image,
    /// Symbols that their author or the script puts in a place of their own, and which must stay there.
    placed: BTreeSet<String>,
    /// The global ones among them.
    kept: BTreeSet<String>,
    /// The names of the definitions that are not weak or local.
    strong: BTreeSet<String>,
    /// Sections of the artifact that an object names itself.
    named_sections: BTreeSet<String>,
    /// For each section of code but the main one. Such code may run while the rest cannot be read.
    reaches: BTreeMap<String, Reach>,
}

/// The section of each symbol whose name is its alone.
fn homes(image: &Image) -> BTreeMap<&str, Option<(&Symbol, &str)>> {
    let mut homes = BTreeMap::new();
    for symbol in &image.symbols {
        let home = Some((symbol, &*image.sections[symbol.section].name));
        homes.entry(&*symbol.name).and_modify(|known| *known = None).or_insert(home);
    }
    homes
}

impl Contract {
    pub fn of(link: &Link) -> Result<Self> {
        let stock = Image::read(&link.stock)?;
        let present: BTreeSet<_> = stock.symbols.iter().map(|symbol| &symbol.name).collect();
        let [mut placed, mut kept, mut named_sections]: [BTreeSet<String>; 3] = Default::default();
        // A script can place one function or variable, by the section that `-ffunction-sections` names for it.
        let in_script = link.script.iter().filter(|word| listed(USUAL_SECTIONS, word));
        let in_script =
            in_script.filter_map(|word| Some(word.trim_end_matches('*')[1..].split_once('.')?.1.to_owned()));
        placed.extend(in_script.filter(|name| present.contains(name)));
        for input in &link.inputs {
            let (sections, definitions) = input.contents();
            for each in definitions.iter().filter(|each| present.contains(&each.name)) {
                let is_global = each.binding != Binding::Local;
                // A static function may be inlined wherever it is called.
                if placed.contains(&each.name)
                    || !listed(USUAL_SECTIONS, &each.section) && (is_global || !each.is_function)
                {
                    kept.extend(is_global.then(|| each.name.clone()));
                    placed.insert(each.name.clone());
                }
            }
            let is_own = |name: &&String| !listed(USUAL_SECTIONS, name) && !listed(TOOLCHAIN_SECTIONS, name);
            named_sections.extend(sections.iter().filter(is_own).cloned());
        }
        named_sections.retain(|name| stock.sections.iter().any(|section| section.name == *name));

        let strong = elf::contents(&link.stock).1.into_iter().filter(|each| each.binding == Binding::Strong);
        let strong = strong.map(|each| each.name).collect();
        let mut contract = Self { stock, placed, kept, strong, named_sections, reaches: BTreeMap::new() };
        let apart = contract.sections_apart();
        if !apart.is_empty() {
            let file = with_relocations(link, &Replacement::default())?;
            let reach = |name: String| elf::reach(&file, &name).map(|reach| (name, reach));
            contract.reaches = apart.into_iter().map(reach).collect::<Result<_>>()?;
        }
        Ok(contract)
    }

    /// The sections that hold functions and are not the largest such, unless their names say that they are usual.
    fn sections_apart(&self) -> Vec<String> {
        let mut bytes = BTreeMap::<_, u64>::new();
        for symbol in self.stock.symbols.iter().filter(|symbol| symbol.is_function) {
            *bytes.entry(&self.stock.sections[symbol.section].name).or_default() += symbol.bytes;
        }
        let main =
            bytes.iter().max_by_key(|(name, bytes)| (**name == ".text", **bytes)).map(|(name, _)| *name);
        let apart = bytes.into_keys().filter(|name| Some(*name) != main && !listed(TOOLCHAIN_SECTIONS, name));
        apart.cloned().collect()
    }

    /// Flags that keep LTO and garbage collection from dropping what nothing refers to, such as a vector table.
    pub fn flags(&self) -> impl Iterator<Item = String> {
        self.kept.iter().map(|name| format!("-Wl,-u,{name}"))
    }

    /// Reads `file`, which linking `replacement` has given, and refuses it if it breaks the contract.
    pub fn check(&self, link: &Link, replacement: &Replacement, file: &[u8]) -> Result<Image> {
        let tuned = Image::read(file)?;
        let mut breach =
            self.breach(&tuned).or_else(|| self.orphan(link, &tuned)).or_else(|| self.weakened(file));
        if breach.is_none() && !self.reaches.is_empty() {
            breach = self.longer_reach(&with_relocations(link, replacement)?)?;
        }
        breach.map_or(Ok(tuned), |breach| Err(Error::invalid(format!("the tuned artifact {breach}"))))
    }

    fn breach(&self, tuned: &Image) -> Option<String> {
        let has = |image: &Image, name: &str| image.sections.iter().any(|section| section.name == name);
        if let Some(name) = self.stock.exports.symmetric_difference(&tuned.exports).next() {
            return Some(format!("differs from the stock one in exporting {name}"));
        } else if let Some(name) = tuned.imports.difference(&self.stock.imports).next() {
            return Some(format!("needs {name}, which the stock one does not"));
        } else if let Some(name) = self.named_sections.iter().find(|name| !has(tuned, name)) {
            return Some(format!("lacks the section {name}"));
        } else if !self.stock.may_not_load && tuned.may_not_load {
            return Some("has packed relocations, which its C library may not read".into());
        }
        let (homes, present) =
            (homes(tuned), BTreeSet::from_iter(tuned.symbols.iter().map(|each| source_name(&each.name))));
        let stock = self::homes(&self.stock).into_values().flatten();
        stock.filter(|_| !tuned.symbols.is_empty()).find_map(|(Symbol { name, is_function, .. }, section)| {
            let is_placed = self.placed.contains(name);
            match homes.get(&**name) {
                Some(Some((_, now))) if *now != section && (is_placed || *is_function) => {
                    Some(format!("has {name} in {now}, and not in {section}"))
                }
                None if is_placed && !present.contains(source_name(name)) => {
                    Some(format!("lacks {name}, of {section}"))
                }
                _ => None,
            }
        })
    }

    /// If LTO drops a definition, a weak one may take its place, as a default interrupt handler does.
    fn weakened(&self, file: &[u8]) -> Option<String> {
        let is_weakened =
            |each: &elf::Definition| each.binding == Binding::Weak && self.strong.contains(&each.name);
        Some(format!(
            "has a weak definition of {}",
            elf::contents(file).1.into_iter().find(is_weakened)?.name
        ))
    }

    /// A section that the script does not know goes where the linker sees fit, and start-up code does not copy it.
    fn orphan(&self, link: &Link, tuned: &Image) -> Option<String> {
        let in_script = |name: &str| link.script.iter().any(|word| word.trim_end_matches(':') == name);
        let is_known =
            |name: &str| in_script(name) || self.stock.sections.iter().any(|section| section.name == name);
        let new = tuned
            .sections
            .iter()
            .find(|section| link.has_script() && section.bytes > 0 && !is_known(&section.name))?;
        Some(format!("has the section {}, which the linker script does not place", new.name))
    }

    fn longer_reach(&self, file: &[u8]) -> Result<Option<String>> {
        for (section, stock) in &self.reaches {
            let tuned = elf::reach(file, section)?;
            if let Some(name) = tuned.functions.difference(&stock.functions).next() {
                return Ok(Some(format!("calls {name} from {section}, which the stock one does not")));
            } else if tuned.others > stock.others {
                return Ok(Some(format!(
                    "uses more of other sections from {section} than the stock one does"
                )));
            }
        }
        Ok(None)
    }
}

fn with_relocations(link: &Link, replacement: &Replacement) -> Result<Vec<u8>> {
    link.trial(&replacement.with_flags(["-Wl,--emit-relocs,--noinhibit-exec"]))?.read("")
}
