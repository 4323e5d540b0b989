//! Integer arithmetic over a kernel's tunables, as in `global = ["N / TILE"]`. It follows C.

use std::collections::BTreeMap;

use optgym_proto::{Error, Result};
use serde::{Deserialize, Serialize};

/// The value of each name.
pub type Variables = BTreeMap<String, i64>;

/// The parser recurses, so this bounds its depth too.
const MAX_LEN: usize = 400;

/// From the loosest to the tightest.
const OPERATORS: [&[&str]; 6] =
    [&["||"], &["&&"], &["==", "!="], &["<=", ">=", "<", ">"], &["+", "-"], &["*", "/", "%"]];

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(untagged, expecting = "expected a whole number, or an expression in quotes")]
pub enum Expression {
    Number(i64),
    Text(String),
}

impl From<usize> for Expression {
    fn from(number: usize) -> Self {
        Self::Number(number.try_into().unwrap_or(i64::MAX))
    }
}

impl std::fmt::Display for Expression {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Number(number) => number.fmt(f),
            Self::Text(text) => text.fmt(f),
        }
    }
}

impl Expression {
    pub fn evaluate(&self, variables: &Variables) -> Result<i64> {
        let text = match self {
            Self::Number(number) => return Ok(*number),
            Self::Text(text) => text,
        };
        let mut parser = Parser { rest: text, variables, is_evaluated: true };
        let value = if text.len() > MAX_LEN { Err("it is too long".into()) } else { parser.conditional() };
        let whole = value.and_then(|value| match parser.rest.trim() {
            "" => Ok(value),
            rest => Err(format!("{rest:?} is left over")),
        });
        whole.map_err(|why| Error::invalid_benchmark(format!("cannot work out \"{text:.80}\": {why}")))
    }

    /// Its value, which must be from 1 to 2^32 - 1. `what` names it in the error.
    pub fn size(&self, what: &str, variables: &Variables) -> Result<usize> {
        let value = self.evaluate(variables).map_err(|error| error.context(what))?;
        let size = u32::try_from(value).ok().filter(|&size| size > 0).map(|size| size as usize);
        size.ok_or_else(|| Error::invalid_benchmark(format!("{what} must be 1 to {}, not {value}", u32::MAX)))
    }
}

struct Parser<'a> {
    rest: &'a str,
    variables: &'a Variables,
    /// False in an operand that `&&`, `||` or `?:` passes over. It must still be well formed, but needs no value.
    is_evaluated: bool,
}

impl Parser<'_> {
    fn eat(&mut self, token: &str) -> bool {
        self.rest.trim_start().strip_prefix(token).map(|rest| self.rest = rest).is_some()
    }

    /// Reads an operand that is evaluated only if `is_needed`.
    fn guarded(
        &mut self,
        is_needed: bool,
        read: impl FnOnce(&mut Self) -> Result<i64, String>,
    ) -> Result<i64, String> {
        let outer = self.is_evaluated;
        self.is_evaluated &= is_needed;
        let value = read(self);
        self.is_evaluated = outer;
        value
    }

    fn conditional(&mut self) -> Result<i64, String> {
        let condition = self.binary(0)?;
        if !self.eat("?") {
            return Ok(condition);
        }
        let then = self.guarded(condition != 0, Self::conditional)?;
        if !self.eat(":") {
            return Err("a ? has no :".into());
        }
        let otherwise = self.guarded(condition == 0, Self::conditional)?;
        Ok(if condition != 0 { then } else { otherwise })
    }

    fn binary(&mut self, level: usize) -> Result<i64, String> {
        let Some(operators) = OPERATORS.get(level) else { return self.operand() };
        let mut a = self.binary(level + 1)?;
        while let Some(&operator) = operators.iter().find(|operator| self.eat(operator)) {
            let is_settled = (operator == "||" && a != 0) || (operator == "&&" && a == 0);
            let b = self.guarded(!is_settled, |parser| parser.binary(level + 1))?;
            let value = match operator {
                "||" => Some((a != 0 || b != 0).into()),
                "&&" => Some((a != 0 && b != 0).into()),
                "==" => Some((a == b).into()),
                "!=" => Some((a != b).into()),
                "<=" => Some((a <= b).into()),
                ">=" => Some((a >= b).into()),
                "<" => Some((a < b).into()),
                ">" => Some((a > b).into()),
                "+" => a.checked_add(b),
                "-" => a.checked_sub(b),
                "*" => a.checked_mul(b),
                "/" => a.checked_div(b),
                _ => a.checked_rem(b),
            };
            let value = if self.is_evaluated { value } else { Some(0) };
            a = value.ok_or_else(|| format!("{a} {operator} {b} has no value"))?;
        }
        Ok(a)
    }

    fn operand(&mut self) -> Result<i64, String> {
        if self.eat("(") {
            let value = self.conditional()?;
            return if self.eat(")") { Ok(value) } else { Err("a bracket is not closed".into()) };
        } else if self.eat("-") {
            return self.operand().map(i64::saturating_neg);
        } else if self.eat("!") {
            return self.operand().map(|value| (value == 0).into());
        }
        let text = self.rest.trim_start();
        let word;
        (word, self.rest) =
            text.split_at(text.find(|c: char| !c.is_ascii_alphanumeric() && c != '_').unwrap_or(text.len()));
        word.parse().ok().or(self.variables.get(word).copied()).ok_or_else(|| match word {
            "" => "a number or a name is missing".into(),
            _ => format!("{word} is not a tunable or a -D flag with a whole number as its value"),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn value(text: &str) -> Result<i64> {
        Expression::Text(text.into()).evaluate(&[("N".into(), 256), ("TILE".into(), 8)].into())
    }

    #[test]
    fn precedence_is_that_of_c() {
        assert_eq!(value("N / TILE / 2 - 2 * (3 + -1)"), Ok(12));
        assert_eq!(value("N % TILE == 0 && TILE <= 4 || !(N != 256)"), Ok(1));
    }

    #[test]
    fn an_operand_that_c_passes_over_needs_no_value() {
        let cases = [
            ("TILE == 8 || N % (TILE - 8) == 0", 1),
            ("TILE != 8 && N / (TILE - 8) > 1", 0),
            ("0 && 1 / 0 || 1 || (1 && 1 / 0)", 1),
            ("1 || 9223372036854775807 + N", 1),
            ("TILE - 8 ? N / (TILE - 8) : N", 256),
            ("2 * (1 ? 0 ? 1 / 0 : 3 : 1 / 0)", 6),
            ("0 || 0 ? 1 : 0 ? 2 : 3 + 1", 4),
        ];
        for (text, expected) in cases {
            assert_eq!(value(text), Ok(expected), "{text}");
        }
        let needed = ["0 || 1 / 0", "1 && 1 / 0", "(1 || 1) / 0", "0 && 1 || 1 % 0", "0 ? 1 : 1 / 0"];
        let malformed = [("1 || M", "M is not"), ("0 && (1", "not closed"), ("1 ? 2", "has no :")];
        for (text, why) in needed.map(|text| (text, "no value")).into_iter().chain(malformed) {
            assert!(value(text).unwrap_err().message().contains(why), "{text}");
        }
    }

    #[test]
    fn a_fault_is_named() {
        let deep = "(".repeat(100_000);
        let cases = [("N /", "missing"), ("M", "M is not"), ("N / 0", "no value"), ("(N", "not closed")];
        for (text, why) in cases.into_iter().chain([("N N", "left over"), (&*deep, "too long")]) {
            assert!(value(text).unwrap_err().message().contains(why), "{text:.20}");
        }
    }
}
