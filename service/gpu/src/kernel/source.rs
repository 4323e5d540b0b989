//! A kernel's source file: its text and its flags.

use optgym_proto::bundle::{Bundle, Unit};
use optgym_proto::{Error, Result};
use optgym_runtime::sources;
pub(crate) use optgym_runtime::sources::text;

use super::Variables;

/// The bundle's only unit.
pub(crate) fn unit(bundle: &Bundle) -> Result<&Unit> {
    match &bundle.units[..] {
        [unit] => Ok(unit),
        units => Err(Error::invalid_benchmark(format!(
            "a kernel has one source, not {}; have that one include the others",
            units.len()
        ))),
    }
}

pub(crate) fn extension(unit: &Unit) -> String {
    unit.source.rsplit_once('.').map_or(String::new(), |(_, extension)| extension.to_ascii_lowercase())
}

/// The bytes of a text file without their byte-order mark, unless they are not in an encoding that extends ASCII.
pub(crate) fn ascii_compatible(bytes: &[u8]) -> Result<&[u8]> {
    if bytes.iter().take(4).any(|&byte| byte == 0)
        || bytes.starts_with(b"\xff\xfe")
        || bytes.starts_with(b"\xfe\xff")
    {
        return Err(Error::invalid_benchmark("the file is in UTF-16, or is not text; save it as UTF-8"));
    }
    Ok(sources::without_bom(bytes))
}

/// The unit's flags, with `-D` for each of `values` in place of any that it has for the same macro.
pub(crate) fn flags(unit: &Unit, values: &Variables) -> Vec<String> {
    let (mut flags, mut words) = (Vec::new(), unit.flags.iter());
    while let Some(word) = words.next() {
        let flag =
            if word == "-D" { format!("-D{}", words.next().map_or("", |next| next)) } else { word.clone() };
        let defined = flag.strip_prefix("-D").and_then(|rest| rest.split('=').next());
        if !defined.is_some_and(|name| values.contains_key(name)) {
            flags.push(flag);
        }
    }
    flags.into_iter().chain(values.iter().map(|(name, value)| format!("-D{name}={value}"))).collect()
}

/// The largest divisor of `size` that is at most `most`.
pub(crate) fn divisor(size: usize, most: usize) -> usize {
    (1..=most.min(size)).rev().find(|&candidate| size.is_multiple_of(candidate)).unwrap_or(1)
}
