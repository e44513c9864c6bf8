//===- Passes.h - Passes on graphs with a mesh ------------------*- C++ -*-===//

#ifndef HEDDLE_TRANSFORMS_COLL_PASSES_H
#define HEDDLE_TRANSFORMS_COLL_PASSES_H

#include "Coll/Coll.h"

#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Pass/Pass.h"

namespace heddle {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "heddle/Transforms/Coll/Passes.h.inc"

} // namespace heddle

#endif // HEDDLE_TRANSFORMS_COLL_PASSES_H
