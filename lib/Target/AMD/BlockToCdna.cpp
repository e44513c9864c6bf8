//===- BlockToCdna.cpp - Buffers, MFMA and turns on CDNA ------------------===//

#include "heddle/Conversion/WarpDot.h"
#include "heddle/Target/Passes.h"

#include "llvm/ADT/TypeSwitch.h"

namespace heddle {
#define GEN_PASS_DEF_CONVERTBLOCKTOCDNAPASS
#include "heddle/Target/Passes.h.inc"
} // namespace heddle

using namespace mlir;
using namespace heddle;
using namespace heddle::cdna;
using simt::Place;

/// The launch's first block and its number of blocks follow the other words.
constexpr size_t kLaunchBytes = 16;

namespace {
class MfmaDot : public simt::WarpDot {
public:
  using WarpDot::WarpDot;

private:
  Values pack(ValueRange elements) override { return {b.pack(elements)}; }

  /// The table describes the transposed product.
  Values issue(ValueRange lhs, ValueRange rhs, ValueRange acc) override {
    Value sums = b.pack(acc);
    auto getFormat = [&](Factor factor) {
      Type type = getFactorType(factor, b.getContext());
      return type.isFloat(8) ? TypeAttr::get(type) : nullptr;
    };
    return b.unpack(MfmaOp::create(b, sums.getType(), rhs[0], lhs[0], sums,
                                   getFormat(instruction.rhsFactor),
                                   getFormat(instruction.factor)));
  }
};

class CdnaEmitter : public simt::ThreadEmitter {
public:
  using ThreadEmitter::ThreadEmitter;

private:
  //===--------------------------------------------------------------------===//
  // Buffers
  //===--------------------------------------------------------------------===//

  /// A buffer's bound clips no row, so a lane that is masked aims outside it.
  Value getOffset(const Place &place) {
    return select(place.predicate, place.address, i32(kBufferBytes));
  }

  static bool isZero(Value value) {
    if (auto insert = value.getDefiningOp<LLVM::InsertElementOp>())
      value = insert.getValue();
    return matchPattern(value, m_Zero()) ||
           matchPattern(value, m_PosZeroFloat());
  }

  /// All elements of `other` are the same.
  Value loadGlobal(const Place &place, Value other) override {
    if (!place.base)
      return ThreadEmitter::loadGlobal(place, other);
    Value value = BufferLoadOp::create(*this, other.getType(), place.base,
                                       getOffset(place));
    return isZero(other) ? value : select(place.predicate, value, other);
  }

  void storeGlobal(const Place &place, Value value, bool collides) override {
    if (!place.base)
      return ThreadEmitter::storeGlobal(place, value, collides);
    BufferStoreOp::create(*this, value, place.base, getOffset(place), collides);
  }

  //===--------------------------------------------------------------------===//
  // Turns
  //
  // Each SIMD runs one wave of either group. The second group is one barrier
  // behind the first, so one wave multiplies while the other moves data:
  //
  //   load, read | multiply | read | multiply half | put, land | other half
  //
  // The last half needs no read, which leaves a phase free for the next tiles.
  //===--------------------------------------------------------------------===//

  /// `offers` makes the wave's accesses so far visible to the others.
  void multiplyInTurn(bool offers, bool accepts,
                      function_ref<void()> multiply) {
    if (offers)
      ReleaseOp::create(*this);
    ScheduleBarrierOp::create(*this);
    BarrierOp::create(*this);
    SetPriorityOp::create(*this, 1);
    ScheduleBarrierOp::create(*this);
    multiply();
    ScheduleBarrierOp::create(*this);
    SetPriorityOp::create(*this, 0);
    BarrierOp::create(*this);
    if (accepts)
      AcquireOp::create(*this);
    ScheduleBarrierOp::create(*this);
  }

