//===- SimtToRocdl.cpp - Per-thread ops as ROCDL --------------------------===//

#include "heddle/Analysis/BlockKernel.h"
#include "heddle/Conversion/Atomics.h"
#include "heddle/Support/Kernel.h"
#include "heddle/Target/Passes.h"

#include "mlir/Dialect/LLVMIR/ROCDLDialect.h"
#include "llvm/ADT/TypeSwitch.h"
#include "llvm/Support/FormatVariadic.h"

namespace heddle {
#define GEN_PASS_DEF_CONVERTSIMTTOROCDLPASS
#include "heddle/Target/Passes.h.inc"
} // namespace heddle

using namespace mlir;
using namespace heddle;
using Values = Emitter::Values;

constexpr unsigned kBufferSpace = 8;
/// The last word of a buffer's descriptor: 32-bit elements, and no swizzle.
constexpr int64_t kBufferFlags = 0x27000;
/// The operand of `s_waitcnt` with `vmcnt` at 0 and the others at their
/// largest.
constexpr int64_t kWaitForVectorMemory = 0x0F70;
constexpr StringLiteral kBlockScope = "workgroup";
constexpr StringLiteral kDeviceScope = "agent";

/// LLVM 22 selects these wrongly. Its `v_bitop3` may get the wrong table where
/// an operand is used twice. Its `v_dot4` takes any op for an addition, and
/// cuts sums to 32 bits. Its `v_fma_mix` turns a product of -0 into +0.
constexpr StringLiteral kAvoidedInstructions =
    "-bitop3-insts,-dot7-insts,-fma-mix-insts";

/// What the kernel never reads, so that no register is set up for it.
constexpr StringLiteral kUnusedInputs[] = {
    "implicitarg-ptr",    "dispatch-ptr",      "dispatch-id",
    "queue-ptr",          "default-queue",     "completion-action",
    "hostcall-ptr",       "heap-ptr",          "lds-kernel-id",
    "multigrid-sync-arg", "flat-scratch-init", "workitem-id-y",
    "workitem-id-z",      "workgroup-id-y",    "workgroup-id-z",
    "cluster-id-y",       "cluster-id-z"};

static bool hasFiveExponentBits(Type format) {
  return isa<Float8E5M2Type, Float8E5M2FNUZType>(format);
}

/// Turns `function` into an entry point that takes the launch's two words too.
static LLVM::LLVMFuncOp declareEntry(func::FuncOp function) {
  auto threads =
      static_cast<int32_t>(getCount(function->getParentOp(), attr::kThreads));
  MLIRContext *context = function.getContext();
  LLVM::LLVMFuncOp kernel = convertToEntry(
      function, SmallVector<Type>(2, IntegerType::get(context, 64)));
  Builder b(context);
  auto *rocdl = context->getLoadedDialect<ROCDL::ROCDLDialect>();
  rocdl->getKernelAttrHelper().setAttr(kernel, b.getUnitAttr());
  rocdl->getReqdWorkGroupSizeAttrHelper().setAttr(
      kernel, b.getDenseI32ArrayAttr({threads, 1, 1}));
  rocdl->getFlatWorkGroupSizeAttrHelper().setAttr(
      kernel, b.getStringAttr(llvm::formatv("{0},{0}", threads)));
  // Accumulators stay in ordinary registers, where other instructions reach
  // them.
  SmallVector<Attribute> hints{b.getStrArrayAttr({"amdgpu-agpr-alloc", "0"})};
  for (StringRef input : kUnusedInputs)
    hints.push_back(b.getStringAttr("amdgpu-no-" + input));
  kernel.setPassthroughAttr(b.getArrayAttr(hints));
  kernel.setTargetFeaturesAttr(
      LLVM::TargetFeaturesAttr::get(context, kAvoidedInstructions));
  return kernel;
}

