//===- VerifyKernel.cpp - Check a kernel as a whole -----------------------===//

#include "heddle/Support/Kernel.h"
#include "heddle/Transforms/Passes.h"
#include "heddle/Transforms/TileRules.h"

namespace heddle {
#define GEN_PASS_DEF_VERIFYKERNELPASS
#include "heddle/Transforms/Passes.h.inc"
} // namespace heddle

using namespace mlir;
using namespace heddle;

/// Nesting beyond this would risk the stack in the passes that recurse.
constexpr unsigned kMaxNesting = 256;

/// The upstream ops that are part of the tile format.
static bool isInFormat(Operation *op) {
  using namespace arith;
  using namespace math;
  return isa<tile::TileDialect>(op->getDialect()) ||
         isa<func::ReturnOp, scf::ForOp, scf::WhileOp, scf::IfOp, scf::YieldOp,
             scf::ConditionOp>(op) ||
         isa<ConstantOp, SelectOp, BitcastOp, AddIOp, SubIOp, MulIOp, DivSIOp,
             DivUIOp, RemSIOp, RemUIOp, AndIOp, OrIOp, XOrIOp, ShLIOp, ShRSIOp,
             ShRUIOp, MaxSIOp, MaxUIOp, MinSIOp, MinUIOp, CmpIOp, ExtSIOp,
             ExtUIOp, TruncIOp, AbsIOp>(op) ||
         isa<AddFOp, SubFOp, MulFOp, DivFOp, RemFOp, NegFOp, MaximumFOp,
             MinimumFOp, CmpFOp, ExtFOp, TruncFOp, SIToFPOp, UIToFPOp, FPToSIOp,
             FPToUIOp>(op) ||
         isa<ExpOp, Exp2Op, LogOp, Log2Op, SqrtOp, RsqrtOp, TanhOp, ErfOp,
             SinOp, CosOp, PowFOp, FloorOp, CeilOp, RoundEvenOp, AbsFOp,
             CopySignOp, FmaOp>(op);
}

static bool isTileOrScalar(Type type) {
  auto tensor = dyn_cast<RankedTensorType>(type);
  return tensor ? tile::hasTileShape(tensor) && !tensor.getEncoding() &&
                      tile::isScalar(tensor.getElementType())
                : tile::isScalar(type);
}

static bool computesInHalves(Operation *op) {
  if (!op->hasTrait<OpTrait::Elementwise>() ||
      isa<arith::SelectOp, arith::BitcastOp, arith::ExtFOp>(op))
    return false;
  return tile::isHalf(getElementTypeOrSelf(op->getOperand(0)));
}

/// Attributes of other dialects would reach LLVM unchecked.
template <typename Range>
static LogicalResult verifyAttributes(Location loc, Range attributes) {
  for (NamedAttribute attr : attributes) {
    if (attr.getName().strref().starts_with("heddle."))
      return emitError(loc)
             << attr.getName() << " is the compiler's own; this is not tile IR";
    if (!attr.getName().strref().starts_with("tile."))
      return emitError(loc)
             << "the attribute " << attr.getName() << " is not part of tile IR";
  }
  return success();
}

LogicalResult heddle::verifyTileOp(Operation *op) {
  if (!op->getDialect() || !isInFormat(op))
    return op->emitOpError("is not part of tile IR");
  SmallVector<Type> types(op->getResultTypes());
  for (Region &region : op->getRegions())
    llvm::append_range(types, region.getArgumentTypes());
  for (Type type : types)
    if (!isTileOrScalar(type) && !isa<tile::NarrowOp, tile::PackedOp>(op))
      return op->emitOpError() << "defines " << type << ", which is no scalar "
                               << "and no tile of up to 2^20 elements";
  if (computesInHalves(op))
    return op->emitOpError(
        "computes in a 16-bit float; extend it to f32 first");
  if (auto constant = dyn_cast<arith::ConstantOp>(op);
      constant &&
      !isa<IntegerAttr, FloatAttr, SplatElementsAttr>(constant.getValue()))
    return op->emitOpError("must be a scalar or a splat");
  if (auto fast = dyn_cast<arith::ArithFastMathInterface>(op);
      fast && fast.getFastMathFlagsAttr() &&
      fast.getFastMathFlagsAttr().getValue() != arith::FastMathFlags::none)
    return op->emitOpError("may not have fast-math flags");
  if (auto rounding = dyn_cast<arith::ArithRoundingModeInterface>(op);
      rounding && rounding.getRoundingModeAttr())
    return op->emitOpError("may not have a rounding mode");
  if (auto wraps = dyn_cast<arith::ArithIntegerOverflowFlagsInterface>(op);
      (wraps && (wraps.hasNoSignedWrap() || wraps.hasNoUnsignedWrap())) ||
      op->hasAttr("isExact"))
    return op->emitOpError("may not have overflow or exact flags");
  return verifyAttributes(op->getLoc(), op->getDiscardableAttrs());
}

static LogicalResult verifyRegion(Region &region, unsigned depth) {
  if (depth > kMaxNesting)
    return emitError(region.getLoc())
           << "control flow nests more than " << kMaxNesting << " deep";
  for (Operation &op : region.getOps()) {
    if (failed(verifyTileOp(&op)))
      return failure();
    for (Region &nested : op.getRegions())
      if (failed(verifyRegion(nested, depth + 1)))
        return failure();
  }
  return success();
}

LogicalResult heddle::verifyKernel(ModuleOp module) {
  FailureOr<func::FuncOp> kernel = getKernel(module);
  if (failed(kernel))
    return failure();
  if (!module->hasAttr(tile::kVersionAttr))
    return emitError(module.getLoc())
           << "the module needs 'attributes {" << tile::kVersionAttr << " = "
           << tile::kFormatVersion << "}'";
  if (failed(
          verifyAttributes(module.getLoc(), module->getDiscardableAttrs())) ||
      failed(
          verifyAttributes(kernel->getLoc(), (*kernel)->getDiscardableAttrs())))
    return failure();
  for (unsigned index : llvm::seq(kernel->getNumArguments()))
    if (failed(verifyAttributes(
            kernel->getLoc(),
            function_interface_impl::getArgAttrs(*kernel, index))))
      return failure();
  for (auto [index, type] : llvm::enumerate(kernel->getArgumentTypes()))
    if (!isa<tile::ViewType, Float64Type>(type) &&
        !type.isSignlessInteger(64) && !type.isSignlessInteger(1))
      return emitError(kernel->getLoc())
             << "argument " << index << " is " << type
             << ", not a view, i64, f64 or i1";
  return verifyRegion(kernel->getBody(), 0);
}

namespace {
struct VerifyKernel : heddle::impl::VerifyKernelPassBase<VerifyKernel> {
  void runOnOperation() override {
    if (failed(verifyKernel(getOperation())))
      signalPassFailure();
    markAllAnalysesPreserved();
  }
};
} // namespace
