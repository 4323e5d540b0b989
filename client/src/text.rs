//! Reading text files as people save them.

use std::borrow::Cow;

use optgym_proto::{Error, Result};

/// UTF-8 with or without a byte order mark, or UTF-16 with one. The caller adds the file's name to an error.
pub(crate) fn decode(bytes: &[u8]) -> Result<Cow<'_, str>> {
    let (text, encoding, has_errors) = encoding_rs::UTF_8.decode(bytes);
    if !has_errors {
        return Ok(text);
    }
    let line =
        1 + text.chars().take_while(|&c| c != char::REPLACEMENT_CHARACTER).filter(|&c| c == '\n').count();
    Err(Error::invalid(format!("line {line} is not valid {}; save the file as UTF-8", encoding.name())))
}

/// Splits a line into words as a POSIX shell does, except that a backslash which escapes nothing special is
/// kept, as in `src\a.c`.
pub(crate) fn words(line: &str) -> Result<Vec<String>> {
    let line = line.replace("\r\n", "\n").replace('\r', "\n");
    let (mut escaped, mut quote, mut chars) = (String::new(), None, line.chars());
    while let Some(c) = chars.next() {
        escaped.push(c);
        match (c, quote) {
            ('\\', None | Some('"')) => {
                let next = chars.next();
                if next.is_none_or(|next| next.is_alphanumeric() || matches!(next, '.' | '_')) {
                    escaped.push('\\');
                }
                escaped.extend(next);
            }
            ('"' | '\'', None) => quote = Some(c),
            _ if quote == Some(c) => quote = None,
            _ => {}
        }
    }
    shlex::split(&escaped).ok_or_else(|| Error::invalid("a quote is not closed"))
}
