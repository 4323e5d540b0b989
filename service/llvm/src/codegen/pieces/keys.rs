//! A hash for each function of a printed module, over all that its code depends on.
//!
//! That is its own text and whatever the text refers to: attributes, metadata, types, and the first line of each
//! global. The numbers in `#3` and `!17` shift when other functions change, so they are given afresh.

use optgym_proto::Digest;
use rustc_hash::FxHashMap;

use crate::ir::text::{Line, bare, names};
use crate::worker::protocol::Keep;

/// A function that has code.
pub(super) struct Function<'a> {
    /// Without its `@` or any quotes.
    pub name: &'a str,
    pub key: Digest,
    /// The positions of the functions that it names.
    uses: Vec<usize>,
}

pub(super) struct Outline<'a> {
    pub functions: Vec<Function<'a>>,
    /// The positions of the functions that aliases stand for.
    aliased: Vec<usize>,
}

/// What a name stands for.
struct Definition<'a> {
    text: &'a str,
    /// Stands for the text of a variable, which can be megabytes.
    digest: Option<Digest>,
    function: Option<usize>,
    /// The last closure that it was part of, and its number there.
    seen: (usize, u32),
}

#[derive(Default)]
struct Definitions<'a> {
    by_name: FxHashMap<&'a str, Definition<'a>>,
    closures: usize,
    buffer: Vec<u8>,
}

impl<'a> Outline<'a> {
    /// `None` where one function's assembly is tied to the rest: by debug information, by assembly outside
    /// functions, or by globals without names, which the code generator numbers as it meets them.
    pub fn of(ir: &'a str) -> Option<Self> {
        let (mut definitions, mut bodies) = (Definitions::default(), Vec::new());
        let (mut common, mut aliases, mut rest) = (String::new(), Vec::new(), ir);
        while let Some((line, after)) = rest.split_once('\n') {
            let text = rest;
            rest = after;
            match Line::of(line) {
                Line::Define(header) => {
                    let end = text.find("\n}\n")? + 3;
                    rest = &text[end..];
                    let has_code = !header.before.starts_with("available_externally ");
                    definitions.add(header.name, line, has_code.then_some(bodies.len()))?;
                    bodies.extend(has_code.then(|| (header.name, &text[..end])));
                }
                Line::Declare(header) => definitions.add(header.name, line, None)?,
                Line::Assembly(_) | Line::Named("!llvm.dbg.cu", _) => return None,
                Line::Target(..) => common.push_str(line),
                Line::Named("!llvm.module.flags", flags) => common.push_str(flags),
                Line::Named(name, text) => {
                    definitions.add(name, text, None)?;
                    let mut words = text.split(' ').take(8);
                    aliases.extend(words.any(|word| word == "alias" || word == "ifunc").then_some(text));
                }
                _ => {}
            }
        }
        let common = definitions.closure(&common).0;
        let function = |(name, body): (&'a str, &'a str)| {
            let (key, uses) = definitions.closure(body);
            Function { name: bare(name), key: common.then(key), uses }
        };
        let functions = bodies.into_iter().map(function).collect();
        let aliased = aliases.into_iter().flat_map(|alias| definitions.closure(alias).1).collect();
        Some(Self { functions, aliased })
    }

    /// How much of each function a module needs, for those that are wanted to compile as in the whole.
    pub fn plan(&self, is_wanted: impl Fn(usize) -> bool) -> Vec<Keep> {
        let mut plan = vec![Keep::Name; self.functions.len()];
        let wanted = || (0..self.functions.len()).filter(|&at| is_wanted(at));
        let used = wanted().flat_map(|at| &self.functions[at].uses);
        used.chain(&self.aliased).for_each(|&at| plan[at] = Keep::Stub);
        wanted().for_each(|at| plan[at] = Keep::Body);
        plan
    }
}

