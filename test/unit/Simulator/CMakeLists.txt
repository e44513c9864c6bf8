# h100.npz holds what single instructions did on an H100. It is a zip archive.
set(captures ${CMAKE_CURRENT_BINARY_DIR}/h100)
file(ARCHIVE_EXTRACT INPUT ${CMAKE_CURRENT_SOURCE_DIR}/h100.npz DESTINATION ${captures})
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS h100.npz)

# It reads AMD's tables, which are JSON.
find_library(HEDDLE_FLATBUFFERS flatbuffers REQUIRED)

heddle_unit_tests(Simulator
  AmpereTest.cpp
  BuffersTest.cpp
  CapturesTest.cpp
  CdnaTest.cpp
  GridSyncTest.cpp
  Harness.cpp
  MemoryTest.cpp
  MfmaTest.cpp
  MmaTest.cpp
  ModelsTest.cpp
  RacesTest.cpp
  SchedulingTest.cpp
  TmaTest.cpp
  WgmmaTest.cpp
  LINK HeddleSimulator ${HEDDLE_FLATBUFFERS})
target_compile_definitions(SimulatorTests PRIVATE
  HEDDLE_CAPTURES="${captures}" HEDDLE_AMD_TABLES="${HEDDLE_AMD_TABLES}")
