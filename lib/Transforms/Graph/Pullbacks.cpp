//===- Pullbacks.cpp - The gradient of each op that computes --------------===//

#include "Pullbacks.h"

#include "MapGradients.h"

#include "Coll/Coll.h"

#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace heddle::graph {

static Expr widen(Expr x) {
  return convert(x, getWorkingType(x.getElementType()));
}

void Cotangents::add(Value tensor, Value term) {
  if (!active.contains(tensor) || !isa<FloatType>(getElement(tensor)))
    return;
  Value &sum = sums[tensor];
  sum = sum ? b.map("add", {sum, term},
                    [](ArrayRef<Expr> x) { return widen(x[0]) + widen(x[1]); })
            : term;
}

void Cotangents::addAt(Value tensor, Value terms, ValueRange indices) {
  terms = b.widen(terms);
  Value &sum = sums[tensor];
  sum = sum ? b.widen(sum) : b.zeros(getShape(tensor), getElement(terms));
  sum = follow(b.scatter(Combiner::Add, terms, sum, indices, ordered), tensor);
}

Value Cotangents::follow(Value term, Value tensor) {
  return hasMesh ? coll::LikeOp::create(b, term.getType(), term, tensor) : term;
}

Value Cotangents::get(Value tensor) {
  if (!has(tensor))
    return b.zeros(getShape(tensor), getElement(tensor));
  Value &sum = sums[tensor];
  return sum = b.convert(sum, getElement(tensor));
}

namespace {
/// An index that steps along one dimension of a view, or stays where it is.
struct Slice {
  std::optional<unsigned> dim;
  int64_t step = 1;
};
} // namespace

/// The slice that each index is, if no two share a dimension.
static std::optional<SmallVector<Slice>> getSlices(ArrayRef<Size> indices,
                                                   unsigned rank) {
  SmallVector<Slice> slices(indices.size());
  for (unsigned dim : llvm::seq(rank)) {
    bool isTaken = false;
    for (auto [index, slice] : llvm::zip(indices, slices)) {
      std::optional<int64_t> step = index.getSlope(dim).getConstant();
      if (step == 0)
        continue;
      if (!step || slice.dim || std::exchange(isTaken, true))
        return std::nullopt;
      slice = {dim, *step};
    }
  }
  return slices;
}

/// Whether the indices of `op` provably name no element twice.
static bool isOneToOne(ScatterOp op) {
  ArrayRef<Size> shape = getShape(op.getValues());
  Sizes indices;
  for (Value tensor : op.getIndices())
    if (auto index = tensor.getDefiningOp<IndexOp>())
      indices.push_back(index.getValue()[0]);
  std::optional<SmallVector<Slice>> slices = getSlices(indices, shape.size());
  return slices &&
         llvm::all_of(llvm::seq<unsigned>(shape.size()), [&](unsigned dim) {
           return shape[dim] == 1 ||
                  llvm::is_contained(
                      llvm::map_range(*slices, std::mem_fn(&Slice::dim)), dim);
         });
}

/// 1 where an element of `candidates` is the one in `chosen`, and 0 elsewhere.
static Value findChosen(TensorBuilder &b, Value candidates, Value chosen) {
  return b.map("is_chosen", {candidates, chosen}, [](ArrayRef<Expr> x) {
    Expr own = widen(x[0]), other = widen(x[1]);
    return select((own == other) | (isNaN(own) & isNaN(other)), own.like(1), 0);
  });
}

/// Each candidate's part of `g`, of which `count` have one each.
static Value share(TensorBuilder &b, Value isChosen, Value g, Value count) {
  return b.map("share", {isChosen, g, count}, [](ArrayRef<Expr> x) {
    return select(x[0] > 0, widen(x[1]) / x[2], 0);
  });
}

