//! The kinds of token in `LexedIr`. Ids below 416 are LLVM 10's, as in CompilerGym. Trained models depend on
//! the ids, so a new keyword can only go at the end.

use std::sync::LazyLock;

use rustc_hash::FxHashMap;

#[derive(Clone, Copy)]
pub(super) struct Kind {
    pub id: u16,
    /// A keyword's lacks its `kw_`.
    name: &'static str,
    pub category: &'static str,
    is_word: bool,
}

const fn kind(id: u16, name: &'static str, category: &'static str) -> Kind {
    Kind { id, name, category, is_word: false }
}

pub(super) const ERROR: Kind = kind(1, "Error", "marker");
pub(super) const ELLIPSIS: Kind = kind(2, "dotdotdot", "keyword");
pub(super) const LABEL_ID: Kind = kind(390, "LabelID", "uintval");
pub(super) const GLOBAL_ID: Kind = kind(391, "GlobalID", "uintval");
pub(super) const LOCAL_ID: Kind = kind(392, "LocalVarID", "uintval");
pub(super) const ATTRIBUTE_GROUP: Kind = kind(393, "AttrGrpID", "uintval");
pub(super) const LABEL: Kind = kind(395, "LabelStr", "strval");
pub(super) const GLOBAL: Kind = kind(396, "GlobalVar", "strval");
pub(super) const COMDAT: Kind = kind(397, "ComdatVar", "strval");
pub(super) const LOCAL: Kind = kind(398, "LocalVar", "strval");
pub(super) const METADATA: Kind = kind(399, "MetadataVar", "strval");
pub(super) const STRING: Kind = kind(400, "StringConstant", "strval");
const TYPE: Kind = kind(413, "Type", "type");
pub(super) const FLOAT: Kind = kind(414, "APFloat", "apfloat");
pub(super) const INTEGER: Kind = kind(415, "APSInt", "apsint");
/// Any word that no list here has.
const OTHER_WORD: Kind = kind(416, "Keyword", "strval");
pub(super) const DEBUG_RECORD: Kind = kind(417, "DbgRecordType", "strval");

/// From id 3 on.
const PUNCTUATION: [(u8, &str); 14] = [
    (b'=', "equal"),
    (b',', "comma"),
    (b'*', "star"),
    (b'[', "lsquare"),
    (b']', "rsquare"),
    (b'{', "lbrace"),
    (b'}', "rbrace"),
    (b'<', "less"),
    (b'>', "greater"),
    (b'(', "lparen"),
    (b')', "rparen"),
    (b'!', "exclaim"),
    (b'|', "bar"),
    (b':', "colon"),
];

/// From id 17 on. Those that follow in LLVM 10 belong to summaries, which a module does not print.
const LLVM_10_KEYWORDS: &str = "
    vscale x true false declare define global constant dso_local dso_preemptable private internal linkonce
    linkonce_odr weak weak_odr appending dllimport dllexport common available_externally default hidden protected
    unnamed_addr local_unnamed_addr externally_initialized extern_weak external thread_local localdynamic
    initialexec localexec zeroinitializer undef null none to caller within from tail musttail notail target triple
    source_filename unwind deplibs datalayout volatile atomic unordered monotonic acquire release acq_rel seq_cst
    syncscope nnan ninf nsz arcp contract reassoc afn fast nuw nsw exact inbounds inrange align addrspace section
    partition alias ifunc module asm sideeffect alignstack inteldialect gc prefix prologue c
    cc ccc fastcc coldcc intel_ocl_bicc cfguard_checkcc x86_stdcallcc x86_fastcallcc x86_thiscallcc
    x86_vectorcallcc x86_regcallcc arm_apcscc arm_aapcscc arm_aapcs_vfpcc aarch64_vector_pcs
    aarch64_sve_vector_pcs msp430_intrcc avr_intrcc avr_signalcc ptx_kernel ptx_device spir_kernel spir_func
    x86_64_sysvcc win64cc webkit_jscc anyregcc swiftcc preserve_mostcc preserve_allcc ghccc x86_intrcc hhvmcc
    hhvm_ccc cxx_fast_tlscc amdgpu_vs amdgpu_ls amdgpu_hs amdgpu_es amdgpu_gs amdgpu_ps amdgpu_cs amdgpu_kernel
    tailcc
    attributes allocsize alwaysinline argmemonly sanitize_address sanitize_hwaddress sanitize_memtag builtin byval
    inalloca cold convergent dereferenceable dereferenceable_or_null inaccessiblememonly
    inaccessiblemem_or_argmemonly inlinehint inreg jumptable minsize naked nest noalias nobuiltin nocapture
    noduplicate nofree noimplicitfloat noinline norecurse nonlazybind nonnull noredzone noreturn nosync nocf_check
    nounwind optforfuzzing optnone optsize readnone readonly returned returns_twice signext speculatable ssp sspreq
    sspstrong safestack shadowcallstack sret sanitize_thread sanitize_memory speculative_load_hardening strictfp
    swifterror swiftself uwtable willreturn writeonly zeroext immarg
    type opaque comdat any exactmatch largest noduplicates samesize
    eq ne slt sgt sle sge ult ugt ule uge oeq one olt ogt ole oge ord uno ueq une xchg nand max min umax umin
    fneg add fadd sub fsub mul fmul udiv sdiv fdiv urem srem frem shl lshr ashr and or xor icmp fcmp phi call trunc
    zext sext fptrunc fpext uitofp sitofp fptoui fptosi inttoptr ptrtoint bitcast addrspacecast select va_arg
    landingpad personality cleanup catch filter ret br switch indirectbr invoke resume unreachable cleanupret
    catchswitch catchret catchpad cleanuppad callbr alloca load store fence cmpxchg atomicrmw getelementptr
    extractelement insertelement shufflevector extractvalue insertvalue blockaddress freeze distinct";

