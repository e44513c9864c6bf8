//===- WriteLoops.cpp - The kernels that fusion generates -----------------===//

#include "KernelWriter.h"
#include "Tiling.h"

using namespace mlir;
using namespace heddle;
using namespace heddle::fusion;

static_assert(static_cast<int>(graph::Combiner::UMin) ==
              static_cast<int>(tile::Combiner::UMin));

static tile::Combiner getCombiner(const Term &term) {
  auto reduce = dyn_cast<graph::ReduceOp>(term.op);
  return reduce ? static_cast<tile::Combiner>(reduce.getKind())
                : tile::Combiner::Add;
}

namespace {
class LoopWriter {
public:
  using Values = Emitter::Values;

  LoopWriter(KernelWriter &w, const Formula &nest, Tiling chosen,
             Typical typical)
      : w(w), nest(nest), tiling(std::move(chosen)), typical(typical),
        frame(nest), reduced(nest.getLoops(Role::Reduced)) {
    for (unsigned loop : tiling.loops) {
      frame.loops.push_back(loop);
      frame.shape.push_back(tiling.extents[loop]);
    }
  }

  void writeMaps() {
    placeBlock(llvm::to_vector(llvm::reverse(tiling.loops)));
    storeAll(frame, [](unsigned) { return true; });
  }

  /// Each stage of reductions takes a pass over the reduced loops, and computes
  /// its operands again.
  void writeReduction() {
    placeBlock(llvm::to_vector(llvm::reverse(tiling.loops)));
    SmallVector<unsigned> stages = nest.getStages();
    SmallVector<bool> isUnreduced = nest.findUnreduced();
    // Whole rows are stored in the last pass, after all loads of what they
    // replace.
    unsigned passes = 0;
    for (auto [index, term] : llvm::enumerate(nest.terms))
      if (term.reduces() || (term.writes() && isUnreduced[index]))
        passes = std::max(passes, stages[index] + term.writes());
    for (unsigned pass : llvm::seq(passes)) {
      SmallVector<unsigned> sums;
      for (auto [index, term] : llvm::enumerate(nest.terms))
        if (term.reduces() && stages[index] == pass + 1)
          sums.push_back(index);
        else if (!term.writes() && !isUnreduced[index] && stages[index] <= pass)
          w.evaluate(frame, index);
      writePass(sums, [&](unsigned store) {
        return pass + 1 == passes && isUnreduced[store];
      });
    }
    storeAll(frame, [&](unsigned store) { return !isUnreduced[store]; });
  }

  void writeContraction() {
    placeBlock({tiling.loops[0], tiling.loops[1]});
    unsigned index = llvm::find_if(nest.terms, std::mem_fn(&Term::reduces)) -
                     nest.terms.begin();
    const Term &dot = nest.terms[index];
    Frame whole = frame;
    frame = select(whole, 0, 1);
    Value sum = w.constant(RankedTensorType::get(frame.shape, dot.element), 0);
    frame.values[index] =
        sweep(whole, reduced, sum, [&](Frame &step, ValueRange sums) {
          Values factors;
          for (auto [operand, side] :
               llvm::zip(dot.operands,
                         std::array{select(step, 0, 2), select(step, 2, 1)})) {
            Frame own = side;
            Value factor = w.evaluate(own, operand);
            // A load gives zeros past the end of K, but what is made of them
            // need not.
            const Term &term = nest.terms[operand];
            if (term.kind != Term::Load ||
                !term.access->steps[step.loops[2]].moves())
              factor = w.mask(w.findInside(own, step.loops[2]), factor,
                              w.constant(term.element, 0));
            factors.push_back(w.broadcast(factor, own.shape));
          }
          auto product = tile::DotOp::create(
              w, sum.getType(), ValueRange{factors[0], factors[1], sums[0]});
          product.setTf32(cast<graph::ContractOp>(dot.op).getTf32() &&
                          getElementTypeOrSelf(factors[0]).isF32());
          return Values{product};
        })[0];
    storeAll(frame, [](unsigned) { return true; });
  }

