//! Guarding the runs of `opt` that a recipe holds, where they were recorded with no pins.

use optgym_proto::{Options, Program, Result};
use optgym_runtime::options::OptionReader;

use crate::actions::tiers;
use crate::actions::{Action, LIST_ON_INPUT, Passes, Runner, UNVERIFIED, split_input};
use crate::engine::cursor::Cursor;
use crate::engine::guard::take;
use crate::engine::input::{Input, Overrides};
use crate::engine::{Engine, Settings};
use crate::toolchain::{Need, Toolchain};

pub(super) struct Guarded {
    pub runs: Vec<Vec<String>>,
    /// The names of the experimental actions that were dropped.
    pub left_out: Vec<String>,
}

/// Reads the actions back from `runs`, and takes them again on the front end's `bitcode`, as `Optimize` does now.
pub(super) fn guard(
    toolchain: &Toolchain,
    bitcode: &[u8],
    runs: &[Vec<String>],
    keep_experimental: bool,
) -> Result<Guarded> {
    let options = Options::from([("llvm".into(), toolchain.prefix.to_string_lossy().into_owned())]);
    let engine = Engine::shared(Settings::read_for(Need::Tools, &mut OptionReader::new(&options))?)?;
    let overrides = Overrides { is_from_source: true, ..Overrides::default() };
    let input = Input::load(&engine, &Program::new("recipe.bc", bitcode.to_vec()), &overrides)?;
    let mut cursor = Cursor::new(engine.clone(), input);
    cursor.is_guarded = true;

    let (mut runs, mut left_out) = (runs.iter(), Vec::new());
    while let Some(args) = runs.next() {
        let Some((passes, mut functions)) = read(args) else {
            let action = Action::opt(&optgym_runtime::process::shell_line(args))?;
            take(&mut cursor, &action, None)?;
            continue;
        };
        if functions.is_some() && passes.options != [LIST_ON_INPUT] {
            // The run that takes the marks off again.
            runs.next();
        }
        let definition = [std::slice::from_ref(&passes.pipeline), &passes.options].concat().join(" ");
        let catalog = engine.catalog()?;
        let built_in =
            catalog.optimize.iter().chain(&catalog.passes_all).find(|(_, known)| *known == definition);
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
fn read(args: &[String]) -> Option<(Passes, Option<Vec<String>>)> {
    let (args, list) = split_input(args);
    let (pipeline, options) = args.split_first()?;
    let pipeline = pipeline.strip_prefix("-passes=")?;
    let passes = |pipeline: &str, options| Passes { pipeline: pipeline.into(), options };
    if let Some(list) = list {
        let names = list.lines().filter_map(|line| line.strip_suffix(",frame-pointer=all"));
        return Some((passes(pipeline, options.to_vec()), Some(names.map(String::from).collect())));
    }
    let is_limited = options.ends_with(&UNVERIFIED.map(String::from));
    let Some(pipeline) = pipeline.strip_prefix("forceattrs,").filter(|_| is_limited) else {
        return Some((passes(pipeline, options.to_vec()), None));
    };
    let (marks, options): (Vec<_>, Vec<_>) = options[..options.len() - UNVERIFIED.len()]
        .iter()
        .cloned()
        .partition(|option| option.starts_with("-force-"));
    let names = marks.iter().filter_map(|mark| Some(mark.split_once('=')?.1.split_once(':')?.0.to_owned()));
    Some((passes(pipeline, options), Some(names.collect())))
}
