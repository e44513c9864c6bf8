//===- Words.h - IR in the words of a kernel's author -----------*- C++ -*-===//

#ifndef HEDDLE_REPORT_WORDS_H
#define HEDDLE_REPORT_WORDS_H

#include "heddle/Report/Report.h"

#include "llvm/Support/FormatVariadic.h"

namespace heddle::report {

/// Such as "1 stage" and "2 stages".
std::string describeCount(int64_t count, llvm::StringRef noun,
                          llvm::StringRef plural = "s");
/// Such as "128x64".
std::string describeShape(llvm::ArrayRef<int64_t> shape);
/// Such as "128x64 float16".
std::string describeTile(mlir::Type tile);
/// Such as "load a, 128x64 float16".
std::string describeAccess(mlir::Operation *op, mlir::Type tile);
/// Such as "dot 128x256x64 float16": M, N and K.
std::string describeDot(mlir::Type lhs, mlir::Type result);

/// The tile or scalar that an access moves.
mlir::Type getMovedType(mlir::Operation *access);

/// Valid UTF-8 for one line of a terminal or of XML, cut if it is long.
std::string toPrintable(llvm::StringRef text, size_t maxBytes = 200);

/// A file and a line; empty and 0 if unknown.
using Place = std::pair<llvm::StringRef, unsigned>;
Place getPlace(mlir::Location loc);

/// The text of source lines. Each file is read once.
class SourceLines {
public:
  explicit SourceLines(const llvm::SourceMgr &input) : input(input) {}

  /// Empty if the file cannot be read.
  std::string get(Place place);
  /// Such as "model.py:12: y = x + 1".
  std::string quote(Place place);

private:
  const llvm::SourceMgr &input;
  llvm::SmallVector<std::unique_ptr<llvm::MemoryBuffer>> buffers;
  llvm::StringMap<llvm::SmallVector<llvm::StringRef, 0>> files;
};

} // namespace heddle::report

#endif // HEDDLE_REPORT_WORDS_H
