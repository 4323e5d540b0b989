//! LLVM's C API, looked up in `libLLVM` at run time.

use std::ffi::{CString, c_char, c_int, c_uint, c_void};
use std::path::Path;
use std::sync::OnceLock;

use libloading::Library;
use optgym_proto::{Error, ErrorKind, Result};

/// Any of the API's opaque handles. The wrappers in `ir` and `module` tell them apart.
pub(super) type Ref = *mut c_void;
type Bool = c_int;
type Text = *const c_char;
type Message = *mut c_char;

macro_rules! c_api {
    (
        $(fn $name:ident($($arg:ty),*) $(-> $ret:ty)?;)*
        newer:
        $(fn $newer:ident($($newer_arg:ty),*) -> $newer_ret:ty;)*
    ) => {
        #[allow(non_snake_case)]
        pub(super) struct Api {
            $(pub $name: unsafe extern "C" fn($($arg),*) $(-> $ret)?,)*
            $(pub $newer: Option<unsafe extern "C" fn($($newer_arg),*) -> $newer_ret>,)*
        }

        impl Api {
            fn find(library: &'static Library) -> Result<Self, libloading::Error> {
                // SAFETY: the signatures are those of the llvm-c headers, and the library is never unloaded.
                unsafe {
                    Ok(Self {
                        $($name: *library.get(stringify!($name))?,)*
                        $($newer: library.get(stringify!($newer)).ok().map(|symbol| *symbol),)*
                    })
                }
            }
        }
    };
}

