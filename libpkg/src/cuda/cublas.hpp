// Dense products through cuBLASLt, which is optional and opened at first use.
//
// Unlike classic cuBLAS it takes its stream and scratch memory with each call, so it allocates
// nothing and threads can share it.
#pragma once

#include <pkg/pkg.h>

#include <cstdint>

namespace pkg::detail::cuda::cublas {

// y[:, :features] = x @ w.T + bias. Every pointer and every row is aligned to 16 bytes.
struct Product {
  pkg_dtype dtype;
  int64_t rows;
  int64_t features;
  int64_t depth;
  const void* x;
  const void* w;
  const void* bias;  // or null
  void* y;
  int64_t y_pitch;  // in elements
  void* scratch;    // aligned to 256 bytes
  int64_t scratch_bytes;
};

bool is_available();

// Runs on the current device. Returns false, having enqueued nothing, if cuBLAS has no kernel.
bool multiply(const Product& product, int32_t device, void* stream);

}  // namespace pkg::detail::cuda::cublas
