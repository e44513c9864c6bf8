//===- CallEmitter.cpp - Builds calls into the machine --------------------===//

#include "CallEmitter.h"

using namespace mlir;
using namespace heddle;

/// Ports and buffers are aligned to 16 bytes, and some vectors would ask for
/// more.
static unsigned getAlignment(Type type) {
  return std::min(simt::getAccessBytes(type), 16u);
}

CallEmitter::CallEmitter(func::FuncOp function)
    : ImplicitLocOpBuilder(function.getLoc(), function.getContext()),
      function(function), pointer(LLVM::LLVMPointerType::get(getContext())) {
  Block &body = function.front();
  unsigned words = body.getNumArguments();
  Type i32 = getI32Type();
  SmallVector<Type> types = {pointer, pointer, pointer, i32, i32, i32, i32};
  for (auto [index, type] : llvm::enumerate(types))
    body.insertArgument(index, type, function.getLoc());
  setInsertionPointToStart(&body);
  for (unsigned i = 0; i < words; ++i)
    if (Value word = body.getArgument(types.size() + i); !word.use_empty())
      word.replaceAllUsesWith(load(word.getType(), argument(kWords), 8 * i));
  body.eraseArguments(types.size(), words);
  function.removeArgAttrsAttr();
  function.setType(getFunctionType(types, {}));
}

Value CallEmitter::constant(uint64_t value, unsigned bits) {
  return LLVM::ConstantOp::create(*this, getIntegerType(bits),
                                  APInt(bits, value));
}

Value CallEmitter::widen(Value value, unsigned bits) {
  if (!value)
    return constant(0, bits);
  if (value.getType().isInteger(bits))
    return value;
  if (APInt known; matchPattern(value, m_ConstantInt(&known)))
    return constant(known.getZExtValue(), bits);
  return LLVM::ZExtOp::create(*this, getIntegerType(bits), value);
}

Value CallEmitter::allocate(unsigned registers) {
  InsertionGuard guard(*this);
  setInsertionPointToStart(&function.front());
  return LLVM::AllocaOp::create(*this, pointer, getI32Type(),
                                constant(registers), 16);
}

Value CallEmitter::offset(Value base, unsigned bytes) {
  if (!bytes)
    return base;
  Value &address = offsets[{getBlock(), base, bytes}];
  if (!address)
    address = LLVM::GEPOp::create(*this, pointer, getI8Type(), base,
                                  ArrayRef<LLVM::GEPArg>{int32_t(bytes)});
  return address;
}

void CallEmitter::store(ValueRange values, Value base, unsigned first) {
  for (Value value : values) {
    LLVM::StoreOp::create(*this, value, offset(base, first),
                          getAlignment(value.getType()));
    first += simt::getAccessBytes(value.getType());
  }
}

Value CallEmitter::load(Type type, Value base, unsigned bytes) {
  return LLVM::LoadOp::create(*this, type, offset(base, bytes),
                              getAlignment(type));
}

SmallVector<Value> CallEmitter::take(TypeRange types, unsigned first) {
  SmallVector<Value> values;
  for (Type type : types) {
    values.push_back(load(type, port(), first));
    first += simt::getAccessBytes(type);
  }
  return values;
}

Value CallEmitter::call(sim::Op kind, uint8_t mode, Value x, Value y) {
  lastProduct = nullptr;
  uint32_t site = sites.try_emplace(getLoc(), sites.size()).first->second;
  Value code = constant(sim::Code::make(kind, mode, site, calls++).bits, 64);
  Type i32 = getI32Type(), i64 = getI64Type();
  auto type = LLVM::LLVMFunctionType::get(i32, {pointer, i64, i64, i32});
  return LLVM::CallOp::create(*this, type,
                              ValueRange{argument(kCall), argument(kPort), code,
                                         widen(x, 64), widen(y, 32)})
      .getResult();
}

SmallVector<Value> CallEmitter::multiply(Operation *op, unsigned aCount,
                                         sim::Op kind, uint8_t mode, Value y) {
  auto aOf = [&](Operation *of) {
    return of->getOperands().take_front(aCount);
  };
  auto bOf = [&](Operation *of) {
    return of->getOperands().drop_front(aCount).drop_back(of->getNumResults());
  };
  ValueRange sums = op->getOperands().take_back(op->getNumResults());
  Operation *last = lastProduct;
  bool follows = last && last->getBlock() == op->getBlock() &&
                 last->getName() == op->getName();
  if (!follows || !llvm::equal(aOf(last), aOf(op)))
    put(aOf(op));
  if (!follows || !llvm::equal(bOf(last), bOf(op)))
    put(bOf(op), sim::Port::secondFactor);
  if (!follows || !llvm::equal(last->getResults(), sums))
    put(sums, offsetof(sim::Port, sums));
  call(kind, mode, {}, y);
  lastProduct = op;
  return take(op->getResultTypes(), offsetof(sim::Port, sums));
}
