//===- Ampere.cpp - The ampere dialect ------------------------------------===//

#include "Ampere/Ampere.h"

#include "mlir/IR/Builders.h"
#include "mlir/IR/OpImplementation.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace heddle::ampere;

#include "Ampere/dialects.cpp.inc"
#define GET_OP_CLASSES
#include "Ampere/ops.cpp.inc"

void AmpereDialect::initialize() {
  addOperations<
#define GET_OP_LIST
#include "Ampere/ops.cpp.inc"
      >();
}

LogicalResult LoadMatrixOp::verify() {
  if (!llvm::is_contained<size_t>({1, 2, 4}, getNumResults()))
    return emitOpError("loads 1, 2 or 4 registers");
  return success();
}

static bool isByte(Type type) {
  return type.isSignedInteger(8) || type.isUnsignedInteger(8);
}
static bool isFp8(Type type) {
  return isa<Float8E4M3FNType, Float8E5M2Type>(type);
}

LogicalResult MmaOp::verify() {
  Type type = getType();
  Type other = getBType().value_or(type);
  bool isInteger = isByte(type);
  if (!isInteger && !isFp8(type) &&
      !isa<Float16Type, BFloat16Type, FloatTF32Type>(type))
    return emitOpError("cannot multiply ") << type;
  if (other != type && !(isInteger && isByte(other)) &&
      !(isFp8(type) && isFp8(other)))
    return emitOpError("cannot multiply ") << type << " by " << other;
  if (getAcc().size() != 4 || llvm::any_of(getResultTypes(), [&](Type sum) {
        return sum.isInteger() != isInteger;
      }))
    return emitOpError("needs 4 accumulators that suit its factors");
  return success();
}

unsigned heddle::ampere::getDepth(MmaOp op) {
  return op.getType().isTF32() ? 8 : 256 / op.getType().getIntOrFloatBitWidth();
}
