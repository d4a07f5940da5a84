include(CMakePackageConfigHelpers)

set(config_dir "${CMAKE_INSTALL_LIBDIR}/cmake/pkg")
install(TARGETS pkg EXPORT pkg-targets INCLUDES DESTINATION "${CMAKE_INSTALL_INCLUDEDIR}")
install(DIRECTORY include/ "${PROJECT_BINARY_DIR}/include/" DESTINATION "${CMAKE_INSTALL_INCLUDEDIR}")
install(EXPORT pkg-targets NAMESPACE pkg:: DESTINATION "${config_dir}")

configure_file(cmake/pkg-config.cmake.in pkg-config.cmake @ONLY)
write_basic_package_version_file(pkg-config-version.cmake COMPATIBILITY SameMajorVersion)
install(FILES "${PROJECT_BINARY_DIR}/pkg-config.cmake"
              "${PROJECT_BINARY_DIR}/pkg-config-version.cmake" DESTINATION "${config_dir}")

# Paths are relative to the .pc file, so that the installed tree can move.
file(RELATIVE_PATH pc_to_prefix "${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig" "${CMAKE_INSTALL_PREFIX}")
string(REGEX REPLACE "/$" "" pc_to_prefix "${pc_to_prefix}")
file(RELATIVE_PATH pc_libdir "${CMAKE_INSTALL_PREFIX}" "${CMAKE_INSTALL_FULL_LIBDIR}")
file(RELATIVE_PATH pc_includedir "${CMAKE_INSTALL_PREFIX}" "${CMAKE_INSTALL_FULL_INCLUDEDIR}")
configure_file(cmake/pkg.pc.in pkg.pc @ONLY)
install(FILES "${PROJECT_BINARY_DIR}/pkg.pc" DESTINATION "${CMAKE_INSTALL_LIBDIR}/pkgconfig")
