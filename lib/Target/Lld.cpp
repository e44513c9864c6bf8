//===- Lld.cpp - Shared objects, by lld in this process -------------------===//

#include "ScratchFolder.h"

#include "heddle/Target/Backend.h"

#include "lld/Common/Driver.h"
#include "llvm/Support/StringSaver.h"

#include <mutex>

LLD_HAS_DRIVER(elf)

using namespace llvm;

/// lld starts every target of LLVM's. The build sends it here for those that
/// Heddle has no use for, which keeps them out of the library.
extern "C" void heddleSkipTarget() {}

/// lld takes the process for its own: it resets every command-line option, and
/// installs signal handlers to remove its temporary files. The build sends both
/// calls here, where false means success.
extern "C" bool heddleLeaveProcessAlone() { return false; }

static Expected<std::string> linkShared(ArrayRef<StringRef> objects,
                                        const char *flag) {
  heddle::ScratchFolder folder;
  if (Error error = folder.create())
    return error;
  BumpPtrAllocator memory;
  StringSaver paths(memory);
  const char *output = paths.save(folder.getPath("linked")).data();
  SmallVector<const char *> command{"ld.lld",      "-shared", flag,
                                    "--threads=1", "-o",      output};
  for (auto [index, object] : enumerate(objects)) {
    std::string name = std::to_string(index) + ".o";
    command.push_back(paths.save(folder.getPath(name)).data());
    if (Error error = folder.write(name, object))
      return error;
  }

  // Its state is global.
  static std::mutex running;
  std::scoped_lock lock(running);
  std::string log;
  raw_string_ostream stream(log);
  if (lld::lldMain(command, stream, stream, {{lld::Gnu, &lld::elf::link}})
          .retCode != 0)
    return createStringError("lld cannot link the kernel: " + log);
  return folder.read("linked");
}

Expected<std::string> heddle::linkCodeObject(StringRef object) {
  return linkShared(object, "--no-undefined");
}

Expected<std::string> heddle::linkLibrary(ArrayRef<StringRef> objects) {
  return linkShared(objects, "--discard-all");
}
