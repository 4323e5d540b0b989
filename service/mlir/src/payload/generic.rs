//! Reading MLIR's generic form as `mlir-opt` prints it: an operation to a line, with its regions indented below.

use optgym_proto::{Error, ErrorKind, Result};

pub(super) struct Node<'a> {
    /// Such as `linalg.generic`.
    pub name: &'a str,
    /// The name of its results, such as `%3`, which `%3#1` also refers to.
    pub result: &'a str,
    pub operands: Vec<&'a str>,
    /// What follows the operands on its first line.
    pub properties: &'a str,
    /// Its operands' types and its results'.
    pub types: [Vec<&'a str>; 2],
    /// The arguments of its regions' blocks.
    pub arguments: Vec<&'a str>,
    pub children: Vec<Node<'a>>,
}

/// Splits a list at the commas that are in no brackets.
pub(super) fn items(list: &str) -> Vec<&str> {
    let (mut depth, mut last) = (0, ' ');
    let is_separator = move |letter| {
        match (std::mem::replace(&mut last, letter), letter) {
            (_, '(' | '<' | '[' | '{') => depth += 1,
            ('-', '>') => {}
            (_, ')' | '>' | ']' | '}') => depth -= 1,
            _ => {}
        }
        letter == ',' && depth == 0
    };
    list.split(is_separator).map(str::trim).filter(|item| !item.is_empty()).collect()
}

/// The types of `(a, b) -> c`.
pub(super) fn signature(text: &str) -> Option<[Vec<&str>; 2]> {
    let (arguments, results) = text.strip_prefix('(')?.split_once(") -> ")?;
    Some([items(arguments), items(results.trim_start_matches('(').trim_end_matches(')'))])
}

/// The operations at the top of `text`.
pub(super) fn parse(text: &str) -> Result<Vec<Node<'_>>> {
    let (mut open, mut top) = (Vec::<Node<'_>>::new(), Vec::new());
    for line in text.lines().map(str::trim).take_while(|line| !line.starts_with("{-#")) {
        let unreadable = || Error::new(ErrorKind::Unsupported, format!("cannot read this MLIR: {line:.200}"));
        let mut node = match line.chars().next() {
            Some('%' | '"') => start(line).ok_or_else(unreadable)?,
            Some('}') if line.starts_with("})") => open.pop().ok_or_else(unreadable)?,
            Some('^') => {
                let list = line.split_once('(').map_or("", |(_, list)| list);
                let names = items(list).into_iter().filter_map(|item| Some(item.split_once(':')?.0));
                open.last_mut().ok_or_else(unreadable)?.arguments.extend(names);
                continue;
            }
            _ => continue,
        };
        if line.ends_with("({") {
            open.push(node);
            continue;
        }
        node.types = line.rfind(" : (").and_then(|at| signature(&line[at + 3..])).ok_or_else(unreadable)?;
        open.last_mut().map_or(&mut top, |parent| &mut parent.children).push(node);
    }
    Ok(top)
}

fn start(line: &str) -> Option<Node<'_>> {
    let (results, rest) = line.split_once('"')?;
    let (name, rest) = rest.split_once("\"(")?;
    let (operands, properties) = rest.split_once(')')?;
    let (result, operands) = (results.split([' ', ':']).next()?, items(operands));
    let (types, arguments, children) = Default::default();
    Some(Node { name, result, operands, properties, types, arguments, children })
}

impl<'a> Node<'a> {
    /// The value of one of its properties.
    pub fn property(&self, name: &str) -> Option<&'a str> {
        let list = self.properties.split_once("<{")?.1.rsplit_once("}>")?.0;
        items(list).into_iter().find_map(|item| item.strip_prefix(name)?.strip_prefix(" = "))
    }

    /// The items of a property that is a list.
    pub fn list(&self, name: &str) -> Option<Vec<&'a str>> {
        Some(items(self.property(name)?.strip_prefix('[')?.strip_suffix(']')?))
    }

    /// It, and everything inside it.
    pub fn walk(&self) -> Vec<&Self> {
        std::iter::once(self).chain(self.children.iter().flat_map(Self::walk)).collect()
    }

    /// How often `value` is an operand, here or inside.
    pub fn uses(&self, value: &str) -> usize {
        let is_it = |operand: &&&str| operand.split('#').next() == Some(value);
        self.walk().into_iter().flat_map(|node| &node.operands).filter(is_it).count()
    }
}
