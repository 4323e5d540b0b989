//! Saying so when a module cannot be read because a newer LLVM wrote it.

use optgym_proto::bundle::Bundle;
use optgym_proto::{Error, ErrorKind};
use optgym_runtime::sources;

use super::versions::major_of;
use super::{SUPPORTED, Toolchain};

impl Toolchain {
    /// `error`, or if the bundle has IR from a newer LLVM, one that names that and an LLVM which can read it.
    pub fn blame_newer_llvm(&self, bundle: &Bundle, error: Error) -> Error {
        let units = bundle.units.iter().filter(|unit| !unit.fixed);
        let written = units.filter_map(|unit| {
            let version = producer(sources::contents(bundle, unit))?;
            Some((major_of(&version)?, version, &unit.source))
        });
        let is_refused = error.kind() == ErrorKind::InvalidBenchmark;
        let Some((major, version, name)) = written.max().filter(|newest| is_refused && newest.0 > self.major)
        else {
            return error;
        };
        let readers =
            Self::installed().into_iter().filter(|found| found.is_supported() && found.major >= major);
        let advice = match readers
            .filter(|found| found.library.is_some())
            .min_by_key(|found| (!found.is_complete(), found.major))
        {
            Some(reader) => {
                let (major, prefix) = (reader.major, reader.prefix.display());
                format!(
                    "LLVM {major} in {prefix} can: use the option llvm={major}, or set OPTGYM_LLVM={major}"
                )
            }
            None if SUPPORTED.contains(&major) => format!(
                "No LLVM that can is installed. On Debian or Ubuntu: `sudo apt-get install llvm-{major} clang-{major}`"
            ),
            None => format!(
                "No LLVM that can is installed, among those that optgym supports (up to {})",
                SUPPORTED.end()
            ),
        };
        let ours = self.major;
        error.context(format!(
            "{name} was written by LLVM {version}, and LLVM {ours} cannot read it. {advice}. LLVM {ours} says"
        ))
    }
}

/// The version of the LLVM that wrote a module, such as `22.1.2-rust-1.95.0-stable`. Text has only clang's.
fn producer(module: &[u8]) -> Option<String> {
    const WRAPPER: [u8; 4] = 0x0B17_C0DE_u32.to_le_bytes();
    let module = match module.strip_prefix(&WRAPPER) {
        Some(header) => module.get(u32::from_le_bytes(header.get(4..8)?.try_into().ok()?) as usize..)?,
        None => module,
    };
    if let Some(bytes) = module.strip_prefix(b"BC\xC0\xDE") {
        return identification(Bits { bytes, at: 0 })?.strip_prefix("LLVM").map(str::to_owned);
    }
    let metadata = str::from_utf8(module).ok()?.lines().filter(|line| line.starts_with('!'));
    let mut versions = metadata.filter_map(|line| line.split_once("clang version "));
    versions.next()?.1.split([' ', '"']).next().map(str::to_owned)
}

/// The string that opens bitcode's first block. See LLVM's "Bitcode File Format".
fn identification(mut bits: Bits<'_>) -> Option<String> {
    const IDENTIFICATION_BLOCK: u64 = 13;
    const CHAR6: &[u8; 64] = b"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._";
    let (enter_block, define_abbreviation, unabbreviated) = (1, 2, 3);

    ((bits.fixed(2)?, bits.variable(8)?) == (enter_block, IDENTIFICATION_BLOCK)).then_some(())?;
    let width = bits.variable(4)? as usize;
    bits.at = bits.at.next_multiple_of(32) + 32;
    // The writer defines a record as its code and an array of six-bit characters, and uses that where it can.
    (bits.fixed(width)? == define_abbreviation && bits.variable(5)? == 3).then_some(())?;
    bits.at += (1 + 8) + 2 * (1 + 3);
    let is_abbreviated = bits.fixed(width)? != unabbreviated;
    if !is_abbreviated {
        bits.variable(6)?;
    }
    let len = bits.variable(6).filter(|&len| len <= 200)?;
    let mut letter = || match is_abbreviated {
        true => Some(CHAR6[bits.fixed(6)? as usize]),
        false => u8::try_from(bits.variable(6)?).ok().filter(u8::is_ascii_graphic),
    };
    (0..len).map(|_| letter().map(char::from)).collect()
}

/// A stream of bits, with the lowest of each byte first.
struct Bits<'a> {
    bytes: &'a [u8],
    at: usize,
}

impl Bits<'_> {
    fn fixed(&mut self, width: usize) -> Option<u64> {
        (width <= 32).then_some(())?;
        self.at += width;
        let mut highest_first = (self.at - width..self.at).rev();
        highest_first
            .try_fold(0, |value, at| Some(value << 1 | u64::from(self.bytes.get(at / 8)? >> (at % 8) & 1)))
    }

    /// A number in chunks, whose top bit says that another follows.
    fn variable(&mut self, width: usize) -> Option<u64> {
        let (more, mut value) = (1 << (width - 1), 0);
        for shift in (0..32).step_by(width - 1) {
            let chunk = self.fixed(width)?;
            value |= (chunk & !more) << shift;
            if chunk & more == 0 {
                return Some(value);
            }
        }
        None
    }
}