  /// Does all of `dot` but the last half of its last step.
  void startInTurns(block::DotOp dot) {
    // With one slot, the next tiles replace those that are read here. Otherwise
    // a release would only make the wave wait for its direct copies.
    bool isReplaced = llvm::any_of(dot->getOperands(), [](Value operand) {
      auto slot = operand.getDefiningOp<block::SlotOp>();
      return slot &&
             slot.getRing().getDefiningOp<block::RingOp>().getSlots() == 1;
    });
    unfinished = std::make_unique<MfmaDot>(*this, dot);
    for (int64_t step : llvm::seq(unfinished->countSteps())) {
      bool isLast = step + 1 == unfinished->countSteps();
      unfinished->read(step);
      multiplyInTurn(isLast && isReplaced, isLast && isReplaced,
                     [&] { unfinished->multiply(step, 0, isLast ? 2 : 1); });
    }
  }

  void lowerTurn(block::TurnKind kind) {
    using enum block::TurnKind;
    takesTurns = kind == Take;
    if (kind == Open || kind == Close) {
      when(kind == Open ? sge(warp, kernel.warps / 2)
                        : slt(warp, kernel.warps / 2),
           [&] { BarrierOp::create(*this); });
    } else if (kind == Pass && unfinished) {
      multiplyInTurn(/*offers=*/true, /*accepts=*/true, [&] {
        unfinished->multiply(unfinished->countSteps() - 1, 1, 2);
      });
      std::exchange(unfinished, nullptr)->finish();
    }
  }

  void lower(Operation *op) override {
    TypeSwitch<Operation *>(op)
        .Case([&](block::BarrierOp) {
          ReleaseOp::create(*this);
          BarrierOp::create(*this);
          AcquireOp::create(*this);
        })
        .Case([&](block::CopyInOp copy) {
          if (!copy.getEngine())
            return ThreadEmitter::lower(op);
          simt::copyDirectly(*this, copy, /*ofWarp=*/true,
                             [&](const Place &place, Value address) {
                               BufferCopyOp::create(*this, place.base,
                                                    getOffset(place), address);
                             });
          copiesDirectly = true;
        })
        .Case([&](block::CommitOp) {})
        .Case([&](block::LandOp) {
          if (copiesDirectly)
            WaitCopiesOp::create(*this);
        })
        .Case([&](block::TurnOp turn) { lowerTurn(turn.getKind()); })
        .Case([&](block::DotOp dot) {
          if (!kernel.getInstruction(dot))
            ThreadEmitter::lower(op);
          else if (takesTurns)
            startInTurns(dot);
          else
            MfmaDot(*this, dot).run();
        })
        .Default([&](Operation *) { ThreadEmitter::lower(op); });
  }

  /// Until then there is nothing to wait for.
  bool copiesDirectly = false;
  bool takesTurns = false;
  std::unique_ptr<simt::WarpDot> unfinished;
};
} // namespace

/// A butterfly within 32 lanes needs no register for its source lane.
static void lowerButterfly(simt::ShuffleOp shuffle) {
  constexpr int64_t kRowRotateRight = 0x120;
  constexpr int64_t kKeepAllLaneBits = 0x1F;
  std::optional<int64_t> mask = getConstantIntValue(shuffle.getLane());
  if (!shuffle.getButterfly() || !mask || *mask >= 32)
    return;
  Emitter b(shuffle);
  int64_t quad = 0;
  for (int64_t lane : llvm::seq(4))
    quad |= (lane ^ *mask) << 2 * lane;
  Value value = shuffle.getValue();
  if (*mask < 4 || *mask == 8)
    value = DppOp::create(b, value.getType(), value,
                          *mask < 4 ? quad : kRowRotateRight + 8);
  else
    value = SwizzleOp::create(b, value.getType(), value,
                              *mask << 10 | kKeepAllLaneBits);
  shuffle.replaceAllUsesWith(value);
  shuffle.erase();
}

namespace {
struct ConvertBlockToCdna
    : heddle::impl::ConvertBlockToCdnaPassBase<ConvertBlockToCdna> {
  void runOnOperation() override {
    FailureOr<BlockKernel> kernel = BlockKernel::get(getOperation());
    if (failed(kernel) || failed(kernel->checkFamily(Family::Cdna)) ||
        failed(kernel->checkLayouts()) || failed(CdnaEmitter(*kernel).run()) ||
        failed(simt::checkArguments(getOperation(), kernel->gpu, kLaunchBytes)))
      return signalPassFailure();
    getOperation().walk(lowerButterfly);
  }
};
} // namespace
