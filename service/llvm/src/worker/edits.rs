//! Changing a global's attributes, name and linkage.
//!
//! Every `unsafe` block here passes LLVM a live global, and none deletes anything while a handle can exist.

use std::ffi::{CStr, CString};
use std::ptr::null_mut;

use super::api::{Ref, llvm};
use super::attributes::EnumAttribute;
use super::ir::{Function, Instruction, Kind, Value};
use super::module::{FUNCTION_INDEX, Module};

#[derive(Clone, Copy)]
pub(super) enum Linkage {
    External = 0,
    AvailableExternally = 1,
    LinkOnceOdr = 3,
    Appending = 7,
    Internal = 8,
    Private = 9,
}

impl Function<'_> {
    /// One that this LLVM lacks is not added.
    pub fn add_attribute(self, name: &str) {
        let EnumAttribute(kind) = EnumAttribute::named(name);
        if kind != 0 {
            // SAFETY: see the module's comment.
            self.add(unsafe { llvm!(LLVMCreateEnumAttribute(self.context(), kind, 0)) });
        }
    }

    pub fn set_string_attribute(self, key: &str, value: &str) {
        let [(key, key_len), (value, len)] =
            [key, value].map(|text| (text.as_ptr().cast(), text.len() as u32));
        // SAFETY: LLVM copies that many bytes of each.
        self.add(unsafe { llvm!(LLVMCreateStringAttribute(self.context(), key, key_len, value, len)) });
    }

    fn add(self, attribute: Ref) {
        // SAFETY: the attribute is of this function's context.
        unsafe { llvm!(LLVMAddAttributeAtIndex(self.value().raw(), FUNCTION_INDEX, attribute)) }
    }

    fn context(self) -> Ref {
        // SAFETY: see the module's comment.
        unsafe { llvm!(LLVMGetTypeContext(self.value().type_of())) }
    }
}

impl Instruction<'_> {
    /// Sets every fast-math flag, if it can have any.
    pub fn allow_fast_math(self) {
        const ALL: u32 = 0x7f;
        // SAFETY: only an instruction that can have the flags gets them.
        unsafe {
            if llvm!(LLVMCanValueUseFastMathFlags(self.value().raw())) != 0 {
                llvm!(LLVMSetFastMathFlags(self.value().raw(), ALL));
            }
        }
    }
}

/// For a value that is not a function, a variable or an alias, these answer no and do nothing.
impl Value<'_> {
    pub fn is_global(self) -> bool {
        matches!(self.kind(), Kind::Function | Kind::Variable | Kind::Alias)
    }

    pub fn has_linkage(self, linkage: Linkage) -> bool {
        // SAFETY: only a global is asked.
        self.is_global() && unsafe { llvm!(LLVMGetLinkage(self.raw())) } == linkage as i32
    }

    pub fn is_local(self) -> bool {
        self.has_linkage(Linkage::Internal) || self.has_linkage(Linkage::Private)
    }

    pub fn is_in_comdat(self) -> bool {
        // SAFETY: only a function or a variable is asked.
        self.is_object() && !unsafe { llvm!(LLVMGetComdat(self.raw())) }.is_null()
    }

    fn is_object(self) -> bool {
        matches!(self.kind(), Kind::Function | Kind::Variable)
    }

    pub fn set_linkage(self, linkage: Linkage) {
        if self.is_global() {
            // SAFETY: it is a global.
            unsafe { llvm!(LLVMSetLinkage(self.raw(), linkage as i32)) }
        }
    }

    /// Lets the other objects of the same link refer to it.
    pub fn make_hidden(self) {
        const HIDDEN: i32 = 1;
        if self.is_global() {
            self.set_linkage(Linkage::External);
            // SAFETY: it is a global.
            unsafe { llvm!(LLVMSetVisibility(self.raw(), HIDDEN)) }
        }
    }

    /// Keeps the code generator from emitting a definition.
    pub fn leave_to_another_object(self) {
        // SAFETY: only a function or a variable is asked.
        if self.is_object() && unsafe { llvm!(LLVMIsDeclaration(self.raw())) } == 0 {
            self.leave_comdat();
            self.set_linkage(Linkage::AvailableExternally);
        }
    }

    pub fn leave_comdat(self) {
        if self.is_object() {
            // SAFETY: it is a function or a variable.
            unsafe { llvm!(LLVMSetComdat(self.raw(), null_mut())) }
        }
    }

    /// Has an alias's users name what it stands for, so that `globaldce` can drop it.
    pub fn dissolve_alias(self) {
        if self.kind() == Kind::Alias {
            // SAFETY: an alias has the type of what it stands for.
            unsafe { llvm!(LLVMReplaceAllUsesWith(self.raw(), llvm!(LLVMAliasGetAliasee(self.raw())))) }
            self.set_linkage(Linkage::Internal);
        }
    }

    /// Whether it is a variable that never changes, and whose value no other definition can replace.
    pub fn is_fixed_constant(self) -> bool {
        let linkages = [Linkage::External, Linkage::LinkOnceOdr, Linkage::Internal, Linkage::Private];
        // SAFETY: only a variable is asked.
        self.kind() == Kind::Variable
            && unsafe { llvm!(LLVMIsGlobalConstant(self.raw())) } != 0
            && linkages.into_iter().any(|linkage| self.has_linkage(linkage))
    }
}

