//! `LexedIr` and `LexedIrTuple`: the printed module as tokens.

use optgym_proto::{ObservationSpace, Range, Result, Sequence, Space, Value};

use super::Cursor;
use super::tokens::{self, Kind};

const KEYS: [&str; 4] = ["token_id", "token_kind", "token_category", "token_value"];

pub(super) fn columns_space() -> ObservationSpace {
    let any = Range::at_least(0);
    let ids = Space::IntSequence(Sequence { length: any, element: any });
    let spaces = [ids].into_iter().chain(std::iter::repeat(Space::StringSequence(any)));
    let space = Space::Dict(KEYS.map(str::to_owned).into_iter().zip(spaces).collect());
    ObservationSpace::new("LexedIr", space, columns_of(""))
}

pub(super) fn columns(cursor: &mut Cursor) -> Result<Value> {
    Ok(columns_of(&cursor.ir()?))
}

pub(crate) fn columns_of(ir: &str) -> Value {
    let (ids, kinds, categories, values): (Vec<_>, Vec<_>, Vec<_>, Vec<_>) = lex(ir).collect();
    Value::dict(KEYS.into_iter().zip([ids.into(), kinds.into(), categories.into(), values.into()]))
}

pub(super) fn tuples_space() -> ObservationSpace {
    let item = Box::new(Space::List(vec![Space::COUNT, Space::TEXT, Space::TEXT, Space::TEXT]));
    let space = Space::SpaceSequence { length: Range::at_least(0), item };
    ObservationSpace::new("LexedIrTuple", space, Value::List(Vec::new()))
}

pub(super) fn tuples(cursor: &mut Cursor) -> Result<Value> {
    let ir = cursor.ir()?;
    let tuples = lex(&ir).map(|(id, kind, category, value)| {
        Value::List(vec![Value::Int(id), Value::String(kind), Value::String(category), Value::String(value)])
    });
    Ok(Value::List(tuples.collect()))
}

/// Each token's id, kind, category and value.
fn lex(ir: &str) -> impl Iterator<Item = (i64, String, String, String)> {
    Lexer { rest: ir }.map(|(kind, text)| {
        let value = if kind.has_value() { text } else { "" };
        (kind.id.into(), kind.name(), kind.category.to_owned(), value.to_owned())
    })
}

/// Reads what LLVM prints, which is narrower than what it parses. Names and strings keep their escapes.
struct Lexer<'a> {
    rest: &'a str,
}

impl<'a> Iterator for Lexer<'a> {
    type Item = (Kind, &'a str);

    fn next(&mut self) -> Option<Self::Item> {
        self.rest = self.rest.trim_ascii_start();
        while self.rest.starts_with(';') {
            self.take_while(|byte| byte != b'\n');
            self.rest = self.rest.trim_ascii_start();
        }
        let first = self.rest.chars().next()?;
        let starts_name =
            |text: &str| text.bytes().next().is_some_and(|b| is_in_name(b) && !b.is_ascii_digit());
        Some(match first {
            '%' => self.name(tokens::LOCAL, tokens::LOCAL_ID),
            '@' => self.name(tokens::GLOBAL, tokens::GLOBAL_ID),
            '$' => self.name(tokens::COMDAT, tokens::COMDAT),
            '#' => self.name(tokens::DEBUG_RECORD, tokens::ATTRIBUTE_GROUP),
            '!' if starts_name(&self.rest[1..]) => self.name(tokens::METADATA, tokens::METADATA),
            '"' => {
                let text = self.quoted();
                (if self.eat(":") { tokens::LABEL } else { tokens::STRING }, text)
            }
            '.' if self.eat("...") => (tokens::ELLIPSIS, ""),
            _ if first.is_ascii() && is_in_name(first as u8) => self.word_or_number(),
            _ => {
                self.rest = &self.rest[first.len_utf8()..];
                (u8::try_from(first).ok().and_then(Kind::of_punctuation).unwrap_or(tokens::ERROR), "")
            }
        })
    }
}

impl<'a> Lexer<'a> {
    /// A sigil, and then a name or a number.
    fn name(&mut self, named: Kind, numbered: Kind) -> (Kind, &'a str) {
        self.rest = &self.rest[1..];
        if self.rest.starts_with('"') {
            return (named, self.quoted());
        }
        let name = self.take_while(is_in_name);
        (if starts_with_digit(name) { numbered } else { named }, name)
    }

    fn word_or_number(&mut self) -> (Kind, &'a str) {
        let text = self.take_while(|byte| is_in_name(byte) || byte == b'+');
        let is_number = starts_with_digit(text.trim_start_matches('-'));
        let kind = match (self.eat(":"), is_number) {
            (true, true) => tokens::LABEL_ID,
            (true, false) => tokens::LABEL,
            (false, true) if text.contains(['.', 'x']) => tokens::FLOAT,
            (false, true) => tokens::INTEGER,
            (false, false) => Kind::of_word(text),
        };
        (kind, text)
    }

    fn quoted(&mut self) -> &'a str {
        self.eat("\"");
        let text = self.take_while(|byte| byte != b'"');
        self.eat("\"");
        text
    }

    fn eat(&mut self, text: &str) -> bool {
        self.rest.strip_prefix(text).map(|rest| self.rest = rest).is_some()
    }

    /// `belongs` must treat all bytes outside ASCII alike, so that no character is split.
    fn take_while(&mut self, belongs: impl Fn(u8) -> bool) -> &'a str {
        let len = self.rest.bytes().position(|byte| !belongs(byte)).unwrap_or(self.rest.len());
        let taken;
        (taken, self.rest) = self.rest.split_at(len);
        taken
    }
}

fn is_in_name(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'$' | b'.' | b'_' | b'\\')
}

fn starts_with_digit(text: &str) -> bool {
    text.starts_with(|first: char| first.is_ascii_digit())
}

#[cfg(test)]
mod tests {
    use super::lex;

    #[track_caller]
    fn check(ir: &str, expected: &str) {
        let show = |(id, kind, _, value)| format!("{id}:{kind}:{value}").trim_end_matches(':').to_owned();
        assert_eq!(lex(ir).map(show).collect::<Vec<_>>().join(" "), expected);
    }

    #[test]
    fn llvm_10_tokens_have_the_ids_that_compilergym_gave() {
        check("%1 = add nsw i32 -1 ; add", "392:LocalVarID 3:equal 246:kw_add 85:kw_nsw 413:Type 415:APSInt");
        check(
            "@\"a b\" @0 $c %struct.a",
            "396:GlobalVar:a b 391:GlobalID 397:ComdatVar:c 398:LocalVar:struct.a",
        );
        check("c\"a;\\0A\" 1.0e+20 0xK3FFF", "103:kw_c 400:StringConstant:a;\\0A 414:APFloat 414:APFloat");
        check("entry: 2: ...) #0", "395:LabelStr:entry 390:LabelID 2:dotdotdot 13:rparen 393:AttrGrpID");
        check("!prof !1", "399:MetadataVar:prof 14:exclaim 415:APSInt");
        check(
            "attributes nounwind type extractvalue",
            "148:kw_attributes 184:kw_nounwind 211:kw_type 311:kw_extractvalue",
        );
    }

    #[test]
    fn newer_tokens_follow_them() {
        check("ptr poison nosuchword", "413:Type 418:kw_poison 416:Keyword:nosuchword");
        check(
            "#dbg_value tag: DW_TAG_x",
            "417:DbgRecordType:dbg_value 395:LabelStr:tag 401:DwarfTag:DW_TAG_x",
        );
        check("é \"é", "1:Error 400:StringConstant:é");
    }
}
