//! The shell commands that reach a state with stock tools.

use optgym_runtime::process::shell_line;
use optgym_runtime::sources::{self, Language};

use crate::actions::{Action, CANONICAL_OPT_ARGS, LOADING_ARGS, OptRun, PROFILE_FILE};
use crate::engine::back_end::assembling_unit;
use crate::engine::cursor::Cursor;
use crate::engine::front_end::{BITCODE_ARGS, clang_input_args};

/// In the place of [`LOADING_ARGS`], for IR from `-O0`.
const REMOVING_OPTNONE: [&str; 2] = ["-passes=forceattrs", "-force-remove-attribute=optnone"];

/// The commands run in the folder that holds the benchmark's files, and leave `tuned.bc` and `tuned.o` there.
pub(crate) fn reproduction(cursor: &Cursor) -> String {
    let mut lines = vec![pass_function(&shell_line([cursor.engine.toolchain().shown("opt")]))];
    lines.extend(cursor.actions().flat_map(|action| passes(cursor, action)));
    lines.push(format!("{} tuned.bc -o tuned.o", super::command_line(cursor)));
    after_loading(cursor, lines)
}

/// A script that loads the module, and then has `rest` make `tuned.o` of it.
pub(crate) fn after_loading(cursor: &Cursor, rest: Vec<String>) -> String {
    let mut lines = [loading(cursor), rest].concat();
    // `opt` too assembles what is outside functions, and looks for files only where it runs.
    if let Some(unit) = assembling_unit(&cursor.input).filter(|unit| !unit.directory.is_empty()) {
        let (folder, loaded) = (shell_line([format!("./{}", unit.directory)]), loading(cursor).len() - 1);
        lines.insert(loaded, format!("top=$PWD; mv tuned.bc {folder}; cd {folder}"));
        lines.push("mv tuned.bc tuned.o \"$top\"; cd \"$top\"".into());
    }
    lines.join("\n") + "\n"
}

/// Defines the shell function that [`passes`] call.
pub(crate) fn pass_function(opt: &str) -> String {
    format!("pass() {{ {opt} {} \"$@\" tuned.bc -o tuned.bc; }}", shell_line(CANONICAL_OPT_ARGS))
}

pub(crate) fn passes(cursor: &Cursor, action: &Action) -> Vec<String> {
    let printed = |text: &str| format!("printf '%s\\n' {}", shell_line(text.lines()));
    let line = |run: OptRun| {
        let pass = format!("pass {}", shell_line(&run.args));
        match (run.stdin(), &run.profile) {
            (Some(input), _) => format!("{} | {pass}", printed(&input)),
            (None, Some(profile)) => format!(
                "{} > tuned.proftext\n{} merge tuned.proftext -o tuned.profdata\n{pass} {PROFILE_FILE}tuned.profdata",
                printed(profile),
                shell_line([cursor.engine.toolchain().shown("llvm-profdata")])
            ),
            (None, None) => pass,
        }
    };
    let opt = shell_line([cursor.engine.toolchain().shown("opt")]);
    let loading = |module: &String| {
        format!("printf %s {} | {opt} {} -o tuned.bc", shell_line([module]), CANONICAL_OPT_ARGS[1])
    };
    action.module.iter().map(loading).chain(action.opt_runs().into_iter().map(line)).collect()
}

/// The commands that leave the module as it was loaded in `tuned.bc`.
pub(crate) fn loading(cursor: &Cursor) -> Vec<String> {
    let tool = |name| shell_line([cursor.engine.toolchain().shown(name)]);
    let (input, opt) = (&cursor.input, tool("opt"));
    let units = input.bundle.units.iter().zip(&input.languages);
    let tuned: Vec<_> =
        units.filter(|(unit, language)| !unit.fixed && **language != Language::Assembly).collect();

    let (mut lines, mut modules) = (Vec::new(), Vec::new());
    for (index, &(unit, &language)) in tuned.iter().enumerate() {
        if matches!(language, Language::IrText | Language::Bitcode) {
            modules.push(format!("./{}", unit.path().unwrap_or_else(|| sources::argument(unit))));
            continue;
        }
        let module = if tuned.len() == 1 { "tuned.bc".to_owned() } else { format!("tuned-{index}.bc") };
        let args = shell_line(clang_input_args(&input.bundle, unit, language));
        let clang = format!("{} {args} {}", tool("clang"), shell_line(BITCODE_ARGS));
        lines.push(match unit.directory.as_str() {
            "" => format!("{clang} -o {module}"),
            directory => {
                format!("(cd {} && {clang} -o -) > {module}", shell_line([format!("./{directory}")]))
            }
        });
        modules.push(module);
    }
    if modules.len() > 1 {
        lines.push(format!("{} {} -o tuned.bc", tool("llvm-link"), shell_line(&modules)));
        modules = vec!["tuned.bc".to_owned()];
    }
    // Textual IR cannot be read without its value names, so the first run keeps them.
    let first = if input.traits.is_optimised_build { &LOADING_ARGS[..] } else { &REMOVING_OPTNONE }.join(" ");
    lines.push(format!("{opt} {} {first} {} -o tuned.bc", CANONICAL_OPT_ARGS[1], shell_line(&modules)));
    lines
}
