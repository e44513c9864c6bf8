target_sources(HeddleCompiler PRIVATE
  Advice.cpp
  Banks.cpp
  DrawLayout.cpp
  DrawPlan.cpp
  ListLayouts.cpp
  Lowered.cpp
  PlanFigures.cpp
  PlanWords.cpp
  Print.cpp
  PrintPlan.cpp
  ReadAccesses.cpp
  ReadBlock.cpp
  ReadTile.cpp
  Require.cpp
  SummarizePlan.cpp
  Usage.cpp
  Words.cpp)
