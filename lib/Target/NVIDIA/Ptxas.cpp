//===- Ptxas.cpp - Run NVIDIA's assembler ---------------------------------===//

#include "../ScratchFolder.h"

#include "heddle/Target/Backend.h"

#include "llvm/Support/Path.h"
#include "llvm/Support/Process.h"
#include "llvm/Support/Program.h"

using namespace llvm;
using namespace heddle;

Expected<std::string> heddle::findPtxas() {
  std::string self = sys::fs::getMainExecutable(nullptr, nullptr);
  std::string toolkit =
      sys::Process::GetEnv("CUDA_HOME").value_or("/usr/local/cuda") + "/bin";
  for (const SmallVector<StringRef, 1> &folders :
       {SmallVector<StringRef, 1>{sys::path::parent_path(self)}, {}, {toolkit}})
    if (ErrorOr<std::string> path = sys::findProgramByName("ptxas", folders))
      return *path;
  return createStringError(
      "a cubin needs ptxas, which is not on the PATH or in CUDA_HOME; "
      "'pip install nvidia-cuda-nvcc' provides it");
}

Expected<Assembled> heddle::runPtxas(StringRef ptxas, StringRef chip,
                                     StringRef ptx) {
  ScratchFolder folder;
  if (Error error = folder.create())
    return error;
  if (Error error = folder.write("kernel.ptx", ptx))
    return error;
  std::string input = folder.getPath("kernel.ptx");
  std::string output = folder.getPath("kernel.cubin");
  std::string logPath = folder.getPath("log");

  std::string problem;
  int status = sys::ExecuteAndWait(
      ptxas, {ptxas, "-v", "--gpu-name", chip, input, "-o", output},
      std::nullopt, {StringRef(), logPath, logPath}, 0, 0, &problem);
  if (status < 0)
    return createStringError("cannot run " + ptxas + ": " + problem);
  Expected<std::string> log = folder.read("log");
  if (!log)
    return log.takeError();
  if (status != 0)
    return createStringError("ptxas failed: " + *log);
  Expected<std::string> cubin = folder.read("kernel.cubin");
  if (!cubin)
    return cubin.takeError();
  return Assembled{*cubin, *log};
}
