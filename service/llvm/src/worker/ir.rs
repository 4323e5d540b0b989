//! Typed handles to the parts of a module.
//!
//! A handle borrows its [`Module`], and only passes, which need it mutably, delete anything. So every `unsafe`
//! block here passes LLVM a live value, of the class that the handle's type or its opcode shows.

use std::marker::PhantomData;

use super::api::{self, Ref, llvm, take_message};
use super::module::{Module, RETURN_STATUS};
use crate::ir::features::Opcode;

/// Any value: an instruction, argument, block, constant or global.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Value<'m>(Ref, PhantomData<&'m Module>);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    Argument,
    Block,
    Instruction,
    Function,
    Variable,
    Alias,
    /// A constant built from other constants: an expression, an aggregate, an ifunc, a block address.
    Composite,
    Integer,
    /// Any other constant.
    Data,
    Metadata,
    InlineAsm,
}

impl Kind {
    pub fn is_constant(self) -> bool {
        use Kind::*;
        matches!(self, Function | Variable | Alias | Composite | Integer | Data)
    }
}

/// What the features ask of a scalar integer constant.
#[derive(Clone, Copy)]
pub(super) struct Integer {
    pub bits: u32,
    pub is_zero: bool,
    pub is_one: bool,
}

const INTEGER_TYPE: i32 = 8;

impl<'m> Value<'m> {
    fn new(raw: Ref) -> Self {
        Self(raw, PhantomData)
    }

    pub fn raw(self) -> Ref {
        self.0
    }

    pub fn kind(self) -> Kind {
        // SAFETY: see the module's comment.
        match unsafe { llvm!(LLVMGetValueKind(self.0)) } {
            0 => Kind::Argument,
            1 => Kind::Block,
            5 => Kind::Function,
            6 => Kind::Alias,
            8 => Kind::Variable,
            7 | 9..=13 | 27 => Kind::Composite,
            18 => Kind::Integer,
            22 => Kind::Metadata,
            23 => Kind::InlineAsm,
            24 => Kind::Instruction,
            _ => Kind::Data,
        }
    }

    pub fn name(self) -> &'m [u8] {
        let mut len = 0;
        // SAFETY: the name lives as long as the value.
        unsafe {
            let start = llvm!(LLVMGetValueName2(self.0, &mut len));
            if len == 0 { &[] } else { std::slice::from_raw_parts(start, len) }
        }
    }

    /// Types are unique within a context, so the handle identifies the type.
    pub fn type_of(self) -> Ref {
        // SAFETY: see the module's comment.
        unsafe { llvm!(LLVMTypeOf(self.0)) }
    }

    /// Quick for a constant. For a global or a local value, LLVM first numbers all that is around it.
    pub fn print(self) -> String {
        // SAFETY: the call returns a fresh string.
        without_addresses(&unsafe { take_message(llvm!(LLVMPrintValueToString(self.0))) })
    }

    /// A named struct gives its name, without its definition.
    pub fn print_type(self) -> String {
        // SAFETY: the call returns a fresh string.
        let mut text =
            without_addresses(&unsafe { take_message(llvm!(LLVMPrintTypeToString(self.type_of()))) });
        text.truncate(text.find(" = type ").unwrap_or(text.len()));
        text
    }

    pub fn as_function(self) -> Option<Function<'m>> {
        (self.kind() == Kind::Function).then_some(Function(self))
    }

    /// `None` unless this is a variable that is defined here.
    pub fn initializer(self) -> Option<Value<'m>> {
        // SAFETY: only a variable is asked.
        let raw = (self.kind() == Kind::Variable).then(|| unsafe { llvm!(LLVMGetInitializer(self.0)) })?;
        (!raw.is_null()).then(|| Value::new(raw))
    }

    /// The constants that a composite one is made of.
    pub fn parts(self) -> impl Iterator<Item = Value<'m>> {
        // SAFETY: only a constant is asked, and each index is below the count.
        unsafe {
            let count = if self.kind() == Kind::Composite { llvm!(LLVMGetNumOperands(self.0)) } else { 0 };
            (0..count as u32).map(move |at| Value::new(llvm!(LLVMGetOperand(self.0, at))))
        }
    }

    /// Newer LLVMs do not record those of a plain constant.
    pub fn users(self) -> impl Iterator<Item = Value<'m>> {
        // SAFETY: each use has a user.
        unsafe {
            list(llvm!(LLVMGetFirstUse(self.0)), api::get().LLVMGetNextUse)
                .map(|each| Value::new(llvm!(LLVMGetUser(each))))
        }
    }

    /// `None` unless this is an instruction.
    pub fn enclosing_function(self) -> Option<Function<'m>> {
        // SAFETY: between passes, every instruction is in a block, and every block in a function.
        let parent = || unsafe { llvm!(LLVMGetBasicBlockParent(llvm!(LLVMGetInstructionParent(self.0)))) };
        (self.kind() == Kind::Instruction).then(|| Function(Value::new(parent())))
    }

    /// Whether this is a global that the link has to find in another object, and not one that may be absent.
    pub fn is_defined_elsewhere(self) -> bool {
        const AVAILABLE_EXTERNALLY: i32 = 1;
        const EXTERNAL_WEAK: i32 = 12;
        // SAFETY: only a global is asked.
        matches!(self.kind(), Kind::Function | Kind::Variable)
            && unsafe {
                let linkage = llvm!(LLVMGetLinkage(self.0));
                linkage == AVAILABLE_EXTERNALLY
                    || linkage != EXTERNAL_WEAK && llvm!(LLVMIsDeclaration(self.0)) != 0
            }
    }

    pub fn has_integer_type(self) -> bool {
        // SAFETY: see the module's comment.
        unsafe { llvm!(LLVMGetTypeKind(self.type_of())) == INTEGER_TYPE }
    }

    /// `None` unless this is a scalar integer constant. A vector splat can be of the same class.
    pub fn as_integer(self) -> Option<Integer> {
        if self.kind() != Kind::Integer || !self.has_integer_type() {
            return None;
        }
        // SAFETY: this is an integer constant, and its value is read only where it fits in 64 bits.
        unsafe {
            let (ty, bits) = (self.type_of(), llvm!(LLVMGetIntTypeWidth(self.type_of())));
            let small = (bits <= 64).then(|| llvm!(LLVMConstIntGetZExtValue(self.0)));
            let is = |n| small.map_or_else(|| llvm!(LLVMConstInt(ty, n, 0)) == self.0, |value| value == n);
            Some(Integer { bits, is_zero: is(0), is_one: is(1) })
        }
    }
}

