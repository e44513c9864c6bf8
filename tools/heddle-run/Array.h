//===- Array.h - Host arrays, and NumPy's files of them -------------------===//

#ifndef HEDDLE_TOOLS_ARRAY_H
#define HEDDLE_TOOLS_ARRAY_H

#include "heddle-c/Bundle.h"

#include <memory>
#include <stdexcept>
#include <string>
#include <vector>

namespace heddle::tool {

/// What ends the program, with this text.
struct Error : std::runtime_error {
  using std::runtime_error::runtime_error;
};

inline void check(HeddleStatus status) {
  if (status != HeddleSuccess)
    throw Error(heddleLastError());
}

template <typename T>
using Owner = std::unique_ptr<T, void (*)(T *)>;

/// It saturates, and then no file has so many.
int64_t countBytes(const HeddleTensor &tensor);

HeddleTensor makeDense(HeddleTensor tensor, bool isFortran);

/// A tensor and its memory, which starts on 16 bytes.
class Array {
public:
  explicit Array(const HeddleTensor &layout);
  Array(Array &&) = default;

  /// Reads a .npy file, and gives it the strides that `wanted` needs.
  static Array read(const std::string &path, const HeddleValueInfo &wanted);

  /// A dtype that NumPy lacks is written as raw elements, as NumPy writes it.
  void write(const std::string &path, std::string_view dtype) const;

  Array toRowMajor() const;

  HeddleTensor tensor;

private:
  struct alignas(16) Unit {
    char bytes[16];
  };

  void assign(const Array &other);

  std::vector<Unit> memory;
};

} // namespace heddle::tool

#endif // HEDDLE_TOOLS_ARRAY_H
