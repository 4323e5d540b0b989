//! Cutting what `llc` writes for x86-64 into parts that can stand in any order, beside parts of other runs.

use rustc_hash::FxHashSet;

const END_OF_FUNCTION: &str = "# -- End function";
/// The end of the name of a pointer that an exception table refers to, and that `llc` writes with the data.
const POINTER: &str = ".DW.stub";

pub(super) struct Part<'a> {
    /// The directive for the section that it starts in.
    section: &'a str,
    text: &'a str,
}

/// Each function with its constants and tables, and then the module's data.
pub(super) fn cut(listing: &str) -> (Vec<Part<'_>>, Part<'_>) {
    let (mut functions, mut first_section, mut section) = (Vec::new(), "\t.text\n", "\t.text\n");
    let (mut start, mut end, mut is_inline) = (0, 0, false);
    for line in listing.split_inclusive('\n') {
        end += line.len();
        match line.trim() {
            "#APP" => is_inline = true,
            "#NO_APP" => is_inline = false,
            _ if is_inline => {}
            END_OF_FUNCTION => {
                functions.push(Part { section: first_section, text: &listing[start..end] });
                (start, first_section) = (end, section);
            }
            directive if directive == ".text" || directive.starts_with(".section\t") => section = line,
            _ => {}
        }
    }
    (functions, Part { section: first_section, text: &listing[start..] })
}

impl Part<'_> {
    pub fn write(&self, out: &mut String) {
        out.extend([self.section, self.text]);
    }

    /// The function `name` without comments, and with `tag` added to the labels that `llc` numbered.
    pub fn portable(&self, name: &str, tag: &str) -> String {
        let is_own = |label: &str| {
            label.strip_prefix(".L").is_some_and(|rest| rest.trim_end_matches("$local") == name)
        };
        let lines = self.text.lines().map(without_comment).filter(|line| !line.is_empty());
        let labels: FxHashSet<_> = (lines.clone().filter_map(|line| line.strip_suffix(':')))
            .filter(|label| {
                (label.starts_with(".L") || label.starts_with("GCC_except_table")) && !is_own(label)
            })
            .collect();
        let (mut out, mut pointers) = (self.section.to_owned(), Vec::new());
        for line in lines {
            for word in line.split_inclusive(|c| !is_in_symbol(c)) {
                let symbol = word.trim_end_matches(|c| !is_in_symbol(c));
                let is_pointer = symbol.ends_with(POINTER);
                if is_pointer && !pointers.contains(&symbol) {
                    pointers.push(symbol);
                }
                match is_pointer || symbol.starts_with(['.', 'G']) && labels.contains(symbol) {
                    true => out.extend([symbol, ".", tag, &word[symbol.len()..]]),
                    false => out.push_str(word),
                }
            }
            out.push('\n');
        }
        pointers.iter().for_each(|pointer| out.extend(["\t.data\n", pointer, ".", tag, ":\n\t.quad 0\n"]));
        out
    }
}

fn is_in_symbol(c: char) -> bool {
    c.is_ascii_alphanumeric() || matches!(c, '_' | '.' | '$')
}

fn without_comment(line: &str) -> &str {
    line.split_once('#').filter(|(code, _)| !code.contains('"')).map_or(line, |(code, _)| code).trim_end()
}
