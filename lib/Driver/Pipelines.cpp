//===- Pipelines.cpp - The order of the passes ----------------------------===//

#include "Graph.h"

#include "heddle/Driver/Compiler.h"
#include "heddle/Target/Backend.h"
#include "heddle/Target/Passes.h"
#include "heddle/Transforms/Coll/Passes.h"
#include "heddle/Transforms/Graph/Passes.h"
#include "heddle/Transforms/Passes.h"
#include "heddle/Transforms/Plan/Passes.h"

#include "mlir/Transforms/Passes.h"

using namespace mlir;
using namespace heddle;

/// Decides when each collective and transfer starts, and when it is waited for.
static void addOverlap(OpPassManager &passes, const Gpu *gpu) {
  passes.addPass(createSimplifyCollectivesPass());
  passes.addPass(createPlaceMemoriesPass());
  passes.addPass(createRepeatGathersPass());
  passes.addPass(createHoistCollectivesPass());
  passes.addPass(createBucketCollectivesPass());
  passes.addPass(createDeferWorkPass());
  // A smaller chunk of a product would not fill a GPU.
  passes.addPass(gpu ? createChunkContractionsPass({.minBytes = 4 << 20})
                     : createChunkContractionsPass());
  passes.addPass(createScheduleCollectivesPass());
}

/// From one rank's graph to its plan.
static void addPlanning(OpPassManager &passes, const CompileOptions &options) {
  const Gpu *gpu = options.target.gpu;
  std::string target = gpu ? gpu->name.str() : "";
  passes.addPass(createSimplifyGraphPass({.needsMesh = true}));
  addOverlap(passes, gpu);
  passes.addPass(createFusePass({.target = target, .merges = options.fuses}));
  passes.addPass(createDeriveFactsPass({.target = target}));
  passes.addPass(createShareKernelsPass());
  if (gpu)
    passes.addPass(createAssignStreamsPass());
  passes.addPass(createBorrowBuffersPass());
  passes.addPass(createLayOutArenaPass());
}

void heddle::buildGraphPipeline(OpPassManager &passes,
                                const CompileOptions &options) {
  passes.addPass(createVerifyGraphPass());
  if (options.stage == Stage::Graph)
    return;
  passes.addPass(createDifferentiatePass());
  passes.addPass(createSimplifyGraphPass());
  passes.addPass(createAssignStagesPass());
  passes.addPass(createInterleaveStagesPass());
  passes.addPass(createPropagatePlacementsPass());
  passes.addPass(createPartitionPass());
  passes.addPass(createSplitStagesPass());
  OpPassManager planning(ModuleOp::getOperationName());
  addPlanning(planning, options);
  passes.addPass(createEachStagePass(std::move(planning)));
}

static void addCleanUp(OpPassManager &passes) {
  passes.addPass(createSimplifyPass());
  passes.addPass(createCSEPass());
}

/// From the tile format to the few ops that targets lower.
static void addPreparation(OpPassManager &passes, const Gpu *gpu) {
  passes.addPass(createFormFmaPass());
  addCleanUp(passes);
  passes.addPass(createExpandPackedPass({.unpacks = gpu != nullptr}));
  passes.addPass(createDecodeDotsPass({.target = gpu ? gpu->name.str() : ""}));
  passes.addPass(createDescribeKernelPass());
  passes.addPass(createExpandRecordsPass());
  if (gpu)
    passes.addPass(createOrientDotsPass());
  passes.addPass(createFoldTransposesPass());
}

static void addCpuLowering(OpPassManager &passes) {
  passes.addPass(createExpandGridSyncPass({.withAtomics = false}));
  passes.addPass(createExpandTileOpsPass());
  passes.addPass(createExpandCodesPass());
  passes.addPass(createConvertTileToLoopsPass(
      {.lanes = Host::get().lanes, .registers = Host::get().registers}));
  passes.addPass(createExpandMathPass());
}

/// From tile IR to a GPU block's schedule.
static void addScheduling(OpPassManager &passes, const Gpu &gpu) {
  passes.addPass(createExpandGridSyncPass());
  passes.addPass(createChooseWarpsPass({.target = gpu.name.str()}));
  passes.addPass(createSplitDotsPass());
  passes.addPass(createSelectDotsPass());
  passes.addPass(createPromoteSumsPass());
  passes.addPass(
      createExpandTileOpsPass({.keepMatrixSums = gpu.hasCopyEngine}));
  passes.addPass(createExpandMathPass({.nativeExp2 = true}));
  passes.addPass(createExpandFloatCastsPass({.nativeHalves = true}));
  passes.addPass(createCSEPass());
  passes.addPass(createFlattenGridPass());
  passes.addPass(createFormRingsPass());
  passes.addPass(createAssignLayoutsPass());
  passes.addPass(createStageStoresPass());
  passes.addPass(createStageTilesPass());
  passes.addPass(createPrefetchGathersPass());
  passes.addPass(createAllocateSharedPass());
  if (gpu.hasProducer()) {
    passes.addPass(createSkewDotsPass());
    passes.addPass(createOverlapDotsPass());
    passes.addPass(createInsertBarriersPass());
    passes.addPass(createSpecializeWarpsPass());
  } else {
    passes.addPass(createPrefetchRingsPass());
    passes.addPass(createInsertBarriersPass());
  }
}

static std::unique_ptr<Pass> createThreadLowering(const Gpu &gpu) {
  switch (gpu.family) {
  case Family::Hopper:
    return createConvertBlockToHopperPass();
  case Family::Ampere:
    return createConvertBlockToAmperePass();
  case Family::Cdna:
    return createConvertBlockToCdnaPass();
  }
  llvm_unreachable("every family has a case");
}

static std::unique_ptr<Pass> createInstructionLowering(const Target &target) {
  if (target.isSimulated)
    return createConvertSimtToSimulatorPass();
  return target.isAmd() ? createConvertSimtToRocdlPass()
                        : createConvertSimtToPtxPass();
}

void heddle::buildPipeline(OpPassManager &passes, const Target &target,
                           Stage from, Stage to) {
  auto reaches = [&](Stage stage) { return from < stage && stage <= to; };
  if (from == Stage::Tile)
    passes.addPass(createVerifyKernelPass());
  if (reaches(Stage::Block)) {
    addPreparation(passes, target.gpu);
    if (target.gpu)
      addScheduling(passes, *target.gpu);
    else
      addCpuLowering(passes);
  }
  if (reaches(Stage::Thread) && target.gpu) {
    passes.addPass(createThreadLowering(*target.gpu));
    passes.addPass(createPairHalvesPass({.bf16 = target.gpu->hasBf16Pairs}));
    passes.addPass(createExpandCodesPass());
    passes.addPass(createCSEPass());
  }
  if (reaches(Stage::Llvm)) {
    if (target.runsOnHost())
      passes.addPass(createExpandFloatCastsPass(
          {.nativeF16 = !target.gpu && Host::get().castsF16}));
    if (target.gpu)
      passes.addPass(createInstructionLowering(target));
    passes.addPass(
        createLowerToLlvmPass({.halvesAsIntegers = target.runsOnHost()}));
  }
}
