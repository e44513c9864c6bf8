//===- DeriveFacts.cpp - What dispatch would find, from sizes alone -------===//
//
// runtime/Facts.cpp checks these facts on numbers. It lets pass every stride
// that no address depends on, so the proofs here may take each extent to be at
// least 1.
//
//===----------------------------------------------------------------------===//

#include "heddle/Analysis/Buffers.h"
#include "heddle/Analysis/Ranks.h"
#include "heddle/Target/Gpu.h"
#include "heddle/Transforms/Plan/Passes.h"

namespace heddle {
#define GEN_PASS_DEF_DERIVEFACTSPASS
#include "heddle/Transforms/Plan/Passes.h.inc"
} // namespace heddle

using namespace mlir;
using namespace heddle;
using graph::Size;

/// The dimensions whose stride matters.
static SmallVector<unsigned> getLongDims(plan::WindowOp window) {
  return llvm::filter_to_vector(
      llvm::seq(window.getType().getRank()),
      [&](unsigned dim) { return window.getShape()[dim] != 1; });
}

static int chooseUnitDim(plan::WindowOp window) {
  int fallback = -1;
  for (int dim : llvm::reverse(llvm::seq(window.getType().getRank()))) {
    if (window.getShape()[dim] == 1)
      fallback = std::max(fallback, dim);
    else if (window.getStrides()[dim] == 1)
      return dim;
  }
  return fallback;
}

/// Whether each stride steps over all that the smaller ones reach.
static bool isOneToOne(plan::WindowOp window, ArrayRef<int64_t> typical) {
  SmallVector<std::pair<Size, Size>> dims;
  for (unsigned dim : getLongDims(window)) {
    const Size &stride = window.getStrides()[dim];
    dims.emplace_back(stride.evaluate(typical) < 0 ? stride * -1 : stride,
                      window.getShape()[dim]);
  }
  for (Size reach = 0; !dims.empty();) {
    // Several may qualify, and the typical values tell the smallest.
    auto *next = dims.end();
    for (auto &dim : dims)
      if ((dim.first - reach - 1).isNonNegative() &&
          (next == dims.end() ||
           dim.first.evaluate(typical) < next->first.evaluate(typical)))
        next = &dim;
    if (next == dims.end())
      return false;
    reach = reach + next->first * (next->second - 1);
    dims.erase(next);
  }
  return true;
}

static bool isDistinct(plan::LaunchOp launch, unsigned operand,
                       ArrayRef<int64_t> typical) {
  plan::WindowOp window = launch.getWindow(operand);
  bool isWritten = launch.isWritten(operand);
  for (unsigned index : llvm::seq(launch.getNumOperands())) {
    plan::WindowOp other = launch.getWindow(index);
    if (index != operand && other && other.getBuffer() == window.getBuffer() &&
        (isWritten || launch.isWritten(index)))
      return false;
  }
  return !isWritten || isOneToOne(window, typical);
}

static bool isAligned(plan::WindowOp window, int unitDim, func::FuncOp plan) {
  auto argument = dyn_cast<BlockArgument>(window.getBuffer());
  if (argument &&
      plan.getArgAttr(argument.getArgNumber(), graph::kUnalignedAttr))
    return false;
  auto inVector = [](auto type) {
    return 16 / tile::getElementBytes(type.getElementType());
  };
  return window.getOffset()[0].isMultipleOf(
             inVector(window.getBuffer().getType())) &&
         llvm::all_of(getLongDims(window), [&](int dim) {
           return dim == unitDim || window.getStrides()[dim].isMultipleOf(
                                        inVector(window.getType()));
         });
}

namespace {
/// A window's extremes on any rank at the typical values, with strides in
/// bytes.
struct Extremes {
  Extremes(plan::WindowOp window, ArrayRef<Interval> symbols) {
    auto bytes = static_cast<double>(
        tile::getElementBytes(window.getType().getElementType()));
    span = bytes;
    for (unsigned dim : getLongDims(window)) {
      double extent =
          include(extents, findInterval(window.getShape()[dim], symbols), 1);
      double stride = include(
          strides, findInterval(window.getStrides()[dim], symbols), bytes);
      span += stride * std::max(extent - 1, 0.0);
    }
  }

  using Bounds = std::ranges::min_max_result<double>;

  /// Widens `bounds` to hold a scaled range, and gives that range's top.
  static double include(Bounds &bounds, Interval range, double scale) {
    double top = scale * static_cast<double>(range.max);
    bounds = {std::min(bounds.min, scale * static_cast<double>(range.min)),
              std::max(bounds.max, top)};
    return top;
  }

  bool isSmall() const {
    return strides.min >= 0 && extents.max < 0x1p31 && span < 0x1p31;
  }
  bool isMappable() const {
    return extents.min >= 1 && extents.max <= 0x1p30 && strides.min >= 0 &&
           strides.max < 0x1p40;
  }

  Bounds extents{1, 1}, strides{0, 0};
  double span;
};
} // namespace

static tile::FactsAttr deriveFacts(plan::LaunchOp launch, unsigned operand,
                                   const Gpu *gpu) {
  auto plan = launch->getParentOfType<func::FuncOp>();
  ArrayRef<int64_t> typical = graph::getTypicalValues(plan);
  plan::WindowOp window = launch.getWindow(operand);
  tile::ViewType view = window.getType();
  int unitDim = chooseUnitDim(window);
  bool aligned = isAligned(window, unitDim, plan);
  bool whole =
      unitDim >= 0 && window.getShape()[unitDim].isMultipleOf(
                          16 / tile::getElementBytes(view.getElementType()));
  Extremes extremes(window, getAllRanks(plan));
  bool mappable = gpu && gpu->hasCopyEngine && aligned && unitDim >= 0 &&
                  view.getRank() <= 5 && extremes.isMappable();
  bool small = gpu && gpu->hasBuffers && extremes.isSmall();
  return tile::FactsAttr::get(launch.getContext(), unitDim, aligned, whole,
                              mappable, small,
                              isDistinct(launch, operand, typical));
}

namespace {
struct DeriveFacts : heddle::impl::DeriveFactsPassBase<DeriveFacts> {
  using Base::Base;

  void runOnOperation() override {
    func::FuncOp plan = graph::getFunction(getOperation());
    if (!plan)
      return;
    const Gpu *gpu = Gpu::find(target);
    SymbolTable symbols(getOperation());
    DenseSet<Operation *> taken;
    for (auto launch : plan.getOps<plan::LaunchOp>()) {
      auto module = symbols.lookup<ModuleOp>(launch.getKernel());
      if (!taken.insert(module).second) {
        module = module.clone();
        launch.setKernel(symbols.insert(module));
      }
      func::FuncOp kernel = graph::getFunction(module);
      SmallVector<DictionaryAttr> parameters;
      for (unsigned operand : llvm::seq(launch.getNumOperands())) {
        NamedAttrList attributes(kernel.getArgAttrDict(operand));
        if (launch.getWindow(operand))
          attributes.set(
              tile::kFactsAttr,
              deriveFacts(launch, operand, launch.getHost() ? nullptr : gpu));
        parameters.push_back(attributes.getDictionary(&getContext()));
      }
      kernel.setAllArgAttrs(parameters);
    }
  }
};
} // namespace
