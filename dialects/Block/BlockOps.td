//===- BlockOps.td - What the warps of a GPU block do together ------------===//

#ifndef HEDDLE_BLOCK_OPS_TD
#define HEDDLE_BLOCK_OPS_TD

include "Block/BlockEnums.td"
include "Tile/TileBase.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

def Block_Dialect : Dialect {
  let name = "block";
  let cppNamespace = "::heddle::block";
  let summary = "Shared memory, rings and barriers: a GPU block's schedule";
  let description = [{
    Its ops stand among those of `tile`, whose tensors by then have layouts. A
    buffer is a tile in shared memory. A ring is a queue of buffers, which a
    producer fills while its consumers work on earlier slots.
    docs/internals/schedules.md has an example.
  }];
  let dependentDialects = ["::heddle::layout::LayoutDialect",
                           "::heddle::tile::TileDialect"];
  let useDefaultTypePrinterParser = 1;
}

def Block_BufferType : TypeDef<Block_Dialect, "Buffer"> {
  let mnemonic = "buffer";
  let summary = "a tile in shared memory";
  let description = [{
    Constraints: the layout has offsets, and covers the tile.
  }];
  let parameters = (ins "::mlir::RankedTensorType":$tile,
    "::heddle::layout::LinearAttr":$encoding);
  let assemblyFormat = "`<` $tile `,` qualified($encoding) `>`";
  let genVerifyDecl = 1;
  let extraClassDeclaration = [{
    /// A buffer for the shape and elements of `tile`.
    static BufferType get(::mlir::Type tile, const layout::Layout &layout);

    const layout::Layout &getLayout() const { return getEncoding().getLayout(); }
    ::llvm::ArrayRef<int64_t> getShape() const { return getTile().getShape(); }
    ::mlir::Type getElementType() const { return getTile().getElementType(); }
    int64_t getBytes() const;

    /// Of a matrix in panels: the dimension that is contiguous, and how many
    /// elements of it lie in one panel.
    unsigned getInnerDim() const;
    unsigned getPanelWidth() const;

    /// The same bytes, as the transposed matrix.
    BufferType transpose() const;
  }];
}

def Block_RingType : TypeDef<Block_Dialect, "Ring"> {
  let mnemonic = "ring";
  let summary = "a queue of slots, each of which holds these buffers";
  let parameters = (ins ArrayRefParameter<"BufferType">:$buffers);
  let assemblyFormat = "`<` qualified($buffers) `>`";
  let extraClassDeclaration = [{
    /// Where buffer `index` starts in a slot.
    int64_t getOffset(unsigned index) const;
    int64_t getSlotBytes() const { return getOffset(getBuffers().size()); }
  }];
}

class Block_Op<string mnemonic, list<Trait> traits = []>
    : Op<Block_Dialect, mnemonic, traits>;

//===----------------------------------------------------------------------===//
// Buffers
//===----------------------------------------------------------------------===//

def Block_WriteOp : Block_Op<"write"> {
  let summary = "Puts a tile in a new buffer";
  let description = [{
    Of the threads that hold an element, the first writes it. `offset` is the
    buffer's place in shared memory, once it has one. Writes that name the same
    `staging` buffer share a place, which nothing else ever takes.

    Constraints: equal shapes and element types.
  }];
  let arguments = (ins Tile_Tile:$source, OptionalAttr<I32Attr>:$offset,
    OptionalAttr<I32Attr>:$staging);
  let results = (outs Block_BufferType:$result);
  let assemblyFormat = [{
    $source (`at` $offset^)? (`staging` $staging^)? attr-dict `:` type($source) `->`
    qualified(type($result))
  }];
  let hasVerifier = 1;
}

def Block_ReadOp : Block_Op<"read"> {
  let summary = "The tile in a buffer";
  let description = [{
    Constraints: equal shapes and element types.
  }];
  let arguments = (ins Block_BufferType:$source);
  let results = (outs Tile_Tile:$result);
  let assemblyFormat = "$source attr-dict `:` qualified(type($source)) `->` type($result)";
  let hasVerifier = 1;
}

