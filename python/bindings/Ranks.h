//===- Ranks.h - The world of ranks, and space on disk --------------------===//

#ifndef HEDDLE_PYTHON_RANKS_H
#define HEDDLE_PYTHON_RANKS_H

#include "Errors.h"
#include "heddle-c/Ranks.h"

namespace heddle::python {

/// It lasts as long as the process.
class World {
public:
  /// Under mpirun.
  explicit World(double timeout);
  /// `transport` has the methods `exchange` and `abort`.
  World(int rank, int size, py::object transport, double timeout);

  HeddleWorld *get() const { return handle; }

  py::list gather(const py::buffer &data, const std::string &purpose) const;

private:
  HeddleWorld *handle = nullptr;
};

void bindRanks(py::module_ &module);

} // namespace heddle::python

#endif // HEDDLE_PYTHON_RANKS_H
