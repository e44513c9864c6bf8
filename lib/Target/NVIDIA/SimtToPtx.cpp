//===- SimtToPtx.cpp - Per-thread ops as PTX ------------------------------===//

#include "InlinePtx.h"

#include "Block/Block.h"
#include "heddle/Conversion/Atomics.h"
#include "heddle/Support/Kernel.h"
#include "heddle/Target/Gpu.h"
#include "heddle/Target/Passes.h"

#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "llvm/ADT/TypeSwitch.h"
#include "llvm/Support/FormatVariadic.h"

namespace heddle {
#define GEN_PASS_DEF_CONVERTSIMTTOPTXPASS
#include "heddle/Target/Passes.h.inc"
} // namespace heddle

using namespace mlir;
using namespace heddle;

using llvm::formatv;
using Values = Emitter::Values;

constexpr unsigned kGlobalSpace = 1;
constexpr unsigned kSharedSpace = 3;
constexpr unsigned kTensorMapAlignment = 64;

//===----------------------------------------------------------------------===//
// Memory
//===----------------------------------------------------------------------===//

/// The registers in which PTX moves `value`: words, or one of 16 bits.
static Values toWords(Emitter &b, Value value) {
  unsigned bytes = simt::getAccessBytes(value.getType());
  if (bytes > 4)
    return b.unpack(
        b.reinterpret(value, VectorType::get(bytes / 4, b.getI32Type())));
  return {b.resize(b.reinterpret(value, b.getIntegerType(8 * bytes)),
                   std::max(16U, 8 * bytes))};
}

static std::string getAccessSuffix(Type type) {
  unsigned bytes = simt::getAccessBytes(type);
  return bytes > 4 ? formatv("v{0}.b32", bytes / 4).str()
                   : formatv("b{0}", 8 * bytes).str();
}

template <typename Op>
static Values load(Emitter &b, Op op, StringRef space) {
  Ptx ptx(b);
  Values other = toWords(b, op.getOther());
  std::string words =
      ptx.outputs(ValueRange(other).getTypes(),
                  matchPattern(op.getPredicate(), m_One()) ? Values() : other);
  std::string guard = ptx.guard(op.getPredicate());
  Value bits = b.pack(ptx.emit(formatv(
      "{0}ld.{1}.{2} {3}, [{4}];", guard, space, getAccessSuffix(op.getType()),
      braces(words), ptx.inputs(op.getAddress()))));
  if (simt::getAccessBytes(op.getType()) == 1)
    bits = b.resize(bits, 8);
  return {b.reinterpret(bits, op.getType())};
}

template <typename Op>
static Values store(Emitter &b, Op op, StringRef space) {
  Ptx ptx(b);
  std::string words = ptx.inputs(toWords(b, op.getValue()));
  std::string guard = ptx.guard(op.getPredicate());
  return ptx.emit(formatv("{0}st.{1}.{2} [{3}], {4};", guard, space,
                          getAccessSuffix(op.getValue().getType()),
                          ptx.inputs(op.getAddress()), braces(words)));
}

static Values update(Emitter &b, simt::AtomicOp op, bool isHopper) {
  Type type = op.getType();
  if (op.getKind() != tile::AtomicKind::Add || !type.isFloat() ||
      (type.isBF16() && !isHopper)) {
    Value pointer = LLVM::IntToPtrOp::create(
        b, LLVM::LLVMPointerType::get(b.getContext(), kGlobalSpace),
        op.getAddress());
    return {emitAtomic(b, op.getKind(), pointer, op.getValue(),
                       op.getExpected(), LLVM::AtomicOrdering::monotonic,
                       "device")};
  }
  bool isHalf = type.getIntOrFloatBitWidth() == 16;
  Value value =
      isHalf ? b.bitcast(op.getValue(), b.getI16Type()) : op.getValue();
  Ptx ptx(b);
  std::string old = ptx.outputs(value.getType());
  std::string address = ptx.inputs(op.getAddress());
  return {b.bitcast(
      ptx.emit(formatv("atom.relaxed.gpu.global.add{0}.{1} {2}, [{3}], {4};",
                       isHalf ? ".noftz" : "", type, old, address,
                       ptx.inputs(value)))[0],
      type)};
}

//===----------------------------------------------------------------------===//
// The pass
//===----------------------------------------------------------------------===//

