//! Hashing what printed IR shows of a value besides its operands: flags, alignment, attributes and metadata.
//!
//! Types, attributes and metadata are unique within a context, so their addresses stand for them. Every
//! `unsafe` block here asks a live value only what its opcode or kind says that it has.

use std::hash::Hasher;

use rustc_hash::FxHasher;

use super::api::{self, Ref, llvm};
use super::ir::{Instruction, Kind, Value};
use super::module::FUNCTION_INDEX;
use crate::ir::features::Opcode;

#[derive(Default)]
pub(super) struct Fingerprint {
    hasher: FxHasher,
    attributes: Vec<Ref>,
    /// Whether instructions have source locations worth reading.
    pub has_debug_info: bool,
}

type CountAttributes = unsafe extern "C" fn(Ref, u32) -> u32;
type GetAttributes = unsafe extern "C" fn(Ref, u32, *mut Ref);

impl Fingerprint {
    pub fn finish(&self) -> u64 {
        self.hasher.finish()
    }

    /// Starts afresh, and returns the hash of all that came before.
    pub fn restart(&mut self) -> u64 {
        std::mem::take(&mut self.hasher).finish()
    }

    #[inline]
    pub fn add(&mut self, word: usize) {
        self.hasher.write_usize(word);
    }

    pub fn add_bytes(&mut self, bytes: &[u8]) {
        self.hasher.write(bytes);
    }

    pub fn add_instruction(&mut self, instruction: Instruction<'_>) {
        use Opcode::*;
        let (raw, opcode, api) = (instruction.value().raw(), instruction.opcode(), api::get());
        self.add(instruction.value().type_of() as usize + opcode as usize);
        // SAFETY: see the module's comment.
        unsafe {
            let fast_math = || match llvm!(LLVMCanValueUseFastMathFlags(raw)) {
                0 => 0,
                _ => llvm!(LLVMGetFastMathFlags(raw)) as usize,
            };
            let wrapping = || (llvm!(LLVMGetNSW(raw)) * 2 + llvm!(LLVMGetNUW(raw))) as usize;
            let alignment = || llvm!(LLVMGetAlignment(raw)) as usize;
            let flags = match opcode {
                Load | Store => alignment() * 8 + llvm!(LLVMGetOrdering(raw)) as usize,
                Add | Sub | Mul | Shl => wrapping(),
                // Truncations got their flags in the same release as address arithmetic.
                Trunc if api.LLVMGEPGetNoWrapFlags.is_some() => wrapping(),
                UDiv | SDiv | LShr | AShr => llvm!(LLVMGetExact(raw)) as usize,
                Or => llvm!(LLVMGetIsDisjoint(raw)) as usize,
                ZExt => llvm!(LLVMGetNNeg(raw)) as usize,
                UIToFP if api.LLVMGEPGetNoWrapFlags.is_some() => llvm!(LLVMGetNNeg(raw)) as usize,
                ICmp => {
                    (llvm!(LLVMGetICmpPredicate(raw)) * 2 + api.LLVMGetICmpSameSign.map_or(0, |get| get(raw)))
                        as usize
                }
                FCmp => fast_math() * 16 + llvm!(LLVMGetFCmpPredicate(raw)) as usize,
                FNeg | FAdd | FSub | FMul | FDiv | FRem | FPTrunc | FPExt | Select | PHI => fast_math(),
                Alloca => llvm!(LLVMGetAllocatedType(raw)) as usize ^ alignment() << 48,
                AtomicRMW => alignment() * 32 + llvm!(LLVMGetAtomicRMWBinOp(raw)) as usize,
                LandingPad => llvm!(LLVMIsCleanup(raw)) as usize,
                GetElementPtr => {
                    let flags = api
                        .LLVMGEPGetNoWrapFlags
                        .map_or_else(|| llvm!(LLVMIsInBounds(raw)) as u32, |get| get(raw));
                    llvm!(LLVMGetGEPSourceElementType(raw)) as usize + flags as usize
                }
                ExtractValue | InsertValue => {
                    let (indices, count) =
                        (llvm!(LLVMGetIndices(raw)), llvm!(LLVMGetNumIndices(raw)) as usize);
                    (0..count).for_each(|at| self.add(*indices.add(at) as usize));
                    count
                }
                ShuffleVector => {
                    let count = llvm!(LLVMGetNumMaskElements(raw));
                    (0..count).for_each(|at| self.add(llvm!(LLVMGetMaskValue(raw, at)) as usize));
                    count as usize
                }
                Call | Invoke => {
                    let arguments = llvm!(LLVMGetNumArgOperands(raw));
                    self.add_attributes(
                        raw,
                        arguments,
                        api.LLVMGetCallSiteAttributeCount,
                        api.LLVMGetCallSiteAttributes,
                    );
                    let tail = if opcode == Call { llvm!(LLVMGetTailCallKind(raw)) as usize } else { 0 };
                    fast_math() << 16 | (llvm!(LLVMGetInstructionCallConv(raw)) as usize) << 2 | tail
                }
                _ => 0,
            };
            self.add(flags);
            if llvm!(LLVMHasMetadata(raw)) != 0 {
                // Reading an access's metadata would be a third of the walk, and passes change it only when
                // they also move or merge the access.
                if matches!(opcode, Load | Store) {
                    self.add(1);
                } else {
                    self.add_metadata(raw, api.LLVMInstructionGetAllMetadataOtherThanDebugLoc);
                }
                if self.has_debug_info {
                    self.add(llvm!(LLVMInstructionGetDebugLoc(raw)) as usize);
                }
            }
        }
    }

