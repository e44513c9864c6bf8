target_sources(HeddleCompiler PRIVATE
  AllocateShared.cpp
  AssignLayouts.cpp
  ChooseWarps.cpp
  FlattenGrid.cpp
  FormRings.cpp
  InsertBarriers.cpp
  MakeRoom.cpp
  OverlapDots.cpp
  PrefetchGathers.cpp
  PrefetchRings.cpp
  PromoteSums.cpp
  SelectDots.cpp
  SkewDots.cpp
  SpecializeWarps.cpp
  SplitDots.cpp
  StageStores.cpp
  StageTiles.cpp)
