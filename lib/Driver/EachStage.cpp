//===- EachStage.cpp - Run passes on each stage of a pipeline -------------===//

#include "Graph.h"

#include "Graph/Graph.h"

using namespace mlir;
using namespace heddle;

SmallVector<ModuleOp> heddle::getPlans(ModuleOp module) {
  if (graph::getFunction(module))
    return {module};
  return llvm::to_vector(module.getOps<ModuleOp>());
}

namespace {
/// Upstream's nesting cannot tell a stage's module from a kernel's.
class EachStage : public PassWrapper<EachStage, OperationPass<ModuleOp>> {
public:
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(EachStage)

  explicit EachStage(OpPassManager passes) : passes(std::move(passes)) {}

  StringRef getName() const override { return "EachStage"; }

  void getDependentDialects(DialectRegistry &registry) const override {
    passes.getDependentDialects(registry);
  }

  void runOnOperation() override {
    for (ModuleOp stage : getPlans(getOperation()))
      if (failed(runPipeline(passes, stage)))
        return signalPassFailure();
  }

private:
  OpPassManager passes;
};
} // namespace

std::unique_ptr<Pass> heddle::createEachStagePass(OpPassManager passes) {
  return std::make_unique<EachStage>(std::move(passes));
}
