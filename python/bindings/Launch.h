//===- Launch.h - Compiles, loads and runs kernels ------------------------===//

#ifndef HEDDLE_PYTHON_LAUNCH_H
#define HEDDLE_PYTHON_LAUNCH_H

#include "Call.h"
#include "heddle-c/Compiler.h"

#include <array>
#include <memory>

namespace heddle::python {

using Grid = std::array<int64_t, 3>;
using Output = std::unique_ptr<HeddleOutput, void (*)(HeddleOutput *)>;

/// `cache` is the directory in which a graph's kernels are kept.
py::bytes compile(std::string_view source, const std::string &target,
                  const std::string &stage,
                  const std::optional<std::string> &ptxas, bool fuse,
                  std::optional<std::string> cache);

/// An image that is ready to run on a device.
class Module {
public:
  Module(std::string_view image, const std::string &target, Device device);

  /// `written` marks the arguments that the kernel writes, and may be null. If
  /// `counts` is given, the simulator's are appended to it.
  void launch(const Call &call, const Grid &grid, const bool *written,
              py::list *counts = nullptr) const;

  /// The seconds of each of `count` launches, which leave no trace.
  std::vector<double> time(const Call &call, const Grid &grid,
                           size_t count) const;

private:
  HeddleLaunch describe(const Call &call, const Grid &grid,
                        HeddleListener listener) const;

  bool simulated;
  /// Holds the code of `loaded`, if that runs on the host.
  Output linked = {nullptr, heddleOutputDestroy};
  std::unique_ptr<HeddleModule, void (*)(HeddleModule *)> loaded = {
      nullptr, heddleModuleDestroy};
};

/// Whether the call's stream puts its work into a graph.
bool isCaptured(const Call &call);

void synchronize();

/// From HEDDLE_SIM_SEED.
uint64_t simulatorSeed();

} // namespace heddle::python

#endif // HEDDLE_PYTHON_LAUNCH_H
