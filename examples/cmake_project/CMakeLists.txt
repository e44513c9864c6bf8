# A project of its own that links Heddle's runtime. docs/installing.md builds and runs it.
cmake_minimum_required(VERSION 3.20)
project(Predict LANGUAGES CXX)

find_package(Heddle 0.1 REQUIRED)

add_executable(predict predict.cpp)
target_compile_features(predict PRIVATE cxx_std_17)
target_link_libraries(predict PRIVATE Heddle::Runtime)
