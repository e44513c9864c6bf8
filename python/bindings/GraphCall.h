//===- GraphCall.h - The arguments of one call to a bundle ----------------===//

#ifndef HEDDLE_PYTHON_GRAPHCALL_H
#define HEDDLE_PYTHON_GRAPHCALL_H

#include "Call.h"
#include "heddle-c/Bundle.h"

namespace heddle::python {

/// One argument or result of a bundle.
struct Expected {
  const HeddleValueInfo *info;
  /// For a tensor. It is -1 if this release has no such dtype.
  int dtype;
  /// It belongs to another stage, and whatever is given is ignored.
  bool isAbsent = false;
  /// It lives in the host's memory or a directory, whatever the device.
  bool isOnHost = false;
};

/// Python's values, read as the runtime takes them. It checks what the runtime
/// cannot see: dtypes and devices.
class GraphCall {
public:
  /// `role` is what errors call each value.
  GraphCall(const char *graph, const char *role,
            std::span<const Expected> expected, py::handle values);

  std::vector<HeddleTensor> tensors() const;

  /// Tells autograd of the PyTorch tensors that are updated.
  void markChanged() const;

  /// A snapshot, as reading a tensor may run code that changes a list.
  const py::tuple values;
  std::vector<HeddleArgument> arguments;
  /// Nothing if no tensor lives on the device.
  std::optional<Device> device;
  HeddleStream stream = nullptr;

private:
  void read();
  void readNumber(py::handle value);
  void setTensor(Tensor &&tensor);
  std::string nameOf(size_t index) const;

  const char *role;
  std::span<const Expected> expected;
  std::vector<py::object> owners;
  /// The value being read, and the first that was a tensor.
  size_t current = 0, first = 0;
};

} // namespace heddle::python

#endif // HEDDLE_PYTHON_GRAPHCALL_H
