//===- Tensor.cpp - NumPy and DLPack tensors, in place --------------------===//

#include "Tensor.h"

#include <pybind11/numpy.h>

#include <algorithm>

using namespace pybind11::literals;

namespace heddle::python {
namespace {

void setRank(HeddleTensor &view, int64_t rank) {
  if (rank < 0 || rank > HEDDLE_MAX_RANK)
    throw BadArgument{"has " + std::to_string(rank) +
                      " dimensions, and the limit is " +
                      std::to_string(HEDDLE_MAX_RANK)};
  view.rank = int32_t(rank);
}

void checkMemory(const HeddleTensor &view) {
  if (const char *flaw = heddleFindFlaw(&view))
    throw BadArgument{flaw};
}

Tensor fromNumPy(const py::array &array) {
  static py::handle codeOf = importName("heddle._interop", "code_of_numpy");
  static py::handle plainType = importName("numpy", "ndarray");
  if (!py::type::handle_of(array).is(plainType) &&
      py::isinstance(array,
                     py::module_::import("numpy.ma").attr("MaskedArray")))
    throw BadArgument{"is a masked array; pass x.filled() or x.data"};
  py::dtype dtype = array.dtype();
  py::object code = steal(PyObject_CallOneArg(codeOf.ptr(), dtype.ptr()));
  if (code.is_none() && !dtype.attr("isnative").cast<bool>())
    throw BadArgument{"is byte-swapped; convert it with "
                      "x.astype(x.dtype.newbyteorder('='))"};
  if (code.is_none())
    throw BadArgument{"has the unsupported dtype " +
                      std::string(py::str(dtype))};

  Tensor tensor;
  tensor.dtype = int(PyLong_AsLong(code.ptr()));
  tensor.owner = array;
  HeddleTensor &view = tensor.view;
  setRank(view, array.ndim());
  view.data = const_cast<void *>(array.data());
  view.elementBits = storedBitsOf(tensor.dtype);
  view.readOnly = !array.writeable();
  int64_t size = view.elementBits / 8;
  for (int dim = 0; dim < view.rank; ++dim) {
    view.shape[dim] = array.shape()[dim];
    view.strides[dim] = array.strides()[dim] / size;
    if (array.strides()[dim] % size && view.shape[dim] > 1 && array.size() > 0)
      throw BadArgument{"has elements that are not aligned to their size"};
  }
  checkMemory(view);
  return tensor;
}

Device fromDLPack(DLDevice device) {
  switch (device.device_type) {
  case kDLCPU:
  case kDLCUDAHost:
  case kDLROCMHost:
    return {};
  case kDLCUDA:
  case kDLCUDAManaged:
    return {HeddleDeviceCuda, device.device_id};
  case kDLROCM:
    return {HeddleDeviceHip, device.device_id};
  default:
    throw BadArgument{"is on an unsupported device (DLPack device type " +
                      std::to_string(device.device_type) + ")"};
  }
}

int fromDLPack(DLDataType type, bool padded) {
  static const std::vector<int> known = [] {
    std::vector<int> codes;
    for (py::handle code : importName("heddle._interop", "DTYPE_OF_CODE"))
      codes.push_back(code.cast<int>());
    return codes;
  }();
  int code = type.code * 256 + type.bits;
  if ((type.lanes != 1 && (padded || type.bits * type.lanes != 8)) ||
      std::ranges::find(known, code) == known.end())
    throw BadArgument{"has an unsupported dtype (DLPack type code " +
                      std::to_string(type.code) + ", of " +
                      std::to_string(type.bits * type.lanes) + " bits)"};
  return code;
}

/// DLPack does not say along which dimension the lanes of a byte run. It is the
/// one along which the bytes do, so that a transpose keeps its meaning.
int findLaneAxis(const HeddleTensor &view) {
  for (int dim = view.rank - 1; dim >= 0; --dim)
    if (view.strides[dim] == 1)
      return dim;
  return view.rank - 1;
}

Tensor spreadLanes(Tensor bytes, int lanes) {
  if (bytes.view.rank == 0) {
    bytes.view.rank = 1;
    bytes.view.shape[0] = bytes.view.strides[0] = 1;
  }
  int axis = findLaneAxis(bytes.view), dtype = bytes.dtype;
  if (bytes.view.shape[axis] > INT64_MAX / 8)
    throw BadArgument{"has too many elements"};
  int64_t count = bytes.view.shape[axis] * lanes;
  return pack(std::move(bytes), dtype, axis, 0, count, {});
}

/// Takes narrow elements that follow each other, and whose strides count them.
Tensor splitStream(Tensor stream) {
  HeddleTensor &view = stream.view;
  int axis = view.rank - 1, dtype = stream.dtype, bits = bitsOf(dtype);
  for (int dim = 0; dim < view.rank; ++dim)
    if (view.strides[dim] == 1 && view.shape[dim] > 1)
      axis = dim;
  int64_t count = view.shape[axis];
  bool empty = std::count(view.shape, view.shape + view.rank, 0);
  for (int dim = 0; dim < view.rank; ++dim) {
    int64_t &stride = view.strides[dim];
    if (empty || view.shape[dim] == 1)
      stride = 1;
    else if (dim == axis ? stride != 1 : stride * bits % 8 != 0)
      throw BadArgument{"has packed " + std::to_string(bits) +
                        "-bit elements that are not in contiguous rows which "
                        "each start on a byte"};
    else if (dim != axis)
      stride = stride * bits / 8;
  }
  view.shape[axis] = count / 8 * bits + (count % 8 * bits + 7) / 8;
  return pack(std::move(stream), dtype, axis, 0, count, {});
}

Tensor fromDLPack(const DLTensor &source, py::object owner,
                  bool padded = false) {
  Tensor tensor;
  tensor.dtype = fromDLPack(source.dtype, padded);
  tensor.device = fromDLPack(source.device);
  tensor.owner = std::move(owner);
  HeddleTensor &view = tensor.view;
  setRank(view, source.ndim);
  if (source.data)
    view.data = static_cast<char *>(source.data) + source.byte_offset;
  view.elementBits = storedBitsOf(tensor.dtype);
  uint64_t dense = 1;
  for (int dim = view.rank - 1; dim >= 0; --dim) {
    view.shape[dim] = source.shape[dim];
    view.strides[dim] = source.strides ? source.strides[dim] : int64_t(dense);
    dense *= source.shape[dim];
  }
  checkMemory(view);
  if (source.dtype.lanes != 1)
    tensor = spreadLanes(std::move(tensor), source.dtype.lanes);
  else if (source.dtype.bits < 8 && !padded && view.rank > 0)
    tensor = splitStream(std::move(tensor));
  return tensor;
}

Tensor fromDLPack(const DLManagedTensorVersioned &source, py::object owner) {
  if (source.version.major != DLPACK_MAJOR_VERSION)
    throw BadArgument{"uses DLPack " + std::to_string(source.version.major) +
                      ", and Heddle reads version 1"};
  Tensor tensor =
      fromDLPack(source.dl_tensor, std::move(owner),
                 source.flags & DLPACK_FLAG_BITMASK_IS_SUBBYTE_TYPE_PADDED);
  // Writes to a copy would be lost.
  tensor.view.readOnly = source.flags & (DLPACK_FLAG_BITMASK_READ_ONLY |
                                         DLPACK_FLAG_BITMASK_IS_COPIED);
  return tensor;
}

template <typename Managed>
constexpr const char *capsuleName =
    std::is_same_v<Managed, DLManagedTensor> ? "dltensor"
                                             : "dltensor_versioned";

/// Null if it is another capsule, or a consumer has renamed it to take it over.
template <typename Managed>
Managed *openCapsule(PyObject *capsule) {
  if (!PyCapsule_IsValid(capsule, capsuleName<Managed>))
    return nullptr;
  return static_cast<Managed *>(
      PyCapsule_GetPointer(capsule, capsuleName<Managed>));
}

template <typename Managed>
py::object wrap(Managed *managed) {
  return steal(PyCapsule_New(managed, capsuleName<Managed>, [](PyObject *self) {
    Managed *owned = openCapsule<Managed>(self);
    if (owned && owned->deleter)
      owned->deleter(owned);
  }));
}

template <typename Managed>
Managed *makeManaged(const py::object &object) {
  auto &tensor = object.cast<Tensor &>();
  int bits = bitsOf(tensor.dtype), lanes = tensor.packing ? 8 / bits : 1;
  auto *managed = new Managed();
  managed->dl_tensor = {
      tensor.view.data,
      tensor.device.toDLPack(),
      tensor.view.rank,
      {uint8_t(tensor.dtype / 256), uint8_t(bits), uint16_t(lanes)},
      tensor.view.shape,
      tensor.view.strides,
      0};
  managed->manager_ctx = object.inc_ref().ptr();
  managed->deleter = [](Managed *self) {
    if (Py_IsInitialized()) {
      py::gil_scoped_acquire gil;
      Py_DECREF(self->manager_ctx);
    }
    delete self;
  };
  return managed;
}

/// Runs a producer's export, and blames the argument if that fails.
template <typename Export>
auto askProducer(Export call) {
  try {
    return call();
  } catch (py::error_already_set &error) {
    if (!error.matches(PyExc_Exception))
      throw;
    std::string cause = py::str(error.value());
    throw BadArgument{"cannot be used in place: " +
                      cause.substr(0, cause.find('\n'))};
  }
}

/// PyTorch negates some views lazily, and DLPack cannot say so.
void refuseLazyNegation(const Torch &torch, py::handle object) {
  if (steal(PyObject_CallOneArg(torch.isNeg.ptr(), object.ptr())).ptr() ==
      Py_True)
    throw BadArgument{"is a lazily negated view; call .resolve_neg() on it"};
}

/// Null unless the object is one of PyTorch's tensors.
const Torch *torchOf(py::handle object) {
  const Torch *torch = Torch::find();
  return torch && torch->owns(object) ? torch : nullptr;
}

/// A type's DLPack C table, or null.
const DLPackExchangeAPI *findTable(py::handle type) {
  static py::handle name = intern("__dlpack_c_exchange_api__");
  py::object table = py::getattr(type, name, py::none());
  if (!PyCapsule_IsValid(table.ptr(), "dlpack_exchange_api"))
    return nullptr;
  auto *api = static_cast<const DLPackExchangeAPI *>(
      PyCapsule_GetPointer(table.ptr(), "dlpack_exchange_api"));
  return api->header.version.major == DLPACK_MAJOR_VERSION ? api : nullptr;
}

Tensor exportByTable(const DLPackExchangeAPI &api, py::handle object,
                     bool mayBorrow) {
  if (mayBorrow && api.dltensor_from_py_object_no_sync) {
    DLTensor borrowed;
    if (api.dltensor_from_py_object_no_sync(object.ptr(), &borrowed))
      throw py::error_already_set();
    return fromDLPack(borrowed, py::reinterpret_borrow<py::object>(object));
  }
  DLManagedTensorVersioned *managed = nullptr;
  if (api.managed_tensor_from_py_object_no_sync(object.ptr(), &managed))
    throw py::error_already_set();
  return fromDLPack(*managed, wrap(managed));
}

Device askDevice(py::handle object) {
  auto [type, id] =
      object.attr("__dlpack_device__")().cast<std::pair<int, int>>();
  return fromDLPack(DLDevice{DLDeviceType(type), id});
}

HeddleStream findStream(std::span<const py::handle> tensors) {
  static py::handle ask = importName("heddle._interop", "current_stream");
  py::list list;
  for (py::handle tensor : tensors)
    list.append(tensor);
  return HeddleStream(ask(list).cast<uintptr_t>());
}

} // namespace

Tensor pack(Tensor carriers, int dtype, int axis, int64_t first, int64_t count,
            std::string order) {
  const HeddleTensor &view = carriers.view;
  if (axis < 0 || axis >= view.rank)
    throw py::value_error("the packed axis is none of the carriers'");
  using Wide = __int128;
  Wide room = Wide(view.shape[axis]) * view.elementBits;
  if (first < 0 || count < 0 || (Wide(first) + count) * bitsOf(dtype) > room)
    throw py::value_error("the elements lie outside their carriers");
  bool exact = Wide(count) * bitsOf(dtype) == room;
  carriers.dtype = dtype;
  carriers.packing = std::make_shared<Packing>(
      Packing{axis, first, count, exact, std::move(order)});
  return carriers;
}

const Torch *Torch::find() {
  static py::handle name = intern("torch.autograd.graph");
  static Torch torch = {};
  if (torch.tensorType)
    return &torch;
  py::handle graph = PyDict_GetItem(PyImport_GetModuleDict(), name.ptr());
  // Another thread may be halfway through the import.
  if (!graph || !py::hasattr(graph, "increment_version"))
    return nullptr;
  // What that function calls, after a test that takes as long again.
  torch.incrementVersion = importName("torch._C", "_increment_version");
  py::handle type = importName("torch", "Tensor");
  torch.table = findTable(type);
  torch.isNeg = py::getattr(type, "is_neg").release();
  torch.tensorType = reinterpret_cast<PyTypeObject *>(type.ptr());
  return &torch;
}

HeddleDevice *Device::open() const {
  HeddleDevice *device = nullptr;
  check(withoutGil([&] { return heddleDeviceGet(kind, ordinal, &device); }));
  return device;
}

std::optional<Tensor> TensorReader::readDirectly(py::handle object) {
  static py::handle ownType = py::type::handle_of<Tensor>();
  static py::handle numPyType = importName("numpy", "ndarray");
  // The usual types, before the tests that search for a module or a base.
  if (py::type::handle_of(object).is(numPyType))
    return fromNumPy(py::reinterpret_borrow<py::array>(object));
  if (reinterpret_cast<PyObject *>(Py_TYPE(object.ptr())->tp_base) ==
      ownType.ptr())
    return unwrap<Tensor>(object);
  if (const Torch *torch = torchOf(object))
    return readByTable(object, torch->table, torch);
  if (py::isinstance<py::array>(object))
    return fromNumPy(py::reinterpret_borrow<py::array>(object));
  if (PyObject_TypeCheck(object.ptr(),
                         reinterpret_cast<PyTypeObject *>(ownType.ptr())))
    return unwrap<Tensor>(object);
  return readByTable(object, findTable(py::type::handle_of(object)), nullptr);
}

std::optional<Tensor> TensorReader::readByTable(py::handle object,
                                                const DLPackExchangeAPI *api,
                                                const Torch *torch) {
  if (!api)
    return std::nullopt;
  // What a collective of PyTorch's returns holds the tensor that it fills.
  if (torch && Py_TYPE(object.ptr())->tp_name ==
                   std::string_view("AsyncCollectiveTensor"))
    return readByTable(object.attr("trigger_wait")(), api, torch);
  return askProducer([&] {
    if (torch)
      refuseLazyNegation(*torch, object);
    // A bare description costs less. It cannot say "read-only", which no
    // PyTorch tensor is.
    Tensor tensor =
        exportByTable(*api, object, torch && lifetime == Lifetime::Call);
    if (!tensor.device.isHost() && !chosen &&
        api->current_work_stream(tensor.device.toDLPack().device_type,
                                 tensor.device.ordinal, &chosen.emplace()))
      throw py::error_already_set();
    return tensor;
  });
}

Tensor TensorReader::readByProtocol(py::handle object,
                                    std::span<const py::handle> peers) {
  py::object capsule = askProducer([&] {
    if (const Torch *torch = torchOf(object))
      refuseLazyNegation(*torch, object);
    Device device = askDevice(object);
    py::object stream = py::none();
    if (!device.isHost()) {
      if (!chosen)
        chosen = findStream(peers);
      // The protocol calls CUDA's default stream 1, and ROCm's 0.
      uintptr_t defaultStream = device.kind == HeddleDeviceCuda ? 1 : 0;
      stream = py::int_(*chosen ? uintptr_t(*chosen) : defaultStream);
    }
    py::object method = object.attr("__dlpack__");
    try {
      return method("stream"_a = stream, "copy"_a = false,
                    "max_version"_a = py::make_tuple(DLPACK_MAJOR_VERSION,
                                                     DLPACK_MINOR_VERSION));
    } catch (py::error_already_set &error) {
      if (!error.matches(PyExc_TypeError))
        throw;
      // The producer is older than DLPack 1.
      return method("stream"_a = stream);
    }
  });
  if (auto *managed = openCapsule<DLManagedTensorVersioned>(capsule.ptr()))
    return fromDLPack(*managed, capsule);
  if (auto *managed = openCapsule<DLManagedTensor>(capsule.ptr()))
    return fromDLPack(managed->dl_tensor, capsule);
  throw BadArgument{"has a __dlpack__ method that returns no DLPack capsule"};
}

bool hasDLPackProtocol(py::handle object) {
  return py::hasattr(py::type::handle_of(object), "__dlpack__");
}

Device findDevice(py::handle object) {
  TensorReader reader(TensorReader::Lifetime::Call);
  if (std::optional<Tensor> tensor = reader.readDirectly(object))
    return tensor->device;
  if (!hasDLPackProtocol(object))
    throw BadArgument{"is a " + typeName(object) + ", not a tensor"};
  return askProducer([&] { return askDevice(object); });
}

py::object exportTensor(const py::object &tensor, bool versioned) {
  const auto &source = tensor.cast<const Tensor &>();
  const Packing *packing = source.packing.get();
  if (packing &&
      (!packing->exact || !packing->order.empty() || 8 % bitsOf(source.dtype) ||
       packing->axis != findLaneAxis(source.view)))
    throw py::buffer_error("DLPack cannot describe this packed array; export "
                           "its bytes, with .view(hd.uint8)");
  bool readOnly = source.view.readOnly;
  if (!versioned && readOnly)
    throw py::buffer_error("a read-only array needs DLPack 1 or later");
  if (!versioned)
    return wrap(makeManaged<DLManagedTensor>(tensor));
  auto *managed = makeManaged<DLManagedTensorVersioned>(tensor);
  managed->version = {DLPACK_MAJOR_VERSION, DLPACK_MINOR_VERSION};
  managed->flags = readOnly ? DLPACK_FLAG_BITMASK_READ_ONLY : 0;
  if (!packing && bitsOf(source.dtype) < 8)
    managed->flags |= DLPACK_FLAG_BITMASK_IS_SUBBYTE_TYPE_PADDED;
  return wrap(managed);
}

} // namespace heddle::python