c_api! {
    fn LLVMGetVersion(*mut c_uint, *mut c_uint, *mut c_uint);
    fn LLVMParseCommandLineOptions(c_int, *const Text, Text);
    fn LLVMDisposeMessage(Message);
    fn LLVMGetErrorMessage(Ref) -> Message;
    fn LLVMDisposeErrorMessage(Message);

    fn LLVMContextCreate() -> Ref;
    fn LLVMContextDispose(Ref);
    fn LLVMContextSetDiscardValueNames(Ref, Bool);
    fn LLVMContextSetDiagnosticHandler(Ref, extern "C" fn(Ref, Ref), Ref);
    fn LLVMGetDiagInfoSeverity(Ref) -> c_int;
    fn LLVMGetDiagInfoDescription(Ref) -> Message;

    fn LLVMCreateMemoryBufferWithMemoryRangeCopy(*const u8, usize, Text) -> Ref;
    fn LLVMGetBufferStart(Ref) -> *const u8;
    fn LLVMGetBufferSize(Ref) -> usize;
    fn LLVMDisposeMemoryBuffer(Ref);

    fn LLVMModuleCreateWithNameInContext(Text, Ref) -> Ref;
    fn LLVMParseIRInContext(Ref, Ref, *mut Ref, *mut Message) -> Bool;
    fn LLVMParseBitcodeInContext2(Ref, Ref, *mut Ref) -> Bool;
    fn LLVMWriteBitcodeToMemoryBuffer(Ref) -> Ref;
    fn LLVMPrintModuleToString(Ref) -> Message;
    fn LLVMVerifyModule(Ref, c_int, *mut Message) -> Bool;
    fn LLVMVerifyFunction(Ref, c_int) -> Bool;
    fn LLVMGetTarget(Ref) -> Text;
    fn LLVMGetDataLayoutStr(Ref) -> Text;
    fn LLVMSetModuleDataLayout(Ref, Ref);
    fn LLVMCloneModule(Ref) -> Ref;
    fn LLVMDisposeModule(Ref);

    fn LLVMGetDefaultTargetTriple() -> Message;
    fn LLVMNormalizeTargetTriple(Text) -> Message;
    fn LLVMGetTargetFromTriple(Text, *mut Ref, *mut Message) -> Bool;
    fn LLVMCreateTargetMachine(Ref, Text, Text, Text, c_int, c_int, c_int) -> Ref;
    fn LLVMCreateTargetDataLayout(Ref) -> Ref;
    fn LLVMDisposeTargetData(Ref);

    fn LLVMCreatePassBuilderOptions() -> Ref;
    fn LLVMDisposePassBuilderOptions(Ref);
    fn LLVMRunPasses(Ref, Text, Ref, Ref) -> Ref;

    fn LLVMGetFirstFunction(Ref) -> Ref;
    fn LLVMGetNextFunction(Ref) -> Ref;
    fn LLVMGetFirstGlobal(Ref) -> Ref;
    fn LLVMGetNextGlobal(Ref) -> Ref;
    fn LLVMGetFirstGlobalAlias(Ref) -> Ref;
    fn LLVMGetNextGlobalAlias(Ref) -> Ref;
    fn LLVMGetFirstNamedMetadata(Ref) -> Ref;
    fn LLVMGetNextNamedMetadata(Ref) -> Ref;
    fn LLVMGetNamedMetadataName(Ref, *mut usize) -> Text;
    fn LLVMGetNamedMetadataNumOperands(Ref, Text) -> c_uint;
    fn LLVMCountParams(Ref) -> c_uint;
    fn LLVMGetParam(Ref, c_uint) -> Ref;
    fn LLVMGetFirstBasicBlock(Ref) -> Ref;
    fn LLVMGetNextBasicBlock(Ref) -> Ref;
    fn LLVMGetFirstInstruction(Ref) -> Ref;
    fn LLVMGetNextInstruction(Ref) -> Ref;

    fn LLVMGetFirstUse(Ref) -> Ref;
    fn LLVMGetNextUse(Ref) -> Ref;
    fn LLVMGetValueKind(Ref) -> c_int;
    fn LLVMGetValueName2(Ref, *mut usize) -> *const u8;
    fn LLVMTypeOf(Ref) -> Ref;
    fn LLVMGetTypeKind(Ref) -> c_int;
    fn LLVMGetIntTypeWidth(Ref) -> c_uint;
    fn LLVMConstInt(Ref, u64, Bool) -> Ref;
    fn LLVMConstIntGetZExtValue(Ref) -> u64;
    fn LLVMGetInstructionOpcode(Ref) -> c_int;
    fn LLVMGetNumOperands(Ref) -> c_int;
    fn LLVMGetOperand(Ref, c_uint) -> Ref;
    fn LLVMSetOperand(Ref, c_uint, Ref);
    fn LLVMGetIncomingBlock(Ref, c_uint) -> Ref;
    fn LLVMGetCalledFunctionType(Ref) -> Ref;
    fn LLVMGlobalGetValueType(Ref) -> Ref;
    fn LLVMIsATerminatorInst(Ref) -> Ref;
    fn LLVMGetNumSuccessors(Ref) -> c_uint;
    fn LLVMGetSuccessor(Ref, c_uint) -> Ref;
    fn LLVMGetTypeContext(Ref) -> Ref;
    fn LLVMInt32TypeInContext(Ref) -> Ref;
    fn LLVMGetPoison(Ref) -> Ref;
    fn LLVMConstVector(*const Ref, c_uint) -> Ref;
    fn LLVMPrintValueToString(Ref) -> Message;
    fn LLVMPrintTypeToString(Ref) -> Message;

    fn LLVMGetNSW(Ref) -> Bool;
    fn LLVMGetNUW(Ref) -> Bool;
    fn LLVMGetExact(Ref) -> Bool;
    fn LLVMGetNNeg(Ref) -> Bool;
    fn LLVMGetIsDisjoint(Ref) -> Bool;
    fn LLVMIsInBounds(Ref) -> Bool;
    fn LLVMCanValueUseFastMathFlags(Ref) -> Bool;
    fn LLVMGetFastMathFlags(Ref) -> c_uint;
    fn LLVMGetAlignment(Ref) -> c_uint;
    fn LLVMGetOrdering(Ref) -> c_int;
    fn LLVMGetAtomicRMWBinOp(Ref) -> c_int;
    fn LLVMGetICmpPredicate(Ref) -> c_int;
    fn LLVMGetFCmpPredicate(Ref) -> c_int;
    fn LLVMGetAllocatedType(Ref) -> Ref;
    fn LLVMGetGEPSourceElementType(Ref) -> Ref;
    fn LLVMGetNumIndices(Ref) -> c_uint;
    fn LLVMGetIndices(Ref) -> *const c_uint;
    fn LLVMGetNumMaskElements(Ref) -> c_uint;
    fn LLVMGetMaskValue(Ref, c_uint) -> c_int;
    fn LLVMIsCleanup(Ref) -> Bool;
    fn LLVMGetTailCallKind(Ref) -> c_int;
    fn LLVMGetInstructionCallConv(Ref) -> c_uint;
    fn LLVMGetNumArgOperands(Ref) -> c_uint;
    fn LLVMGetCallSiteAttributeCount(Ref, c_uint) -> c_uint;
    fn LLVMGetCallSiteAttributes(Ref, c_uint, *mut Ref);
    fn LLVMInstructionGetDebugLoc(Ref) -> Ref;
    fn LLVMHasMetadata(Ref) -> Bool;
    fn LLVMInstructionGetAllMetadataOtherThanDebugLoc(Ref, *mut usize) -> Ref;
    fn LLVMGlobalCopyAllMetadata(Ref, *mut usize) -> Ref;
    fn LLVMValueMetadataEntriesGetMetadata(Ref, c_uint) -> Ref;
    fn LLVMDisposeValueMetadataEntries(Ref);

    fn LLVMGetLinkage(Ref) -> c_int;
    fn LLVMGetVisibility(Ref) -> c_int;
    fn LLVMGetUnnamedAddress(Ref) -> c_int;
    fn LLVMGetComdat(Ref) -> Ref;
    fn LLVMGetInitializer(Ref) -> Ref;
    fn LLVMIsGlobalConstant(Ref) -> Bool;
    fn LLVMAliasGetAliasee(Ref) -> Ref;
    fn LLVMGetFunctionCallConv(Ref) -> c_uint;
    fn LLVMHasPersonalityFn(Ref) -> Bool;
    fn LLVMGetAttributeCountAtIndex(Ref, c_uint) -> c_uint;
    fn LLVMGetAttributesAtIndex(Ref, c_uint, *mut Ref);
    fn LLVMGetEnumAttributeKindForName(Text, usize) -> c_uint;
    fn LLVMGetEnumAttributeAtIndex(Ref, c_uint, c_uint) -> Ref;
    fn LLVMGetStringAttributeAtIndex(Ref, c_uint, Text, c_uint) -> Ref;
    fn LLVMRemoveEnumAttributeAtIndex(Ref, c_uint, c_uint);

    fn LLVMGetUser(Ref) -> Ref;
    fn LLVMIsABlockAddress(Ref) -> Ref;
    fn LLVMReplaceAllUsesWith(Ref, Ref);
    fn LLVMRemoveBasicBlockFromParent(Ref);
    fn LLVMGetModuleContext(Ref) -> Ref;
    fn LLVMAppendBasicBlockInContext(Ref, Ref, Text) -> Ref;
    fn LLVMCreateBuilderInContext(Ref) -> Ref;
    fn LLVMPositionBuilderAtEnd(Ref, Ref);
    fn LLVMBuildUnreachable(Ref) -> Ref;
    fn LLVMDisposeBuilder(Ref);
    fn LLVMSetLinkage(Ref, c_int);
    fn LLVMSetComdat(Ref, Ref);
    fn LLVMSetPersonalityFn(Ref, Ref);
    fn LLVMGlobalClearMetadata(Ref);
    fn LLVMLookupIntrinsicID(Text, usize) -> c_uint;
    fn LLVMGetIntrinsicDeclaration(Ref, c_uint, *mut Ref, usize) -> Ref;
    fn LLVMBuildCall2(Ref, Ref, Ref, *mut Ref, c_uint, Text) -> Ref;

    fn LLVMIsStringAttribute(Ref) -> Bool;
    fn LLVMGetEnumAttributeKind(Ref) -> c_uint;
    fn LLVMGetStringAttributeKind(Ref, *mut c_uint) -> Text;
    fn LLVMGetStringAttributeValue(Ref, *mut c_uint) -> Text;
    fn LLVMGetCallSiteEnumAttribute(Ref, c_uint, c_uint) -> Ref;
    fn LLVMGetSection(Ref) -> Text;
    fn LLVMIsDeclaration(Ref) -> Bool;
    fn LLVMGetMetadata(Ref, c_uint) -> Ref;
    fn LLVMGetInstructionParent(Ref) -> Ref;
    fn LLVMGetBasicBlockParent(Ref) -> Ref;
    fn LLVMGetInlineAsmAsmString(Ref, *mut usize) -> Text;
    fn LLVMGetInlineAsmConstraintString(Ref, *mut usize) -> Text;
    fn LLVMGetModuleInlineAsm(Ref, *mut usize) -> Text;
    fn LLVMGetModuleFlag(Ref, Text, usize) -> Ref;
    fn LLVMMetadataAsValue(Ref, Ref) -> Ref;
    fn LLVMIsAValueAsMetadata(Ref) -> Ref;
    fn LLVMIsNull(Ref) -> Bool;
    fn LLVMGetModuleDataLayout(Ref) -> Ref;
    fn LLVMABISizeOfType(Ref, Ref) -> u64;

    fn LLVMCreateEnumAttribute(Ref, c_uint, u64) -> Ref;
    fn LLVMCreateStringAttribute(Ref, Text, c_uint, Text, c_uint) -> Ref;
    fn LLVMAddAttributeAtIndex(Ref, c_uint, Ref);
    fn LLVMSetValueName2(Ref, *const u8, usize);
    fn LLVMSetVisibility(Ref, c_int);
    fn LLVMGetOrInsertComdat(Ref, Text) -> Ref;
    fn LLVMDeleteGlobal(Ref);
    fn LLVMAddGlobal(Ref, Ref, Text) -> Ref;
    fn LLVMSetInitializer(Ref, Ref);
    fn LLVMSetSection(Ref, Text);
    fn LLVMPointerTypeInContext(Ref, c_uint) -> Ref;
    fn LLVMConstPointerCast(Ref, Ref) -> Ref;
    fn LLVMConstArray2(Ref, *const Ref, u64) -> Ref;
    fn LLVMSetModuleInlineAsm2(Ref, Text, usize);
    fn LLVMSetFastMathFlags(Ref, c_uint);
    fn LLVMStripModuleDebugInfo(Ref) -> Bool;
    fn LLVMTargetMachineEmitToMemoryBuffer(Ref, Ref, c_int, *mut Message, *mut Ref) -> Bool;

    fn LLVMIsAMDNode(Ref) -> Ref;
    fn LLVMIsAConstantInt(Ref) -> Ref;
    fn LLVMGetMDString(Ref, *mut c_uint) -> Text;
    fn LLVMGetMDNodeNumOperands(Ref) -> c_uint;
    fn LLVMGetMDNodeOperands(Ref, *mut Ref);
    fn LLVMMDStringInContext2(Ref, Text, usize) -> Ref;
    fn LLVMMDNodeInContext2(Ref, *const Ref, usize) -> Ref;
    fn LLVMTemporaryMDNode(Ref, *const Ref, usize) -> Ref;
    fn LLVMMetadataReplaceAllUsesWith(Ref, Ref);
    fn LLVMValueAsMetadata(Ref) -> Ref;
    fn LLVMSetMetadata(Ref, c_uint, Ref);

    newer:
    fn LLVMGEPGetNoWrapFlags(Ref) -> c_uint;
    fn LLVMGetICmpSameSign(Ref) -> Bool;
    fn LLVMGetSwitchCaseValue(Ref, c_uint) -> Ref;
    // `llvm::cl::ResetAllOptionOccurrences()`. The C API can set an option, but not unset it.
    fn _ZN4llvm2cl25ResetAllOptionOccurrencesEv() -> ();
}