namespace {
class RocdlLowering {
public:
  RocdlLowering(const Gpu &gpu, func::FuncOp function)
      : gpu(gpu), b(function.getLoc(), function.getContext()),
        kernel(declareEntry(function)) {
    b.setInsertionPoint(kernel);
    Type bytes = LLVM::LLVMArrayType::get(
        b.getI8Type(), std::max<int64_t>(1, getCount(kernel->getParentOp(),
                                                     attr::kSharedBytes)));
    shared = LLVM::GlobalOp::create(
        b, bytes, /*isConstant=*/false, LLVM::Linkage::Internal,
        "shared.memory", Attribute(), block::kBufferAlignment,
        ROCDL::ROCDLDialect::kSharedMemoryAddressSpace);
    copies = b.getArrayAttr(LLVM::AliasScopeAttr::get(
        LLVM::AliasScopeDomainAttr::get(b.getContext())));
  }

  LogicalResult run() {
    WalkResult walk = kernel.getBody().walk([&](Operation *op) -> WalkResult {
      b.setInsertionPoint(op);
      b.setLoc(op->getLoc());
      if (isa<arith::DivSIOp, arith::DivUIOp, arith::RemSIOp, arith::RemUIOp>(
              op))
        hideDividend(op);
      if (auto division = dyn_cast<arith::DivFOp>(op))
        keepWide(division);
      if (!isa_and_present<simt::SimtDialect, cdna::CdnaDialect,
                           ampere::AmpereDialect, hopper::HopperDialect>(
              op->getDialect()))
        return success();
      std::optional<Values> results = isa<simt::SimtDialect>(op->getDialect())
                                          ? lowerSimt(op)
                                          : lowerCdna(op);
      if (!results)
        return LogicalResult(op->emitOpError("has no instruction on ")
                             << gpu.name);
      op->replaceAllUsesWith(*results);
      op->erase();
      return success();
    });
    return failure(walk.wasInterrupted());
  }

private:
  //===--------------------------------------------------------------------===//
  // Arithmetic that LLVM 22 would make inexact
  //===--------------------------------------------------------------------===//

  /// Operands that are known to have 24 bits would be divided as floats, which
  /// gives 1 for 0xbf2758 / 0xbf2759. So the dividend passes through a zero
  /// that LLVM cannot know: the high half of the number of blocks.
  void hideDividend(Operation *division) {
    auto type = dyn_cast<IntegerType>(division->getResult(0).getType());
    if (!type || type.getWidth() < 32)
      return;
    // These become a shift or a multiplication.
    APInt divisor;
    if (matchPattern(division->getOperand(1), m_ConstantInt(&divisor)) &&
        (type.getWidth() == 32 || divisor.isPowerOf2()))
      return;
    Value zero =
        b.resize(b.shift(kernel.getArguments().back(), -32), type.getWidth());
    division->setOperand(0, b.bitXor(division->getOperand(0), zero));
  }

  /// A reciprocal that is narrowed to f16 would be `v_rcp_f16`, which is not
  /// correctly rounded.
  void keepWide(arith::DivFOp division) {
    auto divisor = division.getRhs().getDefiningOp<arith::ExtFOp>();
    if (divisor && divisor.getIn().getType().isF16())
      division.getRhsMutable().assign(b.intrinsic(
          "llvm.arithmetic.fence", divisor.getType(), divisor.getResult()));
  }

  //===--------------------------------------------------------------------===//
  // Memory
  //===--------------------------------------------------------------------===//

  Type getPointerType(unsigned space) {
    return LLVM::LLVMPointerType::get(b.getContext(), space);
  }

  /// Shared addresses are i32 offsets into the one array there is.
  Value toPointer(Value address) {
    if (address.getType().isInteger(64))
      return LLVM::IntToPtrOp::create(
          b, getPointerType(ROCDL::ROCDLDialect::kGlobalMemoryAddressSpace),
          address);
    Value start = LLVM::AddressOfOp::create(b, shared);
    return LLVM::GEPOp::create(b, start.getType(), b.getI8Type(), start,
                               address);
  }

  /// The integers in which a value of `type` moves.
  Type getBits(Type type) {
    unsigned bytes = simt::getAccessBytes(type);
    if (bytes > 4)
      return VectorType::get(bytes / 4, b.getI32Type());
    return b.getIntegerType(8 * bytes);
  }

