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

# The list calls this too. Otherwise a target could link, or run, the empty stand-in of another.
function(_splitwheel_wait target)
  foreach(needed IN LISTS ARGN)
    if(TARGET ${target} AND TARGET ${needed})
      add_dependencies(${target} splitwheel_take_${needed})
    endif()
  endforeach()
endfunction()

function(_splitwheel_prepare_module target)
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
    install(TARGETS ${target} DESTINATION "${SPLITWHEEL_LOOSE_MODULES}/${target}"
            ${SPLITWHEEL_INSTALL_COMPONENT})
  endif()
endfunction()

function(_splitwheel_build_modules targets)
  include("${SPLITWHEEL_LIBRARY}/${SPLITWHEEL_TARGET_LIST}") # sets `modules` and `taken`
  foreach(target IN LISTS targets)
    get_target_property(type ${target} TYPE)
    if(target IN_LIST modules)
      _splitwheel_prepare_module(${target})
    elseif(NOT target IN_LIST taken AND NOT type MATCHES "^(UTILITY|INTERFACE_LIBRARY)$")
      set_property(TARGET ${target} PROPERTY EXCLUDE_FROM_ALL ON) # built only if a module needs it
    endif()
  endforeach()
endfunction()

# Keeps in the wheel what a project installs into its interpreter's own site-packages. A rule cannot
# be changed once it is declared, so the first one corrects the install scripts and starts again.
function(_splitwheel_redirect_site_packages)
  install(CODE "set(_splitwheel_site [==[${SKBUILD_PLATLIB_DIR}]==])" ALL_COMPONENTS)
  install(CODE [==[
    if(NOT _splitwheel_is_redirected)
      set(_splitwheel_is_redirected ON)
      file(GLOB_RECURSE _scripts "${CMAKE_CURRENT_LIST_DIR}/cmake_install.cmake")
      foreach(_script IN LISTS _scripts)
        file(READ "${_script}" _text)
        string(REGEX REPLACE
               "(DESTINATION \"|_FILES[\r\n ]+\"|{DESTDIR})([A-Z]:)?/[^\"\n]*/(site|dist)-packages"
               "\\1\${_splitwheel_site}" _text "${_text}")
        file(WRITE "${_script}" "${_text}")
      endforeach()
      include("${CMAKE_CURRENT_LIST_FILE}")
      return()
    endif()
  ]==] ALL_COMPONENTS)
endfunction()
