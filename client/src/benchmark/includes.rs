//! Finding what a C or C++ file may include, without running a compiler.
//!
//! Conditions are ignored, so this finds more than a compiler reads, which does no harm: a name that leads to
//! no file is passed over.

/// The names in `#include` and its relatives. Any string in a `#define` counts too, since `#include MACRO`
/// may use it.
pub(super) fn names(source: &[u8]) -> Vec<String> {
    let mut names = Vec::new();
    let mut continues = false;
    for line in source.split(|byte| matches!(byte, b'\n' | b'\r')).filter(|line| !line.is_empty()) {
        let has = |word: &[u8]| line.windows(word.len()).any(|window| window == word);
        let is_directive =
            line.contains(&b'#') && [&b"include"[..], b"import", b"embed", b"define"].into_iter().any(has);
        if is_directive || continues {
            names.extend(delimited(&String::from_utf8_lossy(line)));
            continues = line.ends_with(b"\\");
        }
    }
    names
}

/// What follows `#include` or `#embed`, if the line starts with one.
fn operand(line: &[u8]) -> Option<&[u8]> {
    let directive = line
        .strip_prefix("\u{feff}".as_bytes())
        .unwrap_or(line)
        .trim_ascii_start()
        .strip_prefix(b"#")?
        .trim_ascii_start();
    let names = [&b"include_next"[..], b"include", b"import", b"embed"];
    Some(names.into_iter().find_map(|name| directive.strip_prefix(name))?.trim_ascii_start())
}

/// Whether a macro names a file to include.
pub(super) fn has_computed(source: &[u8]) -> bool {
    let mut operands = source.split(|&byte| byte == b'\n').filter_map(operand);
    operands.any(|operand| !operand.starts_with(b"\"") && !operand.starts_with(b"<"))
}

/// The source with other names in those `#include` lines for which `way` has one, if there are any. `way` is told
/// whether the name is in quotes.
pub(super) fn redirect(source: &[u8], mut way: impl FnMut(&str, bool) -> Option<String>) -> Option<Vec<u8>> {
    let mut changed = |line: &[u8]| {
        let operand = operand(line)?;
        let closing =
            [(b'"', b'"'), (b'<', b'>')].into_iter().find(|pair| operand.first() == Some(&pair.0))?.1;
        let end = 1 + operand[1..].iter().position(|&byte| byte == closing)?;
        let name = way(str::from_utf8(&operand[1..end]).ok()?, closing == b'"')?;
        let before = &line[..line.len() - operand.len()];
        Some([before, b"\"", name.as_bytes(), b"\"", &operand[end + 1..]].concat())
    };
    let lines: Vec<_> =
        source.split_inclusive(|&byte| byte == b'\n').map(|line| (line, changed(line))).collect();
    let rewritten = || lines.iter().flat_map(|(line, new)| new.as_deref().unwrap_or(line)).copied().collect();
    lines.iter().any(|(_, new)| new.is_some()).then(rewritten)
}

/// The files in the rule for make that a preprocessor writes.
pub(super) fn prerequisites(rule: &str) -> Vec<String> {
    let files = rule.split_once(':').map_or("", |(_, files)| files);
    let files = files.replace("\\\n", " ").replace("\\ ", "\0").replace("\\#", "#").replace("$$", "$");
    files.split([' ', '\n']).filter(|file| !file.is_empty()).map(|file| file.replace('\0', " ")).collect()
}

/// Whatever stands in quotes or angle brackets.
pub(super) fn delimited(text: &str) -> Vec<String> {
    let quoted = text.split('"').skip(1).map(|name| name.trim_end_matches('\\'));
    let bracketed = text.split('<').skip(1).filter_map(|rest| Some(rest.split_once('>')?.0));
    quoted.chain(bracketed).filter(|name| (1..256).contains(&name.len())).map(str::to_owned).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn finds_each_way_to_name_a_file() {
        let source = "\u{feff}#include \"a.h\"\r\n  # include <sys/b.h>\r#define C \\\n \"c.h\"\n#embed \"d.bin\"\n\
            puts(\"not.h\");\n";
        let names = super::names(source.as_bytes());
        for name in ["a.h", "sys/b.h", "c.h", "d.bin"] {
            assert!(names.iter().any(|found| found == name), "{name} is not in {names:?}");
        }
        assert!(!names.iter().any(|found| found == "not.h"));
    }
}
