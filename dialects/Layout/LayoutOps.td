//===- LayoutOps.td - The layout dialect ----------------------------------===//

#ifndef HEDDLE_LAYOUT_OPS_TD
#define HEDDLE_LAYOUT_OPS_TD

include "mlir/IR/AttrTypeBase.td"
include "mlir/IR/OpBase.td"
include "mlir/IR/TensorEncoding.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

def Layout_Dialect : Dialect {
  let name = "layout";
  let cppNamespace = "::heddle::layout";
  let summary = "Which thread, or which offset, holds each element of a tile";
  let description = [{
    One attribute describes every layout, in registers and in shared memory, and one
    op moves a tile between two. docs/internals/layouts.md explains the algebra.
  }];
  let useDefaultAttributePrinterParser = 1;
}

def Layout_LinearAttr : AttrDef<Layout_Dialect, "Linear",
    [DeclareAttrInterfaceMethods<VerifiableTensorEncoding>]> {
  let mnemonic = "linear";
  let summary = "a linear map over GF(2) from hardware to tile coordinates";
  let description = [{
    Each list gives the coordinates that one bit of a lane, a warp or an offset
    contributes; the contributions of the set bits are xor-ed together.

    ```mlir
    #layout.linear<16x8, lanes = [[0, 2], [0, 4], [1, 0], [2, 0], [4, 0]], warps = []>
    #layout.linear<2x4, offsets = [[0, 1], [0, 2], [1, 1]]>
    ```

    As a tensor's encoding it has lanes and warps, and each thread keeps the
    remaining bits in registers. For shared memory it has offsets. The extents
    are powers of two; what lies beyond the tile's own shape is padding.

    Constraints: at most 2^30 elements. An entry of `lanes` or `warps` is zero
    or a single bit that no other entry has. `offsets` is one to one.
  }];
  let parameters = (ins
    AttrParameter<"Layout", "", "const Layout &">:$layout);
  let hasCustomAssemblyFormat = 1;
  let genVerifyDecl = 1;
}

def Layout_Distributed : Type<And<[AnyStaticShapeTensor.predicate,
    CPred<"::heddle::layout::hasLayout($_self)">]>,
  "tile with a layout", "::mlir::RankedTensorType">;

def Layout_ConvertOp : Op<Layout_Dialect, "convert", [Pure,
    AllShapesMatch<["source", "result"]>,
    AllElementTypesMatch<["source", "result"]>]> {
  let summary = "The same tile in another layout";
  let description = [{
    Constraints: equal shapes and element types.
  }];
  let arguments = (ins Layout_Distributed:$source);
  let results = (outs Layout_Distributed:$result);
  let assemblyFormat = "$source attr-dict `:` type($source) `->` type($result)";
  let hasFolder = 1;
}

#endif // HEDDLE_LAYOUT_OPS_TD