void Cotangents::pullBack(ReduceOp op, Value g) {
  Value source = op.getSource();
  Sizes kept = llvm::map_to_vector<4>(op.getRule().result, Size::coordinate);
  auto spread = [&](Value reduced) {
    return b.view(reduced, getShape(source), kept);
  };
  if (op.getKind() == Combiner::Add)
    return add(source, spread(g));
  Value isChosen = findChosen(b, source, spread(op));
  Value count = spread(b.sum(isChosen, op.getDims()));
  add(source, share(b, isChosen, spread(g), count));
}

void Cotangents::pullBack(ContractOp op, Value g) {
  Value lhs = op.getLhs(), rhs = op.getRhs();
  Type element = getElement(lhs);
  g = b.convert(g, element);
  auto multiply = [&](Value tensor, Value left, Value right) {
    Value term = follow(b.contract(left, right, op.getTf32()), tensor);
    add(tensor, b.convert(term, element));
  };
  if (active.contains(lhs))
    multiply(lhs, g, b.transpose(rhs));
  if (active.contains(rhs))
    multiply(rhs, b.transpose(lhs), g);
}

void Cotangents::pullBack(GatherOp op, Value g) {
  addAt(op.getSource(), g, op.getIndices());
}

void Cotangents::pullBack(ScatterOp op, Value g) {
  if (op.getKind() == Combiner::Set)
    return pullBackSet(op, g);
  if (op.getKind() != Combiner::Add)
    return pullBackExtreme(op, g);
  add(op.getInto(), g);
  add(op.getValues(), b.gather(g, getShape(op.getValues()), op.getIndices()));
}

/// Of the values for one element, only that which landed has a gradient. It is
/// taken to be the last that equals the result.
void Cotangents::pullBackSet(ScatterOp op, Value g) {
  Value values = op.getValues();
  ArrayRef<Size> shape = getShape(values);
  ValueRange indices = op.getIndices();
  add(op.getInto(), b.scatter(Combiner::Set, b.zeros(shape, getElement(g)), g,
                              indices, ordered));
  if (!active.contains(values))
    return;
  if (isOneToOne(op))
    return add(values, b.gather(g, shape, indices));
  Value own = b.index(shape, getFlatIndex(shape) + 1), claim = own;
  if (!op.getOrdered())
    claim = b.map("claim",
                  {findChosen(b, values, b.gather(op, shape, indices)), own},
                  [](ArrayRef<Expr> x) { return select(x[0] > 0, x[1], 0); });
  Value last =
      b.scatter(Combiner::Max, claim, b.zeros(getShape(op), b.getI64Type()),
                indices, ordered);
  add(values,
      b.map("landed",
            {b.gather(last, shape, indices), own, b.gather(g, shape, indices)},
            [](ArrayRef<Expr> x) { return select(x[0] == x[1], x[2], 0); }));
}

void Cotangents::pullBackExtreme(ScatterOp op, Value g) {
  Value values = op.getValues();
  auto atValues = [&](Value tensor) {
    return b.gather(tensor, getShape(values), op.getIndices());
  };
  Value stayed = findChosen(b, op.getInto(), op);
  Value landed = findChosen(b, values, atValues(op));
  Value count =
      b.scatter(Combiner::Add, landed, stayed, op.getIndices(), ordered);
  Value parts = b.map("share", {g, count},
                      [](ArrayRef<Expr> x) { return widen(x[0]) / x[1]; });
  auto keep = [&](Value isChosen, Value part) {
    return b.map("chosen", {isChosen, part},
                 [](ArrayRef<Expr> x) { return select(x[0] > 0, x[1], 0); });
  };
  add(op.getInto(), keep(stayed, parts));
  add(values, keep(landed, atValues(parts)));
}

