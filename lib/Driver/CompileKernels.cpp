//===- CompileKernels.cpp - Compile a plan's kernels side by side ---------===//
//
// Each thread has a context of its own, and gets its kernels as text. So they
// share nothing, and a kernel of a graph takes the same way as one on its own.
//
//===----------------------------------------------------------------------===//

#include "Graph.h"

#include "Plan/Plan.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/Process.h"
#include "llvm/Support/Threading.h"
#include "llvm/Support/xxhash.h"

#include <atomic>
#include <thread>

using namespace mlir;
using namespace heddle;

namespace {
/// An error, without the context that it arose in.
struct Problem {
  std::string message, file;
  unsigned line = 0, column = 0, endLine = 0, endColumn = 0;

  explicit Problem(Diagnostic &error) : message(error.str()) {
    if (auto place = error.getLocation()->findInstanceOf<FileLineColRange>()) {
      file = place.getFilename().str();
      line = place.getStartLine();
      column = place.getStartColumn();
      endLine = place.getEndLine();
      endColumn = place.getEndColumn();
    }
  }

  LogicalResult emit(ModuleOp kernel) const {
    return emitError(line ? FileLineColRange::get(kernel.getContext(), file,
                                                  line, column, endLine,
                                                  endColumn)
                          : kernel.getLoc(),
                     message);
  }
};

struct Job {
  std::string key, source;
  std::optional<std::string> image;
  std::optional<Problem> problem;
};
} // namespace

static Job prepare(ModuleOp kernel, const CompileOptions &options) {
  OwningOpRef<ModuleOp> alone = kernel.clone();
  alone->removeSymNameAttr();
  // An image has the places of prints and asserts, and a simulator's those of
  // all accesses. Any other outlives an edit that only moves its lines.
  bool hasPlaces = options.target.isSimulated || plan::speaks(kernel);
  std::string text = printModule(*alone, hasPlaces);
  Job job{.key = options.target.name + "\n" + text};
  if (options.cache && (job.image = options.cache->read(job.key)))
    return job;
  // The entry point is named after the function, of which 100 bytes count.
  func::FuncOp function = graph::getFunction(*alone);
  function.setSymName(
      (function.getSymName().take_front(80) + "_" +
       llvm::utohexstr(llvm::xxh3_64bits(text), /*LowerCase=*/true, 16))
          .str());
  job.source = printModule(*alone);
  return job;
}

static void run(Job &job, MLIRContext &context, const CompileOptions &options) {
  ScopedDiagnosticHandler handler(&context, [&](Diagnostic &diagnostic) {
    if (diagnostic.getSeverity() == DiagnosticSeverity::Error && !job.problem)
      job.problem.emplace(diagnostic);
  });
  llvm::SourceMgr sources;
  sources.AddNewSourceBuffer(
      llvm::MemoryBuffer::getMemBuffer(job.source, "<kernel>"), SMLoc());
  job.image = compile(sources, context,
                      {.target = options.target,
                       .stage = Stage::Image,
                       .ptxas = options.ptxas,
                       .verifiesEachPass = options.verifiesEachPass},
                      [](PassManager &) { return success(); });
  if (job.image && options.cache)
    options.cache->write(job.key, *job.image);
}

static size_t countThreads() {
  size_t count = 0;
  if (llvm::to_integer(
          llvm::sys::Process::GetEnv("HEDDLE_NUM_THREADS").value_or(""), count,
          10) &&
      count > 0)
    return count;
  return llvm::hardware_concurrency().compute_thread_count();
}

/// Takes the longest first, so that the threads end together.
static void runAll(SmallVector<Job *> jobs, const CompileOptions &options) {
  llvm::sort(jobs, [](const Job *lhs, const Job *rhs) {
    return lhs->source.size() > rhs->source.size();
  });
  std::atomic<size_t> next = 0;
  auto work = [&] {
    std::unique_ptr<MLIRContext> context = createContext();
    for (size_t index = next++; index < jobs.size(); index = next++)
      run(*jobs[index], *context, options);
  };
  std::vector<std::jthread> helpers;
  while (helpers.size() + 1 < std::min(countThreads(), jobs.size()))
    helpers.emplace_back(work);
  work();
}

FailureOr<std::vector<std::string>>
heddle::compileKernels(ArrayRef<ModuleOp> kernels,
                       const CompileOptions &options) {
  std::vector<Job> jobs;
  for (ModuleOp kernel : kernels)
    jobs.push_back(prepare(kernel, options));
  // The stages of a pipeline have kernels in common.
  DenseMap<StringRef, Job *> firsts;
  SmallVector<Job *> missing;
  for (Job &job : jobs)
    if (firsts.try_emplace(job.key, &job).second && !job.image)
      missing.push_back(&job);
  runAll(missing, options);

  std::vector<std::string> images;
  for (auto [job, kernel] : llvm::zip(jobs, kernels)) {
    const Job &first = *firsts.at(job.key);
    if (!first.image)
      return first.problem ? first.problem->emit(kernel) : failure();
    images.push_back(*first.image);
  }
  return images;
}
