//! The shell commands with which stock tools take an episode's decisions.

use optgym_proto::Result;
use optgym_runtime::process::shell_line;
use optgym_runtime::reduction::ReproducerRequest;

use super::subject::{PIPELINE, Subject};
use crate::advisor::{Advisor, Tool};
use crate::codegen::{self, reproducer, script};
use crate::engine::command;

const BASE: &str = "tuned-advice";

/// Writes the file of answers. LLVM waits for ever at the end of one that is too short, as it is for edited code, so
/// zeros follow them.
fn advice(answers: &[u8]) -> Vec<String> {
    let octal: String = answers.iter().map(|answer| format!(" {answer:o}")).collect();
    vec![
        format!(r#"for answer in{octal}; do printf "\\$answer\0\0\0\0\0\0\0"; done > {BASE}.in"#),
        format!("truncate -s +8M {BASE}.in"),
    ]
}

/// The commands run in the folder that holds the benchmark's files, and leave `tuned.o` there.
pub(super) fn reproduction(subject: &Subject, answers: &[u8]) -> Result<String> {
    let (stock, options) = (subject.stock()?, subject.advisor.options(BASE));
    let tool = |name| shell_line([stock.engine.toolchain().shown(name)]);
    let limited =
        |line: String| format!("timeout --verbose {} {line}", stock.engine.settings.timeout.as_secs_f64());
    let (mut lines, generator) = (advice(answers), codegen::command_line(&stock));
    if let Some(unit) = subject.command() {
        let args = [command::arguments(unit, "-emit-obj"), Tool::Clang.spell(options)].concat();
        lines.push(limited(format!("{} {} -o tuned.o", tool("clang"), shell_line(args))));
    } else if subject.advisor == Advisor::Inlining {
        lines.push(script::pass_function(&limited(tool("opt"))));
        lines.push(format!("pass {}", shell_line([PIPELINE.to_owned()].into_iter().chain(options))));
        lines.push(format!("{generator} tuned.bc -o tuned.o"));
    } else {
        let tool_kind = if stock.input.backend.is_some() { Tool::Clang } else { Tool::Llvm };
        lines.push(script::pass_function(&tool("opt")));
        lines.extend(stock.actions().flat_map(|action| script::passes(&stock, action)));
        lines.push(limited(format!(
            "{generator} tuned.bc {} -o tuned.o",
            shell_line(tool_kind.spell(options))
        )));
    }
    lines.push(format!("rm {BASE}.in {BASE}.out"));
    Ok(if subject.command().is_some() {
        lines.join("\n") + "\n"
    } else {
        script::after_loading(&stock, lines)
    })
}

/// The same, and the comparison with the unoptimised program if that is asked for.
pub(super) fn reproducer(subject: &Subject, answers: &[u8], request: &ReproducerRequest) -> Result<String> {
    let (mut start, mut lines) = (subject.start(), Vec::new());
    start.is_guarded = true;
    if request.compare {
        lines.extend(script::loading(&start).into_iter().chain([reproducer::unoptimised(&start)]));
    }
    lines.push(reproduction(subject, answers)?.trim_end().to_owned());
    if request.compare {
        lines.extend(reproducer::comparison(&start));
    }
    Ok(lines.join("\n") + "\n")
}