  /// Reduced loops are those that must run in order.
  void writeScatter() {
    placeBlock(llvm::to_vector(llvm::reverse(tiling.loops)));
    const Term &term = nest.terms.back();
    auto op = cast<graph::ScatterOp>(term.op);
    Value view = w.getView(term.buffer, term.window, /*writes=*/true);
    sweep(frame, reduced, {}, [&](Frame &step, ValueRange) {
      Values operands;
      for (unsigned operand : term.operands)
        operands.push_back(w.broadcast(w.evaluate(step, operand), step.shape));
      Value value = w.toMemory(operands[0]),
            inside = w.findInside(step, step.loops);
      inside = inside ? w.broadcast(inside, step.shape) : inside;
      ValueRange indices = ValueRange(operands).drop_front();
      if (op.getKind() != graph::Combiner::Set && reduced.empty() &&
          !isInOrder) {
        tile::AtomicOp::create(
            w, value.getType(), static_cast<tile::AtomicKind>(op.getKind()),
            tile::MemoryOrder::Relaxed, view, indices, value, Value(), inside);
        return Values();
      }
      if (op.getKind() != graph::Combiner::Set)
        value = combine(static_cast<tile::Combiner>(op.getKind()),
                        tile::GatherOp::create(w, value.getType(), view,
                                               indices, inside, Value()),
                        value);
      tile::ScatterOp::create(w, view, indices, value, inside);
      return Values();
    });
  }

  /// No two blocks, and no two elements of a tile, scatter to one place.
  bool isInOrder = false;

private:
  static Frame select(const Frame &from, unsigned rows, unsigned columns) {
    Frame result = from;
    result.loops = {from.loops[rows], from.loops[columns]};
    result.shape = {from.shape[rows], from.shape[columns]};
    return result;
  }

  Value combine(tile::Combiner kind, Value lhs, Value rhs) {
    if (!tile::isHalf(getElementTypeOrSelf(lhs)))
      return w.combine(kind, lhs, rhs);
    Value wide = w.combine(kind, w.widen(lhs, w.getF32Type(), false),
                           w.widen(rhs, w.getF32Type(), false));
    return arith::TruncFOp::create(w, lhs.getType(), wide);
  }

  Size countSteps(unsigned loop) const {
    return nest.loops[loop].extent.ceilDiv(tiling.extents[loop]);
  }

  /// Deals the loops that are not reduced out to the grid's axes: two of
  /// `first` get one each, and the rest share the last.
  void placeBlock(SmallVector<unsigned> first) {
    for (unsigned loop :
         llvm::reverse(llvm::seq<unsigned>(nest.loops.size()))) {
      frame.starts[loop] = w.i64(0);
      if (!llvm::is_contained(first, loop))
        first.push_back(loop);
    }
    llvm::erase_if(first, [&](unsigned loop) {
      return nest.loops[loop].role == Role::Reduced ||
             (countSteps(loop) == 1 && !nest.has(Term::Dot));
    });
    Value rest;
    for (auto [order, loop] : llvm::enumerate(first)) {
      unsigned axis = std::min<unsigned>(order, 2);
      w.grid[axis] = w.grid[axis] * countSteps(loop);
      if (order <= 2)
        rest = tile::BlockIdOp::create(w, w.getI64Type(), axis);
      Value step = rest;
      if (order >= 2 && loop != first.back()) {
        Value steps = w.getSize(countSteps(loop));
        step = w.urem(rest, steps);
        rest = w.udiv(rest, steps);
      }
      frame.starts[loop] = w.mul(step, tiling.extents[loop]);
    }
  }

  /// Loops over the tiles of `loops`, or over this block's part of them.
  Values sweep(Frame &outer, ArrayRef<unsigned> loops, ValueRange initial,
               function_ref<Values(Frame &, ValueRange)> body) {
    if (loops.empty() || tiling.isWhole)
      return body(outer, initial);
    unsigned loop = loops.front();
    int64_t size = tiling.extents[loop];
    const Size &extent = nest.loops[loop].extent;
    Value lower = w.i64(0);
    Value upper =
        countSteps(loop) == 1 ? w.getKnownSize(extent) : w.getSize(extent);
    unsigned longest =
        *llvm::max_element(reduced, [&](unsigned lhs, unsigned rhs) {
          return typical(countSteps(lhs)) < typical(countSteps(rhs));
        });
    if (nest.loops[0].role == Role::Part && loop == longest) {
      Value span = w.mul(
          w.getSize(countSteps(loop).ceilDiv(nest.loops[0].extent)), size);
      lower = w.mul(outer.starts[0], span);
      upper = w.smin(w.add(lower, span), upper);
    }
    return w.loop(lower, upper, size, initial,
                  [&](Value start, ValueRange carried) {
                    Frame inner = outer;
                    inner.starts[loop] = start;
                    return sweep(inner, loops.drop_front(), carried, body);
                  });
  }

