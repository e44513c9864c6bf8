//===- BlockToAmpere.cpp - cp.async, ldmatrix and mma.sync ----------------===//

#include "heddle/Conversion/WarpDot.h"
#include "heddle/Support/Kernel.h"
#include "heddle/Target/Passes.h"

#include "llvm/ADT/TypeSwitch.h"

namespace heddle {
#define GEN_PASS_DEF_CONVERTBLOCKTOAMPEREPASS
#include "heddle/Target/Passes.h.inc"
} // namespace heddle

using namespace mlir;
using namespace heddle;
using namespace heddle::ampere;
using layout::BitMatrix;

/// The K of a chain in a promoted dot. Its operands are all in registers at
/// once.
constexpr int64_t kChainDepth = 64;
static_assert(kChainDepth <= kMaxCoarseDepth);

namespace {
class MmaDot : public simt::WarpDot {
public:
  using WarpDot::WarpDot;

  /// Like `run`, but finishes a short chain of instructions on one patch of the
  /// accumulator, and adds its result, before it starts the next patch's.
  void runPromoted() {
    int64_t total = block::getTileType(dot.getLhs().getType()).getDimSize(1);
    int64_t stepDepth = total / countSteps();
    int64_t together = std::max<int64_t>(kChainDepth / stepDepth, 1);
    // No share of so many has more than one patch.
    auto shares =
        static_cast<unsigned>(b.getFragment(dot.getType()).points.size());
    for (int64_t first = 0; first < countSteps(); first += together) {
      auto steps = llvm::seq(first, std::min(first + together, countSteps()));
      links = std::min(static_cast<int64_t>(steps.size()) * stepDepth,
                       kChainDepth) /
              instruction.depth;
      for (int64_t step : steps)
        WarpDot::read(step);
      for (unsigned share : llvm::seq(shares))
        for (int64_t step : steps)
          multiply(step, share, shares);
    }
    finish();
  }

private:
  /// How `ldmatrix` reads an operand: as 8x8 matrices of 16 bits.
  struct Matrices {
    bool transposes;
    /// The points of a register's elements, and of the matrices of one load.
    BitMatrix elements, matrices;
    /// Lane 8 * j + r gives the address of row r of matrix j.
    simt::SharedAccess rows;
  };

  Type getElement() {
    return block::getTileType(dot.getLhs().getType()).getElementType();
  }
  unsigned countInWord() { return 4 / tile::getElementBytes(getElement()); }

  std::optional<Matrices> findMatrices(const Operand &operand,
                                       const simt::SharedAccess &access) {
    ArrayRef<uint32_t> steps = operand.steps.columns;
    BitMatrix elements{
        llvm::to_vector<8>(steps.take_front(llvm::Log2_32(countInWord())))};
    BitMatrix matrices{llvm::to_vector<8>(steps.drop_front(elements.size()))};
    // An operand of two matrices is read together with its next neighbour.
    for (uint32_t step : operand.fragment.layout.registers.columns)
      if (matrices.size() < 2 && !llvm::is_contained(steps, step) &&
          llvm::all_of(operand.fragment.points, [&](uint32_t point) {
            return operand.fragment.find(point ^ step);
          }))
        matrices.columns.push_back(step);

    // A row is 16 bytes. It lies in a word of each of four neighbouring lanes,
    // or, transposed, in every fourth lane.
    ArrayRef<uint32_t> threads = access.ofThread.columns;
    BitMatrix inQuad = access.ofPoint.after(elements).join(
        {llvm::to_vector<8>(threads.take_front(2))});
    BitMatrix ofQuad{llvm::to_vector<8>(threads.slice(2, 3))};
    BitMatrix row = BitMatrix::identity(inQuad.size());
    bool transposes = inQuad != row;
    if ((transposes && ofQuad != row) || !access.formsRuns(row.size()))
      return std::nullopt;
    BitMatrix ofLane =
        (transposes ? inQuad : ofQuad).join(access.ofPoint.after(matrices));
    ofLane.columns.resize(5);
    Matrices found{transposes, elements, matrices, access};
    found.rows.setThreadOffsets(
        ofLane.join({llvm::to_vector<8>(threads.drop_front(5))}));
    return found;
  }

