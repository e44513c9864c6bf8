heddle_unit_tests(Graph
  SizeTest.cpp
  ${PROJECT_SOURCE_DIR}/dialects/Graph/Size.cpp
  ${PROJECT_SOURCE_DIR}/lib/Transforms/Graph/Bounds.cpp
  LINK MLIRIR LLVMSupport)
target_include_directories(GraphTests PRIVATE
  ${PROJECT_SOURCE_DIR}/dialects ${PROJECT_SOURCE_DIR}/lib/Transforms/Graph)
target_include_directories(GraphTests SYSTEM PRIVATE ${LLVM_INCLUDE_DIRS} ${MLIR_INCLUDE_DIRS})
