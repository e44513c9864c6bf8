add_executable(heddle-run heddle-run/Array.cpp heddle-run/Ranks.cpp heddle-run/heddle-run.cpp)
target_link_libraries(heddle-run PRIVATE heddle_runtime)

if(NOT HEDDLE_BUILD_COMPILER)
  return()
endif()

add_executable(kernel-opt kernel-opt/kernel-opt.cpp)
target_link_libraries(kernel-opt PRIVATE heddle)

# kernel-opt looks for ptxas beside itself first, so link NVIDIA's tools there.
foreach(tool ptxas nvdisasm)
  find_program(HEDDLE_${tool} ${tool} HINTS ${Python_SITEARCH}/nvidia/cu13/bin)
  if(HEDDLE_${tool})
    file(MAKE_DIRECTORY ${CMAKE_RUNTIME_OUTPUT_DIRECTORY})
    file(CREATE_LINK ${HEDDLE_${tool}} ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/${tool} SYMBOLIC)
  endif()
endforeach()
