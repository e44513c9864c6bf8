# What `cmake --install` puts in a prefix. A wheel has the same in its folder heddle/, with the
# component `python`. No file names the prefix, so it can be moved.
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

file(RELATIVE_PATH bin_to_lib ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})

# heddle_install(LIBRARY NAME HEADERS TOOL) installs a library as Heddle::NAME, with the headers
# of its C API and the program that is built on it.
function(heddle_install library name headers tool)
  # The C APIs only grow, so the soname does not follow the release.
  set_target_properties(${library} PROPERTIES EXPORT_NAME ${name} SOVERSION 0)
  install(TARGETS ${library} EXPORT Heddle INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
  install(DIRECTORY ${headers} TYPE INCLUDE)
  set_target_properties(${tool} PROPERTIES INSTALL_RPATH $ORIGIN/${bin_to_lib})
  install(TARGETS ${tool})
endfunction()

# The notices of the code that is linked in. Boost's licence asks for none in a binary.
function(heddle_install_notice name path)
  file(REAL_PATH "${path}" notice)
  install(FILES ${notice} DESTINATION ${CMAKE_INSTALL_DATADIR}/heddle/licenses
          RENAME ${name}.txt ${ARGN})
endfunction()

heddle_install(heddle_runtime Runtime runtime/include/heddle-c heddle-run)
set(debian_packages libflatbuffers-dev libpthreadpool-dev libxxhash-dev)

if(HEDDLE_BUILD_COMPILER)
  heddle_install(heddle Compiler include/heddle-c kernel-opt)
  list(APPEND debian_packages libzstd-dev llvm-22-dev zlib1g-dev)

  set(in_wheel COMPONENT python EXCLUDE_FROM_ALL)
  set_target_properties(_native PROPERTIES INSTALL_RPATH $ORIGIN/${CMAKE_INSTALL_LIBDIR})
  install(TARGETS _native DESTINATION . ${in_wheel})
  set(site ${pybind11_INCLUDE_DIR}/../..)
  heddle_install_notice(pybind11 ${site}/pybind11-${pybind11_VERSION}.dist-info/licenses/LICENSE
    OPTIONAL ${in_wheel})
endif()

foreach(package IN LISTS debian_packages)
  heddle_install_notice(${package} /usr/share/doc/${package}/copyright OPTIONAL)
endforeach()
# LLVM's and FlatBuffers' notices refer to it, and it is DLPack's too.
heddle_install_notice(Apache-2.0 /usr/share/common-licenses/Apache-2.0 OPTIONAL)

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/Heddle)
install(EXPORT Heddle NAMESPACE Heddle:: FILE HeddleTargets.cmake DESTINATION ${package_dir})
write_basic_package_version_file(HeddleConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(FILES cmake/HeddleConfig.cmake ${PROJECT_BINARY_DIR}/HeddleConfigVersion.cmake
        DESTINATION ${package_dir})
