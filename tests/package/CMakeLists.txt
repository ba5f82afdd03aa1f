# Uses an installed sampan as its users do, in the oldest languages that Paddle's headers promise.
cmake_minimum_required(VERSION 3.25)
project(package_tests LANGUAGES C CXX)

add_subdirectory(../../examples/cpp cpp)

set(CMAKE_C_STANDARD 99)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_CXX_STANDARD 11)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_NO_SYSTEM_FROM_IMPORTED ON)
add_compile_options(-Wall -Wextra -Wpedantic -Werror -UNDEBUG)
add_subdirectory(../../examples/inference inference)

find_package(sampan REQUIRED)
find_package(Threads REQUIRED)
add_executable(cpp_api_test cpp_api_test.cpp)
add_executable(c_api_test c_api_test.c)
# Many programs name the header by its path in Paddle's package.
target_compile_options(cpp_api_test PRIVATE -include paddle/include/paddle_inference_api.h)
target_link_libraries(cpp_api_test PRIVATE sampan::inference Threads::Threads)
target_link_libraries(c_api_test PRIVATE sampan::inference)
