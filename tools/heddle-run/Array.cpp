//===- Array.cpp - Host arrays, and NumPy's files of them -----------------===//

#include "Array.h"

#include <algorithm>
#include <charconv>
#include <cstring>
#include <filesystem>
#include <fstream>

namespace heddle::tool {

int64_t countBytes(const HeddleTensor &tensor) {
  __int128 bytes = tensor.elementBits / 8;
  for (int dim = 0; dim < tensor.rank; ++dim)
    bytes = std::min<__int128>(bytes * tensor.shape[dim], INT64_MAX);
  return int64_t(bytes);
}

HeddleTensor makeDense(HeddleTensor tensor, bool isFortran) {
  uint64_t stride = 1;
  for (int i = 0; i < tensor.rank; ++i) {
    int dim = isFortran ? i : tensor.rank - 1 - i;
    tensor.strides[dim] = int64_t(stride);
    stride *= tensor.shape[dim];
  }
  return tensor;
}

namespace {

constexpr std::string_view magic = "\x93NUMPY";

/// Keeps the strides that are fixed, and puts the other dimensions outside
/// those, in row-major order.
HeddleTensor makeWanted(HeddleTensor tensor, const HeddleValueInfo &wanted) {
  uint64_t span = 1;
  for (int dim = 0; dim < tensor.rank; ++dim)
    if ((tensor.strides[dim] = wanted.strides[dim]) != HEDDLE_VARIES)
      span = std::max(span, uint64_t(std::abs(tensor.strides[dim])) *
                                tensor.shape[dim]);
  for (int dim = tensor.rank; dim--;)
    if (wanted.strides[dim] == HEDDLE_VARIES) {
      tensor.strides[dim] = int64_t(span);
      span *= tensor.shape[dim];
    }
  return tensor;
}

/// Such as "f4", without the byte order.
std::string typeCode(std::string_view dtype, int bits) {
  std::string size = std::to_string(bits / 8);
  for (std::string kind : {"int", "uint", "float"})
    if (dtype == kind + std::to_string(bits))
      return kind[0] + size;
  return (dtype == "bool" ? "b" : "V") + size;
}

/// What follows a key in the header, which is a Python dict.
std::string_view findValue(std::string_view header, std::string_view key) {
  size_t at = header.find(key);
  if (at != header.npos)
    at = header.find_first_not_of("'\": ", at + key.size());
  if (at == header.npos)
    throw Error("its header lacks '" + std::string(key) + "'");
  return header.substr(at);
}

void readShape(std::string_view text, HeddleTensor &tensor) {
  const char *end = text.data() + text.size();
  auto skip = [&](const char *at) {
    return std::find_if(at, end, [](char c) { return c != ' ' && c != ','; });
  };
  bool isValid = text.starts_with('(');
  for (const char *at = text.data() + 1;
       isValid && ((at = skip(at)) == end || *at != ')');) {
    int64_t extent = -1;
    at = std::from_chars(at, end, extent).ptr;
    isValid = extent >= 0 && tensor.rank < HEDDLE_MAX_RANK;
    if (isValid)
      tensor.shape[tensor.rank++] = extent;
  }
  if (!isValid)
    throw Error("its shape is invalid, or has more than 16 dimensions");
}

std::string readHeader(std::istream &file) {
  std::string start(magic.size() + 2, '\0');
  if (!file.read(start.data(), long(start.size())) || !start.starts_with(magic))
    throw Error("it is not a .npy file");
  int version = uint8_t(start[magic.size()]);
  uint32_t size = 0;
  file.read(reinterpret_cast<char *>(&size), version == 1 ? 2 : 4);
  if (version < 1 || version > 3 || size > 1 << 20)
    throw Error("its header is of an unknown kind");
  std::string header(size, '\0');
  if (!file.read(header.data(), size))
    throw Error("it is cut short");
  return header;
}

} // namespace

Array::Array(const HeddleTensor &layout) : tensor(layout) {
  Unit somewhere = {};
  tensor.data = &somewhere;
  if (const char *flaw = heddleFindFlaw(&tensor))
    throw Error(std::string("it ") + flaw);
  int64_t width = tensor.elementBits / 8, below = 0, above = width;
  for (int dim = 0; countBytes(tensor) && dim < tensor.rank; ++dim)
    (tensor.strides[dim] < 0 ? below : above) +=
        std::abs(tensor.strides[dim] * (tensor.shape[dim] - 1)) * width;
  auto units = [](size_t bytes) { return bytes / sizeof somewhere + 1; };
  memory.resize(units(below) + units(above));
  tensor.data = &memory[units(below)];
}

void Array::assign(const Array &other) {
  int64_t width = tensor.elementBits / 8;
  for (int64_t i = 0, count = countBytes(tensor) / width; i < count; ++i) {
    int64_t to = 0, from = 0, rest = i;
    for (int dim = tensor.rank; dim--; rest /= tensor.shape[dim]) {
      to += rest % tensor.shape[dim] * tensor.strides[dim];
      from += rest % tensor.shape[dim] * other.tensor.strides[dim];
    }
    std::memcpy(static_cast<char *>(tensor.data) + to * width,
                static_cast<char *>(other.tensor.data) + from * width, width);
  }
}

Array Array::toRowMajor() const {
  Array dense(makeDense(tensor, /*isFortran=*/false));
  dense.assign(*this);
  return dense;
}

Array Array::read(const std::string &path, const HeddleValueInfo &wanted) {
  std::error_code error;
  auto size = int64_t(std::filesystem::file_size(path, error));
  std::ifstream file;
  if (!error)
    file.open(path, std::ios::binary);
  if (!file.is_open())
    throw Error("cannot read it: " +
                (error ? error.message() : std::strerror(errno)));
  std::string header = readHeader(file);

  std::string_view type = findValue(header, "descr");
  type = type.substr(0, type.find_first_of("'\""));
  std::string code = typeCode(wanted.dtype, wanted.elementBits);
  // NumPy writes float8_e5m2 as a float of one byte.
  if (type != "<" + code && type != "|" + code &&
      (type != "<f1" || wanted.dtype != std::string_view("float8_e5m2")))
    throw Error("its elements are '" + std::string(type) + "', and must be " +
                wanted.dtype);

  HeddleTensor layout = {};
  layout.elementBits = wanted.elementBits;
  readShape(findValue(header, "shape"), layout);
  if (layout.rank != wanted.rank)
    throw Error("it must have " + std::to_string(wanted.rank) +
                " dimensions, not " + std::to_string(layout.rank));
  if (countBytes(layout) != size - file.tellg())
    throw Error("its size does not fit its shape");
  Array stored(makeDense(
      layout, findValue(header, "fortran_order").starts_with("True")));
  if (!file.read(static_cast<char *>(stored.tensor.data), countBytes(layout)))
    throw Error("it is cut short");

  layout = makeWanted(layout, wanted);
  if (std::ranges::equal(layout.strides, stored.tensor.strides))
    return stored;
  Array result(layout);
  result.assign(stored);
  // The strides of a broadcast or of sliding windows give several elements one
  // place, so not every array survives the copy.
  Array again(stored.tensor);
  again.assign(result);
  if (std::memcmp(again.tensor.data, stored.tensor.data, countBytes(layout)))
    throw Error("the bundle was compiled for elements that share memory, as "
                "those of a broadcast do, and here they differ");
  return result;
}

void Array::write(const std::string &path, std::string_view dtype) const {
  std::string header = "{'descr': '<" + typeCode(dtype, tensor.elementBits) +
                       "', 'fortran_order': False, 'shape': (";
  for (int dim = 0; dim < tensor.rank; ++dim)
    header += std::to_string(tensor.shape[dim]) + ",";
  header += ")}";
  // The data starts on 64 bytes.
  header.append(63 - (magic.size() + 4 + header.size()) % 64, ' ') += '\n';

  Array dense = toRowMajor();
  std::ofstream file(path, std::ios::binary);
  file << magic << '\1' << '\0' << char(header.size() % 256)
       << char(header.size() / 256) << header;
  file.write(static_cast<char *>(dense.tensor.data), countBytes(tensor));
  file.close();
  if (!file)
    throw Error("cannot write " + path + ": " + std::strerror(errno));
}

} // namespace heddle::tool
