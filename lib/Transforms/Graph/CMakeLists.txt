target_sources(HeddleCompiler PRIVATE
  Bounds.cpp
  CollGradients.cpp
  Differentiate.cpp
  MapGradients.cpp
  Pullbacks.cpp
  Rewrites.cpp
  SimplifyGraph.cpp
  TensorBuilder.cpp
  VerifyGraph.cpp)
