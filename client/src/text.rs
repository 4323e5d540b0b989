//! Reading text files as people save them.

use std::borrow::Cow;

use optgym_proto::{Error, Result};

/// UTF-8 with or without a byte order mark, UTF-16 with one, or else Latin-1.
pub(crate) fn decode(bytes: &[u8]) -> Result<Cow<'_, str>> {
    let utf16 = |rest: &[u8], unit: fn([u8; 2]) -> u16| {
        let units: Vec<u16> = rest.as_chunks().0.iter().copied().map(unit).collect();
        String::from_utf16(&units).map(Cow::Owned).map_err(|_| Error::invalid("the file is damaged UTF-16"))
    };
    match bytes {
        [0xff, 0xfe, rest @ ..] => utf16(rest, u16::from_le_bytes),
        [0xfe, 0xff, rest @ ..] => utf16(rest, u16::from_be_bytes),
        [0xef, 0xbb, 0xbf, rest @ ..] | rest => Ok(str::from_utf8(rest)
            .map_or_else(|_| rest.iter().copied().map(char::from).collect(), Cow::Borrowed)),
    }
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
