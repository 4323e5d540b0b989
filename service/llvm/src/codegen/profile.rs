//! The compiler's own profile of a state: counts from one run of the benchmark, with that state instrumented.

use std::sync::Arc;

use optgym_proto::{Error, ErrorKind, Result};
use optgym_runtime::process::Scratch;

use super::programs::{Programs, RAW_PROFILE, Variant};
use crate::actions::{Action, OptRun};
use crate::engine::cursor::Cursor;

const INSTRUMENTING: &str = "pgo-instr-gen,instrprof";
const USING: &str = "-passes=pgo-instr-use,pgo-icall-prom";
const BEFORE_COUNTS: &str = "# Counter Values:";

/// Marks a module with the counts of a profile in LLVM's text format. With no text, it has yet to be [`completed`].
pub(crate) fn action(profile: String) -> Arc<Action> {
    Action::profiled(OptRun { profile: Some(profile), ..OptRun::new([USING]) })
}

/// `wanted`, with the profile of the cursor's state if it needs that.
pub(crate) fn completed(
    programs: &Programs,
    cursor: &mut Cursor,
    wanted: Arc<Action>,
) -> Result<Arc<Action>> {
    if !wanted.lacks_profile() {
        return Ok(wanted);
    }
    let mut lines = cursor.with_code(|cursor| lines(programs, cursor))?;
    lines.retain(|line| !line.is_empty() && !line.starts_with('#'));
    Ok(if lines.is_empty() {
        Action::pipeline("no-op-module", cursor.runner)
    } else {
        action(lines.join("\n"))
    })
}

/// The sum of each function's counters, which grows with its share of the time.
pub(crate) fn counts(programs: &Programs, cursor: &mut Cursor) -> Result<Vec<(String, i64)>> {
    let of_record = |record: &[String]| {
        // A static function's name follows that of its file.
        let name = record.iter().find(|line| !line.starts_with(['#', ':']))?.rsplit(';').next()?;
        let counts = record.iter().skip_while(|line| *line != BEFORE_COUNTS).skip(1);
        Some((
            name.to_owned(),
            counts.map_while(|line| line.parse::<i64>().ok()).fold(0, i64::saturating_add),
        ))
    };
    Ok(lines(programs, cursor)?.split(String::is_empty).filter_map(of_record).collect())
}

fn lines(programs: &Programs, cursor: &mut Cursor) -> Result<Vec<String>> {
    // Whether a program may run is up to each service, and the cache is shared.
    programs.runnable(&mut cursor.restarted())?;
    cursor.names("profile", |cursor| {
        let (mut counting, engine) = (cursor.fork(), cursor.engine.clone());
        let merge = engine.toolchain().command("llvm-profdata").map_err(|e| e.with_kind(ErrorKind::Unsupported))?;
        counting.apply(&Action::pipeline(INSTRUMENTING, cursor.runner))?;
        let program = programs.variant(&mut counting, Variant::Counting).map_err(|error| match error.kind() {
            ErrorKind::CommandFailed => error.with_kind(ErrorKind::Unsupported).context(format!(
                "a profile needs clang's run-time library, which Debian and Ubuntu have in libclang-rt-{}-dev",
                engine.toolchain().major
            )),
            _ => error,
        })?;
        let lost = || Error::unsupported("the program wrote no profile; it must end normally, in the folder that it starts in");
        let raw = program.run(program.timeout())?.files.remove(RAW_PROFILE).flatten().filter(|raw| !raw.is_empty());
        let scratch = Scratch::new()?;
        let merge = merge.args(["merge", "--text", "-o", "text"]).arg(scratch.write("raw", raw.ok_or_else(lost)?)?);
        merge.within(&scratch).timeout(engine.settings.timeout).run()?;
        Ok(String::from_utf8_lossy(&scratch.read("text")?).lines().map(String::from).collect())
    })
}
