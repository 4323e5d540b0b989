//! A script that shows a failure with stock tools.

use optgym_runtime::process::shell_line;
use optgym_runtime::reduction::{self, ReproducerRequest};

use super::script;
use crate::actions::Action;
use crate::codegen::{self, programs};
use crate::engine::cursor::Cursor;
use crate::engine::front_end::clang_input_args;

/// The script that reaches the state. `last` is the action that failed, if one did.
pub(super) fn script(cursor: &Cursor, request: &ReproducerRequest, last: Option<&Action>) -> String {
    let tool = |name| shell_line([cursor.engine.toolchain().shown(name)]);
    let generator = codegen::command_line(cursor);
    let mut lines = script::loading(cursor);
    if request.compare {
        // C++ headers have functions that exist only to be inlined.
        let prelude = cursor
            .prelude()
            .map(|prelude| shell_line(prelude.opt_runs().into_iter().flat_map(|run| run.args)));
        lines.push(match prelude.or_else(|| is_cxx(cursor).then(|| "-passes=always-inline".into())) {
            Some(passes) => format!("{} {passes} tuned.bc | {generator} - -o unoptimised.o", tool("opt")),
            None => format!("{generator} tuned.bc -o unoptimised.o"),
        });
    }
    // The limit is the one that the session has, so that a hang ends in a failure too.
    let limit = format!("timeout --verbose {}", cursor.engine.settings.timeout.as_secs_f64());
    lines.push(script::pass_function(&format!("{limit} {}", tool("opt"))));
    lines.extend(cursor.actions().chain(last).flat_map(|action| script::passes(cursor, action)));
    lines.push(format!("{} -S tuned.bc -o tuned.ll", tool("opt")));
    lines.push(format!("{limit} {generator} tuned.bc -o tuned.o"));
    if request.compare {
        lines.extend(comparison(cursor, &tool("clang")));
    }
    lines.join("\n") + "\n"
}

/// IR does not say what language it came from, but its symbols do.
fn is_cxx(cursor: &Cursor) -> bool {
    let mentions = |symbol: &[u8]| cursor.input.bitcode.windows(symbol.len()).any(|window| window == symbol);
    [&b"_ZN"[..], b"_ZSt", b"_Znw", b"__cxa_", b"__gxx_"].into_iter().any(mentions)
        || cursor.input.languages.contains(&optgym_runtime::sources::Language::Cxx)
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
    let flags = shell_line(programs::link_flags(input));
    let link =
        format!("(cd {folder} && {clang}{mode} \"$top/$1.o\"{objects} {flags} -o \"$top/$1.run/program\")");
    lines.extend(reduction::comparison(bundle, &link));
    lines
}
