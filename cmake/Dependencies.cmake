# Finds what the runtime and the compiler are built from, and names all that is missing at once.

# Python packages supply cuda.h, dlpack.h and pybind11. They are looked for in the
# project's .venv, unless Python_EXECUTABLE names another interpreter.
if(NOT Python_EXECUTABLE AND EXISTS ${PROJECT_SOURCE_DIR}/.venv/bin/python)
  set(Python_EXECUTABLE ${PROJECT_SOURCE_DIR}/.venv/bin/python)
endif()
find_package(Python 3.11 COMPONENTS Interpreter OPTIONAL_COMPONENTS Development.Module)
list(APPEND CMAKE_PREFIX_PATH ${Python_SITEARCH})

# heddle_need(VARIABLE apt-get|pip PACKAGE...) asks for the packages unless VARIABLE is true.
macro(heddle_need variable installer)
  if(NOT ${variable})
    list(APPEND missing_${installer} ${ARGN})
  endif()
endmacro()

find_program(FLATC flatc)
heddle_need(FLATC apt-get flatbuffers-compiler)
find_path(HEDDLE_FLATBUFFERS_INCLUDE_DIR flatbuffers/flatbuffers.h)
heddle_need(HEDDLE_FLATBUFFERS_INCLUDE_DIR apt-get libflatbuffers-dev)
set(Boost_USE_STATIC_LIBS ON)
find_package(Boost QUIET CONFIG COMPONENTS context)
heddle_need(Boost_FOUND apt-get libboost-context-dev)
find_library(HEDDLE_PTHREADPOOL pthreadpool)
heddle_need(HEDDLE_PTHREADPOOL apt-get libpthreadpool-dev)
find_library(HEDDLE_XXHASH libxxhash.a)
heddle_need(HEDDLE_XXHASH apt-get libxxhash-dev)
find_path(HEDDLE_CUDA_INCLUDE_DIR cuda.h PATH_SUFFIXES nvidia/cu13/include)
heddle_need(HEDDLE_CUDA_INCLUDE_DIR pip nvidia-cuda-runtime)

if(HEDDLE_BUILD_COMPILER)
  include(CheckLinkerFlag)
  check_linker_flag(CXX -fuse-ld=lld HEDDLE_LINKS_WITH_LLD)
  heddle_need(HEDDLE_LINKS_WITH_LLD apt-get lld-22)
  if(NOT HEDDLE_LINKS_WITH_LLD)
    # CMake would remember the failure.
    unset(HEDDLE_LINKS_WITH_LLD CACHE)
  endif()

  find_package(MLIR QUIET CONFIG HINTS /usr/lib/llvm-22/lib/cmake/mlir)
  if(NOT LLVM_VERSION_MAJOR EQUAL 22)
    set(MLIR_FOUND FALSE)
    unset(MLIR_DIR CACHE)
    unset(LLVM_DIR CACHE)
  endif()
  heddle_need(MLIR_FOUND apt-get
    libmlir-22-dev mlir-22-tools llvm-22-dev llvm-22-tools libpolly-22-dev)
  find_library(LLD_ELF_ARCHIVE liblldELF.a HINTS ${LLVM_LIBRARY_DIRS})
  find_library(LLD_COMMON_ARCHIVE liblldCommon.a HINTS ${LLVM_LIBRARY_DIRS})
  heddle_need(LLD_ELF_ARCHIVE apt-get liblld-22-dev)
  find_library(ZLIB_ARCHIVE libz.a)
  heddle_need(ZLIB_ARCHIVE apt-get zlib1g-dev)
  find_library(ZSTD_ARCHIVE libzstd.a)
  heddle_need(ZSTD_ARCHIVE apt-get libzstd-dev)

  heddle_need(Python_Development.Module_FOUND apt-get python3-dev)
  if(Python_Development.Module_FOUND)
    find_package(pybind11 QUIET CONFIG)
    heddle_need(pybind11_FOUND pip pybind11)
  endif()
  # Debian's DLPack is older than 1.0. This package carries the upstream header.
  find_path(HEDDLE_DLPACK_INCLUDE_DIR dlpack/dlpack.h NO_CMAKE_SYSTEM_PATH
    NO_SYSTEM_ENVIRONMENT_PATH PATH_SUFFIXES tvm_ffi/3rdparty/dlpack/include)
  heddle_need(HEDDLE_DLPACK_INCLUDE_DIR pip apache-tvm-ffi)
endif()

foreach(installer apt-get pip)
  if(missing_${installer})
    list(JOIN missing_${installer} " " packages)
    string(APPEND missing_commands "  ${installer} install ${packages}\n")
  endif()
endforeach()
if(missing_commands)
  message(FATAL_ERROR "Heddle's build lacks some packages. On Debian, run:\n${missing_commands}")
endif()
