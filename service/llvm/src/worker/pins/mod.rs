//! Finding the functions whose code means something only where it stands.

mod advice;

use std::hash::{Hash, Hasher};

use rustc_hash::{FxHashMap, FxHashSet, FxHasher};

pub(crate) use self::advice::may_have_advice_pins;
use super::attributes::{Attribute, EnumAttribute};
use super::ir::{Function, Instruction, Kind, Value};
use super::module::Module;
use super::promises;
use crate::actions::Hazard;
use crate::ir::features::Opcode;

/// Why a function is pinned, as a set.
type Reasons = u16;

const OPTNONE: Reasons = 1;
const NOINLINE: Reasons = 1 << 1;
/// It is entered or left in a special way: naked, an interrupt handler, another calling convention, a patch point.
const ENTRY: Reasons = 1 << 2;
const SECTION: Reasons = 1 << 3;
/// It is compiled in another way than most of the module, such as for another CPU.
const SETTINGS: Reasons = 1 << 4;
/// It moves the stack, returns twice, must make a tail call, or reads its variable arguments.
const STACK: Reasons = 1 << 5;
/// It reads its return address or its frame's.
const FRAME_ADDRESS: Reasons = 1 << 6;
/// It uses its own address, or that of one of its labels.
const OWN_ADDRESS: Reasons = 1 << 7;
/// The compiler must assume that another definition takes its place.
const INTERPOSABLE: Reasons = 1 << 8;
/// It has assembly, which may use the stack, labels or constants.
const ASSEMBLY: Reasons = 1 << 9;
/// It gives an intrinsic an operand that must be a constant, and not the one that most callers give.
const CONSTANT: Reasons = 1 << 10;
/// A shared library exports it, so a program may replace it for the calls that remain.
const EXPORTED: Reasons = 1 << 11;

/// These do not depend on the function's own body being kept whole.
const WHOLE: Reasons = !EXPORTED;
/// With these, it matters what code a function takes in.
const STRICT_CALLER: Reasons = OPTNONE | ENTRY;

/// C, fast, cold, and Arm's three.
const USUAL_CONVENTIONS: [u32; 6] = [0, 8, 9, 66, 67, 68];
const ENTRY_ATTRIBUTES: &str = "interrupt signal no_caller_saved_registers no_callee_saved_registers \
    cmse_nonsecure_entry patchable-function patchable-function-entry patchable-function-prefix fentry-call \
    function-instrument instrument-function-entry instrument-function-entry-inlined split-stack stackrealign \
    zero-call-used-regs";
/// Functions may differ in these, and still share code.
const HARMLESS_ATTRIBUTES: [&[u8]; 2] = [b"frame-pointer", b"optgym-pin"];
const SETTING_ATTRIBUTES: &str = "alignstack disable_sanitizer_instrumentation fn_ret_thunk_extern nocf_check \
    noimplicitfloat nomerge noprofile noredzone null_pointer_is_valid safestack sanitize_address sanitize_hwaddress \
    sanitize_memory sanitize_memtag sanitize_thread shadowcallstack speculative_load_hardening ssp sspreq sspstrong \
    strictfp";
/// The front end puts initialisers in these by itself.
const START_UP_SECTIONS: [&[u8]; 2] = [b".text.startup", b"__TEXT,__StaticInit"];

// The starts of intrinsics' names, after `llvm.`.
const STACK_INTRINSICS: &str = "stacksave stackrestore stackaddress get.dynamic.area va_start eh.sjlj. eh.return \
    eh.unwind.init localescape localrecover read_register read_volatile_register write_register coro. \
    call.preallocated.";
const FRAME_INTRINSICS: &str = "returnaddress addressofreturnaddress frameaddress sponentry eh.dwarf.cfa";
/// Any constant among their operands may have to be one, though nothing says so.
const CONSTANT_INTRINSICS: &str = "threadlocal.address eh.typeid.for aarch64. amdgcn. arm. bpf. hexagon. loongarch. \
    mips. nvvm. ppc. riscv. s390. wasm. x86.";
/// With `-ffreestanding`, nothing marks these as returning twice.
const RETURN_TWICE: &str = "setjmp sigsetjmp savectx vfork getcontext swapcontext";

/// LLVM's own limit on the stack of a function that it inlines into a recursive one.
const LARGE_FRAME: u64 = 1024;

