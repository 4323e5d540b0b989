//! What a function, a call or a module says of itself, beyond its instructions.
//!
//! Every `unsafe` block here asks a live value only what its type, opcode or kind says that it has.

use std::ffi::{CStr, c_char};

use super::api::{Ref, llvm};
use super::ir::{Function, Instruction, Kind, Value};
use super::module::{FUNCTION_INDEX, Module};
use crate::ir::features::Opcode;

/// An attribute that has no name in a string, by its number in the loaded LLVM.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct EnumAttribute(pub u32);

impl EnumAttribute {
    /// One that this LLVM lacks is on no function.
    pub fn named(name: &str) -> Self {
        // SAFETY: LLVM reads only that many bytes.
        Self(unsafe { llvm!(LLVMGetEnumAttributeKindForName(name.as_ptr().cast(), name.len())) })
    }
}

/// A function's attribute. Equal ones have one handle, since they are unique within a context.
pub(super) enum Attribute<'m> {
    Enum(EnumAttribute),
    String { handle: Ref, key: &'m [u8], value: &'m [u8] },
}

/// # Safety
/// `start` points to `len` bytes that live for `'m`, unless `len` is 0.
unsafe fn bytes<'m>(start: *const c_char, len: usize) -> &'m [u8] {
    // SAFETY: as the caller promises.
    if len == 0 { &[] } else { unsafe { std::slice::from_raw_parts(start.cast(), len) } }
}

impl<'m> Function<'m> {
    pub fn has(self, attribute: EnumAttribute) -> bool {
        self.has_at(FUNCTION_INDEX, attribute)
    }

    pub fn has_attribute(self, name: &str) -> bool {
        self.has(EnumAttribute::named(name))
    }

    pub fn parameter_has(self, position: usize, attribute: EnumAttribute) -> bool {
        self.has_at(position as u32 + 1, attribute)
    }

    fn has_at(self, index: u32, EnumAttribute(kind): EnumAttribute) -> bool {
        // SAFETY: see the module's comment. An index past the parameters has no attributes.
        kind != 0 && !unsafe { llvm!(LLVMGetEnumAttributeAtIndex(self.value().raw(), index, kind)) }.is_null()
    }

    pub fn has_string_attribute(self, name: &str) -> bool {
        let (function, start, len) = (self.value().raw(), name.as_ptr().cast(), name.len() as u32);
        // SAFETY: LLVM reads only that many bytes.
        !unsafe { llvm!(LLVMGetStringAttributeAtIndex(function, FUNCTION_INDEX, start, len)) }.is_null()
    }

    pub fn remove_attribute(self, name: &str) {
        let kind = EnumAttribute::named(name).0;
        // SAFETY: removing an attribute invalidates no handle.
        unsafe { llvm!(LLVMRemoveEnumAttributeAtIndex(self.value().raw(), FUNCTION_INDEX, kind)) }
    }

    pub fn attributes(self) -> impl Iterator<Item = Attribute<'m>> {
        let function = self.value().raw();
        // SAFETY: the buffer has room for the count, and the context owns the strings.
        unsafe {
            let count = llvm!(LLVMGetAttributeCountAtIndex(function, FUNCTION_INDEX)) as usize;
            let mut handles = vec![std::ptr::null_mut(); count];
            llvm!(LLVMGetAttributesAtIndex(function, FUNCTION_INDEX, handles.as_mut_ptr()));
            handles.into_iter().map(|handle| {
                if llvm!(LLVMIsStringAttribute(handle)) == 0 {
                    return Attribute::Enum(EnumAttribute(llvm!(LLVMGetEnumAttributeKind(handle))));
                }
                let (mut key_len, mut value_len) = (0, 0);
                let key = llvm!(LLVMGetStringAttributeKind(handle, &mut key_len));
                let value = llvm!(LLVMGetStringAttributeValue(handle, &mut value_len));
                Attribute::String {
                    handle,
                    key: bytes(key, key_len as usize),
                    value: bytes(value, value_len as usize),
                }
            })
        }
    }

    /// Empty if it names none.
    pub fn section(self) -> &'m [u8] {
        // SAFETY: the context owns the name, which ends in NUL.
        unsafe {
            let name = llvm!(LLVMGetSection(self.value().raw()));
            if name.is_null() { &[] } else { CStr::from_ptr(name).to_bytes() }
        }
    }

    pub fn calling_convention(self) -> u32 {
        // SAFETY: see the module's comment.
        unsafe { llvm!(LLVMGetFunctionCallConv(self.value().raw())) }
    }

    /// Whether it handles exceptions, or cleans up as they pass.
    pub fn has_personality(self) -> bool {
        // SAFETY: see the module's comment.
        unsafe { llvm!(LLVMHasPersonalityFn(self.value().raw())) != 0 }
    }

    pub fn has_default_visibility(self) -> bool {
        // SAFETY: see the module's comment.
        unsafe { llvm!(LLVMGetVisibility(self.value().raw())) == 0 }
    }
}

