add_subdirectory(Simulator)

add_library(heddle_runtime SHARED
  Arguments.cpp
  Bundle/Api.cpp
  Bundle/Binder.cpp
  Bundle/BoundPlan.cpp
  Bundle/Bundle.cpp
  Bundle/BundleFile.cpp
  Bundle/Flights.cpp
  Bundle/LoadedPlan.cpp
  Bundle/Placement.cpp
  Bundle/PlanImage.cpp
  Bundle/PlanPlaces.cpp
  Bundle/Signature.cpp
  Bundle/Sizes.cpp
  Bundle/Stages.cpp
  Bundle/Trace.cpp
  Cache.cpp
  CPU/Features.cpp
  CPU/HostDevice.cpp
  CPU/HostPlan.cpp
  CPU/LateFlights.cpp
  CPU/ResidentGrid.cpp
  CPU/SharedObject.cpp
  CPU/ThreadPool.cpp
  CUDA/CudaCode.cpp
  CUDA/CudaGpu.cpp
  CUDA/Driver.cpp
  CUDA/TensorMaps.cpp
  Facts.cpp
  GPU/Ferries.cpp
  GPU/GpuDevice.cpp
  GPU/GpuFlights.cpp
  GPU/GpuModule.cpp
  GPU/GpuPlan.cpp
  GPU/Handles.cpp
  GPU/Nccl.cpp
  GPU/Parcel.cpp
  GPU/Replays.cpp
  GPU/Streams.cpp
  HIP/HipCode.cpp
  HIP/HipGpu.cpp
  HIP/Lender.cpp
  HIP/Library.cpp
  KernelImage.cpp
  Lane.cpp
  Lists.cpp
  Log.cpp
  Memories/Disk.cpp
  Memories/FileMover.cpp
  Memories/SpareArena.cpp
  Ranks/Api.cpp
  Ranks/Collective.cpp
  Ranks/Intent.cpp
  Ranks/Mesh.cpp
  Ranks/Mpi.cpp
  Ranks/Sums.cpp
  Ranks/World.cpp
  Runtime.cpp
  StagedLaunch.cpp)
target_include_directories(heddle_runtime
  PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include> PRIVATE .)
target_include_directories(heddle_runtime SYSTEM PRIVATE ${HEDDLE_CUDA_INCLUDE_DIR})
target_link_libraries(heddle_runtime PRIVATE
  HeddleImage HeddleSimulator ${HEDDLE_PTHREADPOOL} ${HEDDLE_XXHASH} ${CMAKE_DL_LIBS})
target_link_options(heddle_runtime PRIVATE LINKER:--exclude-libs,ALL LINKER:-z,defs)
