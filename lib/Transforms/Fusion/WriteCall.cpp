//===- WriteCall.cpp - Fuse into a kernel's loads and stores --------------===//

#include "KernelWriter.h"

using namespace mlir;
using namespace heddle;
using namespace heddle::fusion;

ViewUse::ViewUse(Value view) {
  for (Operation *user : tile::findViewUsers(view)) {
    if (isa<tile::DimOp, tile::NarrowOp>(user))
      continue;
    isOnlyLoaded &= isa<tile::LoadOp>(user);
    isOnlyStored &= isa<tile::StoreOp>(user);
    isInLoop |= user->getParentOfType<LoopLikeOpInterface>() != nullptr;
  }
}

template <typename Op>
static Frame getFrame(const Formula &nest, Op access, Type tile) {
  Frame frame(nest);
  frame.starts = access.getOffsets();
  frame.loops.assign(access.getDims().begin(), access.getDims().end());
  frame.shape = llvm::to_vector(tile::getShape(tile));
  return frame;
}

static void replaceLoad(KernelWriter &w, const Formula &nest,
                        tile::LoadOp load) {
  Frame frame = getFrame(nest, load, load.getType());
  Value inside = load.getMask();
  auto require = [&](unsigned dim, Value bound, auto compare) {
    Emitter::Values sides = w.level({w.getCounter(frame, dim), bound});
    inside = w.both(inside, (w.*compare)(sides[0], sides[1]));
  };
  for (auto [dim, loop] : llvm::enumerate(nest.loops))
    require(dim, w.getSize(loop.extent), &Emitter::ult);
  for (auto narrow = load.getView().getDefiningOp<tile::NarrowOp>(); narrow;
       narrow = narrow.getView().getDefiningOp<tile::NarrowOp>()) {
    require(narrow.getDim(), narrow.getLower(), &Emitter::sge);
    require(narrow.getDim(), narrow.getUpper(), &Emitter::slt);
  }
  Value fill = load.getFill() ? load.getFill()
                              : w.constant(getElementTypeOrSelf(load), 0);
  Value value =
      w.mask(inside, w.toMemory(w.evaluate(frame, nest.getRoot())), fill);
  load.replaceAllUsesWith(w.broadcast(value, frame.shape));
}

static void replaceStore(KernelWriter &w, const Formula &nest,
                         tile::StoreOp store) {
  Frame frame = getFrame(nest, store, store.getValue().getType());
  SmallVector<std::pair<const Term *, Value>> results;
  for (auto [index, term] : llvm::enumerate(nest.terms))
    if (term.kind == Term::Given)
      frame.values[index] = w.fromMemory(store.getValue(), term.element);
    else if (term.kind == Term::Store)
      results.emplace_back(&term,
                           w.toMemory(w.evaluate(frame, term.operands[0])));
  // Each result has the shape of the kernel's own, and so its bounds.
  for (auto [term, value] : results) {
    Value view =
        w.getView(term->buffer, nest.getWindow(*term), /*writes=*/true);
    for (auto narrow = store.getView().getDefiningOp<tile::NarrowOp>(); narrow;
         narrow = narrow.getView().getDefiningOp<tile::NarrowOp>())
      view = tile::NarrowOp::create(w, view.getType(), view, narrow.getDim(),
                                    narrow.getLower(), narrow.getUpper());
    tile::StoreOp::create(w, view, store.getOffsets(),
                          w.broadcast(value, frame.shape), store.getMask(),
                          store.getDims());
  }
}

void fusion::writeCall(KernelWriter &w, Group &group, func::FuncOp kernel) {
  auto call = cast<graph::CallOp>(group.op);
  w.grid = Sizes(call.getGrid());
  for (auto [index, operand] : llvm::enumerate(call.getParameters())) {
    Value old = kernel.getArgument(index), replacement;
    const Formula &nest = group.nests[operand];
    w.setLoc(kernel.getLoc());
    w.setInsertionPointToStart(&kernel.front());
    if (!isa<tile::ViewType>(old.getType())) {
      Frame frame(nest);
      replacement = w.evaluate(frame, nest.getRoot());
    } else if (nest.is(Term::Load) || nest.is(Term::Store)) {
      const Term &term = nest.terms[0];
      replacement = w.getView(term.buffer, nest.getWindow(term), term.writes());
    }
    if (replacement) {
      old.replaceAllUsesWith(replacement);
      if (auto argument = dyn_cast<BlockArgument>(replacement))
        if (Attribute name = kernel.getArgAttr(index, tile::kNameAttr))
          kernel.setArgAttr(argument.getArgNumber(), tile::kNameAttr, name);
      continue;
    }
    for (auto users = tile::findViewUsers(old);
         Operation *user : llvm::reverse(users)) {
      w.setLoc(user->getLoc());
      w.setInsertionPoint(user);
      if (auto dim = dyn_cast<tile::DimOp>(user))
        dim.replaceAllUsesWith(w.getSize(nest.loops[dim.getDim()].extent));
      else if (auto load = dyn_cast<tile::LoadOp>(user))
        replaceLoad(w, nest, load);
      else if (auto store = dyn_cast<tile::StoreOp>(user))
        replaceStore(w, nest, store);
      user->erase();
    }
  }
  llvm::BitVector isOld(kernel.getNumArguments());
  (void)kernel.eraseArguments(isOld.set(0, call.getParameters().size()));
}
