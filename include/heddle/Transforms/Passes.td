//===- Passes.td - Passes that every target shares ------------------------===//

#ifndef HEDDLE_TRANSFORMS_PASSES_TD
#define HEDDLE_TRANSFORMS_PASSES_TD

include "mlir/Pass/PassBase.td"

class Heddle_Pass<string name> : Pass<name, "::mlir::ModuleOp"> {
  let dependentDialects = [
    "::heddle::block::BlockDialect", "::heddle::simt::SimtDialect",
    "::mlir::arith::ArithDialect", "::mlir::math::MathDialect",
    "::mlir::scf::SCFDialect", "::mlir::LLVM::LLVMDialect"];
}

//===----------------------------------------------------------------------===//
// Tile IR
//===----------------------------------------------------------------------===//

def VerifyKernelPass : Heddle_Pass<"verify-kernel"> {
  let summary = "Refuses a module that is not one kernel in tile IR";
  let description = [{
    Op verifiers check each op alone. This pass checks what all later passes
    assume of the whole: the version, the signature, and that only the ops and
    types of the tile format occur.
  }];
}

def FormFmaPass : Heddle_Pass<"form-fma"> {
  let summary = "Fuses each product whose one use is an add or a subtract";
  let description = [{
    This is the only contraction. It runs first, on the program as written, so
    every target rounds in the same places.
  }];
}

def SimplifyPass : Heddle_Pass<"simplify"> {
  let summary = "Folds, and drops dead code and needless control flow";
  let description = [{
    This is `canonicalize` with the patterns of `tile`, `scf.for` and `scf.if`
    alone. Those of `arith` would merge two roundings into one, and LLVM does
    the rest of their work later.
  }];
}

def DescribeKernelPass : Heddle_Pass<"describe-kernel"> {
  let summary = "Records the kernel's name and parameters on its module";
  let description = [{
    For each parameter that is its name and type, and for a view its facts and
    whether it is written. The function gets a symbol that every assembler takes.
  }];
}

def ExpandRecordsPass : Heddle_Pass<"expand-records"> {
  let summary = "Turns `print` and `assert` into writes to a log";
  let description = [{
    The log is one more tensor argument. A call or a trap would make ptxas
    serialize every `wgmma`, and would poison the GPU's context.
  }];
}

def ExpandGridSyncPass : Heddle_Pass<"expand-grid-sync"> {
  let summary = "Gives a kernel with `grid_sync` its gate, and waits there with atomics";
  let description = [{
    The gate is one more argument, which counts arrivals and is never reset. A block
    adds one, and spins until the next multiple of the number of blocks.
  }];
  let options = [Option<"withAtomics", "with-atomics", "bool", "true",
    "Also expand the op; the CPU calls the runtime instead">];
}

def FoldTransposesPass : Heddle_Pass<"fold-transposes"> {
  let summary = "Moves transposes into the windows of loads and stores";
}

def ExpandTileOpsPass : Heddle_Pass<"expand-tile-ops"> {
  let summary = "Writes slices, joins, irregular reshapes and `accumulate` in simpler ops";
  let description = [{
    Rearrangements become `tile.take` and `accumulate` becomes `tile.atomic`,
    so a target lowers only those.
  }];
  let options = [Option<"keepMatrixSums", "keep-matrix-sums", "bool", "false",
    "Keep each accumulate that a copy engine might do">];
}

//===----------------------------------------------------------------------===//
// Narrow types
//===----------------------------------------------------------------------===//

def ExpandPackedPass : Heddle_Pass<"expand-packed"> {
  let summary = "Turns accesses to packed views into accesses to their carriers";
  let description = [{
    A window of whole carriers is loaded or stored as one tile. Other loads gather
    each element's carriers, and other stores merge their bits in atomically.
  }];
  let options = [Option<"unpacks", "unpacks", "bool", "false",
    "Take carriers apart with `block.unpack` where it can, so that they stay whole in registers">];
}

