//===- Backend.h - LLVM's code generators -----------------------*- C++ -*-===//

#ifndef HEDDLE_TARGET_BACKEND_H
#define HEDDLE_TARGET_BACKEND_H

#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/StringRef.h"
#include "llvm/Support/Error.h"

#include <memory>

namespace llvm {
class Module;
class TargetMachine;
} // namespace llvm

namespace heddle {

/// The processor that this process runs on.
struct Host {
  std::string cpu, features;
  /// 32-bit lanes in a vector register, and the number of those registers.
  unsigned lanes, registers;
  /// Whether it has instructions that cast between f16 and f32.
  bool castsF16;

  static const Host &get();
};

/// An LLVM target, with the optimizations that kernels need on it.
class Backend {
public:
  /// The simulator's code is not optimized: it would take longer than it saves.
  static Backend forHost(bool optimize);
  /// Writes that `version` of PTX. The older it is, the more drivers take it.
  static Backend forPtx(llvm::StringRef chip, int64_t version);
  static Backend forAmdgpu(llvm::StringRef chip);

  void optimize(llvm::Module &module) const;
  llvm::Expected<std::string> emit(llvm::Module &module, bool asObject) const;

private:
  std::shared_ptr<llvm::TargetMachine> machine;
  llvm::StringRef passes;
};

/// What ptxas made of some PTX, and what it said of it.
struct Assembled {
  std::string cubin, log;
};

/// Finds ptxas beside this program, on the PATH, or in the CUDA toolkit.
llvm::Expected<std::string> findPtxas();
llvm::Expected<Assembled> runPtxas(llvm::StringRef ptxas, llvm::StringRef chip,
                                   llvm::StringRef ptx);

/// Links an AMDGPU object into a code object that HIP can load.
llvm::Expected<std::string> linkCodeObject(llvm::StringRef object);

/// Links the host's objects into a shared object. What they need of the C
/// library is left for the loader to find.
llvm::Expected<std::string>
linkLibrary(llvm::ArrayRef<llvm::StringRef> objects);

/// Host code in this process. It stays there while a copy of `owner` lives.
struct LinkedCode {
  void *entry = nullptr;
  std::shared_ptr<void> owner;
};

llvm::Expected<LinkedCode> linkObject(llvm::StringRef object,
                                      llvm::StringRef entry);

} // namespace heddle

#endif // HEDDLE_TARGET_BACKEND_H
