//! A script that shows a failure with stock tools.

use std::sync::Arc;

use optgym_proto::Result;

use super::actions::Action;
use super::cursor::Cursor;
use super::front_end::clang_input_args;
use super::size::LLC_ARGS;
use super::{backend, script};
use crate::process::shell_line;
use crate::reduction::{self, Request};

/// Answers [`REPRODUCER`](crate::reduction::REPRODUCER). `named` gives the session's actions.
pub(super) fn script(
    cursor: &Cursor,
    request: &str,
    named: impl FnOnce(&str) -> Result<Arc<Action>>,
) -> Result<String> {
    let request = Request::parse(request)?;
    let tool = |name| shell_line([cursor.engine.toolchain().shown(name)]);
    let llc = format!("{} {}", tool("llc"), shell_line(LLC_ARGS));
    let mut lines = script::loading(cursor);
    if request.compare {
        // C++ headers have functions that exist only to be inlined.
        lines.push(match is_cxx(cursor) {
            true => format!("{} -passes=always-inline tuned.bc | {llc} -o unoptimised.o", tool("opt")),
            false => format!("{llc} tuned.bc -o unoptimised.o"),
        });
    }
    // The limit is the one that the session has, so that a hang ends in a failure too.
    let limit = format!("timeout --verbose {}", cursor.engine.settings.timeout.as_secs_f64());
    lines.push(script::pass_function(&format!("{limit} {}", tool("opt"))));
    let last = request.failing_action.as_deref().map(named).transpose()?;
    lines.extend(cursor.actions().chain(last.as_deref()).flat_map(script::passes));
    lines.push(format!("{} -S tuned.bc -o tuned.ll", tool("opt")));
    // Validation always has `llc` make the object.
    let generator = if request.compare { llc } else { backend::command_line(cursor) };
    lines.push(format!("{limit} {generator} tuned.bc -o tuned.o"));
    if request.compare {
        lines.extend(comparison(cursor, &tool("clang")));
    }
    Ok(lines.join("\n") + "\n")
}

/// IR does not say what language it came from, but its symbols do.
fn is_cxx(cursor: &Cursor) -> bool {
    let mentions = |symbol: &[u8]| cursor.input.bitcode.windows(symbol.len()).any(|window| window == symbol);
    [&b"_ZN"[..], b"_ZSt", b"_Znw", b"__cxa_", b"__gxx_"].into_iter().any(mentions)
        || cursor.input.languages.contains(&crate::sources::Language::Cxx)
}

/// Links and runs `unoptimised.o` and `tuned.o`, and compares what they do.
fn comparison(cursor: &Cursor, clang: &str) -> Vec<String> {
    let (input, bundle) = (&cursor.input, &cursor.input.bundle);
    let here = |path: &str| shell_line([format!("./{path}")]);
    let (mut lines, mut objects) = (vec!["top=$PWD".to_owned()], String::new());
    for (index, (unit, language)) in input.untuned().enumerate() {
        let (args, object) = (clang_input_args(bundle, unit, language), format!(" \"$top/other-{index}.o\""));
        lines.push(format!("(cd {} && {clang} {} -c -o{object})", here(&unit.directory), shell_line(args)));
        objects += &object;
    }
    let (folder, mode) =
        (here(&bundle.units[0].directory), if is_cxx(cursor) { " --driver-mode=g++" } else { "" });
    let flags = shell_line(bundle.link_flags.iter().map(String::as_str).chain(["-lm"]));
    let link =
        format!("(cd {folder} && {clang}{mode} \"$top/$1.o\"{objects} {flags} -o \"$top/$1.run/program\")");
    lines.extend(reduction::comparison(bundle, &link));
    lines
}