def DecodeDotsPass : Heddle_Pass<"decode-dots"> {
  let summary = "Decodes the operands of dots whose formats no instruction takes";
  let description = [{
    On a GPU they become `bf16`, which holds each of their values exactly. On the
    CPU, and with `nf4`, they become `f32`.
  }];
  let options = [Option<"target", "target", "std::string", "\"\"", "The GPU, if there is one">];
}

def OrientDotsPass : Heddle_Pass<"orient-dots"> {
  let summary = "Makes decoded weights a dot's left operand, and moves their scales to its sums";
  let description = [{
    Every matrix instruction can take its left operand from registers, so a dot
    whose right operand is the decoded one is transposed. A factor that is constant
    along K then goes to the sums, if they are fewer than the weights.
  }];
}

def PairHalvesPass : Heddle_Pass<"pair-halves"> {
  let summary = "Decodes and scales two 16-bit floats at a time, in per-thread IR";
  let description = [{
    Two codes that lie 16 bits apart in a word become two floats in one register
    with a shift, a logical operation and a subtraction or a product.
  }];
  let options = [Option<"bf16", "bf16", "bool", "true",
    "The target has arithmetic on pairs of bf16 as well as of f16">];
}

def ExpandCodesPass : Heddle_Pass<"expand-codes"> {
  let summary = "Writes `tile.decode` and `tile.encode` in arithmetic";
}

//===----------------------------------------------------------------------===//
// Math
//===----------------------------------------------------------------------===//

def ExpandMathPass : Heddle_Pass<"expand-math"> {
  let summary = "Writes math functions in arithmetic";
  let description = [{
    No math library is linked, so all targets run the same formulas. docs/math.md
    has their errors.
  }];
  let options = [Option<"nativeExp2", "native-exp2", "bool", "false",
    "Keep f32 exp2, and build on it">];
}

def ExpandFloatCastsPass : Heddle_Pass<"expand-float-casts"> {
  let summary = "Makes each cast to or from a 16-bit float round once";
  let description = [{
    Every cast goes through `f32`. A wider source is first rounded to odd, so that
    it never looks like a tie to the second step.
  }];
  let options = [Option<"nativeHalves", "native-halves", "bool", "false",
    "Keep casts between f32 and 16-bit floats">,
    Option<"nativeF16", "native-f16", "bool", "false",
    "Keep casts between f32 and f16">];
}

//===----------------------------------------------------------------------===//
// A GPU block's schedule
//===----------------------------------------------------------------------===//

def ChooseWarpsPass : Heddle_Pass<"choose-warps"> {
  let summary = "Binds the kernel to a GPU and picks its number of warps";
  let description = [{
    Unless the kernel states `tile.warps`, the number follows from the registers
    that its tiles need, and from its dots' instructions.
  }];
  let options = [Option<"target", "target", "std::string", "\"sm_90\"",
    "The GPU">];
}

def SplitDotsPass : Heddle_Pass<"split-dots"> {
  let summary = "Splits a dot along K when its operands overflow shared memory";
  let description = [{
    An operand that comes straight from a load is then loaded part by part.
  }];
}

def SelectDotsPass : Heddle_Pass<"select-dots"> {
  let summary = "Picks each dot's instruction from the target's table";
  let description = [{
    K is padded with zeros to the instruction's depth. Each future is awaited at
    once; `overlap-dots` relaxes that.
  }];
}

def PromoteSumsPass : Heddle_Pass<"promote-sums"> {
  let summary = "Has threads keep the sums that an instruction would truncate";
  let description = [{
    NVIDIA's FP8 instructions sum with fewer bits than `f32` has. Such a dot is
    marked `heddle.promoted`: its instructions start from zero at least every 128
    of K, and threads add their results to the accumulator. It is then no future.
    A dot of up to 128 that starts from zero stays as it is.
  }];
}

