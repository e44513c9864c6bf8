target_sources(HeddleCompiler PRIVATE Compiler.cpp)
