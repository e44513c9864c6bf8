/*===- Bundle.h - The C API that runs compiled graphs ---------------------===*/

#ifndef HEDDLE_C_BUNDLE_H
#define HEDDLE_C_BUNDLE_H

#include "heddle-c/Runtime.h"

#ifdef __cplusplus
extern "C" {
#endif

/*===- Bundles ------------------------------------------------------------===*/

/** A verified copy of a compiled graph. It belongs to no device. */
typedef struct HeddleBundle HeddleBundle;

/** These two run none of the bundle's code. */
HEDDLE_RUNTIME_API HeddleStatus heddleBundleOpen(const char *path,
                                                 HeddleBundle **bundle);
HEDDLE_RUNTIME_API HeddleStatus heddleBundleRead(const void *bytes, size_t size,
                                                 HeddleBundle **bundle);

HEDDLE_RUNTIME_API void heddleBundleDestroy(HeddleBundle *bundle);

/** An argument or a result. */
typedef struct HeddleValueInfo {
  const char *name;
  /** As NumPy and ml_dtypes name it, such as "bfloat16". */
  const char *dtype;
  HeddleArgumentKind kind;
  int32_t rank;
  int32_t elementBits;
  /** A run writes to this argument. */
  bool updated;
  /** heddleBundleSave stores this argument's value. */
  bool constant;
  /** HEDDLE_VARIES for those that depend on the arguments. */
  int64_t shape[HEDDLE_MAX_RANK];
  int64_t strides[HEDDLE_MAX_RANK];
} HeddleValueInfo;

#define HEDDLE_VARIES INT64_MIN

typedef struct HeddleBundleInfo {
  const char *name;
  const char *target;
  /** What was given to heddleBundleSave. */
  const char *notes;
  /** Those that a caller passes: all but the constants that the bundle holds.
   */
  const HeddleValueInfo *arguments;
  size_t argumentCount;
  const HeddleValueInfo *results;
  size_t resultCount;
  size_t kernelCount, stepCount, constantBytes;
} HeddleBundleInfo;

/** The answer lasts as long as the bundle. */
HEDDLE_RUNTIME_API const HeddleBundleInfo *
heddleBundleDescribe(const HeddleBundle *bundle);

/** Checks the arguments, and finds the memory that a run on them needs. Fills
 * in all of each result but its `data`; a result is dense, in some order of its
 * dimensions. */
HEDDLE_RUNTIME_API HeddleStatus heddleBundleMeasure(
    const HeddleBundle *bundle, const HeddleArgument *arguments,
    size_t argumentCount, HeddleTensor *results, size_t *arenaBytes);

/** Writes a bundle that holds its constants. `constants` has one tensor, in the
 * memory of `device`, for each argument that is `constant`; it is read after
 * the stream's earlier work. One that is split is given whole, in row-major
 * order. Readers of `path` see the old file or the whole new one. */
HEDDLE_RUNTIME_API HeddleStatus heddleBundleSave(
    const HeddleBundle *bundle, const char *path, const char *notes,
    const HeddleTensor *constants, size_t constantCount, HeddleDevice *device,
    HeddleStream stream);

/*===- Plans --------------------------------------------------------------===*/

/** A bundle's kernels and constants on a device. It may outlive the bundle. */
typedef struct HeddlePlan HeddlePlan;

/** The bundle's code is trusted, as that of any shared library is. */
HEDDLE_RUNTIME_API HeddleStatus heddlePlanLoad(HeddleDevice *device,
                                               const HeddleBundle *bundle,
                                               HeddlePlan **plan);

/** Waits for its runs. No graph of the caller's may still hold one. */
HEDDLE_RUNTIME_API void heddlePlanDestroy(HeddlePlan *plan);

typedef struct HeddleRun {
  const HeddleArgument *arguments;
  size_t argumentCount;
  /** As heddleBundleMeasure gave them, each with memory that starts on 16
   * bytes. */
  const HeddleTensor *results;
  size_t resultCount;
  /** The device's memory, starting on 16 bytes, which the run uses in the order
   * of `stream`. If it is NULL, the runtime uses its own. */
  void *arena;
  size_t arenaBytes;
  HeddleStream stream;
  /** The arguments and results are in host memory. For a GPU they are copied
   * there, and the written ones back, before the call returns. */
  bool onHost;
  /** Launch each step by itself, even where a GPU's graph could be replayed. */
  bool noReplay;
  /** Chooses the simulator's schedule. */
  uint64_t seed;
  HeddleListener listener;
} HeddleRun;

/** Checks everything, then runs the steps. On a GPU it returns once they are
 * queued and its collectives and transfers have ended, and reports what was
 * logged as heddleLaunch does. */
HEDDLE_RUNTIME_API HeddleStatus heddlePlanRun(HeddlePlan *plan,
                                              const HeddleRun *run);

/** Runs, waits, and gives each step's times as JSON in Chrome's trace format,
 * which Perfetto opens. Each rank gets those of all. Release `*json` with
 * free(). */
HEDDLE_RUNTIME_API HeddleStatus heddlePlanTrace(HeddlePlan *plan,
                                                const HeddleRun *run,
                                                char **json);

#ifdef __cplusplus
}
#endif

#endif /* HEDDLE_C_BUNDLE_H */
