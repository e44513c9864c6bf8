//===- KernelWriter.cpp - From formulas to tile IR ------------------------===//

#include "KernelWriter.h"

using namespace mlir;
using namespace heddle;
using namespace heddle::fusion;

static Type getTile(ArrayRef<int64_t> shape, Type element) {
  return shape.empty() ? element : RankedTensorType::get(shape, element);
}

KernelWriter::KernelWriter(func::FuncOp kernel)
    : Emitter(kernel.getLoc(), kernel.getContext()), kernel(kernel) {
  setInsertionPointToStart(&kernel.front());
}

//===----------------------------------------------------------------------===//
// Parameters
//===----------------------------------------------------------------------===//

unsigned KernelWriter::addParameter(const Parameter &parameter, Type type) {
  unsigned index = llvm::find(parameters, parameter) - parameters.begin();
  if (index == parameters.size()) {
    parameters.push_back(parameter);
    (void)kernel.insertArgument(kernel.getNumArguments(), type, {},
                                kernel.getLoc());
    arguments.push_back(kernel.getArguments().back());
  }
  return index;
}

Value KernelWriter::getSize(const Size &size) {
  unsigned index = addParameter({size}, getI64Type());
  return arguments[index];
}

Value KernelWriter::getKnownSize(const Size &size) {
  std::optional<int64_t> constant = size.getConstant();
  return constant ? i64(*constant) : getSize(size);
}

Value KernelWriter::getView(Buffer *buffer, const Window &window,
                            bool isWritten) {
  auto type =
      tile::ViewType::get(getContext(), window.shape.size(),
                          tile::getStoredType(buffer->type.getElementType()));
  unsigned index = addParameter({0, buffer->getHost(), window}, type);
  if (isWritten && !llvm::is_contained(writes, index))
    writes.push_back(index);
  return arguments[index];
}

//===----------------------------------------------------------------------===//
// Tiles
//===----------------------------------------------------------------------===//

Value KernelWriter::broadcast(Value value, ArrayRef<int64_t> shape) {
  Type type = getTile(shape, getElementTypeOrSelf(value));
  if (type == value.getType())
    return value;
  if (!tile::isTile(value))
    return createOrFold<tile::SplatOp>(type, value);
  if (shape.empty())
    return tile::ItemOp::create(*this, type, value);
  return createOrFold<tile::BroadcastOp>(type, value);
}

Emitter::Values KernelWriter::level(ValueRange values) {
  SmallVector<int64_t> shape;
  for (Value value : values)
    for (auto [dim, extent] :
         llvm::enumerate(tile::getShape(value.getType()))) {
      shape.resize(std::max(shape.size(), dim + 1), 1);
      shape[dim] = std::max(shape[dim], extent);
    }
  return llvm::map_to_vector<6>(
      values, [&](Value value) { return broadcast(value, shape); });
}

Value KernelWriter::mask(Value condition, Value value, Value otherwise) {
  if (!condition)
    return value;
  Values all = level({condition, value, otherwise});
  return select(all[0], all[1], all[2]);
}

Value KernelWriter::both(Value lhs, Value rhs) {
  if (!lhs || !rhs)
    return lhs ? lhs : rhs;
  Values all = level({lhs, rhs});
  return bitAnd(all[0], all[1]);
}

Value KernelWriter::toMemory(Value value) {
  return getElementTypeOrSelf(value).isInteger(1) ? resize(value, 8) : value;
}

Value KernelWriter::fromMemory(Value value, Type element) {
  if (!element.isInteger(1))
    return value;
  return arith::CmpIOp::create(*this, arith::CmpIPredicate::ne, value,
                               constant(value.getType(), 0));
}

Value KernelWriter::reduce(tile::Combiner kind, Value value,
                           ArrayRef<unsigned> dims) {
  for (unsigned dim : dims)
    value = createOrFold<tile::ReduceOp>(
        tile::withExtent(value.getType(), dim, 1), kind, value, dim);
  return value;
}

