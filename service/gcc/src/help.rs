//! Reading the options that GCC lists with `--help=optimizers -Q` and `--help=params -Q`.

use std::collections::{HashMap, HashSet};

use super::space::{GccOption, Values};

const INT_MAX: i64 = i32::MAX as i64;

/// Limits that the help does not give, by the start of an option's name.
pub(super) const LIMITS: [(&str, i64, i64); 9] = [
    ("-falign-", 0, 65536),
    ("-fmin-function-alignment=", 0, 65536),
    ("-fpatchable-function-entry=", 0, 65535),
    // The program starts this many threads.
    ("-ftree-parallelize-loops=", 0, 256),
    // GCC crashes at 0, and C++ refuses less than the greatest alignment.
    ("--param=constructive-interference-size=", 16, 65536),
    ("--param=destructive-interference-size=", 16, 65536),
    // GCC allocates in proportion to these two.
    ("--param=dse-max-object-size=", 0, 65536),
    ("--param=min-nondebug-insn-uid=", 0, 65536),
    // With less it does little but collect garbage.
    ("--param=ggc-min-expand=", 30, INT_MAX),
];

/// A line of help: the option's name, and what follows the `=` in it if it has one.
fn entries(help: &str) -> impl Iterator<Item = (&str, Option<&str>)> {
    help.lines().filter_map(|line| {
        let line = line.strip_prefix("  ").filter(|line| line.starts_with('-'))?;
        let (word, state) = line.split_once(char::is_whitespace).unwrap_or((line, ""));
        let state = state.trim();
        let is_alias =
            state.strip_prefix('-').is_some_and(|rest| !rest.starts_with(|c: char| c.is_ascii_digit()));
        // `-fexceptions` is common to all languages, but is listed under those that restate it.
        let is_foreign =
            state.starts_with("[available in") && !state.contains(" C") && word != "-fexceptions";
        let (name, values) = word.rfind('=').map_or((word, None), |at| (&word[..=at], Some(&word[at + 1..])));
        (!is_alias && !is_foreign).then_some((name, values))
    })
}

/// What the help says without `-Q`, by each option's name without any `=` and what follows that.
pub(super) fn sentences(help: &str) -> HashMap<&str, String> {
    let mut all = HashMap::new();
    for entry in help.split("\n  -").skip(1) {
        let mut lines = entry.lines();
        let (name, first) = lines.next().and_then(|line| line.split_once(' ')).unwrap_or_default();
        let words = [first].into_iter().chain(lines.take_while(|line| line.starts_with(' ')));
        let text = words.flat_map(str::split_whitespace).collect::<Vec<_>>().join(" ");
        let name = name.rsplit_once('=').map_or(name, |(name, _)| name).trim_start_matches('-');
        if !text.contains("lacks documentation") {
            all.entry(name).or_insert(text.trim_end_matches('.').to_owned());
        }
    }
    all
}

/// The options that take a value, and do not say of what kind. Some take words.
pub(super) fn unexplained(help: &str) -> impl Iterator<Item = &str> {
    entries(help).filter(|(_, values)| *values == Some("")).map(|(name, _)| name)
}

/// The words that options take, from what GCC says when each is given one that it does not.
fn offered_words(complaints: &str) -> HashMap<&str, Vec<&str>> {
    let lists = complaints
        .lines()
        .filter_map(|line| line.split_once("valid arguments to '")?.1.split_once("' are: "));
    lists
        .map(|(name, list)| (name, list.split(';').next().unwrap_or(list).split_whitespace().collect()))
        .collect()
}

/// Every option in `help`, in its order. Not every value is sure to be accepted.
pub(super) fn parse(help: &str, complaints: &str) -> Vec<GccOption> {
    let (offered, mut levels, mut options) = (offered_words(complaints), Vec::new(), Vec::new());
    for (name, values) in entries(help) {
        match values {
            None if name == "-O<number>" => levels.extend((0..=3).map(|level| format!("-O{level}"))),
            None if name.starts_with("-O") => levels.push(name.to_owned()),
            None => options.extend(switch(name)),
            Some(values) => options.push(with_values(name, values, offered.get(name))),
        }
    }
    options.insert(0, GccOption::of_flags("-O", levels));
    let mut seen = HashSet::new();
    options.retain(|option| seen.insert(option.name.clone()));
    options
}

