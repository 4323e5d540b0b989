// A pass plugin that miscompiles on purpose: `add-to-sub` turns every addition into a subtraction.
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/Instructions.h"
#include "llvm/Passes/PassBuilder.h"
#if __has_include("llvm/Plugins/PassPlugin.h")
#include "llvm/Plugins/PassPlugin.h"
#else
#include "llvm/Passes/PassPlugin.h"
#endif

using namespace llvm;

struct AddToSub : PassInfoMixin<AddToSub> {
  PreservedAnalyses run(Function &function, FunctionAnalysisManager &) {
    for (Instruction &old : make_early_inc_range(instructions(function))) {
      if (old.getOpcode() != Instruction::Add)
        continue;
      Instruction *sub = BinaryOperator::CreateSub(old.getOperand(0), old.getOperand(1));
      sub->insertAfter(&old);
      old.replaceAllUsesWith(sub);
      old.eraseFromParent();
    }
    return PreservedAnalyses::none();
  }
};

extern "C" PassPluginLibraryInfo llvmGetPassPluginInfo() {
  return {LLVM_PLUGIN_API_VERSION, "add-to-sub", "1", [](PassBuilder &builder) {
            builder.registerPipelineParsingCallback(
                [](StringRef name, FunctionPassManager &passes, ArrayRef<PassBuilder::PipelineElement>) {
                  if (name == "add-to-sub")
                    passes.addPass(AddToSub());
                  return name == "add-to-sub";
                });
          }};
}
