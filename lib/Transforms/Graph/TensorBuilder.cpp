//===- TensorBuilder.cpp - Graph ops that infer their types ---------------===//

#include "TensorBuilder.h"

using namespace mlir;

namespace heddle::graph {

Type getWorkingType(Type element) {
  return tile::isHalf(element) ? Float32Type::get(element.getContext())
                               : element;
}

Expr convert(Expr x, Type type) {
  if (x.getElementType() == type)
    return x;
  return type.getIntOrFloatBitWidth() > x.getWidth()
             ? x.convert<arith::ExtFOp>(type)
             : x.convert<arith::TruncFOp>(type);
}

void eraseDeadScalars(MapOp map) {
  for (Operation &op :
       llvm::make_early_inc_range(llvm::reverse(*map.getBody())))
    if (op.use_empty() && !isa<YieldOp>(op))
      op.erase();
}

MapOp TensorBuilder::map(const Twine &name, Shape shape, ValueRange inputs,
                         Body body) {
  auto block = std::make_unique<Block>();
  SmallVector<Expr> elements;
  for (Value input : inputs)
    elements.emplace_back(*this,
                          block->addArgument(getElement(input), getLoc()));
  Value result;
  {
    InsertionGuard guard(*this);
    setInsertionPointToEnd(block.get());
    result = body(elements).getValue();
    YieldOp::create(*this, result);
  }
  auto op = MapOp::create(*this, TensorType::get(shape, result.getType()),
                          getStringAttr(name), inputs);
  op.getRegion().push_back(block.release());
  return op;
}

Value TensorBuilder::constant(Shape shape, TypedAttr element) {
  return map("constant", shape, {}, [&](ArrayRef<Expr>) {
    return Expr(*this, arith::ConstantOp::create(*this, element));
  });
}

Value TensorBuilder::index(Shape shape, const Size &value) {
  return IndexOp::create(*this, TensorType::get(shape, getI64Type()),
                         ArrayRef(value));
}

Value TensorBuilder::convert(Value tensor, Type element) {
  if (getElement(tensor) == element)
    return tensor;
  return map("convert", tensor,
             [&](ArrayRef<Expr> x) { return graph::convert(x[0], element); });
}

Value TensorBuilder::view(Value source, Shape shape, ArrayRef<Size> indices) {
  return ViewOp::create(*this, TensorType::get(shape, getElement(source)),
                        source, indices);
}

Value TensorBuilder::reshape(Value source, Shape shape) {
  return ReshapeOp::create(*this, TensorType::get(shape, getElement(source)),
                           source);
}

Value TensorBuilder::pad(Value source, Shape shape, ArrayRef<Size> low) {
  return PadOp::create(*this, TensorType::get(shape, getElement(source)),
                       source, low);
}

Value TensorBuilder::transpose(Value source) {
  Sizes shape(getShape(source)), indices = getCoordinates(shape.size());
  std::swap(shape.end()[-1], shape.end()[-2]);
  std::swap(indices.end()[-1], indices.end()[-2]);
  return view(source, shape, indices);
}

Value TensorBuilder::sum(Value source, ArrayRef<int32_t> dims) {
  Sizes shape;
  for (auto [dim, extent] : llvm::enumerate(getShape(source)))
    if (!llvm::is_contained(dims, static_cast<int32_t>(dim)))
      shape.push_back(extent);
  source = widen(source);
  return ReduceOp::create(*this, TensorType::get(shape, getElement(source)),
                          Combiner::Add, source, dims);
}

Value TensorBuilder::contract(Value lhs, Value rhs, bool tf32) {
  Sizes shape(getShape(lhs));
  shape.back() = getShape(rhs).back();
  return ContractOp::create(
      *this, TensorType::get(shape, getWorkingType(getElement(lhs))), lhs, rhs,
      tf32);
}

Value TensorBuilder::gather(Value source, Shape shape, ValueRange indices) {
  return GatherOp::create(*this, TensorType::get(shape, getElement(source)),
                          source, indices, /*checked=*/false);
}

Value TensorBuilder::scatter(Combiner kind, Value values, Value into,
                             ValueRange indices, bool ordered) {
  return ScatterOp::create(*this, into.getType(), kind, values, into, indices,
                           /*checked=*/false, ordered);
}

} // namespace heddle::graph
