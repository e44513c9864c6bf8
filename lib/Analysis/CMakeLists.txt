target_sources(HeddleCompiler PRIVATE
  BlockKernel.cpp
  Buffers.cpp
  Decoded.cpp
  Interior.cpp
  Memories.cpp
  ProducerSlice.cpp
  Ranks.cpp
  Takes.cpp
  Views.cpp)
