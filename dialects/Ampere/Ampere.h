//===- Ampere.h - The ampere dialect ----------------------------*- C++ -*-===//

#ifndef HEDDLE_AMPERE_AMPERE_H
#define HEDDLE_AMPERE_AMPERE_H

#include "mlir/Bytecode/BytecodeOpInterface.h"
#include "mlir/IR/BuiltinTypes.h"
#include "mlir/IR/OpDefinition.h"

#include "Ampere/dialects.h.inc"
#define GET_OP_CLASSES
#include "Ampere/ops.h.inc"

namespace heddle::ampere {

/// The K of the instruction.
unsigned getDepth(MmaOp op);

} // namespace heddle::ampere

#endif // HEDDLE_AMPERE_AMPERE_H
