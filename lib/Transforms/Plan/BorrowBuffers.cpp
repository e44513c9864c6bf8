//===- BorrowBuffers.cpp - Keep temporaries in the caller's idle buffers --===//

#include "heddle/Analysis/Buffers.h"
#include "heddle/Transforms/Plan/Passes.h"

#include <map>

namespace heddle {
#define GEN_PASS_DEF_BORROWBUFFERSPASS
#include "heddle/Transforms/Plan/Passes.h.inc"
} // namespace heddle

using namespace mlir;
using namespace heddle;
using graph::Size;

constexpr unsigned kForever = std::numeric_limits<unsigned>::max();
/// The sizes of lender that one temporary tries.
constexpr unsigned kMaxTries = 32;

namespace {
/// When lenders of one size are idle. It is quick to ask in the order of time.
class Pool {
public:
  void add(Value lender, Lifetime idle) {
    if (idle.begin < idle.end)
      byBegin.emplace(idle.begin, Offer{lender, idle});
  }

  /// Of those that are idle throughout `lifetime`, the first to be needed
  /// again.
  Value lend(Lifetime lifetime) {
    if (std::exchange(now, lifetime.begin) > lifetime.begin)
      for (auto &[end, offer] : std::exchange(begunByEnd, {}))
        add(offer.lender, offer.idle);
    while (!byBegin.empty() && byBegin.begin()->first <= now) {
      Offer offer = byBegin.extract(byBegin.begin()).mapped();
      begunByEnd.emplace(offer.idle.end, offer);
    }
    auto found = begunByEnd.lower_bound(lifetime.end);
    if (found == begunByEnd.end())
      return {};
    auto [lender, idle] = begunByEnd.extract(found).mapped();
    add(lender, {idle.begin, lifetime.begin});
    add(lender, {lifetime.end, idle.end});
    return lender;
  }

private:
  struct Offer {
    Value lender;
    Lifetime idle;
  };

  unsigned now = 0;
  std::multimap<unsigned, Offer> byBegin, begunByEnd;
};

class Lenders {
public:
  explicit Lenders(func::FuncOp plan) : plan(plan) {}

  void add(Value lender, unsigned idleFrom) {
    if (plan::getMemory(lender) != plan::kDevice)
      return;
    Size bytes = plan::getBytes(lender);
    auto &[size, pool] = pools[{estimate(bytes, plan), bytes.str()}];
    size = bytes;
    pool.add(lender, {idleFrom, kForever});
  }

  /// Large temporaries choose first, and those of about one size in the order
  /// of time.
  void lendAll(const llvm::MapVector<Value, Lifetime> &lifetimes) {
    std::multimap<std::pair<int, unsigned>, Value> temporaries;
    for (auto [buffer, lifetime] : lifetimes)
      if (isTemporary(buffer) && plan::getMemory(buffer) == plan::kDevice)
        temporaries.insert(
            {{llvm::countl_zero<uint64_t>(estimateSlot(buffer, plan)),
              lifetime.begin},
             buffer});
    for (Value buffer : llvm::make_second_range(temporaries))
      if (Value lender = lend(buffer, lifetimes.lookup(buffer))) {
        OpBuilder builder(buffer.getDefiningOp());
        buffer.replaceAllUsesWith(plan::BorrowOp::create(
            builder, buffer.getLoc(), buffer.getType(), lender));
        buffer.getDefiningOp()->erase();
      }
  }

private:
  /// The smallest that holds `buffer` throughout `lifetime`; or null.
  Value lend(Value buffer, Lifetime lifetime) {
    Size bytes = plan::getBytes(buffer);
    auto next = pools.lower_bound({estimate(bytes, plan), ""});
    for (unsigned tries = 0; tries < kMaxTries && next != pools.end();
         ++tries) {
      auto &[size, pool] = (next++)->second;
      if ((size - bytes).isNonNegative())
        if (Value lender = pool.lend(lifetime))
          return lender;
    }
    return {};
  }

  func::FuncOp plan;
  std::map<std::pair<int64_t, std::string>, std::pair<Size, Pool>> pools;
};
} // namespace

static bool canLend(BlockArgument argument, func::FuncOp plan) {
  unsigned index = argument.getArgNumber();
  auto has = [&](StringRef name) { return plan.getArgAttr(index, name); };
  return has(graph::kDonatedAttr) && !has(graph::kUnalignedAttr) &&
         !has(graph::kScalarAttr) && !has(graph::kConstantAttr) &&
         !plan::isAbsent(plan.getArgAttrDict(index), plan) &&
         llvm::none_of(argument.getUsers(), llvm::IsaPred<func::ReturnOp>) &&
         isDense(graph::getShape(argument),
                 graph::getArgumentStrides(plan, index));
}

static void borrowArguments(func::FuncOp plan) {
  llvm::MapVector<Value, Lifetime> lifetimes = findLifetimes(plan);
  Lenders lenders(plan);
  for (BlockArgument argument : plan.getArguments())
    if (canLend(argument, plan))
      lenders.add(argument, lifetimes.lookup(argument).end);
  lenders.lendAll(lifetimes);
}

/// With time reversed, a result is a donated argument.
static void borrowResults(func::FuncOp plan) {
  llvm::MapVector<Value, Lifetime> lifetimes = findLifetimes(plan);
  for (auto &[buffer, life] : lifetimes)
    life = {kForever - life.end, kForever - life.begin};
  Lenders lenders(plan);
  for (auto [index, result] :
       llvm::enumerate(plan.front().getTerminator()->getOperands()))
    if (auto alloc = result.getDefiningOp<plan::AllocOp>();
        alloc && !plan::isAbsent(plan.getResultAttrDict(index), plan)) {
      // It must exist before what borrows it.
      alloc->moveBefore(&plan.front().front());
      lenders.add(result, lifetimes.lookup(result).end);
    }
  lenders.lendAll(lifetimes);
}

namespace {
struct BorrowBuffers : heddle::impl::BorrowBuffersPassBase<BorrowBuffers> {
  void runOnOperation() override {
    func::FuncOp plan = graph::getFunction(getOperation());
    if (!plan || plan.isExternal())
      return;
    borrowResults(plan);
    borrowArguments(plan);
  }
};
} // namespace
