"""Makes CMake's install tree work from a wheel. It runs as the last step of `cmake --install`."""
