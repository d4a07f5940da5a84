// Which way a product is computed, given its shape and the GPU.
#pragma once

#include <cstdint>

#include "cuda/kernels.hpp"
#include "cuda/runtime.hpp"
#include "format/problem.hpp"

namespace pkg::detail::cuda {

struct Plan {
  Launch launch;
  Schedule schedule{};
  int codes_box = 0;  // as in LinearKernel
  int x_box = 0;
  bool prefers_cublas = false;  // dequantising for it beats the kernel, if it is installed
};

// Needs `device` to be current. `aligned` is as in LinearArgs. Valid until this thread's next call.
const Plan& plan_for(const LinearShape& shape, bool aligned, int32_t device);

}  // namespace pkg::detail::cuda
