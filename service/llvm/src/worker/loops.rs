//! Naming the source's loops, and giving a named one the hints that `#pragma clang loop` would.
//!
//! A name is a property in the loop's metadata, so it follows the loop through inlining. Every `unsafe` block here
//! passes LLVM live values of one module, and buffers with room for the counts that LLVM has given.

use std::collections::BTreeMap;
use std::ptr::null_mut;

use rustc_hash::FxHashMap;

use super::api::{Ref, llvm};
use super::ir::{Function, Instruction};
use super::module::Module;
use super::protocol::LoopHint;
use super::tuning::{defined, name_in_source};

const PROFILE: u32 = 2;
const LOOP: u32 = 18;
const ENTRY_COUNT: &str = "function_entry_count";
const NAME: &str = "optgym.loop.";
/// The front end gives this to most loops. Any other property is the author's word.
const USUAL: &str = "llvm.loop.mustprogress";

/// Metadata, as a value.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Node(Ref);

impl Node {
    fn on(instruction: Instruction<'_>, kind: u32) -> Option<Self> {
        // SAFETY: see the module's comment.
        Some(Self(unsafe { llvm!(LLVMGetMetadata(instruction.value().raw(), kind)) }))
            .filter(|node| !node.0.is_null())
    }

    fn operands(self) -> Vec<Self> {
        // SAFETY: only a node is asked.
        unsafe {
            if self.0.is_null() || llvm!(LLVMIsAMDNode(self.0)).is_null() {
                return Vec::new();
            }
            let mut operands = vec![null_mut(); llvm!(LLVMGetMDNodeNumOperands(self.0)) as usize];
            llvm!(LLVMGetMDNodeOperands(self.0, operands.as_mut_ptr()));
            operands.into_iter().map(Self).collect()
        }
    }

    fn text(self) -> Option<String> {
        let mut len = 0;
        // SAFETY: it gives null for any value but a string, whose bytes the context owns.
        unsafe {
            let start = llvm!(LLVMGetMDString(Some(self.0).filter(|raw| !raw.is_null())?, &mut len));
            let bytes = (!start.is_null()).then(|| std::slice::from_raw_parts(start.cast(), len as usize))?;
            Some(String::from_utf8_lossy(bytes).into_owned())
        }
    }

    fn integer(self) -> Option<u64> {
        // SAFETY: only an integer is asked for its value.
        unsafe {
            let is_integer = !self.0.is_null() && !llvm!(LLVMIsAConstantInt(self.0)).is_null();
            is_integer.then(|| llvm!(LLVMConstIntGetZExtValue(self.0)))
        }
    }

    /// The names of a loop's properties. Its places in the source have none.
    fn properties(self) -> Vec<String> {
        self.operands().iter().skip(1).filter_map(|each| each.operands().first()?.text()).collect()
    }

    fn name(self) -> Option<String> {
        self.properties().iter().find_map(|property| Some(property.strip_prefix(NAME)?.to_owned()))
    }

    /// The same loop with more properties, each with or without a number.
    fn with(self, module: &Module, properties: &[(String, Option<u32>)]) -> Self {
        // SAFETY: see the module's comment. Replacing the temporary node deletes it.
        unsafe {
            let context = llvm!(LLVMGetModuleContext(module.raw()));
            let node = |parts: &[Ref]| llvm!(LLVMMDNodeInContext2(context, parts.as_ptr(), parts.len()));
            let property = |(name, number): &(String, Option<u32>)| {
                let name = llvm!(LLVMMDStringInContext2(context, name.as_ptr().cast(), name.len()));
                let number = number.map(|number| {
                    let number =
                        llvm!(LLVMConstInt(llvm!(LLVMInt32TypeInContext(context)), number.into(), 0));
                    llvm!(LLVMValueAsMetadata(number))
                });
                node(&Vec::from_iter([name].into_iter().chain(number)))
            };
            // A loop's node is its own first operand.
            let itself = llvm!(LLVMTemporaryMDNode(context, std::ptr::null(), 0));
            let old = self.operands().into_iter().skip(1).filter(|each| !each.0.is_null());
            let old = old.map(|each| llvm!(LLVMValueAsMetadata(each.0)));
            let new =
                node(&Vec::from_iter([itself].into_iter().chain(old).chain(properties.iter().map(property))));
            llvm!(LLVMMetadataReplaceAllUsesWith(itself, new));
            Self(llvm!(LLVMMetadataAsValue(context, new)))
        }
    }
}

