//===- ReadAccesses.cpp - How a GPU moves tiles to and from tensors -------===//

#include "Advice.h"
#include "Lowered.h"
#include "Words.h"

#include "Simt/Simt.h"
#include "heddle/Analysis/Indices.h"
#include "heddle/Support/Kernel.h"

#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace heddle;
using namespace heddle::report;
using llvm::formatv;

/// Such as ", 3 stages"; empty for a producer's ring that no loop uses.
static std::string describeStages(Value slots, const Gpu &gpu) {
  auto ring = slots.getDefiningOp<block::RingOp>();
  if (gpu.hasProducer() && ring.getPerStage() == 0)
    return "";
  return ", " +
         describeCount(std::max(1U, ring.getSlots().value_or(1) /
                                        std::max(1U, ring.getPerStage())),
                       "stage");
}

namespace {
class AccessReader {
public:
  AccessReader(Operation *op, const BlockKernel &kernel, const Lowered &lowered)
      : op(op), kernel(kernel), gpu(kernel.gpu), lowered(lowered),
        tile(getMovedType(op)),
        full(simt::kMaxAccessBytes / tile::getElementBytes(tile)),
        width(lowered.globalBytes / tile::getElementBytes(tile)) {}

  SmallVector<Finding, 2> read() {
    TypeSwitch<Operation *>(op)
        .Case([&](tile::LoadOp load) {
          if (block::PutOp put = getPut(load))
            return readPrefetch(load, put);
          readWindow(WindowFacts(load));
        })
        .Case([&](tile::StoreOp store) { readWindow(WindowFacts(store)); })
        .Case([&](block::CopyInOp copy) {
          if (!gpu.hasProducer())
            return readOwnCopy(copy);
          readCopy(copy, describeStages(copy.getRing(), gpu));
        })
        .Case([&](block::CopyOutOp copy) { readCopy(copy, ""); })
        .Case<tile::GatherOp, tile::ScatterOp>([&](auto access) {
          WindowFacts facts =
              getRowFacts(access.getView(), access.getIndices());
          if (facts.innerDim)
            return readWindow(facts);
          add(describeWidth(),
              op->hasAttr(attr::kWhy) ? getPassAdvice(op, gpu)
                                      : getIndexedAdvice(),
              /*isVectorized=*/false);
        })
        .Case([&](tile::AtomicOp) {
          add("one atomic for each element", {}, /*isVectorized=*/true);
        });
    return std::move(findings);
  }

private:
  void add(const std::string &how, Advice advice, bool isVectorized) {
    bool isSmall = tile::countElements(tile) <= kSmallTileElements;
    findings.push_back({op->getLoc(), describeAccess(op, tile) + ": " + how,
                        isSmall ? Advice() : std::move(advice),
                        isVectorized || isSmall
                            ? std::nullopt
                            : std::optional(Requirement::Vectorized)});
  }

  std::string describeWidth() const {
    std::string text = width > 1
                           ? formatv("{0}-byte vectors", lowered.globalBytes)
                           : std::string("single elements");
    // Without buffers there is only one kind of instruction.
    return gpu.hasBuffers ? text + " by " + lowered.globalInstruction.str()
                          : text;
  }

  /// Why a window that could move in full vectors is not moved at its best.
  Advice explainRest(unsigned inner) const {
    if (width < full)
      return explainRuns(inner);
    if (gpu.hasBuffers && !getFacts(getAccessedView(op)).getSmall())
      return {"the tensor has a negative stride or spans 2 GiB, so each "
              "address takes 64 bits",
              "pass a smaller part of it, with positive strides"};
    return {};
  }

  Advice explainRuns(unsigned inner) const {
    int64_t run = layout::getLayout(tile).runInThread(inner);
    if (width < std::min(run, full))
      return {"the mask differs between neighbours",
              "drop the mask, as loads and stores keep to the tensor's bounds; "
              "slice the tensor for other bounds"};
    if (tile::countElements(tile) <= run * kernel.getThreads())
      return {formatv("{0} threads share {1} elements", kernel.getThreads(),
                      tile::countElements(tile)),
              kernel.warps > 1 ? "use a larger tile or fewer warps"
                               : "use a larger tile"};
    return {formatv("a dot or another access chose this tile's layout, in "
                    "which a thread holds runs of {0}",
                    run),
            "give the tensors that meet here the same contiguous dimension and "
            "alignment"};
  }

