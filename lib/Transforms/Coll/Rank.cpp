//===- Rank.cpp - One rank's coordinates and shares -----------------------===//

#include "Rank.h"

#include "llvm/ADT/BitVector.h"

using namespace mlir;
using namespace heddle::graph;

namespace heddle::coll {

Size Rank::getCoordinate(StringAttr axis) const {
  return Size::symbol(firstCoordinate + *mesh.find(axis));
}

Size getBlock(const Size &extent, int64_t ranks) {
  return extent.isMultipleOf(ranks) ? extent.floorDiv(ranks)
                                    : extent.ceilDiv(ranks);
}

Size Rank::getExtent(const Part &part) const {
  Size extent = part.extent;
  for (StringAttr axis : part.axes) {
    int64_t ranks = mesh.count(axis);
    Size block = getBlock(extent, ranks);
    extent = extent.isMultipleOf(ranks)
                 ? block
                 : (extent - getCoordinate(axis) * block).clamp(block);
  }
  return extent;
}

Size Rank::getOffset(const Part &part) const {
  Size offset;
  Part outer{part.extent};
  for (StringAttr axis : part.axes) {
    offset = offset +
             getCoordinate(axis) * getBlock(getExtent(outer), mesh.count(axis));
    outer.axes.push_back(axis);
  }
  return offset;
}

Size Rank::getExtent(const Split &split) const {
  return product(llvm::map_to_vector(
      split, [&](const Part &part) { return getExtent(part); }));
}

Sizes Rank::getShape(const Placement &placement) const {
  return llvm::map_to_vector<4>(
      placement, [&](const Split &split) { return getExtent(split); });
}

/// The symbol of which `size` is a multiple, if it is no more than that.
static std::optional<unsigned> getScaledSymbol(const Size &size) {
  ArrayRef<Size::Term> terms = size.getTerms();
  if (terms.size() != 1 || terms[0].atoms.size() != 1 ||
      terms[0].atoms[0].kind != Size::Atom::Symbol)
    return std::nullopt;
  return terms[0].atoms[0].index;
}

static llvm::BitVector findArgumentSymbols(func::FuncOp function) {
  llvm::BitVector found(getTypicalValues(function).size());
  for (BlockArgument argument : function.getArguments()) {
    unsigned index = argument.getArgNumber();
    Sizes sizes = getArgumentStrides(function, index);
    llvm::append_range(sizes, getShape(argument));
    if (auto symbol =
            function.getArgAttrOfType<IntegerAttr>(index, kSymbolAttr))
      sizes.push_back(Size::symbol(symbol.getValue().getZExtValue()));
    for (const Size &size : sizes)
      if (std::optional<unsigned> symbol = getScaledSymbol(size))
        found.set(*symbol);
  }
  return found;
}

static PlacementAttr withSymbols(PlacementAttr placement,
                                 ArrayRef<Size> values) {
  StatedSplits dims = placement.getDims();
  for (Split &split : dims)
    for (Part &part : split)
      part.extent = part.extent.withSymbols(values);
  return PlacementAttr::get(placement.getContext(), std::move(dims));
}

static Sizes withSymbols(ArrayRef<Size> sizes, ArrayRef<Size> values) {
  return llvm::map_to_vector<4>(
      sizes, [&](const Size &size) { return size.withSymbols(values); });
}

static void replaceSymbols(func::FuncOp function, ArrayRef<Size> values) {
  AttrTypeReplacer replacer;
  replacer.addReplacement([&](graph::TensorType type) {
    return graph::TensorType::get(withSymbols(type.getShape(), values),
                                  type.getElementType());
  });
  replacer.addReplacement([&](SizesAttr sizes) {
    return SizesAttr::get(sizes.getContext(),
                          withSymbols(sizes.getValues(), values));
  });
  replacer.addReplacement(
      [&](PlacementAttr placement) { return withSymbols(placement, values); });
  replacer.recursivelyReplaceElementsIn(function, /*replaceAttrs=*/true,
                                        /*replaceLocs=*/false,
                                        /*replaceTypes=*/true);
  for (unsigned index : llvm::seq(function.getNumArguments()))
    if (auto old = function.getArgAttrOfType<IntegerAttr>(index, kSymbolAttr))
      function.setArgAttr(
          index, kSymbolAttr,
          IntegerAttr::get(old.getType(),
                           *getScaledSymbol(values[old.getInt()])));
}

FailureOr<Rank> addCoordinates(func::FuncOp function) {
  llvm::BitVector isKnown = findArgumentSymbols(function);
  Sizes values(isKnown.size());
  SmallVector<int64_t> typical;
  for (unsigned symbol : isKnown.set_bits()) {
    values[symbol] = Size::symbol(typical.size());
    typical.push_back(getTypicalValues(function)[symbol]);
  }
  Rank rank{getMesh(function), static_cast<unsigned>(typical.size())};

  for (auto split : function.getOps<SplitOp>()) {
    Sizes local = rank.getShape(
        withSymbols(split.getPlacement(), values)
            .on(withSymbols(getShape(split.getSource()), values), rank.mesh));
    for (auto [stated, extent] : llvm::zip(getShape(split), local)) {
      std::optional<unsigned> symbol = getScaledSymbol(stated);
      if (symbol && !isKnown[*symbol]) {
        isKnown.set(*symbol);
        values[*symbol] = extent.floorDiv(stated.getTerms()[0].coefficient);
      }
      if (stated.withSymbols(values) != extent)
        return emitError(split.getLoc())
               << "this split gives each rank an extent of " << extent.str()
               << ", not " << stated.str();
    }
  }
  // A symbol that is still unknown was that of a gradient which nothing took.
  if (rank.firstCoordinate < values.size())
    replaceSymbols(function, values);

  Builder b(function.getContext());
  typical.append(rank.mesh.getAxes().size(), 0);
  function->setAttr(kSymbolsAttr, b.getDenseI64ArrayAttr(typical));
  function->setAttr(kCoordinatesAttr,
                    b.getI64IntegerAttr(rank.firstCoordinate));
  return rank;
}

} // namespace heddle::coll
