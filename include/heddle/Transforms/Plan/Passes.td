//===- Passes.td - Passes on plans ----------------------------------------===//

#ifndef HEDDLE_TRANSFORMS_PLAN_PASSES_TD
#define HEDDLE_TRANSFORMS_PLAN_PASSES_TD

include "mlir/Pass/PassBase.td"

class Plan_Pass<string name> : Pass<name, "::mlir::ModuleOp"> {
  let dependentDialects = ["::heddle::plan::PlanDialect"];
}

def DeriveFactsPass : Plan_Pass<"derive-facts"> {
  let summary = "Gives each kernel the facts that hold of its launch's windows";
  let description = [{
    Most facts are proved for all values of the symbols. `small` and `mappable`
    are assumed if they hold on every rank at the typical values, and the target
    has a use for them; the runtime checks them before a plan starts.
  }];
  let options = [
    Option<"target", "target", "std::string", "\"\"", "The GPU; the CPU if empty">];
}

def ShareKernelsPass : Plan_Pass<"share-kernels"> {
  let summary = "Keeps one of each set of equal kernels";
  let description = [{
    Names and locations do not count, but for those that a print or an assert
    would show.
  }];
}

def AssignStreamsPass : Plan_Pass<"assign-streams"> {
  let summary = "Runs small launches beside the launches that follow them";
  let description = [{
    A launch that cannot fill a GPU moves to a second stream, if the next one
    does not depend on it. The first stream waits for it when it must, or a few
    launches later, since its buffers stay in use until then.
  }];
}

def BorrowBuffersPass : Plan_Pass<"borrow-buffers"> {
  let summary = "Keeps temporaries in results and donated arguments that are idle";
  let description = [{
    A result is idle until it is first written, and a donated argument after it
    is last read. Each lends itself to one temporary at a time, which must fit
    for all values of the symbols.
  }];
}

def LayOutArenaPass : Plan_Pass<"lay-out-arena"> {
  let summary = "Gives each temporary a slot in the arena of its memory";
  let description = [{
    Buffers are packed by their lifetimes and typical sizes. Only the order that
    this puts them in is kept, which makes the layout right for any sizes.
  }];
}

#endif // HEDDLE_TRANSFORMS_PLAN_PASSES_TD
