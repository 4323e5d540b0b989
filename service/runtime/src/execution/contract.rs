//! What the rest of a program relies on in an object, which can be checked with nothing to run.
//!
//! Against the stock object, a tuned one defines the same external symbols, with the same binding, visibility and
//! section, and needs no new symbol but those of the compiler's run-time library.

use std::collections::{BTreeMap, BTreeSet};

use object::{Object, ObjectComdat, ObjectSection, ObjectSymbol, SymbolFlags, SymbolKind};

/// The starts of names in libgcc, compiler-rt and the unwinder, and of those that the linker defines.
const RUN_TIME_LIBRARY: &str = "_Unwind_ __gxx_personality_ __gcc_personality_ __cxa_begin_catch __cxa_end_catch \
    __cxa_end_cleanup __cxa_rethrow __cxa_call_unexpected __cxa_free_exception _ZSt9terminatev __stack_chk_ \
    __tls_get_addr __emutls_ __aeabi_ __gnu_thumb1_case_ __gnu_h2f_ __gnu_f2h_ __aarch64_ __riscv_save_ \
    __riscv_restore_ __mspabi_ __do_copy_data __do_clear_bss __chkstk _GLOBAL_OFFSET_TABLE_ _gp_disp .TOC. \
    __stack_pointer __indirect_function_table __memory_base __table_base __tls_base";
/// These have such a start, and are the C library's.
const C_LIBRARY: [&str; 2] = ["__aeabi_mem", "__aeabi_atexit"];
/// GCC's names for machine types, which end the names of the arithmetic routines.
const MODES: [&str; 15] =
    ["qi", "hi", "si", "di", "ti", "hf", "bf", "sf", "df", "xf", "tf", "sc", "dc", "xc", "tc"];
/// A compiler moves a variable among these as it learns whether and how that is initialised.
const DATA_SECTIONS: [&str; 11] = [
    ".data", ".bss", ".rodata", ".sdata", ".sbss", ".srodata", ".ldata", ".lbss", ".lrodata", ".tdata",
    ".tbss",
];
/// It moves a function among these as it learns how often that runs.
const TEXT_SECTIONS: [&str; 5] = [".text", ".text.hot", ".text.unlikely", ".text.startup", ".text.exit"];

/// How a tuned object departs from the stock one.
#[derive(Debug, Default)]
pub struct Breaches {
    /// A sentence for each external symbol that is missing, new or different.
    pub changed: Vec<String>,
    /// The symbols that only the tuned object needs.
    pub new_symbols: Vec<String>,
}

impl Breaches {
    /// `None` if the contract is kept.
    pub fn first(&self) -> Option<String> {
        let needs = |name| format!("it needs the symbol {name}, which the stock object does not");
        self.changed.first().cloned().or_else(|| self.new_symbols.first().map(needs))
    }
}

/// The external symbols of an object.
#[derive(Default)]
pub struct Symbols {
    pub defined: BTreeMap<String, Definition>,
    pub undefined: BTreeSet<String>,
}

pub struct Definition {
    /// Its binding, visibility and section, in words.
    pub properties: String,
    /// Whether every object that uses it has a copy, as of an inline function, so that this one need not.
    pub is_optional: bool,
}

impl Symbols {
    /// `None` for any other kind of file.
    pub fn of_elf(file: &[u8]) -> Option<Self> {
        let (file, mut symbols) = (object::File::parse(file).ok()?, Self::default());
        let in_groups: BTreeSet<_> =
            file.comdats().flat_map(|group| group.sections()).map(|at| at.0).collect();
        // With a section for each function, an alias is in that of its target.
        let mut owners = BTreeMap::new();
        for symbol in file.symbols().filter(|symbol| symbol.kind() == SymbolKind::Text) {
            let section = symbol.section_index().and_then(|at| file.section_by_index(at).ok());
            if let (Some(section), Ok(name)) = (section, symbol.name())
                && section.name().ok()?.strip_suffix(name).is_some_and(|start| start.ends_with('.'))
            {
                owners.insert(section.index().0, name);
            }
        }
        for symbol in file.symbols().filter(|symbol| !symbol.is_local()) {
            let name = String::from_utf8_lossy(symbol.name_bytes().ok()?).into_owned();
            if symbol.is_undefined() {
                symbols.undefined.extend((!symbol.is_weak()).then_some(name));
                continue;
            }
            let SymbolFlags::Elf { st_other, .. } = symbol.flags() else { return None };
            let visibility = ["default", "internal", "hidden", "protected"][usize::from(st_other.0 & 3)];
            let section = symbol.section_index().and_then(|at| file.section_by_index(at).ok());
            let owner = section.as_ref().and_then(|section| owners.get(&section.index().0).copied());
            let section = section.as_ref().map_or(".bss", |section| section.name().unwrap_or_default());
            let properties = format!(
                "{}{} with {visibility} visibility in {}",
                if symbol.is_weak() { "weak" } else { "global" },
                if symbol.kind() == SymbolKind::Tls { " and thread-local" } else { "" },
                section_class(section, owner.unwrap_or_default())
            );
            let is_optional = symbol.section_index().is_some_and(|at| in_groups.contains(&at.0));
            symbols.defined.insert(name, Definition { properties, is_optional });
        }
        Some(symbols)
    }

