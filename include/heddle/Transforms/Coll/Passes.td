//===- Passes.td - Passes on graphs with a mesh ---------------------------===//

#ifndef HEDDLE_TRANSFORMS_COLL_PASSES_TD
#define HEDDLE_TRANSFORMS_COLL_PASSES_TD

include "mlir/Pass/PassBase.td"

class Coll_Pass<string name> : Pass<name, "::mlir::ModuleOp"> {
  let dependentDialects = [
    "::heddle::coll::CollDialect", "::heddle::graph::GraphDialect",
    "::mlir::arith::ArithDialect", "::mlir::math::MathDialect",
    "::mlir::scf::SCFDialect"];
}

def AssignStagesPass : Coll_Pass<"assign-stages"> {
  let summary = "Runs each op on the stage of its operands, and moves those elsewhere";
  let description = [{
    Scalars go to tensors, and activations to weights. Two activations meet on
    the stage that is nearer to the next weight. A tensor moves to a stage once.
    What depends on no stage gets none, and is computed wherever it is needed.

    A result stays on its stage, but one of rank 0 goes to all. An updated
    argument ends where it lives. docs/pipelines.md has more.
  }];
}

def InterleaveStagesPass : Coll_Pass<"interleave-stages"> {
  let summary = "Orders micro-batches so that a stage runs one forward, one backward";
  let description = [{
    It sorts the ops by when they could run if only a `coll.move` took time, and
    micro-batches started two moves apart. Then it drops their marks.
  }];
}

def PropagatePlacementsPass : Coll_Pass<"propagate-placements"> {
  let summary = "Gives each op a placement, from the few that the graph states";
  let description = [{
    The tensors of an op vote for the cuts that they have, and what its users would
    like settles ties. docs/internals/placement.md has an example.
  }];
}

def PartitionPass : Coll_Pass<"partition"> {
  let summary = "Turns a function of whole tensors into that of one rank";
  let description = [{
    Each op computes its part under the placement that it was given. Collectives
    stand where an operand has another, or holds only its share of a sum.
  }];
}

def SplitStagesPass : Coll_Pass<"split-stages"> {
  let summary = "Gives each stage of a pipeline a graph of its own";
  let description = [{
    The module then holds one module for each stage, with the ops that its
    results and sends need. A `coll.move` becomes a send and a receive. All keep
    the function's arguments and results, but those of other stages are empty.
  }];
}

def SimplifyCollectivesPass : Coll_Pass<"simplify-collectives"> {
  let summary = "Drops and merges collectives, and narrows those that are partly read";
  let description = [{
    An all-reduce of which each rank reads its own shard becomes a reduce-scatter,
    and all-reduces in a row become one. docs/internals/overlap.md lists the rules.
  }];
}

def PlaceMemoriesPass : Coll_Pass<"place-memories"> {
  let summary = "Transfers each tensor to the memory in which it is read";
  let description = [{
    Element-wise updates of arguments that are off the device get a `coll.memory`,
    and run on the host. All else runs on the device. A `coll.keep` becomes a
    transfer, and another back for each run of distant readers.

    With a directory for its `coll.memory`, a map reads any memory, and a
    `coll.keep` stays to store it in any. Fusion streams those in chunks.
    docs/memory.md has more.
  }];
}

def RepeatGathersPass : Coll_Pass<"repeat-gathers"> {
  let summary = "Gathers or fetches an argument again for a distant use";
  let description = [{
    A parameter that is split, or in another memory, then stays whole only while
    its layer runs.
  }];
}

def HoistCollectivesPass : Coll_Pass<"hoist-collectives"> {
  let summary = "Moves starts up to their producers, and dones down to their readers";
  let description = [{
    Gathers and transfers towards the device go down with their dones. Work on
    the host follows the transfer that it waits for.
  }];
}

def BucketCollectivesPass : Coll_Pass<"bucket-collectives"> {
  let summary = "Gives small tensors that go the same way one start";
  let description = [{
    Tensors may share a start if they have one kind of collective, the same axes and
    the same type. A bucket's size follows from all that could share it.
  }];
  let options = [
    Option<"minBytes", "min-bytes", "unsigned", "64 << 10",
           "A bucket may hold this much, however small the model">,
    Option<"maxBytes", "max-bytes", "unsigned", "32 << 20",
           "No bucket holds more">];
}

def DeferWorkPass : Coll_Pass<"defer-work"> {
  let summary = "Moves work that a collective does not need from before it to beside it";
  let description = [{
    In a linear layer's backward pass, the weight's gradient then runs while the
    input's gradient is all-reduced.
  }];
}

def ChunkContractionsPass : Coll_Pass<"chunk-contractions"> {
  let summary = "Cuts a contraction and its collective into chunks that overlap";
  let description = [{
    The product is cut along its rows or columns, never its depth, and only where
    little else can run beside the collective.
  }];
  let options = [
    Option<"minBytes", "min-bytes", "unsigned", "256 << 10",
           "No chunk moves less">];
}

def ScheduleCollectivesPass : Coll_Pass<"schedule-collectives"> {
  let summary = "Moves starts and dones apart, within a bounded amount of memory";
  let description = [{
    Fetches start a window of bytes ahead of their readers. A done comes when the
    next op needs it, and later work that is ready runs before that wait.
  }];
}

#endif // HEDDLE_TRANSFORMS_COLL_PASSES_TD
