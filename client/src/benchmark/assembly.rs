//! Finding the files that assembly takes in with `.incbin` and `.include`.

const DIRECTIVES: [&str; 2] = [".incbin", ".include"];

/// Whether a file may have such a directive.
pub(super) fn may_take_in(source: &[u8]) -> bool {
    let text = String::from_utf8_lossy(source);
    let mut ends = DIRECTIVES.iter().flat_map(|directive| text.split(directive).skip(1));
    ends.any(|rest| rest.trim_start().starts_with(['"', '\\']))
}

/// The names in assembly, or in the strings of C.
pub(super) fn names(source: &[u8]) -> Vec<String> {
    let text = String::from_utf8_lossy(source);
    let mut names = Vec::new();
    for text in [&*text, &strings(&text)] {
        let ends = DIRECTIVES.iter().flat_map(|directive| text.split(directive).skip(1));
        let quoted = ends.filter_map(|rest| Some(rest.trim_start().strip_prefix('"')?.split_once('"')?.0));
        names.extend(quoted.filter(|name| !name.is_empty()).map(String::from));
    }
    names
}

/// The values of C's string literals, with neighbours joined as the compiler joins them.
fn strings(code: &str) -> String {
    let (mut values, mut chars) = (String::new(), code.chars());
    while let Some(opening) = chars.next() {
        if opening == '"' || opening == '\'' {
            while let Some(c) = chars.next().filter(|&c| c != opening && c != '\n') {
                match if c == '\\' { chars.next() } else { Some(c) } {
                    Some('n' | 't') if c == '\\' => values.push(' '),
                    other => values.extend(other),
                }
            }
        } else if !opening.is_whitespace() && !values.ends_with(';') {
            values.push(';');
        }
    }
    values
}

#[cfg(test)]
mod tests {
    #[test]
    fn finds_each_way_to_take_in_a_file() {
        for (source, name) in [
            (".incbin \"a b.bin\", 4", "a b.bin"),
            ("\t.include \"m.inc\"", "m.inc"),
            (r#"char q = '"'; asm(".incbin\t\"e.bin\"\n");"#, "e.bin"),
            (r#"asm(".incbin \"" "dir/" "f.bin" "\"");"#, "dir/f.bin"),
            (r#"asm(R"(.incbin "raw.bin")");"#, "raw.bin"),
        ] {
            assert!(super::may_take_in(source.as_bytes()), "{source}");
            assert!(super::names(source.as_bytes()).contains(&name.into()), "{source}");
        }
        assert!(!super::may_take_in(b"set.include(x); set.includes = 1;"));
    }
}
