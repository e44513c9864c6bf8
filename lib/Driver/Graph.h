//===- Graph.h - From a graph to what was asked for -------------*- C++ -*-===//

#ifndef HEDDLE_DRIVER_GRAPH_H
#define HEDDLE_DRIVER_GRAPH_H

#include "heddle/Driver/Compiler.h"

namespace heddle {

/// The module of each stage of a pipeline, or else `module` itself.
llvm::SmallVector<mlir::ModuleOp> getPlans(mlir::ModuleOp module);

/// Runs `passes` on each of those.
std::unique_ptr<mlir::Pass> createEachStagePass(mlir::OpPassManager passes);

/// The `digest` of runtime/Bundle.fbs, for a graph that no pass has run on. It
/// is 0 without a mesh.
uint64_t digestGraph(mlir::ModuleOp module);

/// Runs the passes that a graph needs for the stage, and makes its output.
mlir::FailureOr<std::string> emitGraph(mlir::ModuleOp module,
                                       const llvm::SourceMgr &sources,
                                       const CompileOptions &options,
                                       Configure configure);

/// The image of each kernel, with an entry point that no other has.
mlir::FailureOr<std::vector<std::string>>
compileKernels(llvm::ArrayRef<mlir::ModuleOp> kernels,
               const CompileOptions &options);

/// A plan, and the images of its kernels.
struct CompiledPlan {
  mlir::ModuleOp module;
  std::vector<std::string> images;
};

/// The bytes of a runtime/Bundle.fbs.
llvm::Expected<std::string> buildBundle(llvm::ArrayRef<CompiledPlan> stages,
                                        uint64_t digest, const Target &target);

} // namespace heddle

#endif // HEDDLE_DRIVER_GRAPH_H
