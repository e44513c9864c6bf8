//===- Digest.cpp - A hash by which ranks see that they run one graph -----===//

#include "Graph.h"

#include "Coll/Coll.h"

#include "llvm/Support/ScopedPrinter.h"
#include "llvm/Support/xxhash.h"

using namespace mlir;
using namespace heddle;

uint64_t heddle::digestGraph(ModuleOp module) {
  func::FuncOp function = graph::getFunction(module);
  if (!function || !coll::getMesh(function))
    return 0;

  // Printing is slow, and most types and attributes recur.
  DenseMap<const void *, uint64_t> hashes;
  auto hash = [&](auto printable) {
    auto [entry, isNew] = hashes.try_emplace(printable.getAsOpaquePointer());
    if (isNew)
      entry->second = llvm::xxh3_64bits(llvm::to_string(printable));
    return entry->second;
  };

  std::vector<uint64_t> words;
  DenseMap<Value, uint64_t> numbers;
  auto number = [&](Value value) {
    return numbers.try_emplace(value, numbers.size()).first->second;
  };
  for (Value argument : function.getArguments())
    number(argument);
  function.getBody().walk([&](Operation *op) {
    words.push_back(hash(op->getName()));
    // Ranks may have tuned a kernel differently.
    if (!isa<graph::CallOp>(op))
      words.push_back(hash(op->getAttrDictionary()));
    for (Value operand : op->getOperands())
      words.push_back(number(operand));
    for (Value result : op->getResults())
      words.insert(words.end(), {number(result), hash(result.getType())});
  });
  return llvm::xxh3_64bits(
      ArrayRef(reinterpret_cast<const uint8_t *>(words.data()),
               words.size() * sizeof(uint64_t)));
}
