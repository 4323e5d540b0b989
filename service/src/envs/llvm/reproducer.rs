//! A script that shows a failure with stock tools.

use std::sync::Arc;

use optgym_proto::bundle::Run;
use optgym_proto::{Error, Result};

use super::actions::Action;
use super::cursor::Cursor;
use super::input::clang_input_args;
use super::size::LLC_ARGS;
use super::{backend, script};
use crate::process::shell_line;
use crate::reduction::Request;

/// The seconds that a program may run, unless its benchmark says.
const RUN_SECONDS: f64 = 60.0;

/// Answers [`REPRODUCER`](crate::reduction::REPRODUCER). `named` gives the session's actions.
pub(super) fn script(
    cursor: &Cursor,
    request: &str,
    named: impl FnOnce(&str) -> Result<Arc<Action>>,
) -> Result<String> {
    let request: Request = serde_json::from_str(request)
        .map_err(|error| Error::invalid(format!("not a request for a reproducer: {error}")))?;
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
    let (input, no_input) = (&cursor.input, Run::default());
    let (bundle, run) = (&input.bundle, input.bundle.run.as_ref().unwrap_or(&no_input));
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
    lines.push("try() {".into());
    lines.push("  rm -rf \"$1.run\" && mkdir -p \"$1.run/work\"".into());
    lines.push(format!(
        "  (cd {folder} && {clang}{mode} \"$top/$1.o\"{objects} {flags} -o \"$top/$1.run/program\")"
    ));
    let in_work = |path: &str| format!("\"$1.run\"/work/{}", shell_line([path]));
    for path in run.inputs.keys().chain(&run.outputs).filter_map(|path| Some(path.rsplit_once('/')?.0)) {
        lines.push(format!("  mkdir -p {}", in_work(path)));
    }
    lines
        .extend(run.inputs.iter().map(|(path, bundled)| format!("  cp {} {}", here(bundled), in_work(path))));
    let (seconds, stdin) = (run.timeout_seconds.unwrap_or(RUN_SECONDS), run.stdin.as_deref().map(here));
    lines.push("  status=0".into());
    lines.push(format!(
        "  (cd \"$1.run/work\" && timeout {seconds} {}) < {} > \"$1.out\" || status=$?",
        shell_line(["../program"].into_iter().chain(run.args.iter().map(String::as_str))),
        stdin.as_deref().unwrap_or("/dev/null")
    ));
    if run.prints_time {
        lines.push("  sed -i '$d' \"$1.out\"".into());
    }
    lines.push("  echo \"exit status $status\" >> \"$1.out\"".into());
    lines.extend(["}", "try unoptimised", "try tuned", "diff unoptimised.out tuned.out"].map(String::from));
    if !run.outputs.is_empty() {
        lines.push("diff -r unoptimised.run/work tuned.run/work".into());
    }
    lines
}
