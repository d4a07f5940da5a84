find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)

if("pybind11" IN_LIST BINDINGS)
  find_package(pybind11 CONFIG REQUIRED)
  pybind11_add_module(by_pybind11 NO_EXTRAS by_pybind11.cpp)
endif()

if("nanobind" IN_LIST BINDINGS)
  find_package(nanobind CONFIG REQUIRED)
  nanobind_add_module(by_nanobind by_nanobind.cpp)
  # This imports the module while it is being built.
  nanobind_add_stub(stub MODULE by_nanobind OUTPUT by_nanobind.pyi DEPENDS by_nanobind
                    PYTHON_PATH $<TARGET_FILE_DIR:by_nanobind>)
  install(FILES "${CMAKE_CURRENT_BINARY_DIR}/by_nanobind.pyi" DESTINATION bound)
endif()

if("swig" IN_LIST BINDINGS)
  find_package(SWIG REQUIRED)
  include(UseSWIG)
  set_source_files_properties(by_swig.i PROPERTIES CPLUSPLUS ON)
  swig_add_library(by_swig LANGUAGE python SOURCES by_swig.i)
  target_link_libraries(by_swig PRIVATE Python::Module)
  install(FILES "${CMAKE_CURRENT_BINARY_DIR}/by_swig.py" DESTINATION bound)
endif()

if("cython" IN_LIST BINDINGS)
  add_custom_command(
    OUTPUT by_cython.cpp
    COMMAND Python::Interpreter -m cython -3 --cplus "${CMAKE_CURRENT_SOURCE_DIR}/by_cython.pyx"
            -o by_cython.cpp
    DEPENDS by_cython.pyx)
  Python_add_library(by_cython MODULE WITH_SOABI by_cython.cpp)
endif()

foreach(kind IN LISTS BINDINGS)
  if(kind STREQUAL "api") # Python's own, in a module that lies in no package
    Python_add_library(by_api MODULE WITH_SOABI by_api.cpp)
    install(TARGETS by_api DESTINATION .)
  else()
    install(TARGETS by_${kind} DESTINATION bound)
  endif()
  target_link_libraries(by_${kind} PRIVATE core)
endforeach()
