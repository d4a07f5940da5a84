cmake_minimum_required(VERSION 3.26)
project(pkg_python LANGUAGES C)

find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.SABIModule)
find_package(pkg CONFIG QUIET)

if(pkg_FOUND)
  get_target_property(include_dirs pkg::pkg INTERFACE_INCLUDE_DIRECTORIES)
  list(GET include_dirs 0 include_dir)
  set(library pkg::pkg)
else()
  # One `pip install` of both source trees builds this before the library wheel is installed.
  # A stand-in with the library's name and exports satisfies the linker. It is never installed.
  set(sibling "${CMAKE_CURRENT_SOURCE_DIR}/../libpkg")
  if(NOT EXISTS "${sibling}/exports.txt")
    message(FATAL_ERROR "libpkg was not found. Build from a whole checkout, or add the output of "
                        "`python -m libpkg --cmake-dir` to CMAKE_PREFIX_PATH.")
  endif()
  set(include_dir "${sibling}/include")
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${sibling}/exports.txt")
  file(STRINGS "${sibling}/exports.txt" exports REGEX "^pkg_")
  list(TRANSFORM exports REPLACE "^([a-z0-9_]+).*" "void \\1(void) {}")
  list(JOIN exports "\n" definitions)
  file(CONFIGURE OUTPUT stand_in.c CONTENT "${definitions}\n")
  add_library(stand_in SHARED "${CMAKE_CURRENT_BINARY_DIR}/stand_in.c")
  set_target_properties(stand_in PROPERTIES OUTPUT_NAME pkg SOVERSION 0
                                            WINDOWS_EXPORT_ALL_SYMBOLS ON)
  if(WIN32)
    set_target_properties(stand_in PROPERTIES PREFIX "")
  endif()
  set(library stand_in)
endif()

# With the header beside the C file, no variant's path is on the command line, so ccache hits.
configure_file("${include_dir}/pkg/pkg.h" pkg/pkg.h COPYONLY)

add_custom_command(
  OUTPUT _core.c
  COMMAND "${Python_EXECUTABLE}" -m cython -3 --warning-errors pkg/_core.pyx
          -o "${CMAKE_CURRENT_BINARY_DIR}/_core.c"
  WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}/src"
  DEPENDS src/pkg/_core.pyx src/pkg/_dlpack.pxd src/pkg/_libpkg.pxd
  VERBATIM)

Python_add_library(_core MODULE USE_SABI 3.11 WITH_SOABI "${CMAKE_CURRENT_BINARY_DIR}/_core.c")
target_link_libraries(_core PRIVATE "$<LINK_ONLY:${library}>")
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

file(CONFIGURE OUTPUT _version.py NEWLINE_STYLE UNIX CONTENT [[
__version__ = "@SKBUILD_PROJECT_VERSION_FULL@"
VARIANT = "@SPLITWHEEL_VARIANT@"
]])
install(TARGETS _core LIBRARY DESTINATION pkg)
install(FILES "${CMAKE_CURRENT_BINARY_DIR}/_version.py" DESTINATION pkg)
