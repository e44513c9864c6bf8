//===- Call.h - The arguments of one call to a kernel ---------------------===//

#ifndef HEDDLE_PYTHON_CALL_H
#define HEDDLE_PYTHON_CALL_H

#include "Tensor.h"

#include <span>
#include <vector>

namespace heddle::python {

struct Parameter {
  py::str name;
  /// Null if there is none.
  py::object defaultValue;
  bool isConst = false, byPosition = true, byKeyword = true;
};

struct Signature {
  std::string kernel;
  std::vector<Parameter> parameters;

  /// Each parameter's value, as Python would bind a vectorcall. The values
  /// after the first `positional` belong to `keywords`, which may be null.
  std::vector<py::handle> bind(PyObject *const *values, size_t positional,
                               py::handle keywords) const;
};

/// Bound values, read as the runtime takes them. The fields of tuples count as
/// further values, which are numbered after the parameters'.
class Call {
public:
  Call(const Signature &signature, std::vector<py::handle> values);
  Call(const Call &) = delete;
  Call &operator=(const Call &) = delete;

  /// The same for two calls only if one trace serves both. It has addresses of
  /// objects, so whoever stores it must keep `describe()` too.
  const std::string &key() const { return traceKey; }

  /// For each parameter ("tensor", dtype, rank), ("list", dtype),
  /// ("packed", dtype, rank, axis, order, exact), ("scalar", type),
  /// ("const", value) or ("tuple", type, its fields' descriptions).
  py::list describe() const;

  py::dict valuesByName() const;

  bool hasTuples() const { return !tuples.empty(); }

  /// Reads all again, with the tuples at these positions as lists of tensors.
  void takeAsLists(const py::tuple &parameters);

  /// The sizes that go with a parameter: a tensor's extents, a list's length
  /// and its number of elements, the bits of a scalar if `withScalars`, and
  /// those of a tuple's fields.
  std::vector<int64_t> sizesOf(size_t parameter, bool withScalars) const;

  /// Refuses a write to one of `pinned`.
  void checkWrites(const bool *written) const;

  /// Tells autograd of the PyTorch tensors among the written arguments.
  void markChanged(const bool *written) const;

  /// All but the compile-time values. A list has two, and a packed tensor
  /// three.
  std::vector<HeddleArgument> arguments;
  /// The carriers, among those, with more bits in a row than int32 can count.
  std::vector<size_t> longRows;
  /// Those that a GPU reads from the host's memory.
  std::vector<size_t> pinned;
  Device device;
  HeddleStream stream = nullptr;

private:
  struct Slot {
    size_t value;
    int dtype = 0;
    py::object owner = {};
    /// Nothing for a scalar, a table or an empty list.
    std::optional<Device> device = {};
    const Packing *packing = nullptr;
  };

  struct List {
    size_t slot;
    /// A snapshot, as reading a tensor may run code that changes the list.
    py::tuple items;
    std::vector<std::optional<Tensor>> tensors = {};
    std::vector<int64_t> rows = {};
  };

  struct Tuple {
    size_t value, firstField;
    py::tuple fields;
  };

  void read();
  void readValues();
  void readValue(bool isConst, int depth, TensorReader &reader,
                 std::vector<py::handle> &byProtocol);
  void readTuple(py::tuple fields, int depth, TensorReader &reader,
                 std::vector<py::handle> &byProtocol);
  void startList(TensorReader &reader, std::vector<py::handle> &byProtocol);
  void finishList(List &list, TensorReader &reader,
                  std::span<const py::handle> byProtocol);
  void setTensor(size_t index, Tensor &&tensor);
  void addBounds(size_t index);
  void chooseDevice();
  void mapPinned(size_t index, const Slot &onGpu);
  std::string nameOf(size_t value) const;
  [[noreturn]] void blame(size_t value, const std::string &reason) const;

  const Signature &signature;
  std::vector<py::handle> values;
  /// One for each of `arguments`.
  std::vector<Slot> slots;
  std::vector<List> lists;
  std::vector<Tuple> tuples;
  /// What `takeAsLists` has put among the values.
  std::vector<py::object> replacements;
  std::vector<std::shared_ptr<const Packing>> packings;
  std::string traceKey;
  /// The value being read, for errors.
  size_t current = 0;
};

/// These return false for a value of another type.
bool readScalar(py::handle value, HeddleArgument &argument);
bool readNumPyScalar(py::handle value, HeddleArgument &argument);

std::string dtypeName(int code);

template <typename Value>
void appendBytes(std::string &key, const Value &value) {
  key.append(reinterpret_cast<const char *>(&value), sizeof value);
}

} // namespace heddle::python

#endif // HEDDLE_PYTHON_CALL_H
