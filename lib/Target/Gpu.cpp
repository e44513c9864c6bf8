//===- Gpu.cpp - The GPUs that Heddle knows -------------------------------===//

#include "heddle/Target/Gpu.h"

using namespace mlir;
using namespace heddle;

constexpr int64_t kKiB = 1024;

constexpr uint32_t kNvidiaLanes[] = {1, 2, 4};
constexpr uint32_t kCdna2Lanes[] = {1, 2, 20};
constexpr uint32_t kCdna4Lanes[] = {1, 2, 12, 20};

// clang-format off
//                                            processors  TB/s   threads  halves  tf32  f32    f64    bytes
constexpr Product kA100   = {"an A100 SXM 80GB",     108, 2.039, {19.5,  312,    156,  0,     0,     624}};
constexpr Product kA40    = {"an A40",               84,  0.696, {37.4,  149.7,  74.8, 0,     0,     299.3}};
constexpr Product kL40S   = {"an L40S",              142, 0.864, {91.6,  362,    183,  0,     0,     733}};
constexpr Product kH100   = {"an H100 SXM",          132, 3.35,  {67,    989,    495,  0,     0,     1979}};
constexpr Product kMI250X = {"one die of an MI250X", 110, 1.6,   {47.9,  191.5,  0,    47.9,  47.9,  191.5}};
constexpr Product kMI300X = {"an MI300X",            304, 5.3,   {163.4, 1307.4, 0,    163.4, 163.4, 2614.9}};
constexpr Product kMI355X = {"an MI355X",            256, 8,     {157.3, 2516.6, 0,    157.3, 78.6,  5033.2}};
// clang-format on

static Gpu describeAmpere(StringRef name, int64_t sharedBytes,
                          const Product &product) {
  return {
      .name = name,
      .family = Family::Ampere,
      .chip = "sm_80",
      // From this one on, cp.async can ask for whole lines.
      .ptxVersion = 74,
      .warpSize = 32,
      .maxThreads = 1024,
      .sharedBytes = sharedBytes,
      .registersPerBlock = 65536,
      .registersPerThread = 255,
      .hasDirectCopies = true,
      .hasBf16Pairs = true,
      .defaultStages = 3,
      .maxStages = ~0U,
      .chiplets = 1,
      .band = 16,
      .minPanelBytes = 32,
      .maxPanelBytes = 128,
      .banks = {128, kNvidiaLanes},
      .instructions = kAmpereInstructions,
      .processor = {.threads = 2048,
                    .blocks = 32,
                    .sharedBytes = sharedBytes + kKiB,
                    .sharedStep = 128,
                    .reservedBytes = kKiB},
      .product = product,
      .terms = {"warp", "multiprocessor", "tensor cores"},
  };
}

/// Only its limits differ from those of sm_80.
static Gpu describeSmallAmpere() {
  Gpu gpu = describeAmpere("sm_86", 99 * kKiB, kA40);
  gpu.processor.threads = 1536;
  gpu.processor.blocks = 16;
  return gpu;
}

static Gpu describeAda() {
  Gpu gpu = describeSmallAmpere();
  gpu.name = gpu.chip = "sm_89";
  gpu.ptxVersion = 78;
  gpu.instructions = kAdaInstructions;
  gpu.processor.blocks = 24;
  gpu.product = kL40S;
  return gpu;
}

static Gpu describeHopper() {
  Gpu gpu = describeAmpere("sm_90", 227 * kKiB, kH100);
  gpu.family = Family::Hopper;
  gpu.chip = "sm_90a";
  gpu.ptxVersion = 80;
  gpu.producerWarps = 4;
  gpu.issuerRegisters = 24;
  gpu.copierRegisters = 56;
  gpu.feederRegisters = 104;
  gpu.hasCopyEngine = true;
  gpu.hasDirectCopies = false;
  gpu.defaultStages = 4;
  gpu.instructions = kHopperInstructions;
  return gpu;
}

static Gpu describeCdna2() {
  return {
      .name = "gfx90a",
      .family = Family::Cdna,
      .chip = "gfx90a",
      .warpSize = 64,
      .maxThreads = 1024,
      .sharedBytes = 64 * kKiB,
      .registersPerBlock = 131072,
      .registersPerThread = 256,
      .alternatingWarps = 8,
      .hasBuffers = true,
      // A release fence waits for all of a wave's direct copies.
      .defaultStages = 2,
      .maxStages = 2,
      .chiplets = 1,
      .band = 8,
      .minPanelBytes = 16,
      .maxPanelBytes = 128,
      .banks = {128, kCdna2Lanes},
      .instructions = kCdna2Instructions,
      .processor = {.threads = 2048,
                    .blocks = 32,
                    .sharedBytes = 64 * kKiB,
                    .sharedStep = 512,
                    .scalarRegisters = 800},
      .product = kMI250X,
      .terms = {"wave", "compute unit", "matrix cores"},
  };
}

static Gpu describeCdna3() {
  Gpu gpu = describeCdna2();
  gpu.name = gpu.chip = "gfx942";
  gpu.chiplets = 8;
  gpu.instructions = kCdna3Instructions;
  gpu.product = kMI300X;
  return gpu;
}

