//===- GraphCall.cpp - The arguments of one call to a bundle --------------===//

#include "GraphCall.h"

namespace heddle::python {

GraphCall::GraphCall(const char *graph, const char *role,
                     std::span<const Expected> expected, py::handle given)
    : values(steal(PySequence_Tuple(given.ptr()))), role(role),
      expected(expected) {
  if (values.size() != expected.size())
    refuse(std::string(graph) + " takes " + std::to_string(expected.size()) +
           " " + role + "s, not " + std::to_string(values.size()));
  try {
    read();
  } catch (const BadArgument &error) {
    refuse(std::string(graph) + ": " + nameOf(current) + " " + error.reason);
  }
}

void GraphCall::read() {
  arguments.resize(expected.size());
  owners.reserve(expected.size());
  TensorReader reader(TensorReader::Lifetime::Call);
  std::vector<size_t> later;
  std::vector<py::handle> byProtocol;
  for (current = 0; current < expected.size(); ++current) {
    py::handle value = PyTuple_GET_ITEM(values.ptr(), current);
    if (expected[current].isAbsent)
      continue;
    if (expected[current].info->kind != HeddleArgumentTensor) {
      readNumber(value);
    } else if (std::optional<Tensor> tensor = reader.readDirectly(value)) {
      setTensor(std::move(*tensor));
    } else if (hasDLPackProtocol(value)) {
      later.push_back(current);
      byProtocol.push_back(value);
    } else {
      throw BadArgument{"must be a tensor, not " + typeName(value)};
    }
  }
  for (size_t i = 0; i < later.size(); ++i) {
    current = later[i];
    setTensor(reader.readByProtocol(byProtocol[i], byProtocol));
  }
  stream = reader.stream();
}

void GraphCall::readNumber(py::handle value) {
  static const char *const kinds[] = {nullptr, "an int", "a float", "a bool"};
  HeddleArgument &argument = arguments[current];
  HeddleArgumentKind kind = expected[current].info->kind;
  bool isNumber =
      readScalar(value, argument) || readNumPyScalar(value, argument);
  if (isNumber && argument.kind == HeddleArgumentInt &&
      kind == HeddleArgumentFloat) {
    argument.real = double(argument.integer);
    argument.kind = kind;
  }
  if (!isNumber || argument.kind != kind)
    throw BadArgument{std::string("must be ") + kinds[kind] + ", not " +
                      typeName(value)};
}

void GraphCall::setTensor(Tensor &&tensor) {
  if (tensor.packing)
    throw BadArgument{"is packed; pass its bytes, with .view(hd.uint8)"};
  if (tensor.dtype != expected[current].dtype)
    throw BadArgument{std::string("must be ") + expected[current].info->dtype +
                      ", not " + dtypeName(tensor.dtype)};
  if (expected[current].isOnHost) {
    if (!tensor.device.isHost())
      throw BadArgument{"is on " + tensor.device.name() +
                        ", and was placed in the host's memory or a directory"};
  } else if (!device) {
    device = tensor.device;
    first = current;
  } else if (tensor.device != *device) {
    throw BadArgument{"is on " + tensor.device.name() + ", but " +
                      nameOf(first) + " is on " + device->name()};
  }
  arguments[current].tensor = tensor.view;
  owners.push_back(std::move(tensor.owner));
}

std::string GraphCall::nameOf(size_t index) const {
  std::string name = expected[index].info->name;
  return role +
         (name.empty() ? " " + std::to_string(index) : " '" + name + "'");
}

std::vector<HeddleTensor> GraphCall::tensors() const {
  std::vector<HeddleTensor> all;
  all.reserve(arguments.size());
  for (const HeddleArgument &argument : arguments)
    all.push_back(argument.tensor);
  return all;
}

void GraphCall::markChanged() const {
  const Torch *torch = Torch::find();
  if (!torch)
    return;
  py::list changed;
  for (size_t i = 0; i < expected.size(); ++i)
    if (expected[i].info->updated && !expected[i].isAbsent &&
        torch->owns(values[i]))
      changed.append(values[i]);
  if (!changed.empty())
    steal(PyObject_CallOneArg(torch->incrementVersion.ptr(), changed.ptr()));
}

} // namespace heddle::python
