target_sources(HeddleCompiler PRIVATE
  ControlFlow.cpp
  Emitter.cpp
  Kernel.cpp)
