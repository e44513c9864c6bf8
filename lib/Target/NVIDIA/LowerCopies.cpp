//===- LowerCopies.cpp - Copies by the tensor memory accelerator ----------===//

#include "HopperLowering.h"

#include "heddle/Analysis/Views.h"

using namespace mlir;
using namespace heddle;
using namespace heddle::hopper;

/// A mappable tensor has no larger extent, and no tile is as long. So clamping
/// an offset to this keeps a window outside that was, and fits it in 32 bits.
constexpr int64_t kMaxCoordinate = int64_t{1} << 30;

CopyLowering::Boxes CopyLowering::cut(const simt::Copy &copy) {
  unsigned inner = copy.buffer.getInnerDim();
  layout::Shape shape = copy.buffer.getShape();
  int64_t elementBytes = tile::getElementBytes(copy.buffer.getTile());
  int64_t width = copy.buffer.getPanelWidth();
  int64_t height = std::min(shape[1 - inner], kMaxBoxRows);

  // The map's dimensions: the tile's two, and then the rest of the view's.
  SmallVector<int32_t> dims{copy.dims[inner], copy.dims[1 - inner]};
  for (int32_t dim : llvm::reverse(llvm::seq<int32_t>(copy.offsets.size())))
    if (!llvm::is_contained(dims, dim))
      dims.push_back(dim);
  SmallVector<int32_t> box(dims.size(), 1);
  box[0] = static_cast<int32_t>(width);
  box[1] = static_cast<int32_t>(height);
  NamedAttrList fields(
      {{"parameter", b.getI64IntegerAttr(getRoot(copy.view).getArgNumber())},
       {"dims", b.getDenseI32ArrayAttr(dims)},
       {"box", b.getDenseI32ArrayAttr(box)},
       {"swizzle", b.getI64IntegerAttr(width * elementBytes)}});
  if (copy.adds)
    fields.set("adds", TypeAttr::get(copy.buffer.getElementType()));
  Attribute map = b.getDictionaryAttr(fields);
  maps.insert(map);

  Emitter::Values origin;
  for (int32_t dim : dims) {
    Value offset = b.getScalar(copy.offsets[dim]);
    origin.push_back(
        b.resize(b.smin(b.smax(offset, -kMaxCoordinate), kMaxCoordinate), 32));
  }
  const layout::Layout &layout = copy.buffer.getLayout();
  layout::BitMatrix toOffset = layout.offsetsOf(layout.space);
  Boxes result{
      static_cast<unsigned>(llvm::find(maps, map) - maps.begin()), 0, {}};
  for (int64_t column = 0; column < shape[inner]; column += width) {
    for (int64_t row = 0; row < shape[1 - inner]; row += height) {
      int64_t offset = toOffset.apply(layout.space.point(inner, column) |
                                      layout.space.point(1 - inner, row));
      Box &next = result.boxes.emplace_back(
          Box{b.add(copy.address, offset * elementBytes), origin});
      next.coordinates[0] = b.add(origin[0], column);
      next.coordinates[1] = b.add(origin[1], row);
      result.bytes += width * height * elementBytes;
    }
  }
  return result;
}

/// Whether the engine, which knows only the tensor's own bounds, would treat
/// this window as the threads do.
static Value suitsEngine(ThreadEmitter &b, const simt::Copy &copy,
                         bool needsInterior) {
  WindowFacts facts(copy.view, copy.offsets, copy.dims);
  Value suits = b.i1(true);
  auto require = [&](Value condition) { suits = b.bitAnd(condition, suits); };
  if (!facts.startsAligned) {
    Value offset =
        b.getScalar(copy.offsets[copy.dims[copy.buffer.getInnerDim()]]);
    require(b.eq(b.bitAnd(offset, facts.vector - 1), 0));
  }
  // A store's coordinates may not be negative.
  if (!copy.fill)
    for (int32_t dim : copy.dims)
      require(b.sge(b.getScalar(copy.offsets[dim]), 0));
  WindowValues window = copy.getWindow(b, b.getView(copy.view));
  if (needsInterior) {
    require(window.isInterior(b, copy.buffer.getShape()));
  } else if (facts.isNarrowed) {
    WindowValues whole = copy.getWindow(b, b.getView(getRoot(copy.view)));
    require(b.eq(window.isInside, whole.isInside));
    for (auto [dim, wholeDim] : llvm::zip_equal(window.dims, whole.dims))
      require(b.eq(dim.count, wholeDim.count));
  }
  return suits;
}

template <typename Op>
void CopyLowering::dispatch(Op op, const simt::Copy &copy, unsigned threads,
                            unsigned batch, bool needsInterior,
                            function_ref<void(const Boxes &)> issue) {
  Value useEngine = op.getEngine() && op.getThreads()
                        ? suitsEngine(b, copy, needsInterior)
                        : b.i1(op.getEngine());
  b.when(
      useEngine,
      [&] {
        Value issues = b.eq(b.bitAnd(b.thread, threads - 1), 0);
        // A store at a negative index of another dimension misses the tensor.
        for (auto [dim, offset] : llvm::enumerate(b.getScalars(copy.offsets)))
          if (!copy.fill && !llvm::is_contained(copy.dims, dim))
            issues = b.bitAnd(issues, b.sge(offset, 0));
        b.when(issues, [&] { issue(cut(copy)); });
      },
      [&] { simt::copyWithThreads(b, copy, threads, batch); });
}

void CopyLowering::lower(block::CopyInOp op, Value buffer, Value barrier,
                         unsigned threads, unsigned batch) {
  block::BufferType type = op.getBufferType();
  Value fill = op.getFill() ? b.getScalar(op.getFill())
                            : b.constant(type.getElementType(), 0);
  // The engine fills with zeros only.
  dispatch(
      op, {type, buffer, op.getView(), op.getOffsets(), op.getDims(), fill},
      threads, batch, /*needsInterior=*/op.getFill() != nullptr,
      [&](const Boxes &boxes) {
        MBarrierExpectOp::create(b, barrier, boxes.bytes, /*arrive=*/false);
        for (const Box &box : boxes.boxes)
          TmaLoadOp::create(b, boxes.map, box.address, barrier,
                            box.coordinates);
      });
}

void CopyLowering::lower(block::CopyOutOp op) {
  // The engine clips a row only at the next multiple of 16 bytes.
  dispatch(op,
           {op.getBuffer().getType(), b.getScalar(op.getBuffer()), op.getView(),
            op.getOffsets(), op.getDims(), Value(), op.getAdd()},
           b.kernel.getThreads(), 2 * kCopyBatch,
           /*needsInterior=*/!getFacts(op.getView()).getWhole(),
           [&](const Boxes &boxes) {
             for (const Box &box : boxes.boxes)
               TmaStoreOp::create(b, boxes.map, box.address, box.coordinates,
                                  op.getAdd());
           });
  // Each copy counts as a group, even where the threads have done it.
  if (op.getEngine())
    b.when(b.eq(b.thread, 0), [&] { BulkCommitOp::create(b); });
}
