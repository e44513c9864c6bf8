foreach(folder Target Transforms Transforms/Coll Transforms/Graph Transforms/Plan)
  cmake_path(GET folder FILENAME group)
  heddle_tablegen(heddle/${folder}/Passes.h.inc
    ${PROJECT_SOURCE_DIR}/include/heddle/${folder}/Passes.td -gen-pass-decls -name=${group})
endforeach()
configure_file(${PROJECT_SOURCE_DIR}/include/heddle/Version.h.in
  ${HEDDLE_GENERATED_DIR}/heddle/Version.h)

add_subdirectory(Analysis)
add_subdirectory(CAPI)
add_subdirectory(Conversion)
add_subdirectory(Driver)
add_subdirectory(Report)
add_subdirectory(Support)
add_subdirectory(Target)
add_subdirectory(Target/AMD)
add_subdirectory(Target/CPU)
add_subdirectory(Target/NVIDIA)
add_subdirectory(Target/Simulator)
add_subdirectory(Transforms/Block)
add_subdirectory(Transforms/Coll)
add_subdirectory(Transforms/Fusion)
add_subdirectory(Transforms/Graph)
add_subdirectory(Transforms/Math)
add_subdirectory(Transforms/Narrow)
add_subdirectory(Transforms/Plan)
add_subdirectory(Transforms/Tile)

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
