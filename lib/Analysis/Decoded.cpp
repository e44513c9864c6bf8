//===- Decoded.cpp - Tiles that are made from narrow codes ----------------===//

#include "heddle/Analysis/Decoded.h"

#include "Block/Block.h"
#include "heddle/Target/WarpTiling.h"

using namespace mlir;
using namespace heddle;

/// A search looks at no more values than this.
constexpr size_t kMaxSearched = 64;
/// A block of weights gives each of the four lanes along K a word of each bit.
constexpr int64_t kBlockCodes = 128;

Type heddle::getDecodedFormat(Operation *op) {
  if (auto decode = dyn_cast_if_present<tile::DecodeOp>(op))
    return decode.getFormat();
  if (!isa_and_present<arith::SIToFPOp, arith::UIToFPOp>(op) ||
      !getElementTypeOrSelf(op->getOperand(0)).isInteger(8))
    return {};
  return IntegerType::get(op->getContext(), 8,
                          isa<arith::SIToFPOp>(op) ? IntegerType::Signed
                                                   : IntegerType::Unsigned);
}

/// The ops from which `tiles` follow element by element. The search does not
/// pass one that `isFound`.
static SmallVector<Operation *> trace(ArrayRef<Value> tiles,
                                      function_ref<bool(Operation *)> isFound) {
  SetVector<Value> seen(llvm::from_range, tiles);
  SmallVector<Operation *> found;
  for (size_t next = 0; next < std::min(seen.size(), kMaxSearched); ++next) {
    Operation *op = seen[next].getDefiningOp();
    if (!op || !tile::isTile(seen[next]))
      continue;
    if (isFound(op))
      found.push_back(op);
    else if (op->hasTrait<OpTrait::Elementwise>() ||
             isa<tile::ReshapeOp, tile::TransposeOp, block::UnpackOp>(op))
      seen.insert_range(op->getOperands());
  }
  return found;
}

static SmallVector<Value> findCodes(Value tile) {
  return llvm::map_to_vector<6>(
      trace(tile, [](Operation *op) { return !!getDecodedFormat(op); }),
      [](Operation *op) { return op->getOperand(0); });
}

bool heddle::isDecoded(Value tile) { return !findCodes(tile).empty(); }

SmallVector<tile::LoadOp> heddle::findCodeLoads(Value tile) {
  return llvm::map_to_vector<6>(
      trace(findCodes(tile), llvm::IsaPred<tile::LoadOp>),
      llvm::CastTo<tile::LoadOp>);
}

SmallVector<int32_t> heddle::getWeightOrder(const Gpu &gpu) {
  const MatrixInstruction &instruction =
      *llvm::find_if(gpu.instructions, [](const MatrixInstruction &row) {
        return row.factor == Factor::F16;
      });
  layout::Layout weights = instruction.getLayout(
      {instruction.rows, kBlockCodes}, instruction.getWarps(), Split::RowsOnly);
  if (instruction.isOfOneWarp())
    weights =
        WarpTiling(instruction, weights, kBlockCodes).getLayout(Side::Lhs);

  // A thread's own codes come first, in the order of its registers.
  SmallVector<int32_t> order(llvm::Log2_64(kBlockCodes));
  int32_t rank = 0;
  for (uint32_t point : weights.registers.join(weights.lanes).columns)
    if (uint32_t k = weights.space.coordinate(point, 1))
      order[llvm::Log2_32(k)] = rank++;
  return order;
}
