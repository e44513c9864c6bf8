//===- CollAttrs.cpp - Meshes and placements ------------------------------===//

#include "Coll/Coll.h"

using namespace mlir;
using namespace heddle;
using namespace heddle::coll;

using Delimiter = AsmParser::Delimiter;
using EmitError = function_ref<InFlightDiagnostic()>;

static ParseResult parseAxis(AsmParser &parser, Axes &axes) {
  std::string name;
  if (parser.parseString(&name))
    return failure();
  axes.push_back(parser.getBuilder().getStringAttr(name));
  return success();
}

static LogicalResult verifyDistinct(EmitError emitError, AxesRef axes) {
  llvm::SmallDenseSet<StringAttr> seen;
  for (StringAttr axis : axes)
    if (!seen.insert(axis).second)
      return emitError() << "the axis " << axis << " appears twice";
  return success();
}

//===----------------------------------------------------------------------===//
// MeshAttr
//===----------------------------------------------------------------------===//

Attribute MeshAttr::parse(AsmParser &parser, Type) {
  SMLoc loc = parser.getCurrentLocation();
  Axes axes;
  SmallVector<int64_t> extents;
  if (parser.parseCommaSeparatedList(Delimiter::LessGreater, [&] {
        return failure(parseAxis(parser, axes) || parser.parseEqual() ||
                       parser.parseInteger(extents.emplace_back()));
      }))
    return {};
  return parser.getChecked<MeshAttr>(loc, parser.getContext(), AxesRef(axes),
                                     ArrayRef(extents));
}

void MeshAttr::print(AsmPrinter &printer) const {
  printer << "<";
  llvm::interleaveComma(llvm::seq(getAxes().size()), printer, [&](size_t at) {
    printer << getAxes()[at] << " = " << getExtents()[at];
  });
  printer << ">";
}

LogicalResult MeshAttr::verify(EmitError emitError, AxesRef axes,
                               ArrayRef<int64_t> extents) {
  if (axes.size() > kMaxAxes)
    return emitError() << "a mesh has at most " << kMaxAxes << " axes";
  int64_t ranks = 1;
  for (auto [axis, extent] : llvm::zip(axes, extents)) {
    if (isInferred(axis))
      return emitError() << "the name of an axis cannot start with '?'";
    if (extent < 1)
      return emitError() << "the axis " << axis << " needs at least one rank";
    if (extent > kMaxRanks || (ranks *= extent) > kMaxRanks)
      return emitError() << "a mesh has at most " << kMaxRanks << " ranks";
  }
  return verifyDistinct(emitError, axes);
}

std::optional<unsigned> MeshAttr::find(StringAttr axis) const {
  const StringAttr *found = llvm::find(getAxes(), axis);
  if (found == getAxes().end())
    return std::nullopt;
  return found - getAxes().begin();
}

int64_t MeshAttr::count(AxesRef axes) const {
  int64_t ranks = 1;
  for (auto [axis, extent] : llvm::zip(getAxes(), getExtents()))
    ranks *= llvm::is_contained(axes, axis) ? extent : 1;
  return ranks;
}

//===----------------------------------------------------------------------===//
// PlacementAttr
//===----------------------------------------------------------------------===//

static ParseResult parseAxes(AsmParser &parser, Axes &axes) {
  if (failed(parser.parseOptionalLSquare()))
    return parseAxis(parser, axes);
  return failure(parser.parseCommaSeparatedList([&] {
    return parseAxis(parser, axes);
  }) || parser.parseRSquare());
}

static ParseResult parseSplit(AsmParser &parser, Split &split) {
  if (succeeded(parser.parseOptionalQuestion()))
    return success();
  if (failed(parser.parseOptionalLParen())) {
    Axes &axes = split.emplace_back().axes;
    return failure(failed(parser.parseOptionalKeyword("_")) &&
                   parseAxes(parser, axes));
  }
  auto parsePart = [&] {
    Part &part = split.emplace_back();
    return failure(Size::parse(parser, part.extent) ||
                   (succeeded(parser.parseOptionalKeyword("by")) &&
                    parseAxes(parser, part.axes)));
  };
  if (parser.parseCommaSeparatedList(parsePart))
    return failure();
  if (split.size() == 1)
    split[0].extent = 0;
  return parser.parseRParen();
}

