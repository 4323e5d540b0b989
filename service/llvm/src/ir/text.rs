//! The scanner of printed IR. It reads what LLVM prints, which is narrower than what LLVM parses.
//!
//! LLVM escapes the line breaks and quotes within names and strings, so the start of a line shows what it is.

/// One line of a printed module. Each name has its sigil and any quotes: see [`bare`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Line<'a> {
    /// The first line of a function that has a body.
    Define(Header<'a>),
    /// A function that has none.
    Declare(Header<'a>),
    /// The label of a block that has a number for a name.
    Label(&'a str),
    /// The first line of an instruction, without its indent.
    Instruction(&'a str),
    /// A further line of an instruction, such as a case of a `switch`.
    Continuation,
    /// The name and the definition of a variable or an alias (`@`), a type (`%`), a comdat (`$`), a group of
    /// attributes (`#`) or metadata (`!`).
    Named(&'a str, &'a str),
    /// `triple` or `datalayout`, and its value without quotes.
    Target(&'a str, &'a str),
    /// Assembly outside functions, in quotes.
    Assembly(&'a str),
    /// A comment, a debug record, or anything else.
    Other,
}

/// The parts of the line that defines or declares a function.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Header<'a> {
    /// Its linkage, calling convention and result.
    pub before: &'a str,
    /// Its name.
    pub name: &'a str,
    /// All from the bracket that opens its parameters.
    pub after: &'a str,
}

impl<'a> Line<'a> {
    /// `line` has no line break.
    #[inline]
    pub fn of(line: &'a str) -> Self {
        let known = match line.as_bytes() {
            [b' ', b' ', b' ', b' ', b'#', ..] | [b' ', b' ', b';', ..] => None,
            [b' ', b' ', b' ' | b']', ..] => Some(Self::Continuation),
            [b' ', b' ', rest @ ..] => {
                (!rest.starts_with(b"uselistorder")).then(|| Self::Instruction(&line[2..]))
            }
            [b'0'..=b'9', ..] => line.split_once(':').map(|(label, _)| Self::Label(label)),
            [b'@' | b'%' | b'$' | b'!', ..] => Self::named(line),
            _ => Self::after_keyword(line),
        };
        known.unwrap_or(Self::Other)
    }

    fn named(line: &'a str) -> Option<Self> {
        let name = name_at(line);
        Some(Self::Named(name, line[name.len()..].strip_prefix(" = ")?))
    }

    fn after_keyword(line: &'a str) -> Option<Self> {
        match line.split_once(' ')? {
            ("define", rest) => Header::of(rest).map(Self::Define),
            ("declare", rest) => Header::of(rest).map(Self::Declare),
            ("attributes", rest) if rest.starts_with('#') => Self::named(rest),
            ("target", rest) => {
                rest.split_once(" = ").map(|(key, value)| Self::Target(key, value.trim_matches('"')))
            }
            ("module", rest) => rest.strip_prefix("asm ").map(Self::Assembly),
            _ => None,
        }
    }
}

impl<'a> Header<'a> {
    fn of(text: &'a str) -> Option<Self> {
        let (before, named) = text.split_at(text.find('@')?);
        let (name, after) = named.split_at(name_at(named).len());
        Some(Self { before, name, after })
    }
}

/// Each line of a module.
pub fn lines(ir: &str) -> impl Iterator<Item = Line<'_>> {
    ir.lines().map(Line::of)
}

/// The module's target, or nothing if it names none.
pub fn triple(ir: &str) -> &str {
    let triple = |line| if let Line::Target("triple", triple) = line { Some(triple) } else { None };
    lines(ir).find_map(triple).unwrap_or_default()
}

/// A name without its sigil or quotes.
pub fn bare(name: &str) -> &str {
    name[1..].trim_matches('"')
}

/// The name at the start of `text`, which must be a sigil.
#[inline]
pub(crate) fn name_at(text: &str) -> &str {
    let len = match text[1..].strip_prefix('"') {
        Some(quoted) => quoted.find('"').map_or(1, |end| end + 3),
        None => {
            1 + text[1..].bytes().take_while(|b| b.is_ascii_alphanumeric() || b"-$._".contains(b)).count()
        }
    };
    &text[..len]
}

/// Each global, value, type, group of attributes and node of metadata that `text` may name, with its position.
#[inline]
pub(crate) fn names(text: &str) -> impl Iterator<Item = (usize, &str)> {
    let (bytes, mut next) = (text.as_bytes(), 0);
    std::iter::from_fn(move || {
        loop {
            let is_mark = |byte: &u8| matches!(byte, b'@' | b'%' | b'#' | b'!' | b'"');
            let at = next + bytes.get(next..)?.iter().position(is_mark)?;
            if bytes[at] == b'"' {
                next = at + 2 + text[at + 1..].find('"')?;
                continue;
            }
            let name = name_at(&text[at..]);
            next = at + name.len();
            return Some((at, name));
        }
    })
}

/// The operands in the definition of a node of metadata, if it is a tuple.
pub fn tuple(node: &str) -> Option<&str> {
    node.trim_start_matches("distinct ").strip_prefix("!{")?.strip_suffix('}')
}

#[cfg(test)]
mod tests {
    use super::Line::*;
    use super::*;

    #[test]
    fn each_kind_of_line_is_told_by_its_start() {
        let header = |before, name, after| Header { before, name, after };
        for (line, expected) in [
            (
                "define internal i32 @f.1(ptr %0) #0 {",
                Define(header("internal i32 ", "@f.1", "(ptr %0) #0 {")),
            ),
            ("declare void @\"a(b\"()", Declare(header("void ", "@\"a(b\"", "()"))),
            ("12:      ; preds = %3", Label("12")),
            ("  switch i32 %0, label %3 [", Instruction("switch i32 %0, label %3 [")),
            ("    i32 1, label %4", Continuation),
            ("  ], !prof !1", Continuation),
            ("    #dbg_value(i32 %0, !1, !DIExpression(), !2)", Other),
            ("  uselistorder i32 %0, { 1, 0 }", Other),
            ("@s = constant [6 x i8] c\"define\"", Named("@s", "constant [6 x i8] c\"define\"")),
            ("%\"I<Item = u8>\" = type { ptr }", Named("%\"I<Item = u8>\"", "type { ptr }")),
            ("attributes #3 = { cold }", Named("#3", "{ cold }")),
            ("!llvm.module.flags = !{!0}", Named("!llvm.module.flags", "!{!0}")),
            ("target triple = \"wasm32\"", Target("triple", "wasm32")),
            ("module asm \"nop\"", Assembly("\"nop\"")),
        ] {
            assert_eq!(Line::of(line), expected);
        }
        for line in ["", "}", "; ModuleID = '-'", "define é", "attributes é", "@", "@\"é", "%é = type {}"]
        {
            assert_eq!(Line::of(line), Other, "{line}");
        }
    }

    #[test]
    fn names_within_strings_are_passed_over() {
        let found: Vec<_> = names(r#"call @"a b"(%t %1, c"@no") #2, !x !7"#).map(|(_, name)| name).collect();
        assert_eq!(found, ["@\"a b\"", "%t", "%1", "#2", "!x", "!7"]);
        assert_eq!(bare(found[0]), "a b");
    }

    #[test]
    fn only_a_tuple_has_operands() {
        assert_eq!(tuple("distinct !{!3, !\"a\"}"), Some("!3, !\"a\""));
        assert_eq!(tuple("!DILocation(line: 1)"), None);
    }
}