def Block_TakeOp : Block_Op<"take"> {
  let summary = "`tile.take` from a buffer";
  let description = [{
    Constraints: those of `tile.take`.
  }];
  let arguments = (ins Block_BufferType:$source, Variadic<Tile_Tile>:$indices);
  let results = (outs Tile_Tile:$result);
  let assemblyFormat = [{
    $source `[` $indices `:` type($indices) `]` attr-dict `:`
    qualified(type($source)) `->` type($result)
  }];
  let hasVerifier = 1;
}

def Block_CopyOutOp : Block_Op<"copy_out"> {
  let summary = "`tile.store` from a buffer";
  let description = [{
    With `engine` the target's copy engine does it. With `threads` the threads
    do. With both, the engine takes the windows that it can, decided at run time.
    With `add` it is `tile.accumulate`. The engine is still reading the buffer
    afterwards, until a `block.drain`.

    Constraints: those of `tile.load`, and at least one of the two.
  }];
  let arguments = (ins Block_BufferType:$buffer, Tile_ViewType:$view,
    Variadic<I64>:$offsets, DenseI32ArrayAttr:$dims, UnitAttr:$engine,
    UnitAttr:$threads, UnitAttr:$add);
  let assemblyFormat = [{
    $buffer `,` $view `[` $offsets `]` `along` $dims (`add` $add^)? (`engine` $engine^)?
    (`threads` $threads^)? attr-dict `:` qualified(type($buffer)) `->`
    qualified(type($view))
  }];
  let hasVerifier = 1;
}

def Block_DrainOp : Block_Op<"drain"> {
  let summary = "Waits until the engine reads only the last `pending` outgoing buffers";
  let description = [{
    Only the thread that started the copies waits; a barrier tells the others.
  }];
  let arguments = (ins I32Attr:$pending);
  let assemblyFormat = "`pending` $pending attr-dict";
}

def Block_TurnOp : Block_Op<"turn"> {
  let summary = "Two groups of warps take turns at the tensor cores";
  let description = [{
    `open` gives the first turn to the first group, and `close` takes the last
    one back. In between, each group alternates `take` and `pass`.
  }];
  let arguments = (ins Block_TurnKind:$kind);
  let assemblyFormat = "$kind attr-dict";
}

def Block_BarrierOp : Block_Op<"barrier"> {
  let summary = "Waits for all warps but the producer's, and orders their accesses";
  let assemblyFormat = "attr-dict";
}

//===----------------------------------------------------------------------===//
// Rings
//===----------------------------------------------------------------------===//

def Block_RingOp : Block_Op<"ring"> {
  let summary = "Makes an empty ring";
  let description = [{
    Each stage of the pipeline takes `per_stage` slots; a ring that no loop
    uses has 0, and one slot. Allocation sets `slots`, `offset` and `barriers`.
  }];
  let arguments = (ins I32Attr:$per_stage, OptionalAttr<I32Attr>:$slots,
    OptionalAttr<I32Attr>:$offset, OptionalAttr<I32Attr>:$barriers);
  let results = (outs Block_RingType:$result);
  let assemblyFormat = [{
    `per_stage` $per_stage (`slots` $slots^)? (`at` $offset^)?
    (`barriers` $barriers^)? attr-dict `:` qualified(type($result))
  }];
}

class Block_NextSlotOp<string mnemonic> : Block_Op<mnemonic> {
  let arguments = (ins Block_RingType:$ring);
  let results = (outs I32:$slot);
  let assemblyFormat = "$ring attr-dict `:` qualified(type($ring))";
}

class Block_PassSlotOp<string mnemonic> : Block_Op<mnemonic> {
  let arguments = (ins Block_RingType:$ring, I32:$slot);
  let assemblyFormat = "$ring `[` $slot `]` attr-dict `:` qualified(type($ring))";
}

def Block_AcquireOp : Block_NextSlotOp<"acquire"> {
  let summary = "Producer: waits until the next slot is empty";
}
def Block_CommitOp : Block_PassSlotOp<"commit"> {
  let summary = "Producer: the slot is full once its copies have landed";
}
def Block_WaitOp : Block_NextSlotOp<"wait"> {
  let summary = "Consumer: waits until the next slot is full";
}
def Block_ReleaseOp : Block_PassSlotOp<"release"> {
  let summary = "Consumer: gives a slot back, unless its number is negative";
}

