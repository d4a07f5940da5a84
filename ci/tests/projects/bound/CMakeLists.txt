# One core, with a module of each kind of bindings. The tests choose which with BINDINGS.
cmake_minimum_required(VERSION 3.25)
project(bound VERSION 1.0.0 LANGUAGES CXX)

add_library(parts OBJECT parts.cpp)
set_target_properties(parts PROPERTIES POSITION_INDEPENDENT_CODE ON)
add_library(core core.cpp $<TARGET_OBJECTS:parts>)
set_target_properties(core PROPERTIES VERSION 1.0.0 SOVERSION 1)
target_include_directories(core PUBLIC "${PROJECT_SOURCE_DIR}")
add_executable(count count.cpp)
target_link_libraries(count PRIVATE core)
install(TARGETS core count)
install(FILES core.h TYPE INCLUDE)

if(SKBUILD)
  add_subdirectory(python)
endif()