/// Undoes slices whose steps are 1 or -1.
static Value padSlices(TensorBuilder &b, Value g, ArrayRef<Size> shape,
                       ArrayRef<Size> indices, ArrayRef<Slice> slices) {
  Sizes extents, low, inverse(getType(g).getRank());
  for (auto [dim, index, slice] : llvm::enumerate(indices, slices)) {
    extents.push_back(slice.dim ? getShape(g)[*slice.dim] : 1);
    Size first = slice.step < 0 ? extents.back() - 1 : 0;
    low.push_back(index.getIntercept() - first);
    if (slice.dim)
      inverse[*slice.dim] = first + Size::coordinate(dim) * slice.step;
  }
  return b.pad(b.view(g, extents, inverse), shape, low);
}

/// Spreads `g` out along `dim`, with `step - 1` zeros between its elements.
static Value dilate(TensorBuilder &b, Value g, unsigned dim, int64_t step) {
  Sizes shape(getShape(g));
  shape[dim] = shape[dim] * step;
  SmallVector<Value> indices;
  for (const Size &coordinate : getCoordinates(shape.size()))
    indices.push_back(b.index(shape, coordinate));
  indices[dim] = b.map("dilate", indices[dim], [&](ArrayRef<Expr> x) {
    Expr quotient =
        x[0].build<arith::DivUIOp>(x[0].getValue(), x[0].like(step).getValue());
    return select(quotient * step == x[0], quotient, -1);
  });
  return b.gather(g, shape, indices);
}

void Cotangents::pullBack(ViewOp op, Value g) {
  Value source = op.getSource();
  // First the broadcast dimensions are summed, and the rest numbered again.
  SmallVector<int32_t> broadcast;
  Sizes renamed;
  for (auto [dim, extent] : llvm::enumerate(getShape(op))) {
    bool isUsed = llvm::any_of(op.getIndices(), [dim = dim](const Size &index) {
      return index.getSlope(dim) != 0;
    });
    renamed.push_back(
        isUsed && extent != 1 ? Size::coordinate(dim - broadcast.size()) : 0);
    if (!isUsed || extent == 1)
      broadcast.push_back(static_cast<int32_t>(dim));
  }
  if (!broadcast.empty())
    g = b.convert(b.sum(g, broadcast), getElement(g));
  Sizes indices =
      llvm::map_to_vector<4>(op.getIndices(), [&](const Size &index) {
        return index.withCoordinates(renamed);
      });

  std::optional<SmallVector<Slice>> slices =
      getSlices(indices, getType(g).getRank());
  if (!slices)
    return addAt(source, g,
                 llvm::map_to_vector(indices, [&](const Size &index) {
                   return b.index(getShape(g), index);
                 }));
  for (const Slice &slice : *slices)
    if (slice.dim && slice.step != 1 && slice.step != -1)
      g = dilate(b, g, *slice.dim, slice.step < 0 ? -slice.step : slice.step);
  for (Slice &slice : *slices)
    slice.step = slice.step < 0 ? -1 : 1;
  add(source, padSlices(b, g, getShape(source), indices, *slices));
}

void Cotangents::pullBack(ReshapeOp op, Value g) {
  add(op.getSource(), b.reshape(g, getShape(op.getSource())));
}

void Cotangents::pullBack(PadOp op, Value g) {
  Sizes low = llvm::map_to_vector<4>(op.getLow(),
                                     [](const Size &at) { return 0 - at; });
  add(op.getSource(), b.pad(g, getShape(op.getSource()), low));
}

LogicalResult Cotangents::pullBack(RuleOpInterface op) {
  Value g = get(op->getResult(0));
  auto map = dyn_cast<MapOp>(*op);
  if (!map) {
    TypeSwitch<Operation *>(op)
        .Case<ReduceOp, ContractOp, GatherOp, ScatterOp, ViewOp, ReshapeOp,
              PadOp>([&](auto op) { pullBack(op, g); });
    return success();
  }
  for (Value input : SetVector<Value>(llvm::from_range, map.getInputs())) {
    if (!active.contains(input))
      continue;
    FailureOr<Value> term = pullBackMap(b, map, input, g);
    if (failed(term))
      return failure();
    if (*term)
      add(input, *term);
  }
  return success();
}

} // namespace heddle::graph
