/*===- Ranks.h - The C API that runs one bundle on several processes ------===*/

#ifndef HEDDLE_C_RANKS_H
#define HEDDLE_C_RANKS_H

#include "heddle-c/Bundle.h"

#ifdef __cplusplus
extern "C" {
#endif

/*===- Worlds -------------------------------------------------------------===*/

/** The processes that a launcher started. They *meet* at each gather and before
 * each run, so all must make those calls in the same order. If they came for
 * different things, each gets HeddleInvalid, and the world goes on. After
 * HeddleRanksFailed it is good only for leaving. */
typedef struct HeddleWorld HeddleWorld;

/** A timeout, the seconds for which a rank waits for another, for a program
 * that has none of its own: HEDDLE_TIMEOUT, or 300. */
HEDDLE_RUNTIME_API HeddleStatus heddleDefaultTimeout(double *seconds);

/** Loads Open MPI, initializes it unless the program has, and waits for all
 * ranks. If one stays away for the timeout, the process ends with an error,
 * since MPI_Init cannot be left. */
HEDDLE_RUNTIME_API HeddleStatus heddleWorldOpenMpi(double timeout,
                                                   HeddleWorld **world);

/** Bytes to send to a rank, or to receive from it. */
typedef struct HeddlePacket {
  void *data;
  size_t size;
  int32_t peer;
  bool isSent;
} HeddlePacket;

typedef enum HeddleOutcomeKind {
  HeddleOutcomeDone = 0,
  /** `peer` did not answer in time. */
  HeddleOutcomeLate = 1,
  /** The connection to `peer` failed, and `text` says how. */
  HeddleOutcomeLost = 2,
  /** Some rank has called `abort`, and `text` is its reason. */
  HeddleOutcomeAborted = 3
} HeddleOutcomeKind;

typedef struct HeddleOutcome {
  HeddleOutcomeKind kind;
  int32_t peer;
  /** It lasts until the thread's next call. */
  const char *text;
} HeddleOutcome;

/** A library that moves host memory. Several threads call it at once. */
typedef struct HeddleTransport {
  int32_t rank, size;
  /** Starts all the packets, and waits for them for so many seconds. Two ranks'
   * packets meet in order on each channel, and have equal sizes above 0. With
   * none, it only looks for an abort. */
  HeddleOutcome (*exchange)(void *context, int32_t channel,
                            const HeddlePacket *packets, size_t count,
                            double seconds);
  /** Ends all ranks' exchanges, now and later. Once it returns, this rank's
   * packets are no longer touched. */
  void (*abort)(void *context, const char *reason);
  void *context;
} HeddleTransport;

/** Waits for all ranks. The context must last until the world is left. With a
 * size of 1 the functions may be NULL. */
HEDDLE_RUNTIME_API HeddleStatus heddleWorldOpen(
    const HeddleTransport *transport, double timeout, HeddleWorld **world);

/** Ends this rank's part. Under MPI it waits until all ranks leave, and tells
 * those that come to meet that this one has ended. Then it finalizes MPI, if it
 * initialized it. */
HEDDLE_RUNTIME_API void heddleWorldLeave(HeddleWorld *world);

/** Leaves it, if need be. Bundles and plans may outlive it, and then fail. */
HEDDLE_RUNTIME_API void heddleWorldDestroy(HeddleWorld *world);

typedef struct HeddleWorldInfo {
  int32_t rank, size;
  /** Its number among the ranks on its machine. */
  int32_t localRank;
  double timeout;
} HeddleWorldInfo;

HEDDLE_RUNTIME_API HeddleWorldInfo
heddleWorldDescribe(const HeddleWorld *world);

HEDDLE_RUNTIME_API HeddleStatus heddleWorldSetTimeout(HeddleWorld *world,
                                                      double seconds);

/** Gives each rank all ranks' bytes, end to end, and fills in one of `sizes`
 * for each. All must state the same purpose. Release `*all` with free(). */
HEDDLE_RUNTIME_API HeddleStatus heddleWorldGather(HeddleWorld *world,
                                                  const char *purpose,
                                                  const void *data, size_t size,
                                                  void **all, size_t *sizes);

/** Comes to the next meeting only to fail it, with this reason. */
HEDDLE_RUNTIME_API void heddleWorldRefuse(HeddleWorld *world,
                                          const char *reason);

/** Fails all that any rank does with the world, now or later. */
HEDDLE_RUNTIME_API void heddleWorldAbort(HeddleWorld *world,
                                         const char *reason);

/*===- A rank's view of a bundle ------------------------------------------===*/

/** Gives a bundle whose arguments and results are this rank's shards, and whose
 * plans run among the world's ranks, as many as its mesh has. An opened bundle
 * is the view of rank 0, and loads only if its mesh has no other. */
HEDDLE_RUNTIME_API HeddleStatus heddleBundleJoin(const HeddleBundle *bundle,
                                                 HeddleWorld *world,
                                                 HeddleBundle **joined);

/** As heddleBundleJoin, for a view that is only described and measured. */
HEDDLE_RUNTIME_API HeddleStatus heddleBundleView(const HeddleBundle *bundle,
                                                 int32_t rank,
                                                 HeddleBundle **view);

/** Ranks are numbered in row-major order over the axes. */
typedef struct HeddleAxis {
  const char *name;
  int32_t extent;
} HeddleAxis;

/** One digit of a dimension's index. The first axis cuts it into shards of
 * ceil(extent / ranks), and each further one cuts those again. */
typedef struct HeddlePart {
  int32_t dim;
  int64_t extent;
  const uint32_t *axes;
  size_t axisCount;
} HeddlePart;

/** Where an argument or a result lives. */
typedef struct HeddleValuePlace {
  int32_t rank, elementBits;
  /** Its shape before it is split, with HEDDLE_VARIES where that varies. */
  int64_t whole[HEDDLE_MAX_RANK];
  /** Of all dimensions, from the outermost. None if it is not split. */
  const HeddlePart *parts;
  size_t partCount;
  /** Only the ranks at `stage` on this axis hold it, unless that is -1. */
  int32_t stageAxis, stage;
  /** This rank is of another stage. Such an argument is ignored, and such a
   * result has the shape {0}. */
  bool absent;
  /** "host" or a directory, and then it is passed in host memory; or "". */
  const char *memory;
} HeddleValuePlace;

typedef struct HeddleBundlePlaces {
  const HeddleAxis *axes;
  size_t axisCount;
  /** How many ranks the mesh has: 1 without one. */
  int32_t size;
  /** As many as heddleBundleDescribe gives. */
  const HeddleValuePlace *arguments, *results;
} HeddleBundlePlaces;

/** The answer lasts as long as the bundle. */
HEDDLE_RUNTIME_API const HeddleBundlePlaces *
heddleBundleDescribePlaces(const HeddleBundle *bundle);

/** These two copy between a whole value of a fixed shape and one rank's shard.
 * Both are row-major, in host memory, and `rank` must be one of the mesh's.
 * They return the shard's bytes. */
HEDDLE_RUNTIME_API size_t heddleShardTake(const HeddleBundlePlaces *places,
                                          const HeddleValuePlace *value,
                                          int32_t rank, const void *whole,
                                          void *shard);
HEDDLE_RUNTIME_API size_t heddleShardPut(const HeddleBundlePlaces *places,
                                         const HeddleValuePlace *value,
                                         int32_t rank, const void *shard,
                                         void *whole);

#ifdef __cplusplus
}
#endif

#endif /* HEDDLE_C_RANKS_H */