Value KernelWriter::getCounter(const Frame &frame, unsigned loop) {
  size_t dim = llvm::find(frame.loops, loop) - frame.loops.begin();
  if (dim == frame.loops.size())
    return frame.starts[loop];
  SmallVector<int64_t> shape(frame.shape.size(), 1);
  shape[dim] = frame.shape[dim];
  Value iota = createOrFold<tile::IotaOp>(getTile(shape, getI64Type()), dim);
  return add(iota, broadcast(frame.starts[loop], shape));
}

Value KernelWriter::isWithin(Value index, const Size &extent) {
  return ult(index, splatLike(getSize(extent), index.getType()));
}

Value KernelWriter::findInside(const Frame &frame, ArrayRef<int32_t> loops) {
  Value inside;
  for (auto [loop, size] : llvm::zip(frame.loops, frame.shape))
    if (const Size &extent = frame.nest->loops[loop].extent;
        llvm::is_contained(loops, loop) && !extent.isMultipleOf(size))
      inside = both(inside, isWithin(getCounter(frame, loop), extent));
  return inside;
}

//===----------------------------------------------------------------------===//
// Terms
//===----------------------------------------------------------------------===//

KernelWriter::Place KernelWriter::locate(const Frame &frame, const Term &term) {
  Window whole = frame.nest->getWindow(term);
  Place place;
  place.window.offset = whole.offset;
  SmallVector<int32_t> dimOf;
  for (auto [loop, step] : llvm::enumerate(term.access->steps)) {
    dimOf.push_back(step.moves() ? static_cast<int32_t>(place.offsets.size())
                                 : -1);
    if (!step.moves())
      continue;
    place.window.shape.push_back(whole.shape[loop]);
    place.window.strides.push_back(step.stride);
    Value start = frame.starts[loop];
    place.offsets.push_back(
        step.bound ? add(start, getKnownSize(step.bound->shift)) : start);
  }
  if (!term.buffer->repeats.getConstant()) {
    place.window.shape.push_back(term.buffer->repeats);
    place.window.strides.push_back(0);
    place.offsets.push_back(i64(0));
  }
  for (auto [loop, size] : llvm::zip(frame.loops, frame.shape)) {
    place.frameShape.push_back(dimOf[loop] < 0 ? 1 : size);
    if (dimOf[loop] >= 0) {
      place.dims.push_back(dimOf[loop]);
      place.shape.push_back(size);
    }
  }
  if (place.shape.empty())
    place.frameShape.clear();
  return place;
}

void KernelWriter::store(Frame &frame, unsigned index) {
  const Term &term = frame.nest->terms[index];
  Value value = toMemory(evaluate(frame, term.operands[0]));
  Place place = locate(frame, term);
  value = broadcast(value, place.frameShape);
  if (place.shape != place.frameShape)
    value = createOrFold<tile::ReshapeOp>(
        getTile(place.shape, getElementTypeOrSelf(value)), value);
  tile::StoreOp::create(*this,
                        getView(term.buffer, place.window, /*writes=*/true),
                        place.offsets, value, Value(), place.dims);
}

Emitter::Values KernelWriter::inlineBody(Block &body, ValueRange operands,
                                         IRMapping &mapping,
                                         ArrayRef<int64_t> shape) {
  auto lookUp = [&](ValueRange values) {
    return llvm::map_to_vector<6>(
        values, [&](Value value) { return mapping.lookup(value); });
  };
  auto spread = [&](ValueRange values) {
    return llvm::map_to_vector<6>(
        values, [&](Value value) { return broadcast(value, shape); });
  };
  mapping.map(body.getArguments(), operands);
  for (Operation &op : body.without_terminator()) {
    if (auto counted = dyn_cast<scf::ForOp>(op)) {
      mapping.map(op.getResults(),
                  loop(mapping.lookup(counted.getLowerBound()),
                       mapping.lookup(counted.getUpperBound()),
                       *getConstantIntValue(counted.getStep()),
                       spread(lookUp(counted.getInits())),
                       [&](Value counter, ValueRange carried) {
                         Values all{counter};
                         llvm::append_range(all, carried);
                         return spread(inlineBody(*counted.getBody(), all,
                                                  mapping, shape));
                       }));
      continue;
    }
    Values leveled = level(lookUp(op.getOperands()));
    Operation *copy = insert(op.clone());
    copy->setOperands(leveled);
    copy->setLoc(getLoc());
    for (Value result : copy->getResults())
      if (!leveled.empty())
        result.setType(
            tile::withElement(leveled[0].getType(), result.getType()));
    mapping.map(op.getResults(), copy->getResults());
  }
  return lookUp(body.getTerminator()->getOperands());
}

