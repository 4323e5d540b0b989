//! Inputs that nobody has seen, made by changing a benchmark's own.

use std::collections::BTreeSet;

use optgym_proto::Digest;
use optgym_proto::bundle::Bundle;

/// A change to an argument or a file, which the seed decides.
type Change = fn(&[u8], Digest) -> Vec<u8>;

const CHANGES: [Change; 7] = [digits, digits, letters, letters, last_bytes, first_half, |_, _| Vec::new()];

/// The benchmark with other inputs, which the program may well refuse. There are none if it reads nothing.
pub(super) fn varied(bundle: &Bundle) -> Vec<Bundle> {
    let Some(mut run) = bundle.run.clone() else { return Vec::new() };
    run.expected_stdout = None;
    run.outputs.extend(std::mem::take(&mut run.expected_outputs).into_keys());
    let files: BTreeSet<_> = run.stdin.iter().chain(run.inputs.values()).collect();
    let is_value = |argument: &&mut String| {
        let mut paths = run.inputs.keys().chain(&run.outputs);
        !argument.contains('/') && paths.all(|path| !argument.ends_with(path.as_str()))
    };

    let mut own = bundle.clone();
    (own.run, own.held_out) = (Some(run.clone()), Vec::new());
    let (mut all, mut seed) = (Vec::new(), Digest::of([own.encode()]));
    for change in CHANGES {
        let (mut other, mut args) = (own.clone(), run.args.clone());
        for argument in args.iter_mut().filter(is_value) {
            seed = seed.then("next");
            // An option keeps its name.
            let name = argument.find(|c: char| c.is_ascii_digit()).unwrap_or(argument.len());
            let start = if argument.starts_with('-') { name } else { 0 };
            let value = change(&argument.as_bytes()[start..], seed);
            argument.replace_range(start.., &String::from_utf8_lossy(&value));
        }
        args.retain(|argument| !argument.is_empty());
        for &file in &files {
            seed = seed.then("next");
            other.files.insert(file.clone(), change(&bundle.files[file], seed).into());
        }
        other.run.get_or_insert_default().args = args;
        if other != own && !all.contains(&other) {
            all.push(other);
        }
    }
    all
}

/// Moves each byte of a range to another place in it.
fn shifted(bytes: &[u8], seed: Digest, (first, count): (u8, u8)) -> Vec<u8> {
    let shifts = seed.as_ref().iter().map(|random| 1 + random % (count - 1)).cycle();
    let shift = |(&byte, by): (&u8, u8)| match byte.wrapping_sub(first) {
        place if place < count => first + (place + by) % count,
        _ => byte,
    };
    bytes.iter().zip(shifts).map(shift).collect()
}

fn digits(bytes: &[u8], seed: Digest) -> Vec<u8> {
    shifted(bytes, seed, (b'0', 10))
}

fn letters(bytes: &[u8], seed: Digest) -> Vec<u8> {
    shifted(bytes, seed, (b'a', 26))
}

/// Most formats have their structure at the start, so this keeps more inputs valid.
fn last_bytes(bytes: &[u8], seed: Digest) -> Vec<u8> {
    let (start, end) = bytes.split_at(bytes.len() * 3 / 4);
    [start, &digits(&letters(end, seed), seed)].concat()
}

fn first_half(bytes: &[u8], _: Digest) -> Vec<u8> {
    let half = &bytes[..bytes.len() / 2];
    half[..half.iter().rposition(|&byte| byte == b'\n').map_or(half.len(), |end| end + 1)].to_vec()
}

#[cfg(test)]
mod tests {
    use optgym_proto::bundle::Run;

    use super::*;

    #[test]
    fn values_change_and_the_names_of_options_and_files_do_not() {
        let mut bundle = Bundle::of_file("a.c", "");
        bundle.run = Some(Run::default());
        assert_eq!(varied(&bundle), []);

        bundle.files.insert("data".into(), "one 1\ntwo 2\n".into());
        let run = bundle.run.get_or_insert_default();
        run.args = ["--count=12", "in1.txt"].map(String::from).into();
        run.inputs.insert("in1.txt".into(), "data".into());
        run.expected_stdout = Some("data".into());
        let all = varied(&bundle);
        assert_eq!(all.len(), CHANGES.len());
        for other in &all {
            let run = other.run.as_ref().unwrap();
            assert!(run.args[0].starts_with("--count=") && run.args[1] == "in1.txt", "{run:?}");
            assert!(run.expected_stdout.is_none() && other.files["data"] != bundle.files["data"]);
        }
        assert_ne!(all[0].run.as_ref().unwrap().args[0], "--count=12");
    }
}
