//! A function's definition in the benchmark's sources. clang says where it is.

use std::ops::Range;

use optgym_proto::bundle::{Bundle, Unit};
use optgym_proto::{Error, Result, position_by_name};
use optgym_runtime::sources::{self, Language};
use serde::Deserialize;

use crate::actions::source_name;
use crate::engine::cursor::Cursor;
use crate::engine::front_end::clang_input_args;

/// A declaration in clang's dump of the syntax tree.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Declaration {
    mangled_name: Option<String>,
    #[serde(default)]
    loc: Location,
    #[serde(default)]
    range: Extent,
    #[serde(default)]
    inner: Vec<Child>,
}

#[derive(Deserialize)]
struct Child {
    #[serde(default)]
    kind: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Extent {
    begin: Location,
    end: Location,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Location {
    file: Option<String>,
    offset: Option<usize>,
    tok_len: usize,
    /// Where the macro is used, for a token that comes from one.
    expansion_loc: Option<Box<Location>>,
}

/// The sources that are tuned, one after another.
pub(crate) fn whole(cursor: &Cursor, bundle: &Bundle) -> Result<String> {
    let units: Vec<_> = tuned(cursor, bundle)?.collect();
    let text = |(unit, _): &(&Unit, _)| {
        let heading = if units.len() > 1 { format!("// {}\n", unit.source) } else { String::new() };
        heading + &String::from_utf8_lossy(sources::without_bom(sources::contents(bundle, unit)))
    };
    Ok(units.iter().map(text).collect::<Vec<_>>().join("\n"))
}

/// The definition of one function.
pub(crate) fn of_function(cursor: &Cursor, bundle: &Bundle, function: &str) -> Result<String> {
    let (path, range) = locate(cursor, bundle, &symbol(cursor, function)?)?;
    Ok(String::from_utf8_lossy(&bundle.files[&path][range]).into_owned() + "\n")
}

/// The bundle with `text` in the place of the definition of `function`, or else of the one that `text` defines.
pub(super) fn edited(cursor: &Cursor, bundle: &Bundle, function: &str, text: &str) -> Result<Bundle> {
    let text = text.trim_start_matches('\u{feff}');
    let symbol = if function.is_empty() { defined_by(cursor, text) } else { symbol(cursor, function) }?;
    let (path, range) = locate(cursor, bundle, &symbol)?;
    let (mut edited, file) = (bundle.clone(), &bundle.files[&path]);
    let file = [&file[..range.start], text.trim().as_bytes(), b"\n", &file[range.end..]].concat();
    edited.files.insert(path, file.into());
    // The text could include these, and the compiler's complaint would show them.
    for run in edited.run.take().into_iter().chain(std::mem::take(&mut edited.held_out)) {
        let inputs = run.inputs.into_values().chain(run.stdin);
        for data in inputs.chain(run.expected_outputs.into_values()).chain(run.expected_stdout) {
            edited.files.remove(&data);
        }
    }
    Ok(edited)
}

fn tuned<'a>(cursor: &'a Cursor, bundle: &'a Bundle) -> Result<impl Iterator<Item = (&'a Unit, Language)>> {
    let units = bundle.units.iter().zip(cursor.input.languages.iter().copied());
    let mut units = units
        .filter(|(unit, language)| !unit.fixed && matches!(language, Language::C | Language::Cxx))
        .peekable();
    units.peek().ok_or_else(|| Error::unsupported("the benchmark has no C or C++ source"))?;
    Ok(units)
}

/// The name as the source has it, with its scopes.
fn qualified_name(symbol: &str) -> String {
    let options = cpp_demangle::DemangleOptions::new().no_params().no_return_type();
    let demangled =
        cpp_demangle::Symbol::new(source_name(symbol)).ok().and_then(|it| it.demangle(&options).ok());
    let name = demangled.filter(|_| symbol.starts_with("_Z")).unwrap_or(source_name(symbol).into());
    name.replace("(anonymous namespace)::", "").split('[').next().unwrap_or_default().into()
}

fn is_called(symbol: &str, name: &str) -> bool {
    qualified_name(symbol).strip_suffix(name).is_some_and(|scope| scope.is_empty() || scope.ends_with("::"))
}

/// The symbol of a function that the benchmark came with, by that or by its name in the source.
fn symbol(cursor: &Cursor, function: &str) -> Result<String> {
    let all = cursor.restarted().functions()?;
    match &all.iter().filter(|symbol| is_called(symbol, function)).cloned().collect::<Vec<_>>()[..] {
        [only] => Ok(only.clone()),
        [] => position_by_name("function", function, all.iter()).map(|_| function.into()),
        _ if all.iter().any(|symbol| symbol == function) => Ok(function.into()),
        several => Err(Error::invalid(format!("{function} can be any of {}", several.join(", ")))),
    }
}

/// The one function of the benchmark that `text` names outside any braces, and before a bracket.
fn defined_by(cursor: &Cursor, text: &str) -> Result<String> {
    let (all, mut depth, mut found) = (cursor.restarted().functions()?, 0, Vec::new());
    for (at, mark) in text.match_indices(['{', '}', '(']) {
        depth += i32::from(mark == "{") - i32::from(mark == "}");
        let is_within = |c: char| c.is_alphanumeric() || "_:".contains(c);
        let name = text[..at].trim_end().rsplit(|c| !is_within(c)).next().unwrap_or_default();
        if mark == "(" && depth == 0 && !name.is_empty() {
            found.extend(all.iter().filter(|symbol| is_called(symbol, name)));
        }
    }
    found.dedup();
    match found[..] {
        [only] => Ok(only.clone()),
        _ => Err(Error::invalid(
            "give the function's name; the text must define one of the benchmark's functions",
        )),
    }
}

/// The file that defines a function, and the bytes that do.
fn locate(cursor: &Cursor, bundle: &Bundle, symbol: &str) -> Result<(String, Range<usize>)> {
    let (scratch, name) = (sources::unpack(bundle)?, qualified_name(symbol));
    let (last, mut found) = (name.rsplit("::").next().unwrap_or_default().as_bytes(), Vec::new());
    let mentions = |unit| sources::contents(bundle, unit).windows(last.len().max(1)).any(|word| word == last);
    for (unit, language) in tuned(cursor, bundle)?.filter(|(unit, _)| mentions(unit)) {
        let clang =
            cursor.engine.toolchain().command("clang")?.args(clang_input_args(bundle, unit, language));
        let clang = clang.args(["-fsyntax-only", "-w", "-Xclang", "-ast-dump=json", "-Xclang"]);
        let clang = clang.arg(format!("-ast-dump-filter={name}")).timeout(cursor.engine.settings.timeout);
        let dump = clang.within(&scratch).current_dir(sources::directory(&scratch, unit)).run()?.stdout;
        let declarations = serde_json::Deserializer::from_slice(&dump).into_iter::<Declaration>().flatten();
        let named = declarations.filter(|it| it.mangled_name.as_deref() == Some(source_name(symbol)));
        found.extend(named.filter_map(|declaration| declaration.definition(bundle, unit)));
    }
    found.dedup();
    match &found[..] {
        [only] => Ok(only.clone()),
        [] => Err(Error::unsupported(format!(
            "{name} has no plain definition in the sources, as when a macro or a template makes it; use its IR"
        ))),
        _ => Err(Error::unsupported(format!("several sources define a function called {name}; use its IR"))),
    }
}

impl Declaration {
    fn definition(self, bundle: &Bundle, unit: &Unit) -> Option<(String, Range<usize>)> {
        self.inner.iter().find(|child| matches!(&*child.kind, "CompoundStmt" | "CXXTryStmt"))?;
        let Extent { begin, end } = self.range;
        let mut file = unit.clone();
        file.source = self.loc.file?;
        let path = file.path()?;
        let range = begin.expansion_loc.map_or(begin.offset, |it| it.offset)?..end.offset? + end.tok_len;
        bundle.files.get(&path)?.get(range.clone()).map(|_| (path, range))
    }
}