/// The branches that close a function's loops, each with its loop.
fn latches(function: Function<'_>) -> impl Iterator<Item = (Instruction<'_>, Node)> {
    function.instructions().filter_map(|each| Some((each, Node::on(each, LOOP)?)))
}

/// Adds the properties that `more` gives, once for each loop.
fn extend(module: &Module, function: Function<'_>, mut more: impl FnMut(Node) -> Vec<(String, Option<u32>)>) {
    let mut renewed = FxHashMap::default();
    for (latch, old) in latches(function) {
        let new = *renewed.entry(old).or_insert_with(|| match more(old) {
            properties if properties.is_empty() => old,
            properties => old.with(module, &properties),
        });
        // SAFETY: see the module's comment.
        unsafe { llvm!(LLVMSetMetadata(latch.value().raw(), LOOP, new.0)) }
    }
}

/// Calls the second loop to end in `f` `f.2`. One for which the author has a pragma gets no name, and so no hint.
pub(super) fn name_all(module: &Module) {
    for function in defined(module).filter(|each| !each.is_never_emitted()) {
        let mut count = 0;
        extend(module, function, |node| {
            let is_plain = node.properties() == [USUAL];
            count += usize::from(is_plain);
            Vec::from_iter(is_plain.then(|| (format!("{NAME}{}.{count}", name_in_source(function)), None)))
        });
    }
}

pub(super) fn add_hints(module: &Module, hints: &[(String, LoopHint)]) {
    let property = |hint: &LoopHint| match *hint {
        LoopHint::Unroll(1) => ("llvm.loop.unroll.disable".into(), None),
        LoopHint::Unroll(count) => ("llvm.loop.unroll.count".into(), Some(count)),
        LoopHint::Vectorize(width) => ("llvm.loop.vectorize.width".into(), Some(width)),
        LoopHint::Interleave(count) => ("llvm.loop.interleave.count".into(), Some(count)),
    };
    for function in defined(module).filter(|_| !hints.is_empty()) {
        extend(module, function, |node| {
            let name = node.name();
            hints.iter().filter(|(of, _)| Some(of) == name.as_ref()).map(|(_, hint)| property(hint)).collect()
        });
    }
}

/// How often the profile has seen a branch go any way.
fn taken(branch: Instruction<'_>) -> Option<u64> {
    Some(Node::on(branch, PROFILE)?.operands().into_iter().filter_map(Node::integer).sum())
}

/// How often the profile has seen a function called.
fn entries(module: &Module, function: Function<'_>) -> Option<u64> {
    let mut count = 0;
    // SAFETY: see the module's comment. The nodes outlive the list of them.
    let nodes: Vec<_> = unsafe {
        let context = llvm!(LLVMGetModuleContext(module.raw()));
        let list = llvm!(LLVMGlobalCopyAllMetadata(function.value().raw(), &mut count));
        let node = |at| {
            Node(llvm!(LLVMMetadataAsValue(context, llvm!(LLVMValueMetadataEntriesGetMetadata(list, at)))))
        };
        let nodes = (0..count as u32).map(node).collect();
        llvm!(LLVMDisposeValueMetadataEntries(list));
        nodes
    };
    nodes.into_iter().find_map(|node| match node.operands()[..] {
        [name, count, ..] if name.text()? == ENTRY_COUNT => count.integer(),
        _ => None,
    })
}

/// Each function that the profile has seen, with its calls, and the branches that it has taken in all.
pub(super) fn work(module: &Module) -> Vec<(String, u64, u64)> {
    let of = |function: Function<'_>| {
        let branches = function.blocks().filter_map(|block| taken(block.instructions().last()?)).sum();
        Some((name_in_source(function).into(), entries(module, function)?, branches))
    };
    defined(module).filter(|each| !each.is_never_emitted()).filter_map(of).collect()
}

/// Each named loop, with about how often the profile has seen it go round. With no profile that is 0.
pub(super) fn counts(module: &Module) -> BTreeMap<String, u64> {
    let mut counts = BTreeMap::new();
    for function in defined(module) {
        let ends: FxHashMap<_, _> = function
            .blocks()
            .filter_map(|block| Some((block.value(), block.instructions().last()?)))
            .collect();
        for (latch, node) in latches(function) {
            // Until a loop is rotated, its test is at its top.
            let count =
                taken(latch).or_else(|| latch.successors().filter_map(|next| taken(ends[&next])).max());
            if let Some(name) = node.name() {
                *counts.entry(name).or_default() += count.unwrap_or_default();
            }
        }
    }
    counts
}
