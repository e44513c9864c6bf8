set(HEDDLE_AMD_TABLES ${PROJECT_SOURCE_DIR}/../shared/amd CACHE STRING
  "A folder with tables of MFMA layouts. The tests that read it skip if it is absent.")

find_package(GTest REQUIRED)
include(GoogleTest)

# heddle_unit_tests(NAME SOURCE... LINK LIBRARY...) builds NAMETests, and gives CTest each of its
# tests. Optimizing them would take longer than running them.
function(heddle_unit_tests name)
  cmake_parse_arguments(PARSE_ARGV 1 tests "" "" LINK)
  add_executable(${name}Tests ${tests_UNPARSED_ARGUMENTS})
  target_compile_options(${name}Tests PRIVATE -O0)
  target_link_libraries(${name}Tests PRIVATE ${tests_LINK} GTest::gtest_main)
  gtest_discover_tests(${name}Tests TEST_PREFIX ${name}. DISCOVERY_MODE PRE_TEST)
endfunction()

add_subdirectory(unit/Runtime)
add_subdirectory(unit/Simulator)

if(HEDDLE_BUILD_COMPILER)
  add_subdirectory(unit/Graph)
  add_subdirectory(unit/Layout)

  find_program(HEDDLE_LIT lit REQUIRED HINTS ${PROJECT_SOURCE_DIR}/.venv/bin)
  add_custom_target(check-lit
    COMMAND ${HEDDLE_LIT} -sv ${CMAKE_CURRENT_SOURCE_DIR}/lit
            -Dbuild=${PROJECT_BINARY_DIR} -Dllvm=${LLVM_TOOLS_BINARY_DIR}
    DEPENDS kernel-opt
    USES_TERMINAL VERBATIM)
endif()