  Value toBits(Value value) {
    return b.reinterpret(value, getBits(value.getType()));
  }

  /// LLVM waits for every direct copy before an access that may alias it. The
  /// ring's own waits are what keeps those apart.
  void separateFromCopies(LLVM::AliasAnalysisOpInterface access,
                          Value address) {
    if (address.getType().isInteger(32))
      access.setNoAliasScopes(copies);
  }

  template <typename Op>
  Values load(Op op) {
    Value bits = b.choose(
        op.getPredicate(),
        [&]() -> Values {
          auto access = LLVM::LoadOp::create(
              b, getBits(op.getType()), toPointer(op.getAddress()),
              simt::getAccessBytes(op.getType()));
          separateFromCopies(access, op.getAddress());
          return {access};
        },
        [&]() -> Values { return {toBits(op.getOther())}; })[0];
    return {b.reinterpret(bits, op.getType())};
  }

  template <typename Op>
  Values store(Op op) {
    b.when(op.getPredicate(), [&] {
      separateFromCopies(
          LLVM::StoreOp::create(b, toBits(op.getValue()),
                                toPointer(op.getAddress()),
                                simt::getAccessBytes(op.getValue().getType())),
          op.getAddress());
    });
    return {};
  }

  Value update(simt::AtomicOp op) {
    Value pointer = toPointer(op.getAddress());
    auto relaxed = LLVM::AtomicOrdering::monotonic;
    if (op.getKind() != tile::AtomicKind::Add ||
        !isa<Float32Type, Float64Type>(op.getType()))
      return emitAtomic(b, op.getKind(), pointer, op.getValue(),
                        op.getExpected(), relaxed, kDeviceScope);
    // The hardware's float add needs the device's own memory, where tensors
    // are.
    auto add = LLVM::AtomicRMWOp::create(b, LLVM::AtomicBinOp::fadd, pointer,
                                         op.getValue(), relaxed, kDeviceScope);
    auto *rocdl = b.getContext()->getLoadedDialect<ROCDL::ROCDLDialect>();
    rocdl->getNoFineGrainedMemoryAttrHelper().setAttr(add, b.getUnitAttr());
    rocdl->getIgnoreDenormalModeAttrHelper().setAttr(add, b.getUnitAttr());
    return add;
  }

  /// Puts a value that all lanes share in scalar registers.
  Value toScalar(Value value) {
    return ROCDL::ReadfirstlaneOp::create(b, value.getType(), value);
  }

  /// A base that came from a reduction differs between lanes for all that LLVM
  /// knows, and it would loop over them at each access.
  Value describeBuffer(Value base) {
    return ROCDL::MakeBufferRsrcOp::create(
        b, getPointerType(kBufferSpace), toPointer(toScalar(base)),
        b.constant(b.getI16Type(), 0), b.i64(cdna::kBufferBytes),
        b.i32(kBufferFlags));
  }

  Values fence(LLVM::AtomicOrdering ordering, StringRef scope) {
    LLVM::FenceOp::create(b, ordering, scope);
    return {};
  }

  /// A fence waits for its own wave's stores, and a block's release for none.
  /// So the other waves finish theirs before the barrier that precedes it.
  Values fenceDevice(simt::FenceOp op) {
    for (Operation *earlier = op->getPrevNode();
         earlier && earlier->getNumRegions() == 0;
         earlier = earlier->getPrevNode()) {
      if (isa<ROCDL::SBarrierOp>(earlier)) {
        Emitter before(earlier);
        ROCDL::SWaitcntOp::create(before, kWaitForVectorMemory);
        break;
      }
    }
    return fence(LLVM::AtomicOrdering::acq_rel, kDeviceScope);
  }

  //===--------------------------------------------------------------------===//
  // Lanes
  //===--------------------------------------------------------------------===//