static Values lowerSimt(Emitter &b, Operation *op, LLVM::GlobalOp shared,
                        bool isHopper) {
  using namespace simt;
  Type i32 = b.getI32Type();
  return TypeSwitch<Operation *, Values>(op)
      .Case([&](ThreadIdOp) -> Values {
        return {NVVM::ThreadIdXOp::create(b, i32)};
      })
      .Case([&](BlockIdOp) -> Values {
        return {NVVM::BlockIdXOp::create(b, i32)};
      })
      .Case([&](GridSizeOp) -> Values {
        return {NVVM::GridDimXOp::create(b, i32)};
      })
      .Case([&](SharedBaseOp) -> Values {
        return {LLVM::PtrToIntOp::create(b, i32,
                                         LLVM::AddressOfOp::create(b, shared))};
      })
      .Case([&](LoadGlobalOp op) { return load(b, op, "global"); })
      .Case([&](LoadSharedOp op) { return load(b, op, "shared"); })
      .Case([&](StoreGlobalOp op) { return store(b, op, "global"); })
      .Case([&](StoreSharedOp op) { return store(b, op, "shared"); })
      .Case([&](AtomicOp op) { return update(b, op, isHopper); })
      .Case([&](FenceOp) { return Ptx(b).emit("fence.acq_rel.gpu;"); })
      .Case([&](BarrierOp op) {
        return Ptx(b).emit(
            formatv("bar.sync {0}, {1};", op.getId(), op.getThreads()));
      })
      .Case([&](BarrierArriveOp op) {
        return Ptx(b).emit(
            formatv("bar.arrive {0}, {1};", op.getId(), op.getThreads()));
      })
      .Case([&](WarpSyncOp) {
        NVVM::SyncWarpOp::create(b, b.i32(-1));
        return Values();
      })
      .Case([&](ShuffleOp op) -> Values {
        return {NVVM::ShflOp::create(
            b, i32, b.i32(-1), op.getValue(), op.getLane(), b.i32(31),
            op.getButterfly() ? NVVM::ShflKind::bfly : NVVM::ShflKind::idx,
            nullptr)};
      })
      .Case([&](Exp2Op op) -> Values {
        return {b.intrinsic("llvm.nvvm.ex2.approx.ftz.f32", op.getType(),
                            op.getOperand())};
      });
}

/// LLVM would split a pair that has other uses into two slow conversions.
static void roundPair(arith::TruncFOp round) {
  auto type = dyn_cast<VectorType>(round.getType());
  if (!type || type.getNumElements() != 2 ||
      !getElementTypeOrSelf(round.getIn()).isF32())
    return;
  Emitter b(round);
  Values halves = b.unpack(round.getIn());
  StringRef name = type.getElementType().isBF16() ? "llvm.nvvm.ff2bf16x2.rn"
                                                  : "llvm.nvvm.ff2f16x2.rn";
  round.replaceAllUsesWith(b.intrinsic(name, type, {halves[1], halves[0]}));
  round.erase();
}

/// `(x & mask) ^ y`, as the decoding of a pair has it. Given two constants,
/// ptxas would spend an instruction on each.
static void maskAndFlip(arith::XOrIOp flip) {
  Value x = flip.getLhs();
  uint32_t mask = ~0U;
  APInt bits;
  for (arith::AndIOp op; flip.getType().isInteger(32) &&
                         (op = x.getDefiningOp<arith::AndIOp>()) &&
                         matchPattern(op.getRhs(), m_ConstantInt(&bits));
       x = op.getLhs())
    mask &= bits.getZExtValue();
  if (mask == ~0U || mask >> 16 != (mask & 0xffff))
    return;
  Emitter b(flip);
  Ptx ptx(b);
  std::string result = ptx.outputs(flip.getType());
  flip->replaceAllUsesWith(
      ptx.emit(formatv("lop3.b32 {0}, {1}, 0x6a;", result,
                       ptx.inputs({x, b.i32(mask), flip.getRhs()})),
               /*hasEffects=*/false));
  flip.erase();
}

/// The version of PTX that brought `op`, or 0 if it is as old as its chip.
static int64_t getPtxVersion(Operation *op) {
  using hopper::MmaType;
  auto mma = dyn_cast<ampere::MmaOp>(op);
  auto wgmma = dyn_cast<hopper::WgmmaOp>(op);
  bool mixesSigns =
      wgmma && wgmma.getAType() != wgmma.getBType() &&
      llvm::is_contained({MmaType::S8, MmaType::U8}, wgmma.getAType());
  return mixesSigns || (mma && mma.getType().isFloat(8)) ? 84 : 0;
}

/// Whether `op` has an instruction, in a kernel with `maps` tensor maps.
static LogicalResult check(Operation *op, const Gpu &gpu, size_t maps) {
  auto atomic = dyn_cast<simt::AtomicOp>(op);
  auto mma = dyn_cast<ampere::MmaOp>(op);
  if (isa_and_present<cdna::CdnaDialect>(op->getDialect()) ||
      (isa_and_present<hopper::HopperDialect>(op->getDialect()) &&
       gpu.family != Family::Hopper) ||
      (mma && mma.getType().isFloat(8) &&
       !gpu.getInstruction(mma.getType(),
                           mma.getBType().value_or(mma.getType()),
                           getDepth(mma))) ||
      (atomic && atomic.getKind() >= tile::AtomicKind::Cas &&
       !atomic.getExpected()))
    return op->emitOpError("has no instruction on ") << gpu.name;
  return TypeSwitch<Operation *, LogicalResult>(op)
      .Case<hopper::TmaLoadOp, hopper::TmaStoreOp>(
          [&](auto copy) -> LogicalResult {
            if (copy.getMap() < maps)
              return success();
            return copy.emitOpError("names a tensor map that the kernel lacks");
          })
      .Default(success());
}

