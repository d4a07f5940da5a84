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

// The avx512 path's kernels for matrix tiles. Null on other paths, if the CPU or the system does
// not offer tiles, and with PKG_AMX=0. The first call asks the system, for the whole process.
const TileKernels* tile_kernels();

}  // namespace pkg::detail::cpu
