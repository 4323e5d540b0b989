//! A fuzz target for each parser that optgym has written itself. `fuzz/run` runs them, and a test replays the
//! inputs in `fuzz/seeds`, among which is each one that has found a fault.

use std::fmt::Debug;

use optgym_proto::wire::{compiler_gym as pb, optgym as ours};
use optgym_proto::{Description, Error, Program, Space, Value};
use optgym_service::fuzzing as service;
use prost::Message;

/// Takes any bytes, and panics if they show a fault.
pub type Target = fn(&[u8]);

/// Each target, under the name of its folder of seeds.
pub const TARGETS: [(&str, Target); 9] = [
    ("bundle", service::bundle),
    ("framing", service::framing),
    ("gcc_help", service::gcc_help),
    ("ir_lexer", service::ir_lexer),
    ("manifest", optgym::fuzzing::manifest),
    ("names", optgym::fuzzing::names),
    ("spirv", service::spirv),
    ("taichi", service::taichi),
    ("wire", wire),
];

/// Reads the bytes as the message `M`. What that gives must be the same after it has been written and read again.
fn stable<M: Message + Default, T: TryFrom<M, Error: Debug> + Debug>(
    bytes: &[u8],
    write: impl Fn(&T) -> M,
) -> Option<T> {
    let read = T::try_from(M::decode(bytes).ok()?).ok()?;
    let again = T::try_from(write(&read)).expect("what was written can be read");
    // NaN is not equal to itself.
    assert_eq!(format!("{read:?}"), format!("{again:?}"));
    Some(read)
}

/// The first byte says which message the rest is.
fn wire(bytes: &[u8]) {
    let Some((kind, bytes)) = bytes.split_first() else { return };
    match kind % 5 {
        0 => {
            stable(bytes, |value: &Value| pb::Event::from(value.clone()));
            stable(bytes, |value: &Value| pb::Event::observation(value.clone()))
                .inspect(|v| drop(v.to_json()));
        }
        1 => drop(stable(bytes, |space: &Space| pb::Space::from(space))),
        2 => drop(stable(bytes, |program: &Program| pb::Benchmark::from(program))),
        3 => drop(stable(bytes, |error: &Error| ours::Error::from(error)).map(|error| error.to_string())),
        _ => {
            let mut rest = bytes;
            let spaces = pb::GetSpacesReply::decode_length_delimited(&mut rest).unwrap_or_default();
            let Ok(read) = Description::try_from((spaces, Message::decode(rest).unwrap_or_default())) else {
                return;
            };
            for observation in &read.observations {
                observation.space.contains(&observation.default);
                read.action_spaces
                    .iter()
                    .for_each(|space| drop(space.action(&space.name_of(&observation.default))));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_seed_passes_whole_and_cut_short() {
        for (name, target) in super::TARGETS {
            let folder = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("seeds").join(name);
            let seeds: Vec<_> = folder.read_dir().expect(name).map(|entry| entry.unwrap().path()).collect();
            assert!(!seeds.is_empty(), "{name}");
            for seed in seeds {
                println!("{}", seed.display());
                let bytes = std::fs::read(seed).unwrap();
                (0..=16).for_each(|part| target(&bytes[..bytes.len() * part / 16]));
            }
        }
    }
}
