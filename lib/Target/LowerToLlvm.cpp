//===- LowerToLlvm.cpp - Lower upstream dialects to LLVM's ----------------===//

#include "heddle/Support/Emitter.h"
#include "heddle/Target/Passes.h"

#include "mlir/Conversion/ArithToLLVM/ArithToLLVM.h"
#include "mlir/Conversion/ControlFlowToLLVM/ControlFlowToLLVM.h"
#include "mlir/Conversion/FuncToLLVM/ConvertFuncToLLVM.h"
#include "mlir/Conversion/LLVMCommon/ConversionTarget.h"
#include "mlir/Conversion/LLVMCommon/TypeConverter.h"
#include "mlir/Conversion/MathToLLVM/MathToLLVM.h"
#include "mlir/Conversion/SCFToControlFlow/SCFToControlFlow.h"
#include "mlir/Conversion/UBToLLVM/UBToLLVM.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlow.h"
#include "mlir/IR/AttrTypeSubElements.h"

namespace heddle {
#define GEN_PASS_DEF_LOWERTOLLVMPASS
#include "heddle/Target/Passes.h.inc"
} // namespace heddle

using namespace mlir;
using namespace heddle;
using tile::isHalf;

/// On x86, LLVM calls a library even to move some 16-bit floats.
static void holdHalvesAsIntegers(Operation *function) {
  Type i16 = IntegerType::get(function->getContext(), 16);
  AttrTypeReplacer replacer;
  replacer.addReplacement(
      [&](FloatType type) -> Type { return isHalf(type) ? i16 : type; });
  replacer.addReplacement([&](FloatAttr attr) -> Attribute {
    if (!isHalf(attr.getType()))
      return attr;
    return IntegerAttr::get(i16, attr.getValue().bitcastToAPInt());
  });
  replacer.addReplacement([&](DenseFPElementsAttr attr) -> Attribute {
    return isHalf(attr.getElementType()) ? attr.bitcast(i16) : attr;
  });
  replacer.recursivelyReplaceElementsIn(function, /*replaceAttrs=*/true,
                                        /*replaceLocs=*/false,
                                        /*replaceTypes=*/true);

  // A cast that is still there is one of f16 that the processor has.
  function->walk([&](Operation *op) {
    if (!isa<LLVM::FPExtOp, LLVM::FPTruncOp>(op))
      return;
    Emitter b(op);
    Value operand = op->getOperand(0), result = op->getResult(0);
    auto toHalf = [&](Value bits) {
      return tile::withElement(bits.getType(), b.getF16Type());
    };
    if (getElementTypeOrSelf(operand) == i16)
      op->setOperand(0, LLVM::BitcastOp::create(b, toHalf(operand), operand));
    if (getElementTypeOrSelf(result) == i16) {
      b.setInsertionPointAfter(op);
      auto bits = LLVM::BitcastOp::create(b, result.getType(), result);
      result.replaceAllUsesExcept(bits, bits);
      result.setType(toHalf(result));
    }
  });
}

namespace {
struct LowerToLlvm : heddle::impl::LowerToLlvmPassBase<LowerToLlvm> {
  using Base::Base;

  void getDependentDialects(DialectRegistry &registry) const override {
    registry.insert<cf::ControlFlowDialect, LLVM::LLVMDialect>();
  }

  void runOnOperation() override {
    LLVMTypeConverter converter(&getContext());
    RewritePatternSet patterns(&getContext());
    populateSCFToControlFlowConversionPatterns(patterns);
    cf::populateControlFlowToLLVMConversionPatterns(converter, patterns);
    arith::populateArithToLLVMConversionPatterns(converter, patterns);
    populateMathToLLVMConversionPatterns(converter, patterns);
    ub::populateUBToLLVMConversionPatterns(converter, patterns);
    populateFuncToLLVMConversionPatterns(converter, patterns);
    LLVMConversionTarget target(getContext());
    target.addLegalOp<ModuleOp>();
    target.addLegalDialect("nvvm", "rocdl");
    ConversionConfig config;
    config.allowPatternRollback = false;
    config.foldingMode = DialectConversionFoldingMode::Never;
    if (failed(applyFullConversion(getOperation(), target, std::move(patterns),
                                   config)))
      return signalPassFailure();
    if (halvesAsIntegers)
      for (auto function : getOperation().getOps<LLVM::LLVMFuncOp>())
        holdHalvesAsIntegers(function);
  }
};
} // namespace
