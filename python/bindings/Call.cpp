//===- Call.cpp - The arguments of one call to a kernel -------------------===//

#include "Call.h"

#include <algorithm>
#include <bit>
#include <ranges>

namespace heddle::python {
namespace {

constexpr int maxNesting = 32;
constexpr size_t maxKeySize = size_t(1) << 24, maxFields = 4096;

bool isNumPyScalar(py::handle value) {
  static py::handle generic = importName("numpy", "generic");
  return PyObject_TypeCheck(value.ptr(),
                            reinterpret_cast<PyTypeObject *>(generic.ptr()));
}

void appendText(std::string &key, py::handle text) {
  py::ssize_t length = PyUnicode_GetLength(text.ptr());
  int width = PyUnicode_KIND(text.ptr());
  appendBytes(key, length * 8 + width);
  key.append(static_cast<const char *>(PyUnicode_DATA(text.ptr())),
             length * width);
}

/// Numbers, strings and tuples count by their type and bits, since 1, 1.0 and
/// True are equal and yet compile differently. All else counts by identity.
void appendConstant(std::string &key, py::handle value, int depth) {
  PyObject *object = value.ptr();
  appendBytes(key, Py_TYPE(object));
  if (PyLong_CheckExact(object)) {
    int overflow = 0;
    appendBytes(key, PyLong_AsLongLongAndOverflow(object, &overflow));
    key.push_back(char(overflow));
    if (overflow)
      appendText(key, steal(PyNumber_ToBase(object, 16)));
  } else if (PyFloat_CheckExact(object)) {
    appendBytes(key, PyFloat_AS_DOUBLE(object));
  } else if (PyUnicode_CheckExact(object)) {
    appendText(key, value);
  } else if (PyTuple_Check(object)) {
    if (depth == maxNesting || key.size() > maxKeySize)
      throw BadArgument{"is too large, or nests tuples more than " +
                        std::to_string(maxNesting) + " deep"};
    appendBytes(key, PyTuple_GET_SIZE(object));
    for (py::handle item : py::reinterpret_borrow<py::tuple>(value))
      appendConstant(key, item, depth + 1);
  } else if (Py_TYPE(object)->tp_hash == PyObject_HashNotImplemented) {
    throw BadArgument{"is an hd.Const, so it cannot be or hold a mutable " +
                      typeName(value) + "; use numbers, strings and tuples"};
  } else if (isNumPyScalar(value)) {
    appendText(key, value.attr("tobytes")().attr("hex")());
  } else {
    appendBytes(key, object);
  }
}

[[noreturn]] void refuseValue(py::handle value) {
  throw BadArgument{"is a " + typeName(value) +
                    ", not a tensor, int, float or bool; for a compile-time "
                    "value, annotate it with hd.Const"};
}

bool isNamedTuple(py::handle tuple) {
  return !PyTuple_CheckExact(tuple.ptr()) &&
         py::hasattr(py::type::handle_of(tuple), "_fields");
}

/// As a parameter's value, a plain tuple of only tensors is a list.
bool passesForList(const py::tuple &tuple) {
  return !tuple.empty() && !isNamedTuple(tuple) &&
         std::all_of(tuple.begin(), tuple.end(), hasDLPackProtocol);
}

template <typename Read>
void blameItem(size_t index, Read read) {
  try {
    read();
  } catch (const BadArgument &error) {
    throw BadArgument{"is a list whose item " + std::to_string(index) + " " +
                      error.reason};
  }
}

/// Its number of elements, if they follow each other in row-major order.
int64_t flatSize(const HeddleTensor &tensor) {
  if (std::count(tensor.shape, tensor.shape + tensor.rank, 0))
    return 0;
  int64_t size = 1;
  for (int dim = tensor.rank - 1; dim >= 0; size *= tensor.shape[dim--])
    if (tensor.shape[dim] > 1 && tensor.strides[dim] != size)
      throw BadArgument{"is not contiguous"};
  return size;
}

} // namespace

bool readScalar(py::handle value, HeddleArgument &argument) {
  PyObject *object = value.ptr();
  if (PyBool_Check(object)) {
    argument.kind = HeddleArgumentBool;
    argument.boolean = object == Py_True;
  } else if (PyLong_Check(object)) {
    int overflow = 0;
    argument.kind = HeddleArgumentInt;
    argument.integer = PyLong_AsLongLongAndOverflow(object, &overflow);
    if (overflow)
      throw BadArgument{"does not fit in int64"};
  } else if (PyFloat_Check(object)) {
    argument.kind = HeddleArgumentFloat;
    argument.real = PyFloat_AS_DOUBLE(object);
  } else {
    return false;
  }
  return true;
}

bool readNumPyScalar(py::handle value, HeddleArgument &argument) {
  static py::handle codeOf = importName("heddle._interop", "code_of_numpy");
  return isNumPyScalar(value) && !codeOf(value.attr("dtype")).is_none() &&
         readScalar(value.attr("item")(), argument);
}

std::string dtypeName(int code) {
  static py::handle known = importName("heddle._interop", "DTYPE_OF_CODE");
  return py::str(known[py::int_(code)]);
}

std::vector<py::handle> Signature::bind(PyObject *const *values,
                                        size_t positional,
                                        py::handle keywords) const {
  size_t count = parameters.size();
  if (positional > count ||
      (positional && !parameters[positional - 1].byPosition))
    refuse(kernel + " takes " +
           std::to_string(
               std::ranges::count(parameters, true, &Parameter::byPosition)) +
           " positional arguments, and was given " +
           std::to_string(positional));
  std::vector<py::handle> bound(count);
  std::copy_n(values, positional, bound.begin());

  py::ssize_t keywordCount = keywords ? PyTuple_GET_SIZE(keywords.ptr()) : 0;
  for (py::ssize_t i = 0; i < keywordCount; ++i) {
    py::handle name = PyTuple_GET_ITEM(keywords.ptr(), i);
    auto found = std::ranges::find_if(parameters, [&](const Parameter &each) {
      return each.byKeyword &&
             (each.name.is(name) ||
              !PyUnicode_Compare(each.name.ptr(), name.ptr()));
    });
    if (found == parameters.end()) {
      py::str advice = py::module_::import("heddle._advice")
                           .attr("for_launch_keyword")(name);
      refuse(kernel + " has no keyword parameter " +
             std::string(py::repr(name)) + std::string(advice));
    }
    py::handle &slot = bound[found - parameters.begin()];
    if (slot)
      refuse(kernel + ": argument " + std::string(py::repr(name)) +
             " is given twice");
    slot = values[positional + i];
  }

  for (size_t i = positional; i < count; ++i) {
    if (!bound[i])
      bound[i] = parameters[i].defaultValue;
    if (!bound[i])
      refuse(kernel + ": argument '" + std::string(parameters[i].name) +
             "' is missing");
  }
  return bound;
}

Call::Call(const Signature &signature, std::vector<py::handle> values)
    : signature(signature), values(std::move(values)) {
  read();
}

void Call::takeAsLists(const py::tuple &parameters) {
  values.resize(signature.parameters.size());
  for (py::handle position : parameters) {
    py::handle &value = values[position.cast<size_t>()];
    auto tuple =
        std::ranges::find(tuples, position.cast<size_t>(), &Tuple::value);
    value = replacements.emplace_back(py::list(tuple->fields));
  }
  arguments.clear();
  longRows.clear();
  pinned.clear();
  slots.clear();
  lists.clear();
  tuples.clear();
  traceKey.clear();
  read();
}

void Call::read() {
  try {
    readValues();
    chooseDevice();
  } catch (const BadArgument &error) {
    blame(current, error.reason);
  }
}

void Call::readValues() {
  arguments.reserve(values.size());
  slots.reserve(values.size());
  traceKey.reserve(24 * values.size());
  TensorReader reader(TensorReader::Lifetime::Call);
  std::vector<py::handle> byProtocol;
  for (size_t i = 0; i < signature.parameters.size(); ++i) {
    current = i;
    readValue(signature.parameters[i].isConst, 0, reader, byProtocol);
  }
  for (size_t i = 0; !byProtocol.empty() && i < slots.size(); ++i) {
    current = slots[i].value;
    if (std::ranges::count(byProtocol, values[current].ptr(),
                           [](py::handle each) { return each.ptr(); }))
      setTensor(i, reader.readByProtocol(values[current], byProtocol));
  }
  for (List &list : lists)
    finishList(list, reader, byProtocol);
  stream = reader.stream();

  for (size_t i = 0; i < slots.size(); ++i) {
    traceKey.push_back(arguments[i].isList ? 'l' : char(arguments[i].kind));
    if (arguments[i].kind == HeddleArgumentTensor)
      appendBytes(traceKey, slots[i].dtype * 256 + arguments[i].tensor.rank);
    if (slots[i].packing)
      addBounds(i);
  }
}

void Call::readValue(bool isConst, int depth, TensorReader &reader,
                     std::vector<py::handle> &byProtocol) {
  py::handle value = values[current];
  if (isConst || value.is_none()) {
    traceKey.push_back('c');
    return appendConstant(traceKey, value, 0);
  }
  bool isTuple = PyTuple_Check(value.ptr());
  if (isTuple) {
    auto tuple = py::reinterpret_borrow<py::tuple>(value);
    if (depth > 0 || !passesForList(tuple))
      return readTuple(std::move(tuple), depth, reader, byProtocol);
  }
  traceKey.push_back('r');
  size_t index = slots.size();
  slots.push_back({current});
  HeddleArgument &argument = arguments.emplace_back();
  if (readScalar(value, argument))
    return;
  if (std::optional<Tensor> tensor = reader.readDirectly(value))
    return setTensor(index, std::move(*tensor));
  if (readNumPyScalar(value, argument))
    return;
  if (isTuple || PyList_Check(value.ptr()))
    return startList(reader, byProtocol);
  if (hasDLPackProtocol(value))
    return byProtocol.push_back(value);
  if (!py::hasattr(py::type::handle_of(value), "_as_fields"))
    refuseValue(value);
  slots.pop_back();
  arguments.pop_back();
  traceKey.pop_back();
  readTuple(value.attr("_as_fields")(), depth, reader, byProtocol);
}

void Call::readTuple(py::tuple fields, int depth, TensorReader &reader,
                     std::vector<py::handle> &byProtocol) {
  static py::handle findConstants =
      importName("heddle._frontend", "const_fields");
  size_t first = values.size(), count = fields.size();
  if (depth == maxNesting)
    throw BadArgument{"nests tuples more than " + std::to_string(maxNesting) +
                      " deep"};
  if (first + count > signature.parameters.size() + maxFields)
    throw BadArgument{"takes the launch past " + std::to_string(maxFields) +
                      " fields"};
  traceKey.push_back('t');
  appendBytes(traceKey, Py_TYPE(fields.ptr()));
  appendBytes(traceKey, count);
  py::tuple constants = findConstants(py::type::handle_of(fields));
  for (py::handle field : fields)
    values.push_back(field);
  tuples.push_back({current, first, std::move(fields)});
  for (size_t i = 0, next = 0; i < count; ++i) {
    bool isConst =
        next < constants.size() && constants[next].cast<size_t>() == i;
    next += isConst;
    current = first + i;
    readValue(isConst, depth + 1, reader, byProtocol);
  }
}

/// Follows the carriers of a packed tensor with its first element and count.
void Call::addBounds(size_t index) {
  const Packing &packing = *slots[index].packing;
  traceKey +=
      {'p', char(packing.axis), packing.exact, char(packing.order.size())};
  traceKey += packing.order;
  const HeddleTensor &carriers = arguments[index].tensor;
  if (carriers.shape[packing.axis] > INT32_MAX / carriers.elementBits)
    longRows.push_back(index);

  slots.insert(slots.begin() + index + 1, 2, Slot{slots[index].value});
  auto bounds = arguments.insert(arguments.begin() + index + 1, 2, {});
  bounds[0].kind = bounds[1].kind = HeddleArgumentInt;
  bounds[0].integer = packing.first;
  bounds[1].integer = packing.count;
  for (List &list : lists)
    if (list.slot > index)
      list.slot += 2;
}

void Call::startList(TensorReader &reader,
                     std::vector<py::handle> &byProtocol) {
  List &list = lists.emplace_back(
      List{slots.size() - 1, steal(PySequence_Tuple(values[current].ptr()))});
  slots.push_back({current});
  arguments.emplace_back();
  list.tensors.reserve(list.items.size());
  for (py::handle item : list.items)
    blameItem(list.tensors.size(), [&] {
      if (list.tensors.emplace_back(reader.readDirectly(item)))
        return;
      if (!hasDLPackProtocol(item))
        throw BadArgument{"is a " + typeName(item) + ", not a tensor"};
      byProtocol.push_back(item);
    });
}

void Call::finishList(List &list, TensorReader &reader,
                      std::span<const py::handle> byProtocol) {
  Slot &slot = slots[list.slot];
  current = slot.value;
  // That of an empty list.
  slot.dtype = kDLFloat * 256 + 32;
  bool readOnly = false;
  std::vector<HeddleListItem> items(list.tensors.size());
  for (size_t i = 0; i < items.size(); ++i)
    blameItem(i, [&] {
      std::optional<Tensor> &read = list.tensors[i];
      const Tensor &tensor =
          read ? *read
               : read.emplace(reader.readByProtocol(list.items[i], byProtocol));
      if (tensor.packing)
        throw BadArgument{"is packed; pass it as an argument of its own, or "
                          "unpack it with hd.asarray(x, packed=False)"};
      if (!slot.device) {
        slot.dtype = tensor.dtype;
        slot.device = tensor.device;
      }
      if (tensor.dtype != slot.dtype)
        throw BadArgument{"is " + dtypeName(tensor.dtype) + ", but item 0 is " +
                          dtypeName(slot.dtype)};
      if (tensor.device != *slot.device)
        throw BadArgument{"is on " + tensor.device.name() +
                          ", but item 0 is on " + slot.device->name()};
      items[i] = {tensor.view.data, flatSize(tensor.view)};
      readOnly |= tensor.view.readOnly;
    });
  list.rows.resize(2 * items.size());
  check(heddleMakeList(items.data(), items.size(), storedBitsOf(slot.dtype),
                       readOnly, list.rows.data(), &arguments[list.slot]));
}

void Call::setTensor(size_t index, Tensor &&tensor) {
  arguments[index].kind = HeddleArgumentTensor;
  arguments[index].tensor = tensor.view;
  Slot &slot = slots[index];
  slot.dtype = tensor.dtype;
  slot.owner = std::move(tensor.owner);
  slot.device = tensor.device;
  if (tensor.packing)
    slot.packing = packings.emplace_back(std::move(tensor.packing)).get();
}

void Call::chooseDevice() {
  auto onGpu = std::ranges::find_if(slots, [](const Slot &slot) {
    return slot.device && !slot.device->isHost();
  });
  if (onGpu == slots.end())
    return;
  device = *onGpu->device;
  for (size_t i = 0; i < slots.size(); ++i)
    if (slots[i].device && *slots[i].device != device)
      mapPinned(i, *onGpu);
}

/// Takes an argument that is not on the launch's GPU.
void Call::mapPinned(size_t index, const Slot &onGpu) {
  current = slots[index].value;
  auto mismatch = [&](const char *advice) {
    return BadArgument{"is on " + slots[index].device->name() + ", but '" +
                       nameOf(onGpu.value) + "' is on " + device.name() +
                       advice};
  };
  if (!slots[index].device->isHost() || arguments[index].isList)
    throw mismatch("");
  HeddleStatus status =
      heddleMapTensor(device.open(), &arguments[index].tensor);
  if (status == HeddleInvalid)
    throw mismatch("; move it there, or pin its memory if it is only read");
  check(status);
  pinned.push_back(index);
}

void Call::checkWrites(const bool *written) const {
  for (size_t index : pinned)
    if (written[index])
      blame(slots[index].value, "is pinned host memory, which a kernel on " +
                                    device.name() + " can read but not write");
}

std::string Call::nameOf(size_t value) const {
  for (const Tuple &tuple : tuples) {
    size_t field = value - tuple.firstField;
    if (value < tuple.firstField || field >= tuple.fields.size())
      continue;
    if (!isNamedTuple(tuple.fields))
      return nameOf(tuple.value) + "[" + std::to_string(field) + "]";
    return nameOf(tuple.value) + "." +
           std::string(py::str(tuple.fields.attr("_fields")[py::int_(field)]));
  }
  return signature.parameters[value].name;
}

void Call::blame(size_t value, const std::string &reason) const {
  refuse(signature.kernel + ": argument '" + nameOf(value) + "' " + reason);
}

py::list Call::describe() const {
  static PyTypeObject *const types[] = {nullptr, &PyLong_Type, &PyFloat_Type,
                                        &PyBool_Type};
  py::list result;
  for (py::handle value : values)
    result.append(py::make_tuple("const", value));
  for (size_t i = 0; i < slots.size(); ++i) {
    const HeddleArgument &argument = arguments[i];
    py::handle type = reinterpret_cast<PyObject *>(types[argument.kind]);
    const Slot &slot = slots[i];
    if (type) {
      result[slot.value] = py::make_tuple("scalar", type);
    } else if (const Packing *packing = slot.packing) {
      result[slot.value] = py::make_tuple(
          "packed", slot.dtype, argument.tensor.rank, packing->axis,
          py::tuple(py::bytes(packing->order)), packing->exact);
      i += 2;
    } else {
      result[slot.value] =
          py::make_tuple("tensor", slot.dtype, argument.tensor.rank);
    }
  }
  for (const List &list : lists)
    result[slots[list.slot].value] =
        py::make_tuple("list", slots[list.slot].dtype);
  auto slice = [&](size_t first, size_t count) {
    return steal(PyList_GetSlice(result.ptr(), py::ssize_t(first),
                                 py::ssize_t(first + count)));
  };
  // An inner tuple comes after the one that holds it.
  for (const Tuple &tuple : std::views::reverse(tuples))
    result[tuple.value] =
        py::make_tuple("tuple", py::type::handle_of(tuple.fields),
                       slice(tuple.firstField, tuple.fields.size()));
  return slice(0, signature.parameters.size());
}

std::vector<int64_t> Call::sizesOf(size_t parameter, bool withScalars) const {
  if (auto tuple = std::ranges::find(tuples, parameter, &Tuple::value);
      tuple != tuples.end()) {
    std::vector<int64_t> sizes;
    for (size_t i = 0; i < tuple->fields.size(); ++i)
      std::ranges::copy(sizesOf(tuple->firstField + i, withScalars),
                        std::back_inserter(sizes));
    return sizes;
  }
  auto slot = std::ranges::find(slots, parameter, &Slot::value);
  if (slot == slots.end())
    return {};
  size_t index = slot - slots.begin();
  const HeddleArgument &argument = arguments[index];
  if (argument.kind != HeddleArgumentTensor && !withScalars)
    return {};
  if (argument.kind == HeddleArgumentBool)
    return {argument.boolean};
  if (argument.kind == HeddleArgumentFloat)
    return {std::bit_cast<int64_t>(argument.real)};
  if (argument.kind == HeddleArgumentInt)
    return {argument.integer};
  if (!argument.isList) {
    std::vector shape(argument.tensor.shape,
                      argument.tensor.shape + argument.tensor.rank);
    if (slot->packing)
      shape[slot->packing->axis] = slot->packing->count;
    return shape;
  }
  const auto &rows = std::ranges::find(lists, index, &List::slot)->rows;
  int64_t elements = 0;
  for (size_t at = 1; at < rows.size(); at += 2)
    elements += rows[at];
  return {int64_t(rows.size() / 2), elements};
}

void Call::markChanged(const bool *written) const {
  const Torch *torch = Torch::find();
  if (!torch)
    return;
  py::list changed;
  auto add = [&](py::handle value) {
    if (torch->owns(value))
      changed.append(value);
  };
  for (size_t i = 0; i < slots.size(); ++i)
    if (written[i])
      add(values[slots[i].value]);
  for (const List &list : lists)
    if (written[list.slot])
      for (py::handle item : list.items)
        add(item);
  if (!changed.empty())
    steal(PyObject_CallOneArg(torch->incrementVersion.ptr(), changed.ptr()));
}

py::dict Call::valuesByName() const {
  py::dict result;
  for (size_t i = 0; i < signature.parameters.size(); ++i)
    result[signature.parameters[i].name] = values[i];
  return result;
}

} // namespace heddle::python
