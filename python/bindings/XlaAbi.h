//===- XlaAbi.h - The part of XLA's FFI that is used ----------------------===//
//
// Building needs no jaxlib, so these are declared here. XLA only ever appends
// to them. test/python/frameworks/test_jax.py compares each with jaxlib's
// header.
//
//===----------------------------------------------------------------------===//

#ifndef HEDDLE_PYTHON_XLA_ABI_H
#define HEDDLE_PYTHON_XLA_ABI_H

#include <cstddef>
#include <cstdint>

namespace heddle::python::xla {

constexpr int majorVersion = 0, minorVersion = 3;

enum ExtensionType : int { MetadataRequest = 1 };
enum ErrorCode : int { InvalidArgument = 3, Internal = 13 };
enum AttributeType : int { String = 4 };

struct Context;
struct Error;

struct Extension {
  size_t size;
  ExtensionType type;
  Extension *next;
};

struct Version {
  size_t size;
  Extension *extension;
  int major, minor;
};

struct Metadata {
  size_t size;
  Version version;
  uint32_t traits;
};

struct MetadataExtension {
  Extension base;
  Metadata *metadata;
};

struct Buffer {
  size_t size;
  Extension *extension;
  int dtype;
  void *data;
  int64_t rank;
  int64_t *extents;
};

struct Text {
  const char *data;
  size_t length;
};

/// The arguments or the results.
struct Buffers {
  size_t size;
  Extension *extension;
  int64_t count;
  int *types;
  Buffer **items;
};

struct Attributes {
  size_t size;
  Extension *extension;
  int64_t count;
  AttributeType *types;
  Text **names;
  void **values;
};

struct ErrorRequest {
  size_t size;
  Extension *extension;
  const char *message;
  ErrorCode code;
};

template <typename Answer>
struct Question {
  size_t size;
  Extension *extension;
  Context *context;
  Answer answer;
};

struct Api {
  size_t size;
  Extension *extension;
  Version version;
  const void *internal;
  Error *(*createError)(ErrorRequest *);
  void *unused[3];
  Error *(*getStream)(Question<void *> *);
  void *moreUnused[12];
  Error *(*getOrdinal)(Question<int32_t> *);
};

struct Frame {
  size_t size;
  Extension *extension;
  const Api *api;
  Context *context;
  int stage;
  Buffers arguments, results;
  Attributes attributes;
};

} // namespace heddle::python::xla

#endif // HEDDLE_PYTHON_XLA_ABI_H
