//===- PlanFigures.h - What a plan moves and holds --------------*- C++ -*-===//

#ifndef HEDDLE_REPORT_PLANFIGURES_H
#define HEDDLE_REPORT_PLANFIGURES_H

#include "heddle/Analysis/Ranks.h"

namespace heddle::report {

/// The bytes that the first rank gives a flight; or gets, from a receive.
int64_t countBytes(plan::StartOp start);

/// A collective or a transfer, with all the chunks that it may be cut into.
struct Flight {
  plan::StartOp first;
  int64_t bytes = 0, chunks = 0;
};

/// In the order in which they start.
std::vector<Flight> listFlights(mlir::func::FuncOp plan);

/// The memories that a transfer copies from and to.
std::pair<llvm::StringRef, llvm::StringRef> getRoute(plan::StartOp transfer);

/// The bytes that a rank needs of one memory. An updated argument is no result.
struct Tier {
  llvm::StringRef memory;
  int64_t arguments = 0, results = 0, arena = 0;

  bool operator==(const Tier &) const = default;
  int64_t getTotal() const { return arguments + results + arena; }
};

/// Ranks that need the same.
struct RankGroup {
  /// The device's memory comes first.
  llvm::SmallVector<Tier, 1> footprint;
  /// Each has a range for each axis of the mesh.
  std::vector<RankBox> boxes;
};

/// All the ranks that run a plan, in their order.
std::vector<RankGroup> measureRanks(mlir::func::FuncOp plan);

int64_t countRanks(const RankBox &box);

} // namespace heddle::report

#endif // HEDDLE_REPORT_PLANFIGURES_H
