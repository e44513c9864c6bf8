//===- ChunkContractions.cpp - Overlap a product with its collective ------===//

#include "Chunks.h"
#include "Traffic.h"

#include "heddle/Transforms/Coll/Passes.h"

namespace heddle {
#define GEN_PASS_DEF_CHUNKCONTRACTIONSPASS
#include "heddle/Transforms/Coll/Passes.h.inc"
} // namespace heddle

using namespace mlir;

namespace heddle::coll {

using graph::ContractOp;
using graph::getShape;
using graph::Rule;
using graph::RuleOpInterface;
using graph::TensorBuilder;

constexpr int64_t kMaxChunks = 4;
/// A chunk of a product is about this wide, or wider.
constexpr int64_t kTile = 128;
/// Joining the chunks is a pass over memory, which a shallow product cannot
/// pay.
constexpr double kMinDepth = 128;
/// How many ops may lie between a product and its collective.
constexpr size_t kReach = 96;

/// The dimension of an operand that is the result's `dim`.
static std::optional<unsigned> findDim(const Rule &rule, unsigned operand,
                                       unsigned dim) {
  ArrayRef<int> factors = rule.operands[operand];
  const int *found = llvm::find(factors, rule.result[dim]);
  if (rule.result[dim] == Rule::kWhole || found == factors.end())
    return std::nullopt;
  return found - factors.begin();
}

namespace {
class Chunker {
public:
  Chunker(func::FuncOp function, double minBytes)
      : function(function), scale(function), minBytes(minBytes) {}

  void run() {
    double products = 0;
    for (auto [position, op] : llvm::enumerate(function.front())) {
      if (auto contract = dyn_cast<ContractOp>(op))
        products += countProducts(contract);
      times[&op] = {position, products};
    }
    for (auto start : llvm::to_vector(function.getOps<StartOpInterface>())) {
      if (start->getNumOperands() != 1 || isPinned(start) ||
          start->hasAttr(kChunkAttr) || countChunks(start) < 2)
        continue;
      if (isa<AllReduceOp, ReduceScatterOp>(*start))
        chunkSum(start);
      else if (isa<AllGatherOp>(*start))
        chunkGather(start);
    }
    eraseUnused(function);
  }

private:
  /// An op's position, and how many multiplications come up to it.
  struct Time {
    size_t position;
    double products;
  };

  double getDepth(ContractOp op) const {
    return scale.evaluate(getShape(op.getLhs()).back());
  }

  double countProducts(ContractOp op) const {
    return scale.count(op) * getDepth(op);
  }

  int64_t countChunks(StartOpInterface start) const {
    return static_cast<int64_t>(std::min<double>(
        kMaxChunks, scale.getBytes(start) / std::max(minBytes, 1.0)));
  }

  bool isNear(Operation *earlier, Operation *later) const {
    return times.contains(earlier) && times.contains(later) &&
           times.at(later).position - times.at(earlier).position <= kReach;
  }

  /// Whether these products would at least double the work beside `start`.
  bool pays(StartOpInterface start, ArrayRef<ContractOp> contracts) const {
    double products = 0;
    for (ContractOp contract : contracts)
      if (getDepth(contract) >= kMinDepth)
        products += countProducts(contract);
    return products / 2 >
           times.at(start.getDone()).products - times.at(start).products;
  }

  /// Finds the products that `tensor` is made of and that `dim` can be cut
  /// through, and the ops on the way.
  bool findMakers(Value tensor, unsigned dim, StartOpInterface start,
                  SmallVector<ContractOp> &contracts,
                  DenseSet<Operation *> &makers) const {
    auto op = tensor.getDefiningOp<RuleOpInterface>();
    if (!op || !tensor.hasOneUse() || !isNear(op, start) || runsOnHost(op))
      return false;
    bool found = isa<ContractOp>(*op);
    if (found)
      contracts.push_back(cast<ContractOp>(*op));
    else if (isLight(op))
      for (auto [index, operand] : llvm::enumerate(op->getOperands()))
        if (std::optional<unsigned> own = findDim(op.getRule(), index, dim))
          found |= findMakers(operand, *own, start, contracts, makers);
    if (found)
      makers.insert(op);
    return found;
  }

  static Value make(TensorBuilder &b, Value tensor, unsigned dim, Chunk chunk,
                    const DenseSet<Operation *> &makers) {
    auto op = tensor.getDefiningOp<RuleOpInterface>();
    if (!op || !makers.contains(op))
      return slice(b, tensor, dim, chunk);
    SmallVector<Value> operands(op->getOperands());
    for (auto [index, operand] : llvm::enumerate(operands))
      if (std::optional<unsigned> own = findDim(op.getRule(), index, dim))
        operand = make(b, operand, *own, chunk, makers);
    return redo(b, op, operands, withExtent(tensor, dim, chunk.extent));
  }

  /// Each chunk of a product is summed while the next is computed.
  void chunkSum(StartOpInterface start) {
    Value input = start->getOperand(0), output = start.getDone()->getResult(0);
    unsigned stacked = isa<ReduceScatterOp>(*start);
    for (unsigned dim : llvm::seq<unsigned>(stacked, getShape(input).size())) {
      int64_t extent = getShape(input)[dim].getConstant().value_or(0);
      int64_t count = std::min(countChunks(start), extent / kTile);
      SmallVector<ContractOp> contracts;
      DenseSet<Operation *> makers;
      if (count < 2 || !findMakers(input, dim, start, contracts, makers) ||
          !pays(start, contracts))
        continue;
      SmallVector<Chunk> chunks = divide(extent, count, kTile / 2);
      TensorBuilder b(start);
      SmallVector<StartOpInterface> starts;
      for (auto [index, chunk] : llvm::enumerate(chunks))
        starts.push_back(
            startChunk(b, start, make(b, input, dim, chunk, makers),
                       withExtent(output, dim - stacked, chunk.extent), index,
                       chunks.size()));
      replace(start, starts, dim - stacked, chunks);
      return;
    }
  }

