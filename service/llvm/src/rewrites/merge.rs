//! Putting an agent's IR into a printed module.

use std::collections::HashSet;

use optgym_proto::{Error, Result, position_by_name};

use crate::ir::text::{self, Line, bare};

/// `module` with the definitions of `own` in the place of its own. What `own` repeats of it is left out, so that a
/// whole module may be handed back.
pub(super) fn merged(module: &str, own: &str) -> Result<String> {
    let own: Vec<_> = own.trim_start_matches('\u{feff}').lines().map(str::trim).collect();
    let defined = |line| if let Line::Define(header) = line { Some(bare(header.name)) } else { None };
    let given: Vec<_> = own.iter().map(|line| Line::of(line)).filter_map(defined).collect();
    let present: Vec<_> = text::lines(module).filter_map(defined).collect();
    let first =
        given.first().ok_or_else(|| Error::invalid("the IR has no line that starts with `define`"))?;
    if !given.iter().any(|name| present.contains(name)) {
        position_by_name("function", first, present.iter())?;
    }

    let is_named = |line: &&str| matches!(Line::of(line), Line::Named(..) | Line::Assembly(_));
    let named: HashSet<_> = module.lines().filter(is_named).collect();
    let function =
        |line| if let Line::Declare(header) = line { Some(bare(header.name)) } else { defined(line) };
    let functions: HashSet<_> = text::lines(module).filter_map(function).collect();
    let is_new = |line: &&str| match Line::of(line) {
        Line::Declare(header) => !functions.contains(bare(header.name)),
        Line::Target(..) => false,
        _ => !named.contains(line) && !line.starts_with("source_filename"),
    };
    let mut new = Some(own.iter().copied().filter(is_new));

    let (mut lines, mut is_replaced) = (Vec::new(), false);
    for line in module.lines() {
        if defined(Line::of(line)).is_some_and(|name| given.contains(&name)) {
            is_replaced = true;
            lines.extend(new.take().into_iter().flatten());
        }
        lines.extend((!is_replaced).then_some(line));
        is_replaced &= line != "}";
    }
    Ok(lines.join("\n") + "\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    const MODULE: &str =
        "target triple = \"x\"\n@g = global i32 0\ndefine void @f() {\nret void\n}\ndeclare void @h()\n";

    #[test]
    fn a_definition_replaces_its_namesake_and_a_whole_module_replaces_nothing_else() {
        assert_eq!(merged(MODULE, MODULE).unwrap(), MODULE);
        let own = "\u{feff}  declare void @h()\r\n  define void @f() { unreachable }\r\n";
        assert_eq!(merged(MODULE, own).unwrap(), MODULE.replace("{\nret void\n}", "{ unreachable }"));
        for (own, why) in [("int f;", "no line"), ("define void @k() {\n}", "the choices are f")] {
            assert!(merged(MODULE, own).unwrap_err().message().contains(why), "{own}");
        }
    }
}
