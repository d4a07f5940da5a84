# How the shared library is linked: its file names, and nothing exported but exports.txt.
set(exports_file "${PROJECT_SOURCE_DIR}/exports.txt")
file(STRINGS "${exports_file}" exports)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${exports_file}")
set(script "${PROJECT_BINARY_DIR}/exports.script")

if(WIN32)
  # PKG_API does the exporting. MinGW takes MSVC's file names, so that either can link the other's.
  set_target_properties(pkg PROPERTIES PREFIX "" IMPORT_PREFIX "" IMPORT_SUFFIX ".lib")
  target_link_options(pkg PRIVATE $<IF:$<BOOL:${MSVC}>,/Brepro,LINKER:--no-insert-timestamp>)
elseif(APPLE)
  list(JOIN exports "\n_" names)
  file(CONFIGURE OUTPUT "${script}" CONTENT "_${names}\n")
  target_link_options(pkg PRIVATE "LINKER:-exported_symbols_list,${script}")
  set_target_properties(pkg PROPERTIES LINK_DEPENDS "${script}")
else()
  list(JOIN exports "; " names)
  file(CONFIGURE OUTPUT "${script}" CONTENT "{ global: ${names}; local: *; };\n")
  target_link_options(pkg PRIVATE "LINKER:--version-script=${script}" LINKER:--as-needed)
  set_target_properties(pkg PROPERTIES LINK_DEPENDS "${script}")
  # dlclose must not take the code from under the pool's threads.
  target_link_options(pkg PRIVATE LINKER:-z,nodelete)
  if(NOT PKG_SANITIZE) # Clang leaves the sanitizers' symbols to the program.
    target_link_options(pkg PRIVATE LINKER:--no-undefined)
  endif()
endif()
