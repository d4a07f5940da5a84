cmake_minimum_required(VERSION 3.26)
project(tiny_python LANGUAGES C)

find_package(Python REQUIRED COMPONENTS Interpreter Development.Module ${SKBUILD_SABI_COMPONENT})
find_package(tiny CONFIG REQUIRED)
if(SKBUILD_SABI_VERSION)
  set(stable USE_SABI ${SKBUILD_SABI_VERSION})
endif()
Python_add_library(_core MODULE ${stable} WITH_SOABI core.c)
target_link_libraries(_core PRIVATE tiny::tiny)
set_target_properties(_core PROPERTIES SKIP_BUILD_RPATH ON) # as the starter has it
install(TARGETS _core DESTINATION tiny)
