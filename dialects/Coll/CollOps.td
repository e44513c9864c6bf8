//===- CollOps.td - Operations of the coll dialect ------------------------===//

#ifndef HEDDLE_COLL_OPS_TD
#define HEDDLE_COLL_OPS_TD

include "Coll/CollBase.td"
include "Coll/CollInterfaces.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

class Coll_Op<string mnemonic, list<Trait> traits = []>
    : Op<Coll_Dialect, mnemonic, traits>;

//===----------------------------------------------------------------------===//
// Placing whole tensors
//===----------------------------------------------------------------------===//

// An op whose result equals its source.
class Coll_MarkOp<string mnemonic>
    : Coll_Op<mnemonic, [Pure, AllTypesMatch<["source", "result"]>]> {
  let results = (outs Graph_TensorType:$result);
  string types = " attr-dict `:` qualified(type($result))";
  let hasVerifier = 1;
}

def Coll_ShardOp : Coll_MarkOp<"shard"> {
  let summary = "A tensor, under a placement";
  let description = [{
    ```mlir
    %y = coll.shard %x as <[?, "tp"]> : !graph.tensor<8 x 64 x f32>
    ```

    Constraints: the placement fits the shape and the mesh.
  }];
  let arguments = (ins Graph_TensorType:$source, Coll_PlacementAttr:$placement);
  let assemblyFormat = "$source `as` $placement" # types;
}

def Coll_LikeOp : Coll_Op<"like", [Pure, AllTypesMatch<["source", "result"]>]> {
  let summary = "A tensor, placed as another is";
  let description = [{
    This is how a gradient follows its tensor. It takes the model's stage, and
    its axes where nothing speaks against them. The model's elements are not read.

    Constraints: equal shapes.
  }];
  let arguments = (ins Graph_TensorType:$source, Graph_TensorType:$model);
  let results = (outs Graph_TensorType:$result);
  let assemblyFormat = [{
    $source `as` $model attr-dict `:` qualified(type($result)) `,` qualified(type($model))
  }];
  let hasVerifier = 1;
}

def Coll_StageOp : Coll_MarkOp<"stage"> {
  let summary = "A tensor, on one stage of a pipeline";
  let description = [{
    Constraints: the mesh has that stage.
  }];
  let arguments = (ins Graph_TensorType:$source, Coll_StageAttr:$stage);
  let assemblyFormat = "$source `at` $stage" # types;
}

def Coll_MicroBatchOp : Coll_MarkOp<"micro_batch"> {
  let summary = "A tensor with which a micro-batch starts";
  let arguments = (ins Graph_TensorType:$source, I32Attr:$number);
  let assemblyFormat = "$source `number` $number" # types;
  let hasVerifier = 0;
}

def Coll_MoveOp : Coll_MarkOp<"move"> {
  let summary = "A tensor that goes from one stage to another";
  let description = [{
    It becomes a `coll.send` in the one and a `coll.receive` in the other.

    Constraints: two stages of one axis of the mesh.
  }];
  let arguments = (ins Graph_TensorType:$source, Coll_StageAttr:$from, Coll_StageAttr:$to);
  let assemblyFormat = "$source `from` $from `to` $to" # types;
}

def Coll_KeepOp : Coll_MarkOp<"keep"> {
  let summary = "A tensor, in another memory";
  let description = [{
    `memory` is `"device"`, `"host"` or a directory.

    Constraints: it is not empty.
  }];
  let arguments = (ins Graph_TensorType:$source, StrAttr:$memory);
  let assemblyFormat = "$source `in` $memory" # types;
}

//===----------------------------------------------------------------------===//
// Between whole tensors and local parts
//===----------------------------------------------------------------------===//

def Coll_SplitOp : Coll_Op<"split", [Pure]> {
  let summary = "Each rank's part of a whole tensor";
  let description = [{
    From here to a `coll.join`, ranks that differ on the axes `over` compute
    different values, and may use collectives along them.

    An axis whose name starts with `?` stands for those that the compiler infers:
    the first source to be split there decides, for the whole function. An extent
    that is not the same on all ranks is a multiple of a symbol which no argument
    binds, and this op binds it.

    ```mlir
    %local = coll.split %q as <["?0", (4 by "?1", 2), _]> over ["?0", "?1"]
        : (!graph.tensor<6 x 8 x 64 x f32>) -> !graph.tensor<s0 x 2 * s1 x 64 x f32>
    ```

    Constraints: equal ranks and elements; the placement fits the source, and its
    axes are among `over`.
  }];
  let arguments = (ins Graph_TensorType:$source, Coll_PlacementAttr:$placement,
    StrArrayAttr:$over);
  let results = (outs Graph_TensorType:$result);
  let assemblyFormat = [{
    $source `as` $placement `over` $over attr-dict `:` functional-type(operands, results)
  }];
  let hasVerifier = 1;
}

def Coll_JoinOp : Coll_Op<"join", [Pure]> {
  let summary = "The whole tensor that the ranks' parts make up";
  let description = [{
    Along the axes of `sum` the parts are added. Along the rest of `over` that the
    placement does not name, they must be equal.

    Constraints: those of `coll.split`; `sum` is among `over`, and apart from the
    placement's axes; the two together hold each inferred axis.
  }];
  let arguments = (ins Graph_TensorType:$source, Coll_PlacementAttr:$placement,
    StrArrayAttr:$over, StrArrayAttr:$sum);
  let results = (outs Graph_TensorType:$result);
  let assemblyFormat = [{
    $source `as` $placement `over` $over `sum` $sum attr-dict `:`
    functional-type(operands, results)
  }];
  let hasVerifier = 1;
}

