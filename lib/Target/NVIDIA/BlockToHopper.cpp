//===- BlockToHopper.cpp - Rings and roles on sm_90 -----------------------===//

#include "HopperLowering.h"

#include "heddle/Support/Kernel.h"
#include "heddle/Target/Passes.h"

#include "llvm/ADT/TypeSwitch.h"

namespace heddle {
#define GEN_PASS_DEF_CONVERTBLOCKTOHOPPERPASS
#include "heddle/Target/Passes.h.inc"
} // namespace heddle

using namespace mlir;
using namespace heddle;

using namespace heddle::hopper;

/// The barrier at which the first group of warps takes its turn; the second has
/// the next one.
constexpr unsigned kTurnBarrier = 2;

/// Whether TMA or the tensor cores, which bypass ordinary ordering, read it.
static bool isReadAsynchronously(block::WriteOp write) {
  return llvm::any_of(write->getUsers(), [](Operation *user) {
    auto dot = dyn_cast<block::DotOp>(user);
    auto copy = dyn_cast<block::CopyOutOp>(user);
    return (dot && dot.getInstruction()) || (copy && copy.getEngine());
  });
}

namespace {
/// Each slot of a ring has a "full" mbarrier, at which the producer's threads
/// and TMA's bytes arrive, and an "empty" one, at which the consumer's warps
/// do. Each thread keeps its own place in the ring: a slot, and the parity of
/// its lap.
class HopperEmitter : public ThreadEmitter {
public:
  explicit HopperEmitter(const BlockKernel &kernel)
      : ThreadEmitter(kernel), copies(*this) {
    for (auto roles : kernel.function.getOps<block::RolesOp>())
      producerThreads = roles.getThreads();
    const Gpu &gpu = kernel.gpu;
    warps = kernel.warps + (producerThreads ? gpu.producerWarps : 0);
    registers = gpu.getLaunchRegisters(warps);

    // A producer whose threads feed a lone dot is what limits the kernel.
    unsigned dots = 0;
    bool feeds = false;
    // But partial sums beside a large accumulator need the registers more.
    bool isCramped = false;
    kernel.function.walk([&](block::DotOp dot) {
      ++dots;
      isCramped |=
          dot->hasAttr(attr::kPromoted) &&
          dot.getType().getNumElements() / kernel.getThreads() >
              gpu.getConsumerRegisters(kernel.warps, gpu.feederRegisters) / 2;
    });
    kernel.function.walk(
        [&](block::CopyInOp copy) { feeds |= !copy.getEngine(); });
    kept = producerThreads == 1 ? gpu.issuerRegisters : gpu.copierRegisters;
    if (feeds && dots == 1 && !isCramped && registers > gpu.feederRegisters)
      kept = gpu.feederRegisters;
  }

  CopyLowering copies;

private:
  /// All that comes before this overlaps the end of the previous kernel.
  void awaitPreviousKernel() {
    Operation *module = kernel.function->getParentOp();
    if (module->hasAttr(attr::kSyncsGrid))
      return;
    module->setAttr(attr::kStartsEarly, getUnitAttr());
    AwaitPreviousKernelOp::create(*this);
    AdmitNextKernelOp::create(*this);
  }

  void begin() override {
    if (!producerThreads)
      awaitPreviousKernel();
  }

  void lowerTurn(block::TurnKind kind) {
    using enum block::TurnKind;
    auto forGroup = [&](unsigned group) {
      // Closing takes back the turn that the second group has passed on, and
      // keeps that group from opening again before then.
      if (kind == Take || kind == Close)
        simt::BarrierOp::create(*this, kTurnBarrier + group,
                                kernel.getThreads());
      if (kind == Pass || kind == (group == 0 ? Close : Open))
        simt::BarrierArriveOp::create(*this, kTurnBarrier + 1 - group,
                                      kernel.getThreads());
    };
    when(
        slt(warp, kernel.warps / 2), [&] { forGroup(0); },
        [&] { forGroup(1); });
  }

  enum Barrier : uint8_t { Full, Empty };

  static block::RingOp getRing(Value ring) {
    return ring.getDefiningOp<block::RingOp>();
  }

  Value getBarrier(Value ring, Barrier kind, Value slot) {
    Value first = add(sharedBase, getRing(ring).getBarriers().value_or(0) +
                                      kind * block::kBarrierBytes);
    return add(first, mul(slot, 2 * block::kBarrierBytes));
  }

  void lowerRing(block::RingOp ring) {
    when(eq(thread, 0), [&] {
      for (unsigned slot : llvm::seq(ring.getSlots().value_or(1))) {
        MBarrierInitOp::create(*this, getBarrier(ring, Full, i32(slot)),
                               producerThreads);
        MBarrierInitOp::create(*this, getBarrier(ring, Empty, i32(slot)),
                               kernel.warps);
      }
    });
    // LLVM promotes these to registers, whatever control flow they live
    // through.
    InsertionGuard guard(*this);
    setInsertionPointToStart(sharedBase.getParentBlock());
    Values place;
    while (place.size() < 2) {
      place.push_back(LLVM::AllocaOp::create(
          *this, LLVM::LLVMPointerType::get(getContext()), getI32Type(),
          i32(1)));
      LLVM::StoreOp::create(*this, i32(0), place.back());
    }
    bind(ring, place);
  }

