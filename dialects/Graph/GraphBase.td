//===- GraphBase.td - The graph dialect, its type and attributes ----------===//

#ifndef HEDDLE_GRAPH_BASE_TD
#define HEDDLE_GRAPH_BASE_TD

include "mlir/IR/AttrTypeBase.td"
include "mlir/IR/EnumAttr.td"
include "mlir/IR/OpBase.td"

def Graph_Dialect : Dialect {
  let name = "graph";
  let cppNamespace = "::heddle::graph";
  let summary = "Functions of whole tensors, free of any target";
  let description = [{
    A graph is a module that carries `graph.version`. It holds one `func.func`
    of one block, and a named module for each kernel that the function calls.

    Tensors are immutable values. Their extents are *sizes*: sums of products of
    integers, the symbols `s0`, `s1` ..., `floordiv(size, size)` and
    `clamp(size, limit)`, which is `max(0, min(size, limit))`. A symbol is
    never negative. The function's `graph.symbols` has a typical value for each,
    which guides the choice of tiles, and of facts that are checked at run time.
    If one of the sizes in its `graph.conditions` is negative, a run is refused,
    with the text that `graph.reasons` has for it.

    | On | Attribute | Says |
    |---|---|---|
    | Both | `graph.name` | What errors and the C API call it |
    | Both | `graph.dtype` | Its type's name in Python, which tells signedness |
    | Both | `graph.strides` | Its strides in elements; without it, row-major |
    | An argument | `graph.unaligned` | It need not start on 16 bytes |
    | An argument | `graph.scalar` | It is an `i64`, `f64` or `i1` of rank 0, passed by value |
    | A scalar argument | `graph.symbol` | Its value is that of this symbol |
    | An argument | `graph.constant` | A saved bundle holds its value |
    | An argument | `graph.donated` | The plan may overwrite it once it is dead |
    | A result | `graph.updates` | It is written over this argument, and not returned |

    Each symbol is, alone, an extent, a stride or the value of some argument.
    Results share no memory with each other or with arguments, and nor does an
    argument that is updated.
  }];
  let dependentDialects = ["::heddle::tile::TileDialect"];
  let hasRegionArgAttrVerify = 1;
  let hasRegionResultAttrVerify = 1;
  let hasOperationAttrVerify = 1;
  let useDefaultAttributePrinterParser = 1;
  let useDefaultTypePrinterParser = 1;
}

def Graph_SizesParameter : AttrOrTypeParameter<"::heddle::graph::Sizes", "sizes"> {
  let cppAccessorType = "::llvm::ArrayRef<::heddle::graph::Size>";
}

def Graph_TensorType : TypeDef<Graph_Dialect, "Tensor"> {
  let mnemonic = "tensor";
  let summary = "a whole tensor";
  let description = [{
    `!graph.tensor<s0 x 2 * s1 + 1 x 768 x bf16>` has three dimensions. The
    elements are the scalars of the tile dialect, and the rank is at most 16.
  }];
  let parameters = (ins Graph_SizesParameter:$shape, "::mlir::Type":$elementType);
  let builders = [TypeBuilderWithInferredContext<
    (ins "::llvm::ArrayRef<Size>":$shape, "::mlir::Type":$elementType),
    [{ return $_get(elementType.getContext(), Sizes(shape), elementType); }]>];
  let extraClassDeclaration = [{
    unsigned getRank() const { return getShape().size(); }
    Size getNumElements() const { return product(getShape()); }
  }];
  let hasCustomAssemblyFormat = 1;
  let genVerifyDecl = 1;
}

def Graph_SizesAttr : AttrDef<Graph_Dialect, "Sizes"> {
  let mnemonic = "sizes";
  let summary = "a list of sizes, such as `[s0 * 768, 1]`";
  let parameters = (ins Graph_SizesParameter:$values);
  let returnType = "::llvm::ArrayRef<::heddle::graph::Size>";
  let convertFromStorage = "$_self.getValues()";
  let constBuilderCall =
    "::heddle::graph::SizesAttr::get($_builder.getContext(), ::heddle::graph::Sizes($0))";
  let hasCustomAssemblyFormat = 1;
}

// As those of `tile`, and `set`, which keeps the new element.
def Graph_Combiner : I32EnumAttr<"Combiner", "how two elements combine", [
    I32EnumAttrCase<"Add", 0, "add">,
    I32EnumAttrCase<"Max", 1, "max">,
    I32EnumAttrCase<"Min", 2, "min">,
    I32EnumAttrCase<"UMax", 3, "umax">,
    I32EnumAttrCase<"UMin", 4, "umin">,
    I32EnumAttrCase<"Set", 5, "set">]> {
  let cppNamespace = "::heddle::graph";
}

#endif // HEDDLE_GRAPH_BASE_TD