def Block_CopyInOp : Block_Op<"copy_in", [AttrSizedOperandSegments]> {
  let summary = "`tile.load` into buffer `index` of an acquired slot";
  let description = [{
    Where the target has no copy engine, `engine` stands for its direct copies,
    which threads start and `block.land` waits for.

    Constraints: those of `block.copy_out`; the ring has that buffer.
  }];
  let arguments = (ins Block_RingType:$ring, I32:$slot, I32Attr:$index,
    Tile_ViewType:$view, Variadic<I64>:$offsets, Optional<Tile_Scalar>:$fill,
    DenseI32ArrayAttr:$dims, UnitAttr:$engine, UnitAttr:$threads);
  let assemblyFormat = [{
    $view `[` $offsets `]` `along` $dims (`fill` $fill^ `:` type($fill))? `to`
    $ring `[` $slot `,` $index `]` (`engine` $engine^)? (`threads` $threads^)?
    attr-dict `:` qualified(type($view)) `->` qualified(type($ring))
  }];
  let hasVerifier = 1;
  let extraClassDeclaration = [{
    BufferType getBufferType() {
      return getRing().getType().getBuffers()[getIndex()];
    }
  }];
}

def Block_PutOp : Block_Op<"put"> {
  let summary = "Writes a tile to buffer `index` of a slot";
  let description = [{
    Constraints: the ring has that buffer, of the tile's shape and element type.
  }];
  let arguments = (ins Tile_Tile:$source, Block_RingType:$ring, I32:$slot, I32Attr:$index);
  let assemblyFormat = [{
    $source `to` $ring `[` $slot `,` $index `]` attr-dict `:` type($source) `->`
    qualified(type($ring))
  }];
  let hasVerifier = 1;
}

def Block_LandOp : Block_Op<"land"> {
  let summary = "Waits until only the thread's last `pending` commits are under way";
  let description = [{
    This is for rings that the multiplying warps fill themselves. A barrier then
    tells the other threads.
  }];
  let arguments = (ins I32Attr:$pending);
  let assemblyFormat = "`pending` $pending attr-dict";
}

def Block_SlotOp : Block_Op<"slot", [Pure]> {
  let summary = "Buffer `index` of a slot";
  let description = [{
    Constraints: the ring has that buffer, of the result's type or its transpose.
  }];
  let arguments = (ins Block_RingType:$ring, I32:$slot, I32Attr:$index);
  let results = (outs Block_BufferType:$result);
  let assemblyFormat = [{
    $ring `[` $slot `,` $index `]` attr-dict `:` qualified(type($ring)) `->`
    qualified(type($result))
  }];
  let hasVerifier = 1;
}

def Block_RolesOp : Block_Op<"roles", [NoTerminator, SingleBlock]> {
  let summary = "Runs a producer beside the block's other warps";
  let description = [{
    One more group of warps is launched, of which `threads` threads run
    `producer`. It shares nothing but rings with `consumer`.
  }];
  let arguments = (ins I32Attr:$threads);
  let regions = (region SizedRegion<1>:$producer, SizedRegion<1>:$consumer);
  let assemblyFormat = [{
    `producer` `threads` $threads $producer `consumer` $consumer attr-dict
  }];
}

//===----------------------------------------------------------------------===//
// Combining elements
//===----------------------------------------------------------------------===//

def Block_Operand : AnyTypeOf<[Tile_Tile, Block_BufferType]>;

def Block_DotOp : Block_Op<"dot", [AllTypesMatch<["acc", "result"]>]> {
  let summary = "`tile.dot` with its instruction chosen";
  let description = [{
    `instruction` names a row of the target's table of matrix instructions.
    If a group of warps issues that, the result is a future, which only
    `block.await`, a loop's back edge or another dot's accumulator may take.
    Without an instruction, threads multiply.

    Constraints: shapes are MxK, KxN and MxN.
  }];
  let arguments = (ins Block_Operand:$lhs, Block_Operand:$rhs, Tile_Tile:$acc,
    OptionalAttr<StrAttr>:$instruction, UnitAttr:$lhs_unsigned,
    UnitAttr:$rhs_unsigned);
  let results = (outs Tile_Tile:$result);
  let assemblyFormat = [{
    $lhs `,` $rhs `,` $acc (`with` $instruction^)? attr-dict `:` type($lhs) `,`
    type($rhs) `->` type($result)
  }];
  let hasVerifier = 1;
}

