target_sources(HeddleCompiler PRIVATE
  Evaluate.cpp
  Fusion.cpp
  Link.cpp
  LoopEmitter.cpp
  LowerAccesses.cpp
  LowerDot.cpp
  LowerReduce.cpp
  Prefetch.cpp
  Stream.cpp
  Sweep.cpp
  TileToLoops.cpp)
