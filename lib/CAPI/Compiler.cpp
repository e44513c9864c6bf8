//===- Compiler.cpp - The C API of the compiler ---------------------------===//

#include "heddle-c/Compiler.h"

#include "Image_generated.h"
#include "heddle/Analysis/Decoded.h"
#include "heddle/Driver/Compiler.h"
#include "heddle/Target/Backend.h"
#include "heddle/Version.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/Process.h"

#include <dlfcn.h>
#include <link.h>

using namespace mlir;
using namespace heddle;

struct HeddleOutput {
  std::string data, message, file;
  std::optional<HeddleDiagnostic> error;
  LinkedCode code;

  /// Keeps the first error: the later ones follow from it.
  HeddleOutput *fail(std::string text, FileLineColRange place = {}) {
    if (error)
      return this;
    message = std::move(text);
    file = place ? place.getFilename().str() : "";
    error = {message.c_str(), file.c_str(), 0, 0, 0};
    if (place) {
      error->line = place.getStartLine();
      error->column = place.getStartColumn();
      if (place.getEndLine() == error->line &&
          place.getEndColumn() > error->column)
        error->endColumn = place.getEndColumn();
    }
    return this;
  }

  HeddleOutput *fail(llvm::Error cause) {
    return fail(llvm::toString(std::move(cause)));
  }
};

/// The hash of this library's contents, which the linker left in a note.
static std::string getBuildId() {
  Dl_info self;
  dladdr(reinterpret_cast<void *>(&getBuildId), &self);
  const auto *base = static_cast<const char *>(self.dli_fbase);
  const auto *file = reinterpret_cast<const ElfW(Ehdr) *>(base);
  std::string notes;
  for (const auto &segment :
       ArrayRef(reinterpret_cast<const ElfW(Phdr) *>(base + file->e_phoff),
                file->e_phnum))
    if (segment.p_type == PT_NOTE)
      notes.append(base + segment.p_vaddr, segment.p_memsz);
  return llvm::toHex(notes);
}

const char *heddleVersion() { return HEDDLE_VERSION; }

const char *heddleTargets() {
  static const std::string names = llvm::join(
      llvm::map_to_vector(Target::getAll(),
                          [](const Target &target) { return target.name; }),
      " ");
  return names.c_str();
}

size_t heddleWeightOrder(const char *target, int *order) {
  std::optional<Target> parsed =
      llvm::expectedToOptional(Target::parse(target));
  if (!parsed || !parsed->gpu)
    return 0;
  return llvm::copy(getWeightOrder(*parsed->gpu), order) - order;
}

const char *heddleFingerprint() {
  static const std::string fingerprint =
      getBuildId() + " " + Host::get().cpu + " " + Host::get().features;
  return fingerprint.c_str();
}

HeddleOutput *heddleCompile(const char *source, size_t size, const char *target,
                            const char *stage, const char *ptxas) {
  HeddleCompileOptions options{.size = sizeof options, .ptxas = ptxas};
  return heddleCompileWith(source, size, target, stage, &options);
}

static std::string getKey(StringRef kernel) {
  return (Twine(heddleFingerprint()) + "\n" + kernel).str();
}

static std::optional<std::string> read(const HeddleKernelCache &cache,
                                       StringRef kernel) {
  std::string key = getKey(kernel);
  size_t size = 0;
  std::unique_ptr<void, decltype(&std::free)> data(
      cache.read(cache.context, key.data(), key.size(), &size), std::free);
  if (!data)
    return std::nullopt;
  return std::string(static_cast<char *>(data.get()), size);
}

static void write(const HeddleKernelCache &cache, StringRef kernel,
                  StringRef image) {
  std::string key = getKey(kernel);
  cache.write(cache.context, key.data(), key.size(), image.data(),
              image.size());
}

HeddleOutput *heddleCompileWith(const char *source, size_t size,
                                const char *target, const char *stage,
                                const HeddleCompileOptions *given) {
  // Fields that the caller's header lacks are zero.
  HeddleCompileOptions options{};
  if (given)
    std::memcpy(&options, given, std::min(given->size, sizeof options));
  auto *output = new HeddleOutput;
  llvm::Expected<Target> parsedTarget = Target::parse(target);
  if (!parsedTarget)
    return output->fail(parsedTarget.takeError());
  llvm::Expected<Stage> parsedStage = parseStage(stage);
  if (!parsedStage)
    return output->fail(parsedStage.takeError());

  std::unique_ptr<MLIRContext> context = createContext();
  ScopedDiagnosticHandler handler(context.get(), [&](Diagnostic &diagnostic) {
    if (diagnostic.getSeverity() == DiagnosticSeverity::Error)
      output->fail(
          diagnostic.str(),
          diagnostic.getLocation()->findInstanceOf<FileLineColRange>());
  });
  llvm::SourceMgr sources;
  sources.AddNewSourceBuffer(
      llvm::MemoryBuffer::getMemBufferCopy({source, size}, "<tile IR>"),
      SMLoc());
  KernelCache cache{[&](StringRef key) { return read(*options.cache, key); },
                    [&](StringRef key, StringRef image) {
                      write(*options.cache, key, image);
                    }};
  FailureOr<std::string> data =
      compile(sources, *context,
              {.target = *parsedTarget,
               .stage = *parsedStage,
               .ptxas = options.ptxas ? options.ptxas : "",
               .acceptsThreadIr = true,
               .verifiesEachPass =
                   llvm::sys::Process::GetEnv("HEDDLE_VERIFY_EACH") == "1",
               .fuses = !options.unfused,
               .cache = options.cache ? &cache : nullptr},
              [](PassManager &) { return success(); });
  if (failed(data))
    return output->fail("the compiler failed without saying why");
  output->data = std::move(*data);
  return output;
}

HeddleOutput *heddleLinkImage(const void *image, size_t size) {
  auto *output = new HeddleOutput;
  flatbuffers::Verifier verifier(static_cast<const uint8_t *>(image), size);
  if (!image::VerifyImageBuffer(verifier))
    return output->fail("this is not a kernel image, or it is damaged");
  image::ImageT kernel;
  image::GetImage(image)->UnPackTo(&kernel);
  llvm::Expected<LinkedCode> code =
      linkObject(llvm::toStringRef(ArrayRef(kernel.code)), kernel.entry);
  if (!code)
    return output->fail(code.takeError());
  output->code = std::move(*code);
  return output;
}

const HeddleDiagnostic *heddleOutputError(const HeddleOutput *output) {
  return output->error ? &*output->error : nullptr;
}

const char *heddleOutputData(const HeddleOutput *output, size_t *size) {
  *size = output->data.size();
  return output->data.data();
}

void *heddleOutputEntry(const HeddleOutput *output) {
  return output->code.entry;
}

void heddleOutputDestroy(HeddleOutput *output) { delete output; }

int heddleKernelOptMain(int argc, char **argv) {
  return kernelOptMain(argc, argv);
}