/// From id 418 on.
const NEWER_KEYWORDS: &str = "
    poison noundef mustprogress nocallback memory read write readwrite argmem inaccessiblemem errnomem nneg disjoint
    nusw samesign splat range captures address address_is_null provenance read_provenance initializes writable
    dead_on_unwind dead_on_return allockind allocalign allocptr elementtype byref preallocated nofpclass hot nomerge
    noprofile null_pointer_is_valid vscale_range sync async nodeduplicate dso_local_equivalent no_cfi fmax fmin
    uinc_wrap udec_wrap ptrtoaddr nocreateundeforpoison";

const TYPES: &str =
    "void half bfloat float double x86_fp80 fp128 ppc_fp128 label metadata x86_mmx x86_amx token ptr";

/// The words of debug information, by how they start.
const DEBUG_WORDS: [(&[&str], Kind); 12] = [
    (&["DW_TAG_"], kind(401, "DwarfTag", "strval")),
    (&["DW_ATE_"], kind(402, "DwarfAttEncoding", "strval")),
    (&["DW_VIRTUALITY_"], kind(403, "DwarfVirtuality", "strval")),
    (&["DW_LANG_"], kind(404, "DwarfLang", "strval")),
    (&["DW_CC_"], kind(405, "DwarfCC", "strval")),
    (&["NoDebug", "FullDebug", "LineTablesOnly", "DebugDirectivesOnly"], kind(406, "EmissionKind", "strval")),
    (&["GNU", "Apple", "None", "Default"], kind(407, "NameTableKind", "strval")),
    (&["DW_OP_"], kind(408, "DwarfOp", "strval")),
    (&["DIFlag"], kind(409, "DIFlag", "strval")),
    (&["DISPFlag"], kind(410, "DISPFlag", "strval")),
    (&["DW_MACINFO_"], kind(411, "DwarfMacinfo", "strval")),
    (&["CSK_"], kind(412, "ChecksumKind", "strval")),
];

static WORDS: LazyLock<FxHashMap<&str, Kind>> = LazyLock::new(|| {
    let old = LLVM_10_KEYWORDS.split_whitespace().zip(17..);
    let keywords = old.chain(NEWER_KEYWORDS.split_whitespace().zip(418..));
    let keywords = keywords.map(|(word, id)| (word, Kind { is_word: true, ..kind(id, word, "keyword") }));
    keywords.chain(TYPES.split(' ').map(|word| (word, TYPE))).collect()
});

impl Kind {
    pub fn of_punctuation(byte: u8) -> Option<Self> {
        let at = PUNCTUATION.iter().position(|&(known, _)| known == byte)?;
        Some(kind(3 + at as u16, PUNCTUATION[at].1, "keyword"))
    }

    pub fn of_word(word: &str) -> Self {
        if word.strip_prefix('i').is_some_and(|bits| bits.parse::<u32>().is_ok()) {
            return TYPE;
        }
        let debug_word = || DEBUG_WORDS.iter().find(|(starts, _)| starts.iter().any(|s| word.starts_with(s)));
        WORDS.get(word).copied().or_else(|| debug_word().map(|&(_, kind)| kind)).unwrap_or(OTHER_WORD)
    }

    pub fn name(self) -> String {
        [if self.is_word { "kw_" } else { "" }, self.name].concat()
    }

    /// CompilerGym gives a value to names and strings, but not to numbers or types.
    pub fn has_value(self) -> bool {
        self.category == "strval"
    }
}
