include(CMakeFindDependencyMacro)
find_dependency(stlow)
find_dependency(stunits)
include("${CMAKE_CURRENT_LIST_DIR}/targets.cmake")
