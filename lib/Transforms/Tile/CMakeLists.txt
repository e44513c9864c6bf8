target_sources(HeddleCompiler PRIVATE
  DescribeKernel.cpp
  ExpandGridSync.cpp
  ExpandRecords.cpp
  ExpandTileOps.cpp
  FoldTransposes.cpp
  FormFma.cpp
  Simplify.cpp
  VerifyKernel.cpp)
