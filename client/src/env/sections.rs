//! The functions in a compiler's text: LLVM's IR, assembly, RTL, or any listing with lines such as `<main>:`.

use optgym_proto::{Error, Result, position_by_name};

/// What tells that a function has ended.
#[derive(Clone, Copy)]
enum End {
    /// A line that is only a closing brace.
    Brace,
    /// The assembler's `.size`.
    Size,
    NextFunction,
}

fn start(line: &str) -> Option<(&str, End)> {
    let line = line.trim_end();
    if let Some(header) = line.strip_prefix("define ") {
        let name = header.split_once('@')?.1;
        let name = name.strip_prefix('"').map_or(name.split('(').next(), |quoted| quoted.split('"').next());
        Some((name?, End::Brace))
    } else if let Some(operands) = line.trim_start().strip_prefix(".type") {
        let (name, kind) = operands.split_once(',')?;
        kind.ends_with("function").then_some((name.trim(), End::Size))
    } else if let Some(heading) = line.strip_prefix(";; Function ") {
        Some((heading.split_once(", funcdef_no")?.0.rsplit('(').next()?, End::NextFunction))
    } else {
        Some((line.strip_prefix('<')?.strip_suffix(">:")?, End::NextFunction))
    }
}

/// Each function's name and text, in order, and then all that is outside them.
pub(super) fn split(text: &str) -> (Vec<(&str, &str)>, String) {
    let (mut functions, mut outside) = (Vec::new(), String::new());
    let (mut open, mut at) = (None, 0);
    for line in text.split_inclusive('\n') {
        if let Some((name, end)) = start(line) {
            functions.extend(open.replace((name, end, at)).map(|(name, _, from)| (name, &text[from..at])));
        }
        at += line.len();
        outside.extend(open.is_none().then_some(line));
        let has_ended = |&mut (_, end, _): &mut _| match end {
            End::Brace => line.trim_end() == "}",
            End::Size => line.trim_start().starts_with(".size"),
            End::NextFunction => at == text.len(),
        };
        functions.extend(open.take_if(has_ended).map(|(name, _, from)| (name, &text[from..at])));
    }
    (functions, outside)
}

/// The position of `function` among symbols. A name from C++ or Rust source will do, where only one has it.
pub(super) fn position(function: &str, symbols: &[&str]) -> Result<usize> {
    let options = cpp_demangle::DemangleOptions::new().no_params().no_return_type();
    let is_it = |symbol: &str| {
        let rust = rustc_demangle::try_demangle(symbol).ok().map(|name| format!("{name:#}"));
        let name = rust.or_else(|| cpp_demangle::Symbol::new(symbol).ok()?.demangle(&options).ok());
        let scope = name.as_deref().and_then(|name| name.split('[').next()?.strip_suffix(function));
        symbol.starts_with('_') && scope.is_some_and(|scope| scope.is_empty() || scope.ends_with("::"))
    };
    position_by_name("function", function, symbols.iter()).or_else(|unknown| {
        match &(0..symbols.len()).filter(|&at| is_it(symbols[at])).collect::<Vec<_>>()[..] {
            [] => Err(unknown),
            [only] => Ok(*only),
            several => {
                let names: Vec<_> = several.iter().map(|&at| symbols[at]).collect();
                Err(Error::invalid(format!("{function} can be any of {}", names.join(", "))))
            }
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_kind_of_text_comes_apart() {
        for (before, first, second, after) in [
            ("@x = 1\n", "define i8 @f(ptr @h) {\n  ret\n}\n", "define void @\"g\"() {\n}\n", "!0 = 1\n"),
            (
                ".text\n",
                "\t.type\tf, @function\nf:\n\t.size\tf, .-f\n",
                ".type g, %function\n.size g, 1\n",
                ".ident\n",
            ),
            (
                "\n",
                ";; Function f (f, funcdef_no=0)\n(insn)\n",
                ";; Function a::operator() (g, funcdef_no=1)\n",
                "",
            ),
            ("", "<f>:\n0: ret\n\n", "<g>:\n1: call <f>\n", ""),
        ] {
            let text = [before, first, second, after].concat();
            assert_eq!(split(&text), (vec![("f", first), ("g", second)], [before, after].concat()));
        }
    }

    #[test]
    fn a_name_from_the_source_finds_its_symbol() {
        let symbols = ["main", "_ZN1a3addEi", "_ZN1a3subEi", "_ZN1b3subEi"];
        assert_eq!(["main", "add", "b::sub"].map(|name| position(name, &symbols)), [Ok(0), Ok(1), Ok(3)]);
        assert!(position("sub", &symbols).unwrap_err().message().contains("any of"));
        assert!(position("dd", &symbols).unwrap_err().message().contains("unknown function"));
    }
}
