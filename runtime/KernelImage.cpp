//===- KernelImage.cpp - A verified copy of a compiled kernel -------------===//

#include "KernelImage.h"

#include "Facts.h"
#include "Failure.h"

#include <algorithm>

namespace heddle::runtime {
namespace {

void require(bool condition, const char *part) {
  if (!condition)
    fail(HeddleInvalid, "the kernel image is damaged: ", part, " is invalid");
}

void verify(const image::ParameterT &parameter) {
  require(parameter.kind <= image::ParameterKind::Bool, "a parameter's kind");
  if (parameter.kind != image::ParameterKind::Tensor)
    return;
  require(parameter.rank <= HEDDLE_MAX_RANK, "a tensor's rank");
  require(isElementSize(parameter.element_bits), "a tensor's element size");
  require(parameter.unit_dim >= -1 && parameter.unit_dim < parameter.rank,
          "a tensor's unit dimension");
}

void verify(const image::TensorMapT &map, const image::ImageT &fields) {
  require(map.parameter < fields.parameters.size(), "a tensor map's parameter");
  const image::ParameterT &tensor = *fields.parameters[map.parameter];
  require(tensor.kind == image::ParameterKind::Tensor && tensor.mappable,
          "a tensor map's parameter");
  require(!map.dims.empty() && map.dims.size() <= 5 &&
              map.box.size() == map.dims.size() &&
              std::ranges::max(map.dims) < tensor.rank &&
              int(map.dims[0]) == tensor.unit_dim,
          "a tensor map's shape");
  require(map.swizzle == 0 || map.swizzle == 32 || map.swizzle == 64 ||
              map.swizzle == 128,
          "a tensor map's swizzle");
  using enum image::MapElement;
  require(map.element == Bits ||
              (map.element <= Float32 &&
               tensor.element_bits == (map.element == Float32 ? 32 : 16)),
          "a tensor map's element type");
}

void verify(const image::RecordT &record) {
  require(record.pieces.size() == record.values.size() + 1, "a record's text");
  for (const auto &value : record.values) {
    uint64_t elements = 1;
    for (uint32_t extent : value->shape) {
      elements *= extent;
      require(elements <= UINT32_MAX, "a record's shape");
    }
  }
}

} // namespace

KernelImage::KernelImage(std::span<const uint8_t> source)
    : bytes(source.begin(), source.end()) {
  require(bytes.size() < FLATBUFFERS_MAX_BUFFER_SIZE, "its size");
  flatbuffers::Verifier verifier(bytes.data(), bytes.size());
  if (!image::VerifyImageBuffer(verifier))
    fail(HeddleInvalid, "these bytes are not a whole kernel image");
  if (table().version() != version)
    fail(HeddleInvalid, "the kernel image has version ", table().version(),
         ", and this runtime reads version ", version);

  table().UnPackTo(&fields);
  for (const auto &parameter : fields.parameters)
    verify(*parameter);
  for (const auto &map : fields.tensor_maps)
    verify(*map, fields);
  for (const auto &record : fields.records)
    verify(*record);
  require(fields.scratch_bytes < uint64_t(1) << 40, "its scratch size");
}

} // namespace heddle::runtime
