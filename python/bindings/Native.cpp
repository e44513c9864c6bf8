//===- Native.cpp - The heddle._native module -----------------------------===//

#include "Bundle.h"
#include "Dispatch.h"
#include "Xla.h"

#include <pybind11/stl.h>

#include <algorithm>
#include <csignal>
#include <cstdlib>

using namespace heddle::python;
using namespace pybind11::literals;

namespace {

using Extents = std::vector<int64_t>;

class Memory {
public:
  Memory(Device where, size_t size) : device(where.open()) {
    check(withoutGil([&] { return heddleAllocate(device, size, &data); }));
  }
  ~Memory() { heddleFree(device, data); }
  Memory(const Memory &) = delete;
  Memory &operator=(const Memory &) = delete;

  uintptr_t address() const { return uintptr_t(data); }

private:
  HeddleDevice *device;
  void *data = nullptr;
};

void *pointer(uintptr_t address) { return reinterpret_cast<void *>(address); }

Tensor makeTensor(py::object owner, uintptr_t address, int dtype,
                  const Extents &shape, const Extents &strides, Device device,
                  bool readOnly) {
  if (shape.size() > HEDDLE_MAX_RANK || strides.size() != shape.size())
    throw py::value_error("an array has at most " +
                          std::to_string(HEDDLE_MAX_RANK) +
                          " dimensions, and a stride for each");
  Tensor tensor = {{pointer(address),
                    int32_t(shape.size()),
                    storedBitsOf(dtype),
                    readOnly,
                    {},
                    {}},
                   dtype,
                   device,
                   std::move(owner)};
  std::ranges::copy(shape, tensor.view.shape);
  std::ranges::copy(strides, tensor.view.strides);
  return tensor;
}

/// Work on the default stream sees what the tensor's own stream has written.
Tensor readTensor(py::handle object) {
  try {
    TensorReader reader(TensorReader::Lifetime::Any);
    std::optional<Tensor> direct = reader.readDirectly(object);
    Tensor tensor = direct ? std::move(*direct)
                           : reader.readByProtocol(object, {&object, 1});
    if (reader.stream())
      check(heddleStreamWait(tensor.device.open(), nullptr, reader.stream()));
    return tensor;
  } catch (const BadArgument &error) {
    refuse("the array " + error.reason);
  }
}

Device deviceOf(py::handle object) {
  try {
    return findDevice(object);
  } catch (const BadArgument &error) {
    refuse("the array " + error.reason);
  }
}

py::tuple toTuple(const int64_t *values, int count) {
  return py::cast(Extents(values, values + count));
}

/// The carriers' shape and strides, and the axis, first element and order; or
/// None if it is not packed.
py::object describePacking(const Tensor &tensor) {
  const Packing *packing = tensor.packing.get();
  if (!packing)
    return py::none();
  return py::make_tuple(toTuple(tensor.view.shape, tensor.view.rank),
                        toTuple(tensor.view.strides, tensor.view.rank),
                        packing->axis, packing->first,
                        py::tuple(py::bytes(packing->order)));
}

void bindMemory(py::module_ &module) {
  py::class_<Device>(module, "Device")
      .def(py::init([](int kind, int ordinal) {
        return Device{HeddleDeviceKind(kind), ordinal};
      }))
      .def_property_readonly("is_host", &Device::isHost)
      .def_property_readonly("name", &Device::name)
      .def_property_readonly("dlpack",
                             [](Device self) {
                               auto [type, id] = self.toDLPack();
                               return py::make_tuple(int(type), id);
                             })
      .def("target",
           [](Device self) { return heddleDeviceTarget(self.open()); })
      .def("runs",
           [](Device self, const std::string &target) {
             return heddleDeviceRuns(self.open(), target.c_str());
           })
      .def("model",
           [](Device self) { return decode(heddleDeviceModel(self.open())); })
      .def("copy",
           [](Device self, uintptr_t to, uintptr_t from, size_t size) {
             HeddleDevice *device = self.open();
             check(withoutGil([&] {
               return heddleCopy(device, pointer(to), pointer(from), size,
                                 nullptr);
             }));
           })
      .def("wait", [](Device self, uintptr_t stream, uintptr_t other) {
        check(heddleStreamWait(self.open(), pointer(stream), pointer(other)));
      });

  module.def("device_of", &deviceOf);

  py::class_<Memory>(module, "Memory")
      .def(py::init<Device, size_t>())
      .def_property_readonly("address", &Memory::address);

  py::class_<Tensor>(module, "Tensor")
      .def(py::init(&makeTensor))
      .def(py::init(&pack))
      .def(py::init(&readTensor))
      .def_property_readonly(
          "shape",
          [](Tensor &self) {
            Extents shape(self.view.shape, self.view.shape + self.view.rank);
            if (self.packing)
              shape[self.packing->axis] = self.packing->count;
            return py::tuple(py::cast(shape));
          },
          "The extent of each dimension.")
      .def_property_readonly(
          "strides",
          [](Tensor &self) {
            return toTuple(self.view.strides, self.view.rank);
          },
          "The step along each dimension, in elements.")
      .def_property_readonly(
          "_address", [](Tensor &self) { return uintptr_t(self.view.data); })
      .def_property_readonly("_read_only",
                             [](Tensor &self) { return self.view.readOnly; })
      .def_readonly("_code", &Tensor::dtype)
      .def_readonly("_device", &Tensor::device)
      .def_readonly("_owner", &Tensor::owner)
      .def_property_readonly("_packing", &describePacking)
      .def("_capsule", &exportTensor);
}

Signature makeSignature(std::string kernel, const py::list &parameters) {
  py::object inspect = py::module_::import("inspect").attr("Parameter");
  Signature signature = {std::move(kernel), {}};
  for (py::handle entry : parameters) {
    auto [parameter, isConst] = entry.cast<std::pair<py::object, bool>>();
    py::object kind = parameter.attr("kind"), value = parameter.attr("default");
    signature.parameters.push_back(
        {parameter.attr("name"),
         value.is(inspect.attr("empty")) ? py::object() : value, isConst,
         !kind.is(inspect.attr("KEYWORD_ONLY")),
         !kind.is(inspect.attr("POSITIONAL_ONLY"))});
  }
  return signature;
}

py::list launchModule(const Module &module, py::handle grid,
                      const py::tuple &values) {
  Signature signature = {"the kernel", {}};
  for (size_t i = 0; i < values.size(); ++i)
    signature.parameters.push_back({py::str(std::to_string(i)), {}});
  Call call(signature, {values.begin(), values.end()});
  py::list counts;
  module.launch(call, readGrid(signature.kernel, grid), nullptr, &counts);
  return counts;
}

void bindLaunches(py::module_ &module) {
  py::class_<BoundCall>(module, "BoundCall")
      .def(py::init<const py::object &, const py::tuple &, const py::dict &>())
      .def("ir", &BoundCall::ir)
      .def("load", &BoundCall::load)
      .def("time", &BoundCall::time)
      .def("count", &BoundCall::count)
      .def("is_captured",
           [](BoundCall &self) { return isCaptured(*self.call); })
      .def("device", [](BoundCall &self) { return self.call->device; })
      .def("describe", [](BoundCall &self) { return self.call->describe(); })
      .def("values", [](BoundCall &self) { return self.call->valuesByName(); });
  py::class_<Signature>(module, "Signature").def(py::init(&makeSignature));
  py::class_<Module>(module, "Module")
      .def(py::init<std::string_view, const std::string &, Device>())
      .def("launch", &launchModule);
  module.def("situation", [](const py::object &kernel, const py::tuple &values,
                             const py::dict &keywords,
                             const std::optional<std::vector<size_t>> &key) {
    BoundCall call(kernel, values, keywords);
    return py::make_tuple(call.identity(), call.sizes(key));
  });
  module.def("specialize", &specialize);
  module.def("synchronize", &synchronize);

  // pybind11 would build a tuple and a dict on every launch.
  static PyMethodDef methods[] = {
      {"launch",
       reinterpret_cast<PyCFunction>(reinterpret_cast<void (*)()>(launch)),
       METH_FASTCALL | METH_KEYWORDS, nullptr},
      {}};
  if (PyModule_AddFunctions(module.ptr(), methods) < 0)
    throw py::error_already_set();
}

py::object readCache(const std::string &directory, std::string_view key) {
  void *data = nullptr;
  size_t size = 0;
  if (withoutGil([&] {
        return heddleCacheRead(directory.c_str(), key.data(), key.size(), &data,
                               &size);
      }))
    return py::none();
  std::unique_ptr<void, void (*)(void *)> owner(data, std::free);
  return py::bytes(static_cast<char *>(data), size);
}

py::object writeCache(const std::string &directory, std::string_view key,
                      std::string_view data) {
  if (withoutGil([&] {
        return heddleCacheWrite(directory.c_str(), key.data(), key.size(),
                                data.data(), data.size());
      }))
    return decode(heddleLastError());
  return py::none();
}

/// Only Python's own handler is sure to raise. Another may let the program go
/// on, which then needs the launch's whole result. No Python code runs here, as
/// that would run the handlers, and they may launch.
void stopOnCtrlC() {
  static unsigned long mainThread;
  static py::handle getHandler, defaultHandler;
  mainThread = py::module_::import("threading")
                   .attr("main_thread")()
                   .attr("ident")
                   .cast<unsigned long>();
  py::module_::import("_signal");
  getHandler = importName("_signal", "getsignal");
  defaultHandler = importName("_signal", "default_int_handler");
  heddleSetStopCheck([]() -> int {
    if (PyThread_get_thread_ident() != mainThread)
      return false;
    py::gil_scoped_acquire gil;
    auto handler = py::reinterpret_steal<py::object>(
        PyObject_CallFunction(getHandler.ptr(), "i", SIGINT));
    PyErr_Clear();
    return handler.is(defaultHandler) && PyOS_InterruptOccurred();
  });
}

} // namespace

PYBIND11_MODULE(_native, module) {
  module.def("version", &heddleVersion);
  module.def("targets", &heddleTargets);
  module.def("weight_order", [](const std::string &target) {
    std::vector<int> order(HEDDLE_MAX_ORDER_SIZE);
    order.resize(heddleWeightOrder(target.c_str(), order.data()));
    return py::tuple(py::cast(order));
  });
  module.def("fingerprint", [] { return py::bytes(heddleFingerprint()); });
  module.def("compile", &compile, "source"_a, "target"_a, "stage"_a,
             "ptxas"_a = py::none(), py::kw_only(), "fuse"_a = true,
             "cache"_a = py::none());
  module.def("read_cache", &readCache);
  module.def("write_cache", &writeCache);
  stopOnCtrlC();
  bindMemory(module);
  bindLaunches(module);
  bindBundles(module);
  bindXla(module);
}
