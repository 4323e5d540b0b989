//! Guarding the runs of `opt` that a recipe holds, where they were recorded with no pins.

use optgym_proto::{Options, Program, Result};
use optgym_runtime::options::OptionReader;

use crate::actions::{Action, OptRun, Passes, Runner, UNVERIFIED, tiers};
use crate::engine::cursor::Cursor;
use crate::engine::guard::take;
use crate::engine::input::{Input, Overrides};
use crate::engine::{Engine, Settings};
use crate::toolchain::{Need, Toolchain};

pub(super) struct Guarded {
    pub runs: Vec<OptRun>,
    /// The names of the experimental actions that were dropped.
    pub left_out: Vec<String>,
}

/// Reads the actions back from `runs`, and takes them again on the front end's `bitcode`, as `Optimize` does now.
pub(super) fn guard(
    toolchain: &Toolchain,
    bitcode: &[u8],
    runs: &[OptRun],
    keep_experimental: bool,
) -> Result<Guarded> {
    let options = Options::from([("llvm".into(), toolchain.prefix.to_string_lossy().into_owned())]);
    let engine = Engine::shared(Settings::read_for(Need::Tools, &mut OptionReader::new(&options))?)?;
    let overrides = Overrides { is_from_source: true, ..Overrides::default() };
    let input = Input::load(&engine, &Program::new("recipe.bc", bitcode.to_vec()), &overrides)?;
    let mut cursor = Cursor::new(engine.clone(), input);
    cursor.is_guarded = true;

    let (mut runs, mut left_out) = (runs.iter(), Vec::new());
    while let Some(run) = runs.next() {
        let Some((passes, mut functions)) = read(run) else {
            take(&mut cursor, &Action::opt(run.clone())?, None)?;
            continue;
        };
        if functions.is_some() && !passes.sets_frame_pointers() {
            // The run that takes the marks off again.
            runs.next();
        }
        let catalog = engine.catalog()?;
        let built_in = catalog
            .optimize
            .iter()
            .chain(&catalog.passes_all)
            .find(|(_, known)| Passes::built_in(known) == passes);
        let action = match built_in {
            Some((name, _)) if !keep_experimental && !tiers::is_standard(&passes.pipeline) => {
                left_out.push((*name).to_owned());
                continue;
            }
            // The worker sets only options that are known to exist, since a wrong one ends the process.
            None if !passes.options.is_empty() => Action::passes(vec![passes], Runner::Opt),
            _ => Action::passes(vec![passes], Runner::Worker),
        };
        if let Some(functions) = &mut functions {
            let present = cursor.functions()?;
            functions.retain(|name| present.contains(name));
        }
        if functions.as_ref().is_none_or(|functions| !functions.is_empty()) {
            take(&mut cursor, &action, functions.as_deref())?;
        }
    }
    left_out.sort();
    left_out.dedup();
    let runs = cursor.with_code(|cursor| Ok(cursor.actions().flat_map(Action::opt_runs).collect()))?;
    Ok(Guarded { runs, left_out })
}

/// The pipeline of a run, and the functions that it was limited to. `None` for a user's own arguments of `opt`.
fn read(run: &OptRun) -> Option<(Passes, Option<Vec<String>>)> {
    let (pipeline, options) = run.args.split_first()?;
    let pipeline = pipeline.strip_prefix("-passes=")?;
    if let Some(list) = &run.input {
        let names = list.iter().filter_map(|line| line.strip_suffix(",frame-pointer=all"));
        return Some((Passes::new(pipeline, options.to_vec()), Some(names.map(String::from).collect())));
    }
    let is_limited = options.ends_with(&UNVERIFIED.map(String::from));
    let Some(pipeline) = pipeline.strip_prefix("forceattrs,").filter(|_| is_limited) else {
        return Some((Passes::new(pipeline, options.to_vec()), None));
    };
    let (marks, options): (Vec<_>, Vec<_>) = options[..options.len() - UNVERIFIED.len()]
        .iter()
        .cloned()
        .partition(|option| option.starts_with("-force-"));
    let names = marks.iter().filter_map(|mark| Some(mark.split_once('=')?.1.split_once(':')?.0.to_owned()));
    Some((Passes::new(pipeline, options), Some(names.collect())))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_recorded_run_gives_its_action_and_its_functions() {
        let limited = "-passes=forceattrs,function(gvn)|-x|-force-attribute=optnone|-force-remove-attribute=f:optnone|\
            -disable-verify|-disable-auto-upgrade-debug-info";
        let listed = "-passes=forceattrs|-forceattrs-csv-path=-|<<<f,frame-pointer=all g,frame-pointer=all";
        for (words, definition, functions) in [
            ("-passes=cgscc(inline)|-inline-threshold=5", Some("cgscc(inline) -inline-threshold=5"), None),
            (limited, Some("function(gvn) -x"), Some("f")),
            (listed, Some("forceattrs -forceattrs-csv-path=-"), Some("f g")),
            ("-O2", None, None),
        ] {
            let words: Vec<_> = words.split('|').map(String::from).collect();
            let (passes, names) = read(&OptRun::from_words(&words)).unzip();
            assert_eq!(passes, definition.map(Passes::built_in));
            assert_eq!(names.flatten().map(|names| names.join(" ")).as_deref(), functions);
        }
    }
}
