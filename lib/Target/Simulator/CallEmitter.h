//===- CallEmitter.h - Builds calls into the machine ------------*- C++ -*-===//
//
// runtime/Simulator/Calls.h defines the calls. The host compiles this code
// without optimisation, so each op becomes as few instructions as it can.
//
//===----------------------------------------------------------------------===//

#ifndef HEDDLE_LIB_TARGET_SIMULATOR_CALLEMITTER_H
#define HEDDLE_LIB_TARGET_SIMULATOR_CALLEMITTER_H

#include "../../../runtime/Simulator/Calls.h"
#include "heddle/Target/Passes.h"

#include "llvm/ADT/MapVector.h"

namespace heddle {

class CallEmitter : public mlir::ImplicitLocOpBuilder {
public:
  /// The operands of `sim::Entry`.
  enum Argument { kPort, kCall, kWords, kThread, kBlock, kSharedBase, kBlocks };

  /// Gives the function the signature of `sim::Entry`.
  explicit CallEmitter(mlir::func::FuncOp function);

  mlir::Value argument(Argument index) { return function.getArgument(index); }
  mlir::Value constant(uint64_t value, unsigned bits = 32);
  mlir::Value widen(mlir::Value value, unsigned bits);
  /// Room for so many 32-bit registers, in the thread's frame.
  mlir::Value allocate(unsigned registers);

  void store(mlir::ValueRange values, mlir::Value base, unsigned first = 0);
  mlir::Value load(mlir::Type type, mlir::Value base, unsigned bytes = 0);
  /// The address of a byte of the port.
  mlir::Value port(unsigned bytes = 0) {
    return offset(argument(kPort), bytes);
  }
  /// These move values to and from the port, side by side from byte `first`.
  void put(mlir::ValueRange values, unsigned first = 0) {
    store(values, port(), first);
  }
  llvm::SmallVector<mlir::Value> take(mlir::TypeRange types,
                                      unsigned first = 0);

  /// Operands `x` and `y` are integers, or null for zero.
  mlir::Value call(sim::Op kind, uint8_t mode = 0, mlir::Value x = {},
                   mlir::Value y = {});
  /// Calls Mma or Mfma for `op`, whose operands are A's `aCount` registers,
  /// B's, and the sums.
  llvm::SmallVector<mlir::Value> multiply(mlir::Operation *op, unsigned aCount,
                                          sim::Op kind, uint8_t mode,
                                          mlir::Value y = {});

  uint32_t getNumCalls() const { return calls; }
  mlir::ArrayAttr getSites() {
    return getArrayAttr(llvm::to_vector(sites.keys()));
  }

private:
  mlir::Value offset(mlir::Value base, unsigned bytes);

  mlir::func::FuncOp function;
  mlir::Type pointer;
  llvm::MapVector<mlir::Attribute, uint32_t> sites;
  uint32_t calls = 0;
  llvm::DenseMap<std::tuple<mlir::Block *, mlir::Value, unsigned>, mlir::Value>
      offsets;
  /// The op of the last call if that was a product, whose factors and results
  /// the port still holds.
  mlir::Operation *lastProduct = nullptr;
};

/// What replaces an op's results; nothing if the machine has no model of it. A
/// result that needs no replacement has null.
using Swapped = std::optional<llvm::SmallVector<mlir::Value>>;

Swapped swapSimt(CallEmitter &b, mlir::Operation *op);
Swapped swapAmpere(CallEmitter &b, mlir::Operation *op);
Swapped swapCdna(CallEmitter &b, mlir::Operation *op);

} // namespace heddle

#endif // HEDDLE_LIB_TARGET_SIMULATOR_CALLEMITTER_H