    /// Adds what [`add_instruction`](Self::add_instruction) leaves out of a load or a store.
    pub fn add_access_metadata(&mut self, access: Instruction<'_>) {
        // SAFETY: this is an instruction.
        unsafe {
            self.add_metadata(access.value().raw(), api::get().LLVMInstructionGetAllMetadataOtherThanDebugLoc)
        }
    }

    /// Adds a function without its body, a variable or an alias.
    pub fn add_global(&mut self, global: Value<'_>) {
        let (raw, kind, api) = (global.raw(), global.kind(), api::get());
        assert!(matches!(kind, Kind::Function | Kind::Variable | Kind::Alias));
        self.add_bytes(global.name());
        // SAFETY: see the module's comment.
        unsafe {
            self.add(llvm!(LLVMGlobalGetValueType(raw)) as usize);
            for property in [api.LLVMGetLinkage, api.LLVMGetVisibility, api.LLVMGetUnnamedAddress] {
                self.add(property(raw) as usize);
            }
            if kind == Kind::Alias {
                return self.add(llvm!(LLVMAliasGetAliasee(raw)) as usize);
            }
            self.add(llvm!(LLVMGetAlignment(raw)) as usize);
            self.add(llvm!(LLVMGetComdat(raw)) as usize);
            self.add_metadata(raw, api.LLVMGlobalCopyAllMetadata);
            if kind == Kind::Variable {
                return self.add(
                    llvm!(LLVMGetInitializer(raw)) as usize + llvm!(LLVMIsGlobalConstant(raw)) as usize,
                );
            }
            self.add(
                llvm!(LLVMGetFunctionCallConv(raw)) as usize * 2 + llvm!(LLVMHasPersonalityFn(raw)) as usize,
            );
            let parameters = llvm!(LLVMCountParams(raw));
            self.add_attributes(
                raw,
                parameters,
                api.LLVMGetAttributeCountAtIndex,
                api.LLVMGetAttributesAtIndex,
            );
        }
    }

    /// # Safety
    /// `count` and `get` are the pair for the class of `owner`.
    unsafe fn add_attributes(
        &mut self,
        owner: Ref,
        parameters: u32,
        count: CountAttributes,
        get: GetAttributes,
    ) {
        for index in (0..=parameters).chain([FUNCTION_INDEX]) {
            // SAFETY: as the caller promises, and the buffer has room for what `count` announced.
            unsafe {
                let len = count(owner, index) as usize;
                if len > 0 {
                    self.attributes.resize(len, std::ptr::null_mut());
                    get(owner, index, self.attributes.as_mut_ptr());
                    self.attributes.iter().for_each(|&attribute| self.hasher.write_usize(attribute as usize));
                    self.add(index as usize);
                }
            }
        }
    }

    /// # Safety
    /// `copy_all` is the function for the class of `owner`.
    unsafe fn add_metadata(&mut self, owner: Ref, copy_all: unsafe extern "C" fn(Ref, *mut usize) -> Ref) {
        let mut count = 0;
        // SAFETY: as the caller promises, and each index is below the count.
        unsafe {
            let entries = copy_all(owner, &mut count);
            (0..count as u32)
                .for_each(|at| self.add(llvm!(LLVMValueMetadataEntriesGetMetadata(entries, at)) as usize));
            llvm!(LLVMDisposeValueMetadataEntries(entries));
        }
    }
}
