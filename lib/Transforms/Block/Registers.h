//===- Registers.h - What a tile costs each thread --------------*- C++ -*-===//

#ifndef HEDDLE_TRANSFORMS_BLOCK_REGISTERS_H
#define HEDDLE_TRANSFORMS_BLOCK_REGISTERS_H

#include "Block/Block.h"

namespace heddle {

/// The bytes that one thread holds of a tile that has a layout.
inline size_t countBytesInThread(mlir::Type tile) {
  return layout::getLayout(tile).liveRegisters(tile::getShape(tile)).size() *
         tile::getElementBytes(tile);
}

} // namespace heddle

#endif // HEDDLE_TRANSFORMS_BLOCK_REGISTERS_H