const TARGETS: &[&str] = &[
    "AArch64",
    "AMDGPU",
    "ARM",
    "AVR",
    "BPF",
    "Hexagon",
    "Lanai",
    "LoongArch",
    "M68k",
    "MSP430",
    "Mips",
    "NVPTX",
    "PowerPC",
    "RISCV",
    "Sparc",
    "SystemZ",
    "VE",
    "WebAssembly",
    "X86",
    "XCore",
    "Xtensa",
];

static API: OnceLock<Api> = OnceLock::new();

/// Calls a function of the loaded library.
macro_rules! llvm {
    ($name:ident($($arg:expr),*)) => {
        ($crate::worker::api::get().$name)($($arg),*)
    };
}
pub(super) use llvm;

#[inline(always)]
pub(super) fn get() -> &'static Api {
    API.get().expect("the worker loads LLVM before it takes a request")
}

/// Loads the library and registers every target that it has.
pub(super) fn load(path: &Path) -> Result<()> {
    let failed = |error: libloading::Error| {
        let cause = std::error::Error::source(&error).map_or_else(|| error.to_string(), ToString::to_string);
        Error::new(ErrorKind::ToolMissing, format!("cannot use {}: {cause}", path.display()))
    };
    // SAFETY: libLLVM's initialisers only register its options.
    let library: &Library = Box::leak(Box::new(unsafe { Library::new(path) }.map_err(failed)?));
    let api = Api::find(library).map_err(failed)?;
    for part in ["TargetInfo", "Target", "TargetMC", "AsmParser", "AsmPrinter"] {
        for target in TARGETS {
            let name = format!("LLVMInitialize{target}{part}");
            // SAFETY: every `LLVMInitialize` function takes and returns nothing.
            let _ = unsafe {
                library.get::<unsafe extern "C" fn()>(name.as_str()).map(|initialize| initialize())
            };
        }
    }
    API.get_or_init(|| api);
    Ok(())
}