Value KernelWriter::compute(Frame &frame, const Term &term, Values operands) {
  switch (term.kind) {
  case Term::Undefined:
    return constant(term.element, 0);
  case Term::Scalar: {
    unsigned index = addParameter({0, term.buffer}, term.element);
    return arguments[index];
  }
  case Term::Index: {
    Value sum = getKnownSize(term.access->offset);
    for (auto [loop, step] : llvm::enumerate(term.access->steps)) {
      if (!step.moves())
        continue;
      Values factors =
          level({getCounter(frame, loop), getKnownSize(step.stride)});
      Values parts = level({mul(factors[0], factors[1]), sum});
      sum = add(parts[0], parts[1]);
    }
    return sum;
  }
  case Term::Load: {
    Place place = locate(frame, term);
    Type element = tile::getStoredType(term.element);
    Value loaded = tile::LoadOp::create(
        *this, getTile(place.shape, element),
        getView(term.buffer, place.window, /*writes=*/false), place.offsets,
        Value(), Value(), place.dims);
    if (place.shape != place.frameShape)
      loaded = tile::ReshapeOp::create(
          *this, getTile(place.frameShape, element), loaded);
    return fromMemory(loaded, term.element);
  }
  case Term::Gather: {
    operands = level(operands);
    Type element = tile::getStoredType(term.element);
    Type type = operands.empty()
                    ? element
                    : tile::withElement(operands[0].getType(), element);
    Value view = getView(term.buffer, term.window, /*writes=*/false);
    return fromMemory(
        tile::GatherOp::create(*this, type, view, operands, Value(), Value()),
        term.element);
  }
  case Term::Map: {
    IRMapping mapping;
    // A loop carries whole tiles, but for the dimensions that no operand has.
    Values leveled = cast<graph::MapOp>(term.op).getOps<scf::ForOp>().empty()
                         ? Values()
                         : level(operands);
    return inlineBody(*cast<graph::MapOp>(term.op).getBody(), operands, mapping,
                      leveled.empty()
                          ? ArrayRef<int64_t>()
                          : tile::getShape(leveled[0].getType()))[0];
  }
  case Term::Within:
    return isWithin(operands[0], term.size);
  case Term::Checked: {
    // Elements past the end of a loop hold no real index.
    Value good = mask(findInside(frame, frame.loops),
                      isWithin(operands[0], term.size), i1(true));
    auto dims = llvm::to_vector(
        llvm::seq<unsigned>(tile::getShape(good.getType()).size()));
    good = broadcast(reduce(tile::Combiner::Min, resize(good, 32), dims), {});
    tile::AssertOp::create(
        *this, eq(good, 1),
        getStrArrayAttr({"an index is outside a dimension of ", " elements"}),
        getStrArrayAttr({"int64:"}), getSize(term.size));
    return operands[0];
  }
  case Term::Masked:
    return mask(operands[0], operands[1], constant(term.element, 0));
  case Term::Product: {
    for (Value &operand : operands)
      operand = widen(operand, term.element, /*isUnsigned=*/false);
    operands = level(operands);
    return term.element.isFloat()
               ? arith::MulFOp::create(*this, operands[0], operands[1])
               : mul(operands[0], operands[1]);
  }
  default:
    llvm_unreachable("the loops around a term give it, or run it");
  }
}

Value KernelWriter::evaluate(Frame &frame, unsigned index) {
  if (frame.values[index])
    return frame.values[index];
  const Term &term = frame.nest->terms[index];
  Location outer = getLoc();
  setLoc(term.op ? term.op->getLoc() : outer);
  Values operands =
      llvm::map_to_vector<6>(term.operands, [&](unsigned operand) {
        return evaluate(frame, operand);
      });
  frame.values[index] = compute(frame, term, operands);
  setLoc(outer);
  return frame.values[index];
}