static Gpu describeCdna4() {
  Gpu gpu = describeCdna3();
  gpu.name = gpu.chip = "gfx950";
  gpu.sharedBytes = gpu.processor.sharedBytes = 160 * kKiB;
  gpu.processor.sharedStep = 1280;
  gpu.hasDirectCopies = true;
  gpu.banks = {256, kCdna4Lanes};
  gpu.instructions = kCdna4Instructions;
  gpu.product = kMI355X;
  return gpu;
}

ArrayRef<Gpu> Gpu::getAll() {
  static const Gpu gpus[] = {describeAmpere("sm_80", 163 * kKiB, kA100),
                             describeSmallAmpere(),
                             describeAda(),
                             describeHopper(),
                             describeCdna2(),
                             describeCdna3(),
                             describeCdna4()};
  return gpus;
}

template <typename Row>
static const Row *findRow(ArrayRef<Row> rows,
                          function_ref<bool(const Row &)> matches) {
  const Row *row = llvm::find_if(rows, matches);
  return row == rows.end() ? nullptr : row;
}

const Gpu *Gpu::find(StringRef name) {
  return findRow<Gpu>(getAll(),
                      [&](const Gpu &gpu) { return gpu.name == name; });
}

unsigned Gpu::getLaunchRegisters(unsigned warps) const {
  return llvm::alignDown(
      std::min(registersPerThread, registersPerBlock / (warps * warpSize)),
      kRegisterStep);
}

unsigned Gpu::getConsumerRegisters(unsigned warps, unsigned kept) const {
  unsigned atLaunch = getLaunchRegisters(warps + producerWarps);
  unsigned given =
      (atLaunch - std::min(atLaunch, kept)) * producerWarps / warps;
  return llvm::alignDown(std::min(registersPerThread, atLaunch + given),
                         kRegisterStep);
}

Type heddle::getFactorType(Factor factor, MLIRContext *context) {
  Builder b(context);
  switch (factor) {
  case Factor::F16:
    return b.getF16Type();
  case Factor::BF16:
    return b.getBF16Type();
  case Factor::TF32:
    return b.getTF32Type();
  case Factor::F32:
    return b.getF32Type();
  case Factor::F64:
    return b.getF64Type();
  case Factor::S8:
  case Factor::U8:
    return b.getIntegerType(8, /*isSigned=*/factor == Factor::S8);
  case Factor::E4M3:
    return b.getType<Float8E4M3FNType>();
  case Factor::E5M2:
    return b.getType<Float8E5M2Type>();
  case Factor::E4M3FNUZ:
    return b.getType<Float8E4M3FNUZType>();
  case Factor::E5M2FNUZ:
    return b.getType<Float8E5M2FNUZType>();
  }
  llvm_unreachable("every factor has a case");
}

/// Whether one operand of `dot` holds `factor`s.
static bool holds(tile::DotOp dot, Side side, Factor factor) {
  bool isLhs = side == Side::Lhs;
  Type wanted = getFactorType(factor, dot.getContext());
  if (std::optional<Type> format =
          isLhs ? dot.getLhsFormat() : dot.getRhsFormat())
    return wanted == *format && wanted.isFloat();
  Type element = dot.getLhs().getType().getElementType();
  if (element.isInteger(8))
    return factor == ((isLhs ? dot.getLhsUnsigned() : dot.getRhsUnsigned())
                          ? Factor::U8
                          : Factor::S8);
  return wanted == element ||
         (wanted.isTF32() && element.isF32() && dot.getTf32());
}

/// The shared memory that one step of `row` along K takes.
static int64_t countOperandBytes(tile::DotOp dot,
                                 const MatrixInstruction &row) {
  auto space = layout::Space::around(dot.getType().getShape());
  return (std::max<int64_t>(space.extent(0), row.rows) +
          std::max<int64_t>(space.extent(1), row.columnStep)) *
         row.depth * tile::getElementBytes(dot.getLhs().getType());
}

const MatrixInstruction *Gpu::select(tile::DotOp dot, unsigned warps) const {
  // The first that needs no padding along K, or else the shallowest.
  const MatrixInstruction *best = nullptr;
  for (const MatrixInstruction &row : instructions)
    if (row.getWarps() <= warps && holds(dot, Side::Lhs, row.factor) &&
        holds(dot, Side::Rhs, row.rhsFactor) &&
        countOperandBytes(dot, row) <= sharedBytes &&
        (!best || dot.getLhs().getType().getDimSize(1) % best->depth != 0))
      best = &row;
  return best;
}

const MatrixInstruction *Gpu::getInstruction(Type lhs, Type rhs,
                                             unsigned depth) const {
  return findRow<MatrixInstruction>(instructions, [&](const auto &row) {
    return row.depth == depth &&
           getFactorType(row.factor, lhs.getContext()) == lhs &&
           getFactorType(row.rhsFactor, lhs.getContext()) == rhs;
  });
}

const MatrixInstruction *Gpu::getInstruction(StringRef name) const {
  return findRow<MatrixInstruction>(
      instructions, [&](const auto &row) { return row.name == name; });
}