/// Outside a module, LLVM prints a struct that has no name as its address, which differs from run to run.
fn without_addresses(printed: &[u8]) -> String {
    let printed = String::from_utf8_lossy(printed);
    let mut pieces = printed.split("%\"type 0x");
    let first = pieces.next().unwrap_or_default();
    let rest =
        pieces.flat_map(|piece| ["%\"type", piece.trim_start_matches(|c: char| c.is_ascii_hexdigit())]);
    std::iter::once(first).chain(rest).collect()
}

/// Follows one of LLVM's linked lists.
///
/// # Safety
/// `next` is the successor function for the list that `first` heads, and the list outlives the iterator.
unsafe fn list(first: Ref, next: unsafe extern "C" fn(Ref) -> Ref) -> impl Iterator<Item = Ref> {
    let present = |item: Ref| (!item.is_null()).then_some(item);
    // SAFETY: as the caller promises.
    std::iter::successors(present(first), move |&item| present(unsafe { next(item) }).inspect(prefetch))
}

/// A walk waits mostly for memory. The successor is found one item early, which leaves time to fetch it and
/// the operands that lie just before it.
#[inline]
fn prefetch(item: &Ref) {
    #[cfg(target_arch = "x86_64")]
    for offset in [-64, 0, 56] {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        // SAFETY: a prefetch is only a hint, and is allowed for any address.
        unsafe { _mm_prefetch::<_MM_HINT_T0>(item.cast::<i8>().wrapping_offset(offset)) }
    }
    let _ = item;
}

impl Module {
    pub fn data_layout(&self) -> String {
        // SAFETY: the string belongs to the module, and is copied at once.
        unsafe { std::ffi::CStr::from_ptr(llvm!(LLVMGetDataLayoutStr(self.raw()))) }
            .to_string_lossy()
            .into_owned()
    }