def Coll_CoordinateOp : Coll_Op<"coordinate", [Pure]> {
  let summary = "The rank's coordinate on an axis";
  let description = [{
    Constraints: an axis of the mesh; an `i64` of rank 0.
  }];
  let arguments = (ins StrAttr:$axis);
  let results = (outs Graph_TensorType:$result);
  let assemblyFormat = "$axis attr-dict `:` qualified(type($result))";
  let hasVerifier = 1;
}

//===----------------------------------------------------------------------===//
// Collectives
//===----------------------------------------------------------------------===//

// Each moves any number of tensors at once, among the ranks that differ only on
// the axes `over`. Those ranks count in row-major order, and pass equal shapes.
class Coll_StartOp<string mnemonic, dag more = (ins), string words = "",
                   list<Trait> traits = [Pure]>
    : Coll_Op<mnemonic, !listconcat(traits, [Coll_StartOpInterface])> {
  let arguments = !con((ins Variadic<Graph_TensorType>:$inputs, StrArrayAttr:$over), more,
    (ins DefaultValuedStrAttr<StrAttr, "">:$cause));
  let results = (outs Coll_PendingType:$pending);
  let assemblyFormat = "`(` $inputs `)` `over` $over " # words # [{
    (`because` $cause^)? attr-dict `:` functional-type(operands, results)
  }];
  let hasVerifier = 1;
}

def Coll_AllReduceOp : Coll_StartOp<"all_reduce"> {
  let summary = "Gives each rank the sum of all ranks' tensors";
  let description = [{
    There are only sums. Transports do not say what their maxima do with NaN, so
    a maximum is an all-gather and a `graph.reduce`.

    ```mlir
    %p = coll.all_reduce (%x) over ["tp"]
        : (!graph.tensor<8 x f32>) -> !coll.pending<!graph.tensor<8 x f32>>
    %y = coll.done %p : <!graph.tensor<8 x f32>>
    ```

    Constraints: the types stay; no `i1`.
  }];
}

def Coll_AllGatherOp : Coll_StartOp<"all_gather"> {
  let summary = "Stacks all ranks' tensors";
  let description = [{
    Constraints: one axis; each result has a new first dimension, of its extent.
  }];
}

def Coll_ReduceScatterOp : Coll_StartOp<"reduce_scatter"> {
  let summary = "Gives rank `i` the sum of all ranks' rows `i`";
  let description = [{
    Constraints: those of `coll.all_gather`, the other way round; no `i1`.
  }];
}

def Coll_AllToAllOp : Coll_StartOp<"all_to_all"> {
  let summary = "Makes row `j` of rank `i` row `i` of rank `j`";
  let description = [{
    Constraints: one axis, whose extent the first dimensions have; the types stay.
  }];
}

def Coll_PermuteOp : Coll_StartOp<"permute", (ins DenseI32ArrayAttr:$targets),
                                  "`to` $targets"> {
  let summary = "Gives the tensors of rank `i` to rank `targets[i]`";
  let description = [{
    A target of -1 is no rank. A rank that is no target gets zeros.

    Constraints: one axis; a target for each rank, and no rank twice; the types stay.
  }];
}

def Coll_SendOp : Coll_StartOp<"send", (ins I32Attr:$peer), "`to` $peer",
                               [MemoryEffects<[MemWrite]>]> {
  let summary = "Sends tensors to the rank with another coordinate";
  let description = [{
    Two ranks' sends and receives meet in the order in which they start.

    Constraints: one axis, which has that coordinate; nothing is pending.
  }];
}

def Coll_ReceiveOp : Coll_StartOp<"receive", (ins I32Attr:$peer), "`from` $peer",
                                  [MemoryEffects<[MemWrite]>]> {
  let summary = "Receives what a `coll.send` sends";
  let description = [{
    Constraints: one axis, which has that coordinate; no operands.
  }];
}

def Coll_TransferOp : Coll_StartOp<"transfer", (ins StrAttr:$from, StrAttr:$to),
                                   "`from` $from `to` $to"> {
  let summary = "Copies tensors from one memory to another";
  let description = [{
    Constraints: no axes; two different memories; the types stay.
  }];
}

def Coll_DoneOp : Coll_Op<"done", [DeclareOpInterfaceMethods<MemoryEffectsOpInterface>,
    RangedTypesMatchWith<"gives what is pending", "pending", "outputs",
                         "::mlir::cast<PendingType>($_self).getTensors()">]> {
  let summary = "Waits for a collective";
  let description = [{
    Constraints: its start is in the same block.
  }];
  let arguments = (ins Coll_PendingType:$pending);
  let results = (outs Variadic<Graph_TensorType>:$outputs);
  let builders = [OpBuilder<(ins "::mlir::Value":$pending), [{
    build($_builder, $_state, ::mlir::cast<PendingType>(pending.getType()).getTensors(), pending);
  }]>];
  let assemblyFormat = "$pending attr-dict `:` type($pending)";
  let extraClassDeclaration = [{
    StartOpInterface getStart() { return getPending().getDefiningOp<StartOpInterface>(); }
  }];
  let hasVerifier = 1;
}

#endif // HEDDLE_COLL_OPS_TD
