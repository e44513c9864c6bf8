//===- CollBase.td - The coll dialect, its type and attributes ------------===//

#ifndef HEDDLE_COLL_BASE_TD
#define HEDDLE_COLL_BASE_TD

include "Graph/GraphBase.td"

def Coll_Dialect : Dialect {
  let name = "coll";
  let cppNamespace = "::heddle::coll";
  let summary = "Where a graph's tensors live, and how they move";
  let description = [{
    A graph with a mesh starts as a function of *whole* tensors, a few of which
    have placements. Partitioning makes it the function of one rank: its tensors
    are *local* parts, and collectives stand wherever two placements differ. All
    ranks run that one function, in which their coordinates are symbols.

    | On | Attribute | Says |
    |---|---|---|
    | The function | `coll.mesh` | Its ranks |
    | The function | `coll.blocking` | Each collective is waited for at once |
    | An argument or result | `coll.placement` | How it is split. Without one, an argument is whole on each rank, and a result is as the compiler finds it |
    | An argument or result | `coll.stage` | Only the ranks of this stage hold it |
    | An argument or result | `coll.memory` | `"host"` or a directory, in place of the device |

    The local part of a split argument or result is row-major. Passes add these:

    | On | Attribute | Says |
    |---|---|---|
    | An op | `coll.placement` | The placement of its result |
    | An op | `coll.factors` | How its work is split, by the factors of its rule |
    | An op | `coll.memory` | It runs on the host |
    | A start | `coll.chunk` | `array<i32: i, n>`: it is piece `i` of a collective in `n` |
    | The function | `coll.stage` | The ranks that run it |
    | The function | `coll.coordinates` | It is partitioned, and the symbols from this one on are the rank's coordinates |
    | An argument or result | `coll.whole` | Its shape before partitioning |
  }];
  let dependentDialects = ["::heddle::graph::GraphDialect"];
  let hasRegionArgAttrVerify = 1;
  let hasRegionResultAttrVerify = 1;
  let hasOperationAttrVerify = 1;
  let useDefaultAttributePrinterParser = 1;
  let useDefaultTypePrinterParser = 1;
}

def Coll_MeshAttr : AttrDef<Coll_Dialect, "Mesh"> {
  let mnemonic = "mesh";
  let summary = "ranks, in a grid with named axes";
  let description = [{
    `#coll.mesh<"dp" = 2, "tp" = 4>` has eight, numbered in row-major order.

    Constraints: distinct names that do not start with `?`; positive extents; at
    most 8 axes and 2^24 ranks.
  }];
  let parameters = (ins ArrayRefParameter<"::mlir::StringAttr">:$axes,
    ArrayRefParameter<"int64_t">:$extents);
  let extraClassDeclaration = [{
    std::optional<unsigned> find(::mlir::StringAttr axis) const;
    /// How many ranks differ only along `axes`.
    int64_t count(::llvm::ArrayRef<::mlir::StringAttr> axes) const;
  }];
  let hasCustomAssemblyFormat = 1;
  let genVerifyDecl = 1;
}

def Coll_PlacementAttr : AttrDef<Coll_Dialect, "Placement"> {
  let mnemonic = "placement";
  let summary = "how each dimension of a tensor is split over a mesh";
  let description = [{
    | A dimension | Is |
    |---|---|
    | `_` | Whole |
    | `?` | Left to the compiler; only in `coll.shard` |
    | `"tp"` | Cut into shards of `ceil(extent / ranks)`. The last may be short or empty |
    | `["tp", "dp"]` | Cut by `tp`, and each shard again by `dp` |
    | `(2, 96 by "tp", 64)` | Read as 2 x 96 x 64, of which the 96 are cut |

    Along the axes that it does not name, ranks hold copies.

    Constraints: no axis appears twice.
  }];
  let parameters = (ins AttrOrTypeParameter<"::heddle::coll::StatedSplits", "splits">:$dims);
  let builders = [AttrBuilder<(ins "const Placement &":$placement)>];
  let extraClassDeclaration = [{
    /// Open dimensions become whole ones.
    Placement on(::llvm::ArrayRef<graph::Size> shape, MeshAttr mesh) const;
    Axes getAxes() const;
    /// Checks it against a tensor's shape, and its axes against the mesh.
    ::mlir::LogicalResult fits(::llvm::ArrayRef<graph::Size> shape, MeshAttr mesh,
        ::llvm::function_ref<::mlir::InFlightDiagnostic()> emitError,
        bool mayInfer = false) const;
  }];
  let hasCustomAssemblyFormat = 1;
  let genVerifyDecl = 1;
}

def Coll_StageAttr : AttrDef<Coll_Dialect, "Stage"> {
  let mnemonic = "stage";
  let summary = "the ranks with one coordinate on an axis";
  let parameters = (ins "::mlir::StringAttr":$axis, "unsigned":$index);
  let assemblyFormat = "`<` $axis `=` $index `>`";
}

def Coll_PendingType : TypeDef<Coll_Dialect, "Pending"> {
  let mnemonic = "pending";
  let summary = "tensors that are on their way";
  let parameters = (ins OptionalArrayRefParameter<"::mlir::Type">:$tensors);
  let assemblyFormat = "`<` (`>`) : ($tensors^ `>`)?";
}

#endif // HEDDLE_COLL_BASE_TD
