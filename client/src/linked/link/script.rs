//! What a link's scripts say of its inputs. They are only split into words, and any word may be a pattern.

use std::path::Path;

use crate::benchmark::flags::{Word, value_of, whole};
use crate::benchmark::paths;
use crate::files;

const MAX_SCRIPTS: usize = 256;
const MAX_BYTES: u64 = 16 << 20;
const FLAGS: [&str; 5] = ["-T", "--script=", "-script=", "-dT", "--default-script="];
/// A pattern that matches this matches any object, wherever optgym puts it.
const ANY_OBJECT: &str = "/0/0.o";

/// The words of every script that a command names, and of those that they include. A symbol that they assign is
/// there with `=` after it too.
pub(super) fn words(command: &[Word], directory: &Path) -> Vec<String> {
    let all: Vec<_> = command.iter().flat_map(whole).filter(|word| word != "-Xlinker").collect();
    let all: Vec<_> = all
        .iter()
        .flat_map(|word| word.strip_prefix("-Wl,").map_or(vec![&**word], |rest| rest.split(',').collect()))
        .collect();
    let values = |flag: &'static str| {
        let next = all.iter().skip(1).map(|next| Some(next.to_string())).chain([None]);
        let pair = move |(word, next): (&&str, Option<String>)| {
            let is_alone = *word == flag.trim_end_matches('=');
            if is_alone { next } else { value_of(&(word.to_string(), None), flag).map(str::to_owned) }
        };
        all.iter().zip(next).filter_map(pair)
    };
    let folders: Vec<_> =
        [String::new()].into_iter().chain(values("-L")).map(|each| directory.join(each)).collect();
    let by_name = all.iter().filter(|word| matches!(&*paths::extension(word), "ld" | "lds" | "x"));
    let mut pending: Vec<_> =
        FLAGS.into_iter().flat_map(values).chain(by_name.map(|word| word.to_string())).collect();

    let (mut words, mut seen) = (Vec::new(), Vec::new());
    while let Some(name) = pending.pop().filter(|_| seen.len() < MAX_SCRIPTS) {
        let found = folders.iter().map(|folder| folder.join(&name)).find(|path| path.is_file());
        let Some(path) = found.filter(|path| !seen.contains(path)) else { continue };
        let own = split(&String::from_utf8_lossy(&files::read(&path, MAX_BYTES).unwrap_or_default()));
        pending.extend(own.windows(2).filter(|pair| pair[0] == "INCLUDE").map(|pair| pair[1].clone()));
        words.extend(assignments(&own).collect::<Vec<_>>());
        words.extend(own);
        seen.push(path);
    }
    words.sort();
    words.dedup();
    words
}

/// `PROVIDE` gives way to an object's definition, so it does not count.
fn assignments(words: &[String]) -> impl Iterator<Item = String> {
    (0..words.len()).filter(|&at| at == 0 || !words[at - 1].starts_with("PROVIDE")).filter_map(|at| {
        let is_followed = words.get(at + 1).is_some_and(|next| next.starts_with('='));
        let name = words[at].split_once('=').map(|(name, _)| name).or(is_followed.then_some(&words[at]))?;
        Some(format!("{name}="))
    })
}

fn split(script: &str) -> Vec<String> {
    // A comment starts after a space, since `/*` in a word is part of a pattern.
    let (mut words, mut is_comment) = (Vec::new(), false);
    for word in
        script.split(|c: char| c.is_whitespace() || "(){};,\"".contains(c)).filter(|word| !word.is_empty())
    {
        is_comment |= word.starts_with("/*");
        words.extend((!is_comment).then(|| word.to_owned()));
        is_comment &= !word.contains("*/");
    }
    words
}

/// Whether a script picks out the file that has any of these names, which a copy of it would not have.
pub(super) fn names_file(script: &[String], names: &[&str]) -> bool {
    let patterns = script.iter().filter(|word| word.contains(['.', '/', '*'])).filter_map(|word| {
        // In a glob two stars are special, and in a script they are one.
        glob::Pattern::new(&word.replace("**", "*")).ok()
    });
    let mut selective = patterns.filter(|pattern| !pattern.matches(ANY_OBJECT));
    selective.any(|pattern| {
        names.iter().any(|name| pattern.matches(name) || pattern.matches(name.trim_start_matches("./")))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_pattern_that_picks_out_a_file_names_it() {
        let script = split(
            "/* main.o is plain */ .ram : { *fast.o(.text*) *libm.a:(.text) } .text : { *(.text*) *.o(.x) }",
        );
        for (name, is_named) in
            [("build/fast.o", true), ("lib/libm.a:", true), ("main.o", false), ("libm.a", false)]
        {
            assert_eq!(names_file(&script, &[name]), is_named, "{name}");
        }
    }
}
