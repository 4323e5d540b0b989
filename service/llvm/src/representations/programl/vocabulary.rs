//! The texts of nodes, and their numbers in `ProgramlTensors`. Trained models depend on the numbers, so a new
//! word can only go at the end.

use std::sync::LazyLock;

use crate::ir::features::Opcode;
use crate::ir::graph::Subject;

const OTHER: u32 = 0;
pub(super) const EXTERNAL: &str = "[external]";
pub(super) const DECLARATION: &str = "; undefined function";
const FIRST_OPCODE: u32 = 3;

/// The last three stand for the types of their kind that have no word.
const TYPES: &str = "ptr i1 i8 i16 i32 i64 i128 half bfloat float double x86_fp80 fp128 ppc_fp128 token struct \
                     [integer] [array] [vector]";
const VECTOR_ELEMENTS: [&str; 8] = ["i1", "i8", "i16", "i32", "i64", "float", "double", "ptr"];
const VECTOR_LENGTHS: [u32; 6] = [2, 4, 8, 16, 32, 64];

pub(super) struct Vocabulary {
    pub words: Vec<String>,
}

impl Vocabulary {
    pub fn get() -> &'static Self {
        static VOCABULARY: LazyLock<Vocabulary> = LazyLock::new(|| {
            let mut words = Vec::from(["[other]", EXTERNAL, DECLARATION].map(str::to_owned));
            words.extend(Opcode::NAMES.iter().map(|&name| match name {
                "AtomicCmpXchg" => "cmpxchg".to_owned(),
                "VAArg" => "va_arg".to_owned(),
                _ => name.to_lowercase(),
            }));
            words.extend(TYPES.split(' ').map(str::to_owned));
            for element in VECTOR_ELEMENTS {
                words.extend(VECTOR_LENGTHS.map(|length| format!("<{length} x {element}>")));
            }
            Vocabulary { words }
        });
        &VOCABULARY
    }

    /// `None` for an opcode that is newer than the vocabulary.
    pub fn opcode(&self, opcode: Opcode) -> Option<&str> {
        (opcode != Opcode::Newer).then(|| self.words[FIRST_OPCODE as usize + opcode as usize].as_str())
    }

    /// Gives the number of each node of the graph that has these types.
    pub fn encoder(&self, types: &[String]) -> impl Fn(Subject) -> u32 {
        let types: Vec<_> = types.iter().map(|printed| self.type_number(type_text(printed))).collect();
        let [external, declaration] = [EXTERNAL, DECLARATION].map(|word| self.number(word).unwrap_or(OTHER));
        move |subject| match subject {
            Subject::External => external,
            Subject::Declaration => declaration,
            Subject::Instruction(Opcode::Newer) => OTHER,
            Subject::Instruction(opcode) => FIRST_OPCODE + opcode as u32,
            Subject::Result { ty, .. } | Subject::Argument { ty, .. } | Subject::Constant { ty, .. } => {
                types[ty as usize]
            }
        }
    }

    fn type_number(&self, text: &str) -> u32 {
        let kind = match text.bytes().next() {
            Some(b'i') => "[integer]",
            Some(b'[') => "[array]",
            Some(b'<') => "[vector]",
            _ if text.starts_with("ptr ") => "ptr",
            _ => text,
        };
        self.number(text).or_else(|| self.number(kind)).unwrap_or(OTHER)
    }

    fn number(&self, word: &str) -> Option<u32> {
        self.words.iter().position(|known| known == word).map(|at| at as u32)
    }
}

/// The text of a node whose type LLVM prints like this.
pub(super) fn type_text(printed: &str) -> &str {
    if printed.starts_with(['%', '{']) || printed.starts_with("<{") { "struct" } else { printed }
}
