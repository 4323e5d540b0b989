//! Picks the literals out of a Python pickle. Nothing in it is run: opcodes that build or call are passed over.

pub(super) enum Literal<'a> {
    Integer(u32),
    Text(&'a str),
    Bytes(&'a [u8]),
}

/// `None` if the pickle is cut short, or has an opcode that inst2vec's two files do not.
pub(super) fn literals(mut pickle: &[u8]) -> Option<Vec<Literal<'_>>> {
    let (rest, mut literals) = (&mut pickle, Vec::new());
    loop {
        match *rest.split_off_first()? {
            b'.' => return Some(literals),
            b'K' => literals.push(Literal::Integer(integer(rest, 1)?)),
            b'M' => literals.push(Literal::Integer(integer(rest, 2)?)),
            b'J' => literals.push(Literal::Integer(integer(rest, 4)?)),
            b'X' => literals.push(Literal::Text(str::from_utf8(counted(rest, 4)?).ok()?)),
            b'C' => literals.push(Literal::Bytes(counted(rest, 1)?)),
            b'B' => literals.push(Literal::Bytes(counted(rest, 4)?)),
            // The protocol's version, and positions in the memo.
            0x80 | b'q' => drop(integer(rest, 1)?),
            b'r' => drop(integer(rest, 4)?),
            // A module and a name in it, on a line each.
            b'c' => *rest = rest.splitn(3, |&byte| byte == b'\n').nth(2)?,
            b'(' | b'}' | b'u' | b't' | b'R' | b'b' | b'N' | 0x85..=0x89 => {}
            _ => return None,
        }
    }
}

fn integer(rest: &mut &[u8], len: usize) -> Option<u32> {
    Some(rest.split_off(..len)?.iter().rfold(0, |number, &byte| number << 8 | u32::from(byte)))
}

fn counted<'a>(rest: &mut &'a [u8], count_len: usize) -> Option<&'a [u8]> {
    let len = integer(rest, count_len)?;
    rest.split_off(..len as usize)
}
