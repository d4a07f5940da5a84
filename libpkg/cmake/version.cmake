# PKG_VERSION is the whole PEP 440 version ("1.2.0rc1"); PKG_RELEASE is the part that CMake can
# compare, always with three numbers ("1.2.0").
set(version_file "${CMAKE_CURRENT_LIST_DIR}/../../VERSION")
file(STRINGS "${version_file}" PKG_VERSION LIMIT_COUNT 1)
string(STRIP "${PKG_VERSION}" PKG_VERSION)
if(NOT PKG_VERSION MATCHES "^([0-9]+(\\.[0-9]+)?(\\.[0-9]+)?)[0-9A-Za-z.+_-]*$")
  message(FATAL_ERROR "VERSION holds '${PKG_VERSION}'. Write a version such as 1.2.0 or 1.2.0rc1.")
endif()
string(REGEX MATCH "^[0-9]+\\.[0-9]+\\.[0-9]+" PKG_RELEASE "${CMAKE_MATCH_1}.0.0")
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${version_file}")
