//===- Ranks.cpp - The world of ranks, and space on disk ------------------===//

#include "Ranks.h"

#include "heddle-c/Disk.h"

#include <span>

namespace heddle::python {
namespace {

HeddleOutcome exchange(void *transport, int32_t channel,
                       const HeddlePacket *packets, size_t count,
                       double seconds) {
  thread_local std::string text;
  py::gil_scoped_acquire gil;
  try {
    py::list list;
    for (auto [data, size, peer, isSent] : std::span(packets, count))
      list.append(py::make_tuple(
          py::memoryview::from_memory(data, py::ssize_t(size)), peer, isSent));
    py::tuple outcome = py::handle(static_cast<PyObject *>(transport))
                            .attr("exchange")(channel, list, seconds);
    text = outcome[2].cast<std::string>();
    return {HeddleOutcomeKind(outcome[0].cast<int>()), outcome[1].cast<int>(),
            text.c_str()};
  } catch (const std::exception &error) {
    text = error.what();
    return {HeddleOutcomeAborted, -1, text.c_str()};
  }
}

void abortAll(void *transport, const char *reason) {
  py::gil_scoped_acquire gil;
  try {
    py::handle(static_cast<PyObject *>(transport))
        .attr("abort")(py::bytes(reason));
  } catch (py::error_already_set &error) {
    error.discard_as_unraisable("telling the other ranks of a failure");
  }
}

class DiskSpace {
public:
  DiskSpace(const std::string &directory, size_t size) {
    check(withoutGil(
        [&] { return heddleDiskAllocate(directory.c_str(), size, &data); }));
  }
  ~DiskSpace() { heddleDiskFree(data); }
  DiskSpace(const DiskSpace &) = delete;
  DiskSpace &operator=(const DiskSpace &) = delete;

  void *data = nullptr;
};

} // namespace

World::World(double timeout) {
  check(withoutGil([&] { return heddleWorldOpenMpi(timeout, &handle); }));
}

World::World(int rank, int size, py::object transport, double timeout) {
  HeddleTransport functions = {rank, size, exchange, abortAll,
                               transport.release().ptr()};
  check(withoutGil(
      [&] { return heddleWorldOpen(&functions, timeout, &handle); }));
}

py::list World::gather(const py::buffer &data,
                       const std::string &purpose) const {
  py::buffer_info bytes = data.request();
  std::vector<size_t> sizes(heddleWorldDescribe(handle).size);
  void *all = nullptr;
  check(withoutGil([&] {
    return heddleWorldGather(handle, purpose.c_str(), bytes.ptr,
                             bytes.size * bytes.itemsize, &all, sizes.data());
  }));
  std::unique_ptr<void, void (*)(void *)> owner(all, std::free);
  py::list list;
  for (const char *next = static_cast<char *>(all); size_t size : sizes) {
    list.append(py::bytes(next, size));
    next += size;
  }
  return list;
}

void bindRanks(py::module_ &module) {
  using NoGil = py::call_guard<py::gil_scoped_release>;
  py::class_<World>(module, "World")
      .def(py::init<double>())
      .def(py::init<int, int, py::object, double>())
      .def("describe",
           [](const World &self) {
             auto [rank, size, local, timeout] =
                 heddleWorldDescribe(self.get());
             return py::make_tuple(rank, size, local, timeout);
           })
      .def("set_timeout",
           [](const World &self, double seconds) {
             check(heddleWorldSetTimeout(self.get(), seconds));
           })
      .def("gather", &World::gather)
      .def(
          "refuse",
          [](const World &self, const std::string &reason) {
            heddleWorldRefuse(self.get(), reason.c_str());
          },
          NoGil())
      .def(
          "abort",
          [](const World &self, const std::string &reason) {
            heddleWorldAbort(self.get(), reason.c_str());
          },
          NoGil())
      .def(
          "leave", [](const World &self) { heddleWorldLeave(self.get()); },
          NoGil());
  module.def("default_timeout", [] {
    double seconds = 0;
    check(heddleDefaultTimeout(&seconds));
    return seconds;
  });

  py::class_<DiskSpace>(module, "DiskSpace")
      .def(py::init<const std::string &, size_t>())
      .def_property_readonly("address", [](const DiskSpace &self) {
        return uintptr_t(self.data);
      });
  module.def("disk_copy", [](uintptr_t to, uintptr_t from, size_t size) {
    check(withoutGil([&] {
      return heddleDiskCopy(reinterpret_cast<void *>(to),
                            reinterpret_cast<void *>(from), size);
    }));
  });
}

} // namespace heddle::python
