//===- LowerFlights.cpp - The buffers of collectives and transfers --------===//

#include "Lower.h"

using namespace mlir;
using namespace heddle;
using namespace heddle::fusion;

Group *fusion::lower(Tensors &tensors, coll::StartOpInterface op) {
  SmallVector<Formula, 1> spans;
  for (Value source : op->getOperands())
    spans.push_back(
        tensors.getSpan(source, getName(op) + " needs it in row-major order"));
  for (Value target : op.getDone()->getResults())
    spans.push_back(Formula::span(Term::Store,
                                  tensors.allocate(target).terms[0].buffer, 0,
                                  graph::getType(target).getNumElements()));
  return tensors.schedule.start(op, std::move(spans));
}

std::vector<Formula> fusion::lower(Tensors &tensors, coll::DoneOp op,
                                   Group *start) {
  tensors.schedule.end(start);
  std::vector<Formula> outputs;
  for (const Formula &span :
       ArrayRef(start->nests).take_back(op.getNumResults())) {
    const Term &target = span.terms[0];
    Sizes shape(target.buffer->type.getShape());
    outputs.push_back(
        Formula::load(target.buffer, target.element,
                      {0, shape, graph::getRowMajorStrides(shape)}));
  }
  return outputs;
}

void fusion::prepareChunks(Tensors &tensors, Value tensor) {
  constexpr StringLiteral kWhy = "the host reads it in chunks";
  if (!getMemory(tensor))
    tensors.getSpan(tensor, kWhy);
  else if (!tensors[tensor].isFlat())
    tensors.storeRowMajor(tensor, kWhy);
}

/// The host copies it in chunks, as part of the launch that computes it if it
/// can.
Formula fusion::lower(Tensors &tensors, coll::KeepOp op) {
  if (getMemory(op.getSource()) == getMemory(op.getResult()))
    return tensors[op.getSource()];
  prepareChunks(tensors, op.getSource());
  Formula place = tensors.allocate(op), nest = tensors[op.getSource()];
  Tensors::addStore(nest, place);
  tensors.schedule.add(
      {.kind = Group::Maps, .op = op, .nests = {nest}, .isOnHost = true});
  return place;
}
