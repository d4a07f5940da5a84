cmake_minimum_required(VERSION 3.25)
project(pkg_example LANGUAGES C)

find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
find_package(pkg CONFIG REQUIRED)

# No search path and no copy of the library: __init__.py loads it first.
python_add_library(_native MODULE WITH_SOABI src/native.c)
target_link_libraries(_native PRIVATE pkg::pkg)
install(TARGETS _native DESTINATION pkg_example)
