target_sources(HeddleCompiler PRIVATE
  BlockKernel.cpp
  Buffers.cpp
  Decoded.cpp
  Indices.cpp
  Interior.cpp
  Memories.cpp
  ProducerSlice.cpp
  Ranks.cpp
  Takes.cpp
  Views.cpp)
