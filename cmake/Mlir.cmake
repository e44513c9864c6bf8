# Declares `HeddleCompiler`: the objects of the whole compiler, to which each
# folder adds its sources.

# LLVM is linked statically, so that it cannot clash with the one in Triton or
# JAX. Debian's MLIR targets name the shared library instead.
get_directory_property(imported IMPORTED_TARGETS)
foreach(target IN LISTS imported)
  get_target_property(needs ${target} INTERFACE_LINK_LIBRARIES)
  if(needs AND target MATCHES "^(MLIR|LLVM)")
    list(FILTER needs EXCLUDE REGEX "^LLVM$|[zZ]3|ZLIB|zstd|LibXml2")
    set_target_properties(${target} PROPERTIES INTERFACE_LINK_LIBRARIES "${needs}")
  endif()
endforeach()
target_link_libraries(LLVMSupport INTERFACE ${ZLIB_ARCHIVE} ${ZSTD_ARCHIVE})

add_library(HeddleCompiler OBJECT)
target_include_directories(HeddleCompiler PUBLIC
  ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/dialects)
target_include_directories(HeddleCompiler SYSTEM PUBLIC
  ${LLVM_INCLUDE_DIRS} ${MLIR_INCLUDE_DIRS} ${HEDDLE_GENERATED_DIR})
# A compile spends its time in the prebuilt libraries, so -O1 costs little.
target_compile_options(HeddleCompiler PRIVATE -fno-exceptions -O1)
target_link_libraries(HeddleCompiler PRIVATE HeddleImage)
target_precompile_headers(HeddleCompiler PRIVATE
  <llvm/ADT/TypeSwitch.h>
  <mlir/Dialect/Arith/IR/Arith.h>
  <mlir/Dialect/Func/IR/FuncOps.h>
  <mlir/Dialect/LLVMIR/LLVMDialect.h>
  <mlir/Dialect/Math/IR/Math.h>
  <mlir/Dialect/SCF/IR/SCF.h>
  <mlir/IR/DialectImplementation.h>
  <mlir/IR/IRMapping.h>
  <mlir/IR/Matchers.h>
  <mlir/Pass/Pass.h>
  <mlir/Pass/PassManager.h>
  <mlir/Transforms/DialectConversion.h>)

# heddle_tablegen(OUTPUT SOURCE flags...) writes generated/OUTPUT. A header is
# replaced only when its text changes, which spares a rebuild.
function(heddle_tablegen output source)
  set(path ${HEDDLE_GENERATED_DIR}/${output})
  cmake_path(GET path PARENT_PATH folder)
  cmake_path(ABSOLUTE_PATH source)
  file(MAKE_DIRECTORY ${folder})
  add_custom_command(
    OUTPUT ${path}
    COMMAND ${LLVM_TOOLS_BINARY_DIR}/mlir-tblgen ${source} ${ARGN}
            "-I$<JOIN:${MLIR_INCLUDE_DIRS},;-I>" -I${PROJECT_SOURCE_DIR}/dialects
            --write-if-changed -o ${path} -d ${path}.d
    DEPENDS ${source}
    DEPFILE ${path}.d
    COMMAND_EXPAND_LISTS VERBATIM)
  string(MAKE_C_IDENTIFIER ${output} target)
  add_custom_target(${target} DEPENDS ${path})
  add_dependencies(HeddleCompiler ${target})
endfunction()
