//===- HopperToPtx.cpp - The ops of sm_90 as PTX --------------------------===//

#include "InlinePtx.h"

#include "Hopper/Hopper.h"

#include "llvm/ADT/TypeSwitch.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace heddle;
using namespace heddle::hopper;

using llvm::formatv;
using Values = Emitter::Values;

static Values multiply(Emitter &b, WgmmaOp op) {
  bool isInteger = op.getAType() == MmaType::S8 || op.getAType() == MmaType::U8;
  bool isHalf = op.getAType() == MmaType::F16 || op.getAType() == MmaType::BF16;
  unsigned depth = op.getAType() == MmaType::TF32 ? 8 : 32 >> isHalf;
  bool hasRegisters = op.getA().size() > 1;
  Ptx ptx(b);
  std::string acc = braces(ptx.outputs(op.getResultTypes(), op.getAcc()));
  std::string lhs = ptx.inputs(op.getA());
  std::string text = formatv(
      "wgmma.mma_async.sync.aligned.m64n{0}k{1}.{2}.{3}.{4} {5}, {6}, {7}, {8}",
      2 * op.getNumResults(), depth, isInteger ? "s32" : "f32",
      stringifyEnum(op.getAType()), stringifyEnum(op.getBType()), acc,
      hasRegisters ? braces(lhs) : lhs, ptx.inputs(op.getB()),
      op.getAcc().empty() ? 0 : 1);
  if (!isInteger)
    text += ", 1, 1"; // Neither operand is negated.
  if (isHalf && !hasRegisters)
    text += op.getTransposeA() ? ", 1" : ", 0";
  if (isHalf)
    text += op.getTransposeB() ? ", 1" : ", 0";
  return ptx.emit(text + ";");
}

/// An instruction that `registers` pass through.
static Values pin(Emitter &b, ValueRange registers, const std::string &text) {
  Ptx ptx(b);
  ptx.outputs(registers.getTypes(), registers);
  return ptx.emit(text);
}

Values heddle::hopperToPtx(Emitter &b, Operation *op, ValueRange maps) {
  Ptx ptx(b);
  auto in = [&](ValueRange values) { return ptx.inputs(values); };
  return TypeSwitch<Operation *, Values>(op)
      .Case([&](MBarrierInitOp op) {
        return ptx.emit(formatv("mbarrier.init.shared::cta.b64 [{0}], {1};",
                                in(op.getBarrier()), op.getCount()));
      })
      .Case([&](MBarrierArriveOp op) {
        std::string guard = ptx.guard(op.getPredicate());
        return ptx.emit(formatv("{0}mbarrier.arrive.shared::cta.b64 _, [{1}];",
                                guard, in(op.getBarrier())));
      })
      .Case([&](MBarrierExpectOp op) {
        return ptx.emit(formatv(
            op.getArrive()
                ? "mbarrier.arrive.expect_tx.shared::cta.b64 _, [{0}], {1};"
                : "mbarrier.expect_tx.relaxed.cta.shared::cta.b64 [{0}], {1};",
            in(op.getBarrier()), op.getBytes()));
      })
      .Case([&](MBarrierWaitOp op) {
        std::string barrier = in(op.getBarrier());
        return ptx.emit(
            braces(formatv(".reg .pred done; retry: "
                           "mbarrier.try_wait.parity.shared::cta.b64 done, "
                           "[{0}], {1}; @!done bra retry;",
                           barrier, in(op.getParity()))));
      })
      .Case([&](ProxyFenceOp) {
        return ptx.emit("fence.proxy.async.shared::cta;");
      })
      .Case([&](TmaLoadOp op) {
        std::string address = in(op.getAddress());
        std::string map = in(maps[op.getMap()]);
        std::string coordinates = braces(in(op.getCoordinates()));
        return ptx.emit(
            formatv("cp.async.bulk.tensor.{0}d.shared::cluster.global."
                    "mbarrier::complete_tx::bytes [{1}], [{2}, {3}], [{4}];",
                    op.getCoordinates().size(), address, map, coordinates,
                    in(op.getBarrier())));
      })
      .Case([&](TmaStoreOp op) {
        std::string map = in(maps[op.getMap()]);
        std::string coordinates = braces(in(op.getCoordinates()));
        return ptx.emit(formatv(
            op.getAdd() ? "cp.reduce.async.bulk.tensor.{0}d.global.shared::cta."
                          "add.tile.bulk_group [{1}, {2}], [{3}];"
                        : "cp.async.bulk.tensor.{0}d.global.shared::cta.bulk_"
                          "group [{1}, {2}], [{3}];",
            op.getCoordinates().size(), map, coordinates, in(op.getAddress())));
      })
      .Case([&](AwaitPreviousKernelOp) {
        return ptx.emit("griddepcontrol.wait;");
      })
      .Case([&](AdmitNextKernelOp) {
        return ptx.emit("griddepcontrol.launch_dependents;");
      })
      .Case(
          [&](BulkCommitOp) { return ptx.emit("cp.async.bulk.commit_group;"); })
      .Case([&](BulkWaitOp op) {
        return ptx.emit(formatv("cp.async.bulk.wait_group{0} {1};",
                                op.getRead() ? ".read" : "", op.getPending()));
      })
      .Case([&](SetMaxRegistersOp op) {
        return ptx.emit(formatv("setmaxnreg.{0}.sync.aligned.u32 {1};",
                                op.getIncrease() ? "inc" : "dec",
                                op.getCount()));
      })
      .Case([&](StoreMatrixOp op) {
        std::string address = in(op.getAddress());
        return ptx.emit(
            formatv("stmatrix.sync.aligned.m8n8.x{0}{1}.shared.b16 [{2}], {3};",
                    op.getRegisters().size(), op.getTranspose() ? ".trans" : "",
                    address, braces(in(op.getRegisters()))));
      })
      .Case([&](WgmmaOp op) { return multiply(b, op); })
      .Case([&](WgmmaFenceOp op) {
        return pin(b, op.getRegisters(), "wgmma.fence.sync.aligned;");
      })
      .Case([&](WgmmaCommitOp) {
        return ptx.emit("wgmma.commit_group.sync.aligned;");
      })
      .Case([&](WgmmaWaitOp op) {
        return pin(
            b, op.getRegisters(),
            formatv("wgmma.wait_group.sync.aligned {0};", op.getPending()));
      });
}