fn starts_with_any(name: &[u8], starts: &str) -> bool {
    starts.split_whitespace().any(|start| name.starts_with(start.as_bytes()))
}

pub(super) fn is_start_up(function: Function<'_>) -> bool {
    START_UP_SECTIONS.iter().any(|start| function.section().starts_with(start))
}

/// What calling a function says about its caller.
#[derive(Default)]
struct Callee {
    reasons: Reasons,
    /// The positions of the operands that must be constants.
    constants: Vec<usize>,
}

impl Callee {
    fn of(function: Function<'_>, kinds: &Kinds) -> Self {
        let Some(intrinsic) = function.name().strip_prefix(b"llvm.") else {
            let name = &function.name()[function.name().iter().take_while(|&&byte| byte == b'_').count()..];
            let returns_twice = function.has(kinds.returns_twice)
                || RETURN_TWICE.split(' ').any(|known| known.as_bytes() == name);
            return Self { reasons: if returns_twice { STACK } else { 0 }, constants: Vec::new() };
        };
        let reasons = [
            (STACK_INTRINSICS, STACK),
            (FRAME_INTRINSICS, FRAME_ADDRESS),
            ("experimental.constrained.", CONSTANT),
        ];
        let reasons =
            reasons.iter().filter(|(starts, _)| starts_with_any(intrinsic, starts)).map(|(_, reason)| reason);
        // The outliner leaves lifetime markers where they are.
        let is_constant = |&at: &usize| {
            starts_with_any(intrinsic, CONSTANT_INTRINSICS)
                || function.parameter_has(at, kinds.immarg) && !intrinsic.starts_with(b"lifetime.")
        };
        Self {
            reasons: reasons.sum(),
            constants: (0..function.arguments().count()).filter(is_constant).collect(),
        }
    }
}

/// The attributes that are asked about, looked up once.
struct Kinds {
    optnone: EnumAttribute,
    noinline: EnumAttribute,
    alwaysinline: EnumAttribute,
    naked: EnumAttribute,
    returns_twice: EnumAttribute,
    immarg: EnumAttribute,
    settings: Vec<EnumAttribute>,
}

impl Kinds {
    fn new() -> Self {
        let [optnone, noinline, alwaysinline, naked, returns_twice, immarg] =
            ["optnone", "noinline", "alwaysinline", "naked", "returns_twice", "immarg"]
                .map(EnumAttribute::named);
        let settings = SETTING_ATTRIBUTES.split_whitespace().map(EnumAttribute::named).collect();
        Self { optnone, noinline, alwaysinline, naked, returns_twice, immarg, settings }
    }
}

struct Surveyed<'m> {
    function: Function<'m>,
    reasons: Reasons,
    /// The hash of the attributes that say how it is compiled.
    settings: u64,
    /// Each function with a body that it calls, and each intrinsic with the hash of its constant operands.
    calls: Vec<Value<'m>>,
    constants: Vec<(Value<'m>, u64)>,
}

/// Every function of a module that has a body, with why it is pinned.
pub(super) struct Pins<'m> {
    module: &'m Module,
    functions: Vec<Surveyed<'m>>,
    positions: FxHashMap<Value<'m>, usize>,
    kinds: Kinds,
}

impl<'m> Pins<'m> {
    /// At `-O0` the front end marks every function `noinline`, and it then means nothing.
    pub fn of(module: &'m Module, is_optimised_build: bool) -> Self {
        let kinds = Kinds::new();
        let callees =
            module.functions().map(|function| (function.value(), Callee::of(function, &kinds))).collect();
        let defined = module.functions().filter(|function| function.has_body());
        let mut functions: Vec<_> =
            defined.map(|function| Surveyed::of(function, &kinds, &callees)).collect();

        let is_shared_library = module.has_flag("PIC Level") && !module.has_flag("PIE Level");
        let exported = if module.has_flag("SemanticInterposition") { INTERPOSABLE } else { EXPORTED };
        let usual_settings = commonest(functions.iter().map(|each| ((), each.settings)));
        let usual_constants = commonest(functions.iter().flat_map(|each| each.constants.iter().copied()));
        for Surveyed { function, reasons, settings, constants, .. } in &mut functions {
            let found = [
                (is_shared_library && function.is_external() && function.has_default_visibility(), exported),
                (usual_settings[&()] != *settings, SETTINGS),
                (constants.iter().any(|(intrinsic, hash)| usual_constants[intrinsic] != *hash), CONSTANT),
                (is_optimised_build && function.has(kinds.noinline), NOINLINE),
            ];
            *reasons |= those(found);
        }
        let positions = functions.iter().enumerate().map(|(at, each)| (each.function.value(), at)).collect();
        Self { module, functions, positions, kinds }
    }