  /// Waits at the next slot and moves on. In the first lap, all slots are
  /// empty.
  Value takeSlot(Value ring, Barrier kind) {
    ValueRange place = getRegisters(ring);
    Value slot = LLVM::LoadOp::create(*this, getI32Type(), place[0]);
    Value parity = LLVM::LoadOp::create(*this, getI32Type(), place[1]);
    MBarrierWaitOp::create(*this, getBarrier(ring, kind, slot),
                           bitXor(parity, kind == Empty ? 1 : 0));
    Value next = add(slot, 1);
    Value wraps = eq(next, getRing(ring).getSlots().value_or(1));
    LLVM::StoreOp::create(*this, select(wraps, i32(0), next), place[0]);
    LLVM::StoreOp::create(*this, bitXor(parity, resize(wraps, 32)), place[1]);
    return slot;
  }

  void lowerRoles(block::RolesOp roles) {
    when(eq(thread, 0), [&] { ProxyFenceOp::create(*this); });
    unsigned threads = warps * kernel.gpu.warpSize;
    simt::BarrierOp::create(*this, 0, threads);
    awaitPreviousKernel();
    Operation *module = kernel.function->getParentOp();
    setCount(module, attr::kThreads, threads);

    // The producer gives the registers that it does not need to the consumer.
    unsigned grown = kernel.gpu.getConsumerRegisters(kernel.warps, kept);
    bool moves = registers < grown;
    if (moves)
      setCount(module, attr::kRegisters, registers);
    when(
        sge(warp, kernel.warps),
        [&] {
          if (moves)
            SetMaxRegistersOp::create(*this, kept, /*increase=*/false);
          when(producerThreads == 1 ? eq(thread, kernel.getThreads())
                                    : i1(true),
               [&] { lowerBody(roles.getProducer().front()); });
        },
        [&] {
          setLoc(roles.getLoc());
          if (moves)
            SetMaxRegistersOp::create(*this, grown, /*increase=*/true);
          lowerBody(roles.getConsumer().front());
        });
  }

  void lower(Operation *op) override {
    TypeSwitch<Operation *>(op)
        .Case([&](block::RingOp ring) { lowerRing(ring); })
        .Case([&](block::RolesOp roles) { lowerRoles(roles); })
        .Case([&](block::AcquireOp op) {
          bind(op, takeSlot(op.getRing(), Empty));
        })
        .Case([&](block::WaitOp op) { bind(op, takeSlot(op.getRing(), Full)); })
        .Case([&](block::CopyInOp op) {
          Value slot = getScalar(op.getSlot());
          copies.lower(op, getBuffer(op.getRing(), op.getSlot(), op.getIndex()),
                       getBarrier(op.getRing(), Full, slot), producerThreads,
                       kept == kernel.gpu.feederRegisters ? kFeederBatch
                                                          : kCopyBatch);
        })
        .Case([&](block::CommitOp op) {
          if (producerThreads > 1)
            ProxyFenceOp::create(*this);
          MBarrierArriveOp::create(
              *this, getBarrier(op.getRing(), Full, getScalar(op.getSlot())),
              i1(true));
        })
        .Case([&](block::ReleaseOp op) {
          Value slot = getScalar(op.getSlot());
          Value arrives = atEntry(
              [&] { return eq(bitAnd(thread, kernel.gpu.warpSize - 1), 0); });
          if (!op.getSlot().getDefiningOp<block::WaitOp>())
            arrives = bitAnd(arrives, sge(slot, 0));
          simt::WarpSyncOp::create(*this);
          MBarrierArriveOp::create(*this, getBarrier(op.getRing(), Empty, slot),
                                   arrives);
        })
        .Case([&](block::TurnOp turn) { lowerTurn(turn.getKind()); })
        .Case([&](block::DrainOp drain) {
          when(eq(thread, 0), [&] {
            BulkWaitOp::create(*this, drain.getPending(), /*read=*/true);
          });
        })
        .Case([&](block::CopyOutOp op) { copies.lower(op); })
        .Case([&](block::WriteOp write) {
          if (failed(lowerToStoreMatrix(*this, write)))
            ThreadEmitter::lower(op);
          if (isReadAsynchronously(write))
            ProxyFenceOp::create(*this);
        })
        .Case([&](block::DotOp dot) {
          if (!kernel.getInstruction(dot))
            return ThreadEmitter::lower(op);
          lowerWgmma(*this, dot, registers,
                     producerThreads
                         ? kernel.gpu.getConsumerRegisters(kernel.warps, kept)
                         : registers);
        })
        .Case([&](block::AwaitOp await) { lowerAwait(*this, await); })
        .Default([&](Operation *) { ThreadEmitter::lower(op); });
  }

  unsigned producerThreads = 0;
  /// The warps that are launched, the registers that each thread starts with,
  /// and those that the producer keeps.
  unsigned warps, registers, kept;
};

struct ConvertBlockToHopper
    : heddle::impl::ConvertBlockToHopperPassBase<ConvertBlockToHopper> {
  void runOnOperation() override {
    FailureOr<BlockKernel> kernel = BlockKernel::get(getOperation());
    if (failed(kernel) || failed(kernel->checkFamily(Family::Hopper)) ||
        failed(kernel->checkLayouts()))
      return signalPassFailure();
    HopperEmitter emitter(*kernel);
    if (failed(emitter.run()))
      return signalPassFailure();
    func::FuncOp function = *getOperation().getOps<func::FuncOp>().begin();
    size_t padding =
        llvm::offsetToAlignment(function.getNumArguments() * sizeof(int64_t),
                                llvm::Align(kTensorMapBytes));
    if (failed(simt::checkArguments(getOperation(), kernel->gpu,
                                    padding + emitter.copies.getMaps().size() *
                                                  kTensorMapBytes)))
      return signalPassFailure();
    getOperation()->setAttr(attr::kTensorMaps,
                            emitter.getArrayAttr(emitter.copies.getMaps()));
  }
};
} // namespace
