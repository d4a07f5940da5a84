# Builds a project's Python extension modules and nothing else. Each target whose file the library
# wheel holds keeps its usage requirements, loses its code, and gets that very file instead.

# The library wheel's list of targets calls this.
function(_splitwheel_take target file)
  if(NOT TARGET ${target})
    return() # it depends on the Python
  endif()
  _splitwheel_empty(${target})
  # Or the install step would look for this build's search path in a file of another.
  set_property(TARGET ${target} PROPERTY BUILD_WITH_INSTALL_RPATH ON)
  add_custom_target(splitwheel_take_${target} ALL VERBATIM
    COMMAND "${CMAKE_COMMAND}" -E copy "${SPLITWHEEL_LIBRARY}/${file}" "$<TARGET_FILE:${target}>")
  if(ARGC GREATER 2) # a DLL's import library
    add_custom_command(TARGET splitwheel_take_${target} POST_BUILD VERBATIM
      COMMAND "${CMAKE_COMMAND}" -E copy "${SPLITWHEEL_LIBRARY}/${ARGV2}"
              "$<TARGET_LINKER_FILE:${target}>")
  endif()
  add_dependencies(splitwheel_take_${target} ${target})
  set(taken ${taken} ${target} PARENT_SCOPE)
endfunction()

function(_splitwheel_prepare_module target taken)
  foreach(library IN LISTS taken)
    add_dependencies(${target} splitwheel_take_${library})
  endforeach()
  # Nothing of the toolkit or of the build folder may get in, as variants can share a module.
  get_property(search_path TARGET ${target} PROPERTY INSTALL_RPATH)
  list(FILTER search_path INCLUDE REGEX "^(\\$ORIGIN|\\$\\{ORIGIN\\}|@loader_path)")
  set_target_properties(${target} PROPERTIES INSTALL_RPATH "${search_path}"
                        BUILD_WITH_INSTALL_RPATH ON INSTALL_RPATH_USE_LINK_PATH OFF)
  if(CMAKE_SYSTEM_NAME STREQUAL "Linux")
    target_link_options(${target} PRIVATE LINKER:--as-needed)
  elseif(MSVC)
    target_link_options(${target} PRIVATE /Brepro)
  elseif(MINGW)
    target_link_options(${target} PRIVATE LINKER:--no-insert-timestamp)
  endif()
  if(SPLITWHEEL_LOOSE_MODULES) # for a project whose own backend puts them in their places
    install(TARGETS ${target} DESTINATION "${SPLITWHEEL_LOOSE_MODULES}")
  endif()
endfunction()

function(_splitwheel_build_modules targets)
  include("${SPLITWHEEL_LIBRARY}/${SPLITWHEEL_TARGET_LIST}") # sets `modules` and `taken`
  foreach(target IN LISTS targets)
    get_target_property(type ${target} TYPE)
    if(target IN_LIST modules)
      _splitwheel_prepare_module(${target} "${taken}")
    elseif(NOT target IN_LIST taken AND NOT type MATCHES "^(UTILITY|INTERFACE_LIBRARY)$")
      set_property(TARGET ${target} PROPERTY EXCLUDE_FROM_ALL ON) # built only if a module needs it
    endif()
  endforeach()
endfunction()