    /// Each caller with each function that it calls.
    fn calls(&self) -> impl Iterator<Item = (&Surveyed<'m>, &Surveyed<'m>)> {
        self.functions.iter().flat_map(move |caller| {
            caller.calls.iter().map(move |callee| (caller, &self.functions[self.positions[callee]]))
        })
    }

    /// The functions that need a mark to be kept from `hazard`.
    pub fn against(&self, hazard: Hazard) -> Vec<Function<'m>> {
        let Kinds { noinline, alwaysinline, .. } = self.kinds;
        let may_be_inlined =
            |each: &Surveyed<'_>| !each.function.has(noinline) && !each.function.has(alwaysinline);
        let called_by = |is_barred: fn(&Surveyed<'_>, &Surveyed<'_>) -> bool| -> FxHashSet<_> {
            let barred = self.calls().filter(|(caller, callee)| is_barred(caller, callee));
            barred.map(|(_, callee)| callee.function.value()).collect()
        };
        let select = |is_pinned: &dyn Fn(&Surveyed<'m>) -> bool| {
            self.functions.iter().filter(|each| is_pinned(each)).map(|each| each.function).collect()
        };
        match hazard {
            Hazard::Optimising => select(&|each| each.reasons & OPTNONE != 0),
            Hazard::Outlining => select(&|each| each.reasons & WHOLE != 0 && each.reasons & OPTNONE == 0),
            Hazard::PartialInlining => select(&|each| each.reasons != 0 && may_be_inlined(each)),
            Hazard::Advice => self.against_advice(),
            Hazard::Merging => {
                let mut twins = FxHashMap::<_, Vec<_>>::default();
                self.functions
                    .iter()
                    .for_each(|each| twins.entry(shape(each.function)).or_default().push(each));
                let mut apart = FxHashSet::default();
                for twins in twins.values().filter(|twins| twins.len() > 1) {
                    let promised: Vec<_> =
                        twins.iter().map(|each| promises::of(each.function, &|_| false)).collect();
                    let usual = commonest(promised.iter().map(|&hash| ((), hash)))[&()];
                    let odd =
                        twins.iter().zip(promised).filter(|(each, hash)| each.reasons != 0 || *hash != usual);
                    apart.extend(odd.map(|(each, _)| each.function.value()));
                }
                select(&|each| apart.contains(&each.function.value()))
            }
            // LLVM's inliners look after the other reasons by themselves.
            Hazard::Inlining => {
                let barred = called_by(|caller, callee| {
                    callee.reasons & (ENTRY | FRAME_ADDRESS) != 0
                        || callee.reasons & SECTION != 0
                            && caller.function.section() != callee.function.section()
                });
                select(&|each| barred.contains(&each.function.value()) && may_be_inlined(each))
            }
            Hazard::ForcedInlining => {
                let barred = called_by(|caller, callee| {
                    caller.reasons & STRICT_CALLER != 0
                        || caller.settings != callee.settings
                        || caller.function.value() == callee.function.value()
                });
                select(&|each| {
                    each.reasons & !CONSTANT != 0
                        || each.function.has(noinline)
                        || barred.contains(&each.function.value())
                        || self.has_large_frame(each.function)
                })
            }
        }
    }

    /// The functions whose frames may be changed.
    pub fn with_free_frames(&self) -> impl Iterator<Item = Function<'m>> {
        self.functions.iter().filter(|each| each.reasons & WHOLE & !CONSTANT == 0).map(|each| each.function)
    }

    /// The functions that may be compiled in another object, as they are.
    pub fn movable(&self) -> impl Iterator<Item = Function<'m>> {
        let fixed = OPTNONE | ENTRY | SECTION | OWN_ADDRESS | INTERPOSABLE;
        self.functions.iter().filter(move |each| each.reasons & fixed == 0).map(|each| each.function)
    }

    /// Whether any function reads its frame's address or its return address, from which it may walk the stack.
    pub fn may_walk_frames(&self) -> bool {
        self.functions.iter().any(|each| each.reasons & FRAME_ADDRESS != 0)
    }

    /// The functions that may count on being inlined where the stock compiler does so: those that are pinned, and
    /// all that is called from a section of its own or a special entry.
    pub fn against_noinline(&self) -> FxHashSet<Value<'m>> {
        let mut pending: Vec<_> =
            self.functions.iter().filter(|each| each.reasons & (ENTRY | SECTION) != 0).collect();
        let mut barred = FxHashSet::default();
        while let Some(caller) = pending.pop() {
            let new = caller.calls.iter().filter(|&&callee| barred.insert(callee));
            pending.extend(new.map(|callee| &self.functions[self.positions[callee]]));
        }
        let pinned =
            self.functions.iter().filter(|each| each.reasons & (STACK | FRAME_ADDRESS | ASSEMBLY) != 0);
        barred.extend(pinned.map(|each| each.function.value()));
        barred
    }

    /// Whether some state of the module may have a function to keep from LLVM's own inliners.
    pub fn may_bar_inlining(&self) -> bool {
        self.functions.iter().any(|each| each.reasons & (ENTRY | FRAME_ADDRESS | SECTION) != 0)
    }

    /// Whether the program is wrong, or does not link, until its `always_inline` functions are inlined.
    ///
    /// C++ headers have functions that exist nowhere but inlined, and `_FORTIFY_SOURCE` has wrappers, named
    /// `memcpy.inline` and so on, that check nothing until they are.
    pub fn needs_forced_inlining(&self) -> bool {
        let is_forced = |each: &Surveyed<'_>| each.function.has(self.kinds.alwaysinline);
        let reads_its_caller = |each: &Surveyed<'m>| {
            let mut callees = each.function.instructions().filter_map(Instruction::called_function);
            callees.any(|callee| starts_with_any(callee.name(), "llvm.is.constant"))
        };
        let means_something = |each: &Surveyed<'m>| {
            each.function.is_never_emitted()
                || each.function.name().ends_with(b".inline")
                || each.reasons & WHOLE & !CONSTANT != 0
                || reads_its_caller(each)
        };
        let mut instructions = self.functions.iter().flat_map(|each| each.function.instructions());
        self.functions.iter().any(|each| is_forced(each) && means_something(each))
            || self.calls().any(|(caller, callee)| {
                is_forced(callee)
                    && caller.reasons & (STRICT_CALLER | SECTION | SETTINGS | STACK | FRAME_ADDRESS) != 0
                    || is_forced(caller) && callee.reasons & FRAME_ADDRESS != 0
            })
            || instructions.any(|instruction| instruction.has(self.kinds.alwaysinline))
    }

    /// Inlined, its arrays would be on the stack for as long as its caller runs, at every level of a recursion.
    fn has_large_frame(&self, function: Function<'m>) -> bool {
        let entry = function.blocks().take(1).flat_map(|block| block.instructions());
        let sizes = entry
            .filter(|each| each.opcode() == Opcode::Alloca)
            .map(|each| self.module.allocated_bytes(each));
        sizes.sum::<Option<u64>>().is_none_or(|bytes| bytes > LARGE_FRAME)
    }
}