/// A switch may be listed in either form, or in both.
fn switch(listed: &str) -> Option<GccOption> {
    let (kind, rest) = listed.split_at_checked(2)?;
    let stem = rest.strip_prefix("no-").unwrap_or(rest);
    let on = format!("{kind}{stem}");
    Some(GccOption::of_flags(&on, [on.clone(), format!("{kind}no-{stem}")]))
}

fn with_values(name: &str, values: &str, offered: Option<&Vec<&str>>) -> GccOption {
    let listed = values.strip_prefix('[').and_then(|words| words.strip_suffix(']'));
    let words = match name {
        "-fpack-struct=" => Some(vec!["1", "2", "4", "8", "16"]),
        _ => listed.map(|words| words.split('|').collect()).or(offered.cloned()),
    };
    if let Some(words) = words {
        return GccOption::of_flags(name, words.iter().map(|word| format!("{name}{word}")));
    }
    let stated = || {
        let (min, max) = values.strip_prefix('<')?.strip_suffix('>')?.split_once(',')?;
        Some((min.parse::<i64>().ok()?, max.parse::<i64>().ok()?))
    };
    let (min, max) = stated().unwrap_or((0, INT_MAX));
    // A range or a default may go below zero, but a command line may not.
    let known = LIMITS.iter().find(|(start, ..)| name.starts_with(start));
    let (_, least, most) = known.copied().unwrap_or(("", 0, INT_MAX));
    GccOption { name: name.into(), values: Values::Range { min: min.max(least), max: max.min(most) } }
}

/// For the fuzzer: the help, a zero byte, and the complaints. Each option's ends must be flags of its own.
pub fn fuzz(text: &str) {
    let (help, complaints) = text.split_once('\0').unwrap_or((text, ""));
    unexplained(help).for_each(|name| assert!(name.ends_with('=')));
    for option in parse(help, complaints).iter().filter(|option| option.count() > 0) {
        assert!(option.flag(0).starts_with('-') && option.flag(option.count() - 1).starts_with('-'));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_kind_of_line_is_read() {
        let complaints = "gcc: note: valid arguments to '--param=mode=' are: a b-c; did you mean 'a'?";
        let cases = [
            ("-fdce \t\t[enabled]", "-fdce .. -fno-dce"),
            ("-ffast-math \t\t", "-ffast-math .. -fno-fast-math"),
            ("-fno-statics \t[available in C++, ObjC++]", "-fstatics .. -fno-statics"),
            ("-fassume-phsa \t[available in BRIG]", ""),
            ("-fhandle-exceptions \t-fexceptions", ""),
            ("-flive-patching \t-flive-patching=inline-clone", ""),
            ("-fprecision=[fast|standard|16] \t[default]", "-fprecision=fast .. -fprecision=16"),
            ("-fstalls=<number> \t", "-fstalls=0 .. -fstalls=2147483647"),
            ("-falign-loops= \t", "-falign-loops=0 .. -falign-loops=65536"),
            ("--param=stride= \t-1", "--param=stride=0 .. --param=stride=2147483647"),
            ("--param=peel=<-1,64> \t-1", "--param=peel=0 .. --param=peel=64"),
            ("--param=mode= \ta", "--param=mode=a .. --param=mode=b-c"),
        ];
        for (line, expected) in cases {
            let options =
                parse(&format!("The following options control optimizations:\n  {line}\n"), complaints);
            let ends = options
                .get(1)
                .map(|option| format!("{} .. {}", option.flag(0), option.flag(option.count() - 1)));
            assert_eq!(ends.unwrap_or_default(), expected, "{line}");
        }
    }
}
