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
if(NOT HEDDLE_SANITIZE AND NOT SKBUILD)
  add_custom_command(TARGET _native POST_BUILD
    COMMAND ${CMAKE_COMMAND} -E create_symlink $<TARGET_FILE:_native>
            ${CMAKE_CURRENT_SOURCE_DIR}/heddle/$<TARGET_FILE_NAME:_native>)
endif()
