target_sources(HeddleCompiler PRIVATE
  Backend.cpp
  Gpu.cpp
  Lld.cpp
  LowerToLlvm.cpp
  MatrixInstruction.cpp
  WarpTiling.cpp)
