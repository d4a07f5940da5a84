#include <pybind11/pybind11.h>

#include "core.h"

PYBIND11_MODULE(by_pybind11, module) { module.def("next_count", &next_count); }
