//===- Usage.cpp - Registers, spills and occupancy ------------------------===//

#include "Words.h"

#include "llvm/Support/Regex.h"

using namespace mlir;
using namespace heddle;
using namespace heddle::report;
using llvm::formatv;

/// Each has an equal part of a processor's registers.
constexpr int64_t kSchedulers = 4;
constexpr int64_t kRegisterBytes = 4;

/// The number that the group of `pattern` matches, or 0.
static int64_t findNumber(StringRef text, const Twine &pattern) {
  SmallVector<StringRef, 2> groups;
  int64_t number = 0;
  if (llvm::Regex(pattern.str()).match(text, &groups))
    groups[1].getAsInteger(10, number);
  return number;
}

Usage Usage::fromPtxasLog(StringRef log) {
  return {.registers = findNumber(log, "Used ([0-9]+) registers"),
          .spilledBytes = findNumber(log, "([0-9]+) bytes spill stores"),
          .scratchBytes = findNumber(log, "([0-9]+) bytes stack frame"),
          .log = log.str()};
}

Usage Usage::fromAmdgpuAssembly(StringRef assembly) {
  StringRef metadata = assembly.rsplit(".amdgpu_metadata").second;
  auto get = [&](StringRef key) {
    return findNumber(metadata, "\\." + key + ": +([0-9]+)");
  };
  // What spills to AGPRs is counted too, but takes no scratch memory.
  int64_t scratchBytes = get("private_segment_fixed_size");
  return {.registers = get("vgpr_count"),
          .spilledBytes =
              std::min(get("vgpr_spill_count") * kRegisterBytes, scratchBytes),
          .scratchBytes = scratchBytes,
          .accumulationRegisters = get("agpr_count"),
          .scalarRegisters = get("sgpr_count"),
          .spilledScalars = get("sgpr_spill_count")};
}

void Report::setUsage(Usage measured) {
  usage = std::move(measured);
  if (usage->spilledBytes == 0 || !largestTile)
    return;
  // More warps help only while the block has registers to give them.
  int64_t ofThread =
      std::max<int64_t>(usage->registers, gpu->registersPerThread);
  bool hasRoom = 2 * warps * gpu->warpSize * ofThread <= gpu->registersPerBlock;
  std::string fix = "use smaller tiles, or keep fewer of them live at once";
  if (hasRoom)
    fix = formatv("use smaller tiles, or options(warps={0})", 2 * warps);
  findings.push_back(
      {largestTile->loc,
       formatv("spills: {0} bytes in each thread", usage->spilledBytes),
       {largestTile->what, fix},
       Requirement::NoSpills});
}

Occupancy Report::getOccupancy() const {
  const Processor &processor = gpu->processor;
  SmallVector<Occupancy> limits{{processor.blocks, "the number of blocks"},
                                {processor.threads / threads, "threads"}};
  if (int64_t bytes = llvm::alignTo(sharedBytes + processor.reservedBytes,
                                    processor.sharedStep))
    limits.push_back({processor.sharedBytes / bytes, "shared memory"});
  auto limitWarps = [&](int64_t ofScheduler, int64_t ofWarp, StringRef name) {
    if (ofWarp > 0)
      limits.push_back(
          {ofScheduler / ofWarp * kSchedulers / (threads / gpu->warpSize),
           name});
  };
  if (usage) {
    limitWarps(gpu->registersPerBlock / kSchedulers / gpu->warpSize,
               llvm::alignTo(usage->registers, kRegisterStep), "registers");
    limitWarps(processor.scalarRegisters, usage->scalarRegisters,
               "scalar registers");
  }
  return *llvm::min_element(limits, [](Occupancy lhs, Occupancy rhs) {
    return lhs.blocks < rhs.blocks;
  });
}
