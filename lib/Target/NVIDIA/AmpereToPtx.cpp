//===- AmpereToPtx.cpp - The ops of sm_80 to sm_89 as PTX -----------------===//

#include "InlinePtx.h"

#include "Ampere/Ampere.h"

#include "llvm/ADT/TypeSwitch.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace heddle;
using namespace heddle::ampere;

using llvm::formatv;
using Values = Emitter::Values;

static std::string getFactorName(Type type) {
  if (type.isInteger())
    return type.isSignedInteger() ? "s8" : "u8";
  if (type.isFloat(8))
    return isa<Float8E5M2Type>(type) ? "e5m2" : "e4m3";
  return formatv("{0}", type);
}

Values heddle::ampereToPtx(Emitter &b, Operation *op) {
  Ptx ptx(b);
  return TypeSwitch<Operation *, Values>(op)
      .Case([&](AsyncCopyOp op) {
        std::string address = ptx.inputs(op.getAddress());
        std::string source = ptx.inputs(op.getSource());
        return ptx.emit(
            formatv("cp.async.cg.shared.global.L2::128B [{0}], [{1}], 16, {2};",
                    address, source,
                    ptx.inputs(b.select(op.getReads(), b.i32(16), b.i32(0)))));
      })
      .Case([&](AsyncCommitOp) { return ptx.emit("cp.async.commit_group;"); })
      .Case([&](AsyncWaitOp op) {
        return ptx.emit(formatv("cp.async.wait_group {0};", op.getPending()));
      })
      .Case([&](LoadMatrixOp op) {
        std::string words = braces(ptx.outputs(op.getResultTypes()));
        return ptx.emit(
            formatv("ldmatrix.sync.aligned.m8n8.x{0}{1}.shared.b16 {2}, [{3}];",
                    op.getNumResults(), op.getTranspose() ? ".trans" : "",
                    words, ptx.inputs(op.getAddress())));
      })
      .Case([&](MmaOp op) {
        Type type = op.getType();
        std::string sums = braces(ptx.outputs(op.getResultTypes()));
        std::string lhs = braces(ptx.inputs(op->getOperands().take_front(4)));
        std::string rhs = braces(ptx.inputs(op->getOperands().slice(4, 2)));
        return ptx.emit(formatv(
            "mma.sync.aligned.m16n8k{0}.row.col.{1}.{2}.{3}.{1} {4}, {5}, {6}, "
            "{7};",
            getDepth(op), type.isInteger() ? "s32" : "f32", getFactorName(type),
            getFactorName(op.getBType().value_or(type)), sums, lhs, rhs,
            braces(ptx.inputs(op.getAcc()))));
      });
}