impl<'m> Instruction<'m> {
    pub fn is_call(self) -> bool {
        matches!(self.opcode(), Opcode::Call | Opcode::Invoke | Opcode::CallBr)
    }

    /// What a call calls: a function, a pointer or inline assembly.
    pub fn callee(self) -> Option<Value<'m>> {
        self.operands().next_back().filter(|_| self.is_call()).map(|operand| operand.value())
    }

    /// Whether this is a call that has the attribute itself.
    pub fn has(self, EnumAttribute(kind): EnumAttribute) -> bool {
        // SAFETY: see the module's comment.
        self.is_call()
            && !unsafe { llvm!(LLVMGetCallSiteEnumAttribute(self.value().raw(), FUNCTION_INDEX, kind)) }
                .is_null()
    }

    pub fn is_must_tail_call(self) -> bool {
        const MUST_TAIL: i32 = 2;
        // SAFETY: see the module's comment.
        self.opcode() == Opcode::Call
            && unsafe { llvm!(LLVMGetTailCallKind(self.value().raw())) } == MUST_TAIL
    }

    /// The front end adds type-based alias information only when it optimises.
    pub fn has_alias_information(self) -> bool {
        const TBAA: u32 = 1;
        // SAFETY: see the module's comment.
        !unsafe { llvm!(LLVMGetMetadata(self.value().raw(), TBAA)) }.is_null()
    }
}

/// A piece of inline assembly.
pub(super) struct Assembly<'m> {
    pub text: &'m [u8],
    pub constraints: &'m [u8],
}

impl<'m> Value<'m> {
    pub fn as_assembly(self) -> Option<Assembly<'m>> {
        // SAFETY: this is inline assembly, and the context owns its strings.
        (self.kind() == Kind::InlineAsm).then(|| unsafe {
            let (mut text_len, mut constraints_len) = (0, 0);
            let text = llvm!(LLVMGetInlineAsmAsmString(self.raw(), &mut text_len));
            let constraints = llvm!(LLVMGetInlineAsmConstraintString(self.raw(), &mut constraints_len));
            Assembly { text: bytes(text, text_len), constraints: bytes(constraints, constraints_len) }
        })
    }

    pub fn is_block_address(self) -> bool {
        // SAFETY: any value may be asked.
        !unsafe { llvm!(LLVMIsABlockAddress(self.raw())) }.is_null()
    }
}

impl Module {
    /// Whether it has the module flag, with a value other than 0.
    pub fn has_flag(&self, name: &str) -> bool {
        // SAFETY: the flags that are asked for hold an integer, and as a value a constant is its own one operand.
        unsafe {
            let flag = llvm!(LLVMGetModuleFlag(self.raw(), name.as_ptr().cast(), name.len()));
            if flag.is_null() {
                return false;
            }
            let wrapped = llvm!(LLVMMetadataAsValue(llvm!(LLVMGetModuleContext(self.raw())), flag));
            let value = llvm!(LLVMIsAValueAsMetadata(wrapped));
            value.is_null() || llvm!(LLVMIsNull(llvm!(LLVMGetOperand(value, 0)))) == 0
        }
    }

    /// The assembly outside functions.
    pub fn assembly(&self) -> &[u8] {
        let mut len = 0;
        // SAFETY: the module owns the text.
        unsafe { bytes(llvm!(LLVMGetModuleInlineAsm(self.raw(), &mut len)), len) }
    }

    /// The bytes of one element of an `alloca`, which for a scalable vector are not known.
    pub fn allocated_bytes(&self, alloca: Instruction<'_>) -> Option<u64> {
        const ARRAY_OR_STRUCT: [i32; 2] = [10, 11];
        assert!(alloca.opcode() == Opcode::Alloca);
        // SAFETY: this is an alloca, and the size is asked only of an aggregate that holds no scalable vector.
        unsafe {
            let ty = llvm!(LLVMGetAllocatedType(alloca.value().raw()));
            if !ARRAY_OR_STRUCT.contains(&llvm!(LLVMGetTypeKind(ty))) {
                return Some(8);
            }
            let printed = super::api::take_message(llvm!(LLVMPrintTypeToString(ty)));
            let is_scalable = printed.windows(6).any(|word| word == b"vscale");
            (!is_scalable).then(|| llvm!(LLVMABISizeOfType(llvm!(LLVMGetModuleDataLayout(self.raw())), ty)))
        }
    }
}