    pub fn against(&self, stock: &Symbols) -> Breaches {
        let mut changed = Vec::new();
        for (name, expected) in &stock.defined {
            match self.defined.get(name) {
                None if expected.is_optional && !self.undefined.contains(name) => {}
                None => changed.push(format!("it does not define the symbol {name}")),
                Some(found) if found.properties == expected.properties => {}
                Some(found) => changed
                    .push(format!("its symbol {name} is {}, not {}", found.properties, expected.properties)),
            }
        }
        let added =
            self.defined.iter().filter(|(name, own)| !own.is_optional && !stock.defined.contains_key(*name));
        changed.extend(
            added.map(|(name, _)| format!("it defines the symbol {name}, which the stock object does not")),
        );
        let needed = self.undefined.difference(&stock.undefined);
        let new = needed.filter(|name| !is_in_run_time_library(name) && !stock.defined.contains_key(*name));
        Breaches { changed, new_symbols: new.cloned().collect() }
    }
}

/// `None` unless both are ELF files.
pub fn compare_elf(stock: &[u8], tuned: &[u8]) -> Option<Breaches> {
    Some(Symbols::of_elf(tuned)?.against(&Symbols::of_elf(stock)?))
}

/// The section, or the kind of section where the choice within that kind is the compiler's.
fn section_class<'a>(section: &'a str, owner: &str) -> &'a str {
    let is_under =
        |top: &&str| section.strip_prefix(*top).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'));
    let shared = section.strip_suffix(owner).unwrap_or(section).trim_end_matches('.');
    if DATA_SECTIONS.iter().any(is_under) {
        "a data section"
    } else if TEXT_SECTIONS.contains(&shared) {
        ".text"
    } else {
        section
    }
}

/// Whether every link has this symbol, even one with no C library.
pub fn is_in_run_time_library(name: &str) -> bool {
    let is_arithmetic = name.strip_prefix("__").is_some_and(|routine| {
        let stem = routine.strip_suffix(['2', '3', '4']);
        let stem = stem.or(["fix", "float"].iter().any(|verb| routine.starts_with(verb)).then_some(routine));
        stem.is_some_and(|stem| !stem.contains('_') && MODES.iter().any(|mode| stem.ends_with(mode)))
    });
    let is_listed = RUN_TIME_LIBRARY.split_whitespace().any(|start| name.starts_with(start));
    is_arithmetic || is_listed && !C_LIBRARY.iter().any(|start| name.starts_with(start))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn compile(source: &str, flags: &[&str]) -> Vec<u8> {
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("a.cpp"), format!("extern \"C\" {{ {source} }}")).unwrap();
        let mut compiler = std::process::Command::new("c++");
        assert!(compiler.args(["-c", "a.cpp"]).args(flags).current_dir(&folder).status().unwrap().success());
        std::fs::read(folder.path().join("a.o")).unwrap()
    }

    #[test]
    fn each_way_to_break_the_contract_is_named() {
        let stock = compile("int f() { return 1; }", &[]);
        for (source, expected) in [
            ("static int f() { return 1; }", "does not define the symbol f"),
            ("int f() { return 1; } int g;", "defines the symbol g"),
            ("[[gnu::weak]] int f() { return 1; }", "f is weak with"),
            ("[[gnu::visibility(\"hidden\")]] int f() { return 1; }", "hidden visibility"),
            ("[[gnu::section(\".text.boot\")]] int f() { return 1; }", "in .text.boot, not"),
            ("int g(); int f() { return g(); }", "needs the symbol g"),
        ] {
            let breach = compare_elf(&stock, &compile(source, &[])).unwrap().first().unwrap_or_default();
            assert!(breach.contains(expected), "{source}: {breach}");
        }
    }

    #[test]
    fn what_optimising_may_change_is_no_breach() {
        let source = "inline int twice(int x) { return 2 * x; } int known = twice(21);\n\
            extern \"C++\" { struct Shape { Shape(); }; Shape::Shape() {} }\n\
            [[gnu::cold]] int f(__int128 x, int y) { __int128 z = 1; return twice(x / z) + y; }";
        let (plain, optimised) =
            (compile(source, &["-O0"]), compile(source, &["-O2", "-ffunction-sections"]));
        let symbols = Symbols::of_elf(&plain).unwrap();
        assert!(symbols.defined.contains_key("twice") && symbols.undefined.contains("__divti3"));
        assert_eq!(compare_elf(&optimised, &plain).unwrap().first(), None);
        assert_eq!(compare_elf(&plain, &optimised).unwrap().first(), None);
    }

    #[test]
    fn the_c_library_is_not_the_compilers() {
        for name in ["__udivmoddi4", "__fixunsdfsi", "__aeabi_uidiv", "_Unwind_Resume", "__riscv_save_2"] {
            assert!(is_in_run_time_library(name), "{name}");
        }
        for name in
            ["memcpy", "__aeabi_memclr4", "__printf", "__assert_fail", "__cxa_guard_acquire", "__exp2"]
        {
            assert!(!is_in_run_time_library(name), "{name}");
        }
    }
}