/// Turns `function` into an entry point that takes `maps` tensor maps as well.
static LLVM::LLVMFuncOp declareEntry(func::FuncOp function, size_t maps) {
  using NVVM::NVVMDialect;
  Operation *module = function->getParentOp();
  Builder b(module);
  size_t words = function.getNumArguments();
  LLVM::LLVMFuncOp kernel = convertToEntry(
      function,
      SmallVector<Type>(maps, LLVM::LLVMPointerType::get(b.getContext())));
  kernel->setAttr(NVVMDialect::getKernelFuncAttrName(), b.getUnitAttr());
  kernel->setAttr(NVVMDialect::getReqntidAttrName(),
                  b.getDenseI32ArrayAttr(
                      static_cast<int32_t>(getCount(module, attr::kThreads))));
  // Without this, ptxas might spill so as to fit several blocks on a processor.
  kernel->setAttr(NVVMDialect::getMinctasmAttrName(), b.getI32IntegerAttr(1));
  if (int64_t registers = getCount(module, attr::kRegisters))
    kernel->setAttr(NVVMDialect::getMaxnregAttrName(),
                    b.getI32IntegerAttr(static_cast<int32_t>(registers)));

  DictionaryAttr byValue = b.getDictionaryAttr(
      {{LLVM::LLVMDialect::getByValAttrName(),
        TypeAttr::get(
            LLVM::LLVMArrayType::get(b.getI8Type(), hopper::kTensorMapBytes))},
       {LLVM::LLVMDialect::getAlignAttrName(),
        b.getI32IntegerAttr(kTensorMapAlignment)},
       {NVVMDialect::getGridConstantAttrName(), b.getUnitAttr()}});
  for (size_t index : llvm::seq(words, words + maps))
    kernel.setArgAttrs(index, byValue);
  return kernel;
}

namespace {
struct ConvertSimtToPtx
    : heddle::impl::ConvertSimtToPtxPassBase<ConvertSimtToPtx> {
  void getDependentDialects(DialectRegistry &registry) const override {
    Base::getDependentDialects(registry);
    registry.insert<NVVM::NVVMDialect>();
  }

  void runOnOperation() override {
    FailureOr<func::FuncOp> function = getKernel(getOperation());
    if (failed(function))
      return signalPassFailure();
    auto described =
        getOperation()->getAttrOfType<ArrayAttr>(attr::kTensorMaps);
    size_t count = described ? described.size() : 0;
    auto target = getOperation()->getAttrOfType<StringAttr>(attr::kTarget);
    const Gpu *gpu = Gpu::find(target ? target.getValue() : "sm_90");
    if (!gpu || gpu->family == Family::Cdna) {
      emitError(function->getLoc(), "this pass does not lower to ")
          << target.getValue();
      return signalPassFailure();
    }
    auto visit = [&](Operation *op) -> WalkResult {
      return check(op, *gpu, count);
    };
    if (function->walk(visit).wasInterrupted())
      return signalPassFailure();

    LLVM::LLVMFuncOp kernel = declareEntry(*function, count);
    ValueRange maps = kernel.getArguments().take_back(count);
    Emitter top(kernel);
    auto shared = LLVM::GlobalOp::create(
        top, LLVM::LLVMArrayType::get(top.getI8Type(), 0), /*isConstant=*/false,
        LLVM::Linkage::External, "shared_memory", Attribute(),
        block::kBufferAlignment, kSharedSpace);
    kernel.getBody().walk(roundPair);
    kernel.getBody().walk(maskAndFlip);
    bool isHopper = gpu->family == Family::Hopper;
    kernel.getBody().walk([&](Operation *op) {
      Emitter b(op);
      if (getPtxVersion(op) > getCount(getOperation(), attr::kPtxVersion))
        setCount(getOperation(), attr::kPtxVersion, getPtxVersion(op));
      Dialect *dialect = op->getDialect();
      if (isa_and_present<simt::SimtDialect>(dialect))
        op->replaceAllUsesWith(lowerSimt(b, op, shared, isHopper));
      else if (isa_and_present<ampere::AmpereDialect>(dialect))
        op->replaceAllUsesWith(ampereToPtx(b, op));
      else if (isa_and_present<hopper::HopperDialect>(dialect))
        op->replaceAllUsesWith(hopperToPtx(b, op, maps));
      else
        return;
      op->erase();
    });
  }
};
} // namespace
