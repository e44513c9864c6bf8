foreach(group Transforms Target)
  heddle_tablegen(heddle/${group}/Passes.h.inc
    ${PROJECT_SOURCE_DIR}/include/heddle/${group}/Passes.td -gen-pass-decls -name=${group})
endforeach()
foreach(group Coll Graph Plan)
  heddle_tablegen(heddle/Transforms/${group}/Passes.h.inc
    ${PROJECT_SOURCE_DIR}/include/heddle/Transforms/${group}/Passes.td
    -gen-pass-decls -name=${group})
endforeach()
configure_file(${PROJECT_SOURCE_DIR}/include/heddle/Version.h.in
  ${HEDDLE_GENERATED_DIR}/heddle/Version.h)

target_sources(HeddleCompiler PRIVATE
  Analysis/BlockKernel.cpp
  Analysis/Buffers.cpp
  Analysis/Decoded.cpp
  Analysis/Interior.cpp
  Analysis/Takes.cpp
  Analysis/ProducerSlice.cpp
  Analysis/Memories.cpp
  Analysis/Ranks.cpp
  Analysis/Views.cpp
  CAPI/Compiler.cpp
  Conversion/Atomics.cpp
  Conversion/BlockToSimt/LowerCopies.cpp
  Conversion/BlockToSimt/LowerGlobal.cpp
  Conversion/BlockToSimt/LowerRegisters.cpp
  Conversion/BlockToSimt/LowerShared.cpp
  Conversion/BlockToSimt/ThreadEmitter.cpp
  Conversion/BlockToSimt/WarpDot.cpp
  Conversion/ViewValues.cpp
  Driver/Bundle.cpp
  Driver/CheckNesting.cpp
  Driver/CompileKernels.cpp
  Driver/Compiler.cpp
  Driver/Digest.cpp
  Driver/EachStage.cpp
  Driver/Graph.cpp
  Driver/Image.cpp
  Driver/KernelOpt.cpp
  Driver/Pipelines.cpp
  Driver/PlanTable.cpp
  Support/ControlFlow.cpp
  Support/Emitter.cpp
  Support/Kernel.cpp
  Target/AMD/BlockToCdna.cpp
  Target/AMD/SimtToRocdl.cpp
  Target/Backend.cpp
  Target/Gpu.cpp
  Target/Lld.cpp
  Target/LowerToLlvm.cpp
  Target/MatrixInstruction.cpp
  Target/NVIDIA/BlockToAmpere.cpp
  Target/NVIDIA/BlockToHopper.cpp
  Target/NVIDIA/LowerCopies.cpp
  Target/NVIDIA/LowerMatrices.cpp
  Target/NVIDIA/Ptxas.cpp
  Target/NVIDIA/SimtToPtx.cpp
  Transforms/Block/AllocateShared.cpp
  Transforms/Block/AssignLayouts.cpp
  Transforms/Block/ChooseWarps.cpp
  Transforms/Block/FlattenGrid.cpp
  Transforms/Block/FormRings.cpp
  Transforms/Block/InsertBarriers.cpp
  Transforms/Block/MakeRoom.cpp
  Transforms/Block/OverlapDots.cpp
  Transforms/Block/PrefetchRings.cpp
  Transforms/Block/PromoteSums.cpp
  Transforms/Block/SelectDots.cpp
  Transforms/Block/SkewDots.cpp
  Transforms/Block/SpecializeWarps.cpp
  Transforms/Block/SplitDots.cpp
  Transforms/Block/StageStores.cpp
  Transforms/Block/StageTiles.cpp
  Transforms/Tile/DescribeKernel.cpp
  Transforms/Tile/ExpandGridSync.cpp
  Transforms/Tile/ExpandRecords.cpp
  Transforms/Tile/ExpandTileOps.cpp
  Transforms/Tile/FoldTransposes.cpp
  Transforms/Tile/FormFma.cpp
  Transforms/Tile/Simplify.cpp
  Transforms/Tile/VerifyKernel.cpp)
add_subdirectory(Report)
add_subdirectory(Transforms/Coll)
add_subdirectory(Transforms/Fusion)
add_subdirectory(Transforms/Graph)
add_subdirectory(Transforms/Math)
add_subdirectory(Transforms/Narrow)
add_subdirectory(Transforms/Plan)
add_subdirectory(Target/CPU)
add_subdirectory(Target/Simulator)

include(${PROJECT_SOURCE_DIR}/cmake/Lld.cmake)

# One library holds all of LLVM and MLIR that is used, and exports only the C API.
llvm_map_components_to_libnames(llvm_libraries
  nativecodegen NVPTXCodeGen NVPTXDesc NVPTXInfo AMDGPUCodeGen AMDGPUDesc AMDGPUInfo
  OrcJIT Passes FrontendOpenMP)
add_library(heddle SHARED $<TARGET_OBJECTS:HeddleCompiler>)
target_include_directories(heddle INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
target_link_libraries(heddle PRIVATE
  MLIRArithToLLVM MLIRBuiltinToLLVMIRTranslation MLIRControlFlowToLLVM MLIRFuncToLLVM
  MLIRLLVMToLLVMIRTranslation MLIRMathToLLVM MLIRNVVMToLLVMIRTranslation MLIROptLib
  MLIRROCDLToLLVMIRTranslation MLIRSCFToControlFlow MLIRSCFTransforms MLIRTransforms MLIRUBToLLVM
  HeddleLld ${llvm_libraries})
target_link_options(heddle PRIVATE LINKER:--exclude-libs,ALL LINKER:-z,defs)
