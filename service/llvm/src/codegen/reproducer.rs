//! The part of a reproducer that shows a wrong program, beside the unoptimised one.

use optgym_runtime::process::shell_line;
use optgym_runtime::reduction;

use super::programs;
use crate::engine::cursor::Cursor;
use crate::engine::front_end::clang_input_args;

/// The command that makes `unoptimised.o` of the module as it was loaded, which is in `tuned.bc`.
pub(crate) fn unoptimised(cursor: &Cursor) -> String {
    let (opt, generator) =
        (shell_line([cursor.engine.toolchain().shown("opt")]), super::command_line(cursor));
    // C++ headers have functions that exist only to be inlined.
    let prelude =
        cursor.prelude().map(|prelude| shell_line(prelude.opt_runs().into_iter().flat_map(|run| run.args)));
    match prelude.or_else(|| is_cxx(cursor).then(|| "-passes=always-inline".into())) {
        Some(passes) => format!("{opt} {passes} tuned.bc | {generator} - -o unoptimised.o"),
        None => format!("{generator} tuned.bc -o unoptimised.o"),
    }
}

/// IR does not say what language it came from, but its symbols do.
fn is_cxx(cursor: &Cursor) -> bool {
    let mentions = |symbol: &[u8]| cursor.input.bitcode.windows(symbol.len()).any(|window| window == symbol);
    [&b"_ZN"[..], b"_ZSt", b"_Znw", b"__cxa_", b"__gxx_"].into_iter().any(mentions)
        || cursor.input.languages.contains(&optgym_runtime::sources::Language::Cxx)
}

/// Links and runs `unoptimised.o` and `tuned.o`, and compares what they do.
pub(crate) fn comparison(cursor: &Cursor) -> Vec<String> {
    let clang = shell_line([cursor.engine.toolchain().shown("clang")]);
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