impl<'a> Definitions<'a> {
    fn add(&mut self, name: &'a str, text: &'a str, function: Option<usize>) -> Option<()> {
        let is_global = name.starts_with('@');
        if is_global && name[1..].starts_with(|c: char| c.is_ascii_digit()) {
            return None;
        }
        let is_variable = is_global && !text.starts_with("de");
        let digest = is_variable.then(|| Digest::of([text]));
        self.by_name.insert(name, Definition { text, digest, function, seen: (0, 0) });
        Some(())
    }

    /// The hash of `root` and of all that it leads to, and the functions among that.
    fn closure(&mut self, root: &str) -> (Digest, Vec<usize>) {
        let Self { by_name, closures, buffer } = self;
        *closures += 1;
        buffer.clear();
        let (mut texts, mut functions, mut count) = (vec![root], Vec::new(), 0);
        while let Some(text) = texts.pop() {
            let mut copied = 0;
            for (at, name) in names(text) {
                let Some(definition) = by_name.get_mut(name) else { continue };
                if definition.seen.0 != *closures {
                    count += 1;
                    definition.seen = (*closures, count);
                    functions.extend(definition.function);
                    match definition.digest {
                        Some(digest) => buffer.extend_from_slice(digest.as_ref()),
                        None => texts.push(definition.text),
                    }
                }
                if name.starts_with(['#', '!']) {
                    buffer.extend_from_slice(&text.as_bytes()[copied..=at]);
                    buffer.extend(definition.seen.1.to_le_bytes());
                    copied = at + name.len();
                }
            }
            buffer.extend_from_slice(&text.as_bytes()[copied..]);
            buffer.push(0);
        }
        (Digest::of([&buffer]), functions)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MODULE: &str = r##"target triple = "x86_64-pc-linux-gnu"
%pair = type { i32, i32 }
@table = constant [2 x i8] c"ab"
define void @first() #0 {
  store i32 1, ptr null, !tbaa !1
  ret void
}
define i32 @second(ptr %0) #1 {
  %2 = load %pair, ptr @table, !tbaa !2
  call void @third()
  call void asm "#0", ""()
  ret i32 0
}
define internal void @third() #2 {
  unreachable
}
attributes #0 = { cold }
attributes #1 = { minsize }
attributes #2 = { noreturn }
!llvm.module.flags = !{!0}
!0 = !{i32 8, !"PIC Level", i32 2}
!1 = !{!"one"}
!2 = !{!3}
!3 = distinct !{!3, !"two"}
"##;

    fn second(changes: &[(&str, &str)]) -> Digest {
        let change = |module: String, (old, new): &(&str, &str)| {
            assert!(module.contains(old), "{old}");
            module.replace(old, new)
        };
        Outline::of(&changes.iter().fold(MODULE.to_owned(), change)).unwrap().functions[1].key
    }

    #[test]
    fn a_key_changes_with_all_that_the_function_leads_to() {
        for change in [
            ("ret i32 0", "ret i32 1"),
            ("minsize", "optsize"),
            ("noreturn", "nounwind"),
            ("internal", "weak"),
            ("c\"ab\"", "c\"ac\""),
            ("{ i32, i32 }", "{ i64 }"),
            ("\"two\"", "\"three\""),
            ("Level\", i32 2", "Level\", i32 1"),
            ("\"#0\"", "\"#2\""),
            ("pc-linux-gnu", "pc-linux-musl"),
        ] {
            assert_ne!(second(&[change]), second(&[]), "{change:?}");
        }
    }

    #[test]
    fn a_key_ignores_the_rest_and_its_numbering() {
        let others = [("store i32 1", "store i32 2"), ("cold", "hot"), ("unreachable", "ret void")];
        assert_eq!(second(&others), second(&[]));
        assert_eq!(second(&[("#1", "#7"), ("!3", "!9"), ("!2", "!3")]), second(&[]));
    }

    #[test]
    fn a_plan_keeps_stubs_for_what_is_used() {
        let outline = Outline::of(MODULE).unwrap();
        assert_eq!(outline.plan(|at| at == 1), [Keep::Name, Keep::Body, Keep::Stub]);
        assert!(Outline::of(&MODULE.replace("@table", "@0")).is_none());
    }
}
