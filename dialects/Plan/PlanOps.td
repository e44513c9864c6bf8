//===- PlanOps.td - The plan dialect --------------------------------------===//

#ifndef HEDDLE_PLAN_OPS_TD
#define HEDDLE_PLAN_OPS_TD

include "Graph/GraphBase.td"
include "Plan/PlanEnums.td"
include "Tile/TileBase.td"
include "mlir/IR/SymbolInterfaces.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

def Plan_Dialect : Dialect {
  let name = "plan";
  let cppNamespace = "::heddle::plan";
  let summary = "The launches that compute a graph, and their memory";
  let description = [{
    The function keeps its graph's signature, but each tensor is now a *buffer*:
    an argument or a `plan.alloc`, which *steps* read and write in order: launches,
    starts and finishes. The buffers that it returns are the caller's. For a result
    that updates an argument, it returns that argument.

    A buffer is on the device, unless its `memory` is `"host"` or a directory.
  }];
  let dependentDialects = ["::heddle::graph::GraphDialect"];
  let useDefaultTypePrinterParser = 1;
}

def Plan_EventType : TypeDef<Plan_Dialect, "Event"> {
  let mnemonic = "event";
  let summary = "a point in the work of a stream";
}

def Plan_FlightType : TypeDef<Plan_Dialect, "Flight"> {
  let mnemonic = "flight";
  let summary = "a collective or a transfer that has started";
}

class Plan_Op<string mnemonic, list<Trait> traits = []>
    : Op<Plan_Dialect, mnemonic, traits>;

def Plan_AllocOp : Plan_Op<"alloc"> {
  let summary = "Memory for a tensor";
  let arguments = (ins OptionalAttr<StrAttr>:$memory);
  let results = (outs Res<Graph_TensorType, "", [MemAlloc]>:$buffer);
  let assemblyFormat = "(`in` $memory^)? attr-dict `:` qualified(type($buffer))";
}

def Plan_SlotOp : Plan_Op<"slot"> {
  let summary = "Memory for a tensor, in the arena of its memory";
  let description = [{
    It starts at the first multiple of 256 bytes that is past all the slots that
    it is `above`. So one layout is right for all values of the symbols.

    Constraints: each operand is a slot in the same memory.
  }];
  let arguments = (ins Variadic<Graph_TensorType>:$above, OptionalAttr<StrAttr>:$memory);
  let results = (outs Res<Graph_TensorType, "", [MemAlloc]>:$buffer);
  let assemblyFormat = [{
    (`in` $memory^)? (`above` $above^)? attr-dict `:` functional-type(operands, results)
  }];
  let hasVerifier = 1;
}

def Plan_BorrowOp : Plan_Op<"borrow", [Pure]> {
  let summary = "Memory for a tensor, at the start of a buffer that is idle";
  let arguments = (ins Graph_TensorType:$lender);
  let results = (outs Graph_TensorType:$buffer);
  let assemblyFormat = "$lender attr-dict `:` functional-type(operands, results)";
}

def Plan_WindowOp : Plan_Op<"window", [Pure]> {
  let summary = "A kernel's view of a buffer";
  let description = [{
    `offset` counts elements from the one whose coordinates are all 0.

    Constraints: one offset; an extent and a stride per dimension of the view.
  }];
  let arguments = (ins Graph_TensorType:$buffer, Graph_SizesAttr:$offset,
    Graph_SizesAttr:$shape, Graph_SizesAttr:$strides);
  let results = (outs Tile_ViewType:$view);
  let assemblyFormat = [{
    $buffer `at` $offset `shape` $shape `strides` $strides attr-dict `:`
    qualified(type($buffer)) `->` qualified(type($view))
  }];
  let hasVerifier = 1;
}

def Plan_SizeOp : Plan_Op<"size", [Pure]> {
  let summary = "A size, as a kernel's argument";
  let description = [{
    Constraints: one size.
  }];
  let arguments = (ins Graph_SizesAttr:$value);
  let results = (outs I64:$result);
  let assemblyFormat = "$value attr-dict";
  let hasVerifier = 1;
}

