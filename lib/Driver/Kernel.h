//===- Kernel.h - From a kernel to what was asked for -----------*- C++ -*-===//

#ifndef HEDDLE_DRIVER_KERNEL_H
#define HEDDLE_DRIVER_KERNEL_H

#include "heddle/Driver/Compiler.h"
#include "heddle/Report/Report.h"

namespace heddle {

/// Runs the passes that a kernel needs for the stage, and makes its output.
mlir::FailureOr<std::string> emitKernel(mlir::ModuleOp module,
                                        const llvm::SourceMgr &sources,
                                        const CompileOptions &options,
                                        Configure configure);

/// The stages after `Thread`, from a module in the LLVM dialect.
llvm::Expected<std::string> generate(mlir::ModuleOp module,
                                     const CompileOptions &options);

/// What register allocation makes of such a module. LLVM does that for AMD's
/// GPUs, and ptxas for NVIDIA's.
llvm::Expected<report::Usage> measure(mlir::ModuleOp module,
                                      const CompileOptions &options);
bool canMeasure(const CompileOptions &options);

} // namespace heddle

#endif // HEDDLE_DRIVER_KERNEL_H
