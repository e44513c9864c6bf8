//===- Arguments.h - Checks a launch and lays it out as words -------------===//

#ifndef HEDDLE_RUNTIME_ARGUMENTS_H
#define HEDDLE_RUNTIME_ARGUMENTS_H

#include "Device.h"

namespace heddle::runtime {

/// Such as "an int".
const char *describeKind(HeddleArgumentKind kind);

/// A scalar's bits, or a tensor's address.
uint64_t wordOf(const HeddleArgument &argument);

/// Fails unless the grid is in range and the arguments have every fact that
/// the image's code relies on. Returns the number of blocks.
int64_t checkLaunch(const KernelImage &image, const HeddleLaunch &launch);

/// Fails unless the grid is in range.
int64_t countBlocks(const KernelImage &image, const int64_t (&grid)[3]);

/// The words of a checked launch, as Image.fbs orders them, but for the
/// addresses of the log and the gate.
std::vector<uint64_t> packWords(const KernelImage &image,
                                const HeddleLaunch &launch);

/// These do nothing if the image has no such thing.
void setLog(const KernelImage &image, std::span<uint64_t> words, void *log);
void setGate(const KernelImage &image, std::span<uint64_t> words, void *gate);

inline int64_t blocksOf(std::span<const uint64_t> words) {
  std::span grid = words.last<3>();
  return int64_t(grid[0] * grid[1] * grid[2]);
}

inline int64_t blocksOf(const HeddleLaunch &launch) {
  return launch.grid[0] * launch.grid[1] * launch.grid[2];
}

/// Fails if the image syncs its grid and so many blocks cannot run at once.
void checkResident(const HeddleModule &module, int64_t blocks);

/// Where a parameter's words start.
size_t firstWord(const KernelImage &image, size_t parameter);

} // namespace heddle::runtime

#endif // HEDDLE_RUNTIME_ARGUMENTS_H
