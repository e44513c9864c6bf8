# `HeddleImage` gives "Image_generated.h" and "Bundle_generated.h", the formats of
# a compiled kernel and of a compiled graph.
foreach(format Image Bundle)
  set(schema ${PROJECT_SOURCE_DIR}/runtime/${format}.fbs)
  set(header ${HEDDLE_GENERATED_DIR}/${format}_generated.h)
  add_custom_command(
    OUTPUT ${header}
    COMMAND ${FLATC} --cpp --cpp-std c++17 --gen-object-api -o ${HEDDLE_GENERATED_DIR} ${schema}
    DEPENDS ${schema})
  list(APPEND format_headers ${header})
endforeach()
add_library(HeddleImage INTERFACE ${format_headers})
target_include_directories(HeddleImage SYSTEM INTERFACE
  ${HEDDLE_GENERATED_DIR} ${HEDDLE_FLATBUFFERS_INCLUDE_DIR})
