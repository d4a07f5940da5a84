cmake_minimum_required(VERSION 3.25)
project(own_stream LANGUAGES CXX CUDA)

find_package(pkg CONFIG REQUIRED)

add_executable(own_stream main.cu)
target_compile_features(own_stream PRIVATE cuda_std_17)
target_link_libraries(own_stream PRIVATE pkg::pkg)