  /// Each element of the tile keeps a result of its own, and they meet only at
  /// the end.
  void writePass(ArrayRef<unsigned> sums,
                 function_ref<bool(unsigned)> isStored) {
    SmallVector<unsigned> dims;
    for (auto [dim, loop] : llvm::enumerate(frame.loops))
      if (llvm::is_contained(reduced, loop))
        dims.push_back(dim);
    auto identity = [&](unsigned sum) {
      return w.identity(getCombiner(nest.terms[sum]), nest.terms[sum].element);
    };
    Values initial;
    for (unsigned sum : sums) {
      // A sum of nothing is +0, though the identity is -0.
      bool adds = getCombiner(nest.terms[sum]) == tile::Combiner::Add;
      initial.push_back(w.broadcast(
          adds ? w.constant(nest.terms[sum].element, 0) : identity(sum),
          frame.shape));
    }
    Values totals =
        sweep(frame, reduced, initial, [&](Frame &step, ValueRange carried) {
          Value inside =
              sums.empty()
                  ? Value()
                  : w.findInside(step, SmallVector<int32_t>(ArrayRef(reduced)));
          Values next;
          for (auto [sum, total] : llvm::zip(sums, carried)) {
            const Term &term = nest.terms[sum];
            Value value =
                w.broadcast(w.mask(inside, w.evaluate(step, term.operands[0]),
                                   identity(sum)),
                            step.shape);
            next.push_back(tiling.isWhole
                               ? value
                               : w.combine(getCombiner(term), total, value));
          }
          storeAll(step, isStored);
          return next;
        });
    for (auto [sum, total] : llvm::zip(sums, totals))
      frame.values[sum] = w.reduce(getCombiner(nest.terms[sum]), total, dims);
  }

  void storeAll(Frame &at, function_ref<bool(unsigned)> isStored) {
    auto stores = llvm::filter_to_vector(
        llvm::seq<unsigned>(nest.terms.size()), [&](unsigned index) {
          return nest.terms[index].writes() && isStored(index);
        });
    // All loads come first, since a store may replace what one reads.
    for (unsigned index : stores)
      w.evaluate(at, nest.terms[index].operands[0]);
    for (unsigned index : stores)
      w.store(at, index);
  }

  KernelWriter &w;
  const Formula &nest;
  Tiling tiling;
  Typical typical;
  Frame frame;
  SmallVector<unsigned> reduced;
};
} // namespace

/// Whether one of a scatter's indices tells the steps of `loop` apart.
static bool separates(const Formula &nest, unsigned loop) {
  return llvm::any_of(
      ArrayRef(nest.terms.back().operands).drop_front(), [&](unsigned operand) {
        const Term &index = nest.terms[operand];
        return index.kind == Term::Index &&
               index.access->steps[loop].stride.getConstant().value_or(0) &&
               llvm::count_if(index.access->steps, std::mem_fn(&Step::moves)) ==
                   1;
      });
}

/// Makes the loops along which a scatter may hit one element twice run in
/// order, if it must, or if that beats atomics: a CPU has none for vectors.
static bool order(Formula &nest, const Gpu *gpu, Typical typical) {
  auto op = cast<graph::ScatterOp>(nest.terms.back().op);
  SmallVector<unsigned> serial;
  double width = 1;
  for (unsigned loop : llvm::seq(nest.loops.size()))
    if (separates(nest, loop))
      width *= static_cast<double>(typical(nest.loops[loop].extent));
    else
      serial.push_back(loop);
  if (!op.getOrdered() && !serial.empty() && (gpu || width < 16))
    return false;
  for (unsigned loop : serial)
    nest.loops[loop].role = Role::Reduced;
  return true;
}

void fusion::writeLoops(KernelWriter &w, Group &group, const Gpu *gpu,
                        Typical typical) {
  Formula &nest = group.nests[0];
  bool isInOrder = group.kind == Group::Scatter && order(nest, gpu, typical);
  LoopWriter writer(w, nest, chooseTiles(nest, gpu, typical), typical);
  writer.isInOrder = isInOrder;
  if (group.kind == Group::Scatter)
    writer.writeScatter();
  else if (nest.has(Term::Dot))
    writer.writeContraction();
  else if (group.kind == Group::Reduction)
    writer.writeReduction();
  else
    writer.writeMaps();
}
