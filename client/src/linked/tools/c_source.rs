//! Finding the functions in preprocessed C and C++, so that GCC can be given attributes for single ones.
//!
//! It reads only as much as that takes. A definition that it does not recognise gets no attribute, and in C++ it
//! recognises only functions outside classes.

use std::collections::BTreeSet;

use crate::benchmark::flags::listed;

/// With one of these in a declaration, a function is left as it is.
const PINNING_ATTRIBUTES: &str = "optimize target target_clones naked interrupt isr signal section always_inline \
    gnu_inline weak ifunc flatten returns_twice patchable_function_entry cmse_nonsecure_entry ms_abi \
    zero_call_used_regs no_stack_protector stack_protect no_split_stack";
/// The same in its body.
const PINNING_WORDS: &str = "asm builtin_return_address builtin_frame_address alloca builtin_alloca* setjmp \
    sigsetjmp builtin_setjmp vfork getcontext builtin_apply*";
/// With one of these, its inlining is its author's choice.
const INLINING_ATTRIBUTES: &str = "noinline noipa noclone used";
/// They are followed by brackets, and name no function.
const KEYWORDS: &str =
    "attribute typeof sizeof alignas Alignas Atomic asm declspec noexcept throw decltype requires";
/// Inlining a longer function seldom saves bytes, and may cost stack.
const MAX_INLINED_TOKENS: usize = 200;

#[derive(Debug, PartialEq)]
pub(super) struct Definition {
    pub name: String,
    /// Of its name, before which an attribute can stand.
    offset: usize,
    /// The names that it calls.
    pub callees: BTreeSet<String>,
    pub is_pinned: bool,
    pub may_be_noinline: bool,
    pub may_be_inlined: bool,
}

/// Words and single marks, each with its offset. A literal is its opening quote, and a directive is one token.
fn tokens(code: &[u8]) -> Vec<(usize, &[u8])> {
    let (mut tokens, mut at) = (Vec::new(), 0);
    let is_in_word = |byte: u8| byte.is_ascii_alphanumeric() || b"_$\\".contains(&byte) || byte >= 0x80;
    while let Some(&first) = code.get(at) {
        let (start, run) =
            (at, |goes_on: &dyn Fn(u8) -> bool| code[at..].iter().take_while(|&&byte| goes_on(byte)).count());
        at += match first {
            b'#' => run(&|byte| byte != b'\n'),
            b'0'..=b'9' => run(&|byte| is_in_word(byte) || byte == b'\''),
            _ if is_in_word(first) => run(&is_in_word),
            _ => 1,
        };
        if matches!(&code[start..at], b"R" | b"LR" | b"uR" | b"UR" | b"u8R") && code.get(at) == Some(&b'"') {
            let delimiter = code[at + 1..].split(|&byte| byte == b'(').next().unwrap_or_default();
            let end = [b")", delimiter, b"\""].concat();
            tokens.push((at, &code[at..=at]));
            at = code[at..]
                .windows(end.len())
                .position(|bytes| bytes == end)
                .map_or(code.len(), |found| at + found + end.len());
            continue;
        }
        if !first.is_ascii_whitespace() {
            tokens.push((start, &code[start..at]));
        }
        if let b'"' | b'\'' = first {
            while let Some(&byte) = code.get(at).filter(|&&byte| byte != first && byte != b'\n') {
                at += if byte == b'\\' { 2 } else { 1 };
            }
            at += 1;
        }
    }
    tokens
}

/// Whether a word is in a list, with any underscores around it.
fn is_in(list: &str, word: &[u8]) -> bool {
    std::str::from_utf8(word).is_ok_and(|word| listed(list, word.trim_matches('_')))
}

fn is_name(word: &[u8]) -> bool {
    word.iter().all(|byte| byte.is_ascii_alphanumeric() || *byte == b'_') && !word[0].is_ascii_digit()
}

type Tokens<'a> = [(usize, &'a [u8])];

