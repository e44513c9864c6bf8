# It has the driver's name, so a process that has loaded it finds no other. It
# stays out of lib/, where the runtime might find it unasked.
add_library(MockCuda SHARED MockCuda.cpp)
target_include_directories(MockCuda SYSTEM PRIVATE ${HEDDLE_CUDA_INCLUDE_DIR})
set_target_properties(MockCuda PROPERTIES
  OUTPUT_NAME cuda
  SOVERSION 1
  CXX_VISIBILITY_PRESET default
  LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

# As that, under the names of both vendors.
find_path(HEDDLE_NCCL_INCLUDE_DIR nccl.h REQUIRED PATH_SUFFIXES nvidia/nccl/include)
add_library(MockCollectives OBJECT MockNccl.cpp)
target_include_directories(MockCollectives PRIVATE ${PROJECT_SOURCE_DIR}/runtime)
target_include_directories(MockCollectives SYSTEM PRIVATE
  ${HEDDLE_NCCL_INCLUDE_DIR} ${HEDDLE_CUDA_INCLUDE_DIR})
target_compile_options(MockCollectives PRIVATE -O0 -fno-sanitize=function)
set_target_properties(MockCollectives PROPERTIES CXX_VISIBILITY_PRESET default)
foreach(library IN ITEMS "Nccl;nccl;2" "Rccl;rccl;1")
  list(POP_FRONT library name file version)
  add_library(Mock${name} SHARED $<TARGET_OBJECTS:MockCollectives>)
  set_target_properties(Mock${name} PROPERTIES
    OUTPUT_NAME ${file}
    SOVERSION ${version}
    LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/${file})
endforeach()

add_library(StandInKernels MODULE StandInKernels.cpp)
set_target_properties(StandInKernels PROPERTIES
  LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

heddle_unit_tests(Runtime
  BundleTest.cpp CacheTest.cpp CudaTest.cpp FactsTest.cpp FlightsTest.cpp GpuPlanTest.cpp
  HostTest.cpp RanksTest.cpp
  LINK heddle_runtime HeddleImage MockCuda MockNccl ${HEDDLE_XXHASH})
add_dependencies(RuntimeTests StandInKernels)
target_compile_definitions(RuntimeTests PRIVATE
  STAND_IN_KERNELS="$<TARGET_FILE:StandInKernels>"
  STORED_BUNDLE="${CMAKE_CURRENT_SOURCE_DIR}/diamond.heddle")
target_include_directories(RuntimeTests SYSTEM PRIVATE ${HEDDLE_CUDA_INCLUDE_DIR})

# test_bundle_tools.py runs the example. It also shows that the headers are plain C.
add_executable(run_bundle ${PROJECT_SOURCE_DIR}/examples/run_bundle.c)
target_compile_options(run_bundle PRIVATE -std=c11 -pedantic-errors)
target_link_libraries(run_bundle PRIVATE heddle_runtime)
set_target_properties(run_bundle PROPERTIES LINKER_LANGUAGE CXX)

# HIP is checked against each major version whose headers are at hand: those of
# ROCM_PATH, Debian's, and the copy in Triton, which comes with PyTorch.
foreach(headers $ENV{ROCM_PATH}/include /usr/include
                ${Python_SITEARCH}/triton/backends/amd/include)
  if(NOT EXISTS ${headers}/hip/hip_version.h)
    continue()
  endif()
  file(STRINGS ${headers}/hip/hip_version.h line REGEX "define HIP_VERSION_MAJOR")
  string(REGEX MATCH "[0-9]+" major "${line}")
  if(TARGET MockHip${major})
    continue()
  endif()

  add_library(MockHip${major} SHARED MockHip.cpp)
  target_include_directories(MockHip${major} SYSTEM PUBLIC ${headers})
  target_compile_definitions(MockHip${major} PUBLIC __HIP_PLATFORM_AMD__)
  # The runtime calls it through types of its own, which HipAbiTest.cpp checks.
  target_compile_options(MockHip${major} PRIVATE -O0 -fno-sanitize=function)
  set_target_properties(MockHip${major} PROPERTIES
    OUTPUT_NAME amdhip64
    SOVERSION ${major}
    CXX_VISIBILITY_PRESET default
    LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/hip${major}/lib)

  heddle_unit_tests(Hip${major} FlightsTest.cpp GpuPlanTest.cpp HipAbiTest.cpp HipTest.cpp
    LINK heddle_runtime HeddleImage MockHip${major} MockRccl ${HEDDLE_XXHASH})
  add_dependencies(Hip${major}Tests StandInKernels)
  target_compile_definitions(Hip${major}Tests PRIVATE
    STAND_IN_KERNELS="$<TARGET_FILE:StandInKernels>")
  target_include_directories(Hip${major}Tests PRIVATE ${PROJECT_SOURCE_DIR}/runtime)
endforeach()
