//===- LowerCall.cpp - The operands of a called kernel --------------------===//

#include "KernelWriter.h"
#include "Lower.h"
#include "Materialize.h"

using namespace mlir;
using namespace heddle;
using namespace heddle::fusion;
using graph::getShape;

/// What a called kernel gets for an operand that it only reads.
static Formula getInput(Tensors &tensors, Value tensor,
                        ArrayRef<Value> parameters, bool multiplies) {
  unsigned rank = getShape(tensor).size();
  if (llvm::none_of(
          parameters,
          [](Value each) { return isa<tile::ViewType>(each.getType()); }) &&
      !tensors[tensor].has(Term::Checked) && tensors[tensor].loops.empty())
    return tensors[tensor];
  Formula formula = tensors[tensor];
  ViewUse use(parameters[0]);
  if (!tensors.schedule.merges || parameters.size() != 1 || !use.isOnlyLoaded ||
      formula.has(Term::Checked) || !formula.flatten(rank))
    return tensors.getStrided(tensor,
                              "the kernel does more with it than load tiles");
  preparePrologue(tensors, tensor,
                  !(multiplies && use.isInLoop) ||
                      suitsPrologue(formula, 2, tensors.schedule.gpu,
                                    tensors.schedule.typical));
  formula = tensors[tensor];
  formula.flatten(rank);
  return formula;
}

/// Strides under which a permutation of `tensor` can be reshaped for free, if
/// that is its fate and its rows stay contiguous.
static std::optional<Sizes> foreseeStrides(Value tensor) {
  Sizes coordinates = graph::getCoordinates(getShape(tensor).size());
  for (Operation *user : tensor.getUsers()) {
    auto view = dyn_cast<graph::ViewOp>(user);
    if (!view || coordinates.empty() ||
        view.getIndices().back() != coordinates.back() ||
        !std::ranges::is_permutation(view.getIndices(), coordinates) ||
        view.getType().getRank() != coordinates.size() ||
        llvm::none_of(view->getUsers(), llvm::IsaPred<graph::ReshapeOp>))
      continue;
    auto placeOf = [&](const Size &index) {
      return index.count(Size::Atom::Coordinate) - 1;
    };
    Sizes permuted(coordinates.size());
    for (auto [index, extent] : llvm::zip(view.getIndices(), getShape(tensor)))
      permuted[placeOf(index)] = extent;
    Sizes strides = graph::getRowMajorStrides(permuted);
    return llvm::map_to_vector<4>(view.getIndices(), [&](const Size &index) {
      return strides[placeOf(index)];
    });
  }
  return std::nullopt;
}

std::vector<Formula> fusion::lower(Tensors &tensors, graph::CallOp op,
                                   func::FuncOp kernel) {
  bool multiplies =
      kernel.walk([](tile::DotOp) { return WalkResult::interrupt(); })
          .wasInterrupted();
  Group group{Group::Call, op, {}};
  std::vector<Formula> outputs;
  for (auto [index, tensor] : llvm::enumerate(op.getInputs())) {
    SmallVector<Value> parameters;
    for (auto [operand, parameter] :
         llvm::zip(op.getParameters(), kernel.getArguments()))
      if (operand == static_cast<int32_t>(index))
        parameters.push_back(parameter);
    if (!llvm::is_contained(op.getWrites(), index)) {
      group.nests.push_back(
          parameters.empty()
              ? Formula()
              : getInput(tensors, tensor, parameters, multiplies));
      continue;
    }
    bool isNew = tensors[tensor].is(Term::Undefined);
    Formula &nest = group.nests.emplace_back(outputs.emplace_back(
        isNew ? tensors.allocate(tensor,
                                 foreseeStrides(op.getResult(outputs.size())))
              : tensors.duplicate(tensor)));
    nest.flatten(getShape(tensor).size());
    for (Loop &loop : nest.loops)
      loop.axis = loop.dim;
    nest.terms[0].kind = Term::Store;
    if (isNew && parameters.size() == 1 &&
        ViewUse(parameters[0]).isOnlyStored) {
      nest.terms[0].operands = {0};
      nest.terms.insert(nest.terms.begin(), {Term::Given, getElement(tensor)});
    }
  }
  tensors.schedule.add(std::move(group));
  return outputs;
}