def Plan_LaunchOp : Plan_Op<"launch", [DeclareOpInterfaceMethods<SymbolUserOpInterface>]> {
  let summary = "Runs a kernel";
  let description = [{
    Each operand is a window, a size, or an argument that is a `graph.scalar`.
    `writes` lists those that the kernel writes. `fused` names the graph's ops
    that it computes, and `unfused` says why it did not take in others. With `host`
    it is a kernel for the CPU, whatever the plan's target.

    Constraints: three extents of the grid; an operand for each parameter; its
    windows are in the host's memory with `host`, and otherwise in the device's.
  }];
  let arguments = (ins FlatSymbolRefAttr:$kernel, Graph_SizesAttr:$grid,
    Variadic<AnyType>:$inputs, DenseI32ArrayAttr:$writes, StrArrayAttr:$fused,
    StrArrayAttr:$unfused, DefaultValuedAttr<I32Attr, "0">:$stream, UnitAttr:$host);
  let assemblyFormat = [{
    $kernel (`on` $stream^)? `grid` $grid `(` $inputs `)` `writes` $writes `fused` $fused
    `unfused` $unfused attr-dict (`:` `(` type($inputs)^ `)`)?
  }];
  let extraClassDeclaration = [{
    /// The window that an operand is; null for a scalar.
    WindowOp getWindow(unsigned operand);
    bool isWritten(unsigned operand);
  }];
  let hasVerifier = 1;
}

def Plan_StartOp : Plan_Op<"start", [AttrSizedOperandSegments]> {
  let summary = "Starts a collective, or a transfer between memories";
  let description = [{
    It is on stream 0. Until its `plan.finish`, no step may write its sources or
    touch its targets. An all-reduce's target may be its source. `peers` has the
    targets of a permute, or the other end of a send or a receive.

    ```mlir
    %flight = plan.start all_reduce over ["tp"] (%a) into (%b)
        : (!tile.view<?xf32>) -> !tile.view<?xf32>
    plan.finish %flight
    ```

    Constraints: windows of one dimension, with a stride of 1; a target for each
    source, but that a send has no targets and a receive no sources; one finish.
  }];
  let arguments = (ins Plan_Movement:$kind, StrArrayAttr:$over,
    Variadic<Tile_ViewType>:$sources, Variadic<Tile_ViewType>:$targets,
    DefaultValuedAttr<DenseI32ArrayAttr, "{}">:$peers,
    DefaultValuedStrAttr<StrAttr, "">:$cause);
  let results = (outs Plan_FlightType:$flight);
  let assemblyFormat = [{
    $kind `over` $over ` ` `(` $sources `)` `into` ` ` `(` $targets `)` (`with` $peers^)?
    (`because` $cause^)? attr-dict `:` functional-type($sources, $targets)
  }];
  let hasVerifier = 1;
}

def Plan_FinishOp : Plan_Op<"finish"> {
  let summary = "Holds the later steps of stream 0 until a flight has ended";
  let description = [{
    Constraints: its operand is a start.
  }];
  let arguments = (ins Plan_FlightType:$flight);
  let assemblyFormat = "$flight attr-dict";
  let extraClassDeclaration = [{
    StartOp getStart();
  }];
  let hasVerifier = 1;
}

def Plan_RecordOp : Plan_Op<"record"> {
  let summary = "Marks the end of the work that a stream has so far";
  let description = [{
    Stream 0 is the caller's. The others start after the caller's earlier work,
    and end before its later work.
  }];
  let arguments = (ins I32Attr:$stream);
  let results = (outs Plan_EventType:$event);
  let assemblyFormat = "`on` $stream attr-dict";
}

def Plan_WaitOp : Plan_Op<"wait"> {
  let summary = "Holds a stream's later work until an event";
  let arguments = (ins Plan_EventType:$event, I32Attr:$stream);
  let assemblyFormat = "$event `on` $stream attr-dict";
}

#endif // HEDDLE_PLAN_OPS_TD
