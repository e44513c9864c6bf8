//===- ScratchFolder.h - Files for tools that take only files ---*- C++ -*-===//

#ifndef HEDDLE_TARGET_SCRATCHFOLDER_H
#define HEDDLE_TARGET_SCRATCHFOLDER_H

#include "llvm/Support/FileSystem.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/raw_ostream.h"

namespace heddle {

/// A temporary folder, which goes with all its files when this object does.
class ScratchFolder {
public:
  ScratchFolder() = default;
  ScratchFolder(const ScratchFolder &) = delete;
  ~ScratchFolder() {
    if (exists)
      std::ignore = llvm::sys::fs::remove_directories(folder);
  }

  llvm::Error create() {
    if (auto error = llvm::sys::fs::createUniqueDirectory("heddle", folder))
      return llvm::createStringError("cannot make a temporary folder: " +
                                     error.message());
    exists = true;
    return llvm::Error::success();
  }

  std::string getPath(const llvm::Twine &name) const {
    return (folder + "/" + name).str();
  }

  llvm::Error write(const llvm::Twine &name, llvm::StringRef bytes) const {
    return llvm::writeToOutput(getPath(name), [&](llvm::raw_ostream &stream) {
      stream << bytes;
      return llvm::Error::success();
    });
  }

  llvm::Expected<std::string> read(const llvm::Twine &name) const {
    auto buffer = llvm::MemoryBuffer::getFile(getPath(name));
    if (!buffer)
      return llvm::createFileError(getPath(name), buffer.getError());
    return (*buffer)->getBuffer().str();
  }

private:
  llvm::SmallString<128> folder;
  bool exists = false;
};

} // namespace heddle

#endif // HEDDLE_TARGET_SCRATCHFOLDER_H
