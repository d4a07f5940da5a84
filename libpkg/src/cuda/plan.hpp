// Which way a product is computed, given its shape, the GPU and the environment's switches.
#pragma once

#include <cstdint>

#include "cuda/kernels.hpp"
#include "format/problem.hpp"

namespace pkg::detail::cuda {

int64_t blocks_of(const LinearKernel& kernel, const LinearShape& shape);

// These two need `device` to be current. `aligned` is as in LinearArgs.
LinearKernel choose_kernel(const LinearShape& shape, bool aligned, int32_t device);

// Whether cuBLAS is there, and dequantising for it beats the fused kernel.
bool prefers_cublas(const LinearShape& shape, int32_t device);

}  // namespace pkg::detail::cuda
