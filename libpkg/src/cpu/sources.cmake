target_sources(pkg_host PRIVATE src/cpu/backend.cpp src/cpu/scalar.cpp)