/// Runs `work` with some of LLVM's command-line options set, and then gives all their defaults again.
pub(super) fn with_options<T>(options: &[String], work: impl FnOnce() -> Result<T>) -> Result<T> {
    if options.is_empty() {
        return work();
    }
    let missing = || Error::unsupported("this libLLVM cannot change its options; use --option engine=opt");
    let reset = get()._ZN4llvm2cl25ResetAllOptionOccurrencesEv.ok_or_else(missing)?;
    let words = ["opt"].into_iter().chain(options.iter().map(String::as_str));
    let words: Vec<_> = words.map(|word| CString::new(word).unwrap_or_default()).collect();
    let pointers: Vec<_> = words.iter().map(|word| word.as_ptr()).collect();
    // SAFETY: the count is that of the pointers, whose strings outlive the options' use.
    unsafe { llvm!(LLVMParseCommandLineOptions(pointers.len() as c_int, pointers.as_ptr(), c"".as_ptr())) };
    let result = work();
    // SAFETY: it takes nothing, and no pass is running on this, the only thread.
    unsafe { reset() };
    result
}

pub(super) fn version() -> String {
    let (mut major, mut minor, mut patch) = (0, 0, 0);
    // SAFETY: the three pointers are to live integers.
    unsafe { llvm!(LLVMGetVersion(&mut major, &mut minor, &mut patch)) };
    format!("{major}.{minor}.{patch}")
}

/// Whether a place in the source can have an `atomGroup`, as it can from LLVM 21 on.
pub(super) fn has_atom_groups() -> bool {
    version().split('.').next().and_then(|major| major.parse::<u32>().ok()) >= Some(21)
}

/// Copies and frees a string that LLVM allocated.
///
/// # Safety
/// `message` is null, or a string for `LLVMDisposeMessage` that is not used again.
pub(super) unsafe fn take_message(message: Message) -> Vec<u8> {
    if message.is_null() {
        return Vec::new();
    }
    // SAFETY: as the caller promises.
    unsafe {
        let bytes = std::ffi::CStr::from_ptr(message).to_bytes().to_vec();
        llvm!(LLVMDisposeMessage(message));
        bytes
    }
}
