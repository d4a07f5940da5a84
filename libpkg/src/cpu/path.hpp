// Which instruction set the kernels use.
#pragma once

#include "cpu/kernels.hpp"

namespace pkg::detail::cpu {

struct Path {
  const char* name;
  const Kernels* kernels;  // null for the scalar path
  bool (*supported)();
};

// PKG_CPU_PATH, or else the best that this CPU runs. The first success is kept.
const Path& current_path();

}  // namespace pkg::detail::cpu
