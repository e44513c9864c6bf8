//===- ExpandPacked.cpp - Accesses to packed codes ------------------------===//

#include "Packing.h"

#include "heddle/Analysis/Views.h"
#include "heddle/Support/Kernel.h"
#include "heddle/Transforms/Passes.h"

#include "llvm/ADT/TypeSwitch.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/SaveAndRestore.h"

namespace heddle {
#define GEN_PASS_DEF_EXPANDPACKEDPASS
#include "heddle/Transforms/Passes.h.inc"
} // namespace heddle

using namespace mlir;
using namespace heddle;
using Values = Emitter::Values;

namespace {
/// A packed view, as its carriers and bounds.
struct PackedView {
  /// Narrowed on all other dimensions.
  Value carriers;
  /// For each dimension, in codes on the packed one.
  Values lowers, uppers;
  /// Whether the packed one is narrowed.
  bool isCut = false;
};

class Expander {
public:
  Expander(tile::PackedOp packed, bool unpacks)
      : packed(packed), packing(packed), dim(packed.getDim()), unpacks(unpacks),
        b(packed) {}

  void run() {
    Value carriers = packed.getCarriers();
    PackedView whole{carriers, {}, {}};
    for (unsigned each : llvm::seq(packed.getType().getRank())) {
      whole.lowers.push_back(b.i64(0));
      whole.uppers.push_back(
          tile::DimOp::create(b, b.getI64Type(), carriers, each));
    }
    whole.uppers[dim] = packing.countCodes(b, whole.uppers[dim]);

    SmallVector<std::pair<Operation *, PackedView>, 0> ops;
    auto addUsers = [&](Operation *op, const PackedView &view) {
      for (Operation *user : op->getUsers())
        ops.emplace_back(user, view);
    };
    addUsers(packed, whole);
    // NOLINTNEXTLINE(modernize-loop-convert): the list grows.
    for (size_t next = 0; next < ops.size(); ++next) {
      isWritten |= writesView(ops[next].first);
      if (auto op = dyn_cast<tile::NarrowOp>(ops[next].first))
        addUsers(op, narrow(op, ops[next].second));
    }
    for (auto &[op, bounds] : llvm::reverse(ops)) {
      b.setInsertionPoint(op);
      b.setLoc(op->getLoc());
      view = bounds;
      TypeSwitch<Operation *>(op)
          .Case<tile::LoadOp, tile::GatherOp, tile::StoreOp, tile::ScatterOp>(
              [&](auto op) { expand(op); });
      op->erase();
    }
    packed.erase();
  }

private:
  PackedView narrow(tile::NarrowOp op, PackedView narrowed) {
    b.setInsertionPoint(op);
    unsigned along = op.getDim();
    narrowed.lowers[along] = b.smax(narrowed.lowers[along], op.getLower());
    narrowed.uppers[along] = b.smin(narrowed.uppers[along], op.getUpper());
    narrowed.isCut |= along == dim;
    if (along != dim)
      narrowed.carriers = tile::NarrowOp::create(b, narrowed.carriers.getType(),
                                                 narrowed.carriers, along,
                                                 op.getLower(), op.getUpper());
    return narrowed;
  }

  Type getCarrierType(Type like) {
    return tile::withElement(like,
                             packed.getCarriers().getType().getElementType());
  }

  /// The coordinates in the view of a window's elements.
  template <typename Op>
  Values getIndices(Op op, Type type) {
    Values indices = llvm::map_to_vector<6>(op.getOffsets(), [&](Value offset) {
      return b.splatLike(offset, type);
    });
    for (auto [along, coordinate] :
         llvm::zip_equal(op.getDims(), b.coordinates(type)))
      indices[along] = b.add(coordinate, indices[along]);
    return indices;
  }

  Value isInside(ValueRange indices, unsigned along) {
    Value index = indices[along];
    Value isAbove =
        b.sge(index, b.splatLike(view.lowers[along], index.getType()));
    return b.bitAnd(isAbove, b.slt(index, b.splatLike(view.uppers[along],
                                                      index.getType())));
  }

  /// The carriers' own bounds do for the other dimensions.
  Value getMask(ValueRange indices, Value mask) {
    return mask ? b.bitAnd(isInside(indices, dim), mask)
                : isInside(indices, dim);
  }