def Block_AwaitOp : Block_Op<"await",
    [RangedTypesMatchWith<"results match futures", "futures", "results", "$_self">]> {
  let summary = "Waits until only the last `pending` dots are in flight";
  let arguments = (ins I32Attr:$pending, Variadic<Tile_Tile>:$futures);
  let results = (outs Variadic<Tile_Tile>:$results);
  let assemblyFormat = "`pending` $pending attr-dict (`,` $futures^ `:` type($futures))?";
}

def Block_UnpackOp : Block_Op<"unpack", [Pure]> {
  let summary = "The fields of `bits` bits in a tile of words";
  let description = [{
    Along `axis`, the fields of `source` are numbered from the low bits of its
    first word on. Bit `i` of an element's coordinate is bit `order[i]` of its
    field's number; higher bits stay where they are. A thread holds the words of
    its own elements.

    Constraints: `bits` is 1, 2, 4 or 8; the result holds all the fields, as `i8`.
  }];
  let arguments = (ins Tile_Tile:$source, I32Attr:$axis, I32Attr:$bits,
    DenseI32ArrayAttr:$order);
  let results = (outs Tile_Tile:$result);
  let assemblyFormat = [{
    $source `along` $axis `bits` $bits `order` $order attr-dict `:` type($source)
    `->` type($result)
  }];
  let extraClassDeclaration = [{
    /// Map a point of the result in `space` to its word's point in
    /// `getWordSpace(space)`, and to its field's lowest bit in that word.
    ::heddle::layout::BitMatrix getWords(const ::heddle::layout::Space &space);
    ::heddle::layout::BitMatrix getShifts(const ::heddle::layout::Space &space);
    ::heddle::layout::Space getWordSpace(const ::heddle::layout::Space &space);
  }];
  let hasVerifier = 1;
}

def Block_PartOp : Block_Op<"part", [Pure]> {
  let summary = "The registers of a tile that hold one part of it";
  let description = [{
    The part starts at `offset` on `axis`. Its threads are those of the source.

    Constraints: the part lies inside the source, and is whole on other axes.
  }];
  let arguments = (ins Tile_Tile:$source, I32Attr:$axis, I32Attr:$offset);
  let results = (outs Tile_Tile:$result);
  let assemblyFormat = [{
    $source `at` $offset `along` $axis attr-dict `:` type($source) `->` type($result)
  }];
  let hasVerifier = 1;
}

def Block_JoinOp : Block_Op<"join", [Pure]> {
  let summary = "The tile of which these are the `block.part`s, in order";
  let description = [{
    Constraints: their extents on `axis` add up to the result's, and they are
    whole on other axes.
  }];
  let arguments = (ins Variadic<Tile_Tile>:$parts, I32Attr:$axis);
  let results = (outs Tile_Tile:$result);
  let assemblyFormat = "$parts `along` $axis attr-dict `:` type($parts) `->` type($result)";
  let hasVerifier = 1;
}

def Block_ExchangeOp : Block_Op<"exchange", [Pure, AllTypesMatch<["source", "result"]>]> {
  let summary = "Each element's partner within its warp";
  let description = [{
    The partner's coordinates are the element's, xor `masks`. One that is outside
    the tile gives zero.

    Constraints: one mask per dimension.
  }];
  let arguments = (ins Tile_Tile:$source, DenseI32ArrayAttr:$masks);
  let results = (outs Tile_Tile:$result);
  let assemblyFormat = "$source `xor` $masks attr-dict `:` type($source)";
  let hasVerifier = 1;
}

def Block_WarpReduceOp : Block_Op<"warp_reduce", [Pure]> {
  let summary = "Combines the elements along an axis that each warp holds";
  let description = [{
    On `axis` the result has one element for each warp along it.

    Constraints: the other extents are the source's.
  }];
  let arguments = (ins Tile_Combiner:$kind, Tile_Tile:$source, I32Attr:$axis);
  let results = (outs Tile_Tile:$result);
  let assemblyFormat = [{
    $kind $source `along` $axis attr-dict `:` type($source) `->` type($result)
  }];
  let hasVerifier = 1;
}

#endif // HEDDLE_BLOCK_OPS_TD