    /// Definitions and declarations, in order.
    pub fn functions(&self) -> impl Iterator<Item = Function<'_>> {
        // SAFETY: see the module's comment.
        unsafe { list(llvm!(LLVMGetFirstFunction(self.raw())), api::get().LLVMGetNextFunction) }
            .map(|raw| Function(Value::new(raw)))
    }

    pub fn variables_and_aliases(&self) -> impl Iterator<Item = Value<'_>> {
        // SAFETY: see the module's comment.
        unsafe {
            let variables = list(llvm!(LLVMGetFirstGlobal(self.raw())), api::get().LLVMGetNextGlobal);
            let aliases = list(llvm!(LLVMGetFirstGlobalAlias(self.raw())), api::get().LLVMGetNextGlobalAlias);
            variables.chain(aliases).map(Value::new)
        }
    }

    /// The name and length of each list of named metadata.
    pub fn named_metadata(&self) -> impl Iterator<Item = (&[u8], u32)> {
        // SAFETY: each name is a C string that lives as long as the module.
        unsafe {
            list(llvm!(LLVMGetFirstNamedMetadata(self.raw())), api::get().LLVMGetNextNamedMetadata).map(
                |node| {
                    let name = llvm!(LLVMGetNamedMetadataName(node, &mut 0));
                    (
                        std::ffi::CStr::from_ptr(name).to_bytes(),
                        llvm!(LLVMGetNamedMetadataNumOperands(self.raw(), name)),
                    )
                },
            )
        }
    }
}

#[derive(Clone, Copy)]
pub(super) struct Function<'m>(Value<'m>);

impl<'m> Function<'m> {
    pub fn value(self) -> Value<'m> {
        self.0
    }

    pub fn name(self) -> &'m [u8] {
        self.0.name()
    }

    pub fn has_body(self) -> bool {
        self.blocks().next().is_some()
    }

    fn linkage(self) -> i32 {
        // SAFETY: see the module's comment.
        unsafe { llvm!(LLVMGetLinkage(self.0.0)) }
    }

    /// Whether it can be dropped once nothing uses it: `available_externally`, `linkonce_odr`, internal or private.
    pub fn is_discardable(self) -> bool {
        matches!(self.linkage(), 1 | 3 | 8 | 9)
    }

    /// Whether its body is here only to be inlined: `available_externally`.
    pub fn is_never_emitted(self) -> bool {
        self.linkage() == 1
    }

    /// Whether the linker may put another body in its place: `linkonce` or `weak`.
    pub fn may_be_replaced(self) -> bool {
        matches!(self.linkage(), 2 | 5)
    }

    /// Whether it is the one definition of an external symbol.
    pub fn is_external(self) -> bool {
        self.linkage() == 0
    }

    /// Whether other objects may hold copies of it, as of an inline function: `linkonce_odr`.
    pub fn is_shared_copy(self) -> bool {
        self.linkage() == 3
    }

    pub fn is_valid(self) -> bool {
        // SAFETY: see the module's comment.
        !self.has_body() || unsafe { llvm!(LLVMVerifyFunction(self.0.0, RETURN_STATUS)) } == 0
    }

    pub fn instructions(self) -> impl Iterator<Item = Instruction<'m>> {
        self.blocks().flat_map(Block::instructions)
    }

    pub fn arguments(self) -> impl Iterator<Item = Value<'m>> {
        // SAFETY: each index is below the count.
        unsafe {
            (0..llvm!(LLVMCountParams(self.0.0))).map(move |at| Value::new(llvm!(LLVMGetParam(self.0.0, at))))
        }
    }

    pub fn blocks(self) -> impl Iterator<Item = Block<'m>> {
        // SAFETY: see the module's comment.
        unsafe { list(llvm!(LLVMGetFirstBasicBlock(self.0.0)), api::get().LLVMGetNextBasicBlock) }
            .map(|raw| Block(Value::new(raw)))
    }
}

/// A block's first base class is `Value`, so one address is both of its handles.
#[derive(Clone, Copy)]
pub(super) struct Block<'m>(Value<'m>);

impl<'m> Block<'m> {
    pub fn value(self) -> Value<'m> {
        self.0
    }

    pub fn instructions(self) -> impl Iterator<Item = Instruction<'m>> {
        // SAFETY: see the module's comment.
        unsafe {
            list(llvm!(LLVMGetFirstInstruction(self.0.0)), api::get().LLVMGetNextInstruction).map(|raw| {
                Instruction {
                    value: Value::new(raw),
                    opcode: Opcode::from_c_api(llvm!(LLVMGetInstructionOpcode(raw))),
                    operand_count: llvm!(LLVMGetNumOperands(raw)) as u32,
                }
            })
        }
    }
}

#[derive(Clone, Copy)]
pub(super) struct Instruction<'m> {
    value: Value<'m>,
    opcode: Opcode,
    operand_count: u32,
}

/// One operand slot of an instruction.
#[derive(Clone, Copy)]
pub(super) struct Use<'m> {
    user: Ref,
    index: u32,
    value: Value<'m>,
}

