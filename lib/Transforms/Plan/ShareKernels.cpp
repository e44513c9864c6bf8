//===- ShareKernels.cpp - Keep one of each set of equal kernels -----------===//

#include "heddle/Transforms/Plan/Passes.h"

namespace heddle {
#define GEN_PASS_DEF_SHAREKERNELSPASS
#include "heddle/Transforms/Plan/Passes.h.inc"
} // namespace heddle

using namespace mlir;
using namespace heddle;

/// Such as "matmul_3", which no other symbol can be.
static std::string nameKernel(ModuleOp kernel, unsigned number,
                              func::FuncOp plan) {
  std::string name =
      (graph::getFunction(kernel).getSymName() + "_" + Twine(number)).str();
  return name == plan.getSymName() ? name + "_" : name;
}

namespace {
/// A kernel as a flat list, equal for kernels that do the same.
class Outline {
public:
  explicit Outline(ModuleOp module) {
    func::FuncOp kernel = graph::getFunction(module);
    add(kernel->getDiscardableAttrDictionary());
    for (unsigned index : llvm::seq(kernel.getNumArguments()))
      add(kernel.getArgAttr(index, tile::kFactsAttr));
    add(kernel.getBody());
  }

  std::vector<uintptr_t> words;

private:
  /// Types, attributes and names are unique in their context.
  template <typename Unique>
  void add(Unique value) {
    words.push_back(reinterpret_cast<uintptr_t>(value.getAsOpaquePointer()));
  }

  void define(ValueRange values) {
    words.push_back(values.size());
    for (Value value : values) {
      numbers.try_emplace(value, numbers.size());
      add(value.getType());
    }
  }

  void add(Region &region) {
    words.push_back(region.getBlocks().size());
    for (Block &block : region) {
      define(block.getArguments());
      words.push_back(block.getOperations().size());
      for (Operation &op : block)
        add(op);
    }
  }

  void add(Operation &op) {
    add(op.getName());
    add(op.getAttrDictionary());
    words.push_back(op.getNumOperands());
    for (Value operand : op.getOperands())
      words.push_back(numbers.lookup(operand));
    define(op.getResults());
    for (Region &region : op.getRegions())
      add(region);
    if (isa<tile::PrintOp, tile::AssertOp>(op)) {
      add(op.getLoc()->findInstanceOf<FileLineColRange>());
      add(op.getParentOfType<func::FuncOp>().getSymNameAttr());
    }
  }

  DenseMap<Value, unsigned> numbers;
};

struct ShareKernels : heddle::impl::ShareKernelsPassBase<ShareKernels> {
  void runOnOperation() override {
    func::FuncOp plan = graph::getFunction(getOperation());
    if (!plan)
      return;
    SymbolTable symbols(getOperation());
    llvm::BumpPtrAllocator memory;
    DenseMap<ArrayRef<uintptr_t>, ModuleOp> firsts;
    DenseMap<Operation *, std::string> names;
    for (auto launch : plan.getOps<plan::LaunchOp>()) {
      auto module = symbols.lookup<ModuleOp>(launch.getKernel());
      Outline outline(module);
      outline.words.push_back(launch.getHost());
      ModuleOp first = firsts.lookup(outline.words);
      if (!first) {
        first = firsts[ArrayRef(outline.words).copy(memory)] = module;
        names[first] = nameKernel(first, firsts.size(), plan);
      }
      launch.setKernel(names[first]);
    }
    for (auto module :
         llvm::make_early_inc_range(getOperation().getOps<ModuleOp>())) {
      if (names.contains(module))
        module.setSymName(names[module]);
      else
        module.erase();
    }
  }
};
} // namespace
