target_sources(HeddleCompiler PRIVATE
  AmpereToPtx.cpp
  BlockToAmpere.cpp
  BlockToHopper.cpp
  HopperToPtx.cpp
  LowerCopies.cpp
  LowerMatrices.cpp
  Ptxas.cpp
  SimtToPtx.cpp)
