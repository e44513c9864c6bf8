//===- Errors.h - Raises Heddle's Python exceptions -----------------------===//

#ifndef HEDDLE_PYTHON_ERRORS_H
#define HEDDLE_PYTHON_ERRORS_H

#include "heddle-c/Runtime.h"

#include <pybind11/pybind11.h>

#include <string>

namespace heddle::python {

namespace py = pybind11;

/// Takes a new reference from the Python C API, or throws its pending error.
inline py::object steal(PyObject *object) {
  if (!object)
    throw py::error_already_set();
  return py::reinterpret_steal<py::object>(object);
}

/// A string that lives for ever, as a fast attribute name.
inline py::handle intern(const char *name) {
  return steal(PyUnicode_InternFromString(name)).release();
}

/// A name from a module, kept for ever. The module must be imported already:
/// an import can release the GIL, which deadlocks in a static's initializer.
inline py::handle importName(const char *module, const char *name) {
  return py::getattr(py::handle(PyImport_GetModuleDict())[module], name)
      .release();
}

/// Text from C, where a path need not be UTF-8.
inline py::object decode(std::string_view text) {
  return steal(PyUnicode_DecodeUTF8(text.data(), py::ssize_t(text.size()),
                                    "surrogateescape"));
}

template <typename... Arguments>
[[noreturn]] void raise(const char *type, const Arguments &...arguments) {
  py::object error = py::module_::import("heddle._errors").attr(type);
  py::set_error(error, error(arguments...));
  throw py::error_already_set();
}

[[noreturn]] inline void refuse(const std::string &message) {
  raise("LaunchError", decode(message));
}

inline void check(HeddleStatus status) {
  if (status == HeddleStopped) {
    PyErr_SetNone(PyExc_KeyboardInterrupt);
    throw py::error_already_set();
  }
  if (status != HeddleSuccess)
    raise(status == HeddleSimulationFailed ? "SimulationError"
          : status == HeddleUnsuited       ? "Unsuited"
          : status == HeddleBadFile        ? "FileError"
          : status == HeddleRanksFailed    ? "DistributedError"
          : status == HeddleAssertFailed   ? "KernelError"
                                           : "LaunchError",
          decode(heddleLastError()));
}

template <typename Call>
auto withoutGil(Call call) {
  py::gil_scoped_release release;
  return call();
}

/// As `object.cast<const Class &>()`, which hashes the class's name each time.
template <typename Class>
const Class &unwrap(py::handle object) {
  static const auto *type = py::detail::get_type_info(typeid(Class));
  if (PyObject_TypeCheck(object.ptr(), type->type)) {
    auto *instance = reinterpret_cast<py::detail::instance *>(object.ptr());
    if (instance->simple_layout && instance->simple_holder_constructed)
      return *static_cast<const Class *>(instance->simple_value_holder[0]);
  }
  return object.cast<const Class &>();
}

/// What is wrong with an argument, as the rest of a sentence that names it.
struct BadArgument {
  std::string reason;
};

inline std::string typeName(py::handle object) {
  return Py_TYPE(object.ptr())->tp_name;
}

} // namespace heddle::python

#endif // HEDDLE_PYTHON_ERRORS_H
