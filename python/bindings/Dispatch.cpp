//===- Dispatch.cpp - Finds the compiled code for a call ------------------===//
//
// A launch makes two look-ups. Types and constants lead to a specialization,
// which is a trace whose guards hold. That says which tensors are written, so
// the facts can be found; they, the target and the options lead to a module.
// Python runs only on a miss. The tables are Python's, in
// heddle._launch.dispatch, so that the collector sees the cycles through a
// kernel's globals.
//
//===----------------------------------------------------------------------===//

#include "Dispatch.h"

#include <algorithm>
#include <bit>
#include <cstdlib>

namespace heddle::python {
namespace {

struct Names {
  py::handle dispatcher = intern("_dispatcher"), schedule = intern("_schedule"),
             signature = intern("signature"),
             specializations = intern("specializations"),
             guards = intern("guards"), snapshots = intern("snapshots"),
             written = intern("written"), lists = intern("lists"),
             modules = intern("modules");
};

const Names &names() {
  static const Names instance;
  return instance;
}

py::object get(py::handle object, py::handle name) {
  return steal(PyObject_GetAttr(object.ptr(), name.ptr()));
}

/// Null if it is absent.
py::object find(py::handle table, py::handle key) {
  PyObject *found = PyDict_GetItemWithError(table.ptr(), key.ptr());
  if (!found && PyErr_Occurred())
    throw py::error_already_set();
  return py::reinterpret_borrow<py::object>(found);
}

bool guardHolds(py::handle guard) {
  static py::handle missing = importName("heddle._frontend", "MISSING");
  py::handle holder = PyTuple_GET_ITEM(guard.ptr(), 0),
             name = PyTuple_GET_ITEM(guard.ptr(), 1);
  py::handle expected = PyTuple_GET_ITEM(guard.ptr(), 2);
  // Most guards are on `hd` itself.
  if (PyModule_CheckExact(holder.ptr()) &&
      find(PyModule_GetDict(holder.ptr()), name).is(expected))
    return true;
  py::object now =
      PyDict_Check(holder.ptr()) ? find(holder, name)
      : name.is_none()
          ? py::reinterpret_borrow<py::object>(PyCell_GET(holder.ptr()))
          : py::getattr(holder, name, missing);
  return (now ? now.ptr() : missing.ptr()) == expected.ptr();
}

bool isCurrent(py::handle specialization) {
  for (py::handle guard : py::tuple(get(specialization, names().guards)))
    if (!guardHolds(guard))
      return false;
  for (py::handle snapshot : py::tuple(get(specialization, names().snapshots)))
    if (!py::bool_(snapshot()))
      return false;
  return true;
}

py::object findByKey(py::handle dispatcher, const Call &call) {
  py::bytes key(call.key());
  if (py::object known = find(get(dispatcher, names().specializations), key))
    for (py::handle specialization : py::tuple(known))
      if (isCurrent(specialization))
        return py::reinterpret_borrow<py::object>(specialization);
  return dispatcher.attr("specialize")(key, call.describe());
}

py::object findSpecialization(py::handle dispatcher, Call &call) {
  py::object specialization = findByKey(dispatcher, call);
  if (call.hasTuples())
    if (py::tuple lists = get(specialization, names().lists); !lists.empty())
      call.takeAsLists(lists);
  return specialization;
}

/// It lasts as long as the specialization.
const bool *writtenBy(py::handle specialization) {
  py::object flags = get(specialization, names().written);
  return reinterpret_cast<const bool *>(PyBytes_AS_STRING(flags.ptr()));
}

std::vector<HeddleFacts> findFacts(const bool *written, const Call &call,
                                   std::string_view target) {
  call.checkWrites(written);
  std::vector<HeddleFacts> facts(call.arguments.size());
  check(heddleFindFacts(call.arguments.data(), written, facts.size(),
                        facts.data()));
  for (size_t index : call.longRows)
    facts[index].small = facts[index].mappable = false;
  // No document promises that a tensor map may describe host memory.
  for (size_t index : call.pinned)
    facts[index].mappable = false;
  // The other facts are worth less on a CPU than the compiles they would cause.
  if (target == "cpu")
    for (HeddleFacts &each : facts)
      each = {each.unitDim, false, false, false, false, each.distinct};
  return facts;
}

py::list describe(std::span<const HeddleFacts> facts) {
  py::list result;
  for (const HeddleFacts &each : facts)
    result.append(py::make_tuple(int{each.unitDim}, each.aligned, each.whole,
                                 each.mappable, each.small, each.distinct));
  return result;
}

std::string chosenTarget() {
  static py::handle chosen = importName("heddle._targets", "chosen");
  PyObject *name = nullptr;
  if (PyContextVar_Get(chosen.ptr(), nullptr, &name) < 0)
    throw py::error_already_set();
  if (name)
    return steal(name).cast<std::string>();
  const char *fromEnvironment = std::getenv("HEDDLE_TARGET");
  return fromEnvironment && *fromEnvironment ? fromEnvironment : "cpu";
}

/// A GPU's name and the user's choice stand for the target that they lead to.
std::string targetOf(const Call &call) {
  return call.device.isHost() ? chosenTarget()
                              : call.device.name() + ' ' + chosenTarget();
}

void appendCode(std::string &key, const Call &call, const std::string &target,
                std::span<const HeddleFacts> facts) {
  key.append(target).push_back(call.device.isHost() ? 'h' : 'd');
  key.append(reinterpret_cast<const char *>(facts.data()), facts.size_bytes());
}

py::object findModule(py::handle kernel, py::handle specialization,
                      const Call &call) {
  std::string target = targetOf(call), bytes;
  std::vector facts = findFacts(writtenBy(specialization), call, target);
  py::object schedule = get(kernel, names().schedule);
  appendCode(bytes, call, target, facts);
  py::tuple key = py::make_tuple(py::bytes(bytes), schedule);
  if (py::object module = find(get(specialization, names().modules), key))
    return module;
  py::object where =
      call.device.isHost() ? decode(target) : py::cast(call.device);
  return specialization.attr("load")(key, where, describe(facts), schedule);
}

Grid findGrid(const Signature &signature, py::handle grid, const Call &call) {
  static py::handle callGrid =
      importName("heddle._launch.dispatch", "call_by_name");
  if (!PyCallable_Check(grid.ptr()))
    return readGrid(signature.kernel, grid);
  return readGrid(signature.kernel,
                  callGrid(signature.kernel, grid, call.valuesByName()));
}

void dispatch(py::handle kernel, py::handle grid, PyObject *const *values,
              size_t positional, py::handle keywords) {
  py::object dispatcher = get(kernel, names().dispatcher);
  py::object signatureObject = get(dispatcher, names().signature);
  const auto &signature = unwrap<Signature>(signatureObject);

  Call call(signature, signature.bind(values, positional, keywords));
  Grid extents = findGrid(signature, grid, call);
  if (std::ranges::min(extents) == 0)
    return;
  py::object specialization = findSpecialization(dispatcher, call);
  py::object module = findModule(kernel, specialization, call);
  unwrap<Module>(module).launch(call, extents, writtenBy(specialization));
}

/// A tensor that a framework is tracing has no memory, so the launch is
/// refused. Only then is Python asked whether it can trace it.
py::object dispatchOrDivert(py::handle kernel, py::handle grid,
                            PyObject *const *values, size_t positional,
                            py::handle keywords) {
  try {
    dispatch(kernel, grid, values, positional, keywords);
    return py::none();
  } catch (py::error_already_set &error) {
    if (!error.matches(
            py::module_::import("heddle._errors").attr("LaunchError")))
      throw;
    py::tuple byPosition(positional);
    for (size_t i = 0; i < positional; ++i)
      byPosition[i] = py::handle(values[i]);
    py::dict byName;
    for (py::handle name :
         keywords ? py::reinterpret_borrow<py::tuple>(keywords) : py::tuple())
      byName[name] = py::handle(values[positional++]);
    py::object divert =
        py::module_::import("heddle._frameworks").attr("divert");
    py::object result = divert(kernel, grid, byPosition, byName);
    if (result.ptr() == Py_NotImplemented)
      throw;
    return result;
  }
}

} // namespace

BoundCall::BoundCall(const py::object &kernel, const py::tuple &positional,
                     const py::dict &keywords)
    : kernel(kernel), dispatcher(get(kernel, names().dispatcher)),
      signature(get(dispatcher, names().signature)), values(positional) {
  for (auto [name, value] : keywords)
    values.append(value);
  const auto &parameters = unwrap<Signature>(signature);
  call = std::make_unique<Call>(
      parameters, parameters.bind(PySequence_Fast_ITEMS(values.ptr()),
                                  positional.size(), py::tuple(keywords)));
}

py::bytes BoundCall::identity() const {
  std::string key = call->key(), target = targetOf(*call);
  auto nothing = std::make_unique<bool[]>(call->arguments.size());
  appendCode(key, *call, target, findFacts(nothing.get(), *call, target));
  return key;
}

py::bytes
BoundCall::sizes(const std::optional<std::vector<size_t>> &parameters) const {
  std::string key;
  if (parameters) {
    for (size_t parameter : *parameters)
      for (int64_t size : call->sizesOf(parameter, /*withScalars=*/true))
        appendBytes(key, size);
    return key;
  }
  for (size_t i = 0; i < unwrap<Signature>(signature).parameters.size(); ++i)
    for (int64_t size : call->sizesOf(i, /*withScalars=*/false))
      appendBytes(key, std::bit_ceil(uint64_t(size)));
  return key;
}

py::object BoundCall::ir() const {
  py::object specialization = findSpecialization(dispatcher, *call);
  return specialization.attr("ir")(
      describe(findFacts(writtenBy(specialization), *call, targetOf(*call))),
      get(kernel, names().schedule));
}

py::object BoundCall::load() const {
  py::object specialization = findSpecialization(dispatcher, *call);
  return findModule(kernel, specialization, *call);
}

std::vector<double> BoundCall::time(py::handle grid, size_t count) const {
  Grid extents = findGrid(signature.cast<const Signature &>(), grid, *call);
  py::object module = load();
  return module.cast<const Module &>().time(*call, extents, count);
}

py::list BoundCall::count(py::handle grid) const {
  Grid extents = findGrid(signature.cast<const Signature &>(), grid, *call);
  py::object specialization = findSpecialization(dispatcher, *call);
  py::object module = findModule(kernel, specialization, *call);
  py::list counts;
  unwrap<Module>(module).launch(*call, extents, writtenBy(specialization),
                                &counts);
  return counts;
}

Grid readGrid(const std::string &kernel, py::handle grid) {
  auto refuseGrid = [&](const char *rule) {
    refuse(kernel + ": the grid must be " + rule + ", not " +
           std::string(py::repr(grid)));
  };
  py::tuple axes = PyTuple_Check(grid.ptr()) || PyList_Check(grid.ptr())
                       ? py::tuple(py::reinterpret_borrow<py::object>(grid))
                       : py::tuple(py::make_tuple(grid));
  if (axes.empty() || axes.size() > 3)
    refuseGrid("one to three integers");

  Grid extents = {1, 1, 1};
  for (size_t i = 0; i < axes.size(); ++i) {
    PyObject *axis = PyTuple_GET_ITEM(axes.ptr(), i);
    // Without an exception to raise, this clamps what is too large.
    extents[i] = PyNumber_AsSsize_t(axis, nullptr);
    if (PyErr_Occurred() || PyBool_Check(axis)) {
      PyErr_Clear();
      refuseGrid("one to three integers");
    }
    if (extents[i] < 0)
      refuseGrid("of extents from 0 up");
  }
  return extents;
}

PyObject *launch(PyObject *, PyObject *const *values, Py_ssize_t positional,
                 PyObject *keywords) {
  try {
    if (positional < 2)
      throw py::type_error("launch takes a kernel and a grid");
    return dispatchOrDivert(values[0], values[1], values + 2, positional - 2,
                            keywords)
        .release()
        .ptr();
  } catch (py::error_already_set &error) {
    error.restore();
  } catch (const py::builtin_exception &error) {
    error.set_error();
  } catch (const std::exception &error) {
    py::set_error(PyExc_RuntimeError, error.what());
  }
  return nullptr;
}

py::tuple specialize(py::handle kernel, const std::string &target,
                     const py::tuple &values, const py::tuple &keywords) {
  py::object dispatcher = get(kernel, names().dispatcher);
  py::object signatureObject = get(dispatcher, names().signature);
  const auto &signature = signatureObject.cast<const Signature &>();
  Call call(signature,
            signature.bind(PySequence_Fast_ITEMS(values.ptr()),
                           values.size() - keywords.size(), keywords));
  py::object specialization = findSpecialization(dispatcher, call);
  return py::make_tuple(
      specialization,
      describe(findFacts(writtenBy(specialization), call, target)));
}

} // namespace heddle::python
