//===- Support.h - Images and arguments made by hand ----------------------===//

#ifndef HEDDLE_TEST_RUNTIME_SUPPORT_H
#define HEDDLE_TEST_RUNTIME_SUPPORT_H

#include "Image_generated.h"
#include "heddle-c/Runtime.h"

#include <gtest/gtest.h>

#include <array>

namespace heddle::test {

using Extents = std::vector<int64_t>;
using Arguments = std::vector<HeddleArgument>;
using Module = std::unique_ptr<HeddleModule, void (*)(HeddleModule *)>;

template <typename Element>
HeddleArgument tensor(Element *data, const Extents &shape,
                      const Extents &strides) {
  HeddleArgument argument = {};
  argument.tensor.data = const_cast<std::remove_const_t<Element> *>(data);
  argument.tensor.rank = int32_t(shape.size());
  argument.tensor.elementBits = 8 * sizeof(Element);
  argument.tensor.readOnly = std::is_const_v<Element>;
  std::ranges::copy(shape, argument.tensor.shape);
  std::ranges::copy(strides, argument.tensor.strides);
  return argument;
}

struct Image : image::ImageT {
  explicit Image(const char *forTarget) {
    version = 1;
    target = forTarget;
    name = entry = "k";
  }

  image::ParameterT &add(const char *parameterName, image::ParameterKind kind) {
    auto &added = *parameters.emplace_back(new image::ParameterT);
    added.name = parameterName;
    added.kind = kind;
    return added;
  }

  image::ParameterT &addTensor(const char *tensorName, int rank, int bits) {
    auto &added = add(tensorName, image::ParameterKind::Tensor);
    added.rank = rank;
    added.element_bits = bits;
    return added;
  }

  /// A record at k.py:7 that shows one tile of integers.
  void addRecord(const char *label, std::vector<uint32_t> shape) {
    auto &record = *records.emplace_back(new image::RecordT);
    record.site = std::make_unique<image::SiteT>();
    record.site->file = "k.py";
    record.site->line = 7;
    record.pieces = {label, "."};
    record.values.emplace_back(new image::RecordValueT)->shape =
        std::move(shape);
  }

  /// Declares an entry of so many words, and the tensor maps.
  void setPtx(int words) {
    std::string ptx = ".entry k(";
    for (int i = 0; i < words; ++i)
      ptx += ".param .u64 w,";
    for (size_t i = 0; i < tensor_maps.size(); ++i)
      ptx += ".param .align 64 .b8 m[128],";
    ptx.back() = ')';
    code.assign(ptx.begin(), ptx.end());
  }

  std::string bytes() const {
    flatbuffers::FlatBufferBuilder builder;
    image::FinishImageBuffer(builder, image::Image::Pack(builder, this));
    return {reinterpret_cast<char *>(builder.GetBufferPointer()),
            builder.GetSize()};
  }
};

inline HeddleDevice *device(HeddleDeviceKind kind, int ordinal = 0) {
  HeddleDevice *found = nullptr;
  EXPECT_EQ(heddleDeviceGet(kind, ordinal, &found), HeddleSuccess);
  return found;
}

/// Null if the runtime refuses it.
inline Module load(HeddleDevice *on, const std::string &image, void *entry) {
  HeddleModule *module = nullptr;
  heddleModuleLoad(on, image.data(), image.size(), entry, &module);
  return {module, heddleModuleDestroy};
}

/// Keeps each message as a line of text.
struct Transcript {
  HeddleListener listener() { return {receive, nullptr, this}; }

  static void receive(void *self, const HeddleMessage *message) {
    std::string line = std::array{"print", "assert", "dropped"}[message->kind];
    if (message->valueCount) {
      line += std::string(" ") + message->file + ":" +
              std::to_string(message->line) + " in " +
              std::to_string(message->block[0]) + " " + message->pieces[0];
      const HeddleMessageValue &value = message->values[0];
      for (size_t i = 0; i < (value.rank ? value.shape[0] : 1); ++i)
        line += " " + std::to_string(value.elements[i]);
      line += message->pieces[1];
    }
    static_cast<Transcript *>(self)->lines.push_back(line);
  }

  std::vector<std::string> lines;
};

inline HeddleStatus launch(const Module &module, const Arguments &arguments,
                           std::array<int64_t, 3> grid = {1, 1, 1},
                           HeddleLaunch rest = {}) {
  rest.arguments = arguments.data();
  rest.argumentCount = arguments.size();
  std::ranges::copy(grid, rest.grid);
  return heddleLaunch(module.get(), &rest);
}

inline testing::AssertionResult errorHas(std::string_view text) {
  std::string_view error = heddleLastError();
  return testing::AssertionResult(error.find(text) != error.npos) << error;
}

} // namespace heddle::test

#endif // HEDDLE_TEST_RUNTIME_SUPPORT_H
