target_sources(HeddleCompiler PRIVATE
  BlockToCdna.cpp
  SimtToRocdl.cpp)
