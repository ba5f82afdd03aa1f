cmake_minimum_required(VERSION 3.25)
project(predict LANGUAGES C CXX)

find_package(sampan REQUIRED)
add_executable(predict_cpp predict.cpp)
add_executable(predict_c predict.c)
target_link_libraries(predict_cpp PRIVATE sampan::inference)
target_link_libraries(predict_c PRIVATE sampan::inference)
