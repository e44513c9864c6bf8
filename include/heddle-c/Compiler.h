/*===- Compiler.h - The C API of the compiler -----------------------------===*/

#ifndef HEDDLE_C_COMPILER_H
#define HEDDLE_C_COMPILER_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define HEDDLE_COMPILER_API __attribute__((visibility("default")))

/** What a call made, or why it failed. Free it with heddleOutputDestroy. */
typedef struct HeddleOutput HeddleOutput;

/** The first error of a call. `file` is empty if it has no place. Lines and
 * columns count from 1; `endColumn` is one past the last, or 0 if unknown. */
typedef struct HeddleDiagnostic {
  const char *message;
  const char *file;
  uint32_t line, column, endColumn;
} HeddleDiagnostic;

#define HEDDLE_MAX_ORDER_SIZE 10

/** The release, such as "0.1.0". */
HEDDLE_COMPILER_API const char *heddleVersion(void);

/** The names of all targets, separated by spaces. */
HEDDLE_COMPILER_API const char *heddleTargets(void);

/** The `order` of tile.packed in which the matrix instruction of `target` takes
 * weights without moving them. Writes it to `order`, and returns its size: 0
 * for a target that has no such instruction, or is unknown. */
HEDDLE_COMPILER_API size_t heddleWeightOrder(const char *target,
                                             int order[HEDDLE_MAX_ORDER_SIZE]);

/** Differs whenever the compiler's build, or the host's instruction set, does.
 * With a kernel's IR and target it makes a cache key. */
HEDDLE_COMPILER_API const char *heddleFingerprint(void);

/** Compiles a kernel in tile IR as far as `stage`, on any thread:
 *   "tile"    the input, verified and printed with its locations;
 *   "block"   GPU targets: layouts, shared memory and rings are explicit;
 *   "thread"  GPU targets: per-thread IR, which this call also accepts;
 *   "llvm"    optimized LLVM IR;
 *   "asm"     PTX, or the host's assembly;
 *   "binary"  a cubin, or the host's object file;
 *   "report"  what each source line became, and the resources, as text;
 *   "image"   what the runtime loads;
 *   "layouts" GPU targets: each layout with its source line, as JSON;
 *   "svg"     a picture, where `source` is not a kernel but a layout's text.
 * `ptxas` is that program's path, or NULL to search for it. A cubin needs it,
 * and so does a kernel that requires "no_spills"; a report says more with it.
 *
 * A module that has `graph.version` is a graph. Its stages are:
 *   "graph"   the input, verified and printed with its locations;
 *   "plan"    its launches, kernels and memory, in an internal form;
 *   "kernels" a JSON array with the "name" and the tile "ir" of each kernel,
 *             and the "target" of one that runs on the host;
 *   "bundle"  what the runtime loads;
 *   "report"  what each launch computes, and why no more, as text;
 *   "summary" its collectives, transfers and each rank's memory, as JSON;
 *   "svg"     a picture of the launches.
 * A bundle's kernels compile on HEDDLE_NUM_THREADS threads, or on one for each
 * core that the process may use. */
HEDDLE_COMPILER_API HeddleOutput *heddleCompile(const char *source, size_t size,
                                                const char *target,
                                                const char *stage,
                                                const char *ptxas);

/** Keeps single kernels of graphs, so that an edited graph compiles only those
 * that changed. Keys tell builds of the compiler apart. Several threads call
 * both functions at once. */
typedef struct HeddleKernelCache {
  void *context;
  /** Returns the whole data for a key in memory from malloc(), or NULL. */
  void *(*read)(void *context, const void *key, size_t keySize, size_t *size);
  void (*write)(void *context, const void *key, size_t keySize,
                const void *data, size_t size);
} HeddleKernelCache;

/** Zero is each field's default. Later releases may add fields at the end. */
typedef struct HeddleCompileOptions {
  /** sizeof(HeddleCompileOptions) */
  size_t size;
  const char *ptxas;
  const HeddleKernelCache *cache;
  /** If not 0, each op of a graph that computes gets a launch of its own. */
  int unfused;
} HeddleCompileOptions;

/** As heddleCompile. `options` may be NULL. */
HEDDLE_COMPILER_API HeddleOutput *
heddleCompileWith(const char *source, size_t size, const char *target,
                  const char *stage, const HeddleCompileOptions *options);

/** Links the code of a `cpu` or `sim:` image into this process. The code lives
 * as long as the output does. */
HEDDLE_COMPILER_API HeddleOutput *heddleLinkImage(const void *image,
                                                  size_t size);

/** NULL if the call succeeded. */
HEDDLE_COMPILER_API const HeddleDiagnostic *
heddleOutputError(const HeddleOutput *output);

/** The bytes that heddleCompile made. */
HEDDLE_COMPILER_API const char *heddleOutputData(const HeddleOutput *output,
                                                 size_t *size);

/** The entry point that heddleLinkImage linked. */
HEDDLE_COMPILER_API void *heddleOutputEntry(const HeddleOutput *output);

HEDDLE_COMPILER_API void heddleOutputDestroy(HeddleOutput *output);

/** Runs `kernel-opt` and returns its exit status. */
HEDDLE_COMPILER_API int heddleKernelOptMain(int argc, char **argv);

#ifdef __cplusplus
}
#endif

#endif /* HEDDLE_C_COMPILER_H */
