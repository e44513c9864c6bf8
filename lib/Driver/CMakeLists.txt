target_sources(HeddleCompiler PRIVATE
  Bundle.cpp
  CheckNesting.cpp
  CompileKernels.cpp
  Compiler.cpp
  Digest.cpp
  EachStage.cpp
  Generate.cpp
  Graph.cpp
  Image.cpp
  Kernel.cpp
  KernelOpt.cpp
  Pipelines.cpp
  PlanTable.cpp)