  void addWindow(const WindowFacts &facts, const std::string &route,
                 std::optional<Advice> ofRoute) {
    std::string how = describeWidth();
    if (width > 1 && !facts.startsAligned)
      how += " if the offset is aligned, and otherwise single elements";
    else if (width > 1 && !facts.endsAligned)
      how += ", but single elements in a tile whose edge cuts one";
    std::optional<Advice> advice = findWindowObstacle(facts, tile);
    if (!advice)
      advice = ofRoute ? *ofRoute : explainRest(*facts.innerDim);
    add(how + route, *advice, width > 1 && facts.startsAligned);
  }

  void readWindow(const WindowFacts &facts) {
    addWindow(facts, "", std::nullopt);
    if (op->hasAttr(attr::kWhy))
      findings.push_back(
          {op->getLoc(),
           describeAccess(op, tile) + ": reaches its dot through registers",
           getPassAdvice(op, gpu)});
  }

  /// A tile that waits in registers while the iteration before it multiplies.
  void readPrefetch(tile::LoadOp load, block::PutOp put) {
    WindowFacts facts(load);
    unsigned stored =
        put.getRing().getType().getBuffers()[put.getIndex()].getInnerDim();
    std::optional<Advice> advice;
    if (!facts.endsAligned)
      advice = {"the rows may not end on a multiple of 16 bytes",
                formatv("make their length, and the bounds of any slice, "
                        "multiples of {0}",
                        full)};
    else if (facts.innerDim != stored)
      advice = {"threads transpose it, as the instruction needs this operand "
                "contiguous along K",
                "store the operand with K as its contiguous dimension"};
    else if (gpu.hasDirectCopies)
      advice = getPassAdvice(op, gpu);
    addWindow(facts,
              ", an iteration ahead through registers" +
                  describeStages(put.getRing(), gpu),
              advice);
  }

  template <typename Op>
  void addCopy(Op copy, const std::string &how, Advice advice) {
    WindowFacts facts(copy);
    bool isVectorized =
        facts.startsAligned && (copy.getEngine() || width == full);
    if (auto obstacle = findWindowObstacle(facts, tile);
        obstacle && !isVectorized)
      advice = *obstacle;
    add(how, advice, isVectorized);
  }

  /// A copy that the multiplying warps make for a later iteration.
  void readOwnCopy(block::CopyInOp copy) {
    std::string stages = describeStages(copy.getRing(), gpu);
    if (copy.getEngine())
      return addCopy(copy, lowered.directCopy.str() + stages, {});
    addCopy(copy, describeWidth() + ", not overlapped with the dots" + stages,
            {"it would take too many registers while it waited",
             "use smaller tiles, or more warps"});
  }

  template <typename Op>
  void readCopy(Op copy, const std::string &stages) {
    std::string how = copy.getEngine() ? "TMA" : describeWidth();
    if (copy.getEngine() && copy.getThreads())
      how += ", or threads for tiles that it cannot take";
    addCopy(copy, how + stages, getPassAdvice(op, gpu));
  }

  Operation *op;
  const BlockKernel &kernel;
  const Gpu &gpu;
  const Lowered &lowered;
  Type tile;
  /// The elements in 16 bytes, and in the widest access that was made.
  int64_t full, width;
  SmallVector<Finding, 2> findings;
};
} // namespace

block::PutOp report::getPut(Operation *load) {
  return isa<tile::LoadOp>(load) && load->hasOneUse()
             ? dyn_cast<block::PutOp>(*load->user_begin())
             : nullptr;
}

SmallVector<Finding, 2> report::readAccess(Operation *op,
                                           const BlockKernel &kernel,
                                           const Lowered &lowered) {
  return AccessReader(op, kernel, lowered).read();
}
