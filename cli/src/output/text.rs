//! Keeping text from a user's files and their names from acting on a terminal or a shell.

use std::os::unix::ffi::OsStrExt;
use std::path::Path;

/// Whether a terminal would act on a character, or reorder the text around it.
fn is_active(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// The escapes are JSON's, so JSON means the same after them.
fn escaped(text: &str, kept: &[char]) -> String {
    let mut shown = String::with_capacity(text.len());
    for c in text.chars() {
        match c {
            _ if !is_active(c) || kept.contains(&c) => shown.push(c),
            '\n' => shown += "\\n",
            _ => shown += &format!("\\u{:04x}", u32::from(c)),
        }
    }
    shown
}

/// Lines of text with nothing else in them that a terminal acts on.
pub fn visible(text: &str) -> String {
    escaped(text, &['\n', '\t'])
}

/// A name or a notice as one such line.
pub fn one_line(text: &str) -> String {
    escaped(text, &[])
}

/// A message in which the newlines of `name`, or of any part of it as a path, do not start lines.
pub fn naming(message: &str, name: &str) -> String {
    let parts = name.split(['/', '=', '#']).filter(|part| part.contains('\n'));
    parts.fold(message.to_owned(), |message, part| message.replace(part, &one_line(part)))
}

/// A shell word for any bytes. POSIX has no escapes but those of `printf`, and drops newlines at the end of its output.
fn printed(bytes: &[u8]) -> String {
    let end = bytes.iter().rposition(|&byte| byte != b'\n').map_or(0, |at| at + 1);
    let escape = |&byte: &u8| match byte {
        b' ' | b'.' | b'/' | b'_' => char::from(byte).to_string(),
        _ if byte.is_ascii_alphanumeric() => char::from(byte).to_string(),
        _ => format!("\\{byte:03o}"),
    };
    let format: String = bytes[..end].iter().map(escape).collect();
    format!("\"$(printf '{format}')\"{}", "'\n'".repeat(bytes.len() - end))
}

/// A path as a shell would take it, and as no command would take for an option.
pub fn quoted(path: &Path) -> String {
    let is_dashed = path.as_os_str().as_bytes().starts_with(b"-");
    let path = if is_dashed { &Path::new(".").join(path) } else { path };
    let plain = path.to_str().filter(|text| !text.contains(is_active));
    match plain.and_then(|text| shlex::try_quote(text).ok()) {
        Some(word) => word.into_owned(),
        None => printed(path.as_os_str().as_bytes()),
    }
}

/// The length of the quoted string, escaped character or other character that `script` starts with.
fn piece_length(script: &str) -> usize {
    let mut chars = script.char_indices().map(|(at, c)| (at + c.len_utf8(), c));
    let end = match chars.next() {
        Some((_, '\'')) => chars.find(|&(_, c)| c == '\''),
        Some((_, '"')) => {
            let mut is_escaped = false;
            chars.find(|&(_, c)| {
                let is_end = c == '"' && !is_escaped;
                is_escaped = c == '\\' && !is_escaped;
                is_end
            })
        }
        Some((_, '\\')) => chars.next(),
        first => first,
    };
    end.map_or(script.len(), |(end, _)| end)
}

/// The commands of a shell script, with what is quoted in them made safe to show and to copy.
pub fn commands(mut script: &str) -> Vec<String> {
    let (mut commands, mut command) = (Vec::new(), String::new());
    while !script.is_empty() {
        let is_comment = script.starts_with('#') && (command.is_empty() || command.ends_with(' '));
        let length =
            if is_comment { script.find('\n').unwrap_or(script.len()) } else { piece_length(script) };
        let piece;
        (piece, script) = script.split_at(length);
        match piece.contains(is_active).then(|| shlex::split(piece)).flatten().as_deref() {
            _ if piece == "\n" => commands.push(std::mem::take(&mut command)),
            Some([word]) if !word.is_empty() => command += &printed(word.as_bytes()),
            _ => command += piece,
        }
    }
    commands.extend((!command.is_empty()).then_some(command));
    commands
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shell(script: &str) -> Vec<u8> {
        optgym_service::process::Command::new("sh").args(["-c", script]).run().unwrap().stdout
    }

    #[test]
    fn a_shell_reads_any_name_back_from_a_visible_command() {
        for name in ["a b", "a\nb", "it's\n\"\\$x`%s", "\x1b[31m\u{9b}é", "end\n\n", "# \r\t!", "\u{202e}"] {
            let script = format!("# it's a comment\nprintf %s {}\n", shlex::try_quote(name).unwrap());
            for command in [format!("printf %s {}", quoted(Path::new(name))), commands(&script).join("\n  ")]
            {
                assert_eq!(shell(&visible(&command)), name.as_bytes(), "{command}");
            }
        }
        let path = Path::new(std::ffi::OsStr::from_bytes(b"-\xff"));
        assert_eq!(shell(&format!("printf %s {}", quoted(path))), b"./-\xff");
    }

    #[test]
    fn json_means_the_same_when_it_is_visible() {
        let json = serde_json::json!(["\x1b\x7f\u{9b}\n\u{202e}"]);
        let shown = visible(&json.to_string());
        assert!(shown.is_ascii() && !shown.contains(is_active));
        assert_eq!(shown.parse::<serde_json::Value>().unwrap(), json);
    }
}