/// The names that a bracket follows.
fn called<'a>(tokens: &Tokens<'a>) -> impl Iterator<Item = &'a [u8]> {
    tokens.windows(2).filter(|pair| pair[1].1 == b"(" && is_name(pair[0].1)).map(|pair| pair[0].1)
}

/// How many tokens there are up to and with the bracket that closes the first.
fn group_length(tokens: &Tokens<'_>) -> usize {
    let mut depth = 0;
    let closes = |(_, token): &(usize, &[u8])| {
        depth +=
            i32::from(matches!(*token, b"(" | b"[" | b"{")) - i32::from(matches!(*token, b")" | b"]" | b"}"));
        depth <= 0
    };
    tokens.iter().position(closes).map_or(tokens.len(), |at| at + 1)
}

/// Whether a declaration has one of these attributes.
fn has_attribute(declaration: &Tokens<'_>, list: &str) -> bool {
    let starts = (0..declaration.len())
        .filter(|&at| declaration[at].1.starts_with(b"__attribute") || declaration[at].1 == b"gnu");
    let mut groups = starts
        .map(|at| &declaration[at + 1..])
        .map(|rest| &rest[..group_length(rest).max(3).min(rest.len())]);
    groups.any(|group| group.iter().any(|(_, word)| is_in(list, word)))
}

