# `HeddleImage` gives "Image_generated.h" and "Bundle_generated.h", the formats of
# a compiled kernel and of a compiled graph.
set(image_dir ${PROJECT_BINARY_DIR}/generated)
foreach(format Image Bundle)
  add_custom_command(
    OUTPUT ${image_dir}/${format}_generated.h
    COMMAND ${FLATC} --cpp --cpp-std c++17 --gen-object-api -o ${image_dir}
            ${PROJECT_SOURCE_DIR}/runtime/${format}.fbs
    DEPENDS ${PROJECT_SOURCE_DIR}/runtime/${format}.fbs)
endforeach()
add_library(HeddleImage INTERFACE
  ${image_dir}/Image_generated.h ${image_dir}/Bundle_generated.h)
target_include_directories(HeddleImage SYSTEM INTERFACE
  ${image_dir} ${HEDDLE_FLATBUFFERS_INCLUDE_DIR})
