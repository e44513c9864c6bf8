//===- Print.cpp - The report as text -------------------------------------===//

#include "Words.h"

#include <map>

using namespace mlir;
using namespace heddle;
using namespace heddle::report;
using llvm::formatv;

static void printRegisters(raw_ostream &out, const Report &report) {
  if (!report.usage) {
    out << "registers and spills: unknown without ptxas\n";
    return;
  }
  const Usage &usage = *report.usage;
  out << "registers per thread: " << usage.registers;
  if (usage.accumulationRegisters > 0)
    out << " (" << usage.accumulationRegisters << " are AGPRs)";
  out << ", with " << usage.spilledBytes << " bytes spilled\n";
  if (report.gpu->processor.scalarRegisters > 0)
    out << formatv("scalar registers per {0}: {1}, with {2} spilled to lanes\n",
                   report.gpu->terms.warp, usage.scalarRegisters,
                   usage.spilledScalars);
  if (usage.scratchBytes > 0)
    out << "bytes of scratch memory per thread: " << usage.scratchBytes << "\n";
}

static void printOccupancy(raw_ostream &out, const Report &report) {
  const Gpu &gpu = *report.gpu;
  auto [blocks, limit] = report.getOccupancy();
  out << formatv(
      "occupancy: {0}{1} on a {2}, {3} of {4}, limited by {5}\n",
      report.usage ? "" : "at most ", describeCount(blocks, "block"),
      gpu.terms.processor, blocks * report.threads / gpu.warpSize,
      describeCount(gpu.processor.threads / gpu.warpSize, gpu.terms.warp),
      limit);
}

static void printOrder(raw_ostream &out, const Report &report) {
  if (report.band > 0)
    out << formatv("blocks run in bands of {0} along axis 0\n", report.band);
  if (report.chiplets > 0)
    out << formatv("each of {0} chiplets gets a run of neighbouring blocks\n",
                   report.chiplets);
  if (report.isPersistent)
    out << "blocks are persistent: each works through several of the grid's\n";
}

static void printResources(raw_ostream &out, const Report &report) {
  out << "target: " << report.target << "\n";
  if (!report.gpu) {
    out << "bytes of scratch memory per thread: " << report.scratchBytes
        << "\n";
    return;
  }
  const Gpu &gpu = *report.gpu;
  out << formatv("threads per block: {0} ({1} ", report.threads,
                 describeCount(report.warps, gpu.terms.warp));
  if (int64_t producers = report.threads / gpu.warpSize - report.warps)
    out << "compute, " << producers << " load)\n";
  else
    out << "of " << gpu.warpSize << ")\n";
  out << formatv("bytes of shared memory: {0} of {1}\n", report.sharedBytes,
                 gpu.sharedBytes);
  printRegisters(out, report);
  printOccupancy(out, report);
  printOrder(out, report);
}

static void printFindings(raw_ostream &out, const Report &report,
                          SourceLines &lines) {
  // Unrolled loops and helpers repeat a line's findings.
  std::map<Place, llvm::MapVector<std::tuple<StringRef, StringRef, StringRef>,
                                  unsigned>>
      byPlace;
  for (const Finding &finding : report.findings)
    ++byPlace[getPlace(finding.loc)]
             [{finding.what, finding.advice.why, finding.advice.fix}];
  for (const auto &[place, findings] : byPlace) {
    out << "\n"
        << (place.second ? lines.quote(place) : "at an unknown line") << "\n";
    for (const auto &[finding, times] : findings) {
      auto [what, why, fix] = finding;
      out << "  " << what
          << (times > 1 ? formatv(" ({0} times)\n", times).str() : "\n");
      if (!why.empty())
        out << "    why: " << why << "\n";
      if (!fix.empty())
        out << "    fix: " << fix << "\n";
    }
  }
}

/// The peak of the instruction of that name, or of threads if there is none.
static double getTeraflops(const Gpu &gpu, StringRef name) {
  const Product::Teraflops &peaks = gpu.product.teraflops;
  const MatrixInstruction *instruction = gpu.getInstruction(name);
  if (!instruction)
    return peaks.threads;
  switch (instruction->factor) {
  case Factor::F16:
  case Factor::BF16:
    return peaks.halves;
  case Factor::TF32:
    return peaks.tf32;
  case Factor::F32:
    return peaks.f32;
  case Factor::F64:
    return peaks.f64;
  case Factor::S8:
  case Factor::U8:
  case Factor::E4M3:
  case Factor::E5M2:
  case Factor::E4M3FNUZ:
  case Factor::E5M2FNUZ:
    return peaks.bytes;
  }
  llvm_unreachable("every factor has a case");
}

/// Matrix instructions and threads work at the same time. Of the two, these are
/// the picoseconds and the FLOPs of the one that all of `gpu` needs longer for.
static std::pair<double, double> findBusierUnit(const Work &work,
                                                const Gpu &gpu) {
  std::pair<double, double> threads, matrices;
  for (auto [unit, count] : work.flops) {
    auto &[time, flops] = unit.empty() ? threads : matrices;
    time += static_cast<double>(count) / getTeraflops(gpu, unit);
    flops += static_cast<double>(count);
  }
  return std::max(threads, matrices);
}

static void printWork(raw_ostream &out, const Work &work, const Gpu *gpu) {
  int64_t flops = llvm::sum_of(llvm::make_second_range(work.flops));
  if (work.loop)
    out << "  each iteration of the loop at line "
        << getPlace(*work.loop).second;
  else
    out << "  outside loops";
  out << formatv(": {0:N} bytes loaded, {1:N} stored, {2:N} FLOPs", work.loaded,
                 work.stored, flops);
  auto bytes = static_cast<double>(work.loaded + work.stored);
  if (bytes > 0 && flops > 0)
    out << formatv(" ({0:F1} a byte)", static_cast<double>(flops) / bytes);
  out << "\n";
  if (!gpu || bytes == 0 || flops == 0)
    return;
  auto [computing, counted] = findBusierUnit(work, *gpu);
  double moving = bytes / gpu->product.terabytesPerSecond;
  double peak = counted / computing;
  if (computing >= moving)
    out << formatv("    limited by arithmetic, to {0:F0} TFLOP/s\n", peak);
  else
    out << formatv("    limited by memory, to {0:F1} of {1:F0} TFLOP/s, unless "
                   "the cache serves {2:P0} of the bytes\n",
                   counted / moving, peak, 1 - computing / moving);
}

std::string Report::print(const llvm::SourceMgr &sources) const {
  std::string text;
  llvm::raw_string_ostream out(text);
  SourceLines lines(sources);
  printResources(out, *this);
  printFindings(out, *this, lines);
  if (!work.empty()) {
    out << "\nwork of one block";
    if (gpu)
      out << formatv(", against {0} with {1:F2} TB/s", gpu->product.name,
                     gpu->product.terabytesPerSecond);
    out << "\n";
  }
  for (const Work &part : work)
    printWork(out, part, gpu);
  if (usage && !usage->log.empty())
    out << "\n" << usage->log;
  return text;
}
