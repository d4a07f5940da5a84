# Included before the project's first project() call, so that the project needs to know nothing
# about wheels. Most of it acts after all of the project's own commands.

# To link the project's programs, ld would look for NVIDIA's libraries in the system's folders.
# The audit checks those symbols instead.
if(CMAKE_SYSTEM_NAME STREQUAL "Linux" AND NOT SPLITWHEEL_VARIANT STREQUAL "cpu")
  add_link_options(
    "$<$<STREQUAL:$<TARGET_PROPERTY:TYPE>,EXECUTABLE>:LINKER:--allow-shlib-undefined>")
endif()

# An editable install rebuilds at import, when no hook is there to set the variable.
if(DEFINED ENV{SPLITWHEEL_PLAN})
  file(WRITE "${CMAKE_BINARY_DIR}/splitwheel-plan.json" "$ENV{SPLITWHEEL_PLAN}")
endif()

include("${CMAKE_CURRENT_LIST_DIR}/stub.cmake")
include("${CMAKE_CURRENT_LIST_DIR}/modules.cmake")

if(SPLITWHEEL_HAS_MODULES)
  if(NOT SPLITWHEEL_LIBRARY) # the last install step sorts out what is in the prefix
    set(SKBUILD_PLATLIB_DIR "${CMAKE_INSTALL_PREFIX}")
  endif()
  _splitwheel_redirect_site_packages()
endif()

function(_splitwheel_guard_destinations)
  set(folders "")
  foreach(tree PLATLIB PURELIB DATA HEADERS SCRIPTS METADATA NULL)
    list(APPEND folders ${SKBUILD_${tree}_DIR})
  endforeach()
  install(CODE "
    set(_splitwheel_wheel_folders [==[${folders}]==])
    set(_splitwheel_own_folders [==[${CMAKE_SOURCE_DIR};${CMAKE_BINARY_DIR}]==])
    include([==[${CMAKE_CURRENT_FUNCTION_LIST_DIR}/destinations.cmake]==])"
    ALL_COMPONENTS)
endfunction()
_splitwheel_guard_destinations()

function(_splitwheel_targets_below directory result)
  get_directory_property(targets DIRECTORY "${directory}" BUILDSYSTEM_TARGETS)
  get_directory_property(children DIRECTORY "${directory}" SUBDIRECTORIES)
  foreach(child IN LISTS children)
    _splitwheel_targets_below("${child}" below)
    list(APPEND targets ${below})
  endforeach()
  set(${result} "${targets}" PARENT_SCOPE)
endfunction()

# Linking device code keeps a second copy of it, and drops the PTX that later GPUs need. With a
# target's CUDA files compiled as one, they may call one another and nothing needs linking.
function(_splitwheel_compile_whole_programs targets)
  if(CMAKE_VERSION VERSION_LESS 3.31)
    message(FATAL_ERROR "SPLITWHEEL_WHOLE_PROGRAM needs CMake 3.31 or later.")
  endif()
  foreach(target IN LISTS targets)
    get_target_property(separable ${target} CUDA_SEPARABLE_COMPILATION)
    if(separable)
      set_target_properties(${target} PROPERTIES CUDA_SEPARABLE_COMPILATION OFF UNITY_BUILD ON
                                                 UNITY_BUILD_BATCH_SIZE 0)
      get_target_property(directory ${target} SOURCE_DIR)
      get_target_property(sources ${target} SOURCES)
      list(FILTER sources INCLUDE REGEX "\\.(c|cc|cpp|cxx)$")
      foreach(source IN LISTS sources)
        cmake_path(ABSOLUTE_PATH source BASE_DIRECTORY "${directory}" NORMALIZE)
        get_source_file_property(language "${source}" TARGET_DIRECTORY ${target} LANGUAGE)
        if(NOT language STREQUAL "CUDA")
          set_source_files_properties("${source}" TARGET_DIRECTORY ${target}
                                      PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
        endif()
      endforeach()
    endif()
  endforeach()
endfunction()

function(_splitwheel_make_private target)
  if(TARGET ${target})
    get_target_property(type ${target} TYPE)
  endif()
  if(NOT type STREQUAL "SHARED_LIBRARY")
    message(FATAL_ERROR "private-sonames names ${target}, which is no shared library's target.")
  endif()
  string(TOUPPER "${CMAKE_BUILD_TYPE};${CMAKE_CONFIGURATION_TYPES}" configurations)
  if(configurations STREQUAL ";")
    message(FATAL_ERROR "private-sonames needs a build type. Set CMAKE_BUILD_TYPE.")
  endif()
  foreach(configuration ${configurations})
    set_property(TARGET ${target} PROPERTY ${configuration}_POSTFIX ${SPLITWHEEL_PRIVATE_POSTFIX})
  endforeach()
endfunction()

function(_splitwheel_finish)
  install(CODE "_splitwheel_check_installed()" ALL_COMPONENTS)
  _splitwheel_targets_below("${CMAKE_SOURCE_DIR}" targets)
  foreach(target IN LISTS SPLITWHEEL_PRIVATE_TARGETS)
    _splitwheel_make_private(${target})
  endforeach()
  if(SPLITWHEEL_LIBRARY) # the library wheel exists, so this build is for a thin wheel
    _splitwheel_build_modules("${targets}")
    return()
  endif()
  if(SPLITWHEEL_LINK_STUB)
    _splitwheel_make_stubs("${targets}")
  elseif(SPLITWHEEL_WHOLE_PROGRAM)
    _splitwheel_compile_whole_programs("${targets}")
  endif()
  if(SPLITWHEEL_INSTALL_TARGETS) # for a project that has no install() rule
    install(TARGETS ${SPLITWHEEL_INSTALL_TARGETS} ${SPLITWHEEL_INSTALL_COMPONENT})
  endif()
  install(CODE "
    execute_process(
      COMMAND [==[${SPLITWHEEL_PYTHON}]==] -B -m splitwheel_backend.install.finish
              \"\${CMAKE_INSTALL_PREFIX}\" \"\${CMAKE_COMMAND}\" [==[${CMAKE_BINARY_DIR}]==]
      WORKING_DIRECTORY [==[${CMAKE_CURRENT_FUNCTION_LIST_DIR}/../..]==]
      COMMAND_ERROR_IS_FATAL ANY)"
    ALL_COMPONENTS)
endfunction()

cmake_language(DEFER DIRECTORY "${CMAKE_SOURCE_DIR}" CALL _splitwheel_finish)
