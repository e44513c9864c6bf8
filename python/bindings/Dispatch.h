//===- Dispatch.h - Finds the compiled code for a call --------------------===//

#ifndef HEDDLE_PYTHON_DISPATCH_H
#define HEDDLE_PYTHON_DISPATCH_H

#include "Launch.h"

namespace heddle::python {

/// `launch(kernel, grid, *args, **kwargs)`, as a vectorcall.
PyObject *launch(PyObject *, PyObject *const *values, Py_ssize_t positional,
                 PyObject *keywords);

/// The specialization and the facts that a launch on `target` would use.
py::tuple specialize(py::handle kernel, const std::string &target,
                     const py::tuple &values, const py::tuple &keywords);

/// A kernel with its arguments, for a caller that goes a step at a time.
class BoundCall {
public:
  BoundCall(const py::object &kernel, const py::tuple &positional,
            const py::dict &keywords);

  /// The same for calls that run the same code while the kernel's guards hold,
  /// overlap aside. Whoever stores it must keep `call->describe()` too.
  py::bytes identity() const;

  /// The sizes of these parameters, end to end. With no parameters given, those
  /// of all tensors and lists, each rounded up to a power of two.
  py::bytes sizes(const std::optional<std::vector<size_t>> &parameters) const;

  /// The tile IR that a launch would compile.
  py::object ir() const;

  /// Compiles and loads what a launch would run.
  py::object load() const;

  std::vector<double> time(py::handle grid, size_t count) const;

  /// Launches, and gives what a simulator counted on each line.
  py::list count(py::handle grid) const;

  std::unique_ptr<Call> call;

private:
  py::object kernel, dispatcher, signature;
  /// Keeps what `call` refers to alive.
  py::list values;
};

/// Reads one to three integers.
Grid readGrid(const std::string &kernel, py::handle grid);

} // namespace heddle::python

#endif // HEDDLE_PYTHON_DISPATCH_H