  /// The axis of a window's tile that is packed, if it has whole units.
  template <typename Op>
  std::optional<unsigned> findWholeAxis(Op op, Type type) {
    size_t axis = llvm::find(op.getDims(), dim) - op.getDims().begin();
    if (axis == op.getDims().size() ||
        tile::getShape(type)[axis] % packing.unitCodes != 0)
      return std::nullopt;
    return axis;
  }

  Value merge(Values indices, Value carrier, Value bits, Value value,
              Value mask) {
    indices[dim] = carrier;
    Type type = getCarrierType(carrier.getType());
    unsigned width = 8 * tile::getElementBytes(type);
    return tile::AtomicOp::create(b, type, tile::AtomicKind::Merge,
                                  tile::MemoryOrder::Relaxed, view.carriers,
                                  indices, b.resize(value, width),
                                  b.resize(bits, width), mask);
  }

  /// Another block may be merging a neighbour into the same carrier.
  Value readCarriers(Values indices, Value carrier, Value mask) {
    if (isWritten) {
      Value none = b.constant(carrier.getType(), 0);
      return merge(indices, carrier, none, none, mask);
    }
    indices[dim] = carrier;
    Value carriers =
        tile::GatherOp::create(b, getCarrierType(carrier.getType()),
                               view.carriers, indices, mask, Value());
    if (!whyGathered.empty())
      explain(carriers.getDefiningOp(), whyGathered);
    return carriers;
  }

  //===--------------------------------------------------------------------===//
  // Reading
  //===--------------------------------------------------------------------===//

  Value assemble(Value index, function_ref<Value(Value)> read) {
    Value code =
        b.constant(tile::withElement(index.getType(), b.getI8Type()), 0);
    for (const Packing::Piece &piece : packing.locate(b, index))
      code = b.bitOr(piece.extract(b, read(piece.carrier)), code);
    return code;
  }

  Value gather(ValueRange indices, Value mask) {
    mask = getMask(indices, mask);
    return assemble(indices[dim], [&](Value carrier) {
      return readCarriers(indices, carrier, mask);
    });
  }

  /// Loads the carriers of `load`'s window as tiles.
  Value loadWhole(tile::LoadOp load, unsigned axis) {
    Type type = load.getType();
    int64_t units = tile::getShape(type)[axis] / packing.unitCodes;
    auto read = [&](int64_t first, int64_t count) {
      Values offsets(load.getOffsets());
      offsets[dim] = b.add(packing.findUnit(b, offsets[dim]), first);
      return tile::LoadOp::create(
          b, getCarrierType(tile::withExtent(type, axis, count)), view.carriers,
          offsets, Value(), Value(), load.getDims());
    };
    // The words of a plane are neighbours only within a unit.
    if (unpacks &&
        (units == 1 ? !packing.planes.empty() : packing.planes.size() == 1)) {
      Value code = b.constant(type, 0);
      for (const Packing::Plane &plane : packing.planes) {
        Value fields = block::UnpackOp::create(
            b, type, read(plane.first, units * plane.carriers), axis,
            plane.bits, plane.order);
        code = b.bitOr(b.shift(fields, plane.place), code);
      }
      return code;
    }
    Value carriers = read(0, units * packing.unitCarriers);
    Values indices = b.coordinates(type);
    return assemble(indices[axis], [&](Value carrier) {
      indices[axis] = carrier;
      return tile::TakeOp::create(b, getCarrierType(type), carriers, indices);
    });
  }

  /// Has what is outside the view or masked read as `op`'s fill, not as zero.
  template <typename Op>
  void finish(Op op, Value codes, ValueRange indices) {
    if (op.getFill()) {
      Value inside = getMask(indices, op.getMask());
      for (unsigned along : llvm::seq(indices.size()))
        inside = b.bitAnd(inside, isInside(indices, along));
      codes = b.select(inside, codes, b.splatLike(op.getFill(), op.getType()));
    }
    op.replaceAllUsesWith(codes);
  }

  void expand(tile::GatherOp op) {
    finish(op, gather(op.getIndices(), op.getMask()), op.getIndices());
  }

