//! A module with a context of its own, and what can be done to it as a whole.
//!
//! Every `unsafe` block here passes LLVM only handles that `self` owns and pointers to live locals.

use std::cell::RefCell;
use std::collections::HashMap;
use std::ffi::{CStr, CString};
use std::ptr::null_mut;
use std::rc::Rc;

use optgym_proto::{Error, ErrorKind, Result};

use super::api::{Ref, llvm, take_message};
use super::protocol::Machine;
use crate::actions::Pipeline;

/// The attribute index that means the function itself.
pub(super) const FUNCTION_INDEX: u32 = u32::MAX;

/// Has the verifier report a fault, and not end the process.
pub(super) const RETURN_STATUS: i32 = 2;

struct Context(Ref);

pub(super) struct Module {
    /// Only its [copies](Self::copy) share it.
    context: Rc<Context>,
    /// Null only while a constructor is at work.
    raw: Ref,
}

thread_local! {
    /// The errors that LLVM has reported since they were last taken. Without a handler it would exit.
    static DIAGNOSTICS: RefCell<Vec<String>> = const { RefCell::new(Vec::new()) };
}

extern "C" fn on_diagnostic(diagnostic: Ref, _: Ref) {
    const ERROR: i32 = 0;
    // SAFETY: LLVM keeps the diagnostic alive during the call.
    unsafe {
        if llvm!(LLVMGetDiagInfoSeverity(diagnostic)) == ERROR {
            let text = take_message(llvm!(LLVMGetDiagInfoDescription(diagnostic)));
            DIAGNOSTICS.with_borrow_mut(|errors| errors.push(excerpt(&text)));
        }
    }
}

fn check_diagnostics(kind: ErrorKind) -> Result<()> {
    DIAGNOSTICS.take().into_iter().next().map_or(Ok(()), |first| Err(Error::new(kind, first)))
}

/// The start of a message that can quote whole functions.
fn excerpt(text: &[u8]) -> String {
    String::from_utf8_lossy(&text[..text.len().min(600)]).trim_end().to_owned()
}

fn c_string(text: &str) -> Result<CString> {
    CString::new(text).map_err(|_| Error::invalid(format!("{text:?} holds a NUL character")))
}

impl Module {
    fn unfilled(discard_value_names: bool) -> Self {
        // SAFETY: the handler ignores its second argument.
        unsafe {
            let context = llvm!(LLVMContextCreate());
            llvm!(LLVMContextSetDiscardValueNames(context, discard_value_names.into()));
            llvm!(LLVMContextSetDiagnosticHandler(context, on_diagnostic, null_mut()));
            Self { context: Rc::new(Context(context)), raw: null_mut() }
        }
    }

    pub fn empty() -> Self {
        let mut module = Self::unfilled(true);
        // SAFETY: see the module's comment.
        module.raw = unsafe { llvm!(LLVMModuleCreateWithNameInContext(c"-".as_ptr(), module.context.0)) };
        module
    }

    /// Reads a user's bitcode or textual IR. Value names are kept, since text cannot be parsed without them.
    pub fn from_file(name: &str, bytes: &[u8]) -> Result<Self> {
        let mut module = Self::unfilled(false);
        let buffer = std::mem::ManuallyDrop::new(Buffer::copy_of(bytes, &c_string(name)?));
        let mut message = null_mut();
        // SAFETY: the parser takes over the buffer, and sets the message only if it fails.
        let (failed, message) = unsafe {
            let failed =
                llvm!(LLVMParseIRInContext(module.context.0, buffer.0, &mut module.raw, &mut message));
            (failed != 0, take_message(message))
        };
        let reported = check_diagnostics(ErrorKind::InvalidBenchmark).map_err(|error| error.context(name));
        if failed { Err(Error::invalid_benchmark(excerpt(&message))) } else { reported.map(|()| module) }
    }

    /// Reads bitcode that LLVM wrote, without value names.
    pub fn from_bitcode(bytes: &[u8]) -> Result<Self> {
        let mut module = Self::unfilled(true);
        let buffer = Buffer::copy_of(bytes, c"-");
        // SAFETY: this parser only borrows the buffer, and reads all of it before it returns.
        let failed =
            unsafe { llvm!(LLVMParseBitcodeInContext2(module.context.0, buffer.0, &mut module.raw)) };
        check_diagnostics(ErrorKind::Crashed)
            .map_err(|error| error.context("LLVM cannot read its own bitcode"))?;
        if failed != 0 {
            Err(Error::new(ErrorKind::Crashed, "LLVM cannot read its own bitcode"))
        } else {
            Ok(module)
        }
    }

    /// Quicker than a round trip through bitcode, but what one of them leaves in the context, the other may meet.
    pub fn copy(&self) -> Self {
        // SAFETY: see the module's comment.
        Self { context: self.context.clone(), raw: unsafe { llvm!(LLVMCloneModule(self.raw)) } }
    }

