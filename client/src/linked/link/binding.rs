//! Symbols that a link binds to something else than a unit's own definition.
//!
//! It does so only between objects. With LTO, GNU ld lets the compiler inline the definition that should have lost, so
//! such a unit must stay an object of its own. Only ELF objects are read: WebAssembly is linked by lld, which tells LTO
//! what has lost.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use super::Link;
use crate::benchmark::flags::listed;
use crate::linked::image::elf::{self, Binding, Definition};

const REBINDING_FLAGS: &str = "wrap defsym";

/// Those that are wrapped, or assigned by a flag or a script.
fn rebound(link: &Link) -> BTreeSet<&str> {
    let flags: Vec<_> = link.flags().map(|flag| flag.trim_start_matches('-')).collect();
    let after = flags.windows(2).filter(|pair| listed(REBINDING_FLAGS, pair[0])).map(|pair| pair[1]);
    let joined = flags
        .iter()
        .filter_map(|flag| flag.split_once('=').filter(|(name, _)| listed(REBINDING_FLAGS, name)));
    let assigned = link.script.iter().filter_map(|word| word.strip_suffix('='));
    after
        .chain(joined.map(|(_, value)| value))
        .chain(assigned)
        .filter_map(|value| value.split('=').next())
        .collect()
}

/// Those with two strong definitions, which `-z muldefs` allows.
fn defined_twice(link: &Link) -> impl Iterator<Item = &str> {
    let (all, mut seen) = (link.inputs.iter().flat_map(|input| &input.contents().1), BTreeSet::new());
    all.filter(|each| each.binding == Binding::Strong)
        .map(|each| &*each.name)
        .filter(move |name| !seen.insert(*name))
}

impl Link {
    /// The positions of units that stay out of LTO, with those of the units whose weak definitions they override.
    pub fn with_overridden(&self, mut apart: BTreeSet<usize>) -> BTreeSet<usize> {
        let (definitions, mut pending) =
            (|at: usize| &self.inputs[at].contents().1, Vec::from_iter(apart.clone()));
        let mut weak = BTreeMap::<_, Vec<_>>::new();
        for (at, _) in self.units() {
            for each in definitions(at).iter().filter(|each| each.binding == Binding::Weak) {
                weak.entry(&each.name).or_default().push(at);
            }
        }
        while let Some(at) = pending.pop() {
            let global = definitions(at).iter().filter(|each| each.binding != Binding::Local);
            pending.extend(
                global.filter_map(|each| weak.get(&each.name)).flatten().filter(|&&at| apart.insert(at)),
            );
        }
        apart
    }
}

/// The source of each unit that defines such a symbol, with the symbol.
pub(super) fn overridden(link: &Link) -> BTreeMap<PathBuf, String> {
    let definitions: Vec<_> = link.inputs.iter().map(|input| &input.contents().1).collect();
    let names = |has_unit: bool, is_wanted: fn(&Definition) -> bool| -> BTreeSet<_> {
        let those =
            link.inputs.iter().zip(&definitions).filter(|(input, _)| input.unit.is_some() == has_unit);
        those.flat_map(|(_, each)| *each).filter(|each| is_wanted(each)).map(|each| &*each.name).collect()
    };
    let (mut rebound, strong_in_units) = (rebound(link), names(true, |each| each.binding == Binding::Strong));
    rebound.extend(defined_twice(link));
    // The artifact shows the definitions of libraries too.
    let linked = elf::contents(&link.stock).1;
    let strong = linked.iter().filter(|each| each.binding == Binding::Strong).map(|each| &*each.name);
    let mut elsewhere = names(false, |each| each.binding != Binding::Local);
    elsewhere.extend(strong.filter(|name| !strong_in_units.contains(name)));

    let loses = |each: &&Definition| match each.binding {
        Binding::Local => false,
        Binding::Weak if elsewhere.contains(&*each.name) => true,
        _ => rebound.contains(&*each.name),
    };
    link.units()
        .filter_map(|(at, unit)| {
            Some((unit.source.clone(), definitions[at].iter().find(loses)?.name.clone()))
        })
        .collect()
}
