//===- Traffic.cpp - What the passes that overlap know of ops -------------===//

#include "Traffic.h"

#include "Plan/Plan.h"

using namespace mlir;

namespace heddle::coll {

/// Links are followed this far, which keeps the passes linear.
constexpr unsigned kMaxLinks = 16;

SmallVector<func::FuncOp> findCommunicating(ModuleOp module) {
  SmallVector<func::FuncOp> functions;
  for (auto function : module.getOps<func::FuncOp>())
    if (function.getBody().hasOneBlock() &&
        llvm::any_of(function.front(), [](Operation &op) {
          return isa<DoneOp>(op) || runsOnHost(&op);
        }))
      functions.push_back(function);
  return functions;
}

bool isLight(Operation *op) {
  return isa<graph::EmptyOp, graph::IndexOp, graph::MapOp, graph::ViewOp,
             graph::ReshapeOp, graph::PadOp>(op);
}

bool isLink(Operation *op) {
  return op && isLight(op) && op->getNumOperands() == 1;
}

Value skipLinks(Value tensor) {
  for (unsigned left = kMaxLinks; left && isLink(tensor.getDefiningOp());
       --left)
    tensor = tensor.getDefiningOp()->getOperand(0);
  return tensor;
}

bool allReaders(Operation *op, function_ref<bool(Operation *)> holds) {
  SmallVector<std::pair<Operation *, unsigned>> work{{op, 0}};
  while (!work.empty()) {
    auto [source, depth] = work.pop_back_val();
    for (Operation *user : source->getUsers())
      if (isLink(user) && depth < kMaxLinks)
        work.emplace_back(user, depth + 1);
      else if (!holds(user))
        return false;
  }
  return true;
}

bool runsOnHost(Operation *op) { return op->hasAttr(kMemoryAttr); }

bool isPinned(Operation *op) {
  auto done = dyn_cast<DoneOp>(op);
  auto start = done ? done.getStart() : dyn_cast<StartOpInterface>(op);
  if (!start)
    return false;
  auto stage = op->getParentOp()->getAttrOfType<StageAttr>(kStageAttr);
  return isa<SendOp, ReceiveOp>(*start) ||
         (stage && llvm::is_contained(start.getOver(), stage.getAxis()));
}

/// How many memories lie between this one and the device.
static int getDistance(StringRef memory) {
  return memory == plan::kDevice ? 0 : memory == plan::kHost ? 1 : 2;
}

bool isFetch(Operation *op) {
  auto start = dyn_cast<StartOpInterface>(op);
  if (!start || isPinned(op))
    return false;
  auto transfer = dyn_cast<TransferOp>(op);
  bool brings =
      transfer ? getDistance(transfer.getTo()) < getDistance(transfer.getFrom())
               : isa<AllGatherOp>(op);
  // A result has its memory anyway.
  return brings && !allReaders(start.getDone(), llvm::IsaPred<func::ReturnOp>);
}

static bool fetchesArgument(Operation *op, unsigned depth) {
  return depth && isFetch(op) &&
         llvm::all_of(op->getOperands(), [&](Value input) {
           Value source = skipLinks(input);
           auto done = source.getDefiningOp<DoneOp>();
           return done ? fetchesArgument(done.getStart(), depth - 1)
                       : isa<BlockArgument>(source);
         });
}

bool fetchesArgument(Operation *op) { return fetchesArgument(op, 4); }

void eraseUnused(func::FuncOp function) {
  for (Operation &op :
       llvm::make_early_inc_range(llvm::reverse(function.front())))
    if (op.use_empty() && !isPinned(&op) &&
        (isa<graph::AfterOp>(op) || isOpTriviallyDead(&op)))
      op.erase();
}

double Scale::count(Value tensor) const {
  double elements = 1;
  for (const Size &extent : graph::getShape(tensor))
    elements *= evaluate(extent);
  return elements;
}

double Scale::getBytes(ValueRange tensors) const {
  double bytes = 0;
  for (Value tensor : tensors)
    if (auto type = dyn_cast<graph::TensorType>(tensor.getType()))
      bytes +=
          count(tensor) *
          static_cast<double>(tile::getElementBytes(type.getElementType()));
  return bytes;
}

double Scale::getBytes(StartOpInterface start) const {
  return std::max(getBytes(start->getOperands()),
                  getBytes(start.getDone()->getResults()));
}

double Scale::getWindow(bool ofFetches) const {
  constexpr double kTypicalStarts = 2;
  // The size of each collective, and the bytes that this start has of it.
  SmallVector<std::pair<double, double>> starts;
  double total = 0;
  for (auto start : func::FuncOp(function).getOps<StartOpInterface>()) {
    if (isFetch(start) != ofFetches)
      continue;
    auto chunk = start->getAttrOfType<DenseI32ArrayAttr>(kChunkAttr);
    double bytes = getBytes(start);
    starts.emplace_back(bytes * (chunk ? chunk[1] : 1), bytes);
    total += bytes;
  }
  llvm::sort(starts);
  double below = 0;
  for (auto [size, bytes] : starts)
    if ((below += bytes) >= total / 2)
      return kTypicalStarts * size;
  return 0;
}

} // namespace heddle::coll
