//===- Words.cpp - IR in the words of a kernel's author -------------------===//

#include "Words.h"

#include "Block/Block.h"
#include "heddle/Analysis/Views.h"

#include "llvm/ADT/TypeSwitch.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/JSON.h"

using namespace mlir;
using namespace heddle;
using llvm::formatv;

static std::string describeElement(Type tile) {
  Type element = getElementTypeOrSelf(tile);
  unsigned bits = element.getIntOrFloatBitWidth();
  if (element.isFloat())
    return formatv("{0}float{1}", element.isBF16() ? "b" : "", bits);
  // The IR's integers have no sign.
  return bits == 1 ? "bool" : formatv("{0}-bit integers", bits).str();
}

std::string report::describeCount(int64_t count, StringRef noun,
                                  StringRef plural) {
  return formatv("{0} {1}{2}", count, noun, count == 1 ? "" : plural);
}

std::string report::describeShape(ArrayRef<int64_t> shape) {
  return formatv("{0:$[x]}", llvm::make_range(shape.begin(), shape.end()));
}

std::string report::describeTile(Type tile) {
  return describeShape(tile::getShape(tile)) + " " + describeElement(tile);
}

std::string report::describeAccess(Operation *op, Type tile) {
  StringRef verb = TypeSwitch<Operation *, StringRef>(op)
                       .Case([](block::CopyInOp) { return "load"; })
                       .Case([](block::CopyOutOp copy) {
                         return copy.getAdd() ? "accumulate" : "store";
                       })
                       .Default(op->getName().stripDialect());
  unsigned index = getRoot(getAccessedView(op)).getArgNumber();
  auto name = op->getParentOfType<func::FuncOp>().getArgAttrOfType<StringAttr>(
      index, tile::kNameAttr);
  return formatv("{0} {1}, {2}", verb,
                 name ? toPrintable(name) : "argument " + std::to_string(index),
                 describeTile(tile));
}

std::string report::describeDot(Type lhs, Type result) {
  return formatv("dot {0}x{1} {2}", describeShape(tile::getShape(result)),
                 tile::getShape(lhs)[1], describeElement(lhs));
}

Type report::getMovedType(Operation *access) {
  return TypeSwitch<Operation *, Type>(access)
      .Case<tile::StoreOp, tile::AccumulateOp, tile::ScatterOp>(
          [](auto op) { return op.getValue().getType(); })
      .Case([](block::CopyInOp op) { return op.getBufferType().getTile(); })
      .Case([](block::CopyOutOp op) {
        return op.getBuffer().getType().getTile();
      })
      .Default([](Operation *op) { return op->getResult(0).getType(); });
}

std::string report::toPrintable(StringRef text, size_t maxBytes) {
  std::string result = llvm::json::fixUTF8(text.take_front(maxBytes));
  for (char &byte : result)
    if (static_cast<unsigned char>(byte) < ' ' || byte == '\x7F')
      byte = ' ';
  // U+FFFE and U+FFFF are not characters, and XML refuses them.
  for (StringRef banned : {"\xEF\xBF\xBE", "\xEF\xBF\xBF"})
    for (size_t at = 0; (at = result.find(banned, at)) != std::string::npos;)
      result.replace(at, banned.size(), "?");
  return text.size() > maxBytes ? result + "..." : result;
}

report::Place report::getPlace(Location loc) {
  auto range = loc->findInstanceOf<FileLineColRange>();
  return range ? Place(range.getFilename(), range.getStartLine()) : Place();
}

std::string report::SourceLines::get(Place place) {
  auto [file, line] = place;
  auto [entry, isNew] = files.try_emplace(file);
  if (isNew) {
    const llvm::MemoryBuffer *buffer =
        input.getMemoryBuffer(input.getMainFileID());
    if (buffer->getBufferIdentifier() != file) {
      buffer = nullptr;
      // A pipe or a device might never end.
      if (llvm::sys::fs::is_regular_file(file))
        if (auto read = llvm::MemoryBuffer::getFile(file))
          buffer = buffers.emplace_back(std::move(*read)).get();
    }
    if (buffer)
      buffer->getBuffer().split(entry->second, '\n');
  }
  if (line == 0 || line > entry->second.size())
    return "";
  return toPrintable(entry->second[line - 1].trim());
}

std::string report::SourceLines::quote(Place place) {
  auto [file, line] = place;
  std::string text = get(place);
  return formatv("{0}:{1}:{2}{3}", toPrintable(file, file.size()), line,
                 text.empty() ? "" : " ", text);
}
