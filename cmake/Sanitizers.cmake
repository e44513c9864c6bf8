# Builds Heddle's own code with ASan, UBSan and assertions. LLVM and MLIR stay as
# they were packaged, so only the code in their headers is checked.

# vptr needs type information that the prebuilt libraries hide, and `function`
# reads the bytes before a callee, which generated code does not have.
set(sanitizers -fsanitize=address,undefined,float-cast-overflow -fno-sanitize=vptr,function)
add_compile_options(${sanitizers} -fno-sanitize-recover=all -fno-omit-frame-pointer
  -gline-tables-only -fsanitize-address-use-after-return=never)
add_compile_definitions(_GLIBCXX_ASSERTIONS)

# LLVM's allocators poison a slab and unpoison what they hand out, both inline.
# The prebuilt copies do neither, so the copies compiled here must not poison.
add_compile_definitions(__asan_poison_memory_region=__asan_unpoison_memory_region)

# Python loads the libraries, so all of them share one runtime.
execute_process(
  COMMAND ${CMAKE_CXX_COMPILER} -print-file-name=libclang_rt.asan-${CMAKE_SYSTEM_PROCESSOR}.so
  OUTPUT_VARIABLE asan OUTPUT_STRIP_TRAILING_WHITESPACE)
if(NOT EXISTS ${asan})
  message(FATAL_ERROR "HEDDLE_SANITIZE needs ${asan}, from libclang-rt-22-dev")
endif()
cmake_path(GET asan PARENT_PATH asan_folder)
add_link_options(${sanitizers} -shared-libsan LINKER:-rpath,${asan_folder})
file(CREATE_LINK ${asan} ${PROJECT_BINARY_DIR}/libasan.so SYMBOLIC)

function(heddle_add_source_options target options)
  list(TRANSFORM ARGN PREPEND ${PROJECT_SOURCE_DIR}/)
  foreach(source IN LISTS ARGN)
    if(NOT EXISTS ${source})
      message(SEND_ERROR "cmake/Sanitizers.cmake lists ${source}, which is gone")
    endif()
  endforeach()
  set_property(SOURCE ${ARGN} TARGET_DIRECTORY ${target} APPEND PROPERTY COMPILE_OPTIONS ${options})
endfunction()

function(heddle_adjust_sanitized_targets)
  # libFuzzer follows only the files that parse, which keeps each of its runs short.
  set(coverage -fsanitize-coverage=inline-8bit-counters,pc-table,trace-cmp)

  # Optimizing instrumented code takes longer than running the tests without.
  target_compile_options(HeddleSimulator PRIVATE -O1)
  # A fiber is dropped where it stands, which would leave its frames' red zones behind.
  # The simulator's tests run their own code on fibers.
  heddle_add_source_options(HeddleSimulator "-mllvm;-asan-stack=0" runtime/Simulator/Fibers.cpp)
  if(HEDDLE_BUILD_TESTS)
    target_compile_options(SimulatorTests PRIVATE "SHELL:-mllvm -asan-stack=0")
  endif()
  heddle_add_source_options(heddle_runtime ${coverage}
    runtime/Arguments.cpp runtime/Cache.cpp runtime/KernelImage.cpp runtime/Log.cpp
    runtime/Bundle/BoundPlan.cpp runtime/Bundle/Bundle.cpp runtime/Bundle/Placement.cpp
    runtime/Bundle/PlanImage.cpp runtime/Bundle/Signature.cpp runtime/Bundle/Sizes.cpp)

  if(HEDDLE_BUILD_COMPILER)
    target_compile_options(HeddleCompiler PRIVATE -O0)
    heddle_add_source_options(HeddleCompiler ${coverage}
      dialects/Layout/Layout.cpp
      dialects/Layout/LayoutDialect.cpp
      dialects/Tile/TileDialect.cpp
      dialects/Tile/TileOps.cpp
      lib/CAPI/Compiler.cpp
      lib/Driver/CheckNesting.cpp
      lib/Driver/Compiler.cpp
      lib/Driver/Kernel.cpp
      lib/Report/DrawLayout.cpp
      lib/Target/NVIDIA/Ptxas.cpp
      lib/Transforms/Tile/VerifyKernel.cpp)
  endif()
endfunction()
cmake_language(DEFER CALL heddle_adjust_sanitized_targets)
