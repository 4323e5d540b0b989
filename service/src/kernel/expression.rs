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
        let mut parser = Parser { rest: text, variables };
        let value = if text.len() > MAX_LEN { Err("it is too long".into()) } else { parser.binary(0) };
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
}

impl Parser<'_> {
    fn eat(&mut self, token: &str) -> bool {
        self.rest.trim_start().strip_prefix(token).map(|rest| self.rest = rest).is_some()
    }

    fn binary(&mut self, level: usize) -> Result<i64, String> {
        let Some(operators) = OPERATORS.get(level) else { return self.operand() };
        let mut a = self.binary(level + 1)?;
        while let Some(&operator) = operators.iter().find(|operator| self.eat(operator)) {
            let b = self.binary(level + 1)?;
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
            a = value.ok_or_else(|| format!("{a} {operator} {b} has no value"))?;
        }
        Ok(a)
    }

    fn operand(&mut self) -> Result<i64, String> {
        if self.eat("(") {
            let value = self.binary(0)?;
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
    fn a_fault_is_named() {
        let deep = "(".repeat(100_000);
        let cases = [("N /", "missing"), ("M", "M is not"), ("N / 0", "no value"), ("(N", "not closed")];
        for (text, why) in cases.into_iter().chain([("N N", "left over"), (&*deep, "too long")]) {
            assert!(value(text).unwrap_err().message().contains(why), "{text:.20}");
        }
    }
}
