//===- SimplifyGraph.cpp - Drop what is needless, repeated or dead --------===//

#include "Rewrites.h"

#include "Coll/Coll.h"
#include "heddle/Transforms/Graph/Passes.h"
#include "heddle/Transforms/TileRules.h"

namespace heddle {
#define GEN_PASS_DEF_SIMPLIFYGRAPHPASS
#include "heddle/Transforms/Graph/Passes.h.inc"
} // namespace heddle

using namespace mlir;

namespace heddle::graph {

namespace {
/// Ops are the same if they compute the same. Upstream's hash leaves regions
/// out, so that all constants of a type would collide.
struct SameResults : DenseMapInfo<Operation *> {
  using Equivalence = OperationEquivalence;

  static unsigned getHashValue(Operation *op) {
    auto map = dyn_cast<MapOp>(op);
    if (!map)
      return Equivalence::computeHash(op, Equivalence::directHashValue,
                                      Equivalence::ignoreHashValue,
                                      Equivalence::IgnoreLocations);
    llvm::hash_code hash = llvm::hash_combine(
        map.getType(), llvm::hash_combine_range(map.getInputs()));
    DenseMap<Value, unsigned> numbers;
    auto number = [&](Value value) {
      return llvm::hash_value(
          numbers.try_emplace(value, numbers.size()).first->second);
    };
    llvm::for_each(map.getBody()->getArguments(), number);
    map.getBody()->walk([&](Operation *scalar) {
      hash = llvm::hash_combine(
          hash, Equivalence::computeHash(scalar, number, number,
                                         Equivalence::IgnoreLocations));
    });
    return hash;
  }

  static bool isEqual(Operation *lhs, Operation *rhs) {
    if (lhs == rhs || rhs == getEmptyKey() || rhs == getTombstoneKey())
      return lhs == rhs;
    auto left = dyn_cast<MapOp>(lhs), right = dyn_cast<MapOp>(rhs);
    if (!left || !right)
      return Equivalence::isEquivalentTo(lhs, rhs,
                                         Equivalence::IgnoreLocations);
    return left.getType() == right.getType() &&
           llvm::equal(left.getInputs(), right.getInputs()) &&
           Equivalence::isRegionEquivalentTo(&left.getRegion(),
                                             &right.getRegion(),
                                             Equivalence::IgnoreLocations);
  }
};
} // namespace

/// Visits the ops in order, and what replaces an op next.
static void simplifyOps(func::FuncOp function) {
  Block &body = function.front();
  DenseSet<Operation *, SameResults> known;
  for (Operation *op = &body.front(); !isa<func::ReturnOp>(op);) {
    Operation *before = op->getPrevNode();
    if (Value simpler = rewrite(op, getTypicalValues(function))) {
      op->getResult(0).replaceAllUsesWith(simpler);
    } else {
      bool merges =
          isa<RuleOpInterface, CallOp, coll::ShardOp, coll::SplitOp>(op) &&
          isMemoryEffectFree(op);
      Operation *first = merges ? *known.insert(op).first : op;
      if (first == op) {
        op = op->getNextNode();
        continue;
      }
      op->replaceAllUsesWith(first);
    }
    op->erase();
    op = before ? before->getNextNode() : &body.front();
  }
}

/// A split stays, since it may bind a symbol that other ops use.
static void eraseDeadOps(func::FuncOp function) {
  for (Operation &op :
       llvm::make_early_inc_range(llvm::reverse(function.front())))
    if ((isOpTriviallyDead(&op) && !isa<coll::SplitOp>(op)) ||
        (isa<AfterOp>(op) && op.use_empty()))
      op.erase();
}

/// Fusion must not contract a product of one op with a sum of another, so the
/// language's rule is applied to each now, and not again.
static void settleRounding(ModuleOp module) {
  for (auto kernel : module.getOps<ModuleOp>())
    if (func::FuncOp function = getFunction(kernel);
        function && !function->hasAttr(tile::kExactAttr)) {
      formFmas(function);
      function->setAttr(tile::kExactAttr, UnitAttr::get(module.getContext()));
    }
  formFmas(getFunction(module));
}

static void eraseUnusedKernels(ModuleOp module) {
  DenseSet<Attribute> called;
  getFunction(module).walk(
      [&](CallOp call) { called.insert(call.getKernelAttr().getAttr()); });
  for (auto kernel : llvm::make_early_inc_range(module.getOps<ModuleOp>()))
    if (!called.contains(kernel.getSymNameAttr()))
      kernel.erase();
}

namespace {
struct SimplifyGraph : heddle::impl::SimplifyGraphPassBase<SimplifyGraph> {
  using Base::Base;

  void runOnOperation() override {
    func::FuncOp function = getFunction(getOperation());
    if (!function || function.isExternal() ||
        (needsMesh && !coll::getMesh(function)))
      return;
    eraseDeadOps(function);
    settleRounding(getOperation());
    simplifyOps(function);
    eraseDeadOps(function);
    eraseUnusedKernels(getOperation());
  }
};
} // namespace

} // namespace heddle::graph
