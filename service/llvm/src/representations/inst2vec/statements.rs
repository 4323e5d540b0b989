//! From printed IR to inst2vec's statements, which have placeholders for names and numbers.
//!
//! The vocabulary matches whole statements, so this follows CompilerGym even where that goes by the look of a
//! line: a string that holds `declare` drops its line, and one that holds `#` ends there.

use super::structs::Structs;

/// What `each` makes of every statement, in order.
pub(crate) fn map<T>(ir: &str, mut each: impl FnMut(&str) -> T) -> Vec<T> {
    let (mut structs, mut expanded, mut statement) = (Structs::of(ir), String::new(), Statement::default());
    let mut results = Vec::new();
    for line in ir.lines().filter(|line| !line.starts_with('!')) {
        expanded.clear();
        structs.expand(line, &mut expanded);
        if is_statement(&expanded) {
            statement.read(expanded.trim_ascii());
            if !statement.text.is_empty() {
                results.push(each(&statement.text));
            }
        }
    }
    results
}

fn is_statement(line: &str) -> bool {
    const LEFT_OUT: [&str; 7] = [
        "source_filename",
        "target triple",
        "target datalayout",
        "attributes",
        "module asm ",
        "declare",
        "call void asm",
    ];
    let is_other = match line.trim_ascii_start().bytes().next() {
        None | Some(b';' | b'{' | b'}' | b'[' | b']') => true,
        Some(b'$') => line.contains(" = comdat any"),
        Some(b'@') => {
            !line.starts_with("@\"") && line.split('"').step_by(2).any(|code| code.contains("alias "))
        }
        Some(b'%') => line.starts_with('%') && line.contains(" = type "),
        _ => false,
    };
    !is_other && !LEFT_OUT.iter().any(|words| line.contains(words))
}

#[derive(Default)]
struct Statement {
    text: String,
    spare: String,
}

impl Statement {
    fn read(&mut self, line: &str) {
        self.text.clear();
        self.text.push_str(line);
        self.drop_annotations();
        self.replace(|byte| byte == b'%', "<%ID>", |_, rest| name(rest, b"\"@.-_:"));
        self.replace(|byte| byte == b'@', "<@ID>", |_, rest| name(rest, b"\".-_$\\"));
        if let Some(comment) = self.text[digits(self.text.as_bytes())..].strip_prefix(':') {
            let comment =
                if comment.contains("; preds = ") { &[" ", comment.trim_start()].concat() } else { comment };
            self.text = ["<LABEL>:", &comment.replace("<%ID>", "<LABEL>")].concat();
            return;
        }

        let starts_number = |byte: u8| byte == b'-' || byte.is_ascii_digit();
        self.replace(starts_number, "<FLOAT>", |before, rest| starts_word(before).then(|| float(rest))?);
        let opcode = self.text.strip_prefix("<%ID> = ").unwrap_or_default();
        let part = opcode.strip_prefix("extract").or_else(|| opcode.strip_prefix("insert"));
        let picks_element = part.is_some_and(|part| part.starts_with("element"));
        if part.is_none() {
            self.replace(|byte| byte == b' ', " <INT>", spaced_integer);
        }
        self.replace(|byte| byte == b'c', " <STRING>", string);
        if picks_element {
            self.replace(
                |byte| byte == b'i',
                "<TYP> ",
                |_, rest| {
                    let end = 1 + some(digits(&rest[1..]))?;
                    (rest.get(end) == Some(&b' ')).then_some(end + 1)
                },
            );
        }
    }

    /// Drops metadata, and attribute groups with all that follows them.
    fn drop_annotations(&mut self) {
        if self.text.contains("metadata !") {
            self.replace(|byte| matches!(byte, b',' | b'm'), "", |_, rest| metadata_argument(rest));
        }
        if let Some(at) = self.text.find('!') {
            let before = &self.text[..at];
            if before.split_once("c\"").is_none_or(|(_, string)| string.contains('"')) {
                let before = before.trim_end();
                self.text.truncate(before.strip_suffix(',').unwrap_or(before).trim_end().len());
            }
        }
        if let Some(at) = self.text.find('#') {
            self.text.truncate(self.text[..at].trim_end().len());
        }
    }

    /// Replaces each match, from left to right. `matched` gets the text before and from a byte that `may_start`
    /// one, and gives its length. Matches begin and end with ASCII.
    #[inline]
    fn replace(
        &mut self,
        may_start: impl Fn(u8) -> bool,
        placeholder: &str,
        matched: impl Fn(&[u8], &[u8]) -> Option<usize>,
    ) {
        let (bytes, mut at, mut copied) = (self.text.as_bytes(), 0, 0);
        self.spare.clear();
        while at < bytes.len() {
            if may_start(bytes[at])
                && let Some(len) = matched(&bytes[..at], &bytes[at..])
            {
                self.spare.push_str(&self.text[copied..at]);
                self.spare.push_str(placeholder);
                at += len;
                copied = at;
            } else {
                at += 1;
            }
        }
        if copied > 0 {
            self.spare.push_str(&self.text[copied..]);
            std::mem::swap(&mut self.text, &mut self.spare);
        }
    }
}

