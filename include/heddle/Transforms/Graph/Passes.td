//===- Passes.td - Passes on graphs ---------------------------------------===//

#ifndef HEDDLE_TRANSFORMS_GRAPH_PASSES_TD
#define HEDDLE_TRANSFORMS_GRAPH_PASSES_TD

include "mlir/Pass/PassBase.td"

class Graph_Pass<string name> : Pass<name, "::mlir::ModuleOp"> {
  let dependentDialects = [
    "::heddle::graph::GraphDialect", "::heddle::plan::PlanDialect",
    "::mlir::arith::ArithDialect", "::mlir::math::MathDialect",
    "::mlir::scf::SCFDialect"];
}

def VerifyGraphPass : Graph_Pass<"verify-graph"> {
  let summary = "Refuses a module that is not one graph";
  let description = [{
    It checks what later passes assume of the whole: the version, the ops and types
    of the format, the symbols, and all sizes at their typical values.
    docs/internals/differentiation.md has the list.
  }];
}

def DifferentiatePass : Graph_Pass<"differentiate"> {
  let summary = "Replaces each gradient by the ops that compute it";
  let description = [{
    Each `graph.gradient` becomes a backward pass over the ops between its variables
    and its outputs. They are replaced in order, so a later one meets only plain
    ops, and gradients nest.
  }];
}

def SimplifyGraphPass : Graph_Pass<"simplify-graph"> {
  let summary = "Composes views, folds constants, and drops what is repeated or dead";
  let description = [{
    It also forms the fused multiply-adds of each map and each called kernel. It
    drops no rounding that could change a result.
  }];
  let options = [Option<"needsMesh", "needs-mesh", "bool", "false",
                        "Leave a graph without a mesh as it is">];
}

def FusePass : Graph_Pass<"fuse"> {
  let summary = "Turns a graph into a plan of few launches";
  let description = [{
    Values that need memory get a buffer, and all others are computed where they
    are read. The loops that fill the buffers then join into kernels: maps with
    reductions, with a contraction, with their siblings, or with a called kernel.
    docs/internals/fusion.md explains it.
  }];
  let options = [
    Option<"target", "target", "std::string", "\"\"",
           "The GPU to choose tiles for; the CPU if empty">,
    Option<"merges", "merges", "bool", "true",
           "If false, each op that computes gets a launch of its own">,
    Option<"chunk", "chunk", "int64_t", "1 << 21",
           "The most elements of a tensor on disk that the host updates at once">];
}

#endif // HEDDLE_TRANSFORMS_GRAPH_PASSES_TD
