cmake_minimum_required(VERSION 3.25)
project(spirals LANGUAGES CXX)

find_package(sampan REQUIRED)
add_executable(spirals spirals.cpp)
target_link_libraries(spirals PRIVATE sampan::sampan)
