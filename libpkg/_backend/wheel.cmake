# Included before the project's first project() call. It adds one install rule after all of the
# project's own, so that the project needs to know nothing about wheels.
function(_splitwheel_add_last_install_rule)
  install(CODE "
    execute_process(
      COMMAND [==[${SPLITWHEEL_PYTHON}]==] -B -m _backend.finish \"\${CMAKE_INSTALL_PREFIX}\"
      WORKING_DIRECTORY [==[${CMAKE_CURRENT_FUNCTION_LIST_DIR}/..]==]
      COMMAND_ERROR_IS_FATAL ANY)"
    ALL_COMPONENTS)
endfunction()

cmake_language(DEFER DIRECTORY "${CMAKE_SOURCE_DIR}" CALL _splitwheel_add_last_install_rule)
