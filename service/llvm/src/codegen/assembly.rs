//! A state's machine code, as text.

use optgym_proto::Result;
use optgym_runtime::process::Scratch;

use crate::engine::cursor::Cursor;

/// The very object that is measured, disassembled. Each function starts with a line such as `<main>:`.
pub(crate) fn disassembly(cursor: &mut Cursor) -> Result<String> {
    let (scratch, object, engine) = (Scratch::new()?, super::object(cursor)?, &cursor.engine);
    let objdump = engine.toolchain().command("llvm-objdump")?.args(["-dr", "--no-show-raw-insn"]);
    let objdump = objdump.arg(scratch.write("in.o", object)?).within(&scratch);
    let listing = objdump.timeout(engine.settings.timeout).run()?.stdout;
    let listing = String::from_utf8_lossy(&listing);
    let lines = listing.lines().skip_while(|line| !line.ends_with(">:"));
    Ok(lines.filter(|line| !line.starts_with("Disassembly of")).map(compact).collect())
}

/// Padding would take most of a reader's room.
fn compact(line: &str) -> String {
    match line.split_once(" <").filter(|_| line.ends_with(">:")) {
        Some((_, name)) => format!("<{name}\n"),
        None => {
            let words = line.split_whitespace().collect::<Vec<_>>().join(" ");
            let is_relocation = line.starts_with('\t');
            let relocation = words.split_once(' ').filter(|_| is_relocation).map(|(_, rest)| rest);
            relocation.map_or_else(|| format!("{words}\n"), |rest| format!("  {rest}\n"))
        }
    }
}
