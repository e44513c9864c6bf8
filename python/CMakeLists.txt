include(${PROJECT_SOURCE_DIR}/runtime/PythonPackages.cmake)
find_package(pybind11 CONFIG REQUIRED)
# Debian's DLPack is older than 1.0. This package carries the upstream header.
find_path(HEDDLE_DLPACK_INCLUDE_DIR dlpack/dlpack.h REQUIRED NO_CMAKE_SYSTEM_PATH
  NO_SYSTEM_ENVIRONMENT_PATH PATH_SUFFIXES tvm_ffi/3rdparty/dlpack/include)

pybind11_add_module(_native NO_EXTRAS
  bindings/Bundle.cpp
  bindings/Call.cpp
  bindings/Dispatch.cpp
  bindings/GraphCall.cpp
  bindings/Launch.cpp
  bindings/Native.cpp
  bindings/Ranks.cpp
  bindings/Tensor.cpp
  bindings/Xla.cpp)
target_include_directories(_native PRIVATE ${PROJECT_SOURCE_DIR}/include)
target_include_directories(_native SYSTEM PRIVATE ${HEDDLE_DLPACK_INCLUDE_DIR})
target_link_libraries(_native PRIVATE heddle heddle_runtime)

# The package in this folder runs as it is, through a link that git ignores.
if(NOT HEDDLE_SANITIZE)
  add_custom_command(TARGET _native POST_BUILD
    COMMAND ${CMAKE_COMMAND} -E create_symlink $<TARGET_FILE:_native>
            ${CMAKE_CURRENT_SOURCE_DIR}/heddle/$<TARGET_FILE_NAME:_native>)
endif()

set_target_properties(_native heddle heddle_runtime PROPERTIES INSTALL_RPATH $ORIGIN)
install(TARGETS _native heddle heddle_runtime LIBRARY DESTINATION heddle COMPONENT python)

# The wheel has code from these Debian packages, so it carries their notices.
foreach(package libboost-context-dev libflatbuffers-dev libpthreadpool-dev libxxhash-dev
                libzstd-dev llvm-22-dev zlib1g-dev)
  file(REAL_PATH /usr/share/doc/${package}/copyright notice)
  install(FILES ${notice} DESTINATION heddle/licenses RENAME ${package}.txt
          COMPONENT python OPTIONAL)
endforeach()