fn those<const N: usize>(found: [(bool, Reasons); N]) -> Reasons {
    found.into_iter().filter(|(holds, _)| *holds).fold(0, |all, (_, reason)| all | reason)
}

/// For each key, the value that comes most often with it. Of those that tie, the one that came first.
fn commonest<K: Hash + Eq + Copy>(pairs: impl Iterator<Item = (K, u64)>) -> FxHashMap<K, u64> {
    let (mut counts, mut leaders) = (FxHashMap::<_, usize>::default(), FxHashMap::default());
    for (key, value) in pairs {
        *counts.entry((key, value)).or_default() += 1;
        let leader = leaders.entry(key).or_insert(value);
        if counts[&(key, value)] > counts[&(key, *leader)] {
            *leader = value;
        }
    }
    leaders
}

impl<'m> Surveyed<'m> {
    fn of(function: Function<'m>, kinds: &Kinds, callees: &FxHashMap<Value<'m>, Callee>) -> Self {
        let (settings, has_special_entry) = settings(function, kinds);
        let reasons = those([
            (function.has(kinds.optnone), OPTNONE),
            (has_special_entry || function.has(kinds.naked), ENTRY),
            (!USUAL_CONVENTIONS.contains(&function.calling_convention()), ENTRY),
            (!function.section().is_empty() && !is_start_up(function), SECTION),
            (function.has(kinds.returns_twice), STACK),
            (function.may_be_replaced(), INTERPOSABLE),
        ]);
        let mut surveyed = Self { function, reasons, settings, calls: Vec::new(), constants: Vec::new() };
        for (at, block) in function.blocks().enumerate() {
            block
                .instructions()
                .for_each(|instruction| surveyed.take_in(instruction, at == 0, kinds, callees));
        }
        surveyed
    }

