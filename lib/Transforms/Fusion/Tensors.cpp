//===- Tensors.cpp - The formula of each tensor so far --------------------===//

#include "Tensors.h"
#include "Materialize.h"

using namespace mlir;
using namespace heddle;
using namespace heddle::fusion;

bool fusion::embed(Formula &formula, ArrayRef<Size> shape,
                   ArrayRef<int> factors, ArrayRef<Size> extents) {
  if (llvm::equal(factors, llvm::seq<int>(extents.size())))
    return true;
  return formula.view(shape, llvm::map_to_vector(factors, Size::coordinate),
                      extents);
}

Formula Tensors::allocate(graph::TensorType type, StringAttr memory,
                          Sizes strides) {
  // A file is read and written in runs.
  if (isDirectory(memory))
    strides = graph::getRowMajorStrides(type.getShape());
  return Formula::load(schedule.addBuffer({type, memory}),
                       type.getElementType(),
                       {0, Sizes(type.getShape()), std::move(strides)});
}

Formula Tensors::allocate(Value tensor, std::optional<Sizes> strides) {
  return allocate(
      graph::getType(tensor), getMemory(tensor),
      strides.value_or(graph::getRowMajorStrides(graph::getShape(tensor))));
}

bool Tensors::addStore(Formula &nest, Formula place) {
  if (!align(nest, place))
    return false;
  place.terms[0].kind = Term::Store;
  place.terms[0].operands = {nest.getRoot()};
  nest.add(place.terms[0]);
  return true;
}

Group Tensors::getCopy(Value tensor, Formula nest, const Twine &why) {
  Operation *op = tensor.getDefiningOp();
  Group group{Group::Maps,
              op ? op : tensor.getParentBlock()->getParentOp(),
              {std::move(nest)}};
  group.isOnHost = getMemory(tensor) != nullptr;
  if (!why.isTriviallyEmpty())
    group.explain("stored, since " + why);
  return group;
}

void Tensors::copy(Value tensor, const Formula &place, const Twine &why) {
  Formula nest = (*this)[tensor];
  if (nest.is(Term::Undefined))
    return;
  // A place has one loop for each dimension, which any others fit in.
  [[maybe_unused]] bool fits = addStore(nest, place);
  assert(fits);
  schedule.add(getCopy(tensor, std::move(nest), why));
}

Formula Tensors::duplicate(Value tensor) {
  Formula place =
      allocate(tensor, chooseStrides((*this)[tensor], graph::getShape(tensor),
                                     schedule.typical));
  copy(tensor, place, "it is then changed in place");
  return place;
}

bool Tensors::store(Value tensor, const Twine &why, bool onlyIfFree) {
  // What is the same along a dimension is stored once.
  graph::TensorType type = graph::getType(tensor);
  Formula nest = (*this)[tensor];
  Sizes shape(type.getShape()), indices = graph::getCoordinates(shape.size());
  SmallVector<unsigned> kept;
  for (unsigned dim : llvm::seq(shape.size())) {
    SmallVector<unsigned> loops = nest.getLoops(dim);
    if (nest.has(Term::Checked) ||
        llvm::any_of(loops, [&](unsigned loop) { return nest.varies(loop); }))
      llvm::append_range(kept, loops);
    else
      std::tie(shape[dim], indices[dim]) = std::pair(1, 0);
  }
  nest.reorder(kept);
  Formula place =
      allocate(graph::TensorType::get(shape, type.getElementType()),
               getMemory(tensor), chooseStrides(nest, shape, schedule.typical));
  if (!nest.is(Term::Undefined)) {
    addStore(nest, place);
    Group group = getCopy(tensor, std::move(nest), why);
    if (!onlyIfFree)
      schedule.add(std::move(group));
    else if (!schedule.join(group))
      return false;
  }
  place.view(shape, indices, type.getShape());
  set(tensor, std::move(place));
  return true;
}

void Tensors::storeRowMajor(Value tensor, const Twine &why) {
  Formula place = allocate(tensor);
  copy(tensor, place, why);
  set(tensor, std::move(place));
}

Formula Tensors::getStrided(Value tensor, const Twine &why) {
  Formula formula = (*this)[tensor];
  if (formula.is(Term::Load) && formula.flatten(graph::getShape(tensor).size()))
    return formula;
  store(tensor,
        formula.is(Term::Load) ? "no strides give this view of it" : why);
  return getStrided(tensor, why);
}

Formula Tensors::getSpan(Value tensor, const Twine &why) {
  Size count = graph::getType(tensor).getNumElements();
  const Formula &formula = (*this)[tensor];
  if (!formula.is(Term::Load) || !formula.isFlat() ||
      !formula.terms[0].buffer->repeats.getConstant() ||
      !llvm::all_of(formula.terms[0].access->steps, std::mem_fn(&Step::moves)))
    storeRowMajor(tensor, why);
  const Term &load = (*this)[tensor].terms[0];
  return Formula::span(Term::Load, load.buffer, load.access->offset, count);
}

Formula Tensors::rearrange(Value tensor, function_ref<bool(Formula &)> change) {
  Formula formula = (*this)[tensor];
  if (change(formula) && (formula.is(Term::Load) || !isOversized(formula)))
    return formula;
  storeRowMajor(tensor, "no strides give the next view of it");
  formula = (*this)[tensor];
  change(formula);
  return formula;
}

Formula Tensors::combine(graph::RuleOpInterface op, ArrayRef<unsigned> operands,
                         SmallVector<unsigned, 2> &roots) {
  graph::Rule rule = op.getRule();
  Sizes extents = rule.getExtents(op);
  // The largest operands are stored, one by one, until the rest fit together.
  SetVector<Value> inlined;
  for (unsigned index : operands)
    inlined.insert(op->getOperand(index));
  while (true) {
    Formula all = Formula::of(extents, {});
    all.terms.clear();
    roots.clear();
    bool fits = llvm::all_of(operands, [&](unsigned index) {
      Value tensor = op->getOperand(index);
      Formula formula = (*this)[tensor];
      if (!embed(formula, graph::getShape(tensor), rule.operands[index],
                 extents) ||
          !align(all, formula))
        return false;
      roots.push_back(all.add(formula));
      return true;
    });
    auto size = [&](Value tensor) {
      const Formula &formula = (*this)[tensor];
      return fits ? formula.terms.size() : formula.loops.size();
    };
    auto largest = llvm::max_element(
        inlined, [&](Value lhs, Value rhs) { return size(lhs) < size(rhs); });
    if (fits && (inlined.empty() || size(*largest) == 1 || !isOversized(all)))
      return all;
    if (fits)
      store(*largest, "its formula has grown too large");
    else
      storeRowMajor(*largest, "its loops do not fit those of another operand");
    inlined.erase(largest);
  }
}