def FormRingsPass : Heddle_Pass<"form-rings"> {
  let summary = "Sends the loads that feed dots through rings in shared memory";
  let description = [{
    A load qualifies if a producer could issue it alone: the kernel never
    writes its tensor, and its address and control flow follow from scalars.
    The result is still one sequential program, in which each slot is filled
    just before it is awaited.
  }];
}

def AssignLayoutsPass : Heddle_Pass<"assign-layouts"> {
  let summary = "Gives each tile a layout, once";
  let description = [{
    Tiles that meet element by element share a layout. Dots choose first, then
    memory accesses, largest first, and each choice spreads through reductions,
    broadcasts and reshapes. A tile computed from coordinates alone is
    recomputed in each layout that wants it. Any disagreement that remains
    becomes a `layout.convert`.
  }];
}

def StageStoresPass : Heddle_Pass<"stage-stores"> {
  let summary = "Stores matrices from shared memory, by the copy engine if it can";
  let description = [{
    This is for `accumulate`, and for stores that would not coalesce. In a loop a
    tile leaves in parts, through two buffers, while the loop carries on.
  }];
}

def StageTilesPass : Heddle_Pass<"stage-tiles"> {
  let summary = "Makes each trip through shared memory explicit";
  let description = [{
    Dot operands, conversions that shuffles cannot do, reductions across warps,
    `take`, the old values of atomics and accesses that would not coalesce all
    get buffers.
  }];
}

def PrefetchGathersPass : Heddle_Pass<"prefetch-gathers"> {
  let summary = "Reads the rows that a loop's dot takes an iteration ahead";
  let description = [{
    A ring holds only windows. A gather of whole rows waits in registers instead,
    while the iteration before it multiplies.
  }];
}

def AllocateSharedPass : Heddle_Pass<"allocate-shared"> {
  let summary = "Places buffers and rings in shared memory, and picks the stages";
  let description = [{
    Each takes the first gap that is large enough among those that are live with it.
    Barriers come last, as their memory is never reused.
  }];
}

def PrefetchRingsPass : Heddle_Pass<"prefetch-rings"> {
  let summary = "Has the warps of a loop fill its rings ahead, without a producer";
  let description = [{
    Each iteration starts the copies of a later one. They go straight to shared
    memory if they can, and otherwise wait in registers until the iteration ends.
    A loop that only multiplies is split in two, so that the first part checks no
    bound that moves. There, two groups of warps may take turns.
  }];
}

def SkewDotsPass : Heddle_Pass<"skew-dots"> {
  let summary = "Runs a loop's last dot beside the next iteration's arithmetic";
  let description = [{
    In a loop of the form dot, arithmetic, dot, such as attention's, the second
    dot moves into the next iteration, behind the first. The tensor cores then
    work on it while the threads do the arithmetic. Two groups of warps also take
    turns at issuing the pair.
  }];
}

def OverlapDotsPass : Heddle_Pass<"overlap-dots"> {
  let summary = "Keeps each dot in flight until its first use";
  let description = [{
    A dot that only feeds its own next iteration stays in flight across the back
    edge.
  }];
}

def InsertBarriersPass : Heddle_Pass<"insert-barriers"> {
  let summary = "Keeps a block's accesses in program order";
  let description = [{
    A barrier goes before each access to shared or global memory that conflicts
    with one since the last barrier, and around ordered atomics.
  }];
}

def FlattenGridPass : Heddle_Pass<"flatten-grid"> {
  let summary = "Derives block coordinates from one flat index";
  let description = [{
    Where blocks reuse loads along both of the first two axes, they are walked
    in bands, so that those running together share their operands in L2, and each
    chiplet gets a run of its own. A persistent kernel gets a loop over that index.
  }];
}

def SpecializeWarpsPass : Heddle_Pass<"specialize-warps"> {
  let summary = "Moves the filling of rings to a producer";
  let description = [{
    The producer repeats the scalar code and the control flow that its copies
    depend on.
  }];
}

#endif // HEDDLE_TRANSFORMS_PASSES_TD