    pub(super) fn raw(&self) -> Ref {
        self.raw
    }

    pub fn bitcode(&self) -> Buffer {
        // SAFETY: see the module's comment.
        let bitcode = Buffer(unsafe { llvm!(LLVMWriteBitcodeToMemoryBuffer(self.raw)) });
        // The writer assembles what is outside functions, for a table of symbols that only linkers read. Here it
        // cannot find the files that such assembly takes in.
        DIAGNOSTICS.take();
        bitcode
    }

    pub fn has_debug_information(&self) -> bool {
        self.named_metadata().any(|(name, _)| name == b"llvm.dbg.cu")
    }

    /// Its bitcode without debug information. The module keeps that.
    pub fn stripped_bitcode(&self) -> Result<Buffer> {
        if !self.has_debug_information() {
            return Ok(self.bitcode());
        }
        let mut copy = Self::from_bitcode(&self.bitcode())?;
        copy.strip_debug_information();
        Ok(copy.bitcode())
    }

    pub fn print(&self) -> Vec<u8> {
        // SAFETY: see the module's comment.
        unsafe { take_message(llvm!(LLVMPrintModuleToString(self.raw))) }
    }

    pub fn verify(&self) -> Result<()> {
        let mut message = null_mut();
        // SAFETY: see the module's comment.
        let (broken, message) = unsafe {
            (llvm!(LLVMVerifyModule(self.raw, RETURN_STATUS, &mut message)) != 0, take_message(message))
        };
        if broken {
            return Err(Error::new(
                ErrorKind::Crashed,
                format!("the IR is not valid: {}", excerpt(&message)),
            ));
        }
        Ok(())
    }

    pub fn triple(&self) -> String {
        // SAFETY: the string belongs to the module, and is copied at once.
        unsafe { CStr::from_ptr(llvm!(LLVMGetTarget(self.raw))) }.to_string_lossy().into_owned()
    }

    /// Returns the number of functions that had the attribute.
    pub fn remove_optnone(&mut self) -> usize {
        let marked = self.functions().filter(|&function| function.has_attribute("optnone"));
        marked.map(|function| function.remove_attribute("optnone")).count()
    }

    /// Each attribute that `inferattrs` could add to an intrinsic, with the intrinsic's name.
    fn inferable_attributes(&self) -> Vec<(Vec<u8>, &'static str)> {
        let intrinsics = self.functions().filter(|function| function.name().starts_with(b"llvm."));
        let pairs =
            intrinsics.flat_map(|function| ["mustprogress", "nofree", "nosync"].map(|name| (function, name)));
        pairs
            .filter(|&(function, name)| !function.has_attribute(name))
            .map(|(f, name)| (f.name().to_vec(), name))
            .collect()
    }

    /// Takes the data layout from the triple if there is none, as `opt` does. Returns whether this LLVM has
    /// the target; a module with no triple can be compiled for any.
    pub fn adopt_target(&mut self, targets: &mut Targets) -> bool {
        let triple = self.triple();
        let machine = targets.machine(triple.clone(), None);
        // SAFETY: the layout string is the module's, and is read at once. The module copies the new layout.
        unsafe {
            if !machine.is_null() && *llvm!(LLVMGetDataLayoutStr(self.raw)) == 0 {
                let layout = llvm!(LLVMCreateTargetDataLayout(machine));
                llvm!(LLVMSetModuleDataLayout(self.raw, layout));
                llvm!(LLVMDisposeTargetData(layout));
            }
        }
        triple.is_empty() || !machine.is_null()
    }

    /// Runs a pipeline as `opt -passes=` does. One that does not parse changes nothing.
    pub fn run(&mut self, pipeline: &Pipeline, targets: &mut Targets) -> Result<()> {
        let inferable = if pipeline.infers_attributes() { self.inferable_attributes() } else { Vec::new() };
        self.run_passes(pipeline.as_str(), targets)?;
        // Reading bitcode gives intrinsics their standard attributes again, so `opt` never sees inferred ones.
        for (intrinsic, attribute) in inferable {
            let found = self.functions().filter(|function| function.name() == intrinsic);
            found.for_each(|function| function.remove_attribute(attribute));
        }
        Ok(())
    }