  /// Finds the products whose rows are those of `tensor`, in any order.
  void findReaders(Value tensor, Operation *done,
                   SmallVector<ContractOp> &contracts) const {
    for (Operation *user : tensor.getUsers()) {
      if (!isNear(done, user) || runsOnHost(user))
        continue;
      if (auto contract = dyn_cast<ContractOp>(user)) {
        // A much wider result costs more to join than the overlap gains.
        if (contract.getLhs() == tensor && contract.getRhs() != tensor &&
            getShape(tensor).size() == 2 &&
            scale.count(contract) <= 8 * scale.count(tensor))
          contracts.push_back(contract);
        continue;
      }
      if (!isLink(user) || isa<graph::PadOp>(user))
        continue;
      Value result = user->getResult(0);
      size_t rank = getShape(result).size();
      if (rank &&
          findDim(cast<RuleOpInterface>(user).getRule(), 0, rank - 1) ==
              getShape(tensor).size() - 1 &&
          2 * scale.count(result) > scale.count(tensor))
        findReaders(result, done, contracts);
    }
  }

  /// Multiplies the rows as they arrive, and rearranges the result as `links`
  /// did the rows.
  static void multiply(ContractOp contract, ArrayRef<Operation *> links,
                       ArrayRef<Value> pieces, unsigned dim,
                       ArrayRef<Chunk> chunks) {
    TensorBuilder b(contract);
    Size columns = getShape(contract).back();
    // A cast of the result stays in the product's kernel.
    Operation *last = contract;
    if (last->hasOneUse() && isa<graph::MapOp>(*last->user_begin()) &&
        isLink(*last->user_begin()))
      last = *last->user_begin();
    auto results = llvm::map_to_vector(pieces, [&](Value piece) {
      for (Operation *link : links)
        if (isa<graph::MapOp>(link))
          piece = reapply(b, link, piece);
      Sizes shape(getShape(piece));
      Size depth = std::exchange(shape.back(), columns);
      Size rows = graph::product(ArrayRef(shape).drop_back());
      Value result = redo(b, contract,
                          {b.reshape(piece, {rows, depth}), contract.getRhs()},
                          withExtent(contract, 0, rows));
      return b.reshape(last == contract ? result : reapply(b, last, result),
                       shape);
    });
    Value whole = join(b, results, dim, chunks);
    for (Operation *link : links)
      if (!isa<graph::MapOp>(link)) {
        Sizes shape(getShape(link->getResult(0)));
        shape.back() = columns;
        whole = redo(b, link, whole,
                     graph::TensorType::get(shape, graph::getElement(whole)));
      }
    last->getResult(0).replaceAllUsesWith(whole);
  }

  /// Each chunk of the rows is multiplied while the next is gathered.
  void chunkGather(StartOpInterface start) {
    Value input = start->getOperand(0), output = start.getDone()->getResult(0);
    SmallVector<ContractOp> contracts;
    findReaders(output, start.getDone(), contracts);
    llvm::sort(contracts, [&](ContractOp lhs, ContractOp rhs) {
      return times.at(lhs).position < times.at(rhs).position;
    });
    if (getShape(input).size() < 2 || !pays(start, contracts))
      return;
    auto extents = llvm::map_to_vector(
        getShape(input).drop_back(),
        [](const Size &extent) { return extent.getConstant().value_or(0); });
    unsigned dim = llvm::max_element(extents) - extents.begin();
    auto rows =
        static_cast<int64_t>(scale.count(output) / getDepth(contracts[0]));
    int64_t count = std::min({countChunks(start), extents[dim], rows / kTile});
    if (count < 2)
      return;
    SmallVector<Chunk> chunks = divide(extents[dim], count, 1);

    SmallVector<SmallVector<Operation *>> paths;
    for (ContractOp contract : contracts) {
      SmallVector<Operation *> &links = paths.emplace_back();
      for (Value tensor = contract.getLhs(); tensor != output;
           tensor = links.front()->getOperand(0))
        links.insert(links.begin(), tensor.getDefiningOp());
    }
    TensorBuilder b(start);
    SmallVector<StartOpInterface> starts;
    for (auto [index, chunk] : llvm::enumerate(chunks))
      starts.push_back(startChunk(b, start, slice(b, input, dim, chunk),
                                  withExtent(output, dim + 1, chunk.extent),
                                  index, chunks.size()));
    SmallVector<Value> pieces = replace(start, starts, dim + 1, chunks);
    for (auto [contract, links] : llvm::zip(contracts, paths))
      multiply(contract, links, pieces, dim + 1, chunks);
  }

  func::FuncOp function;
  Scale scale;
  double minBytes;
  /// Of the ops that were there at first. None is cut twice.
  DenseMap<Operation *, Time> times;
};

struct ChunkContractions
    : heddle::impl::ChunkContractionsPassBase<ChunkContractions> {
  using Base::Base;

  void runOnOperation() override {
    for (func::FuncOp function : findCommunicating(getOperation()))
      if (!function->hasAttr(kBlockingAttr))
        Chunker(function, minBytes).run();
  }
};
} // namespace

} // namespace heddle::coll
