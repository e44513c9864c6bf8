//===- Bundle.cpp - Runs and saves compiled graphs ------------------------===//

#include "Bundle.h"

#include "GraphCall.h"
#include "Inbox.h"
#include "Launch.h"
#include "Ranks.h"

#include <map>

using namespace pybind11::literals;

namespace heddle::python {
namespace {

/// None stands for what varies.
py::tuple toTuple(const int64_t *sizes, int count) {
  py::tuple tuple(count);
  for (int i = 0; i < count; ++i)
    tuple[i] =
        sizes[i] == HEDDLE_VARIES ? py::none() : py::object(py::int_(sizes[i]));
  return tuple;
}

std::vector<Expected> expect(const HeddleValueInfo *values,
                             const HeddleValuePlace *places, size_t count) {
  py::object codeOf =
      py::module_::import("heddle._interop").attr("CODE_OF_NAME").attr("get");
  std::vector<Expected> all;
  for (size_t i = 0; i < count; ++i)
    all.push_back({&values[i], codeOf(decode(values[i].dtype), -1).cast<int>(),
                   places[i].absent, *places[i].memory != '\0'});
  return all;
}

/// For each dimension, its parts' extents and the names of their axes.
py::tuple describeSplits(const HeddleValuePlace &place,
                         const HeddleAxis *axes) {
  std::vector<py::list> dims(place.partCount ? place.rank : 0);
  for (const HeddlePart &part : std::span(place.parts, place.partCount)) {
    py::list names;
    for (uint32_t axis : std::span(part.axes, part.axisCount))
      names.append(decode(axes[axis].name));
    dims[part.dim].append(py::make_tuple(part.extent, py::tuple(names)));
  }
  py::list splits;
  for (const py::list &parts : dims)
    splits.append(py::tuple(parts));
  return splits;
}

py::list describe(std::span<const Expected> values,
                  const HeddleValuePlace *places, const HeddleAxis *axes) {
  py::list list;
  for (const Expected &value : values) {
    const HeddleValueInfo &info = *value.info;
    const HeddleValuePlace &place = *places++;
    py::object stage = py::none();
    if (place.stageAxis >= 0)
      stage = py::make_tuple(decode(axes[place.stageAxis].name), place.stage);
    list.append(py::make_tuple(
        decode(info.name), int(info.kind), decode(info.dtype),
        toTuple(info.shape, info.rank), toTuple(info.strides, info.rank),
        info.updated, info.constant, toTuple(place.whole, place.rank),
        describeSplits(place, axes), stage,
        value.isOnHost ? decode(place.memory) : py::none()));
  }
  return list;
}

template <typename Open>
HeddleBundle *openBundle(Open open) {
  HeddleBundle *made = nullptr;
  check(withoutGil([&] { return open(&made); }));
  return made;
}

class Bundle {
public:
  explicit Bundle(HeddleBundle *made, HeddleWorld *world = nullptr)
      : info(heddleBundleDescribe(made)),
        places(heddleBundleDescribePlaces(made)),
        bundle(made, heddleBundleDestroy), world(world) {
    arguments = expect(info->arguments, places->arguments, info->argumentCount);
    results = expect(info->results, places->results, info->resultCount);
  }

  Bundle(std::string_view bytes, bool isPath)
      : Bundle(openBundle([&](HeddleBundle **made) {
          return isPath ? heddleBundleOpen(std::string(bytes).c_str(), made)
                        : heddleBundleRead(bytes.data(), bytes.size(), made);
        })) {}

  std::unique_ptr<Bundle> join(const World &ranks) const {
    return std::make_unique<Bundle>(openBundle([&](HeddleBundle **made) {
                                      return heddleBundleJoin(
                                          bundle.get(), ranks.get(), made);
                                    }),
                                    ranks.get());
  }

  std::unique_ptr<Bundle> view(int rank) const {
    return std::make_unique<Bundle>(openBundle([&](HeddleBundle **made) {
      return heddleBundleView(bundle.get(), rank, made);
    }));
  }

  size_t arenaBytes(py::handle values) const {
    return measure(read(values)).second;
  }

  /// `allocate` takes `like`, each result's shape and strides, and the arena's
  /// size. It gives the results and an arena, which may be None. `locate`
  /// gives the device that runs host arrays. Returns the results and a trace.
  py::tuple run(py::handle values, py::handle like, py::handle allocate,
                py::handle locate, bool traces) {
    bool hasRun = false;
    try {
      return tryRun(values, like, allocate, locate, traces, hasRun);
    } catch (const py::error_already_set &error) {
      // The other ranks are waiting for this one.
      if (world && !hasRun &&
          !error.matches(
              py::module_::import("heddle._errors").attr("Unsuited"))) {
        std::string reason = py::bytes(
            py::str(error.value()).attr("encode")("utf-8", "backslashreplace"));
        withoutGil([&] { heddleWorldRefuse(world, reason.c_str()); });
      }
      throw;
    }
  }

  void save(const std::string &path, py::handle constants,
            const std::string &notes) const {
    std::vector<Expected> wanted;
    std::ranges::copy_if(arguments, std::back_inserter(wanted),
                         [](Expected each) { return each.info->constant; });
    for (Expected &each : wanted)
      each.isAbsent = false;
    GraphCall call(info->name, "constant", wanted, constants);
    std::vector<HeddleTensor> tensors = call.tensors();
    HeddleDevice *device = call.device.value_or(Device()).open();
    check(withoutGil([&] {
      return heddleBundleSave(bundle.get(), path.c_str(), notes.c_str(),
                              tensors.data(), tensors.size(), device,
                              call.stream);
    }));
  }

