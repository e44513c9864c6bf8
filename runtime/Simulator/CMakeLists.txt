add_library(HeddleSimulator STATIC
  Amd/Buffers.cpp
  Amd/Cdna.cpp
  Amd/Mfma.cpp
  Arguments.cpp
  Banks.cpp
  Copies.cpp
  Fibers.cpp
  Formats.cpp
  Grid.cpp
  Machine.cpp
  Memory.cpp
  Models.cpp
  Nvidia/Ampere.cpp
  Nvidia/Barriers.cpp
  Nvidia/Fragments.cpp
  Nvidia/Hopper.cpp
  Nvidia/MBarriers.cpp
  Nvidia/TensorMap.cpp
  Nvidia/Tma.cpp
  Nvidia/Wgmma.cpp
  Ordering.cpp
  Products.cpp
  Shadow.cpp
  Simulator.cpp
  Stalls.cpp)
target_include_directories(HeddleSimulator PUBLIC ${PROJECT_SOURCE_DIR}/runtime)
target_link_libraries(HeddleSimulator PUBLIC HeddleImage PRIVATE Boost::context)
# Every test runs in this machine, so it is optimised in any build type.
target_compile_options(HeddleSimulator PRIVATE -O2)
