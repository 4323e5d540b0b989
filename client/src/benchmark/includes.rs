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
        if is_directive || continues || has(b".incbin") {
            names.extend(delimited(&String::from_utf8_lossy(line)));
            continues = line.ends_with(b"\\");
        }
    }
    names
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
            asm(\".incbin \\\"e.bin\\\"\");\nputs(\"not.h\");\n";
        let names = super::names(source.as_bytes());
        for name in ["a.h", "sys/b.h", "c.h", "d.bin", "e.bin"] {
            assert!(names.iter().any(|found| found == name), "{name} is not in {names:?}");
        }
        assert!(!names.iter().any(|found| found == "not.h"));
    }
}
