# Turns a configured project into a stub to link against: its shared libraries keep their names,
# headers and usage requirements, and lose their code. If the project cannot be installed that way,
# the build fails, and the backend builds it in full.
function(_splitwheel_make_stubs targets)
  get_property(languages GLOBAL PROPERTY ENABLED_LANGUAGES)
  if(";${languages};" MATCHES ";C;")
    set(empty "${CMAKE_BINARY_DIR}/splitwheel_stub.c")
  else()
    set(empty "${CMAKE_BINARY_DIR}/splitwheel_stub.cpp")
  endif()
  file(WRITE "${empty}" "typedef int splitwheel_stub;\n")

  foreach(target IN LISTS targets)
    get_target_property(type ${target} TYPE)
    if(type MATCHES "^(SHARED|MODULE)_LIBRARY$")
      # Headers stay, since one may be generated for this target alone.
      get_property(sources TARGET ${target} PROPERTY SOURCES)
      list(FILTER sources INCLUDE REGEX "\\.(h|hh|hpp|hxx|cuh|inl)$")
      list(APPEND sources "${empty}")
      set_property(TARGET ${target} PROPERTY SOURCES ${sources})
      set_property(TARGET ${target} PROPERTY LINK_LIBRARIES)
      set_property(TARGET ${target} PROPERTY CUDA_SEPARABLE_COMPILATION OFF)
    elseif(type MATCHES "^(STATIC|OBJECT)_LIBRARY$")
      set_property(TARGET ${target} PROPERTY EXCLUDE_FROM_ALL ON)
    elseif(type STREQUAL "EXECUTABLE")
      set_property(TARGET ${target} APPEND PROPERTY LINK_OPTIONS LINKER:--warn-unresolved-symbols)
    endif()
  endforeach()
endfunction()