  void read(Operand &operand, uint32_t point) override {
    if (!operand.access ||
        operand.registers[operand.fragment.find(point).value_or(0)])
      return;
    auto [entry, isNew] = known.try_emplace(&operand);
    if (isNew)
      if (std::optional<Matrices> found =
              findMatrices(operand, *operand.access))
        entry->second = std::make_unique<Matrices>(std::move(*found));
    Matrices *load = entry->second.get();
    if (!load)
      return WarpDot::read(operand, point);
    point &= ~load->matrices.usedOutputs();
    auto words = LoadMatrixOp::create(
        b, SmallVector<Type>(1U << load->matrices.size(), b.getI32Type()),
        load->rows.getAddress(load->rows.ofPoint.apply(point)),
        load->transposes);
    Type word = countInWord() == 1
                    ? getElement()
                    : VectorType::get(countInWord(), getElement());
    for (auto [matrix, bits] : llvm::enumerate(words.getResults())) {
      Values elements = b.unpack(LLVM::BitcastOp::create(b, word, bits));
      for (auto [number, element] : llvm::enumerate(elements))
        if (std::optional<size_t> index =
                operand.fragment.find(point | load->matrices.apply(matrix) |
                                      load->elements.apply(number)))
          operand.registers[*index] = element;
    }
  }

  Values pack(ValueRange elements) override {
    Values words;
    for (; !elements.empty(); elements = elements.drop_front(countInWord()))
      words.push_back(b.reinterpret(b.pack(elements.take_front(countInWord())),
                                    b.getI32Type()));
    return words;
  }

  Values issue(ValueRange lhs, ValueRange rhs, ValueRange acc) override {
    auto getType = [&](Factor factor) {
      return TypeAttr::get(getFactorType(factor, b.getContext()));
    };
    bool isMixed = instruction.rhsFactor != instruction.factor;
    Values sums(acc);
    if (links && issued++ == 0)
      held = std::exchange(sums,
                           Values(acc.size(), b.constant(acc[0].getType(), 0)));
    sums = MmaOp::create(b, acc.getTypes(), getType(instruction.factor),
                         isMixed ? getType(instruction.rhsFactor) : nullptr,
                         lhs[0], lhs[1], lhs[2], lhs[3], rhs[0], rhs[1], sums)
               .getResults();
    if (links && issued == links) {
      for (auto [sum, before] : llvm::zip_equal(sums, held))
        sum = arith::AddFOp::create(b, before, sum);
      issued = 0;
    }
    return sums;
  }

  /// The instructions of a chain, or 0 if the dot is not promoted; those issued
  /// so far; and the sums that wait for it.
  int64_t links = 0, issued = 0;
  Values held;
  /// Null for an operand that plain loads must read.
  DenseMap<Operand *, std::unique_ptr<Matrices>> known;
};

class AmpereEmitter : public simt::ThreadEmitter {
public:
  using ThreadEmitter::ThreadEmitter;

private:
  void lower(Operation *op) override {
    TypeSwitch<Operation *>(op)
        .Case([&](block::CopyInOp copy) {
          if (!copy.getEngine())
            return ThreadEmitter::lower(op);
          simt::copyDirectly(*this, copy, /*ofWarp=*/false,
                             [&](const simt::Place &place, Value address) {
                               AsyncCopyOp::create(*this, place.address,
                                                   address, place.predicate);
                             });
          copiesDirectly = true;
        })
        .Case([&](block::CommitOp) {
          if (copiesDirectly)
            AsyncCommitOp::create(*this);
        })
        .Case([&](block::LandOp land) {
          if (copiesDirectly)
            AsyncWaitOp::create(*this, land.getPending());
        })
        .Case([&](block::DotOp dot) {
          if (!kernel.getInstruction(dot))
            return ThreadEmitter::lower(op);
          if (dot->hasAttr(attr::kPromoted))
            return MmaDot(*this, dot).runPromoted();
          MmaDot(*this, dot).run();
        })
        .Default([&](Operation *) { ThreadEmitter::lower(op); });
  }

  /// Until then there is nothing to wait for.
  bool copiesDirectly = false;
};

struct ConvertBlockToAmpere
    : heddle::impl::ConvertBlockToAmperePassBase<ConvertBlockToAmpere> {
  void runOnOperation() override {
    FailureOr<BlockKernel> kernel = BlockKernel::get(getOperation());
    if (failed(kernel) || failed(kernel->checkFamily(Family::Ampere)) ||
        failed(kernel->checkLayouts()) ||
        failed(AmpereEmitter(*kernel).run()) ||
        failed(simt::checkArguments(getOperation(), kernel->gpu, 0)))
      signalPassFailure();
  }
};
} // namespace