    /// Compiles it to an object. The C API takes few of clang's settings, so this serves only for estimates.
    pub fn emit(self, machine: &Machine, targets: &mut Targets) -> Result<Buffer> {
        const OBJECT_FILE: i32 = 1;
        let machine = targets.machine(self.triple(), Some(machine));
        if machine.is_null() {
            return Err(Error::unsupported(format!("this LLVM cannot compile for {}", self.triple())));
        }
        let (mut object, mut message) = (null_mut(), null_mut());
        // SAFETY: the call sets the buffer if it succeeds, and the message if it fails.
        let object = unsafe {
            match llvm!(LLVMTargetMachineEmitToMemoryBuffer(
                machine,
                self.raw,
                OBJECT_FILE,
                &mut message,
                &mut object
            )) {
                0 => Buffer(object),
                _ => return Err(Error::new(ErrorKind::CommandFailed, excerpt(&take_message(message)))),
            }
        };
        check_diagnostics(ErrorKind::CommandFailed).map(|()| object)
    }

    pub fn run_passes(&mut self, pipeline: &str, targets: &mut Targets) -> Result<()> {
        let (text, machine) = (c_string(pipeline)?, targets.machine(self.triple(), None));
        // SAFETY: a null machine is allowed. `&mut self` shows that no handle into the module is alive.
        unsafe {
            let options = llvm!(LLVMCreatePassBuilderOptions());
            let error = llvm!(LLVMRunPasses(self.raw, text.as_ptr(), machine, options));
            llvm!(LLVMDisposePassBuilderOptions(options));
            if !error.is_null() {
                let message = llvm!(LLVMGetErrorMessage(error));
                let why = excerpt(CStr::from_ptr(message).to_bytes());
                llvm!(LLVMDisposeErrorMessage(message));
                return Err(Error::invalid(why));
            }
        }
        check_diagnostics(ErrorKind::CommandFailed)
    }
}

impl Drop for Module {
    fn drop(&mut self) {
        // SAFETY: this is the module's only owner, and its context is still alive. Null is allowed.
        unsafe { llvm!(LLVMDisposeModule(self.raw)) }
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        // SAFETY: every module that shared it has gone.
        unsafe { llvm!(LLVMContextDispose(self.0)) }
    }
}

/// Bytes that LLVM allocated.
pub(super) struct Buffer(Ref);

impl Buffer {
    fn copy_of(bytes: &[u8], name: &CStr) -> Self {
        // SAFETY: LLVM copies both.
        Self(unsafe {
            llvm!(LLVMCreateMemoryBufferWithMemoryRangeCopy(bytes.as_ptr(), bytes.len(), name.as_ptr()))
        })
    }
}

impl std::ops::Deref for Buffer {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        // SAFETY: the bytes live, unchanged, until the buffer is dropped.
        unsafe {
            std::slice::from_raw_parts(llvm!(LLVMGetBufferStart(self.0)), llvm!(LLVMGetBufferSize(self.0)))
        }
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        // SAFETY: this is the buffer's only owner.
        unsafe { llvm!(LLVMDisposeMemoryBuffer(self.0)) }
    }
}

pub(super) fn host_triple() -> String {
    // SAFETY: the call returns a fresh string.
    excerpt(&unsafe { take_message(llvm!(LLVMGetDefaultTargetTriple())) })
}

/// The target machines so far. Those for passes are set up as `opt` sets them up. They live as long as the process.
#[derive(Default)]
pub(super) struct Targets(HashMap<(String, Option<Machine>), Ref>);

impl Targets {
    /// Null where this LLVM lacks the target.
    fn machine(&mut self, triple: String, machine: Option<&Machine>) -> Ref {
        *self
            .0
            .entry((triple, machine.cloned()))
            .or_insert_with_key(|(triple, _)| new_machine(triple, machine))
    }
}

/// With no `machine`, it is one for passes alone. Null where this LLVM lacks the target.
fn new_machine(triple: &str, machine: Option<&Machine>) -> Ref {
    const DEFAULT_LEVEL: i32 = 2;
    const STATIC: i32 = 1;
    const POSITION_INDEPENDENT: i32 = 2;
    let (cpu, features, level, relocation) = machine.map_or(("", "", 0, 0), |machine| {
        let relocation = if machine.is_position_independent { POSITION_INDEPENDENT } else { STATIC };
        (&machine.cpu, &machine.features, DEFAULT_LEVEL, relocation)
    });
    let [triple, cpu, features] = [triple, cpu, features].map(|text| c_string(text).unwrap_or_default());
    let (mut target, mut message) = (null_mut(), null_mut());
    // SAFETY: the strings outlive the calls, and `target` is used only if it was found.
    unsafe {
        let normal = take_message(llvm!(LLVMNormalizeTargetTriple(triple.as_ptr())));
        let triple = CString::new(normal).unwrap_or_default();
        if llvm!(LLVMGetTargetFromTriple(triple.as_ptr(), &mut target, &mut message)) != 0 {
            take_message(message);
            return null_mut();
        }
        let [triple, cpu, features] = [&triple, &cpu, &features].map(|text| text.as_ptr());
        llvm!(LLVMCreateTargetMachine(target, triple, cpu, features, level, relocation, 0))
    }
}
