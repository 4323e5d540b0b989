//! The `InstCount` and `Autophase` vectors, by CompilerGym's rules, so that models trained on them carry over.

use serde::{Deserialize, Serialize};

macro_rules! opcodes {
    ($($name:ident = $c_api:literal)*) => {
        /// An instruction's opcode, in the order of `InstCount`.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
        #[allow(clippy::upper_case_acronyms)]
        pub(crate) enum Opcode {
            $($name,)*
            /// One that LLVM has gained since. It counts only towards the total.
            Newer,
        }

        impl Opcode {
            pub const NAMES: &[&str] = &[$(stringify!($name)),*];

            /// From the number that LLVM's C API gives it.
            #[inline]
            pub fn from_c_api(number: i32) -> Self {
                match number {
                    $($c_api => Opcode::$name,)*
                    _ => Opcode::Newer,
                }
            }
        }
    };
}

opcodes! {
    Ret=1 Br=2 Switch=3 IndirectBr=4 Invoke=5 Resume=58 Unreachable=7 CleanupRet=61 CatchRet=62 CatchSwitch=65
    CallBr=67 FNeg=66 Add=8 FAdd=9 Sub=10 FSub=11 Mul=12 FMul=13 UDiv=14 SDiv=15 FDiv=16 URem=17 SRem=18 FRem=19
    Shl=20 LShr=21 AShr=22 And=23 Or=24 Xor=25 Alloca=26 Load=27 Store=28 GetElementPtr=29 Fence=55
    AtomicCmpXchg=56 AtomicRMW=57 Trunc=30 ZExt=31 SExt=32 FPToUI=33 FPToSI=34 UIToFP=35 SIToFP=36 FPTrunc=37
    FPExt=38 PtrToInt=39 IntToPtr=40 BitCast=41 AddrSpaceCast=60 CleanupPad=64 CatchPad=63 ICmp=42 FCmp=43 PHI=44
    Call=45 Select=46 UserOp1=47 UserOp2=48 VAArg=49 ExtractElement=50 InsertElement=51 ShuffleVector=52
    ExtractValue=53 InsertValue=54 LandingPad=59 Freeze=68
}

macro_rules! autophase {
    ($($name:ident)*) => {
        #[derive(Clone, Copy)]
        #[allow(non_camel_case_types)]
        enum Autophase { $($name),* }

        pub(crate) const AUTOPHASE_NAMES: &[&str] = &[$(stringify!($name)),*];
    };
}

autophase! {
    BBNumArgsHi BBNumArgsLo onePred onePredOneSuc onePredTwoSuc oneSuccessor twoPred twoPredOneSuc twoEach
    twoSuccessor morePreds BB03Phi BBHiPhi BBNoPhi BeginPhi BranchCount returnInt CriticalCount NumEdges const32Bit
    const64Bit numConstZeroes numConstOnes UncondBranches binaryConstArg NumAShrInst NumAddInst NumAllocaInst
    NumAndInst BlockMid BlockLow NumBitCastInst NumBrInst NumCallInst NumGetElementPtrInst NumICmpInst NumLShrInst
    NumLoadInst NumMulInst NumOrInst NumPHIInst NumRetInst NumSExtInst NumSelectInst NumShlInst NumStoreInst
    NumSubInst NumTruncInst NumXorInst NumZExtInst TotalBlocks TotalInsts TotalMemInst TotalFuncs ArgsPhi testUnary
}

/// `InstCount` is three totals, then a count for each opcode.
pub(crate) const INST_COUNT_LEN: usize = 3 + Opcode::NAMES.len();

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Features {
    pub inst_count: Vec<u32>,
    pub autophase: Vec<u32>,
}

impl Features {
    pub fn instructions(&self) -> usize {
        self.inst_count[0] as usize
    }

    /// Whether an optimiser seems to have run: a front end keeps every variable in memory, and makes few phis.
    pub fn look_optimised(&self) -> bool {
        let count = |opcode: Opcode| self.inst_count.get(3 + opcode as usize).map(|&count| count as usize);
        let counts = count(Opcode::Alloca).zip(count(Opcode::PHI));
        counts.is_some_and(|(allocas, phis)| allocas <= phis || 30 * allocas < self.instructions())
    }

    /// The counts of control-flow, arithmetic and memory instructions.
    pub fn by_class(&self) -> [u32; 3] {
        use Opcode::*;
        let sum = |first: Opcode, last: Opcode| {
            self.inst_count[3..][first as usize..=last as usize].iter().sum::<u32>()
        };
        [sum(Ret, CallBr) + sum(Call, Call), sum(FNeg, Xor), sum(Alloca, AtomicRMW)]
    }
}

#[derive(Clone, Copy, Default)]
pub(crate) struct BlockShape {
    pub instructions: u32,
    pub phis: u32,
    pub phi_inputs: u32,
    /// Successor slots: two that name one block count as two.
    pub successors: u32,
}

