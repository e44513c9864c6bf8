//===- InlinePtx.h - Instructions as inline assembly ------------*- C++ -*-===//

#ifndef HEDDLE_TARGET_NVIDIA_INLINEPTX_H
#define HEDDLE_TARGET_NVIDIA_INLINEPTX_H

#include "heddle/Support/Emitter.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/IR/Matchers.h"
#include "llvm/ADT/StringExtras.h"

namespace heddle {

/// One piece of inline PTX. Each method adds operands and returns their text;
/// outputs must be added first.
class Ptx {
public:
  using Values = Emitter::Values;

  explicit Ptx(Emitter &b) : b(b) {}

  /// Outputs that start as `initial`, if that is not empty.
  std::string outputs(mlir::TypeRange types, mlir::ValueRange initial = {}) {
    llvm::SmallVector<std::string> names;
    for (auto [index, type] : llvm::enumerate(types)) {
      if (!initial.empty())
        tied.emplace_back(constraints.size(), initial[index]);
      results.push_back(type);
      names.push_back(add("=" + getConstraint(type)));
    }
    return llvm::join(names, ", ");
  }

  std::string inputs(mlir::ValueRange values) {
    llvm::SmallVector<std::string> names;
    for (mlir::Value value : values) {
      operands.push_back(value);
      names.push_back(add(getConstraint(value.getType())));
    }
    return llvm::join(names, ", ");
  }

  std::string guard(mlir::Value predicate) {
    return mlir::matchPattern(predicate, mlir::m_One())
               ? ""
               : "@" + inputs(predicate) + " ";
  }

  /// Pieces that have effects stay in order among themselves.
  Values emit(const std::string &text, bool hasEffects = true) {
    for (auto [output, value] : tied) {
      operands.push_back(value);
      constraints.push_back(std::to_string(output));
    }
    if (hasEffects)
      constraints.emplace_back("~{memory}");
    llvm::SmallVector<mlir::Type> type(results);
    if (results.size() > 1)
      type = {mlir::LLVM::LLVMStructType::getLiteral(b.getContext(), results)};
    auto call = mlir::LLVM::InlineAsmOp::create(
        b, type, operands, text, llvm::join(constraints, ","), hasEffects,
        /*is_align_stack=*/false, mlir::LLVM::TailCallKind::None, nullptr,
        nullptr);
    if (results.size() <= 1)
      return call.getResults();
    return llvm::map_to_vector<6>(
        llvm::seq<int64_t>(results.size()), [&](int64_t index) -> mlir::Value {
          return mlir::LLVM::ExtractValueOp::create(b, call.getRes(), index);
        });
  }

private:
  static std::string getConstraint(mlir::Type type) {
    if (type.isFloat())
      return type.isF64() ? "d" : "f";
    if (type.isInteger(1))
      return "b";
    if (type.isInteger(16))
      return "h";
    return type.isInteger(32) ? "r" : "l";
  }

  std::string add(std::string constraint) {
    constraints.push_back(std::move(constraint));
    return "$" + std::to_string(constraints.size() - 1);
  }

  Emitter &b;
  llvm::SmallVector<mlir::Type> results;
  Values operands;
  llvm::SmallVector<std::string> constraints;
  llvm::SmallVector<std::pair<size_t, mlir::Value>> tied;
};

inline std::string braces(const std::string &list) { return "{" + list + "}"; }

/// Each builds the instruction of an op of its dialect, and gives its results.
Emitter::Values ampereToPtx(Emitter &b, mlir::Operation *op);
/// `maps` are the addresses of the kernel's tensor maps.
Emitter::Values hopperToPtx(Emitter &b, mlir::Operation *op,
                            mlir::ValueRange maps);

} // namespace heddle

#endif // HEDDLE_TARGET_NVIDIA_INLINEPTX_H
