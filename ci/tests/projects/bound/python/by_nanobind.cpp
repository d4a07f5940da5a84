#include <nanobind/nanobind.h>

#include "core.h"

NB_MODULE(by_nanobind, module) { module.def("next_count", &next_count); }
