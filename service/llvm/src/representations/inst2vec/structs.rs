//! inst2vec writes a struct's fields in place of its name.

use rustc_hash::FxHashMap;

use crate::ir::text::{Line, name_at};

/// Nesting can double a struct's text at each level. One that is over either limit keeps its name.
const MAX_BYTES: usize = 1 << 14;
const MAX_DEPTH: usize = 64;

/// The named struct types of a module.
pub(super) struct Structs<'a> {
    definitions: FxHashMap<&'a str, &'a str>,
    /// `None` for one that keeps its name.
    expanded: FxHashMap<&'a str, Option<String>>,
}

impl<'a> Structs<'a> {
    /// Types with only a number are left out, since `%1` can be a value as well.
    pub fn of(ir: &'a str) -> Self {
        let named =
            ir.lines().filter(|line| matches!(line.as_bytes(), [b'%', next, ..] if !next.is_ascii_digit()));
        let fields = |line| match Line::of(line) {
            Line::Named(name, definition) => Some((name, definition.strip_prefix("type ")?)),
            _ => None,
        };
        let definitions = named.filter_map(fields).collect();
        Self { definitions, expanded: FxHashMap::default() }
    }

    /// Appends `text` to `out`, with each struct written out.
    pub fn expand(&mut self, text: &'a str, out: &mut String) {
        self.expand_at(0, text, out);
    }

    fn expand_at(&mut self, depth: usize, mut text: &'a str, out: &mut String) {
        while let Some(at) = text.find('%').filter(|_| depth == 0 || out.len() <= MAX_BYTES) {
            let (name, rest) = text[at..].split_at(name_at(&text[at..]).len());
            out.push_str(&text[..at]);
            out.push_str(self.fields(depth, name).unwrap_or(name));
            text = rest;
        }
        out.push_str(text);
    }

    fn fields(&mut self, depth: usize, name: &'a str) -> Option<&str> {
        let definition = *self.definitions.get(name).filter(|_| depth < MAX_DEPTH)?;
        if !self.expanded.contains_key(name) {
            self.expanded.insert(name, None);
            let mut fields = String::new();
            self.expand_at(depth + 1, definition, &mut fields);
            self.expanded.insert(name, (fields.len() <= MAX_BYTES).then_some(fields));
        }
        self.expanded[name].as_deref()
    }
}
