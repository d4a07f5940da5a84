# Runs first in the install script. Refuses a destination that is not in the wheel.

function(_splitwheel_check_destination file)
  get_filename_component(real_prefix "${CMAKE_INSTALL_PREFIX}" REALPATH)
  foreach(root IN ITEMS "${CMAKE_INSTALL_PREFIX}" "${real_prefix}" ${_splitwheel_wheel_folders})
    cmake_path(IS_PREFIX root "${file}" NORMALIZE is_inside)
    cmake_path(IS_PREFIX root "${file}" starts_inside)
    if(is_inside)
      return()
    elseif(starts_inside) # it climbs out, and lands in another of them only by chance
      break()
    endif()
  endforeach()
  # A project whose own backend runs CMake often collects its modules there.
  foreach(root IN LISTS _splitwheel_own_folders)
    cmake_path(IS_PREFIX root "${file}" NORMALIZE is_inside)
    if(is_inside AND NOT starts_inside)
      message("warning: ${file} is installed into the project's own folders, not into the wheel.")
      return()
    endif()
  endforeach()
  message(FATAL_ERROR " An install rule writes to ${file}, outside the wheel's package.\n"
          " Give it a DESTINATION below the prefix, such as etc, or turn it off in cmake-defines.")
endfunction()

# CMake adds to this list just before it installs to an absolute path.
function(_splitwheel_before_absolute variable access files)
  if(access MATCHES "MODIFIED" AND files)
    list(GET files -1 file)
    _splitwheel_check_destination("${file}")
  endif()
endfunction()
variable_watch(CMAKE_ABSOLUTE_DESTINATION_FILES _splitwheel_before_absolute)

# Relative destinations, and file(INSTALL) in a project's own script, show only afterwards.
function(_splitwheel_check_installed)
  foreach(file IN LISTS CMAKE_INSTALL_MANIFEST_FILES)
    _splitwheel_check_destination("${file}")
  endforeach()
endfunction()
