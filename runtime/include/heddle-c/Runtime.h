/*===- Runtime.h - The C API of the runtime -------------------------------===*/

#ifndef HEDDLE_C_RUNTIME_H
#define HEDDLE_C_RUNTIME_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define HEDDLE_RUNTIME_API __attribute__((visibility("default")))

/* Every function may be called from several threads at once. */

/*===- Errors -------------------------------------------------------------===*/

typedef enum HeddleStatus {
  HeddleSuccess = 0,
  /** A wrong argument, grid or image. Nothing ran. */
  HeddleInvalid = 1,
  /** There is no such device, or its driver refused, or memory ran out. */
  HeddleDeviceFailed = 2,
  /** An `assert` in a kernel failed. */
  HeddleAssertFailed = 3,
  /** The simulator found a fault. */
  HeddleSimulationFailed = 4,
  /** The cache has no intact entry for the key, or cannot store one. */
  HeddleCacheMiss = 5,
  /** The stop check ended a launch, of which only some blocks ran. */
  HeddleStopped = 6,
  /** A bundle's kernels rely on a fact that these sizes lack. Nothing ran. */
  HeddleUnsuited = 7,
  /** A bundle is damaged or of another version, or a file or a directory is out
   * of reach or full. */
  HeddleBadFile = 8,
  /** A rank has failed or ended, or did not answer in time. */
  HeddleRanksFailed = 9
} HeddleStatus;

/** Why the calling thread's last failed call failed. */
HEDDLE_RUNTIME_API const char *heddleLastError(void);

/*===- Devices, memory and streams ----------------------------------------===*/

typedef enum HeddleDeviceKind {
  /** Runs `cpu` and `sim:` images, and finishes each call before returning. */
  HeddleDeviceHost = 0,
  HeddleDeviceCuda = 1,
  HeddleDeviceHip = 2
} HeddleDeviceKind;

/** Lives as long as the process. */
typedef struct HeddleDevice HeddleDevice;

/** A CUstream or a hipStream_t. NULL is the default stream. */
typedef void *HeddleStream;

/** The first call for a GPU loads its driver. */
HEDDLE_RUNTIME_API HeddleStatus heddleDeviceGet(HeddleDeviceKind kind,
                                                int32_t ordinal,
                                                HeddleDevice **device);

/** The target that suits it best, such as "cpu" or "sm_90". For a GPU that runs
 * none, the name of its chip, such as "sm_75". */
HEDDLE_RUNTIME_API const char *heddleDeviceTarget(const HeddleDevice *device);

/** Whether it can load images for a target. A GPU may run several. */
HEDDLE_RUNTIME_API bool heddleDeviceRuns(const HeddleDevice *device,
                                         const char *target);

/** What the device is, such as "NVIDIA H100 80GB HBM3". Timings made on one
 * device hold for others of the same model. */
HEDDLE_RUNTIME_API const char *heddleDeviceModel(const HeddleDevice *device);

/** The memory is aligned to 256 bytes, and never NULL. */
HEDDLE_RUNTIME_API HeddleStatus heddleAllocate(HeddleDevice *device,
                                               size_t size, void **memory);

HEDDLE_RUNTIME_API void heddleFree(HeddleDevice *device, void *memory);

/** Copies after the stream's earlier work, and waits for the copy. Each side
 * is host memory or the device's. */
HEDDLE_RUNTIME_API HeddleStatus heddleCopy(HeddleDevice *device, void *to,
                                           const void *from, size_t size,
                                           HeddleStream stream);

HEDDLE_RUNTIME_API HeddleStatus heddleStreamCreate(HeddleDevice *device,
                                                   HeddleStream *stream);

HEDDLE_RUNTIME_API void heddleStreamDestroy(HeddleDevice *device,
                                            HeddleStream stream);

/** Work given to `stream` from now on waits for what `other` has so far.
 * Between the default stream and one under capture it does nothing. */
HEDDLE_RUNTIME_API HeddleStatus heddleStreamWait(HeddleDevice *device,
                                                 HeddleStream stream,
                                                 HeddleStream other);

/** Waits for the stream's work. The stream must not be under capture. */
HEDDLE_RUNTIME_API HeddleStatus heddleStreamSynchronize(HeddleDevice *device,
                                                        HeddleStream stream);

/** Whether the stream's work goes into a graph instead of running. */
HEDDLE_RUNTIME_API HeddleStatus heddleStreamIsCapturing(HeddleDevice *device,
                                                        HeddleStream stream,
                                                        bool *capturing);

/*===- Tensors and their facts --------------------------------------------===*/

#define HEDDLE_MAX_RANK 16

typedef struct HeddleTensor {
  /** The element whose indices are all 0. */
  void *data;
  int32_t rank;
  int32_t elementBits;
  bool readOnly;
  int64_t shape[HEDDLE_MAX_RANK];
  /** In elements. Zero and negative strides are allowed. */
  int64_t strides[HEDDLE_MAX_RANK];
} HeddleTensor;

/** Why no kernel can take it, such as "has a negative extent"; or NULL. */
HEDDLE_RUNTIME_API const char *heddleFindFlaw(const HeddleTensor *tensor);

/** Gives a tensor in pinned host memory the address at which the device's
 * kernels reach it. Pageable memory is `HeddleInvalid`, except on the host. */
HEDDLE_RUNTIME_API HeddleStatus heddleMapTensor(HeddleDevice *device,
                                                HeddleTensor *tensor);

typedef enum HeddleArgumentKind {
  HeddleArgumentTensor = 0,
  HeddleArgumentInt = 1,
  HeddleArgumentFloat = 2,
  HeddleArgumentBool = 3
} HeddleArgumentKind;

