// What a GPU can do with the code that the driver loaded, as far as the environment's switches let
// it.
#pragma once

#include <cstdint>

namespace pkg::detail::cuda {

// Each path adds kernels to those before it.
enum class Path { kSimt, kWmma, kMma, kWgmma };

struct Gpu {
  Path path;
  bool insists_on_wgmma;  // wherever it applies, even if something else is faster
  bool allows_cublas;
  bool overlaps;  // as in Launch
  int processors;
  int shared_bytes;  // the most that a block of the few-row kernel should take
};

// These two need `device` to be current, and ask the driver only once.
const Gpu& gpu_of(int32_t device);

// Of the wgmma kernel, whose blocks each fill a processor. A cluster cannot span two groups of
// processors, and the groups' sizes differ from chip to chip.
int clusters_at_once(int cluster_size, int32_t device);

}  // namespace pkg::detail::cuda
