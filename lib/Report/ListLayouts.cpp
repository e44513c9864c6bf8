//===- ListLayouts.cpp - The layouts of a kernel, by source line ----------===//

#include "Words.h"

#include "Block/Block.h"

#include "llvm/ADT/SetVector.h"
#include "llvm/Support/JSON.h"
#include "llvm/Support/ScopedPrinter.h"

#include <map>

using namespace mlir;
using namespace heddle;
using llvm::formatv;

std::string report::listLayouts(ModuleOp module,
                                const llvm::SourceMgr &sources) {
  // A layout is listed at each line that moves data into or out of it.
  std::map<Place, llvm::SetVector<Type>> found;
  module.walk([&](Operation *op) {
    if (auto copy = dyn_cast<block::CopyInOp>(op))
      found[getPlace(op->getLoc())].insert(copy.getBufferType());
    if (auto put = dyn_cast<block::PutOp>(op))
      found[getPlace(op->getLoc())].insert(
          put.getRing().getType().getBuffers()[put.getIndex()]);
    if (!isa<tile::LoadOp, tile::StoreOp, tile::GatherOp, tile::ScatterOp,
             tile::AtomicOp, layout::ConvertOp, block::WriteOp, block::ReadOp,
             block::TakeOp, block::DotOp, block::WarpReduceOp>(op))
      return;
    Type type =
        op->getNumResults() ? op->getResult(0).getType() : getMovedType(op);
    if (layout::hasLayout(type) || isa<block::BufferType>(type))
      found[getPlace(op->getLoc())].insert(type);
  });
  SourceLines lines(sources);
  llvm::json::Array list;
  for (const auto &[place, types] : found) {
    for (Type type : types) {
      list.push_back(llvm::json::Object{
          {"file", toPrintable(place.first, place.first.size())},
          {"line", place.second},
          {"source", lines.get(place)},
          {"tile", describeTile(block::getTileType(type))},
          {"shared", isa<block::BufferType>(type)},
          {"text", llvm::to_string(type)}});
    }
  }
  return formatv("{0:2}\n", llvm::json::Value(std::move(list)));
}
