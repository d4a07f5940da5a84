cmake_minimum_required(VERSION 3.25)
project(layer LANGUAGES CXX)

find_package(pkg CONFIG REQUIRED)

add_executable(layer main.cpp)
target_compile_features(layer PRIVATE cxx_std_17)
target_link_libraries(layer PRIVATE pkg::pkg)

# The installed program still finds the library: pkg::pkg gives executables a search path.
install(TARGETS layer)