Attribute PlacementAttr::parse(AsmParser &parser, Type) {
  SMLoc loc = parser.getCurrentLocation();
  StatedSplits dims;
  auto parseDim = [&] { return parseSplit(parser, dims.emplace_back()); };
  if (parser.parseLess() ||
      parser.parseCommaSeparatedList(Delimiter::Square, parseDim) ||
      parser.parseGreater())
    return {};
  return getChecked([&] { return parser.emitError(loc); }, parser.getContext(),
                    std::move(dims));
}

void PlacementAttr::print(AsmPrinter &printer) const {
  auto printAxes = [&](AxesRef axes) {
    if (axes.size() == 1)
      printer << axes[0];
    else
      printer << toArray(getContext(), axes);
  };
  printer << "<[";
  llvm::interleaveComma(getDims(), printer, [&](const Split &split) {
    if (split.size() > 1) {
      printer << "(";
      llvm::interleaveComma(split, printer, [&](const Part &part) {
        printer.getStream() << part.extent;
        if (!part.axes.empty()) {
          printer << " by ";
          printAxes(part.axes);
        }
      });
      printer << ")";
    } else if (split.empty() || split[0].axes.empty()) {
      printer << (split.empty() ? "?" : "_");
    } else {
      printAxes(split[0].axes);
    }
  });
  printer << "]>";
}

LogicalResult PlacementAttr::verify(EmitError emitError, StatedSplits dims) {
  if (llvm::any_of(dims, [](const Split &split) {
        return split.size() > graph::kMaxRank;
      }))
    return emitError() << "a dimension has at most " << graph::kMaxRank
                       << " parts";
  return verifyDistinct(emitError,
                        coll::getAxes(Placement(dims.begin(), dims.end())));
}

PlacementAttr PlacementAttr::get(MLIRContext *context,
                                 const Placement &placement) {
  StatedSplits dims(placement.begin(), placement.end());
  for (Split &split : dims)
    if (split.size() == 1)
      split[0].extent = 0;
  return get(context, std::move(dims));
}

Axes PlacementAttr::getAxes() const {
  Axes axes;
  for (const Split &split : getDims())
    llvm::append_range(axes, coll::getAxes(split));
  return axes;
}

Placement PlacementAttr::on(ArrayRef<Size> shape, MeshAttr mesh) const {
  Placement placement;
  for (auto [split, extent] : llvm::zip_equal(getDims(), shape))
    placement.push_back(normalize(
        split.size() > 1 ? split : Split{{extent, coll::getAxes(split)}},
        mesh));
  return placement;
}

LogicalResult PlacementAttr::fits(ArrayRef<Size> shape, MeshAttr mesh,
                                  EmitError emitError, bool mayInfer) const {
  if (getDims().size() != shape.size())
    return emitError() << "the placement has " << getDims().size()
                       << " dimensions, and the tensor " << shape.size();
  for (StringAttr axis : getAxes())
    if (!mesh.find(axis) && !(mayInfer && isInferred(axis)))
      return emitError() << "the mesh has no axis " << axis;
  for (auto [split, extent] : llvm::zip(getDims(), shape)) {
    if (split.size() < 2)
      continue;
    // Dividing keeps the sizes small, and cannot wrap.
    std::optional<Size> rest = extent;
    for (const Part &part : split)
      if (rest)
        rest = part.extent.getConstant().value_or(1) > 0
                   ? rest->exactDiv(part.extent)
                   : std::nullopt;
    if (rest != 1)
      return emitError() << "the parts of a dimension must be positive, and "
                            "multiply to its extent of "
                         << extent.str();
  }
  return success();
}
