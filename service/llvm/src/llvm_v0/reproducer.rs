//! A script that shows a failure with stock tools.

use optgym_runtime::process::shell_line;
use optgym_runtime::reduction::ReproducerRequest;

use crate::actions::Action;
use crate::codegen::reproducer::{comparison, unoptimised};
use crate::codegen::{self, script};
use crate::engine::cursor::Cursor;

/// The script that reaches the state. `last` is the action that failed, if one did.
pub(super) fn script(cursor: &Cursor, request: &ReproducerRequest, last: Option<&Action>) -> String {
    let tool = |name| shell_line([cursor.engine.toolchain().shown(name)]);
    let generator = codegen::command_line(cursor);
    let mut lines = script::loading(cursor);
    if request.compare {
        lines.push(unoptimised(cursor));
    }
    // The limit is the one that the session has, so that a hang ends in a failure too.
    let limit = format!("timeout --verbose {}", cursor.engine.settings.timeout.as_secs_f64());
    lines.push(script::pass_function(&format!("{limit} {}", tool("opt"))));
    lines.extend(cursor.actions().chain(last).flat_map(|action| script::passes(cursor, action)));
    lines.push(format!("{} -S tuned.bc -o tuned.ll", tool("opt")));
    lines.push(format!("{limit} {generator} tuned.bc -o tuned.o"));
    if request.compare {
        lines.extend(comparison(cursor));
    }
    lines.join("\n") + "\n"
}
