//! LLVM's optimisation remarks on the last action.

use std::collections::BTreeMap;
use std::fmt::Write;

use optgym_proto::{Error, ErrorKind, Result};
use serde::Deserialize;

use crate::actions::{CANONICAL_OPT_ARGS, OptRun};
use crate::engine::back_end::among_files;
use crate::engine::cursor::Cursor;

#[derive(Deserialize)]
enum Document {
    Passed(Remark),
    Missed(Remark),
    Failure(Remark),
    #[serde(alias = "AnalysisFPCommute", alias = "AnalysisAliasing")]
    Analysis(Remark),
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Remark {
    pass: String,
    function: String,
    debug_loc: Option<Location>,
    #[serde(default)]
    args: Vec<Argument>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Location {
    line: u32,
}

/// One piece of a remark's sentence, under any key.
struct Argument(String);

impl<'de> Deserialize<'de> for Argument {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let pieces = BTreeMap::<String, yaml_serde::Value>::deserialize(deserializer)?.into_values();
        let text = |piece| match piece {
            yaml_serde::Value::String(text) => text,
            yaml_serde::Value::Number(number) => number.to_string(),
            _ => String::new(),
        };
        Ok(Self(pieces.map(text).collect()))
    }
}

/// Each function's remarks follow a line such as `<main>:`. One that repeats is given once, with its count.
pub(super) fn of_last_action(cursor: &mut Cursor) -> Result<String> {
    let runs = cursor.actions().last().map(|action| action.opt_runs()).unwrap_or_default();
    let mut before = cursor.fork();
    before.undo(1);
    let mut functions = BTreeMap::<_, Vec<(String, usize)>>::new();
    for document in record(&mut before, &runs)? {
        let (kind, Remark { pass, function, debug_loc, args }) = match document {
            Document::Passed(remark) => ("done", remark),
            Document::Missed(remark) | Document::Failure(remark) => ("missed", remark),
            Document::Analysis(remark) => ("note", remark),
        };
        let sentence = String::from_iter(args.into_iter().map(|piece| piece.0)).replace('\n', " ");
        let place = debug_loc.map(|at| format!(", line {}", at.line)).unwrap_or_default();
        let (line, lines) =
            (format!("{pass}, {kind}{place}: {sentence}"), functions.entry(function).or_default());
        match lines.iter_mut().rev().take(64).find(|(known, _)| *known == line) {
            Some((_, count)) => *count += 1,
            None => lines.push((line, 1)),
        }
    }
    let mut text = String::new();
    for (function, lines) in functions {
        let _ = writeln!(text, "<{function}>:");
        for (line, count) in lines {
            let _ = writeln!(
                text,
                "{line}{}",
                if count > 1 { format!(" ({count} times)") } else { String::new() }
            );
        }
    }
    Ok(text)
}

/// The C API has no remarks, so stock `opt` takes the action again.
fn record(before: &mut Cursor, runs: &[OptRun]) -> Result<Vec<Document>> {
    let (engine, mut documents) = (before.engine.clone(), Vec::new());
    let (scratch, opt) =
        among_files(&before.input, engine.toolchain().command("opt")?.args(CANONICAL_OPT_ARGS))?;
    let (module, remarks) = (scratch.write("module.bc", before.bitcode()?)?, scratch.path().join("remarks"));
    let opt =
        opt.arg(&module).arg("-o").arg(&module).arg(format!("-pass-remarks-output={}", remarks.display()));
    for run in runs.iter().filter(|run| run.profile.is_none()) {
        let list = scratch.write("list", run.stdin().unwrap_or_default())?;
        opt.clone().args(&run.args).stdin(list).timeout(engine.settings.timeout).once().run()?;
        let yaml = scratch.read(&remarks)?;
        for document in yaml_serde::Deserializer::from_slice(&yaml).filter(|_| !yaml.is_empty()) {
            let unreadable = |error| Error::new(ErrorKind::CommandFailed, format!("opt's remarks: {error}"));
            documents.push(Document::deserialize(document).map_err(unreadable)?);
        }
    }
    Ok(documents)
}