typedef struct HeddleArgument {
  HeddleArgumentKind kind;
  union {
    HeddleTensor tensor;
    int64_t integer;
    double real;
    bool boolean;
  };
  /** heddleMakeList sets this on the first of its two arguments. */
  bool isList;
} HeddleArgument;

/** One tensor of a list: `size` elements that follow each other. */
typedef struct HeddleListItem {
  void *data;
  int64_t size;
} HeddleListItem;

/** Makes the two arguments that a list of tensors is passed as: a flat tensor
 * that spans all the items, then a table of each one's offset and size in that.
 * The table is written to `rows`, which holds `2 * count` numbers. It is host
 * memory for every device, and need last only until a launch returns. */
HEDDLE_RUNTIME_API HeddleStatus heddleMakeList(const HeddleListItem *items,
                                               size_t count,
                                               int32_t elementBits,
                                               bool readOnly, int64_t *rows,
                                               HeddleArgument arguments[2]);

/** What code may rely on of a tensor, as the `tile.facts` attribute has it. */
typedef struct HeddleFacts {
  int8_t unitDim;
  bool aligned, whole, mappable, small, distinct;
} HeddleFacts;

/** Finds all that holds of each of `count` arguments, given which of them the
 * kernel writes. Nothing holds of a scalar. */
HEDDLE_RUNTIME_API HeddleStatus heddleFindFacts(const HeddleArgument *arguments,
                                                const bool *written,
                                                size_t count,
                                                HeddleFacts *facts);

/*===- What `print` and `assert` report -----------------------------------===*/

typedef enum HeddleMessageKind {
  HeddleMessagePrint = 0,
  HeddleMessageAssert = 1,
  /** The log was full, and later prints are lost. It has no text. */
  HeddleMessageDropped = 2
} HeddleMessageKind;

typedef struct HeddleMessageValue {
  const char *format;
  bool isFloat;
  size_t rank;
  const uint32_t *shape;
  /** In row-major order: int64, or the bits of float64. */
  const uint64_t *elements;
} HeddleMessageValue;

/** Its text is the `valueCount + 1` pieces, with a value between each two. */
typedef struct HeddleMessage {
  HeddleMessageKind kind;
  const char *kernel;
  const char *file;
  uint32_t line, column;
  int64_t block[3];
  size_t valueCount;
  const char *const *pieces;
  const HeddleMessageValue *values;
} HeddleMessage;

/** What the simulator counted on one source line over a launch. */
typedef struct HeddleLineCounts {
  const char *file;
  uint32_t line;
  uint64_t instructions, bankConflicts, sectors;
} HeddleLineCounts;

/** The functions may be NULL. They are called on the thread that launches or
 * synchronizes, and must not call the runtime. What they are given lasts until
 * they return. */
typedef struct HeddleListener {
  void (*receive)(void *context, const HeddleMessage *message);
  void (*count)(void *context, const HeddleLineCounts *counts);
  void *context;
} HeddleListener;

/*===- Modules and launches -----------------------------------------------===*/

typedef struct HeddleModule HeddleModule;

/** Verifies an image, copies it and loads it. For a `cpu` or `sim:` image,
 * `entry` is what heddleLinkImage gave, and must outlive the module. */
HEDDLE_RUNTIME_API HeddleStatus heddleModuleLoad(HeddleDevice *device,
                                                 const void *image, size_t size,
                                                 void *entry,
                                                 HeddleModule **module);

/** Waits for its launches. No graph may still hold one. */
HEDDLE_RUNTIME_API void heddleModuleDestroy(HeddleModule *module);

typedef struct HeddleLaunch {
  const HeddleArgument *arguments;
  size_t argumentCount;
  int64_t grid[3];
  HeddleStream stream;
  /** The tensors are in host memory. For a GPU they are copied there, and the
   * written ones back, before the call returns. */
  bool onHost;
  /** Chooses the simulator's schedule. */
  uint64_t seed;
  HeddleListener listener;
} HeddleLaunch;

/** Checks the arguments against the image's facts and runs the grid. On a GPU
 * it first reports what earlier launches have logged; if that is a failed
 * `assert`, this launch does not run. */
HEDDLE_RUNTIME_API HeddleStatus heddleLaunch(HeddleModule *module,
                                             const HeddleLaunch *launch);

/** Sets the process's stop check, or with null removes it. The thread that made
 * a `cpu` launch calls it between blocks, at most every 50 ms, and a nonzero
 * result ends the launch with `HeddleStopped`. It must not launch. A kernel
 * that syncs its grid is never stopped. */
HEDDLE_RUNTIME_API void heddleSetStopCheck(int (*check)(void));

/** Times `count` launches, each alone, and waits for them. They write to copies
 * that are made afresh for each, so the arguments stay as they are. On a GPU
 * each starts with a cold cache. What they print is dropped. */
HEDDLE_RUNTIME_API HeddleStatus heddleTime(HeddleModule *module,
                                           const HeddleLaunch *launch,
                                           size_t count, double *seconds);

/** Waits for all work on every device in use, and reports what it logged. */
HEDDLE_RUNTIME_API HeddleStatus heddleSynchronize(HeddleListener listener);

/*===- The disk cache -----------------------------------------------------===*/

/** Reads the entry for a key of any length. Release `*data` with free(). */
HEDDLE_RUNTIME_API HeddleStatus heddleCacheRead(const char *directory,
                                                const void *key, size_t keySize,
                                                void **data, size_t *size);

/** Makes the directory if need be. Readers see a whole entry or none. */
HEDDLE_RUNTIME_API HeddleStatus heddleCacheWrite(const char *directory,
                                                 const void *key,
                                                 size_t keySize,
                                                 const void *data, size_t size);

#ifdef __cplusplus
}
#endif

#endif /* HEDDLE_C_RUNTIME_H */
