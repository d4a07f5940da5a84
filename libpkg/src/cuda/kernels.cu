// Every kernel instantiation. One translation unit, as parsing CUDA's headers is much of the cost.
#include "cuda/dequantize.cuh"
#include "cuda/kernels.hpp"
#include "cuda/linear_simt.cuh"
#include "cuda/linear_wmma.cuh"
#include "cuda/quantize.cuh"

namespace pkg::detail::cuda {

Kernel<QuantizeArgs> quantize_kernel(pkg_dtype dtype) {
  if (dtype == PKG_FLOAT32) return {quantize_tile<float>, kQuantizeThreads, 0};
  if (dtype == PKG_FLOAT16) return {quantize_tile<Half>, kQuantizeThreads, 0};
  return {quantize_tile<Bfloat>, kQuantizeThreads, 0};
}

Kernel<DequantizeArgs> dequantize_kernel(pkg_dtype dtype) {
  if (dtype == PKG_FLOAT32) return {dequantize_tile<float>, kDequantizeThreads, 0};
  if (dtype == PKG_FLOAT16) return {dequantize_tile<Half>, kDequantizeThreads, 0};
  return {dequantize_tile<Bfloat>, kDequantizeThreads, 0};
}

LinearKernel vector_kernel(int64_t rows, bool aligned) {
  if (!aligned) return {{linear_vector<2, 2, false>, kVectorThreads, 0}, 2, 2};
  if (rows == 1) return {{linear_vector<1, 8, true>, kVectorThreads, 0}, 1, 8};
  return {{linear_vector<4, 4, true>, kVectorThreads, 0}, 4, 4};
}

LinearKernel tiled_kernel() { return {{linear_tiled, kTiledThreads, 0}, kTiledEdge, kTiledEdge}; }

LinearKernel wmma_kernel(pkg_dtype dtype) {
  if (dtype == PKG_FLOAT16) return {{linear_wmma<Half>, kWmmaThreads, 0}, kWmmaRows, kWmmaFeatures};
  return {{linear_wmma<Bfloat>, kWmmaThreads, 0}, kWmmaRows, kWmmaFeatures};
}

}  // namespace pkg::detail::cuda
