//===- ExpandRecords.cpp - Write print and assert to a log ----------------===//

#include "heddle/Support/Emitter.h"
#include "heddle/Support/Kernel.h"
#include "heddle/Transforms/Passes.h"

namespace heddle {
#define GEN_PASS_DEF_EXPANDRECORDSPASS
#include "heddle/Transforms/Passes.h.inc"
} // namespace heddle

using namespace mlir;
using namespace heddle;

// The words of the log, as runtime/Image.fbs describes them.
constexpr int64_t kCursorWord = 0;
constexpr int64_t kFailedWord = 1;
constexpr int64_t kAssertEntryWord = 2;
constexpr int64_t kFirstPrintWord = 64;
constexpr int64_t kEntryHeaderWords = 4;

namespace {
class LogWriter {
public:
  explicit LogWriter(Value log) : log(log) {}

  void expand(tile::PrintOp print) {
    Emitter b(print);
    int64_t words = kEntryHeaderWords;
    for (Value value : print.getValues())
      words += tile::countElements(value.getType());
    Value cursor = update(b, tile::AtomicKind::Add, kCursorWord, words);
    writeEntry(b, b.add(cursor, kFirstPrintWord), print);
    print.erase();
  }

  void expand(tile::AssertOp check) {
    Emitter b(check);
    b.when(b.eq(check.getCondition(), 0), [&] {
      Value failed = update(b, tile::AtomicKind::Exchange, kFailedWord, 1);
      b.when(b.eq(failed, 0),
             [&] { writeEntry(b, b.i64(kAssertEntryWord), check); });
    });
    check.erase();
  }

  ArrayRef<Attribute> getRecords() const { return records; }

private:
  Value update(Emitter &b, tile::AtomicKind kind, int64_t word, int64_t value) {
    return tile::AtomicOp::create(b, b.getI64Type(), kind,
                                  tile::MemoryOrder::Relaxed, log, b.i64(word),
                                  b.i64(value), Value(), Value());
  }

  /// Writes `value` in row-major order from word `start`.
  void write(Emitter &b, Value start, Value value) {
    value = b.bitcast(value, b.getI64Type());
    Value index = start;
    if (auto type = dyn_cast<RankedTensorType>(value.getType())) {
      index = tile::SplatOp::create(b, type, start);
      int64_t stride = type.getNumElements();
      for (auto [dim, extent] : llvm::enumerate(type.getShape()))
        index = b.add(
            index, b.mul(tile::IotaOp::create(b, type, dim), stride /= extent));
    }
    tile::ScatterOp::create(b, log, index, value, Value());
  }

  template <typename Op>
  void writeEntry(Emitter &b, Value start, Op op) {
    SmallVector<Value> values{b.i64(static_cast<int64_t>(records.size()))};
    for (unsigned axis : {0, 1, 2})
      values.push_back(tile::BlockIdOp::create(b, b.getI64Type(), axis));
    llvm::append_range(values, op.getValues());
    for (Value value : values) {
      write(b, start, value);
      start = b.add(start, tile::countElements(value.getType()));
    }
    records.push_back(b.getDictionaryAttr(
        {{"site", LocationAttr(op.getLoc())},
         {"pieces", op.getPieces()},
         {"formats", op.getFormats()},
         {"types", b.getTypeArrayAttr(op.getValues().getTypes())}}));
  }

  Value log;
  SmallVector<Attribute> records;
};

struct ExpandRecords : heddle::impl::ExpandRecordsPassBase<ExpandRecords> {
  void runOnOperation() override {
    FailureOr<func::FuncOp> kernel = getKernel(getOperation());
    if (failed(kernel))
      return signalPassFailure();
    SmallVector<Operation *> ops;
    kernel->walk([&](Operation *op) {
      if (isa<tile::PrintOp, tile::AssertOp>(op))
        ops.push_back(op);
    });
    if (ops.empty())
      return;

    LogWriter writer(appendWordsArgument(*kernel));
    for (Operation *op : ops) {
      if (auto print = dyn_cast<tile::PrintOp>(op))
        writer.expand(print);
      else
        writer.expand(cast<tile::AssertOp>(op));
    }
    getOperation()->setAttr(attr::kRecords,
                            ArrayAttr::get(&getContext(), writer.getRecords()));
  }
};
} // namespace