  const HeddleBundleInfo *info;
  const HeddleBundlePlaces *places;
  std::vector<Expected> arguments, results;

private:
  using Plan = std::unique_ptr<HeddlePlan, void (*)(HeddlePlan *)>;

  py::tuple tryRun(py::handle values, py::handle like, py::handle allocate,
                   py::handle locate, bool traces, bool &hasRun) {
    GraphCall call = read(values);
    auto [layouts, size] = measure(call);
    py::tuple made = allocate(like, toPython(layouts), size);
    GraphCall given(info->name, "result", results, made[0]);
    const GraphCall &placed = call.device ? call : given;
    Device where = placed.device.value_or(Device());
    py::object arena = made[1];
    if (Device other =
            arena.is_none() ? given.device.value_or(where) : findDevice(arena);
        other != where)
      refuse(std::string(info->name) + ": the arguments are on " +
             where.name() + ", and the results would be on " + other.name());

    Inbox inbox;
    std::vector<HeddleTensor> tensors = given.tensors();
    HeddleRun run = {};
    run.arguments = call.arguments.data();
    run.argumentCount = call.arguments.size();
    run.results = tensors.data();
    run.resultCount = tensors.size();
    if (!arena.is_none())
      run.arena =
          reinterpret_cast<void *>(arena.attr("data_ptr")().cast<uintptr_t>());
    run.arenaBytes = size;
    run.stream = placed.stream;
    run.onHost = where.isHost();
    run.noReplay = !wantsReplay();
    run.seed = std::string_view(info->target).starts_with("sim:")
                   ? simulatorSeed()
                   : 0;
    run.listener = inbox.listener(false);

    HeddlePlan *plan = load(where, locate);
    // Each library allocates in the order of its own stream.
    bool isSplit = given.device && given.stream != run.stream;
    if (isSplit)
      check(heddleStreamWait(where.open(), run.stream, given.stream));
    char *json = nullptr;
    hasRun = true;
    HeddleStatus status = withoutGil([&] {
      return traces ? heddlePlanTrace(plan, &run, &json)
                    : heddlePlanRun(plan, &run);
    });
    std::unique_ptr<char, void (*)(void *)> trace(json, std::free);
    // A run that fails may have written, too.
    if (status != HeddleInvalid && status != HeddleUnsuited)
      call.markChanged();
    inbox.deliver(status);
    if (isSplit)
      check(heddleStreamWait(where.open(), given.stream, run.stream));
    return py::make_tuple(made[0], json ? decode(json) : py::none());
  }

  static bool wantsReplay() {
    const char *text = std::getenv("HEDDLE_REPLAY");
    return !text || std::string_view(text) != "0";
  }

  GraphCall read(py::handle values) const {
    return {info->name, "argument", arguments, values};
  }

  std::pair<std::vector<HeddleTensor>, size_t>
  measure(const GraphCall &call) const {
    std::vector<HeddleTensor> layouts(results.size());
    size_t size = 0;
    check(heddleBundleMeasure(bundle.get(), call.arguments.data(),
                              call.arguments.size(), layouts.data(), &size));
    return {std::move(layouts), size};
  }

  static py::list toPython(std::span<const HeddleTensor> layouts) {
    py::list list(layouts.size());
    for (size_t i = 0; const HeddleTensor &each : layouts)
      list[i++] = py::make_tuple(toTuple(each.shape, each.rank),
                                 toTuple(each.strides, each.rank));
    return list;
  }

  /// The plan that runs tensors which are on `where`.
  HeddlePlan *load(Device where, py::handle locate) {
    if (where.isHost() && !forHostArrays)
      forHostArrays = locate(decode(info->target)).cast<Device>();
    Device runner = where.isHost() ? forHostArrays.value_or(where) : where;
    std::pair key(runner.kind, runner.ordinal);
    if (auto found = plans.find(key); found != plans.end())
      return found->second.get();
    HeddleDevice *device = runner.open();
    HeddlePlan *made = nullptr;
    check(withoutGil(
        [&] { return heddlePlanLoad(device, bundle.get(), &made); }));
    // Another thread may have been quicker.
    return plans.try_emplace(key, Plan(made, heddlePlanDestroy))
        .first->second.get();
  }

  std::unique_ptr<HeddleBundle, void (*)(HeddleBundle *)> bundle;
  /// Null unless it has joined one.
  HeddleWorld *world;
  /// The GIL guards these.
  std::optional<Device> forHostArrays;
  std::map<std::pair<HeddleDeviceKind, int>, Plan> plans;
};

} // namespace

void bindBundles(py::module_ &module) {
  bindRanks(module);
  py::class_<Bundle>(module, "Bundle")
      .def(py::init<std::string_view, bool>(), "source"_a, "is_path"_a)
      .def("describe",
           [](const Bundle &self) {
             const HeddleBundleInfo &info = *self.info;
             const HeddleBundlePlaces &places = *self.places;
             py::dict mesh;
             for (auto [name, extent] :
                  std::span(places.axes, places.axisCount))
               mesh[decode(name)] = extent;
             return py::make_tuple(
                 decode(info.name), decode(info.target), decode(info.notes),
                 info.stepCount, mesh,
                 describe(self.arguments, places.arguments, places.axes),
                 describe(self.results, places.results, places.axes));
           })
      .def("join", &Bundle::join)
      .def("view", &Bundle::view)
      .def("arena_bytes", &Bundle::arenaBytes)
      .def("run", &Bundle::run)
      .def("save", &Bundle::save);
}

} // namespace heddle::python
