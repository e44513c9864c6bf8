//===- Inbox.h - What kernels print, on its way to Python -----------------===//

#ifndef HEDDLE_PYTHON_INBOX_H
#define HEDDLE_PYTHON_INBOX_H

#include "Errors.h"

#include <span>
#include <vector>

namespace heddle::python {

/// Keeps what the runtime reports until Python may be called again: the runtime
/// calls its listener without the GIL, and perhaps under a lock of its own.
class Inbox {
public:
  HeddleListener listener(bool wantsCounts) {
    return {receive, wantsCounts ? count : nullptr, this};
  }

  bool isEmpty() const { return messages.empty(); }

  /// Prints, and raises the error that goes with `status`.
  void deliver(HeddleStatus status) const {
    if (!messages.empty()) {
      py::object show =
          py::module_::import("heddle._launch.messages").attr("show");
      for (const Message &message : messages)
        show(int(message.kind), decode(message.kernel), decode(message.file),
             message.line, message.block, message.parts());
    }
    check(status);
  }

  void appendCounts(py::list &list) const {
    for (const auto &[file, counts] : lines)
      list.append(py::make_tuple(decode(file), counts.line, counts.instructions,
                                 counts.bankConflicts, counts.sectors));
  }

private:
  struct Value {
    std::string format;
    bool isFloat;
    std::vector<uint32_t> shape;
    std::string elements;
  };

  struct Message {
    HeddleMessageKind kind;
    std::string kernel, file;
    uint32_t line;
    std::tuple<int64_t, int64_t, int64_t> block;
    std::vector<std::string> pieces;
    std::vector<Value> values = {};

    py::list parts() const {
      py::list result;
      for (size_t i = 0; i < values.size(); ++i) {
        py::list shape;
        for (uint32_t extent : values[i].shape)
          shape.append(extent);
        result.append(decode(pieces[i]));
        result.append(py::make_tuple(decode(values[i].format),
                                     values[i].isFloat, shape,
                                     py::bytes(values[i].elements)));
      }
      result.append(decode(pieces.back()));
      return result;
    }
  };

  static void receive(void *inbox, const HeddleMessage *from) {
    Message message = {from->kind,
                       from->kernel,
                       from->file,
                       from->line,
                       {from->block[0], from->block[1], from->block[2]},
                       {from->pieces, from->pieces + from->valueCount + 1}};
    for (const auto &value : std::span(from->values, from->valueCount)) {
      std::vector shape(value.shape, value.shape + value.rank);
      size_t size = sizeof(uint64_t);
      for (uint32_t extent : shape)
        size *= extent;
      message.values.push_back(
          {value.format, value.isFloat, std::move(shape),
           std::string(reinterpret_cast<const char *>(value.elements), size)});
    }
    static_cast<Inbox *>(inbox)->messages.push_back(std::move(message));
  }

  static void count(void *inbox, const HeddleLineCounts *counts) {
    static_cast<Inbox *>(inbox)->lines.emplace_back(counts->file, *counts);
  }

  std::vector<Message> messages;
  std::vector<std::pair<std::string, HeddleLineCounts>> lines;
};

} // namespace heddle::python

#endif // HEDDLE_PYTHON_INBOX_H
