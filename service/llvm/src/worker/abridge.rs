//! Taking the bodies out of functions. What is left can be written, and is of no other use.

use std::ptr::null_mut;

use super::api::{Ref, llvm};
use super::ir::Function;
use super::module::Module;
use super::pins::is_start_up;
use super::protocol::Keep;

const EXTERNAL_LINKAGE: i32 = 0;

impl Module {
    /// A plan for traps in place of the code that is this module's own. Its initialisers run, and its copies of
    /// inline functions may be picked by the linker, whether or not the rest is ever called.
    pub fn plan_for_traps(&self) -> Vec<Keep> {
        let emitted = self.functions().filter(|function| function.has_body() && !function.is_never_emitted());
        let is_spared = |function: Function<'_>| function.is_shared_copy() || is_start_up(function);
        emitted.map(|function| if is_spared(function) { Keep::Body } else { Keep::Trap }).collect()
    }

    /// `plan` has an entry for each function that has code. The blocks are only detached, as that is quicker
    /// than deleting them, so the module must never be dropped.
    pub fn abridge(self, plan: &[Keep]) -> &'static Self {
        let module = Box::leak(Box::new(self));
        let emitted =
            module.functions().filter(|function| function.has_body() && !function.is_never_emitted());
        for (function, &keep) in emitted.zip(plan).filter(|(_, keep)| **keep != Keep::Body) {
            let blocks: Vec<_> = function.blocks().map(|block| block.value().raw()).collect();
            let function = function.value().raw();
            // SAFETY: the handles are a live function and its blocks, and nothing is deleted.
            unsafe {
                for block in blocks {
                    // A table of labels needs relocating just as one of functions does.
                    if let Some(address) = address_of(block) {
                        llvm!(LLVMReplaceAllUsesWith(address, function));
                    }
                    llvm!(LLVMRemoveBasicBlockFromParent(block));
                }
                if keep != Keep::Name {
                    let context = llvm!(LLVMGetModuleContext(module.raw()));
                    let builder = llvm!(LLVMCreateBuilderInContext(context));
                    let block = llvm!(LLVMAppendBasicBlockInContext(context, function, c"".as_ptr()));
                    llvm!(LLVMPositionBuilderAtEnd(builder, block));
                    if keep == Keep::Trap {
                        let id =
                            llvm!(LLVMLookupIntrinsicID(c"llvm.trap".as_ptr(), c"llvm.trap".count_bytes()));
                        let trap = llvm!(LLVMGetIntrinsicDeclaration(module.raw(), id, null_mut(), 0));
                        let signature = llvm!(LLVMGlobalGetValueType(trap));
                        llvm!(LLVMBuildCall2(builder, signature, trap, null_mut(), 0, c"".as_ptr()));
                    }
                    llvm!(LLVMBuildUnreachable(builder));
                    llvm!(LLVMDisposeBuilder(builder));
                } else {
                    llvm!(LLVMSetLinkage(function, EXTERNAL_LINKAGE));
                    llvm!(LLVMSetComdat(function, null_mut()));
                    if llvm!(LLVMHasPersonalityFn(function)) != 0 {
                        llvm!(LLVMSetPersonalityFn(function, null_mut()));
                    }
                    llvm!(LLVMGlobalClearMetadata(function));
                }
            }
        }
        module
    }
}

/// The `blockaddress` constant of a block, if it has one.
///
/// # Safety
/// `block` is a live block.
unsafe fn address_of(block: Ref) -> Option<Ref> {
    // SAFETY: a use list ends in null, and each use has a user.
    unsafe {
        let present = |handle: Ref| (!handle.is_null()).then_some(handle);
        let uses = std::iter::successors(present(llvm!(LLVMGetFirstUse(block))), |&each| {
            present(llvm!(LLVMGetNextUse(each)))
        });
        uses.map(|each| llvm!(LLVMGetUser(each))).find(|&user| !llvm!(LLVMIsABlockAddress(user)).is_null())
    }
}