    fn take_in(
        &mut self,
        instruction: Instruction<'m>,
        is_in_entry: bool,
        kinds: &Kinds,
        callees: &FxHashMap<Value<'m>, Callee>,
    ) {
        let mut operands = instruction.operands().map(|operand| operand.value());
        if instruction.opcode() == Opcode::Alloca {
            let is_one = operands.next().and_then(Value::as_integer).is_some_and(|count| count.is_one);
            self.reasons |= those([(!is_in_entry || !is_one, STACK)]);
            return;
        }
        if let Some(called) = instruction.callee() {
            operands.next_back();
            self.reasons |= those([
                (instruction.is_must_tail_call() || instruction.has(kinds.returns_twice), STACK),
                (called.kind() == Kind::InlineAsm, ASSEMBLY),
            ]);
            if let Some(Callee { reasons, constants }) = callees.get(&called) {
                self.reasons |= reasons;
                self.calls
                    .extend(called.as_function().filter(|callee| callee.has_body()).map(Function::value));
                if !constants.is_empty() {
                    let (mut hasher, arguments) = (FxHasher::default(), instruction.operands().enumerate());
                    arguments.filter(|(at, _)| constants.contains(at)).for_each(|(_, each)| {
                        Some(each.value()).filter(|value| value.kind().is_constant()).hash(&mut hasher)
                    });
                    self.constants.push((called, hasher.finish()));
                }
            }
        }
        if operands.any(|operand| mentions(operand, self.function)) {
            self.reasons |= OWN_ADDRESS;
        }
    }
}

/// The hash of what functions must share to be merged: the opcodes of the blocks that can be reached, as the merger
/// walks them.
fn shape(function: Function<'_>) -> u64 {
    let blocks: FxHashMap<_, _> = function.blocks().map(|block| (block.value(), block)).collect();
    let mut pending = Vec::from_iter(function.blocks().next().map(|entry| entry.value()));
    let (mut seen, mut hasher) = (FxHashSet::from_iter(pending.clone()), FxHasher::default());
    while let Some(block) = pending.pop() {
        for instruction in blocks[&block].instructions() {
            hasher.write_usize(instruction.opcode() as usize);
            pending.extend(instruction.successors().filter(|&next| seen.insert(next)));
        }
    }
    hasher.finish()
}

/// Whether a value is a function's address or that of a label, or a constant that is made from one.
fn mentions(value: Value<'_>, function: Function<'_>) -> bool {
    value == function.value()
        || value.kind() == Kind::Composite
            && (value.is_block_address() || value.parts().any(|part| mentions(part, function)))
}

/// The hash of how a function is compiled, and whether that is with a special entry.
fn settings(function: Function<'_>, kinds: &Kinds) -> (u64, bool) {
    let (mut hasher, mut has_special_entry) = (FxHasher::default(), false);
    for attribute in function.attributes() {
        match attribute {
            Attribute::Enum(kind) if kinds.settings.contains(&kind) => kind.0.hash(&mut hasher),
            Attribute::Enum(_) => {}
            // Up to the width that every CPU has, it does not change how vectors are passed.
            Attribute::String { key: b"min-legal-vector-width", value, .. }
                if value.len() < 3 || value == b"128" => {}
            Attribute::String { key, .. } if HARMLESS_ATTRIBUTES.contains(&key) => {}
            Attribute::String { handle, key, .. } => {
                has_special_entry |= ENTRY_ATTRIBUTES.split_whitespace().any(|name| name.as_bytes() == key);
                handle.hash(&mut hasher);
            }
        }
    }
    (hasher.finish(), has_special_entry)
}
