// From sm_90, a kernel may start while the one before it in the stream still runs (programmatic
// dependent launch). That kernel may be writing any of our arrays, so until it has ended we only
// set up shared memory and ask the L2 cache for weights. All writes pass through that cache, so
// what it holds cannot be stale.
#pragma once

#include "cuda/elements.cuh"

namespace pkg::detail::cuda {

// Every thread calls this before it reads or writes an array.
__device__ __forceinline__ void wait_for_earlier_kernels() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

// Once a thread of every block has called this, the next kernel may start, if it asked to.
__device__ __forceinline__ void let_next_kernel_start() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;" ::: "memory");
#endif
}

// Asks the L2 cache for the scale of one weight, and for its neighbours.
__device__ __forceinline__ void prefetch_scale(const Weights& weights, int64_t index) {
  const float* scale = weights.scales + (index >> weights.block_shift);
  asm volatile("prefetch.global.L2 [%0];" ::"l"(__cvta_generic_to_global(scale)));
}

}  // namespace pkg::detail::cuda
