//===- Gpu.h - What common passes may know of a GPU -------------*- C++ -*-===//

#ifndef HEDDLE_TARGET_GPU_H
#define HEDDLE_TARGET_GPU_H

#include "Tile/Tile.h"
#include "heddle/Target/MatrixInstruction.h"

namespace heddle {

/// Registers are handed out in steps of so many.
constexpr unsigned kRegisterStep = 8;

/// Which lowering serves a GPU. Only the driver and the lowerings ask.
enum class Family : uint8_t { Hopper, Ampere, Cdna };

/// How shared memory serves reads of 16 bytes a lane.
struct Banks {
  /// The bytes of all banks together.
  unsigned lineBytes;
  /// Lanes are served together if they differ by an xor of some of these.
  llvm::ArrayRef<uint32_t> lanes;
};

/// What the blocks on one multiprocessor share, beside its registers.
struct Processor {
  unsigned threads, blocks;
  /// A block takes shared memory in steps, and `reservedBytes` more than it
  /// asks for.
  int64_t sharedBytes, sharedStep, reservedBytes;
  /// Of each of its four schedulers; 0 if threads have only their own.
  unsigned scalarRegisters;
};

/// A card that has the chip, and the peaks on its data sheet.
struct Product {
  llvm::StringRef name;
  unsigned processors;
  double terabytesPerSecond;
  /// Of threads, and of matrix instructions by their factors, without sparsity.
  struct Teraflops {
    double threads, halves, tf32, f32, f64, bytes;
  } teraflops;
};

/// The vendor's words, for the report.
struct Terms {
  llvm::StringRef warp, processor, matrixUnits;
};

/// The type of the numbers that `factor` stands for. An integer's has a sign.
mlir::Type getFactorType(Factor factor, mlir::MLIRContext *context);

struct Gpu {
  llvm::StringRef name;
  Family family;
  /// What LLVM calls it.
  llvm::StringRef chip;
  /// The oldest PTX that has all that its lowering uses; 74 is 7.4.
  int64_t ptxVersion;
  unsigned warpSize;
  unsigned maxThreads;
  int64_t sharedBytes;
  unsigned registersPerBlock, registersPerThread;
  /// The warps of a producer, or 0 if the multiplying warps fill rings.
  unsigned producerWarps;
  /// The registers that a producer's threads keep: if one of them only drives
  /// the engine, if they copy some tiles, and if they copy all that a dot
  /// reads.
  unsigned issuerRegisters, copierRegisters, feederRegisters;
  /// A block of this many warps has two groups that take turns at loading and
  /// multiplying; 0 if none has.
  unsigned alternatingWarps;
  /// Whether a copy engine moves tiles between global and shared memory.
  bool hasCopyEngine;
  /// Whether a thread can copy 16 bytes to shared memory past its registers.
  bool hasDirectCopies;
  /// Whether accesses may be 32-bit offsets from a base that all lanes share.
  /// Direct copies then must be.
  bool hasBuffers;
  /// Whether threads add and multiply pairs of bf16, as they do pairs of f16.
  bool hasBf16Pairs;
  /// The stages of a ring if they fit, and the most that are of use.
  unsigned defaultStages, maxStages;
  /// Consecutive blocks go to different chiplets, each with its own L2 cache.
  unsigned chiplets;
  /// The blocks that share a cache cover a patch that is about square if this
  /// many along axis 0 are walked together.
  unsigned band;
  /// The narrowest and widest panel of an operand in shared memory.
  unsigned minPanelBytes, maxPanelBytes;
  Banks banks;
  llvm::ArrayRef<MatrixInstruction> instructions;
  Processor processor;
  Product product;
  Terms terms;

  bool hasProducer() const { return producerWarps > 0; }

  static llvm::ArrayRef<Gpu> getAll();
  static const Gpu *find(llvm::StringRef name);

  /// The registers that each thread starts with in a block of `warps`.
  unsigned getLaunchRegisters(unsigned warps) const;

  /// Those that each thread of `warps` has once their producer keeps only
  /// `kept`.
  unsigned getConsumerRegisters(unsigned warps, unsigned kept) const;

  /// The instruction for `dot` in a block of `warps`, if there is one.
  const MatrixInstruction *select(tile::DotOp dot, unsigned warps) const;
  /// The instruction of this depth for factors of these types, if there is one.
  const MatrixInstruction *getInstruction(mlir::Type lhs, mlir::Type rhs,
                                          unsigned depth) const;
  const MatrixInstruction *getInstruction(llvm::StringRef name) const;
};

} // namespace heddle

#endif // HEDDLE_TARGET_GPU_H