impl<'m> Use<'m> {
    pub fn value(self) -> Value<'m> {
        self.value
    }

    /// Moves this use to the front of its value's use list, by setting the operand to itself.
    pub fn move_to_front(self) {
        // SAFETY: the slot exists and keeps its value, and no iterator here follows a use list.
        unsafe { llvm!(LLVMSetOperand(self.user, self.index, self.value.0)) }
    }
}

impl<'m> Instruction<'m> {
    pub fn value(self) -> Value<'m> {
        self.value
    }

    pub fn opcode(self) -> Opcode {
        self.opcode
    }

    pub fn operands(self) -> impl DoubleEndedIterator<Item = Use<'m>> + ExactSizeIterator {
        let user = self.value.0;
        // SAFETY: each index is below the count.
        let operand = move |index| Value::new(unsafe { llvm!(LLVMGetOperand(user, index)) });
        (0..self.operand_count).map(move |index| Use { user, index, value: operand(index) })
    }

    /// A phi's incoming blocks, which are not operands.
    pub fn incoming_blocks(self) -> impl Iterator<Item = Value<'m>> {
        let count = if self.opcode == Opcode::PHI { self.operand_count } else { 0 };
        // SAFETY: a phi has one incoming block for each operand.
        (0..count).map(move |at| Value::new(unsafe { llvm!(LLVMGetIncomingBlock(self.value.0, at)) }))
    }

    /// A switch's case values where they are not operands, which is from LLVM 22 on.
    pub fn separate_case_values(self) -> impl Iterator<Item = Value<'m>> {
        let case_value = api::get().LLVMGetSwitchCaseValue.filter(|_| self.opcode == Opcode::Switch);
        case_value.into_iter().flat_map(move |get| {
            // SAFETY: the operands are the condition and the successors, of which 0 is the default.
            (1..self.operand_count - 1).map(move |at| Value::new(unsafe { get(self.value.0, at) }))
        })
    }

    /// Visits the operands with the indices that they had in LLVM 10, where they included a switch's case values
    /// and a shuffle's mask. Blocks may be left out.
    pub fn for_each_llvm10_operand(self, mut visit: impl FnMut(u32, Value<'m>)) {
        let has_separate_cases = self.separate_case_values().next().is_some();
        let direct = self.operands().take(if has_separate_cases { 1 } else { usize::MAX });
        direct.for_each(|operand| visit(operand.index, operand.value));
        self.separate_case_values().zip(1..).for_each(|(case, number)| visit(2 * number, case));
        if self.opcode == Opcode::ShuffleVector {
            visit(2, self.shuffle_mask());
        }
    }

    fn shuffle_mask(self) -> Value<'m> {
        // SAFETY: this is a shuffle, whose mask is never empty. The context owns the constants.
        unsafe {
            let int32 = llvm!(LLVMInt32TypeInContext(llvm!(LLVMGetTypeContext(self.value.type_of()))));
            let element = |at| match u64::try_from(llvm!(LLVMGetMaskValue(self.value.0, at))) {
                Ok(lane) => llvm!(LLVMConstInt(int32, lane, 0)),
                Err(_) => llvm!(LLVMGetPoison(int32)),
            };
            let elements: Vec<_> = (0..llvm!(LLVMGetNumMaskElements(self.value.0))).map(element).collect();
            Value::new(llvm!(LLVMConstVector(elements.as_ptr(), elements.len() as u32)))
        }
    }

    /// The block of each successor slot.
    pub fn successors(self) -> impl Iterator<Item = Value<'m>> {
        let raw = self.value.0;
        // SAFETY: only a terminator is asked, and each index is below the count.
        unsafe {
            let is_terminator = !llvm!(LLVMIsATerminatorInst(raw)).is_null();
            let count = if is_terminator { llvm!(LLVMGetNumSuccessors(raw)) } else { 0 };
            (0..count).map(move |at| Value::new(llvm!(LLVMGetSuccessor(raw, at))))
        }
    }

    /// The function that a `call` names directly, with that function's own type.
    pub fn direct_callee(self) -> Option<Function<'m>> {
        self.called_function().filter(|_| self.opcode == Opcode::Call)
    }

    /// The same for a `call` or an `invoke`.
    pub fn called_function(self) -> Option<Function<'m>> {
        let is_call = matches!(self.opcode, Opcode::Call | Opcode::Invoke);
        let callee = is_call.then(|| self.operands().next_back())??.value;
        // SAFETY: this is a call, and the callee's type is asked for only if it is a function.
        let is_direct = callee.kind() == Kind::Function
            && unsafe {
                llvm!(LLVMGetCalledFunctionType(self.value.0)) == llvm!(LLVMGlobalGetValueType(callee.0))
            };
        is_direct.then_some(Function(callee))
    }
}
