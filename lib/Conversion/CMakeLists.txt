target_sources(HeddleCompiler PRIVATE
  Atomics.cpp
  BlockToSimt/LowerCopies.cpp
  BlockToSimt/LowerGlobal.cpp
  BlockToSimt/LowerRegisters.cpp
  BlockToSimt/LowerShared.cpp
  BlockToSimt/ThreadEmitter.cpp
  BlockToSimt/WarpDot.cpp
  ViewValues.cpp)
