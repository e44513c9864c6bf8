//===- LowerReductions.cpp - The loops of reductions and contractions -----===//

#include "Lower.h"
#include "Materialize.h"
#include "Tiling.h"

using namespace mlir;
using namespace heddle;
using namespace heddle::fusion;
using graph::getShape;

/// Stores the last term of `nest`, whose loops are the factors of `op`'s
/// rule.
static Formula addReduction(Tensors &tensors, graph::RuleOpInterface op,
                            Formula nest) {
  graph::Rule rule = op.getRule();
  Value result = op->getResult(0);
  Formula place = tensors.allocate(result), embedded = place;
  embed(embedded, getShape(result), rule.result, rule.getExtents(op));
  Tensors::addStore(nest, embedded);
  tensors.schedule.add(
      {nest.has(Term::Dot) ? Group::Contraction : Group::Reduction,
       op,
       {nest}});
  return place;
}

static void markReduced(Formula &nest, const graph::Rule &rule) {
  for (Loop &loop : nest.loops)
    if (!llvm::is_contained(rule.result, loop.dim))
      loop.role = Role::Reduced;
}

Formula fusion::lower(Tensors &tensors, graph::ReduceOp op) {
  if (llvm::all_of(op.getDims(),
                   [&](int dim) { return getShape(op.getSource())[dim] == 1; }))
    return tensors.rearrange(op.getSource(), [&](Formula &formula) {
      return formula.reshape(getShape(op));
    });
  Term reduce{Term::Reduce, getElement(op), {}, op};
  Formula nest = tensors.combine(op, {0}, reduce.operands);
  markReduced(nest, op.getRule());
  nest.add(reduce);
  return addReduction(tensors, op, nest);
}

void fusion::preparePrologue(Tensors &tensors, Value tensor, bool pays) {
  if (!tensors[tensor].is(Term::Load))
    tensors.store(tensor,
                  "a matrix product would compute it again for each tile",
                  /*onlyIfFree=*/pays && tensors.schedule.merges);
}

/// Stores an operand of a product unless the product's loop should compute
/// it.
static void prepareFactor(Tensors &tensors, Value tensor, double repeats) {
  const Formula &formula = tensors[tensor];
  unsigned rank = getShape(tensor).size();
  Typical typical = tensors.schedule.typical;
  if (isFragmented(formula, formula.getLoops(rank - 1), typical) ||
      isFragmented(formula, formula.getLoops(rank - 2), typical))
    tensors.store(tensor, "its strides would cut a product into narrow tiles");
  else
    preparePrologue(tensors, tensor,
                    suitsPrologue(formula, repeats, tensors.schedule.gpu,
                                  tensors.schedule.typical));
}

Formula fusion::lower(Tensors &tensors, graph::ContractOp op) {
  unsigned rank = op.getType().getRank();
  auto [rows, columns, depth] =
      std::array{getShape(op)[rank - 2], getShape(op)[rank - 1],
                 getShape(op.getLhs()).back()};
  // With a vector for an operand, a product is a reduction like any other.
  bool isMatrix =
      llvm::none_of(std::array{rows, columns, depth}, [&](const Size &extent) {
        return extent == 0 || tensors.schedule.typical(extent) == 1;
      });
  for (const auto &[operand, other] :
       {std::pair(op.getLhs(), columns), std::pair(op.getRhs(), rows)})
    if (isMatrix)
      prepareFactor(
          tensors, operand,
          std::ceil(static_cast<double>(tensors.schedule.typical(other)) /
                    128));
    else if (tensors.schedule.typical(other) > 1 &&
             !tensors[operand].is(Term::Load))
      preparePrologue(tensors, operand, Weight(tensors[operand]).isCheap());

  Term sum{isMatrix ? Term::Dot : Term::Product, getElement(op), {}, op};
  Formula nest = tensors.combine(op, {0, 1}, sum.operands);
  markReduced(nest, op.getRule());
  unsigned root = nest.add(sum);
  if (!isMatrix) {
    if (nest.getLoops(rank).empty())
      return nest;
    nest.add({Term::Reduce, getElement(op), {root}, op});
    return addReduction(tensors, op, nest);
  }
  // A batch that one operand lacks is only more rows or columns.
  std::array<Formula, 2> sides{nest, nest};
  for (auto [side, operand] : llvm::zip(sides, sum.operands))
    side.prune([&, &side = side, operand = operand](const Term &term) {
      return &term == &side.terms[operand];
    });
  for (auto [index, loop] : llvm::enumerate(nest.loops))
    if (loop.dim == rank - 2 ||
        (loop.dim < rank - 2 && !sides[1].varies(index)))
      loop.role = Role::Row;
    else if (loop.dim == rank - 1 ||
             (loop.dim < rank - 2 && !sides[0].varies(index)))
      loop.role = Role::Column;
  return addReduction(tensors, op, nest);
}
