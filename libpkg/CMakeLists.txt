cmake_minimum_required(VERSION 3.25...4.1)

include(cmake/version.cmake)
project(
  pkg
  VERSION ${PKG_RELEASE}
  DESCRIPTION "4-bit block quantisation (NF4, FP4) and a linear layer over it"
  LANGUAGES CXX)

if(NOT DEFINED PKG_CUDA)
  include(CheckLanguage)
  check_language(CUDA)
endif()
if(CMAKE_CUDA_COMPILER)
  set(cuda_found ON)
else()
  set(cuda_found OFF)
endif()
option(PKG_CUDA "Build the GPU kernels" ${cuda_found})
option(PKG_WERROR "Treat compiler warnings as errors" OFF)
option(PKG_TESTS "Build the native tests, for ctest" OFF)
set(PKG_SANITIZE "" CACHE STRING "Sanitizers for the host code: address,undefined or thread")

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()

include(GNUInstallDirs)
include(cmake/flags.cmake)

# Nothing about the variant reaches these objects, so a compiler cache serves them to all variants.
add_library(pkg_host OBJECT src/api/api.cpp src/api/checks.cpp)
target_include_directories(pkg_host PUBLIC include src)
target_compile_definitions(pkg_host PRIVATE PKG_BUILDING)
target_link_libraries(pkg_host PRIVATE pkg_warnings pkg_exact_math)
set_source_files_properties(src/api/api.cpp PROPERTIES COMPILE_DEFINITIONS
                                                       PKG_VERSION="${PKG_VERSION}")
include(src/cpu/sources.cmake)

# FindCUDAToolkit looks for threads too. If it came first, a second configure would change its flags.
set(THREADS_PREFER_PTHREAD_FLAG ON)
find_package(Threads REQUIRED)

if(PKG_CUDA)
  if(NOT DEFINED CMAKE_CUDA_RUNTIME_LIBRARY)
    set(CMAKE_CUDA_RUNTIME_LIBRARY Shared)
  endif()
  enable_language(CUDA)
  add_subdirectory(src/cuda)
else()
  add_library(pkg_cuda OBJECT src/api/no_cuda.cpp)
  target_include_directories(pkg_cuda PRIVATE include src)
  target_link_libraries(pkg_cuda PRIVATE pkg_warnings)
endif()

add_library(pkg SHARED)
add_library(pkg::pkg ALIAS pkg)
target_link_libraries(pkg PRIVATE pkg_host pkg_cuda Threads::Threads)
configure_file(cmake/version.h.in include/pkg/version.h @ONLY NEWLINE_STYLE UNIX)
target_include_directories(pkg INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
                                         $<BUILD_INTERFACE:${PROJECT_BINARY_DIR}/include>)
target_compile_features(pkg INTERFACE cxx_std_17)
set_target_properties(pkg PROPERTIES SOVERSION 0 LINKER_LANGUAGE CXX)

include(cmake/link.cmake)
include(cmake/install.cmake)

if(PKG_TESTS)
  enable_testing()
  add_subdirectory(tests/native)
endif()