/// The features of the part of a module seen so far.
pub(crate) struct Tally {
    opcodes: [u32; Opcode::NAMES.len() + 1],
    autophase: [u32; AUTOPHASE_NAMES.len()],
}

impl Default for Tally {
    fn default() -> Self {
        Self { opcodes: [0; _], autophase: [0; _] }
    }
}

impl Tally {
    #[inline]
    fn add(&mut self, feature: Autophase, amount: impl Into<u32>) {
        self.autophase[feature as usize] += amount.into();
    }

    /// Declarations count too.
    pub fn function(&mut self) {
        self.add(Autophase::TotalFuncs, true);
    }

    /// `predecessors` counts edges, like the successors.
    pub fn block(&mut self, shape: BlockShape, predecessors: u32) {
        use Autophase::*;
        let BlockShape { instructions, phis, phi_inputs, successors } = shape;
        for (feature, holds) in [
            (TotalBlocks, true),
            (BBNumArgsHi, phi_inputs > 5),
            (BBNumArgsLo, (1..=5).contains(&phi_inputs)),
            (onePred, predecessors == 1),
            (twoPred, predecessors == 2),
            (morePreds, predecessors > 2),
            (oneSuccessor, successors == 1),
            (twoSuccessor, successors == 2),
            (onePredOneSuc, (predecessors, successors) == (1, 1)),
            (onePredTwoSuc, (predecessors, successors) == (1, 2)),
            (twoPredOneSuc, (predecessors, successors) == (2, 1)),
            (twoEach, (predecessors, successors) == (2, 2)),
            (BBNoPhi, phis == 0),
            (BeginPhi, phis > 0),
            (BB03Phi, (1..=3).contains(&phis)),
            (BBHiPhi, phis > 3),
            (BlockLow, instructions < 15),
            (BlockMid, (15..=500).contains(&instructions)),
        ] {
            self.add(feature, holds);
        }
        self.add(NumEdges, successors);
        self.add(ArgsPhi, phi_inputs);
    }

    /// An edge from a block with several successors.
    pub fn branching_edge(&mut self, target_predecessors: u32) {
        self.add(Autophase::CriticalCount, target_predecessors > 1);
    }

    #[inline]
    pub fn instruction(&mut self, opcode: Opcode, has_constant_operand: bool) {
        self.opcodes[opcode as usize] += 1;
        let is_binary = (Opcode::Add as usize..=Opcode::Xor as usize).contains(&(opcode as usize));
        self.add(Autophase::binaryConstArg, is_binary && has_constant_operand);
    }

    #[inline]
    pub fn integer_operand(&mut self, bits: u32, is_zero: bool, is_one: bool) {
        self.add(Autophase::const32Bit, bits == 32);
        self.add(Autophase::const64Bit, bits == 64);
        self.add(Autophase::numConstZeroes, is_zero);
        self.add(Autophase::numConstOnes, is_one);
    }

    pub fn unconditional_branch(&mut self) {
        self.add(Autophase::UncondBranches, true);
    }

    /// A direct call whose result is a scalar integer.
    pub fn integer_call(&mut self) {
        self.add(Autophase::returnInt, true);
    }

    pub fn finish(mut self) -> Features {
        use Autophase::*;
        use Opcode::*;
        let opcodes = self.opcodes;
        let sum = |of: &[Opcode]| of.iter().map(|&opcode| opcodes[opcode as usize]).sum::<u32>();
        #[rustfmt::skip]
        let by_opcode = [
            (BranchCount, Br), (NumAShrInst, AShr), (NumAddInst, Add), (NumAllocaInst, Alloca), (NumAndInst, And),
            (NumBitCastInst, BitCast), (NumBrInst, Br), (NumCallInst, Call), (NumGetElementPtrInst, GetElementPtr),
            (NumICmpInst, ICmp), (NumLShrInst, LShr), (NumLoadInst, Load), (NumMulInst, Mul), (NumOrInst, Or),
            (NumPHIInst, PHI), (NumRetInst, Ret), (NumSExtInst, SExt), (NumSelectInst, Select), (NumShlInst, Shl),
            (NumStoreInst, Store), (NumSubInst, Sub), (NumTruncInst, Trunc), (NumXorInst, Xor), (NumZExtInst, ZExt),
        ];
        by_opcode.into_iter().for_each(|(feature, opcode)| self.add(feature, opcodes[opcode as usize]));
        let casts: u32 = opcodes[Trunc as usize..=AddrSpaceCast as usize].iter().sum();
        self.add(testUnary, casts + sum(&[Alloca, Load, VAArg, ExtractValue, FNeg]));
        self.add(TotalMemInst, sum(&[GetElementPtr, Load, Store, Call, Invoke, Alloca]));
        self.add(TotalInsts, opcodes.iter().sum::<u32>());

        let totals = [TotalInsts, TotalBlocks, TotalFuncs].map(|feature| self.autophase[feature as usize]);
        Features {
            inst_count: [&totals, &opcodes[..Newer as usize]].concat(),
            autophase: self.autophase.to_vec(),
        }
    }
}