  Value shuffle(simt::ShuffleOp op) {
    if (!op.getButterfly() && matchPattern(op.getLane(), m_Zero()))
      return toScalar(op.getValue());
    Value lane = op.getLane();
    if (op.getButterfly())
      lane = b.bitXor(ROCDL::ThreadIdXOp::create(b, b.getI32Type()), lane);
    return ROCDL::DsBpermuteOp::create(
        b, b.getI32Type(), b.shift(b.bitAnd(lane, gpu.warpSize - 1), 2),
        op.getValue());
  }

  std::optional<Values> multiply(cdna::MfmaOp op) {
    Type type = op.getA().getType();
    Type element = getElementTypeOrSelf(type);
    unsigned depth =
        4 * simt::getAccessBytes(type) / tile::getElementBytes(element);
    // The chip's table says whether it has the instruction; LLVM would abort.
    Type number =
        element.isInteger() ? b.getIntegerType(8, /*isSigned=*/true) : element;
    Type aType = op.getAFormat().value_or(number);
    Type bType = op.getBFormat().value_or(number);
    if (!gpu.getInstruction(bType, aType, depth))
      return std::nullopt;

    // Operands name the formats. If the last four are all zero, LLVM picks the
    // form without scales.
    if (depth == 128) {
      Value zero = b.i32(0);
      return Values{ROCDL::mfma_scale_f32_16x16x128_f8f6f4::create(
          b, op.getType(),
          ValueRange{toBits(op.getA()), toBits(op.getB()), op.getAcc(),
                     b.i32(hasFiveExponentBits(aType)),
                     b.i32(hasFiveExponentBits(bType)), zero, zero, zero,
                     zero})};
    }

    // The intrinsics that came with gfx90a have names and types of their own.
    std::string suffix =
        llvm::formatv("{0}{1}", depth > 16 ? "." : "", element);
    if (op.getAFormat())
      suffix =
          llvm::formatv(".{0}.{1}", hasFiveExponentBits(aType) ? "bf8" : "fp8",
                        hasFiveExponentBits(bType) ? "bf8" : "fp8");
    if (element.isBF16() && depth == 16) {
      suffix += ".1k";
      type = VectorType::get(4, b.getI16Type());
    } else if (element.isInteger()) {
      type = depth == 32 ? b.getI64Type() : getBits(type);
    }
    OperationState state(
        b.getLoc(), llvm::formatv("rocdl.mfma.{0}.16x16x{1}{2}",
                                  op.getType().getElementType(), depth, suffix)
                        .str());
    // The last three operands would broadcast or permute lanes.
    state.addOperands({b.reinterpret(op.getA(), type),
                       b.reinterpret(op.getB(), type), op.getAcc(), b.i32(0),
                       b.i32(0), b.i32(0)});
    state.addTypes(op.getType());
    return Values{static_cast<OpBuilder &>(b).create(state)->getResult(0)};
  }

  //===--------------------------------------------------------------------===//
  // Ops
  //===--------------------------------------------------------------------===//

  /// The launch's two words.
  Value getFirstBlock() {
    return b.resize(kernel.getArguments().take_back(2)[0], 32);
  }
  Value getBlocks() { return b.resize(kernel.getArguments().back(), 32); }

  std::optional<Values> lowerSimt(Operation *op) {
    using namespace simt;
    Type i32 = b.getI32Type();
    return TypeSwitch<Operation *, std::optional<Values>>(op)
        .Case([&](ThreadIdOp) {
          return Values{ROCDL::ThreadIdXOp::create(b, i32)};
        })
        .Case([&](BlockIdOp) {
          return Values{
              b.add(ROCDL::BlockIdXOp::create(b, i32), getFirstBlock())};
        })
        .Case([&](GridSizeOp) { return Values{getBlocks()}; })
        .Case([&](SharedBaseOp) { return Values{b.i32(0)}; })
        .Case<LoadGlobalOp, LoadSharedOp>([&](auto op) { return load(op); })
        .Case<StoreGlobalOp, StoreSharedOp>([&](auto op) { return store(op); })
        .Case([&](AtomicOp op) -> std::optional<Values> {
          if (op.getKind() >= tile::AtomicKind::Cas && !op.getExpected())
            return std::nullopt;
          return Values{update(op)};
        })
        .Case([&](FenceOp op) { return fenceDevice(op); })
        .Case([&](ShuffleOp op) { return Values{shuffle(op)}; })
        .Case([&](Exp2Op op) {
          return Values{
              b.intrinsic("llvm.amdgcn.exp2", op.getType(), op.getOperand())};
        })
        .Default(std::nullopt);
  }