  void expand(tile::LoadOp op) {
    Values indices = getIndices(op, op.getType());
    std::optional<unsigned> axis = findWholeAxis(op, op.getType());
    bool isPartial = view.isCut || op.getMask();
    if (!axis || !isMultipleOf(op.getOffsets()[dim], packing.unitCodes) ||
        (isPartial && isWritten)) {
      llvm::SaveAndRestore why(
          whyGathered,
          llvm::formatv(
              "the window may not cover whole words of the packed tensor; make "
              "its offset and extent on the packed axis multiples of {0}",
              packing.unitCodes)
              .str());
      return finish(op, gather(indices, op.getMask()), indices);
    }
    Value codes = loadWhole(op, *axis);
    if (isPartial)
      codes = b.select(getMask(indices, op.getMask()), codes,
                       b.constant(op.getType(), 0));
    finish(op, codes, indices);
  }

  //===--------------------------------------------------------------------===//
  // Writing
  //===--------------------------------------------------------------------===//

  void scatter(ValueRange indices, Value codes, Value mask, bool mayCollide) {
    mask = getMask(indices, mask);
    SmallVector<Packing::Piece, 3> pieces = packing.locate(b, indices[dim]);
    for (const Packing::Piece &piece : pieces) {
      Value bits = piece.deposit(b, b.constant(codes.getType(), -1));
      Value value = piece.deposit(b, codes);
      merge(indices, piece.carrier, bits, value,
            b.bitAnd(mask, b.eq(b.eq(bits, 0), 0)));
      if (!mayCollide || &piece == &pieces.back())
        continue;
      // Of two writes to one code, only one that landed may go on with the
      // rest.
      Value landed = readCarriers(indices, piece.carrier, mask);
      Value wrong = b.bitAnd(b.bitXor(b.resize(landed, 32), value), bits);
      mask = b.bitAnd(
          mask,
          b.eq(b.resize(wrong, 8 * tile::getElementBytes(landed.getType())),
               0));
    }
  }

  void expand(tile::ScatterOp op) {
    scatter(op.getIndices(), op.getValue(), op.getMask(), /*mayCollide=*/true);
  }

  void expand(tile::StoreOp op) {
    Type type = op.getValue().getType();
    bool mayCollide = !getFacts(view.carriers).getDistinct();
    auto storeEach = [&] {
      scatter(getIndices(op, type), op.getValue(), op.getMask(), mayCollide);
    };
    SmallVector<int64_t> grown(tile::getShape(type));
    grown.push_back(Packing::kPackGrowth);
    std::optional<unsigned> axis = findWholeAxis(op, type);
    if (!axis || op.getMask() || (mayCollide && packing.planes.size() != 1) ||
        !tile::hasTileShape(RankedTensorType::get(grown, b.getI8Type())))
      return storeEach();
    Values offsets(op.getOffsets());
    Value start = offsets[dim];
    Value isWhole = isMultipleOf(start, packing.unitCodes)
                        ? b.i1(true)
                        : b.eq(b.bitAnd(start, packing.unitCodes - 1), 0);
    if (view.isCut) {
      Value room = b.sub(b.smax(view.uppers[dim], start), start);
      isWhole = b.bitAnd(isWhole, b.sge(start, view.lowers[dim]));
      isWhole = b.bitAnd(isWhole, b.sge(room, tile::getShape(type)[*axis]));
    }
    b.when(
        isWhole,
        [&] {
          offsets[dim] = packing.findUnit(b, start);
          tile::StoreOp::create(b, view.carriers, offsets,
                                packing.pack(b, op.getValue(), *axis), Value(),
                                op.getDims());
        },
        storeEach);
  }

  tile::PackedOp packed;
  const Packing packing;
  const unsigned dim;
  const bool unpacks;
  Emitter b;
  bool isWritten = false;
  /// These are of the op in hand.
  PackedView view;
  std::string whyGathered;
};

struct ExpandPacked : heddle::impl::ExpandPackedPassBase<ExpandPacked> {
  using Base::Base;

  void runOnOperation() override {
    SmallVector<tile::PackedOp> views;
    getOperation().walk([&](tile::PackedOp op) { views.push_back(op); });
    for (tile::PackedOp op : views)
      Expander(op, unpacks).run();
    if (!views.empty())
      eraseDeadOps(getOperation());
  }
};
} // namespace
