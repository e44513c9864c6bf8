//===- LoopEmitter.cpp - Tiles as loops of vectors ------------------------===//

#include "LoopEmitter.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "llvm/Support/SaveAndRestore.h"

#include <numeric>

using namespace mlir;
using namespace heddle;
using namespace heddle::cpu;

/// Rows that lie a multiple of this apart crowd into a few sets of the cache.
constexpr int64_t kAliasingBytes = 512;

LoopEmitter::LoopEmitter(func::FuncOp kernel, Block *entry, Value scratch,
                         unsigned lanes, unsigned registers)
    : Emitter(kernel.getLoc(), entry, entry->end()), fusion(kernel),
      lanes(lanes), registers(registers), scratch(scratch), zero(i64(0)) {}

//===----------------------------------------------------------------------===//
// Vectors
//===----------------------------------------------------------------------===//

int64_t LoopEmitter::getLanes(int64_t extent) const {
  return static_cast<int64_t>(
      std::min<uint64_t>(lanes, llvm::PowerOf2Ceil(extent)));
}

void LoopEmitter::forEach(Shape shape, std::optional<unsigned> axis,
                          function_ref<void(const Position &)> body,
                          int64_t unroll) {
  Position position{SmallVector<Value, 4>(shape.size()), axis,
                    axis ? getLanes(shape[*axis]) : 1};
  auto order = llvm::to_vector(llvm::seq<unsigned>(shape.size()));
  if (axis)
    std::rotate(order.begin() + *axis, order.begin() + *axis + 1, order.end());
  auto nest = [&](auto &self, ArrayRef<unsigned> dims) -> void {
    if (dims.empty())
      return body(position);
    unsigned dim = dims.front();
    int64_t step = dim == axis ? position.lanes : 1;
    int64_t count =
        dim == axis ? std::gcd(unroll, llvm::divideCeilSigned(shape[dim], step))
                    : 1;
    loop(zero, shape[dim], count * step, [&](Value index) {
      for (int64_t next : llvm::seq(count)) {
        position.index[dim] = add(index, next * step);
        self(self, dims.drop_front());
      }
    });
  };
  nest(nest, order);
}

void LoopEmitter::specialize(ValueRange interiors, function_ref<void()> body) {
  Value condition = i1(true);
  for (Value interior : interiors)
    condition = bitAnd(interior, condition);
  auto version = [&](bool isInside) {
    return [&, isInside] {
      llvm::SaveAndRestore scope(isInterior, isInside);
      body();
    };
  };
  when(condition, version(true), version(false));
}

Value LoopEmitter::splat(Value scalar, int64_t lanes) {
  Value vector =
      LLVM::PoisonOp::create(*this, VectorType::get(lanes, scalar.getType()));
  vector = LLVM::InsertElementOp::create(*this, vector, scalar, i32(0));
  return LLVM::ShuffleVectorOp::create(*this, vector, vector,
                                       SmallVector<int32_t>(lanes, 0));
}

Value LoopEmitter::vectorize(Operation *op, int64_t lanes,
                             function_ref<Value(Value)> vectorOf) {
  Operation *clone = op->clone();
  clone->setOperands(llvm::map_to_vector(op->getOperands(), vectorOf));
  Value result = insert(clone)->getResult(0);
  result.setType(VectorType::get(lanes, getElementTypeOrSelf(result)));
  return result;
}

Value LoopEmitter::reduceLanes(tile::Combiner kind, Value vector) {
  auto lanes = cast<VectorType>(vector.getType()).getNumElements();
  for (auto half = static_cast<int32_t>(lanes / 2); half > 0; half /= 2) {
    auto part = [&](int32_t first) {
      return LLVM::ShuffleVectorOp::create(
          *this, vector, vector,
          llvm::to_vector(llvm::seq(first, first + half)));
    };
    Value low = part(0);
    vector = combine(kind, low, part(half));
  }
  return vector;
}

Value LoopEmitter::getCoordinates(const Position &position, unsigned dim) {
  Value first = splat(position.index[dim], position.lanes);
  if (dim != position.axis)
    return first;
  auto steps = DenseIntElementsAttr::get(
      cast<VectorType>(first.getType()),
      ArrayRef(llvm::to_vector(llvm::seq(position.lanes))));
  return add(first, arith::ConstantOp::create(*this, steps));
}

Value LoopEmitter::getLiveLanes(const Position &position, Shape shape) {
  if (!position.axis || shape[*position.axis] % position.lanes == 0)
    return constant(VectorType::get(position.lanes, getI1Type()), -1);
  return slt(resize(getCoordinates(position, *position.axis), 32),
             shape[*position.axis]);
}

//===----------------------------------------------------------------------===//
// Scratch memory
//===----------------------------------------------------------------------===//

