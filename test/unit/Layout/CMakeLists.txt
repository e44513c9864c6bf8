# The algebra needs no MLIR, so it is compiled in, which links in a moment.
heddle_unit_tests(Layout
  BitMatrixTest.cpp
  LayoutTest.cpp
  MfmaTableTest.cpp
  SharedLayoutTest.cpp
  ${PROJECT_SOURCE_DIR}/dialects/Layout/BitMatrix.cpp
  ${PROJECT_SOURCE_DIR}/dialects/Layout/Layout.cpp
  ${PROJECT_SOURCE_DIR}/lib/Target/MatrixInstruction.cpp
  LINK LLVMSupport)
target_include_directories(LayoutTests PRIVATE
  ${PROJECT_SOURCE_DIR}/dialects ${PROJECT_SOURCE_DIR}/include)
target_compile_definitions(LayoutTests PRIVATE
  HEDDLE_AMD_TABLES="${HEDDLE_AMD_TABLES}")
target_include_directories(LayoutTests SYSTEM PRIVATE ${LLVM_INCLUDE_DIRS})
target_precompile_headers(LayoutTests PRIVATE <llvm/ADT/SmallVectorExtras.h>)