impl Module {
    /// Functions, variables and aliases.
    pub fn globals(&self) -> impl Iterator<Item = Value<'_>> {
        self.functions().map(Function::value).chain(self.variables_and_aliases())
    }

    /// Gives a new name to each global that `name` has one for. Names that were read before do not outlive this.
    pub fn rename(&mut self, name: impl Fn(usize, Value<'_>) -> Option<Vec<u8>>) {
        let new: Vec<_> =
            self.globals().enumerate().filter_map(|(at, each)| Some((each, name(at, each)?))).collect();
        for (global, name) in new {
            // SAFETY: LLVM copies that many bytes, and `&mut self` shows that nothing borrows the old name.
            unsafe { llvm!(LLVMSetValueName2(global.raw(), name.as_ptr(), name.len())) }
        }
    }

    /// Gives a function, and its tables, sections of their own in the object.
    pub fn give_own_sections(&self, function: Function<'_>) {
        let name = CString::new(function.name()).unwrap_or_default();
        // SAFETY: LLVM copies the name.
        unsafe {
            llvm!(LLVMSetComdat(
                function.value().raw(),
                llvm!(LLVMGetOrInsertComdat(self.raw(), name.as_ptr()))
            ))
        }
    }

    /// The bytes of a variable, or 0 for any other value.
    pub fn variable_bytes(&self, value: Value<'_>) -> u64 {
        if value.kind() != Kind::Variable || value.is_defined_elsewhere() {
            return 0;
        }
        // SAFETY: the type of a variable that is defined has a size.
        unsafe {
            let layout = llvm!(LLVMGetModuleDataLayout(self.raw()));
            llvm!(LLVMABISizeOfType(layout, llvm!(LLVMGlobalGetValueType(value.raw()))))
        }
    }

    /// Drops what only one object may have: the lists of initialisers and of used globals, and assembly.
    pub fn remove_lists_and_assembly(&mut self) {
        let lists = self.globals().filter(|each| each.has_linkage(Linkage::Appending));
        let lists: Vec<_> = lists.filter(|list| list.users().next().is_none()).map(Value::raw).collect();
        // SAFETY: nothing uses the lists, and `&mut self` shows that no handle into the module is alive.
        unsafe {
            lists.into_iter().for_each(|list| llvm!(LLVMDeleteGlobal(list)));
            llvm!(LLVMSetModuleInlineAsm2(self.raw(), c"".as_ptr(), 0));
        }
    }

    /// Keeps the optimiser from removing or changing the globals that `is_kept` picks, as `used` does in C.
    pub fn mark_as_used(&mut self, is_kept: impl Fn(Value<'_>) -> bool) {
        const LIST: &CStr = c"llvm.compiler.used";
        let mut members: Vec<_> = self.globals().filter(|&each| is_kept(each)).map(Value::raw).collect();
        if members.is_empty() {
            return;
        }
        // SAFETY: the old list is an array of constants that nothing uses, and `&mut self` shows that no handle to
        // it is alive. LLVM copies the members.
        unsafe {
            if let Some(old) = self.globals().find(|each| each.name() == LIST.to_bytes()).map(Value::raw) {
                let array = llvm!(LLVMGetInitializer(old));
                members.extend(
                    (0..llvm!(LLVMGetNumOperands(array))).map(|at| llvm!(LLVMGetOperand(array, at as u32))),
                );
                llvm!(LLVMDeleteGlobal(old));
            }
            let pointer = llvm!(LLVMPointerTypeInContext(llvm!(LLVMGetModuleContext(self.raw())), 0));
            members.iter_mut().for_each(|member| *member = llvm!(LLVMConstPointerCast(*member, pointer)));
            let array = llvm!(LLVMConstArray2(pointer, members.as_ptr(), members.len() as u64));
            let list = llvm!(LLVMAddGlobal(self.raw(), llvm!(LLVMTypeOf(array)), LIST.as_ptr()));
            llvm!(LLVMSetInitializer(list, array));
            llvm!(LLVMSetLinkage(list, Linkage::Appending as i32));
            llvm!(LLVMSetSection(list, c"llvm.metadata".as_ptr()));
        }
    }

    pub fn strip_debug_information(&mut self) {
        // SAFETY: `&mut self` shows that no handle into the module is alive.
        unsafe { llvm!(LLVMStripModuleDebugInfo(self.raw())) };
    }
}