/// A sigil, then letters, digits and these marks.
fn name(text: &[u8], marks: &[u8]) -> Option<usize> {
    some(run(&text[1..], |byte| byte.is_ascii_alphanumeric() || marks.contains(&byte))).map(|len| 1 + len)
}

/// Like `0xK3FFF` or `-1.5e+03`.
fn float(text: &[u8]) -> Option<usize> {
    let mut at = skip(text, 0, b"-");
    if let [b'0', b'x' | b'X', ..] = text[at..] {
        at = skip(text, at + 2, b"hklmHKLM");
        return Some(at + some(run(&text[at..], |byte| byte.is_ascii_hexdigit()))?);
    }
    at += some(digits(&text[at..]))?;
    at += 1 + some(digits(text[at..].strip_prefix(b".")?))?;
    if text.get(at) == Some(&b'e') {
        let exponent = skip(text, skip(text, at + 1, b"+"), b"-");
        at = some(digits(&text[exponent..])).map_or(at, |len| exponent + len);
    }
    Some(at)
}

/// A space and an integer, but for an alignment or what a phi gets.
fn spaced_integer(before: &[u8], text: &[u8]) -> Option<usize> {
    let at = skip(text, 1, b"-");
    let len = some(digits(&text[at..]))?;
    (!before.ends_with(b"align") && !before.ends_with(b"[")).then_some(at + len)
}

/// From `c"` to the line's last quote.
fn string(before: &[u8], text: &[u8]) -> Option<usize> {
    let contents = text.strip_prefix(b"c\"").filter(|_| starts_word(before))?;
    Some(3 + some(contents.iter().rposition(|&byte| byte == b'"')?)?)
}

/// Like `metadata !12`, with the commas on both sides.
fn metadata_argument(text: &[u8]) -> Option<usize> {
    let node = text.strip_prefix(b", ").unwrap_or(text).strip_prefix(b"metadata !")?;
    let rest = &node[some(run(node, is_in_word))?..];
    Some(text.len() - rest.strip_prefix(b", ").unwrap_or(rest).len())
}

fn starts_word(before: &[u8]) -> bool {
    before.last().is_none_or(|&byte| !is_in_word(byte))
}

fn is_in_word(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_'
}

/// `at`, or the next position if one of `marks` is there.
fn skip(text: &[u8], at: usize, marks: &[u8]) -> usize {
    at + usize::from(text.get(at).is_some_and(|byte| marks.contains(byte)))
}

fn run(text: &[u8], belongs: impl Fn(u8) -> bool) -> usize {
    text.iter().take_while(|&&byte| belongs(byte)).count()
}

fn digits(text: &[u8]) -> usize {
    run(text, |byte| byte.is_ascii_digit())
}

fn some(len: usize) -> Option<usize> {
    (len > 0).then_some(len)
}

#[cfg(test)]
mod tests {
    fn statements(ir: &str) -> Vec<String> {
        super::map(ir, str::to_owned)
    }

    #[test]
    fn lines_become_what_compilergym_made_of_them() {
        for (line, expected) in [
            ("@s = constant [2 x i8] c\"a\\0A\", align 1", "<@ID> = constant [2 x i8]  <STRING>, align 1"),
            ("@\"a b\" = global x86_fp80 0xK3FFF8000000000000000", "<@ID> b\" = global x86_fp80 <FLOAT>"),
            ("define i1 @f(i32 %x, i32 %0) #0 {", "define i1 <@ID>(i32 <%ID>, i32 <%ID>)"),
            ("  %a = add nsw i32 %x, -1, !foo !0", "<%ID> = add nsw i32 <%ID>, <INT>"),
            ("  %v = fadd fast double %d, 1.000000e+20", "<%ID> = fadd fast double <%ID>, <FLOAT>"),
            ("  %e = extractvalue { i32 } %l, 0", "<%ID> = extractvalue { i32 } <%ID>, 0"),
            ("1:                  ; preds = %entry", "<LABEL>: ; preds = <LABEL>"),
            ("@al = alias double, double* @0", ""),
            ("  call void asm \"nop\", \"r\"(i32 %x)", ""),
            ("  ], !prof !1", ""),
        ] {
            assert_eq!(statements(line).concat(), expected);
        }
    }

    #[test]
    fn structs_are_written_out_by_whole_name() {
        let ir =
            "%a = type { ptr, %\"a b\" }\n%a.1 = type { i8 }\n%\"a b\" = type { %a.1 }\n  %1 = alloca %a";
        assert_eq!(statements(ir), ["<%ID> = alloca { ptr, { { i8 } } }"]);
    }

    #[test]
    fn a_struct_that_doubles_at_each_level_stays_small() {
        let types: String = (0..5000).map(|n| format!("%s{n} = type {{ %s{0}, %s{0} }}\n", n + 1)).collect();
        let statements = statements(&format!("{types}  %1 = alloca %s0"));
        assert!(statements.len() == 1 && statements[0].len() < 1 << 16);
    }
}
