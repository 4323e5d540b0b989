//! Holding a state's object to the contract of the stock one.

use std::collections::BTreeSet;

use optgym_proto::bundle::Profile;
use optgym_proto::{Error, ErrorKind, Result, Value, Verdict};
use optgym_runtime::execution::brief;
use optgym_runtime::execution::contract::{Breaches, Definition, Symbols, is_in_run_time_library};
use optgym_runtime::process::{Scratch, kills};

use super::pieces;
use crate::actions::Action;
use crate::engine::command;
use crate::engine::cursor::Cursor;
use crate::toolchain::Toolchain;
use crate::worker::protocol::WorkerRequest;

pub(crate) const NEW_SYMBOLS: &str = "NewSymbols";
pub(crate) const NEW_SYMBOLS_QUICK: &str = "NewSymbolsQuick";
pub(crate) const UNDEFINED_SYMBOLS_QUICK: &str = "UndefinedSymbolsQuick";

pub(crate) fn compare(toolchain: &Toolchain, stock: &[u8], tuned: &[u8]) -> Result<Breaches> {
    Ok(symbols(toolchain, tuned)?.against(&symbols(toolchain, stock)?))
}

/// Of an object that is not ELF, `llvm-nm` tells the names and the bindings.
fn symbols(toolchain: &Toolchain, object: &[u8]) -> Result<Symbols> {
    if let Some(symbols) = Symbols::of_elf(object) {
        return Ok(symbols);
    }
    let (scratch, mut symbols) = (Scratch::new()?, Symbols::default());
    let nm = toolchain.command("llvm-nm")?.args(["--just-symbol-name", "--extern-only"]);
    let nm = nm.arg(scratch.write("in.o", object)?).within(&scratch);
    let list = |flags: &[&str]| -> Result<BTreeSet<String>> {
        Ok(String::from_utf8_lossy(&nm.clone().args(flags).run()?.stdout).lines().map(String::from).collect())
    };
    let strong = list(&["--no-weak"])?;
    symbols.undefined = &list(&["--undefined-only"])? & &strong;
    for name in list(&["--defined-only"])? {
        let is_optional = !strong.contains(&name);
        let properties = if is_optional { "weak" } else { "global" }.into();
        symbols.defined.insert(name, Definition { properties, is_optional });
    }
    Ok(symbols)
}

/// The same benchmark after the stock pipeline of a level such as `Oz`. At the benchmark's own level, a module
/// that has a command has that command's object.
pub(crate) fn stock(cursor: &Cursor, level: &str) -> Result<Cursor> {
    let mut stock = cursor.restarted();
    stock.apply(&Action::pipeline(&format!("default<{level}>"), cursor.runner))?;
    let Cursor { engine, input, .. } = cursor;
    if let Some(unit) = command::unit(&input.bundle).filter(|_| level == input.stock_level()) {
        let object =
            engine.file(input.key.then("own object"), || command::object(engine, &input.bundle, unit));
        let object = object.map_err(|error| error.context("the module's own command"))?;
        stock.apply(&Action::compiled(object.into()))?;
    }
    Ok(stock)
}

/// Whether C++ promises that the symbol is defined, so that a call may stay which the stock compiler inlines.
pub(crate) fn is_promised(symbol: &str) -> bool {
    symbol.starts_with("_Z")
}

/// Whether the state compiles, and defines what the stock object defines.
pub(crate) fn verdict(cursor: &mut Cursor) -> Result<Verdict> {
    let verdict = cursor.cached(if cursor.is_guarded { "contract" } else { "raw contract" }, |cursor| {
        let level = cursor.input.stock_level();
        let stock = match stock(cursor, level).and_then(|mut stock| super::object(&mut stock)) {
            Ok(object) => object,
            Err(error) if is_lasting(&error) => {
                return Ok(Verdict::NotRun(format!("there is no stock object: {}", brief(&error))).into());
            }
            Err(error) => return Err(error),
        };
        let verdict = match super::object(cursor) {
            Ok(tuned) => {
                let breach = compare(cursor.engine.toolchain(), &stock, &tuned)?.changed.into_iter().next();
                breach.map_or(Verdict::Passed, Verdict::Failed)
            }
            Err(error) if is_lasting(&error) => {
                // Raw actions leave the lowering to whoever compiles their IR.
                let may_be_unfinished = !cursor.is_guarded && cursor.input.traits.lowering.is_some();
                let why = format!("it does not compile: {}", brief(&error));
                if may_be_unfinished { Verdict::NotRun(why) } else { Verdict::Failed(why) }
            }
            Err(error) => return Err(error),
        };
        Ok(verdict.into())
    });
    verdict?.try_into()
}

/// Whether an error is a fact about the benchmark and the tools, such as a target that they lack.
fn is_lasting(error: &Error) -> bool {
    use ErrorKind::*;
    matches!(error.kind(), CommandFailed | Crashed | ToolMissing | Unsupported) && !kills::was_killed(error)
}

/// The symbols that the state's object needs and the stock one does not.
pub(crate) fn new_symbols(cursor: &mut Cursor) -> Result<Value> {
    beyond_stock(cursor, |cursor| {
        cursor.names("undefined symbols", |cursor| {
            let object = super::known_object(cursor).map_or_else(|| pieces::object(cursor), Ok)?;
            undefined_symbols(cursor.engine.toolchain(), &object)
        })
    })
}

/// Those that an object needs, apart from the compiler's run-time library.
pub(super) fn undefined_symbols(toolchain: &Toolchain, object: &[u8]) -> Result<Vec<String>> {
    let undefined = symbols(toolchain, object)?.undefined.into_iter();
    Ok(undefined.filter(|name| !is_in_run_time_library(name)).collect())
}

/// The same from the IR alone, which does not show where the code generator will call `memcpy` and its like.
pub(crate) fn new_symbols_quick(cursor: &mut Cursor) -> Result<Value> {
    beyond_stock(cursor, undefined_symbols_quick)
}

pub(crate) fn undefined_symbols_quick(cursor: &mut Cursor) -> Result<Vec<String>> {
    cursor.names(UNDEFINED_SYMBOLS_QUICK, |cursor| match cursor.ask(WorkerRequest::UsedDeclarations) {
        Err(error) if error.kind() == ErrorKind::Unsupported => Ok(Vec::new()),
        names => Ok(names?.into_iter().filter(|name| !is_in_run_time_library(name)).collect()),
    })
}

fn beyond_stock(cursor: &mut Cursor, needs: fn(&mut Cursor) -> Result<Vec<String>>) -> Result<Value> {
    let of_stock = |cursor: &Cursor, level| needs(&mut stock(cursor, level)?).map(BTreeSet::from_iter);
    let allowed = match of_stock(cursor, "Oz") {
        // With no object to link, there is no link to break.
        Err(error) if is_lasting(&error) => return Ok(Vec::<String>::new().into()),
        allowed => allowed?,
    };
    let mut new = needs(cursor)?;
    new.retain(|name| !allowed.contains(name));
    // Code that is prepared for speed is measured against both levels.
    if !new.is_empty() && cursor.input.bundle.profile == Profile::Speed {
        let allowed = of_stock(cursor, "O3")?;
        new.retain(|name| !allowed.contains(name));
    }
    Ok(new.into())
}