  std::optional<Values> lowerCdna(Operation *op) {
    using namespace cdna;
    Type i32 = b.getI32Type();
    return TypeSwitch<Operation *, std::optional<Values>>(op)
        .Case([&](BufferLoadOp op) {
          Value bits = ROCDL::RawPtrBufferLoadOp::create(
              b, getBits(op.getType()), describeBuffer(op.getBase()),
              op.getOffset(), b.i32(0), b.i32(0), nullptr, nullptr, nullptr);
          return Values{b.reinterpret(bits, op.getType())};
        })
        .Case([&](BufferStoreOp op) {
          ROCDL::RawPtrBufferStoreOp::create(
              b, toBits(op.getValue()), describeBuffer(op.getBase()),
              op.getOffset(), b.i32(0), b.i32(0), nullptr, nullptr, nullptr);
          return Values();
        })
        .Case([&](BufferCopyOp op) -> std::optional<Values> {
          if (!gpu.hasDirectCopies)
            return std::nullopt;
          ROCDL::RawPtrBufferLoadLdsOp::create(
              b, describeBuffer(op.getBase()), toPointer(op.getAddress()),
              b.i32(simt::kMaxAccessBytes), op.getOffset(), b.i32(0), b.i32(0),
              b.i32(0), copies, nullptr, nullptr);
          return Values();
        })
        .Case([&](WaitCopiesOp) {
          ROCDL::SWaitcntOp::create(b, kWaitForVectorMemory);
          return Values();
        })
        .Case([&](BarrierOp) {
          ROCDL::SBarrierOp::create(b);
          return Values();
        })
        .Case([&](ReleaseOp) {
          return fence(LLVM::AtomicOrdering::release, kBlockScope);
        })
        .Case([&](AcquireOp) {
          return fence(LLVM::AtomicOrdering::acquire, kBlockScope);
        })
        .Case([&](DppOp op) {
          constexpr uint32_t kAll = 0xF;
          return Values{ROCDL::DPPUpdateOp::create(
              b, i32, LLVM::PoisonOp::create(b, i32), op.getValue(),
              op.getControl(),
              /*rowMask=*/kAll, /*bankMask=*/kAll, /*boundCtrl=*/true)};
        })
        .Case([&](SwizzleOp op) {
          return Values{ROCDL::DsSwizzleOp::create(b, i32, op.getValue(),
                                                   b.i32(op.getPattern()))};
        })
        .Case([&](MfmaOp op) { return multiply(op); })
        .Case([&](SetPriorityOp op) {
          ROCDL::SetPrioOp::create(b, op.getPriority());
          return Values();
        })
        .Case([&](ScheduleBarrierOp) {
          ROCDL::SchedBarrier::create(b, /*mask=*/0);
          return Values();
        })
        .Default(std::nullopt);
  }

  const Gpu &gpu;
  Emitter b;
  LLVM::LLVMFuncOp kernel;
  LLVM::GlobalOp shared;
  /// The alias scope of direct copies.
  ArrayAttr copies;
};

struct ConvertSimtToRocdl
    : heddle::impl::ConvertSimtToRocdlPassBase<ConvertSimtToRocdl> {
  void getDependentDialects(DialectRegistry &registry) const override {
    Base::getDependentDialects(registry);
    registry.insert<ROCDL::ROCDLDialect>();
  }

  void runOnOperation() override {
    FailureOr<BlockKernel> kernel = BlockKernel::get(getOperation());
    if (failed(kernel) || failed(kernel->checkFamily(Family::Cdna)) ||
        failed(RocdlLowering(kernel->gpu, kernel->function).run()))
      signalPassFailure();
  }
};
} // namespace
