# Uses what a toolchain must offer: C++, CUDA with an optimising device link, and an abi3 extension.
cmake_minimum_required(VERSION 3.26...4.1)
project(probe C CXX)

add_library(probe SHARED probe.cpp)
find_package(Threads REQUIRED)
target_link_libraries(probe PRIVATE Threads::Threads)
add_executable(main main.cpp)
target_link_libraries(main PRIVATE probe)

if(DEFINED ENV{CUDACXX})
  set(CMAKE_CUDA_ARCHITECTURES 80-real)
  set(CMAKE_CUDA_RUNTIME_LIBRARY Shared)
  enable_language(CUDA)
  find_package(CUDAToolkit REQUIRED)
  add_library(kernel SHARED kernel.cu)
  set_target_properties(kernel PROPERTIES CUDA_SEPARABLE_COMPILATION ON
                                          INTERPROCEDURAL_OPTIMIZATION ON)
  target_link_libraries(kernel PRIVATE CUDA::cudart ${LIBRARIES})
  target_link_options(kernel PRIVATE "$<HOST_LINK:LINKER:--no-as-needed>")
  target_link_options(kernel PRIVATE "$<HOST_LINK:LINKER:--no-undefined>")
endif()

if(DEFINED Python_INCLUDE_DIR)
  find_package(outside CONFIG REQUIRED)
  find_package(Python REQUIRED COMPONENTS Interpreter Development.SABIModule)
  python_add_library(extension MODULE USE_SABI 3.11 WITH_SOABI extension.c)
endif()
