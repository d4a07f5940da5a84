cmake_minimum_required(VERSION 3.26)
project(pkg_python LANGUAGES C)

# A free-threaded Python has no stable ABI, and scikit-build-core then names no component.
if(SKBUILD_SABI_COMPONENT)
  find_package(Python 3.11 REQUIRED COMPONENTS Interpreter ${SKBUILD_SABI_COMPONENT})
  set(stable_abi USE_SABI ${SKBUILD_SABI_VERSION})
else()
  find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
endif()
find_package(pkg CONFIG REQUIRED)
get_target_property(include_dirs pkg::pkg INTERFACE_INCLUDE_DIRECTORIES)
list(GET include_dirs 0 include_dir)

# With the header beside the C file, no variant's path is on the command line, so ccache hits.
configure_file("${include_dir}/pkg/pkg.h" pkg/pkg.h COPYONLY)

add_custom_command(
  OUTPUT _core.c
  COMMAND "${Python_EXECUTABLE}" -m cython -3 --warning-errors pkg/_core.pyx
          -o "${CMAKE_CURRENT_BINARY_DIR}/_core.c"
  WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}/src"
  DEPENDS src/pkg/_core.pyx src/pkg/_dlpack.pxd src/pkg/_libpkg.pxd
  VERBATIM)

Python_add_library(_core MODULE ${stable_abi} WITH_SOABI "${CMAKE_CURRENT_BINARY_DIR}/_core.c")
target_link_libraries(_core PRIVATE "$<LINK_ONLY:pkg::pkg>")
target_compile_definitions(_core PRIVATE CYTHON_CLINE_IN_TRACEBACK=0)
# No search path: load_library() has loaded the library before this module is imported.
set_target_properties(_core PROPERTIES SKIP_BUILD_RPATH ON C_VISIBILITY_PRESET hidden)
if(NOT MSVC)
  # This is glue, so -O1 is as fast as -O3 and compiles sooner. Nested scales must round twice.
  target_compile_options(_core PRIVATE -O1 -ffp-contract=off -Wall -Werror=implicit-function-declaration
                                       -Werror=incompatible-pointer-types)
endif()
if(MINGW)
  target_compile_definitions(_core PRIVATE MS_WIN64)
  target_link_options(_core PRIVATE -static-libgcc LINKER:--no-insert-timestamp)
elseif(MSVC)
  target_link_options(_core PRIVATE /Brepro)
endif()

install(TARGETS _core LIBRARY DESTINATION pkg)