/// The definitions in a unit. One that sets options by pragma has none that may be changed.
pub(super) fn definitions(code: &[u8], is_cxx: bool) -> Vec<Definition> {
    let mut tokens = tokens(code);
    let sets_options = |token: &[u8]| {
        [&b"#pragma GCC optimize"[..], b"#pragma GCC target"].iter().any(|start| token.starts_with(start))
    };
    let has_pragma = tokens.iter().any(|(_, token)| sets_options(token));
    tokens.retain(|(_, token)| token[0] != b'#');

    let (mut found, mut pinned, mut decided) = (Vec::new(), BTreeSet::new(), BTreeSet::new());
    // `name` is the word before the last group in brackets, if that group is the last thing read.
    let (mut start, mut at, mut name) = (0, 0, None);
    while let Some(&(_, token)) = tokens.get(at) {
        // What a namespace or `extern "C"` holds is read as if it stood outside.
        let head = &tokens[start..at];
        let opens_scope = || {
            head.iter().take(2).any(|(_, word)| *word == b"namespace") && is_cxx
                || matches!(head, [.., (_, b"extern"), (_, b"\"")])
        };
        if token == b"}" || token == b"{" && opens_scope() {
            (start, at, name) = (at + 1, at + 1, None);
            continue;
        }
        let end = at + if matches!(token, b"(" | b"[" | b"{") { group_length(&tokens[at..]) } else { 1 };
        let function = name.take().filter(|_| token == b"{");
        if token == b"(" && at > start {
            name = Some(tokens[at - 1]).filter(|(_, word)| is_name(word) && !is_in(KEYWORDS, word));
        }
        // A body that is not recognised ends its declaration too.
        let ends = token == b"{"
            && head.iter().any(|(_, word)| *word == b"(")
            && tokens.get(end).is_some_and(|(_, next)| *next != b";");
        if function.is_some() || ends || token == b";" {
            pinned.extend(called(head).filter(|_| has_attribute(head, PINNING_ATTRIBUTES)));
            decided.extend(called(head).filter(|_| has_attribute(head, INLINING_ATTRIBUTES)));
            // A colon before the name makes it a member, or one's initialiser.
            let is_free = |(offset, _): &(usize, _)| {
                head.iter()
                    .take_while(|(at, _)| at < offset)
                    .last()
                    .is_some_and(|(_, before)| !b":,~".contains(&before[0]) && *before != b"operator")
            };
            found.extend(function.filter(is_free).map(|function| (function, &tokens[at..end])));
            start = end;
        }
        at = end;
    }

    let definition = |((offset, name), body): ((usize, &'_ [u8]), &Tokens<'_>)| {
        let declares_array = body.windows(3).any(|three| {
            is_name(three[0].1) && is_name(three[1].1) && three[2].1 == b"[" && three[0].1 != b"return"
        });
        let is_pinned = has_pragma
            || pinned.contains(name)
            || body.iter().any(|(_, word)| word.len() >= 3 && is_in(PINNING_WORDS, word));
        let is_open = !is_pinned && !decided.contains(name);
        Definition {
            name: String::from_utf8_lossy(name).into_owned(),
            offset,
            callees: called(body).map(|callee| String::from_utf8_lossy(callee).into_owned()).collect(),
            is_pinned,
            may_be_noinline: is_open,
            may_be_inlined: is_open
                && body.len() <= MAX_INLINED_TOKENS
                && !declares_array
                && body.iter().all(|(_, word)| *word != name),
        }
    };
    found.into_iter().map(definition).collect()
}

/// Whether any of it reads a frame's address or a return address.
pub(super) fn reads_frames(code: &[u8]) -> bool {
    let code = String::from_utf8_lossy(code);
    code.contains("__builtin_frame_address") || code.contains("__builtin_return_address")
}

/// The code with the attributes that `attributes_of` has for each definition.
pub(super) fn with_attributes(
    code: &[u8],
    definitions: &[Definition],
    attributes_of: impl Fn(&Definition) -> Option<String>,
) -> Vec<u8> {
    let (mut edited, mut copied) = (Vec::new(), 0);
    for (offset, attributes) in
        definitions.iter().filter_map(|each| Some((each.offset, attributes_of(each)?)))
    {
        edited.extend(&code[std::mem::replace(&mut copied, offset)..offset]);
        edited.extend(format!("__attribute__(({attributes})) ").bytes());
    }
    [&edited, &code[copied..]].concat()
}

#[cfg(test)]
mod tests {
    use super::*;

    const CODE: &str = r#"# 1 "a{.c"
        struct __attribute__((packed)) { int x; } s; int table[] = { 1, (2) };
        void isr(void) __attribute__((__interrupt__)); void isr(void) { }
        static const char *text(int label) { return label ? "\"}" : (char[]){'}', 0}; }
        __attribute__((noinline)) int big(void) { int section[9]; return text(1)[0]; }
        int (*picks(void))(int) { return 0; }
        void waits(void) { __asm__("nop"); }
        int again(int n) { return n ? again(n - 1) : 0; }"#;

    #[test]
    fn definitions_are_found_with_their_pins() {
        let found = definitions(CODE.as_bytes(), false);
        let facts: Vec<_> = found
            .iter()
            .map(|each| (&*each.name, each.is_pinned, each.may_be_noinline, each.may_be_inlined))
            .collect();
        let expected = [
            ("isr", true, false, false),
            ("text", false, true, true),
            ("big", false, false, false),
            ("waits", true, false, false),
            ("again", false, true, false),
        ];
        assert_eq!(facts, expected);
        assert_eq!(found[2].callees, BTreeSet::from(["text".to_owned()]));
        let with_pragma = definitions(format!("#pragma GCC optimize(\"O0\")\n{CODE}").as_bytes(), false);
        assert!(with_pragma.iter().all(|each| each.is_pinned));
    }

    #[test]
    fn only_free_functions_of_cxx_are_found() {
        let code = r#"namespace a { inline namespace { int big = 1'000; template <class T> T *first(T t) { return 0; } }
            struct S { int inside() { return 1; } S(); int m; }; S::S() : m(1) {} int S::outside() const { return 2; }
            const char *text = R"x(")" void main() { })x"; std::string second(std::vector<int> v) { return ""; } }
            extern "C" { int third(void) { return 3; } } auto lambda = [](int) { return 4; };"#;
        let found = definitions(code.as_bytes(), true);
        assert_eq!(found.iter().map(|each| &*each.name).collect::<Vec<_>>(), ["first", "second", "third"]);
    }

    #[test]
    fn an_attribute_goes_before_the_name() {
        let edited = with_attributes(CODE.as_bytes(), &definitions(CODE.as_bytes(), false), |each| {
            (each.name == "text").then(|| "cold".into())
        });
        assert_eq!(
            String::from_utf8(edited).unwrap(),
            CODE.replace("*text(", "*__attribute__((cold)) text(")
        );
    }
}