Buffer LoopEmitter::allocate(Type type, std::optional<unsigned> inner) {
  Shape shape = tile::getShape(type);
  Buffer buffer{{},
                cast<RankedTensorType>(type),
                inner.value_or(tile::getLastLongDim(shape)),
                SmallVector<int64_t, 4>(shape.size())};
  int64_t length = shape[buffer.inner];
  int64_t size = buffer.strides[buffer.inner] = tile::getElementBytes(type);
  size *= llvm::divideCeilSigned(length, getLanes(length)) * getLanes(length);
  if (size % kAliasingBytes == 0)
    size += kCacheLineBytes;
  for (unsigned dim : llvm::reverse(llvm::seq(shape.size()))) {
    if (dim != buffer.inner) {
      buffer.strides[dim] = size;
      size *= shape[dim];
    }
  }
  // A vector of bytes may start at any of them.
  if (buffer.type.getElementType().isInteger(8))
    size += lanes;
  buffer.size = llvm::divideCeilSigned(size, kCacheLineBytes) * kCacheLineBytes;
  SmallVector<int64_t> &unused = freeBuffers[buffer.size];
  buffer.offset = unused.empty()
                      ? std::exchange(scratchBytes, scratchBytes + buffer.size)
                      : unused.pop_back_val();
  buffer.pointer = advance(scratch, buffer.offset);
  return buffer;
}

void LoopEmitter::free(const Buffer &buffer) {
  freeBuffers[buffer.size].push_back(buffer.offset);
}

Buffer LoopEmitter::getResultBuffer(Value tile, std::optional<unsigned> inner) {
  if (!buffers.contains(tile))
    freeAfterLastRead(tile, buffers[tile] = allocate(tile.getType(), inner));
  return buffers.at(tile);
}

void LoopEmitter::freeAfterLastRead(Value tile, const Buffer &buffer) {
  dying[fusion.getLastReader(tile)].push_back(buffer);
}

void LoopEmitter::finish(Operation *op) {
  for (const Buffer &buffer : dying.lookup(op))
    free(buffer);
}

Value LoopEmitter::toPointer(Value address) {
  Type pointer = LLVM::LLVMPointerType::get(getContext());
  return LLVM::IntToPtrOp::create(
      *this, tile::withElement(address.getType(), pointer), address);
}

Value LoopEmitter::advance(Value pointer, Operand bytes) {
  Value offset = std::holds_alternative<Value>(bytes)
                     ? std::get<Value>(bytes)
                     : i64(std::get<int64_t>(bytes));
  Type type = pointer.getType();
  if (auto vector = dyn_cast<VectorType>(offset.getType()))
    type = VectorType::get(vector.getShape(), type);
  return LLVM::GEPOp::create(*this, type, getI8Type(), pointer, offset);
}

Value LoopEmitter::getPointer(const Buffer &buffer, const Position &position) {
  Value pointer = buffer.pointer;
  for (auto [index, stride] : llvm::zip_equal(position.index, buffer.strides))
    pointer = advance(pointer, mul(index, stride));
  return pointer;
}

static VectorType getStoredType(const Buffer &buffer, int64_t lanes) {
  return VectorType::get(lanes,
                         tile::getStoredType(buffer.type.getElementType()));
}

static Value fromStored(Emitter &b, const Buffer &buffer, Value vector) {
  return buffer.type.getElementType().isInteger(1) ? b.resize(vector, 1)
                                                   : vector;
}

Value LoopEmitter::gather(const Buffer &buffer, ValueRange coordinates) {
  auto type = cast<VectorType>(coordinates.front().getType());
  Value offsets = constant(type.clone(getI32Type()), 0);
  Value inside = constant(type.clone(getI1Type()), -1);
  for (auto [coordinate, extent, stride] :
       llvm::zip_equal(coordinates, buffer.type.getShape(), buffer.strides)) {
    offsets = add(mul(resize(coordinate, 32), stride), offsets);
    inside = bitAnd(ult(coordinate, extent), inside);
  }
  Type stored = getStoredType(buffer, type.getNumElements());
  return fromStored(*this, buffer,
                    LLVM::masked_gather::create(
                        *this, stored, advance(buffer.pointer, offsets), inside,
                        constant(stored, 0), tile::getElementBytes(stored)));
}

Value LoopEmitter::read(const Buffer &buffer, const Position &position) {
  if (position.lanes > 1 && position.axis != buffer.inner)
    return gather(buffer, llvm::map_to_vector(llvm::seq(position.index.size()),
                                              [&](unsigned dim) {
                                                return getCoordinates(position,
                                                                      dim);
                                              }));
  Type stored = getStoredType(buffer, position.lanes);
  return fromStored(*this, buffer,
                    LLVM::LoadOp::create(*this, stored,
                                         getPointer(buffer, position),
                                         tile::getElementBytes(stored)));
}

Value LoopEmitter::readSome(const Buffer &buffer, const Position &position,
                            Value mask) {
  Type stored = getStoredType(buffer, position.lanes);
  return fromStored(*this, buffer,
                    LLVM::MaskedLoadOp::create(
                        *this, stored, getPointer(buffer, position), mask,
                        constant(stored, 0), tile::getElementBytes(stored)));
}

void LoopEmitter::write(const Buffer &buffer, const Position &position,
                        Value vector) {
  assert(position.lanes == 1 || position.axis == buffer.inner);
  if (buffer.type.getElementType().isInteger(1))
    vector = resize(vector, 8);
  LLVM::StoreOp::create(*this, vector, getPointer(buffer, position),
                        tile::getElementBytes(vector.getType()));
}
